# SPDX-License-Identifier: BSD-3-Clause
"""A machine's I/O nodes, with the storage and the I/O scheduler behind them."""

from collections.abc import Mapping, Sequence
from typing import Any

from orrery.dragonfly import Network
from orrery.errors import InputError
from orrery.io_scheduler import Centre
from orrery.system import Component, System
from orrery.workload.jobs import BUS_LATENCY, Hosted, listed

#: Each way between an I/O node and the storage, and between a job's ranks and the scheduler's
#: client. Assumed: one trip through a network that is not otherwise modelled.
SERVICE_LATENCY = "1us"


class Storage:
    """``params`` are those of an ``io_scheduler.Centre``, whose processors are the writers' nodes.

    ``first_rank`` numbers the I/O nodes in the monitor's logs.
    """

    def __init__(
        self,
        system: System,
        network: Network,
        nodes: Sequence[int],
        first_rank: int,
        params: Mapping[str, Any],
    ) -> None:
        self._first_rank = first_rank
        self.nodes = nodes
        self._system = system
        self._network = network
        self._params = params
        self._clients: list[tuple[Mapping[str, Any], Sequence[Component]]] = []

    def serve(self, components: Sequence[Component], **client: Any) -> dict[str, object]:
        """Take the checkpoints of a job's ``mpi_nodes``. Returns the parameters that they need."""
        if not self.nodes:
            raise InputError(
                f"{client['label']} writes checkpoints, but the machine has no I/O nodes; set "
                "io_nodes to 1 or more"
            )
        self._clients.append((client, components))
        return {
            "io_nodes": listed(self.nodes),
            "io_client": len(self._clients) - 1,
            "first_io_rank": self._first_rank,
        }

    def attach(self) -> list[Hosted]:
        """Once all jobs are known."""
        if not self._clients:
            return []
        system = self._system
        # Jobs that write nothing are no part of SysEfficiency.
        writers = sum(params["processors"] for params, _ in self._clients)
        centre = Centre(system, **{"processors": writers, **self._params})
        storage, clients = centre.add_clients([params for params, _ in self._clients])
        system.facts["io_scheduler"]["platform"] = "this machine"
        for client, (_, components) in zip(clients, self._clients, strict=True):
            for number, ranks in enumerate(components):
                system.link((ranks, "checkpoints"), (client, f"ranks{number}"), SERVICE_LATENCY)

        shared = system.share(
            "io_nodes", {"nodes": listed(self.nodes), "first_rank": self._first_rank}
        )
        servers: dict[Component, Component] = {}
        for node in self.nodes:
            host, port = self._network.node_port(node)
            if host not in servers:
                servers[host] = system.add(
                    f"{host.name}.io", "machine_io_nodes", shared=shared, place=host.place
                )
                end = (storage, f"server{len(servers) - 1}")
                system.link((servers[host], "storage"), end, SERVICE_LATENCY)
            system.link((servers[host], f"nic{node}"), (host, port), BUS_LATENCY)
        return list(servers.items())

    def headline(self) -> list[str]:
        if not self._clients:
            return []
        policy = self._params["policy"]
        return [
            f"  {{io_instances}} checkpoints wrote {{io_moved_gb}} GB, under the policy {policy}",
            "    The jobs that write have a SysEfficiency of {sys_efficiency} and a Dilation of "
            "{dilation}",
        ]
