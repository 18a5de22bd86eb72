# SPDX-License-Identifier: BSD-3-Clause
"""Wires copies of a set of jobs into a system, each with its own storage and policy."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orrery import native
from orrery.io_scheduler.effort import Effort
from orrery.io_scheduler.jobs import Job
from orrery.io_scheduler.planning import ask
from orrery.system import Component, System

JOB_PARAMS = ("compute_jitter", "volume_jitter", "overrun", "seed")
#: The half-width of SysEfficiency's 95% interval at which a run ends, as a share of its value.
TOLERANCE = 0.002
# A copy of the endless jobs costs its instances times the sum of its jobs and this.
_FIXED_COST = 8
# Jobs with nearly equal cycles meet seldom, so a run is never shorter than a small cost allows,
# within a range of its longest cycle. The larger cost is the cap.
_LEAST_COST, _MOST_COST = 6e5, 1e7
_LEAST_CYCLES = (32, 2000)
#: Where the cap allows fewer, this many still leave each job 8 instances after the warm-up.
_FEWEST_CYCLES = 12


def only(params: Mapping[str, Any], element: str) -> dict[str, Any]:
    """Returns those of the parameters that the element declares, other than its seed."""
    declared = native.declared_params(element)
    return {name: params[name] for name in declared if name in params and name != "seed"}


@functools.lru_cache(maxsize=2)
def _cycles_of(jobs: tuple[Job, ...], params: tuple[tuple[str, str], ...]) -> tuple[float, ...]:
    """The wiring of a set asks several times about all its jobs, and about the endless ones."""
    return tuple(ask("layout", [jobs], dict(params))["cycles"][0])


class Copy(NamedTuple):
    policy: str
    #: Its name in the results.
    label: str


@dataclass(frozen=True)
class JobSet:
    """The arguments of ``Centre.add_jobs``, and the set's number."""

    jobs: Sequence[Job]
    duration: float | None
    length: float
    number: int
    #: Parameters of ``io_convergence`` that replace the usual ones.
    window: Mapping[str, str] = field(default_factory=dict)

    @property
    def has_endless(self) -> bool:
        return not all(job.instances for job in self.jobs)


@dataclass
class Copies:
    """``params`` are a centre's without its policy, and ``layout`` is the tool's answer to them."""

    system: System
    name: str
    params: Mapping[str, Any]
    layout: Mapping[str, Any]
    decision_time: float

    def add(self, work: JobSet, copies: Sequence[Copy], quiet: bool) -> None:
        """Only the first copy reports its results, unless it is ``quiet`` too."""
        applications: list[Component] = []
        for index, copy in enumerate(copies):
            silent = quiet or index > 0
            # SST takes no hyphen in a name.
            name = f"{self.name}.set{work.number}.{copy.label.replace('-', '_')}"
            own = {"policy": copy.policy, "label": copy.label, "set": work.number, "quiet": silent}
            _, added = self.add_platform(
                name if silent else self.name,
                {**own, "compared": len(copies) > 1},
                "io_application",
                self._applications(work, silent),
            )
            applications += added
        if work.has_endless:
            labels = ",".join(copy.label for copy in copies)
            convergence = self.system.add(
                f"{self.name}.set{work.number}.convergence",
                "io_convergence",
                {**self._length(work), "policies": labels, "set": work.number, "quiet": quiet},
            )
            for index, application in enumerate(applications):
                port = (convergence, f"application{index}")
                self.system.link((application, "convergence"), port, self.system.timebase)

    def add_platform(
        self, name: str, own: Mapping[str, Any], element: str, jobs: Sequence[Mapping[str, Any]]
    ) -> tuple[Component, list[Component]]:
        """Add a storage, a scheduler with ``own`` parameters, and an ``element`` for each job."""
        system, tick, policy = self.system, self.system.timebase, own["policy"]
        storage = system.add(
            f"{name}.storage",
            "io_storage",
            {**only(self.params, "io_storage"), "quiet": own.get("quiet")},
        )
        scheduling = {
            param: value
            for param, value in only(self.params, "io_scheduler").items()
            if param not in self.layout["ignored"][policy]
        }
        scheduler = system.add(f"{name}.scheduler", "io_scheduler", {**scheduling, **own})
        if self.layout["kinds"][policy] in ("online", "hybrid"):
            latency = f"{self.decision_time / 2!r}s" if self.decision_time else tick
            system.link((storage, "scheduler"), (scheduler, "storage"), latency)
        added = []
        for index, params in enumerate(jobs):
            added.append(system.add(f"{name}.job{index + 1}", element, params))
            system.link((added[-1], "storage"), (storage, f"application{index}"), tick)
            system.link((added[-1], "scheduler"), (scheduler, f"application{index}"), tick)
        return storage, added

    def _applications(self, work: JobSet, quiet: bool) -> list[dict[str, Any]]:
        return [
            {
                **{name: self.params[name] for name in JOB_PARAMS if name in self.params},
                "label": job.name,
                "compute": f"{job.compute_s!r}s",
                "volume": f"{job.volume_bytes!r}B",
                "processors": job.processors,
                "start": f"{job.start_s!r}s",
                "instances": job.instances,
                "until": f"{work.duration!r}s" if work.duration else None,
                "periodic": job.periodic,
                "stream": index,
                "quiet": quiet,
            }
            for index, job in enumerate(work.jobs)
        ]

    def seeks_steady_state(self, work: JobSet) -> bool:
        """A counted job that stays only briefly is part of the warm-up. Others set the length."""
        if work.duration or not work.has_endless:
            return False
        jobs = list(zip(work.jobs, self._cycles(work.jobs), strict=True))
        stay = max((job.instances * cycle for job, cycle in jobs if job.instances), default=0)
        return stay < _LEAST_CYCLES[0] * max(cycle for job, cycle in jobs if not job.instances)

    def effort(self, work: JobSet) -> Effort:
        cycles = self._cycles(work.jobs)
        if self.seeks_steady_state(work):
            length = self._length(work)
            least, most = (float(length[end].removesuffix("s")) for end in ("least", "most"))
            # The cap on the cost makes the first try of a large set too short, so it doubles once.
            length_s = max(least, min(2 * least, most / 2))
        else:
            pairs = zip(work.jobs, cycles, strict=True)
            length_s = work.duration or max(
                job.start_s + (job.instances or 0) * c for job, c in pairs
            )
        return Effort.of(work.jobs, cycles, length_s, self.layout)

    def _cycles(self, jobs: Sequence[Job]) -> tuple[float, ...]:
        params = native.as_text(only(self.params, "io_scheduler"))
        return _cycles_of(tuple(jobs), tuple(params.items()))

    def _length(self, work: JobSet) -> dict[str, Any]:
        """The parameters with which an ``io_convergence`` decides the length of the run."""
        if work.duration:
            return {"tolerance": TOLERANCE, "until": f"{work.duration!r}s"}
        if not self.seeks_steady_state(work):
            return {"end_with_counted": True}
        jobs = [job for job in work.jobs if not job.instances]
        cycles = self._cycles(jobs)
        need = sum(job.volume_bytes / cycle for job, cycle in zip(jobs, cycles, strict=True))
        longest = max(cycles) * max(1, need / self.layout["bandwidth"])
        cost = (len(jobs) + _FIXED_COST) * sum(max(cycles) / cycle for cycle in cycles)
        fewest = min(max(_MOST_COST / cost, _FEWEST_CYCLES), _LEAST_CYCLES[0])
        least = max(min(_LEAST_COST / cost, _LEAST_CYCLES[1]) * work.length, fewest)
        most = max(_MOST_COST / cost * work.length, 2 * _LEAST_CYCLES[0], 2 * least)
        return {
            "tolerance": min(1, TOLERANCE / math.sqrt(work.length)),
            "least": f"{least * longest!r}s",
            "most": f"{most * longest!r}s",
            **work.window,
        }
