# SPDX-License-Identifier: BSD-3-Clause
"""The reference configurations: what they must show, and that every engine agrees."""

from pathlib import Path

import pytest

from orrery import Run
from orrery.genz_monitor.blame import blame_matrix
from orrery.machine.findings import time_split
from orrery.report import write_report
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

EVERYTHING = """
from orrery import Config, System
from orrery.gpu_node import Layer
from orrery.gpu_node.cluster import Training
from orrery.machine import Machine, MpiJob
from orrery.workload import skeleton, skeletons

def solver(world):
    with world.repeat(2):
        world.kernel("triad", passes=0.01, footprint="256MB")
        skeletons.exchange_faces(world, 20_000)
        world.checkpoint("200KB")

def offloaded(world):
    with world.repeat(3):
        world.gpu_kernel(1e8, "10MB")
        world.allreduce("32KiB")

system = System(Config("").parse())
writer = skeleton(skeletons.checkpointing, 6, size="300KB", iterations=3, compute="20us")
jobs = [
    MpiJob(skeleton(solver, 3), name="<b>solver</b>", also_alone=True),
    MpiJob(writer, ranks_per_node=2, traffic_class=1),
    MpiJob(skeleton(offloaded, 4), node_kind="gpu", ranks_per_node=2),
    Training(network=[Layer("only", 1e6, 1e3, 1e3, 1e5)], params={"gpus": 2}),
]
Machine(
    system,
    jobs,
    placement="random",
    io_nodes=2,
    knl={"window": 5000, "memory": "flat", "warm": False},
    network={"class_shares": "3,1"},
    storage={"policy": "persched"},
    monitor={"sample_one_in": 2, "blame": "on"},
)
system.run()
"""


def everything():
    Path("everything.py").write_text(EVERYTHING)
    return "everything.py"


def test_engines_agree_exactly(sst):
    metrics = assert_same_on_every_engine(sst, everything()).metrics
    assert (metrics["knl_kernels_detailed"], metrics["io_instances"]) == (6, 5)


def test_restart_in_the_middle_of_checkpoints(sst):
    assert_restart_changes_nothing(sst, everything(), "210us")


def test_the_report_keeps_names_as_text(open_report):
    page = open_report(write_report(simulate(everything())))
    assert "Where each job's time went" in page.inner_text("body")
    assert page.locator("td", has_text="<b>solver</b>").count() > 0


@pytest.mark.parametrize(("routing", "policy"), [("ugal-l", "none"), ("min", "persched")])
def test_blame_names_the_writers_and_clears_the_bystander(routing, policy):
    run = simulate("interference", routing=routing, policy=policy)
    assert run.metrics["job0_slowdown"] > (1.2 if policy == "none" else 1.02)
    row = blame_matrix(run)["halo"]
    assert min(row["writer1"], row["writer2"]) > 10 * row["bystander"]


def test_the_bystander_alone_does_not_slow_the_halo():
    run = simulate("interference", writers=0)
    assert run.metrics["job0_slowdown"] == pytest.approx(1, abs=0.02)


def test_memory_holds_the_stencil_back_in_flat_ddr_and_the_network_in_cache_mode():
    flat, cache = (
        time_split(simulate("knl_stencil", memory=mode))["stencil"] for mode in ("flat", "cache")
    )
    assert flat["memory"] > flat["network"]
    assert cache["network"] > cache["memory"]


def test_a_priority_class_shields_the_halo():
    assert simulate("interference", priority="on").metrics["job0_slowdown"] < 1.05


def test_the_showcase_ends_with_findings_and_its_report():
    lines = orrery("run", "--engine=builtin", "--out=show").stdout.splitlines()
    metrics = Run("show").metrics
    assert lines[-1] == "Report: show/report.html"
    assert lines[lines.index("Findings:") + 1].startswith("  1. I/O in climate.")
    assert metrics["io_moved_gb"] > 1000
    assert metrics["job0_slowdown"] == pytest.approx(1, abs=0.01)
    assert lines[1].endswith("on 27 nodes, within 1% of its time alone")
    for of_a_family in ("flows", "knl_kernels_fast", "job3_compute_s"):
        assert metrics[of_a_family] > 0


def test_a_slowdown_that_flows_resolve_is_printed():
    options = "--engine=builtin --no-report --network-model=flow --checkpoint-size=1GB"
    line = orrery("run", "interference", *options.split()).stdout.splitlines()[1]
    assert line.endswith(" ms alone")


def lone_writer(**options):
    sizes = {"writers": 1, "checkpoints": 1, "checkpoint_size": "100GB", "iterations": 1}
    return simulate("interference", network_model="flow", **sizes, **options)


def test_dilation_with_a_burst_buffer_counts_from_the_links_of_the_io_nodes():
    run = lone_writer(burst_buffer="10TB")
    at_link_rate_s = 1600 / (4 * 10.2)
    expected = run.metrics["job2_runtime_s"] / at_link_rate_s
    assert run.metrics["dilation"] == pytest.approx(expected, rel=1e-3)
    assert "carry only" not in str(run.results["warnings"])


def test_storage_that_outruns_its_io_nodes_gets_a_warning():
    assert "4 I/O nodes carry only 40.8 GB/s" in str(
        lone_writer(storage_bandwidth="1TB/s").warnings
    )


def test_a_machine_that_describes_no_storage_says_what_is_assumed():
    words = "4 I/O nodes at an assumed 20 GB/s"
    assert words in str(lone_writer(machine="dgx1").results["warnings"])
    assert words not in str(lone_writer(machine="dgx1", storage_bandwidth="9GB/s").results)
    run = simulate("resilience", machine="dgx1", nodes=64, checkpoint_size="1GB")
    assert words in str(run.results["warnings"])


def test_the_small_machine_has_all_five_families():
    metrics = simulate("machine").metrics
    assert metrics["job0_slowdown"] > 1.1
    for of_a_family in ("nodes", "paths_complete", "knl_kernels_fast", "io_instances"):
        assert metrics[of_a_family] > 0
    assert metrics["job3_compute_s"] > 0


def test_options_with_no_config_go_to_the_showcase():
    assert "node_model" in refusal("run", "--node-model=quick").replace("-", "_")
    assert "showcase.py" in refusal("run", "--load=0.3")


@pytest.mark.parametrize(
    "command",
    [
        "interference --writers 0 --checkpoints 3",
        "interference --writers 0 --storage-bandwidth 1GB/s",
        "interference --priority on --class-shares 3,1",
        "one_family --kernel stencil",
        "one_family --memory flat",
        "one_family --placement random",
        "one_family --family gpu --sample-one-in 2",
        "one_family --family gpu --routing min",
    ],
)
def test_an_option_without_effect_is_refused(command):
    words = command.split()
    assert f"{words[-2]} has no effect in this run" in refusal("run", *words, "--engine=builtin")
