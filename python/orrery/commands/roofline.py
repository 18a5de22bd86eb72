# SPDX-License-Identifier: BSD-3-Clause
"""Draw a node's locality-aware roofline for each cluster, and place kernels on it.

Each roof is the simulated bandwidth of loads: from one NUMA node, with the cluster alone (local,
remote) or with all clusters reading it (contended); from each cluster's own node (all local); or
from pages interleaved over a tier (congested). --window and the options for threads and pages
apply to the kernels, not to the roofs.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from orrery import accuracy, knl_memory, native
from orrery.config import Parser
from orrery.errors import InputError
from orrery.knl_memory import roofline
from orrery.knl_memory.hardware import ELEMENT, setting
from orrery.knl_memory.study import study_from
from orrery.report import Page
from orrery.runs import Run, fresh_folder
from orrery.textfiles import markdown_table, readable, write_whole

FORMAT = 1
USUAL_KERNELS = ("triad", "stencil", "dgemm")
#: Each is described by the option of its name, and by --flops.
_USERS_KERNELS = ("arrays", "trace")


def _parser() -> Parser:
    parser = Parser(
        prog="orrery roofline", usage="%(prog)s [RUN ...] [options]", description=__doc__
    )
    parser.add_argument(
        "runs", metavar="RUN", nargs="*", help="These runs of knl_stream go on the chart too."
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="The chart and its figures go here. Default: a new folder in orrery-runs/.",
    )
    parser.section("kernel").add_argument(
        "--kernel",
        dest="kernels",
        action="append",
        choices=native.declared_params(ELEMENT)["kernel"]["choices"],
        help="This kernel goes on the chart, and the option can be repeated. "
        f"Default: {', '.join(USUAL_KERNELS)}, unless others are given.",
    )
    knl_memory.add_options(parser, without={"kernel"})
    parser.add_batch_options()
    return parser


def _earlier_run(folder: str, params: dict[str, Any]) -> Run:
    run = Run(folder)
    used = run.element_params(ELEMENT)
    if used is None:
        raise InputError(f"{folder} has no node with a kernel; give a run of knl_stream")
    for name in ("cores", "cluster", "memory", *["clusters"] * (used["cluster"] == "snc")):
        if used[name] != setting(params, name).lower():
            raise InputError(
                f"{folder} ran with {name} {used[name]}, but the roofs are for "
                f"{setting(params, name)}; give the same machine and modes"
            )
    return run


def _name_of(folder: str, folders: Sequence[str]) -> str:
    """Returns the last part of a run's path, unless that of another run is the same."""
    name = Path(folder).name
    return name if name and [Path(one).name for one in folders].count(name) == 1 else folder


def _kernel_params(kernel: str, params: dict[str, Any]) -> dict[str, Any]:
    """Returns the parameters without those that describe another of the kernels."""
    others = set(_USERS_KERNELS) - {kernel}
    return {**{name: params[name] for name in params if name not in others}, "kernel": kernel}


def _write(out: Path, title: str, stored: dict[str, Any]) -> Path:
    page = Page("Locality-aware roofline", title)
    highest = max(roof.bandwidth_gb_s for roof in stored["roofs"])
    page.tiles(
        {
            "peak of a cluster": f"{readable(max(stored['peak_gflop_s']))} GFLOP/s",
            "highest roof of bandwidth": f"{readable(highest)} GB/s",
        }
    )
    page.text(
        "A kernel near a roof is probably held back by it. Contended and congested roofs show "
        "what a poor placement leaves. The roofs are those of loads. MCDRAM takes writes on a path "
        "of their own, so a kernel that writes can pass its roof."
    )
    for warning in stored["warnings"]:
        page.warning(warning)
    for cluster, peak in enumerate(stored["peak_gflop_s"]):
        page.heading(f"Cluster {cluster}")
        roofs, points = (
            [item for item in stored[kind] if item.cluster == cluster]
            for kind in ("roofs", "kernels")
        )
        roofline.add_chart(page, peak, roofs, [point for point in points if point.gflop_s > 0])
    page.accuracy(accuracy.statements({"knl_node"}))
    out.mkdir(parents=True, exist_ok=True)
    chart = page.write(out / "roofline.html")
    write_whole(out / "roofline.json", json.dumps(stored, default=asdict, indent=1))
    return chart


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse(arguments)
    if options.out and (options.out / "roofline.json").exists():
        raise InputError(f"{options.out} holds a roofline already; choose another --out")
    with study_from(options) as study:
        given = study.given
        machine = roofline.machine_of(given)
        params = {"part": study.hardware.part, **study.hardware.changed(machine), **given}
        runs = [(_name_of(one, options.runs), _earlier_run(one, params)) for one in options.runs]
        warnings = [f"{name}: {warning}" for name, run in runs for warning in run.warnings]
        names = [*(options.kernels or []), *(name for name in _USERS_KERNELS if name in given)]
        kernels = {
            name: _kernel_params(name, given) for name in names or ([] if runs else USUAL_KERNELS)
        }
        if not kernels:
            options.refuse("a kernel to run", *sorted(given.keys() - machine.keys()))
        study.refuse_idle(kernels.values() or [machine])
        runs += zip(kernels, study.bench.map(study.run, kernels.values()), strict=True)
        points = [point for name, run in runs for point in roofline.points_of(name, run)]
        peaks = roofline.find_peaks(study)
        roofs = roofline.find_roofs(study)
    warnings += study.warnings()

    modes = f"{setting(params, 'memory')} memory, {setting(params, 'cluster')}"
    title = f"{study.hardware.title or study.hardware.part}, {modes}"
    print(f"Cluster 0 of {len(peaks)} ({title}) peaks at {peaks[0]:,.0f} GFLOP/s.\n")
    rows = [astuple(roof)[1:] for roof in roofs if roof.cluster == 0]
    print(markdown_table(roofline.ROOF_HEADINGS, rows), end="\n\n")
    headings = ("Cluster", "Kernel", "FLOP/B", "GFLOP/s", "±")
    print(markdown_table(headings, map(astuple, points)), end="\n\n")
    for warning in warnings:
        print("Warning:", warning)
    for name in dict.fromkeys(point.kernel for point in points if point.gflop_s == 0):
        print(f"{name} has no FLOPs, so it has no place on the chart.")
    stored = {
        "format": FORMAT,
        "parameters": params,
        "peak_gflop_s": list(peaks.values()),
        "roofs": roofs,
        "kernels": points,
        "warnings": warnings,
    }
    print("Chart:", _write(options.out or fresh_folder("roofline"), title, stored))
