# SPDX-License-Identifier: BSD-3-Clause
"""The network's part of a run's report."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orrery import native
from orrery.dragonfly.network import ELEMENTS
from orrery.dragonfly.options import params_of
from orrery.dragonfly.program_sizes import sizes
from orrery.network.shapes import topology_of
from orrery.report.page import COLOURS, Page, Trace
from orrery.runs import Run
from orrery.saturation import sustains
from orrery.textfiles import counted, readable

_CLASSES = ("host", "local", "global")
# From idle to full. Each step is one trace of the picture.
_SHADES = ("#d9e3ee", "#a9c6e3", "#6ea6d2", "#3f83bd", "#e8b04a", "#e07b28", "#b3261e")
_SCALE = [
    [(step + end) / len(_SHADES), shade] for step, shade in enumerate(_SHADES) for end in (0, 1)
]
_MOST_GROUPS_ON_A_CIRCLE = 64
_BUSIEST_SHOWN = 10
_GROUPS = {
    "Fat tree": "A group is a pod or a leaf, and the last is the top level. ",
    **dict.fromkeys(("Torus", "Mesh"), "A group is a plane of the first dimension. "),
}
# A model of this size solves in about a second.
_MOST_ENTRIES_UNASKED = 200_000


@dataclass(frozen=True)
class _Link:
    router: int
    far_router: int
    group: int
    far_group: int
    kind: str
    speed: float
    use: float


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if run.element_params(*ELEMENTS) is None:
        return
    params = params_of(run)
    synthetic = "sustained_share" in run.metrics
    wiring = native.call("network.topology", params)
    if synthetic:
        _add_headline(page, run, params, wiring["title"])
    links = _links(run, params, synthetic)
    _add_groups(page, links, wiring)
    _add_link_use(page, links)
    if synthetic and topology_of(params) == "dragonfly":
        _add_model(page, run, params, thorough)


def _links(run: Run, params: dict[str, Any], synthetic: bool) -> list[_Link]:
    table = run.tables["links"]
    span_ns = run.results["simulated_time_s"] * 1e9
    if "measured_ns" in run.metrics:
        span_ns = run.metrics["measured_ns"]
    elif synthetic:  # A stored run without that metric ended with its cycles.
        cycles = float(params["cycles"])
        span_ns *= 1 - float(params["warmup"] or cycles // 2) / cycles
    columns = ("router", "far_router", "group", "far_group", "class", "speed")
    uses = [busy / span_ns if busy else 0 for busy in table["busy_ns"]]
    return [_Link(*row) for row in zip(*(table[name] for name in columns), uses, strict=True)]


def _keeps_up(metrics: Mapping[str, float]) -> bool | None:
    """None if the run was too short to tell."""
    if "converged" not in metrics:
        return sustains(metrics)
    if metrics["saturated"]:
        return False
    return True if metrics["converged"] else None


def _with_margin(metrics: Mapping[str, float], name: str) -> str:
    margin = metrics.get(name + "_margin")
    return readable(metrics[name]) + (
        "" if margin is None else f" ± {readable(float(f'{margin:.2g}'))}"
    )


def _add_headline(page: Page, run: Run, params: dict[str, Any], title: str) -> None:
    metrics = run.metrics
    keeps_up = _keeps_up(metrics)
    verdict = {
        True: "The network sustains this load.",
        False: "The network does not keep up: the worst-served flow gets "
        f"{metrics['sustained_share']:.0%} of what it offers, so latency grows without bound.",
        None: "The run is too short to tell whether the network sustains this load.",
    }[keeps_up]
    page.heading(title)
    page.text(
        f"The network has {counted(int(metrics['nodes']), 'node')} on "
        f"{counted(int(metrics['routers']), 'router')}, with {params['routing']} "
        f"routing and {params['traffic']} traffic. {verdict}"
    )
    tiles = {"offered load": f"{metrics['offered_load']:.3f}"}
    if metrics.get("long_enough", 1):
        tiles["accepted load"] = _with_margin(metrics, "accepted_load")
        if keeps_up:
            tiles["mean latency"] = _with_margin(metrics, "latency_mean_ns") + " ns"
            tiles["99th percentile"] = f"{readable(metrics['latency_p99_ns'])} ns"
        tiles["routed minimally"] = f"{metrics['minimal_share']:.1%}"
    page.tiles(tiles)


def _add_groups(page: Page, links: list[_Link], wiring: dict[str, Any]) -> None:
    groups = wiring["groups"][-1] + 1
    uses: dict[tuple[int, int], list[float]] = defaultdict(list)
    for link in links:
        if link.kind != "host":
            uses[link.group, link.far_group].append(link.use)
    means = {pair: sum(values) / len(values) for pair, values in uses.items()}
    faulty = {
        (wiring["groups"][a], wiring["groups"][b]) for a, b, speed in wiring["links"] if speed < 1
    }

    page.heading("The network's groups")
    if groups <= _MOST_GROUPS_ON_A_CIRCLE:
        page.text(
            _GROUPS.get(wiring["title"], "")
            + "A line is the links between two groups, coloured by their use in the busier "
            "direction. A disc is a group, coloured by the use of the links within it."
            + (" Dotted lines and black rims mark failed or slowed links." if faulty else "")
        )
        hidden = {"visible": False}
        page.figure(
            _circle(groups, means, faulty),
            height=560,
            showlegend=False,
            xaxis=hidden,
            yaxis={**hidden, "scaleanchor": "x"},
        )
    page.text(
        "Mean link use from each group to each other, with those within a group on the diagonal."
    )
    grid = [[means.get((row, column)) for column in range(groups)] for row in range(groups)]
    heat = {
        "type": "heatmap",
        "name": "mean link use",
        "z": grid,
        "zmin": 0,
        "zmax": 1,
        "colorscale": _SCALE,
        "colorbar": {"tickformat": ".1~%"},
    }
    hover = "group %{y} to %{x}: %{z:.1%}<extra></extra>"
    whole = {"dtick": max(groups // 12, 1), "showgrid": False, "zeroline": False}
    page.figure(
        [{**heat, "hovertemplate": hover}], x="To group", y="From group", xaxis=whole, yaxis=whole
    )


def _circle(
    groups: int, means: dict[tuple[int, int], float], faulty: set[tuple[int, int]]
) -> list[Trace]:
    xs = [round(math.sin(2 * math.pi * group / groups), 4) for group in range(groups)]
    ys = [round(math.cos(2 * math.pi * group / groups), 4) for group in range(groups)]

    def chords(pairs: list[tuple[int, int]], **line: object) -> Trace:
        x, y = (
            [value for a, b in pairs for value in (axis[a], axis[b], None)] for axis in (xs, ys)
        )
        return {"x": x, "y": y, "mode": "lines", "hoverinfo": "skip", "line": line}

    steps: list[list[tuple[int, int]]] = [[] for _ in _SHADES]
    for (a, b), use in means.items():
        if a < b:
            steps[min(int(max(use, means[b, a]) * len(_SHADES)), len(_SHADES) - 1)].append((a, b))
    width = min(4, max(16 / groups, 0.5))
    traces = [
        chords(pairs, color=_SHADES[step], width=width * (1 + step / 4))
        for step, pairs in enumerate(steps)
    ]
    traces.append(
        chords([(a, b) for a, b in sorted(faulty) if a != b], color="black", dash="dot", width=2)
    )
    marker = {
        "size": min(36, 900 / groups),
        "color": [means.get((group, group), 0) for group in range(groups)],
        "cmin": 0,
        "cmax": 1,
        "colorscale": _SCALE,
        "colorbar": {"title": {"text": "Link use"}, "tickformat": ".1~%"},
        "line": {
            "color": ["black" if (group, group) in faulty else "white" for group in range(groups)],
            "width": 2,
        },
    }
    hover = "group %{text}: own links %{marker.color:.1%}<extra></extra>"
    discs = {
        "x": xs,
        "y": ys,
        "mode": "markers",
        "text": list(range(groups)),
        "marker": marker,
    }
    outside = {
        "x": [1.14 * x for x in xs],
        "y": [1.14 * y for y in ys],
        "mode": "text",
        "hoverinfo": "skip",
    }
    return [*traces, {**discs, "hovertemplate": hover}, {**discs, **outside}]


def _add_link_use(page: Page, links: list[_Link]) -> None:
    page.heading("Link use by class")
    traces = []
    for kind, colour in zip(_CLASSES, COLOURS, strict=False):
        uses = sorted((link.use for link in links if link.kind == kind), reverse=True)
        ranks = (
            sorted({*range(0, len(uses), max(len(uses) // 400, 1)), len(uses) - 1}) if uses else []
        )
        shares = [rank / max(len(uses) - 1, 1) for rank in ranks]
        traces.append(
            {
                "name": kind,
                "x": shares,
                "y": [uses[r] for r in ranks],
                "mode": "lines",
                "line": {"color": colour},
            }
        )
    # Significant digits keep the ticks apart, however little the links are used.
    percent = {"tickformat": ".3~p", "rangemode": "tozero"}
    page.figure(
        traces,
        x="Links of the class, busiest first",
        y="Time spent sending",
        xaxis=percent,
        yaxis=percent,
    )
    busiest = sorted(links, key=lambda link: -link.use)[:_BUSIEST_SHOWN]
    page.table(
        ("From router", "To router", "Class", "Speed", "Use"),
        [
            (k.router, None if k.kind == "host" else k.far_router, k.kind, k.speed, round(k.use, 3))
            for k in busiest
        ],
        folded="Show the busiest links",
    )


def _add_model(page: Page, run: Run, params: dict[str, Any], thorough: bool) -> None:
    page.heading("Model beside simulation")
    if not thorough and sizes(**params)[3][1] > _MOST_ENTRIES_UNASKED:
        page.text(
            "Model 3 takes a while for this network and traffic. "
            f"To add it: orrery report {run.folder} --thorough"
        )
        return
    from orrery.dragonfly.model import ModelTooLargeError, ugal_throughput

    try:
        model = ugal_throughput(3, **params)
    except ModelTooLargeError as error:
        page.text(f"{error}.")
        return
    load = float(params["load"])
    outcome = {
        True: f"{params['routing']} sustained it",
        False: f"{params['routing']} did not sustain it",
        None: "was too short to tell whether that is sustained",
    }[_keeps_up(run.metrics)]
    page.text(
        f"Model 3 puts the saturation of UGAL-G at a load of {model.rate:.3f}, limited by "
        f"{model.limited_by}. This run offered {load / model.rate:.0%} of that, and {outcome}."
    )
    if _keeps_up(run.metrics) is None:
        return
    shares = {kind: sum(split.values()) for kind, split in model.split.items()}
    hops = sum(length * share for split in model.split.values() for length, share in split.items())
    page.table(
        ("", "Model 3, at saturation", "This run"),
        [
            ("Load that every flow gets", model.rate, load * run.metrics["sustained_share"]),
            ("Share routed minimally", shares["min"], run.metrics["minimal_share"]),
            ("Mean hops", hops, run.metrics["hops_mean"]),
        ],
    )
    bars = [
        {"type": "bar", "name": kind.upper(), "x": list(split), "y": list(split.values())}
        for kind, split in model.split.items()
    ]
    page.figure(
        bars,
        x="Path length in hops",
        y="Share of traffic in the model",
        barmode="stack",
        height=300,
        xaxis={"dtick": 1},
        yaxis={"tickformat": ".1~%"},
    )
