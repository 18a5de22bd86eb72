# SPDX-License-Identifier: BSD-3-Clause
"""A machine's part of the report: the findings, where each job's time went, and who ran where."""

import itertools
from typing import Any

from orrery.batch.job import KINDS
from orrery.batch.results import TIME_PARTS, job_rows
from orrery.machine.findings import findings, slowdowns, time_split
from orrery.report.page import COLOURS, Page, label
from orrery.report.words import time_unit
from orrery.runs import Run
from orrery.textfiles import counted
from orrery.units import readable_time

ORDER = -3

_PART_COLOURS = (COLOURS[2], COLOURS[4], COLOURS[0], COLOURS[1], "#c5ccd6")
_MOST_LINES = 12
_MOST_BARS = 24
#: A larger machine is drawn as an image, and not with a marker for each node.
_MOST_MARKERS = 3000
_MOST_NAMED_CELLS = 50_000
_IDLE, _IO = "#dfe4ea", "#444444"
_SYMBOLS = {"cpu": "square", "knl": "square", "gpu": "circle", "io": "diamond"}
_MODELS = {
    "knl_kernels_detailed": "{:,} calls of kernels each ran on their own node's memory model.",
    "knl_kernels_fast": "{:,} calls of kernels took their times from these, which the memory "
    "model gave before the run.",
}


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if "machine" not in run.facts:
        return
    facts = run.facts["machine"]
    page.heading(facts["title"])
    sizes = {f"{KINDS[kind]} node": len(nodes) for kind, nodes in facts["nodes"].items() if nodes}
    sizes["job"] = len(facts["jobs"])
    page.tiles({name + "s" * (size != 1): f"{size:,}" for name, size in sizes.items()})
    lines = findings(run)
    for line in lines[:_MOST_LINES]:
        page.text(line)
    if rest := lines[_MOST_LINES:]:
        page.table(("Finding",), zip(rest), folded="Show more")
    _add_split(page, run)
    _add_kernels(page, run)
    _add_map(page, facts)


def _add_split(page: Page, run: Run) -> None:
    split, slowed = time_split(run), slowdowns(run)
    rows = {row["name"]: row for row in job_rows(run)}
    unit, scale = time_unit(run.metrics["runtime_s"])
    longest = set(sorted(split, key=lambda name: -rows[name]["runtime_s"])[:_MOST_BARS])
    drawn = {name: parts for name, parts in split.items() if name in longest}
    page.heading("Where each job's time went")
    page.text(
        "The times are those of a mean rank. Waiting is the time in a call before the peers had "
        "made theirs."
        + f" The chart has the {len(drawn)} longest of the {len(split):,} jobs."
        * (len(drawn) < len(split))
    )
    page.figure(
        [
            {
                "type": "bar",
                "orientation": "h",
                "name": name,
                "marker": {"color": colour},
                "y": [label(job) for job in drawn],
                "x": [scale * parts[part] for parts in drawn.values()],
            }
            for (part, name), colour in zip(TIME_PARTS.items(), _PART_COLOURS, strict=True)
        ],
        f"time, {unit}",
        barmode="stack",
        height=130 + 36 * len(drawn),
        yaxis={"type": "category", "autorange": "reversed"},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
    )
    parts = [name[0].upper() + name[1:] for name in TIME_PARTS.values()]
    page.table(
        ("Job", "Nodes", "Class", "Start", "Run time", *parts, "Slowdown"),
        [
            (
                job["name"],
                counted(len(job["nodes"]), f"{KINDS[job['node_kind']]} node"),
                job["traffic_class"],
                readable_time(rows[job["name"]]["start_s"]),
                readable_time(rows[job["name"]]["runtime_s"]),
                *map(readable_time, split[job["name"]].values()),
                slowed.get(job["name"]),
            )
            for job in run.facts["machine"]["jobs"]
        ],
    )


def _add_kernels(page: Page, run: Run) -> None:
    for metric, text in _MODELS.items():
        if run.metrics.get(metric):
            page.text(text.format(run.metrics[metric]))
    if times := run.facts["machine"]["kernel_times"]:
        page.table(
            ("Job", "Kernel", "On node", "Unsorted pages", "Time", "Share on memory"),
            [
                (
                    entry["job"],
                    ", ".join(f"{name} {value}" for name, value in entry["kernel"].items()),
                    entry["node"],
                    entry["unsorted_share"],
                    readable_time(entry["time_s"]),
                    entry["memory_share"],
                )
                for entry in times
            ],
        )


def _places(facts: dict[str, Any]) -> dict[int, tuple[int, int]]:
    """Returns each node's group, and its place there.

    Nodes have the numbers of their first endpoints, and ``nodes_per_group`` counts endpoints too.
    """
    nodes = sorted(node for own in facts["nodes"].values() for node in own)
    groups = itertools.groupby(nodes, lambda node: node // facts["nodes_per_group"])
    return {node: (group, place) for group, own in groups for place, node in enumerate(own)}


def _image(
    sets: list[tuple[str, str, list[int], str]], places: dict[int, tuple[int, int]]
) -> dict[str, Any]:
    """A cell for each node, whose value is the place of its colour in the scale."""
    colours = [*COLOURS, _IDLE, _IO]
    cells = {places[node]: (name, colour) for name, _, nodes, colour in sets for node in nodes}
    columns, rows = (range(max(axis) + 1) for axis in zip(*cells, strict=True))
    grid = [[cells.get((x, y)) for x in columns] for y in rows]
    trace = {
        "type": "heatmap",
        "name": "colour",
        "z": [[cell and colours.index(cell[1]) for cell in row] for row in grid],
        "zmin": 0,
        "zmax": len(colours) - 1,
        "colorscale": [[place / (len(colours) - 1), one] for place, one in enumerate(colours)],
        "showscale": False,
        "hoverongaps": False,
        "hoverinfo": "x+y+text",
    }
    if len(cells) <= _MOST_NAMED_CELLS:
        trace["text"] = [[cell and label(cell[0]) for cell in row] for row in grid]
    return trace


def _whole_numbers(count: int) -> dict[str, Any]:
    """Plotly would put ticks between the places of a short axis."""
    axis = {"zeroline": False, "showgrid": False, "tickformat": "d"}
    return {**axis, "dtick": 1} if count <= 12 else axis


def _add_map(page: Page, facts: dict[str, Any]) -> None:
    """The nodes in order, with a column for each group."""
    places = _places(facts)
    per_group = 1 + max(place for _, place in places.values())
    busy = {node for job in facts["jobs"] for node in job["nodes"]}
    sets = [
        (job["name"], job["node_kind"], job["nodes"], COLOURS[index % len(COLOURS)])
        for index, job in enumerate(facts["jobs"])
    ]
    for kind, nodes in facts["nodes"].items():
        name, colour = ("I/O nodes", _IO) if kind == "io" else (f"idle {KINDS[kind]}", _IDLE)
        sets.append((name, kind, [node for node in nodes if node not in busy], colour))
    page.heading("Who ran where")
    if len(facts["jobs"]) > _MOST_BARS or sum(len(one[2]) for one in sets) > _MOST_MARKERS:
        page.text("The jobs take the colours in turn. Idle nodes are pale, and I/O nodes dark.")
        traces = [_image(sets, places)]
    else:
        traces = [
            {
                "type": "scatter",
                "mode": "markers",
                "name": label(name),
                "x": [places[node][0] for node in nodes],
                "y": [places[node][1] for node in nodes],
                "text": [f"node {node}" for node in nodes],
                "hoverinfo": "text+name",
                "marker": {
                    "color": colour,
                    "symbol": _SYMBOLS[kind],
                    "size": max(3, min(16, 300 // per_group)),
                },
            }
            for name, kind, nodes, colour in sets
            if nodes
        ]
    page.figure(
        traces,
        "group",
        "node in the group",
        height=min(160 + 22 * per_group, 700),
        xaxis=_whole_numbers(1 + max(places.values())[0]),
        yaxis=_whole_numbers(per_group),
    )
