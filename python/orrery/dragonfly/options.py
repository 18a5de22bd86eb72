# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a Dragonfly, for configs and commands."""

import argparse
import re
from collections.abc import Iterable, Mapping
from typing import Any

from orrery import native
from orrery.config import Parser
from orrery.dragonfly.network import ELEMENTS, refuse_idle
from orrery.errors import InputError
from orrery.network.shapes import topology_of
from orrery.options import Options, machine_part, no_effect
from orrery.runs import Run

SECTIONS = {
    "topology": "topology shape arrangement rails",
    "routing": "routing via detour_within_group min_candidates vlb_candidates bias threshold "
    "weigh_by_hops notice_period",
    "traffic": "load message_size cycles warmup",
    "hardware": "cycle flit_size packet_size packet_header host_bandwidth "
    "local_bandwidth global_bandwidth host_latency local_latency global_latency router_latency "
    "nic_latency "
    "nic_message_rate nic_bandwidth nic_interleave congestion_control congestion_threshold speedup "
    "buffer global_buffer arbitration virtual_channels allow_deadlock class_shares "
    "class_arbitration",
    "faults": "failed_links failed_routers slow_links slow_routers random_failed_links "
    "random_failed_routers random_slow_links random_slow_routers random_links_among slowdown "
    "fault_seed",
}
#: These topologies have the routings of another.
_ROUTED_AS = {"dragonfly+": "fat-tree", "mesh": "torus"}


def add_options(parser: Parser, sections: Iterable[str] = SECTIONS, **defaults: object) -> None:
    """Add some or all of ``SECTIONS``. ``defaults`` replace those of the element."""
    parser.add_machine_options()
    for section in sections:
        if section == "traffic":
            add_pattern_option(parser, str(defaults.get("traffic", "uniform")))
        names = [n for n in SECTIONS[section].split() if n != "topology" or not parser.has(n)]
        parser.add_parameters("network", names, section, **defaults)
        if section == "topology":
            _add_wiring_options(parser)
        if section == "hardware":
            # A job on one node takes it too, so that a sweep over sizes can start there.
            parser.add_parameters("network", ["network_model"], section, **defaults)
            parser.section(section).add_argument(
                "--hosting",
                choices=["auto", *ELEMENTS],
                default=defaults.get("hosting", "auto"),
                help="One SST component holds this much of the network, which changes no result. "
                "Under auto it holds as much as it can, at most the share of one thread or rank. "
                "Default: %(default)s.",
            )


def add_pattern_option(parser: Parser, default: str) -> None:
    parser.section("traffic").add_argument(
        "--traffic",
        default=default,
        metavar="PATTERN",
        help="The nodes send by this pattern: uniform, permutation, "
        "shift:N, shift:random, adversarial[:GROUPS_AWAY], "
        f"hotspot[:NODES[:SHARE]] or matrix:FILE. Default: {default}.",
    )


def _add_wiring_options(parser: Parser) -> None:
    section = parser.section("topology")
    section.add_argument(
        "--wiring",
        metavar="FILE",
        help="This Aries link dump or edge list gives the wiring, in place of a shape.",
    )
    for name, meaning in (
        ("--groups", "Use only the first N groups of the wiring."),
        (
            "--nodes-per-router",
            "A router of the wiring has N nodes. Default: the file's, or 1.",
        ),
        ("--routers-per-group", "If an edge list names no groups, each has N routers."),
    ):
        section.add_argument(name, type=int, metavar="N", help=meaning)


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Network`` that the options stand for, with their files read."""
    given = vars(options)
    names = [*" ".join(SECTIONS.values()).split(), "network_model", "traffic", "hosting"]
    params: dict[str, Any] = machine_part(options, "network")
    params |= {name: given[name] for name in names if given.get(name) is not None}
    _drop_what_is_not_meant(options, params)
    layout = {name: given.get(name) for name in ("groups", "nodes_per_router", "routers_per_group")}
    if given.get("wiring"):
        from orrery.dragonfly.wiring import read_wiring

        params.pop("shape", None)
        if "shape" in getattr(options, "given", ()):
            raise InputError("--shape and --wiring both give the topology; use one of them")
        if isinstance(options, Options):
            options.refuse("a run without --wiring", "shape")
        options.shape = None
        params.update(read_wiring(options.wiring, **layout, topology=topology_of(params)))
    elif unused := [name for name, value in layout.items() if value is not None]:
        raise no_effect("--" + unused[0].replace("_", "-"), "--wiring")

    kind, _, path = str(params.get("traffic", "")).partition(":")
    if kind.lower() == "matrix" and path:
        from orrery.dragonfly.matrix import read_matrix

        bare = {**params, "traffic": None, "hosting": None, "seed": given.get("seed")}
        nodes = sum(native.call("network.topology", bare)["nodes"])
        params.update(traffic="matrix", traffic_matrix=read_matrix(path, nodes))
    return params


def _drop_what_is_not_meant(options: argparse.Namespace, params: dict[str, Any]) -> None:
    """A config's default shape and routing do not carry over to a topology that the user chose."""
    hardware = getattr(options, "hardware", None)
    chosen = {*getattr(options, "given", ()), *(hardware.part("network") if hardware else ())}
    own = hardware.part("network") if hardware else {}
    is_replaced = {"shape", "wiring"} & {*getattr(options, "given", ())}
    is_inherited = own.get("shape", "auto") != "auto" and not is_replaced
    if is_inherited and topology_of(own) != topology_of(params):
        raise InputError(
            f"--topology is {topology_of(params)}, but the machine's shape is of a "
            f"{topology_of(own)}; give --shape too, which may be auto"
        )
    old, new = (_ROUTED_AS.get(topology_of(p), topology_of(p)) for p in (own, params))
    if old != new and "routing" in own and params["routing"] == own["routing"]:
        raise InputError(
            f"--topology is {topology_of(params)}, but the machine's routing, {own['routing']}, is "
            f"of a {topology_of(own)}; give --routing too"
        )
    if topology_of(params) == "dragonfly":
        unmeant = {"topology", "rails"} - chosen
    else:
        is_automatic = params.get("shape") == "auto"
        usual = {"routing"} if is_automatic else {"routing", "shape"}
        unmeant = usual - chosen if "topology" in chosen else set()
        vars(options).update(dict.fromkeys(unmeant & vars(options).keys()))
    for name in unmeant:
        params.pop(name, None)


def refuse_unused(options: Options, params: Mapping[str, Any]) -> None:
    """For a command that builds no system: refuse the typed options that have no effect."""
    idle = native.call("network.topology", {**params, "seed": options.seed}, options.given)["idle"]
    refuse_idle(options, idle, params)


def is_random(params: Mapping[str, Any]) -> bool:
    """Whether the seed changes the flows or the faults."""
    draws = [str(value) for name, value in params.items() if re.match("random_(failed|slow)", name)]
    draws_faults = "fault_seed" not in params and any(re.search("[1-9]", text) for text in draws)
    return draws_faults or str(params["traffic"]).lower() in ("permutation", "shift:random")


def params_of(run: Run) -> dict[str, Any]:
    """The parameters of the network in a finished run, with its seed."""
    params = run.element_params(*ELEMENTS)
    if params is None:
        raise InputError(f"the run in {run.folder} has no network")
    for name in ("index", "partitions", "expected_sends"):
        params.pop(name, None)
    return params
