# SPDX-License-Identifier: BSD-3-Clause
"""Adds the monitor to a network, and to the jobs that run on it."""

import argparse
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from orrery import native, units
from orrery.batch import Batch
from orrery.config import Parser
from orrery.dragonfly import Network
from orrery.errors import InputError
from orrery.options import Options
from orrery.system import System

#: These parameters are the profiler's. Each node has a profiler, and learns them from its NIC.
SAMPLING = ("sample_one_in", "sampling", "sample_only", "sample_cost")
#: The monitor's parameters, by the element that takes them.
PARAMETERS = {
    "network": (*SAMPLING, "marking_routers", "mark_one_in", "blame", "acknowledge"),
    "genz_logs": (
        "log_size",
        "drain_bandwidth",
        "clock_skew",
        "clock_drift",
        "tag_bits",
        "count_bits",
    ),
}
_NAMES = [name for names in PARAMETERS.values() for name in names]
# Each of these turns something on. To turn off what is off anyway is no mistake.
_SWITCHES = ("sample_one_in", "sample_cost", "blame", "acknowledge")
#: The monitor tracks nothing unless one of these is set.
_STARTERS = ("sample_one_in", "sample_only", "marking_routers")
#: These parameters change the predicted times, and the headline says what each pays for.
_COSTS = {"sample_cost": "logging the tracked calls", "acknowledge": "acknowledgements"}
_OFF = re.compile(r"off|no|false|[0.]+ *(\D?s)?", re.IGNORECASE)
# No result depends on this latency. It is long, so that the network's links set SST's lookahead.
_SERVER_LATENCY = "1us"

HEADLINE = """\
  Tracked paths     {paths_complete} complete, {paths_partial} partial
{if records_dropped}  Log records       {records_logged} written, {records_dropped} dropped"""


class HasBatch(Protocol):
    batch: Batch


class Monitor:
    """Logs in every switch and NIC, a profiler on every node, and the collection server.

    The monitor changes no predicted time, unless ``sample_cost`` or ``acknowledge`` asks for its
    cost. ``workload`` is a ``Workload`` or a ``Machine``. Without one, only ``marking_routers``
    start paths, unless ``own_profilers`` names a simulator whose nodes track messages themselves.
    """

    def __init__(
        self,
        system: System,
        network: Network,
        workload: HasBatch | None = None,
        *,
        own_profilers: str = "",
        **params: Any,
    ) -> None:
        if unknown := set(params) - set(_NAMES):
            known = ", ".join(_NAMES)
            raise InputError(f"the monitor has no parameter '{min(unknown)}'; choose from {known}")
        values = native.as_text(params)

        def leave_out(needs: str, *names: str) -> None:
            system.refuse(needs, **{name: values.pop(name) for name in _set_among(values, names)})

        self._costs: list[str] = []
        self._tracks = False
        #: Flows have no packets to follow. A config's defaults then lapse, and others are refused.
        self.is_on = not network.has_flows
        if not self.is_on:
            values.pop("blame", None)  # The flow model always keeps it.
            leave_out("packets for the monitor to follow: --network-model packet", *_NAMES)
            return
        if workload:
            jobs = workload.batch.jobs
            _require_chosen_rank(
                values.get("sample_only", ""), sum(job.trace.ranks for job in jobs)
            )
            if not any(job.uses_network for job in jobs):
                leave_out("a job on several nodes", *_NAMES)
            if all(job.fields.get("gpus") for job in jobs):  # The GPUs' NICs unwind no stack.
                leave_out("an MPI job", "sample_cost")
        elif not own_profilers:
            leave_out("a workload whose commands can be tracked", *SAMPLING)
        for needs, *idle in list(_without_effect(values)):
            leave_out(needs, *idle)
        if (
            _set_among(values, ["blame"])
            and (units.quantity(values.get("log_size", ""), "B") or 80) < 80
        ):
            raise InputError(
                f"log_size is '{values['log_size']}', but a record with blame takes 80B"
            )
        given = {
            element: {name: values[name] for name in names if name in values}
            for element, names in PARAMETERS.items()
        }
        self._costs = [_COSTS[name] for name in _set_among(values, _COSTS)]
        self._tracks = bool(own_profilers or _set_among(values, _STARTERS))
        jobs_named = [{"name": own_profilers}] if own_profilers else None
        shared = system.share("genz_logs", {**given["genz_logs"], "ship_at_end": system.guest})
        server = system.add("genz_server", "genz_server", {"jobs": jobs_named})
        for number, (host, port) in enumerate(network.observe(given["network"])):
            logs = system.add(f"{host.name}.logs", "genz_logs", shared=shared, place=host.place)
            system.link((host, port), (logs, "network"), system.timebase)
            system.link((logs, "server"), (server, f"logs{number}"), _SERVER_LATENCY)
        if workload:
            workload.batch.link("monitor", (server, "batch"))

    def headline(self) -> list[str]:
        if not self._tracks:
            return []
        cost = f"  The times include the monitor's own cost, for {' and '.join(self._costs)}."
        return [HEADLINE, cost] if self._costs else [HEADLINE]


def _set_among(values: Mapping[str, str], names: Iterable[str]) -> list[str]:
    """Those of the names that have a value, other than a switch that is off."""
    return [
        name
        for name in names
        if values.get(name) and not (name in _SWITCHES and _OFF.fullmatch(values[name]))
    ]


def _without_effect(values: Mapping[str, str]) -> Iterator[tuple[str, ...]]:
    """What is missing from a run with these values, followed by the parameters that need it."""
    on = _set_among(values, _NAMES)
    if "marking_routers" not in on:
        yield "marking_routers", "mark_one_in"
    if "sample_only" in on:
        yield "sample_only to be unset", "sample_one_in", "sampling"
    elif "sample_one_in" not in on:
        sampling = "sampling, by sample_one_in or sample_only"
        yield sampling, "blame", "acknowledge", "sample_cost", "sampling"
        if "marking_routers" not in on:
            yield f"{sampling}, or marking_routers", *PARAMETERS["genz_logs"]


def _require_chosen_rank(sample_only: str, ranks: int) -> None:
    if (chosen := re.match(r"(\d{1,18}):", sample_only)) and int(chosen[1]) >= ranks:
        raise InputError(f"sample_only is '{sample_only}', but the ranks are 0 to {ranks - 1}")


def add_options(parser: Parser, **defaults: object) -> None:
    """``defaults`` replace those of the elements."""
    for element, names in PARAMETERS.items():
        parser.add_parameters(element, names, "monitor", **defaults)


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Monitor`` that the options stand for.

    Options without effect are refused here too, since a config may then add no monitor at all.
    """
    params = {name: getattr(options, name) for name in _NAMES}
    if isinstance(options, Options):
        values = native.as_text(params)
        for needs, *names in _without_effect(values):
            options.refuse(needs, *_set_among(values, names))
    return params
