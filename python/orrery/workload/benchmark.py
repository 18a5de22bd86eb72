# SPDX-License-Identifier: BSD-3-Clause
"""The loops of IMB, OSU and HPCC as programs, and their times."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from orrery import params, units
from orrery.errors import InputError
from orrery.params import WORKLOADS, Declaration, param
from orrery.program.trace import NO_PARENT, Context, Trace, require_room
from orrery.runs import records
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted, readable
from orrery.workload.placement import file_of, require_ranks_per_node

NAME = "mpi_benchmark"
POINT_TO_POINT = ("pingpong", "bandwidth", "sendrecv", "random-ring")
COLLECTIVES = (
    *("barrier", "bcast", "reduce", "allreduce", "scan"),
    *("gather", "scatter", "allgather", "alltoall", "reduce_scatter"),
)
#: OSU's test of bandwidth has this many messages under way.
_WINDOW = 64
#: A size is repeated while all its calls together stay below this many bytes. A message counts as
#: 4 KiB more than it has, since it costs about that much to simulate.
_BUDGET, _MESSAGE = 64e6, 4096
_MOST_CALLS, _MOST_LOOPS = 4, 20
#: In these, the ranks form pairs.
_PAIRED = ("pingpong", "bandwidth")
#: These are timed as a whole loop after one barrier. In the others a barrier precedes each call.
_LOOPS = (*_PAIRED, "sendrecv")

WORKLOADS[NAME] = Declaration(
    "It times one MPI operation, as IMB, OSU and HPCC do.",
    lambda: [
        param("op", POINT_TO_POINT + COLLECTIVES, "pingpong", "This operation is timed."),
        param("nodes", "integer", "2", "The job has this many nodes.", "1"),
        param(
            "size",
            "text",
            "",
            "The operation is timed for this size, for a list such as 8B,1KiB, or for each "
            "doubling in a range such as 8B:1MiB. A size is one rank's block for gather, scatter, "
            "allgather and alltoall, and otherwise the whole buffer. By default it is 2MB for "
            "random-ring, and otherwise 8B.",
        ),
        param(
            "algorithm",
            "text",
            "auto",
            "The collective uses this algorithm, such as doubling, ring or rabenseifner. With auto "
            "the machine's library chooses.",
        ),
        param(
            "iterations",
            "integer",
            "",
            "Each size is timed this often. By default that is up to 4 times for a collective and "
            "20 for messages, and less for much data.",
            "1 10000",
        ),
    ],
    [
        (
            "time_s",
            "s",
            "One call of the last size takes this long, as a mean over the ranks. It is half a "
            "round trip for pingpong, and one message's share for bandwidth and random-ring.",
        ),
        (
            "time_max_s",
            "s",
            "The slowest rank takes this long for one call of the last size. For pingpong, "
            "bandwidth and sendrecv it equals time_s.",
        ),
        (
            "bandwidth_gb_s",
            "GB/s",
            "Outside collectives, a rank sends at this rate. For random-ring it is that of the "
            "slowest rank, as HPCC counts it.",
        ),
    ],
)


class _Sample(NamedTuple):
    """A barrier, and then the calls that are timed together."""

    #: The timed calls have this context. The barrier and any replies have the one before it.
    context: int
    #: This is the place of its size in the list.
    place: int
    size: int
    rounds: int


@dataclass(frozen=True)
class Benchmark:
    op: str
    nodes: int
    ranks_per_node: int
    sizes: Sequence[int]
    algorithm: str = "auto"
    iterations: int | None = None
    #: It draws the rings of random-ring.
    seed: int = 1

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Benchmark":
        """``given`` has the options of a config."""
        values = params.read(NAME, {name: given[name] for name in params.declared(NAME)})
        if values["op"] == "barrier" and values["size"]:
            raise InputError("size has no effect in this run; it needs an op other than barrier")
        usual = {"random-ring": "2MB", "barrier": "0B"}.get(values["op"], "8B")
        sizes = [size for word in (values["size"] or usual).split(",") for size in _sizes_of(word)]
        own = {name: values[name] for name in ("op", "nodes", "iterations")}
        algorithm, each = values["algorithm"].lower(), given["ranks_per_node"]
        return cls(**own, ranks_per_node=each, sizes=sizes, algorithm=algorithm, seed=given["seed"])

    def __post_init__(self) -> None:
        require_ranks_per_node(self.ranks_per_node)
        is_paired = self.op in _PAIRED
        if self.ranks < 2 or (is_paired and self.ranks % 2):
            raise InputError(
                f"{self.op} needs {'an even number of' if is_paired else '2 or more'} ranks, but "
                f"has {self.ranks}, on {self._layout}"
            )
        if self.op in POINT_TO_POINT and self.algorithm != "auto":
            raise InputError("algorithm has no effect in this run; it needs a collective as op")
        require_room(self.op, self.ranks)

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node

    @property
    def _layout(self) -> str:
        return f"{counted(self.nodes, 'node')} of {counted(self.ranks_per_node, 'rank')}"

    def buffer(self, size: int) -> int:
        """One rank holds this many bytes of the call's data."""
        return size * {"allgather": self.ranks, "alltoall": self.ranks, "bandwidth": _WINDOW}.get(
            self.op, 1
        )

    def mpi(self) -> dict[str, Any]:
        """The parameters of ``orrery.node`` that it must run with."""
        if self.op in ("sendrecv", "random-ring"):
            return {"neighbor_alltoallv_algorithm": "linear"}
        return {} if self.algorithm == "auto" else {f"{self.op}_algorithm": self.algorithm}

    def params(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for its ``Workload``, from those that the options stand for."""
        unused = ["ranks_per_node"] * bool(file_of(given["placement"]))
        return {name: given[name] for name in given if name not in unused} | self.mpi()

    def check(self, placement: Sequence[int]) -> None:
        """A file may have put the ranks elsewhere than the benchmark reports and pairs them."""
        firsts = placement[:: self.ranks_per_node]
        in_blocks = [node for node in firsts for _ in range(self.ranks_per_node)]
        if len(set(firsts)) != self.nodes or list(placement) != in_blocks:
            raise InputError(
                f"the placement has {self.ranks} ranks on {counted(len(set(placement)), 'node')}, "
                f"but the benchmark needs {self.nodes} with "
                f"{counted(self.ranks_per_node, 'consecutive rank')} each; make the nodes, the "
                "ranks per node and the file agree"
            )

    def _repeats(self, size: int) -> int:
        """The most messages that a call can have are those of a ring or an all-to-all."""
        messages = (
            self.ranks if self.op in COLLECTIVES else _WINDOW if self.op == "bandwidth" else 1
        )
        fitting = int(_BUDGET // (self.ranks * (self.buffer(size) + messages * _MESSAGE)))
        most = _MOST_LOOPS if self.op in ("pingpong", "sendrecv") else _MOST_CALLS
        return self.iterations or max(min(fitting, most), 1)

    def _samples(self) -> Iterator[_Sample]:
        contexts = itertools.count(1, 2)
        for place, size in enumerate(self.sizes):
            repeats = self._repeats(size)
            for rounds in [repeats] if self.op in _LOOPS else [1] * repeats:
                yield _Sample(next(contexts), place, size, rounds)

    def trace(self) -> Trace:
        trace = Trace(self.op, self.ranks)
        lines: list[list[str]] = [[] for _ in range(self.ranks)]
        draw = random.Random(self.seed).random
        for context, _, size, rounds in self._samples():
            name = self.op + f" of {size:,} B" * (self.op != "barrier")
            for site in (f"the loop that times {name}", name):
                trace.contexts.append(Context(NO_PARENT, site, "", 0))
            ring = list(range(self.ranks))
            if self.op == "random-ring":
                ring.sort(key=lambda _: draw())
            for place, rank in enumerate(ring):
                neighbours = ring[place - 1], ring[(place + 1) % self.ranks]
                body = self._body(context, size, rank, *neighbours)
                lines[rank] += [f"barrier {context - 1} 0 0 0 0", f"repeat {rounds}", *body, "done"]
        trace.programs = ["\n".join([*own, "end\n"]) for own in lines]
        return trace

    def _body(self, context: int, size: int, rank: int, left: int, right: int) -> list[str]:
        if self.op == "sendrecv":
            return [f"neighbor_alltoallv {context} 0 0 0 1 {right} {size} {left}"]
        if self.op == "random-ring":
            return [
                f"neighbor_alltoallv {context} 0 0 0 2 {right} {size} {left} {size} {left} {right}"
            ]
        if self.op in COLLECTIVES:
            block = {"reduce_scatter": -(-size // self.ranks), "barrier": 0}.get(self.op, size)
            return [f"{self.op} {context} 0 0 0 {block}"]
        is_first = rank < self.ranks // 2
        if not is_first:  # Only the rank that starts an exchange times it, as in OSU's tests.
            context -= 1
        head = f"{context} 0 {(rank + self.ranks // 2) % self.ranks}"
        if self.op == "pingpong":
            return [f"send {head} 0 0 {size}", f"recv {head} 0 0"][:: 1 if is_first else -1]
        stream = f"send {head} 1 0 {size}" if is_first else f"recv {head} 1 0"
        answer = f"recv {head} 0 0" if is_first else f"send {head} 0 0 4"
        return [f"repeat {_WINDOW}", stream, "done", f"wait {context} 1", answer]

    def times(self, calls: dict[str, list[Any]]) -> list[tuple[float, float]]:
        """For each size, the mean and the slowest rank's time, from the table ``mpi_calls``."""
        totals: dict[int, float] = {}
        longest: dict[int, float] = {}
        for row in records(calls):
            totals[row["context"]] = totals.get(row["context"], 0) + row["time_ns"] * 1e-9
            longest[row["context"]] = max(longest.get(row["context"], 0), row["longest_ns"] * 1e-9)
        messages = {"pingpong": 2, "bandwidth": _WINDOW, "random-ring": 2}.get(self.op, 1)
        timers = self.ranks // 2 if self.op in _PAIRED else self.ranks
        samples: list[list[tuple[float, float]]] = [[] for _ in self.sizes]
        for context, place, _, rounds in self._samples():
            mean = totals[context] / (timers * rounds * messages)
            slowest = mean if self.op in _LOOPS else longest[context] / messages
            samples[place].append((mean, slowest))
        return [
            (fmean(mean for mean, _ in own), geometric_mean(max(slow, 1e-15) for _, slow in own))
            for own in samples
        ]

    def report(self, system: System) -> None:
        """Adds the metrics and the table ``mpi_benchmark`` to a system that runs ``trace``."""
        system.note_workload(NAME, self.op, {**vars(self), "sizes": None, "seed": None})
        system.summarize(summarize, lambda: vars(self))

    def headline(self, machine: str) -> list[str]:
        """It gives the times of a single size. The summary prints a table of several."""
        lines = [f"{self.op} on {machine}: {self._layout}"]
        if len(self.sizes) > 1:
            return lines
        what = {
            "pingpong": "half a round trip",
            "bandwidth": "a message",
            "random-ring": "a message",
        }
        size = f" of {self.sizes[0]:,} B" * (self.op != "barrier")
        lines.append(f"  Time              {{time_s}} s for {what.get(self.op, 'a call')}{size}")
        if self.op not in _LOOPS:
            lines.append("  Slowest rank      {time_max_s} s")
        if self.op in POINT_TO_POINT:
            whose = "a pair" if self.op in _PAIRED else "a rank"
            lines.append(f"  Bandwidth         {{bandwidth_gb_s}} GB/s for {whose}")
        return lines


def _sizes_of(word: str) -> list[int]:
    """A range doubles from its first size on, as in OSU's benchmarks."""
    first, colon, last = word.partition(":")
    sizes, most = [_bytes_of(first)], _bytes_of(last if colon else first)
    if most < sizes[0]:
        raise InputError(f"size has '{word}', but a range must start with its smaller size")
    while (size := max(2 * sizes[-1], 1)) <= most:
        sizes.append(size)
    return sizes


def _bytes_of(word: str) -> int:
    size = units.quantity(word + "B" * word.strip().isdecimal(), "B")
    if size is None or not 0 <= size <= 2**40 or size != int(size):
        raise InputError(
            f"size has '{word}', but takes whole bytes up to 1TiB with their unit, as in 8B,64KiB"
        )
    return int(size)


def summarize(summary: Summary, **fields: Any) -> None:
    benchmark = Benchmark(**fields)
    has_rate = benchmark.op in POINT_TO_POINT
    rows = [["Bytes", "Mean, µs", "Slowest, µs", *["GB/s"] * has_rate]]
    times = benchmark.times(summary.measured_tables["mpi_calls"])
    for size, (mean, slowest) in zip(benchmark.sizes, times, strict=True):
        rate = {"bandwidth_gb_s": size / slowest / 1e9} if has_rate else {}
        summary.metrics.update(time_s=mean, time_max_s=slowest, **rate)
        summary.add_row(NAME, bytes=size, time_s=mean, time_max_s=slowest, **rate)
        micros = (f"{seconds * 1e6:,.2f}" for seconds in (mean, slowest))
        rows.append([f"{size:,}", *micros, *map(readable, rate.values())])
    if len(benchmark.sizes) > 1:
        summary.notes += ["".join(f"  {cell:>13}" for cell in row) for row in rows]
    if benchmark.op not in _LOOPS:
        summary.notes.append(
            "The findings are of the whole run, with an untimed barrier before each call."
        )
