# SPDX-License-Identifier: BSD-3-Clause
"""Finds the grid of each trace, and that of the new size."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from orrery.errors import InputError
from orrery.extrapolation.calls import MESSAGES, SENDS, Site, UnexplainedError
from orrery.extrapolation.grid import Grid, Shape, as_option, balanced, factorizations
from orrery.extrapolation.patterns import Laid, Pattern, explain
from orrery.extrapolation.samples import Sample

MOST_DIMENSIONS = 4


def patterns_on(laid: Laid, far: bool = True) -> tuple[dict[Site, Pattern], dict[Site, str]]:
    """The sites that these grids explain, and the reasons for the others."""
    sites = dict.fromkeys(site for sample, _ in reversed(laid) for site in sample.sites)
    found = {site: explain(site, laid, far) for site in sites}
    return (
        {site: one for site, one in found.items() if isinstance(one, Pattern)},
        {site: one for site, one in found.items() if isinstance(one, str)},
    )


def lay_out(
    samples: Sequence[Sample], stated: Mapping[int, Shape]
) -> tuple[Laid, dict[Site, Pattern]]:
    """The grids of the fewest dimensions that explain every site. ``stated`` is by size.

    Beyond one dimension, next neighbours are tried first, since those of one grid look like far
    ones on a flatter grid.
    """
    if not stated.keys() & {sample.ranks for sample in samples}:
        _refuse_folding(samples, stated)
    failures: list[dict[Site, str]] = []
    tried: dict[tuple[Shape, ...], Laid] = {}
    for guess in _guesses(samples, [len(shape) for shape in stated.values()][:1]):
        shapes = tuple(stated.get(math.prod(shape), shape) for shape in guess)
        # If no axis is longer than 2, all ranks are neighbours, and any pattern would fit.
        if shapes not in tried and (stated or max(shapes[-1]) > 2):
            tried[shapes] = list(zip(samples, map(Grid, shapes), strict=True))
            patterns, reasons = patterns_on(tried[shapes], far=len(guess[0]) == 1)
            if not reasons:
                return tried[shapes], patterns
    for laid in tried.values():
        patterns, reasons = patterns_on(laid)
        if not reasons:
            return laid, patterns
        failures.append(reasons)
    reasons = min(failures, key=len)
    raise UnexplainedError(reasons, "" if stated else _advice(samples, reasons))


def _advice(samples: Sequence[Sample], sites: Iterable[Site]) -> str:
    """A grid can explain only who talks to whom, at sites that all the traces have."""
    largest = samples[-1]
    could_help = min(balanced(largest.ranks, 2)) > 1 and all(
        all(site in sample.sites for sample in samples)
        and (site.kind in MESSAGES or any(call.communicator for _, call in largest.calls(site)))
        for site in sites
    )
    example = " ".join(as_option(balanced(sample.ranks, 2)) for sample in samples)
    return (
        ". If your program lays its ranks out on a grid, give the lengths that it used in each "
        f"trace, in the form {example}"
    ) * could_help


def _refuse_folding(samples: Sequence[Sample], stated: Mapping[int, Shape]) -> None:
    """A short ring also fits a grid with an axis of 2 ranks, but would grow wrongly on it."""
    if all(len(shape) == 1 for shape in stated.values()):
        return
    patterns, reasons = patterns_on([(one, Grid((one.ranks,))) for one in samples])
    if not reasons and {pattern.reach[0] for pattern in patterns.values() if pattern.reach} == {1}:
        raise InputError(
            "--grid has several axes, but the ranks form a line or a ring; leave it out"
        )


def _guesses(samples: Sequence[Sample], dimensions: Sequence[int]) -> Iterator[list[Shape]]:
    for count in dimensions or range(1, MOST_DIMENSIONS + 1):
        for order in _orders(count):
            yield [_ordered(sample.ranks, order) for sample in samples]
        yield [_tightest(sample, count) for sample in samples]


def _orders(dimensions: int) -> list[tuple[int, ...]]:
    """The ways to order a balanced shape. That of MPI_Dims_create comes first."""
    usual = tuple(range(dimensions))
    others = itertools.permutations(usual) if dimensions < MOST_DIMENSIONS else ()
    return list(dict.fromkeys([usual, usual[::-1], *others]))


def _ordered(ranks: int, order: Sequence[int]) -> Shape:
    return tuple(balanced(ranks, len(order))[place] for place in order)


def _tightest(sample: Sample, dimensions: int) -> Shape:
    """The shape whose lines are the communicators, and on which the messages go the least far."""
    sites = [site for site in sample.sites if site.kind in SENDS]
    pairs = {(rank, call.peer) for site in sites for rank, call in sample.calls(site)}
    some = sorted(pairs)[:: len(pairs) // 2000 + 1]
    communicators = [members for members in sample.trace.communicators if members]

    def cost(shape: Shape) -> tuple[int, int, int]:
        grid = Grid(shape)
        lines = {tuple(line) for axes in grid.subsets() for line in grid.lines(axes)}
        strays = sum(tuple(members) not in lines for members in communicators)
        return strays, sum(abs(step) for pair in some for step in grid.offset(*pair)), sum(shape)

    return min(factorizations(sample.ranks, dimensions), key=cost)


def next_shape(shapes: Sequence[Shape], ranks: int) -> Shape:
    """The shape for ``ranks``: balanced as the others are, apart from axes that never change."""
    axes = range(len(shapes[0]))
    steady = {axis: shapes[0][axis] for axis in axes if len({s[axis] for s in shapes}) == 1}
    for kept in ({}, steady):
        fixed = math.prod(kept.values())
        free = [axis for axis in axes if axis not in kept]
        for order in _orders(len(free)) if ranks % fixed == 0 else ():
            if all(
                _ordered(math.prod(shape) // fixed, order) == tuple(shape[axis] for axis in free)
                for shape in shapes
            ):
                lengths = kept | dict(zip(free, _ordered(ranks // fixed, order), strict=True))
                return tuple(lengths[axis] for axis in axes)
    seen = ", ".join("x".join(map(str, shape)) for shape in shapes)
    raise InputError(
        f"the traces have the grids {seen}, from which that of {ranks} ranks does not follow; give "
        f"the one that your program would choose, such as {as_option(balanced(ranks, len(axes)))}"
    )
