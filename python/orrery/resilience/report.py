# SPDX-License-Identifier: BSD-3-Clause
"""The part of the report on failures: where the time went, and the best interval and spares."""

from typing import Any

from orrery.report.page import COLOURS, Page
from orrery.resilience.long_job import PARTS
from orrery.runs import Run, records
from orrery.textfiles import readable
from orrery.units import readable_time

ORDER = -6

_MOST_ROWS = 500
_GREY = {"color": COLOURS[-1]}


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if "resilience" in run.results["elements"]:
        _add_time(page, run)
        _add_intervals(page, run)
        if "goodput" in run.tables:
            _add_spares(page, run)
    if "latent_errors" in run.results["elements"]:
        _add_levels(page, run)
    if rows := records(run.tables.get("sliding", {})):
        page.heading("After the substitution")
        cells = [(row["method"], row["worst_link_messages"], row["slowdown"]) for row in rows]
        page.table(("Sliding", "Messages on the busiest link", "Slowdown of the exchange"), cells)
    elif rows := records(run.tables.get("restarts", {})):
        page.heading("Jobs that met failures")
        rows.sort(key=lambda row: -row["lost_s"])
        ends = ("It got through", "It failed")
        jobs = [
            (r["name"], r["restarts"], readable_time(r["lost_s"]), ends[int(r["failed"])])
            for r in rows[:_MOST_ROWS]
        ]
        page.table(
            ("Job", "Restarts", "Lost work", "End"),
            jobs,
            "Show the jobs that lost most" * (len(rows) > 10),
        )


def _add_time(page: Page, run: Run) -> None:
    metrics = run.metrics
    page.heading("Where the time goes")
    tiles = {
        "mean run time": readable_time(metrics["runtime_s"]),
        "efficiency": f"{metrics['efficiency']:.1%}",
        "best interval": readable_time(metrics["best_interval_s"]),
    }
    if "best_spares" in metrics:
        tiles["best number of spares"] = f"{metrics['best_spares']:,}"
    page.tiles(tiles)
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "x": [100 * metrics[part] / metrics["runtime_s"]],
        }
        for part, name in PARTS.items()
    ]
    legend = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"}
    page.figure(
        bars,
        "% of the mean run time",
        barmode="stack",
        height=170,
        yaxis={"visible": False},
        legend=legend,
    )


def _add_intervals(page: Page, run: Run) -> None:
    table, work_s = run.tables["intervals"], run.metrics["work_s"]
    page.heading("The interval between checkpoints")
    page.text("Daly's formula holds for exponential failures, with a spare always at hand.")
    minutes = [seconds / 60 for seconds in table["interval_s"]]
    lines: list[dict[str, Any]] = [
        {
            "name": "Daly's formula",
            "y": [100 * work_s / time for time in table["daly_runtime_s"]],
            "mode": "lines",
            "line": _GREY,
        },
        {
            "name": "simulated",
            "y": [100 * share for share in table["efficiency"]],
            "line": {"color": COLOURS[0]},
        },
    ]
    page.figure(
        [{"x": minutes, **line} for line in lines],
        "interval, minutes",
        "efficiency, %",
        xaxis={"type": "log"},
        height=320,
    )


def _add_spares(page: Page, run: Run) -> None:
    table = run.tables["goodput"]
    page.heading("Spares")
    page.text(
        "Goodput is the work's share of the time of all the nodes, so a spare must save more "
        "waiting than it costs."
    )
    best: dict[float, float] = {}
    for spares, goodput in zip(table["spares"], table["goodput"], strict=True):
        best[spares] = max(best.get(spares, 0), 100 * goodput)
    page.figure(
        [{"x": list(best), "y": list(best.values())}],
        "spares",
        "goodput at the best interval, %",
        height=320,
    )
    intervals = sorted(set(table["interval_s"]))
    rows = records(table)
    cells = [
        [spares, *(round(100 * row["goodput"], 1) for row in rows if row["spares"] == spares)]
        for spares in best
    ]
    page.table(
        ["Spares", *map(readable_time, intervals)],
        cells,
        "Show the goodput in %",
    )


def _add_levels(page: Page, run: Run) -> None:
    table, metrics = run.tables["levels"], run.metrics
    restart = metrics.get("restart_overhead")
    page.heading("Focused recovery by the level of detection")
    page.tiles(
        {
            "overhead of focused recovery": f"{readable(100 * metrics['focused_overhead'])}%",
            "best level of detection": f"{metrics['best_level']:.0f}",
            "overhead of checkpoint and restart": (
                "unbounded" if restart is None else f"{readable(100 * restart)}%"
            ),
        }
    )
    lines: list[dict[str, Any]] = [
        {
            "name": "Cavelan et al.'s Equation 7",
            "y": table["formula"],
            "mode": "lines",
            "line": _GREY,
        },
        {
            "name": "simulated",
            "y": table["overhead"],
            "mode": "markers",
            "marker": {"color": COLOURS[0]},
        },
    ]
    if restart:
        line = {"color": COLOURS[1], "dash": "dash"}
        lines.append(
            {
                "name": "checkpoint and restart",
                "y": [restart] * len(table["level"]),
                "mode": "lines",
                "line": line,
            }
        )
    page.figure(
        [{"x": table["level"], **line} for line in lines],
        "level: the detector runs once in 2^level iterations",
        "overhead, as a share of the work",
        yaxis={"type": "log", "tickformat": ".3~p", "dtick": "D2"},
    )
