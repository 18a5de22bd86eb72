# SPDX-License-Identifier: BSD-3-Clause
"""The report, the roofline and the recommendation."""

import json
import shutil
from pathlib import Path

import pytest

from orrery.report import write_report
from support import orrery, refusal, simulate

#: A node small enough to be run dozens of times.
SMALL = ["--cores=8", "--l2-size=256KiB", "--mcdram-capacity=64MiB", "--ddr-capacity=1GiB"]


def test_the_report_names_the_limit_and_keeps_names_as_text(open_report):
    name = "<img src=x onerror=alert(1)>"
    run = simulate("knl_stream", arrays=f"{name}:read,b:write", window=50_000, place="interleave")
    page = open_report(write_report(run))
    assert "limited by DDR bandwidth" in page.inner_text("main")
    assert page.locator("figure").count() == 3
    assert name in page.locator("figure").last.locator(".ytick").all_text_contents()


def test_roofline(open_report):
    machine = [*SMALL, "--cluster=snc2"]
    orrery("run", "knl_stream", "--engine=builtin", *machine, "--footprint=32MiB", "--out=mine")
    kernel = ["--arrays=x:read", "--flops=4", "--footprint=32MiB", "--window=50000"]
    shutil.copytree("mine", "other/mine")
    orrery("roofline", "mine", "other/mine", *machine, *kernel, "--place=mcdram", "--out=chart")
    stored = json.loads(Path("chart/roofline.json").read_text())
    assert stored["peak_gflop_s"] == pytest.approx([4 * 1.2 * 32] * 2, rel=0.01)
    roofs = {
        (roof["memory"], roof["pattern"], roof["home"]): roof["bandwidth_gb_s"]
        for roof in stored["roofs"]
        if roof["cluster"] == 1
    }
    assert len(roofs) == 2 + 2 * 6
    assert roofs["L1", "local", None] == pytest.approx(4 * 1.2 * 128, rel=0.01)
    assert roofs["L2", "local", None] == pytest.approx(4 * 1.2 * 32, rel=0.01)
    assert roofs["MCDRAM", "local", 1] > roofs["MCDRAM", "remote", 0]
    assert roofs["DDR", "local", 1] > roofs["DDR", "contended", 1]
    points = {point["kernel"]: point for point in stored["kernels"] if point["cluster"] == 1}
    assert set(points) == {"mine", "other/mine", "arrays"}
    assert points["mine"]["flops_per_byte"] == pytest.approx(1 / 12)
    assert points["arrays"]["gflop_s"] == pytest.approx(roofs["MCDRAM", "local", 1] / 2, rel=0.02)
    assert open_report(Path("chart/roofline.html")).locator("figure").count() == 2

    assert "holds a roofline already" in refusal("roofline", "--out=chart")
    assert "ran with cores 8, but the roofs are for 68" in refusal("roofline", "mine")


def recommend(*options):
    return orrery("recommend", "--window=50000", "--cluster=quadrant", *options).stdout


def test_a_stream_that_fits_belongs_in_flat_mcdram():
    assert "flat memory in quadrant mode; run under numactl --membind=1" in recommend()


def test_a_chase_is_best_left_in_ddr():
    printed = recommend("--kernel=chase", "--threads=4", "--memory=flat", "--goal=energy")
    assert "run the program as it is" in printed
    assert "limited by latency" in printed


def test_when_not_all_fits_the_busiest_array_moves():
    arrays = "--arrays=cold:read:48MiB,hot:update:48MiB"
    small = ["--mcdram-capacity=64MiB", "--l2-size=64KiB", "--memory=flat"]
    answer = json.loads(recommend(arrays, *small, "--json"))
    assert answer["recommended"]["choice"]["place_arrays"] == "hot=mcdram"
    assert [trial["limit"] for trial in answer["trials"]].count("does not fit") == 1


def test_a_mistake_is_not_taken_for_a_mode_that_cannot_run():
    assert "a use must be" in refusal("recommend", "--arrays=a:peek")


def test_a_fast_tier_does_not_change_a_kernel_that_the_cores_limit():
    """The work of dgemm grows faster than its footprint, which is no loss to any mode."""
    node = ["--cores=8", "--size=1GiB", "--pages=ordered", "--window=100000"]
    answer = json.loads(orrery("fast-tier", "--json", "--kernel=dgemm", *node).stdout)
    assert list(answer["speedups"].values()) == pytest.approx([1, 1, 1], rel=0.05)
