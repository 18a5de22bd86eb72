# SPDX-License-Identifier: BSD-3-Clause
"""What a report opens with: the run time, the findings, and the ranks with the critical path."""

import math
from typing import Any

from orrery.findings import timeline
from orrery.findings.timeline import drawn_jobs, rows_of
from orrery.perfetto import Timeline
from orrery.report.page import COLOURS, Page
from orrery.report.words import time_unit, typeset
from orrery.runs import Run, records
from orrery.textfiles import readable
from orrery.units import readable_time

ORDER = -4

_COLUMNS = 600
_MOST_FINDINGS = 12
_MOST_JOBS = 6
_GPU_RATES = {
    "gpu_samples_per_s": ("samples a second", ""),
    "busbw_gb_s": ("bus bandwidth", " GB/s"),
    "gpu_copy_gb_s": ("bandwidth of a copy", " GB/s"),
}
_CAUSES = {
    "compute": "Compute, as if balanced",
    "imbalance": "Imbalance",
    "memory": "Memory",
    "io": "I/O",
    "library": "The libraries' own work",
    "latency": "Latency",
    "bandwidth": "Bandwidth",
    "rendezvous": "Rendezvous (on the path, its handshakes)",
    "link": "Slow links",
    "interference": "Other jobs",
}


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if "causes" not in run.tables:
        return
    page.heading("Findings")
    tiles = _rates(run)
    tiles["simulated in all" if tiles else "run time"] = readable_time(run.metrics["runtime_s"])
    if run.findings:
        tiles["to gain from the first finding"] = readable_time(run.findings[0]["gain_s"])
    page.tiles(tiles)
    for number, finding in enumerate(run.findings[:_MOST_FINDINGS], start=1):
        page.text(f"{number}. {typeset(finding['text'])}")
    if len(run.findings) > _MOST_FINDINGS:
        page.text(f"The run's results.json has all {len(run.findings):,} findings.")
    page.text(
        "Each gain is foreseen for its cure alone, so they do not add up. The command orrery "
        "explain tries the cures."
        if run.findings
        else "Among the cures that Orrery knows, nothing would gain 1% of the run time."
    )
    jobs = drawn_jobs(run)
    gains = {finding["job"]: finding["gain_s"] for finding in reversed(run.findings)}
    shown = sorted(jobs, key=lambda job: -gains.get(job["name"], 0))[:_MOST_JOBS]
    if len(shown) < len(jobs) and not thorough:
        page.text(
            f"The critical paths below are those of the {len(shown)} jobs with the most to gain. "
            f"With --thorough, orrery report draws those of {len(jobs)} jobs."
        )
    for job in (job for job in jobs if thorough or job in shown):
        page.heading("The critical path" + f" of {job['name']}" * (len(jobs) > 1))
        if job["has_restarted"]:
            page.text("The job restarted. The picture and the table are of its last attempt.")
        _add_ranks(page, run, job)
        _add_causes(page, run, job)
    if jobs:
        tracks = Timeline()
        timeline.add_tracks(tracks, run)
        tracks.write(run.folder / timeline.FILE)
        page.text(f"For each call by its line, open the run's {timeline.FILE} at ui.perfetto.dev.")
    if blame := records(run.tables.get("interference", {})):
        page.heading("What the other jobs cost")
        page.table(
            ("Job", "Was delayed by", "Added to its run time"),
            [(row["victim"], row["aggressor"], readable_time(row["delay_s"])) for row in blame],
        )


def _rates(run: Run) -> dict[str, str]:
    """The answer of a benchmark or of training is not the time that its whole loop took."""
    metrics, elements = run.metrics, run.results["elements"]
    tiles = {}
    if "step_s" in metrics:
        tiles["a step of training"] = readable_time(metrics["step_s"])
    if "mpi_benchmark" in elements:
        tiles["one operation of the largest size"] = readable_time(metrics["time_s"])
    if {"mpi_benchmark", "io_benchmark"} & elements.keys() and metrics.get("bandwidth_gb_s"):
        tiles["bandwidth"] = f"{readable(metrics['bandwidth_gb_s'])} GB/s"
    for key, (caption, unit) in _GPU_RATES.items():
        if metrics.get(key):
            tiles[caption] = readable(metrics[key]) + unit
    return tiles


def _shares(spans: list[dict[str, Any]], part: str, width: float) -> dict[int, list[float]]:
    """For each rank, the share of each column of the picture that it spent on ``part``."""
    rows: dict[int, list[float]] = {}
    for span in spans:
        row = rows.setdefault(span["rank"], [0.0] * _COLUMNS)
        start, end = span["start_s"] / width, span["end_s"] / width
        for column in range(int(start), min(math.ceil(end), _COLUMNS)) if span[part] else ():
            overlap = min(end, column + 1) - max(start, column)
            row[column] += overlap * span[part] / (span["end_s"] - span["start_s"])
    return rows


def _add_ranks(page: Page, run: Run, job: dict[str, Any]) -> None:
    spans = rows_of(run, "timeline", job["name"])
    if not spans:
        return
    unit, scale = time_unit(job["runtime_s"])
    width = job["runtime_s"] / _COLUMNS
    parts = {"compute_s": ("compute", "#8fd3bd"), "io_s": ("I/O", "#b9a3d6")}
    traces: list[dict[str, Any]] = []
    for part, (name, colour) in parts.items():
        if traces and not any(span[part] for span in spans):
            continue
        rows = _shares(spans, part, width)
        # Compute covers the whole picture, and I/O lies over it only where it took the most time.
        least = 0.5 if traces else 0
        traces.append(
            {
                "type": "heatmap",
                "name": f"{name}, % of the time",
                "x0": scale * width / 2,
                "dx": scale * width,
                "y": list(rows),
                "z": [
                    [round(100 * share) if share >= least else None for share in row]
                    for row in rows.values()
                ],
                "zmin": 0,
                "zmax": 100,
                "colorscale": [[0, "#eef1f5"], [1, colour]],
                "showscale": False,
                "hoverongaps": False,
                "ygap": 1 if len(rows) <= 64 else 0,
                "hovertemplate": f"rank %{{y}}: %{{z}}% {name}<extra></extra>",
            }
        )
    stays = rows_of(run, "critical_path", job["name"])
    times = [scale * stay[end] for stay in stays for end in ("start_s", "end_s")]
    ranks = [stay["rank"] for stay in stays for _ in range(2)]
    line = {"type": "scatter", "mode": "lines", "showlegend": False, "hoverinfo": "skip"}
    line["name"] = "critical path"
    traces.append({**line, "x": times, "y": ranks, "line": {"color": COLOURS[1], "width": 0.6}})
    apart = [
        [item for at in range(0, len(own), 2) for item in (*own[at : at + 2], None)]
        for own in (times, ranks)
    ]
    traces.append({**line, "x": apart[0], "y": apart[1], "line": {"color": COLOURS[1], "width": 4}})
    shown = len({span["rank"] for span in spans})
    page.text(
        "Green is compute, "
        + "violet is I/O, " * any(span["io_s"] for span in spans)
        + "and grey is communication or waiting. The orange line is the critical path: each step "
        "on it had to wait for the one before."
        + f" The picture shows {shown} of the {job['ranks']:,} ranks."
        * (shown < job["ranks"])
    )
    page.figure(
        traces,
        f"time, {unit}",
        "rank",
        height=min(140 + 22 * shown, 560),
        xaxis={"range": [0, scale * job["runtime_s"]], "zeroline": False, "showgrid": False},
        yaxis={
            "autorange": "reversed",
            "zeroline": False,
            "showgrid": False,
            "tickformat": "d",
            **({"dtick": 1} if shown <= 16 else {}),
        },
    )


def _add_causes(page: Page, run: Run, job: dict[str, Any]) -> None:
    runtime = job["runtime_s"]
    page.table(
        ("Cause", "Share of the critical path, %", "Gain from a cure, % of the run time"),
        [
            (
                _CAUSES.get(row["cause"], row["cause"]),
                round(100 * row["path_s"] / runtime, 1),
                round(100 * row["gain_s"] / runtime, 1) if row["gain_s"] > 0 else None,
            )
            for row in rows_of(run, "causes", job["name"])
            if max(row["path_s"], row["gain_s"]) > runtime / 2000
        ],
    )
