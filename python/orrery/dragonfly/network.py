# SPDX-License-Identifier: BSD-3-Clause
"""Adds a network to a system. It is a Dragonfly, unless it is given another ``topology``."""

import importlib
import math
import re
from collections.abc import Mapping
from typing import Any

from orrery import native
from orrery.cost import SYNTHETIC_PACKET_S, Cost
from orrery.errors import InputError
from orrery.options import Options, no_effect
from orrery.processes import usable_cores
from orrery.system import Component, Port, System, under_sst

ELEMENTS = ("group", "router", "network", "partition")
# With no link between components to bound it, a window only has to keep progress visible.
_LONE_WINDOW = 100
_MOST_CYCLES = 10**14

#: These are the parameters of synthetic traffic.
TRAFFIC = ("traffic", "traffic_matrix", "load", "message_size", "cycles", "warmup", "background")

_UNKNOWN = "too short to tell"
_SHARE = "  Worst flow gets   {sustained_share:%}"
_LATENCY = "  Latency           {latency_mean_ns}"
HEADLINE = "\n".join(
    (
        "  Offered load      {offered_load}",
        "{if long_enough}  Accepted load     {accepted_load} ± {accepted_load_margin}",
        "{unless long_enough}  Accepted load     " + _UNKNOWN,
        "{if saturated}" + _SHARE + " ± {sustained_share_margin:%} of what it offers",
        "{if saturated}  Latency           grows without bound, since the network is saturated",
        "{unless saturated}{if converged}" + _SHARE + " of what it offers",
        "{unless saturated}{if converged}" + _LATENCY + " ± {latency_mean_ns_margin} ns mean, "
        "{latency_p99_ns} ns at the 99th percentile",
        "{unless saturated}{unless converged}  Worst flow gets   " + _UNKNOWN,
        "{unless saturated}{unless converged}{if long_enough}"
        + _LATENCY
        + " ns mean so far, but not converged",
        "{unless long_enough}  Latency           " + _UNKNOWN,
        "{if long_enough}  Routed minimally  {minimal_share:%}, {hops_mean} hops on average",
        "{if long_enough}  Link use          LINK_USE",
        "  Packets           {packets_delivered} delivered",
        "  Cycles            {cycles_measured} measured, after {cycles_warmup} of warm-up",
    )
)


class Network:
    """A network with the parameters of ``orrery.network``.

    ``hosting`` is what one component holds: "group", "router", "network", or "partition", which
    is all the groups of one thread or rank. "auto" takes the fastest that the run allows. It
    changes no result.

    Once a node is linked, there is synthetic traffic only if a parameter of that traffic was given.
    """

    def __init__(
        self, system: System, name: str = "dragonfly", hosting: str = "auto", **params: Any
    ) -> None:
        # Ranks may each have a machine, and so a memory, of their own.
        ranks = importlib.import_module("sst").getMPIRankCount() if under_sst() else 1
        # SST's partitioner places a guest's components, and needs small ones to balance the load.
        usual = "group" if system.guest and system.partitions > 1 else "partition"
        cut = {
            "hosting": hosting,
            "usual_hosting": usual,
            "partitions": system.partitions,
            "processes": ranks,
        }
        if params.get("seed") is None:
            params["seed"] = system.seed
        # Whether there is synthetic traffic that must converge is known only once nodes are linked.
        length = {"cycles": params.get("cycles") or _MOST_CYCLES}
        layout = native.call("network.layout", {**params, **cut, **length})
        for idle, needs in layout["idle"].items():
            if idle.startswith("random_"):  # The others may come from a preset.
                system.refuse(needs, **{idle: params[idle]})
        if isinstance(system.options, Options):
            refuse_idle(system.options, layout["idle"], params)
        if layout["sees_all_queues"] and system.partitions > 1:
            raise InputError(
                f"routing {params['routing']} reads every queue at once, so it cannot run on "
                "threads or ranks; run it serially, or use ugal-l"
            )
        self._system = system
        self._params = params
        self.groups: int = layout["groups"]
        #: It names the topology, as in "Fat tree".
        self.title: str = layout["title"]
        self.has_flows: bool = layout["has_flows"]
        parts = len(layout["components"])
        #: This many processes share the simulation, and this many cores work on it.
        self.processes = min(ranks, parts)
        self.cores = min(system.partitions, parts, ranks * usable_cores())
        #: These are the bytes that the idle network takes to simulate.
        self.memory: float = layout["memory"]
        self.packet_bytes: float = layout["packet_size"]
        self.host_bandwidth: float = layout["host_bandwidth"]
        self._cycle_s: float = layout["cycle_s"]
        self.routing: str = layout["routing"]
        self.has_outages = any(params.get(name) for name in ("outages", "link_mtbf", "router_mtbf"))
        self._link_kinds: list[str] = layout["link_kinds"]
        #: The window divides this many cycles, unless it is 0.
        self._period: int = params.get("window") or layout["window"]
        self._nic_latency: int = layout["nic_latency"]
        window = {} if self.has_flows else {"window": self._period or _LONE_WINDOW}
        self._shared = system.share(name, {**params, "seed": None, **window})
        system.note_part("network", {**params, "routing": self.routing, "shape": layout["shape"]})
        self._linked: set[int] = set()
        self._hosts: dict[int, Component] = {}
        self.components = self._add_components(name, layout)
        system.foresee(self._synthetic_cost)

    def _add_components(self, name: str, layout: dict[str, Any]) -> list[Component]:
        element = layout["hosting"]
        cut = {"partitions": len(layout["components"])} if element == "partition" else {}
        components: list[Component] = []
        for index, part in enumerate(layout["components"]):
            whole = element == "network"
            component = self._system.add(
                name if whole else f"{name}.{element}{index}",
                element,
                {"seed": self._params["seed"], **({} if whole else {"index": index, **cut})},
                shared=self._shared,
                place=part["group"] / self.groups,
            )
            components.append(component)
            self._hosts.update(dict.fromkeys(part["nodes"], component))
            for peer, cycles in zip(part["peers"], part["latencies"], strict=True):
                if peer < index:
                    self._system.link(
                        (components[peer], f"peer{index}"),
                        (component, f"peer{peer}"),
                        f"{cycles * round(layout['cycle_s'] * 1e18)}as",
                    )
        return components

    def _synthetic_cost(self) -> Cost:
        """Traffic that finds its own length has a limit of its own, and shows its own progress."""
        if not (self._is_synthetic() and self._params.get("cycles")):
            return Cost(memory=self.memory)
        sources = len(self._hosts) - len(self._linked)
        seconds = float(self._params["cycles"]) * self._cycle_s
        rate = float(self._setting("load")) * self.host_bandwidth / self.packet_bytes
        return Cost(sources * seconds * rate * SYNTHETIC_PACKET_S / self.cores, self.memory)

    def expect(self, component: str, sends: float) -> None:
        """Show progress by what that component sends; see its parameter ``expected_sends``."""
        if not self._is_synthetic():
            self._system.components[component].params["expected_sends"] = f"{min(sends, 1e18):.0f}"

    def count_outages_from(self, seconds: float) -> None:
        """The jobs start then, so that is time 0 for the outages."""
        self._system.shared_params[self._shared]["outage_origin"] = f"{seconds!r}s"

    def outage_lines(self) -> list[str]:
        lost = (
            "{flows_cut} time(s) a flow was cut"
            if self.has_flows
            else "{packets_lost} packet(s) lost"
        )
        return [
            f"  Network outages   {{network_outages}} began; {lost}, and {{messages_failed}} "
            "message(s) given up"
        ] * self.has_outages

    def host_of(self, node: int) -> Component:
        return self._hosts[node]

    @property
    def nodes(self) -> list[int]:
        """The nodes whose router works."""
        return sorted(self._hosts)

    def node_port(self, node: int) -> Port:
        """The port through which a component drives a node's NIC, in place of synthetic traffic."""
        if node not in self._hosts:
            raise InputError(f"node {node} is not one of the network's {len(self._hosts)} nodes")
        if not self._linked:
            self._make_room_for_nodes()
        self._linked.add(node)
        if len(self._linked) == len(self._hosts) and self._is_synthetic():
            raise no_effect("synthetic traffic", "a node that is not linked to a job")
        return self._hosts[node], f"node{node}"

    def observe(self, params: Mapping[str, object]) -> list[Port]:
        """Set the parameters of sampling and marking. Returns each component's port ``monitor``."""
        self._system.shared_params[self._shared].update(native.as_text(params))
        return [(component, "monitor") for component in self.components]

    @property
    def traffic_classes(self) -> int:
        return len(re.findall(r"\d+", self._setting("class_shares")))

    def _make_room_for_nodes(self) -> None:
        """Keep synthetic traffic as the nodes' background if it was asked for, and else drop it.

        The network may run no further ahead of its nodes than a NIC's latency.
        """
        shared = self._system.shared_params[self._shared]
        if not (self.has_flows or 0 < self._period <= self._nic_latency):
            shared["window"] = str(math.gcd(self._period, self._nic_latency))
        if not self._is_synthetic():
            return
        declared = native.declared_params("network")
        typed = getattr(self._system.options, "given", ())

        def is_asked_for(name: str) -> bool:
            option = native.as_text({name: getattr(self._system.options, name, None)}).get(name)
            is_default = shared[name] == option == declared[name]["default"]
            return name in typed or not is_default

        if any(is_asked_for(name) for name in TRAFFIC if name in shared):
            shared.setdefault("background", "on")
        else:
            shared["traffic"] = "none"

    def _setting(self, name: str) -> str:
        shared = self._system.shared_params[self._shared]
        return shared.get(name) or str(native.declared_params("network")[name]["default"])

    def _is_synthetic(self) -> bool:
        return self._setting("traffic").lower() != "none"

    def headline(self) -> list[str]:
        """Returns what a run should print of the network. Ask for it once the nodes are linked."""
        machine = self._system.machine
        ends = "NICs" if machine and int(machine.value("node", "nics")) > 1 else "nodes"
        title = f"{self.title} of {{nodes}} {ends} and {{routers}} routers"
        title += f" in {self.groups} groups" * self.title.startswith("Dragonfly")
        title += f": {self.routing} routing"
        if not self._is_synthetic():
            return [title, *self.outage_lines()]
        uses = ", ".join(f"{{{kind}_link_use:%}} {kind}" for kind in self._link_kinds or ["host"])
        return [
            f"{title}, {self._setting('traffic')} traffic",
            HEADLINE.replace("LINK_USE", uses),
            *self.outage_lines(),
        ]


def refuse_idle(options: Options, idle: Mapping[str, str], params: Mapping[str, object]) -> None:
    """Refuse a typed option among ``params`` that the topology leaves without effect.

    ``idle`` is the member of that name in the answer of a tool that has built the topology.
    """
    for name, needs in idle.items():
        if name in params:
            options.refuse(needs, name)
