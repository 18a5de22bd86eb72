# SPDX-License-Identifier: BSD-3-Clause
"""Finds the dependencies between kernels and communication, from a PyTorch recording's tensors.

A recording often lacks the events by which one CUDA stream waited for another. Without them, a
replay would run a collective beside the very kernels that make its input and read its result.
"""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from orrery.workload.graphs.tasks import Task

#: PyTorch writes a tensor as its id, storage, offset, count of values, their size and its device.
_TENSOR = re.compile(rb"\[\d+, (\d{1,19}), (\d{1,19}), (\d{1,19}), (\d{1,2}), ['\"]cuda")
#: These operations overwrite their argument.
_IN_PLACE = ("allreduce", "reduce", "bcast", "nccl_recv")


class Tensor(NamedTuple):
    """It lies in these bytes of its storage."""

    storage: int
    start: int
    end: int


class Arguments(NamedTuple):
    inputs: list[Tensor]
    outputs: list[Tensor]


def tensors_in(text: bytes) -> list[Tensor]:
    found = (map(int, numbers) for numbers in _TENSOR.findall(text))
    return [
        Tensor(storage, offset * size, (offset + values) * size)
        for storage, offset, values, size in found
        if values
    ]


class _Uses:
    """Keeps the latest task that used each tensor."""

    def __init__(self) -> None:
        self._by_storage: dict[int, dict[Tensor, tuple[int, Task]]] = collections.defaultdict(dict)

    def add(self, tensors: Iterable[Tensor], place: int, task: Task) -> None:
        for tensor in tensors:
            self._by_storage[tensor.storage][tensor] = place, task

    def latest(self, tensors: Iterable[Tensor]) -> list[Task]:
        """Returns the last task of each stream that used any of these tensors' bytes."""
        uses = {
            use
            for own in tensors
            for other, use in self._by_storage.get(own.storage, {}).items()
            if other.start < own.end and own.start < other.end
        }
        return list({task.resource: task for _, task in sorted(uses)}.values())


def add_dependencies(tasks: Sequence[Task], arguments: Mapping[Task, Arguments]) -> None:
    """Communication waits for the kernels that used its tensors, and kernels for what it writes.

    ``tasks`` are in the order of their issue.
    """
    by_kernels, by_communication = _Uses(), _Uses()
    for place, task in enumerate(tasks):
        inputs, outputs = arguments.get(task, ([], []))
        if task.operation == "kernel":
            task.after += by_communication.latest(inputs)
            by_kernels.add(inputs + outputs, place, task)
        elif task.operation != "compute":
            task.after += by_kernels.latest(inputs)
            by_communication.add(outputs + inputs * (task.operation in _IN_PLACE), place, task)
