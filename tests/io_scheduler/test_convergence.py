# SPDX-License-Identifier: BSD-3-Clause
"""Runs of endless jobs find their own length, and judge one that the user gives."""

from pathlib import Path

import pytest

from orrery.runs import records
from support import simulate

BUFFERED = {"burst_buffer": "100TB", "policy": "fcfs", "compare": "none"}


def test_every_policy_runs_until_the_burst_buffer_is_full():
    run = simulate("periodic_io", **BUFFERED)
    assert run.metrics["io_none_efficiency"] == pytest.approx(0.4810, rel=1e-3)
    assert run.metrics["io_none_efficiency"] < run.metrics["upper_bound"]
    assert (run.metrics["converged"], run.warnings) == (1, [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({**BUFFERED, "duration": "4days"}, "the burst buffer is still filling"),
        ({"policy": "none", "compare": "off", "duration": "5h"}, "fewer than 8 instances"),
        ({"policy": "persched", "compare": "off", "duration": "3days"}, "not known to 0.2%"),
    ],
)
def test_a_short_duration_is_too_short_to_tell(options, cause):
    run = simulate("periodic_io", **options)
    (warning,) = run.warnings
    assert "too short to tell" in warning
    assert cause in warning
    assert run.metrics["converged"] == 0


def test_a_long_duration_is_enough():
    run = simulate("periodic_io", policy="persched", compare="off", duration="1year")
    assert (run.metrics["converged"], run.warnings) == (1, [])


def test_a_run_says_when_it_reaches_its_cap():
    run = simulate("periodic_io", burst_buffer="100PB", policy="none", compare="off")
    (warning,) = run.warnings
    assert "reached its cap" in warning
    assert run.metrics["converged"] == 0


def test_the_intervals_hold_the_true_values():
    """Two jobs that cannot delay each other, so that each computes for 90 s in 120 on average."""
    Path("jobs.csv").write_text("compute,volume,processors,periodic\n" + "90,30,100,no\n" * 2)
    hits = 0
    for seed in range(1, 7):
        run = simulate("periodic_io", apps="jobs.csv", policy="none", compare="off", seed=seed)
        efficiency, margin = (run.metrics[f"sys_efficiency{end}"] for end in ("", "_margin"))
        assert 0 < margin <= 0.002 * efficiency
        hits += abs(efficiency - 0.75 * 200 / 640) <= margin
    assert hits >= 5


def test_endless_jobs_are_measured_while_counted_ones_compete():
    Path("jobs.csv").write_text("compute,volume,processors,instances\n90,30,300,\n90,30,300,50\n")
    run = simulate("periodic_io", apps="jobs.csv", policy="none", compare="off")
    endless, counted = records(run.tables["io_jobs"])
    assert (endless["dilation"], counted["dilation"]) == pytest.approx((1.1, 1.1), rel=0.005)
    assert endless["instances"] in (50, 51)


def test_a_brief_job_is_part_of_the_warm_up():
    Path("jobs.csv").write_text("compute,volume,processors,instances\n90,30,300,\n90,30,300,2\n")
    run = simulate("periodic_io", apps="jobs.csv", policy="none", compare="off")
    endless, counted = records(run.tables["io_jobs"])
    assert (endless["dilation"], counted["dilation"]) == pytest.approx((1, 1.1))
    assert run.metrics["io_warm_up_s"] > counted["ended_s"]
