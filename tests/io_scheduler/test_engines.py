# SPDX-License-Identifier: BSD-3-Clause
"""One model, whatever runs it."""

from pathlib import Path

import pytest

from support import (
    ROOT,
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    execute,
)

CONFIG = ROOT / "sst-configs/periodic_io.py"
YEAR = 365.25 * 86400


@pytest.fixture
def busy_centre():
    Path("jobs.csv").write_text(
        "compute,volume,processors,start,instances,periodic\n"
        "90,30,300,0,,yes\n40,60,200,500,40,yes\n70,45,200,600,30,yes\n50,5,40,0,,no\n"
    )
    return {
        "apps": "jobs.csv",
        "duration": "3h",
        "policy": "persched",
        "compute_jitter": 0.05,
        "burst_buffer": "10GB",
        "compare": "none,priority-min-max",
    }


def test_engines_agree_exactly(sst, busy_centre):
    run = assert_same_on_every_engine(sst, "periodic_io", **busy_centre)
    assert run.metrics["io_patterns"] >= 4


@pytest.mark.parametrize(("instances", "period"), [(2, "100000s"), (40, "2000s")])
def test_engines_agree_on_the_choice_of_policy_and_the_length_of_the_run(sst, instances, period):
    Path("jobs.csv").write_text(
        f"compute,volume,processors,instances,periodic\n90,30,300,,yes\n40,60,200,{instances},yes\n"
        "50,5,40,,no\n"
    )
    options = {"apps": "jobs.csv", "compare": "none,hybrid"}
    assert assert_same_on_every_engine(sst, "periodic_io", **options).metrics["converged"]
    assert_restart_changes_nothing(sst, "periodic_io", period, **options)


def test_centuries_on_every_engine(sst):
    options = {"apps": "paper:8", "duration": "100years", "policy": "persched", "compare": "off"}
    run = assert_same_on_every_engine(sst, "periodic_io", **options)
    assert run.results["simulated_time_s"] == pytest.approx(100 * YEAR, rel=1e-3)
    assert run.metrics["dilation"] == pytest.approx(run.metrics["io_pattern_dilation"], rel=1e-3)


def test_restart_from_a_checkpoint(sst, busy_centre):
    assert_restart_changes_nothing(sst, "periodic_io", "2777s", **busy_centre)


def test_plain_sst_prints_the_headline_and_refuses_to_wrap(sst):
    done = execute(sst, CONFIG, "--", "--apps=paper:9")
    assert "SysEfficiency     0.9789, of at most 0.9789" in done.stdout
    assert "WARNING" not in done.stdout + done.stderr
    message = execute(sst, CONFIG, "--", "--apps=paper:8", "--timebase=1ps", status=2).stderr
    assert "choose a coarser --timebase" in message


def test_elements_wired_by_hand_in_plain_sst(sst):
    Path("plain.py").write_text("""
import sst
storage = sst.Component("storage", "orrery.io_storage")
scheduler = sst.Component("scheduler", "orrery.io_scheduler")
for index in range(2):
    job = sst.Component(f"job{index}", "orrery.io_application")
    job.addParams({"compute": "90s", "volume": "30GB", "processors": 300, "instances": 50})
    for port, peer in (("storage", storage), ("scheduler", scheduler)):
        sst.Link(f"{port}{index}").connect((job, port, "1ps"), (peer, f"application{index}", "1ps"))
sst.setStatisticLoadLevel(1)
sst.setStatisticOutput("sst.statOutputCSV", {"filepath": "stats.csv", "separator": ","})
sst.enableAllStatisticsForAllComponents()
""")
    execute(sst, "plain.py")
    header, *rows = (line.split(",") for line in Path("stats.csv").read_text().splitlines())
    times = [dict(zip(header, row, strict=True)) for row in rows if row[1] == "io_time"]
    assert [int(row["Count.u64"]) for row in times] == [50, 50]
    assert [float(row["Min.f64"]) for row in times] == pytest.approx([10, 10])
