# SPDX-License-Identifier: BSD-3-Clause
"""Who delayed whom, in a run of flows, or one whose monitor kept blame."""

import collections
from collections.abc import Callable
from typing import Any

from orrery.batch.results import job_rows
from orrery.report.page import Page, label
from orrery.runs import Run, records
from orrery.units import readable_time

_MOST_LINES = 12
_MOST_JOBS = 12
_OTHER_JOBS = "all other jobs"

#: It has the seconds lost, by the delayed job, its call, the job ahead, and that job's call.
_Delays = dict[tuple[str, ...], float]


def blame_matrix(run: Run) -> dict[str, dict[str, float]]:
    """``matrix[victim][aggressor]``: the seconds that marked packets or flows lost, by job.

    Every job has a row and a column. Traffic of no job stands as "other traffic".
    """
    jobs = _job_names(run)
    return _matrix(_by_line(run), jobs, jobs)


def _job_names(run: Run) -> list[str]:
    return [" ".join(job["name"].split()) for job in job_rows(run)]


def _matrix(delays: _Delays, jobs: list[str], shown: list[str]) -> dict[str, dict[str, float]]:
    """The jobs that are not ``shown`` have no row, and share one column."""
    hidden = set(jobs) - set(shown)
    matrix = {victim: dict.fromkeys(shown, 0.0) for victim in shown}
    for (victim, _, aggressor, _), seconds in delays.items():
        if victim in matrix:
            column = _OTHER_JOBS if aggressor in hidden else aggressor
            matrix[victim][column] = matrix[victim].get(column, 0) + seconds
    return matrix


def _most_delayed(delays: _Delays, jobs: list[str]) -> list[str]:
    """Return the jobs that lost the most to others, in their own order."""
    lost: dict[str, float] = collections.defaultdict(float)
    for (victim, _, aggressor, _), seconds in delays.items():
        lost[victim] += seconds * (victim != aggressor)
    worst = set(sorted(jobs, key=lambda job: -lost[job])[:_MOST_JOBS])
    return [job for job in jobs if job in worst]


def _by_line(run: Run) -> _Delays:
    sums: _Delays = collections.defaultdict(float)
    for row in records(run.tables.get("blame", {})):
        key = (row["victim"], row["victim_site"], row["aggressor"], row["aggressor_site"])
        sums[key] += row["delay_s"]
    if "flow_blame" in run.tables:
        jobs = _job_names(run)
        sites = {row["context"]: row["site"] for row in records(run.tables.get("mpi_calls", {}))}

        def named(row: dict[str, Any], side: str) -> tuple[str, str]:
            job = int(row[f"{side}_job"])
            # A job that has restarted has a higher number; see `jobs::Job::id`.
            name = jobs[job % len(jobs)] if job >= 0 and jobs else "other traffic"
            return name, sites.get(row[f"{side}_context"], "")

        for row in records(run.tables["flow_blame"]):
            if row["victim_job"] >= 0 and jobs:
                sums[*named(row, "victim"), *named(row, "aggressor")] += row["delay_s"]
    return sums


def has_blame(run: Run) -> bool:
    return "blame" in run.tables or "flow_blame" in run.tables


def _cells(
    matrix: dict[str, dict[str, float]], aggressors: list[str], totals: dict[str, float], own: bool
) -> dict[str, Any]:
    """The diagonal, or the rest. They are coloured apart, since the diagonal would outshine all."""

    def grid(value: Callable[[str, float], object], otherwise: object) -> list[list[object]]:
        return [
            [value(job, row.get(by, 0)) if (job == by) == own else otherwise for by in aggressors]
            for job, row in matrix.items()
        ]

    return {
        "type": "heatmap",
        "x": [label(name) for name in aggressors],
        "y": [label(name) for name in matrix],
        "z": grid(lambda job, seconds: seconds / totals[job], None),
        "text": grid(lambda job, seconds: f"{seconds / totals[job]:.1%}", ""),
        "customdata": grid(lambda _, seconds: readable_time(seconds), None),
        "colorscale": [[0, "#dfe3e8"], [1, "#dfe3e8"]] if own else [[0, "#fff8f5"], [1, "#b3261e"]],
        "showscale": False,
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
        "texttemplate": "%{text}",
        "hovertemplate": "%{y} waited %{customdata} behind %{x}<extra></extra>",
    }


def add_blame(page: Page, run: Run) -> None:
    if not has_blame(run) or not job_rows(run):
        return
    delays, jobs = _by_line(run), _job_names(run)
    matrix = _matrix(delays, jobs, _most_delayed(delays, jobs))
    totals = {victim: sum(row.values()) or 1 for victim, row in matrix.items()}
    aggressors = list(dict.fromkeys(name for row in matrix.values() for name in row))
    page.heading("Who delayed whom")
    page.text(
        "Each row divides the waiting of one job's marked packets among the jobs whose packets "
        "were ahead of them. On the grey diagonal a job waits behind its own packets."
        if "blame" in run.tables
        else "Each row divides the time that one job's messages lost on full links among the jobs "
        "that filled them. On the grey diagonal a job is in its own way."
    )
    if len(matrix) < len(jobs):
        page.text(f"Of {len(jobs):,} jobs, these {len(matrix)} lost the most time to others.")
    traces = [_cells(matrix, aggressors, totals, own) for own in (False, True)]
    axis = {"type": "category", "showgrid": False, "automargin": True}
    page.figure(
        traces,
        "behind this job",
        "this job waited",
        height=160 + 50 * min(len(matrix), 10),
        xaxis=axis,
        yaxis={**axis, "autorange": "reversed"},
    )
    lines = [
        (key, time, time / totals[key[0]])
        for key, time in delays.items()
        if key[0] != key[2] and key[0] in matrix
    ]
    lines.sort(key=lambda line: -line[2])
    if lines:
        page.table(
            ("Job", "Call", "Waited behind", "Call", "Time", "Of its waiting, %"),
            [
                (*names, readable_time(time), round(100 * share, 1))
                for names, time, share in lines[:_MOST_LINES]
            ],
        )
