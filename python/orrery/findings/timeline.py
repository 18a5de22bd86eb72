# SPDX-License-Identifier: BSD-3-Clause
"""The findings, the ranks' operations and the critical path, as tracks for Perfetto."""

import itertools
import math
from typing import Any

from orrery.batch.results import job_rows
from orrery.perfetto import Timeline
from orrery.runs import Run, records

FILE = "timeline.json"


def rows_of(run: Run, table: str, job: str) -> list[dict[str, Any]]:
    return [row for row in records(run.tables.get(table, {})) if row["job"] == job]


def drawn_jobs(run: Run) -> list[dict[str, Any]]:
    """Return the rows of ``jobs`` that have a timeline, with the start and length of that.

    The timeline of a job that has restarted covers only its last attempt.
    """
    lengths = {row["job"]: row["end_s"] for row in records(run.tables.get("critical_path", {}))}
    return [
        {
            **job,
            "start_s": job["end_s"] - length,
            "runtime_s": length,
            "has_restarted": not math.isclose(length, job["runtime_s"]),
        }
        for job in job_rows(run)
        if (length := lengths.get(job["name"]))
    ]


def engine_origin_s(run: Run) -> float:
    """The jobs' times count from this time of the engine."""
    origins = {
        row["job"]: row["start_s"] for row in records(run.tables.get("timeline_origins", {}))
    }
    return next((float(origins[job["name"]] - job["start_s"]) for job in drawn_jobs(run)), 0)


def add_tracks(timeline: Timeline, run: Run) -> None:
    """Each job is a group, which opens with its run time and findings."""
    for job in drawn_jobs(run):
        name, start, end = job["name"], job["start_s"], job["start_s"] + job["runtime_s"]
        parts = {f"{row['cause']}_s": row["path_s"] for row in rows_of(run, "causes", name)}
        timeline.span(timeline.track(name, "run time"), name, start, end, parts)
        for number, finding in enumerate(run.findings, start=1):
            if finding["job"] == name:
                track = timeline.track(name, f"finding {number}")
                timeline.span(track, finding["text"], start, end, finding)
        stays = rows_of(run, "critical_path", name)
        for stay in stays:
            timeline.span(
                timeline.track(name, "critical path"),
                f"rank {stay['rank']}",
                start + stay["start_s"],
                start + stay["end_s"],
                {"rank": stay["rank"]},
            )
        spans = rows_of(run, "timeline", name)
        for span in spans:
            timeline.span(
                timeline.track(name, f"rank {span['rank']}"),
                span["site"],
                start + span["start_s"],
                start + span["end_s"],
                {"compute_s": span["compute_s"], "io_s": span["io_s"]},
            )
        shown = {span["rank"] for span in spans}
        for left, reached in itertools.pairwise(stays):
            if left["rank"] != reached["rank"] and {left["rank"], reached["rank"]} <= shown:
                source, target = (
                    timeline.track(name, f"rank {one['rank']}") for one in (left, reached)
                )
                timeline.arrow(
                    "critical path",
                    source,
                    start + left["end_s"],
                    target,
                    start + reached["start_s"],
                )
