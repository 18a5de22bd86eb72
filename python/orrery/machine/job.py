# SPDX-License-Identifier: BSD-3-Clause
"""How a job of any kind joins a machine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orrery.workload.jobs import Hosted, Roster
from orrery.workload.trace import Context, Trace

if TYPE_CHECKING:
    from orrery import gpu_node
    from orrery.dragonfly import Network
    from orrery.machine.storage import Storage
    from orrery.system import System

#: Job N reports ``jobN_runtime_s``, and ``jobN_PART_s`` for each of these as a mean over its ranks.
TIME_PARTS = {
    "compute": "compute",
    "memory": "memory",
    "network": "network",
    "io": "I/O",
    "waiting": "waiting",
}


@dataclass(frozen=True)
class Allocation:
    """What a machine gives one job."""

    system: System
    network: Network
    roster: Roster
    storage: Storage
    #: The job's number.
    index: int
    nodes: list[int]
    #: The parameters of the machine's KNL nodes, and "detailed" or "fast".
    knl: Mapping[str, Any]
    node_model: str
    gpu: gpu_node.Machine
    #: The parameters of the machine's MPI library.
    mpi: Mapping[str, Any]
    #: The job's run time with the machine to itself, if that was asked for.
    alone_s: float | None

    @property
    def name(self) -> str:
        """The job's, unique in the machine."""
        return self.roster.names[self.index]

    @property
    def first_rank(self) -> int:
        return self.roster.first_ranks[self.index]

    @property
    def first_context(self) -> int:
        """Add it to a context of the job's to get the ``origin`` of a message."""
        return self.roster.first_contexts[self.index]


@dataclass(kw_only=True)
class Job(ABC):
    name: str = ""
    #: "knl" or "gpu".
    node_kind: str = "knl"
    #: "linear", "random", or its nodes' numbers. None leaves it to the machine.
    placement: str | Sequence[int] | None = None
    traffic_class: int = 0
    #: Whether to run it first on the same nodes of an idle machine, to find its slowdown.
    also_alone: bool = False

    @abstractmethod
    def node_count(self) -> int: ...

    def nodes_of_ranks(self, nodes: Sequence[int]) -> Sequence[int]:
        """Each rank's node, given the job's."""
        return nodes

    def uses_network(self) -> bool:
        """Whether it sends packets, apart from those of checkpoints."""
        return True

    def rank_count(self) -> int:
        return self.node_count()

    def contexts(self) -> list[Context]:
        """With none, it has one that bears its name."""
        return []

    def outline(self) -> Trace:
        """The job as the monitor and the report know it."""
        return Trace(self.name, self.rank_count(), self.contexts())

    @abstractmethod
    def attach(self, allocation: Allocation) -> list[Hosted]:
        """Add its components. Returns those that have a port ``profiler``."""

    def headline(self, index: int) -> list[str]:
        """Lines to print below its time split."""
        return []
