# SPDX-License-Identifier: BSD-3-Clause
"""Estimate each job's I/O period from its Darshan log.

The output is a table of jobs that `orrery run periodic_io --apps` reads. A log with too little
data, or with no compute, is named on standard error, and gets no row.
"""

import sys
from collections.abc import Sequence

from orrery.config import Parser
from orrery.io_scheduler import darshan_jobs
from orrery.textfiles import csv_text

_HEADINGS = (
    "name",
    "compute_s",
    "volume_gb",
    "processors",
    "periodic",
    "confidence",
    "period_s",
    "log",
)


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery darshan", description=__doc__)
    parser.add_argument("logs", metavar="LOG", nargs="+", help="Each Darshan log is one job.")
    rows: list[Sequence[object]] = [_HEADINGS]
    for log in parser.parse_args(arguments).logs:
        found = darshan_jobs.examine(log)
        print(f"{log}: {darshan_jobs.summary(found)}", file=sys.stderr)
        if darshan_jobs.is_job(found):
            found.update(
                volume_gb=found["volume_bytes"] / 1e9,
                periodic="yes" if found["verdict"] == darshan_jobs.PERIODIC else "no",
                log=log,
            )
            rows.append([found[heading] for heading in _HEADINGS])
    print(csv_text(rows), end="")
