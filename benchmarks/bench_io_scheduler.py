# SPDX-License-Identifier: BSD-3-Clause
"""PerSched's speed beside the authors' program, and on 100 applications.

Every program runs on one core, and is timed as a whole process.
"""

import argparse
import functools
import random
import tempfile
from pathlib import Path

from measure import measure
from table import Peer, Speed, Table, of_config

from orrery import native

ORRERY = native.LIBRARY_DIR.parents[1] / "bin/orrery"
# The authors' program reads these from the folder "sets" where it runs.
RANDOM_SETS = range(11, 111)
AUTHORS = "the PerSched authors' program"


def on_their_sets(program: Path, *command: str | Path) -> Speed:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "sets").symlink_to(program.parent / "sets")
        return Speed(measure(command, cwd=folder), len(RANDOM_SETS))


def hundred_jobs(policy: str, most_gb: float) -> Speed:
    """Equal shares of Intrepid, with the paper's range of compute times."""
    draw = random.Random(1).uniform
    with tempfile.NamedTemporaryFile("w") as jobs:
        jobs.writelines(f"{draw(2, 7500)} {draw(100, most_gb)} 409\n" for _ in range(100))
        jobs.flush()
        command = [str(ORRERY), "schedule", jobs.name, "--platform=intrepid", f"--policy={policy}"]
        return Speed(measure(command), 1)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--authors", type=Path, metavar="PROGRAM", help="PerSched's `simu`, beside its sets."
    )


def add_rows(table: Table, options: argparse.Namespace) -> None:
    years = of_config(
        "periodic_io", "io_instances", duration="5years", policy="persched", compare="off"
    )
    table.add("I/O, five years of set 3", "instances", years)
    if not options.authors:
        table.leave_out(AUTHORS)
        return
    program = options.authors.resolve()
    sets = [f"sets/set{number}" for number in RANDOM_SETS]
    ours = on_their_sets(program, ORRERY, "schedule", "--scale=64", *sets)
    peer = Peer(AUTHORS, functools.partial(on_their_sets, program, program))
    table.compare("I/O, the authors' random sets", "schedules", "`orrery schedule`", ours, peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    with Table() as table:
        add_rows(table, options)
        for most_gb in (35_000, 3_500):
            for policy in ("persched", "best"):
                work = f"I/O, 100 jobs of up to {most_gb:,} GB"
                table.compare(work, "schedule", f"`{policy}`", hundred_jobs(policy, most_gb), None)


if __name__ == "__main__":
    main()
