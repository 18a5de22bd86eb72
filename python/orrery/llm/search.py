# SPDX-License-Identifier: BSD-3-Clause
"""Lists the layouts that fit a model to some GPUs, and finds one near a layout that does not."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from orrery import native
from orrery.errors import InputError
from orrery.llm.layout import RECOMPUTATIONS, Layout, usual_batch
from orrery.llm.memory import fullest

_WORKS = "It would work with"
_MICRO_BATCHES = (1, 2, 4, 8)
_CONTEXTS = (1, 2, 4, 8, 16)
#: A search for GPUs enough gives up at this many times those that were asked for.
_MOST_GROWTH = 2**14


def _divisors(number: int, most: int) -> list[int]:
    return [one for one in range(1, min(number, most) + 1) if number % one == 0]


def fits(layout: Layout, capacity: float) -> bool:
    return not any(layout.faults()) and sum(fullest(layout)) <= capacity


def divides_norms(layout: Layout) -> bool:
    """Sequence parallelism costs nothing, so the search uses it wherever it is possible."""
    return layout.tensor_parallel > 1 and layout.model.sequence % layout.span("context") == 0


def candidates(base: Layout, fixed: Collection[str], node_gpus: int) -> Iterator[Layout]:
    """Yields the layouts that differ from ``base`` in what is not ``fixed``. They may be too large.

    A matrix is divided only within a node. The values of ``base`` are always among those that are
    tried.
    """
    model, own = base.model, base.values()

    def tried(name: str, *values: object) -> list[object]:
        return [own[name]] if name in fixed else list(dict.fromkeys([own[name], *values]))

    divisions: dict[str, Sequence[object]] = {
        "tensor_parallel": _divisors(math.gcd(base.gpus, model.heads), node_gpus),
        "pipeline_parallel": _divisors(base.gpus, model.layers),
        "context_parallel": _CONTEXTS if base.attention != "unfused" else [1],
        "expert_parallel": _divisors(math.gcd(base.gpus, model.experts), model.experts),
        "micro_batch": _MICRO_BATCHES,
    }
    for chosen in itertools.product(*(tried(name, *values) for name, values in divisions.items())):
        divided = Layout(model, **own | dict(zip(divisions, chosen, strict=True)))
        if any(replace(divided, interleave=1, sequence_parallel=False).faults()):
            continue
        stages, layers = divided.pipeline_parallel, -(-model.layers // divided.pipeline_parallel)
        others: dict[str, Sequence[object]] = {
            "interleave": [1, *_divisors(layers, 8)] if stages > 1 else [1],
            "sequence_parallel": [divides_norms(divided)],
            "sharding": ["optimizer", *["full"] * (stages == 1)] if divided.copies > 1 else [],
            "recompute": [
                one for one in RECOMPUTATIONS if one != "selective" or base.attention == "unfused"
            ],
        }
        for rest in itertools.product(*(tried(name, *values) for name, values in others.items())):
            layout = Layout(model, **divided.values() | dict(zip(others, rest, strict=True)))
            if not any(layout.faults()):
                yield layout


def changes(layout: Layout, base: Layout) -> dict[str, object]:
    """Returns the parameters in which ``layout`` differs, and which have an effect in it."""
    old, idle = base.values(), layout.idle()
    return {
        name: value
        for name, value in layout.values().items()
        if value != old[name] and name not in idle
    }


def as_options(values: dict[str, object]) -> str:
    return " ".join(
        f"--{name.replace('_', '-')} {native.text_of(value)}" for name, value in values.items()
    )


def check(layout: Layout, given: Mapping[str, object], capacity: float, node_gpus: int) -> None:
    """Refuse a layout that is impossible or too large, with the nearest one that would work."""
    if fits(layout, capacity):
        return
    cause = next(layout.faults(), None)
    if cause is None:
        needs = fullest(layout)
        cause = (
            f"a GPU needs {sum(needs) / 1e9:,.1f} GB, of which {needs.activations / 1e9:,.1f} are "
            f"activations, but has {capacity / 1e9:,.1f} GB ({capacity / 2**30:,.0f} GiB)"
        )
    cure = advice(layout, given, capacity, node_gpus)
    more = "; orrery plan ranks all that do" * cure.startswith(_WORKS)
    raise InputError(f"{layout.model.name}: {cause}. {cure}{more}")


def advice(layout: Layout, given: Mapping[str, object], capacity: float, node_gpus: int) -> str:
    """Returns a sentence that names the nearest layout that works.

    ``given`` has the parameters that the user set, and to which the advice adds.
    """
    # Unless the user gave them, these follow the layout, and so count as no change.
    following = {"global_batch", *["sequence_parallel"] * (layout.framework == "nemo")} - {*given}
    tried = _nearby(layout, following, capacity, node_gpus)
    found = next((one for one in tried if fits(one, capacity)), None)
    if found is None:
        flash = ", or --attention flash2" * (layout.attention == "unfused")
        return f"No layout would work, even on far more GPUs; try a shorter --sequence{flash}"
    added = _differences(found, layout, following)
    dropped = sorted(found.idle().keys() & given.keys())
    # Some defaults follow from other options, and would move with them.
    added |= changes(found, Layout.of(layout.model, {**given, **added}))
    without = "".join(f" and without --{name.replace('_', '-')}" for name in dropped)
    return f"{_WORKS} {as_options(added)}{without}"


def _differences(layout: Layout, base: Layout, ignored: Collection[str]) -> dict[str, object]:
    return {name: value for name, value in changes(layout, base).items() if name not in ignored}


def _nearby(
    layout: Layout, following: Collection[str], capacity: float, node_gpus: int
) -> Iterator[Layout]:
    """Yields a batch that the replicas divide, then other divisions, and then more GPUs."""
    batch, old, has_batch = layout.global_batch, layout.values(), "global_batch" not in following
    if layout.data_parallel and layout.has_too_many_passes:  # It was probably given in tokens.
        batch = -(-batch // layout.model.sequence)

    def with_batch(base: Layout, unit: int) -> Layout:
        return replace(base, global_batch=-(-batch // unit) * unit)

    def distance(one: Layout) -> tuple[object, ...]:
        changed = _differences(one, layout, following)
        steps = sum(
            abs(math.log2(new / old[name])) for name, new in changed.items() if type(new) is int
        )
        steps += 2 * ("recompute" in changed)  # It makes the step slower by up to a third.
        cost = (one.replica_gpus, RECOMPUTATIONS.index(one.recompute), not one.sequence_parallel)
        return len(changed), steps, *cost

    yield with_batch(layout, max(layout.data_parallel, 1) * layout.micro_batch)
    bases = [with_batch(layout, 1)] * has_batch + [with_batch(layout, layout.gpus)]
    gpus = node_gpus << max(layout.gpus // node_gpus, 1).bit_length() - 1
    while gpus <= min(_MOST_GROWTH * layout.gpus, 10**6):
        bases += [with_batch(replace(layout, gpus=gpus), gpus)] * (gpus > layout.gpus)
        gpus *= 2
    for base in bases:
        if 16 * base.model.parameters > base.gpus * capacity:
            continue
        if has_batch:
            found = candidates(base, (), node_gpus)
        else:  # The search needs a batch that every division divides.
            ample = replace(base, global_batch=base.gpus * math.lcm(8, base.micro_batch))
            found = (
                replace(one, global_batch=usual_batch(one.values()))
                for one in candidates(ample, (), node_gpus)
            )
        yield from sorted(found, key=distance)
