# SPDX-License-Identifier: BSD-3-Clause
"""A grid of ranks. The last axis varies fastest, as in MPI_Cart_create."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

Shape = tuple[int, ...]
Axes = tuple[int, ...]


class Grid:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.ranks = math.prod(shape)
        self.axes: Axes = tuple(range(len(shape)))
        self.places = list(itertools.product(*map(range, shape)))
        self._lines: dict[Axes, tuple[list[list[int]], list[int], list[int]]] = {}

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    def rank(self, place: Sequence[int]) -> int:
        """The place wraps around."""
        rank = 0
        for coordinate, length in zip(place, self.shape, strict=True):
            rank = rank * length + coordinate % length
        return rank

    def moved(self, rank: int, offset: Sequence[int]) -> int:
        return self.rank([c + step for c, step in zip(self.places[rank], offset, strict=True)])

    def offset(self, rank: int, peer: int) -> tuple[int, ...]:
        """The shortest way, which wraps around only where that is shorter."""
        ways = zip(self.places[rank], self.places[peer], self.shape, strict=True)
        return tuple(min(b - a, b - a - n, b - a + n, key=abs) for a, b, n in ways)

    def moving(self, rank: int, peer: int) -> Axes:
        return tuple(a for a in self.axes if self.places[rank][a] != self.places[peer][a])

    def subsets(self) -> list[Axes]:
        """All choices of axes, the largest first."""
        counts = range(len(self.axes), -1, -1)
        return [axes for count in counts for axes in itertools.combinations(self.axes, count)]

    def lines(self, axes: Axes) -> list[list[int]]:
        """The sets of ranks that differ only along the axes, such as the rows or the planes."""
        return self._cut(axes)[0]

    def line_number(self, rank: int, axes: Axes) -> int:
        return self._cut(axes)[1][rank]

    def line(self, rank: int, axes: Axes) -> list[int]:
        return self.lines(axes)[self.line_number(rank, axes)]

    def indices(self, axes: Axes) -> list[int]:
        """Each rank's index within its line."""
        return self._cut(axes)[2]

    def _cut(self, axes: Axes) -> tuple[list[list[int]], list[int], list[int]]:
        if axes not in self._lines:
            found: dict[Shape, tuple[int, list[int]]] = {}
            numbers, indices = [], []
            for rank, place in enumerate(self.places):
                others = tuple(place[axis] for axis in self.axes if axis not in axes)
                number, line = found.setdefault(others, (len(found), []))
                numbers.append(number)
                indices.append(len(line))
                line.append(rank)
            self._lines[axes] = [line for _, line in found.values()], numbers, indices
        return self._lines[axes]


def as_option(shape: Shape) -> str:
    return "--grid " + "x".join(map(str, shape))


def factorizations(ranks: int, dimensions: int) -> Iterator[Shape]:
    if dimensions == 1:
        yield (ranks,)
        return
    small = [n for n in range(1, math.isqrt(ranks) + 1) if ranks % n == 0]
    for length in sorted({*small, *(ranks // n for n in small)}):
        yield from ((length, *rest) for rest in factorizations(ranks // length, dimensions - 1))


@functools.cache
def balanced(ranks: int, dimensions: int) -> Shape:
    """The shape that is nearest to a cube, with its longest axis first."""
    shapes = (tuple(sorted(shape, reverse=True)) for shape in factorizations(ranks, dimensions))
    return min(shapes, key=lambda shape: (sum(shape), shape))


def like_coordinate(coordinate: int, length: int, donor_length: int, reach: int) -> int | None:
    """The coordinate on the donors' axis that is as near to an edge, within ``reach``.

    Inner coordinates keep their parity where they can, since programs order their sends by it.
    None means that the coordinate is inner, and the donors' axis is too short to have such.
    """
    if length == donor_length or coordinate < min(reach, length - 1):
        return coordinate
    if length - coordinate <= reach:
        return donor_length - (length - coordinate)
    inner = range(reach, donor_length - reach)
    if not inner:
        return None
    inner = inner[(coordinate - reach) % 2 :: 2] or inner
    return inner[(coordinate - reach) * len(inner) // (length - 2 * reach)]
