# SPDX-License-Identifier: BSD-3-Clause
"""Orrery's Dragonflies and routing policies, as a topology of Merlin's hr_routers."""

import functools
import itertools
from typing import Any

from orrery import native
from orrery.adapters.merlin_attributes import StrictAttributes
from orrery.dragonfly.options import SECTIONS
from orrery.errors import InputError
from orrery.sst_graph import sst_module

_sst = sst_module("sst")
_base = sst_module("sst.merlin.base")
_Topology: Any = _base.Topology

#: Those of ``orrery.network`` that say where links go and which of them a packet takes.
PARAMETERS = (
    *" ".join(SECTIONS[section] for section in ("topology", "routing", "faults")).split(),
    "routers",
    "links",
    "seed",
)
_VARIABLES = ("link_latency", "host_link_latency", "global_link_latency", "policy_params")


@functools.cache
def _layout(**params: str) -> dict[str, Any]:
    layout: dict[str, Any] = native.call("merlin.layout", params)
    return layout


class RoutedDragonfly(StrictAttributes, _Topology):  # type: ignore[misc]
    """Takes the place of Merlin's ``topoDragonFly``.

    Set ``PARAMETERS``, ``router``, ``link_latency``, and if they differ ``host_link_latency`` and
    ``global_link_latency``: as keywords, or as attributes in Merlin's way. A ``routing`` with a
    dot names a subcomponent. ``policy_params`` are those that an outside policy declares.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._declareClassVariables(list(_VARIABLES))
        self._declareParams("main", list(PARAMETERS))
        self._subscribeToPlatformParamSet("topology")
        for name, value in settings.items():
            setattr(self, name, value)

    def getName(self) -> str:  # noqa: N802
        return "Orrery Dragonfly"

    def getNumNodes(self) -> int:  # noqa: N802
        return int(_layout(**self._params())["endpoints"])

    def group_of(self, router: int) -> int:
        return int(_layout(**self._params())["routers"][router]["group"])

    def _params(self) -> dict[str, str]:
        params = self._getGroupParams("main")
        own = {"routing": None} if self._has_slot_policy() else self.policy_params or {}
        return native.as_text({**params, **own})

    def _has_slot_policy(self) -> bool:
        return "." in str(self.routing)

    def _build_impl(self, endpoint: Any) -> None:
        if not self.link_latency:
            raise InputError("the topology needs a link_latency, such as '20ns'")
        latencies = {
            "host": self.host_link_latency or self.link_latency,
            "local": self.link_latency,
            "global": self.global_link_latency or self.link_latency,
        }
        notice_latency = self._local_hop_time()
        shared = f"params_{self._instance_name}"
        own = {"network_name": self._instance_name, "notice_latency": notice_latency}
        _sst.addSharedParams(shared, {**self._params(), **own})

        link_named = functools.cache(_sst.Link)
        nodes = itertools.count()
        for number, described in enumerate(_layout(**self._params())["routers"]):
            if not described["ports"]:
                continue
            router = self._instanceRouter(len(described["ports"]), number)
            routing = router.setSubComponent(
                self.router.getTopologySlotName(), "orrery_merlin.dragonfly"
            )
            routing.addSharedParamSet(shared)
            self._applyStatisticsSettings(routing)
            if self._has_slot_policy():
                policy = routing.setSubComponent("routing", self.routing)
                policy.addParams(native.as_text(self.policy_params or {}))
            for port, (kind, far_router, far_port, speed) in enumerate(described["ports"]):
                if speed != 1:
                    slowed = _sst.UnitAlgebra(self.router.link_bw) * _sst.UnitAlgebra(str(speed))
                    router.addParam(f"link_bw:port{port}", slowed.bestSI())
                if kind == "host":
                    node = next(nodes)
                    link = _sst.Link(f"host{node}", latencies[kind])
                    _base.Buildable._instanceBuildableBackCompat(
                        endpoint, router, f"port{port}", node, {}, link
                    )
                else:
                    name = "link{}p{}".format(*min((number, port), (far_router, far_port)))
                    router.addLink(link_named(name), f"port{port}", latencies[kind])
            for peer in described["listeners"]:
                name = "notices{}to{}".format(*sorted((number, peer)))
                routing.addLink(link_named(name), f"peer{peer}", notice_latency)

    def _local_hop_time(self) -> str:
        """A congestion notice is as fast as a packet that meets no queue."""
        parts = (self.link_latency, self.router.input_latency, self.router.output_latency)
        seconds = sum(_sst.UnitAlgebra(part).getFloatValue() for part in parts if part)
        return f"{round(seconds * 1e12)}ps"
