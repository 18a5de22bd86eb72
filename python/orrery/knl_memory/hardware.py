# SPDX-License-Identifier: BSD-3-Clause
"""Resolves a node's parameters from a part, an lstopo file, and what the user gave."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orrery import native
from orrery.errors import InputError
from orrery.knl_memory.lstopo import Topology, read_lstopo
from orrery.knl_memory.presets import PARTS

ELEMENT = "knl_node"
USUAL_PART = "7250"

#: A tier has these parameters, beside its capacity.
_TIER_SETTINGS = (
    "controllers",
    "channels",
    "latency",
    "bandwidth",
    "read_bandwidth",
    "write_bandwidth",
    "refresh_time",
    "line_energy",
    "banks",
    "ranks",
    "row_size",
    "row_time",
    "row_cycle",
    "read_opening",
    "write_opening",
)


def setting(params: Mapping[str, Any], name: str) -> str:
    """A parameter as given, or else its default."""
    return str(params.get(name, native.declared_params(ELEMENT)[name]["default"]))


@dataclass(frozen=True)
class Layout:
    """What a node's parameters come to. The memories' sizes are those of one cluster."""

    clusters: int
    cores: int
    l1_bytes: int
    l2_bytes_per_core: int
    ddr_bytes: int
    flat_bytes: int
    cache_bytes: int
    #: The parameters that have no effect, each with what it would need.
    without_effect: dict[str, str]

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Layout":
        return cls(**native.call("knl_memory.layout", params))


@dataclass(frozen=True)
class Hardware:
    """A part, changed by what an lstopo file says."""

    part: str
    params: dict[str, Any]
    #: Names the file, and the part whose rates it has. It is empty if there is no file.
    title: str
    warnings: list[str]

    @classmethod
    def of(cls, part: object = None, lstopo: str | Path | None = None) -> "Hardware":
        """With no ``part``, it is the one that the file names, or else the 7250."""
        topology = read_lstopo(lstopo) if lstopo else Topology()
        name = str(part or topology.part or USUAL_PART)
        if name not in PARTS:
            raise InputError(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
        params = {**PARTS[name], **topology.params}
        if not lstopo:
            return cls(name, params, "", [])
        if "ddr_capacity" not in topology.params and "cluster" in PARTS[name]:
            params["cluster"] = PARTS[name]["cluster"]  # A file with no memory shows no NUMA nodes.
        if not part:  # A preset's pages are those of the system that was measured.
            params.pop("page_size", None)
        clauses = list(topology.warnings)
        if topology.l3_bytes_per_core and name == "broadwell":  # Its second level is the L3.
            params |= {"l2_size": f"{topology.l3_bytes_per_core}B", "cores_per_tile": 1}
        elif topology.l3_bytes_per_core:
            clauses.append("its L3 is left out; --part broadwell models it in place of the L2")
        rates = f"the rates and latencies of the {name}"
        if topology.main_is_fast:
            params |= {f"ddr_{key}": setting(params, f"mcdram_{key}") for key in _TIER_SETTINGS}
            rates += ", and its MCDRAM's for the main memory"
        if not part and not topology.part:
            clauses.append(f"it gives no rates, so those that you do not give are {rates}")
        file = Path(lstopo).name
        return cls(name, params, f"{file}, with {rates}", [f"{file}: {c}." for c in clauses])

    def changed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the user's parameters, with those of the hardware that still have an effect."""
        own = {name: value for name, value in given.items() if value is not None}
        params = {**self.params, **own}
        idle = Layout.of(params).without_effect if self.params else {}
        return {name: value for name, value in params.items() if name in own or name not in idle}
