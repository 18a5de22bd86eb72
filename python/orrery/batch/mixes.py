# SPDX-License-Identifier: BSD-3-Clause
"""Generated logs, for studies that have no real one. All of their distributions are assumed."""

import bisect
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from orrery import inputs
from orrery.batch.log import Log, LoggedJob, Owner, Request, require_room
from orrery.batch.site import Site
from orrery.errors import InputError
from orrery.textfiles import counted
from orrery.units import readable_time

Item = TypeVar("Item")

_DAY_S = 86400
_ROUND_LIMITS_S = [60 * minutes for minutes in (10, 30, 60, 120, 240, 480, 720, 1440, 2880, 4320)]
#: Users submit similar jobs in bursts of up to this many, and this much apart.
_LARGEST_BURST, _BURST_GAP_S = 50, 2
#: The bursts' run times are spread over this ratio, evenly in their logarithms.
_RUNTIME_RANGE = 300
#: A job asks for up to this many times its run time, and then for the next round limit.
_MOST_OVERESTIMATE = 4


@dataclass(frozen=True)
class Mix:
    title: str
    jobs: int
    days: float
    core_hours: float
    #: Each request has its share of the bursts.
    requests: Mapping[Request, float]
    users: int = 200
    accounts: int = 50
    largest_burst: int = _LARGEST_BURST

    @property
    def _limits_s(self) -> list[int]:
        """No job is longer than a third of the log, unless that is very short."""
        limits = [one for one in _ROUND_LIMITS_S if 3 * one <= self.days * _DAY_S]
        return limits or _ROUND_LIMITS_S[:1]

    def log(self, seed: int = 1) -> Log:
        """The k-th user submits 1/k as often as the first. Run times are scaled to the total."""
        if self.jobs < 1 or not 0 < self.days <= 3650:
            raise InputError("a generated log needs 1 or more jobs, and up to 3,650 days")
        require_room(self.title, self.jobs)
        draw = random.Random(seed).random  # Its other methods may differ between Pythons.
        jobs = sorted(itertools.islice(self._jobs(draw), self.jobs), key=lambda job: job.submit_s)
        limits = self._limits_s
        scale = self._scale(jobs, limits[-1])
        for line, job in enumerate(jobs, start=1):
            job.name, job.line = str(line), line
            job.runtime_s = max(round(min(job.runtime_s * scale, limits[-1])), 1)
            place = bisect.bisect_left(limits[:-1], (job.limit_s or 0) * scale)
            job.limit_s = limits[place]
        return Log(self.title, jobs)

    def _jobs(self, draw: Callable[[], float]) -> Iterator[LoggedJob]:
        """Yields jobs without end. Their run times and limits are yet to be scaled."""
        owners = [
            Owner(f"user{k + 1}", f"account{k % self.accounts + 1}") for k in range(self.users)
        ]
        owner = _drawing(owners, [1 / (k + 1) for k in range(self.users)], draw)
        request = _drawing(list(self.requests), list(self.requests.values()), draw)
        while True:
            who, what, submit = owner(), request(), round(draw() * self.days * _DAY_S)
            usual = _RUNTIME_RANGE ** draw()
            limit = usual * (1 + draw() * (_MOST_OVERESTIMATE - 1))
            # Large jobs come in smaller bursts.
            most = max(self.largest_burst / max(what.nodes, 1), 1)
            for place in range(math.floor((most + 1) ** draw())):
                runtime = usual * (1 - draw() / 2)
                yield LoggedJob("", submit + place * _BURST_GAP_S, runtime, what, limit, who)

    def _scale(self, jobs: Sequence[LoggedJob], longest_s: float) -> float:
        """Returns the factor on the run times that gives the mix its core hours.

        No job runs past the longest limit, so too few jobs fall short of those hours.
        """
        missing = self.core_hours * 3600
        rest = sum(job.runtime_s * job.request.cores for job in jobs)
        for job in sorted(jobs, key=lambda job: -job.runtime_s):
            if job.runtime_s * missing <= longest_s * rest:
                return missing / rest
            missing -= longest_s * job.request.cores
            rest -= job.runtime_s * job.request.cores
        inputs.warn(
            f"With only {counted(self.jobs, 'job')}, each runs for the longest time of "
            f"{readable_time(longest_s)}, and the generated mix has only "
            f"{1 - missing / (self.core_hours * 3600):.0%} of its usual load; give more jobs"
        )
        return longest_s / min(job.runtime_s for job in jobs)


def _drawing(
    items: Sequence[Item], weights: Sequence[float], draw: Callable[[], float]
) -> Callable[[], Item]:
    sums = list(itertools.accumulate(weights))
    return lambda: items[bisect.bisect(sums, draw() * sums[-1])]


def whole_nodes(site: Site, jobs: int, days: float, load: float = 0.9) -> Mix:
    """Jobs have 1, 2, 4 and so on up to a quarter of the nodes, and ask for ``load`` of all."""
    cores = min(node.cores for node in site.nodes)
    sizes = [2**power for power in range(max(len(site.nodes) // 4, 1).bit_length())]
    requests = {Request(nodes * cores, nodes, exclusive=True): nodes**-0.5 for nodes in sizes}
    hours = load * site.cores * days * 24
    return Mix(
        "a generated mix",
        jobs,
        days,
        hours,
        requests,
        largest_burst=min(jobs // 100, _LARGEST_BURST),
    )


#: The totals are Rush's in October 2016 (Simakov et al., PMBS 2017, Section 4.2). Its log is not
#: public, so the sizes are assumed: half of the bursts are serial, a quarter take part of a node,
#: and a quarter take whole nodes.
RUSH = Mix(
    "a generated mix like Rush's",
    jobs=65_000,
    days=23.8,
    core_hours=3.3e6,
    requests={
        Request(1, 1): 1 / 2,
        **{Request(cores, 1): 1 / 12 for cores in (2, 4, 8)},
        **{
            Request(cores * nodes, nodes): 1 / 48
            for cores in (8, 12)
            for nodes in (1, 2, 4, 8, 16, 32)
        },
    },
    users=161,
    accounts=83,
)
