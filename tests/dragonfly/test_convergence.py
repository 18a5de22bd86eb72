# SPDX-License-Identifier: BSD-3-Clause
"""Synthetic traffic runs until its figures have converged, or says that they have not."""

import csv
import statistics
from pathlib import Path

import pytest

from orrery import Run
from orrery.saturation import saturation_rate, search_warnings
from support import orrery, simulate

SHAPE = "2,4,2,9"


def printed(*options):
    command = ["run", "dragonfly", "--engine=builtin", "--no-report", f"--shape={SHAPE}"]
    return orrery(*command, *options, "--out=run").stdout


def test_the_saturation_rate_of_large_packets_and_messages():
    sizes = ["--packet-size=2KiB", "--message-size=16KiB"]
    command = ["sweep", "dragonfly", f"--shape={SHAPE}", "--saturation", "--seeds=1", *sizes]
    assert "too short" not in orrery(*command, "--out=sweep").stdout
    (row,) = csv.DictReader(Path("sweep/saturation.csv").read_text().splitlines())
    assert float(row["saturation_rate"]) == pytest.approx(0.63, rel=0.1)


def test_large_messages_at_a_light_load_are_sustained():
    metrics = simulate("dragonfly", shape=SHAPE, message_size="64KiB", load=0.3).metrics
    assert metrics["converged"] == 1
    assert metrics["sustained_share"] == pytest.approx(1, abs=0.005)
    assert metrics["accepted_load"] == pytest.approx(0.3, abs=1.5 * metrics["accepted_load_margin"])


def test_long_links_get_their_latency():
    """Of the 71 destinations of a node, 64 are across a global link."""
    run = simulate("dragonfly", shape=SHAPE, global_latency="20us", load=0.1)
    assert run.metrics["latency_mean_ns"] == pytest.approx(64 / 71 * 20_000, rel=0.01)
    assert run.metrics["accepted_load"] == pytest.approx(0.1, rel=0.01)
    assert not run.warnings


@pytest.mark.parametrize(
    "options",
    [
        "--load=0.1 --cycles=200",
        "--global-latency=20us --load=0.1 --cycles=20000",
        "--message-size=64KiB --load=0.3 --cycles=20000",
    ],
)
def test_the_users_own_length_can_be_too_short_to_tell(options):
    text = printed(*options.split())
    assert "Worst flow gets   too short to tell" in text
    assert "Latency           too short to tell" in text
    assert "{" not in text
    assert Run("run").metrics["converged"] == 0
    (warning,) = search_warnings(Run("run").warnings)
    assert "too short to tell" in warning


def test_a_saturated_run_settles_on_its_throughput_and_gives_no_latency():
    """One link carries the traffic of eight nodes."""
    text = printed("--routing=min", "--traffic=shift:8", "--load=0.5")
    assert "grows without bound" in text
    assert "Warning" not in text
    metrics = Run("run").metrics
    assert (metrics["converged"], metrics["saturated"]) == (1, 1)
    assert metrics["accepted_load"] == pytest.approx(1 / 8, rel=0.001)
    assert metrics["least_source_load"] / 0.5 == pytest.approx(
        metrics["sustained_share"], abs=metrics["sustained_share_margin"]
    )


def test_buffers_that_are_still_filling_are_not_taken_for_saturation():
    """UGAL-L detours only once the buffers of the minimal paths are full."""
    options = {"shape": SHAPE, "traffic": "adversarial", "load": 0.2, "buffer": "128KiB"}
    early = simulate("dragonfly", **options, cycles=4000).metrics
    assert early["sustained_share"] < 0.9
    assert (early["saturated"], early["converged"]) == (0, 0)
    settled = simulate("dragonfly", **options).metrics
    assert (settled["saturated"], settled["converged"]) == (0, 1)
    assert settled["accepted_load"] == pytest.approx(0.2, rel=0.01)


def test_a_run_that_cannot_converge_stops_at_its_cap_and_says_so():
    run = simulate("dragonfly", shape=SHAPE, routing="min", traffic="shift:8", load=0.1255)
    (warning,) = run.warnings
    assert "stopped at its cap" in warning
    assert run.metrics["converged"] == 0


def test_the_intervals_match_the_scatter_between_seeds():
    runs = [
        simulate("dragonfly", shape="2,2,1,3", message_size="1KiB", load=0.3, seed=seed).metrics
        for seed in range(8)
    ]
    for name in ("accepted_load", "latency_mean_ns"):
        margin = statistics.fmean(metrics[name + "_margin"] for metrics in runs)
        assert 0.5 < margin / (2 * statistics.stdev(metrics[name] for metrics in runs)) < 2


@pytest.mark.parametrize(("routing", "limit"), [("min", 1 / 8), ("valiant", 7 / 16)])
def test_oblivious_routings_saturate_at_their_arithmetic_limits(routing, limit):
    """A group of 8 nodes has one link to the next, and 7 others that each packet uses twice."""
    options = {"shape": SHAPE, "routing": routing, "traffic": "shift:8", "cycles": 20_000}
    rate = saturation_rate(lambda load: simulate("dragonfly", **options, load=load).metrics, limit)
    assert rate == pytest.approx(limit, rel=0.03)
