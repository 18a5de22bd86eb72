# SPDX-License-Identifier: BSD-3-Clause
"""GPUs and machines. What is not set here is a default of the elements, a P100's."""

from dataclasses import dataclass
from itertools import combinations

from orrery.errors import InputError
from orrery.gpu_node.machine import Machine, Parts, Wiring


@dataclass(frozen=True)
class GpuModel:
    nvlinks: int
    #: With the host that such a GPU usually has.
    parts: Parts
    validated: bool = False
    takes_nvswitch: bool = False

    def fits(self, wiring: Wiring) -> bool:
        return self.nvlinks >= wiring.most_nvlinks and (
            self.takes_nvswitch or not wiring.nvswitch_links
        )


# A Broadwell's root complex moves cache lines. Calibrated on the GX8's copy between its switches.
_BROADWELL: Parts = {"root_link": {"payload": "64B"}}


def _later_gpu(links: int, flop_rate: str, peak_gb_s: int, capacity: str, host: Parts) -> GpuModel:
    """Data-sheet figures. Memory sustains the P100's share of its peak, and a ring's threads are
    as much faster as a link of 25 GB/s is.
    """
    gpu = {
        "flop_rate": flop_rate,
        "memory_bandwidth": f"{round(peak_gb_s * 522 / 732)}GB/s",
        "memory_capacity": capacity,
        "load_bandwidth": "40GB/s",
        "in_flight": f"{128 * links}KiB",
    }
    parts = {**host, "gpu": gpu, "nvlink": {"bandwidth": "25GB/s"}}
    return GpuModel(links, parts, takes_nvswitch=True)


def _later_host(pcie: str, memory: str) -> Parts:
    """The link between its sockets is taken to keep up with one PCIe link."""
    return {
        "pcie_link": {"bandwidth": pcie},
        "root_complex": {"memory_bandwidth": memory},
        "socket_link": {"bandwidth": pcie, "header": "8B", "reply": "8B"},
    }


#: Oldest first.
GPU_MODELS = {
    "p100-pcie": GpuModel(0, {**_BROADWELL, "gpu": {"flop_rate": "9.3TFLOP/s"}}, validated=True),
    "p100": GpuModel(4, _BROADWELL, validated=True),
    "v100": _later_gpu(6, "15.7TFLOP/s", 900, "32GiB", _BROADWELL),
    "a100": _later_gpu(12, "19.5TFLOP/s", 1555, "40GiB", _later_host("31.508GB/s", "204.8GB/s")),
    "h100": _later_gpu(18, "67TFLOP/s", 3350, "80GiB", _later_host("63.015GB/s", "307.2GB/s")),
}
MOST_NVLINKS = max(model.nvlinks for model in GPU_MODELS.values())


def machine_with(title: str, wiring: Wiring, gpu_model: str | None = None) -> Machine:
    """Without ``gpu_model``, the oldest that has enough NVLinks."""
    fitting = [name for name, model in GPU_MODELS.items() if model.fits(wiring)]
    needed = f"{title} has a GPU with {wiring.most_nvlinks} NVLinks"
    needed += " to an NVSwitch" * bool(wiring.nvswitch_links)
    if not fitting:
        raise InputError(f"{needed}, but no model has more than {MOST_NVLINKS}")
    name = gpu_model or fitting[0]
    if name not in fitting:
        raise InputError(
            f"{needed}, which the model {name} cannot have; use {' or '.join(fitting)}"
        )
    model = GPU_MODELS[name]
    return Machine(f"{title} ({name.upper()})", wiring, model.parts, model.validated)


# Two GPUs on each switch, and two switches on each socket.
_PAIRS = tuple((gpu // 4, gpu // 2) for gpu in range(8))
_CUBE_MESH = {(a, b): 1 for a, b in combinations(range(8), 2) if a // 4 == b // 4 or b == a + 4}
_DOUBLED_IN_V100 = ((0, 3), (0, 4), (1, 2), (1, 5), (2, 3), (4, 7), (5, 6), (6, 7))

MACHINES = {
    # Tallent et al., Figures 2 and 3.
    "dgx1": machine_with("DGX-1", Wiring(_PAIRS, _CUBE_MESH)),
    "gx8": machine_with("Cirrascale GX8", Wiring(tuple((0, gpu // 4) for gpu in range(8)))),
    "dgx1-v100": machine_with(
        "DGX-1", Wiring(_PAIRS, _CUBE_MESH | dict.fromkeys(_DOUBLED_IN_V100, 2))
    ),
    "dgx2": machine_with(
        "DGX-2", Wiring(tuple((gpu // 8, gpu // 4, gpu // 2) for gpu in range(16)), {}, 6)
    ),
    "dgx-a100": machine_with("DGX A100", Wiring(_PAIRS, {}, 12)),
}
