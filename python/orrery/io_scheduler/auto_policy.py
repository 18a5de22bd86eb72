# SPDX-License-Identifier: BSD-3-Clause
"""Chooses the policy that ``auto`` stands for, by trial runs of the jobs.

No one rule beats having no scheduler on every set of jobs. A choice that includes ``none`` does
not lose to it, beyond the intervals of figures that are estimates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orrery.io_scheduler.copies import Copies, Copy, JobSet
from orrery.runs import records
from orrery.system import System

AUTO = "auto"
#: The policy ``hybrid`` serves the jobs that have no table by this one.
HYBRID_ONLINE = "min-dilation"
# A smaller share of a figure comes from the links' latency of one tick.
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Choice:
    policy: str
    #: The policies whose results decided it.
    tried: Sequence[str] = ()
    #: It becomes ``JobSet.window``, so that the run first measures the time that the trial did.
    window: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Trial:
    """The metrics of the first policy, and each policy's row of two tables."""

    metrics: Mapping[str, float]
    rows: Sequence[Mapping[str, Any]]
    margins: Sequence[Mapping[str, Any]]


def choose(copies: Copies, work: JobSet, may_pace: bool, online: Sequence[str]) -> Choice:
    """Chooses a pattern if that beats ``none``, or else the best of ``online`` that does."""
    tried = ["none"]
    if may_pace:
        trial = _run(copies, work, ["hybrid", "none"])
        if paced := trial.metrics["io_paced_instances"]:
            tried.append("persched" if paced == trial.metrics["io_instances"] else "hybrid")
            if _better_than_none(trial, clearly=True):
                return Choice(tried[-1], tried)

    trial = _run(copies, work, [*online, "none"])
    better = _better_than_none(trial, clearly=False)
    by_dilation = str(copies.params.get("objective")).lower() == "dilation"
    better.sort(key=lambda row: row["dilation"] if by_dilation else -row["sys_efficiency"])
    return Choice(better[0]["policy"] if better else "none", [*tried, *online], _window(trial))


def _window(trial: _Trial) -> dict[str, str]:
    if "io_warm_up_s" not in trial.metrics:
        return {}
    warm_up = trial.metrics["io_warm_up_s"]
    length = f"{trial.metrics['io_duration_s'] - warm_up!r}s"
    cap = {} if trial.metrics["converged"] else {"most": length}
    return {"warm_up": f"{warm_up!r}s", "least": length, **cap}


def _run(copies: Copies, work: JobSet, policies: Sequence[str]) -> _Trial:
    system = System(copies.system.options, copies.system.guest)
    replace(copies, system=system).add(work, [Copy(policy, policy) for policy in policies], False)
    run = system.run_aside()
    rows = records(run.tables["io_policies"])
    is_estimate = copies.seeks_steady_state(work)
    margins = records(run.tables["io_margins"]) if is_estimate else [{}] * len(rows)
    return _Trial(run.metrics, rows, margins)


def _better_than_none(trial: _Trial, clearly: bool) -> list[Mapping[str, Any]]:
    """The rows of the policies that are better than the last on some figure, and worse on none.

    Figures of the steady state are estimates. To be ``clearly`` so, their intervals must not
    overlap.
    """
    rows, margins = trial.rows, trial.margins

    def gain(index: int, figure: str, sign: int) -> float:
        margin = sum(margins[row].get(f"{figure}_margin", 0) for row in (index, -1))
        lead = sign * (rows[index][figure] - rows[-1][figure]) - margin * clearly
        return float(lead / (max(rows[index][figure], rows[-1][figure]) or 1))

    better: list[Mapping[str, Any]] = []
    for index, row in enumerate(rows[:-1]):
        gains = [
            gain(index, figure, sign)
            for figure, sign in (("sys_efficiency", 1), ("dilation", -1), ("mean_wait_s", -1))
        ]
        if min(gains) > -_ROUNDING and max(gains) > _ROUNDING:
            better.append(row)
    return better
