# SPDX-License-Identifier: BSD-3-Clause
"""The reference configurations, against real logs and on every engine."""

import json
from pathlib import Path

import pytest

from batch.schedules import write_swf
from orrery import machine_file
from orrery.batch import mixes
from orrery.launch import Engine
from orrery.machine.site import site_of
from orrery.runs import records
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

JOBS = (0, 100, 6, 100), (1, 100, 8, 100), (2, 100, 10, 100), (3, 300, 2, 300), (4, 50, 2, 50)


def test_the_real_slurm_run_of_the_micro_cluster(shared_data):
    folder = shared_data / "batch/slurm-micro"
    metrics = simulate("batch", log=folder / "sacct.txt", slurm_conf=folder / "slurm.conf").metrics
    assert metrics["jobs_completed"] == 500
    assert (metrics["logged_mean_wait_s"], metrics["logged_makespan_s"]) == pytest.approx(
        (12301, 51464), abs=1
    )
    assert metrics["mean_wait_s"] == pytest.approx(12301, rel=0.05)
    assert metrics["makespan_s"] == pytest.approx(51464, rel=0.05)
    # The paper has 57 minutes. docs/batch.md publishes this miss, which must get no worse.
    assert metrics["start_error_sd_s"] < 86 * 60


def test_kth_under_easy(shared_data):
    metrics = simulate("batch", log=shared_data / "batch/KTH-SP2.swf.gz").metrics
    assert metrics["jobs_completed"] == 28489
    assert metrics["mean_wait_s"] == pytest.approx(6900, rel=0.02)
    assert metrics["logged_mean_wait_s"] == pytest.approx(15390, abs=1)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("", {"nodes": 10}),
        ("", {"nodes": 5, "cores_per_node": 2}),
        ("; MaxNodes: 2\n; MaxProcs: 10\n", {}),
        ("", {"machine": "cori", "nodes": 10, "cores_per_node": 1}),
        ("", {"machine": "archer", "nodes": 2, "set": "node.cores=5", "placement": "groups"}),
    ],
)
def test_each_way_to_give_the_nodes(header, options):
    run = simulate("batch", log=write_swf(*JOBS, header=header), **options)
    assert run.facts["batch"]["cores"] == 10
    assert run.tables["jobs"]["start_s"] == [0, 100, 303, 3, 4]


def test_a_machine_file_gives_all_of_its_nodes():
    facts = simulate("batch", log=write_swf(*JOBS), machine="archer").facts["batch"]
    assert facts["nodes"] >= 4920
    assert facts["cores"] == 24 * facts["nodes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give --nodes, --slurm-conf or --machine"),
        ("--nodes 0", "0 nodes"),
        ("--nodes 4 --cores-per-node 0", "0 cores"),
        ("--machine cori", "give --nodes"),
        ("--machine archer --nodes 99999", "has 4"),
        ("--nodes 4 --placement switches", "there are no switches"),
        ("--nodes 4 --policy easy --slurm-set bf_window=5", "needs --policy slurm"),
        ("--nodes 4 --reservations nodes", "needs the policy slurm"),
        ("--nodes 4 --jobs 5", "--jobs has no effect"),
        ("--nodes 4 --slurm-conf slurm.conf", "--nodes has no effect"),
        ("--slurm-conf absent.conf", "cannot read absent.conf"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    Path("slurm.conf").write_text("NodeName=n\nPartitionName=p Nodes=n")
    command = "run", "batch", "--engine=builtin", "--log", write_swf(*JOBS)
    assert message in refusal(*command, *arguments.split())


def test_the_exported_schedule_runs_again_as_it_was():
    first = simulate("batch", jobs=300, policy="conservative")
    Path("out.swf").write_text(orrery("export", first.folder, "--swf").stdout)
    again = simulate("batch", log="out.swf", policy="conservative")
    assert (
        again.metrics["mean_wait_s"]
        == again.metrics["logged_mean_wait_s"]
        == first.metrics["mean_wait_s"]
        > 0
    )
    assert again.metrics["start_error_sd_s"] == 0
    assert "no schedule to export" in refusal("export", simulate("gpu_copy").folder, "--swf")


def test_the_tables_add_up():
    run = simulate("batch", jobs=500)
    for by in ("user", "account", "cores"):
        rows = [row for row in records(run.tables["waits"]) if row["by"] == by]
        total = sum(row["jobs"] * row["mean_wait_s"] for row in rows)
        assert total == pytest.approx(500 * run.metrics["mean_wait_s"])
    queue = run.tables["queue"]
    assert sum(queue["utilization"]) / 400 == pytest.approx(run.metrics["utilization"], abs=1e-5)
    # This is Little's law.
    assert sum(queue["queued_jobs"]) / 400 == pytest.approx(
        total / run.metrics["makespan_s"], rel=1e-4
    )


@pytest.mark.parametrize("policy", ["easy", "conservative", "slurm"])
def test_every_engine_and_a_restart_agree(sst, policy):
    options = {"jobs": 300, "days": 2, "policy": policy, "placement": "random"}
    options |= (
        {"slurm_set": "PriorityWeightFairshare=99 PriorityWeightAge=50"}
        if policy == "slurm"
        else {}
    )
    assert_same_on_every_engine(sst, "batch", **options)
    assert_restart_changes_nothing(sst, "batch", "100000s", **options)


def test_the_report_keeps_names_as_text(open_report):
    rows = [
        f"{n}|<img src=x onerror=alert({n})>|a{n}|1700000000|170000000{n}|1:00|2:00|{n}"
        for n in (1, 2, 3)
    ]
    Path("sacct.txt").write_text(
        "\n".join(["JobID|User|Account|Submit|Start|Elapsed|Timelimit|NCPUS", *rows])
    )
    orrery("run", "batch", "--engine=builtin", "--log=sacct.txt", "--nodes=2", "--out=run")
    text = open_report(Path("run/report.html")).inner_text("main")
    for words in (
        "Simulated against logged waits",
        "Waits by account",
        "onerror=alert(2)>",
        "can never run",
    ):
        assert words in text


def test_a_log_of_which_no_job_can_run_still_has_a_report():
    done = orrery("run", "batch", "--engine=builtin", "--log", write_swf((0, 1, 9, 1)), "--nodes=2")
    assert "0 of 1 job" in done.stdout
    assert "Report:" in done.stdout


def test_the_generated_mix_has_the_totals_of_rush():
    jobs = mixes.RUSH.log().jobs
    assert len(jobs) == 65000
    assert sum(job.runtime_s * job.request.cores for job in jobs) == pytest.approx(
        3.3e6 * 3600, rel=1e-4
    )
    assert len({job.owner.account for job in jobs}) == 83
    assert all(job.runtime_s <= job.limit_s for job in jobs)


def test_a_study_of_node_sharing_on_your_own_files():
    Path("slurm.conf").write_text("NodeName=n CPUs=4\nPartitionName=p Nodes=n Default=YES")
    log = write_swf(*[(0, 100, 1, 100)] * 4)
    run = simulate("slurm_study", Engine(), study="sharing", log=log, slurm_conf="slurm.conf")
    assert (run.metrics["makespan_change"], run.metrics["wait_change_mean_s"]) == (3, 150)


def test_a_study_counts_the_jobs_that_only_one_of_its_runs_has():
    Path("slurm.conf").write_text("NodeName=n CPUs=4\nPartitionName=p Nodes=n Default=YES")
    files = (
        "--log",
        write_swf(*JOBS[3:]),
        "--slurm-conf=slurm.conf",
        "--change=PartitionName=p MaxTime=2",
    )
    printed = orrery("run", "slurm_study", "--engine=builtin", "--no-report", *files).stdout
    assert printed.splitlines()[1].startswith("  Mean wait")
    assert "Warning: 1 job ran in only one of the two runs" in printed


def test_a_preset_gives_the_scheduler_its_cores():
    cores = {name: site_of(machine_file.load(name), 2).cores for name in ("cori", "selene")}
    assert cores == {"cori": 2 * 68, "selene": 2 * 128}
    for name in machine_file.preset_names():
        assert "cores" in machine_file.load(name).part("node"), name


def test_too_few_nodes_for_programs_are_refused_with_a_remedy():
    assert "give 8 or more nodes" in refusal("run", "batch_programs", "--nodes=7")
    assert simulate("batch_programs", nodes=8, jobs=10).metrics["flows"] > 0


def test_a_study_of_your_log_warns_that_the_nodes_are_not_yours():
    run = simulate("slurm_study", Engine(), log=write_swf(*JOBS))
    assert any("the cluster Rush" in warning for warning in run.warnings)


@pytest.mark.parametrize(("config", "jobs"), [("batch", 1), ("batch_programs", 8)])
def test_too_few_generated_jobs_to_fill_the_machine_still_run(config, jobs):
    run = simulate(config, jobs=jobs)
    assert (run.metrics["jobs_completed"], run.metrics["jobs_killed"]) == (jobs, 0)
    assert any("of its usual load" in warning for warning in run.warnings)


def fast_tier(*arguments):
    return json.loads(orrery("fast-tier", "--json", *arguments).stdout)


def test_the_survey_in_a_fast_tier():
    answer = fast_tier("--bound-share=0.5")
    assert list(answer["share_that_fits"].values()) == pytest.approx([0.61, 0.672, 0.796])
    gains = answer["speedups"]
    assert 1 < gains["cache"] < gains["flat"] <= gains["best"] < 2


def test_a_log_in_a_fast_tier():
    """A quarter of the node hours use 4 GiB a node, and the rest 32 GiB."""
    Path("sacct.txt").write_text(
        "JobID|Submit|Elapsed|NNodes|NTasks|MaxRSS\n1|1700000000|1:00:00|1||\n1.0|1700000000|1:00:00|1|4|1G\n"
        "2|1700000000|1:00:00|3||\n2.0|1700000000|1:00:00|3|6|16G\n"
    )
    answer = fast_tier("--log=sacct.txt")
    assert set(answer["share_that_fits"].values()) == {0.25}

    def time_of_a_byte(gib, place):
        return (
            simulate("knl_stream", footprint=f"{gib}GiB", place=place).metrics["kernel_time_s"]
            / gib
        )

    in_flat = time_of_a_byte(4, "preferred") / 4 + 3 * time_of_a_byte(32, "preferred") / 4
    assert answer["speedups"]["flat"] == pytest.approx(
        time_of_a_byte(16, "ddr") / in_flat, rel=0.03
    )
    assert "no job's use of memory" in refusal(
        "fast-tier", "--log", write_swf(*JOBS), "--cores-per-node=2"
    )
