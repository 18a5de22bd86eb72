# SPDX-License-Identifier: BSD-3-Clause
"""Make a periodic I/O schedule without simulating it, or write out the one of a run.

Each SOURCE is a set of jobs that run together, or the directory of a run of periodic_io.
"""

from collections.abc import Sequence
from pathlib import Path

from orrery import io_scheduler
from orrery.config import Parser
from orrery.errors import InputError
from orrery.io_scheduler import options as io_options
from orrery.io_scheduler import schedules
from orrery.io_scheduler.auto_policy import AUTO
from orrery.runs import Run, require_empty, whole_folder
from orrery.textfiles import csv_text

_COLUMNS = ("sys_efficiency", "dilation", "upper_bound", "period")


def _write_run(run: Run, out: Path | None) -> Path:
    if not out:
        return schedules.write_run(run)
    with whole_folder(out) as folder:
        schedules.write_run(run, folder)
    return out


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery schedule", description=__doc__)
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=io_options.SOURCES_HELP)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="Write a file for each job. It takes one SOURCE."
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1,
        metavar="N",
        help="The SOURCE random draws with this seed. Default: 1.",
    )
    io_options.add_scale_option(parser)
    io_options.add_options(parser, ["platform", "policy"], policy="persched")
    options = parser.parse(arguments)
    out, sources = options.out, options.sources
    if out and len(sources) > 1:
        raise InputError(f"--out takes one SOURCE, but there are {len(sources)}")
    if out:
        require_empty(out)
    if len(sources) == 1 and Path(sources[0]).is_dir():
        planning = sorted(options.given - {"sources", "out"})
        options.refuse("a set of jobs as its SOURCE, since a run has its schedule", *planning)
        print("Schedules:", _write_run(Run(sources[0]), out))
        return

    if "random" not in sources:
        options.refuse("random as a SOURCE", "seed")
    if options.policy.lower() == AUTO:
        raise InputError("policy auto need not make a schedule; use persched or best")
    sets = [io_scheduler.jobs_from(options, [source]) for source in sources]
    plans = io_scheduler.plan(
        sets, tables=bool(out), given=options.given, **io_scheduler.params_from(options)
    )
    if out:
        with whole_folder(out) as folder:
            schedules.write_plan(plans[0], [job.name for job in sets[0]], folder)
    rows = [
        [source, *(plan[column] for column in _COLUMNS)]
        for source, plan in zip(sources, plans, strict=True)
    ]
    print(csv_text([("source", *_COLUMNS[:-1], "period_s"), *rows]), end="")
