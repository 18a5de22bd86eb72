# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a node, for configs and commands."""

import argparse
from collections.abc import Container
from typing import Any

from orrery import native
from orrery.config import Parser
from orrery.errors import InputError
from orrery.knl_memory.hardware import ELEMENT, USUAL_PART
from orrery.knl_memory.presets import PARTS

#: Every other parameter is hardware.
SECTIONS = {
    "modes": "memory cache_share cluster clusters",
    "kernel": "kernel footprint streaming_stores arrays flops trace block peak_share overlap "
    "window warm",
    "threads and pages": "threads affinity cpu_node place place_arrays bind_node pages page_size "
    "unsorted_runs unsorted_share page_spread",
}


def add_options(parser: Parser, without: Container[str] = ()) -> None:
    """No option has a default here, so that a part or an lstopo file can give it one."""
    parser.add_machine_options()
    parser.bind("part", "knl", "part")
    machine = parser.section("machine")
    machine.add_argument(
        "--part",
        choices=list(PARTS),
        help="The node has this processor. Default: the one that --lstopo names, or else "
        f"{USUAL_PART}.",
    )
    machine.add_argument(
        "--lstopo",
        metavar="FILE",
        help="Take cores, caches, NUMA nodes and modes from the output of `lstopo FILE.xml`.",
    )
    declared = native.declared_params(ELEMENT)
    sections = {name: title for title, names in SECTIONS.items() for name in names.split()}
    for name in [*sections, *(name for name in declared if name not in [*sections, "seed"])]:
        if name not in without:
            title = sections.get(name, "hardware (the defaults are those of the 7250)")
            parser.add_parameters(ELEMENT, [name], title)
            parser.set_defaults(**{name: None})


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Node`` that the options stand for."""
    given = vars(options)
    if given.get("machine") and not options.hardware.has("knl"):
        raise InputError(f"{options.hardware.title} has no KNL nodes; give it a table [knl]")
    names = [name for name in native.declared_params(ELEMENT) if name != "seed"]
    params = {name: given[name] for name in names if given.get(name) is not None}
    for kernel in ("arrays", "trace"):
        if kernel in params:
            params.setdefault("kernel", kernel)
    return {"part": options.part, "lstopo": options.lstopo, **params}
