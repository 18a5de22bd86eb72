# SPDX-License-Identifier: BSD-3-Clause
"""Hands a system's graph to SST. Only for scripts that ``sst`` is running."""

import argparse
import importlib
import os
import sys
from collections.abc import Mapping
from typing import Any

from orrery.errors import InputError

#: Long enough to leave SST's lookahead to the models' own links.
LONG_LATENCY = "1us"
#: How many MPI ranks `orrery run` asked for.
RANKS_VARIABLE = "ORRERY_SST_RANKS"
_SST_TIMEBASE = "1ps"


def under_sst() -> bool:
    return "sst" in sys.builtin_module_names


def sst_module(name: str = "sst") -> Any:
    """``sst``, or an element library's Python module, such as ``sst.merlin.base``."""
    if not under_sst():
        raise InputError(
            "this config uses other people's SST elements, so it needs SST with those installed, "
            "and --engine sst; `orrery doctor` says what is here"
        )
    try:
        return importlib.import_module(name)
    except ImportError as error:
        library = name.split(".")[1]
        raise InputError(
            f"this config needs SST's element library '{library}', which is not installed"
        ) from error


def partitions() -> int:
    return int(sst_module().getThreadCount() * sst_module().getMPIRankCount())


def timebase() -> str:
    return str(sst_module().getProgramOptions()["timebase"])


def agree_on_timebase(options: argparse.Namespace) -> str:
    """Give SST the config's timebase, unless SST's command line or the script has chosen one."""
    sst = sst_module()
    wanted = str(getattr(options, "timebase", _SST_TIMEBASE))
    if timebase() == _SST_TIMEBASE:
        sst.setProgramOption("timebase", wanted)  # SST ignores this after its own --timebase.
    chosen = timebase()
    if chosen == wanted or not hasattr(options, "timebase"):
        return chosen
    if "timebase" in getattr(options, "given", ()) and sst.UnitAlgebra(chosen) != sst.UnitAlgebra(
        wanted
    ):
        raise InputError(
            f"--timebase is {wanted}, but SST's own timebase is set to {chosen}; give only one"
        )
    options.timebase = chosen
    return chosen


def check_launch() -> None:
    """Refuse the ways of starting SST in which several processes would each build the system."""
    sst = sst_module()
    ranks, asked = sst.getMPIRankCount(), int(os.environ.get(RANKS_VARIABLE, 1))
    if ranks < asked:
        raise InputError(
            f"--sst-ranks is {asked}, but each sst runs alone: it was built without MPI, or with "
            "another MPI than that of mpirun; use --sst-threads"
        )
    if ranks > 1 and sst.getProgramOptions()["parallel-load"] != "NONE":
        raise InputError(
            "sst --parallel-load runs the config on every rank, but Orrery's builders make the "
            "whole graph on one; leave that option out"
        )


def hand_over(
    graph: Mapping[str, Any],
    places: Mapping[str, float],
    recorder: Mapping[str, str],
    guest: bool,
) -> dict[str, Any]:
    """Returns SST's components by name."""
    sst = sst_module()
    tick = graph["program_options"]["timebase"]
    sst.setProgramOption("timebase", tick)
    for name, params in graph["shared_params"].items():
        if params:
            sst.addSharedParams(name, params)

    components = {}
    for described in graph["components"]:
        component = components[described["name"]] = sst.Component(
            described["name"], described["type"]
        )
        component.addParams(described["params"])
        for name in described["params_shared_sets"]:
            component.addSharedParamSet(name)
    for link in graph["links"]:
        ends = (link["left"], link["right"])
        wire = sst.Link(link["name"])
        wire.connect(*((components[end["component"]], end["port"], end["latency"]) for end in ends))
        if guest and link["left"]["latency"] == tick:
            wire.setNoCut()

    latency = max(LONG_LATENCY, tick, key=sst.UnitAlgebra)
    writer = sst.Component("orrery.recorder", "orrery.recorder")
    writer.addParams({**recorder, "guest": "on"} if guest else dict(recorder))
    for number, component in enumerate(components.values()):
        sst.Link(f"orrery.recorder{number}").connect(
            (writer, f"component{number}", latency), (component, "recorder", latency)
        )

    if partitions() > 1 and not guest:
        _refuse_uncut_checkpoints(max(places.values()))
        sst.setProgramOption("partitioner", "sst.self")
        writer.setRank(0, 0)
        for name, component in components.items():
            component.setRank(*divmod(int(places[name] * partitions()), sst.getThreadCount()))
    return components


def _refuse_uncut_checkpoints(last_place: float) -> None:
    sst = sst_module()
    first_across = sst.getThreadCount() if sst.getMPIRankCount() > 1 else 1
    periods = map(sst.getProgramOptions().get, ("checkpoint-sim-period", "checkpoint-wall-period"))
    if int(last_place * partitions()) < first_across and any(periods):
        raise InputError(
            "this system is too small to divide, and SST hangs in a checkpoint when no link is "
            "cut; take checkpoints in a serial run"
        )
