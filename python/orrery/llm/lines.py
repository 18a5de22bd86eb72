# SPDX-License-Identifier: BSD-3-Clause
"""Writes operations as the lines of a program, in which each communicator is still a name."""

from collections.abc import Iterable, Sequence

from orrery import native
from orrery.llm.layout import Layout
from orrery.llm.operations import Collective, Operation
from orrery.program.trace import NO_PARENT, Context, Trace

#: The first stream has the kernels, and the second the collectives that run beside one. The latest
#: operation of each has the request of the same number.
COMPUTE, BESIDE = 1, 2
#: These are the kinds of communicator that ``Layout.members`` knows.
_GROUPS = (
    *("tensor", "context", "expert", "data", "expert_data"),
    *("forward", "backward", "pipeline", "tied"),
)


class Lines:
    """Collects the lines of a program, and adds their kernels and contexts to the trace."""

    def __init__(self, name: str, ranks: int) -> None:
        self.trace = Trace(name, ranks, [Context(NO_PARENT, name, "", 0)])
        self._contexts: dict[str, int] = {}
        self._kernels: dict[tuple[tuple[str, object], ...], int] = {}
        self._lines: list[str] = []
        #: The next operation on the first stream waits for these requests.
        self.awaited: list[int] = []

    def take(self) -> str:
        """Returns the lines that were added since the last call."""
        text, self._lines = "".join(f"{line}\n" for line in self._lines), []
        return text

    def add(self, line: str) -> None:
        self._lines.append(line)

    def context(self, label: str) -> int:
        if label not in self._contexts:
            self._contexts[label] = len(self.trace.contexts)
            self.trace.contexts.append(Context(0, label, "", 0))
        return self._contexts[label]

    def run(self, layout: Layout, operations: Iterable[Operation]) -> None:
        for one in operations:
            awaited, self.awaited = self.awaited, []
            if one.collective and one.kernel:
                self.collective(
                    layout, one.label, one.collective, BESIDE, BESIDE, [COMPUTE, *awaited]
                )
                self.awaited.append(BESIDE)
            elif one.collective:
                self.collective(layout, one.label, one.collective, COMPUTE, COMPUTE, awaited)
            if one.kernel:
                if one.kernel not in self._kernels:
                    self._kernels[one.kernel] = len(self.trace.kernels)
                    self.trace.kernels.append(native.as_text(dict(one.kernel)))
                place = f"on {COMPUTE} as {COMPUTE}{_after(awaited)}"
                self.add(f"kernel {self.context(one.label)} {self._kernels[one.kernel]} {place}")

    def collective(
        self,
        layout: Layout,
        label: str,
        call: Collective,
        stream: int,
        request: int,
        after: Sequence[int],
    ) -> None:
        size = (
            call.size
            if call.name == "allreduce"
            else -(-call.size // len(layout.members(call.group, 0)))
        )
        fields = f"{self.context(label)} {{{call.group}}} 0 {request} {size}"
        self.add(f"{call.name} {fields} on {stream}{_after(after)}")

    def start(self) -> None:
        """A program begins with this, so that there is an operation for others to come after."""
        self.add(f"compute 0 0 on {COMPUTE} as {COMPUTE}")


def _after(requests: Sequence[int]) -> str:
    return " after " + " ".join(map(str, requests)) if requests else ""


def fill_in(trace: Trace, layout: Layout, templates: Sequence[str]) -> None:
    """Give the trace its programs, from a template for each rank, and their communicators."""
    numbers: list[dict[str, int]] = [{} for _ in templates]
    used = {text: [kind for kind in _GROUPS if f"{{{kind}}}" in text] for text in set(templates)}
    for rank, text in enumerate(templates):
        for kind in used[text]:
            if kind not in numbers[rank]:
                trace.communicators.append(list(layout.members(kind, rank)))
                for member in trace.communicators[-1]:
                    numbers[member][kind] = len(trace.communicators)
        trace.programs.append(text.format_map(numbers[rank]) + "end\n")
