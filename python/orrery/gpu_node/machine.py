# SPDX-License-Identifier: BSD-3-Clause
"""What a node is made of, and how it is wired."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from orrery.errors import InputError
from orrery.options import no_effect

MOST_GPUS = 64

#: The element of each part. A root link is a PCIe link that ends at a root complex.
PARTS = {
    "gpu": "gpu",
    "nic": "gpu_nic",
    "nvlink": "gpu_nvlink",
    "nvswitch": "gpu_nvswitch",
    "pcie_link": "gpu_pcie_link",
    "pcie_switch": "gpu_pcie_switch",
    "root_link": "gpu_pcie_link",
    "root_complex": "gpu_root_complex",
    "socket_link": "gpu_socket_link",
}

#: The wiring, the job and the monitor set these parameters of the parts.
WIRING_PARAMS = (
    "address routes count part pcie_peers placement rank first_rank first_context traffic_class "
    "seed sample_one_in sampling sample_only sample_cost"
)

Parts = Mapping[str, Mapping[str, object]]


@dataclass(frozen=True)
class Wiring:
    #: For each GPU: its socket, then the number of each PCIe switch on the way down to it.
    pcie_paths: tuple[tuple[int, ...], ...]
    #: The number of links between two GPUs, the lower first.
    nvlinks: Mapping[tuple[int, int], int] = field(default_factory=dict)
    #: From each GPU to an NVSwitch.
    nvswitch_links: int = 0
    #: For a GPU of which some of those links are down, how many are.
    links_down: Mapping[int, int] = field(default_factory=dict)

    @property
    def gpus(self) -> int:
        return len(self.pcie_paths)

    @property
    def most_nvlinks(self) -> int:
        """Of any one GPU."""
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
        """As a driver takes it."""
        to_switch = map(self.links_to_switch, range(self.gpus))
        return {
            "pcie_paths": ";".join(",".join(map(str, path)) for path in self.pcie_paths),
            "nvlinks": ";".join(f"{a},{b},{count}" for (a, b), count in self.nvlinks.items()),
            "nvswitch_links": ",".join(map(str, to_switch)),
        }


@dataclass(frozen=True)
class Machine:
    title: str
    wiring: Wiring
    #: For each of ``PARTS``, the parameters that differ from its element's defaults.
    parts: Parts = field(default_factory=dict)
    #: Whether such hardware has been compared with measurements.
    validated: bool = False
    #: What was assumed in making it, which every run on it repeats.
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for part, params in self.parts.items():
            if part not in PARTS:
                raise InputError(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
            for name in set(params) & set(WIRING_PARAMS.split()):
                raise InputError(f"{part}.{name} follows from the wiring or the job; change those")

    @property
    def caption(self) -> str:
        return self.title + ("" if self.validated else ", not validated")

    def params_of(self, part: str) -> dict[str, object]:
        inherited = self.parts.get("pcie_link", {}) if part == "root_link" else {}
        return {**inherited, **self.parts.get(part, {})}

    def changed(self, **parts: Mapping[str, object]) -> "Machine":
        """For example, ``changed(nvlink={"bandwidth": "25GB/s"})``."""
        for part in parts:
            if needs := self.wiring.lacks(part):
                raise no_effect(part, needs)
        merged = {
            part: {**self.parts.get(part, {}), **parts.get(part, {})}
            for part in {**self.parts, **parts}
        }
        return replace(self, parts=merged)

    def without_nvlink(self) -> "Machine":
        wiring = Wiring(self.wiring.pcie_paths)
        return replace(self, title=f"{self.title} without NVLink", wiring=wiring)
