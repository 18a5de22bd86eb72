# SPDX-License-Identifier: BSD-3-Clause
"""Times what the GPUs of one node do by themselves, once for all the times that a step repeats it.

Each run of kernels, with the collectives among them that stay within the node, is simulated on one
idle node whose host takes no time. In the step's programs it is then a single timed kernel, for
which the host makes all the calls.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from orrery.batch import Batch, NodeType, Submission
from orrery.gpu_node.devices import Devices
from orrery.gpu_node.plan import libraries_of
from orrery.llm.layout import Layout
from orrery.llm.lines import Lines, fill_in
from orrery.llm.operations import Block, Operation, launches_of
from orrery.runs import records
from orrery.system import System

LIBRARY = "nccl2.27"
_OF_KERNELS = (
    "gpu.flop_rate",
    "gpu.memory_bandwidth",
    "gpu.tile_latency",
    "NCCL's share of the GPU",
)
_IDLE = ("gpu.launch_latency", "the host's own work")


class Times(NamedTuple):
    """These are the seconds of each part of a critical path, and the count of the host's calls."""

    arithmetic: float = 0
    memory: float = 0
    links: float = 0
    library: float = 0
    idle: float = 0
    launches: float = 0

    @classmethod
    def of_all(cls, parts: Iterable["Times"]) -> "Times":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def seconds(self) -> float:
        return sum(self[:-1])

    def is_bound_by_host(self, layout: Layout) -> bool:
        return self.launches * layout.framework_time > self.seconds

    def kernel(self) -> tuple[tuple[str, object], ...]:
        return (
            ("seconds", self.arithmetic + self.memory + self.links + self.library),
            ("memory_s", self.memory),
            ("nvlink_s", self.links),
            ("library_s", self.library),
            ("idle_s", self.idle),
            ("launches", round(self.launches)),
        )


def libraries(call_time: float) -> dict[str, str]:
    """The frameworks have a process for each GPU, and a current NCCL."""
    own = {"call_time": f"{call_time!r}s", "host_thread": "rank", "library": LIBRARY}
    return libraries_of(own)


class Timer:
    """``parts`` gives the times of those blocks for which ``measure`` was called."""

    def __init__(self, node: NodeType) -> None:
        self._node = node
        self._times: dict[tuple[object, ...], Times] = {}

    def is_local(self, layout: Layout, operation: Operation) -> bool:
        """A collective that may wait for a slow GPU cannot be timed beforehand."""
        if operation.collective is None:
            return True
        span = layout.span(operation.collective.group)
        is_within = layout.gpus <= self._node.gpus or self._node.gpus % span == 0
        return is_within and not self._node.devices.slowdowns

    def without_network(self, layout: Layout, block: Block) -> Block:
        kept = (
            one if self.is_local(layout, one) else replace(one, collective=None) for one in block
        )
        return tuple(one for one in kept if one.kernel or one.collective)

    def _runs(self, layout: Layout, block: Block) -> Iterator[tuple[bool, Block]]:
        for is_local, run in groupby(block, lambda one: self.is_local(layout, one)):
            yield is_local, tuple(run)

    @staticmethod
    def _key(layout: Layout, run: Block) -> tuple[object, ...]:
        groups = {one.collective.group for one in run if one.collective}
        return (run, *(layout.members(group, 0) for group in sorted(groups)))

    def measure(self, wanted: Iterable[tuple[Layout, Block]]) -> None:
        """A run is timed once and twice in a row. The difference is its time in a steady state."""
        runs = {
            self._key(layout, run): (layout, run)
            for layout, block in wanted
            for is_local, run in self._runs(layout, block)
            if is_local
        }
        runs = {key: own for key, own in runs.items() if key not in self._times}
        if not runs:
            return
        system = System()
        system.refuses = False
        batch = Batch.of(system)
        number = batch.unused_node_number()
        Devices(system, replace(self._node.devices, slowdowns={})).add_host(
            self._node, number=number
        )
        batch.submit(
            self._job(f"{index} {rounds}", *own, rounds, number)
            for index, own in enumerate(runs.values())
            for rounds in (1, 2)
        )
        tables = system.run_aside().tables
        spent: dict[str, dict[str, float]] = defaultdict(dict)
        for row in records(tables["gpu_limits"]):
            spent[row["driver"]][row["parameter"]] = row["time_s"]
        times = [_times_of(spent[job["name"]], job["memory_s"]) for job in records(tables["jobs"])]
        for key, once, twice in zip(runs, times[::2], times[1::2], strict=True):
            self._times[key] = _difference(twice, once)._replace(launches=launches_of(runs[key][1]))

    def _job(self, name: str, layout: Layout, run: Block, rounds: int, node: int) -> Submission:
        """All groups of the node run at once only where they share links, as on PCIe."""
        span = max((layout.span(one.collective.group) for one in run if one.collective), default=1)
        shares_links = span > 1 and not self._node.devices.wiring.nvswitch_links
        ranks = min(layout.gpus, self._node.gpus) if shares_links else span
        lines = Lines(name, ranks)
        lines.start()
        lines.run(layout, run * rounds)
        fill_in(lines.trace, layout, [lines.take()] * ranks)
        fields = {"libraries": libraries(0), "timeline": 1, "findings": False}
        return Submission(name, lines.trace, [node] * ranks, fields)

    def parts(self, layout: Layout, block: Block) -> Iterator[Times | Operation]:
        for is_local, run in self._runs(layout, block):
            yield from [self._times[self._key(layout, run)]] if is_local else run


def fused(layout: Layout, parts: Iterable[Times | Operation]) -> Iterator[Operation]:
    """Yields the operations, with one timed kernel for each series of times between them.

    Work that waits for the host cannot hide behind later work that does not, so they stay apart.
    """
    for _, series in groupby(
        parts, lambda part: part.is_bound_by_host(layout) if isinstance(part, Times) else None
    ):
        own = list(series)
        if times := [part for part in own if isinstance(part, Times)]:
            yield Operation("the passes over the layers", Times.of_all(times).kernel())
        yield from (part for part in own if isinstance(part, Operation))


def _times_of(spent: Mapping[str, float], stalled: float) -> Times:
    """``spent`` is the critical path by parameter. The kernels waited ``stalled`` for memory."""

    def total(names: Iterable[str]) -> float:
        return sum(spent.get(name, 0) for name in names)

    kernels, idle = total(_OF_KERNELS), total(_IDLE)
    memory = min(stalled, total(["gpu.memory_bandwidth"]))
    links = total(name for name in spent if name.endswith("link.bandwidth"))
    return Times(kernels - memory, memory, links, total(spent) - kernels - links - idle, idle)


def _difference(twice: Times, once: Times) -> Times:
    """The longer run may have taken another path. Its parts are then scaled to the right sum."""
    parts = [max(a - b, 0) for a, b in zip(twice, once, strict=True)]
    scale = max(sum(twice) - sum(once), 0) / (sum(parts) or 1)
    return Times(*(part * scale for part in parts))
