# SPDX-License-Identifier: BSD-3-Clause
"""Reads a log of node failures: a table with a row for each, or a JSON list of their events."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orrery import inputs
from orrery.batch.failure_table import MOST_FAILURES, MOST_TITLES, Failure, FailureTable
from orrery.errors import InputError
from orrery.tables import split_rows
from orrery.textfiles import counted, error_at, read_lines
from orrery.units import SECONDS, readable_time


@dataclass(frozen=True)
class FailureLog:
    title: str
    #: The failures are in order of time, and those of one node never overlap.
    failures: Sequence[Failure]
    span_s: float
    #: The log says that it covers this many nodes, or else it is 0.
    stated_nodes: int = 0
    #: Time 0 of the log is this Unix time, if it has dates.
    unix_start: float | None = None
    #: If the nodes are those of the run, each name has its number here.
    numbers: Mapping[str, int] | None = None

    @property
    def names(self) -> dict[str, int]:
        """Each node that fails has its number here, from 0."""
        return {name: n for n, name in enumerate(dict.fromkeys(f.node for f in self.failures))}

    def moved(self, shift_s: float) -> "FailureLog":
        """Returns the log on a run's clock, at whose time ``shift_s`` it begins."""
        failures = [
            Failure(node, max(start + shift_s, 0), end + shift_s)
            for node, start, end in self.failures
            if end + shift_s >= 0
        ]
        return replace(self, failures=failures, unix_start=None)

    def covered(self, given: int | None, machine_nodes: int) -> int:
        """Returns how many nodes the log covers, which by default are those of the machine."""
        named = len(self.names)
        if given is not None and given < named:
            raise InputError(f"log_nodes is {given}, but {self.title} names {named} nodes")
        count = given or max(self.stated_nodes or machine_nodes, named)
        if not (given or self.stated_nodes):
            inputs.warn(
                f"{self.title} does not say how many nodes it covers, so {count:,} are assumed. If "
                "they are more, a node fails less often; give --log-nodes."
            )
        return count

    def sentence(self, covered: int) -> str:
        return (
            f"{self.title} has {counted(len(self.failures), 'failure')}, with overlaps merged, on "
            f"{len(self.names):,} of {counted(covered, 'node')} in {readable_time(self.span_s)}."
        )


def read_failures(path: str | Path, system: str | None = None) -> FailureLog:
    """``system`` picks one of the systems of a table that has several."""
    inputs.note(path)
    lines = read_lines(path)
    stated, is_dated = 0, False
    if re.match(r"\s*(\[\s*[{\]]|\{)", "\n".join(lines[:MOST_TITLES])):
        if system:
            raise InputError(f"log_system is set, but {path} has no column of systems")
        failures = list(_events(path, "\n".join(lines)))
    else:
        table = FailureTable(path, split_rows(path, lines), system)
        failures, stated, is_dated = table.failures, table.stated_nodes, bool(table.is_dated)
    if not 0 < len(failures) <= MOST_FAILURES:
        raise InputError(f"{path} has {len(failures):,} failures, but needs 1 to {MOST_FAILURES:,}")
    first = min(failure.start_s for failure in failures)
    origin = first if is_dated else 0
    last = max(time for one in failures for time in one[1:] if time < math.inf)
    if last == origin:
        raise InputError(f"{path} covers no time, since all in it happens at one moment")
    if endless := sum(one.end_s == math.inf for one in failures):
        inputs.warn(
            f"{path} gives no end for {counted(endless, 'failure')}, so the log's own end counts"
        )
    shifted = (
        Failure(node, start - origin, min(end, last) - origin) for node, start, end in failures
    )
    return FailureLog(
        Path(path).name, _merged(shifted), last - origin, stated, origin if is_dated else None
    )


def _merged(failures: Iterator[Failure]) -> list[Failure]:
    """Joins the failures of a node that overlap, since a node that is down cannot fail again."""
    merged: list[Failure] = []
    latest: dict[str, int] = {}
    for failure in sorted(failures, key=lambda one: (one.start_s, one.node)):
        place = latest.get(failure.node)
        if place is not None and failure.start_s <= merged[place].end_s:
            merged[place] = merged[place]._replace(end_s=max(merged[place].end_s, failure.end_s))
        else:
            latest[failure.node] = len(merged)
            merged.append(failure)
    return merged


def _events(path: str | Path, text: str) -> Iterator[Failure]:
    """The format is that of the InfiniteHBD trace, whose times are in days."""
    try:
        events = json.loads(text)
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"this is not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a list of events") from None
    timed = []
    for number, event in enumerate(events if isinstance(events, list) else [None], start=1):
        if not (
            isinstance(event, dict)
            and event.get("event_type") in ("fault_start", "fault_end")
            and type(event.get("event_time")) in (int, float)
            and 0 <= event["event_time"] < 1e5
            and "node_id" in event
        ):
            raise InputError(
                f"{path}: it must be a list of events, but entry {number} lacks a node_id, an "
                "event_time in days, or an event_type of fault_start or fault_end"
            )
        timed.append(
            (
                event["event_time"] * SECONDS["d"],
                event["event_type"] == "fault_end",
                str(event["node_id"]),
            )
        )
    begun: dict[str, list[float]] = defaultdict(list)
    for time, ends, node in sorted(timed):
        if not ends:
            begun[node].append(time)
        elif begun[node]:
            yield Failure(node, begun[node].pop(0), time)
        else:
            inputs.warn(f"{path} has the end of a fault that began before it, which is left out")
    yield from (Failure(node, start, math.inf) for node in begun for start in begun[node])
