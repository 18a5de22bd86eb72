# SPDX-License-Identifier: BSD-3-Clause
"""Runs MPI programs under SimGrid's smpirun and under Orrery, on the same fat tree."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from measure import Cost, measure, measure_config

from orrery.launch import Engine
from orrery.textfiles import counted, markdown_row, markdown_table
from orrery.workload.skeletons import grid

#: SimGrid's fat tree has 32 leaves of 32 nodes under 32 spines, with D-mod-k routing.
PLATFORM = """<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="tree" prefix="n" suffix="" radical="0-1023" speed="1Gf" bw="10GBps" lat="100ns"
           topology="FAT_TREE" topo_parameters="2;32,32;1,32;1,1"
           loopback_bw="100GBps" loopback_lat="0"/>
</platform>
"""
SAME_TREE = {
    "topology": "fat-tree",
    "shape": "32,32:32",
    "host_bandwidth": "10GB/s",
    "local_bandwidth": "10GB/s",
}
#: A program is a skeleton's name, its ranks, its bytes and its iterations.
Program = tuple[str, int, int, int]


def _run(folder: Path, program: str, ranks: int, size: int, steps: int) -> tuple[Cost, float]:
    settings = ("simulate-computation:no", "alltoall:ring", "allreduce:rdb")
    command = ["smpirun", "-np", str(ranks), "-platform", "tree.xml", "-hostfile", "hosts"]
    command += [f"--cfg=smpi/{setting}" for setting in settings]
    cost = measure(
        [*command, "./programs", program, *map(str, (size, steps, *grid(ranks)))], cwd=str(folder)
    )
    return cost, float(re.findall(r"simulated (\S+)", cost.output)[0])


def beside_simgrid(engine: Engine, network_model: str, programs: Sequence[Program]) -> None:
    if not shutil.which("smpirun"):
        print("SimGrid is not installed, and is left out.")
        return
    headings = (
        "Program",
        "SimGrid, CPU s",
        "Orrery, CPU s",
        "Speed",
        "SimGrid predicts, ms",
        "Orrery, ms",
    )
    print(markdown_table(headings, []), flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tree.xml").write_text(PLATFORM)
        (folder / "hosts").write_text("".join(f"n{node}\n" for node in range(1024)))
        source = Path(__file__).with_name("simgrid_programs.c")
        measure(["smpicc", "-O2", source, "-o", folder / "programs"])
        for program, ranks, size, steps in programs:
            theirs, predicted = _run(folder, program, ranks, size, steps)
            job = {"skeleton": program, "ranks": ranks, "size": f"{size}B", "iterations": steps}
            algorithm = {"alltoall_algorithm": "pairwise"} if program == "all-to-all" else {}
            ours, metrics = measure_config(
                engine,
                "skeleton",
                network_model=network_model,
                compute="0s",
                **job,
                **algorithm,
                **SAME_TREE,
            )
            label = f"{program} of {size // 1024:,} KiB, {ranks:,} ranks, {counted(steps, 'step')}"
            speed = f"{theirs.cpu_s / ours.cpu_s:.1f} x"
            cells = (round(theirs.cpu_s, 1), round(ours.cpu_s, 2), speed)
            print(
                markdown_row((label, *cells, predicted * 1e3, metrics["runtime_s"] * 1e3)),
                flush=True,
            )
