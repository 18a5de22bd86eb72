# SPDX-License-Identifier: BSD-3-Clause
"""The options that change a node's hardware, and the refusal of those that a run would not use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from orrery import native
from orrery.config import Parser
from orrery.errors import InputError
from orrery.gpu_node.machine import PARTS, WIRING_PARAMS, Machine
from orrery.options import Options

_GPU_OPTIONS = ("flop_rate", "memory_bandwidth", "memory_capacity", "chunk_size")
_COPIES, _COLLECTIVES, _CLUSTER = "gpu_copy_test", "gpu_collective_test", "gpu_cluster_trainer"

_OVER_NVLINK = ({"NVLink"}, "data that goes over NVLink")
_OVER_PCIE = ({"PCIe", "host"}, "data that goes over PCIe")
_THROUGH_HOST = ({"host"}, "data that passes between sockets")
_MOVED = ({"NVLink", "PCIe", "host"}, "data that leaves a GPU")
_BY_THREADS = ({"collective"}, "a collective on 2 or more GPUs")
#: For a part or one of its parameters: the uses of which a run must have one, and that in words.
_NEEDS = {
    "gpu.flop_rate": ({"kernels"}, "training"),
    "gpu.copy_engines": ({"two copies"}, "copies both ways at once"),
    "gpu.load_bandwidth": _BY_THREADS,
    "gpu.store_size": _BY_THREADS,
    "gpu.chunk_size": _MOVED,
    "gpu.in_flight": _MOVED,
    "nic": ({"network"}, "training on 2 or more nodes"),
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
        help="off leaves the NVLinks out, to show what they are worth.",
    )
    parser.add_parameters("gpu", _GPU_OPTIONS, title, **dict.fromkeys(_GPU_OPTIONS))
    parser.add_parameters(_COPIES, ["call_time"], title, call_time=None)
    hardware.add_argument("--nvlink-bandwidth", metavar="RATE", help="Of one link, each way.")
    hardware.add_argument("--pcie-bandwidth", metavar="RATE", help="The same for PCIe.")
    hardware.add_argument(
        "--set",
        action="append",
        metavar="PART.NAME=VALUE",
        help=f"Any other parameter, such as nvlink.latency=1us. The parts: {', '.join(PARTS)}.",
    )


def with_hardware_options(
    machine: Machine, options: Options, driver: str | None, params: Mapping[str, Any]
) -> Machine:
    """The machine as the options change it. ``params`` are those of the element ``driver``."""

    def unmet_need(part: str, key: str) -> str | None:
        if needs := machine.wiring.lacks(part):
            return needs
        wanted, words = _NEEDS.get(key) or _NEEDS.get(part) or (None, "")
        if driver and wanted and not wanted & _uses(machine, options, driver, params):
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
    for setting in map(_parsed, options.set or []):
        if any(earlier.key == setting.key for earlier in settings):
            raise InputError(f"{setting.key} is set twice; give it one value")
        settings.append(setting)
    return settings


def _parsed(text: str) -> _Setting:
    key, _, value = text.partition("=")
    part, _, name = key.strip().replace("-", "_").partition(".")
    if part not in PARTS or not value:
        raise InputError(
            f"--set is '{text}', but must be PART.NAME=VALUE with a part of {', '.join(PARTS)}"
        )
    known = [one for one in native.declared_params(PARTS[part]) if one not in WIRING_PARAMS.split()]
    if name not in known:
        raise InputError(f"--set is '{text}', but the parameters of {part} are {', '.join(known)}")
    return _Setting("set", part, name, value)


def _uses(machine: Machine, options: Options, driver: str, params: Mapping[str, Any]) -> set[str]:
    """The ways that the run's data will take, and the kinds of work that it has."""
    tool = _COPIES if driver == _COPIES else _COLLECTIVES
    shared = native.declared_params(tool).keys() & params.keys() - {"seed"}
    known = {name: params[name] for name in shared}
    uses = set(native.call(f"{tool}.ways", {**known, **machine.wiring.params()}))
    if driver == _COPIES:
        return uses
    if uses:
        uses.add("collective")
    if driver != _COLLECTIVES:
        # The samples come from the host, and the smaller runs of a curve may be staged there.
        uses |= {"kernels", "host"}
    if driver == _CLUSTER and getattr(options, "nodes", 2) > 1:
        uses |= {"network", "collective"}
    return uses
