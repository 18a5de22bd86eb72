# SPDX-License-Identifier: BSD-3-Clause
"""The GPU nodes that machine files describe."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orrery import machine_file, native
from orrery.errors import InputError
from orrery.gpu_node.machine import Machine, Parts, Wiring
from orrery.machine_file import GPU_DEVICES, MachineFile
from orrery.options import no_effect


@dataclass(frozen=True)
class GpuModel:
    nvlinks: int
    #: These include the parts of the host that such a GPU usually has.
    parts: Parts
    validated: bool = False
    takes_nvswitch: bool = False
    nccl: Mapping[str, object] = field(default_factory=dict)

    def fits(self, wiring: Wiring) -> bool:
        return self.nvlinks >= wiring.most_nvlinks and (
            self.takes_nvswitch or not wiring.nvswitch_links
        )


#: The models are in order from the oldest.
GPU_MODELS = {
    name: GpuModel(
        parts={part: model[part] for part in model if part in GPU_DEVICES},
        **{key: model[key] for key in model if key not in GPU_DEVICES},
    )
    for name, model in machine_file.processors("gpus").items()
}
MOST_NVLINKS = max(model.nvlinks for model in GPU_MODELS.values())


def machine_with(title: str, wiring: Wiring, gpu_model: str | None = None) -> Machine:
    """A node with that wiring. Its GPUs default to the oldest model that has enough NVLinks."""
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
    title = f"{title} ({name.upper()})"
    return Machine(title, wiring, model.parts, model.validated, model=name, nccl=model.nccl)


def with_devices_of(file: MachineFile, machine: Machine) -> Machine:
    """The node with the file's figures for those devices that it has."""
    slow = re.findall(r"\d+", native.text_of(file.part("gpu_node").get("slow_gpus", "")))
    if "slow_factor" in file.settings.get("gpu_node", {}) and not slow:
        raise no_effect("gpu_node.slow_factor", "gpu_node.slow_gpus")
    slowdowns = {int(gpu): float(file.value("gpu_node", "slow_factor")) for gpu in slow}
    machine = replace(machine, slowdowns=slowdowns)
    present = (part for part in GPU_DEVICES if not machine.wiring.lacks(part))
    return machine.changed(**{part: file.parts[part] for part in present if file.parts.get(part)})


def machine_of(file: MachineFile, with_settings: bool = True) -> Machine:
    """The GPU node of a machine file. Its devices may be taken as they were before ``--set``.

    If ``--set`` changes only the number of NICs, the machine spreads them over the GPUs anew.
    """
    given = native.as_text(file.part("gpu_node"))

    def numbers(name: str) -> Any:
        return json.loads(given.get(name) or "[]")

    paths, links = numbers("pcie_paths"), numbers("nvlinks")
    if not paths or not all(paths):
        raise InputError(
            f"{file.name} has no GPU nodes; give it a table [gpu_node] with a preset, or with "
            "pcie_paths that name each GPU's socket"
        )
    nic_gpus = tuple(map(int, re.findall(r"\d+", given.get("nic_gpus", ""))))
    if "nics" in file.settings.get("node", {}) and "nic_gpus" not in file.settings.get(
        "gpu_node", {}
    ):
        nic_gpus = nic_gpus if len(nic_gpus) == int(file.value("node", "nics")) else ()
    pairs = {frozenset(link[:2]) for link in links if len(link) == 3 and link[0] != link[1]}
    if len(pairs) < len(links) or max(frozenset(nic_gpus).union(*pairs), default=0) >= len(paths):
        raise InputError(
            f"{file.name}: each entry of gpu_node.nvlinks needs its own pair of GPUs and a number "
            f"of links, and all GPUs there and in nic_gpus must be below {len(paths)}"
        )
    nvlinks = {(min(a, b), max(a, b)): count for a, b, count in links if count}
    to_switch = int(given.get("nvswitch_links", 0))
    wiring = Wiring(tuple(map(tuple, paths)), nvlinks, to_switch, nic_gpus=nic_gpus)
    machine = machine_with(given.get("title", "GPU node"), wiring, given.get("model", "").lower())
    machine = with_devices_of(file, machine)
    changes = {part: file.settings[part] for part in GPU_DEVICES if part in file.settings}
    return machine.changed(**changes) if with_settings else machine


#: These are the nodes of the presets that are GPU clusters.
MACHINES = machine_file.ByPreset(
    lambda file: machine_of(file) if file.part("node")["kind"] == "gpu" else None
)


def with_warning_if_borrowed(machine: Machine, file: MachineFile) -> Machine:
    """A preset without GPUs may lend its jobs the nodes of the DGX-1."""
    is_of_cpus = file.name in machine_file.preset_names() and file.value("node", "kind") != "gpu"
    if not is_of_cpus or machine.title != MACHINES["dgx1"].title:
        return machine
    warning = f"The real {file.name} has no GPUs, so this run uses the node of dgx1."
    return replace(machine, warnings=(*machine.warnings, warning))
