# SPDX-License-Identifier: BSD-3-Clause
"""The locality-aware roofline of Denoyelle et al., with every roof found by simulation."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

from orrery.knl_memory.hardware import Layout
from orrery.knl_memory.options import SECTIONS
from orrery.knl_memory.study import Study, cluster_bandwidths
from orrery.report.page import COLOURS, Page, label
from orrery.runs import Run

#: These head the fields of a ``Roof`` that follow its cluster.
ROOF_HEADINGS = ("Memory", "Pattern", "In cluster", "GB/s", "±")

_GIB = 2**30
#: This many FLOPs for each word hide any load.
_PEAK_FLOPS = 1024
_DASHES = {"remote": "dash", "contended": "dot", "congested": "dashdot", "all local": "longdash"}


@dataclass(frozen=True)
class Roof:
    cluster: int
    memory: str
    #: local, remote, all local, contended or congested.
    pattern: str
    #: The cluster whose memory is read, if it is one.
    home: int | None
    bandwidth_gb_s: float
    #: Half the width of its 95% interval.
    bandwidth_gb_s_margin: float


@dataclass(frozen=True)
class Point:
    """What one cluster achieves in a kernel."""

    cluster: int
    kernel: str
    flops_per_byte: float
    gflop_s: float
    #: Half the width of its 95% interval. A stored run may have none.
    gflop_s_margin: float | None


@dataclass(frozen=True)
class _Probe:
    memory: str
    pattern: str
    home: int | None
    params: dict[str, Any]


def _probes(layout: Layout) -> Iterator[_Probe]:
    for level, size in (("L1", layout.l1_bytes), ("L2", layout.l2_bytes_per_core)):
        yield _Probe(level, "local", None, {"footprint": f"{layout.cores * size // 2}B"})

    # Each memory has the tier to bind to, and how much of it each cluster reads.
    memories = {"DDR": ("ddr", min(layout.ddr_bytes // 2, _GIB))}
    if layout.cache_bytes:
        fitting = min(layout.cache_bytes // 2, layout.ddr_bytes // 2, _GIB)
        memories = {"MCDRAM cache": ("ddr", fitting)}
        if 2 * layout.cache_bytes < layout.ddr_bytes:
            memories["DDR behind the cache"] = ("ddr", 2 * layout.cache_bytes)
    if layout.flat_bytes:
        memories["MCDRAM"] = ("mcdram", min(layout.flat_bytes // 2, _GIB))

    for memory, (tier, size) in memories.items():
        for home in range(layout.clusters):
            bound = {"place": tier, "bind_node": home, "footprint": f"{size}B"}
            for cluster in range(layout.clusters):
                pattern = "local" if cluster == home else "remote"
                yield _Probe(memory, pattern, home, {**bound, "cpu_node": cluster})
            if layout.clusters > 1:
                yield _Probe(memory, "contended", home, bound)
        if layout.clusters > 1:
            whole = {"footprint": f"{size * layout.clusters}B"}
            yield _Probe(memory, "all local", None, {**whole, "place": tier})
            yield _Probe(memory, "congested", None, {**whole, "place": f"interleave-{tier}"})


def machine_of(params: dict[str, Any]) -> dict[str, Any]:
    """Roofs are of the machine in its modes, whatever the kernel and its placement."""
    dropped = {*SECTIONS["kernel"].split(), *SECTIONS["threads and pages"].split()} - {"page_size"}
    return {name: value for name, value in params.items() if name not in dropped}


def _margin_share(run: Run) -> float:
    return run.metrics["bandwidth_gb_s_margin"] / run.metrics["bandwidth_gb_s"]


def find_roofs(study: Study) -> list[Roof]:
    machine = {**machine_of(study.given), "pages": "ordered"}

    def measure(probe: _Probe) -> list[Roof]:
        run = study.run({**machine, "kernel": "load", **probe.params})
        return [
            Roof(cluster, probe.memory, probe.pattern, probe.home, rate, rate * _margin_share(run))
            for cluster, rate in cluster_bandwidths(run).items()
        ]

    found = study.bench.map(measure, list(_probes(study.layout(machine))))
    return sorted((roof for roofs in found for roof in roofs), key=lambda roof: roof.cluster)


def find_peaks(study: Study) -> dict[int, float]:
    """Returns each cluster's peak in GFLOP/s."""
    machine = {**machine_of(study.given), "pages": "ordered"}
    in_l1 = next(_probes(study.layout(machine))).params
    kernel = {"kernel": "arrays", "arrays": "a:read", "flops": _PEAK_FLOPS}
    run = study.run({**machine, **in_l1, **kernel})
    return {point.cluster: point.gflop_s for point in points_of("peak", run)}


def points_of(name: str, run: Run) -> list[Point]:
    intensity = run.metrics["kernel_flops_per_byte"]
    rates = {cluster: rate * intensity for cluster, rate in cluster_bandwidths(run).items()}
    has_margin = "bandwidth_gb_s_margin" in run.metrics
    return [
        Point(cluster, name, intensity, rate, rate * _margin_share(run) if has_margin else None)
        for cluster, rate in rates.items()
    ]


def _line(roof: Roof, peak: float, span: tuple[float, float], colour: str) -> dict[str, Any]:
    ridge = peak / roof.bandwidth_gb_s
    return {
        "x": [span[0], ridge],
        "y": [span[0] * roof.bandwidth_gb_s, peak],
        "mode": "lines",
        "name": f"{roof.memory}, {roof.pattern}: {roof.bandwidth_gb_s:,.1f} GB/s",
        "line": {"color": colour, "dash": _DASHES.get(roof.pattern, "solid"), "width": 1.7},
    }


def add_chart(page: Page, peak: float, roofs: list[Roof], points: list[Point]) -> None:
    """Draws one cluster. Among roofs that differ only in their home, the lowest is drawn."""
    lowest: dict[tuple[str, str], Roof] = {}
    for roof in roofs:
        key = (roof.memory, roof.pattern)
        lowest[key] = min(lowest.get(key, roof), roof, key=lambda one: one.bandwidth_gb_s)
    marks = [point.flops_per_byte for point in points]
    marks += [peak / roof.bandwidth_gb_s for roof in roofs]
    span = (min(marks) / 4, max(marks) * 2)
    memories = list(dict.fromkeys(roof.memory for roof in roofs))
    traces = [
        {
            "x": [min(peak / roof.bandwidth_gb_s for roof in roofs), span[1]],
            "y": [peak, peak],
            "mode": "lines",
            "name": f"Peak: {peak:,.0f} GFLOP/s",
            "line": {"color": "black"},
        },
        *(
            _line(roof, peak, span, COLOURS[memories.index(roof.memory)])
            for roof in lowest.values()
        ),
        {
            "x": [point.flops_per_byte for point in points],
            "y": [point.gflop_s for point in points],
            "text": [label(point.kernel) for point in points],
            "mode": "markers+text",
            "textposition": "top left",
            "marker": {"color": "black", "size": 9},
            "name": "Kernels",
        },
    ]
    log = {"type": "log", "dtick": 1}
    page.figure(
        traces,
        "FLOPs for each useful byte",
        "GFLOP/s",
        xaxis=log,
        yaxis=log,
        height=560,
        legend={"orientation": "h", "y": -0.2, "yanchor": "top"},
    )
    page.table(ROOF_HEADINGS, [astuple(roof)[1:] for roof in roofs], folded="Show every roof")
