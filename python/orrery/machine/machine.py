# SPDX-License-Identifier: BSD-3-Clause
"""Adds a whole machine, with its jobs, to a system."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orrery import gpu_node
from orrery.dragonfly import Network
from orrery.errors import InputError
from orrery.genz_monitor import Monitor
from orrery.machine.idle import refuse_idle_arguments
from orrery.machine.job import TIME_PARTS, Allocation, Job
from orrery.machine.layout import KINDS, Nodes, allocate, count, divide, least_size
from orrery.machine.presets import Preset, preset_named
from orrery.machine.storage import Storage
from orrery.runs import Run
from orrery.system import System
from orrery.textfiles import readable
from orrery.workload import Roster, Trace
from orrery.workload.effects import refuse_unused
from orrery.workload.jobs import names_apart
from orrery.workload.options import shape_for

NODE_MODELS = ("detailed", "fast")
#: Unless their number is given, a machine whose jobs write has an I/O node for this many others.
_NODES_PER_IO_NODE = 16
_SERVERS = "I/O nodes"

Params = Mapping[str, Any]


class Machine:
    """A Dragonfly of KNL, GPU and I/O nodes, on which all the jobs start at once.

    Each kind of node is given as a count or as node numbers, and is otherwise what the jobs need.
    The mappings change the preset: ``network`` is for a ``dragonfly.Network``, ``knl`` for a
    ``knl_memory.Node``, ``storage`` for an ``io_scheduler.Centre`` and ``mpi`` for
    ``orrery.mpi_nodes``. With ``monitor``, the machine has a ``genz_monitor.Monitor``. An
    argument that none of the jobs would use is refused.
    """

    def __init__(
        self,
        system: System,
        jobs: Sequence[Job],
        preset: str | Preset = "cori",
        *,
        knl_nodes: Nodes | None = None,
        gpu_nodes: Nodes | None = None,
        io_nodes: Nodes | None = None,
        placement: str | None = None,
        node_model: str | None = None,
        network: Params | None = None,
        knl: Params | None = None,
        gpu: "gpu_node.Machine | None" = None,
        storage: Params | None = None,
        mpi: Params | None = None,
        monitor: Params | None = None,
    ) -> None:
        if node_model not in (*NODE_MODELS, None):
            raise InputError(f"node_model is '{node_model}', but must be detailed or fast")
        for job in jobs:
            if not isinstance(job, Job):
                raise InputError(
                    f"a machine takes jobs, not a {type(job).__name__}; "
                    "wrap a skeleton or a trace as MpiJob(...)"
                )
        self.jobs = jobs
        self.preset = preset_named(preset)
        self.names = names_apart([job.name for job in jobs])
        self._outlines = _outlines(jobs, self.names)
        refuse_idle_arguments(
            system,
            jobs,
            placement=placement,
            node_model=node_model,
            network=network or {},
            knl=knl or {},
            gpu=gpu,
            storage=storage or {},
            mpi=mpi or {},
        )
        self._node_model = node_model or "detailed"
        self._knl = _changed(self.preset.knl, knl)
        self._gpu = gpu or gpu_node.MACHINES[self.preset.gpu]
        self._storage = _changed({}, storage)
        self._mpi = _changed({}, mpi)
        self._monitor = monitor

        given = {"knl": knl_nodes, "gpu": gpu_nodes, "io": io_nodes}
        wanted = self._needs() | {kind: nodes for kind, nodes in given.items() if nodes is not None}
        self._network = _changed({**self.preset.network, "traffic": "none"}, network)
        if self._network.get("shape", "auto") == "auto" and "links" not in self._network:
            self._network["shape"] = shape_for(least_size(wanted, jobs))
        self.network = Network(system, **self._network)
        _check_classes(jobs, self.names, str(self._network.get("class_shares", "1")))
        spare_kind = self.preset.node_kind if given[self.preset.node_kind] is None else None
        #: The nodes of each kind.
        self.kinds = divide(self.network.nodes, wanted, spare_kind)
        for kind, nodes in given.items():
            if nodes is not None and len(self.kinds[kind]) < count(nodes):
                raise InputError(
                    f"{kind}_nodes is {nodes}, but the network has room for "
                    f"{len(self.kinds[kind])}; choose a larger shape"
                )
        #: Those of each job.
        self.nodes = allocate(jobs, self.names, self.kinds, placement or "linear", system.seed)
        with_ranks = [i for i, job in enumerate(self._outlines) if job.programs or job.folder]
        traces = [self._outlines[index] for index in with_ranks]
        refuse_unused(
            system, traces, [jobs[i].nodes_of_ranks(self.nodes[i]) for i in with_ranks], self._mpi
        )
        self._alone = {
            index: self._run_alone(system, index)
            for index, job in enumerate(jobs)
            if job.also_alone
        }
        self._assemble(system, self.network, range(len(jobs)), self._alone)

    def _needs(self) -> dict[str, Nodes]:
        needs = {
            kind: sum(job.node_count() for job in self.jobs if job.node_kind == kind)
            for kind in KINDS
        }
        if any(outline.checkpoints for outline in self._outlines):
            needs["io"] = -(-sum(needs.values()) // _NODES_PER_IO_NODE)
        return dict(needs)

    def _assemble(
        self, system: System, network: Network, running: Collection[int], alone: Mapping[int, float]
    ) -> None:
        """Jobs that are not ``running`` keep their numbers, so that the others draw as they do."""
        # To the monitor the I/O nodes are one more job, which only receives.
        servers = [Trace(_SERVERS, len(self.kinds["io"]))] if self.kinds["io"] else []
        self.roster = Roster(system, network, [*self._outlines, *servers])
        system.facts["machine"] = self._facts(alone)
        self.storage = Storage(
            system, network, self.kinds["io"], self.roster.first_ranks[-1], self._centre()
        )
        for index in running:
            allocation = Allocation(
                system,
                network,
                self.roster,
                self.storage,
                index,
                self.nodes[index],
                self._knl,
                self._node_model,
                self._gpu,
                self._mpi,
                alone.get(index),
            )
            self.roster.profilers += self.jobs[index].attach(allocation)
        self.roster.profilers += self.storage.attach()
        if self._monitor is not None:
            Monitor(system, network, self.roster, **self._monitor)
        del system.facts["workload"]["jobs"][len(self.jobs) :]

    def _centre(self) -> dict[str, Any]:
        return {
            "policy": "none",
            "processor_bandwidth": self._network["host_bandwidth"],
            "bandwidth": f"{self.preset.storage_per_io_node * len(self.kinds['io']):.0f}B/s",
            **self._storage,
        }

    def _facts(self, alone: Mapping[int, float]) -> dict[str, Any]:
        return {
            "title": self.preset.title,
            "node_model": self._node_model,
            "kernel_times": [],
            "nodes": self.kinds,
            "nodes_per_group": -(-(max(self.network.nodes) + 1) // self.network.groups),
            "jobs": [
                {
                    "name": self.names[index],
                    "node_kind": job.node_kind,
                    "nodes": self.nodes[index],
                    "traffic_class": job.traffic_class,
                    "alone_s": alone.get(index),
                }
                for index, job in enumerate(self.jobs)
            ],
        }

    def _run_alone(self, system: System, index: int) -> float:
        idle = System(system.options)
        self._assemble(idle, Network(idle, **self._network), [index], {})
        return metrics_of(idle)[f"job{index}_runtime_s"]

    def headline(self) -> list[str]:
        sizes = ", ".join(f"{len(nodes)} {KINDS[k]}" for k, nodes in self.kinds.items() if nodes)
        lines = [f"{self.preset.title} of {sizes} nodes"]
        if self.preset.base:
            lines[-1] += f", based on the preset {self.preset.base}"
        if any(outline.kernels and "kernel" in outline.kernels[0] for outline in self._outlines):
            lines[-1] += f", with the {self._node_model} model of a KNL node"
        for index, (name, job) in enumerate(zip(self.names, self.jobs, strict=True)):
            lines.append(f"  {name}: {{job{index}_runtime_s}} s on {job.node_count()} nodes")
            if job.also_alone:
                lines[-1] += f", against {readable(self._alone[index])} s alone"
            parts = (f"{label} {{job{index}_{part}_s}} s" for part, label in TIME_PARTS.items())
            lines += ["    " + ", ".join(parts), *job.headline(index)]
        return lines + self.storage.headline()


def metrics_of(system: System) -> dict[str, float]:
    """Run a system now, as a baseline for another."""
    with tempfile.TemporaryDirectory() as folder:
        system.run_aside(folder)
        return Run(folder).metrics


def _changed(params: Params, changes: Params | None) -> dict[str, Any]:
    return {**params, **{name: v for name, v in (changes or {}).items() if v is not None}}


def _check_classes(jobs: Sequence[Job], names: Sequence[str], shares: str) -> None:
    classes = len(re.findall(r"\d+", shares))
    for job, name in zip(jobs, names, strict=True):
        if not 0 <= job.traffic_class < classes:
            raise InputError(
                f"{name} has traffic_class {job.traffic_class}, but the network's classes are 0 to "
                f"{classes - 1}; give it class_shares with a number for each, such as 3,1"
            )


def _outlines(jobs: Sequence[Job], names: Sequence[str]) -> list[Trace]:
    if not jobs:
        raise InputError("a machine needs at least one job")
    for job in jobs:
        if job.node_kind not in ("knl", "gpu"):
            raise InputError(
                f"node_kind of {job.name} is '{job.node_kind}', but must be knl or gpu"
            )
        if job.name == _SERVERS:
            raise InputError(f"a job is named '{_SERVERS}', which is taken; choose another name")
    return [replace(job.outline(), name=name) for job, name in zip(jobs, names, strict=True)]
