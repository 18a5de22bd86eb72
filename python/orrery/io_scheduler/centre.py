# SPDX-License-Identifier: BSD-3-Clause
"""Adds a computing centre's jobs, storage and I/O scheduler to a system."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from orrery import native
from orrery.cost import Cost
from orrery.errors import InputError
from orrery.io_scheduler import comparison
from orrery.io_scheduler.auto_policy import AUTO, HYBRID_ONLINE, Choice, choose
from orrery.io_scheduler.copies import JOB_PARAMS, Copies, Copy, JobSet, only
from orrery.io_scheduler.effort import Effort
from orrery.io_scheduler.jobs import PLATFORMS, PUBLISHED_GAINS, Job, from_first_start, require_room
from orrery.io_scheduler.planning import ask, with_platform
from orrery.options import Options
from orrery.system import Component, System
from orrery.textfiles import counted, readable
from orrery.units import SECONDS, readable_time

_JITTERS = ("compute_jitter", "volume_jitter")
_COMPETITION = "transfers that compete, as under the policy none"

_LEGEND = (
    "  SysEfficiency is the share of time that processors compute, and Dilation is the worst "
    "slowdown of a job"
)
_PATTERN_LINE = (
    "  Pattern           promised {io_pattern_efficiency} and {io_pattern_dilation}, "
    "with a period of {io_period_s} s"
)
_INTERVALS_LINE = (
    "  95% intervals     ± {sys_efficiency_margin} and ± {dilation_margin}, "
    "in the steady state from {io_warm_up_s} s to {io_duration_s} s"
)
_WAIT_LINE = "  Wait in the queue mean {io_mean_wait_s} s, longest {io_longest_wait_s} s"
_RIVAL_LINE = (
    "  {title:<16}  {{io_{kind}_efficiency}} and {{io_{kind}_dilation}}: gains of "
    "{{io_{kind}_efficiency_gain:%}} and {{io_{kind}_dilation_gain:%}}"
)


class Centre:
    """A platform, with any parameters of ``io_scheduler`` and ``io_storage`` and the jobs' jitter.

    ``policy`` may also be ``auto``, which is the default. ``decision_time`` is how many seconds an
    online scheduler takes to answer.
    """

    def __init__(
        self,
        system: System,
        platform: str = "jupiter",
        name: str = "io",
        decision_time: float = 0,
        **params: Any,
    ) -> None:
        self._system = system
        self._params = with_platform(platform, params)
        known = {*only(params, "io_scheduler"), *only(params, "io_storage"), *JOB_PARAMS}
        if unknown := set(self._params) - known - set(PLATFORMS[platform]):
            raise InputError(f"a centre has no parameter '{min(unknown)}'")
        policy = self._params.pop("policy", AUTO)
        is_auto = str(policy).lower() == AUTO
        scheduling = {**only(self._params, "io_scheduler"), "policy": None if is_auto else policy}
        self._layout = ask("layout", [], scheduling)
        self.policy: str = AUTO if is_auto else self._layout["policy"]
        #: Whether each policy is "periodic", "hybrid", "online" or "none".
        self.kinds: dict[str, str] = self._layout["kinds"]
        self._platform = self._title(platform)
        self._copies = Copies(system, name, self._params, self._layout, decision_time)
        self._work = JobSet([], None, 1, 0)
        self._first_start_s = 0.0
        self._chosen = self.policy
        self._rivals: Sequence[str] = []
        self._left_out: list[str] = []
        self._is_compared = False
        self._sets = 0

    def add_jobs(
        self,
        jobs: Sequence[Job],
        rivals: Sequence[str] = (),
        duration: float | None = None,
        *,
        length: float = 1,
        quiet: bool = False,
    ) -> None:
        """Run jobs under the centre's policy, and copies of them under each of ``rivals``.

        Time starts with the first job. Without a ``duration`` in seconds, jobs that never end run
        until their figures have converged. A ``length`` below 1 shortens that run, and widens its
        intervals to match. A ``quiet`` set counts only in the comparison.
        """
        require_room(jobs, self._layout["processors"])
        self._first_start_s = min(job.start_s for job in jobs)
        # The sets of all centres are in one table, so they are numbered together.
        number = next(self._system.singletons.setdefault(JobSet, itertools.count(1)))
        work = self._work = JobSet(from_first_start(jobs), duration, length, number)
        self._sets += 1
        self._check_times(work)
        self._rivals = [rival for rival in dict.fromkeys(rivals) if rival != self.policy]
        for rival in self._rivals:
            if rival not in self.kinds:
                names = ", ".join(self.kinds)
                raise InputError(f"there is no policy '{rival}'; choose from {names}")
        if rivals and not self._rivals and isinstance(self._system.options, Options):
            self._system.options.refuse(f"a policy other than {self.policy}", "compare")

        choice = self._choose(work, self._copies.effort(work))
        self._chosen = choice.policy
        ran = {self._behaviour(policy) for policy in (choice.policy, *choice.tried, *self._rivals)}
        if self.policy == AUTO and "all trials" in self._left_out:
            needs = "a policy by name, since these jobs cost too much for auto to try any"
            self._system.refuse(needs, decision_time=self._copies.decision_time or None)
            self._refuse(needs, "objective")
        self._refuse_ignored(ran, ranked_by_objective=HYBRID_ONLINE in choice.tried)
        self._refuse_ignored_by_jobs(ran)
        copies = [Copy(choice.policy, self.policy), *(Copy(one, one) for one in self._rivals)]
        if self._rivals and not self._is_compared:
            self._is_compared = True
            self._system.note_workload(comparison.NAME, self._copies.name, {})
            self._system.summarize(comparison.compare, lambda: {"kinds": self.kinds})
        self._copies.add(replace(work, window=choice.window), copies, quiet)
        self._add_facts({job.name: job.note for job in jobs if job.note})

    def _choose(self, work: JobSet, effort: Effort) -> Choice:
        """For costly jobs, the trials of auto and the baselines of a config's default are fewer."""
        online = [policy for policy, kind in self.kinds.items() if kind == "online"]
        options = self._system.options
        has_usual_rivals = hasattr(options, "compare") and "compare" not in getattr(
            options, "given", ()
        )
        may_pace = self._behaviour("hybrid") == "hybrid"
        self._left_out = []
        if not effort.affords_all_policies:
            online = [HYBRID_ONLINE]
            if self.policy == AUTO and effort.affords_baselines:
                self._left_out.append(f"trials of any online policy but {HYBRID_ONLINE}")
            if has_usual_rivals and self._rivals:
                kept = ["none", *online] * effort.affords_baselines
                self._rivals = [rival for rival in self._rivals if rival in kept]
                self._left_out.append("the other baselines" if kept else "the baselines")
        if self.policy != AUTO:
            choice = Choice(self.policy)
        elif not effort.affords_baselines:
            self._left_out.append("all trials")
            choice = Choice("none")
        else:
            if may_pace and not effort.affords_patterns:
                self._left_out.append("the trial of a pattern")
            choice = choose(self._copies, work, may_pace and effort.affords_patterns, online)
        policies = (choice.policy, *self._rivals)
        seconds = sum(effort.seconds_under(self.kinds[policy]) for policy in policies)
        self._system.foresee(lambda: Cost(seconds))
        return choice

    def add_client(
        self, clients: Sequence[Mapping[str, Any]], planned: Mapping[str, Any]
    ) -> tuple[Component, Component]:
        """In place of ``add_jobs``, add the storage and the ``io_client`` of a machine.

        ``clients`` holds the field ``io`` of each job that writes. The parameters in ``planned``
        replace the centre's for the scheduler, but not for the storage.
        """
        if self.policy == AUTO:
            raise InputError(
                "the policy auto tries the others on a table of jobs, which a machine has not; "
                f"choose from {', '.join(self.kinds)}"
            )
        is_online = self.policy == "hybrid" and not any("compute" in client for client in clients)
        policy = HYBRID_ONLINE if is_online else self.policy
        self._refuse_ignored([policy], ranked_by_objective=False)
        self._refuse("a table of jobs; a machine's ranks keep their own times", *_JITTERS, "seed")
        usual = {"overrun": self._params.get("overrun")}
        if self.kinds[policy] in ("none", "online"):
            for own in ({**usual, **client} for client in clients):
                settings = {name: own.get(name) for name in ("overrun", "slack", "periodic")}
                self._system.refuse("a policy that makes a pattern", **settings)
        self._add_facts({})
        storage, (added,) = self._copies.add_platform(
            self._copies.name, {"policy": self.policy, **planned}, "io_client", [usual]
        )
        return storage, added

    def _title(self, platform: str) -> str:
        """The platform's name, unless the parameters have made it another machine."""
        named = PLATFORMS[platform]
        layout = self._layout
        if any(self._params[name] != value for name, value in named.items()):
            usual = ask("layout", [], named)
            if any(layout[name] != usual[name] for name in named):
                return (
                    f"{readable(layout['processors'])} processors of "
                    f"{readable(layout['processor_bandwidth'] / 1e9)} GB/s and a file system of "
                    f"{readable(layout['bandwidth'] / 1e9)} GB/s"
                )
        return platform

    def _check_times(self, work: JobSet) -> None:
        if work.length != 1 and not self._copies.seeks_steady_state(work):
            self._system.refuse("endless jobs and no duration", length=work.length)
        for job in work.jobs:
            if work.duration is not None and job.start_s >= work.duration:
                raise job.error(
                    f"it starts {readable_time(job.start_s)} after the first, so --duration must "
                    "be longer"
                )
            rate = min(
                self._layout["bandwidth"], job.processors * self._layout["processor_bandwidth"]
            )
            if job.logged_transfer_s and job.volume_bytes / rate > 2 * job.logged_transfer_s:
                self._system.warn(
                    f"Job {job.name} took {readable_time(job.logged_transfer_s)} for an instance's "
                    f"I/O in its log, but needs {readable_time(job.volume_bytes / rate)} alone on "
                    "this platform. If that is not meant, set --processor-bandwidth and "
                    "--bandwidth."
                )
        for before, job in pairwise(sorted(work.jobs, key=lambda job: job.start_s)):
            if job.start_s - before.start_s > 10 * SECONDS["years"]:
                self._system.warn(
                    f"Job {job.name} starts over ten years after job {before.name}, and that time "
                    "counts in the run. Their starts may be on different clocks."
                )

    def _has_jitter(self) -> bool:
        return any(re.search("[1-9]", str(self._params.get(name))) for name in _JITTERS)

    def _behaviour(self, policy: str) -> str:
        """The policy that this one amounts to, if none of the jobs can get a table."""
        periodic = any(job.periodic for job in self._work.jobs)
        if self.kinds[policy] == "hybrid" and (self._has_jitter() or not periodic):
            return HYBRID_ONLINE
        return "none" if self.kinds[policy] == "periodic" and not periodic else policy

    def _refuse(self, needs: str, *names: str) -> None:
        """Refuse those of these parameters that were typed, or differ from their defaults."""
        typed = getattr(self._system.options, "given", ())
        for element in ("io_scheduler", "io_storage", "io_application"):
            for name, param in native.declared_params(element).items():
                value = self._params.get(name)
                if name in names and (name in typed or str(value) != param["default"]):
                    self._system.refuse(needs, **{name: value})

    def _refuse_ignored(self, ran: Collection[str], ranked_by_objective: bool) -> None:
        """Refuse the parameters that none of these policies reads."""
        ignored = [self._layout["ignored"][policy] for policy in ran]
        for name, needs in ignored[0].items():
            is_read = name == "objective" and ranked_by_objective
            if not is_read and all(name in others for others in ignored):
                self._refuse(needs, name)
        kinds = {self.kinds[policy] for policy in ran}
        if not kinds & {"online", "hybrid"}:
            decision_time = self._copies.decision_time or None
            self._system.refuse("an online policy", decision_time=decision_time)
        if kinds == {"online"}:
            self._refuse(_COMPETITION, "interference")

    def _refuse_ignored_by_jobs(self, ran: Collection[str]) -> None:
        """Jobs that keep to their tables never overrun their slots, and never compete."""
        kinds = {self.kinds[policy] for policy in ran}
        jobs = self._work.jobs
        irregular = not all(job.periodic for job in jobs)
        can_be_late = self._has_jitter() or (irregular and self._layout["burst_buffer"])
        if not can_be_late:
            self._refuse("jobs that can be late for a pattern, as with jitter", "overrun")
        if not kinds & {"periodic", "hybrid"}:
            self._refuse("a policy that gives these jobs a pattern, such as persched", "overrun")
        changes = any(job.start_s or job.instances for job in jobs)
        if "none" not in kinds and not (self._has_jitter() or irregular or changes):
            self._refuse(_COMPETITION, "interference")

    def _add_facts(self, notes: dict[str, str]) -> None:
        self._system.facts["io_scheduler"] = {
            "platform": self._platform,
            "policy": self.policy,
            "chosen_policy": self._chosen,
            "first_start_s": self._first_start_s,
            "bandwidth_gb_s": self._layout["bandwidth"] / 1e9,
            "notes": notes,
        }

    def headline(self) -> list[str]:
        """Returns the lines that a run of one set prints."""
        work, jobs = self._work, self._work.jobs
        chosen = f", which chose {self._chosen}" if self.policy == AUTO else ""
        horizon = " in the long run" if work.duration and work.has_endless else ""
        lines = [
            *(f"{job.source}: {job.note}" for job in jobs if job.note),
            f"I/O of {counted(len(jobs), 'job')} on {self._platform}: policy {self.policy}{chosen}",
            "  SysEfficiency     {sys_efficiency}, of at most {upper_bound}" + horizon,
            "  Dilation          {dilation}",
        ]
        if self._copies.seeks_steady_state(work):
            lines.append(_INTERVALS_LINE)
        elif work.has_endless and not work.duration:
            lines.append("  Endless jobs are measured until the counted ones have left")
        held, processors = sum(job.processors for job in jobs), self._layout["processors"]
        if held > processors * (1 + 1e-9):
            lines.append(_WAIT_LINE)
        elif held < processors * (1 - 1e-9):
            lines.append(
                f"  Idle processors   {readable(processors - held)} of {readable(processors)}, "
                "which count as 0 in SysEfficiency"
            )
        if self._chosen == "hybrid":
            lines.append("  Under a pattern   {io_paced_instances} of {io_instances} instances")
        elif self.kinds[self._behaviour(self._chosen)] == "periodic":
            lines.append(_PATTERN_LINE)
        lines += [*self._rival_lines(), _LEGEND]
        if self._left_out:
            lines.append(
                f"  Left out for speed: {'; '.join(self._left_out)}. See --policy and --compare"
            )
        all_end = not work.duration and not self._copies.seeks_steady_state(work)
        ending = [job for job in jobs if job.instances or all_end]
        if any(self._has_jitter() or not job.periodic for job in ending):
            lines.append("  Jobs that end are one random draw; orrery sweep shows their spread")
        if self._first_start_s:
            lines.append(f"  Time starts at the first job's {readable(self._first_start_s)} s")
        return lines

    def study_headline(self) -> list[str]:
        """Returns the lines that a run of many quiet sets prints."""
        if not self._rivals:
            raise InputError(f"a study needs --compare to name a policy other than {self.policy}")
        lines = [
            f"Policy {self.policy} on {counted(self._sets, 'random set')} for {self._platform}: "
            "the other policies' mean SysEfficiency and Dilation, and its gains over them",
            *self._rival_lines(),
        ]
        if self._platform in PUBLISHED_GAINS and "online" in map(self.kinds.get, self._rivals):
            efficiency, dilation = PUBLISHED_GAINS[self._platform]
            lines += [
                f"  In the paper      gains of {100 * efficiency:g}% and {100 * dilation:g}% over "
                "its best online policy",
                "  Upper bound       {io_online_headroom:%} above our best online SysEfficiency",
            ]
        return [*lines, _LEGEND]

    def _rival_lines(self) -> list[str]:
        names = [rival for rival in self._rivals if self.kinds[rival] == "online"]
        best = names[0] if len(names) == 1 else "Best online"
        return [
            _RIVAL_LINE.format(title=title, kind=kind)
            + ", each by the policy that is best at it" * (kind == "online" and len(names) > 1)
            for kind, title in (("none", "No scheduler"), ("online", best))
            if kind in map(self.kinds.get, self._rivals)
        ]
