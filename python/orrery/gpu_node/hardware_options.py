# SPDX-License-Identifier: BSD-3-Clause
"""The options that change a node's hardware, and the refusal of those that a run would not use."""

from collections.abc import Callable
from typing import NamedTuple

from orrery.config import Parser
from orrery.errors import InputError
from orrery.gpu_node.machine import Machine
from orrery.machine_file import GPU_DEVICES
from orrery.options import Options

_GPU_OPTIONS = ("flop_rate", "memory_bandwidth", "memory_capacity", "chunk_size")

_IN_TRAINING = ({"kernels"}, "training")
_OVER_NVLINK = ({"NVLink"}, "data that goes over NVLink")
_OVER_PCIE = ({"PCIe", "host", "network"}, "data that goes over PCIe")
_THROUGH_HOST = ({"host"}, "data that passes between sockets")
_MOVED = (
    {"slices", "copies", "host"},
    "a copy or a collective of nccl1 or nccl2 that leaves a GPU",
)
_IN_SLICES = ({"slices"}, "a collective of nccl1 or nccl2 on 2 or more GPUs")
_BY_THREADS = ({"collective"}, "a collective on 2 or more GPUs")
#: For a part or one of its parameters: the uses of which a run must have one, and that in words.
_NEEDS = {
    "gpu.flop_rate": _IN_TRAINING,
    **{f"gpu.{name}_speedup": _IN_TRAINING for name in ("fp64", "tf32", "fp16", "fp8")},
    **{f"gpu.tile_{name}": _IN_TRAINING for name in ("efficiency", "bytes_per_flop", "latency")},
    **{
        f"gpu.{name}": _IN_TRAINING for name in ("multiprocessors", "sustained_clock", "boost_time")
    },
    "gpu.legacy_efficiency": ({"attention"}, "a transformer"),
    **{f"gpu.{name}_latency": ({"loops"}, "a loop over a mesh") for name in ("memory", "cache")},
    "gpu.copy_engines": ({"two copies"}, "copies both ways at once"),
    "gpu.load_bandwidth": _IN_SLICES,
    "gpu.store_size": _BY_THREADS,
    "gpu.chunk_size": _MOVED,
    "gpu.in_flight": _MOVED,
    "nic": ({"network"}, "2 or more nodes"),
    "nvlink": _OVER_NVLINK,
    "nvswitch": _OVER_NVLINK,
    "pcie_link": _OVER_PCIE,
    "pcie_switch": _OVER_PCIE,
    "root_link": _OVER_PCIE,
    "root_complex": _OVER_PCIE,
    "socket_link": _THROUGH_HOST,
}


class _Setting(NamedTuple):
    option: str
    part: str
    name: str
    value: object

    @property
    def key(self) -> str:
        return f"{self.part}.{self.name}"


def add_hardware_options(parser: Parser) -> None:
    title = "hardware (unset, the node's own)"
    hardware = parser.section(title)
    hardware.add_argument(
        "--nvlink",
        choices=["on", "off"],
        default="on",
        help="With off, the node has no NVLinks, which shows what they are worth.",
    )
    parser.add_parameters("gpu", _GPU_OPTIONS, title, **dict.fromkeys(_GPU_OPTIONS))
    parser.add_parameters("node", ["call_time"], title, call_time=None)
    hardware.add_argument(
        "--nvlink-bandwidth",
        metavar="RATE",
        help="One NVLink has this bandwidth in each direction.",
    )
    hardware.add_argument(
        "--pcie-bandwidth", metavar="RATE", help="A PCIe link has this bandwidth in each direction."
    )


def with_hardware_options(
    machine: Machine, options: Options, uses: Callable[[Machine], set[str]] | None
) -> Machine:
    """The machine as the options change it. ``uses`` gives ``Plan.uses`` for the run on one."""

    def unmet_need(part: str, key: str) -> str | None:
        if needs := machine.wiring.lacks(part):
            return needs
        wanted, words = _NEEDS.get(key) or _NEEDS.get(part) or (None, "")
        if uses and wanted and not wanted & uses(machine):
            return words
        return None

    if "nvlink" in options.given and (needs := unmet_need("nvlink", "nvlink")):
        options.refuse(needs, "nvlink")
    if options.nvlink == "off" and not machine.wiring.lacks("nvlink"):
        machine = machine.without_nvlink()
    for setting in _settings(options):
        if needs := unmet_need(setting.part, setting.key):
            options.refuse(
                needs + f", for {setting.key}" * (setting.option == "set"), setting.option
            )
        else:
            machine = machine.changed(**{setting.part: {setting.name: setting.value}})
    return machine


def _settings(options: Options) -> list[_Setting]:
    named = [
        *(_Setting(name, "gpu", name, getattr(options, name)) for name in _GPU_OPTIONS),
        _Setting("nvlink_bandwidth", "nvlink", "bandwidth", options.nvlink_bandwidth),
        _Setting("pcie_bandwidth", "pcie_link", "bandwidth", options.pcie_bandwidth),
    ]
    settings = [one for one in named if one.value is not None]
    changed = options.hardware.settings if options.hardware else {}
    for setting in (
        _Setting("set", part, *item)
        for part in GPU_DEVICES
        for item in changed.get(part, {}).items()
    ):
        if any(earlier.key == setting.key for earlier in settings):
            raise InputError(f"{setting.key} is set twice; give it one value")
        settings.append(setting)
    return settings
