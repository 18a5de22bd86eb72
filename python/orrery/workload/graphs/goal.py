# SPDX-License-Identifier: BSD-3-Clause
"""Schedules in GOAL, the Group Operation Assembly Language that LogGOPSim reads."""

import re
from collections.abc import Iterator
from pathlib import Path

from orrery.errors import InputError
from orrery.program.trace import NO_PARENT, Context, Trace, read_trace, require_room
from orrery.runs import whole_folder
from orrery.textfiles import error_at, read_lines
from orrery.workload.graphs.programs import write_trace
from orrery.workload.graphs.tasks import (
    ANY,
    LARGEST_VALUE,
    MOST_RANKS,
    MOST_TASKS,
    CycleError,
    Graph,
    Task,
    in_order,
)

_SUFFIX = re.compile(r"\.goal(\.gz)?$", re.IGNORECASE)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|(\Z))", re.DOTALL)
_BRACE = re.compile(r"(?<=[{}])|(?=\})")
_LABEL = r"[A-Za-z]\w*"
_NUMBER = r"-?\d+"
_HEADER = re.compile(rf"num_ranks\s*({_NUMBER})", re.ASCII)
_BLOCK = re.compile(rf"rank\s*({_NUMBER})\s*\{{", re.ASCII)
_DEPENDENCY = re.compile(rf"({_LABEL})\s+(i?requires)\s+({_LABEL})", re.ASCII)
_TASK = re.compile(rf"(?:({_LABEL})\s*:\s*)?(calc|send|recv)\b\s*(.*)", re.ASCII)
_CPU_AND_NIC = rf"(?:\s*cpu\s*(?P<cpu>{_NUMBER}))?(?:\s*nic\s*(?P<nic>{_NUMBER}))?"
_PEER_AND_TAG = rf"\s*(?P<peer>{_NUMBER})(?:\s*tag\s*(?P<tag>{_NUMBER}))?{_CPU_AND_NIC}"
#: Each operation has the pattern of what follows its name, and the same for people.
_SYNTAX = {
    name: (re.compile(rf"(?P<size>{_NUMBER}){rest}", re.ASCII), usage)
    for name, rest, usage in [
        ("calc", _CPU_AND_NIC, "NANOSECONDS [cpu N]"),
        ("send", rf"\s*b\s*to{_PEER_AND_TAG}", "BYTESb to RANK [tag N] [cpu N] [nic N]"),
        ("recv", rf"\s*b\s*from{_PEER_AND_TAG}", "BYTESb from RANK [tag N] [cpu N] [nic N]"),
    ]
}
_CONTEXTS = {name: number for number, name in enumerate(_SYNTAX)}
#: To put a rank's tasks in order, a message is taken to have this latency and rate.
_LATENCY_NS = 1500
_BYTES_PER_NS = 10


def is_schedule(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name)) and not path.is_dir()


def name_of(path: Path) -> str:
    return _SUFFIX.sub("", path.name) or path.name


def import_goal(path: Path, folder: Path, sends_wait: bool = False) -> Trace:
    """Store the schedule as a trace in a new folder."""
    with whole_folder(folder) as staging:
        graph = _Reader(path).read()
        graph.sends_wait = sends_wait
        write_trace(graph, staging)
    return read_trace(folder)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._line = 1
        self._tasks = 0
        self._statements = self._split()
        trace = Trace(name_of(path), 0, [Context(NO_PARENT, name, "", 0) for name in _CONTEXTS])
        self._graph = Graph(trace, [], lambda task: f"{path}, line {task.source}")

    def read(self) -> Graph:
        graph = self._graph
        header = _HEADER.fullmatch(next(self._statements, ""))
        if not header:
            raise self._error("a GOAL schedule starts with num_ranks and a number")
        ranks = graph.trace.ranks = self._number(header[1], "num_ranks", 1, MOST_RANKS)
        require_room(str(self._path), ranks)
        graph.ranks = [[] for _ in range(ranks)]
        opened: dict[int, int] = {}
        for statement in self._statements:
            block = _BLOCK.fullmatch(statement)
            if not block:
                raise self._error(f"{statement[:60]!r} stands where 'rank N {{' must")
            rank = self._number(block[1], "the rank", 0, ranks - 1)
            if rank in opened:
                raise self._error(f"rank {rank} has a block already, on line {opened[rank]}")
            opened[rank] = self._line
            self._read_block(rank)
            # As in LogGOPSim, a message goes before a calc that is ready at the same time.
            graph.ranks[rank].sort(key=lambda task: task.operation == "compute")
        if not self._tasks:
            raise self._error("the schedule has no send, recv or calc")
        graph.omitted["ranks without a block, which do nothing"] = ranks - len(opened)
        return graph

    def _error(self, message: str) -> InputError:
        return error_at(self._path, self._line, message)

    def _split(self) -> Iterator[str]:
        """Each statement, without comments. A line or a brace ends one."""
        text = "\n".join(read_lines(self._path, 10 * MOST_TASKS))

        def blank(comment: re.Match[str]) -> str:
            if comment[1] is not None:
                line = text.count("\n", 0, comment.start()) + 1
                raise error_at(self._path, line, "this comment has no closing */")
            return "\n" * comment[0].count("\n") or " "

        text = _COMMENT.sub(blank, text)
        if sum(text.count(f"{name} ") for name in _SYNTAX) > MOST_TASKS:
            raise InputError(f"{self._path} has more than {MOST_TASKS:,} operations, the limit")
        for number, line in enumerate(text.split("\n"), start=1):
            for part in _BRACE.split(line) if "{" in line or "}" in line else [line]:
                if statement := part.strip():
                    self._line = number
                    yield statement

    def _number(
        self, text: str | None, what: str, least: int = 0, most: int = LARGEST_VALUE
    ) -> int:
        if text is None:
            return 0
        if len(text) > 20 or not least <= int(text) <= most:
            raise self._error(f"{what} is {text[:20]}, but must be from {least} to {most:,}")
        return int(text)

    def _read_block(self, rank: int) -> None:
        tasks, opened = self._graph.ranks[rank], self._line
        labelled: dict[str, Task] = {}
        dependencies: list[tuple[int, str, str, str]] = []
        for statement in self._statements:
            if statement == "}":
                return self._connect(rank, labelled, dependencies)
            if dependency := _DEPENDENCY.fullmatch(statement):
                dependencies.append((self._line, dependency[1], dependency[2], dependency[3]))
            elif found := _TASK.fullmatch(statement):
                label, task = found[1], self._task(rank, found[2], found[3])
                tasks.append(task)
                if label and (first := labelled.setdefault(label, task)) is not task:
                    raise self._error(f"the label {label} is taken already, on line {first.source}")
            elif _BLOCK.fullmatch(statement):
                break
            else:
                raise self._error(
                    f"{statement[:60]!r} is no send, recv or calc, and no 'LABEL requires LABEL' "
                    "or 'LABEL irequires LABEL'"
                )
        raise error_at(self._path, opened, f"the block of rank {rank} has no closing brace")

    def _task(self, rank: int, name: str, rest: str) -> Task:
        pattern, usage = _SYNTAX[name]
        given = pattern.fullmatch(rest)
        if not given:
            raise self._error(f"{name} takes {usage}, but has {rest[:60]!r}")
        self._tasks += 1
        size = self._number(given["size"], "the time" if name == "calc" else "the size")
        cpu = self._number(given["cpu"], "the cpu")
        if name == "calc":
            # Schedules join their dependencies with a calc of no length, which needs no CPU.
            resource = cpu if size else None
            return Task(rank, self._line, "compute", _CONTEXTS[name], size, size, resource)
        if self._number(given["nic"], "the nic"):
            self._graph.omitted["the nic that a message names"] += 1
        least = ANY if name == "recv" else 0
        task = Task(rank, self._line, name, _CONTEXTS[name], size)
        task.issuer = cpu if name == "send" else None
        task.estimate_ns = _LATENCY_NS + size / _BYTES_PER_NS
        task.peer = self._number(given["peer"], "the peer", least, self._graph.trace.ranks - 1)
        task.tag = self._number(given["tag"], "the tag", least)
        return task

    def _connect(
        self, rank: int, labelled: dict[str, Task], dependencies: list[tuple[int, str, str, str]]
    ) -> None:
        started: dict[Task, list[Task]] = {}
        has_forward = False
        for line, later, kind, earlier in dependencies:
            for label in (later, earlier):
                if label not in labelled:
                    raise error_at(self._path, line, f"rank {rank} has no label {label[:60]}")
            task, other = labelled[later], labelled[earlier]
            has_forward |= other.source >= task.source
            if kind == "requires":
                task.after.append(other)
            else:
                task.after_start = started.setdefault(task, [])
                started[task].append(other)
        try:
            if has_forward:
                in_order(self._graph.ranks[rank], lambda task: task.source)
        except CycleError as cycle:
            raise self._graph.error(
                cycle.first, f"the operations on these lines require each other in a cycle: {cycle}"
            ) from None
