# SPDX-License-Identifier: BSD-3-Clause
"""Chooses the nodes of jobs."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from orrery.batch.job import KINDS
from orrery.errors import InputError
from orrery.textfiles import counted


@dataclass(frozen=True)
class Request:
    name: str
    kind: str
    count: int
    #: It is a rule of ``batch.placement`` in a machine file, or the numbers of the nodes.
    placement: str | Sequence[int]
    #: The job does not start at once, so it may have nodes that others have before it.
    starts_later: bool = False
    #: These jobs will have ended when it starts.
    follows: frozenset[str] = frozenset()


def names_apart(names: Sequence[str]) -> list[str]:
    """Returns the names, each followed by its number if any two are the same."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{name} {index}" for index, name in enumerate(names)]


def nodes_needed(requests: Sequence[Request], kind: str) -> int:
    """With this many nodes, no job waits for any job but those that it follows."""
    held: dict[str, int] = {}
    for request in (request for request in requests if request.kind == kind):
        missing = held[request.name] = request.count
        for earlier in sorted(request.follows & held.keys()):
            taken = min(missing, held[earlier])
            held[earlier] -= taken
            missing -= taken
    return sum(held.values())


def place(
    requests: Sequence[Request],
    kinds: Mapping[str, Sequence[int]],
    seed: int,
    warn: Callable[[str], None],
) -> list[list[int]]:
    """Returns each job's nodes.

    Jobs that start at once choose first, and among them those that name their nodes. A later job
    takes the nodes of the jobs that it follows, then free ones, and then any others.
    """
    owners: dict[int, str] = {}
    placed: dict[str, list[int]] = {}
    draw = random.Random(seed).random  # Its other methods may differ between Pythons.
    lots = {node: draw() for nodes in kinds.values() for node in nodes}
    for request in sorted(requests, key=lambda r: (r.starts_later, isinstance(r.placement, str))):
        own_kind = kinds[request.kind]
        if isinstance(request.placement, str):
            nodes = _choices(request, _order(request, own_kind, lots), owners)[: request.count]
            if len(nodes) < request.count:
                raise _no_room(request, len(nodes), kinds)
            nodes = sorted(nodes) if request.placement.lower() == "scattered" else nodes
            held = [owners[n] for n in nodes if n in owners and owners[n] not in request.follows]
            if held and len(own_kind) > request.count:
                warn(
                    f"{request.name} was given nodes of {held[0]} before the run, so it may wait "
                    "for those while others are idle; name its nodes, or give it a job to follow."
                )
        else:
            nodes = list(request.placement)
            _check_named(request, nodes, set(own_kind), {} if request.starts_later else owners)
        for node in nodes:  # The node goes to the end, so that later jobs spread over the machine.
            owners.pop(node, None)
            owners[node] = request.name
        placed[request.name] = nodes
    return [placed[request.name] for request in requests]


def _choices(request: Request, order: Sequence[int], owners: Mapping[int, str]) -> list[int]:
    """Returns the nodes that the job may take, with the best first."""
    choices = [node for node in order if owners.get(node) in request.follows]
    choices += [node for node in order if node not in owners]
    if request.starts_later:
        others = set(order) - set(choices)
        choices += [node for node in owners if node in others]
    return choices


def _no_room(request: Request, free: int, kinds: Mapping[str, Sequence[int]]) -> InputError:
    """The error names the kind of node only if the machine has another kind for jobs."""
    total = len(kinds[request.kind])
    noun, larger = "node", "more nodes, as with a larger shape"
    if any(nodes for kind, nodes in kinds.items() if kind not in (request.kind, "io")):
        noun, larger = f"{KINDS[request.kind]} node", f"more {request.kind}_nodes"
    if request.count > total:
        cause, cure = f"the machine has {total:,}", "run it on fewer nodes"
    else:
        cause, cure = f"other jobs hold {total - free:,} of the {total:,}", "start it later"
    return InputError(
        f"{request.name} does not fit: it needs {counted(request.count, noun)}, but {cause}; "
        f"{cure}, or give the machine {larger}"
    )


def is_rule(placement: str) -> bool:
    return bool(
        re.fullmatch("linear|contiguous|random|scattered|stride:[1-9][0-9]{0,8}", placement.lower())
    )


def stride_of(placement: str) -> int:
    return int(placement.partition(":")[2] or 1) if is_rule(placement) else 1


def _order(request: Request, nodes: Sequence[int], lots: Mapping[int, float]) -> Sequence[int]:
    rule = str(request.placement)
    if not is_rule(rule):
        raise InputError(
            f"the placement of {request.name} is '{rule}', but must be linear, random, scattered, "
            "stride:N or a list of nodes"
        )
    if rule.lower() in ("random", "scattered"):
        return sorted(nodes, key=lots.__getitem__)
    stride = stride_of(rule)
    if stride > 1 and (request.count - 1) * stride >= len(nodes):
        raise InputError(
            f"{request.name} needs {(request.count - 1) * stride + 1} nodes for {rule}, but the "
            f"machine has {len(nodes)}"
        )
    return [node for first in range(min(stride, len(nodes))) for node in nodes[first::stride]]


def _check_named(
    request: Request, nodes: Sequence[int], own_kind: set[int], owners: Mapping[int, str]
) -> None:
    if not len(nodes) == len(set(nodes)) == request.count:
        raise InputError(
            f"{request.name} needs {request.count} nodes, each named once, but its placement has "
            f"{len(nodes)}, of which {len(set(nodes))} differ"
        )
    for node in nodes:
        if node in owners:
            raise InputError(
                f"{request.name} is put on node {node}, which {owners[node]} has; jobs cannot "
                "share a node, unless one has a later start"
            )
        if node not in own_kind:
            raise InputError(
                f"{request.name} is put on node {node}, which is not one of the machine's "
                f"{len(own_kind)} {KINDS[request.kind]} nodes; a node has the number of its first "
                f"NIC's endpoint, and {request.kind}_nodes can name them"
            )
