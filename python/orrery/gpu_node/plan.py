# SPDX-License-Identifier: BSD-3-Clause
"""What the workloads of a GPU node share: their choice of GPUs, and NCCL's plan for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from orrery import machine_file, native, params
from orrery.batch import NodeType
from orrery.errors import InputError
from orrery.gpu_node.machine import has_primitives
from orrery.params import Metric, Param, param
from orrery.summary import Summary
from orrery.system import System

#: After the largest, a summary names each parameter that has this share of the critical path.
_NOTABLE_SHARE = 0.1
_ACROSS_NODES = (
    "network_rings",
    "network_slice",
    "gpudirect",
    "ll128_across_nodes",
    "flush_latency",
    "post_time",
    "ll_network_bandwidth",
)
#: NCCL 1 and 2.3 move slices, and only they have these parameters.
_OF_SLICES = [
    "tree_limit",
    "slice",
    "broadcast_slice",
    "reduce_slice",
    "slots",
    "setup_latency",
    "step_latency",
    "low_latency_limit",
    "low_latency_slice",
    "low_latency_bandwidth",
    "network_slice",
]
#: NCCL 1 and 2.3 read these only for a collective that stays within a node.
_OF_ONE_NODE = [
    "algorithm",
    *sorted(set(_OF_SLICES) - {"slots", "setup_latency", "step_latency", "network_slice"}),
]
#: Every version reads these when it sends, and in an all-to-all.
_OF_SENDS = ("channels", "ll_latency", "ll_bandwidth", "send_latency", "simple_bandwidth")
_OF_ALL_VERSIONS = ("library", "algorithm", "rings", "network_rings", "gpudirect")

GPU_COUNT: Metric = ("gpu_count", "", "This many GPUs are in use.")
RING_COUNT: Metric = ("gpu_rings", "", "NCCL uses this many rings.")

Values = Mapping[str, Any]


def choice_params() -> list[Param]:
    return [
        param(
            "gpus", "integer", "", "The run uses the first N GPUs of each node. Default: all.", "1"
        ),
        param("devices", "integers", "", "The run uses these GPUs of a node, such as 0,1,4,5."),
        machine_file.declared("cuda")["call_time"],
    ]


def nccl_params(across_nodes: bool = False) -> list[Param]:
    declared = machine_file.declared("nccl")
    return [declared[name] for name in declared if across_nodes or name not in _ACROSS_NODES]


def libraries_of(given: Values) -> dict[str, str]:
    """Those of a workload's parameters that change the node's libraries for its jobs."""
    known = {*machine_file.declared("nccl"), *machine_file.declared("cuda")}
    return native.as_text({"buffers": "gpu", **{k: v for k, v in given.items() if k in known}})


def library_values(node: NodeType, given: Values) -> dict[str, Any]:
    """The parameters of NCCL and CUDA for a job on that node, with their defaults."""
    declared = {**machine_file.declared("nccl"), **machine_file.declared("cuda")}
    texts = libraries_of(node.params) | libraries_of(given)
    return {
        name: params.value_of(one, text) if (text := texts.get(name, one["default"])) else None
        for name, one in declared.items()
    }


def chosen_gpus(values: Values, present: int) -> list[int]:
    """The GPU of each rank of a node."""
    count, devices = values["gpus"], values["devices"]
    if not devices:
        if (count or 0) > present:
            raise InputError(
                f"gpus is {count}, but the node has only {present}; use 1 to {present}, since it "
                "counts those of one node"
            )
        return list(range(count or present))
    if count not in (None, len(devices)):
        raise InputError(f"gpus is {count}, but devices lists {len(devices)}; give one of the two")
    for gpu in devices:
        if gpu >= present:
            raise InputError(
                f"devices has GPU {gpu}, but the node has only {present}; use 0 to {present - 1}"
            )
        if devices.count(gpu) > 1:
            raise InputError(f"devices has GPU {gpu} twice; list each once")
    return list(devices)


@dataclass(frozen=True)
class Plan:
    """How a node would run some collectives and copies, as ``node.gpu_plan`` gives it."""

    collectives: Sequence[Values] = ()
    copies: Sequence[Values] = ()
    #: These words name further kinds of work in the run, such as "kernels".
    work: frozenset[str] = field(default_factory=frozenset)
    #: The library is nccl1 or nccl2.
    moves_slices: bool = True
    #: These collectives run across nodes as a whole. Then ``collectives`` only shows the paths that
    #: they take within each node.
    across_nodes: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        node: NodeType,
        given: Values,
        collectives: Sequence[Values] = (),
        copies: Sequence[Values] = (),
        work: Iterable[str] = (),
    ) -> "Plan":
        unknown = {*machine_file.declared("mpi"), "nics"}
        request = {
            **node.params,
            **libraries_of(given),
            "collectives": collectives,
            "copies": copies,
        }
        answer = native.call("node.gpu_plan", {k: request[k] for k in request.keys() - unknown})
        return cls(
            [{**a, **b} for a, b in zip(collectives, answer["collectives"], strict=True)],
            [{**a, **b} for a, b in zip(copies, answer["copies"], strict=True)],
            frozenset(work),
            not has_primitives(library_values(node, given)),
        )

    def uses(self) -> set[str]:
        """The paths that the run's data takes, and its kinds of work."""
        paths = [path for one in self.collectives for path in one["paths"]]
        copied = {one["path"] for one in self.copies}
        uses = {*paths, *copied, *self.work} | ({"copies"} if copied - {"memory"} else set())
        if paths or "network" in self.work:
            uses |= {"collective", "slices"} if self.moves_slices else {"collective"}
        return uses

    def rings(self, algorithm: str | None) -> list[Any]:
        """Each ring is a list of hops, and a hop has two GPUs and the path between them."""
        return self.collectives[-1]["rings"] if self.collectives and algorithm != "tree" else []

    def refuse_idle(self, system: System, node: NodeType, given: Values) -> None:
        """Refuse the parameters of NCCL that are set, but that none of the collectives reads."""
        declared, typed = machine_file.declared("nccl"), getattr(system.options, "given", ())
        texts = libraries_of({**node.params, **given})
        usual = {name: one["default"] for name, one in declared.items()}
        usual |= native.as_text(node.devices.nccl)
        for name, needs, is_met in self._prerequisites(node, library_values(node, given)):
            is_set = name in texts and (name in typed or texts[name] != usual[name])
            if is_set and not is_met:
                system.refuse(needs, **{name: texts[name]})

    def _prerequisites(self, node: NodeType, library: Values) -> Iterator[tuple[str, str, bool]]:
        names = {one["name"] for one in self.collectives} | self.across_nodes
        across = "network" in self.work
        is_direct = bool(names) and names <= {"alltoall", "sendrecv"}
        is_new = has_primitives(library)
        for name in machine_file.declared("nccl"):
            if name in _OF_SLICES:
                yield name, "the library nccl1 or nccl2", not is_new
            elif name not in _OF_ALL_VERSIONS:
                yield name, "the library nccl2.27", is_new or (is_direct and name in _OF_SENDS)
                if name not in _OF_SENDS:
                    yield name, "another collective than all-to-all or a send", not is_direct
            if name.startswith("nvls_"):
                yield name, "nccl.nvls to be on", library["nvls"]
            if name in _ACROSS_NODES:
                yield name, "2 or more nodes", across
            elif is_new:
                yield name, "2 or more GPUs", bool(names) or across
            if name in (*_OF_SLICES, "algorithm", "rings"):
                yield name, "another collective than all-to-all or a send", not is_direct
        gpus = set(self.collectives[-1]["gpus"] if self.collectives else ())
        is_linked = any({a, b} <= gpus for a, b, _ in node.params["nvlinks"])
        on_switch = [gpu for gpu in gpus if node.params["nvswitch_links"][gpu]]
        yield "rings", "an NVLink between GPUs in use", is_linked or len(on_switch) > 1
        if is_new:
            yield "algorithm", "an all-reduce", "allreduce" in names or not names
            can_run = library["nvls"] or library["algorithm"] != "nvls"
            yield "algorithm", "an NVSwitch that can sum (nccl.nvls), as an H100's can", can_run
        else:
            yield from self._prerequisites_of_slices(library["algorithm"], across)

    def _prerequisites_of_slices(
        self, algorithm: str, across: bool
    ) -> Iterator[tuple[str, str, bool]]:
        yield "library", "2 or more GPUs", bool(self.collectives) or across
        # A collective across nodes always runs in rings, with network_slice and with fences.
        within = () if self.across_nodes else self.collectives
        for name in _OF_ONE_NODE:
            yield name, "a collective among 2 or more GPUs of one node", bool(within)
        slices = {one["slice"] for one in within}
        has_tree = any(one["name"] in ("allreduce", "bcast", "reduce") for one in within)
        needs = "the algorithm auto, for all-reduce, broadcast or reduce"
        yield "tree_limit", needs, has_tree and algorithm == "auto"
        for name, collective in (
            ("slice", "an all-reduce, all-gather or reduce-scatter"),
            ("broadcast_slice", "a broadcast"),
            ("reduce_slice", "a reduce"),
        ):
            yield name, f"{collective} above low_latency_limit", name in slices
        for name in ("slots", "setup_latency"):
            yield name, "2 or more GPUs", bool(slices) or across
        is_fenced = bool(slices - {"low_latency_slice"})
        yield "step_latency", "a collective above low_latency_limit", is_fenced or across
        for name in ("low_latency_slice", "low_latency_bandwidth"):
            yield name, "a collective of up to low_latency_limit", "low_latency_slice" in slices


def add_rings(summary: Summary, job: str, rings: Sequence[Sequence[Sequence[Any]]]) -> None:
    for number, ring in enumerate(rings):
        for source, to, path in ring:
            summary.add_row(
                "gpu_rings", driver=job, ring=number, **{"from": source}, to=to, by=path
            )
    for ring, alike in groupby(enumerate(rings), lambda item: item[1]):
        (number, _), *others = alike
        hops = (f" > {to}" if path == "NVLink" else f" >{path}> {to}" for _, to, path in ring)
        more = f", and {len(others)} more like it" * bool(others)
        summary.notes.append(f"  Ring {number}: {ring[0][0]}{''.join(hops)}{more}")
    summary.keep_max("gpu_rings", len(rings))


def limit_line(summary: Summary, job: str) -> str:
    """The line that names the parameters with the largest shares of a job's critical path."""
    rows = [row for row in summary.rows("gpu_limits") if row["driver"] == job]
    if not rows:
        return "  Limited by nothing that takes a whole tick"
    others = (row for row in rows[1:] if row["share"] >= _NOTABLE_SHARE)
    return "  Limited by {parameter} ({share:.0%} of the critical path)".format(
        **rows[0]
    ) + "".join(", then {parameter} ({share:.0%})".format(**row) for row in others)


def runtimes(summary: Summary, jobs: Iterable[str]) -> list[float]:
    table = summary.measured_tables["jobs"]
    by_name = dict(zip(table["name"], table["runtime_s"], strict=True))
    return [by_name[job] for job in jobs]
