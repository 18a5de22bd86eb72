# SPDX-License-Identifier: BSD-3-Clause
"""Fits the compute time of each phase."""

import collections
import enum
import math
from collections.abc import Mapping
from typing import NamedTuple

from orrery.extrapolation.calls import Site, Stack, computes
from orrery.extrapolation.grid import Shape
from orrery.extrapolation.laws import (
    CONSTANT,
    ROUNDING,
    Form,
    Law,
    Points,
    best_law,
    common_forms,
    fit,
    power,
)
from orrery.extrapolation.patterns import Laid, Pattern
from orrery.extrapolation.samples import Sample

#: Recorded times vary by about this share from run to run.
_NOISE = 0.05
#: These laws fall and then rise with the ranks P: a / P, plus b times P, its root or its logarithm.
_TURNING = [
    Form(term, 2, has_constant=True, scale=power(-1))
    for term in (power(2), power(1.5), lambda shape: math.prod(shape) * math.log2(math.prod(shape)))
]
#: Such a law is considered only if its error is this many times smaller than that of any other.
_CLEARLY = 3
#: Noisy times hardly ever fit such a law within this share by chance.
_EXACT = 1e-4


class Role(enum.Enum):
    """Programs give their serial work to the first rank or to the last."""

    FIRST = enum.auto()
    LAST = enum.auto()
    OTHER = enum.auto()

    @classmethod
    def of(cls, rank: int, ranks: int) -> "Role":
        return cls.FIRST if rank == 0 else cls.LAST if rank == ranks - 1 else cls.OTHER


#: A phase, and the ranks that share one law in it.
Work = tuple[Stack, Role]
#: Each rank's nanoseconds between its calls, by phase.
_Phases = dict[Stack, list[list[int]]]


class TimeLaw(NamedTuple):
    law: Law
    #: Whether it gives the mean time between two calls. Otherwise it gives that of a whole rank.
    is_per_call: bool


class Times:
    """A first or last rank whose time in a phase differs from all others has its own law."""

    def __init__(self, laid: Laid, patterns: Mapping[Site, Pattern]) -> None:
        measured = [_phases(sample) for sample, _ in laid]
        smaller, largest = map(_standing_out, measured[-2:])
        #: For each work with its own law, the other ranks' mean time as a multiple of it.
        self._serial = {work: share for work, share in largest.items() if work in smaller}
        per_rank, per_call = collections.defaultdict(list), collections.defaultdict(list)
        for phases, (_, grid) in zip(measured, laid, strict=True):
            times: dict[Work, list[int]] = collections.defaultdict(list)
            for phase, by_rank in phases.items():
                for rank, values in enumerate(by_rank):
                    times[self.work(phase, Role.of(rank, grid.ranks))] += values
            for work, values in times.items():
                if values:
                    per_rank[work].append((grid.shape, sum(values) / self._ranks(work, grid.shape)))
                    per_call[work].append((grid.shape, sum(values) / len(values)))
        looped = [site for site, pattern in patterns.items() if pattern.count or pattern.rule]
        self._laws: dict[Work, TimeLaw] = {}
        #: These laws rise with the ranks and fit better than the chosen ones, but may be noise.
        self._rivals: dict[Work, Law] = {}
        for work, points in per_rank.items():
            choices = [TimeLaw(_law(points), False)]
            if any(_is_in(site, work[0]) for site in looped):
                choices.append(TimeLaw(_law(per_call[work]), True))
            self._laws[work] = min(
                choices, key=lambda one: (one.law.error + ROUNDING) * one.law.form.handicap
            )
            if rival := _turning_law(points, self._laws[work].law.error):
                if _is_beyond_noise(rival, points):
                    self._laws[work] = TimeLaw(rival, False)
                else:
                    self._rivals[work] = rival

    @property
    def has_turning_law(self) -> bool:
        return any(law.form in _TURNING for law, _ in self._laws.values())

    def work(self, phase: Stack, role: Role) -> Work:
        return phase, role if (phase, role) in self._serial else Role.OTHER

    def inherited(self, phase: Stack, role: Role, donors_role: Role) -> float:
        """The factor on a donor's time that leaves serial work with its own rank."""
        return 1 if role == donors_role else self._serial.get((phase, donors_role), 1)

    def total(self, work: Work, shape: Shape, calls: int) -> float:
        """The nanoseconds of all the ranks that do the work, in so many calls."""
        law, is_per_call = self._laws[work]
        return law(shape) * (calls if is_per_call else self._ranks(work, shape))

    def rival_total(self, work: Work, shape: Shape) -> float:
        """Returns the work's nanoseconds by a law that the traces do not rule out, or else 0."""
        return self._rivals[work](shape) * self._ranks(work, shape) if work in self._rivals else 0

    def _ranks(self, work: Work, shape: Shape) -> int:
        if work in self._serial:
            return 1
        return math.prod(shape) - sum((work[0], role) in self._serial for role in Role)


def _phases(sample: Sample) -> _Phases:
    phases: _Phases = collections.defaultdict(lambda: [[] for _ in range(sample.ranks)])
    for rank, program in enumerate(sample.programs):
        for compute in computes(program):
            phases[compute.phase][rank].append(compute.nanoseconds)
    return phases


def _standing_out(phases: _Phases) -> dict[Work, float]:
    """The first and last ranks that differ from all others, with the others' relative time."""
    found = {}
    for phase, by_rank in phases.items():
        first, *others, last = (sum(values) for values in by_rank)
        for role, time in ((Role.FIRST, first), (Role.LAST, last)):
            if (
                others
                and time
                and not min(others) / (1 + _NOISE) <= time <= max(others) * (1 + _NOISE)
            ):
                found[phase, role] = sum(others) / len(others) / time
    return found


def _is_in(site: Site, phase: Stack) -> bool:
    return [frame[:2] for frame in site.stack[: len(phase)]] == [frame[:2] for frame in phase]


def _law(points: Points) -> Law:
    """Noise must not pass for growth, so a law that grows is taken only if it fits closely."""
    forms = [CONSTANT, Form(power(-1)), Form(power(-1), 1.5, has_constant=True)]
    dimensions = len(points[0][0])
    for form in common_forms(dimensions, tuple(range(dimensions))):
        grows = form.term(points[-1][0]) > form.term(points[0][0])
        if form.handicap < 2 and (not grows or fit(form, points).error < _NOISE):
            forms.append(form)
    exact = best_law(forms, points)
    return exact if exact.error < ROUNDING else best_law(forms, points, _NOISE)


def _turning_law(points: Points, others_error: float) -> Law | None:
    """Returns a law that falls and then rises, if one fits clearly better than the others."""
    laws = [law for form in _TURNING if (law := fit(form, points)).constant > 0]
    best = min(laws, key=lambda law: law.error, default=None)
    if len(points) < 3 or not best or _CLEARLY * best.error + ROUNDING >= others_error:
        return None
    # Noise on a constant time, as in weak scaling, may also fall and rise.
    times = [time for _, time in points]
    varies = max(times) > (1 + 6 * _NOISE) * min(times)
    return best if best.error < _EXACT or (varies and others_error > _NOISE) else None


def _is_beyond_noise(law: Law, points: Points) -> bool:
    """The times must follow the law exactly where its rise shows, or closely in four traces.

    Three noisy times often fit such a law by chance, and it would then be far too high.
    """
    (_, before), (shape, last) = points[-2:]
    rising_part = law.factor * law.form.term(shape) * law.form.scale(shape)
    if law.error < _EXACT:
        return rising_part > 2 * _NOISE * last
    return len(points) > 3 and law.error < _NOISE and last > (1 + 2 * _NOISE) * before
