# SPDX-License-Identifier: BSD-3-Clause
"""Store a GOAL schedule as a trace, to replay it many times."""

from collections.abc import Sequence
from pathlib import Path

from orrery.config import Parser
from orrery.workload.graphs.goal import import_goal


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery import-goal", description=__doc__)
    parser.add_argument(
        "schedule",
        type=Path,
        metavar="FILE",
        help="This is the schedule as text. It may be gzipped.",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="Store the trace in this new folder."
    )
    parser.add_argument(
        "--sends-wait",
        action="store_true",
        help="A send waits for the calcs that got its cpu before it was ready, as in LogGOPSim. "
        "By default it waits only for what it requires.",
    )
    options = parser.parse_args(arguments)
    trace = import_goal(options.schedule, options.out, options.sends_wait)
    print(trace.summary(options.out))
