# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a GPU node and its drivers."""

import argparse
from dataclasses import replace
from typing import Any

from orrery.config import Parser
from orrery.errors import InputError
from orrery.gpu_node.hardware_options import (
    add_hardware_options,
    with_hardware_options,
)
from orrery.gpu_node.layers import Layer, read_layers
from orrery.gpu_node.machine import Machine
from orrery.gpu_node.networks import network_named
from orrery.gpu_node.presets import GPU_MODELS, MACHINES, machine_with
from orrery.gpu_node.topology import read_topology
from orrery.native import declared_params
from orrery.options import Options

_LIBRARY_OPTIONS = (
    "library algorithm tree_limit rings slice broadcast_slice reduce_slice slots setup_latency "
    "step_latency low_latency_limit low_latency_slice low_latency_bandwidth"
)
_TRAINING_OPTIONS = "batch scaling curve overlap bucket_size value_size activation_copies"


def add_options(parser: Parser) -> None:
    """The options that choose a machine and the GPUs to use."""
    node = parser.section("the node")
    node.add_argument("--node", type=str.lower, choices=MACHINES, help="Default: dgx1.")
    node.add_argument(
        "--topology", metavar="FILE", help="In place of a preset: what nvidia-smi topo -m prints."
    )
    node.add_argument(
        "--gpu-model",
        type=str.lower,
        choices=GPU_MODELS,
        help="For a topology. Default: the oldest with enough NVLinks.",
    )
    parser.add_parameters("gpu_trainer", ["gpus", "devices"], "the node")
    add_hardware_options(parser)


def add_library_options(parser: Parser) -> None:
    parser.add_parameters("gpu_collective_test", _LIBRARY_OPTIONS.split(), "the library")


def add_training_options(parser: Parser, element: str, **defaults: object) -> None:
    """The options that choose a neural network, and how ``element`` trains it."""
    model = parser.section("training").add_mutually_exclusive_group()
    model.add_argument("--network", help="alexnet, googlenet or resnet/X. Default: alexnet.")
    model.add_argument(
        "--layers", metavar="FILE", help="Your own network: name, flop, activations and parameters."
    )
    parser.add_parameters(element, _TRAINING_OPTIONS.split(), "training", **defaults)


def layers_from(options: argparse.Namespace) -> list[Layer]:
    if options.layers is not None:
        return read_layers(options.layers)
    options.network = options.network or "alexnet"
    return network_named(options.network)


def machine_from(options: Options, driver: str | None = None) -> Machine:
    """The machine that the options stand for, with its file read.

    With the element that will drive it, options are refused for hardware that the run leaves idle.
    """
    if options.topology is None:
        options.refuse("--topology", "gpu_model")
        options.node = options.node or "dgx1"
        machine = MACHINES[options.node]
    elif options.node:
        raise InputError("--node and --topology both give the wiring; use one of them")
    else:
        machine = _machine_in(options.topology, options.gpu_model)
    params = params_from(options, driver) if driver else {}
    return with_hardware_options(machine, options, driver, params)


def _machine_in(path: str, gpu_model: str | None) -> Machine:
    wiring = read_topology(path, GPU_MODELS[gpu_model].nvlinks if gpu_model else None)
    machine = machine_with(path, wiring, gpu_model)
    warnings = [
        f"{path} shows GPU {gpu} with only {wiring.links_to_switch(gpu)} of "
        f"{wiring.nvswitch_links} links to the NVSwitch."
        for gpu in wiring.links_down
    ]
    if gpu_model and 0 < wiring.nvswitch_links < (links := GPU_MODELS[gpu_model].nvlinks):
        warnings.append(
            f"{path} is read as an NVSwitch to which no GPU has more than {wiring.nvswitch_links} "
            f"of its {links} links. If the GPUs are linked directly, they are no {gpu_model}."
        )
    if not gpu_model:
        warnings.append(
            f"{path} does not name its GPUs, so the run takes the oldest model that fits its "
            "NVLinks. Set --gpu-model."
        )
    return replace(machine, warnings=tuple(warnings))


def params_from(options: argparse.Namespace, element: str) -> dict[str, Any]:
    """The options that are set and belong to a driver. The builders give it layers and nodes."""
    names = (name for name in declared_params(element) if name not in ("layers", "nodes"))
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}
