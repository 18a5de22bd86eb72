# SPDX-License-Identifier: BSD-3-Clause
"""Adds a machine's lasting nodes and its storage to a system, on a network."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orrery import native, units
from orrery.batch import Batch, Failures, NodeType, Submission
from orrery.dragonfly import Network
from orrery.dragonfly.options import SECTIONS
from orrery.errors import InputError
from orrery.machine import storage
from orrery.machine.census import cost_of
from orrery.machine_file import MachineFile
from orrery.network.shapes import topology_of
from orrery.node.effects import refuse_unused
from orrery.params import of_part
from orrery.system import Component, System
from orrery.textfiles import counted

if TYPE_CHECKING:
    from orrery.gpu_node.machine import Machine as GpuNode

#: This latency lies between an I/O node and the storage, and between a node and the scheduler's
#: client. It is assumed, as one trip through a network that is not otherwise modelled.
SERVICE_LATENCY = "1us"


def memory_params() -> list[str]:
    return [one["name"] for one in of_part("node", "node")]


@dataclass(frozen=True)
class Hardware:
    """The nodes of a machine file, with what a builder's arguments change in them."""

    file: MachineFile
    changes: Mapping[str, Mapping[str, Any]]
    own_gpu_node: "GpuNode | None" = None
    #: The jobs want NICs beside these GPUs. That counts unless the machine says where they are.
    wanted_nic_gpus: Sequence[int] = ()

    def part(self, name: str) -> dict[str, Any]:
        changed = {k: v for k, v in self.changes.get(name, {}).items() if v is not None}
        return {**self.file.part(name), **changed}

    def value(self, part: str, name: str) -> Any:
        return self.part(part).get(name, self.file.value(part, name))

    @property
    def kind(self) -> str:
        return str(self.value("node", "kind")).lower()

    @property
    def has_even_network(self) -> bool:
        """Whether no message of a shift among the nodes meets another, or a fault."""
        network = self.part("network")
        faults = (
            name for name in SECTIONS["faults"].split() if name.endswith(("links", "routers"))
        )
        rates = [self.value("network", f"{kind}_bandwidth") for kind in ("host", "local", "global")]
        host, *others = (units.quantity(str(rate), "B/s") or 0 for rate in rates)
        return (
            topology_of(network) == "fat-tree"
            and network.get("shape", "auto") == "auto"
            and network.get("routing", "d-mod-k") == "d-mod-k"
            and "links" not in network
            and min(others) >= host
            and all(native.text_of(network.get(name) or 0) in ("0", "[]") for name in faults)
        )

    @cached_property
    def gpu_node(self) -> "GpuNode":
        """Returns the GPU node, with each NIC beside the GPU that the machine or a job asks for."""
        from orrery.gpu_node.devices import spread_nics
        from orrery.gpu_node.presets import machine_of

        node = self.own_gpu_node or machine_of(self.file)
        nic_gpus, nics = node.wiring.nic_gpus or self.wanted_nic_gpus, self._stated_nics("gpu")
        is_stated = self.kind == "gpu" and "nics" in self.part("node")
        if is_stated and len(nic_gpus) != nics and (node.wiring.nic_gpus or len(nic_gpus) > nics):
            source, cure = "a job uses", "raise node.nics, or let the job use fewer"
            if node.wiring.nic_gpus:
                source = "gpu_node.nic_gpus lists"
                cure = f"list {counted(nics, 'GPU')} there, one beside each NIC"
            raise InputError(f"node.nics is {nics}, but {source} {len(nic_gpus)}; {cure}")
        if nics > node.wiring.gpus:
            raise InputError(
                f"node.nics is {nics}, but each NIC serves a GPU, and a node has {node.wiring.gpus}"
            )
        if len(nic_gpus) < nics:
            nic_gpus = spread_nics(node.wiring.pcie_paths, range(node.wiring.gpus), nics)
        return replace(node, wiring=replace(node.wiring, nic_gpus=tuple(nic_gpus)))

    def gpu_warnings(self) -> tuple[str, ...]:
        from orrery.gpu_node.presets import with_warning_if_borrowed

        return with_warning_if_borrowed(self.gpu_node, self.file).warnings

    def nics(self, kind: str) -> int:
        return len(self.gpu_node.wiring.nic_gpus) if kind == "gpu" else self._stated_nics(kind)

    def _stated_nics(self, kind: str) -> int:
        return int(self.value("node", "nics")) if kind == self.kind else 1

    def node_type(self, kind: str) -> NodeType:
        memory = {k: v for k, v in self.part("node").items() if k in memory_params()}
        params = {
            **self.part("mpi"),
            **storage.client_params(self.part("storage")),
            **(memory if kind == self.kind else {}),
            "nics": self.nics(kind),
        }
        if kind != "gpu":
            return NodeType(params)
        from orrery.gpu_node.devices import node_type

        return node_type(self.gpu_node, {**self.part("nccl"), **self.part("cuda"), **params})


class Cluster:
    """Builds the nodes that the jobs will use, and submits the jobs.

    A node that no job ever has changes no result, so it gets no component. If the jobs get their
    nodes only as they start, then ``pool`` has all that they could get.
    """

    def __init__(
        self,
        system: System,
        network: Network,
        hardware: Hardware,
        kinds: Mapping[str, Sequence[int]],
        jobs: Sequence[Submission],
        pool: Sequence[int] = (),
        failures: Failures | None = None,
    ) -> None:
        self._system = system
        self._pool = pool
        self._network = network
        self._hardware = hardware
        self._bus_latency = str(hardware.value("node", "bus_latency"))
        self.batch = Batch.of(system)
        self._check(jobs, kinds)
        jobs = [storage.announced(hardware.part("storage"), job) for job in jobs]
        if any(job.trace.has_profiles for job in jobs):
            from orrery.reuse.kernels import with_timed_profiles

            jobs = with_timed_profiles(system, hardware.file, hardware.changes, kinds, jobs)
        self.batch.submit(jobs)
        system.foresee(lambda: cost_of(jobs, hardware.part("mpi"), network))
        #: This is the component that runs the ranks of each node.
        self._components: dict[int, Component] = {}
        used = set(self._nodes_of(jobs))
        self._add_failures(failures or Failures(), sorted(used), jobs)
        for kind, nodes in kinds.items():
            if own := sorted(used.intersection(nodes)):
                self._add_gpu_nodes(nodes, own) if kind == "gpu" else self._add_nodes(kind, own)
        self._add_processors([job for job in jobs if job.trace.has_knl_kernels])
        self._add_storage(kinds.get("io", ()), [job for job in jobs if job.trace.uses_storage])
        system.note_part("node", {**hardware.part("node"), "nics": hardware.nics(hardware.kind)})
        system.note_part("mpi", hardware.part("mpi"))

    def _check(self, jobs: Sequence[Submission], kinds: Mapping[str, Sequence[int]]) -> None:
        gpu_nodes, own_nodes = (set(kinds.get(kind, ())) for kind in ("gpu", self._hardware.kind))
        system, mpi = self._system, self._hardware.part("mpi")
        node = self._hardware.part("node")
        nics = max(
            self._hardware.nics(k) for k in {self._hardware.kind, *["gpu"] * bool(gpu_nodes)}
        )
        refuse_unused(system, jobs, {**mpi, **{n: node.get(n) for n in memory_params()}}, nics)
        if not any(job.nodes[0] in gpu_nodes for job in jobs):
            system.refuse("a job on GPU nodes", buffers=mpi.get("buffers"))
        if not any(one.get("shape") == "loop" for job in jobs for one in job.trace.kernels):
            gpu = self._hardware.part("gpu")
            latencies = {name: gpu.get(name) for name in ("memory_latency", "cache_latency")}
            system.refuse("a loop over a mesh", **latencies)
        if storage.targets_per_io_node(self._hardware.part("storage"), jobs):
            of_pipe = {name: mpi.get(name) for name in ("write_size", "writes_in_flight")}
            system.refuse("a storage without targets", **of_pipe)
        if not any(job.uses_network for job in jobs):
            system.refuse(
                "a job on several nodes", **{n: node.get(n) for n in ("nics", "bus_latency")}
            )
        for job in jobs:
            most = max(Counter(job.nodes).values())
            if job.nodes[0] in own_nodes and most > float(node.get("cores") or most):
                system.warn(
                    f"{job.name} has {most} ranks on a node of {node['cores']} cores, but each "
                    "runs as if it had a core of its own."
                )
            if (
                not 0
                <= (own := job.fields.get("traffic_class") or 0)
                < self._network.traffic_classes
            ):
                raise InputError(
                    f"{job.name} has traffic_class {own}, but the network's classes are 0 to "
                    f"{self._network.traffic_classes - 1}; give it class_shares with a number for "
                    "each, such as 3,1"
                )

    def _add_failures(
        self, failures: Failures, nodes: Sequence[int], jobs: Sequence[Submission]
    ) -> None:
        system, network = self._system, self._network
        if not (self._pool or any(job.trace.checkpoints for job in jobs)):
            system.refuse(
                "a job that writes checkpoints", checkpoint_interval=failures.checkpoint_interval
            )
        self.batch.add_failures(failures, nodes, network.has_outages)
        if not network.has_outages:
            return
        # The nodes ask their NICs and register, and the launch follows at the next microsecond.
        bus, link = (
            units.quantity(text, "s") or 0 for text in (self._bus_latency, self.batch.latency)
        )
        network.count_outages_from((int(round(2 * bus + link, 15) * 1e6) + 1) / 1e6 + link)
        system.warn(
            "The findings take any time that an outage of the network has cost for latency or "
            "bandwidth. Compare with a run that has no outages."
        )

    def _by_host(self, nodes: Iterable[int]) -> dict[Component, list[int]]:
        hosted: dict[Component, list[int]] = {}
        for node in nodes:
            hosted.setdefault(self._network.node_port(node)[0], []).append(node)
        return hosted

    def _link_nics(self, component: Component, nodes: Sequence[int], nics: int) -> None:
        for index, endpoint in enumerate(node + rail for node in nodes for rail in range(nics)):
            port = self._network.node_port(endpoint)
            self._system.link((component, f"nic{index}"), port, self._bus_latency)
        self.batch.link_nodes((component, "batch"))

    def _add_nodes(self, kind: str, nodes: Sequence[int]) -> None:
        """The nodes on one component of the network share a component."""
        shared = self._system.share(f"{kind}_nodes", self._hardware.node_type(kind).params)
        for host, own in self._by_host(nodes).items():
            component = self._system.add(
                f"{host.name}.{kind}_nodes", "node", shared=shared, place=host.place
            )
            self._link_nics(component, own, self._hardware.nics(kind))
            self._components.update(dict.fromkeys(own, component))

    def _add_gpu_nodes(self, present: Sequence[int], nodes: Sequence[int]) -> None:
        from orrery.gpu_node.devices import Devices

        hardware = self._hardware
        node_type, nics = hardware.node_type("gpu"), hardware.nics("gpu")
        for part in ("nccl", "cuda"):
            self._system.note_part(part, node_type.params)
        numbers = {node: number for number, node in enumerate(present)}
        hardware.gpu_node.check_slow_gpus({numbers[node] for node in nodes})
        # The nodes are alike, so the report shows the first of each job.
        first_of = {job.nodes[0]: job.name for job in reversed(self.batch.jobs)}
        first_of |= {
            job.nodes[0]: job.name for job in self.batch.jobs if job.fields.get("findings")
        }
        for node in nodes:
            ports = [self._network.node_port(node + rail) for rail in range(nics)]
            place = ports[0][0].place
            devices = Devices(
                self._system, hardware.gpu_node, f"node{node}", place, ports, numbers[node]
            )
            self._components[node] = devices.add_host(node_type, self._bus_latency)
            if node in first_of:
                devices.show_in_report(first_of[node])

    def _nodes_of(self, jobs: Sequence[Submission]) -> Sequence[int]:
        return self._pool or [
            node for job in jobs for node in (*job.nodes, *job.fields.get("spares", ()))
        ]

    def _components_of(self, jobs: Sequence[Submission]) -> list[Component]:
        return list(dict.fromkeys(self._components[node] for node in self._nodes_of(jobs)))

    def _add_processors(self, jobs: Sequence[Submission]) -> None:
        if not jobs:
            return
        from orrery.knl_memory.kernels import processor_params

        system, knl = self._system, self._hardware.part("knl")
        system.note_part("knl", knl)
        shared = system.share("knl_processors", processor_params(knl))
        for nodes in self._components_of(jobs):
            added = system.add(
                f"{nodes.name}.processors", "knl_processors", shared=shared, place=nodes.place
            )
            system.link((nodes, "processors"), (added, "nodes"), system.timebase)

    def _add_storage(self, io_nodes: Sequence[int], users: Sequence[Submission]) -> None:
        if not users:
            return
        if not io_nodes:
            use = "opens files" if users[0].trace.files else "writes checkpoints"
            raise InputError(
                f"{users[0].name} {use}, but the machine has no I/O nodes; set io_nodes to 1 "
                "or more"
            )
        system = self._system
        figures = storage.Storage(system, self._hardware.part("storage"), len(io_nodes), users)
        pipe = self._add_scheduler(figures, [job for job in users if job.is_scheduled])
        shared = system.share("io_nodes", figures.server_params())
        for index, (host, own) in enumerate(self._by_host(io_nodes).items()):
            servers = system.add(
                f"{host.name}.io_nodes", "io_nodes", shared=shared, place=host.place
            )
            if pipe:
                system.link((servers, "storage"), (pipe, f"server{index}"), SERVICE_LATENCY)
            self._link_nics(servers, own, 1)
        if with_files := [job for job in users if job.trace.files]:
            self._serve(with_files, "files", system.add("io.collectives", "io_collectives"))

    def _add_scheduler(
        self, figures: storage.Storage, writers: Sequence[Submission]
    ) -> Component | None:
        """Returns the ``io_storage``, which lets the writers' data pass as the policy says."""
        if not writers:
            return None
        # The nodes of a pool count only as far as the writers could fill them.
        nodes = len(set(self._nodes_of(writers)))
        if self._pool:
            nodes = min(nodes, sum(len(set(job.nodes)) for job in writers))
        host_bandwidth = str(self._hardware.value("network", "host_bandwidth"))
        pipe, client = figures.add_scheduler(nodes, host_bandwidth, writers)
        self._system.facts["io_scheduler"]["platform"] = "this machine"
        self.batch.link("storage", (client, "batch"))
        self._serve(writers, "checkpoints", client)
        return pipe

    def _serve(self, jobs: Sequence[Submission], port: str, server: Component) -> None:
        for index, nodes in enumerate(self._components_of(jobs)):
            self._system.link((nodes, port), (server, f"nodes{index}"), SERVICE_LATENCY)
