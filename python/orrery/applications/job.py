# SPDX-License-Identifier: BSD-3-Clause
"""What the applications share as jobs: a rank for each GPU, and MPI on the host's buffers."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from orrery import params
from orrery.batch import Job, NodeType, Work
from orrery.errors import InputError
from orrery.options import Options
from orrery.program.trace import Trace
from orrery.system import System
from orrery.textfiles import counted


class Application(Job):
    """It takes the parameters of the workload ``name`` from a config's options.

    Its results describe the whole run, so it must be the machine's only job.
    """

    #: The table gpu_timeline gets this many launches of each rank on the first node.
    timeline = 0

    def __init__(self, name: str, options: Options) -> None:
        super().__init__(name=name, node_kind="gpu")
        self.options = options
        given = {key: vars(options)[key] for key in params.declared(name)}
        self.values: dict[str, Any] = params.read(name, given)

    @abstractmethod
    def trace(self, node: NodeType) -> Trace: ...

    def headline(self) -> list[str]:
        """It comes before the machine's lines, which describe only the part that is simulated."""
        gpus = counted(self.values["gpus"], "GPU")
        iterations = counted(self.values["iterations"], "iteration")
        return [f"{self.name} takes {{time_s}} s for {iterations} on {gpus}"]

    def ranks_on(self, node: NodeType) -> int:
        return int(self.values["gpus"])

    def node_count(self) -> int:
        raise InputError(f"{self.name} counts GPUs, so its nodes depend on the machine")

    def nodes_on(self, node: NodeType) -> int:
        return -(-self.ranks_on(node) // node.gpus)

    def work(self, node: NodeType) -> Work:
        self.options.refuse("a program that leaves it to MPI to move a GPU's data", "buffers")
        trace = self.trace(node)
        fields = {"libraries": {"buffers": "host"}, "timeline": self.timeline}
        return Work(trace, min(node.gpus, trace.ranks), fields)

    def require_fit(self, node: NodeType, need: float, cure: str) -> None:
        if need > node.gpu_memory_bytes:
            raise InputError(
                f"{self.name} needs {need / 1e9:.3g} GB on each GPU, but those of "
                f"{node.devices.title} have {node.gpu_memory_bytes / 1e9:.3g} GB; {cure}"
            )

    def report(self, system: System, function: Callable[..., None], **arguments: object) -> None:
        system.note_workload(self.name, self.name, self.values)
        system.summarize(function, lambda: arguments)
