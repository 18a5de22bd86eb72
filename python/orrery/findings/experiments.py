# SPDX-License-Identifier: BSD-3-Clause
"""Runs a finished run's system again, with each finding's cure and with other networks."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from orrery import stored_graph
from orrery.batch.results import job_rows
from orrery.errors import InputError, OrreryError
from orrery.findings import cures
from orrery.findings.cures import Graph
from orrery.runs import Run
from orrery.system import run_graph

#: This is what the cure of each kind of finding does.
CURES = {
    "imbalance": "balanced compute",
    "latency": "no latency",
    "bandwidth": "twice the bandwidth",
    "link": "slow links mended",
    "rendezvous": "eager protocol",
    "interference": "the job alone",
    "memory": "no wait for memory",
    "io": "no I/O",
}
#: These cures are the same for all jobs, so one run serves them all.
_OF_MACHINE = ("latency", "bandwidth", "link")
#: Each of these changes of the network has its figure and its factor.
SENSITIVITY = {
    "no latency": ("latency", 0),
    "half the latency": ("latency", 0.5),
    "twice the latency": ("latency", 2),
    "twice the bandwidth": ("bandwidth", 2),
    "half the bandwidth": ("bandwidth", 0.5),
}

#: An experiment is either (kind of cure, job), or (figure of the network, factor, kind of link).
Experiment = tuple[str, str] | tuple[str, float, str | None]


@dataclass(frozen=True)
class Outcome:
    """The run time of each job that ended by itself, or else why the run failed."""

    runtimes_s: dict[str, float]
    failure: str = ""


def runtimes_of(run: Run) -> dict[str, float]:
    return {job["name"]: job["runtime_s"] for job in job_rows(run) if not job["killed"]}


def cure_of(finding: dict[str, Any]) -> Experiment:
    kind = finding["kind"]
    if kind not in CURES:
        raise InputError(f"a finding is of the kind '{kind}', for which this Orrery knows no cure")
    if CURES[kind] in SENSITIVITY:
        return (*SENSITIVITY[CURES[kind]], None)
    return kind, "" if kind in _OF_MACHINE else finding["job"]


def run_all(run: Run, experiments: Iterable[Experiment], jobs: int) -> dict[Experiment, Outcome]:
    """Run ``jobs`` experiments at a time. The unchanged system runs too, and must agree."""
    graph, folder = stored_graph.load(run)
    wanted = list(dict.fromkeys(experiments))
    # A run that was moved keeps working, unless it needs files of its old folder.
    with contextlib.chdir(folder if folder.is_dir() else Path.cwd()):
        pool = ThreadPoolExecutor(jobs)
        try:
            unchanged = pool.submit(_try, lambda: graph)
            outcomes = [pool.submit(_try, partial(changed, graph, one)) for one in wanted]
            _require_same(run, unchanged.result())
            return {one: outcome.result() for one, outcome in zip(wanted, outcomes, strict=True)}
        finally:
            pool.shutdown(cancel_futures=True)


def changed(graph: Graph, experiment: Experiment) -> Graph:
    if len(experiment) == 2:
        return cures.cured(graph, *experiment)
    figure, factor, link = experiment
    if figure == "latency":
        return cures.with_latency(graph, factor)
    return cures.with_bandwidth(graph, factor, link)


def _try(graph: Callable[[], Graph]) -> Outcome:
    try:
        return Outcome(runtimes_of(run_graph(graph())))
    except OrreryError as error:
        return Outcome({}, str(error).partition("\n")[0])


def _require_same(run: Run, again: Outcome) -> None:
    if again.failure:
        raise InputError(f"{run.folder} cannot be run again: {again.failure}")
    for name, seconds in runtimes_of(run).items():
        if (now := again.runtimes_s.get(name)) != seconds:
            raise InputError(
                f"{name} took {seconds:.6g} s in {run.folder}, but "
                f"{f'takes {now:.6g} s' if now is not None else 'does not end'} when it is run "
                "again. Its trace or Orrery has changed since; make the run again"
            )
