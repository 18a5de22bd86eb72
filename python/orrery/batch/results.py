# SPDX-License-Identifier: BSD-3-Clause
"""The jobs of a finished run."""

from typing import Any

from orrery.runs import Run, records

#: In a run of up to this many jobs, each column of ``jobs`` is also a metric ``jobN_COLUMN``.
JOBS_WITH_METRICS = 16

#: The table ``jobs`` has a column ``PART_s`` for each of these, as a mean over a job's ranks.
TIME_PARTS = {
    "compute": "compute",
    "memory": "memory",
    "network": "network",
    "io": "I/O",
    "waiting": "waiting",
}


def job_rows(run: Run) -> list[dict[str, Any]]:
    """Returns the rows of the table ``jobs`` that run programs.

    The programs of a log come first, and one that never ran has 0 for its times. A run that was
    stored without that table has the same figures as metrics.
    """
    if "batch" in run.facts:
        count = run.facts["batch"]["programs"]
        times = dict.fromkeys((f"{part}_s" for part in ("start", "runtime", *TIME_PARTS)), 0)
        rows = records({name: cells[:count] for name, cells in run.tables["jobs"].items()})
        return [times | {k: cell for k, cell in row.items() if cell is not None} for row in rows]
    if "jobs" in run.tables:
        return records(run.tables["jobs"])
    rows = []
    for index, job in enumerate(run.facts.get("workload", {}).get("jobs", [])):
        row = {"name": job["name"], "ranks": job["ranks"], "start_s": 0, "killed": 0}
        for part in ("runtime", *TIME_PARTS):
            name = f"job{index}_{part}_s"
            row[f"{part}_s"] = run.metrics.get(name, run.metrics.get(f"mpi_{name}", 0))
        if "machine" in run.facts and (alone := run.facts["machine"]["jobs"][index]["alone_s"]):
            row["slowdown"] = row["runtime_s"] / alone
        rows.append(row)
    return rows
