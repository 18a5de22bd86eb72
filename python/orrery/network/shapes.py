# SPDX-License-Identifier: BSD-3-Clause
"""The shape that a network gets when it is only to be large enough."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

from orrery.errors import InputError

_EDISON_NODES = 5760
#: A fat tree gets a third level before its leaves would have more nodes than this.
_WIDEST_LEAF = 32


def topology_of(params: Mapping[str, Any]) -> str:
    return str(params.get("topology") or "dragonfly").lower()


def shape_for(endpoints: int, params: Mapping[str, Any] | None = None, nics: int = 1) -> str:
    """A shape with room for that many endpoints, in the topology of a network's ``params``."""
    if endpoints > 10**9:
        raise InputError(
            f"the jobs need a network of {endpoints} nodes, but it can have at most 10^9"
        )
    topology, rails = topology_of(params or {}), str((params or {}).get("rails") or 1)
    if topology in ("torus", "mesh"):
        return "x".join(map(str, _box(max(-(-endpoints // nics), 2)))) + f":{nics}" * (nics > 1)
    if topology in ("fat-tree", "dragonfly+"):
        return _tree(endpoints, max(int(rails), 1) if rails.isdecimal() else 1, topology)
    p = next(p for p in itertools.count(2) if 2 * p * p * (2 * p * p + 1) >= endpoints)
    is_edison = p > 5 and endpoints <= _EDISON_NODES
    return "edison" if is_edison else f"{p},{2 * p},{p},{2 * p * p + 1}"


def _tree(endpoints: int, rails: int, topology: str) -> str:
    """It has full bandwidth, and switches of 2k ports for the least power of two k that will do."""

    def whole(count: float) -> int:
        return rails * math.ceil(count / rails)

    widths = (2**power for power in itertools.count(2))
    if topology == "dragonfly+":
        k = next(k for k in widths if k * k * (k + 1) >= endpoints)
        return f"{k},{whole(k)},{max(math.ceil(endpoints / (k * whole(k))), 2)}:{k},{k}"
    if endpoints <= 2 * _WIDEST_LEAF**2:
        k = next(k for k in widths if 2 * k * k >= endpoints)
        return f"{k},{whole(max(endpoints / k, 2))}:{k}"
    k = next(k for k in widths if 2 * k**3 >= endpoints)
    return f"{k},{whole(k)},{math.ceil(endpoints / (k * whole(k)))}:{k},{k}"


@functools.cache
def _box(nodes: int) -> tuple[int, ...]:
    """The smallest box of three dimensions whose longest side is at most twice its shortest."""
    side = math.ceil(nodes ** (1 / 3))
    lengths = range(max(side // 2, 1), 2 * side + 1)
    boxes = (sorted((-(-nodes // (y * z)), y, z), reverse=True) for y in lengths for z in lengths)
    box = min((b for b in boxes if b[0] <= 2 * b[2]), key=lambda b: (math.prod(b), sum(b)))
    return tuple(length for length in box if length > 1)
