# SPDX-License-Identifier: BSD-3-Clause
"""What one rank has of a node's core, caches and memory, by the figures of a machine file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from orrery import cpu_figures, machine_file, native, params
from orrery.errors import InputError
from orrery.machine_file import MachineFile
from orrery.reuse.caches import Cache
from orrery.textfiles import counted

_KNL_LINE = 64
#: These are assumed, for KNL's core of two-wide issue. Its other figures are those of ``[knl]``.
_KNL_PIPELINE = {
    "instructions_per_cycle": 2,
    "accesses_per_cycle": 2,
    "window": 72,
    "float_cycles": 6,
    "divide_cycles": 40,
    "divide_interval": 30,
}


@dataclass(frozen=True)
class Level:
    name: str
    latency_s: float
    #: Accesses that it serves follow each other no faster than this.
    interval_s: float
    cache: Cache | None = None
    #: A memory holds this share of the data that no earlier level has served.
    share: float = 1


@dataclass(frozen=True)
class Processor:
    #: These are the figures that ``cpu_figures.OF_THE_PIPELINE`` names.
    pipeline: Mapping[str, float]
    clock: float
    parallel_misses: float
    line_size: int
    levels: list[Level]
    warnings: list[str]


class Node:
    """A kind of node of a machine. ``changes`` replace figures of the file, part by part."""

    def __init__(
        self,
        machine: MachineFile,
        kind: str,
        changes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._machine = machine.with_changes({}).with_more(
            {
                f"{part}.{name}": text
                for part in ("node", "cpu", "knl")
                for name, text in native.as_text(
                    machine.part(part) | dict((changes or {}).get(part, {}))
                ).items()
            }
        )
        self._kind = kind
        self._is_usual = kind == str(machine.value("node", "kind")).lower()
        #: These are the figures that have been read, each as its part and its name.
        self.used: set[tuple[str, str]] = set()

    def _figure(self, part: str, name: str) -> Any:
        self.used.add((part, name))
        own = self._machine.part(part) if part != "node" or self._is_usual else {}
        value = own.get(name, self._machine.defaults(part)[name])
        text = "" if value is None else native.text_of(value)
        return params.value_of(machine_file.declared(part)[name], text, f"{part}.{name}")

    def processor(self, ranks: int, footprint: float) -> Processor:
        """Each of the node's ``ranks`` runs on ``footprint`` bytes of its own, all at one time."""
        return self._of_knl(ranks, footprint) if self._kind == "knl" else self._of_cpu(ranks)

    def _of_cpu(self, ranks: int) -> Processor:
        def cpu(name: str) -> Any:
            return self._figure("cpu", name)

        clock, line = cpu("clock"), int(cpu("line_size"))
        cores, socket_cores = self._figure("node", "cores"), self._figure("node", "socket_cores")
        sockets = -(-cores // socket_cores) if cores and socket_cores else 1
        # Ranks fill the sockets in order, and each uses the cache and the memory of its own.
        sharers = sockets * min(ranks, socket_cores or ranks) if sockets > 1 else ranks
        sizes = [cpu("l1_size"), cpu("l2_size"), self._figure("node", "cache_size") / sharers]
        levels = [
            Level(
                f"L{n}",
                cpu(f"l{n}_cycles") / clock,
                (line / cpu(f"l{n}_bytes_per_cycle") if n > 1 else 1 / cpu("accesses_per_cycle"))
                / clock,
                Cache.of(size, cpu(f"l{n}_ways"), line),
            )
            for n, size in enumerate(sizes, start=1)
            if size
        ]
        bandwidth = (self._figure("node", "memory_bandwidth") or math.inf) / sharers
        levels.append(Level("memory", cpu("memory_latency"), line / bandwidth))
        warnings = []
        if not self._machine.has("cpu"):
            warnings.append(
                "The machine has no table [cpu], so profiles are timed on a Xeon of 2014, with "
                "its figures assumed."
            )
        pipeline = {name: cpu(name) for name in cpu_figures.OF_THE_PIPELINE}
        return Processor(pipeline, clock, cpu("parallel_misses"), line, levels, warnings)

    def _of_knl(self, ranks: int, footprint: float) -> Processor:
        def knl(name: str) -> Any:
            return self._figure("knl", name)

        usual = {} if knl("part") == "broadwell" else _KNL_PIPELINE
        is_own = self._machine.part("cpu") if self._is_usual else {}
        pipeline = {
            name: self._figure("cpu", name) if name in is_own or not usual else usual[name]
            for name in cpu_figures.OF_THE_PIPELINE
        }
        clock, on_tile = knl("clock"), min(ranks, knl("cores_per_tile"))
        levels = [
            Level(
                "L1",
                knl("l1_cycles") / clock,
                1 / pipeline["accesses_per_cycle"] / clock,
                Cache.of(knl("l1_size"), knl("l1_ways"), _KNL_LINE),
            ),
            Level(
                "L2",
                knl("l2_cycles") / clock,
                _KNL_LINE / knl("l2_bytes_per_cycle") / clock,
                Cache.of(knl("l2_size") / on_tile, knl("l2_ways"), _KNL_LINE),
            ),
            *self._tiers(ranks, footprint),
        ]
        return Processor(pipeline, clock, knl("misses_per_thread"), _KNL_LINE, levels, [])

    def _tiers(self, ranks: int, footprint: float) -> list[Level]:
        def knl(name: str) -> Any:
            return self._figure("knl", name)

        def tier(name: str, extra_s: float = 0) -> tuple[float, float]:
            rate = min(knl(f"{name}_bandwidth"), knl(f"{name}_read_bandwidth") or math.inf)
            rate *= knl(f"{name}_controllers") * knl(f"{name}_channels") / ranks
            return knl("tile_latency") + knl(f"{name}_latency") + extra_s, _KNL_LINE / rate

        capacity, mode = knl("mcdram_capacity") / ranks, knl("memory")
        cached = capacity * (knl("cache_share") if mode == "hybrid" else mode == "cache")
        levels = []
        if flat := capacity - cached:
            place, fits = knl("place"), min(1.0, flat / footprint)
            if place.endswith("mcdram") and fits < 1:
                raise InputError(
                    f"knl.place is {place}, but its {ranks * flat / 2**30:.3g} GiB cannot hold "
                    f"{counted(ranks, 'rank')} of {footprint / 2**30:.3g} GiB; use preferred"
                )
            is_first = place.endswith(("mcdram", "preferred"))
            if share := fits if is_first else min(fits, 0.5) * (place == "interleave"):
                levels.append(Level("flat MCDRAM", *tier("mcdram"), share=share))
        if cached:
            levels.append(Level("MCDRAM cache", *tier("mcdram"), Cache.of(cached, 1, _KNL_LINE)))
        # A miss of the MCDRAM cache is known only once its tag has been read there.
        return [*levels, Level("DDR", *tier("ddr", knl("mcdram_latency") if cached else 0))]
