# SPDX-License-Identifier: BSD-3-Clause
"""How much of a centre's use fits a fast tier of memory, and what each mode would gain for it."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from orrery import inputs
from orrery.batch import Log
from orrery.errors import InputError
from orrery.knl_memory.study import Study

GIB = 2**30
#: Turner and McIntosh-Smith, "A Survey of Application Memory Usage on a National Supercomputer",
#: PMBS 2017, give the percentage of ARCHER's node hours between these GiB of memory a node.
SURVEY_EDGES = (0, 12, 24, 48, 96, 128)
SURVEY = {
    "all": (61.0, 18.6, 11.5, 6.9, 2.0),
    "small-jobs": (69.5, 19.4, 7.7, 3.0, 0.4),
    "large-jobs": (53.0, 16.9, 14.8, 11.2, 4.2),
    "electronic-structure": (65.4, 21.4, 9.4, 3.7, 0.1),
    "n-body": (91.6, 2.7, 0.5, 4.8, 0.1),
    "climate": (53.5, 25.0, 6.0, 0.2, 15.3),
    "cfd": (64.2, 14.8, 13.4, 7.7, 0.0),
}
MODES = {
    "ddr": {"memory": "flat", "place": "ddr"},
    "flat": {"memory": "flat", "place": "preferred"},
    "cache": {"memory": "cache"},
}
#: The kernel is timed at these multiples of the tier's size, and other times lie on the
#: line through the two nearest.
_FOOTPRINTS = (0.25, 0.5, 0.75, 0.98, 1.25, 1.5, 2, 3, 4, 8)
_POINTS_IN_A_BIN = 120
#: These kernels slow down in DDR as their page tables outgrow the L2 caches.
_WALKING_KERNELS = ("random", "chase")


@dataclass(frozen=True)
class Use:
    """Each span of bytes a node has a share of the node hours, taken as even within the span."""

    spans: Sequence[tuple[float, float, float]]

    @classmethod
    def of_survey(cls, name: str) -> "Use":
        total = sum(SURVEY[name])
        bins = zip(SURVEY_EDGES, SURVEY_EDGES[1:], SURVEY[name], strict=False)
        return cls([(low * GIB, high * GIB, share / total) for low, high, share in bins])

    @classmethod
    def of_log(cls, log: Log, cores_per_node: int | None) -> "Use":
        """``cores_per_node`` counts the nodes of jobs for which the log gives only cores, and tells
        which jobs had a part of one.
        """
        if log.nodes and log.cores and not cores_per_node:
            cores_per_node = max(log.cores // log.nodes, 1)
        spans, total = [], 0.0
        for job in log.jobs:
            if not (job.nodes or cores_per_node):
                raise InputError(
                    f"{log.title} does not count its jobs' nodes; give --cores-per-node"
                )
            nodes: float = job.nodes or math.ceil(job.request.cores / (cores_per_node or 1))
            # A job with a part of one node stands for a node that is full of its like.
            if nodes == 1 and cores_per_node:
                nodes = min(job.request.cores / cores_per_node, 1)
            total += nodes * job.runtime_s
            if job.used_memory and job.runtime_s:
                spans.append((job.used_memory / nodes, nodes * job.runtime_s))
        known = sum(weight for _, weight in spans)
        if not known:
            raise InputError(
                f"{log.title} gives no job's use of memory; that needs SWF's field 7, or sacct's "
                "MaxRSS and NTasks with the job steps, which --allocations leaves out"
            )
        if known < 0.995 * total:
            inputs.warn(
                f"{log.title} gives the memory of {known / total:.0%} of its node hours; only "
                "those count"
            )
        return cls([(size, size, weight / known) for size, weight in spans])

    def fitting(self, size: float) -> tuple[float, float, float]:
        """The share that fits: at least, if it is even within each span, and at most."""
        least = sum(share for _, high, share in self.spans if high <= size)
        cut = [
            (share, (size - low) / (high - low))
            for low, high, share in self.spans
            if low < size < high
        ]
        return least, least + sum(a * b for a, b in cut), least + sum(share for share, _ in cut)

    def points(self) -> list[tuple[float, float]]:
        return [
            (low + (high - low) * (step + 0.5) / count, share / count)
            for low, high, share in self.spans
            for count in [_POINTS_IN_A_BIN if high > low else 1]
            for step in range(count)
        ]


def relative_times(study: Study, size: float) -> dict[str, list[float]]:
    """For flat and cache mode, the kernel's time over that in DDR, at each of ``_FOOTPRINTS``."""
    tiers = {
        "mcdram_capacity": f"{size:.0f}B",
        "ddr_capacity": f"{2 * _FOOTPRINTS[-1] * size:.0f}B",
    }

    def bandwidth(case: tuple[str, float]) -> float:
        mode, multiple = case
        params = {**study.given, **tiers, **MODES[mode], "footprint": f"{multiple * size:.0f}B"}
        return study.run({"page_spread": False, **params}).metrics["bandwidth_gb_s"]

    # Bandwidths are compared, since the work of dgemm grows faster than its footprint. In DDR, most
    # kernels have one bandwidth at every footprint.
    walks = str(study.given.get("kernel")).lower() in _WALKING_KERNELS
    in_ddr = {one: ("ddr", one if walks else 1) for one in _FOOTPRINTS}
    modes = ("flat", "cache")
    cases = [*dict.fromkeys(in_ddr.values()), *itertools.product(modes, _FOOTPRINTS)]
    rates = dict(zip(cases, study.bench.map(bandwidth, cases), strict=True))
    return {mode: [rates[in_ddr[one]] / rates[mode, one] for one in _FOOTPRINTS] for mode in modes}


def _between(times: Sequence[float], multiple: float) -> float:
    """It is linear in the reciprocal of the footprint, as the share of data in the tier is."""
    if multiple <= _FOOTPRINTS[0]:
        return times[0]
    above = min(bisect.bisect(_FOOTPRINTS, multiple), len(_FOOTPRINTS) - 1)
    low, high = 1 / _FOOTPRINTS[above - 1], 1 / _FOOTPRINTS[above]
    way = (1 / multiple - low) / (high - low)
    return times[above - 1] + way * (times[above] - times[above - 1])


def speedups(
    use: Use, size: float, times: dict[str, list[float]], bound_share: float
) -> dict[str, float]:
    """The mix's node hours in DDR over those in each mode, and in the better mode for each job.

    Each job spends ``bound_share`` of its time in the kernel, and the rest does not change.
    """
    totals = dict.fromkeys([*times, "best"], 0.0)
    for footprint, share in use.points():
        own = {mode: _between(ratios, footprint / size) for mode, ratios in times.items()}
        for mode, ratio in {**own, "best": min(own.values())}.items():
            totals[mode] += share * (1 - bound_share + bound_share * ratio)
    return {mode: 1 / total for mode, total in totals.items()}
