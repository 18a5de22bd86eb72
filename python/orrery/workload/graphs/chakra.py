# SPDX-License-Identifier: BSD-3-Clause
"""Joins the ranks of a Chakra execution trace into one job. It needs the package protobuf."""

import collections
from collections.abc import Sequence
from pathlib import Path

from orrery.errors import InputError
from orrery.options import no_effect
from orrery.program.trace import Trace, read_trace, require_room
from orrery.runs import whole_folder
from orrery.workload.graphs import chakra_files
from orrery.workload.graphs.chakra_nodes import Call, Converter, Rank
from orrery.workload.graphs.programs import write_trace
from orrery.workload.graphs.tasks import MOST_RANKS, RECEIVES, SENDS, Graph, Task

#: comm_size is a rank's whole input. In these it has a block for each rank, and BYTES is one block.
_SPLIT = ("alltoall", "reduce_scatter", "scatter")
_ROOTED = ("bcast", "reduce", "gather", "scatter")
#: In these, the ranks' inputs may differ in size.
_UNEVEN = ("alltoall", "allgather", "gather")
#: The copies of one rank's program may have this many operations in all.
_MOST_REPEATED = 100_000_000

#: A process group has a name, and its members.
_Group = tuple[str, tuple[int, ...]]


def import_chakra(
    files: Sequence[Path],
    folder: Path,
    repeat: int | None = None,
    prefers_flop: bool = False,
    data_type: str | None = None,
) -> Trace:
    """Store the files as a trace in a new folder. A single file may be run by ``repeat`` ranks."""
    if repeat is not None and not 1 <= repeat <= MOST_RANKS:
        raise InputError(f"--ranks is {repeat}, but must be from 1 to {MOST_RANKS:,}")
    names: list[str] = []
    graph = Graph(Trace(folder.name, 0), [], lambda task: f"{names[task.rank]}, node {task.source}")
    converter = Converter(graph, prefers_flop, data_type)
    with whole_folder(folder) as staging:
        ranks = []
        for number, (name, content) in enumerate(chakra_files.contents(files)):
            if number and repeat:
                raise InputError(f"--ranks repeats one rank's file; name one, such as {names[0]}")
            names.append(name)
            ranks.append(converter.convert(number, name, content))
        graph.ranks = [rank.tasks for rank in ranks]
        if not any(graph.ranks):
            raise InputError(f"{names[0]} has no nodes")
        if (prefers_flop or data_type) and not any("flop" in one for one in graph.trace.kernels):
            option = "--kernel-times" if prefers_flop else "--data-type"
            needs = "a node with num_ops or tensor_size"
            raise no_effect(option, needs + ", and --kernel-times modelled" * (not prefers_flop))
        graph.trace.ranks = repeat or len(ranks)
        if len(ranks) > 1:
            _join(graph, ranks)
        elif repeat:
            _repeat(graph, ranks[0])
        else:
            _keep_recorded_times(graph, ranks[0])
        write_trace(graph, staging)
    return read_trace(folder)


def _is_message(task: Task) -> bool:
    return task.operation in SENDS or task.operation in RECEIVES


def _keep_recorded_times(graph: Graph, rank: Rank) -> None:
    """A rank that is alone has nobody to communicate with."""
    if rank.calls and not any(call.recorded_ns for call in rank.calls):
        raise graph.error(
            rank.calls[0].task,
            "it communicates, but this is the only rank's file and it has no recorded times; name "
            "the folder or the prefix of all ranks' files, or use orrery import-chakra --ranks N",
        )
    for task, _, recorded_ns in rank.calls:
        task.operation, task.value, task.estimate_ns = "compute", recorded_ns, recorded_ns
    graph.omitted[
        "the other ranks, so communication keeps its recorded time unless orrery import-chakra "
        "--ranks N repeats this rank"
    ] = len(rank.calls)


def _repeat(graph: Graph, rank: Rank) -> None:
    """All ranks do the same, as in data-parallel training."""
    ranks = graph.trace.ranks
    if ranks * len(rank.tasks) > _MOST_REPEATED:
        raise InputError(
            f"--ranks {ranks} would make more than {_MOST_REPEATED:,} operations, the limit"
        )
    require_room("--ranks", ranks)
    _resize_gathers(graph, rank)
    for task, name, _ in rank.calls:
        if _is_message(task) or 0 < len(rank.groups.get(name, ())) < rank.job_size:
            raise graph.error(
                task,
                "it communicates with only some of the ranks, so --ranks cannot repeat it; give "
                "the files of all ranks",
            )
        _set_size(graph, [task], ranks)
        _set_resource(task, name)
    graph.omitted["the other ranks' own traces, since they repeat this one"] = ranks - 1


def _resize_gathers(graph: Graph, rank: Rank) -> None:
    """FSDP and ZeRO gather what they reduce-scatter, so more ranks each hold a smaller shard."""
    ranks, recorded = graph.trace.ranks, rank.job_size
    gathers = [call.task for call in rank.calls if call.task.operation == "allgather"]
    if ranks == recorded or not any(one.task.operation == "reduce_scatter" for one in rank.calls):
        return
    if not recorded:
        what = "how all-gathers' shards shrink with more ranks, as the file has no count of ranks"
        graph.omitted[what] = len(gathers)
        return
    for task in gathers:
        task.value = -(-task.value * recorded // ranks)


def _join(graph: Graph, ranks: Sequence[Rank]) -> None:
    """The Nth collective of a process group on one rank is the Nth on each of the others."""
    users: dict[str, list[int]] = collections.defaultdict(list)
    listed: dict[str, list[int]] = {}
    for number, rank in enumerate(ranks):
        listed |= rank.groups
        for name in {call.group for call in rank.calls if not _is_message(call.task)}:
            users[name].append(number)
    everyone = tuple(range(len(ranks)))
    calls: dict[_Group, dict[int, list[Task]]] = {}
    for number, rank in enumerate(ranks):
        own: dict[str, list[Task]] = collections.defaultdict(list)
        for call in rank.calls:
            if _is_message(call.task):
                _check_peer(graph, call)
            else:
                own[call.group].append(call.task)
        for name, tasks in own.items():
            stated = rank.groups.get(name, listed.get(name, users[name] if name else ()))
            members = tuple(stated) or everyone
            _check_members(graph, tasks[0], (name, members), rank)
            calls.setdefault((name, members), {})[number] = tasks
    for group, by_rank in calls.items():
        communicator = 0
        if group != ("", everyone):
            graph.trace.communicators.append(list(group[1]))
            communicator = len(graph.trace.communicators)
        for together in _collectives(graph, group, by_rank):
            _set_size(graph, together, len(together))
            for task in together:
                task.members, task.communicator = together, communicator
                _set_resource(task, group[0])


def _check_peer(graph: Graph, call: Call) -> None:
    if call.task.peer >= graph.trace.ranks:
        raise graph.error(
            call.task,
            f"its peer is rank {call.task.peer}, but there are files only for ranks 0 to "
            f"{graph.trace.ranks - 1}",
        )


def _check_members(graph: Graph, task: Task, group: _Group, rank: Rank) -> None:
    name, members = group
    highest = rank.job_size - 1 if rank.groups.get(name) == [] else max(members)
    if highest >= graph.trace.ranks:
        raise graph.error(
            task,
            f"its process group {name!r} has rank {highest}, but there are files only for ranks 0 "
            f"to {graph.trace.ranks - 1}; give a file for every rank, or name a single file",
        )
    if task.rank not in members:
        raise graph.error(task, f"rank {task.rank} is not in its process group {name!r}")


def _collectives(graph: Graph, group: _Group, by_rank: dict[int, list[Task]]) -> list[list[Task]]:
    name, members = group
    lists = [by_rank.get(member, []) for member in members]
    longest = max(lists, key=len)
    for member, tasks in zip(members, lists, strict=True):
        if len(tasks) < len(longest):
            where = f"process group {name!r}" if name else "the group of all ranks"
            raise graph.error(
                longest[len(tasks)],
                f"this is collective {len(tasks) + 1} of {where}, but rank {member} has "
                f"{len(tasks)} there",
            )
    return [list(together) for together in zip(*lists, strict=True)]


def _set_size(graph: Graph, together: Sequence[Task], ranks: int) -> None:
    """Turn the comm_size of each rank into the BYTES of them all."""
    first, name = together[0], together[0].operation
    for task in together:
        must_agree = name not in (*_UNEVEN, "scatter", "barrier")
        if task.operation != name or (must_agree and task.value != first.value):
            raise graph.error(
                task,
                f"this {task.operation} of {task.value} bytes meets a {name} of {first.value} "
                f"bytes ({graph.locate(first)}); a group's ranks must call the same collectives "
                "in the same order",
            )
    sizes = [task.value for task in together]
    size = max(sizes)
    if name in _UNEVEN and min(sizes) < size:
        size = -(-sum(sizes) // len(sizes))
        graph.omitted["uneven sizes in collectives, which get their mean"] += 1
    if name in _ROOTED:
        graph.omitted["the roots of collectives, which are taken as the group's first rank"] += 1
    for task in together:
        task.value = 0 if name == "barrier" else -(-size // ranks) if name in _SPLIT else size


def _set_resource(task: Task, group: str) -> None:
    """Unless the file gives it a stream, a collective runs on that of its process group."""
    if task.resource is None:
        task.resource = ("group", group)
