# SPDX-License-Identifier: BSD-3-Clause
"""A Merlin study on our Dragonfly: each attribute is honoured, or refused by its name."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from orrery.launch import Engine
from support import execute, simulate

STUDY = """
from sst.merlin.base import *
from sst.merlin.endpoint import *
from sst.merlin.interface import *
from sst.merlin.topology import topoDragonFly
from orrery.adapters.merlin_routing import RoutedDragonfly
from orrery.adapters.simple_network import Dragonfly, Interface

platform = PlatformDefinition("ours")
platform.addParamSet("topology", {platform})
PlatformDefinition.registerPlatformDefinition(platform)
PlatformDefinition.setCurrentPlatform("ours")
topology = {topology}()
# Its 9 global ports do not divide among the 4 routers of a group.
topology.hosts_per_router, topology.routers_per_group, topology.num_groups = 1, 4, 4
topology.intergroup_links, topology.link_latency = 3, "10ns"
{change}
job = TestJob(0, topology.getNumNodes())
job.network_interface = {interface}()
system = System()
system.setTopology(topology)
system.allocateNodes(job, "linear")
system.build()
"""


def study(change="", platform=None, topology="Dragonfly", interface="Interface"):
    parts = {"topology": topology, "interface": interface, "platform": platform or {}}
    Path("study.py").write_text(STUDY.format(change=textwrap.dedent(change), **parts))
    return Path("study.py").resolve()


def network_of(merlin, *arguments, **settings):
    return simulate(study(*arguments, **settings), Engine(merlin)).element_params("network")


@pytest.fixture
def merlin(sst_with):
    return sst_with("merlin")


def test_a_study_that_sets_nothing_gets_merlins_defaults(merlin):
    network = network_of(merlin)
    assert (network["routing"], network["class_shares"]) == ("min", "1,1")
    assert network["arbitration"] == "round-robin"


@pytest.mark.parametrize(
    "change",
    [
        "topology.intragroup_links = 2",
        "topology.setRoutingModeRelative()",
        "topology.addParams({'global_link_map': [8, -1, 3, 0, 1, -1, 7, 6, 5, -1, 2, 4]})",
    ],
)
def test_merlins_attributes_give_merlins_wiring(merlin, change):
    own = study(change, topology="topoDragonFly", interface="LinkControl")
    execute(merlin, "--output-json=merlin.json", "--run-mode=init", own, status=None)
    theirs = []
    for link in json.loads(Path("merlin.json").read_text())["links"]:
        ends = [
            re.fullmatch(r"rtr_G(\d)R(\d)", link[end]["component"]) for end in ("left", "right")
        ]
        if all(ends):
            theirs.append("-".join(map(str, sorted(4 * int(end[1]) + int(end[2]) for end in ends))))
    assert len(theirs) >= 4 * 6 + 6 * 3
    assert sorted(network_of(merlin, change)["links"].split()) == sorted(theirs)


def test_groups_that_lose_every_link_between_them_still_get_all_packets(merlin):
    failures = {"config_failed_links": True, "failed_links": ["2:3:0", "3:2:1", "2:3:2"]}
    run = simulate(study("topology.setShape(2, 4, 3, 4)", failures), Engine(merlin))
    assert run.metrics["packets_delivered"] == 10 * 32 * 32
    links = run.tables["links"]
    joined = set(zip(links["group"], links["far_group"], strict=True))
    assert (1, 3) in joined
    assert (2, 3) not in joined


def test_adaptive_threshold_sets_when_packets_detour(merlin):
    network = network_of(
        merlin, "topology.addParams({'algorithm': 'adaptive-local', 'adaptive_threshold': 4})"
    )
    # The minimal port must have used more than three quarters of its 256 flits.
    assert (float(network["bias"]), float(network["threshold"])) == (0.25, 192)


@pytest.mark.parametrize(
    ("change", "platform", "message"),
    [
        ("topology.addParams({'num_group': 3})", {}, "no attribute 'num_group'"),
        ("topology.addParams({'router.link_bandwidth': 3})", {}, "'router.link_bandwidth'"),
        ("", {"width": "1x1"}, "no attribute 'width'"),
        ("Interface().addParams({'link_bandwidth': 1})", {}, "no attribute 'link_bandwidth'"),
        ("RoutedDragonfly().addParams({'algorithm': 'ugal'})", {}, "no attribute 'algorithm'"),
        ("topology.algorithm = ['minimal', 'ugal']", {}, "routes all VNs alike"),
        ("", {"adaptive_threshold": 3}, "adaptive_threshold has no effect"),
        ("topology.failed_links = ['2:4:0']", {}, "failed_links has '2:4:0'"),
        ("topology.router.qos_settings = [1, 9]", {}, "router's qos_settings is set"),
    ],
)
def test_anything_else_is_refused_by_name(merlin, change, platform, message):
    [line] = execute(merlin, study(change, platform), status=2).stderr.splitlines()
    assert message in line
