# SPDX-License-Identifier: BSD-3-Clause
"""What fails during a run, and how the jobs recover. See docs/resilience.md."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from orrery.batch.outages import PARTS_OF_NETWORK, PARTS_OF_NODES, Outage
from orrery.errors import InputError
from orrery.options import no_effect
from orrery.system import System
from orrery.textfiles import counted

if TYPE_CHECKING:
    from orrery.batch.failure_log import FailureLog
    from orrery.batch.log import Log

Time = str | None

OF_LAWS = ("failure_shape", "repair_time", "slow_share", "slow_by")
OF_RESENDS = ("reroute_delay", "resend_timeout", "resends")
OF_RESTARTS = ("max_restarts", "requeue_delay", "restart_time")


@dataclass(frozen=True, kw_only=True)
class Failures:
    """The fields after ``log_nodes`` are parameters of ``orrery.batch`` and ``orrery.network``.

    A ``log`` gives its failures to random ones of the nodes in use, from its start. Each program
    holds ``spares`` more nodes, and with them restarts on its own nodes in place of being requeued.
    """

    outages: Sequence[Outage] = ()
    log: "FailureLog | None" = None
    log_nodes: int | None = None
    node_mtbf: Time = None
    gpu_mtbf: Time = None
    link_mtbf: Time = None
    router_mtbf: Time = None
    failure_shape: float | None = None
    repair_time: Time = None
    slow_share: float | None = None
    slow_by: float | None = None
    reroute_delay: Time = None
    resend_timeout: Time = None
    resends: int | None = None
    max_restarts: int | None = None
    requeue_delay: Time = None
    restart_time: Time = None
    checkpoint_interval: Time = None
    spares: int = 0
    sliding: str | None = None

    def __post_init__(self) -> None:
        if type(self.spares) is not int or not 0 <= self.spares <= 10**6:
            raise InputError(f"spares is {self.spares}, but must be a count up to a million")
        has_law = self._has_law(PARTS_OF_NODES + PARTS_OF_NETWORK)
        for names, needs, is_met in (
            (OF_LAWS, "the MTBF of a part", has_law),
            (OF_RESENDS, "outages of links or routers", self.strike_network),
            (OF_RESTARTS, "something that fails", self.may_fail),
            (["sliding"], "spares", self.spares),
            (["requeue_delay"], "jobs without spares", not self.spares),
            (["log_nodes"], "a log of failures", self.log),
        ):
            if not is_met and (given := self._given(names)):
                raise no_effect(next(iter(given)), needs)
        # A node that fails for no time still stops its jobs, but these would do nothing.
        lasting = self._given(["link_mtbf", "router_mtbf", "slow_share"])
        if lasting and self.repair_time is None:
            raise no_effect(next(iter(lasting)), "a repair_time")

    def _given(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _has_law(self, parts: Sequence[str]) -> bool:
        return bool(self._given([f"{part}_mtbf" for part in parts]))

    def _params(self, parts: Sequence[str], more: Sequence[Outage] = ()) -> dict[str, Any]:
        listed = [one.record() for one in (*self.outages, *more) if one.part in parts]
        laws = [*(f"{part}_mtbf" for part in parts), *OF_LAWS] if self._has_law(parts) else []
        return {**self._given(laws), **({"outages": listed} if listed else {})}

    @property
    def strike_nodes(self) -> bool:
        return bool(self.log or self._params(PARTS_OF_NODES))

    @property
    def strike_network(self) -> bool:
        return bool(self._params(PARTS_OF_NETWORK))

    @property
    def strike(self) -> bool:
        return self.strike_nodes or self.strike_network

    @property
    def may_fail(self) -> bool:
        """Whether some outage is more than a slowdown."""
        has_law = self._has_law(PARTS_OF_NODES + PARTS_OF_NETWORK)
        return bool(self.log or has_law or any(one.slowdown is None for one in self.outages))

    def beside(self, jobs: "Log", names: Sequence[str], numbers: Sequence[int]) -> "Failures":
        """Returns the failures for a log of jobs, on nodes with those names and numbers.

        The two logs keep their dates if they overlap in time. The failures keep their nodes if the
        site has any of those names.
        """
        if not (log := self.log):
            return self
        if log.unix_start is not None and jobs.unix_start is not None:
            shift = log.unix_start - jobs.unix_start
            last = max((job.start_s or job.submit_s) + (job.runtime_s or 0) for job in jobs.jobs)
            if -log.span_s < shift < last:
                log = log.moved(shift)
        own = dict(zip(names, numbers, strict=False))
        if not own.keys() & log.names.keys():
            return replace(self, log=log)
        if self.log_nodes is not None:
            raise no_effect("log_nodes", "a log of other nodes than the site's")
        return replace(self, log=replace(log, numbers=own))

    def network_params(self) -> dict[str, Any]:
        """These are further arguments of a ``dragonfly.Network``."""
        return self._params(PARTS_OF_NETWORK) | self._given(OF_RESENDS)

    def batch_params(self, system: System, nodes: Sequence[int]) -> dict[str, Any]:
        """These are further parameters of an ``orrery.batch`` whose jobs may get those nodes."""
        own = self._given([*OF_RESTARTS, "checkpoint_interval"])
        return self._params(PARTS_OF_NODES, self._logged(system, nodes)) | own

    def _logged(self, system: System, nodes: Sequence[int]) -> list[Outage]:
        if (log := self.log) is None:
            return []
        if log.numbers:
            numbers, covered = log.numbers, len(nodes)
            if others := [name for name in log.names if name not in numbers]:
                system.warn(
                    f"The site lacks {counted(len(others), 'node')} of {log.title}, such as "
                    f"{others[0]}, so their failures are left out."
                )
        else:
            covered = log.covered(self.log_nodes, len(nodes))
            if covered < len(nodes):
                raise InputError(
                    f"{log.title} covers {covered} nodes, but the jobs have {len(nodes)}"
                )
            places = random.Random(system.seed).sample(range(covered), len(log.names))
            numbers = {
                name: nodes[p] for name, p in zip(log.names, places, strict=True) if p < len(nodes)
            }
        if log.unix_start is not None:
            system.warn(
                f"The dates of {log.title} are not the run's, so its first failure comes at time 0."
            )
        system.headline.append(log.sentence(covered))
        return [
            Outage("node", numbers[name], start, end - start)
            for name, start, end in log.failures
            if name in numbers
        ]

    def split(self, nodes: Sequence[int]) -> tuple[list[int], dict[str, Any]]:
        """Returns the nodes of a job's ranks, and the job's fields for its spares.

        If the nodes make equal rows, one for each spare, then each row ends in its spare.
        """
        if not self.spares:
            return list(nodes), {}
        width, rest = divmod(len(nodes), self.spares)
        spares = list(nodes[-self.spares :] if rest else nodes[width - 1 :: width])
        idle = set(spares)
        return [n for n in nodes if n not in idle], {"spares": spares, "sliding": self.sliding}

    def headline(self) -> list[str]:
        return [
            "  Failures          {node_failures} node failure(s), {job_restarts} restart(s), and "
            "{lost_node_s} node-seconds of lost work",
            "{if jobs_failed}  Never finished    {jobs_failed} job(s), counted until they failed",
        ] * self.strike
