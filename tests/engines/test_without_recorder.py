# SPDX-License-Identifier: BSD-3-Clause
"""Studies that link our components by hand, and have no orrery.recorder."""

from pathlib import Path

import pytest

from orrery.launch import Engine
from support import execute

STUDY = """
import sst
from orrery import System, dragonfly, workload
SIDES = ("left", "right")
system = System()
{}
graph = system.graph()
components = {{}}
for described in graph["components"]:
    made = components[described["name"]] = sst.Component(described["name"], described["type"])
    for name in described["params_shared_sets"]:
        made.addParams(graph["shared_params"][name])
    made.addParams(described["params"])
for link in graph["links"]:
    ends = [(components[e["component"]], e["port"], e["latency"]) for e in map(link.get, SIDES)]
    sst.Link(link["name"]).connect(*ends)
"""
NETWORK = """
dragonfly.Network(system, shape="2,4,2,9", hosting="router", routing="valiant", load=1,
                  cycles=2000, buffer="128B", {})
"""
HEAD_TO_HEAD = """
def main(world):
    world.recv(1 - world.rank)
network = dragonfly.Network(system, shape="1,1,1,2", hosting="router", traffic="none")
workload.Workload(system, network, [workload.skeleton(main, 2)])
"""


def run(engine, build, *flags, status=0):
    Path("study.py").write_text(STUDY.format(build))
    *command, script = engine.command(Path("study.py"), [])
    return execute(*command, *flags, script, env=engine.environment([], Path("run")), status=status)


@pytest.mark.parametrize(("threads", "ranks"), [(1, 1), (2, 1), (1, 2)])
def test_a_deadlock_across_routers_fails_the_run(sst, threads, ranks):
    engine = Engine(sst, threads, ranks)
    assert "orrery:" not in run(engine, NETWORK.format("")).stderr
    failed = run(engine, NETWORK.format("virtual_channels=1, allow_deadlock=True"), status=1)
    assert "deadlock: the run stopped making progress" in failed.stderr


@pytest.mark.parametrize(("ranks", "flags"), [(1, []), (2, []), (1, ["--stop-at=1ms"])])
def test_ranks_that_wait_for_each_other_fail_the_run(sst, ranks, flags):
    failed = run(Engine(sst, 1, ranks), HEAD_TO_HEAD, *flags, status=1)
    assert "rank 0 waits for rank 1" in failed.stderr


def test_a_run_that_the_user_stops_early_does_not_fail(sst):
    assert "orrery:" not in run(Engine(sst), NETWORK.format(""), "--stop-at=500ns").stderr
