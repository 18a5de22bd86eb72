# SPDX-License-Identifier: BSD-3-Clause
"""Our results beside other people's.

A family takes part by having a module ``validation`` with ``figures(bench)``, which yields each
``Figure`` as it is measured. It holds its own few cited numbers, so it needs no outside file.
Its ``HALVED`` gives one option at half its default bandwidth, with which the quick part must miss.
"""

import contextlib
import hashlib
import importlib
import math
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from types import ModuleType
from typing import Literal, TypeVar

from orrery.launch import Engine, as_options, find_config
from orrery.processes import usable_cores
from orrery.runs import Run

Item = TypeVar("Item")
Result = TypeVar("Result")


#: What a reference is: other people's measurement of real hardware; another simulator's result or a
#: published one; or arithmetic or another of our own models, which validates nothing.
Evidence = Literal["measurement", "peer", "consistency"]

#: A known miss is recorded to three decimals, so its error may exceed the record by this much.
_ROUNDING = 0.001


@dataclass(frozen=True)
class Figure:
    name: str
    source: str
    reference: float
    ours: float
    #: As a share of the reference.
    tolerance: float
    #: Whether the reference was used to set a parameter. Otherwise ours is a prediction.
    calibrated: bool = False
    #: With "at least" or "at most", the reference is a bound, and only one direction counts. With
    #: "factor", either may exceed the other by the tolerance.
    rule: Literal["within", "factor", "at least", "at most"] = "within"
    _: KW_ONLY
    evidence: Evidence
    #: The signed error of a figure that is published as a miss.
    known_miss: float | None = None

    def __post_init__(self) -> None:
        if self.rule.startswith("at ") and self.evidence != "consistency":
            raise ValueError(f"{self.name}: agreement with other people's results is two-sided")

    @property
    def error(self) -> float:
        return self.ours / self.reference - 1

    @property
    def holds(self) -> bool:
        excess = {"within": abs(self.error), "at least": -self.error, "at most": self.error}
        if self.rule == "factor":
            return 1 / (1 + self.tolerance) <= 1 + self.error <= 1 + self.tolerance
        return excess[self.rule] <= self.tolerance

    @property
    def misses_as_known(self) -> bool:
        """Whether it misses on the side that is published, and by no more."""
        if self.holds or not self.known_miss:
            return False
        return 0 < self.error / self.known_miss <= 1 + _ROUNDING / abs(self.known_miss)


@dataclass(frozen=True)
class Row:
    """A figure with its verdict, which was reached before any rounding."""

    name: str
    source: str
    reference: float
    ours: float
    tolerance: float
    calibrated: bool
    rule: str
    error: float
    holds: bool
    engine: str
    #: Format 1 did not store the evidence, so its rows count as no validation.
    evidence: str = "unstated"
    misses_as_known: bool = False

    @classmethod
    def of(cls, figure: Figure, engine: str) -> "Row":
        names = (field.name for field in fields(cls) if field.name != "engine")
        return cls(**{name: getattr(figure, name) for name in names}, engine=engine)

    @property
    def validates(self) -> bool:
        return self.evidence in ("measurement", "peer")

    def cells(self) -> tuple[object, ...]:
        sign = {"within": "±", "at least": "≥ -", "at most": "≤ +", "factor": ""}[self.rule]
        return (
            self.name,
            self.source,
            self.evidence,
            self.reference,
            self.ours,
            f"{self.error:+.1%}",
            f"{sign}{100 * self.tolerance:.3g}%" if sign else f"a factor of {1 + self.tolerance:g}",
            "calibrated" if self.calibrated else "predicted",
            self.engine,
            "yes" if self.holds else "**MISS**" + ", known" * self.misses_as_known,
        )


def worst_error(rows: Iterable[Row]) -> float:
    """Returns the error of the row whose ratio to its reference is furthest from 1, either way."""
    errors = (row.error for row in rows)
    return max(errors, key=lambda error: abs(math.log1p(error)) if error > -1 else math.inf)


def measured_figure(
    known_misses: Mapping[str, float],
    name: str,
    source: str,
    reference: float,
    ours: float,
    tolerance: float,
    calibrated: bool = False,
) -> Figure:
    """Its reference is a measurement. ``known_misses`` has the published errors by name."""
    miss = known_misses.get(name)
    return Figure(
        name,
        source,
        reference,
        ours,
        tolerance,
        calibrated,
        evidence="measurement",
        known_miss=miss,
    )


@dataclass(frozen=True)
class Bench:
    """Runs the reference configurations for a validation."""

    engine: Engine
    folder: Path
    #: Only what takes seconds, for CI.
    quick: bool = False
    jobs: int = usable_cores()
    #: Options for every run, which replace the family's own.
    changes: Mapping[str, object] = field(default_factory=dict)

    def run(self, config: str, **options: object) -> Run:
        """``a_name=1`` stands for ``--a-name 1``.

        A run that ``folder`` holds already is used again, unless an option is a ``Path``.
        """
        arguments = as_options({**options, **self.changes})
        kept = self.folder / hashlib.sha256(repr([config, arguments]).encode()).hexdigest()
        if not Run.is_finished(kept):
            out = Path(tempfile.mkdtemp(dir=self.folder))
            run = self.engine.run_quietly(find_config(config), arguments, out)
            if any(isinstance(value, Path) for value in options.values()):
                return run
            with contextlib.suppress(OSError):  # Another thread has made the same run.
                out.rename(kept)
        return Run(kept)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like ``map``, on all cores."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)


def families() -> list[str]:
    modules = Path(__file__).parent.glob("*/validation.py")
    return sorted(module.parent.name for module in modules)


def module_of(family: str) -> ModuleType:
    return importlib.import_module(f"orrery.{family}.validation")


def figures(family: str, bench: Bench) -> Generator[Figure, None, None]:
    yield from module_of(family).figures(bench)
