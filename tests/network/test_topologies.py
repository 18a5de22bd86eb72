# SPDX-License-Identifier: BSD-3-Clause
"""Each topology, with faults, the monitor, all engines, other people's endpoints and the report."""

from pathlib import Path

import pytest

from orrery import InputError, native
from orrery.dragonfly.wiring import read_wiring
from orrery.launch import Engine
from orrery.network.shapes import shape_for
from orrery.report import write_report
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    execute,
    orrery,
    refusal,
    simulate,
)

NETWORKS = {
    "fat tree": {"topology": "fat-tree", "shape": "4,4,2:2,2", "routing": "adaptive", "rails": 2},
    "Dragonfly+": {"topology": "dragonfly+", "shape": "4,2,4:2,2"},
    "Slingshot": {"shape": "slingshot:2:4:2", "congestion_control": "backpressure"},
    "torus": {"topology": "torus", "shape": "4x3x3", "congestion_control": "ecn"},
    "mesh": {"topology": "mesh", "shape": "4x4:2"},
}
EACH = pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
JOB = {
    "skeleton": "all-to-all",
    "ranks": 24,
    "size": "12KiB",
    "iterations": 1,
    "placement": "random",
}


@EACH
def test_a_damaged_network_is_monitored_alike_on_every_engine(sst, network):
    options = {**JOB, **network, "sample_one_in": 3, "random_failed_links": 2}
    run = assert_same_on_every_engine(sst, "skeleton", **options)
    divided = simulate("skeleton", Engine(sst, threads=2), **options, hosting="partition")
    assert divided.metrics == run.metrics
    assert run.metrics["paths_complete"] > 100
    assert run.metrics["paths_wrong"] == run.metrics["mpi_ranks_unfinished"] == 0


@EACH
def test_the_report_names_the_topology(network):
    run = simulate("dragonfly", **network, load=0.1, cycles=2000, random_slow_links=1)
    title = native.call("network.topology", network)["title"]
    assert f">{title}<" in write_report(run).read_text()
    assert (
        run.results["machine"]["network"]["routing"] == run.element_params("partition")["routing"]
    )


def test_a_restart_keeps_congestion_control_and_interleaving(sst):
    options = {**JOB, **NETWORKS["Slingshot"], "alltoall_algorithm": "linear", "nic_interleave": 4}
    assert_restart_changes_nothing(sst, "skeleton", "115us", **options, nic_bandwidth="12GB/s")


@EACH
def test_merlins_endpoints_run_on_it(sst_with, network):
    Path("study.py").write_text(f"""
from sst.merlin.base import *
from sst.merlin.endpoint import *
from orrery.adapters.simple_network import Dragonfly, Interface
system, job = System(), TestJob(0, 20)
system.setTopology(Dragonfly(out="run", **{network!r}))
job.network_interface = Interface()
system.allocateNodes(job, "random", 7)
system.build()
""")
    assert execute(sst_with("merlin"), "study.py").stdout.count("received all packets") == 20


@pytest.mark.parametrize("topology", ["dragonfly", "fat-tree", "dragonfly+", "torus", "mesh"])
def test_an_automatic_shape_has_room(topology):
    for endpoints in (2, 7, 100, 2049):
        network = {"topology": topology, **({"rails": 4} if topology == "fat-tree" else {})}
        wiring = native.call(
            "network.topology", {**network, "shape": shape_for(endpoints, network)}
        )
        assert endpoints <= sum(wiring["nodes"]) <= max(4 * endpoints, 72)


def test_slingshots_switches_have_at_most_64_ports():
    for shape, ports in (("slingshot:3", 64), ("slingshot:5:2:16", 16 + 2 * 15 + 1)):
        links = native.call("network.topology", {"shape": shape})["links"]
        assert 16 + sum(0 in link[:2] for link in links) == ports


def test_an_edge_list_may_have_switches_without_nodes():
    Path("tree.txt").write_text("0 2\n0 3\n1 2\n1 3\n0 nodes 3\n1 Nodes 2\n")
    assert read_wiring("tree.txt", topology="fat-tree")["routers"] == "0:3 0:2 0:0 0:0"
    for topology in ({"topology": "fat-tree"}, {"routers_per_group": 4, "routing": "min"}):
        run = simulate("dragonfly", wiring="tree.txt", **topology, load=0.2, cycles=4000)
        assert (run.metrics["nodes"], run.metrics["routers"]) == (5, 4)
        assert run.metrics["hops_mean"] == pytest.approx(2 * 12 / 20, rel=0.05)
    Path("tree.txt").write_text("0 1\n7 nodes 3\n")
    with pytest.raises(InputError, match="line 2: router 7 has nodes, but no link"):
        read_wiring("tree.txt", topology="fat-tree")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--topology fat-tree --shape 4,8,4,33", "NODES,LEAVES:SPINES"),
        ("--topology fat-tree --shape 4,3:2 --rails 2", "must divide the 3 leaves"),
        ("--topology fat-tree --routing ugal-l", "has d-mod-k, ecmp, random, adaptive"),
        ("--topology fat-tree --bias 2", "needs the topology dragonfly"),
        ("--topology fat-tree --shape 4,4:4 --global-latency 1us", "three levels"),
        ("--topology fat-tree --shape 2,2:1 --failed-links 0-2", "cut in two"),
        ("--topology torus --shape 2x2x2x2x2x2x2", "1 to 6 lengths"),
        ("--topology torus --shape 4096x4096x4096", "too large"),
        ("--topology torus --shape 64x64x32 --failed-links 0-1", "too large for one"),
        ("--topology torus --shape 5x5 --routing dimension-order-split", "even length"),
        ("--routing ecmp", "no routing 'ecmp'"),
        ("--rails 2", "needs the topology dragonfly+ or fat-tree"),
        ("--shape slingshot:4:500", "at most 181 links"),
        ("--nic-bandwidth 1GB/s", "counts both directions"),
        ("--congestion-control ecn --buffer 64B", "too small for a queue"),
    ],
)
def test_mistakes_are_refused(options, message):
    assert message in refusal("run", "dragonfly", *options.split())


def test_the_throughput_models_refuse_other_topologies():
    assert "are of a Dragonfly" in refusal("model", "ugal", "--topology", "torus")


@pytest.mark.parametrize("victim", ["latency", "bandwidth", "allreduce"])
def test_victims_beside_an_incast_need_congestion_control(victim):
    def slowdown(**options):
        run = simulate("congestion", victim=victim, **options)
        assert run.tables["jobs"]["killed"] == [0, 1]
        return run.tables["jobs"]["slowdown"][0]

    assert slowdown() < 1.05
    assert slowdown(congestion_control="none", duration="3ms") > 3


def test_victims_start_after_a_wide_incasts_first_burst():
    jobs = simulate("congestion", incasts=1).tables["jobs"]
    assert jobs["start_s"][0] == pytest.approx(2e-3)
    assert jobs["slowdown"][0] < 1.05


def test_the_sources_of_a_wide_incast_keep_their_pace_between_bursts():
    jobs = simulate("congestion", nodes=640, incasts=2, shape="auto").tables["jobs"]
    assert jobs["slowdown"][0] < 1.3


def test_fat_trees_are_listed_where_no_dragonfly_is_large_enough():
    printed = orrery("shapes", "--nodes", 128, "--radix", 8, "--simulate", 0).stdout
    assert "| 4,4,8:4,4 | 128 | 80 |" in printed
    assert "reaches at most 110 nodes" in printed


def test_victims_that_outlast_the_incasts_are_warned_of():
    command = ["run", "congestion", "--engine", "builtin", "--nodes", 10, "--duration"]
    assert "give a longer --duration" in orrery(*command, "1010us").stdout
    assert "Warning" not in orrery(*command, "2ms").stdout


def test_a_machines_shape_is_not_taken_for_another_topologys():
    command = ["run", "mpi_benchmark", "--machine", "lumi", "--topology", "fat-tree"]
    assert "give --shape too" in refusal(*command, "--engine", "builtin")
    command = ["run", "mpi_benchmark", "--machine", "leonardo", "--topology", "torus"]
    assert "give --routing too" in refusal(*command, "--shape", "auto", "--engine", "builtin")


def test_a_torus_is_made_as_large_as_its_job():
    run = simulate("mpi_benchmark", machine="fugaku", op="barrier", nodes=100, iterations=1)
    assert run.results["machine"]["network"]["shape"].endswith(":6")
