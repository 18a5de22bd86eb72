# SPDX-License-Identifier: BSD-3-Clause
"""The order of a pipeline stage's passes: one forward, one backward (1F1B), plain or interleaved.

Narayanan et al. describe both in "Efficient Large-Scale Language Model Training on GPU Clusters
Using Megatron-LM" (SC 2021).
"""

from collections.abc import Iterator
from typing import NamedTuple

from orrery.llm.layout import Layout


class Pass(NamedTuple):
    is_forward: bool
    #: This is an index of ``Layout.chunks``.
    chunk: int
    #: It is the step's first forward pass over these layers, or its last backward pass.
    is_outermost: bool


def warm_up(layout: Layout, stage: int) -> int:
    """The stage runs this many forward passes before it alternates."""
    stages, later = layout.pipeline_parallel, layout.pipeline_parallel - 1 - stage
    ahead = later if layout.interleave == 1 else 2 * later + (layout.interleave - 1) * stages
    return min(ahead, layout.micro_batches * layout.interleave)


def passes(layout: Layout, stage: int) -> Iterator[Pass]:
    """As many micro-batches as there are stages go through one chunk, and then the next."""
    stages, runs = layout.pipeline_parallel, layout.interleave
    total, ahead = layout.micro_batches * runs, warm_up(layout, stage)

    def nth(number: int, is_forward: bool) -> Pass:
        group, place = divmod(number, stages)
        run, micro_batch = group % runs, group // runs * stages + place
        if is_forward:
            return Pass(True, run * stages + stage, micro_batch == 0)
        return Pass(
            False, (runs - 1 - run) * stages + stage, micro_batch == layout.micro_batches - 1
        )

    for number in range(total + ahead):
        if number < total:
            yield nth(number, True)
        if number >= ahead:
            yield nth(number - ahead, False)


def rounds(layout: Layout, stage: int) -> Iterator[tuple[Pass, ...]]:
    """Groups the passes. After each group, the stage exchanges with its neighbours.

    An interleaved stage without overlap runs a forward and a backward pass between two exchanges.
    """
    order = list(passes(layout, stage))
    first = warm_up(layout, stage) if layout.interleave > 1 and not layout.overlap else len(order)
    end = max(len(order) - first, first)
    yield from ((one,) for one in order[:first])
    yield from zip(order[first:end:2], order[first + 1 : end : 2], strict=True)
    yield from ((one,) for one in order[end:])
