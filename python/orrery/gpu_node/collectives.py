# SPDX-License-Identifier: BSD-3-Clause
"""Times a collective as nccl-tests does, on one node or on many. Each size is a job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orrery import machine_file, params
from orrery.batch import Job, NodeType, Work
from orrery.errors import InputError
from orrery.gpu_node import plan as gpu
from orrery.gpu_node.benchmarks import SizedBenchmark
from orrery.gpu_node.devices import gpu_figure
from orrery.gpu_node.machine import has_primitives
from orrery.gpu_node.plan import Plan, Values
from orrery.params import WORKLOADS, Declaration, Param, param
from orrery.program.trace import require_room
from orrery.runs import Run
from orrery.summary import Summary
from orrery.system import System

COLLECTIVES = "gpu_collective_test"
#: Each collective of nccl-tests has its operation in a program.
OPERATIONS = {
    "allreduce": "allreduce",
    "broadcast": "bcast",
    "reduce": "reduce",
    "allgather": "allgather",
    "reducescatter": "reduce_scatter",
    "alltoall": "alltoall",
    "sendrecv": "sendrecv",
}
_IN_BLOCKS = ("allgather", "reducescatter", "alltoall")
_FLOAT_BYTES = 4


def _params() -> list[Param]:
    whole = (
        "The whole buffer has this size. That is the result of an all-gather, and the input of a "
        "reduce-scatter or an all-to-all."
    )
    threads = (
        "With nccl2.27, each GPU has a process that makes its calls, or each node has one, as with "
        "the option -g of nccl-tests. Default: as the machine file says."
    )
    return [
        param("op", list(OPERATIONS), "allreduce", "The run times this collective."),
        param("size", "B", "256MiB", whole, "1B 1TiB"),
        param("min_size", "B", "", "The sizes start here, and double up to size.", "1B"),
        param("root", "integer", "0", "A broadcast starts at this rank, and a reduce ends there."),
        {**machine_file.declared("cuda")["host_thread"], "help": threads, "default": ""},
        *gpu.nccl_params(across_nodes=True),
        *gpu.choice_params(),
    ]


WORKLOADS[COLLECTIVES] = Declaration(
    "Node.time_collective times a collective, and prints the table of nccl-tests.",
    _params,
    [
        (
            "time_s",
            "s",
            "The largest size takes this long, up to the last GPU's end. With nccl2.27 it is one "
            "call in a loop, so the launch is hidden. Otherwise one thread of each node makes the "
            "calls, and the time starts at the first.",
        ),
        ("algbw_gb_s", "GB/s", "This is the largest size over its time."),
        (
            "busbw_gb_s",
            "GB/s",
            "This is algbw_gb_s times 2(n-1)/n for all-reduce, and (n-1)/n for all-gather, "
            "reduce-scatter and all-to-all.",
        ),
        gpu.RING_COUNT,
        gpu.GPU_COUNT,
    ],
)


class Collectives(SizedBenchmark):
    """The benchmark uses the same GPUs on each node. Any ``sizes`` replace those of ``given``."""

    def __init__(
        self, node: NodeType, given: Values, nodes: int = 1, sizes: Sequence[int] = ()
    ) -> None:
        super().__init__(COLLECTIVES, node, given)
        self.nodes, self.ranks = nodes, nodes * len(self.gpus)
        op, root = self.values["op"], self.values["root"]
        if nodes < 1:
            raise InputError(f"nodes is {nodes}, but must be 1 or more")
        require_room(op, self.ranks, 1000 * self.ranks * (op == "alltoall"))
        if root >= self.ranks:
            raise InputError(f"root is {root}, but the ranks are 0 to {self.ranks - 1}")
        if op == "sendrecv" and self.ranks == 1:
            raise InputError("op is 'sendrecv', which needs 2 or more GPUs")
        blocks = self.ranks if op in _IN_BLOCKS else 1
        #: A program gives the size of one GPU's block, so a buffer is rounded up to whole blocks.
        self.blocks = sorted({-(-size // blocks) for size in sizes or self.sizes})
        self.sizes = [block * blocks for block in self.blocks]
        self._library = gpu.library_values(node, given)
        self._is_looped = has_primitives(self._library)
        asked = [
            {"name": OPERATIONS[op], "bytes": block, "gpus": self.gpus, "root": root * (nodes == 1)}
            for block in self.blocks
        ]
        work = ["network"] * (nodes > 1)
        self.plan = Plan.of(node, given, asked if len(self.gpus) > 1 else [], work=work)
        self.plan = replace(self.plan, across_nodes=frozenset([OPERATIONS[op]] * (nodes > 1)))

    def refuse_idle(self, system: System) -> None:
        self.plan.refuse_idle(system, self.node, self.given)
        has_root = self.values["op"] in ("broadcast", "reduce") and self.ranks > 1
        has_tree = any(one["algorithm"] == "tree" for one in self.plan.collectives)
        if not (has_root or (has_tree and self.nodes == 1)):
            self.refuse(system, "broadcast, reduce or the tree, on 2 or more GPUs", "root", "0")
        if not self._is_looped:
            system.refuse("the library nccl2.27", host_thread=self.given.get("host_thread"))

    def works(self) -> list[Work]:
        op, works = self.values["op"], []
        for size, block in zip(self.sizes, self.blocks, strict=True):
            programs = [f"{OPERATIONS[op]} 0 0 {self.values['root']} 1 {block} on 1"]
            if op == "sendrecv":
                programs = [
                    f"nccl_send 0 0 {(rank + 1) % self.ranks} 1 {block} on 1\n"
                    f"nccl_recv 0 0 {(rank - 1) % self.ranks} 2 {block} on 2"
                    for rank in range(self.ranks)
                ]
            is_last = size == self.sizes[-1]
            work = self.work(f"{op} of {size} B", programs, self.gpus, is_last, self.nodes)
            if self._is_looped:  # In a loop the calls are made ahead, so all GPUs start at once.
                work.fields["libraries"].update(call_time="0s", library=self._library["library"])
            works.append(work)
        return works

    def timing(self) -> dict[str, float]:
        """The loop of nccl-tests hides ``hidden_s`` of a job's time, and a call in that loop takes
        at least ``least_s``."""
        if not self._is_looped:
            return {"hidden_s": 0, "least_s": 0}
        calls = len(self.gpus) if self._library["host_thread"] == "node" else 1
        return {
            "hidden_s": gpu_figure(self.node, "launch_latency"),
            "least_s": calls * self._library["call_time"],
        }

    def summarize(self, system: System, jobs: Sequence[str]) -> None:
        planned = self.plan.collectives if self.nodes == 1 else []
        arguments = {
            "jobs": jobs,
            "values": {name: self.values[name] for name in ("op", "root")},
            "gpus": self.ranks,
            "sizes": self.sizes,
            "algorithms": [one["algorithm"] for one in planned] or ["ring"] * len(jobs),
            "rings": self.plan.rings(self._library["algorithm"]) if planned else [],
            "timing": self.timing(),
        }
        system.summarize(summarize_collectives, lambda: arguments)

    def jobs(self) -> list[Job]:
        """The jobs for a ``Machine``, which follow each other on the same nodes."""
        jobs: list[Job] = []
        for work in self.works():
            jobs.append(_Size(name=work.trace.name, benchmark=self, own=work, after=jobs[-1:]))
        return jobs


@dataclass(kw_only=True)
class _Size(Job):
    benchmark: Collectives
    own: Work
    node_kind: str | None = "gpu"

    def node_count(self) -> int:
        return self.benchmark.nodes

    def work(self, node: NodeType) -> Work:
        return replace(self.own, fields={**self.own.fields, "findings": self._is_last})

    @property
    def _is_last(self) -> bool:
        return bool(self.own.fields["timeline"])

    def summarize(
        self, system: System, node: NodeType, index: int, run_alone: Callable[[Job], Run]
    ) -> None:
        if self._is_last:
            benchmark = self.benchmark
            benchmark.refuse_idle(system)
            system.note_workload(
                COLLECTIVES, self.name, params.resolved(COLLECTIVES, benchmark.given)
            )
            benchmark.summarize(system, [work.trace.name for work in benchmark.works()])


def times_of(runtimes: Sequence[float], hidden_s: float, least_s: float) -> list[float]:
    """The times that nccl-tests would print for jobs that ran so long."""
    return [max(runtime - hidden_s, least_s) for runtime in runtimes]


def summarize_collectives(
    summary: Summary,
    jobs: Sequence[str],
    values: Values,
    gpus: int,
    sizes: Sequence[int],
    algorithms: Sequence[str],
    rings: Sequence[Any],
    timing: Values,
) -> None:
    op = values["op"]
    chosen = {row["job"]: row for row in summary.rows("nccl_calls")}
    summary.notes.append(gpu.limit_line(summary, jobs[-1]))
    if chosen.get(jobs[-1], {}).get("algorithm", "ring") == "ring":
        gpu.add_rings(summary, jobs[-1], rings)
    summary.notes += [
        "#       size         count      type   redop    root     time   algbw   busbw #wrong"
        + "    algo   proto  nchannels" * bool(chosen),
        "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)",
    ]
    passes = {"allreduce": 2, **dict.fromkeys(_IN_BLOCKS, 1)}.get(op)
    root = values["root"] if op in ("broadcast", "reduce") else -1
    redop = "sum" if "reduce" in op else "none"
    times = times_of(gpu.runtimes(summary, jobs), **timing)
    for job, size, planned, time in zip(jobs, sizes, algorithms, times, strict=True):
        algbw = size / time / 1e9
        busbw = algbw * (passes * (gpus - 1) / gpus if passes else 1)
        choice = chosen.get(job)
        # A wrong byte fails the run before it is summarized.
        summary.add_row(
            "gpu_collectives",
            driver=jobs[-1],
            size_bytes=size,
            algorithm=choice["algorithm"] if choice else planned,
            time_s=time,
            algbw_gb_s=algbw,
            busbw_gb_s=busbw,
            wrong_bytes=0,
        )
        count = size // _FLOAT_BYTES // (gpus if op in _IN_BLOCKS else 1)
        summary.notes.append(
            f"{size:12} {count:13}     float {redop:>7} {root:7} "
            f"{time * 1e6:8.{int(time < 0.01)}f} {algbw:7.2f} {busbw:7.2f}      0"
            + (" {algorithm:>7} {protocol:>7} {channels:10.0f}".format(**choice) if choice else "")
        )
    summary.keep_max("time_s", time)
    summary.keep_min("algbw_gb_s", algbw)
    summary.keep_min("busbw_gb_s", busbw)
    summary.add("gpu_count", gpus)
