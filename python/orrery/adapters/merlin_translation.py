# SPDX-License-Identifier: BSD-3-Clause
"""The attributes of Merlin's ``topoDragonFly`` and ``hr_router``, as parameters of our network.

An attribute that is not set has Merlin's default. Only for scripts that ``sst`` is running.
"""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from orrery import native
from orrery.errors import InputError
from orrery.network.shapes import topology_of
from orrery.options import no_effect
from orrery.sst_graph import sst_module

SHAPE = ("hosts_per_router", "routers_per_group", "num_groups", "intergroup_links")
_WIRING = ("intragroup_links", "global_routes", "global_link_map", "failed_links")
ATTRIBUTES = (
    *SHAPE,
    *_WIRING,
    "config_failed_links",
    "algorithm",
    "adaptive_threshold",
    "link_latency",
    "host_link_latency",
)

_ROUTINGS = {"minimal": "min", "valiant": "valiant", "ugal": "ugal-l", "adaptive-local": "ugal-l"}
_ARBITRATIONS = {
    "merlin.xbar_arb_lru": "round-robin",
    "merlin.xbar_arb_rr": "round-robin",
    "merlin.xbar_arb_age": "oldest",
}
#: Merlin requires output_buf_size of every study, but our routers buffer at their inputs.
_ROUTER_ATTRIBUTES = (
    "link_bw xbar_bw flit_size input_latency output_latency input_buf_size output_buf_size num_vns "
    "xbar_arb"
)
_MERLINS_VNS = 2
_MERLINS_ADAPTIVE_THRESHOLD = 2.0
_MOST_FLITS = 65535
_UGAL_THRESHOLD = 32
_USUAL_BUFFER = "16KiB"


def amount(quantity: object) -> float:
    """In bytes, seconds, or bytes a second."""
    parsed = sst_module().UnitAlgebra(str(quantity))
    return float(parsed.getFloatValue()) / (8 if any(map(parsed.hasUnits, ("b", "b/s"))) else 1)


def in_bytes(size: object) -> object:
    """Merlin also takes a size in bits, which Orrery's own parameters refuse as ambiguous."""
    return f"{amount(size):.12g}B" if str(size).endswith("b") else size


def our_default(name: str) -> str:
    return str(native.declared_params("network")[name]["default"])


def _is_on(flag: object) -> bool:
    return str(flag).lower() in ("1", "true", "t", "yes", "y", "on")


def _words(value: object) -> list[str]:
    """The items of a Python list, or of SST's text for one."""
    return re.findall(r"[^\s,\[\]'\"]+", str(value))


class _GlobalLinks:
    """Which routers a global link joins. Every group deals its ports to its routers alike."""

    def __init__(self, topology: Any, size: int, groups: int, parallel: int) -> None:
        self._size, self._groups = size, groups
        if (mode := topology.global_routes or "absolute") not in ("absolute", "relative"):
            raise InputError(f"global_routes is '{mode}', but must be absolute or relative")
        self._is_relative = mode == "relative"
        ports = (groups - 1) * parallel
        each, more = divmod(ports, size)
        self._owners = [router for router in range(size) for _ in range(each + (router < more))]
        if topology.global_link_map is not None:
            places = [str(port) for port in _words(topology.global_link_map)]
            per_router = each + (more > 0)
            used = sorted(port for port in places if port != "-1")
            if len(places) != size * per_router or used != sorted(map(str, range(ports))):
                raise InputError(
                    f"global_link_map must have {size * per_router} entries: each number from 0 "
                    f"to {ports - 1} once, and -1 for the rest"
                )
            self._owners = [places.index(str(port)) // per_router for port in range(ports)]

    def between(self, one: int, other: int, lap: int) -> str:
        return f"{self._router(one, other, lap)}-{self._router(other, one, lap)}"

    def _router(self, group: int, far: int, lap: int) -> int:
        offset = (far - group - 1) % self._groups if self._is_relative else far - (far > group)
        return group * self._size + self._owners[lap * (self._groups - 1) + offset]


def wiring(topology: Any, ours: Mapping[str, object]) -> dict[str, object]:
    """Merlin's own links and failures, unless ``ours`` has a shape. Its failures add to ours."""
    shape = [getattr(topology, name) for name in SHAPE]
    if {"shape", "routers"} & ours.keys() or not any(shape):
        for name in _WIRING[1:]:
            if getattr(topology, name) not in (None, "absolute"):
                raise no_effect(name, f"a topology that is given by {', '.join(SHAPE)}")
        return {}
    for name, value in zip(SHAPE, shape, strict=True):
        if not str(value).isdigit() or int(value) < 1:
            raise InputError(f"the topology's {name} is {value}, but must be at least 1")
    hosts, size, groups, parallel = map(int, shape)
    global_links = _GlobalLinks(topology, size, groups, parallel)
    links = []
    for low in range(groups):
        local = itertools.combinations(range(low * size, (low + 1) * size), 2)
        links += [f"{a}-{b}" for a, b in local] * int(topology.intragroup_links or 1)
        for high, lap in itertools.product(range(low + 1, groups), range(parallel)):
            links.append(global_links.between(low, high, lap))
    failed = [global_links.between(*link) for link in _failed_links(topology, groups, parallel)]
    return {
        "routers": " ".join(f"{router // size}:{hosts}" for router in range(groups * size)),
        "links": " ".join(links),
        "failed_links": " ".join([*failed, str(ours.get("failed_links") or "")]).strip() or None,
    }


def _failed_links(topology: Any, groups: int, parallel: int) -> list[tuple[int, int, int]]:
    switch = topology.config_failed_links
    if topology.failed_links is None or (switch is not None and not _is_on(switch)):
        return []
    failed = set()
    for word in _words(topology.failed_links):
        parts = re.fullmatch(r"(\d+):(\d+):(\d+)", word)
        one, other, lap = map(int, parts.groups()) if parts else (0, 0, 0)
        if one == other or max(one, other) >= groups or lap >= parallel:
            raise InputError(
                f"failed_links has '{word}', but takes GROUP:GROUP:LINK, with two groups below "
                f"{groups} and a link below {parallel}"
            )
        failed.add((min(one, other), max(one, other), lap))
    return sorted(failed)


def routing(topology: Any, ours: Mapping[str, object]) -> dict[str, object]:
    """``ours`` holds the buffer and the flit size, and any routing that replaces Merlin's."""
    names = {"replaced"} if ours.get("routing") else set(_words(topology.algorithm or "minimal"))
    factor = topology.adaptive_threshold
    factor = _MERLINS_ADAPTIVE_THRESHOLD if factor is None else _positive_number(factor)
    if factor != _MERLINS_ADAPTIVE_THRESHOLD and names != {"adaptive-local"}:
        raise no_effect("adaptive_threshold", "the algorithm adaptive-local, as in Merlin")
    if ours.get("routing") or (topology_of(ours) != "dragonfly" and not topology.algorithm):
        return {}
    if len(names) != 1:
        raise InputError(
            f"the topology's algorithm is {topology.algorithm}, but Orrery routes all VNs alike; "
            "give one algorithm"
        )
    if (name := names.pop()) not in _ROUTINGS:
        raise InputError(
            f"the topology's algorithm is '{name}', which Orrery lacks; choose from "
            f"{', '.join(_ROUTINGS)}, or give one of ours, as in Dragonfly(routing='par')"
        )
    if name == "ugal" and ours.get("threshold") is None:
        # Our default follows the size of packets, which only the study's endpoints know.
        return {"routing": _ROUTINGS[name], "threshold": _UGAL_THRESHOLD}
    if name != "adaptive-local":
        return {"routing": _ROUTINGS[name]}
    # Merlin detours if the Valiant port has `factor` times the free credits of the minimal one.
    # With buffers of B flits, that is: minimal queue > Valiant queue / factor + B (1 - 1 / factor).
    buffer = ours.get("buffer") or _USUAL_BUFFER
    flits = amount(buffer) // amount(ours.get("flit_size") or our_default("flit_size"))
    return {
        "routing": _ROUTINGS[name],
        "buffer": buffer,
        "weigh_by_hops": False,
        "bias": 1 / factor,
        "threshold": flits * (1 - 1 / factor),
    }


def _positive_number(threshold: object) -> float:
    if not re.fullmatch(r"\d*\.?\d+", str(threshold)) or float(str(threshold)) == 0:
        raise InputError(f"adaptive_threshold is '{threshold}', but must be a number above 0")
    return float(str(threshold))


def _refuse_unmodelled(router: Any) -> None:
    for name, value in router._getGroupParams("params").items():
        attribute = name.rpartition(".")[2]
        if attribute not in _ROUTER_ATTRIBUTES.split() and str(value).lower() not in ("0", "false"):
            raise InputError(
                f"the router's {attribute} is set, but Orrery's routers do not model it; they "
                f"take {', '.join(_ROUTER_ATTRIBUTES.split())}"
            )
    if router.xbar_arb and router.xbar_arb not in _ARBITRATIONS:
        raise InputError(
            f"the router's xbar_arb is '{router.xbar_arb}', which Orrery lacks; choose from "
            + ", ".join(_ARBITRATIONS)
        )


def hardware(topology: Any) -> dict[str, object]:
    """The same delays as in Merlin, whose routers add their own latencies to their links."""
    router = topology.router
    _refuse_unmodelled(router)
    params: dict[str, object] = {
        "packet_size": "2KiB",
        "flit_size": in_bytes(router.flit_size),
        "class_shares": ",".join("1" * int(router.num_vns or _MERLINS_VNS)),
        "arbitration": _ARBITRATIONS[router.xbar_arb or "merlin.xbar_arb_lru"],
    }
    if router.input_buf_size:
        size = amount(router.input_buf_size)
        flit = amount(router.flit_size or our_default("flit_size"))
        params["buffer"] = in_bytes(router.input_buf_size)
        params["packet_size"] = f"{min(size // flit, _MOST_FLITS) * flit:.0f}B"
    ports = sum(amount(time or "0s") for time in (router.input_latency, router.output_latency))
    if ports:
        params["nic_latency"] = f"{ports:.12g}s"
    if topology.link_latency:
        between_routers = f"{amount(topology.link_latency) + ports:.12g}s"
        params.update(local_latency=between_routers, global_latency=between_routers)
    params["host_latency"] = topology.host_link_latency or topology.link_latency
    for kind in ("host", "local", "global"):
        params[f"{kind}_bandwidth"] = router.link_bw
    if router.link_bw and router.xbar_bw and router.flit_size:
        link, crossbar = amount(router.link_bw), amount(router.xbar_bw)
        params["speedup"] = crossbar / link
        # A head flit takes one clock of the crossbar, and one of the output port.
        params["router_latency"] = f"{amount(router.flit_size) * (1 / crossbar + 1 / link):.12g}s"
    return params


def warnings(topology: Any) -> list[str]:
    """Where the study, as it is written, would do something else under Merlin."""
    found = []
    if topology.failed_links and topology.config_failed_links is None:
        found.append("The failed_links are down. Merlin would also need config_failed_links.")
    if topology.router._enabled_stats or topology._enabled_stats:
        found.append(
            "The statistics that are enabled on Merlin's router or topology are not collected. "
            "The run directory has a table of the links."
        )
    return found
