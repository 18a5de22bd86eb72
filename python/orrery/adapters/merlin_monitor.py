# SPDX-License-Identifier: BSD-3-Clause
"""The Gen-Z monitor on a network of Merlin's hr_routers, of any topology."""

import argparse
from collections.abc import Mapping
from typing import Any

from orrery import native
from orrery.adapters.merlin_translation import in_bytes
from orrery.errors import InputError
from orrery.genz_monitor.monitor import HEADLINE, PARAMETERS
from orrery.options import Options, no_effect
from orrery.sst_graph import sst_module
from orrery.system import System

_SAMPLING = {"sample_one_in": 100, "sampling": "random", "trace": False}
_SETTINGS = ("out", "seed", *_SAMPLING, *PARAMETERS["genz_logs"])
# No router has this port, so it never opens the link that ties its probe to its thread.
_SPARE_PORT = "port65535"
# No timed event takes these links. This is long enough to leave SST's lookahead as it was.
_LATENCY = "1ms"


def watch(network: Any, options: argparse.Namespace | None = None, **settings: Any) -> None:
    """Monitor a Merlin ``System`` or ``Topology`` that is yet to be built.

    ``settings`` are ``out``, ``seed``, ``sample_one_in``, ``sampling``, ``trace``, and the
    parameters of ``orrery.genz_logs``. Those of the same names in ``options`` serve as defaults.
    """
    base = sst_module("sst.merlin.base")
    system = network if isinstance(network, base.System) else None
    topology = system.topology if system else network
    if not isinstance(topology, base.Topology):
        raise InputError("watch takes a Merlin Topology, or a System after its setTopology")
    if "build" in vars(topology):
        raise InputError("this network is watched already; call watch once")
    if _is_built(topology):
        raise InputError("this network is built already; call watch before build")
    chosen = _with_settings(options, settings)
    build = topology.build

    def build_and_attach(endpoint: Any) -> None:
        routers, ports = {}, {}
        template = topology.router
        instance = template.instanceRouter

        def instance_and_note(name: str, radix: int, number: int) -> Any:
            routers[number], ports[number] = instance(name, radix, number), int(radix)
            return routers[number]

        # Merlin's classes refuse attributes that they did not declare.
        vars(template)["instanceRouter"] = instance_and_note
        build(endpoint)
        del vars(template)["instanceRouter"]
        facts = {"flit_size": in_bytes(template.flit_size), "groups": _groups(topology, routers)}
        names, placement = _jobs(system) if system else ({}, {})
        _attach(routers, ports, chosen, names, {**facts, **placement}, topology.network_name)

    vars(topology)["build"] = build_and_attach


def watch_routers(
    routers: Mapping[int, Any],
    ports: int,
    flit_size: str,
    options: argparse.Namespace | None = None,
    **settings: Any,
) -> None:
    """Monitor a network that was built some other way.

    ``routers`` has every hr_router by its id, and none has more than ``ports`` ports.
    """
    chosen = _with_settings(options, settings)
    _attach(routers, dict.fromkeys(routers, ports), chosen, {}, {"flit_size": in_bytes(flit_size)})


def _with_settings(
    options: argparse.Namespace | None, settings: Mapping[str, Any]
) -> argparse.Namespace:
    if unknown := sorted(set(settings) - set(_SETTINGS)):
        known = ", ".join(_SETTINGS)
        raise InputError(f"the monitor has no parameter '{unknown[0]}'; choose from {known}")
    chosen = Options(**{**_SAMPLING, **(vars(options) if options else {}), **settings})
    chosen.given = getattr(options, "given", chosen.given)
    if chosen.sample_one_in == 0:
        needs = "sample_one_in above 0"
        chosen.refuse(needs, "sampling", "trace")
        for name in ("sampling", "trace"):
            if getattr(chosen, name) != _SAMPLING[name]:
                raise no_effect(name, needs)
    return chosen


def _is_built(topology: Any) -> bool:
    name = ".".join(filter(None, (topology.network_name, topology.getRouterNameForId(0))))
    return sst_module("sst").findComponentByName(name) is not None


def _groups(topology: Any, routers: Mapping[int, Any]) -> list[int]:
    """The group of each router of a Dragonfly, whose global links may be slower than local ones."""
    numbers = range(max(routers, default=0) + 1)
    if hasattr(type(topology), "group_of"):
        return [topology.group_of(number) for number in numbers]
    if isinstance(topology, sst_module("sst.merlin.topology").topoDragonFly):
        return [number // int(topology.routers_per_group) for number in numbers]
    return []


def _jobs(system: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The jobs' names for the server, and each node's rank and job for the collector."""
    nodes = system._endpoints
    empty = sst_module("sst.merlin.base").EmptyJob
    jobs = [job for job in dict.fromkeys(nodes) if job and not isinstance(job, empty)]
    jobs.sort(key=lambda job: job.job_id)
    if not jobs:
        return {}, {}
    ranks, contexts = [0] * len(nodes), [0] * len(nodes)
    first, starts = 0, []
    for context, job in enumerate(jobs):
        starts.append({"name": f"job {job.job_id}", "first_rank": first, "first_context": context})
        for node, rank in job._nid_map.items():
            ranks[node], contexts[node] = first + rank, context
        first += len(job._nid_map)
    sites = [f"any send of job {job.job_id} ({job.getName()})" for job in jobs]
    return {"sites": sites, "jobs": starts}, {"ranks": ranks, "contexts": contexts}


def _attach(
    routers: Mapping[int, Any],
    ports: Mapping[int, int],
    options: argparse.Namespace,
    names: Mapping[str, object],
    facts: Mapping[str, object],
    network_name: str = "",
) -> None:
    sst = sst_module("sst")
    if not (native.LIBRARY_DIR / "liborrery_merlin.so").exists():
        raise InputError("this Orrery was built without Merlin; install it, and build again")
    if not routers:
        raise InputError("the network has no routers to watch")
    for router in routers.values():
        if router.getType() != "merlin.hr_router":
            raise InputError(
                f"{router.getFullName()} is a {router.getType()}, but the monitor can watch only "
                "a merlin.hr_router"
            )

    # The collector runs these two itself. The system only describes them for the run directory.
    system = System(options)
    logs = {name: getattr(options, name, None) for name in PARAMETERS["genz_logs"]}
    models = [
        system.add("genz_logs", "genz_logs", logs),
        system.add("genz_server", "genz_server", {"sites": ["any send"], **names}),
    ]
    system.headline += [f"The monitor on {len(routers)} of Merlin's routers", HEADLINE]

    prefix = ".".join(filter(None, (network_name, "orrery")))
    sampling = {"seed": system.seed, **{name: getattr(options, name) for name in _SAMPLING}}
    probes = [
        _add_probe(f"{prefix}.probe{number}", router, ports[number], {"router": number, **sampling})
        for number, router in routers.items()
    ]
    collector = sst.Component(f"{prefix}.collector", "orrery_merlin.collector")
    for params in (*(model.params for model in models), facts, system.recorder_params()):
        collector.addParams(native.as_text(params))
    for index, probe in enumerate(probes):
        sst.Link(f"{prefix}.notes{index}", _LATENCY).connect(
            (probe, "collector"), (collector, f"probe{index}")
        )


def _add_probe(name: str, router: Any, ports: int, params: Mapping[str, object]) -> Any:
    sst = sst_module("sst")
    probe = sst.Component(name, "orrery_merlin.probe")
    probe.addParams(native.as_text(params))
    tie = sst.Link(f"{name}.tie", _LATENCY)
    tie.connect((probe, "router"), (router, _SPARE_PORT))
    tie.setNoCut()
    for port in range(ports):
        router.addPortModule(
            f"port{port}", "orrery_merlin.tap", {"probe": probe.getFullName(), "port": port}
        )
    return probe
