# SPDX-License-Identifier: BSD-3-Clause
"""Figures of a node's wiring and of its rings."""

import math
from collections.abc import Mapping, Sequence
from string import digits
from typing import Any

from orrery.gpu_node.devices import bridges_above
from orrery.report.page import COLOURS, Page, Trace

Point = tuple[float, float]
_NO_AXIS = {"visible": False}
_CAPTIONS = {"socket": "CPU", "nic": "NIC"}
_LINK_KINDS = {
    "nvlink": ("NVLink", COLOURS[2]),
    "pcie_link": ("PCIe", COLOURS[0]),
    "root_link": ("PCIe", COLOURS[0]),
    "socket_link": ("Between sockets", COLOURS[1]),
}


def _places(paths: Sequence[Sequence[int]], nic_gpus: Sequence[int]) -> dict[str, Point]:
    """The GPUs in a row in PCIe order, with the tree above them, and each NIC beside its GPU."""
    order = sorted(range(len(paths)), key=lambda gpu: (paths[gpu], gpu))
    top = max(map(len, paths))
    below: dict[tuple[str, int], list[int]] = {}
    for column, gpu in enumerate(order):
        for depth, bridge in enumerate(bridges_above(tuple(paths[gpu]))):
            below.setdefault((bridge, top - depth), []).append(column)
    return {
        **{f"gpu{gpu}": (column, 0) for column, gpu in enumerate(order)},
        **{f"nic{nic}": (order.index(gpu) - 0.4, 0.5) for nic, gpu in enumerate(nic_gpus)},
        **{
            bridge: (sum(columns) / len(columns), height)
            for (bridge, height), columns in below.items()
        },
    }


def _curve(a: Point, b: Point, sag: float) -> dict[str, list[float]]:
    shares = [step / 16 for step in range(17)]
    return {
        "x": [a[0] + share * (b[0] - a[0]) for share in shares],
        "y": [a[1] + share * (b[1] - a[1]) - 4 * sag * share * (1 - share) for share in shares],
    }


def _devices(places: Mapping[str, Point], size: int) -> Trace:
    names = [
        name[3:] if name.startswith("gpu") else _CAPTIONS.get(name.rstrip(digits), "")
        for name in places
    ]
    return {
        "x": [x for x, _ in places.values()],
        "y": [y for _, y in places.values()],
        "mode": "markers+text",
        "text": names,
        "hovertext": list(places),
        "hoverinfo": "text",
        "showlegend": False,
        "marker": {
            "size": [size if name else size // 2 for name in names],
            "symbol": ["circle" if name.isdigit() else "square" for name in names],
            "color": "#f1f4f8",
            "opacity": 1,
            "line": {"color": "#1c2430", "width": 1},
        },
    }


def draw_wiring(page: Page, node: Mapping[str, Any], use: Mapping[str, float]) -> None:
    """``use`` is the share of the time for which each link's busier way was sending."""
    places = _places(node["pcie_paths"], node.get("nic_gpus", []))
    count = len(node["pcie_paths"])
    if any(link["b"] == "nvswitch" for link in node["links"]):
        places["nvswitch"] = ((count - 1) / 2, -1.5)
    traces: list[Trace] = []
    shown = set()
    for link in node["links"]:
        if link["a"] not in places or link["b"] not in places:  # A socket with no GPU.
            continue
        a, b = places[link["a"]], places[link["b"]]
        kind, colour = _LINK_KINDS[link["part"]]
        share = use[link["link"]]
        sag = (
            0.0
            if a[1] != b[1] or kind == "PCIe"
            else abs(a[0] - b[0]) / count * (3 if a[1] == 0 else -0.5)
        )
        traces.append(
            {
                **_curve(a, b, sag),
                "mode": "lines",
                "line": {
                    "color": colour,
                    "width": 1 + 6 * share,
                    "dash": "solid" if share else "dot",
                },
                "name": kind,
                "legendgroup": kind,
                "showlegend": kind not in shown,
                "hovertext": f"{link['a']} and {link['b']}: {share:.1%}",
                "hoverinfo": "text",
            }
        )
        shown.add(kind)
    page.figure(
        [*traces, _devices(places, 30 if count <= 8 else 22)], xaxis=_NO_AXIS, yaxis=_NO_AXIS
    )


def draw_rings(page: Page, rings: Sequence[Sequence[Mapping[str, Any]]]) -> None:
    """Each ring is a list of hops. A hop bends to its own side, so two ways never coincide."""
    gpus = sorted(hop["from"] for hop in rings[0])
    angles = {gpu: 2 * math.pi * (place + 0.5) / len(gpus) for place, gpu in enumerate(gpus)}
    places = {gpu: (math.sin(angle), math.cos(angle)) for gpu, angle in angles.items()}
    traces: list[Trace] = []
    for number, ring in enumerate(rings):
        colour = COLOURS[number % len(COLOURS)]
        for hop in ring:
            (ax, ay), (bx, by) = places[hop["from"]], places[hop["to"]]
            bend = (0.03 + 0.05 * number / len(rings)) / math.hypot(bx - ax, by - ay)
            traces.append(
                {
                    "x": [ax, (ax + bx) / 2 + bend * (by - ay), bx],
                    "y": [ay, (ay + by) / 2 - bend * (bx - ax), by],
                    "mode": "lines+markers",
                    "line": {
                        "color": colour,
                        "shape": "spline",
                        "dash": "solid" if hop["by"] == "NVLink" else "dash",
                    },
                    "marker": {
                        "symbol": "arrow",
                        "angleref": "previous",
                        "size": [0, 13, 0],
                        "opacity": 1,
                    },
                    "name": f"Ring {number}",
                    "legendgroup": number + 1,
                    "showlegend": hop is ring[0],
                    "hovertext": f"{hop['from']} to {hop['to']} by {hop['by']}",
                    "hoverinfo": "text",
                }
            )
    devices = _devices({f"gpu{gpu}": place for gpu, place in places.items()}, 30)
    page.figure(
        [*traces, devices], xaxis=_NO_AXIS, yaxis={**_NO_AXIS, "scaleanchor": "x"}, height=460
    )
