# SPDX-License-Identifier: BSD-3-Clause
"""The batch scheduler's part of the report: the waits, the use over time, and the log's own."""

from collections.abc import Sequence
from typing import Any

from orrery.batch import change
from orrery.batch.results import TIME_PARTS, job_rows
from orrery.report.page import COLOURS, Page, label
from orrery.runs import Run, records
from orrery.textfiles import counted, readable
from orrery.units import readable_time

ORDER = -5

_MOST_BARS = 25
_MOST_ROWS = 500
_MOST_POINTS = 5000
_GROUPS = {"cores": "size", "user": "user", "account": "account", "partition": "partition"}
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_LOGGED = {"color": COLOURS[-1]}


def _unit_for(seconds: float) -> tuple[str, float]:
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if "batch" not in run.facts:
        return
    facts, metrics = run.facts["batch"], run.metrics
    ran = metrics["jobs_completed"]
    if change.NAME in run.results["elements"]:
        _add_change(page, run)
    page.heading("The queue")
    page.tiles(
        {
            "job ran" if ran == 1 else "jobs ran": f"{ran:,}",
            "mean wait": readable_time(metrics["mean_wait_s"]),
            "mean bounded slowdown": readable(metrics["mean_bounded_slowdown"]),
            "makespan": readable_time(metrics["makespan_s"]),
            "of the cores held": f"{metrics['utilization']:.0%}",
        }
    )
    page.text(
        f"The jobs of {facts['log']} ran on {counted(facts['nodes'], 'node')} with "
        f"{counted(facts['cores'], 'core')} in all, under the policy {facts['policy']}. The "
        f"scheduler backfilled {counted(int(metrics['jobs_backfilled']), 'job')}, and killed "
        f"{metrics['jobs_killed']:,} at the time limit."
    )
    _add_series(page, run)
    if metrics["jobs_with_logged_wait"]:
        _add_logged_waits(page, run)
    for by, title in _GROUPS.items():
        rows = [row for row in records(run.tables.get("waits", {})) if row["by"] == by]
        if len(rows) > 1:
            _add_group(page, title, rows)
    _add_programs(page, run)
    if refused := records(run.tables.get("refused_jobs", {})):
        page.heading("Jobs that can never run")
        cells = [(row["line"], row["name"], row["reason"]) for row in refused]
        _add_table(page, ("Line", "Job", "Because"), cells, "refused_jobs")


def _add_table(
    page: Page, headings: Sequence[str], rows: Sequence[Sequence[object]], name: str
) -> None:
    shown = (
        f"the first {_MOST_ROWS} rows of the table {name}"
        if len(rows) > _MOST_ROWS
        else "the table"
    )
    page.table(headings, rows[:_MOST_ROWS], folded=f"Show {shown}" * (len(rows) > 10))


def _add_change(page: Page, run: Run) -> None:
    metrics = run.metrics
    more_s = metrics["mean_wait_s"] - metrics["baseline_mean_wait_s"]
    page.heading("The change")
    page.tiles(
        {
            "mean wait before": readable_time(metrics["baseline_mean_wait_s"]),
            "mean wait with the change": readable_time(metrics["mean_wait_s"]),
            "change of the mean wait": "+" * (more_s > 0) + readable_time(more_s),
            "change of the makespan": f"{metrics['makespan_change']:+z.1%}",
        }
    )
    users = sorted(records(run.tables.get("wait_changes", {})), key=lambda row: -row["jobs"])
    rows = [(row["user"], row["jobs"], row["mean_s"] / 60) for row in users]
    _add_table(page, ("User", "Jobs", "Change of the mean wait, minutes"), rows, "wait_changes")


def _add_series(page: Page, run: Run) -> None:
    if not (table := run.tables.get("queue")):
        return
    unit, size = _unit_for(run.metrics["makespan_s"] / 2)
    times = [(time - table["time_s"][0]) / size for time in table["time_s"]]
    for column, title, scale in (
        ("utilization", "cores held, %", 100),
        ("queued_jobs", "jobs that wait", 1),
    ):
        lines = [("simulated", column, {"color": COLOURS[0]})]
        if run.metrics["jobs_with_logged_wait"]:
            lines.append(("in the log", f"logged_{column}", _LOGGED))
        page.figure(
            [
                {
                    "type": "scatter",
                    "name": name,
                    "x": times,
                    "y": [scale * y for y in table[own]],
                    "line": line,
                }
                for name, own, line in reversed(lines)
            ],
            f"{unit} from the first submission",
            title,
            height=280,
            yaxis={"rangemode": "tozero"},
        )


def _add_logged_waits(page: Page, run: Run) -> None:
    metrics, jobs = run.metrics, run.tables["jobs"]
    page.heading("Simulated against logged waits")
    bias = metrics["start_error_mean_s"]
    page.text(
        f"The log has a mean wait of {readable_time(metrics['logged_mean_wait_s'])}. Here a job "
        f"starts {readable_time(abs(bias))} {'later' if bias > 0 else 'sooner'} on average, with a "
        f"standard deviation of {readable_time(metrics['start_error_sd_s'])}."
    )
    points = [
        p
        for p in zip(jobs["logged_wait_s"], jobs["wait_s"], jobs["name"], strict=True)
        if None not in p
    ]
    step = -(-len(points) // _MOST_POINTS)
    logged, ours, names = zip(*points[::step], strict=True)
    longest = max(*logged, *ours)
    unit, size = _unit_for(longest)
    ends = [0, longest / size]
    page.figure(
        [
            {
                "type": "scatter",
                "mode": "lines",
                "name": "equal",
                "x": ends,
                "y": ends,
                "line": _LOGGED,
            },
            {
                "type": "scatter",
                "mode": "markers",
                "name": "a job" if step == 1 else f"one job in {step}",
                "x": [wait / size for wait in logged],
                "y": [wait / size for wait in ours],
                "text": list(map(label, names)),
                "marker": {"color": COLOURS[0], "size": 4, "opacity": 0.6},
            },
        ],
        f"logged wait, {unit}",
        f"simulated wait, {unit}",
    )


def _add_group(page: Page, title: str, rows: list[dict[str, Any]]) -> None:
    page.heading(f"Waits by {title}")
    if title != "size":
        rows = sorted(rows, key=lambda row: -row["core_hours"])
    drawn = rows if title == "size" else rows[:_MOST_BARS]
    unit, size = _unit_for(max(row["mean_wait_s"] for row in drawn))

    def scaled(seconds: float | None) -> float | None:
        return seconds and seconds / size

    bars = (
        ("simulated", "mean_wait_s", {"color": COLOURS[0]}),
        ("in the log", "logged_mean_wait_s", _LOGGED),
    )
    page.figure(
        [
            {
                "type": "bar",
                "name": name,
                "x": [label(row["name"] or "none") for row in drawn],
                "y": [scaled(row[column]) for row in drawn],
                "marker": marker,
            }
            for name, column, marker in bars
            if any(row[column] is not None for row in drawn)
        ],
        "cores of a job" if title == "size" else f"{title}, by falling core hours",
        f"mean wait, {unit}",
        height=300,
        xaxis={"type": "category"},
    )
    waits = {
        "Mean wait": "mean_wait_s",
        "Longest": "longest_wait_s",
        "Mean in the log": "logged_mean_wait_s",
    }
    first = "Cores" if title == "size" else title.title()
    headings = (
        first,
        "Jobs",
        "Core hours",
        *(f"{name}, {unit}" for name in waits),
        "Bounded slowdown",
    )
    cells = [
        (
            row["name"],
            row["jobs"],
            row["core_hours"],
            *(scaled(row[c]) for c in waits.values()),
            row["mean_bounded_slowdown"],
        )
        for row in rows
    ]
    _add_table(page, headings, cells, "waits")


def _add_programs(page: Page, run: Run) -> None:
    if not (programs := job_rows(run)):
        return
    page.heading("Jobs that ran programs")
    page.text("The parts of the run time are those of a mean rank.")
    times = ["wait_s", "runtime_s", *(f"{part}_s" for part in TIME_PARTS)]
    parts = (name[0].upper() + name[1:] for name in TIME_PARTS.values())
    rows = [
        [
            *map(job.get, ("name", "nodes", "state")),
            *(None if time is None else readable_time(time) for time in map(job.get, times)),
        ]
        for job in programs
    ]
    _add_table(page, ("Job", "Nodes", "State", "Wait", "Run time", *parts), rows, "jobs")
