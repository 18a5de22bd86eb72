# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark of copies, and what it shares with that of collectives.

Each size, and each pair of GPUs, is a job. The jobs follow each other on the node.
"""

from collections.abc import Sequence

from orrery import machine_file, native, params
from orrery.batch import NodeType, Work
from orrery.errors import InputError
from orrery.gpu_node import plan as gpu
from orrery.gpu_node.plan import Plan, Values
from orrery.params import WORKLOADS, Declaration, Param, param
from orrery.program.trace import NO_PARENT, Context, Trace
from orrery.summary import Summary
from orrery.system import System
from orrery.units import readable_time

COPIES = "gpu_copy_test"
_HOST = -1


def _copy_params() -> list[Param]:
    cuda = machine_file.declared("cuda")
    return [
        param("size", "B", "64MiB", "A copy has this size.", "1B 1TiB"),
        param(
            "min_size",
            "B",
            "",
            "The sizes of the copies from source to destination start here, and double up to size.",
            "1B",
        ),
        param(
            "source",
            "text",
            "",
            "The copies start at this GPU, or at host. Default: the first GPU.",
        ),
        param(
            "destination",
            "text",
            "",
            "The copies end at this GPU, or at host. Default: the next GPU.",
        ),
        param(
            "matrix",
            "flag",
            "on",
            "The run also times a copy between every pair of GPUs, and to and from the host.",
        ),
        param("both_ways", "flag", "off", "Copies go both ways at once, and both count."),
        *(cuda[name] for name in ("route", "staging_size", "relay_size")),
        *gpu.choice_params(),
    ]


WORKLOADS[COPIES] = Declaration(
    "Node.time_copies times copies between GPUs, and to and from the host.",
    _copy_params,
    [
        ("time_s", "s", "The largest copy from source to destination takes this long."),
        (
            "gpu_copy_gb_s",
            "GB/s",
            "The largest copy from source to destination has this bandwidth.",
        ),
        gpu.GPU_COUNT,
    ],
)


class SizedBenchmark:
    """A benchmark that times one job for each size, from min_size up to size."""

    def __init__(self, name: str, node: NodeType, given: Values) -> None:
        self.node, self.given = node, given
        self.values = params.read(name, given)
        self.gpus = gpu.chosen_gpus(self.values, node.gpus)
        largest, size = (
            int(self.values["size"]),
            int(self.values["min_size"] or self.values["size"]),
        )
        text = given.get("size") or params.declared(name)["size"]["default"]
        if size > largest:
            raise InputError(
                f"min_size is '{given['min_size']}', but must be at most size, '{text}'"
            )
        if largest > node.gpu_memory_bytes:
            raise InputError(
                f"size is '{text}', but a GPU's memory holds only "
                f"{node.gpu_memory_bytes / 2**30:g} GiB; use less, or raise memory_capacity"
            )
        self.sizes = [size << n for n in range(64) if size << n < largest] + [largest]

    def work(
        self,
        label: str,
        programs: Sequence[str],
        gpus: Sequence[int],
        is_last: bool,
        nodes: int = 1,
    ) -> Work:
        """``programs`` has the lines of each rank, or those of all. They use requests 1 and 2."""
        contexts = [Context(NO_PARENT, label, "", 0)]
        whole = [f"{lines}\nwait 0 1 2\nend\n" for lines in programs]
        trace = Trace(label, nodes * len(gpus), contexts, programs=whole)
        libraries = {**gpu.libraries_of(self.given), "host_thread": "node"}
        return Work(
            trace, len(gpus), {"libraries": libraries, "gpus": gpus, "timeline": 2 * is_last}
        )

    def refuse(self, system: System, needs: str, name: str, default: str = "") -> None:
        is_typed = name in getattr(system.options, "given", ())
        if is_typed or native.as_text(self.given).get(name, default) != default:
            system.refuse(needs, **{name: self.given.get(name)})


class Copies(SizedBenchmark):
    def __init__(self, node: NodeType, given: Values) -> None:
        super().__init__(COPIES, node, given)
        source = self._end("source", self.gpus[0])
        destination = self._end("destination", next((g for g in self.gpus if g != source), _HOST))
        if source == destination == _HOST:
            raise InputError("source and destination are both 'host', but one must be a GPU")
        ends = [*self.gpus, _HOST] if self.values["matrix"] else []
        pairs = [(a, b, self.sizes[-1], True) for a in ends for b in ends if max(a, b) != _HOST]
        pairs += [(source, destination, size, False) for size in self.sizes]
        copies = [
            dict(zip(("from", "to", "bytes", "in_matrix"), one, strict=True)) for one in pairs
        ]
        self.plan = Plan.of(
            node, given, copies=copies, work=["two copies"] * self.values["both_ways"]
        )

    def _end(self, name: str, otherwise: int) -> int:
        if self.values[name] is None:
            return otherwise
        ends = {"host": _HOST} | {str(number): number for number in range(self.node.gpus)}
        if (text := self.values[name].strip().lower()) not in ends:
            raise InputError(
                f"{name} is '{self.values[name]}', but must be host or a GPU from 0 to "
                f"{self.node.gpus - 1}"
            )
        return ends[text]

    def refuse_idle(self, system: System) -> None:
        copies, values = self.plan.copies, self.values
        relays = any(one["relay"] is not None for one in copies)
        joins_gpus = any(
            _HOST not in (one["from"], one["to"]) and one["path"] != "memory" for one in copies
        )
        if not (relays if values["route"] == "relay" else joins_gpus):
            self.refuse(system, "a copy between two GPUs that can take it", "route", "auto")
        if not any(one["path"] == "host" for one in copies):
            needs = "a copy between two GPUs that goes through the host"
            self.refuse(system, needs, "staging_size", "1MiB")
        if not relays:
            self.refuse(system, "a copy that takes the route relay", "relay_size")
        if not values["matrix"] and None not in (values["source"], values["destination"]):
            for name in ("gpus", "devices"):
                self.refuse(system, "the matrix, or a source or destination that is unset", name)

    def works(self) -> list[Work]:
        works = []
        for copy in self.plan.copies:
            a, b, size = copy["from"], copy["to"], copy["bytes"]
            lines = f"copy 0 {a} {b} {size} on 1 as 1"
            lines += f"\ncopy 0 {b} {a} {size} on 2 as 2" * self.values["both_ways"]
            label = f"copy of {size} B from {_name_of(a)} to {_name_of(b)}"
            label += " in the matrix" * copy["in_matrix"]
            works.append(self.work(label, [lines], self.gpus[:1], copy is self.plan.copies[-1]))
        return works

    def summarize(self, system: System, jobs: Sequence[str]) -> None:
        ways = 1 + self.values["both_ways"]
        arguments = {"jobs": jobs, "copies": self.plan.copies, "ways": ways, "gpus": len(self.gpus)}
        system.summarize(summarize_copies, lambda: arguments)


def _name_of(end: int) -> str:
    return "host" if end == _HOST else str(end)


def summarize_copies(
    summary: Summary, jobs: Sequence[str], copies: Sequence[Values], ways: int, gpus: int
) -> None:
    matrix: dict[str, str] = {}
    lines = []
    for copy, time in zip(copies, gpu.runtimes(summary, jobs), strict=True):
        source, to, size = _name_of(copy["from"]), _name_of(copy["to"]), copy["bytes"]
        path = copy["path"] if copy["relay"] is None else f"GPU {copy['relay']}"
        rate = ways * size / time / 1e9
        summary.add_row(
            "gpu_copy_matrix" if copy["in_matrix"] else "gpu_copies",
            driver=jobs[-1],
            source=source,
            destination=to,
            by=path,
            size_bytes=size,
            time_s=time,
            bandwidth_gb_s=rate,
        )
        if copy["in_matrix"]:
            matrix[source] = matrix.get(source, f"{source:>6}") + f" {rate:7.2f}"
        else:
            lines.append(f"{size:12} {time * 1e6:11.1f} {rate:7.2f}")
    summary.notes += [
        f"  From {source} to {to}, by {path}: {rate:.2f} GB/s, in {readable_time(time)}",
        gpu.limit_line(summary, jobs[-1]),
    ]
    if len(lines) > 1:
        summary.notes += ["    size (B)   time (µs)    GB/s", *lines]
    if matrix:
        summary.notes.append("  From each row to each column:")
        summary.notes += ["  GB/s" + "".join(f"{end:>8}" for end in matrix), *matrix.values()]
    summary.keep_max("time_s", time)
    summary.keep_min("gpu_copy_gb_s", rate)
    summary.add("gpu_count", gpus)
