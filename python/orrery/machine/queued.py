# SPDX-License-Identifier: BSD-3-Clause
"""A machine whose jobs come from a log, and get their nodes from the batch scheduler."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orrery.batch import Batch, Failures, Job, Log, LoggedJob, Queue, Site, Submission, Work
from orrery.batch.job import KINDS
from orrery.dragonfly.network import Network
from orrery.errors import InputError
from orrery.machine.hardware import Hardware
from orrery.machine.kinds import Nodes
from orrery.machine.machine import Machine
from orrery.machine.presets import Preset
from orrery.machine.site import places_of, switches_of
from orrery.machine_file import MachineFile
from orrery.system import System

#: A rule is given a logged job and its count of nodes. It returns the program that the job is to
#: run, or None if the job is to take its logged time.
Rule = Callable[[LoggedJob, int], Job | None]

_DECIDED_BY_THE_QUEUE = ("placement", "also_alone", "start", "after", "time_limit")


class QueuedMachine(Machine):
    """The nodes of ``site`` are the machine's first compute nodes, in order.

    ``queue`` has the arguments of a ``batch.Queue``, such as ``policy`` and ``placement``. The
    others are those of ``Machine``. A program has whole nodes, and is killed at the logged limit.
    """

    def __init__(
        self,
        system: System,
        log: Log,
        site: Site,
        rule: Rule,
        preset: str | Path | Preset | MachineFile | None = None,
        *,
        queue: Mapping[str, Any] | None = None,
        **arguments: Any,
    ) -> None:
        for name in ("placement", "cpu_nodes", "knl_nodes", "gpu_nodes"):
            if arguments.get(name) is not None:
                raise InputError(f"{name} is set, but the site and the queue decide that")
        self._log, self._site, self._queue_params = log, site, queue or {}
        cores = min(node.cores for node in site.nodes)
        self._programs: dict[LoggedJob, Job] = {}
        for logged in log.jobs:
            nodes = math.ceil(logged.request.cores / cores)
            nodes = max(nodes, logged.request.nodes)
            # The queue reports a job that is too large, so its program need not be made.
            if (
                logged.cancelled_s is None
                and nodes <= len(site.nodes)
                and (job := rule(logged, nodes))
            ):
                self._programs[logged] = _named(job, logged)
        if not self._programs:
            raise InputError(
                f"the rule gives no job of {log.title} a program; give more nodes or other jobs, "
                "or schedule these without programs, as the config batch does"
            )
        super().__init__(system, list(self._programs.values()), preset, **arguments)
        # That part of the report shows where each job was put before the run.
        del system.facts["machine"]

    def _with_wanted_nics(self, hardware: Hardware) -> Hardware:
        kinds = sorted({request.kind for request in self._requests})
        if len(kinds) > 1:
            names = " and ".join(KINDS[kind] for kind in kinds)
            raise InputError(f"the rule's programs need {names} nodes, but a site has one kind")
        self._kind = kinds[0]
        return super()._with_wanted_nics(hardware)

    def _work(self, index: int, job: Job) -> Work:
        return job.work(self._hardware.node_type(self._kind))

    def _refuse_idle(self, placement: str | None, node_model: str | None) -> None:
        """Which arguments the programs use depends on the log, so none is refused for that."""

    def _nodes_needed(self, kind: str) -> int:
        return len(self._site.nodes) * (kind == self._kind)

    def _lay_out(self, given: Mapping[str, Nodes]) -> tuple[Network, dict[str, list[int]]]:
        network, kinds = super()._lay_out({**given, self._kind: len(self._site.nodes)})
        self._pool = kinds[self._kind]
        return network, kinds

    def _place(self) -> list[list[int]]:
        """These nodes serve only for the checks and the estimates before the run."""
        for request in self._requests:
            if request.count > len(self._pool):
                raise InputError(
                    f"the rule gives {request.name} {request.count} nodes, but there are "
                    f"{len(self._pool)}"
                )
        return [list(self._pool[: request.count]) for request in self._requests]

    def _submission(self, index: int, work: Work) -> Submission:
        submission = super()._submission(index, work)
        own, of_spares = self._failures.split(range(self._requests[index].count))
        places = [own[rank // work.ranks_per_node] for rank in range(work.trace.ranks)]
        return replace(submission, fields={**submission.fields, **of_spares, "nodes": places})

    def _build(
        self, system: System, network: Network, jobs: Sequence[Submission], failures: Failures
    ) -> Batch:
        if Batch.of(system).jobs:
            raise InputError("a system with a log of jobs can have no other jobs")
        failures = failures.beside(self._log, self._site.names, self._pool)
        batch = super()._build(system, network, jobs, failures)
        site = self._site
        if not (site.names and site.switches):
            site = replace(
                site, switches=switches_of(places_of(self._network, system.seed), self._pool)
            )
        counts = {job: r.count for job, r in zip(self._programs, self._requests, strict=True)}
        self.queue = Queue(
            system, self._log, site, node_numbers=self._pool, programs=counts, **self._queue_params
        )
        return batch

    def headline(self) -> list[str]:
        programs = f"  Programs          {len(self.jobs):,} of the jobs, on {self.file.title}"
        return [*self.queue.headline(), programs, *self._last_lines()]


def _named(job: Job, logged: LoggedJob) -> Job:
    if not isinstance(job, Job):
        raise InputError(f"the rule must return a job such as MpiJob, not a {type(job).__name__}")
    for name in _DECIDED_BY_THE_QUEUE:
        if getattr(job, name):
            raise InputError(
                f"the rule gives {job.name} its own {name}, which a job of a log cannot have"
            )
    named = copy.copy(job)
    named.name = f"{job.name} {logged.name}".strip()
    return named
