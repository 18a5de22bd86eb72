# SPDX-License-Identifier: BSD-3-Clause
"""Adds a node with two tiers of memory to a system."""

from pathlib import Path
from typing import Any

from orrery.knl_memory.hardware import ELEMENT, Hardware, setting
from orrery.system import System

_FIGURES = """\
  Bandwidth       {bandwidth_gb_s} ± {bandwidth_gb_s_margin} GB/s useful
  Traffic         {ddr_traffic_gb_s} GB/s of DDR, {mcdram_traffic_gb_s} GB/s of MCDRAM
  Miss latency    {miss_latency_mean_ns} ns mean, {miss_latency_p99_ns} ns at the 99th percentile
  One pass        {kernel_time_s} ± {kernel_time_s_margin} s at {kernel_gflop_s} GFLOP/s, \
{energy_j} J at {node_power_w} W"""


class Node:
    """One of ``PARTS``, changed by an lstopo file and by any parameters of ``orrery.knl_node``."""

    def __init__(
        self,
        system: System,
        name: str = "knl",
        part: str | None = None,
        lstopo: str | Path | None = None,
        **params: Any,
    ) -> None:
        self._hardware = Hardware.of(part, lstopo)
        self._params = self._hardware.changed(params)
        if not {"threads", "trace"} & self._params.keys():
            needs = "a number of threads, as it is only the most that a core can run"
            system.refuse(needs, threads_per_core=params.get("threads_per_core"))
        if "trace" in self._params:  # A restart reads it again, maybe from another folder.
            self._params["trace"] = Path(self._params["trace"]).absolute()
        for warning in self._hardware.warnings:
            system.warn(warning)
        system.note_part("knl", {"part": self._hardware.part, **self._params})
        self.component = system.add(name, ELEMENT, self._params)

    def headline(self) -> list[str]:
        kernel, memory, cluster, place = (
            setting(self._params, name).lower() for name in ("kernel", "memory", "cluster", "place")
        )
        if "place_arrays" in self._params:
            place = "by array"
        lines = [
            f"Kernel {kernel} on {{kernel_threads}} thread(s) over {{kernel_footprint_gib}} GiB: "
            f"{memory} memory, {cluster}, placed {place}"
        ]
        if self._hardware.title:
            lines.append(f"  Machine         {self._hardware.title}")
        figures = _FIGURES.splitlines()
        if cluster.startswith("snc"):
            figures[0] += ", {cluster0_bandwidth_gb_s} GB/s in cluster 0"
        if memory != "flat":
            figures.append(
                "  MCDRAM cache    {mcdram_cache_hit_share:%} hits, "
                "with {unsorted_page_share:%} of the pages unsorted"
            )
        if "window" not in self._params:
            return lines + figures
        too_short = "{unless converged}  Bandwidth       too short to tell"
        return [*lines, *("{if converged}" + line for line in figures), too_short]
