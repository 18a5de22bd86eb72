# SPDX-License-Identifier: BSD-3-Clause
"""Changes a system's graph as the cure of a finding would."""

import copy
import json
from collections.abc import Callable, Iterator
from typing import Any

from orrery import native, params, units
from orrery.dragonfly.network import TRAFFIC

Graph = dict[str, Any]
#: It gets a parameter's name and value, and returns the new value, or None to leave it.
Change = Callable[[str, float], float | None]

_NETWORK = ("network", "partition", "group", "router")
_GPU_LINKS = {"nvlink": ("gpu_nvlink",), "pcie": ("gpu_pcie_link", "gpu_socket_link")}
_GPU_WIRES = (*_GPU_LINKS["nvlink"], *_GPU_LINKS["pcie"])
_GPU_SWITCHES = ("gpu_nvswitch", "gpu_pcie_switch", "gpu_root_complex")
#: These latencies of the MPI library pass while a message is under way.
_OF_MPI = ("fetch_latency", "copy_latency")
_LARGEST_BUFFER = 256 << 20


def cured(graph: Graph, kind: str, job: str) -> Graph:
    """Return the graph with the cure of any kind of finding but latency and bandwidth."""
    graph = copy.deepcopy(graph)
    if kind == "link":
        for own in _params(graph, _NETWORK):
            own["mend_slow_links"] = "on"
    elif kind == "interference":
        _edit_jobs(graph, lambda own: own if own["name"] == job else _idle(own))
        for component in _of(graph, _NETWORK):
            shared = (graph["shared_params"][name] for name in component["params_shared_sets"])
            for given in (*shared, component["params"]):
                for name in TRAFFIC:
                    given.pop(name, None)
            component["params"]["traffic"] = "none"
    else:
        _edit_jobs(graph, lambda own: {**own, "cure": kind} if own["name"] == job else own)
    return graph


def with_bandwidth(graph: Graph, factor: float, link: str | None = None) -> Graph:
    """Multiply the bandwidth of all links, or of one kind. Faster links get larger buffers too."""

    def of_network(name: str, value: float) -> float | None:
        kind, _, figure = name.rpartition("_")
        kind = "host" if kind.startswith("nic") else kind
        if figure == "buffer" and kind in ("", link or kind):
            return min(value * max(factor, 1), _LARGEST_BUFFER)
        if name == "load":  # Synthetic traffic keeps its rate, which is a share of the NIC's.
            return value / factor if has_traffic and link in (None, "host") else None
        is_rate = figure == "bandwidth" or name == "nic_message_rate"
        return value * factor if is_rate and kind == (link or kind) else None

    graph = copy.deepcopy(graph)
    has_traffic = any(
        _all_params(graph, one).get("traffic") != "none" for one in _of(graph, _NETWORK)
    )
    _change(graph, _NETWORK, of_network)
    wires = _GPU_LINKS.get(link, ()) if link else _GPU_WIRES
    _change(graph, wires, lambda name, value: value * factor if name == "bandwidth" else None)
    return graph


def with_latency(graph: Graph, factor: float) -> Graph:
    """Multiply all that a message waits for on an idle way. A wire keeps at least a cycle."""
    graph = copy.deepcopy(graph)
    tick = _seconds(graph["program_options"]["timebase"])
    usual_cycle = str(params.declared("network")["cycle"]["default"])
    cycles = [
        _seconds(_all_params(graph, one).get("cycle", usual_cycle)) for one in _of(graph, _NETWORK)
    ]
    cycle = max(cycles, default=tick)

    def of_network(name: str, value: float) -> float | None:
        least = 0 if name == "router_latency" else cycle
        return max(value * factor, least) if name.endswith("_latency") else None

    def of_mpi(name: str, value: float) -> float | None:
        return value * factor if name in _OF_MPI else None

    def of_job(job: dict[str, Any]) -> dict[str, Any]:
        libraries = dict(job.get("libraries", {}))
        for name in libraries.keys() & _OF_MPI:
            libraries[name] = f"{_seconds(libraries[name]) * factor!r}s"
        return {**job, "libraries": libraries}

    _change(graph, _NETWORK, of_network)
    _change(graph, ("node",), of_mpi)
    _edit_jobs(graph, of_job)
    _change(
        graph,
        (*_GPU_WIRES, *_GPU_SWITCHES),
        lambda name, value: value * factor if name == "latency" else None,
    )
    for own in _params(graph, _NETWORK) if factor < 1 else ():
        own["window"] = "1"
    nodes = {component["name"] for component in _of(graph, ("node", "io_nodes"))}
    for link in graph["links"]:
        ends = link["left"], link["right"]
        is_bus = any(end["component"] in nodes and end["port"].startswith("nic") for end in ends)
        for end in ends:
            if is_bus:
                end["latency"] = f"{max(_seconds(end['latency']) * factor, tick)!r}s"
            elif factor < 1 and end["port"].startswith("peer"):
                end["latency"] = f"{cycle!r}s"
    return graph


def jobs_of(graph: Graph) -> list[dict[str, Any]]:
    return [job for batch in _of(graph, ("batch",)) for job in json.loads(batch["params"]["jobs"])]


def _edit_jobs(graph: Graph, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    for batch in _of(graph, ("batch",)):
        batch["params"]["jobs"] = native.encode(list(map(edit, jobs_of(graph))))


def _idle(job: dict[str, Any]) -> dict[str, Any]:
    """Return a job that ends at once, and keeps the numbers of the other jobs as they are."""
    return {
        "name": job["name"],
        "nodes": job["nodes"],
        "programs": ["end"],
        "libraries": {"buffers": "host"},
    }


def _seconds(text: str) -> float:
    return units.quantity(text, "s") or 0


def _of(graph: Graph, elements: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    return (one for one in graph["components"] if one["type"].removeprefix("orrery.") in elements)


def _params(graph: Graph, elements: tuple[str, ...]) -> Iterator[dict[str, str]]:
    """Each component's own parameters, which count before its shared ones."""
    return (component["params"] for component in _of(graph, elements))


def _all_params(graph: Graph, component: dict[str, Any]) -> dict[str, str]:
    shared = (graph["shared_params"][name] for name in component["params_shared_sets"])
    return {name: text for given in (*shared, component["params"]) for name, text in given.items()}


def _within_range(declared: params.Param, value: float) -> float:
    for bound, choose in (("min", max), ("max", min)):
        if declared[bound]:
            value = choose(value, float(params.value_of(declared, declared[bound])))
    return value


def _change(graph: Graph, elements: tuple[str, ...], change: Change) -> None:
    for component in _of(graph, elements):
        given = _all_params(graph, component)
        for name, declared in params.declared(component["type"].removeprefix("orrery.")).items():
            text = given.get(name) or declared["default"]
            if not text or declared["kind"] not in ("quantity", "number"):
                continue
            if (value := change(name, float(params.value_of(declared, text)))) is not None:
                component["params"][name] = f"{_within_range(declared, value)!r}{declared['unit']}"
