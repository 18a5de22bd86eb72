# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of a config that runs MPI jobs, and the network that it defaults to."""

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

from orrery import dragonfly, native
from orrery.config import Parser
from orrery.dragonfly.options import SECTIONS
from orrery.errors import InputError
from orrery.options import Options
from orrery.workload.jobs import BUS_LATENCY
from orrery.workload.placement import nodes_needed
from orrery.workload.trace import Trace

#: Cray's Aries, as in Edison. The figures are those of Alverson et al., "Cray XC Series Network",
#: as the configurations of LANL's Performance Prediction Toolkit quote them.
ARIES = {
    "packet_size": "2KiB",  # Aries has 64 B. Larger packets cost less to simulate.
    "host_bandwidth": "10.2GB/s",  # 64 B in five cycles of 800 MHz.
    "local_bandwidth": "5.25GB/s",
    "global_bandwidth": "4.7GB/s",
    "router_latency": "80ns",  # With a local link, the 100 ns of a hop.
    "local_latency": "20ns",
    "host_latency": "20ns",
    "global_latency": "100ns",  # 20 m of fibre.
    "nic_latency": "300ns",  # With the bus and the overheads, set to give 1.3 us for 8 bytes.
}

_LIBRARY = (
    "eager_limit mpi_header send_queue send_overhead receive_overhead copy_latency copy_bandwidth "
    "reduce_bandwidth compute_scale long_block"
)
_EDISON_NODES = 5760
_MOST_NODES = 10**9


def _parameters() -> list[str]:
    declared = native.declared_params("mpi_nodes")
    return [*_LIBRARY.split(), *(name for name in declared if name.endswith("_algorithm"))]


def add_options(parser: Parser) -> None:
    """Those of the jobs, and of their network."""
    section = parser.section("MPI")
    section.add_argument(
        "--placement",
        default="linear",
        metavar="linear|random|file:PATH",
        help="A line of the file is a node, or a rank and its node. Default: linear.",
    )
    section.add_argument(
        "--ranks-per-node",
        type=int,
        default=1,
        metavar="N",
        help="For a linear or a random placement. Default: 1.",
    )
    section.add_argument(
        "--bus-latency",
        default=BUS_LATENCY,
        metavar="TIME",
        help=f"Between a processor and its NIC. Default: {BUS_LATENCY}.",
    )
    parser.add_parameters("mpi_nodes", _parameters(), "MPI")
    parser.section("topology").description = "The shape auto is the smallest that fits the jobs."
    dragonfly.add_options(
        parser, ("topology", "routing", "hardware", "faults"), shape="auto", **ARIES
    )


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Workload`` that the options stand for."""
    names = ["placement", "ranks_per_node", "bus_latency", *_parameters()]
    return {name: getattr(options, name) for name in names}


def network_params(options: argparse.Namespace, jobs: Sequence[Trace]) -> dict[str, Any]:
    """The arguments for a ``dragonfly.Network`` that will carry these jobs."""
    nodes = nodes_needed(jobs, options.placement, options.ranks_per_node)
    if nodes == 1 and isinstance(options, Options):
        for section in ("routing", "hardware", "faults"):
            options.refuse("a job on several nodes", *SECTIONS[section].split())
    if options.shape == "auto" and not options.wiring:
        options.shape = shape_for(nodes)
    return {**dragonfly.params_from(options), "traffic": "none"}


def shape_for(nodes: int) -> str:
    """The smallest balanced Dragonfly with that many nodes; from 2,551 to 5,760, Edison."""
    if nodes > _MOST_NODES:
        raise InputError(f"the jobs need a network of {nodes} nodes, but it can have at most 10^9")
    p = next(p for p in itertools.count(2) if 2 * p * p * (2 * p * p + 1) >= nodes)
    return "edison" if p > 5 and nodes <= _EDISON_NODES else f"{p},{2 * p},{p},{2 * p * p + 1}"
