# SPDX-License-Identifier: BSD-3-Clause
"""NCCL 2.27 beside nccl-tests on four machines. docs/nccl.md has the sources."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from orrery.gpu_node.kernel_validation import MEASUREMENTS
from orrery.gpu_node.outputs import read_output
from orrery.gpu_node.series import NcclSeries
from orrery.validation import Bench, Figure, measured_figure

#: Each preset has a title for its GPUs, and the source of its measurements.
_MACHINES = {
    "selene": ("A100 node", "aiconfigurator"),
    "h100-cluster": ("H100 node", "aiconfigurator"),
    "azure-a100": ("Azure's A100s", "nccl-tests, from Echo"),
    "alps": ("Alps", "nccl-tests on Alps"),
}
_MIB = 2**20
#: An all-reduce in a ring, with LL128 and 32 channels, took this long on 1,024 H100s. The figures
#: are from issue 322 of nccl-tests, and are microseconds by GiB.
_LARGE_RING_US = {1: 19355, 2: 20218, 4: 25377, 8: 47078, 16: 93457}

#: The signed error of each figure that is published as a miss.
KNOWN_MISSES = {
    "Azure's A100s, 10 times of the prediction below 1 MiB, 1 + median error": 0.244,
}
_measured = partial(measured_figure, KNOWN_MISSES)


def figures(bench: Bench) -> Iterator[Figure]:
    for machine, (title, source) in _MACHINES.items():
        for kind in ("prediction",) if bench.quick else ("calibration", "prediction"):
            if bench.quick and machine not in ("azure-a100", "alps"):
                continue
            series = read_output(str(MEASUREMENTS / f"nccl-{machine}-{kind}.csv"))
            errors = [
                pair for own in bench.map(partial(_errors, bench, machine), series) for pair in own
            ]
            for span, is_large, tolerance in (("from", True, 0.08), ("below", False, 0.2)):
                own = [abs(error) for size, error in errors if (size >= _MIB) == is_large]
                name = f"{title}, {len(own)} times of the {kind} {span} 1 MiB, 1 + median error"
                yield _measured(name, source, 1, 1 + median(own), tolerance, kind == "calibration")
    if not bench.quick:
        yield _large_ring(bench)


def _errors(bench: Bench, machine: str, series: NcclSeries) -> list[tuple[int, float]]:
    """The measured sizes double, as those of the config do."""
    table = bench.run(
        "gpu_collective",
        machine=machine,
        op=series.op,
        nodes=series.nodes,
        gpus=series.gpus,
        host_thread="node" if series.has_one_thread else "rank",
        min_size=f"{min(series.times)}B",
        size=f"{max(series.times)}B",
    ).tables["gpu_collectives"]
    ours = dict(zip(table["size_bytes"], table["time_s"], strict=True))
    return [(size, ours[size] / measured - 1) for size, measured in series.times.items()]


def _large_ring(bench: Bench) -> Figure:
    choice = {
        "algorithm": "ring",
        "protocol": "ll128",
        "network_rings": 4,
        "set": "nccl.channels=32",
    }
    run = bench.run(
        "gpu_collective", machine="h100-cluster", nodes=128, min_size="1GiB", size="16GiB", **choice
    )
    pairs = zip(run.tables["gpu_collectives"]["time_s"], _LARGE_RING_US.values(), strict=True)
    error = median(abs(1e6 * ours / measured - 1) for ours, measured in pairs)
    name = "1,024 H100s, a ring with LL128 from 1 to 16 GiB, 1 + median error"
    return _measured(name, "nccl-tests, issue 322", 1, 1 + error, 0.08)
