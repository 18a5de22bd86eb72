# SPDX-License-Identifier: BSD-3-Clause
"""The default policy does no harm, and the policy hybrid serves unsuitable jobs online."""

import random
from pathlib import Path

import pytest

from orrery import Run, System, io_scheduler
from orrery.io_scheduler import Job
from orrery.options import Options
from orrery.runs import records
from support import orrery, simulate

HEADER = "name,compute,volume,processors,instances,periodic\n"


def assert_no_worse_than_none(run):
    own, *others = records(run.tables["io_policies"])
    (none,) = (row for row in others if row["policy"] == "none")
    assert own["sys_efficiency"] >= none["sys_efficiency"] * (1 - 1e-6)
    assert own["dilation"] <= none["dilation"] * (1 + 1e-6)
    assert own["mean_wait_s"] <= none["mean_wait_s"] * (1 + 1e-6)


def random_jobs(draw):
    """Endless, long-lived, short-lived and irregular jobs in any mix, at any load."""
    lives = draw.sample([None, 1, 3, 30, 200], draw.randint(1, 2))
    load, irregular = draw.choice([0.05, 0.3, 1]), draw.choice([0, 0, 0.3])
    jobs = []
    for number in range(draw.randint(2, 4 if None in lives else 12)):
        instances = draw.choice(lives)
        compute = draw.choice([60, 100, draw.uniform(50, 300)])
        jobs.append(
            Job(
                f"job{number}",
                compute,
                compute * load * draw.uniform(0.2, 2) * 1e9,
                draw.choice([40, 100, 160] if None in lives else [40, 160, 320]),
                draw.choice([0, draw.uniform(0, 2000)]),
                instances,
                periodic=not instances or draw.random() >= irregular,
            )
        )
    return jobs


@pytest.mark.parametrize("seed", range(24))
def test_the_default_is_no_worse_than_none_on_random_tables(seed):
    draw = random.Random(seed)
    jobs = random_jobs(draw)
    jitter = {"compute_jitter": 0.02} if any(job.periodic for job in jobs) else {}
    params = draw.choice([{}, {}, jitter, {"interference": 0.05}, {"burst_buffer": "20GB"}])
    system = System(Options(timebase="1us"))
    io_scheduler.Centre(system, **params).add_jobs(jobs, ["none"])
    system.run("run")
    assert_no_worse_than_none(Run("run"))


def test_a_queue_of_short_jobs_is_served_online():
    draw = random.Random(1)
    rows = [
        f"{500 * number},{(nodes := 2 ** draw.randint(5, 10))},{draw.choice([900, 1800, 3600])},"
        f"{nodes / 5},{draw.randint(1, 4)}\n"
        for number in range(80)
    ]
    Path("jobs.csv").write_text("submit,nodes,compute,volume (TB),instances\n" + "".join(rows))
    machine = ("--processors=2048", "--processor-bandwidth=5GB/s", "--bandwidth=1TB/s")
    command = ("run", "periodic_io", "--engine=builtin", "--no-report", "--apps=jobs.csv", *machine)
    text = orrery(*command, "--out=run").stdout
    run = Run("run")
    assert_no_worse_than_none(run)
    assert run.metrics["io_none_efficiency_gain"] > 0.01
    assert run.metrics["io_paced_instances"] == 0

    waits = [job["started_s"] - job["arrived_s"] for job in records(run.tables["io_jobs"])]
    assert run.metrics["io_mean_wait_s"] == pytest.approx(sum(waits) / len(waits))
    assert f"mean {run.metrics['io_mean_wait_s'] / 3600:.4g} h" in text
    assert "on 2,048 processors of 5 GB/s and a file system of 1,000 GB/s" in text
    assert "jupiter" not in text

    published = orrery(*command, "--policy=persched", "--compare=off").stdout
    assert "Warning: The run falls short of what its patterns promised" in published


def test_jobs_with_jitter_are_served_online():
    run = simulate("periodic_io", apps="paper:2", compute_jitter=0.01, compare="none")
    assert_no_worse_than_none(run)
    assert run.metrics["io_none_efficiency_gain"] > 0
    assert run.metrics["io_paced_instances"] == 0


def test_the_papers_set_keeps_its_pattern():
    run = simulate("periodic_io", compare="off")
    assert run.facts["io_scheduler"]["chosen_policy"] == "persched"
    assert round(run.metrics["sys_efficiency"], 4) == 0.4798
    assert round(run.metrics["dilation"], 3) == 1.087


@pytest.mark.parametrize(
    "third", ["40,10,40,5,yes", "40,10,40,200,no", "0.002,0.0002,40,50000,yes"]
)
def test_hybrid_serves_a_short_irregular_or_rapid_job_beside_the_pattern(third):
    Path("jobs.csv").write_text(f"{HEADER}a,90,30,300,200,yes\nb,90,30,300,200,yes\nc,{third}\n")
    run = simulate("periodic_io", apps="jobs.csv", policy="hybrid", compare="off")
    assert set(run.tables["io_schedule"]["job"]) == {0, 1}
    assert (run.metrics["io_paced_instances"], run.metrics["io_late_instances"]) == (400, 0)
    assert max(run.tables["io_jobs"]["dilation"][:2]) < 1.05  # With no scheduler it is 1.1.


def test_hybrid_is_min_dilation_if_no_job_suits_a_pattern():
    Path("jobs.csv").write_text(f"{HEADER}a,20,60,300,9,yes\nb,30,45,300,7,yes\n")
    hybrid, online, none = (
        simulate("periodic_io", apps="jobs.csv", policy=policy, compare="off").tables["io_jobs"]
        for policy in ("hybrid", "min-dilation", "none")
    )
    assert hybrid == online != none


def write_queue(jobs):
    rows = (
        f"j{n},{10 + n % 97},{1 + n % 31},{8 << n % 4},{200 * n},{3 + n % 30}" for n in range(jobs)
    )
    Path("queue.csv").write_text(
        "name,compute,volume,processors,start,instances\n" + "\n".join(rows)
    )
    return "queue.csv"


def test_many_jobs_get_fewer_baselines_unless_they_are_named_and_a_small_report():
    printed = orrery("run", "periodic_io", "--apps", write_queue(2000), "--out", "usual").stdout
    assert "Left out for speed" in printed
    assert set(Run("usual").tables["io_policies"]["policy"]) == {"auto", "none", "min-dilation"}
    assert Path("usual/report.html").stat().st_size < 8e6
    named = simulate("periodic_io", apps="queue.csv", policy="none", compare="fcfs,max-sys-eff")
    assert named.tables["io_policies"]["policy"] == ["none", "fcfs", "max-sys-eff"]


def test_very_different_periods_converge_in_a_dozen_of_the_longer():
    Path("two.csv").write_text("compute,volume,processors\n86400,1000,320\n1,0.1,320\n")
    metrics = simulate("periodic_io", apps="two.csv", policy="none", compare="off").metrics
    assert metrics["converged"] == 1
    assert metrics["io_duration_s"] < 13 * 86400
