# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a config that builds a machine."""

import argparse
from collections.abc import Iterable
from typing import Any

from orrery import dragonfly, genz_monitor, machine_file
from orrery.batch.failure_options import failures_from
from orrery.batch.job import KINDS
from orrery.config import Parser
from orrery.knl_memory.kernels import NODE_MODELS
from orrery.knl_memory.presets import PARTS
from orrery.machine.presets import Preset, as_file
from orrery.options import Options

SECTIONS = ("knl", "storage", "monitor")

_KNL = ("memory", "cluster", "place", "window")
_STORAGE = ("policy", "burst_buffer")
_WRITES = ("write_size", "writes_in_flight")


def add_options(
    parser: Parser,
    preset: str | Preset = "cori",
    sections: Iterable[str] = SECTIONS,
    **defaults: Any,
) -> None:
    """Add the options of the machine, of its network, and of some or all of ``SECTIONS``.

    ``defaults`` replace the preset's.
    """
    parser.add_machine_options(as_file(preset))
    parser.set_defaults(preset=preset)
    usual = {"node_model": "detailed"}

    def add(section: str, name: str, meaning: str, unset: object = "", **settings: Any) -> None:
        default = (usual | defaults).get(name)
        parser.section(section).add_argument(
            "--" + name.replace("_", "-"),
            default=default,
            help=f"{meaning} Default: {unset if default is None else default}.",
            **settings,
        )

    parser.bind("placement", "batch", "placement", "placement" in defaults)
    add(
        "machine",
        "placement",
        machine_file.declared("batch")["placement"]["help"],
        "the machine's",
        metavar="RULE",
    )
    for kind in KINDS:
        add(
            "machine",
            f"{kind}_nodes",
            f"The machine has this many {KINDS[kind]} nodes.",
            "enough for the jobs",
            type=int,
            metavar="N",
        )
    if "knl" in sections:
        meaning = "Each kernel runs on its node's memory model, or is timed once before the run."
        add("KNL nodes", "node_model", meaning, choices=NODE_MODELS)
        part = parser.bind("part", "knl", "part", "part" in defaults)
        add("KNL nodes", "part", "The nodes have this processor.", part, choices=list(PARTS))
        parser.add_parameters("knl_processors", _KNL, "KNL nodes", **defaults)
    if "storage" in sections:
        each = "the machine's, or else what its I/O nodes give"
        parser.bind("storage_bandwidth", "storage", "bandwidth", "storage_bandwidth" in defaults)
        meaning = "The file system has this bandwidth."
        add("storage", "storage_bandwidth", meaning, each, metavar="RATE")
        parser.add_parameters("io_scheduler", _STORAGE, "storage", **{"policy": "none", **defaults})
        parser.add_parameters("node", _WRITES, "storage", **defaults)
    if "monitor" in sections:
        genz_monitor.add_options(parser, **defaults)
    parser.section("topology").description = "The shape auto is the smallest that fits the nodes."
    network = [section for section in dragonfly.options.SECTIONS if section != "traffic"]
    dragonfly.add_options(parser, network, **{"shape": "auto", **defaults})


def refuse_options(options: Options, needs: str) -> None:
    """Refuse the typed options of the layout and the network, for a run that builds neither."""
    of_network = " ".join([*dragonfly.options.SECTIONS.values(), "wiring hosting"]).split()
    names = ["placement", *(f"{kind}_nodes" for kind in KINDS), *of_network]
    options.refuse(needs, *options.given.intersection(names))


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Machine`` that the options stand for."""
    given = vars(options)

    def some(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    return {
        "preset": getattr(options, "hardware", None) or given["preset"],
        **some("placement", "cpu_nodes", "knl_nodes", "gpu_nodes", "io_nodes", "node_model"),
        "network": dragonfly.params_from(options),
        "knl": some("part", *_KNL),
        "storage": {**some(*_STORAGE), "bandwidth": given.get("storage_bandwidth")},
        "mpi": some(*_WRITES),
        "monitor": genz_monitor.params_from(options) if "sample_one_in" in given else None,
        **({"failures": failures_from(options)} if "outage_parts" in given else {}),
    }
