# SPDX-License-Identifier: BSD-3-Clause
"""The CSV files and the report of a sweep."""

import itertools
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from orrery import accuracy
from orrery.launch import as_options
from orrery.report import declarations
from orrery.report.page import COLOURS, Page, Trace, label
from orrery.report.words import RESULTS, axis_of, name_and_unit
from orrery.runs import Run
from orrery.sweep.grid import Estimate, Point, Sample, Summary, summarize, value_names
from orrery.textfiles import counted, csv_text, readable, write_whole
from orrery.units import readable_time

#: What to plot for a network: a title, the metrics that share the figure, and the axis.
_NETWORK_FIGURES = (
    ("Latency", ["latency_mean_ns"], "Mean latency (ns)"),
    ("Accepted load", ["accepted_load"], "Share of the host links' bandwidth"),
    ("Packets routed minimally", ["minimal_share"], "Share of packets"),
    (
        "Link use by class",
        ["global_link_use", "local_link_use", "host_link_use"],
        "Share of time sending",
    ),
)
#: In a caption, these values would say nothing without the name of their option.
_BARE_WORDS = ("on", "off", "yes", "no", "true", "false", "none", "auto", "full", "all")
_MOST_FIGURES = 12
_DASHES = ("solid", "dash", "dot")
_TABLES = (
    "runs.csv",
    "summary.csv",
    "saturation.csv",
    "high_fidelity_runs.csv",
    "surrogate.csv",
    "surrogate.json",
)
REPORT_FILE = "report.html"


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """A place for a sweep's new files. Earlier ones that differ are then moved to earlier/N/."""

    def tables(place: Path) -> dict[str, bytes]:
        return {name: (place / name).read_bytes() for name in _TABLES if (place / name).exists()}

    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        staging = Path(name)
        yield staging
        # The report leaves first and comes last, so it never stands beside others' tables.
        earlier = [file for file in (REPORT_FILE, *_TABLES) if (folder / file).exists()]
        if earlier and tables(folder) != tables(staging):
            places = (folder / "earlier" / str(number) for number in itertools.count(1))
            place = next(place for place in places if not place.exists())
            place.mkdir(parents=True)
            for file in earlier:
                (folder / file).rename(place / file)
        for file in (*tables(staging), REPORT_FILE):
            (staging / file).replace(folder / file)


def _heading(metric: str, samples: Sequence[Sample]) -> str:
    """A metric may have the name of a varied option, as the network's ``nodes`` has."""
    return f"{metric}_metric" if metric in samples[0].point else metric


def write_samples(path: Path, samples: Sequence[Sample]) -> None:
    names = value_names(samples)
    headings = [_heading(name, samples) for name in names]
    with_folders = bool(samples[0].folder)
    rows: list[list[object]] = [
        [*samples[0].point, "seed", *headings, *["run"] * with_folders, "warnings"]
    ]
    for sample in samples:
        rows.append([*sample.point.values(), sample.seed, *map(sample.values.get, names)])
        rows[-1] += [*[sample.folder] * with_folders, " ".join(sample.warnings)]
    write_whole(path, csv_text(rows))


def warnings_of(samples: Sequence[Sample]) -> list[str]:
    """Each warning of the runs once, with the points that gave it."""
    given_at: dict[str, dict[str, None]] = {}
    for sample in samples:
        for warning in sample.warnings:
            given_at.setdefault(warning, {})[" ".join(as_options(sample.point))] = None
    point_count = len({tuple(sample.point.values()) for sample in samples})
    lines = []
    for warning, points in given_at.items():
        first, *others = points
        more = f" and at {counted(len(others), 'more point')}" if others else ""
        lines.append(warning if len(points) == point_count else f"With {first}{more}: {warning}")
    return lines


def write_summary(path: Path, samples: Sequence[Sample]) -> None:
    names = value_names(samples)
    headings = [_heading(name, samples) for name in names]
    rows: list[list[object]] = [
        [*samples[0].point, "seeds", *(n + end for n in headings for end in ("", "_ci95"))]
    ]
    for summary in summarize(samples):
        rows.append([*summary.point.values(), summary.seeds])
        for estimate in map(summary.estimates.get, names):
            rows[-1] += [estimate.mean, estimate.margin] if estimate else [None, None]
    write_whole(path, csv_text(rows))


def summary_table(
    samples: Sequence[Sample], names: Sequence[str]
) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and rows, with each value as its mean ± the 95% interval."""
    summaries = summarize(samples)
    axes = {
        name: axis_of(name, max(s.estimates[name].mean for s in summaries if name in s.estimates))
        for name in names
    }

    def cell(estimate: Estimate | None, scale: float) -> str:
        if estimate is None:
            return ""
        margin = float(f"{scale * (estimate.margin or 0):.2g}")
        return readable(scale * estimate.mean) + f" ± {readable(margin)}" * (margin > 0)

    rows = [
        [*s.point.values(), *(cell(s.estimates.get(name), axes[name][1]) for name in axes)]
        for s in summaries
    ]
    return [*option_headings(samples[0].point), *(title for title, _ in axes.values())], rows


def option_headings(point: Point) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name in point]


def result_among(names: Sequence[str]) -> str | None:
    """Returns the metric that is a config's result. Its runtime_s may cover only a part of that."""
    return next((name for name in RESULTS if name in names), None)


def _is_of_a_network(names: Sequence[str]) -> bool:
    return all(name in names for _, metrics, _ in _NETWORK_FIGURES for name in metrics)


def headline_metrics(names: Sequence[str], plotted: Sequence[str]) -> Sequence[str]:
    """Returns the few metrics to print: those asked for, those of a network, or the result."""
    if _is_of_a_network(names):
        return plotted or ["accepted_load", "latency_mean_ns"]
    result = result_among(names)
    return plotted or ([result] if result else [])


def _by_interest(runs: Sequence[Sample]) -> list[str]:
    """The metrics, with the run time first, and those that are the same in every run last."""
    names = value_names(runs)
    first = headline_metrics(names, ())
    return sorted(
        names, key=lambda name: (name not in first, len({r.values.get(name) for r in runs}) == 1)
    )


def write_report(
    path: Path,
    folder: Path,
    title: str,
    command: str,
    runs: Sequence[Sample],
    rates: Sequence[Sample],
    plotted: Sequence[str],
    failures: str = "",
    opening: Callable[[Page], None] | None = None,
) -> None:
    """``folder`` holds the runs. ``opening`` adds what stands above their own figures."""
    page = Page(title, command)
    if failures:
        page.text(f"This sweep is not whole: {failures}")
    # One run of each point stands for its seeds.
    places = {tuple(sample.point.values()): sample.folder for sample in runs if sample.folder}
    examples = [Run(folder / place) for place in places.values()]
    if opening:
        opening(page)
        page.heading("Low-fidelity runs")
    elif rates:
        _add_extremes(page, rates, "saturation_rate")
    elif runs:
        _add_extremes(
            page, runs, [*headline_metrics(value_names(runs), plotted), *_by_interest(runs)][0]
        )
    searched = accuracy.statements({"synthetic-dragonfly", "synthetic-torus"}) if rates else []
    page.accuracy([*searched, *(line for run in examples for line in accuracy.of_run(run.results))])
    for warning in warnings_of([*runs, *rates]):
        page.warning(warning)
    if len({sample.seed for sample in (*runs, *rates)}) > 1:
        page.text(
            "Each point is a mean over the seeds. A bar through it is a 95% confidence interval."
        )
    else:
        page.text("Each point comes from one seed. More --seeds would show how much it varies.")
    if rates:
        names = value_names(rates)
        page.heading("Saturation")
        page.text("The highest load that every flow sustains, found by search to within 2%.")
        summaries = summarize(rates)
        bars = [
            _trace(
                summaries,
                name,
                [label(caption(s.point)) for s in summaries],
                name_and_unit(name)[0],
            )
            for name in names
        ]
        page.figure([{**bar, "type": "bar"} for bar in bars], y="Load", xaxis={"type": "category"})
        page.table(*summary_table(rates, names))
    if runs:
        names = _by_interest(runs)
        network = not plotted and _is_of_a_network(names)
        own = [(name_and_unit(name)[0], [name], "") for name in plotted or names[:_MOST_FIGURES]]
        figures = _NETWORK_FIGURES if network else own
        declared = declarations(examples[0]) if examples and not network else {}
        for heading, metrics, axis in figures:
            page.heading(heading)
            if meaning := declared.get(metrics[0], ("", ""))[1]:
                page.text(f"{metrics[0]}: {meaning}")
            _add_curves(page, summarize(runs), metrics, axis)
        page.table(*summary_table(runs, names), folded="Show every metric")
    page.write(path)


def _add_extremes(page: Page, samples: Sequence[Sample], metric: str) -> None:
    """The points with the lowest and the highest mean are the sweep's answer."""
    means = {
        caption(one.point): one.estimates[metric].mean
        for one in summarize(samples)
        if metric in one.estimates
    }
    name, unit = name_and_unit(metric)
    tiles = {}
    for end, choose in (("lowest", min), ("highest", max)) if means else ():
        point = choose(means, key=means.__getitem__)
        value = readable_time(means[point]) if unit == "s" else f"{readable(means[point])} {unit}"
        tiles[f"{name} is {end} with {point}"] = value
    page.tiles(tiles)


def caption(point: Point) -> str:
    return (
        ", ".join(
            value if re.match("[A-Za-z]", value) and value not in _BARE_WORDS else f"{name} {value}"
            for name, value in point.items()
        )
        or "all"
    )


def _trace(
    summaries: Sequence[Summary], metric: str, xs: Sequence[object], name: str, scale: float = 1
) -> Trace:
    estimates = [summary.estimates.get(metric) for summary in summaries]
    margins = [e and e.margin and scale * e.margin for e in estimates]
    trace = {"name": label(name), "x": xs, "y": [e and scale * e.mean for e in estimates]}
    return {**trace, "error_y": {"array": margins, "thickness": 1}} if any(margins) else trace


def _is_number(text: str) -> bool:
    return re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", text) is not None


def horizontal(points: Sequence[Point]) -> str:
    """The load if it varies, or else the option with the most values."""
    counts = {name: len({point[name] for point in points}) for name in points[0]}
    return "load" if "load" in counts else max(counts, key=counts.__getitem__, default="")


def _add_curves(
    page: Page, summaries: Sequence[Summary], metrics: Sequence[str], axis: str
) -> None:
    across = horizontal([summary.point for summary in summaries])
    numeric = all(_is_number(summary.point.get(across, "")) for summary in summaries)
    means = [s.estimates[metrics[0]].mean for s in summaries if metrics[0] in s.estimates]
    axis, scale = (axis, 1.0) if axis else axis_of(metrics[0], max(means, default=0))
    curves: dict[str, list[Summary]] = {}
    for summary in summaries:
        others = {name: value for name, value in summary.point.items() if name != across}
        curves.setdefault(caption(others), []).append(summary)
    traces: list[Mapping[str, object]] = []
    for number, (title, curve) in enumerate(curves.items()):
        if numeric:
            curve.sort(key=lambda summary: float(summary.point[across]))
        xs = [
            float(s.point[across]) if numeric else label(s.point.get(across, "all")) for s in curve
        ]
        for metric, dash in zip(metrics, _DASHES, strict=False):
            name = f"{title}: {metric.split('_')[0]}" if len(metrics) > 1 else title
            line = {"color": COLOURS[number % len(COLOURS)], "dash": dash}
            traces.append(
                {**_trace(curve, metric, xs, name, scale), "mode": "lines+markers", "line": line}
            )
    wide = bool(means) and 0 < 20 * min(means) < max(means)  # As latency is, past saturation.
    page.figure(
        traces,
        x=across.replace("_", " "),
        y=axis,
        xaxis={"type": "linear" if numeric else "category"},
        yaxis={"type": "log"} if wide else {"rangemode": "tozero"},
    )
