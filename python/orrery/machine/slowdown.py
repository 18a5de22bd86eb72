# SPDX-License-Identifier: BSD-3-Clause
"""Compares the run time of jobs with their time on an idle machine."""

from collections.abc import Sequence

from orrery.batch.results import JOBS_WITH_METRICS
from orrery.params import WORKLOADS, Declaration
from orrery.summary import Summary

NAME = "also_alone"
#: The flow model finds rates to this share, and any job's flows may move the instants at which it
#: does. So a job's time can change by less than this, either way, with no link in common.
FLOW_TOLERANCE = 0.01

WORKLOADS[NAME] = Declaration(
    "A job with this field also runs on the same nodes of an idle machine. The table 'jobs' then "
    "has two more columns, which hold 0 for other jobs and for one that was killed.",
    list,
    [
        ("jobN_alone_s", "s", "Job N ran this long on the idle machine."),
        ("jobN_slowdown", "", "This is the run time of job N over its time alone."),
        (
            "jobN_is_as_alone",
            "",
            "It is 1 if the two times of job N differ by less than the flow model resolves, which "
            f"is {FLOW_TOLERANCE:.0%}. Under the packet model it is 0.",
        ),
    ],
)


def headline(start: str, row: str) -> str:
    """Ends a job's line with its time alone. The recorder prints one of the three versions."""
    ended = f"{{unless {row}_killed}}"
    return (
        f"{{if {row}_killed}}{start}\n"
        f"{ended}{{unless {row}_is_as_alone}}{start}, against {{{row}_alone_s}} s alone\n"
        f"{ended}{{if {row}_is_as_alone}}{start}, within {FLOW_TOLERANCE:.0%} of its time alone"
    )


def add_slowdowns(summary: Summary, rows: Sequence[int], times_s: Sequence[float]) -> None:
    runtimes = summary.measured_tables["jobs"]["runtime_s"]
    columns = summary.tables.setdefault("jobs", {})
    for row, alone in zip(rows, times_s, strict=True):
        if summary.measured_tables["jobs"]["killed"][row]:  # Its run time is only its limit.
            continue
        slowdown = runtimes[row] / alone if alone else 1
        figures = {"alone_s": alone, "slowdown": slowdown}
        for name, value in figures.items():
            columns.setdefault(name, [0] * len(runtimes))[row] = value
        if len(runtimes) <= JOBS_WITH_METRICS:
            is_close = abs(slowdown - 1) < FLOW_TOLERANCE
            figures["is_as_alone"] = int(is_close and "flows" in summary.measured)
            summary.metrics |= {f"job{row}_{name}": value for name, value in figures.items()}
