# SPDX-License-Identifier: BSD-3-Clause
"""The points of a sweep, and statistics over their seeds."""

import contextlib
import itertools
import math
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from scipy.special import stdtrit

from orrery.errors import InputError

#: A value for each varied option, by its name without dashes in front.
Point = Mapping[str, str]

_MOST_POINTS = 100_000
_MOST_RUNS = 1_000_000
_RANGE = re.compile(r"(-?[\d.]+):(-?[\d.]+):(-?[\d.]+)([A-Za-z/%]*)")


def _expand(word: str) -> list[str]:
    """``FIRST:LAST:STEP``, with any unit after it, stands for all its values."""
    match = _RANGE.fullmatch(word)
    if not match:
        return [word]
    with contextlib.suppress(ArithmeticError):
        first, last, step = map(Decimal, match.group(1, 2, 3))
        if 0 <= (steps := (last - first) / step) < _MOST_POINTS:
            return [f"{(first + i * step).normalize():f}{match[4]}" for i in range(int(steps) + 1)]
    raise InputError(
        f"the range '{word}' never gets from its first value to its last; try 0.1:0.9:0.1"
    )


def read_axes(varied: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for option, *words in varied:
        name = option.replace("-", "_")
        if not words or name in axes or name in ("seed", "out"):
            raise InputError(
                f"--vary {option} needs its values, once: --vary load 0.1 0.2, or "
                "--vary load 0.1:0.9:0.1 (for seeds use --seeds)"
            )
        axes[name] = list(dict.fromkeys(value for word in words for value in _expand(word)))
    if (count := math.prod(map(len, axes.values()))) > _MOST_POINTS:
        raise InputError(f"the grid has {count:,} points, but can have at most {_MOST_POINTS:,}")
    return axes


def read_seeds(first: int, count: int, axes: Mapping[str, Sequence[str]]) -> range:
    if (runs := count * math.prod(map(len, axes.values()))) > _MOST_RUNS:
        raise InputError(f"--seeds {count} makes {runs:,} runs, but the most is {_MOST_RUNS:,}")
    return range(first, first + count)


def points(axes: Mapping[str, Sequence[str]]) -> list[Point]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


@dataclass(frozen=True)
class Estimate:
    mean: float
    #: Half the width of the 95% confidence interval, by Student's t; None from one seed.
    margin: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        if len(values) < 2:
            return cls(values[0], None)
        error = statistics.stdev(values) / math.sqrt(len(values))
        return cls(statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * error)


@dataclass(frozen=True)
class Sample:
    point: Point
    seed: int
    values: Mapping[str, float]
    warnings: Sequence[str] = ()
    #: The run directory within the sweep's, if the values come from one run.
    folder: str = ""


@dataclass(frozen=True)
class Summary:
    point: Point
    seeds: int
    estimates: dict[str, Estimate]


def value_names(samples: Sequence[Sample]) -> list[str]:
    return list(dict.fromkeys(name for sample in samples for name in sample.values))


def summarize(samples: Sequence[Sample]) -> list[Summary]:
    by_point: dict[tuple[tuple[str, str], ...], list[Sample]] = {}
    for sample in samples:
        by_point.setdefault(tuple(sample.point.items()), []).append(sample)
    return [
        Summary(
            dict(point),
            len(alike),
            {
                name: Estimate.of([s.values[name] for s in alike if name in s.values])
                for name in value_names(alike)
            },
        )
        for point, alike in by_point.items()
    ]
