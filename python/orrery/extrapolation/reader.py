# SPDX-License-Identifier: BSD-3-Clause
"""Reads a rank's program into calls."""

import re
from collections.abc import Iterator, Sequence

from orrery.errors import InputError
from orrery.extrapolation.calls import (
    END,
    MESSAGES,
    NEIGHBOURHOOD,
    Call,
    Compute,
    Site,
    Stack,
    UnexplainedError,
    Wait,
)
from orrery.program.trace import NO_PARENT, Trace, rank_file
from orrery.textfiles import error_at

MOST_LINES = 20_000_000
_COLLECTIVES = (
    *("barrier", "bcast", "reduce", "allreduce", "scan", "reduce_scatter", NEIGHBOURHOOD),
    *(name + v for name in ("gather", "scatter", "allgather", "alltoall") for v in ("", "v")),
)
_KINDS = {"ssend": "send", "bsend": "send"} | {
    name: name for name in ("send", "recv", "probe", *_COLLECTIVES)
}

#: All the traces share it. A key is a kind, a stack and the place of the communicator.
Sites = dict[tuple[str, Stack, int], Site]


class Reader:
    def __init__(self, trace: Trace, sites: Sites) -> None:
        self._trace, self._sites = trace, sites
        self._known: dict[tuple[str, int, int], Site] = {}
        self._lines_left = MOST_LINES
        self._world = range(trace.ranks)
        self._stacks: dict[int, Stack] = {}
        self._phases: dict[int, Stack] = {}
        for number, (parent, function, file, line) in enumerate(trace.contexts):
            above = () if parent == NO_PARENT else self._stacks[parent]
            self._stacks[number] = (*above, (function, file, line))
            self._phases[number] = (*above[:-1], (*above[-1][:2], 0)) if above else ()

    def members(self, communicator: int, rank: int) -> Sequence[int]:
        if communicator > 0:
            return self._trace.communicators[communicator - 1]
        return [rank] if communicator else self._world

    def site(self, kind: str, context: int, place: int = 0) -> Site:
        if (kind, context, place) not in self._known:
            stack = self._stacks.get(context, ((f"{kind} in context {context}", "", 0),))
            site = self._sites.setdefault((kind, stack, place), Site(kind, stack))
            self._known[kind, context, place] = site
        return self._known[kind, context, place]

    def program(self, rank: int) -> list[Call]:
        assert self._trace.folder
        path = rank_file(self._trace.folder, rank)
        calls: list[Call] = []
        pending: dict[int, list[Call]] = {}
        places: dict[int, dict[int, int]] = {}
        compute, position = None, 0
        lines = path.read_text(encoding="utf-8-sig", errors="replace").lower().split("\n")
        for number, words in self._unrolled(lines, str(path)):
            try:
                name, context = words[0], int(words[1])
                if name == "compute":
                    time = int(words[2]) + (compute.nanoseconds if compute else 0)
                    compute = Compute(context, self._phases.get(context, ()), time)
                    continue
                if name == "wait":
                    wait = Wait(position, context, compute)
                    ended = [call for word in words[2:] for call in pending.pop(int(word), ())]
                    for call in ended:
                        call.wait = wait
                    if not ended:
                        continue
                else:
                    calls.append(self._call(rank, words, places.setdefault(context, {})))
                    calls[-1].position, calls[-1].compute = position, compute
                    if calls[-1].has_request:
                        pending.setdefault(int(words[4]), []).append(calls[-1])
            except (IndexError, ValueError):
                message = f"{' '.join(words)[:80]!r} is no valid operation; see docs/formats.md"
                raise error_at(path, number, message) from None
            compute, position = None, position + 1
        end = self._sites.setdefault((END, (), 0), Site(END, ()))
        return [*calls, Call(end, END, 0, position, compute)]

    def _call(self, rank: int, words: list[str], places: dict[int, int]) -> Call:
        name, context = words[0], int(words[1])
        if name not in _KINDS or "on" in words:
            what = "work on a stream" if name in _KINDS else f"the operation {name}"
            reason = f"{what} is not supported, only MPI's messages, waits and collectives"
            raise UnexplainedError({self.site(name, context): reason})
        communicator, member, request, *values = map(int, words[2:])
        site = self.site(_KINDS[name], context, places.setdefault(communicator, len(places)))
        if member < 0:
            raise UnexplainedError({site: "its source is a wildcard; name the sender"})
        peer = self.members(communicator, rank)[member]
        call = Call(site, name, context, 0, None, communicator, member, peer)
        call.has_request = request != 0
        if site.kind in MESSAGES:
            call.tag, call.size = values[0], values[1] if site.kind == "send" else 0
        else:
            call.size, call.values = values[0], tuple(values)
        if call.size < 0:
            raise ValueError
        return call

    def _unrolled(self, lines: list[str], path: str) -> Iterator[tuple[int, list[str]]]:
        """Each operation with its line's number, as often as it runs."""
        bodies: list[list[tuple[int, list[str]]]] = [[]]
        rounds: list[int] = []
        for number, line in enumerate(lines, start=1):
            words = line.partition("#")[0].split()
            if words == [END]:
                break
            if len(words) == 2 and words[0] == "repeat" and re.fullmatch(r"\d{1,19}", words[1]):
                bodies.append([])
                rounds.append(int(words[1]))
            elif words == ["done"] and rounds:
                body, count = bodies.pop(), rounds.pop()
                self._spend(len(body) * (count - 1))
                bodies[-1] += body * count if body else []
            elif words:
                bodies[-1].append((number, words))
        if rounds:
            raise InputError(f"{path} has a repeat without its done")
        self._spend(len(lines))
        return iter(bodies[0])

    def _spend(self, lines: int) -> None:
        self._lines_left -= lines
        if self._lines_left < 0:
            raise InputError(
                f"the trace {self._trace.name} runs over {MOST_LINES:,} lines, which is the limit; "
                "record fewer steps"
            )
