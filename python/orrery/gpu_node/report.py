# SPDX-License-Identifier: BSD-3-Clause
"""The sections of a report on GPU nodes, and the timeline that goes with them."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from orrery.batch.results import job_rows
from orrery.gpu_node.pictures import draw_rings, draw_wiring
from orrery.perfetto import Timeline
from orrery.report.page import COLOURS, Page, Trace, label
from orrery.report.words import time_unit
from orrery.runs import Run, records
from orrery.textfiles import counted, readable
from orrery.units import readable_time

ORDER = -1
TIMELINE_FILE = "gpu_timeline.json"
#: The nodes of a large machine are much alike. The tables and the timeline have them all.
_MOST_NODES = 4
_TIME_PARTS = {
    "compute_s": "Compute",
    "memory_s": "Memory",
    "network_s": "Network",
    "in_node_s": "In the node",
    "input_s": "Next batch",
    "waiting_s": "Waiting",
}

Rows = list[dict[str, Any]]


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    nodes = run.facts.get("gpu_node", {})
    for name, node in list(nodes.items())[: None if thorough else _MOST_NODES]:
        # A stored run may name a driver in place of the job, and may have the job's number.
        job = node.get("job") or f"{name}.driver"
        names = [row["name"] for row in job_rows(run)]
        index = names.index(job) if job in names else node.get("cluster", {}).get("job")
        if curve := [row for row in _rows(run, "gpu_cluster") if row["job"] == index]:
            page.heading(f"{names[index]} across nodes: {node['title']}")
            _add_cluster(page, curve)
        else:
            page.heading(node["title"] if len(nodes) == 1 else f"{name}: {node['title']}")
        for table, add in (
            ("gpu_collectives", _add_collectives),
            ("gpu_copy_matrix", _add_copy_matrix),
            ("gpu_copies", _add_copies),
            ("gpu_training", _add_training),
        ):
            if rows := _rows(run, table, job):
                add(page, rows)
        if limits := _rows(run, "gpu_limits", job):
            _add_limits(page, limits)
        _add_wiring(page, run, node)
        if hops := _rows(run, "gpu_rings", job):
            page.heading("Rings")
            page.text(
                "Dashed hops go over PCIe or through the host. Double-click a ring's name to see "
                "it alone."
            )
            draw_rings(page, [list(ring) for _, ring in groupby(hops, itemgetter("ring"))])
    jobs = {node.get("job") or f"{name}.driver" for name, node in nodes.items()}
    if spans := [span for span in _rows(run, "gpu_timeline") if span["driver"] in jobs]:
        _add_timeline(page, run, spans)


def _rows(run: Run, name: str, job: str | None = None) -> Rows:
    rows = records(run.tables.get(name, {}))
    return [row for row in rows if job is None or row["driver"] == job]


def _column(rows: Rows, name: str) -> list[Any]:
    return [row[name] for row in rows]


def _draw_against_size(page: Page, rows: Rows, curves: Mapping[str, str]) -> None:
    if len(rows) == 1:
        page.text("Add --min-size 8B to the run to see bandwidth against size.")
        return
    sizes = _column(rows, "size_bytes")
    traces = [{"x": sizes, "y": _column(rows, key), "name": name} for key, name in curves.items()]
    page.figure(
        traces,
        "Size (bytes)",
        "Bandwidth (GB/s)",
        xaxis={"type": "log"},
        yaxis={"rangemode": "tozero"},
    )


def _add_collectives(page: Page, rows: Rows) -> None:
    last = rows[-1]
    page.tiles(
        {
            f"for {last['size_bytes']:,} bytes": readable_time(last["time_s"]),
            "algorithm bandwidth": f"{readable(last['algbw_gb_s'])} GB/s",
            "bus bandwidth": f"{readable(last['busbw_gb_s'])} GB/s",
        }
    )
    _draw_against_size(page, rows, {"busbw_gb_s": "Bus", "algbw_gb_s": "Algorithm"})
    page.table(
        ("Size (B)", "Algorithm", "Time", "Algorithm (GB/s)", "Bus (GB/s)"),
        [
            (
                row["size_bytes"],
                row["algorithm"],
                readable_time(row["time_s"]),
                row["algbw_gb_s"],
                row["busbw_gb_s"],
            )
            for row in rows
        ],
        folded="Show the figures",
    )


def _add_copy_matrix(page: Page, rows: Rows) -> None:
    ends = list(dict.fromkeys(_column(rows, "source")))
    cells = {(row["source"], row["destination"]): row for row in rows if row["by"] != "memory"}

    def matrix(key: str) -> list[list[Any]]:
        return [[cells.get((a, b), {}).get(key) for b in ends] for a in ends]

    rates = [row["bandwidth_gb_s"] for row in cells.values()]
    page.tiles(
        {
            "fastest copy": f"{readable(max(rates))} GB/s",
            "slowest copy": f"{readable(min(rates))} GB/s",
        }
    )
    page.text(
        f"Each cell has the GB/s of a copy of {rows[0]['size_bytes']:,} bytes on an idle node."
    )
    heatmap = {
        "type": "heatmap",
        "name": "GB/s",
        "x": ends,
        "y": ends,
        "z": matrix("bandwidth_gb_s"),
        "zmin": 0,
        "zmax": max(rates),
        "customdata": matrix("by"),
        "colorscale": [[0, "#ffffff"], [1, COLOURS[0]]],
        "texttemplate": "%{z:.1f}",
        "hovertemplate": "%{y} to %{x} by %{customdata}<extra></extra>",
        "hoverongaps": False,
        "xgap": 2,
        "ygap": 2,
    }
    axis = {"type": "category", "showgrid": False}
    page.figure([heatmap], "To", "From", xaxis=axis, yaxis={**axis, "autorange": "reversed"})


def _add_copies(page: Page, rows: Rows) -> None:
    last = rows[-1]
    page.tiles(
        {
            f"from {last['source']} to {last['destination']}, by {last['by']}": (
                f"{readable(last['bandwidth_gb_s'])} GB/s"
            ),
            f"for {last['size_bytes']:,} bytes": readable_time(last["time_s"]),
        }
    )
    _draw_against_size(page, rows, {"bandwidth_gb_s": "Copy"})


def _add_training(page: Page, rows: Rows) -> None:
    last = rows[-1]
    memory = {"needed on each GPU": f"{readable(last['memory_bytes'] / 2**30)} GiB"}
    if last["out_of_memory"]:
        page.tiles({f"on {counted(last['gpus'], 'GPU')}": "Out of memory", **memory})
    else:
        page.tiles(
            {
                f"samples a second on {counted(last['gpus'], 'GPU')}": readable(
                    last["samples_per_s"]
                ),
                **_efficiency_tile(rows, "GPUs"),
                "of an iteration is waiting": f"{1 - last['compute_s'] / last['time_s']:.0%}",
                **memory,
            }
        )
    _draw_scaling(page, rows, "GPUs")
    _list_sizes(page, rows, "GPUs", {"compute_s": "Compute"})


def _add_cluster(page: Page, rows: Rows) -> None:
    last = rows[-1]
    ran = [row for row in rows if not row["out_of_memory"]]
    if not ran:
        page.tiles({f"on {counted(last['nodes'], 'node')}": "Out of memory"})
    else:
        tiles = {
            f"samples a second on {counted(last['nodes'], 'node')}": readable(
                last["samples_per_s"]
            ),
            "of an iteration waits for the network": f"{last['network_s'] / last['time_s']:.0%}",
        }
        tiles |= _efficiency_tile(rows, "nodes")
        if limited := [row for row in ran if row["network_s"] > row["compute_s"] + row["memory_s"]]:
            tiles["or more: the ring across nodes takes longer than the kernels"] = counted(
                limited[0]["nodes"], "node"
            )
        page.tiles(tiles)
    if len(ran) > 1:
        _draw_scaling(page, rows, "Nodes")
        bars = [
            {
                "type": "bar",
                "name": name,
                "x": _column(ran, "nodes"),
                "y": [100 * row[key] / row["time_s"] for row in ran],
            }
            for key, name in _TIME_PARTS.items()
        ]
        page.figure(
            bars, "Nodes", "Share of an iteration (%)", barmode="stack", xaxis={"type": "category"}
        )
    _list_sizes(page, rows, "Nodes", {"in_node_s": "In the node", "network_s": "Network"})
    page.text(
        "The all-reduce runs in the node and over the network, and counts where no kernel hides "
        "it. The wiring and the timeline below are those of the first node."
    )


def _efficiency_tile(rows: Rows, unit: str) -> dict[str, str]:
    """There is no such tile unless a smaller size ran too."""
    ran = [row for row in rows if not row["out_of_memory"]]
    if len(ran) < 2:
        return {}
    base = ran[0][unit.lower()]
    return {
        "scaling efficiency" + f" from {base} {unit}" * (base > 1): f"{ran[-1]['efficiency']:.0%}"
    }


def _add_limits(page: Page, rows: Rows) -> None:
    page.heading(f"Limited by {rows[0]['parameter']}")
    page.text(
        "Each parameter adds this time to the critical path. Improving a "
        "parameter gains at most its share."
    )
    page.table(
        ("Parameter", "Time", "Share (%)"),
        [(row["parameter"], readable_time(row["time_s"]), 100 * row["share"]) for row in rows],
    )


def _draw_scaling(page: Page, rows: Rows, unit: str) -> None:
    ran = [row for row in rows if not row["out_of_memory"]]
    if len(ran) < 2:
        return
    counts = _column(ran, unit.lower())
    perfect = [row["samples_per_s"] / row["efficiency"] for row in ran]
    traces: list[Trace] = [
        {"x": counts, "y": _column(ran, "samples_per_s"), "name": "Simulated"},
        {"x": counts, "y": perfect, "name": "Perfect scaling", "line": {"dash": "dot"}},
    ]
    xaxis = {"type": "log", "tickvals": counts}
    page.figure(traces, unit, "Samples a second", xaxis=xaxis, yaxis={"type": "log", "dtick": "D2"})


def _list_sizes(page: Page, rows: Rows, unit: str, parts: Mapping[str, str]) -> None:
    times = {"time_s": "Iteration", **parts}

    def cells(row: Mapping[str, Any]) -> list[object]:
        result = [*(row[key] * 1e3 for key in times), row["samples_per_s"]]
        if row["out_of_memory"]:
            result = ["out of memory", *[""] * len(times)]
        return [row[unit.lower()], row["batch"], row["memory_bytes"] / 2**30, *result]

    headings = (unit, "Batch", "Memory (GiB)", *(f"{name} (ms)" for name in times.values()))
    page.table((*headings, "Samples/s"), map(cells, rows))


def _add_wiring(page: Page, run: Run, node: Mapping[str, Any]) -> None:
    links = {link["link"]: link for link in node["links"]}
    use = dict.fromkeys(links, 0.0)
    lines = []
    for row in _rows(run, "gpu_links"):
        if link := links.get(row["link"]):
            sent = row["data_bytes"] + row["header_bytes"] + row["reply_bytes"]
            share = sent / (row["rate_gb_s"] * 1e9 * run.results["simulated_time_s"])
            use[row["link"]] = max(use[row["link"]], share)
            ends = (link["a"], link["b"]) if row["from"] == "a" else (link["b"], link["a"])
            lines.append(
                (*ends, link["part"], row["rate_gb_s"], row["data_bytes"] / 1e6, 100 * share)
            )
    page.heading("Wiring and link use")
    page.text(
        "Small squares are switches. A link's width shows how much of the whole run its busier way "
        f"spent sending, headers and replies included: at most {max(use.values()):.0%}. Dotted "
        "links carried nothing."
    )
    draw_wiring(page, node, use)
    page.table(
        ("From", "To", "Part", "Rate (GB/s)", "Data (MB)", "Use (%)"),
        sorted(lines, key=itemgetter(-1), reverse=True),
        folded="Show every link",
    )


def _add_timeline(page: Page, run: Run, spans: Rows) -> None:
    timeline = Timeline()
    for span in sorted(spans, key=itemgetter("driver", "gpu", "track")):
        group = f"{span['driver'].removesuffix('.driver')} GPU {span['gpu']}"
        timeline.span(
            timeline.track(group, span["track"]), span["work"], span["start_s"], span["end_s"]
        )
    timeline.write(run.folder / TIMELINE_FILE)

    first = min((span["driver"], span["gpu"]) for span in spans)
    own = sorted(
        (one for one in spans if (one["driver"], one["gpu"]) == first), key=itemgetter("track")
    )
    origin = min(_column(own, "start_s"))
    unit, scale = time_unit(max(_column(own, "end_s")) - origin)
    page.heading("Timeline")
    page.text(
        f"The chart shows GPU {first[1]}, with the first steps of each copy and ring. For all "
        f"GPUs, open {TIMELINE_FILE} at ui.perfetto.dev. A report leaves it in the run directory."
    )
    if {"gpu_training", "gpu_cluster"} & run.tables.keys():
        page.text(
            "In their order, the streams have the layers, the sums in the node, the next batch, "
            "and any ring across nodes with its broadcast."
        )
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "y": [track] * len(row),
            "base": [(span["start_s"] - origin) * scale for span in row],
            "x": [(span["end_s"] - span["start_s"]) * scale for span in row],
            "hovertext": [label(span["work"]) for span in row],
            "hoverinfo": "text",
            "marker": {"line": {"color": "white", "width": 0.3}},
        }
        for track, row in ((track, list(row)) for track, row in groupby(own, itemgetter("track")))
    ]
    look: dict[str, Any] = {
        "barmode": "overlay",
        "showlegend": False,
        "height": 120 + 28 * len(bars),
    }
    page.figure(bars, f"Time ({unit})", yaxis={"autorange": "reversed"}, **look)
