# SPDX-License-Identifier: BSD-3-Clause
"""The programs of a new grid's ranks. Ranks that differ only in their peers share one plan."""

import collections
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

from orrery.errors import InputError
from orrery.extrapolation.calls import MESSAGES, Compute, Site, UnexplainedError
from orrery.extrapolation.donors import Place
from orrery.extrapolation.grid import Grid, as_option, balanced
from orrery.extrapolation.loops import Change, Step, steps
from orrery.extrapolation.model import Model
from orrery.extrapolation.partners import BUTTERFLY
from orrery.extrapolation.sizes import Group
from orrery.extrapolation.times import Role, Work
from orrery.textfiles import readable

#: The limits on the calls and listed sizes of all ranks, and on the calls of ranks that differ.
MOST_CALLS = 200_000_000
MOST_PLANNED = 10_000_000
#: There is a warning if other laws that fit the traces would add this share to the compute.
_TRUSTED_COMPUTE_DOUBT = 0.25


@dataclass
class Plan:
    steps: list[Step]
    role: Role
    donors_role: Role
    ranks: list[int] = field(default_factory=list)

    def computes(self) -> Iterable[Compute]:
        waits = {s.wait_order: s.wait.compute for s in self.steps if s.wait and s.wait.compute}
        return [*(step.compute for step in self.steps if step.compute), *waits.values()]


class Prediction:
    def __init__(self, model: Model, grid: Grid) -> None:
        self.model, self.grid = model, grid
        model.donors.require_like(grid)
        self._ruled = {site: pattern for site, pattern in model.patterns.items() if pattern.rule}
        self._require_suited_rules()
        self._require_roots()
        self._growth = {
            site: pattern.count(grid.shape)
            for site, pattern in model.patterns.items()
            if pattern.count
        }
        self._require_room()
        self.plans = self._plan()
        self._size_factors = self._fit_sizes()
        self._time_totals, self._time_factors = self._fit_times()

    def size(self, step: Step) -> float:
        """The bytes of a message, or of a collective's mean block."""
        if not step.call.size:
            return 0
        rise = self.model.sizes.steps.get(step.call.site, 1) ** step.partner
        return self._first_size(step) * rise * self._size_factors[_group(step)]

    def nanoseconds(self, plan: Plan, compute: Compute) -> int:
        work, time = self._inherited(plan, compute)
        return round(time * self._time_factors[work]) if time else 0

    def _require_suited_rules(self) -> None:
        reasons = {}
        for site, pattern in self._ruled.items():
            ranks = len(self.grid.line(0, pattern.line))
            if (rule := pattern.rule) and not rule.suits(ranks):
                reasons[site] = f"it is {rule.name}, and {ranks} ranks are not {rule.needs}"
        if reasons:
            raise UnexplainedError(reasons)

    def _require_roots(self) -> None:
        """A fixed root may lie beyond a trace that is smaller than the given ones."""
        reasons = {}
        for site, pattern in self.model.patterns.items():
            if site.kind not in MESSAGES and not pattern.rule and not pattern.rotates:
                root = max((c.member for c in self.model.donors.sample.at(site)[0]), default=0)
                if root >= (ranks := len(self.grid.line(0, pattern.communicator))):
                    reasons[site] = f"its root is rank {root}, but there would be {ranks} ranks"
        if reasons:
            raise UnexplainedError(reasons)

    def _require_room(self) -> None:
        """It looks at a few ranks only, so that a trace that is too large is refused at once."""
        sample, ranks = self.model.donors.sample, self.grid.ranks
        calls = 0.0
        for site, pattern in self.model.patterns.items():
            if pattern.rule:
                some = range(ranks // 16, ranks, ranks // 8 + 1)
                partners = sum(len(pattern.partners(self.grid, r)) for r in some) / len(some)
                each = partners * pattern.burst * pattern.visits
            else:
                each = sum(map(len, sample.at(site))) / sample.ranks * self._growth.get(site, 1)
            if site.kind in ("allgatherv", "alltoallv") and any(
                c.blocks for c in sample.at(site)[0]
            ):
                each *= len(self.grid.line(0, pattern.communicator)) / 4  # A size is a short word.
            calls += each * ranks
        if calls > MOST_CALLS:
            raise InputError(
                f"a trace of {ranks:,} ranks would have about {calls:,.0f} calls, and the limit is "
                f"{MOST_CALLS:,}; record fewer steps, or ask for fewer ranks"
            )

    def _plan(self) -> list[Plan]:
        donors, planned = self.model.donors, 0
        plans: dict[tuple[Place, Role, tuple[int, ...]], Plan] = {}
        for rank in range(self.grid.ranks):
            lengths = {site: len(p.partners(self.grid, rank)) for site, p in self._ruled.items()}
            place = donors.choose(self.grid, rank, lengths)
            role = Role.of(rank, self.grid.ranks)
            key = place, role, tuple(lengths.values())
            if key not in plans:
                calls = donors.program(place, lengths)
                made = steps(calls, self.model.patterns, Change(lengths, self._growth))
                plans[key] = Plan(made, role, Role.of(donors.rank(place), donors.grid.ranks))
                if (planned := planned + len(plans[key].steps)) > MOST_PLANNED:
                    raise InputError(
                        f"the ranks that differ from each other make over {MOST_PLANNED:,} calls, "
                        "which is the limit; record fewer steps, or ask for fewer ranks"
                    )
            plans[key].ranks.append(rank)
        return list(plans.values())

    def _first_size(self, step: Step) -> float:
        return step.call.size / self.model.sizes.steps.get(step.call.site, 1) ** step.donors_partner

    def _fit_sizes(self) -> dict[Group, float]:
        """The donors' sizes keep their spread, and are scaled so that their mean obeys the law."""
        counts: collections.Counter[Group] = collections.Counter()
        sums: dict[Group, float] = collections.defaultdict(float)
        for plan in self.plans:
            for step in plan.steps:
                group = _group(step)
                counts[group] += len(plan.ranks)
                sums[group] += len(plan.ranks) * self._first_size(step)
        laws, shape = self.model.sizes.laws, self.grid.shape
        return {g: laws[g](shape) * counts[g] / total for g, total in sums.items() if total}

    def _inherited(self, plan: Plan, compute: Compute) -> tuple[Work, float]:
        """The work that the compute belongs to, and its time before that work's law applies."""
        times = self.model.times
        share = times.inherited(compute.phase, plan.role, plan.donors_role)
        return times.work(compute.phase, plan.role), compute.nanoseconds * share

    def _fit_times(self) -> tuple[dict[Work, float], dict[Work, float]]:
        """Returns each work's nanoseconds on all ranks, and the factor on its donors' times."""
        counts: collections.Counter[Work] = collections.Counter()
        sums: dict[Work, float] = collections.defaultdict(float)
        for plan in self.plans:
            for compute in plan.computes():
                work, time = self._inherited(plan, compute)
                counts[work] += len(plan.ranks)
                sums[work] += len(plan.ranks) * time
        times, shape = self.model.times, self.grid.shape
        totals = {work: times.total(work, shape, counts[work]) for work in sums if sums[work]}
        return totals, {work: total / sums[work] for work, total in totals.items()}

    def _doubts_of_compute(self) -> list[str]:
        totals, times = self._time_totals, self.model.times
        more = {w: max(times.rival_total(w, self.grid.shape) - totals[w], 0) for w in totals}
        if sum(more.values()) <= _TRUSTED_COMPUTE_DOUBT * sum(totals.values()):
            return []
        phase = max(more, key=more.__getitem__)[0]
        where = f" in {phase[-1][0]}" if phase else ""
        factor = 1 + sum(more.values()) / sum(totals.values())
        return [
            f"The compute{where} may have a part that rises with the ranks, which these traces "
            f"cannot tell from noise. If so, the program computes {readable(round(factor, 1))} "
            "times as long as the new trace. Give traces of more or larger sizes."
        ]

    def warnings(self) -> list[str]:
        lines = self._doubts_of_compute()
        old, new, faces = self.model.donors.grid.shape, self.grid.shape, self.model.sizes.faces
        fussy: list[Site] = [s for s, p in self.model.patterns.items() if p.minds_short_axes]
        if fussy and any((a > 2) != (b > 2) for a, b in zip(old, new, strict=True)):
            lines.append(
                f"The program makes fewer calls along an axis of 2 ranks, as with {fussy[0]}. The "
                f"new trace has the calls of the grid {self.model.donors.grid}."
            )
        if (
            old[0] <= 8
            and len(old) == 1
            and any(
                pattern.rule and pattern.rule.name == BUTTERFLY for pattern in self._ruled.values()
            )
        ):
            lines.append(
                "Up to 8 ranks, a butterfly looks like a stencil on a 2x2x2 grid. If your program "
                f"is such a stencil, give its new grid, as in "
                f"{as_option(balanced(self.grid.ranks, 3))}."
            )
        if faces and faces.ghost / 2 > 1 / max(new):
            lines.append(
                "A rank's part of the domain is thinner than its ghost layer. The real program "
                "would then reach further neighbours, which the new trace lacks."
            )
        return lines


def _group(step: Step) -> Group:
    return step.call.site, _moving(step.call.offset)


@functools.cache
def _moving(offset: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis, way in enumerate(offset) if way)
