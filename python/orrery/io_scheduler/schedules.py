# SPDX-License-Identifier: BSD-3-Clause
"""Writes a schedule file for each job, as docs/formats.md defines them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orrery.errors import InputError
from orrery.runs import Run, records
from orrery.textfiles import csv_text, write_whole

FORMAT = 1
FOLDER = "schedules"
INDEX_FILE = "index.json"
_COLUMNS = ("start_s", "end_s", "bandwidth_gb_s", "instance", "pattern")

Record = Mapping[str, Any]


def _write(
    folder: Path, names: Sequence[str], patterns: Sequence[Record], windows: Iterable[Record]
) -> Path:
    rows: dict[int, list[list[Any]]] = {}
    for window in windows:
        rows.setdefault(window["job"], []).append([window[column] for column in _COLUMNS])
    folder.mkdir(parents=True, exist_ok=True)
    jobs = []
    for job, own in sorted(rows.items()):
        file = f"{job + 1}-{re.sub(r'[^A-Za-z0-9_-]+', '_', names[job])[:60]}.csv"
        write_whole(folder / file, csv_text([_COLUMNS, *own]))
        jobs.append({"job": names[job], "file": file})
    index = {"format": FORMAT, "patterns": patterns, "jobs": jobs}
    write_whole(folder / INDEX_FILE, json.dumps(index, indent=1) + "\n")
    return folder


def write_run(run: Run, folder: Path | None = None) -> Path:
    """Writes the schedules that the jobs of a run followed, and returns their folder."""
    if "io_schedule" not in run.tables:
        raise InputError(
            f"{run.folder} has no schedule; run periodic_io with --policy persched or best"
        )
    return _write(
        folder or run.folder / FOLDER,
        run.tables["io_jobs"]["job"],
        records(run.tables["io_patterns"]),
        records(run.tables["io_schedule"]),
    )


def write_plan(plan: Record, names: Sequence[str], folder: Path) -> Path:
    """Writes the schedules of one answer of ``plan``, and returns their folder."""
    windows = (
        {"job": job, **dict(zip(_COLUMNS, (start, end, rate / 1e9, instance, 0), strict=True))}
        for job, table in enumerate(plan["tables"])
        for start, end, rate, instance in table
    )
    pattern = {"pattern": 0, "since_s": 0, "period_s": plan["period"], "phase_s": 0}
    return _write(folder, names, [pattern], windows)
