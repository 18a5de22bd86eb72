# SPDX-License-Identifier: BSD-3-Clause
"""Training across the GPU nodes of a machine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orrery import params
from orrery.batch import Job, NodeType, Work
from orrery.errors import InputError
from orrery.gpu_node import plan as gpu
from orrery.gpu_node import scaling
from orrery.gpu_node.devices import spread_nics
from orrery.gpu_node.layers import Layer, layers_of, layers_text
from orrery.gpu_node.machine import has_primitives
from orrery.gpu_node.networks import network_named
from orrery.gpu_node.plan import Plan, Values
from orrery.gpu_node.training import DataParallel, curve_sizes, training_params
from orrery.params import WORKLOADS, Declaration, param
from orrery.runs import Run
from orrery.summary import Summary
from orrery.system import System

DRIVER = "gpu_cluster_trainer"
MOST_NODES = 4096
#: These parameters follow from fields of the job.
_FROM_FIELDS = {"layers": "network", "nodes": "nodes", "nic_gpus": "nics"}
#: Where spans of these kinds overlap in the timeline, the time counts for the first.
_KINDS = ("kernel", "network", "node", "host")

WORKLOADS[DRIVER] = Declaration(
    "The job Training runs data-parallel training across nodes, which must all be alike.",
    lambda: [
        *training_params(),
        param(
            "iterations",
            "integer",
            "1",
            "The results are the mean of this many iterations.",
            "1 1e6",
        ),
        param("curve", "flag", "off", "The job also runs alone on 1, 2, 4 and more of its nodes."),
        param("print_table", "flag", "off", "The run prints a line for each number of nodes."),
        *gpu.nccl_params(across_nodes=True),
        *gpu.choice_params(),
    ],
    [
        *scaling.scaling_metrics("node"),
        ("gpu_ring_s", "s", "A ring across the nodes runs for this long in an iteration."),
        (
            "gpu_network_share",
            "share",
            "For this share of the time, a ring across the nodes runs and no kernel does.",
        ),
        (
            "gpu_network_limit_nodes",
            "nodes",
            "With curve, the ring across nodes takes longer than the kernels from this many nodes "
            "on. It is 0 if that never happens.",
        ),
    ],
)


@dataclass(kw_only=True)
class Training(Job):
    """Data-parallel training, with a rank for each GPU.

    docs/reference/gpu_node.md lists the ``params``, under gpu_cluster_trainer.
    """

    #: The network is a name that ``network_named`` knows, or layers of your own.
    network: str | Sequence[Layer] = "alexnet"
    nodes: int = 2
    #: The job uses this many NICs of each node. By default it uses all that the machine gives.
    nics: int | None = None
    iterations: int = 1
    #: The library is nccl1, nccl2 or nccl2.27. By default the job has the machine's.
    library: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    node_kind: str | None = "gpu"

    def __post_init__(self) -> None:
        named = self.network if isinstance(self.network, str) else ""
        self._layers = (
            network_named(named) if isinstance(self.network, str) else layers_of(self.network)
        )
        self.name = self.name or named or "training"
        if not 1 <= self.nodes <= MOST_NODES:
            raise InputError(f"nodes is {self.nodes}, but {self.name} needs 1 to {MOST_NODES}")
        if self.nics is not None and self.nics < 1:
            raise InputError(f"nics is {self.nics}, but each node of {self.name} needs 1 or more")
        if self.node_kind != "gpu":
            raise InputError(f"node_kind of {self.name} is '{self.node_kind}', but must be gpu")
        for name, source in _FROM_FIELDS.items():
            if name in self.params:
                raise InputError(
                    f"params of {self.name} has {name}; set the field {source} instead"
                )
        for name in ("iterations", "library"):
            own = getattr(self, name)
            if own not in (getattr(Training, name), self.params.get(name, own)):
                raise InputError(f"{self.name} has {name} as a field and in params; give one")
        own = {"iterations": self.iterations, "library": self.library, **self.params}
        self._given = {name: value for name, value in own.items() if value is not None}
        self._values = params.read(DRIVER, self._given)
        self._usual_nics = 1

    def node_count(self) -> int:
        return self.nodes

    def nic_gpus(self, node: NodeType) -> list[int]:
        """``node`` is as the machine file has it, so its NICs are also this job's default."""
        self._usual_nics = len(node.params.get("nic_gpus") or [0])
        gpus = gpu.chosen_gpus(self._values, node.gpus)
        if (self.nics or 1) > len(gpus):
            raise InputError(
                f"nics is {self.nics}, but each needs a GPU, and {self.name} uses {len(gpus)} of a "
                "node's"
            )
        return spread_nics(node.params["pcie_paths"], gpus, self.nics or 1)

    def _model(self, node: NodeType) -> DataParallel:
        gpus = gpu.chosen_gpus(self._values, node.gpus)
        present = node.params.get("nic_gpus") or self.nic_gpus(node)
        nics = self.nics or (min(self._usual_nics, len(gpus)) if self.nodes > 1 else 1)
        if nics > len(present):
            raise InputError(f"nics of {self.name} is {nics}, but a node has {len(present)}")
        beside = set(present) & set(gpus)
        leaders = spread_nics(
            node.params["pcie_paths"], beside if len(beside) >= nics else gpus, nics
        )
        is_flat = has_primitives(gpu.library_values(node, self._given))
        if is_flat and self.nodes > 1 and (self.nics or len(present)) < len(present):
            raise InputError(
                f"nics of {self.name} is {self.nics}, but nccl2.27 uses all {len(present)} of a "
                "node; give the machine fewer with node.nics and gpu_node.nic_gpus"
            )
        return DataParallel(
            self._layers,
            self._values,
            node.gpu_memory_bytes,
            gpus,
            self.nodes,
            leaders,
            node.devices.model or "",
            is_flat,
        )

    def _curve(self) -> list["Training"]:
        sizes = curve_sizes(self.nodes, self._values["curve"])
        return [replace(self, nodes=nodes) for nodes in sizes[:-1]] + [self]

    def plan(self, node: NodeType) -> Plan:
        collectives = [one for job in self._curve() for one in job._model(node).collectives()]
        work = ["kernels", "host", *["network"] * (self.nodes > 1)]
        return Plan.of(node, self._given, collectives, work=work)

    def work(self, node: NodeType) -> Work:
        library = gpu.library_values(node, self._given)["library"]
        libraries = gpu.libraries_of({**self._given, "library": library})
        return self._model(node).work(self.name, libraries, self._values["iterations"])

    def summarize(
        self, system: System, node: NodeType, index: int, run_alone: Callable[[Job], Run]
    ) -> None:
        model = self._model(node)
        if self.nodes == 1 and (self.nics or 1) > 1:
            system.refuse("2 or more nodes", nics=self.nics)
        scaling.refuse_idle_training(system, DRIVER, model, self._given, self.nodes > 1)
        self.plan(node).refuse_idle(system, node, self._given)
        settings = {name: self._values[name] for name in ("iterations", "curve", "print_table")}

        def arguments() -> dict[str, object]:
            points = []
            for job in self._curve():
                points.append(scaling.point_of(job._model(node), job.nodes))
                if job is not self:
                    alone = run_alone(job)
                    points[-1] |= _split(
                        Summary(alone.metrics, alone.tables), index, settings["iterations"]
                    )
            return {"index": index, "points": points, "gpus": model.ranks, "settings": settings}

        own = {"layers": layers_text(self._layers), "nodes": self.nodes, "nics": len(model.leaders)}
        system.note_workload(DRIVER, f"job{index}", params.resolved(DRIVER, self._given) | own)
        system.summarize(summarize_cluster, arguments)


def _split(summary: Summary, index: int, iterations: int) -> dict[str, float]:
    """A mean iteration's time, divided as it is in the iterations of the first node's timeline."""
    job = summary.rows("jobs")[index]
    spans = [row for row in summary.rows("gpu_timeline") if row["driver"] == job["name"]]
    ends: dict[int, float] = {}
    for span in (span for span in spans if span["work"] == "update"):
        ends[span["gpu"]] = max(ends.get(span["gpu"], 0), span["end_s"])
    # Each GPU's timeline reaches at least as far as the last whole iteration of the busiest.
    window = min(ends.values(), default=0) if iterations > 1 else job["runtime_s"]
    edges = [
        (span[edge], span["kind"], step)
        for span in spans
        if span["kind"] in _KINDS
        for edge, step in (("start_s", 1), ("end_s", -1))
    ]
    running, spent, before = (
        dict.fromkeys(_KINDS, 0),
        dict.fromkeys([*_KINDS, "idle", "ring"], 0.0),
        0.0,
    )
    for time, kind, step in [
        *sorted(edge for edge in edges if edge[0] < window),
        (window, "host", 0),
    ]:
        spent[next((kind for kind in _KINDS if running[kind]), "idle")] += time - before
        spent["ring"] += (time - before) * bool(running["network"])
        running[kind] += step
        before = time
    time = job["runtime_s"] / iterations
    spent = {kind: seconds * time / window if window else 0 for kind, seconds in spent.items()}
    compute = spent["kernel"] * job["compute_s"] / ((job["compute_s"] + job["memory_s"]) or 1)
    return {
        "time_s": time,
        "compute_s": compute,
        "memory_s": spent["kernel"] - compute,
        "in_node_s": spent["node"],
        "network_s": spent["network"],
        "input_s": spent["host"],
        "waiting_s": spent["idle"],
        "ring_s": spent["ring"],
    }


def summarize_cluster(
    summary: Summary, index: int, points: list[dict[str, Any]], gpus: int, settings: Values
) -> None:
    last, job = points[-1], summary.rows("jobs")[index]
    parts = _split(summary, index, settings["iterations"])
    last |= parts
    summary.add("gpu_count", gpus)
    if job["killed"]:  # Its iterations are not whole, so it has no rate.
        return
    closing = scaling.add_rates(summary, points, "nodes")
    lines = [" nodes   batch  iteration (ms)   samples/s  efficiency  kernels  in node  network"]
    for point in points:
        cells = {name: point[name] for name in parts} | scaling.cells_of(point)
        summary.add_row("gpu_cluster", job=index, nodes=point["size"], **cells)
        lines.append(f"{point['size']:6} {point['batch']:7}")
        if not point["fits"]:
            lines[-1] += "   out of memory"
            continue
        times = (point["compute_s"] + point["memory_s"], point["in_node_s"], point["network_s"])
        lines[-1] += f" {point['time_s'] * 1e3:15.3f} {point['rate']:11.0f}"
        lines[-1] += scaling.efficiency_cell(point)
        lines[-1] += "".join(f" {time / point['time_s']:8.1%}" for time in times)
    if not last["fits"]:
        summary.notes += lines * settings["print_table"] + closing
        return
    summary.keep_max("gpu_network_share", last["network_s"] / last["time_s"])
    summary.keep_max("gpu_ring_s", last["ring_s"])
    if settings["curve"]:
        limited = (p["size"] for p in points if p["network_s"] > p["compute_s"] + p["memory_s"])
        summary.keep_max("gpu_network_limit_nodes", limit := next(limited, 0))
        lines.append(
            f"  From {limit} nodes, the ring across nodes takes longer than the kernels."
            if limit
            else "  The kernels take longer than the ring across nodes at every size."
        )
    summary.notes += [*lines, *closing, gpu.limit_line(summary, job["name"])] * settings[
        "print_table"
    ]
