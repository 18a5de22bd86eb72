# SPDX-License-Identifier: BSD-3-Clause
"""Reads a dump of sacct, with any columns, as the manual sacct(1) describes them."""

import functools
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from orrery import inputs
from orrery.batch.log import (
    MOST_BYTES,
    MOST_SECONDS,
    Doubts,
    Log,
    LoggedJob,
    Owner,
    Request,
    require_room,
)
from orrery.errors import InputError
from orrery.slurm import dependencies, requests, submit_line, values
from orrery.slurm.listing import Listing
from orrery.tables.dates import Dates
from orrery.textfiles import error_at

Value = TypeVar("Value")
Row = Mapping[str, str]

COMMAND = "sacct --allusers --parsable2 --format JobID,User,Submit,Start,Elapsed,Timelimit,NCPUS"
#: A job has these, and its steps do not.
_OF_JOBS_ONLY = ("user", "partition", "timelimit", "timelimitraw")
_UNFINISHED = ("RUNNING", "SUSPENDED", "COMPLETING", "R", "S", "CG")
_HOUR_S = 3600


class _Reader:
    def __init__(self, path: str | Path, keys: list[str], takes_requested: bool) -> None:
        self._path, self._takes_requested = path, takes_requested
        self._job_keys = [key for key in _OF_JOBS_ONLY if key in keys]
        # The list of nodes differs from job to job, so it is read only if nothing else will do.
        counts_nodes = {"nnodes", "allocnodes", "alloctres"} & set(keys)
        self._request_keys = [
            k for k in (*requests.COLUMNS, *["nodelist"] * (not counts_nodes)) if k in keys
        ]
        self._dates = Dates(path, MOST_BYTES)
        self._request = functools.lru_cache(maxsize=100_000)(self._new_request)
        self._owner = functools.cache(self._new_owner)
        self._line = 0
        self._last: LoggedJob | None = None
        self._last_id = ""
        self.doubts = Doubts(str(path))
        #: The key is a job's name and its submit time, since a requeued job has a row for each
        #: run. If dumps overlap, a job's finished row counts, or else its later one.
        self.jobs: dict[tuple[str, float] | int, LoggedJob] = {}
        self.unfinished: dict[LoggedJob, str] = {}
        self.raw_ids: dict[str, str] = {}
        self.wishes: dict[LoggedJob, str] = {}

    def _cell(self, row: Row, key: str, read: Callable[[str], Value]) -> Value | None:
        try:
            return read(row[key]) if row.get(key) else None
        except ValueError as error:
            raise self._error(f"{key} is '{row[key][:60]}', but must be {error}") from None

    def _error(self, message: str) -> InputError:
        cut = ". A + marks a cell that sacct cut short, so use --parsable2" * ("+'" in message)
        return error_at(self._path, self._line, message + cut)

    def add(self, line: int, row: Row) -> None:
        self._line = line
        name = row.get("jobid") or row.get("jobidraw") or ""
        if name and not name[0].isdecimal():
            raise self._error(f"'{name[:60]}' is no job's id")
        lacks_owner = self._job_keys and not any(map(row.get, self._job_keys))
        written = name
        if self._job_keys and not lacks_owner and name != f"{self._last_id}.0":
            name = name.removesuffix(".0")  # A table of numbers writes a job's id like that.
        is_step = lacks_owner and not name.replace("_", "").isdecimal()
        if "." in name or is_step or (not name and row.get("jobname") in ("batch", "extern")):
            self._add_step(name, row)
        elif job := self._job(name or str(line), row):
            key = line if name.endswith("+") else (job.name, job.submit_s)
            if (
                key in self.jobs
                and job in self.unfinished
                and self.jobs[key] not in self.unfinished
            ):
                return
            self.jobs[key] = self._last = job
            self._last_id = written
            require_room(str(self._path), len(self.jobs))
            if "_" in name and row.get("jobidraw"):
                self.raw_ids[row["jobidraw"]] = name
            self._add_step(name, row)

    def _add_step(self, name: str, row: Row) -> None:
        """A node is taken to use the most of any task times its tasks, as in the ARCHER survey."""
        job = self._last
        if (
            job
            and (not name or name.partition(".")[0].rstrip("+") in job.name)
            and row.get("maxrss")
        ):
            tasks, nodes = (self._cell(row, key, values.count) for key in ("ntasks", "nnodes"))
            if "ntasks" not in row:
                self.doubts.note(
                    self._line,
                    "the dump has MaxRSS but no NTasks, so a step has a task on each core",
                )
                tasks = 1 if name.endswith((".batch", ".extern")) else job.request.cores
            on_a_node = math.ceil((tasks or 1) / (nodes or job.nodes or 1))
            used = (self._cell(row, "maxrss", values.size) or 0) * on_a_node * max(job.nodes, 1)
            job.used_memory = max(job.used_memory or 0, used) or None

    def _job(self, name: str, row: Row) -> LoggedJob | None:
        submit, eligible, start, end = (
            self._cell(row, key, self._dates.seconds)
            for key in ("submit", "eligible", "start", "end")
        )
        options = submit_line.options_of(row.get("submitline", ""))
        wish = options.pop("dependency", "")
        request, nodes, remarks = self._request(
            tuple(map(row.__getitem__, self._request_keys)), tuple(options.items())
        )
        self._last = None
        if (submit := submit or eligible) is None or request.cores == 0:
            self.doubts.note(self._line, "the job has no submit time or no size, and is left out")
            return None
        owner = self._owner(
            row.get("user") or row.get("uid", ""),
            row.get("account", ""),
            row.get("partition", ""),
            row.get("qos", ""),
        )
        job = LoggedJob(name, submit, 0, request, self._limit(row), owner, self._line, nodes=nodes)
        job.application = sys.intern(row.get("jobname", ""))
        job.begin_s = eligible if eligible and eligible > submit else None
        self._add_outcome(job, row, start, end)
        if job.cancelled_s is not None and "eligible" in row and eligible is None:
            job.begin_s = job.cancelled_s  # It was held to the end, and so was never in the way.
        if wish:
            self.wishes[job] = wish
        for remark in [*remarks, *_unmodelled(name, row)]:
            self.doubts.note(self._line, remark)
        return job

    def _new_owner(self, *names: str) -> Owner:
        if any(name.endswith("+") for name in names):
            inputs.warn(f"{self._path} has names that sacct cut short, which --parsable2 avoids")
        return Owner(*names)

    def _new_request(
        self, cells: tuple[str, ...], options: tuple[tuple[str, str], ...]
    ) -> tuple[Request, int, list[str]]:
        named = dict(zip(self._request_keys, cells, strict=True))
        try:
            return requests.request_of(named, dict(options), self._takes_requested)
        except (ValueError, InputError) as error:
            given = ", ".join(
                f"{key} '{cell[:40]}'" for key, cell in [*named.items(), *options] if cell
            )
            cause = error if isinstance(error, InputError) else f"one must be {error}"
            raise self._error(f"of {given}, {cause}") from None

    def _limit(self, row: Row) -> float | None:
        key = "timelimit" if "timelimit" in row else "timelimitraw"
        if row.get(key, "").upper() == "INVALID":
            return None
        limit = self._cell(row, key, values.seconds)
        return math.inf if limit == 0 else limit

    def _add_outcome(
        self, job: LoggedJob, row: Row, start: float | None, end: float | None
    ) -> None:
        state = row.get("state", "").upper().partition(" ")[0]
        elapsed = self._cell(row, "elapsedraw", values.count) or self._cell(
            row, "elapsed", _elapsed
        )
        between = end - start if start and end else None
        if elapsed and between and abs(between - elapsed) == _HOUR_S:
            self.doubts.note(
                self._line,
                "the clocks changed while the job ran, so later jobs come an hour early or late; "
                "a dump with SLURM_TIME_FORMAT=%s avoids that",
            )
        job.runtime_s = elapsed or between or 0
        if not 0 <= job.runtime_s < MOST_SECONDS:
            raise self._error("the job ends before it starts, or over a century later")
        job.failed = state not in ("", "COMPLETED", "CD", *_UNFINISHED)
        has_no_nodes = row.get("nodelist", "").startswith("None") or ("start" in row and not start)
        is_waiting = state in ("PENDING", "PD")
        if is_waiting or (job.runtime_s == 0 and (has_no_nodes or state.startswith("CA"))):
            job.runtime_s = 0
            job.cancelled_s = end or (math.inf if is_waiting else start or math.inf)
            if job.cancelled_s == math.inf:
                self.unfinished[job] = "the job was still waiting, so it leaves at its turn"
            return
        job.start_s = start or (end and end - job.runtime_s)
        if state in _UNFINISHED or ("end" in row and not end):
            self.unfinished[job] = "the job was still running, so its run time is too short"


def _elapsed(text: str) -> float:
    if text.isdecimal():
        raise ValueError("a time such as 01:30:00; the column of seconds is ElapsedRaw")
    return 0 if (seconds := values.seconds(text)) == math.inf else seconds


def _unmodelled(name: str, row: Row) -> list[str]:
    remarks = []
    if "+" in name[:-1]:
        remarks.append("the parts of a heterogeneous job start apart here")
    if row.get("reservation"):
        remarks.append("the job ran in a reservation, which is not modelled")
    if row.get("state", "").upper().startswith(("PREEMPT", "REQUEUE", "NODE_FAIL")):
        remarks.append("the job was preempted or requeued, and here only runs as long as it did")
    return remarks


def _check_columns(path: str | Path, keys: set[str]) -> None:
    for what, is_there in (
        ("Submit", keys & {"submit", "eligible"}),
        ("Elapsed, or Start and End", keys & {"elapsed", "elapsedraw"} or keys >= {"start", "end"}),
        ("NCPUS, NNodes or AllocTRES", keys & requests.SIZE_COLUMNS),
    ):
        if not is_there:
            raise InputError(f"{path} lacks the column {what}; dump at least this: {COMMAND}")


def read(path: str | Path, listing: Listing, takes_requested: bool, cluster: str = "") -> Log:
    """Of a dump of several clusters, only the jobs of ``cluster`` are read."""
    _check_columns(path, set(listing.keys))
    if takes_requested and not {"reqcpus", "reqtres"} & set(listing.keys):
        raise InputError(
            f"{path} lacks the column ReqCPUS or ReqTRES, which --job-cores requested needs"
        )
    reader = _Reader(path, listing.keys, takes_requested)
    clusters: list[str] = []
    chosen = ""
    for line, cells in listing.rows():
        row = dict(zip(listing.keys, cells, strict=True))
        own = row.get("cluster", "").lower()
        if own and own not in clusters:
            clusters.append(own)
            if own == cluster.lower() and chosen:  # The jobs so far are another cluster's.
                reader = _Reader(path, listing.keys, takes_requested)
            chosen = own if own == cluster.lower() else chosen or own
        if own in ("", chosen):
            reader.add(line, row)
    if len(clusters) > 1 and chosen != cluster.lower():
        raise InputError(
            f"{path} has the clusters {', '.join(clusters)}; name one with --cluster-name"
        )
    jobs = list(reader.jobs.values())
    for job in filter(reader.unfinished.__contains__, jobs):
        reader.doubts.note(job.line, reader.unfinished[job])
    for job in dependencies.resolve(jobs, reader.raw_ids, reader.wishes):
        remark = "the job's dependency is not followed, so it waits until its logged Eligible time"
        reader.doubts.note(job.line, remark)
    reader.doubts.warn()
    first = min((job.submit_s for job in jobs), default=0)
    _move_times(jobs, first)
    return Log(str(path), jobs, first)


def _move_times(jobs: list[LoggedJob], first: float) -> None:
    """Time 0 becomes ``first``. A job that is still waiting does so until the log's last event."""
    last = max((max(job.submit_s, (job.start_s or 0) + job.runtime_s) for job in jobs), default=0)
    for job in jobs:
        job.submit_s -= first
        for name in ("begin_s", "start_s", "cancelled_s"):
            if (time := getattr(job, name)) is not None:
                setattr(job, name, max((last if time == math.inf else time) - first, job.submit_s))
