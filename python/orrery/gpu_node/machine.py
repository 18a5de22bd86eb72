# SPDX-License-Identifier: BSD-3-Clause
"""What a node is made of, and how it is wired."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from orrery.errors import InputError
from orrery.machine_file import GPU_DEVICES
from orrery.options import no_effect

MOST_GPUS = 256
#: The builder sets these parameters of the devices.
_WIRING_PARAMS = {"address", "routes", "count", "part", "pcie_peers", "seed", "slow_factor"}

Parts = Mapping[str, Mapping[str, object]]


def has_primitives(nccl: Mapping[str, object]) -> bool:
    """Whether these parameters choose NCCL 2.27, which runs as primitives and not in slices."""
    return str(nccl.get("library")).lower() == "nccl2.27"


@dataclass(frozen=True)
class Wiring:
    #: A GPU's path has its socket, and then the number of each PCIe switch on the way down to it.
    pcie_paths: tuple[tuple[int, ...], ...]
    #: This many links join each pair of GPUs. A pair has its lower GPU first.
    nvlinks: Mapping[tuple[int, int], int] = field(default_factory=dict)
    #: Each GPU has this many links to an NVSwitch.
    nvswitch_links: int = 0
    #: This many of a GPU's links to the NVSwitch are down.
    links_down: Mapping[int, int] = field(default_factory=dict)
    #: Each NIC shares the PCIe switch of one of these GPUs. With none, the machine chooses.
    nic_gpus: tuple[int, ...] = ()

    @property
    def gpus(self) -> int:
        return len(self.pcie_paths)

    @property
    def most_nvlinks(self) -> int:
        """The number of NVLinks of the GPU that has the most."""
        return max(
            self.links_to_switch(gpu) + sum(n for pair, n in self.nvlinks.items() if gpu in pair)
            for gpu in range(self.gpus)
        )

    def links_to_switch(self, gpu: int) -> int:
        return self.nvswitch_links - self.links_down.get(gpu, 0)

    def lacks(self, part: str) -> str | None:
        """What the node would need in order to have that part, or None if it has it."""
        wanted = {
            "nvlink": ("NVLinks", self.most_nvlinks > 0),
            "nvswitch": ("an NVSwitch", self.nvswitch_links > 0),
            "pcie_switch": ("a PCIe switch", any(len(path) > 1 for path in self.pcie_paths)),
            "socket_link": ("GPUs on two sockets", any(path[0] for path in self.pcie_paths)),
        }
        what, is_present = wanted.get(part, ("", True))
        return None if is_present else f"a node with {what}"

    def params(self) -> dict[str, object]:
        """The wiring as ``orrery.node`` takes it."""
        return {
            "pcie_paths": self.pcie_paths,
            "nvlinks": [[a, b, count] for (a, b), count in self.nvlinks.items()],
            "nvswitch_links": [self.links_to_switch(gpu) for gpu in range(self.gpus)],
            "nic_gpus": self.nic_gpus or None,
        }


@dataclass(frozen=True)
class Machine:
    """The hardware of one GPU node: its devices, and the wiring between them."""

    title: str
    wiring: Wiring
    #: For each of ``GPU_DEVICES``, the parameters that differ from its element's defaults.
    parts: Parts = field(default_factory=dict)
    #: Whether such hardware has been compared with measurements.
    validated: bool = False
    #: These say what was assumed about the node. Every run on it prints them.
    warnings: tuple[str, ...] = ()
    #: The node's GPUs have this key in ``GPU_MODELS``, if they are of such a model.
    model: str | None = None
    #: These are the parameters of the NCCL that usually runs on such GPUs.
    nccl: Mapping[str, object] = field(default_factory=dict)
    #: The kernels of these GPUs take this many times as long. GPUs count on from node to node.
    slowdowns: Mapping[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part, params in self.parts.items():
            if part not in GPU_DEVICES:
                raise InputError(f"there is no part '{part}'; choose from {', '.join(GPU_DEVICES)}")
            for name in set(params) & _WIRING_PARAMS:
                raise InputError(f"{part}.{name} follows from the wiring; change that")

    @property
    def caption(self) -> str:
        return self.title + ("" if self.validated else ", not validated")

    def params_of(self, part: str) -> dict[str, object]:
        inherited = self.parts.get("pcie_link", {}) if part == "root_link" else {}
        return {**inherited, **self.parts.get(part, {})}

    def changed(self, **parts: Mapping[str, object]) -> "Machine":
        """A copy with other parameters, as in ``changed(nvlink={"bandwidth": "25GB/s"})``."""
        for part in parts:
            if needs := self.wiring.lacks(part):
                raise no_effect(part, needs)
        merged = {
            part: {**self.parts.get(part, {}), **parts.get(part, {})}
            for part in {**self.parts, **parts}
        }
        return replace(self, parts=merged)

    def check_slow_gpus(self, used: Collection[int]) -> None:
        """Refuse a slow GPU that is on none of the ``used`` nodes, which count from 0."""
        for gpu in self.slowdowns:
            if gpu // self.wiring.gpus not in used:
                raise InputError(
                    f"gpu_node.slow_gpus has {gpu}, but no job runs on its node; the first node in "
                    f"use has the GPUs from {min(used) * self.wiring.gpus}"
                )

    def without_nvlink(self) -> "Machine":
        wiring = Wiring(self.wiring.pcie_paths, nic_gpus=self.wiring.nic_gpus)
        return replace(self, title=f"{self.title} without NVLink", wiring=wiring)
