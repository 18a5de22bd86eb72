# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a GPU node and its workloads."""

import argparse
import math
from dataclasses import replace
from typing import Any

from orrery import machine_file, params
from orrery.batch import Job
from orrery.config import Parser
from orrery.errors import InputError
from orrery.gpu_node.cluster import DRIVER, Training
from orrery.gpu_node.collectives import COLLECTIVES, Collectives
from orrery.gpu_node.devices import node_type
from orrery.gpu_node.hardware_options import (
    add_hardware_options,
    with_hardware_options,
)
from orrery.gpu_node.layers import Layer
from orrery.gpu_node.machine import Machine
from orrery.gpu_node.networks import network_named
from orrery.gpu_node.node import BENCHMARKS
from orrery.gpu_node.presets import (
    GPU_MODELS,
    MACHINES,
    machine_of,
    machine_with,
    with_devices_of,
    with_warning_if_borrowed,
)
from orrery.gpu_node.scaling import TRAINER
from orrery.options import Options

_LIBRARY_OPTIONS = (
    "library algorithm protocol tree_limit rings slice broadcast_slice reduce_slice slots "
    "setup_latency step_latency low_latency_limit low_latency_slice low_latency_bandwidth"
)
_OF_FAULTS = {"slow_gpus", "slow_factor"}
_TRAINING_OPTIONS = (
    "batch scaling curve overlap bucket_size value_size data_type framework_time activation_copies"
)


def add_options(parser: Parser) -> None:
    """The options that choose a machine and the GPUs to use."""
    parser.add_machine_options("dgx1")
    node = parser.section("the node")
    node.add_argument(
        "--node",
        type=str.lower,
        choices=MACHINES,
        help="The GPU nodes are those of this preset. Default: the machine's.",
    )
    # Beside a network's options, this one takes the name. The other is --set network.topology.
    node.conflict_handler = "resolve"
    node.add_argument(
        "--topology",
        dest="gpu_topology",
        metavar="FILE",
        help="The GPUs are wired as in this output of nvidia-smi topo -m.",
    )
    node.add_argument(
        "--gpu-model",
        type=str.lower,
        choices=GPU_MODELS,
        help="The GPUs of --topology are of this model. Default: the oldest with enough NVLinks.",
    )
    parser.add_parameters("gpu_trainer", ["gpus", "devices"], "the node")
    add_hardware_options(parser)


def add_library_options(parser: Parser) -> None:
    parser.add_parameters(
        "gpu_collective_test", _LIBRARY_OPTIONS.split(), "the library", library=None
    )


def add_training_options(parser: Parser, element: str, **defaults: object) -> None:
    """The options that choose a neural network, and how ``element`` trains it."""
    model = parser.section("training").add_mutually_exclusive_group()
    model.add_argument(
        "--network",
        help="The model is alexnet, googlenet, vgg16, resnet50, resnet152 or resnet/X. "
        "Default: alexnet.",
    )
    model.add_argument(
        "--layers",
        metavar="FILE",
        help="The model is this table, with name, flop, activations and parameters.",
    )
    parser.add_parameters(element, _TRAINING_OPTIONS.split(), "training", **defaults)


def layers_from(options: argparse.Namespace) -> list[Layer]:
    if options.layers is not None:
        from orrery.gpu_node.layer_table import read_layers

        return read_layers(options.layers)
    options.network = options.network or "alexnet"
    return network_named(options.network)


def machine_from(options: Options, driver: str | None = None) -> Machine:
    """The machine that the options stand for, with its file read.

    Given the name of the workload, options are refused for hardware that the run leaves idle.
    """
    file = options.hardware or machine_file.load("dgx1")
    if options.gpu_topology is None:
        options.refuse("--topology", "gpu_model")
        if options.node:
            options.refuse("a run without --node", "preset")
            if any(file.parts.get(part) for part in machine_file.GPU_DEVICES):
                raise InputError(
                    f"--node would replace the GPU nodes that {file.name} changes; use one of them"
                )
        machine = machine_of(file.with_gpu_node(options.node) if options.node else file, False)
        machine = machine if options.node else with_warning_if_borrowed(machine, file)
    elif options.node:
        raise InputError("--node and --topology both give the wiring; use one of them")
    else:
        options.refuse(
            "a run without --topology", *(machine_file.declared("gpu_node").keys() - _OF_FAULTS)
        )
        machine = with_devices_of(file, _machine_in(options.gpu_topology, options.gpu_model))
    if driver not in (DRIVER, TRAINER, None):
        options.refuse("training", "slow_gpus")
    nodes = getattr(options, "nodes", 2 if driver == DRIVER else 1)
    if driver not in (DRIVER, None) and nodes == 1:
        options.refuse("a run on several nodes", "nic_gpus")
    if "library" in options and not options.library:
        usual = machine_file.declared("nccl")["library"]["default"]
        options.library = machine.nccl.get("library", usual)

    def uses(changed: Machine) -> set[str]:
        # Memory is made ample, since an option may be about to raise it.
        node = replace(node_type(changed, {}), gpu_memory_bytes=math.inf)
        given = params_from(options, str(driver))
        if driver == COLLECTIVES:
            return Collectives(node, given, nodes).plan.uses()
        if driver not in (DRIVER, TRAINER):
            return BENCHMARKS[str(driver)](node, given).plan.uses()
        if driver == TRAINER:
            return BENCHMARKS[driver](node, {**given, "layers": layers_from(options)}).plan.uses()
        return Training(network=layers_from(options), nodes=nodes, params=given).plan(node).uses()

    return with_hardware_options(machine, options, uses if driver else None)


def _machine_in(path: str, gpu_model: str | None) -> Machine:
    from orrery.gpu_node.topology import read_topology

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


def collective_jobs(options: Options, machine: Machine) -> list[Job]:
    """The benchmark of the options, as jobs on ``options.nodes`` nodes of a ``machine.Machine``."""
    file = options.hardware or machine_file.load("dgx1")
    node = node_type(machine, {**file.part("nccl"), **file.part("cuda")})
    return Collectives(node, params_from(options, COLLECTIVES), options.nodes).jobs()


def params_from(options: argparse.Namespace, element: str) -> dict[str, Any]:
    """The options that are set and belong to a workload, apart from its layers."""
    names = (name for name in params.declared(element) if name != "layers")
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}
