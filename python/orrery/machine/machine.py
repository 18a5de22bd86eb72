# SPDX-License-Identifier: BSD-3-Clause
"""Adds a whole machine, with its jobs, to a system."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orrery import dragonfly, machine_file
from orrery.batch import Batch, Failures, Job, Submission, Work
from orrery.batch.job import KINDS
from orrery.batch.placement import nodes_needed, place, stride_of
from orrery.batch.results import JOBS_WITH_METRICS, TIME_PARTS
from orrery.dragonfly.network import Network
from orrery.errors import InputError
from orrery.genz_monitor import Monitor
from orrery.knl_memory.kernels import NODE_MODELS, Kernels
from orrery.machine import slowdown
from orrery.machine.hardware import Cluster, Hardware
from orrery.machine.kinds import Nodes, count, divide
from orrery.machine.presets import Preset, as_file
from orrery.machine.requests import requests_of, timing_of
from orrery.machine.storage import headline as storage_headline
from orrery.machine.storage import io_nodes_for
from orrery.machine_file import MachineFile
from orrery.network.shapes import shape_for
from orrery.node.effects import refuse_unused
from orrery.options import Options, no_effect
from orrery.program.trace import Trace
from orrery.runs import Run
from orrery.system import System
from orrery.units import readable_time

if TYPE_CHECKING:
    from orrery.gpu_node.machine import Machine as GpuNode

_IDLE = {"libraries": {"buffers": "host"}}

Params = Mapping[str, Any]


class Machine:
    """A network of compute nodes and I/O nodes, with the jobs that are to run on it.

    ``preset`` is a preset's name, the path of a machine file, or a ``Preset``. By default it is
    the machine of the config's options, or else cori. Each kind of node is given as a count or as
    node numbers, and is otherwise what the jobs need. The mappings change the machine: ``network``
    is for a ``dragonfly.Network``, ``knl`` for a ``knl_memory.Node``, ``storage`` for an
    ``io_scheduler.Centre`` and ``mpi`` for ``orrery.node``. With ``monitor``, the machine has a
    ``genz_monitor.Monitor``, and with ``failures`` its parts fail during the run. An argument
    that no job would use is refused.
    """

    #: Jobs that get their nodes only as they start may get any of these.
    _pool: Sequence[int] = ()

    def __init__(
        self,
        system: System,
        jobs: Sequence[Job],
        preset: str | Path | Preset | MachineFile | None = None,
        *,
        cpu_nodes: Nodes | None = None,
        knl_nodes: Nodes | None = None,
        gpu_nodes: Nodes | None = None,
        io_nodes: Nodes | None = None,
        placement: str | None = None,
        node_model: str | None = None,
        network: Params | None = None,
        knl: Params | None = None,
        gpu: "GpuNode | None" = None,
        storage: Params | None = None,
        mpi: Params | None = None,
        monitor: Params | None = None,
        failures: Failures | None = None,
    ) -> None:
        if node_model not in (*NODE_MODELS, None):
            raise InputError(f"node_model is '{node_model}', but must be detailed or fast")
        self._system, self._monitor, self._node_model = system, monitor, node_model or "detailed"
        self.file = as_file(
            preset or (system.machine if system.machine and system.machine.name else "cori")
        )
        if system.machine and self.file is not system.machine:
            if preset and isinstance(system.options, Options):
                system.options.refuse("a Machine that is given no preset of its own", "machine")
            self.file = self.file.with_changes(system.machine.settings)
        system.machine = self.file
        changes = {"network": network, "knl": knl, "storage": storage, "mpi": mpi}
        hardware = Hardware(self.file, {part: v or {} for part, v in changes.items()}, gpu)
        self.jobs = jobs
        rule = placement or hardware.value("batch", "placement")
        usual_kind = "knl" if knl_nodes and self.file.has("knl") else hardware.kind
        self._failures = failures or Failures()
        self._requests = [
            replace(request, count=request.count + self._failures.spares)
            for request in requests_of(jobs, hardware, rule, usual_kind)
        ]
        self.names = [request.name for request in self._requests]
        self._hardware = self._with_wanted_nics(hardware)
        is_linear = [request.placement for request in self._requests] == ["linear"]
        self._is_even = (
            is_linear
            and self._failures == Failures()
            and not (cpu_nodes or knl_nodes or io_nodes)
            and hardware.has_even_network
        )
        self._works = [self._work(index, job) for index, job in enumerate(jobs)]
        self._refuse_idle(placement, node_model)

        given = {"cpu": cpu_nodes, "knl": knl_nodes, "gpu": gpu_nodes, "io": io_nodes}
        #: ``kinds`` has the nodes of each kind, and ``nodes`` has those of each job.
        self.network, self.kinds = self._lay_out({k: v for k, v in given.items() if v is not None})
        self.nodes = self._place()
        system.note_part("batch", {"placement": rule})
        self._kernels = Kernels(system, self._hardware.part("knl"), self._node_model)
        self._submissions = [
            self._submission(index, work) for index, work in enumerate(self._works)
        ]
        self._kernels.refuse_idle()
        self._first_row = len(Batch.of(system).jobs)
        self.batch = self._build(system, self.network, self._submissions, self._failures)
        system.facts["machine"] = self._facts()
        self._summarize()

    def _with_wanted_nics(self, hardware: Hardware) -> Hardware:
        on_gpus = [job for job, r in zip(self.jobs, self._requests, strict=True) if r.kind == "gpu"]
        if hardware.own_gpu_node is not None and not on_gpus:
            raise no_effect("gpu", "a job on GPU nodes")
        # Beside jobs on the machine's own nodes, the GPU nodes are plainly an addition.
        if hardware.own_gpu_node is None and on_gpus and len(on_gpus) == len(self.jobs):
            for warning in hardware.gpu_warnings():
                self._system.warn(warning)
        wishes = [job.nic_gpus(hardware.node_type("gpu")) for job in on_gpus]
        return replace(hardware, wanted_nic_gpus=max(wishes, key=len, default=[]))

    def _work(self, index: int, job: Job) -> Work:
        node = self._hardware.node_type(self._requests[index].kind)
        return job.work(replace(node, is_alone_on_even_network=self._is_even))

    def _refuse_idle(self, placement: str | None, node_model: str | None) -> None:
        """Refuse the arguments that none of the jobs would use."""
        system, part = self._system, self._hardware.part
        traces = [work.trace for work in self._works]
        has_writer = any(trace.uses_storage for trace in traces)
        if all(job.placement is not None for job in self.jobs):
            system.refuse("a job that has no placement of its own", placement=placement)
        if not any(trace.has_knl_kernels for trace in traces):
            on_knl = [t for t, r in zip(traces, self._requests, strict=True) if r.kind == "knl"]
            idle = {} if any(trace.has_profiles for trace in on_knl) else part("knl")
            system.refuse("a job that runs a KNL kernel", node_model=node_model, **idle)
        if not has_writer:
            of_storage = part("storage")
            if hasattr(system.options, "storage_bandwidth"):
                of_storage["storage_bandwidth"] = of_storage.pop("bandwidth", None)
            system.refuse("a job that writes checkpoints or opens files", **of_storage)
        if all(work.fields.get("gpus") for work in self._works):
            system.refuse("an MPI job", **part("mpi"))
        if not has_writer and all(request.count == 1 for request in self._requests):
            # The topology and the faults decide which nodes there are, even if no packet is sent.
            sections = dragonfly.options.SECTIONS
            names = f"{sections['routing']} {sections['hardware']}".split()
            system.refuse("a job on 2 or more nodes", **{n: part("network").get(n) for n in names})

    def _nodes_needed(self, kind: str) -> int:
        return nodes_needed(self._requests, kind)

    def _place(self) -> list[list[int]]:
        return place(self._requests, self.kinds, self._system.seed, self._system.warn)

    def _lay_out(self, given: Mapping[str, Nodes]) -> tuple[Network, dict[str, list[int]]]:
        hardware, requests = self._hardware, self._requests
        present = {hardware.kind, "io", *(one.kind for one in requests)}
        present |= {"knl"} if self.file.has("knl") else set()
        present |= {"gpu"} if self.file.has("gpu_node") else set()
        for kind in given.keys() - present:
            self._system.refuse(
                f"a machine with {KINDS[kind]} nodes", **{f"{kind}_nodes": given[kind]}
            )
        needs = {kind: self._nodes_needed(kind) for kind in KINDS if kind in present}
        if any(work.trace.uses_storage for work in self._works):
            needs["io"] = io_nodes_for(hardware.part("storage"), sum(needs.values()))
        wanted = {kind: given.get(kind, need) for kind, need in needs.items()}
        nics = {
            kind: hardware.nics(kind) for kind in wanted if wanted[kind] or kind == hardware.kind
        }

        self._network = {"traffic": "none", **hardware.part("network")}
        if self._network.get("shape", "auto") == "auto" and "links" not in self._network:
            named = [*wanted.values(), *(request.placement for request in requests)]
            numbers = [n for nodes in named if not isinstance(nodes, int | str) for n in nodes]
            spans = {**nics, "io": nics[hardware.kind]}
            size = sum(count(nodes) * spans.get(kind, 1) for kind, nodes in wanted.items())
            size *= max((stride_of(rule) for rule in named if isinstance(rule, str)), default=1)
            self._network["shape"] = shape_for(
                max(size, max(nics.values()) + max(numbers, default=0)),
                self._network,
                max(nics.values()),
            )
        elif "links" in self._network:
            self._network.pop("shape", None)
        network = Network(self._system, **self._network | self._failures.network_params())
        spare = None if hardware.kind in given else hardware.kind
        kinds = divide(network.nodes, wanted, nics, spare, nics[hardware.kind])
        for kind in given.keys() & present:
            if len(kinds[kind]) < count(given[kind]):
                raise InputError(
                    f"{kind}_nodes is {given[kind]}, but the network has room for "
                    f"{len(kinds[kind])}; choose a larger shape"
                )
        return network, kinds

    def _submission(self, index: int, work: Work) -> Submission:
        trace, name = work.trace, self.names[index]
        nodes, of_spares = self._failures.split(self.nodes[index])
        fields = {**work.fields, **of_spares, **timing_of(self.jobs, self._requests, index)}
        fields["traffic_class"] = self.jobs[index].traffic_class
        if trace.has_knl_kernels:
            own = [kernel for kernel in trace.kernels if "profile" not in kernel]
            prepared = iter(self._kernels.prepare(name, own, work.knl, nodes))
            fields["kernels"] = [k if "profile" in k else next(prepared) for k in trace.kernels]
        of_ranks = [nodes[rank // work.ranks_per_node] for rank in range(trace.ranks)]
        submission = Submission(name, trace, of_ranks, fields)
        refuse_unused(
            self._system,
            [submission],
            fields.get("libraries", {}),
            self._hardware.nics(self._requests[index].kind),
        )
        return submission

    def _build(
        self, system: System, network: Network, jobs: Sequence[Submission], failures: Failures
    ) -> Batch:
        cluster = Cluster(system, network, self._hardware, self.kinds, jobs, self._pool, failures)
        if self._monitor is not None:
            Monitor(system, network, cluster, **self._monitor)
        return cluster.batch

    def _run_alone(self, index: int, job: Job) -> Run:
        """Run ``job`` in the place of job ``index``, on an otherwise idle machine.

        The others end at once but keep their numbers, so that the monitor samples as it does.
        """
        own = self._submissions[index]
        if job is not self.jobs[index]:
            own = self._submission(index, self._work(index, job))
        own = replace(own, fields={**own.fields, "start": None, "after": None, "time_limit": None})
        idle = System(self._system.options)
        idle.machine, idle.refuses = self.file, False
        jobs = [
            Submission(
                one.name,
                Trace("", one.trace.ranks, programs=["end"]),
                one.nodes,
                {**_IDLE, "spares": one.fields.get("spares", [])},
            )
            for one in self._submissions
        ]
        failures = self._failures if job is self.jobs[index] else Failures()
        network = Network(idle, **self._network | failures.network_params())
        self._build(idle, network, [*jobs[:index], own, *jobs[index + 1 :]], failures)
        return idle.run_aside()

    def _summarize(self) -> None:
        alone = [index for index, job in enumerate(self.jobs) if job.also_alone]

        def times_alone() -> dict[str, object]:
            runs = {index: self._run_alone(index, self.jobs[index]) for index in alone}
            times = [run.tables["jobs"]["runtime_s"][index] for index, run in runs.items()]
            rows = [self._first_row + index for index in alone]
            self.batch.note_alone(dict(zip(rows, times, strict=True)))
            return {"rows": rows, "times_s": times}

        if alone:
            self._system.note_workload(slowdown.NAME, "machine", {})
            self._system.summarize(slowdown.add_slowdowns, times_alone)
        for index, job in enumerate(self.jobs):
            node = self._hardware.node_type(self._requests[index].kind)
            job.summarize(
                self._system, node, self._first_row + index, partial(self._run_alone, index)
            )

    def _facts(self) -> dict[str, Any]:
        return {
            "title": self.file.title,
            "node_model": self._node_model,
            "kernel_times": self._kernels.times,
            "nodes": self.kinds,
            "nodes_per_group": -(-(max(self.network.nodes) + 1) // self.network.groups),
            "jobs": [
                {
                    "name": request.name,
                    "node_kind": request.kind,
                    "nodes": nodes,
                    "traffic_class": job.traffic_class,
                }
                for job, request, nodes in zip(self.jobs, self._requests, self.nodes, strict=True)
            ],
        }

    def headline(self) -> list[str]:
        lines = [f"{self.file.title}: {self._nodes_in_use()}"]
        if self.file.base:
            is_preset = self.file.base in machine_file.preset_names()
            lines[-1] += f", based on {'the preset ' * is_preset}{self.file.base}"
        if any(work.trace.has_knl_kernels for work in self._works):
            lines[-1] += f", with the {self._node_model} model of a KNL node"
        if len(self.batch.jobs) > JOBS_WITH_METRICS:
            lines.append(
                f"  The last of {len(self.jobs)} jobs ended at {{runtime_s}} s; see the table jobs"
            )
        else:
            for index in range(len(self.jobs)):
                lines += self._job_lines(index, f"job{self._first_row + index}")
        return lines + self._last_lines()

    def _nodes_in_use(self) -> str:
        """The other nodes are idle. They may only fill up the smallest network that fits."""
        used = {node for nodes in self.nodes for node in nodes}
        if any(work.trace.uses_storage for work in self._works):
            used.update(self.kinds["io"])
        counts = {kind: len(used.intersection(nodes)) for kind, nodes in self.kinds.items()}
        *others, last = (f"{count:,} {KINDS[kind]}" for kind, count in counts.items() if count)
        text = f"{', '.join(others)} and " * bool(others) + f"{last} node{'s' * (len(used) > 1)}"
        total = sum(map(len, self.kinds.values()))
        return text + f" in use, of {total:,} simulated" * (total > len(used))

    def _last_lines(self) -> list[str]:
        lines = storage_headline(self._hardware.part("storage"), self.batch.jobs)
        return lines + self.network.outage_lines() + self._failures.headline()

    def _job_lines(self, index: int, row: str) -> list[str]:
        job, request = self.jobs[index], self._requests[index]
        spares = self._failures.spares
        nodes = f"{request.count - spares} node{'s' * (request.count - spares != 1)}"
        nodes += f" and {spares} spare{'s' * (spares != 1)}" * (spares > 0)
        first = f"  {request.name}: {{{row}_runtime_s}} s on {nodes}"
        first += f", from {{{row}_start_s}} s" * request.starts_later
        parts = (f"{label} {{{row}_{part}_s}} s" for part, label in TIME_PARTS.items())
        killed = f"{{if {row}_killed}}    It was killed at its time limit"
        if job.also_alone:
            first = slowdown.headline(first, row)
        recorded = self._works[index].trace.recorded
        real = (
            [f"    Under the recorder it took {readable_time(recorded.runtime_s)}"]
            if recorded
            else []
        )
        restarts = (
            f"{{if {row}_restarts}}    It started again {{{row}_restarts}} time(s), which cost "
            f"{{{row}_lost_s}} s of that, and it ended at {{{row}_end_s}} s"
        )
        return [
            first,
            "    a mean rank: " + ", ".join(parts),
            *real,
            killed,
            *[restarts] * self._failures.strike,
        ]


def metrics_of(system: System) -> dict[str, float]:
    """Run a system now, as a baseline for another."""
    return system.run_aside().metrics
