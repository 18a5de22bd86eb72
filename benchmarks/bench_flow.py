# SPDX-License-Identifier: BSD-3-Clause
"""The flow model beside SimGrid on one fat tree, and how its cost grows with bytes and nodes."""

import argparse

from measure import measure_config
from simgrid import beside_simgrid

from orrery.launch import Engine
from orrery.textfiles import markdown_row, markdown_table

PROGRAMS = (("halo", 1000, 2**16, 10), ("halo", 1000, 2**22, 10), ("all-to-all", 700, 2**14, 1))


def programs(engine: Engine) -> None:
    beside_simgrid(engine, "flow", PROGRAMS)


def show(work: str, engine: Engine, config: str, **options: object) -> None:
    cost, metrics = measure_config(engine, config, network_model="flow", **options)
    cells = (
        metrics["messages_measured"],
        metrics["runtime_s"],
        round(cost.wall_s, 1),
        round(cost.peak_mb),
    )
    print(markdown_row((work, *cells)), flush=True)


def checkpoints(engine: Engine) -> None:
    """The halo job has an eighth of the writers' nodes, and runs for 80 s."""
    for nodes, each in ((4096, 24.414e9), (4096, 244.14e9), (410, 24.414e9)):
        halo = {"ranks": nodes // 8, "iterations": 80, "face_size": "4MiB", "compute": "1s"}
        writer = {"writers": 1, "writer_ranks": nodes, "checkpoints": 1, "io_nodes": nodes // 16}
        work = f"Checkpoint of {nodes * each / 1e12:,.0f} TB from {nodes:,} nodes, beside a halo"
        show(work, engine, "interference", checkpoint_size=f"{each:.0f}B", **halo, **writer)


def transposes(engine: Engine) -> None:
    for ranks in (6400, 65536):
        job = {"skeleton": "fft", "ranks": ranks, "ranks_per_node": 32, "iterations": 1}
        show(f"Two transposes of 8 KiB blocks on {ranks:,} ranks", engine, "skeleton", **job)


def main() -> None:
    parts = {"simgrid": programs, "checkpoints": checkpoints, "transposes": transposes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--engine", choices=["sst", "builtin"], default="builtin")
    options = parser.parse_args()
    headings = ("Work", "Messages on the network", "Simulated s", "Wall s", "Peak MB")
    for part in [options.only] if options.only else parts:
        if part != "simgrid":
            print("\n" + markdown_table(headings, []), flush=True)
        parts[part](Engine.named(options.engine))


if __name__ == "__main__":
    main()
