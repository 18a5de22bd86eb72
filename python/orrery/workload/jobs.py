# SPDX-License-Identifier: BSD-3-Clause
"""Adds MPI jobs to a system."""

from collections.abc import Sequence
from typing import Any

from orrery.dragonfly import Network
from orrery.errors import InputError
from orrery.system import Component, System
from orrery.workload.effects import refuse_unused, uses_network
from orrery.workload.placement import place
from orrery.workload.trace import NO_PARENT, Context, Trace, sites

#: Each way between a processor and its NIC. See ARIES in options.py.
BUS_LATENCY = "200ns"

HEADLINE = """\
  Run time          {runtime_s} s, {mpi_share:%} of it in MPI
  Messages          {messages}, of {mpi_bytes} bytes in all"""

#: A component of the network, and one that drives some of its NICs.
Hosted = tuple[Component, Component]


class Roster:
    """The jobs on a network. Ranks and contexts are also numbered across them, in their order."""

    def __init__(self, system: System, network: Network, jobs: Sequence[Trace]) -> None:
        if not jobs:
            raise InputError("a workload needs at least one job")
        self._system = system
        self._network = network
        self.jobs = jobs
        self.names = names_apart([job.name for job in jobs])
        self.first_ranks = [sum(job.ranks for job in jobs[:index]) for index in range(len(jobs))]
        self.first_contexts: list[int] = []
        self.contexts: list[Context] = []
        #: The component that runs each job's ranks, by the job and the network's component.
        self.components: dict[tuple[int, Component], Component] = {}
        #: Every component that has a port ``profiler``, in the order of the jobs.
        self.profilers: list[Hosted] = []
        #: How many of the jobs give their NICs nothing to send.
        self.jobs_off_network = 0
        for job in jobs:
            first = len(self.contexts)
            self.first_contexts.append(first)
            self.contexts += [
                item if item.parent == NO_PARENT else item._replace(parent=item.parent + first)
                for item in job.contexts or [Context(NO_PARENT, job.name, "", 0)]
            ]
        columns = zip(self.names, jobs, self.first_ranks, self.first_contexts, strict=True)
        system.facts["workload"] = {
            "jobs": [
                {"name": name, "ranks": job.ranks, "first_rank": rank, "first_context": context}
                for name, job, rank, context in columns
            ],
            "contexts": self.contexts,
        }
        for job in jobs:
            for warning in job.warnings():
                system.warn(warning)

    def add_ranks(
        self, index: int, nodes: Sequence[int], bus_latency: str = BUS_LATENCY, **params: Any
    ) -> list[Hosted]:
        """Add the components that run a job's programs, given each rank's node."""
        system, job = self._system, self.jobs[index]
        shared = system.share(f"job{index}", {**params, **self._describe(index, nodes)})
        self.jobs_off_network += not uses_network([job], [nodes])
        hosted: dict[Component, list[int]] = {}
        for rank in sorted(range(len(nodes)), key=nodes.__getitem__):
            hosted.setdefault(self._network.node_port(nodes[rank])[0], []).append(rank)
        for host, ranks in hosted.items():
            own = {"ranks": listed(ranks)}
            if job.programs:
                own["programs"] = "".join(job.programs[rank] for rank in ranks)
            component = self.components[index, host] = system.add(
                f"{host.name}.{shared}", "mpi_nodes", own, shared=shared, place=host.place
            )
            for node in dict.fromkeys(nodes[rank] for rank in ranks):
                system.link((component, f"nic{node}"), self._network.node_port(node), bus_latency)
        return [(host, self.components[index, host]) for host in hosted]

    def _describe(self, index: int, nodes: Sequence[int]) -> dict[str, object]:
        job = self.jobs[index]
        return {
            "job": self.names[index] if len(self.jobs) > 1 else None,
            "job_index": index,
            "first_rank": self.first_ranks[index],
            "first_context": self.first_contexts[index],
            "placement": listed(nodes),
            "communicators": job.listed_communicators(),
            "sites": "\n".join(sites(job.contexts)),
            "trace": job.folder,
            "cut_short": bool(job.cut_short),
        }


class Workload(Roster):
    """Jobs that run at once on a network, with the parameters of ``orrery.mpi_nodes``.

    Unless a placement file or ``ranks_per_node`` says otherwise, each rank has a node.
    """

    def __init__(
        self,
        system: System,
        network: Network,
        jobs: Sequence[Trace],
        placement: str = "linear",
        ranks_per_node: int | None = None,
        bus_latency: str | None = None,
        **params: Any,
    ) -> None:
        super().__init__(system, network, jobs)
        if job := next((job for job in jobs if job.needs_machine), None):
            raise InputError(
                f"{job.name} has kernels or checkpoints, which need a Machine; see docs/machine.md"
            )
        if placement.lower().startswith("file:"):
            system.refuse("a placement that is not a file", ranks_per_node=ranks_per_node)
        on_each = 1 if ranks_per_node is None else ranks_per_node
        self.placement = place(jobs, network.nodes, placement, on_each, system.seed)
        refuse_unused(system, jobs, self.placement, params)
        if not uses_network(jobs, self.placement):
            system.refuse("a job on several nodes", bus_latency=bus_latency)
        latency = BUS_LATENCY if bus_latency is None else bus_latency
        for index, nodes in enumerate(self.placement):
            self.profilers += self.add_ranks(index, nodes, latency, **params)

    def headline(self) -> list[str]:
        lines = [f"{', '.join(self.names)}: {{mpi_ranks}} ranks on a Dragonfly of {{nodes}} nodes"]
        lines.append(HEADLINE)
        if len(self.jobs) > 1:
            lines += [
                f"  {name:<17} {{mpi_job{index}_runtime_s}} s"
                for index, name in enumerate(self.names)
            ]
        lines += [
            f"  Recorded run      {job.recorded.runtime_s:.4g} s"
            + (f" for {name}" if len(self.jobs) > 1 else "")
            for name, job in zip(self.names, self.jobs, strict=True)
            if job.recorded
        ]
        if any(job.cut_short for job in self.jobs):
            lines.append("  Unfinished        {mpi_ranks_unfinished} ranks")
        return lines


def names_apart(names: Sequence[str]) -> list[str]:
    """If any two are the same, each gets its number."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{name} {index}" for index, name in enumerate(names)]


def listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))
