# SPDX-License-Identifier: BSD-3-Clause
"""The graph of tasks that the readers of GOAL and Chakra build."""

import collections
import heapq
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from orrery.errors import InputError
from orrery.program.trace import Trace

#: As the source or the tag of a receive, it matches any.
ANY = -1
#: A program holds no larger number.
LARGEST_VALUE = 2**50
MOST_TASKS = 5_000_000
MOST_RANKS = 1_000_000
SENDS = ("send", "nccl_send")
RECEIVES = ("recv", "nccl_recv")


@dataclass(eq=False, slots=True)
class Task:
    """An operation of a program, before it has a stream and a place in the program."""

    rank: int
    #: This is its line in a GOAL file, or the id of its Chakra node.
    source: int
    operation: str = "compute"
    context: int = 0
    #: These are nanoseconds of compute, the number of a kernel, or bytes.
    value: int = 0
    #: It is expected to take this long. That only decides the order of the program.
    estimate_ns: float = 0
    #: The tasks of a rank that have the same resource run one at a time, on one stream.
    resource: Hashable = None
    #: A send is issued by this resource, but does not hold it.
    issuer: Hashable = None
    #: It starts when all of ``after`` have ended, and all of ``after_start`` have started.
    after: list["Task"] = field(default_factory=list)
    after_start: Sequence["Task"] = ()
    communicator: int = 0
    peer: int = 0
    tag: int = 0
    #: A collective lists the tasks of all its ranks, and they share the list.
    members: Sequence["Task"] = ()
    #: A send has its receive here, and a receive its send, once they are matched.
    partner: "Task | None" = None
    #: The send must end without its receive, or else the ranks would deadlock.
    is_buffered: bool = False
    start_ns: float = 0
    end_ns: float = 0
    stream: int = 0

    def text(self, request: int = 0) -> str:
        """Returns its line in a program, without the stream and the dependencies."""
        if self.operation in ("compute", "kernel"):
            return f"{self.operation} {self.context} {self.value}"
        name = "bsend" if self.is_buffered else self.operation
        head = f"{name} {self.context} {self.communicator} {self.peer} {request}"
        if name == "recv":
            return f"{head} {self.tag}"
        return (
            f"{head} {self.tag} {self.value}"
            if name in ("send", "bsend")
            else f"{head} {self.value}"
        )


@dataclass
class Graph:
    #: This is the new trace, which still lacks its programs and its ``omitted``.
    trace: Trace
    #: These are each rank's tasks. Those that are ready at the same time start in this order.
    ranks: list[list[Task]]
    #: It says where a task stands in the user's files.
    locate: Callable[[Task], str]
    omitted: collections.Counter[str] = field(default_factory=collections.Counter)
    #: A send waits for the tasks that got its issuer before it was ready.
    sends_wait: bool = False

    def error(self, task: Task, message: str) -> InputError:
        return InputError(f"{self.locate(task)}: {message}")


class CycleError(Exception):
    def __init__(self, cycle: Sequence[Task]) -> None:
        """Each task of ``cycle`` depends on the next, and the last on the first."""
        self.first = cycle[0]
        shown = [str(task.source) for task in cycle[:8]] + ["..."] * (len(cycle) > 8)
        super().__init__(" -> ".join([*shown, shown[0]]))


def in_order(tasks: Sequence[Task], key: Callable[[Task], Any]) -> list[Task]:
    """Each task follows those that it depends on. Where there is a choice, the lowest key wins."""
    dependents = collections.defaultdict(list)
    missing = {}
    for place, task in enumerate(tasks):
        missing[task] = len(task.after) + len(task.after_start)
        for other in (*task.after, *task.after_start):
            dependents[other].append(place)
    ready = sorted((key(task), place) for place, task in enumerate(tasks) if not missing[task])
    ordered = []
    while ready:
        ordered.append(tasks[heapq.heappop(ready)[1]])
        for place in dependents.pop(ordered[-1], ()):
            missing[tasks[place]] -= 1
            if not missing[tasks[place]]:
                heapq.heappush(ready, (key(tasks[place]), place))
    if len(ordered) == len(tasks):
        return ordered
    path: dict[Task, int] = {}
    task = next(task for task in tasks if missing[task])
    while task not in path:
        path[task] = len(path)
        task = next(other for other in (*task.after, *task.after_start) if missing[other])
    raise CycleError(list(path)[path[task] :])
