# SPDX-License-Identifier: BSD-3-Clause
"""Adds a node of GPUs to a system."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from orrery.errors import InputError
from orrery.gpu_node.machine import MOST_GPUS, PARTS, Machine
from orrery.system import Component, System

#: Inside a NIC, from its PCIe port. A round figure. It also lets SST put the NIC in the partition
#: of its router.
_NIC_LATENCY = "100ns"


class Node:
    """A component for every GPU, switch, root complex and link, each named ``name.*``.

    A node is too small to gain from threads, so all of it has one ``place``. Give it one driver,
    or link a component of your own to the port ``driver`` of each of ``gpus``. Each of
    ``nic_gpus`` gets a NIC beside it on its PCIe switch; ``cluster.Training`` links those.
    """

    def __init__(
        self,
        system: System,
        machine: Machine,
        name: str = "node",
        place: float = 0,
        nic_gpus: Sequence[int] = (),
    ) -> None:
        wiring = machine.wiring
        if not 1 <= wiring.gpus <= MOST_GPUS:
            raise InputError(f"{name} has {wiring.gpus} GPUs, but a node has 1 to {MOST_GPUS}")
        self.name = name
        self.machine = machine
        self._system = system
        self._place = place
        self._links: list[dict[str, Any]] = []
        cut_off = ",".join(str(gpu) for gpu in wiring.links_down if not wiring.links_to_switch(gpu))
        self.gpus = [
            self._add(f"gpu{gpu}", "gpu", address=gpu, pcie_peers=cut_off or None)
            for gpu in range(wiring.gpus)
        ]
        self._nic_gpus = nic_gpus
        self.nics: list[Component] = []
        self._add_nvlinks()
        self._add_pcie()
        facts = {
            "title": self.title,
            "pcie_paths": wiring.pcie_paths,
            "nic_gpus": nic_gpus,
            "links": self._links,
        }
        system.facts.setdefault("gpu_node", {})[name] = facts
        for warning in machine.warnings:
            system.warn(warning)

    @property
    def title(self) -> str:
        return self.machine.caption

    def time_collective(self, library: str = "nccl2", **params: Any) -> Component:
        """Drive the node with ``orrery.gpu_collective_test``."""
        return self.drive("gpu_collective_test", {"library": library, **params})

    def time_copies(self, **params: Any) -> Component:
        """Drive the node with ``orrery.gpu_copy_test``."""
        return self.drive("gpu_copy_test", params)

    def train(self, library: str = "nccl2", **params: Any) -> Component:
        """Drive the node with ``orrery.gpu_trainer``."""
        return self.drive("gpu_trainer", {"library": library, **params})

    def drive(self, element: str, params: dict[str, Any], shared: str | None = None) -> Component:
        """Add a driver, and link it to every GPU."""
        driver = self._system.add(
            f"{self.name}.driver",
            element,
            {**params, **self.machine.wiring.params()},
            shared=shared,
            place=self._place,
        )
        for address, gpu in enumerate(self.gpus):
            self._system.link((driver, f"gpu{address}"), (gpu, "driver"), self._system.timebase)
        return driver

    def _add(self, name: str, part: str, /, **params: object) -> Component:
        given = {**self.machine.params_of(part), **params}
        return self._system.add(f"{self.name}.{name}", PARTS[part], given, place=self._place)

    def _join(self, part: str, a: tuple[str, str], b: tuple[str, str], /, **params: object) -> None:
        """Put a link between two devices' ports. It has the latency, so theirs is one tick."""
        link = self._add(f"{part}.{a[0]}_{b[0]}", part, **params)
        for side, (device, port) in (("a", a), ("b", b)):
            end = self._system.components[f"{self.name}.{device}"]
            latency = _NIC_LATENCY if end in self.nics else self._system.timebase
            self._system.link((link, side), (end, port), latency)
        self._links.append({"link": link.name, "part": part, "a": a[0], "b": b[0]})

    def _add_nvlinks(self) -> None:
        wiring = self.machine.wiring
        for (a, b), count in wiring.nvlinks.items():
            if not 0 <= a < b < wiring.gpus:
                raise InputError(f"an NVLink joins ({a}, {b}); give two GPUs, the lower first")
            self._join("nvlink", (f"gpu{a}", f"nvlink{b}"), (f"gpu{b}", f"nvlink{a}"), count=count)
        if wiring.nvswitch_links:
            self._add("nvswitch", "nvswitch", routes=",".join(map(str, range(wiring.gpus))))
            for gpu in range(wiring.gpus):
                ends = (f"gpu{gpu}", "nvswitch"), ("nvswitch", f"port{gpu}")
                if count := wiring.links_to_switch(gpu):
                    self._join("nvlink", *ends, count=count)

    def _add_pcie(self) -> None:
        paths = self.machine.wiring.pcie_paths
        sockets = [f"socket{socket}" for socket in range(1 + max(path[0] for path in paths))]
        # For each address, the devices from its root complex down to it.
        chains = [[*bridges_above(path), f"gpu{gpu}"] for gpu, path in enumerate(paths)]
        chains += [[socket] for socket in sockets]
        for number, gpu in enumerate(self._nic_gpus):
            self.nics.append(self._add(f"nic{number}", "nic", address=len(chains)))
            chains.append([*bridges_above(paths[gpu]), f"nic{number}"])
        parents = {chain[i]: chain[i - 1] for chain in chains for i in range(1, len(chain))}

        def next_toward(here: str, chain: list[str]) -> str:
            if here in chain:
                return chain[min(chain.index(here) + 1, len(chain) - 1)]
            return parents.get(here, chain[0])

        ports: dict[str, list[str]] = {}
        for bridge in dict.fromkeys([*sockets, *parents.values()]):
            nexts = [next_toward(bridge, chain) for chain in chains]
            ports[bridge] = list(dict.fromkeys(nexts))
            routes = ",".join(str(ports[bridge].index(device)) for device in nexts)
            if bridge in sockets:
                address = len(paths) + sockets.index(bridge)
                self._add(bridge, "root_complex", routes=routes, address=address)
            else:
                self._add(bridge, "pcie_switch", routes=routes)

        def end(device: str, other: str) -> tuple[str, str]:
            return device, f"port{ports[device].index(other)}" if device in ports else "pcie"

        # A root link that inherits its rate and latency is named after the part that sets them.
        has_own = {"bandwidth", "latency"} & set(self.machine.parts.get("root_link", {}))
        for child, parent in parents.items():
            part = "root_link" if parent in sockets else "pcie_link"
            self._join(part, end(child, parent), end(parent, child), part=part if has_own else None)
        for a, b in combinations(sockets, 2):
            self._join("socket_link", end(a, b), end(b, a))


def bridges_above(path: tuple[int, ...]) -> list[str]:
    """The names of the root complex and the switches on a GPU's PCIe path."""
    switches = ("switch" + "_".join(map(str, path[:end])) for end in range(2, len(path) + 1))
    return [f"socket{path[0]}", *switches]
