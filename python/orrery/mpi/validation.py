# SPDX-License-Identifier: BSD-3-Clause
"""The presets against MPI measurements of their machines, chosen by the rule in docs/mpi.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from orrery import machine_file
from orrery.mpi.outputs import read_output
from orrery.mpi.series import Series
from orrery.validation import Bench, Figure

HALVED = {"host_bandwidth": "4GB/s"}
MEASUREMENTS = Path(__file__).with_name("measurements")
#: The quick part has these predictions of each machine, up to a size.
_QUICK = {
    "archer": "random-ring on 8x1",
    "piz-daint": "pingpong on 2x1, stride:388",
    "lumi": "allreduce by doubling on 16x1, lumi-20250327-1915",
    "leonardo": "allgather by ring on 4x1, leonardo-20250320-1252",
    "marenostrum5": "reduce_scatter by ring on 64x1",
    "fugaku": "bcast by binomial on 512x1",
}
_QUICK_BYTES = 2**27


def figures(bench: Bench) -> Iterator[Figure]:
    return measured(bench, ("calibration", "prediction"))


def measured(bench: Bench, uses: Sequence[str]) -> Iterator[Figure]:
    """``uses`` are the ends of the tables' names. Only flows can run the "large" ones."""
    for found in bench.map(lambda case: list(_measure(bench, *case)), _cases(bench.quick, uses)):
        yield from found


def _cases(quick: bool, uses: Sequence[str]) -> Iterator[tuple[str, str, Series]]:
    for path in sorted(MEASUREMENTS.glob("*.csv")):
        machine, _, use = path.stem.rpartition("-")
        if use not in uses:
            continue
        for series in read_output(str(path)):
            if quick and (use, series.label) != ("prediction", _QUICK.get(machine)):
                continue
            benchmark = series.benchmark
            small = [
                s for s in series.times if benchmark.ranks * benchmark.buffer(s) <= _QUICK_BYTES
            ]
            times = {size: series.times[size] for size in small} if quick else series.times
            yield machine, use, replace(series, times=times)


def _measure(bench: Bench, machine: str, use: str, series: Series) -> Iterator[Figure]:
    run = bench.run(
        "mpi_benchmark",
        machine=machine,
        op=series.op,
        nodes=series.nodes,
        ranks_per_node=series.ranks_per_node,
        size=",".join(f"{size}B" for size in series.times),
        algorithm=series.algorithm,
        **({"placement": series.placement} if series.placement else {}),
    )
    ours = run.tables["mpi_benchmark"]["time_max_s" if series.is_slowest else "time_s"]
    for (size, measured), time in zip(series.times.items(), ours, strict=True):
        yield Figure(
            f"{series.label}, {size:,} B, µs",
            machine_file.load(machine).title + ", large runs" * (use == "large"),
            measured * 1e6,
            time * 1e6,
            0.5,
            use == "calibration",
            "factor",
            evidence="measurement",
        )
