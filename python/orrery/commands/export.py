# SPDX-License-Identifier: BSD-3-Clause
"""Print a run's metrics, or one of its tables, as CSV, or its schedule as SWF."""

from collections.abc import Sequence

from orrery.batch import swf
from orrery.config import Parser
from orrery.errors import InputError
from orrery.runs import Run
from orrery.textfiles import csv_text


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery export", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="The results are read from this run directory.")
    parser.add_argument(
        "table",
        metavar="TABLE",
        nargs="?",
        help="This table of the run is printed. Default: its metrics.",
    )
    parser.add_argument(
        "--swf",
        action="store_true",
        help="The simulated schedule of a log of jobs is printed, in the Standard Workload Format.",
    )
    options = parser.parse_args(arguments)
    run = Run(options.run)
    if options.swf:
        if options.table:
            raise InputError("--swf prints the schedule, and takes no table")
        print(*swf.lines_of(run), sep="\n")
    elif options.table in (None, "metrics"):
        print(csv_text([("metric", "value"), *run.metrics.items()]), end="")
    elif options.table in run.tables:
        table = run.tables[options.table]
        print(csv_text([table.keys(), *zip(*table.values(), strict=True)]), end="")
    else:
        known = ", ".join(["metrics", *run.tables])
        raise InputError(f"{run.folder} has no table '{options.table}'; choose from {known}")
