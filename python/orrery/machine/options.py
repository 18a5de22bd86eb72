# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a config that builds a machine."""

import argparse
from collections.abc import Iterable
from typing import Any

from orrery import dragonfly, genz_monitor
from orrery.config import Parser
from orrery.knl_memory.presets import PARTS
from orrery.machine.machine import NODE_MODELS
from orrery.machine.presets import Preset, preset_named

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
    """Those of the machine, its network, and some or all of ``SECTIONS``.

    ``defaults`` replace the preset's.
    """
    chosen = preset_named(preset)
    usual = {"shape": "auto", "placement": "linear", "node_model": "detailed", "policy": "none"}
    defaults = {**usual, "part": "7250", **chosen.network, **chosen.knl, **defaults}
    parser.set_defaults(preset=preset)

    def add(section: str, name: str, meaning: str, unset: str = "", **settings: Any) -> None:
        parser.section(section).add_argument(
            "--" + name.replace("_", "-"),
            default=defaults.get(name),
            help=f"{meaning} Default: {defaults.get(name, unset)}.".lstrip(),
            **settings,
        )

    add("machine", "placement", "Linear is contiguous.", metavar="linear|random")
    for kind in ("knl", "gpu", "io"):
        add("machine", f"{kind}_nodes", "", "enough for the jobs", type=int, metavar="N")
    if "knl" in sections:
        meaning = "Whether each kernel runs on its node's memory model, or is timed once before."
        add("KNL nodes", "node_model", meaning, choices=NODE_MODELS)
        add("KNL nodes", "part", "", choices=list(PARTS))
        parser.add_parameters("machine_knl", _KNL, "KNL nodes", **defaults)
    if "storage" in sections:
        each = f"{chosen.storage_per_io_node / 1e9:g}GB/s for each I/O node"
        add("storage", "storage_bandwidth", "Of the file system.", each, metavar="RATE")
        parser.add_parameters("io_scheduler", _STORAGE, "storage", **defaults)
        parser.add_parameters("mpi_nodes", _WRITES, "storage", **defaults)
    if "monitor" in sections:
        genz_monitor.add_options(parser, **defaults)
    parser.section("topology").description = "The shape auto is the smallest that fits the nodes."
    network = [section for section in dragonfly.options.SECTIONS if section != "traffic"]
    dragonfly.add_options(parser, network, **defaults)


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Machine`` that the options stand for."""
    given = vars(options)

    def some(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if name in given}

    return {
        **some("preset", "placement", "knl_nodes", "gpu_nodes", "io_nodes", "node_model"),
        "network": dragonfly.params_from(options),
        "knl": some("part", *_KNL),
        "storage": {**some(*_STORAGE), "bandwidth": given.get("storage_bandwidth")},
        "mpi": some(*_WRITES),
        "monitor": genz_monitor.params_from(options) if "sample_one_in" in given else None,
    }
