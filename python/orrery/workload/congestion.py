# SPDX-License-Identifier: BSD-3-Clause
"""Skeletons after GPCNeT: three tests that are sensitive to congestion, and what congests them."""

import math
import random

from orrery import units
from orrery.summary import Summary
from orrery.workload.skeleton import Communicator

#: GPCNeT's test of bandwidth sends messages of this size, as do the incasts of De Sensi et al.
_LARGE = "128KiB"
_FOREVER = 10**12
#: The policy backpressure is known to protect the victims beside incasts of up to this many ranks.
WIDEST_INCAST = 207


def _ring(world: Communicator, size: str, rounds: int) -> None:
    draw = random.Random(0).random
    ring = sorted(range(world.size), key=lambda _: draw())
    place = ring.index(world.rank)
    neighbours = ring[place - 1], ring[(place + 1) % world.size]
    with world.repeat(rounds):
        world.neighbor_alltoall([(rank, size) for rank in neighbours], neighbours)


def latency(world: Communicator) -> None:
    _ring(world, "8B", 40)


def bandwidth(world: Communicator) -> None:
    _ring(world, _LARGE, 10)


def allreduce(world: Communicator) -> None:
    with world.repeat(10):
        world.allreduce(8)


def incasts(world: Communicator, count: int) -> None:
    """The first ``count`` ranks each receive from their share of the others, without end."""
    with world.repeat(_FOREVER):
        if world.rank < count:
            world.waitall([world.irecv() for _ in range(world.rank + count, world.size, count)])
        else:
            world.send(world.rank % count, _LARGE)


def warm_up_s(senders: int, bandwidth: str) -> float:
    """The victims start after this time, since GPCNeT too times them beside running congestors.

    An incast's first messages leave before any source has been told to slow down. They have
    drained once the receiver's link has had one and a half times as long as it needs for them.
    """
    burst = senders * (units.quantity(_LARGE, "B") or 0) / (units.quantity(bandwidth, "B/s") or 1)
    return math.ceil(1.5 * burst * 1e3) / 1e3


VICTIMS = {"latency": latency, "bandwidth": bandwidth, "allreduce": allreduce}


def check_overlap(summary: Summary) -> None:
    """The first job is the victims, and the second the incasts."""
    victims_end, incasts_end = summary.measured_tables["jobs"]["end_s"]
    if victims_end > incasts_end:
        summary.warnings.append(
            "The incasts ended before the victims did, so the slowdown is too low; give "
            "a longer --duration."
        )
