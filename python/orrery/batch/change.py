# SPDX-License-Identifier: BSD-3-Clause
"""Sets the schedule of a log beside that of a baseline, which ran the same jobs."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from orrery.params import WORKLOADS, Declaration
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted

NAME = "schedule_change"
_HEADLINE = [
    "  Mean wait         {baseline_mean_wait_s} s before the change, and {mean_wait_s} s with it",
    "  Makespan          {baseline_makespan_s} s before the change, and {makespan_s} s with it",
    "  A job's wait      changes by {wait_change_mean_s} s on average, with a standard deviation "
    "of {wait_change_sd_s} s",
]

WORKLOADS[NAME] = Declaration(
    "A study runs a log before and after a change. The table 'wait_changes' has the mean change of "
    "each user's waits.",
    list,
    [
        ("baseline_mean_wait_s", "s", "A job waited this long on average before the change."),
        ("baseline_makespan_s", "s", "The jobs had this makespan before the change."),
        ("makespan_change", "share", "The change makes the makespan longer by this share."),
        (
            "wait_change_mean_s",
            "s",
            "With the change, a job that runs both times waits this much longer on average.",
        ),
        ("wait_change_sd_s", "s", "The change of a job's wait has this standard deviation."),
        (
            "jobs_not_compared",
            "jobs",
            "This many jobs ran only before the change, or only with it.",
        ),
    ],
)


def compare_with(system: System, baseline: System) -> None:
    """Runs the baseline first, and adds the differences to the system's results and headline."""

    def before() -> dict[str, object]:
        run = baseline.run_aside()
        totals = {name: run.metrics[name] for name in ("mean_wait_s", "makespan_s")}
        return {"waits_s": run.tables["jobs"]["wait_s"], **totals}

    system.note_workload(NAME, "batch", {})
    system.summarize(add_changes, before)
    system.headline += _HEADLINE


def add_changes(
    summary: Summary, waits_s: Sequence[float | None], mean_wait_s: float, makespan_s: float
) -> None:
    jobs = summary.measured_tables["jobs"]
    by_user = defaultdict(list)
    for user, before, now in zip(jobs["user"], waits_s, jobs["wait_s"], strict=True):
        if before is not None and now is not None:
            by_user[user].append(now - before)
    changes = [change for own in by_user.values() for change in own] or [0]
    pairs = zip(waits_s, jobs["wait_s"], strict=True)
    if others := sum((before is None) != (now is None) for before, now in pairs):
        summary.warnings.append(
            f"{counted(others, 'job')} ran in only one of the two runs, so the mean waits and the "
            "makespans are of different jobs."
        )
    summary.metrics |= {
        "jobs_not_compared": others,
        "baseline_mean_wait_s": mean_wait_s,
        "baseline_makespan_s": makespan_s,
        "makespan_change": summary.measured["makespan_s"] / makespan_s - 1 if makespan_s else 0,
        "wait_change_mean_s": statistics.fmean(changes),
        "wait_change_sd_s": statistics.pstdev(changes),
    }
    for user, own in sorted(by_user.items()):
        summary.add_row("wait_changes", user=user, jobs=len(own), mean_s=statistics.fmean(own))
