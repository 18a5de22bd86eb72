# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of failures during a run."""

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING

from orrery import params
from orrery.batch.failures import OF_LAWS, OF_RESENDS, OF_RESTARTS, Failures
from orrery.batch.outages import PARTS_OF_NETWORK, PARTS_OF_NODES, Outage
from orrery.config import Parser
from orrery.errors import InputError
from orrery.options import no_effect

if TYPE_CHECKING:
    from orrery.batch.failure_log import FailureLog

_SECTION = "failures during the run"
_OF_NETWORK = ("link_mtbf", "router_mtbf", *OF_RESENDS)
_OF_NODES = ("node_mtbf", "gpu_mtbf", *OF_RESTARTS, "checkpoint_interval")


def add_log_options(parser: Parser, section: str = _SECTION) -> None:
    add = parser.section(section).add_argument
    add("--failure-log", metavar="FILE", help="Nodes fail as in this log.")
    add("--log-system", metavar="NAME", help="Read this system's rows from the log of failures.")
    add(
        "--log-nodes",
        type=int,
        metavar="N",
        help="The log of failures covers this many nodes, including those that never failed. "
        "Default: what the log says, or else as many as the run has.",
    )


def log_from(options: argparse.Namespace) -> "FailureLog | None":
    given = vars(options)
    if given.get("failure_log"):
        from orrery.batch.failure_log import read_failures

        return read_failures(options.failure_log, options.log_system)
    for name in ("log_system", "log_nodes"):
        if given.get(name) is not None:
            raise no_effect("--" + name.replace("_", "-"), "--failure-log")
    return None


def add_options(parser: Parser, network: bool = True, nodes: bool = True) -> None:
    """Add the outages of the network, of nodes, or of both. Only with both can jobs have spares."""
    parts = PARTS_OF_NODES * nodes + PARTS_OF_NETWORK * network
    parser.set_defaults(outage_parts=" ".join(parts))
    add = parser.section(_SECTION).add_argument
    add(
        "--outage",
        action="append",
        metavar="PART,NAME,START[,DURATION[,SLOWDOWN]]",
        help=f"A part ({', '.join(parts)}) is down, or that many times slower, as in "
        f"{'link,0-1,2ms,5ms' if network else 'node,7,2h,1d'}. The option may recur.",
    )
    add(
        "--outages",
        metavar="FILE",
        help="Read outages from a table with the columns part, name, start, duration and slowdown.",
    )
    for element, names in (
        ("network", _OF_NETWORK * network),
        ("batch", _OF_NODES * nodes + OF_LAWS),
    ):
        for name in names:
            param = params.declared(element)[name]
            default = f" Default: {param['default']}." if param["default"] else ""
            add(
                "--" + name.replace("_", "-"),
                metavar={"integer": "N", "number": "X"}.get(param["kind"], "TIME"),
                help=param["help"].replace("node_mtbf or gpu_mtbf", "the MTBF of a part") + default,
            )
    if nodes:
        add_log_options(parser)
    if nodes and network:
        add("--spares", type=int, metavar="N", help="Each program holds this many spare nodes.")
        sliding = next(
            f for f in params.declared("batch")["jobs"]["fields"] if f["name"] == "sliding"
        )
        add(
            "--sliding",
            type=str.lower,
            choices=sliding["choices"],
            help=f"{sliding['help']} Default: 0d.",
        )


def _outages_from(options: argparse.Namespace) -> list[Outage]:
    from orrery.batch.outage_table import outage_from, read_outages

    typed = [outage_from(text) for text in options.outage or ()]
    return typed + (read_outages(options.outages) if options.outages else [])


def failures_from(options: argparse.Namespace) -> Failures:
    """For a config without these options, nothing fails."""
    given = vars(options)
    parts: Collection[str] = given.get("outage_parts", "").split()
    if not parts:
        return Failures()
    outages = _outages_from(options) if options.outage or options.outages else []
    for outage in outages:
        if outage.part not in parts:
            raise InputError(
                f"an outage is of a {outage.part}, but this config takes {' or '.join(parts)}"
            )
    names = (*_OF_NETWORK, *_OF_NODES, *OF_LAWS, "log_nodes", "spares", "sliding")
    values = {name: given[name] for name in names if given.get(name) is not None}
    return Failures(outages=outages, log=log_from(options), **values)
