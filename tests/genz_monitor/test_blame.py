# SPDX-License-Identifier: BSD-3-Clause
"""Who delayed whom."""

import os
import struct
from pathlib import Path

import pytest

from findings.programs import run_jobs
from orrery import workload
from orrery.genz_monitor.blame import blame_matrix
from orrery.genz_monitor.findings import LOG_FILE, findings
from orrery.machine import MpiJob
from orrery.report import write_report
from orrery.runs import records
from support import assert_restart_changes_nothing, assert_same_on_every_engine, refusal, simulate

# Routers have three nodes. The first two jobs share the link from router 0 to router 1, and the
# third has a group to itself.
CONFIG = """
from orrery import Config, System, dragonfly, genz_monitor, workload

config = Config("")
config.add_argument("--blame", default="on")
config.add_argument("--shares", default="1")
options = config.parse()

def chatter(world):
    with world.repeat(20):
        world.compute("2us")
        world.send(1, 64) if world.rank == 0 else world.recv(0)

def flood(world):
    if world.rank < 2:
        world.send(world.rank + 2, "400KB")
    else:
        world.recv(world.rank - 2)

jobs = [workload.skeleton(main, ranks) for main, ranks in ((chatter, 2), (flood, 4), (chatter, 2))]
jobs[0].name, jobs[1].name, jobs[2].name = "victim", "<b>flood", "bystander"
system = System(options)
network = dragonfly.Network(
    system, shape="3,2,1,3", routing="min", traffic="none", packet_size="1KiB",
    class_shares=options.shares, local_bandwidth="16GB/s",
)
load = workload.Workload(system, network, jobs, placement="file:nodes.txt")
genz_monitor.Monitor(system, network, load, sample_one_in=1, blame=options.blame)
system.run()
"""


@pytest.fixture
def config():
    Path("nodes.txt").write_text("\n".join(["0", "3", "1", "2", "4", "5", "6", "9"]))
    Path("jobs.py").write_text(CONFIG)
    return Path("jobs.py").resolve()


@pytest.mark.parametrize("shares", ["1", "2,1"])
def test_the_aggressor_is_named_and_the_bystander_cleared(config, shares):
    run = simulate(config, shares=shares)
    matrix = blame_matrix(run)
    assert matrix["victim"]["<b>flood"] > 0.9 * sum(matrix["victim"].values())
    assert matrix["victim"]["bystander"] == matrix["<b>flood"]["bystander"] == 0
    assert sum(matrix["bystander"].values()) == 0
    assert run.metrics["blame_job0_by_job1_s"] > run.metrics["blame_job0_by_job2_s"] == 0
    rows = [row for row in records(run.tables["blame"]) if row["victim"] == "victim"]
    worst = max(rows, key=lambda row: row["delay_s"])
    assert (worst["victim_site"].split()[-1], worst["aggressor_site"].split()[-1]) == (
        "chatter",
        "flood",
    )

    # The blame accounts for the waits that the records' own times show.
    waited = sum(row["delay_ns"] for row in findings(run)["contexts"]) / 1e9
    assert sum(sum(row.values()) for row in matrix.values()) == pytest.approx(waited, rel=0.02)


def test_blame_changes_nothing_that_it_watches(config):
    kept, plain = simulate(config), simulate(config, blame="off")
    assert "blame" not in plain.tables
    for name in ("runtime_s", "latency_mean_ns", "paths_complete"):
        assert kept.metrics[name] == plain.metrics[name]
    headers = [
        struct.unpack_from("<I2xH", (run.folder / LOG_FILE).read_bytes(), 8)
        for run in (plain, kept)
    ]
    assert headers == [(3, 0), (3, 1)]
    os.truncate(kept.folder / LOG_FILE, kept.metrics["log_bytes"] - 40)
    assert "lacks 2 of" in findings(kept)["damage"]


def test_engines_and_restarts_agree(sst, config):
    assert_same_on_every_engine(sst, config, shares="2,1")
    assert_restart_changes_nothing(sst, config, "9us", shares="2,1")


def test_the_report_shows_the_matrix_and_both_lines(config, open_report):
    text = open_report(write_report(simulate(config))).inner_text("body")
    section = text[text.rindex("Who delayed whom") : text.rindex("Where the messages waited")]
    for words in ("<b>flood", "in chatter", "in flood"):
        assert words in section


def test_a_log_too_small_for_blame_is_refused():
    assert "takes 80B" in refusal("run", "ncast", "--ranks=4", "--blame=on", "--log-size=60B")


def test_the_report_draws_only_the_jobs_that_lost_the_most():
    program = workload.skeleton(workload.skeletons.all_to_all, 4, iterations=1)
    jobs = [MpiJob(program, name=f"job{number}", placement="random") for number in range(14)]
    run = run_jobs(jobs, network={"network_model": "flow"})
    report = write_report(run).read_text()
    assert "Of 14 jobs, these 12 lost the most time to others." in report
    assert "all other jobs" in report
