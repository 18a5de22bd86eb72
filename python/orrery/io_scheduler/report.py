# SPDX-License-Identifier: BSD-3-Clause
"""The I/O scheduler's part of a report."""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from orrery.io_scheduler import schedules
from orrery.io_scheduler.jobs import PUBLISHED_GAINS
from orrery.io_scheduler.schedules import Record
from orrery.report.page import COLOURS, Page, label
from orrery.report.words import time_unit
from orrery.runs import Run, records
from orrery.textfiles import counted
from orrery.units import SECONDS, readable_time

# Of a long pattern only the start is drawn, unless the report is thorough.
_MOST_WINDOWS = 3000
# The first view of a chart holds about this many bars for each job.
_BARS_IN_VIEW = 70
#: A chart of more jobs has one band for all, and names only some of its rows.
_MOST_BANDS = 56
_COMPUTE, _WAIT, _TRANSFER = "#dfe4ea", COLOURS[1], COLOURS[0]


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if "io_scheduler" not in run.facts:
        return
    facts, tables = run.facts["io_scheduler"], run.tables
    if "io_jobs" in tables:
        _add_summary(page, run)
    if "io_policies" in tables:
        _add_policies(page, run)
    if "io_transfers" in tables:
        page.heading("The start of the run")
        _add_charts(page, run, records(tables["io_transfers"]), with_compute=True)
    if "io_schedule" in tables:
        _add_pattern(page, run, thorough)
    if "io_jobs" in tables:
        page.heading("Jobs")
        for name, note in facts["notes"].items():
            page.text(f"{name}: {note}.")
        columns = {
            "job": "Job",
            "processors": "Processors",
            "compute_s": "Compute (s)",
            "volume_gb": "Volume (GB)",
            "started_s": "Start (s)",
            "instances": "Instances",
            "late_instances": "Late",
            "solo_efficiency": "Efficiency alone",
            "efficiency": "Efficiency",
            "dilation": "Dilation",
        }
        jobs = {**tables["io_jobs"], "started_s": map(round, tables["io_jobs"]["started_s"])}
        page.table(list(columns.values()), zip(*(jobs[name] for name in columns), strict=True))


def _with_margin(metrics: Record, name: str, digits: int) -> str:
    margin = metrics.get(f"{name}_margin")
    return f"{metrics[name]:.{digits}f}" + ("" if margin is None else f" ± {margin:.{digits}f}")


def _add_summary(page: Page, run: Run) -> None:
    facts, metrics = run.facts["io_scheduler"], run.metrics
    chosen = facts.get("chosen_policy", facts["policy"])
    page.heading(
        f"I/O on {facts['platform']} under policy {facts['policy']}"
        + (f", which chose {chosen}" if chosen != facts["policy"] else "")
    )
    tiles = {
        "SysEfficiency": _with_margin(metrics, "sys_efficiency", 4),
        "its upper bound": f"{metrics['upper_bound']:.4f}",
        "Dilation": _with_margin(metrics, "dilation", 3),
        "of the file system in use": f"{metrics['io_storage_use']:.0%}",
        "simulated": readable_time(max(run.tables["io_jobs"]["ended_s"])),
    }
    if metrics.get("io_mean_wait_s"):
        tiles["mean wait in the queue"] = readable_time(metrics["io_mean_wait_s"])
    page.tiles(tiles)
    if "io_warm_up_s" in metrics:
        page.text(
            "The figures of endless jobs are those of the steady state, from "
            f"{readable_time(metrics['io_warm_up_s'])} to "
            f"{readable_time(metrics['io_duration_s'])}, with their 95% intervals."
        )
    if chosen == "hybrid":
        page.text(
            f"{metrics['io_paced_instances']:,.0f} of {metrics['io_instances']:,.0f} instances "
            "followed a pattern, and the others were served online."
        )
    elif "io_patterns" in metrics:
        page.text(
            f"The pattern promised a SysEfficiency of {metrics['io_pattern_efficiency']:.4f} "
            f"and a Dilation of {metrics['io_pattern_dilation']:.3f}."
        )


def _add_policies(page: Page, run: Run) -> None:
    facts, metrics = run.facts["io_scheduler"], run.metrics
    rows = records(run.tables["io_policies"])
    sets = len({row["set"] for row in rows})
    page.heading("Policies side by side" + (f": means of {sets} sets" if sets > 1 else ""))
    page.tiles(
        {
            f"gain in {objective} over {whom}": f"{metrics[f'io_{kind}_{name}_gain']:+.1%}"
            for kind, whom in (("none", "no scheduler"), ("online", "the best online policy"))
            for name, objective in (("efficiency", "SysEfficiency"), ("dilation", "Dilation"))
            if f"io_{kind}_efficiency" in metrics
        }
    )
    if "io_jobs" not in run.tables and facts["platform"] in PUBLISHED_GAINS:
        efficiency, dilation = PUBLISHED_GAINS[facts["platform"]]
        page.text(
            f"On their own random sets, Aupy et al. report gains of {efficiency:+.0%} and "
            f"{dilation:+.1%} for PerSched over their best online policy."
        )
    means = {
        policy: [
            fmean(row[column] for row in rows if row["policy"] == policy)
            for column in ("sys_efficiency", "dilation", "upper_bound")
        ]
        for policy in dict.fromkeys(row["policy"] for row in rows)
    }
    order = sorted(means, key=lambda policy: -means[policy][0])
    bound = means[order[0]][2]
    page.figure(
        [
            {
                "type": "scatter",
                "mode": "markers",
                "x": [means[policy][column] for policy in order],
                "y": order,
                "xaxis": axis,
                "marker": {
                    "size": 11,
                    "color": [COLOURS[policy == facts["policy"]] for policy in order],
                },
                "hovertemplate": "%{y}: %{x:.4f}<extra></extra>",
            }
            for column, axis in enumerate(("x", "x2"))
        ],
        x="SysEfficiency (dotted: upper bound)",
        xaxis={"domain": [0, 0.47]},
        xaxis2={"domain": [0.53, 1], "title": {"text": "Dilation (lower is better)"}},
        yaxis={"autorange": "reversed"},
        shapes=[_limit(x0=bound, x1=bound, yref="paper", y0=0, y1=1)],
        showlegend=False,
        height=120 + 26 * len(order),
    )
    details = {"sys_efficiency": "SysEfficiency", "dilation": "Dilation"}
    if sets == 1 and "io_margins" in run.tables:
        margins = records(run.tables["io_margins"])
        rows = [{**row, **margin} for row, margin in zip(rows, margins, strict=True)]
        details |= {f"{name}_margin": f"{title}, 95% ±" for name, title in details.items()}
    if any(row.get("mean_wait_s") for row in rows):
        details["mean_wait_s"] = "Mean wait (s)"
    page.table(
        ("Policy", *details.values()),
        [
            (
                policy,
                *(fmean(row[name] for row in rows if row["policy"] == policy) for name in details),
            )
            for policy in order
        ],
        folded="Show the figures",
    )
    # A stored run may have been made with baselines that ran for less time.
    if "io_jobs" in run.tables and facts.get("rival_duration_s"):
        page.text(f"The other policies ran for {readable_time(facts['rival_duration_s'])}.")


def _limit(**place: Any) -> dict[str, Any]:
    return {"type": "line", "line": {"dash": "dot", "color": "black", "width": 1}, **place}


def _add_pattern(page: Page, run: Run, thorough: bool) -> None:
    patterns = records(run.tables["io_patterns"])
    period = patterns[0]["period_s"]
    page.heading("The pattern" if len(patterns) == 1 else f"The first of {len(patterns)} patterns")
    folder = schedules.write_run(run)
    page.text(
        f"It repeats every {readable_time(period)}. Each job's schedule is in the folder "
        f"{folder.name}, beside this report."
    )
    windows: list[Record] = []
    for window in records(run.tables["io_schedule"]):
        for shift in (0, period) if window["pattern"] == 0 else ():
            start, end = max(window["start_s"] - shift, 0), min(window["end_s"] - shift, period)
            if start < end:
                windows.append({**window, "start_s": start, "end_s": end})
    windows.sort(key=lambda window: window["start_s"])
    if len(windows) > _MOST_WINDOWS and not thorough:
        page.text("Only its start is drawn; orrery report --thorough draws all of it.")
        cut = windows[_MOST_WINDOWS]["start_s"]
        windows = [{**one, "end_s": min(one["end_s"], cut)} for one in windows[:_MOST_WINDOWS]]
    _add_charts(page, run, windows, with_compute=False)
    if len(patterns) > 1:
        page.table(
            ("Pattern", "From (s)", "Period (s)"),
            [(one["pattern"], round(one["since_s"]), one["period_s"]) for one in patterns],
            folded="Show when each pattern took effect",
        )


def _add_charts(page: Page, run: Run, stretches: Sequence[Record], with_compute: bool) -> None:
    """A Gantt chart over the stacked bandwidth, on one axis of time."""
    ends = sorted(stretch["end_s"] for stretch in stretches)
    jobs = records(run.tables["io_jobs"])
    if len(jobs) > _MOST_BANDS:
        rows = {job: row for row, job in enumerate(sorted({one["job"] for one in stretches}))}
        if len(rows) < len(jobs):
            page.text(
                f"Of {len(jobs):,} jobs, the chart shows the {counted(len(rows), 'job')} that "
                "moved data in this time."
            )
        jobs = [jobs[job] for job in rows]
        stretches = [{**one, "job": rows[one["job"]]} for one in stretches]
    step = -(-len(jobs) // _MOST_BANDS)
    unit = "h" if ends[-1] > 10 * SECONDS["h"] else time_unit(ends[-1])[0]
    per_unit = SECONDS[unit]
    spans = {
        ("Computing", _COMPUTE): [
            (index, job["started_s"], min(job["ended_s"], ends[-1]))
            for index, job in enumerate(jobs)
            if with_compute and job["started_s"] < ends[-1]
        ],
        **{
            key: [
                (one["job"], one["start_s"], one["end_s"])
                for one in stretches
                if (one["bandwidth_gb_s"] > 0) == moves
            ]
            for key, moves in ((("Waiting", _WAIT), False), (("Moving data", _TRANSFER), True))
        },
    }
    gantt = [
        {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "yaxis": "y2",
            "meta": {"rows": [label(job["job"]) for job in jobs]},
            "marker": {"color": colour},
            "y": [job for job, _, _ in found],
            "base": [start / per_unit for _, start, _ in found],
            "x": [(end - start) / per_unit for _, start, end in found],
            "width": 0.7,
            "hoverinfo": "name",
        }
        for (name, colour), found in spans.items()
        if found
    ]
    if step == 1:
        bands = _stack(jobs, stretches, per_unit)
    else:
        bands = _stack([{"job": "All jobs"}], [{**one, "job": 0} for one in stretches], per_unit)
    rows_px, stack_px = min(24 * len(jobs), 1400) + 20, 240
    border = stack_px / (stack_px + rows_px)
    limit = run.facts["io_scheduler"]["bandwidth_gb_s"]
    in_view = ends[min(_BARS_IN_VIEW * len(jobs), len(ends) - 1)]
    page.figure(
        [*gantt, *bands],
        x=f"Time ({unit}); drag to zoom, double-click for all",
        y="GB/s (dotted: the limit)",
        xaxis={"range": [0, in_view / per_unit]},
        yaxis={"domain": [0, border * 0.92], "rangemode": "tozero"},
        yaxis2={
            "domain": [border, 1],
            "range": [len(jobs) - 0.5, -0.5],
            "tickvals": list(range(0, len(jobs), step)),
            "ticktext": [
                label(job["job"][:30])
                + f' <span style="color:{_colour(index)}">■</span>' * (step == 1)
                for index, job in enumerate(jobs[::step])
            ],
            "automargin": True,
            "zeroline": False,
            "showgrid": False,
        },
        shapes=[_limit(xref="paper", x0=0, x1=1, y0=limit, y1=limit)],
        barmode="overlay",
        height=stack_px + rows_px + 90,
    )


def _colour(job: int) -> str:
    return COLOURS[job % len(COLOURS)]


def _stack(jobs: Sequence[Record], stretches: Sequence[Record], per_unit: float) -> list[Record]:
    """For each job, the outline of its band on top of those before it."""
    changes: list[dict[float, float]] = [{} for _ in jobs]
    for one in stretches:
        own = changes[one["job"]]
        for time, sign in ((one["start_s"], 1), (one["end_s"], -1)):
            own[time] = own.get(time, 0) + sign * one["bandwidth_gb_s"]
    below: dict[float, float] = {0: 0}
    traces: list[Record] = []
    for index, own in enumerate(changes):
        below = {time: below.get(time, 0) + own.get(time, 0) for time in sorted({*below, *own})}
        traces.append(
            {
                "type": "scatter",
                "mode": "lines",
                "name": label(jobs[index]["job"]),
                "x": [float(f"{time / per_unit:.9g}") for time in below],
                "y": [round(total, 9) for total in itertools.accumulate(below.values())],
                "line": {"shape": "hv", "width": 0},
                "fill": "tonexty" if traces else "tozeroy",
                "fillcolor": _colour(index),
                "hoveron": "fills",
                "showlegend": False,
            }
        )
    return traces
