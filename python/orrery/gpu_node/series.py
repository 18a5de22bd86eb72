# SPDX-License-Identifier: BSD-3-Clause
"""Measured times of one of nccl-tests' benchmarks, and the same benchmark on a machine file."""

from collections.abc import Mapping
from dataclasses import dataclass

from orrery.batch import Batch, Submission
from orrery.gpu_node.collectives import Collectives, times_of
from orrery.gpu_node.devices import Devices, node_type
from orrery.gpu_node.presets import machine_of
from orrery.machine import Machine
from orrery.machine_file import MachineFile
from orrery.system import System


@dataclass(frozen=True)
class NcclSeries:
    op: str
    nodes: int
    #: The benchmark used this many GPUs of each node.
    gpus: int
    #: The benchmark took this many seconds at each size.
    times: Mapping[int, float]
    #: One thread made the calls for all GPUs of a node.
    has_one_thread: bool = False
    #: The benchmark printed this name of its GPUs.
    device: str = ""

    @property
    def label(self) -> str:
        return f"{self.op} on {self.nodes}x{self.gpus} GPUs"

    def predict(self, machine: MachineFile) -> list[float]:
        """The seconds for each size, as gpu_collective.py gives them with flows."""
        system, hardware = System(), machine_of(machine)
        system.machine, system.refuses = machine, False
        node = node_type(hardware, {**machine.part("nccl"), **machine.part("cuda")})
        thread = "node" if self.has_one_thread else "rank"
        given = {"op": self.op, "gpus": self.gpus, "host_thread": thread, "size": "1B"}
        benchmark = Collectives(node, given, self.nodes, list(self.times))
        if self.nodes > 1:
            Machine(system, benchmark.jobs(), machine, network={"network_model": "flow"})
        else:
            batch = Batch.of(system)
            number = batch.unused_node_number()
            Devices(system, hardware).add_host(node, number=number)
            batch.submit(
                Submission(work.trace.name, work.trace, [number] * self.gpus, work.fields)
                for work in benchmark.works()
            )
        times = times_of(system.run_aside().tables["jobs"]["runtime_s"], **benchmark.timing())
        by_size = dict(zip(benchmark.sizes, times, strict=True))
        return [by_size[min(own for own in by_size if own >= size)] for size in self.times]
