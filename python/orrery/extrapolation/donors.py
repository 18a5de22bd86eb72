# SPDX-License-Identifier: BSD-3-Clause
"""Gives a rank of the new grid the calls of like ranks of the largest trace."""

import collections
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from orrery.errors import InputError
from orrery.extrapolation.calls import BLOCK_IN, BLOCK_OUT, MESSAGES, SENDS, Call, Site, Wait
from orrery.extrapolation.grid import Grid, like_coordinate
from orrery.extrapolation.patterns import Pattern
from orrery.extrapolation.samples import Sample

#: A donor's place. None on an axis stands for the ranks at both of its ends together.
Place = tuple[int | None, ...]


def matches(sample: Sample) -> Iterator[tuple[int, Call, Call]]:
    """For each receive or probe: how many sends its sender made to it before, the send, itself."""
    queues = collections.defaultdict(list)
    for rank, program in enumerate(sample.programs):
        for call in program:
            if call.site.kind in SENDS:
                queues[call.communicator, rank, call.peer, call.site.kind == BLOCK_OUT].append(call)
    waiting = {key: collections.deque(enumerate(calls)) for key, calls in queues.items()}
    for rank, program in enumerate(sample.programs):
        for call in program:
            if call.site.kind in MESSAGES and call.site.kind not in SENDS:
                key = call.communicator, call.peer, rank, call.site.kind == BLOCK_IN
                for place, (number, send) in enumerate(waiting.get(key, ())):
                    if call.tag in (send.tag, -1):
                        yield number, send, call
                        if call.site.kind != "probe":
                            del waiting[key][place]
                        break


def resolve_any_tags(sample: Sample) -> None:
    """A skeleton's receive of any tag gets that of its message, as a recorded one has."""
    if any(call.tag == -1 for program in sample.programs for call in program):
        for _, send, receive in list(matches(sample)):
            receive.tag = send.tag


class Donors:
    def __init__(
        self, sample: Sample, grid: Grid, patterns: Mapping[Site, Pattern], periodic: bool | None
    ) -> None:
        self.sample, self.grid = sample, grid
        self._ruled = {site: pattern for site, pattern in patterns.items() if pattern.rule}
        near = {site: pattern.reach for site, pattern in patterns.items() if pattern.reach}
        self.reach = [max((far[axis] for far in near.values()), default=0) for axis in grid.axes]
        for site in near:
            for rank, calls in enumerate(sample.at(site)):
                offsets = {peer: grid.offset(rank, peer) for peer in {c.peer for c in calls}}
                for call in calls:
                    call.offset = offsets[call.peer]
        short = [axis for axis in grid.axes if grid.shape[axis] <= 2 * self.reach[axis]]
        long = [axis for axis in grid.axes if self.reach[axis] and axis not in short]
        #: Whether no axis is long enough to show if the short ones wrap around.
        self.hides_wrapping = bool(short) and not long
        #: The short axes that wrap around. On them, one rank is a neighbour on both sides.
        self._rings = [axis for axis in short if (self._wraps(axis, long[0]) if long else periodic)]
        self._unknown = short if self.hides_wrapping and periodic is None else []
        if self._rings:
            self._tell_sides_apart()
        self._chosen: dict[tuple[Place, tuple[int, ...]], Place] = {}

    def _wraps(self, short: int, long: int) -> bool:
        """Between walls, a rank sends half as much along a short axis as along a long one."""
        counts = [
            [sum(1 for c in program if c.offset and c.offset[one]) for one in (short, long)]
            for program in self.sample.programs
        ]
        fewest, most = min(count for count, _ in counts), max(count for _, count in counts)
        return fewest > 0.85 * most

    def _tell_sides_apart(self) -> None:
        """Deal the messages to a neighbour that is on both sides to each side in turn."""
        for number, send, receive in matches(self.sample):
            if send.offset and receive.offset:
                sides = [
                    (-abs(step), abs(step))
                    if axis in self._rings and 2 * abs(step) == self.grid.shape[axis]
                    else (step,)
                    for axis, step in enumerate(send.offset)
                ]
                ways = list(itertools.product(*sides))
                send.offset = ways[number % len(ways)]
                receive.offset = tuple(-step for step in send.offset)

    def require_like(self, target: Grid) -> None:
        if any(self.grid.shape[axis] != target.shape[axis] for axis in self._unknown):
            raise InputError(
                f"the grid {self.grid} is too small to show whether it wraps around; "
                "give --periodic yes or no, or a larger trace"
            )
        for old, new, reach in zip(self.grid.shape, target.shape, self.reach, strict=True):
            if old != new and (min(old, new) == 1 or new < 2 * reach):
                cure = (
                    "keep that axis at 1 with --grid, or give a trace in which it is longer"
                    if old == 1
                    else f"choose --ranks or --grid so that it has {max(2 * reach, 2)} or more"
                )
                raise InputError(
                    f"the grid {target} cannot follow from {self.grid}, since an axis of length "
                    f"{old} gets the length {new}; {cure}"
                )

    def choose(self, target: Grid, rank: int, lengths: Mapping[Site, int]) -> Place:
        """``lengths`` has the number of the rank's partners at each site with a rule."""
        place = tuple(
            c % old if axis in self._rings else like_coordinate(c, new, old, self.reach[axis])
            for axis, (c, new, old) in enumerate(
                zip(target.places[rank], target.shape, self.grid.shape, strict=True)
            )
        )
        if rank == target.ranks - 1:  # It may have serial work, which only the last donor shows.
            place = tuple(
                c if far else old - 1
                for c, far, old in zip(place, self.reach, self.grid.shape, strict=True)
            )
        if not lengths or None in place:
            return place
        wanted = tuple(min(lengths[site], 2) for site in self._ruled)
        if (place, wanted) not in self._chosen:
            best = min(self.grid.places, key=lambda other: self._unlikeness(place, other, wanted))
            self._chosen[place, wanted] = best
        return self._chosen[place, wanted]

    def _unlikeness(
        self, place: Place, other: tuple[int, ...], wanted: tuple[int, ...]
    ) -> tuple[int, ...]:
        """A donor must have the same edges and should have the same role, as a root or a leaf."""
        edges = parities = distance = 0
        for mine, its, length, far in zip(place, other, self.grid.shape, self.reach, strict=True):
            assert mine is not None
            edges += mine != its and not far <= min(mine, its) <= max(mine, its) < length - far
            parities += (mine - its) % 2 if far else 0
            distance += abs(mine - its)
        rank = self.grid.rank(other)
        has = [min(len(pattern.partners(self.grid, rank)), 2) for pattern in self._ruled.values()]
        roles = sum(abs(a - b) + 2 * (a == 0 < b) for a, b in zip(has, wanted, strict=True))
        return edges, parities, roles, distance

    def program(self, place: Place, lengths: Mapping[Site, int]) -> list[Call]:
        calls = self._with_all_sides(place)
        missing = {site for site in lengths if lengths[site]} - {call.site for call in calls}
        while missing:
            site = next(site for site in lengths if site in missing)
            rank = max(range(self.sample.ranks), key=lambda r: len(self.sample.at(site)[r]))
            other = self.sample.programs[rank]
            calls = _grafted(calls, other, [call for call in other if call.site in missing])
            missing -= {call.site for call in other}
        return calls

    def rank(self, place: Place) -> int:
        """The donor whose compute the place's program has."""
        return self.grid.rank([c or 0 for c in place])

    def _with_all_sides(self, place: Place) -> list[Call]:
        if None not in place:
            return self.sample.programs[self.rank(place)]
        axis = place.index(None)
        low, high = (
            self._with_all_sides((*place[:axis], end, *place[axis + 1 :]))
            for end in (0, self.grid.shape[axis] - 1)
        )
        return _grafted(low, high, [call for call in high if call.offset and call.offset[axis] < 0])


def _landmarks(calls: list[Call]) -> dict[object, list[float]]:
    found = collections.defaultdict[object, set[float]](set)
    for call in calls:
        found[call.site, call.offset].add(call.position)
        if call.wait and call.site.kind not in SENDS:
            found[call.wait.context].add(call.wait.position)
    return {key: sorted(positions) for key, positions in found.items()}


def _grafted(calls: list[Call], other: list[Call], wanted: list[Call]) -> list[Call]:
    """Add calls of another rank, without their compute, between the calls that both ranks make."""
    mine = _landmarks(calls)
    pairs = sorted(
        pair
        for key, positions in _landmarks(other).items()
        if len(positions) == len(mine.get(key, ()))
        for pair in zip(positions, mine[key], strict=True)
    )
    theirs, ours = [-1.0], [-1.0]
    for their, our in pairs:
        if their > theirs[-1] and our > ours[-1]:
            theirs.append(their)
            ours.append(our)
    starts = np.interp([call.position for call in wanted], theirs, ours).tolist()
    ends = np.interp([(call.wait or call).position for call in wanted], theirs, ours).tolist()
    added = [
        replace(
            call,
            position=start,
            compute=None,
            wait=Wait(end, call.wait.context, None) if call.wait else None,
        )
        for call, start, end in zip(wanted, starts, ends, strict=True)
    ]
    return sorted([*calls, *added], key=lambda call: call.position)
