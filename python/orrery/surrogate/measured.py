# SPDX-License-Identifier: BSD-3-Clause
"""Reads the user's measurements: a column for each varied option, and one for the result."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orrery import inputs, units
from orrery.errors import InputError
from orrery.launch import as_options
from orrery.surrogate.fit import FEWEST_SAMPLES, MOST_SAMPLES
from orrery.sweep.grid import Point, magnitude
from orrery.tables import Column, Record, Table
from orrery.tables.columns import words_of
from orrery.textfiles import counted

_UNITS = {"s": units.SECONDS, "B": units.BYTES}
#: Repeats of a point that differ by more than this factor may not be runs of the same thing.
_USUAL_SPREAD = 1.25


@dataclass(frozen=True)
class _Column(Column):
    """Its own name may have several words, as ``ranks_per_node`` has. They count as one."""

    def _joined(self, heading: str) -> str:
        own = " ?".join(map(re.escape, words_of(self.name)))
        return re.sub(rf"(?i)\b{own}\b", self._word, " ".join(words_of(heading)), count=1)

    @property
    def _word(self) -> str:
        return "".join(words_of(self.name)).lower()

    @property
    def _plain(self) -> Column:
        return Column(" ".join([self._word, *self.names.split()[1:]]), self.qualifiers, self.units)

    def is_named_in(self, heading: str) -> bool:
        return self._plain.is_named_in(self._joined(heading))

    def units_in(self, heading: str) -> list[str]:
        return self._plain.units_in(self._joined(heading))

    def unknown_words(self, heading: str) -> list[str]:
        return self._plain.unknown_words(self._joined(heading))


def _result_column(metric: str) -> Column:
    """Only the time of a whole run answers to "runtime": that of its I/O or a step does not."""
    if not metric.endswith("_s") or re.search(r"(_per|_[kmgt]?b|flop)_s$", metric):
        return _Column(metric, "measured mean median")
    names, qualifiers = f"{metric.removesuffix('_s')} time seconds", "measured mean median"
    if metric == "time_s" or metric.endswith(("runtime_s", "makespan_s")):
        names, qualifiers = f"{names} runtime walltime elapsed", f"{qualifiers} run wall clock"
    return _Column(names, qualifiers, {"": 1, **units.SECONDS})


def _number(record: Record, name: str) -> float:
    text = record.text(name)
    if ":" in text and record.places[name].column.has_unit("s"):
        seconds = units.seconds_of(text)
        if seconds is None:
            raise record.row.error(f"{name} is '{text}'; write a clock's time as in 1:30:00")
        return seconds
    return record.number(name)


class _Option:
    """A varied option. It spells each cell as the grid does, or else as the config can read it."""

    def __init__(self, name: str, values: Sequence[str]) -> None:
        self.name = name
        sizes = {value: magnitude(value) for value in values}
        kinds = {size[1] if size else None for size in sizes.values()}
        #: The values share this base unit. It is "" for plain numbers, and None for names.
        self._unit = kinds.pop() if len(kinds) == 1 else None
        self._counts = all(value.isdigit() for value in values)
        self._names = {value.lower(): value for value in values} | {v: v for v in values}
        self._numbers = {f"{size[0]:.12g}": value for value, size in sizes.items() if size}

    @property
    def column(self) -> Column:
        if self._unit in _UNITS:
            qualifier = "time" if self._unit == "s" else "size"
            return _Column(self.name, qualifier, {"": 1, **_UNITS[self._unit]})
        return _Column(self.name, "count", is_text=self._unit != "")

    def value_in(self, record: Record) -> str:
        text = record.text(self.name)
        if not text:
            raise record.row.error(f"{self.name} is empty")
        if self._unit is None:
            return self._names.get(text) or self._names.get(text.lower(), text)
        number, typed = self._number_in(record, text), text.replace(" ", "")
        if not self._unit or magnitude(typed) != (number, self._unit):
            typed = f"{number:.15g}{self._unit}"
        return self._numbers.setdefault(f"{number:.12g}", typed)

    def _number_in(self, record: Record, text: str) -> float:
        if self._unit == "B/s":
            if (rate := units.quantity(text, "B/s")) is None:
                raise record.row.error(f"{self.name} is '{text}', but must be a rate like 10GB/s")
            return rate
        has_unit = text[-1].isalpha() or ":" in text or record.places[self.name].unit
        if self._unit == "s" and not has_unit:
            raise record.row.error(f"{self.name} '{text}' needs a unit, here or in its heading")
        if not self._counts:
            return _number(record, self.name)
        try:
            return record.count(self.name)
        except InputError:
            # An option such as --bias takes 1, 2 and 1.5. But 2.000 may be 2 or 2000.
            if (number := record.number(self.name)) > 0 and number.is_integer():
                raise
            return number


def read_measurements(
    path: Path, axes: Mapping[str, Sequence[str]], metric: str
) -> list[tuple[Point, float]]:
    """Each point of the table with its result. Rows that repeat a point count as their median."""
    result = _result_column(metric)
    if result.name in axes:
        raise InputError(f"a table cannot hold both the option {result.name} and {metric}")
    options = [_Option(name, values) for name, values in axes.items()]
    found: dict[tuple[str, ...], list[float]] = {}
    for record in Table([*(option.column for option in options), result]).read(path):
        point = tuple(option.value_in(record) for option in options)
        if (measured := _number(record, result.name)) <= 0:
            text = record.text(result.name)
            raise record.row.error(f"{result.name} is '{text}', but must be above 0")
        found.setdefault(point, []).append(measured)
        if len(found) > MOST_SAMPLES:
            raise InputError(f"{path} has over {MOST_SAMPLES:,} points, which is the limit")
    if len(found) < FEWEST_SAMPLES:
        raise InputError(
            f"{path} has {counted(len(found), 'different point')}, but a surrogate needs "
            f"{FEWEST_SAMPLES}"
        )
    repeats = [(dict(zip(axes, point, strict=True)), results) for point, results in found.items()]
    _warn_of_spread(path, repeats)
    return [(point, statistics.median(results)) for point, results in repeats]


def _warn_of_spread(path: Path, repeats: Sequence[tuple[Point, Sequence[float]]]) -> None:
    point, results = max(repeats, key=lambda repeat: max(repeat[1]) / min(repeat[1]))
    if max(results) > _USUAL_SPREAD * min(results):
        inputs.warn(
            f"{path}: the rows for {' '.join(as_options(point))} range from {min(results):g} to "
            f"{max(results):g}, and count as their median. If they differ in an option, vary it too"
        )
