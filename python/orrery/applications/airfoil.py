# SPDX-License-Identifier: BSD-3-Clause
"""OP2's Airfoil, which solves the Euler equations on an unstructured mesh of quadrilaterals.

The loops' arguments are those of airfoil.cpp in github.com/OP-DSL/OP2-Common, and the numbering of
the mesh is that of its naca0012.m.
"""

import math
from collections.abc import Callable

from orrery.applications.job import Application
from orrery.batch import Job, NodeType
from orrery.errors import InputError
from orrery.gpu_node.kernels import Loop
from orrery.options import Options
from orrery.params import WORKLOADS, Declaration, param
from orrery.program.trace import Trace
from orrery.runs import Run
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted
from orrery.units import readable_time
from orrery.workload.skeleton import Communicator, skeleton

NAME = "airfoil"
LOOPS = ("save_soln", "adt_calc", "res_calc", "bres_calc", "update")
#: nvcc 9 gave the loops this many registers on a P100, in Tables 2 to 10 of Balogh et al.
_REGISTERS = {"hierarchical": (24, 40, 50, 48, 32), "global": (24, 40, 40, 42, 32)}
#: A cell has 13 values and 4 indices, a node of 2 values, and two edges of 4 indices and a colour.
_CELL_BYTES = 15 * 8 + 14 * 4
#: The iterations are alike, so no more than this many are simulated.
_SIMULATED = 10

WORKLOADS[NAME] = Declaration(
    "It runs the five loops of OP2's Airfoil in double precision.",
    lambda: [
        param("gpus", "integer", "1", "The mesh is cut into a strip for each GPU.", "1 1024"),
        param("cells", "integer", "2880000", "The mesh has this many cells.", "8 1e11"),
        param("iterations", "integer", "1000", "The solver takes this many steps.", "1 1e6"),
        param(
            "colouring",
            tuple(_REGISTERS),
            "hierarchical",
            "Edges that increment the same cell are kept apart by colours of blocks and of their "
            "threads (hierarchical), or by a launch for each colour of edges (global).",
        ),
        param(
            "registers",
            "integers",
            "",
            f"A thread has this many registers in each of {', '.join(LOOPS)}. By default it has "
            "those that nvcc 9 gives it.",
        ),
    ],
    [
        ("time_s", "s", "All iterations take this long."),
        *((f"{loop}_s", "s", f"The first GPU runs {loop} for this long.") for loop in LOOPS),
    ],
)


def loops_of(cells: int, boundary: int, colouring: str, registers: list[int]) -> dict[str, Loop]:
    """A cell has four nodes and four edges, and four cells or edges meet at a node.

    The edges are numbered along the rows, so those of a cell lie in two blocks. The FLOP are
    counted in the source, with 10 for a division or a root.
    """
    blocks = 2 if colouring == "hierarchical" else 1
    inner = {"indices": 4, "gathers": 14, "increments": 8, "sharing": 4, "block_sharing": blocks}
    outer = {"reads": 1, "indices": 3, "gathers": 9, "increments": 4}
    shapes: list[tuple[int, dict[str, int]]] = [
        (cells, {"reads": 4, "writes": 4}),
        (cells, {"flop": 120, "reads": 4, "writes": 1, "indices": 4, "gathers": 8, "sharing": 4}),
        (2 * cells, {"flop": 100, **inner}),
        (boundary, {"flop": 100, **outer}),
        (cells, {"flop": 26, "reads": 9, "writes": 8}),
    ]
    return {
        name: Loop(size, colouring if "increments" in own else "none", registers=count, **own)
        for name, (size, own), count in zip(LOOPS, shapes, registers, strict=True)
    }


def airfoil(
    world: Communicator, loops: dict[str, Loop], row: int, iterations: int, node_gpus: int
) -> None:
    def run(name: str) -> None:
        world.gpu_loop(name, loops[name].kernel("fp64"))

    gpu = world.rank % node_gpus
    neighbours = [rank for rank in (world.rank - 1, world.rank + 1) if 0 <= rank < world.size]
    halo = row * 5 * 8  # A row of cells has their four states and their time step.
    with world.repeat(iterations):
        run("save_soln")
        with world.repeat(2):
            run("adt_calc")
            if neighbours:
                world.copy(halo * len(neighbours), gpu, "host")
                world.neighbor_alltoall([(rank, halo) for rank in neighbours], neighbours)
                world.copy(halo * len(neighbours), "host", gpu)
            run("res_calc")
            run("bres_calc")
            run("update")
            if neighbours:
                world.allreduce(8)


class Airfoil(Application):
    #: An iteration has nine kernels and up to four copies.
    timeline = 13 * _SIMULATED

    def __init__(self, options: Options) -> None:
        super().__init__(NAME, options)
        values = self.values
        if values["registers"] is None:
            values["registers"] = list(_REGISTERS[values["colouring"]])
        if len(values["registers"]) != len(LOOPS) or not all(
            1 <= count <= 255 for count in values["registers"]
        ):
            raise InputError(
                f"registers is '{options.registers}', but must have a number from 1 to 255 for "
                f"each of {', '.join(LOOPS)}"
            )
        #: The mesh is twice as wide as it has rows.
        self._rows = math.isqrt(values["cells"] // 2)
        if values["gpus"] > self._rows:
            raise InputError(
                f"gpus is {values['gpus']}, but a mesh of {values['cells']} cells has only "
                f"{self._rows} rows to share out"
            )

    def trace(self, node: NodeType) -> Trace:
        values, gpus, row = self.values, self.values["gpus"], 2 * self._rows
        cells, boundary = -(-values["cells"] // gpus), -(-7 * row // (3 * gpus))
        self.require_fit(node, cells * _CELL_BYTES, "use more --gpus or fewer --cells")
        loops = loops_of(cells, boundary, values["colouring"], values["registers"])
        shown = min(values["iterations"], _SIMULATED)
        return skeleton(airfoil, gpus, loops=loops, row=row, iterations=shown, node_gpus=node.gpus)

    def summarize(
        self, system: System, node: NodeType, index: int, run_alone: Callable[[Job], Run]
    ) -> None:
        self.report(system, summarize, iterations=self.values["iterations"])


def summarize(summary: Summary, iterations: int) -> None:
    simulated = min(iterations, _SIMULATED)
    scale = iterations / simulated
    summary.metrics["time_s"] = scale * summary.measured["runtime_s"]
    spans = [span for span in summary.rows("gpu_timeline") if span["gpu"] == 0]
    for loop in LOOPS:
        times = (span["end_s"] - span["start_s"] for span in spans if span["work"] == loop)
        summary.metrics[f"{loop}_s"] = scale * sum(times)
    parts = ", ".join(f"{loop} {readable_time(summary.metrics[f'{loop}_s'])}" for loop in LOOPS)
    summary.notes.append(
        f"  That is {simulated} of {counted(iterations, 'iteration')}. In all of them: {parts}"
    )
