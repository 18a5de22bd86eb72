# SPDX-License-Identifier: BSD-3-Clause
"""Quantum ESPRESSO's PWscf on GPUs, as Romero et al. describe it (PMBS 2017).

The order of the calls and the sizes of the batches are those of github.com/fspiga/qe-gpu.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from orrery.applications.job import Application
from orrery.applications.plane_waves import COMPLEX, Fft, PlaneWaves
from orrery.batch import Job, NodeType
from orrery.errors import InputError
from orrery.options import Options
from orrery.params import WORKLOADS, Declaration, param
from orrery.program.trace import Trace
from orrery.runs import Run
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted
from orrery.units import readable_time
from orrery.workload.skeleton import Communicator, skeleton

NAME = "pwscf"
#: Davidson's method corrects these shares of the bands in its steps. They are assumed.
_UNCONVERGED = (1, 1 / 2, 1 / 4)
#: PWscf keeps room for a basis of this many vectors for each band.
_BASIS = 4
#: An atom is assumed to have two projectors for each of its s, p and d orbitals.
_PROJECTORS = 18
#: The eigensolver reduces a matrix in panels of this many columns.
_PANEL = 32
#: The messages of a pool grow with the square of its size.
_MOST_IN_POOL = 32


@dataclass(frozen=True)
class Input:
    atoms: int
    bands: int
    k_points: int
    waves: PlaneWaves
    #: Such pseudopotentials need a finer grid for the density, and an overlap operator.
    is_ultrasoft: bool
    iterations: int


# The sizes are from Table 1 of Romero et al. The wave functions' grid is the density's, scaled to
# four times their cutoff. The paper does not give the iterations, so each count is calibrated on
# the first of that input's times on Piz Daint. It also makes up for work that is left out.
INPUTS = {
    "ausurf112": Input(112, 739, 2, PlaneWaves(100_747, (127, 64, 204)), True, 32),
    "ta2o5": Input(96, 326, 26, PlaneWaves(477_247, (198, 168, 220)), False, 91),
}

WORKLOADS[NAME] = Declaration(
    "It runs the self-consistent iterations of Quantum ESPRESSO's PWscf.",
    lambda: [
        param("input", tuple(INPUTS), "ausurf112", "PWscf runs this benchmark."),
        param("gpus", "integer", "4", "The job has a rank for each of this many GPUs.", "1 1024"),
        param("pools", "integer", "1", "This many pools of GPUs share out the k-points.", "1"),
        param(
            "gpudirect",
            "flag",
            "on",
            "In the FFTs, GPUs that share an NVLink or a socket copy straight to each other.",
        ),
        param(
            "iterations",
            "integer",
            "",
            "PWscf takes this many iterations. The default is calibrated for each input and makes "
            "up for work that is left out, so a real run's count may give too short a time.",
            "1 1e6",
        ),
        # It is assumed, as a fifth of the peak of Piz Daint's host.
        param(
            "host_gflops",
            "number",
            "100",
            "The host solves a tridiagonal eigenproblem at this many GFLOP/s.",
            "0.1 1e6",
        ),
        param(
            "symmetry",
            "flag",
            "on",
            "The pools are alike, so only as many are simulated as fill the first nodes.",
        ),
    ],
    [
        ("time_s", "s", "All iterations take this long, for all k-points."),
        ("fft_s", "s", "A mean rank of the busiest pool spends this long in FFTs."),
        (
            "eigensolver_s",
            "s",
            "A mean rank of the busiest pool spends this long in the serial eigensolver, or "
            "waiting for it.",
        ),
        ("gpu_memory_gb", "GB", "A GPU holds this much."),
    ],
)


class _Rank:
    """It holds its share of the plane waves of every band, for one k-point at a time."""

    def __init__(self, pool: Communicator, case: Input, gpu: int, host_gflops: float) -> None:
        self._pool, self._case, self._gpu, self._host_gflops = pool, case, gpu, host_gflops
        self._waves = -(-case.waves.count // pool.size)

    def k_point(self, fft: Fft) -> None:
        """Find the bands by Davidson's method, and add them to the density."""
        case, basis = self._case, 0
        for share in (1, *_UNCONVERGED):
            new = math.ceil(share * case.bands)
            for _ in range(2 if basis else 0):  # The residuals come from H psi and from S psi.
                self._zgemm(self._waves, new, basis)
            fft.apply(new, comes_back=True)
            self._project(new, 2 if case.is_ultrasoft else 1)
            basis += new
            for _ in range(2):  # H and S get new columns, which are summed at their full length.
                self._zgemm(basis, new, self._waves)
                self._sum(_BASIS * case.bands * new)
            self._diagonalize(basis)
        self._zgemm(self._waves, case.bands, basis)
        fft.apply(case.bands, comes_back=False)
        if case.is_ultrasoft:
            self._project(case.bands, 0)

    def _zgemm(self, m: int, n: int, k: int) -> None:
        """PWscf calls cublasZgemm3m, which takes three real products for a complex one."""
        self._pool.gemm(m, n, k, "fp64", count=3)

    def _sum(self, values: int) -> None:
        if self._pool.size > 1:
            self._pool.copy(COMPLEX * values, self._gpu, "host")
            self._pool.allreduce(COMPLEX * values)
            self._pool.copy(COMPLEX * values, "host", self._gpu)

    def _project(self, bands: int, operators: int) -> None:
        """Project the bands on the atoms, and apply that many non-local operators."""
        projectors = _PROJECTORS * self._case.atoms
        self._zgemm(projectors, bands, self._waves)
        self._sum(projectors * bands)
        for _ in range(operators):
            self._zgemm(self._waves, bands, projectors)

    def _diagonalize(self, n: int) -> None:
        """The pool's first GPU does it alone, and leaves the tridiagonal problem to its host."""
        pool, bands = self._pool, self._case.bands
        vectors = COMPLEX * _BASIS * bands * bands
        if pool.rank == 0:
            with pool.stream(1) as solved:
                # Cholesky's method, the standard form and the panels' updates take n^3 products.
                pool.gemm(n, n, n, "fp64", count=4)
                with pool.repeat(n):
                    # A column reads what is left of the triangle, which is n^2 / 6 on average.
                    pool.gpu_kernel(8 * n * n / 3, COMPLEX * n * n // 6)
                    for _ in range(3):
                        pool.gemm(n // 2, 2, 2 * _PANEL, "fp64")
                pool.compute(4 / 3 * n**3 / (self._host_gflops * 1e9))
                pool.copy(COMPLEX * n * bands, "host", self._gpu)
                pool.gemm(n, bands, 3 * n // 2, "fp64", count=4)
                if pool.size > 1:
                    pool.copy(vectors, self._gpu, "host")
            pool.wait(solved)
        pool.bcast(vectors)
        if pool.rank != 0:
            pool.copy(vectors, "host", self._gpu)


def pwscf(
    world: Communicator,
    case: Input,
    pool_size: int,
    node_gpus: int,
    are_peers: Callable[[int, int], bool],
    host_gflops: float,
) -> None:
    """Each pool works on one k-point, for one iteration."""
    if world.size == 1:
        # The parts of the time come from the table mpi_calls, which a job without messages lacks.
        world.waitall([world.irecv(0, 0), world.isend(0, 0)])
    pool = world.split(lambda rank: rank // pool_size)
    first, gpu = world.rank - pool.rank, world.rank % node_gpus
    peers = {
        rank: (first + rank) % node_gpus
        for rank in range(pool.size)
        if are_peers(world.rank, first + rank)
    }
    members = range(first, first + pool.size)
    has_peers = any(are_peers(a, b) for a in members for b in members)
    _Rank(pool, case, gpu, host_gflops).k_point(Fft(pool, case.waves, gpu, peers, has_peers))


class Pwscf(Application):
    def __init__(self, options: Options) -> None:
        super().__init__(NAME, options)
        values = self.values
        self._case = case = INPUTS[values["input"]]
        values["iterations"] = values["iterations"] or case.iterations
        gpus, pools = values["gpus"], values["pools"]
        if pools > case.k_points:
            raise InputError(
                f"pools is {pools}, but {values['input']} has only {case.k_points} k-points"
            )
        if gpus % pools:
            raise InputError(f"gpus is {gpus}, but must be a multiple of the {pools} pools")
        self._pool_size: int = gpus // pools
        if self._pool_size > _MOST_IN_POOL:
            raise InputError(
                f"a pool has {self._pool_size} GPUs, but at most {_MOST_IN_POOL} can be simulated; "
                "use more --pools or fewer --gpus"
            )
        vectors = case.bands * (1 + _BASIS * (3 if case.is_ultrasoft else 2))
        vectors += _PROJECTORS * case.atoms
        self._gpu_bytes = COMPLEX * vectors * case.waves.count / self._pool_size

    def ranks_on(self, node: NodeType) -> int:
        gpus: int = self.values["gpus"]
        return min(gpus, math.lcm(self._pool_size, node.gpus)) if self.values["symmetry"] else gpus

    def trace(self, node: NodeType) -> Trace:
        values, wiring, size = self.values, node.devices.wiring, self._pool_size
        self.require_fit(node, self._gpu_bytes, "use more --gpus or fewer --pools")

        def can_reach(a: int, b: int) -> bool:
            low, high = sorted((a % node.gpus, b % node.gpus))
            is_linked = wiring.nvswitch_links > 0 or (low, high) in wiring.nvlinks
            is_near = is_linked or wiring.pcie_paths[low][0] == wiring.pcie_paths[high][0]
            return a != b and a // node.gpus == b // node.gpus and is_near

        ranks = self.ranks_on(node)
        # The machine itself checks only the nodes of the pools that are simulated.
        needed, given = -(-values["gpus"] // node.gpus), self.options.gpu_nodes
        if given is not None and int(given) < needed:
            raise InputError(
                f"gpu_nodes is {given}, but pwscf's {values['gpus']} GPUs need {needed} nodes"
            )
        if not any(can_reach(a, b) for a in range(ranks) for b in range(a - a % size, a)):
            self.options.refuse("a pool with GPUs that share an NVLink or a socket", "gpudirect")
        if math.lcm(size, node.gpus) >= values["gpus"]:
            self.options.refuse("more pools than fill the first nodes", "symmetry")
        return skeleton(
            pwscf,
            ranks,
            case=self._case,
            pool_size=size,
            node_gpus=node.gpus,
            are_peers=lambda a, b: values["gpudirect"] and can_reach(a, b),
            host_gflops=values["host_gflops"],
        )

    def summarize(
        self, system: System, node: NodeType, index: int, run_alone: Callable[[Job], Run]
    ) -> None:
        values = self.values
        self.report(
            system,
            summarize,
            pools=f"{self.ranks_on(node) // self._pool_size} of {counted(values['pools'], 'pool')}",
            iterations=values["iterations"],
            k_points=-(-self._case.k_points // values["pools"]),
            gpu_bytes=self._gpu_bytes,
        )


def summarize(
    summary: Summary, pools: str, iterations: int, k_points: int, gpu_bytes: float
) -> None:
    scale, ranks = iterations * k_points, summary.rows("jobs")[0]["ranks"]

    def seconds_in(*functions: str) -> float:
        rows = summary.rows("mpi_calls")
        calls = (row for row in rows if row["site"].rpartition(" in ")[2] in functions)
        return float(scale * sum(row["time_ns"] for row in calls) / ranks / 1e9)

    total = scale * summary.measured["runtime_s"]
    fft, eigensolver = seconds_in("_batch", "_exchange"), seconds_in("_diagonalize")
    summary.metrics.update(
        time_s=total, fft_s=fft, eigensolver_s=eigensolver, gpu_memory_gb=gpu_bytes / 1e9
    )
    summary.notes += [
        f"  That is one k-point in one iteration, in {pools}",
        f"  The whole run has {counted(k_points, 'k-point')} a pool. Its FFTs take "
        f"{readable_time(fft)}, and its eigensolver {readable_time(eigensolver)}",
    ]
