# SPDX-License-Identifier: BSD-3-Clause
"""The simulated jobs and storage, against arithmetic."""

from pathlib import Path

import pytest

from orrery.io_scheduler.schedules import records
from support import orrery, refusal, simulate

# On Jupiter 300 processors fill the file system, so one of these moves its 30 GB in 10 s.
PAIR = "a,90,30,300\nb,90,30,300"


def run(rows, header="", **options):
    Path("jobs.csv").write_text(f"name,compute,volume,processors,{header}\n{rows}\n")
    usual = {"apps": "jobs.csv", "policy": "persched", "compare": "off"}
    return simulate("periodic_io", **{**usual, **options})


def briefly(policy, effort):
    return {"policy": policy, **({"effort": effort} if policy == "best" else {})}


@pytest.mark.parametrize("policy", ["none", "fcfs", "persched", "best"])
@pytest.mark.parametrize(("processors", "seconds"), [(100, 30), (640, 10)])
def test_a_lone_job_runs_at_the_lesser_of_its_two_limits(policy, processors, seconds):
    metrics = run(f"a,90,30,{processors}", **briefly(policy, 0.01)).metrics
    expected = processors / 640 * 90 / (90 + seconds)
    assert metrics["sys_efficiency"] == pytest.approx(expected, rel=1e-6)
    assert metrics["upper_bound"] == pytest.approx(expected)
    assert metrics["dilation"] == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "dilation"),
    [
        ({"policy": "none"}, 1.1),
        ({"policy": "none", "interference": 0.5}, 1.2),
        ({"policy": "fcfs"}, 1),
        ({"policy": "fcfs", "decision_time": "2s"}, 1.02),
        ({"policy": "persched", "interference": 0.5, "compare": "none"}, 1),
        ({"policy": "none", "burst_buffer": "30GB"}, 1),
        # 15 GB are full after 5 s, and the other 30 GB take 10 s more.
        ({"policy": "none", "burst_buffer": "15GB"}, 1.05),
        ({"policy": "none", "burst_buffer": "1TB", "burst_buffer_bandwidth": "4GB/s"}, 1.05),
    ],
    ids=str,
)
def test_two_jobs_that_write_at_once(options, dilation):
    assert run(PAIR, **options).metrics["dilation"] == pytest.approx(dilation, rel=2e-4)


def test_unscheduled_jobs_share_by_their_processors():
    transfers = records(run("a,9,30,400\nb,9,30,200", policy="none").tables["io_transfers"])
    assert [(one["job"], one["bandwidth_gb_s"]) for one in transfers[:3]] == [
        (0, pytest.approx(2)),
        (1, pytest.approx(1)),
        (1, pytest.approx(2)),
    ]


@pytest.mark.parametrize(("partial_grants", "use"), [(True, 1), (False, 2 / 3)])
def test_whole_grants_leave_the_remainder_idle(partial_grants, use):
    done = run(
        "a,1,300,200\nb,1,300,200\nc,1,300,200", policy="fcfs", partial_grants=partial_grants
    )
    assert done.metrics["io_storage_use"] == pytest.approx(use, rel=1e-3)


def test_a_pattern_uses_the_burst_buffer_without_overflowing_it():
    rows = "a,1000,900,320\nb,37,3,320"  # Each of a's bursts would shut b out for 300 s.
    plain = run(rows, objective="dilation").metrics
    buffered = run(rows, objective="dilation", burst_buffer="200GB").metrics
    assert buffered["sys_efficiency"] > plain["sys_efficiency"]
    assert 0 < buffered["io_buffer_peak"] < 1
    assert buffered["io_late_instances"] == 0


@pytest.mark.parametrize("policy", ["persched", "best"])
def test_the_run_converges_to_the_pattern(policy):
    metrics = simulate("periodic_io", apps="random", **briefly(policy, 0.05), compare="off").metrics
    assert metrics["sys_efficiency"] == pytest.approx(metrics["io_pattern_efficiency"], rel=1e-6)
    assert metrics["dilation"] == pytest.approx(metrics["io_pattern_dilation"], rel=1e-6)
    assert metrics["io_late_instances"] == 0


def test_jobs_under_a_pattern_ask_no_one():
    short, long = (run(PAIR, duration=f"{100 * rounds}s") for rounds in (100, 200))
    instances = long.metrics["io_instances"] - short.metrics["io_instances"]
    # A wake-up, the transfer, at most two changes of rate, and the answer.
    assert long.results["events"] - short.results["events"] <= 5 * instances


def test_the_pattern_is_made_again_when_a_job_comes_or_goes():
    rows = "a,90,30,300,0,1000\nb,40,60,300,20005,500\nc,70,45,200,30000,300"
    done = run(rows, "start,instances", trace_limit=100_000)
    a, b, c = records(done.tables["io_jobs"])
    assert [job["instances"] for job in (a, b, c)] == [1000, 500, 300]
    assert c["started_s"] == pytest.approx(b["ended_s"])  # It had to wait for processors.
    since = done.tables["io_patterns"]["since_s"]
    assert since == pytest.approx([0, 20005, b["ended_s"], c["ended_s"]], abs=1e-3)
    assert done.metrics["sys_efficiency"] == pytest.approx(
        done.metrics["io_pattern_efficiency"], rel=0.005
    )

    # Through every change, all data is moved and the file system is never overrun.
    transfers = records(done.tables["io_transfers"])
    moved = sum((one["end_s"] - one["start_s"]) * one["bandwidth_gb_s"] for one in transfers)
    assert moved == pytest.approx(1000 * 30 + 500 * 60 + 300 * 45, rel=1e-5)
    total = 0
    for _, change in sorted(
        (one[edge], sign * one["bandwidth_gb_s"])
        for one in transfers
        for edge, sign in (("start_s", 1), ("end_s", -1))
    ):
        total += change
        assert total < 3 + 1e-6


def test_jitter_keeps_its_means_and_costs_most_when_jobs_must_wait():
    jitter = {"compute_jitter": 0.1, "volume_jitter": 0.2, "duration": "200h"}
    spill, wait = (run(PAIR, **jitter, overrun=name).metrics for name in ("spill", "wait"))
    assert spill["io_moved_gb"] / spill["io_instances"] == pytest.approx(30, rel=0.01)
    assert spill["io_late_instances"] > 0
    assert 1 < spill["dilation"] < 1.1 < wait["dilation"]
    assert run(PAIR, **jitter, seed=2).metrics["dilation"] != spill["dilation"]


def test_a_job_that_is_not_periodic_gets_no_table_and_delays_no_other():
    done = run("a,10,30,300,yes\nb,10,30,300,yes\nc,100,10,40,no", "periodic", duration="100h")
    assert set(done.tables["io_schedule"]["job"]) == {0, 1}
    assert done.metrics["io_late_instances"] == 0
    assert 1 < done.tables["io_jobs"]["dilation"][2] < 2  # The others alone would fill B.


def test_gains_are_over_the_same_jobs_under_each_baseline():
    done = run(PAIR, compare="baselines")
    assert len(done.tables["io_policies"]["policy"]) == 11
    assert done.metrics["io_none_efficiency_gain"] == pytest.approx(0.1, rel=1e-3)
    assert done.metrics["io_none_dilation_gain"] == pytest.approx(1 - 1 / 1.1, rel=1e-3)
    assert done.metrics["io_online_efficiency_gain"] == pytest.approx(0, abs=1e-3)
    assert done.metrics["sys_efficiency"] == pytest.approx(run(PAIR).metrics["sys_efficiency"])


@pytest.mark.parametrize(
    ("rows", "buffer", "seconds"),
    [
        # The buffer takes half of a burst, and the other half waits for 3 GB/s.
        ("a,90,60,640,", "15GB", 15),
        # B would take 100 s for each volume, but all three fit in the buffer.
        ("a,10,300,640,3", "1TB", 300 / 6.4),
    ],
)
def test_a_lone_job_with_a_burst_buffer_is_not_dilated(rows, buffer, seconds):
    done = run(rows, "instances", policy="none", burst_buffer=buffer)
    compute = done.tables["io_jobs"]["compute_s"][0]
    assert done.metrics["dilation"] == pytest.approx(1, rel=1e-5)
    for metric in ("sys_efficiency", "upper_bound"):
        assert done.metrics[metric] == pytest.approx(compute / (compute + seconds), rel=1e-5)


def test_time_starts_at_the_first_submission():
    rows = "A,100,100,100,{},5\nB,100,100,100,{},5"
    epoch, zero = (
        run(rows.format(first, first + 100), "submit,instances", policy="none", duration="1h")
        for first in (1_767_000_000, 0)
    )
    assert epoch.metrics["io_storage_use"] == pytest.approx(1000 / (3 * 1100))
    assert (epoch.metrics, epoch.tables) == (zero.metrics, zero.tables)
    (warning,) = run(rows.format(0, 1_767_000_000), "submit,instances").warnings
    assert "different clocks" in warning


def test_the_study_prints_its_gains_beside_the_papers():
    text = orrery("run", "periodic_io_study", "--engine=builtin", "--sets=3").stdout
    assert "3 random sets for mira" in text
    assert "gains of 32% and 22% over" in text
    assert "{" not in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--timebase=1ps", "--duration=1year"], "choose a coarser --timebase"),
        (["--timebase=1s"], "choose a finer --timebase"),
        (["--duration=5"], "'5' must be a time above 0 with its unit"),
        (["--scale=0"], "'0' must be a number above 0"),
        (["--policy=fifo"], "policy is 'fifo', but must be one of best, fcfs"),
        (["--compare=fifo"], "--compare has 'fifo'; choose from off"),
        (["--epsilon=0"], "epsilon is '0'"),
        (["--apps=paper:11"], "paper:1 to paper:10"),
        (["--burst-buffer=1TB", "--burst-buffer-bandwidth=1GB/s"], "at least the file system's"),
        (["--apps=paper:5", "--policy=persched", "--period-range=1e4"], "lower period_range"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, words):
    assert words in refusal("run", "periodic_io", "--engine=builtin", *options)
