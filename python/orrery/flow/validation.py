# SPDX-License-Identifier: BSD-3-Clause
"""Flows against our packets, and against the MPI measurements of real machines."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from orrery.mpi import validation as mpi
from orrery.validation import Bench, Figure

HALVED = mpi.HALVED

_RANKS = 128
_TOLERANCE = 0.15
#: A network without a shape is the one that a config makes for its jobs, with Cori's links.
_NETWORKS = {
    "Dragonfly": {},
    "fat tree": {"topology": "fat-tree"},
    "torus": {"topology": "torus"},
    "adaptive fat tree": {"topology": "fat-tree", "routing": "adaptive"},
    "Cascade": {"machine": "archer", "shape": "cascade:2"},
    "Slingshot": {"machine": "lumi", "shape": "slingshot:5:8:8"},
    "Dragonfly+": {"machine": "leonardo", "shape": "16,8,5:8,4"},
}
#: The weight of UGAL's detours was chosen on halos and collectives in these networks.
_CALIBRATED = ("Dragonfly", "Cascade", "Slingshot")
_SIZES_KIB = {
    "halo": (64, 1024),
    "all-to-all": (64, 256),
    "all-reduce": (64, 1024),
    "incast": (64, 1024),
    "checkpoint": (512, 8192),
}

_QUICK = {("Dragonfly", "linear"), ("fat tree", "random"), ("torus", "random")}


class _Case(NamedTuple):
    network: str
    placement: str
    program: str
    kib: int


def figures(bench: Bench) -> Iterator[Figure]:
    cases = [
        _Case(network, placement, program, kib)
        for network, placement in itertools.product(_NETWORKS, ("linear", "random"))
        for program, sizes in _SIZES_KIB.items()
        for kib in sizes
    ]
    if bench.quick:
        small = (one for one in cases if one.kib == min(_SIZES_KIB[one.program]))
        cases = [one for one in small if one.program != "all-to-all" and one[:2] in _QUICK]
    yield from bench.map(lambda case: _beside_packets(bench, case), cases)
    as_flows = replace(bench, changes={"network_model": "flow", **bench.changes})
    yield from mpi.measured(as_flows, ("prediction", "large"))


def _beside_packets(bench: Bench, case: _Case) -> Figure:
    options = {**_NETWORKS[case.network], "placement": case.placement, "sample_one_in": 0}
    size = f"{case.kib}KiB"

    def seconds(model: str) -> float:
        if case.program == "checkpoint":
            job = {"writers": 1, "writer_ranks": _RANKS, "checkpoints": 1, "checkpoint_size": size}
            beside = {"ranks": 2, "iterations": 1, "io_nodes": 8}
            run = bench.run("interference", network_model=model, **job, **beside, **options)
        else:
            job = {"skeleton": case.program, "ranks": _RANKS, "size": size, "compute": "0s"}
            iterations = 1 if case.program in ("all-to-all", "incast") else 3
            run = bench.run(
                "skeleton", network_model=model, iterations=iterations, **job, **options
            )
        return run.metrics["runtime_s"]

    return Figure(
        f"{case.program} of {case.kib:,} KiB, {case.placement}, µs",
        f"Our packets: {case.network}",
        seconds("packet") * 1e6,
        seconds("flow") * 1e6,
        _TOLERANCE,
        case.network in _CALIBRATED,
        evidence="consistency",
    )
