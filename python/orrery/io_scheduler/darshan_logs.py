# SPDX-License-Identifier: BSD-3-Clause
"""Reads one Darshan log, and prints what it shows as JSON. ``darshan_jobs`` runs this."""

import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import darshan
import numpy as np

from orrery.io_scheduler.darshan_jobs import NO_COMPUTE, NOT_ENOUGH_DATA, PERIODIC
from orrery.io_scheduler.periodicity import Activity, Finding, activity_of, find_period

_OPERATIONS = ("write", "read")
_BELOW_MPIIO = ("POSIX", "DFS", "DAOS")

Reading = tuple[str, Activity, Activity]  # The source, all I/O, and the writes alone.


def _traced(report: Any) -> Reading | None:
    """Reads the DXT records, with each file at the highest layer that has it.

    MPI-IO works through POSIX, whose records leave out the time that a call waits for a lock or
    for other ranks.
    """
    records: list[Any] = []
    used = []
    for module in ("DXT_MPIIO", "DXT_POSIX"):
        if module not in report.modules or report.modules[module]["partial_flag"]:
            continue
        report.mod_read_all_dxt_records(module, dtype="dict")
        seen = {record["id"] for record in records}
        if others := [record for record in report.records[module] if record["id"] not in seen]:
            records += others
            used.append(module)
    writes, reads = (
        [
            (segment["start_time"], segment["end_time"], segment["length"], record["rank"])
            for record in records
            for segment in record[f"{operation}_segments"]
        ]
        for operation in _OPERATIONS
    )
    duration = max((end for _, end, _, _ in writes + reads), default=0)
    if not duration > 0:
        return None
    source = " and, for other files, ".join(used)
    return source, activity_of(writes + reads, duration), activity_of(writes, duration)


def _mapped(report: Any) -> Reading | None:
    """Reads the heat maps, which Darshan 3.4 and later keep by default."""
    if "HEATMAP" not in report.modules:
        return None
    report.read_all_heatmap_records()
    # DFS works through DAOS, which would count its bytes again.
    layers = sorted(set(report.heatmaps) - ({"DAOS"} if "DFS" in report.heatmaps else set()))
    if not layers:
        return None
    found = []
    for operation in _OPERATIONS:
        frames = [report.heatmaps[layer].to_df(ops=[operation]) for layer in layers]
        series = dict(zip(layers, (frame.to_numpy().sum(axis=0) for frame in frames), strict=True))
        # A heat map names no files, so the layers below MPI-IO count only for their share of bytes
        # that it does not explain.
        below = [layer for layer in layers if layer in _BELOW_MPIIO]
        if "MPIIO" in series and (total := sum(series[layer].sum() for layer in below)):
            share = max(0, 1 - series["MPIIO"].sum() / total)
            series |= {layer: series[layer] * share for layer in below}
        # Each layer has its own bins, which only as a rule are alike.
        width = max(float(frame.columns[0].length) for frame in frames)
        bins = np.concatenate([frame.columns.mid // width for frame in frames]).astype(int)
        found.append(np.bincount(bins, np.concatenate(list(series.values()))).astype(float))
    source = f"the heat map of {', '.join(layers)}"
    return source, Activity(found[0] + found[1], width), Activity(found[0], width)


def _findings(report: Any) -> Iterator[Finding]:
    """Judges the highest layer of the log, beginning with its finest records.

    Writes alone may be periodic where reading input is not.
    """
    readings = [reading for read in (_traced, _mapped) if (reading := read(report))]
    highest = [reading for reading in readings if "MPIIO" in reading[0]]
    for source, both, writes in highest or readings:
        for what, activity in (("I/O", both), ("writes", writes)):
            finding = find_period(activity)
            yield replace(finding, reason=f"{finding.reason} ({what}, from {source})")


def examine(path: str) -> dict[str, Any]:
    with darshan.DarshanReport(path, read_all=False) as report:
        findings = list(_findings(report))
        job = report.metadata["job"]
        program = Path((report.metadata["exe"].split() or [path])[0]).stem
    findings.append(Finding(NOT_ENOUGH_DATA, "it has neither whole DXT records nor a heat map"))
    best = next((one for one in findings if one.verdict in (PERIODIC, NO_COMPUTE)), findings[0])
    return {"name": program, "processors": job["nprocs"], **asdict(best)}


@contextlib.contextmanager
def exit_on_damage() -> Iterator[None]:
    """Darshan's library reports damage only by printing, and then returns what it had read."""
    with tempfile.TemporaryFile() as complaints:
        os.dup2(complaints.fileno(), sys.stderr.fileno())
        try:
            yield
        finally:
            complaints.seek(0)
            if re.search(rb"(?m)^Error", complaints.read()):
                sys.exit(1)


if __name__ == "__main__":
    with exit_on_damage():
        examined = examine(sys.argv[1])
    print(json.dumps(examined))
