# SPDX-License-Identifier: BSD-3-Clause
"""Submits the jobs of a log to a system's batch scheduler."""

import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from orrery import native
from orrery.batch.admission import Admission, Numbered
from orrery.batch.batch import Batch
from orrery.batch.failures import Failures
from orrery.batch.log import Doubts, Log, LoggedJob, Owner, Request
from orrery.batch.owners import Owners
from orrery.batch.site import Limits, Site
from orrery.errors import InputError
from orrery.options import no_effect
from orrery.system import System
from orrery.textfiles import counted
from orrery.units import readable_time

_COLUMNS = (
    "name line request owner failed submit begin limit runtime cancelled start logged_runtime"
)
_LONG_HOLD_S = 7 * 86400
#: Slurm plans with this time for a job that has no limit.
_YEAR_S = 365 * 86400
_POLICY_TITLES = {
    "fcfs": "first come, first served",
    "easy": "EASY backfilling",
    "conservative": "conservative backfilling",
    "slurm": "Slurm's policy",
}


class Queue:
    """The jobs of ``log`` wait for the nodes of ``site``, and each then takes its logged time.

    ``params`` are parameters of ``orrery.batch``, such as ``placement``, and replace the site's.
    A ``machine.QueuedMachine`` also gives ``node_numbers``, which are the numbers of the site's
    nodes on the network, and ``programs``, which has the count of nodes of each job that runs one.
    """

    def __init__(
        self,
        system: System,
        log: Log,
        site: Site,
        policy: str = "easy",
        *,
        node_numbers: Sequence[int] = (),
        programs: Mapping[LoggedJob, int] | None = None,
        failures: Failures | None = None,
        **params: Any,
    ) -> None:
        self._site, self._programs = site, programs or {}
        self._admission = Admission(site)
        self._owners = Owners(site, self._admission)
        self._requests: Numbered[tuple[tuple[str, Any], ...]] = Numbered()
        self._limits_of: dict[int, Limits] = {}
        self._doubts = Doubts(log.title)
        self.policy = policy.lower()
        batch = Batch.of(system).component
        if "log" in batch.params:
            raise InputError("a system has one batch scheduler, which takes one log")
        jobs = [*self._programs, *(job for job in log.jobs if job not in self._programs)]
        lists = {
            "log": self._columns(jobs),
            "dependencies": _dependencies(jobs),
            "requests": list(map(dict, self._requests)),
            **self._owners.params(),
            **self._nodes(node_numbers or range(len(site.nodes))),
        }
        given = {name: value for name, value in params.items() if value is not None}
        # As a real controller's would, the timers start at another moment with each seed.
        of_slurm = {"uptime": f"{(system.seed - 1) * 97 % 3600}s", **site.slurm_params}
        settings = {**site.params, **(of_slurm if self.policy == "slurm" else {}), **given}
        batch.params |= native.as_text({"policy": policy, **settings, **lists})
        batch.unlisted += tuple(lists)
        self._failures = failures or Failures()
        if self._failures.strike_network or self._failures.spares:
            raise no_effect("spares, or an outage of the network,", "jobs that run programs")
        if failures:
            self._add_failures(system, failures.beside(log, site.names, range(len(site.nodes))))
        for sentence in self._doubts.sentences():
            system.warn(sentence)
        system.facts["batch"] = {
            "log": log.title,
            "policy": self.policy,
            "nodes": len(site.nodes),
            "cores": site.cores,
            "programs": len(self._programs),
            "unix_start": log.unix_start,
        }

    def _add_failures(self, system: System, failures: Failures) -> None:
        if not failures.may_fail:
            system.refuse("something that fails", checkpoint_interval=failures.checkpoint_interval)
        if failures.checkpoint_interval:
            system.warn(
                "The checkpoints of logged jobs take no time here, so the shortest interval always "
                "looks best. The config resilience weighs their cost."
            )
        Batch.of(system).add_failures(failures, range(len(self._site.nodes)), of_network=False)

    def _columns(self, jobs: Sequence[LoggedJob]) -> str:
        owner_of = functools.cache(self._owner)
        request_of = functools.cache(self._request)
        fewest_cores = min(node.cores for node in self._site.nodes)
        columns: dict[str, list[Any]] = {name: [] for name in _COLUMNS.split()}
        for job in jobs:
            owner, longest_s = owner_of(job.owner)
            request, asked_s, runtime_s = job.request, job.limit_s, job.runtime_s
            if nodes := self._programs.get(job):
                cores = nodes * fewest_cores
                request = request._replace(nodes=nodes, cores=cores, exclusive=True)
                request = request._replace(memory_per_node=None, memory_per_core=None)
                asked_s = math.inf if asked_s is None else asked_s
            elif asked_s is None:
                asked_s = runtime_s
                if self.policy != "fcfs" and job.cancelled_s is None:
                    self._doubts.note(
                        job.line, "the job has no time limit, so its run time is known exactly"
                    )
            limit_s = asked_s if asked_s < math.inf else min(longest_s, max(_YEAR_S, runtime_s))
            number, remarks = request_of(
                request, job.owner, owner, longest_s if limit_s > longest_s else None
            )
            if job.begin_s and job.begin_s - job.submit_s > _LONG_HOLD_S:
                self._doubts.note(
                    job.line, "the job was held for over a week, which counts in its wait"
                )
            for remark in remarks:
                self._doubts.note(job.line, remark)
            cells = (
                *(job.name, job.line, number, owner, int(job.failed), job.submit_s, job.begin_s),
                *(limit_s, None if nodes else runtime_s, job.cancelled_s, job.start_s),
                runtime_s if nodes else None,
            )
            for column, cell in zip(columns.values(), cells, strict=True):
                column.append(cell)
        used = {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}
        return json.dumps(used, separators=(",", ":"))

    def _owner(self, owner: Owner) -> tuple[int, float]:
        """Returns the owner's number, and the longest time limit that its jobs may have."""
        number, limits = self._owners.add(owner)
        self._limits_of[number] = limits
        return number, self._admission.longest_s(owner, limits)

    def _request(
        self, request: Request, owner: Owner, number: int, passed_limit_s: float | None
    ) -> tuple[int, list[str]]:
        """``passed_limit_s`` is the longest time allowed, if the job asks for more."""
        remarks: list[str] = []
        record = self._admission.record(request, owner, self._limits_of[number], remarks)
        if passed_limit_s:
            longest = readable_time(passed_limit_s)
            refusal = f"its time limit is over the {longest} of its partition or QOS"
            record.setdefault("refusal", refusal)
        return self._requests[tuple(record.items())], remarks

    def _nodes(self, numbers: Sequence[int]) -> dict[str, Any]:
        types: dict[tuple[int, ...], list[int]] = {}
        for number, node in zip(numbers, self._site.nodes, strict=True):
            figures = node.cores, node.sockets, node.threads, node.gpus, node.weight, node.memory
            types.setdefault(figures, []).append(number)
        names = "cores", "sockets", "threads", "gpus", "weight"
        return {
            "node_types": [
                {"nodes": nodes, "memory": f"{memory}B", **dict(zip(names, figures, strict=True))}
                for (*figures, memory), nodes in types.items()
            ],
            "node_sets": [[numbers[place] for place in own] for own in self._admission.node_sets],
            "switches": [
                {"level": level, "nodes": [numbers[place] for place in places]}
                for level, places in self._site.switches
            ],
        }

    def headline(self) -> list[str]:
        title = _POLICY_TITLES.get(self.policy, f"the policy {self.policy}")
        nodes, cores = len(self._site.nodes), self._site.cores
        size = counted(nodes, "node") + (f" ({cores:,} cores in all)" if cores > nodes else "")
        logged = "{if jobs_with_logged_wait}"
        return [
            f"{{jobs_completed}} of {{jobs_submitted}} job(s) ran on {size}, under {title}",
            "  Wait              mean {mean_wait_s} s, median {median_wait_s} s, "
            "longest {longest_wait_s} s",
            "  Bounded slowdown  {mean_bounded_slowdown} on average",
            "  Makespan          {makespan_s} s, with {utilization:%} of the cores held",
            logged + "  In the log        a mean wait of {logged_mean_wait_s} s, and a makespan "
            "of {logged_makespan_s} s",
            logged + "  Start times       differ from the log's by {start_error_mean_s} s, with a "
            "standard deviation of {start_error_sd_s} s",
            "{if jobs_killed}  Killed            {jobs_killed}, at their time limits",
            "{if jobs_cancelled}  Cancelled         {jobs_cancelled}, which never ran in the log",
            "{if jobs_refused}  Can never run     {jobs_refused}",
            *self._failures.headline(),
            "{unless jobs_completed}No job ran, so these figures say nothing. Nodes have one core "
            "unless --cores-per-node or a file says otherwise.",
        ]


def _dependencies(jobs: Sequence[LoggedJob]) -> list[dict[str, Any]]:
    rows = {job: row for row, job in enumerate(jobs)} if any(j.dependencies for j in jobs) else {}
    return [
        {
            "job": row,
            "other": rows[one.other],
            "on": one.on,
            "delay": f"{one.delay_s}s",
            "alternative": one.is_alternative,
        }
        for job, row in rows.items()
        for one in job.dependencies
        if one.other in rows
    ]
