# SPDX-License-Identifier: BSD-3-Clause
"""The Dragonflies that a node count and a router radix allow."""

import math
from dataclasses import dataclass

from orrery.errors import InputError

_ROUTER_ALLOWANCE = 1.25


@dataclass(frozen=True)
class Shape:
    p: int
    a: int
    h: int
    g: int

    def __str__(self) -> str:
        return f"{self.p},{self.a},{self.h},{self.g}"

    @property
    def routers(self) -> int:
        return self.a * self.g

    @property
    def nodes(self) -> int:
        return self.p * self.routers

    @property
    def local_links(self) -> int:
        return self.g * self.a * (self.a - 1) // 2

    @property
    def global_links(self) -> int:
        return self.a * self.h // (self.g - 1) * self.g * (self.g - 1) // 2 if self.g > 1 else 0

    @property
    def uniform_capacity(self) -> float:
        """The rate at which uniform traffic on minimal paths would fill one class of link."""
        leaving = (self.g - 1) / self.g
        local_load = self.p * (1 + leaving) / self.a
        global_rate = 2 * self.global_links / (self.nodes * leaving) if leaving else math.inf
        return min(global_rate, 1 / local_load if self.a > 1 else math.inf)


def usual_router_budget(nodes: int, radix: int) -> int:
    """Somewhat more routers than a balanced Dragonfly, where nodes take a quarter of the ports."""
    return math.ceil(_ROUTER_ALLOWANCE * nodes / max((radix + 1) // 4, 1))


def candidates(nodes: int, radix: int, most_routers: int) -> list[Shape]:
    """Each way to divide a router's ports, with the fewest groups for the nodes, best first."""
    shapes = []
    for p in range(1, min(radix, nodes) + 1):
        for a in range(1, min(radix - p + 1, math.ceil(nodes / p)) + 1):
            g = math.ceil(nodes / (p * a))
            h = radix - p - (a - 1) if g > 1 else 0
            if g <= a * h + 1:
                shapes.append(Shape(p, a, h, g))
    if not shapes:
        most = max(
            p * a * (a * (radix - p - a + 1) + 1)
            for p in range(1, radix)
            for a in range(1, radix - p + 2)
        )
        raise InputError(
            f"--nodes is {nodes}, but a Dragonfly of radix {radix} reaches at most {most} nodes"
        )
    affordable = [shape for shape in shapes if shape.routers <= most_routers]
    if not affordable:
        fewest = min(shape.routers for shape in shapes)
        raise InputError(
            f"no Dragonfly has at most {most_routers} routers; give --max-routers {fewest} or more"
        )
    return sorted(affordable, key=lambda shape: (-shape.uniform_capacity, shape.routers))
