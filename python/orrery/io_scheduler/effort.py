# SPDX-License-Identifier: BSD-3-Clause
"""Estimates what a set of jobs costs to simulate, so that the defaults try what they can afford."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from orrery.io_scheduler.jobs import Job

# These are the seconds that one core of an AMD EPYC takes for each thing.
_JOB_S = 200e-6
_INSTANCE_S = 0.5e-6
#: Each instance costs this much more for each transfer that is under way beside it. An online
#: policy also ranks all those transfers whenever one starts or ends.
_NEIGHBOUR_S, _RANKED_NEIGHBOUR_S = 15e-9, 130e-9
#: A pattern costs this much for each of its jobs, and this much for each pair of them.
_PLANNED_JOB_S, _PLANNED_PAIR_S = 200e-6, 1e-6
#: The trials of auto and the usual baselines together make this many copies of the jobs.
_ALL_COPIES = 23
#: The fewest trials and baselines make this many copies under no policy, and as many online ones.
_FEW_COPIES = 3
_BUDGET_S = 8


@dataclass(frozen=True)
class Effort:
    #: The jobs take this long to simulate under no policy or a pattern, and under an online policy.
    copy_s: float
    online_copy_s: float
    #: A policy takes this long to make its patterns.
    patterns_s: float

    @classmethod
    def of(
        cls,
        jobs: Sequence[Job],
        cycles: Sequence[float],
        length_s: float,
        layout: Mapping[str, float],
    ) -> "Effort":
        """The endless jobs run for ``length_s``."""
        pairs = list(zip(jobs, cycles, strict=True))
        instances = sum(job.instances or length_s / cycle for job, cycle in pairs)
        running = min(len(jobs), layout["processors"] / fmean(job.processors for job in jobs))
        load = (
            running * fmean(job.volume_bytes / cycle for job, cycle in pairs) / layout["bandwidth"]
        )
        computing = fmean(job.compute_s / cycle for job, cycle in pairs) / max(load, 1)
        neighbours = running * (1 - computing)
        patterns = len({job.start_s for job in jobs}) + sum(bool(job.instances) for job in jobs)
        alone_s = len(jobs) * _JOB_S + instances * _INSTANCE_S
        return cls(
            alone_s + instances * neighbours * _NEIGHBOUR_S,
            alone_s + instances * neighbours * _RANKED_NEIGHBOUR_S,
            patterns * running * (_PLANNED_JOB_S + running * _PLANNED_PAIR_S),
        )

    def seconds_under(self, kind: str) -> float:
        """One copy of the jobs takes this long to simulate under a policy of that kind."""
        if kind in ("online", "hybrid"):
            return self.online_copy_s
        return self.copy_s + self.patterns_s * (kind == "periodic")

    @property
    def affords_all_policies(self) -> bool:
        return self.online_copy_s * _ALL_COPIES < _BUDGET_S

    @property
    def affords_baselines(self) -> bool:
        return (self.copy_s + self.online_copy_s) * _FEW_COPIES < _BUDGET_S

    @property
    def affords_patterns(self) -> bool:
        """They are made in the trial, and perhaps again in the run."""
        return self.patterns_s * 4 < _BUDGET_S
