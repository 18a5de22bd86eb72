# SPDX-License-Identifier: BSD-3-Clause
"""Turns the nodes of a rank's Chakra file into tasks."""

import ast
import collections
import json
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from orrery.errors import InputError
from orrery.program.trace import NO_PARENT, Context
from orrery.workload.graphs.chakra_protobuf import Node, read_nodes
from orrery.workload.graphs.chakra_tensors import Arguments, add_dependencies, tensors_in
from orrery.workload.graphs.tasks import (
    LARGEST_VALUE,
    MOST_RANKS,
    MOST_TASKS,
    RECEIVES,
    SENDS,
    CycleError,
    Graph,
    Task,
    in_order,
)

#: These are the numbers of Chakra's types of node.
_INVALID, _METADATA, _LOAD, _STORE, _COMPUTE, _SEND, _RECEIVE, _COLLECTIVE = range(8)
#: These are our names for the values of comm_type, from 0.
_COLLECTIVES = (
    *("allreduce", "reduce", "allgather", "gather", "scatter", "bcast", "alltoall"),
    *("reduce_scatter", "reduce_scatter", "barrier"),
)
_ATTRIBUTES = frozenset(
    ("is_cpu_op", "tid", "stream", "num_ops", "tensor_size", "pg_name", "involved_dim")
) | {f"comm_{name}" for name in ("type", "size", "src", "dst", "tag", "priority")}
#: Beyond this many contexts, a node's name is no longer kept.
_MOST_CONTEXTS = 10_000
_LONGEST_NAME = 100
_USUAL_DATA_TYPE = "fp16"
_UNAWAITED = (
    "waits of kernels for communication that the recording does not show, so it may hide too well"
)
#: To put a rank's tasks in order, a GPU is taken to have these figures.
_FLOP_PER_NS = 200_000
_MEMORY_BYTES_PER_NS = 1500
_LINK_BYTES_PER_NS = 50
_LINK_LATENCY_NS = 20_000


class Call(NamedTuple):
    """A collective, a send or a receive, which the other ranks' files must complete."""

    task: Task
    #: This is the name of its process group. The default group has none.
    group: str
    recorded_ns: int


@dataclass
class Rank:
    """Its tasks and calls are in the order in which it issued them."""

    tasks: list[Task]
    calls: list[Call]
    #: The file lists these members for each process group. An empty list stands for all ranks.
    groups: dict[str, list[int]] = field(default_factory=dict)
    #: The file says that the job had at least this many ranks.
    job_size: int = 0


class Converter:
    """Adds the contexts and kernels of all ranks to the graph's trace."""

    def __init__(self, graph: Graph, prefers_flop: bool, data_type: str | None) -> None:
        self._graph = graph
        self._prefers_flop = prefers_flop
        self._data_type = data_type
        self._contexts: dict[Context, int] = {}
        self._kernels: dict[tuple[tuple[str, str], ...], int] = {}
        self._count = 0

    def convert(self, number: int, name: str, content: bytes) -> Rank:
        rank = Rank([], [])
        nodes: dict[Task, Node] = {}
        by_id: dict[int, Task] = {}
        arguments: dict[Task, Arguments] = {}
        for node in read_nodes(name, content, _ATTRIBUTES):
            task = Task(number, node.id)
            if by_id.setdefault(node.id, task) is not task:
                raise self._graph.error(task, "two nodes have this id")
            if node.kind == _METADATA or "process_group:init" in node.name:
                self._read_groups(task, node, rank)
            if (node.inputs or node.outputs) and not _is_on_cpu(node):
                arguments[task] = Arguments(tensors_in(node.inputs), tensors_in(node.outputs))
            nodes[task] = node._replace(inputs=b"", outputs=b"")
            self._count += 1
            if self._count > MOST_TASKS:
                raise InputError(f"{name}: the trace has more than {MOST_TASKS:,} nodes, the limit")
        rank.tasks = self._connect(nodes, by_id)
        for task in rank.tasks:
            if call := self._fill(task, nodes[task]):
                rank.calls.append(call)
        add_dependencies(rank.tasks, arguments)
        if arguments:
            needed = {
                other for task in rank.tasks if task.operation == "kernel" for other in task.after
            }
            results = (call.task for call in rank.calls if call.task.operation not in SENDS)
            self._graph.omitted[_UNAWAITED] += sum(task not in needed for task in results)
        _keep_recorded_order((task, _stream_of(nodes[task])) for task in rank.tasks)
        return rank

    def _connect(self, nodes: dict[Task, Node], by_id: dict[int, Task]) -> list[Task]:
        """Give the tasks their dependencies, and return them in the order of their issue.

        PyTorch's control dependencies only name an operator's caller, and older converters garble
        them. So a recording may do without them.
        """
        omitted = self._graph.omitted
        is_recorded = any("tid" in node.attributes for node in nodes.values())

        def ordered(with_control: bool) -> list[Task]:
            for task, node in nodes.items():
                ids = dict.fromkeys(node.data + node.control if with_control else node.data)
                task.after = [by_id[other] for other in ids if other in by_id]
            return in_order(list(nodes), lambda task: _issue_key(nodes[task], is_recorded))

        omitted["dependencies on nodes that the file lacks"] += sum(
            other not in by_id for node in nodes.values() for other in (*node.data, *node.control)
        )
        try:
            try:
                return ordered(with_control=True)
            except CycleError:
                if not is_recorded:
                    raise
                omitted["control dependencies, since they form a cycle"] += sum(
                    other in by_id for node in nodes.values() for other in node.control
                )
                return ordered(with_control=False)
        except CycleError as cycle:
            raise self._graph.error(
                cycle.first, f"these nodes depend on each other in a cycle: {cycle}"
            ) from None

    def _fill(self, task: Task, node: Node) -> Call | None:
        """Make the task do what the node does."""
        if not _INVALID <= node.kind <= _COLLECTIVE:
            raise self._graph.error(task, f"its type is {node.kind}, but Chakra's are 0 to 7")
        task.value = task.estimate_ns = self._bounded(
            task, "its time in ns", node.duration_us * 1000
        )
        task.resource = _stream_of(node)
        call = None
        if node.kind in (_SEND, _RECEIVE, _COLLECTIVE):
            call = self._fill_call(task, node)
        elif node.kind in (_INVALID, _METADATA):
            self._graph.omitted["nodes of no type"] += node.kind == _INVALID
        elif _is_on_cpu(node):
            self._graph.omitted["the work of CPU nodes that have no duration"] += (
                not task.value
                and any(node.attributes.get(name) for name in ("num_ops", "tensor_size"))
            )
        else:
            self._fill_kernel(task, node)
        if task.resource is None and not call and task.estimate_ns:
            task.resource = "cpu" if _is_on_cpu(node) else "gpu"
        self._graph.trace.on_gpus |= (task.operation != "compute") and not _is_on_cpu(node)
        task.context = self._context(task.operation, node.name)
        return call

    def _fill_kernel(self, task: Task, node: Node) -> None:
        omitted = self._graph.omitted
        flop, size = (self._number(task, node, name, 10**21) for name in ("num_ops", "tensor_size"))
        if (flop or size) and (self._prefers_flop or not node.duration_us):
            kernel = {"flop": str(flop), "bytes": str(size)}
            kernel["data_type"] = self._data_type or _USUAL_DATA_TYPE
            task.estimate_ns = max(flop / _FLOP_PER_NS, size / _MEMORY_BYTES_PER_NS)
            if flop and not self._data_type:
                omitted[f"the data types of kernels, which are taken as {_USUAL_DATA_TYPE}"] += 1
            omitted["the remote memory of loads and stores, which use the GPU's"] += (
                node.kind != _COMPUTE
            )
        elif node.duration_us:
            kernel = {"seconds": f"{node.duration_us / 1e6:.6f}"}
            omitted["the speed of the machine's GPUs, in kernels that keep their durations"] += 1
        else:
            return
        task.operation = "kernel"
        task.value = self._kernels.setdefault(tuple(kernel.items()), len(self._kernels))
        if task.value == len(self._graph.trace.kernels):
            self._graph.trace.kernels.append(kernel)

    def _fill_call(self, task: Task, node: Node) -> Call | None:
        """A node that does not say what it sends, or to whom, keeps its duration."""
        given, omitted = node.attributes, self._graph.omitted
        key = {_SEND: "comm_dst", _RECEIVE: "comm_src", _COLLECTIVE: "comm_type"}[node.kind]
        is_barrier = node.kind == _COLLECTIVE and given.get(key) == _COLLECTIVES.index("barrier")
        size = "comm_size" if "comm_size" in given else "tensor_size"
        if key not in given or not (size in given or is_barrier or node.kind == _RECEIVE):
            lacking = key if key not in given else "comm_size"
            # Older converters give this type also to the CPU's call that launches the GPU's.
            if not (_is_on_cpu(node) and "tid" in given and size not in given):
                if not node.duration_us and task.resource is None:
                    raise self._graph.error(task, f"it communicates, but has no {lacking}")
                omitted[f"communication without {lacking}, which keeps its recorded time"] += 1
            return None
        call = Call(task, str(given.get("pg_name", "")), task.value)
        task.value = self._number(task, node, size)
        task.estimate_ns = _LINK_LATENCY_NS + task.value / _LINK_BYTES_PER_NS
        omitted["the priorities of communication"] += bool(given.get("comm_priority"))
        if node.kind == _COLLECTIVE:
            task.operation = _COLLECTIVES[self._number(task, node, key, len(_COLLECTIVES) - 1)]
            dimensions = given.get("involved_dim")
            omitted["involved_dim, so that collectives span their whole group"] += isinstance(
                dimensions, list
            ) and not all(dimensions)
        else:
            task.operation = (SENDS if node.kind == _SEND else RECEIVES)[not _is_on_cpu(node)]
            task.peer = self._number(task, node, key)
            task.tag = self._number(task, node, "comm_tag")
            task.resource = None
        return call

    def _number(self, task: Task, node: Node, name: str, most: int = LARGEST_VALUE) -> int:
        return self._bounded(task, name, node.attributes.get(name, 0), most)

    def _bounded(self, task: Task, what: str, value: object, most: int = LARGEST_VALUE) -> int:
        if not isinstance(value, int | float) or not 0 <= value <= most:
            raise self._graph.error(
                task, f"{what} is {value!r:.40}, but must be a number from 0 to {most:,}"
            )
        return int(value)

    def _context(self, operation: str, name: str) -> int:
        """The node's name is the caller of the operation."""
        name = " ".join(name[:_LONGEST_NAME].split())
        caller = Context(NO_PARENT, name, "", 0)
        is_kept = name and (caller in self._contexts or len(self._contexts) < _MOST_CONTEXTS)
        parent = self._number_of(caller) if is_kept else NO_PARENT
        return self._number_of(Context(parent, operation, "", 0))

    def _number_of(self, context: Context) -> int:
        if context not in self._contexts:
            self._contexts[context] = len(self._contexts)
            self._graph.trace.contexts.append(context)
        return self._contexts[context]

    def _read_groups(self, task: Task, node: Node, rank: Rank) -> None:
        """PyTorch lists the process groups as JSON, in the first argument of a node."""
        if b"pg_name" not in node.inputs:
            return
        try:
            text = node.inputs.decode()
            for group in json.loads(ast.literal_eval(text)[0] if text[:2] == "['" else text[2:-2]):
                members = rank.groups[str(group["pg_name"])] = [int(n) for n in group["ranks"]]
                size = int(group.get("group_size", 0))
                rank.job_size = max(rank.job_size, size, *(member + 1 for member in members))
                if len(set(members)) < len(members) or min(members, default=0) < 0:
                    raise ValueError
        except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
            raise self._graph.error(task, "its list of process groups is damaged") from None
        self._bounded(task, "the number of ranks", rank.job_size, MOST_RANKS)


def _is_on_cpu(node: Node) -> bool:
    return bool(node.attributes.get("is_cpu_op"))


def _issue_key(node: Node, is_recorded: bool) -> tuple[bool, int, int]:
    """Nodes are numbered as they were issued, but a recorded kernel follows its launch."""
    return is_recorded and _is_on_cpu(node), node.start_us, node.id


def _stream_of(node: Node) -> Hashable:
    """The CPU thread or the CUDA stream that the node ran on. Older converters call both tid."""
    given = node.attributes
    number = given.get("tid") if _is_on_cpu(node) else given.get("stream", given.get("tid"))
    return None if number is None else (_is_on_cpu(node), str(number))


def _keep_recorded_order(tasks: Iterable[tuple[Task, Hashable]]) -> None:
    """Each task follows the one before it on its thread or stream.

    Sends and receives that are next to each other there run together, as in a group of NCCL.
    """
    latest: dict[Hashable, list[Task]] = collections.defaultdict(list)
    messages: dict[Hashable, list[Task]] = collections.defaultdict(list)
    for task, stream in tasks:
        if stream is None:
            continue
        if task.operation in SENDS or task.operation in RECEIVES:
            task.after += latest[stream]
            messages[stream].append(task)
        else:
            task.after += latest[stream] + messages.pop(stream, [])
            latest[stream] = [task]
