# SPDX-License-Identifier: BSD-3-Clause
"""Adds MPI jobs to a network that the caller has built."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from orrery.batch import Failures, Submission
from orrery.batch.placement import Request, names_apart, place
from orrery.batch.results import JOBS_WITH_METRICS
from orrery.dragonfly import Network
from orrery.errors import InputError
from orrery.machine.hardware import Cluster, Hardware
from orrery.machine.kinds import divide
from orrery.machine.storage import headline as storage_headline
from orrery.machine_file import BLANK
from orrery.options import no_effect
from orrery.program.trace import GPU_MACHINE, Trace
from orrery.system import System
from orrery.textfiles import counted
from orrery.units import readable_time
from orrery.workload.placement import file_of, from_file, io_nodes_needed, require_ranks_per_node

HEADLINE = """\
  Run time          {runtime_s} s, {mpi_share:%} of it in MPI
{if messages}  Messages          {messages}, of {mpi_bytes} bytes in all"""
_TIME_SPLIT = (
    "  A mean rank       {job0_compute_s} s of compute, {job0_memory_s} s of memory, "
    "{job0_network_s} s of network, {job0_waiting_s} s of waiting"
)


def _has_mpi_metrics(job: Trace) -> bool:
    """The engine gives MPI's metrics only if some rank sends a message, or uses no stream."""
    if job.on_gpus:
        return False
    for _, lines in itertools.groupby(job.operations(), key=lambda line: line[0]):
        uses_streams = False
        for _, words in lines:
            if words[0] in ("send", "ssend", "bsend"):
                return True
            uses_streams = uses_streams or "on" in words
        if not uses_streams:
            return True
    return False


def _do_without_gpus(system: System, job: Trace) -> None:
    """MPI can run the collectives of a job that was made for GPUs, but nothing else of it."""
    remedy = f"choose a machine with GPU nodes, as with --machine {GPU_MACHINE}"
    on_devices = any("profile" not in kernel for kernel in job.kernels)
    if on_devices or any(words[0].startswith("nccl_") for _, words in job.operations()):
        raise InputError(f"{job.name} has kernels or messages that need GPUs; {remedy}")
    system.warn(f"{job.name} was made for GPUs, but runs on CPUs by MPI. For NCCL, {remedy}.")


class Workload:
    """Jobs that start at once, with the MPI parameters of ``orrery.node``.

    The nodes are those of the system's machine, or else plain ones. Unless a placement file or
    ``ranks_per_node`` says otherwise, each rank has a node. Jobs that use the storage bring its
    I/O nodes onto the network, and ``storage`` changes that part of the machine. The network must
    have been given the ``network_params`` of any ``failures``.
    """

    def __init__(
        self,
        system: System,
        network: Network,
        jobs: Sequence[Trace],
        placement: str | None = None,
        ranks_per_node: int | None = None,
        bus_latency: str | None = None,
        traffic_class: int = 0,
        storage: Mapping[str, Any] | None = None,
        failures: Failures | None = None,
        **params: Any,
    ) -> None:
        if not jobs:
            raise InputError("a workload needs at least one job")
        changes = {"mpi": params, "node": {"bus_latency": bus_latency}, "storage": storage or {}}
        hardware = Hardware(system.machine or BLANK, changes)
        kind = hardware.kind
        placement = placement or str(hardware.value("batch", "placement"))
        system.note_part("batch", {"placement": placement})
        self._network = network
        failures = self._failures = failures or Failures()
        if failures.strike_network and not network.has_outages:
            raise InputError(
                "links or routers are to fail, so the Network needs failures.network_params()"
            )
        of_spares: list[dict[str, Any]] = [{} for _ in jobs]
        for job in jobs:
            if job.has_knl_kernels:
                raise InputError(
                    f"{job.name} has KNL kernels, which need a Machine; see docs/machine.md"
                )
            if job.has_gpu_work and kind != "gpu":
                _do_without_gpus(system, job)
        self.jobs = jobs
        self.names = names_apart([job.name for job in jobs])
        self._storage = hardware.part("storage")
        nics = self._nics = hardware.nics(kind)
        each = require_ranks_per_node(1 if ranks_per_node is None else ranks_per_node)
        io_nodes = io_nodes_needed(jobs, each, self._storage)
        if file_of(placement):
            system.refuse("a placement that is not a file", ranks_per_node=ranks_per_node)
            if failures.spares:
                raise no_effect("spares", "a placement that is not a file")
            kinds = divide(network.nodes, {kind: 0}, {kind: nics}, kind)
            #: This is the node of each rank of each job.
            self.placement = from_file(jobs, set(kinds[kind]), placement)
            placed = sorted({node for nodes in self.placement for node in nodes})
            kinds |= (
                divide(network.nodes, {kind: placed, "io": io_nodes}, {kind: nics}, None, nics)
                if io_nodes
                else {}
            )
        else:
            kinds = divide(network.nodes, {kind: 0, "io": io_nodes}, {kind: nics}, kind, nics)
            requests = [
                Request(name, kind, -(-job.ranks // each) + failures.spares, placement)
                for name, job in zip(self.names, jobs, strict=True)
            ]
            held = list(map(failures.split, place(requests, kinds, system.seed, system.warn)))
            of_spares = [fields for _, fields in held]
            self.placement = [
                [nodes[rank // each] for rank in range(job.ranks)]
                for job, (nodes, _) in zip(jobs, held, strict=True)
            ]
        if len(kinds.get("io", ())) < io_nodes:
            raise InputError(
                f"the network has no room for {io_nodes} I/O nodes beside the jobs; choose "
                "a larger shape"
            )
        submitted = [
            Submission(name, job, nodes, {"traffic_class": traffic_class, **fields})
            for name, job, nodes, fields in zip(
                self.names, jobs, self.placement, of_spares, strict=True
            )
        ]
        self.batch = Cluster(system, network, hardware, kinds, submitted, (), failures).batch

    def headline(self) -> list[str]:
        title = self._network.title
        nodes = "{nodes} nodes"  # That metric counts NICs.
        if self._nics > 1:
            count = counted(len(self._network.nodes) // self._nics, "node")
            nodes = f"{count} with {self._nics} NICs each"
        network = f"a {title if title.startswith('Dragonfly') else title.lower()} of {nodes}"
        ranks = sum(job.ranks for job in self.jobs)
        lines = [f"{', '.join(self.names)}: {counted(ranks, 'rank')} on {network}"]
        if any(map(_has_mpi_metrics, self.jobs)):
            lines.append(HEADLINE)
        else:
            lines += ["  Run time          {runtime_s} s", *[_TIME_SPLIT] * (len(self.jobs) == 1)]
        if 1 < len(self.jobs) <= JOBS_WITH_METRICS:
            lines += [
                f"  {name:<17} {{job{index}_runtime_s}} s" for index, name in enumerate(self.names)
            ]
        lines += [
            f"  Recorded run      {readable_time(job.recorded.runtime_s)}, with the recorder's "
            "own time" + (f", for {name}" if len(self.jobs) > 1 else "")
            for name, job in zip(self.names, self.jobs, strict=True)
            if job.recorded
        ]
        if self._failures.strike and len(self.jobs) == 1:
            lines.append(
                "{if job0_wait_s}  Of that           {job0_wait_s} s waiting to start again"
            )
        if any(job.cut_short for job in self.jobs):
            lines.append("  Unfinished        {mpi_ranks_unfinished} ranks")
        lines += storage_headline(self._storage, self.batch.jobs)
        return lines + self._network.outage_lines() + self._failures.headline()
