# SPDX-License-Identifier: BSD-3-Clause
"""The Dragonfly in place of a Merlin topology. Only for scripts that ``sst`` is running."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from orrery import dragonfly, genz_monitor, native
from orrery.adapters import merlin_translation as translation
from orrery.adapters.merlin_attributes import StrictAttributes
from orrery.adapters.merlin_translation import amount, in_bytes, our_default
from orrery.dragonfly.options import SECTIONS
from orrery.errors import InputError
from orrery.sst_graph import LONG_LATENCY, sst_module
from orrery.system import System

sst = sst_module("sst")
merlin = sst_module("sst.merlin.base")

HEADLINE = """\
 of {nodes} nodes and {routers} routers
  Run time          {runtime_s} s"""
_PACKETS = "  Packets           {packets_delivered} delivered, {latency_mean_ns} ns mean latency"
_PATHS = "  Routed minimally  {minimal_share:%}, {hops_mean} hops on average"
#: Merlin's attributes become these parameters, which flows do not have.
_OF_PACKETS = ("speedup", "arbitration", "threshold", "bias", "weigh_by_hops")


class Interface(StrictAttributes, merlin.NetworkInterface):  # type: ignore[misc, name-defined]
    """In place of ``LinkControl`` or ``ReorderLinkControl``, with the same attributes.

    ``link_bw`` must be the network's, and ``input_buf_size`` has no effect.
    """

    def __init__(self) -> None:
        super().__init__()
        self._declareParams("params", ["output_buf_size", "vn_remap"])
        self._declareClassVariables(["link_bw", "input_buf_size"])
        self._subscribeToPlatformParamSet("network_interface")

    def build(
        self,
        parent: Any,
        slot: str,
        index: int,
        job_id: int,
        job_size: int,
        logical_nid: int,
        use_nid_remap: bool = False,
        link: Any = None,
    ) -> Any:
        if not _Attachment.current:
            raise InputError("Orrery's Interface needs Orrery's Dragonfly as the topology")
        interface = _Attachment.current.attach(parent, slot, index, self.link_bw)
        interface.addParams(self._getGroupParams("params"))
        if self.output_buf_size:
            interface.addParam("output_buf_size", in_bytes(self.output_buf_size))
        if use_nid_remap:
            job = {"job_id": job_id, "job_size": job_size, "logical_nid": logical_nid}
            interface.addParams({**job, "use_nid_remap": "on"})
        self._applyStatisticsSettings(interface)
        if link is None:
            return interface, "rtr_port"
        interface.addLink(link, "rtr_port")
        return True


class _Attachment:
    """The node whose endpoint is being built. Merlin's jobs do not tell their interface."""

    current: "_Attachment | None" = None

    def __init__(self, node: int, hub: Any, params: Mapping[str, str]) -> None:
        self.node, self.hub, self.params = node, hub, params
        self.is_made = False

    def attach(self, parent: Any, slot: str, index: int, bandwidth: object) -> Any:
        if bandwidth and amount(bandwidth) != amount(self.params["link_bw"]):
            raise InputError(
                f"the interface's link_bw is '{bandwidth}', but the network's host links have "
                f"{self.params['link_bw']}; give Dragonfly(host_bandwidth='{bandwidth}')"
            )
        interface = parent.setSubComponent(slot, "orrery.simple_network", index)
        interface.addParams({**self.params, "node": self.node})
        sst.Link(f"orrery.untimed{self.node}", LONG_LATENCY).connect(
            (self.hub, f"node{self.node}"), (interface, "untimed_port")
        )
        self.is_made = True
        return interface


class Dragonfly(StrictAttributes, merlin.Topology):  # type: ignore[misc, name-defined]
    """In place of ``topoDragonFly``, whose attributes and ``router`` it translates.

    ``params`` are those of ``orrery.network``, and win over the attributes. ``monitor`` holds those
    of a ``genz_monitor.Monitor``. ``options`` come from a Config, if the script has one.
    """

    def __init__(
        self,
        options: argparse.Namespace | None = None,
        *,
        out: str | Path | None = None,
        monitor: Mapping[str, Any] | None = None,
        **params: object,
    ) -> None:
        super().__init__()
        self._declareClassVariables(translation.ATTRIBUTES)
        self._declareClassVariables(["_options", "_out", "_monitor", "_params"])
        self._subscribeToPlatformParamSet("topology")
        self._options = options or argparse.Namespace()
        self._options.seed = params.pop("seed", getattr(options, "seed", 1))
        self._out, self._monitor, self._params = out, monitor, params

    def getName(self) -> str:  # noqa: N802
        return "Orrery's Dragonfly"

    def getNumNodes(self) -> int:  # noqa: N802
        """The nodes whose router works, which jobs number from 0 without gaps."""
        names = f"routers links {SECTIONS['topology']} {SECTIONS['faults']}".split()
        given = {name: self._params[name] for name in names if name in self._params}
        params = native.as_text({**given, **translation.wiring(self, self._params)})
        return len(dragonfly.Network(System(self._options, guest=True), **params).nodes)

    def setShape(  # noqa: N802
        self,
        hosts_per_router: int,
        routers_per_group: int,
        intergroup_links: int,
        num_groups: int,
        intragroup_links: int = 1,
    ) -> None:
        self.hosts_per_router, self.routers_per_group = hosts_per_router, routers_per_group
        self.intergroup_links, self.intragroup_links = intergroup_links, intragroup_links
        self.num_groups = num_groups

    def setRoutingModeAbsolute(self) -> None:  # noqa: N802
        self.global_routes = "absolute"

    def setRoutingModeRelative(self) -> None:  # noqa: N802
        self.global_routes = "relative"

    def findRouterById(self, *_place: int) -> NoReturn:  # noqa: N802
        raise InputError("the study looks for an hr_router, but Orrery's Dragonfly has none")

    findRouterByLocation = findRouterById  # noqa: N815

    def _network_params(self) -> dict[str, Any]:
        given = {name: value for name, value in self._params.items() if value is not None}
        params = {"traffic": "none", **translation.hardware(self), **given}
        params = {**translation.routing(self, params), **params, **translation.wiring(self, given)}
        if str(given.get("network_model")).lower() == "flow":
            params |= dict.fromkeys(_OF_PACKETS - given.keys())
        return {name: value for name, value in params.items() if value is not None}

    def _build_impl(self, endpoint: Any) -> None:
        params = self._network_params()
        system = System(self._options, guest=True)
        if system.partitions == 1 and params.get("hosting", "auto") == "auto":
            params["hosting"] = "network"  # The fastest, where SST has nothing to divide.
        network = dragonfly.Network(system, **params)
        system.headline += [network.title + HEADLINE, *[_PACKETS] * (not network.has_flows), _PATHS]
        for warning in translation.warnings(self):
            system.warn(warning)
        if self._monitor is not None:
            system.headline += genz_monitor.Monitor(
                system, network, None, **self._monitor
            ).headline()
        ports = {node: network.node_port(node) for node in network.nodes}
        system.run(self._out)

        hub = sst.Component("orrery.untimed_hub", "orrery.untimed_hub")
        hub.addParam("nodes", max(ports) + 1)
        nic = {
            theirs: params.get(ours) or our_default(ours)
            for theirs, ours in (("link_bw", "host_bandwidth"), ("nic_latency", "nic_latency"))
        }
        nic["classes"] = str(len(re.findall(r"\d+", str(params.get("class_shares", 1)))))
        for number, (node, (host, port)) in enumerate(ports.items()):
            if _is_spare(endpoint, number):
                continue
            link = sst.Link(f"orrery.node{node}", system.timebase)
            link.setNoCut()
            attachment = _Attachment.current = _Attachment(node, hub, nic)
            merlin.Buildable._instanceBuildableBackCompat(
                endpoint, system.sst_component(host), port, number, {}, link
            )
            _Attachment.current = None
            if not attachment.is_made:
                raise InputError(
                    f"the endpoint of node {number} does not use Orrery's Interface; set its "
                    "job's network_interface to one, and build with System.build"
                )


def _is_spare(endpoint: Any, number: int) -> bool:
    """Merlin fills such nodes with empty endpoints, which only its own routers need."""
    if not isinstance(endpoint, merlin.SystemEndpoint):
        return False
    return isinstance(endpoint._system._endpoints[number], merlin.EmptyJob | None)
