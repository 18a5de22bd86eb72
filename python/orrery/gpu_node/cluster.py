# SPDX-License-Identifier: BSD-3-Clause
"""Training across the GPU nodes of a machine."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orrery.errors import InputError
from orrery.gpu_node.layers import Layer, layers_text
from orrery.gpu_node.machine import Wiring
from orrery.gpu_node.networks import network_named
from orrery.gpu_node.node import Node
from orrery.machine.job import Allocation, Job
from orrery.workload.jobs import Hosted, listed
from orrery.workload.trace import NO_PARENT, Context

DRIVER = "gpu_cluster_trainer"
MOST_NODES = 4096
#: Parameters of the driver that the job sets, with the field that each follows from.
_FROM_FIELDS = {"layers": "network", "nodes": "nodes", "nic_gpus": "nics"}


@dataclass(kw_only=True)
class Training(Job):
    """Data-parallel training, with ``params`` for ``orrery.gpu_cluster_trainer``.

    Each NIC has a port of the network, so it counts as a node of the machine, and as a rank.
    """

    #: alexnet, googlenet, resnet/X, or layers of your own.
    network: str | Sequence[Layer] = "alexnet"
    nodes: int = 2
    #: Of each node.
    nics: int = 1
    iterations: int = 1
    library: str = "nccl2"
    params: Mapping[str, Any] = field(default_factory=dict)
    node_kind: str = "gpu"

    def __post_init__(self) -> None:
        named = self.network if isinstance(self.network, str) else ""
        self._layers = network_named(named) if isinstance(self.network, str) else self.network
        self.name = self.name or named or "training"
        if not 1 <= self.nodes <= MOST_NODES:
            raise InputError(f"nodes is {self.nodes}, but {self.name} needs 1 to {MOST_NODES}")
        if self.nics < 1:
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

    def node_count(self) -> int:
        return self.nodes * self.nics

    def uses_network(self) -> bool:
        return self.nodes > 1

    def contexts(self) -> list[Context]:
        """A message is named after the layer whose gradients its slice starts in."""
        return [Context(NO_PARENT, self.name, "", 0)] + [
            Context(0, f"all-reduce of {layer.name}", "", 0)
            for layer in reversed(self._layers)
            if layer.parameters > 0
        ]

    def attach(self, allocation: Allocation) -> list[Hosted]:
        system, job = allocation.system, f"job{allocation.index}"
        if self.nodes == 1 and self.nics > 1:
            system.refuse("2 or more nodes", nics=self.nics)
        nic_gpus = self._nic_gpus(allocation.gpu.wiring)
        drivers = {
            "print_table": False,
            "library": self.library,
            "iterations": self.iterations,
            **self.params,
            "layers": layers_text(self._layers),
            "nodes": self.nodes,
            "nic_gpus": listed(nic_gpus),
            "job_index": allocation.index,
        }
        nics = {
            "placement": listed(allocation.nodes),
            "first_rank": allocation.first_rank,
            "first_context": allocation.first_context,
            "traffic_class": self.traffic_class,
        }
        for_drivers, for_nics = system.share(job, drivers), system.share(f"{job}.nics", nics)
        ports = [allocation.network.node_port(node) for node in allocation.nodes]
        hosted = []
        for index in range(self.nodes):
            first = index * self.nics
            name = f"{job}.node{allocation.nodes[first]}"
            node = Node(system, allocation.gpu, name, ports[first][0].place, nic_gpus)
            own = {"node_index": index, "nic_address": node.nics[0].params["address"]}
            node.drive(DRIVER, own, for_drivers)
            for rank, nic in enumerate(node.nics, first):
                host = ports[rank][0]
                nic.params["rank"], nic.shared, nic.place = str(rank), [for_nics], host.place
                system.link((nic, "network"), ports[rank], system.timebase)
                hosted.append((host, nic))
            if index == 0:
                facts = {"job": allocation.index, "name": allocation.name}
                system.facts["gpu_node"][name]["cluster"] = facts
            else:  # The report shows the first node for all.
                del system.facts["gpu_node"][name]
        return hosted

    def _nic_gpus(self, wiring: Wiring) -> list[int]:
        """Spread evenly around the PCIe tree. The driver judges ``gpus`` and ``devices``."""
        devices, count = (
            [int(word) for word in re.findall(r"\d+", str(self.params.get(name)))]
            for name in ("devices", "gpus")
        )
        chosen = devices or range(min(count, default=wiring.gpus))
        used = [gpu for gpu in range(wiring.gpus) if gpu in chosen] or list(range(wiring.gpus))
        if self.nics > len(used):
            raise InputError(
                f"nics is {self.nics}, but each needs a GPU, and {self.name} uses {len(used)} of a "
                "node's"
            )
        used.sort(key=wiring.pcie_paths.__getitem__)
        return [used[nic * len(used) // self.nics] for nic in range(self.nics)]
