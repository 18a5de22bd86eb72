# SPDX-License-Identifier: BSD-3-Clause
"""Measured times of one benchmark, and the same benchmark on a machine file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orrery.dragonfly import Network
from orrery.machine.hardware import Hardware
from orrery.machine_file import MachineFile
from orrery.network.shapes import shape_for
from orrery.system import System
from orrery.workload import Workload
from orrery.workload.benchmark import Benchmark
from orrery.workload.placement import endpoints_needed


@dataclass(frozen=True)
class Series:
    op: str
    nodes: int
    ranks_per_node: int
    #: Each size has its time in seconds.
    times: Mapping[int, float]
    algorithm: str = "auto"
    #: An empty placement stands for the machine's own.
    placement: str = ""
    #: The times are those of the slowest rank, and not means.
    is_slowest: bool = False

    @property
    def label(self) -> str:
        name = self.op if self.algorithm == "auto" else f"{self.op} by {self.algorithm}"
        file = self.placement.removeprefix("file:")
        where = self.placement if file == self.placement else Path(file).stem
        return f"{name} on {self.nodes}x{self.ranks_per_node}" + f", {where}" * bool(where)

    @property
    def benchmark(self) -> Benchmark:
        return Benchmark(self.op, self.nodes, self.ranks_per_node, list(self.times), self.algorithm)

    def predict(self, machine: MachineFile) -> list[float]:
        """The seconds for each size, as mpi_benchmark.py gives them."""
        system, benchmark = System(), self.benchmark
        system.machine, system.refuses = machine, False
        job, hardware = benchmark.trace(), Hardware(machine, {})
        placement = self.placement or str(machine.value("batch", "placement"))
        network = {**machine.part("network"), "traffic": "none"}
        if network.get("shape", "auto") == "auto" and "links" not in network:
            nics = hardware.nics(hardware.kind)
            endpoints = endpoints_needed([job], placement, self.ranks_per_node, nics)
            network["shape"] = shape_for(endpoints, network, nics)
        hosted = Network(system, hosting="network", **network)
        placed = Workload(system, hosted, [job], placement, self.ranks_per_node, **benchmark.mpi())
        benchmark.check(placed.placement[0])
        times = benchmark.times(system.run_aside().tables["mpi_calls"])
        return [slowest if self.is_slowest else mean for mean, slowest in times]
