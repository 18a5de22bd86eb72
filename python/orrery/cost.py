# SPDX-License-Identifier: BSD-3-Clause
"""Says what a run will cost before it starts, and refuses one that would take too long."""

import json
import os
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from orrery import forgotten_run, native, units
from orrery.errors import InputError

USUAL_LIMIT = "1h"
#: `orrery fidelity` sets this. A config then prints its cost as JSON, and ends without running.
ASK_VARIABLE = "ORRERY_ASK_COST"
#: A run of at least this many seconds is announced.
LONG_RUN_S = 10
#: The engine and Python take this much for any run.
_BASE_BYTES = 50e6
#: A run of fewer bytes starts without asking how much memory is free.
_SMALL_MEMORY = 500e6

# These are the seconds that one core of an AMD EPYC takes for each thing.
CALL_S = 0.3e-6
#: A call takes this long in a job whose ranks do not fit the cache.
UNCACHED_CALL_S = 5e-6
MESSAGE_S = 2e-6
#: A packet took from 0.4 µs in a fat tree to 1.9 µs in a Dragonfly with the monitor.
PACKET_S = 1.2e-6
SYNTHETIC_PACKET_S = 0.4e-6
#: A flow takes the first if it keeps to one path, and the second if it spreads over many.
NARROW_FLOW_S, WIDE_FLOW_S = 3e-6, 60e-6


@dataclass(frozen=True)
class Cost:
    """The wall time of a run or of a part of it, and its memory in bytes."""

    seconds: float = 0
    memory: float = 0
    #: Jobs with a time limit add up to this time. They may take much less, so it refuses no run.
    doubtful_seconds: float = 0
    #: The run would take this much less as flows.
    flows_would_save: float = 0

    @staticmethod
    def of_all(costs: Iterable["Cost"]) -> "Cost":
        return Cost(*map(sum, zip(*(asdict(cost).values() for cost in costs), strict=True)))


def duration(seconds: float) -> str:
    """An estimate of a wall time, to two digits and at least "1 s"."""
    for unit, size, most in (
        ("s", 1, 100),
        ("min", 60, 100),
        ("h", 3600, 48),
        ("days", 86400, 730),
    ):
        if seconds < size * most:
            return f"{float(f'{max(seconds / size, 1):.2g}'):g} {unit}"
    return f"{seconds / 31_557_600:,.0f} years"


def check(cost: Cost, limit: str, announces: bool) -> None:
    """Refuse a run that is past the limit or the memory. A long one is announced on stderr."""
    most = units.quantity(limit, "s") or units.seconds_of(limit)
    if not most or most < 0:
        raise InputError(f"--max-wall-time is '{limit}', but must be a time above 0, such as 12h")
    if ASK_VARIABLE in os.environ:
        print(json.dumps(asdict(cost)), flush=True)
        forgotten_run.note_run()
        sys.exit(0)
    seconds = cost.seconds + cost.doubtful_seconds
    as_flows = seconds - cost.flows_would_save
    helps = as_flows < seconds / 3
    if cost.seconds > most:
        cure = f"use --network-model flow, which takes about {duration(as_flows)}, or " * helps
        raise InputError(
            f"this run would take about {duration(cost.seconds)}, but the limit is {limit}; {cure}"
            "give it less work, or raise --max-wall-time"
        )
    memory = cost.memory + _BASE_BYTES
    if memory > _SMALL_MEMORY:
        native.call_for_bytes("require_memory", {"bytes": memory, "what": "this run"})
    if announces and seconds >= LONG_RUN_S:
        size = f"{memory / 1e9:,.1f} GB" if memory >= 1e9 else f"{memory / 1e6:.0f} MB"
        hint = f" With --network-model flow it would take about {duration(as_flows)}." * helps
        amount = "up to" if cost.doubtful_seconds > cost.seconds else "about"
        print(
            f"This run will take {amount} {duration(seconds)}, and {size} of memory.{hint}",
            file=sys.stderr,
            flush=True,
        )
