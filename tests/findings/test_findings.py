# SPDX-License-Identifier: BSD-3-Clause
"""What the critical path finds, on programs whose answers are known."""

import inspect

import pytest

from findings.programs import causes_of, run_jobs, run_of, slow_broadcast, slow_ring
from orrery import Run, workload
from orrery.machine import MpiJob
from orrery.runs import records
from support import (
    ROOT,
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    execute,
    orrery,
    simulate,
)


@pytest.mark.parametrize("main", [slow_broadcast, slow_ring])
def test_a_slow_rank_is_named_with_its_line_and_the_monitor_is_silent(main):
    workload.skeleton(main, 16).save("trace")
    run = simulate("replay", trace="trace")
    (finding,) = run.findings
    line = inspect.getsourcelines(main)[1] + 2
    assert (finding["kind"], finding["job"], finding["rank"]) == ("imbalance", "trace", 5)
    assert finding["context"].endswith(f"programs.py:{line} in {main.__name__}")
    assert finding["gain_s"] == pytest.approx(0.05, rel=0.01)
    assert run.metrics["network_matters"] == 0
    assert not [note for note in run.results["notes"] if "monitor" in note]


@pytest.mark.parametrize(
    ("slow", "words"),
    [
        ({2, 9}, "Rank 2 computes longer than a typical rank, as does rank 9"),
        (set(range(16)) - {7}, "Rank 7 has too little to do"),
    ],
)
def test_the_other_slow_ranks_or_the_idle_one_are_named(slow, words):
    def main(world):
        world.compute("2ms" if world.rank in slow else "1ms")
        world.barrier()

    assert words in run_of(main).findings[0]["text"]


def test_a_run_that_only_waits_for_latency_has_no_statement_of_the_monitor():
    run = simulate("skeleton", skeleton="all-reduce", ranks=16, size="8B", compute="1ns")
    assert run.findings[0]["kind"] == "latency"
    assert run.findings[0]["context"] == "MPI_Allreduce in all_reduce"
    assert run.metrics["network_matters"] == 0
    assert [note for note in run.results["notes"] if "The library's part" in note]


def test_nothing_is_named_where_nothing_would_gain():
    run = simulate("skeleton", skeleton="broadcast", ranks=16, size="8B", compute="1s")
    assert run.findings == []
    assert run.results["notes"] == [
        "Critical path: 100% compute",
        "Findings: none. Nothing would gain 1% of the run time.",
    ]


@pytest.mark.parametrize("model", ["packet", "flow"])
def test_thin_global_links_are_named(model):
    options = {"skeleton": "all-to-all", "ranks": 72, "iterations": 1, "network_model": model}
    first = simulate("skeleton", global_bandwidth="0.5GB/s", **options).findings[0]
    assert (first["kind"], first["link"]) == ("bandwidth", "global")


def test_the_first_finding_of_a_recording_does_not_change_with_the_seed():
    firsts = [simulate("replay", trace="heat", seed=seed).findings[0] for seed in range(1, 5)]
    assert len({(one["kind"], one["rank"], one["context"]) for one in firsts}) == 1


def rotating(world):
    for step in range(16):
        world.compute("2ms" if world.rank == step else "1ms")
        world.barrier()


def serial_section(world):
    with world.repeat(10):
        if world.rank == 0:
            world.compute("1ms")
        world.bcast(8)
        world.compute("1ms")
        world.barrier()


def more_calls(world):
    with world.repeat(10):
        for _ in range(2 if world.rank == 7 else 1):
            world.compute("1ms")
        world.barrier()


def half_idle_with_gaps(world):
    """As in a recording, the idle ranks have short gaps in the context of the others' work."""
    for step in range(20):
        if world.rank < 8 or step % 3 == 0:
            world.compute("1ms" if world.rank < 8 else "100ns")
        world.barrier()


def three_programs(world):
    with world.repeat(10):
        if world.rank % 3 == 0:
            world.compute("1ms")
        elif world.rank % 3 == 1:
            world.compute(1e-3)
        else:
            world.compute("1000us")
        world.barrier()


def in_other_pieces(world):
    with world.repeat(10):
        for _ in range(pieces := 1 + 3 * (world.rank % 2)):
            world.compute(2e-3 / pieces)
        world.barrier()


def wavefront(world):
    if world.rank > 0:
        world.recv(world.rank - 1)
    world.compute("1ms")
    if world.rank + 1 < world.size:
        world.send(world.rank + 1, 8)


@pytest.mark.parametrize(
    ("main", "gain_ms"),
    [
        (rotating, 15),
        (serial_section, 10),
        (more_calls, 10),
        (half_idle_with_gaps, 10),
        (three_programs, 0),
        (in_other_pieces, 0),
        (wavefront, 0),
    ],
)
def test_what_balanced_compute_gains(main, gain_ms):
    assert 1e3 * causes_of(run_of(main), "gain_s")["imbalance"] == pytest.approx(gain_ms, abs=0.1)


def test_a_gain_ends_where_another_path_becomes_critical():
    def main(world):
        if world.rank == 0:
            world.send(1, "10MB")
        elif world.rank == 1:
            world.recv(0)
        else:
            world.compute("1.5ms")

    run = run_of(main, 8, network={"host_bandwidth": "5GB/s"})
    assert causes_of(run, "path_s")["bandwidth"] > 1.99e-3
    assert causes_of(run, "gain_s")["bandwidth"] == pytest.approx(run.metrics["runtime_s"] - 1.5e-3)


def test_a_transfer_that_hides_behind_compute_is_no_finding():
    def main(world):
        with world.stream(1) as request:
            world.allreduce("1MB")
        world.compute("5ms")
        world.wait(request)

    assert run_of(main, 8).findings == []


@pytest.mark.parametrize("config", ["machine", "interference", "gpu_training", "ncast", "showcase"])
def test_the_causes_add_up_to_each_run_time(config):
    run = simulate(config, **({"ranks": 64} if config == "ncast" else {}))
    runtimes = {job["name"]: job["runtime_s"] for job in records(run.tables["jobs"])}
    for name in set(run.tables["causes"]["job"]):
        parts = causes_of(run, "path_s", name).values()
        assert min(parts) >= 0
        assert sum(parts) == pytest.approx(runtimes[name], rel=1e-9)
    gains = [finding["gain_s"] for finding in run.findings]
    assert gains == sorted(gains, reverse=True)
    assert sum(
        note.startswith(("  1.", "  2.", "  3.", "  4.")) for note in run.results["notes"]
    ) == min(len(gains), 3)


def test_the_blame_on_others_adds_up_to_the_slowdown():
    metrics = simulate("machine").metrics
    blame = [metrics[f"blame_job0_by_job{other}_s"] for other in range(4)]
    assert metrics["job0_slowdown"] > 1.1
    assert sum(blame) == pytest.approx(metrics["job0_runtime_s"] - metrics["job0_alone_s"])
    assert blame[0] == 0
    assert max(blame) == blame[1]


def test_a_killed_job_has_no_findings_and_the_others_keep_theirs():
    jobs = [
        MpiJob(workload.skeleton(slow_ring, 8), name="killed", time_limit="3ms"),
        MpiJob(workload.skeleton(slow_broadcast, 8), name="whole"),
    ]
    run = run_jobs(jobs)
    assert [finding["job"] for finding in run.findings] == ["whole"]
    assert "There are no findings for what did not run to its end: killed." in run.results["notes"]


def test_a_benchmarks_baselines_have_no_findings():
    assert {finding["job"] for finding in simulate("gpu_training").findings} == {"node"}


def test_the_pictures_do_not_grow_with_the_trace():
    def rows(steps):
        def main(world):
            with world.repeat(steps):
                world.compute("1us")
                world.sendrecv((world.rank + 1) % world.size, 8, (world.rank - 1) % world.size)

        tables = run_of(main, 4, network={"network_model": "flow"}).tables
        return len(tables["timeline"]["rank"]), len(tables["critical_path"]["rank"])

    assert rows(5)[0] < 100
    for steps in (2_000, 40_000):
        spans, stays = rows(steps)
        assert 1024 <= spans <= 4096
        assert 128 <= stays <= 640


def test_the_timeline_of_a_waiting_rank_shows_its_streams():
    def main(world):
        with world.stream(1):
            world.gpu_kernel(1e10, 0)
            world.allreduce("64MB")

    run = run_jobs([MpiJob(workload.skeleton(main, 2), ranks_per_node=2)], preset="dgx1")
    spans = [span for span in records(run.tables["timeline"]) if span["rank"] == 0]
    kernel, transfer = (span for span in spans if span["end_s"] - span["start_s"] > 1e-4)
    assert kernel["compute_s"] == pytest.approx(kernel["end_s"] - kernel["start_s"], rel=0.05)
    assert (transfer["compute_s"], transfer["site"].split()[0]) == (0, "MPI_Allreduce")


def test_every_engine_finds_the_same(sst):
    options = {
        "skeleton": "mix",
        "ranks": 48,
        "iterations": 1,
        "placement": "random",
        "random_slow_links": 3,
    }
    run = assert_same_on_every_engine(sst, "skeleton", **options)
    assert {"link", "interference"} <= {finding["kind"] for finding in run.findings}
    assert_restart_changes_nothing(sst, "skeleton", "150us", **options)
    assert Run("restarted").findings == run.findings


def test_plain_sst_prints_the_same_headline(sst):
    def headline(done):
        return done.stdout.partition("Engine:")[0]

    plain = execute(sst, ROOT / "sst-configs/replay.py", "--", "--out", "plain")
    assert "Findings:\n  1. Imbalance." in plain.stdout
    assert headline(plain) == headline(orrery("run", "replay", "--engine", "builtin"))
    execute(sst, ROOT / "sst-configs/plain_machine.py")
    assert Run("plain-machine").findings
