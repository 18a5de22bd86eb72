# SPDX-License-Identifier: BSD-3-Clause
"""Adds the batch scheduler to a system, and submits jobs to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orrery import inputs, native, units
from orrery.batch.failures import Failures
from orrery.program.trace import Trace
from orrery.sst_graph import LONG_LATENCY
from orrery.system import Port, System

#: Nodes with no NIC are numbered down from this, clear of the endpoints of any network.
_LAST_NODE = 10**9
#: results.json has these fields of each job. The programs would be too long.
_LISTED_FIELDS = (
    "trace",
    "ranks",
    "start",
    "after",
    "time_limit",
    "traffic_class",
    "libraries",
    "io",
)


def _each_once(programs: Sequence[str]) -> dict[str, object]:
    """Returns a job's fields for its programs, with each distinct program only once."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(programs))}
    if len(numbers) in (1, len(programs)):
        return {"programs": list(numbers)}
    return {"programs": list(numbers), "program_numbers": [numbers[text] for text in programs]}


@dataclass(frozen=True)
class Submission:
    name: str
    trace: Trace
    #: This is the node of each rank.
    nodes: Sequence[int]
    #: These are further fields of a job of ``orrery.batch``.
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def uses_network(self) -> bool:
        return self.trace.uses_storage or len(set(self.nodes)) > 1

    @property
    def is_scheduled(self) -> bool:
        """Whether the I/O scheduler knows the job."""
        return self.trace.checkpoints or bool(self.fields.get("announces_writes"))

    def record(self) -> dict[str, Any]:
        trace = self.trace
        if trace.folder:
            inputs.note_named([str(trace.folder)])
            programs: dict[str, Any] = {"trace": str(trace.folder)}
        else:
            programs = {**_each_once(trace.programs), **trace.index()}
        given = {name: value for name, value in self.fields.items() if value is not None}
        own = {"name": self.name, "nodes": list(self.nodes), "cut_short": bool(trace.cut_short)}
        return {**own, **programs, **given}


class Batch:
    """A system has one batch scheduler, which ``Batch.of`` returns.

    Its jobs are the rows of the table ``jobs``.
    """

    def __init__(self, system: System) -> None:
        self._system = system
        self.component = system.add("batch", "batch")
        self.component.unlisted = ("jobs",)
        self.jobs: list[Submission] = []
        #: No reported time includes it, so it is long enough to leave SST's lookahead alone.
        self.latency = max(LONG_LATENCY, system.timebase, key=lambda t: units.quantity(t, "s") or 0)
        self._linked = 0

    @classmethod
    def of(cls, system: System) -> "Batch":
        if cls not in system.singletons:
            system.singletons[cls] = cls(system)
        batch: Batch = system.singletons[cls]
        return batch

    def link_nodes(self, port: Port) -> None:
        """Link the port ``batch`` of an ``orrery.node`` or an ``orrery.io_nodes``."""
        self.link(f"nodes{self._linked}", port)
        self._linked += 1

    def link(self, own_port: str, port: Port) -> None:
        self._system.link((self.component, own_port), port, self.latency)

    def unused_node_number(self) -> int:
        """Returns a number for a node with no NIC, which must be the next node to be linked."""
        return _LAST_NODE - self._linked

    def submit(self, jobs: Iterable[Submission]) -> None:
        for job in jobs:
            self.jobs.append(job)
            record = job.record()
            self._system.note_workload(
                "job", job.name, {key: record.get(key, "") for key in _LISTED_FIELDS}
            )
            for warning in job.trace.warnings():
                self._system.warn(warning)
        self._write_jobs()

    def add_failures(self, failures: Failures, nodes: Sequence[int], of_network: bool) -> None:
        """The jobs may get those ``nodes``. ``of_network`` says that links or routers fail too."""
        params = failures.batch_params(self._system, nodes)
        self.component.params |= native.as_text(
            {**params, "has_network_outages": of_network or None}
        )
        if failures.log:
            self.component.unlisted += ("outages",)

    def note_alone(self, times_s: Mapping[int, float]) -> None:
        """The jobs in these rows ran this long alone. Other jobs get the blame for any delay."""
        for row, seconds in times_s.items():
            job = self.jobs[row]
            self.jobs[row] = replace(job, fields={**job.fields, "alone": f"{seconds!r}s"})
        self._write_jobs()

    def _write_jobs(self) -> None:
        self.component.params["jobs"] = native.encode([job.record() for job in self.jobs])
