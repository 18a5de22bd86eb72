# SPDX-License-Identifier: BSD-3-Clause
"""The estimate of a run's cost, its limit, its progress, and `orrery fidelity`."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from orrery import System, cost, native, workload
from orrery.machine import Machine, MpiJob, census
from orrery.workload.skeletons import BY_NAME
from support import ORRERY, orrery, refusal, simulate

#: As packets it is estimated at over two days, far from the limit of an hour.
HUGE = ["interference", "--checkpoint-size=10TB", "--checkpoints=1"]


@pytest.mark.parametrize("name", BY_NAME)
def test_the_census_counts_what_a_run_sends(name):
    trace = workload.skeleton(BY_NAME[name], 12, iterations=3)
    job = {
        "nodes": [rank // 2 for rank in range(12)],
        "communicators": trace.communicators,
        "sampled": list(range(12)),
        "programs": trace.programs,
        "libraries": '{"mpi_library": "cray-mpich"}',
    }
    (ranks,) = native.call("workload.census", {"jobs": [job], "packet_size": "2KiB"})
    metrics = simulate("skeleton", skeleton=name, ranks=12, ranks_per_node=2, iterations=3).metrics
    assert sum(rank["messages"] for rank in ranks) == metrics["messages_measured"]
    packets = sum(rank["packets"] for rank in ranks)
    # A message's header may take a packet more.
    assert (
        packets
        <= metrics["packets_delivered"]
        <= packets + sum(rank["flows"] + rank["messages"] for rank in ranks)
    )


@pytest.mark.parametrize(("main", "each"), [(BY_NAME["broadcast"], 1), (BY_NAME["all-reduce"], 32)])
def test_the_sample_of_ranks_does_not_favour_leaders(main, each, monkeypatch):
    def seconds():
        system = System()
        job = MpiJob(workload.skeleton(main, 1024, size="8KiB"), ranks_per_node=each)
        machine = Machine(system, [job])
        return census.cost_of(machine.batch.jobs, {}, machine.network).seconds

    sampled = seconds()
    monkeypatch.setattr(census, "_SAMPLED", 1023)
    assert 0.5 < sampled / seconds() < 2


def test_a_job_with_a_time_limit_is_never_refused():
    def main(world):
        with world.repeat(10**12):
            world.checkpoint("1MB")

    system = System()
    job = MpiJob(workload.skeleton(main, 2), time_limit="10h")
    Machine(system, [job], storage={"bandwidth": "100B/s"})
    assert system.run_aside().metrics["job0_killed"] == 1


def test_many_io_jobs_are_estimated_to_cost_more_under_an_online_policy():
    """These took 0.43 s under none, and 3.9 s under min-dilation."""
    jobs = [f"{77 + n // 8 * 0.256},235.8,64" for n in range(240) if n % 8 < 6]
    jobs += [f"{15360 + n * 25.6},423.4,128" for n in range(60)]
    Path("jobs.csv").write_text("\n".join(["compute,volume,processors", *jobs]))
    platform = ["--apps=jobs.csv", "--processors=19200", "--bandwidth=90GB/s", "--compare=off"]
    asking = {**os.environ, cost.ASK_VARIABLE: "1"}
    for policy, measured in (("none", 0.43), ("min-dilation", 3.9)):
        words = ["periodic_io", *platform, f"--policy={policy}", "--engine=builtin"]
        said = json.loads(orrery("run", *words, env=asking).stdout)
        assert measured / 2 < said["seconds"] < measured * 2


def test_a_job_of_one_rank_has_an_estimate():
    assert simulate("skeleton", ranks=1).metrics["runtime_s"] == pytest.approx(400e-6, rel=1e-3)


def test_terabytes_of_packets_are_refused_and_run_as_flows():
    message = refusal("run", *HUGE)
    assert "--network-model flow" in message
    assert "--max-wall-time" in message
    run = orrery("run", *HUGE, "--network-model=flow", "--no-report")
    assert "wrote 320 TB" in run.stdout
    assert "will take" not in run.stderr


@pytest.mark.parametrize(
    "command",
    [
        "skeleton --iterations 1000000000 --network-model flow --max-wall-time 1:30:00",
        "dragonfly --cycles 1000000000",
        "skeleton --max-wall-time 1ms --size 8B",
    ],
)
def test_other_long_runs_are_refused_without_naming_flows(command):
    message = refusal("run", *command.split(), "--engine=builtin")
    assert "would take about" in message
    assert "--network-model" not in message


def test_threads_do_not_shorten_the_estimate_of_one_component(sst):
    def estimate(*options):
        message = refusal("run", *HUGE, "--engine=sst", "--hosting=network", *options)
        return re.search(r"would take about (\S+ \w+)", message)[1]

    assert estimate("--sst-threads=2") == estimate()


def test_too_little_memory_is_refused():
    words = "skeleton --skeleton all-to-all --ranks 2000 --alltoall-algorithm linear --iterations 1"
    done = orrery("run", *words.split(), status=2, env={**os.environ, "ORRERY_MEMORY": "1GB"})
    assert "this run" in done.stderr


@pytest.mark.parametrize("model", ["packet", "flow"])
def test_a_long_run_is_announced_and_shows_its_progress(model):
    reader, terminal = pty.openpty()
    command = [ORRERY, "run", "skeleton", "--iterations=30000", f"--network-model={model}"]
    with subprocess.Popen([*command, "--engine=builtin"], stderr=terminal) as child:
        os.close(terminal)
        shown = ""
        while "left" not in shown:
            shown += os.read(reader, 1000).decode()
        child.terminate()
    os.close(reader)
    assert re.match(r"This run will take about \d+(\.\d)? min, and \d+ MB of memory", shown)
    assert "% simulated" in shown


def test_scale_down_divides_sizes_and_compute():
    job = {"skeleton": "all-pairs", "ranks": 4}
    small = simulate("skeleton", **job, size="1MB", compute="100us").metrics
    assert (
        simulate("skeleton", **job, size="1GB", compute="100ms", scale_down=1000).metrics == small
    )
    least = simulate("skeleton", **job, size="1GB", scale_down=1e9).metrics
    assert least["mpi_bytes"] == least["messages"] * 65536


def test_fidelity_cuts_a_case_down_and_compares():
    lines = orrery("fidelity", *HUGE, "--budget=2s").stdout.splitlines()
    assert "divided by" in lines[0]
    (writer,) = (line for line in lines if "Run time of writer1" in line)
    assert re.search(r"\d [mµ]?s +[\d.]+ [mµ]?s ", writer)
    assert abs(float(writer.split()[-1].rstrip("%"))) < 5


def test_fidelity_compares_each_size_of_a_benchmark():
    said = orrery("fidelity", "mpi_benchmark", "--size=8B,1MB").stdout
    assert "One call with 8 B" in said
    assert "One call with 1,000,000 B" in said


def test_fidelity_names_the_jobs_that_were_killed():
    said = orrery("fidelity", "congestion", "--nodes=16", "--duration=1.5ms").stdout
    assert said.count("reached their time limit") == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("skeleton --network-model flow", "sets --network-model itself"),
        ("skeleton --budget soon", "must be a time"),
        ("skeleton --iterations 1000000", "fewer ranks or iterations"),
        ("dragonfly --cycles 100", "synthetic traffic"),
        ("knl_stream", "no choice of network model"),
        ("skeleton --set network.network_model=flow", "sets the network's model itself"),
        ("gpu_cluster --budget 0.001s", "only MPI jobs"),
        ("skeleton --sample-one-in 5", "no monitor"),
    ],
)
def test_fidelity_names_what_it_cannot_do(command, message):
    assert message in refusal("fidelity", *command.split())


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.2, "1 s"), (99.9, "100 s"), (4380, "73 min"), (11000, "3.1 h"), (1e12, "31,688 years")],
)
def test_durations_have_two_digits(seconds, text):
    assert cost.duration(seconds) == text
