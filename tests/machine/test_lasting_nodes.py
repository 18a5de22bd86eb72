# SPDX-License-Identifier: BSD-3-Clause
"""Jobs that start late, follow each other on the same nodes, and are killed."""

import json
import re
from pathlib import Path

import pytest

from orrery import InputError, Run, System, workload
from orrery.gpu_node.cluster import Training
from orrery.launch import find_config
from orrery.machine import Machine, MpiJob
from orrery.runs import records
from orrery.workload.skeletons import all_to_all, checkpointing, halo
from support import assert_restart_changes_nothing, assert_same_on_every_engine, execute, simulate

MIN = {"routing": "min"}


def run_of(jobs, *preset, **arguments):
    system = System()
    machine = Machine(system, jobs, *preset, **arguments)
    run = system.run_aside()
    return machine, run, records(run.tables["jobs"])


def halo_job(**fields):
    return MpiJob(workload.skeleton(halo, 8, iterations=2), **fields)


def test_a_job_reuses_the_nodes_of_one_that_has_ended_and_takes_its_time_alone():
    first = MpiJob(workload.skeleton(all_to_all, 8, iterations=1))
    machine, _, (before, after) = run_of(
        [first, halo_job(after=first, also_alone=True)], network=MIN
    )
    _, _, (alone,) = run_of([halo_job()], network=MIN)
    assert machine.nodes[0] == machine.nodes[1]
    assert 0 < after["start_s"] - before["end_s"] < 5e-6
    assert after["runtime_s"] == pytest.approx(alone["runtime_s"], rel=1e-3)
    assert after["slowdown"] == pytest.approx(1, rel=1e-3)


def test_a_late_job_waits_for_its_nodes_only_if_no_others_are_free():
    jobs = [halo_job(name="first"), halo_job(name="second", start="10us")]
    _, _, (first, second) = run_of(jobs, knl_nodes=8)
    assert second["start_s"] > first["end_s"]
    assert second["wait_s"] == pytest.approx(second["start_s"] - 10e-6)
    machine, _, (_, second) = run_of(jobs)
    assert (second["start_s"], second["wait_s"]) == (10e-6, 0)
    assert not set(machine.nodes[0]) & set(machine.nodes[1])


def flood(world):
    with world.repeat(1000):
        world.send(1, "8KiB", tag=5) if world.rank == 0 else world.recv(0, 5)


def listen(world):
    if world.rank == 0:
        world.compute("100us")
        world.send(1, 8, tag=5)
    else:
        world.recv(workload.ANY, workload.ANY)


def test_a_late_packet_of_a_killed_job_never_reaches_the_next():
    """The next job posts a wildcard at once, while the slow link still holds packets."""
    network = {**MIN, "host_latency": "20us", "buffer": "1MiB"}
    listener = workload.skeleton(listen, 2)
    killed = MpiJob(workload.skeleton(flood, 2), time_limit="60us", also_alone=True)
    _, run, (first, second) = run_of([killed, MpiJob(listener, after=killed)], network=network)
    _, _, (alone,) = run_of([MpiJob(listener)], network=network)
    assert (first["killed"], first["runtime_s"], second["killed"]) == (1, pytest.approx(60e-6), 0)
    assert run.metrics["late_messages"] > 10
    assert "job0_slowdown" not in run.metrics
    assert second["runtime_s"] == pytest.approx(alone["runtime_s"], rel=1e-6)
    assert run.metrics["mpi_unreceived_messages"] == 0


def test_the_monitor_counts_on_after_commands_that_a_kill_has_dropped():
    def burst(world, count):
        if world.rank == 0:
            world.waitall([world.isend(1, "8KiB") for _ in range(count)])
        else:
            world.waitall([world.irecv(0) for _ in range(count)])

    killed = MpiJob(workload.skeleton(burst, 2, count=300), time_limit="60us")
    jobs = [killed, MpiJob(workload.skeleton(burst, 2, count=20), after=killed)]
    monitor = {"sample_one_in": 1, "count_bits": 4, "log_size": "1MB"}
    _, run, _ = run_of(jobs, network={"host_bandwidth": "1GB/s"}, monitor=monitor)
    assert run.metrics["paths_complete"] > 20
    assert run.metrics["paths_ambiguous"] == run.metrics["paths_wrong"] == 0


@pytest.mark.parametrize("limit", ["150us", "420us", "1.1ms", "1.53ms"])
def test_a_killed_training_leaves_its_gpus_and_nics_to_the_next(limit):
    def training(**fields):
        return Training(network="resnet/1", params={"batch": 128, "overlap": True}, **fields)

    jobs = [training(name="killed", time_limit=limit), training(after="killed", also_alone=True)]
    _, run, (killed, after) = run_of(jobs, "dgx1", network=MIN)
    assert killed["killed"] == 1
    assert after["slowdown"] == pytest.approx(1, rel=0.01)
    assert run.metrics["gpu_checked_bytes"] > 0


def test_a_killed_writer_leaves_the_storage_to_the_next():
    writer = workload.skeleton(checkpointing, 4, size="4MB", iterations=1, compute="10us")
    jobs = [
        MpiJob(writer, name="killed", time_limit="1ms"),
        MpiJob(writer, after="killed", start="2ms", also_alone=True),
    ]
    _, run, (killed, after) = run_of(jobs, storage={"policy": "fcfs"}, network=MIN)
    assert run.tables["io_jobs"]["efficiency"][0] == pytest.approx(10e-6 / 1e-3, rel=0.2)
    assert killed["killed"] == 1
    assert after["slowdown"] == pytest.approx(1, rel=0.01)


def test_a_writer_can_be_killed_while_it_fills_a_burst_buffer():
    writer = workload.skeleton(checkpointing, 4, size="4MB", iterations=2, compute="10us")
    storage = {"policy": "fcfs", "bandwidth": "100MB/s", "burst_buffer": "16MB"}
    for limit in (1e-3, 20e-3):
        _, run, (killed,) = run_of([MpiJob(writer, time_limit=limit)], storage=storage, network=MIN)
        assert killed["killed"] == 1
        assert run.metrics["dilation"] >= 1 - 1e-6


def test_time_reaches_months_and_many_jobs_are_rows_without_metrics():
    jobs = [halo_job(name=f"day {day}", start=f"{day}d") for day in range(0, 100, 5)]
    _, run, rows = run_of(jobs, knl_nodes=8, network=MIN)
    assert [row["start_s"] for row in rows] == [86400 * day for day in range(0, 100, 5)]
    assert [row["runtime_s"] for row in rows] == pytest.approx(
        [rows[0]["runtime_s"]] * 20, rel=1e-3
    )
    assert run.warnings == []
    assert not [name for name in run.metrics if name.startswith("job")]
    days = simulate("skeleton", compute="100000s", iterations=2, ranks=2).metrics["runtime_s"]
    assert days == pytest.approx(200_000, rel=1e-8)


def test_the_ranks_of_a_node_share_its_nics():
    def pairs(world):
        world.send(world.rank + 4, "4MB") if world.rank < 4 else world.recv(world.rank - 4)

    def seconds(nics):
        Path("m.toml").write_text(
            f'base = "cori"\n[node]\nkind = "cpu"\nnics = {nics}\n[network]\nshape = "8,1,0,1"'
        )
        return run_of([MpiJob(workload.skeleton(pairs, 8), 4)], "m.toml")[2][0]["runtime_s"]

    assert seconds(1) == pytest.approx(16e6 / 10.2e9, rel=0.02)
    assert seconds(4) == pytest.approx(4e6 / 10.2e9, rel=0.02)


def test_ranks_on_a_gpu_node_reduce_over_nvlink_as_the_benchmark_does():
    trace = workload.skeleton(lambda world: world.allreduce("64MiB"), 8)
    _, _, (job,) = run_of([MpiJob(trace, 8, node_kind="gpu", name="sum")], "dgx-a100")
    benchmark = simulate("gpu_collective", node="dgx-a100", size="64MiB").metrics["time_s"]
    assert job["runtime_s"] == pytest.approx(benchmark, rel=0.06)
    host = MpiJob(trace, 8, node_kind="gpu", name="sum", mpi={"buffers": "host"})
    assert run_of([host], "dgx-a100")[2][0]["runtime_s"] > 10 * benchmark


def test_a_collective_across_gpu_nodes_uses_all_their_nics():
    def seconds(nics):
        gpus = '[gpu_node]\nmodel = "a100"\nnvlinks = []\nnvswitch_links = 12'
        text = f'base = "dgx1"\n{gpus}\n[node]\nnics = {nics}\n[network]\nshape = "8,1,0,1"'
        Path("m.toml").write_text(text + '\npacket_size = "32KiB"')
        trace = workload.skeleton(lambda world: world.allreduce("64MB"), 16)
        return run_of([MpiJob(trace, 8, node_kind="gpu", name="sum")], "m.toml")[2][0]["runtime_s"]

    assert seconds(1) / seconds(4) == pytest.approx(4, rel=0.25)


def test_training_and_mpi_use_the_machines_own_nodes_and_nics():
    def rate(**options):
        run = simulate("gpu_cluster", network="resnet/1", batch=16, nodes=2, curve=False, **options)
        return run.metrics["gpu_samples_per_s"]

    assert rate(set="node.nics=4") == rate(nics=4) != rate()
    trace = workload.skeleton(lambda world: world.allreduce("8MB"), 8)
    times = [
        run_of([MpiJob(trace, 8, node_kind=kind)], "dgx1")[2][0]["runtime_s"]
        for kind in (None, "gpu", "knl")
    ]
    assert times[0] == times[1] < times[2]


def test_a_late_job_that_may_wait_beside_idle_nodes_is_warned_of():
    jobs = [halo_job(name="a"), halo_job(name="b"), halo_job(name="late", start="1s")]
    system = System()
    Machine(system, jobs, knl_nodes=16)
    (warning,) = system.warnings
    assert warning.startswith("late was given nodes of a before the run")


def test_a_link_to_a_node_that_the_network_lacks_is_refused(sst):
    text = find_config("plain_machine").read_text()
    Path("small.py").write_text(text.replace('shape="1,2,1,3"', 'shape="1,2,1,2"'))
    assert re.search("it has a link on 'node[45]'", execute(sst, "small.py", status=2).stderr)


def test_a_ring_across_nodes_keeps_to_the_nvlinks_within_them():
    def seconds(socket_link):
        Path("m.toml").write_text(f'base = "dgx1"\n[socket_link]\nbandwidth = "{socket_link}"')
        trace = workload.skeleton(lambda world: world.allreduce("16MB"), 16)
        return run_of([MpiJob(trace, 8, node_kind="gpu", name="sum")], "m.toml")[2][0]["runtime_s"]

    assert seconds("1GB/s") == pytest.approx(seconds("10GB/s"), rel=0.01)


def test_work_that_a_job_leaves_on_its_gpus_is_dropped_with_a_warning():
    def job(name, waits, **fields):
        def main(world):
            world.allreduce("8MB", blocking=waits)
            world.compute("60us")

        return MpiJob(workload.skeleton(main, 16), 8, name=name, node_kind="gpu", **fields)

    _, run, rows = run_of([job("a", False), job("b", True, after="a", also_alone=True)], "dgx1")
    assert run.warnings == [
        "Nothing in a waited for some of its work on the GPUs, which was dropped."
    ]
    assert rows[1]["slowdown"] == pytest.approx(1, rel=0.05)


def test_ranks_that_share_nodes_and_a_distant_time_limit_give_no_warning():
    job = MpiJob(workload.skeleton(halo, 8, iterations=2), 4, time_limit="200d")
    assert run_of([job])[1].warnings == []


def test_a_skeleton_overlaps_work_on_streams():
    def step(world, overlaps):
        with world.stream(1) as computed:
            world.gpu_kernel(5e9, 0)
        with world.stream(2, after=[] if overlaps else [computed]) as copied:
            world.copy("5MB", "host", 0)
        world.waitall([computed, copied])

    def seconds(overlaps):
        job = MpiJob(workload.skeleton(step, 1, overlaps=overlaps), node_kind="gpu")
        return run_of([job], "dgx1")[2][0]["runtime_s"]

    assert seconds(True) == pytest.approx(5e9 / 10.6e12, rel=0.05)
    assert seconds(False) == pytest.approx(5e9 / 10.6e12 + 5e6 / 11.9e9, rel=0.05)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"after": "nobody"}, "comes after 'nobody'"),
        ({"start": "soon"}, "start of halo is 'soon'"),
        ({"start": -1}, "start of halo is '-1s'"),
        ({"time_limit": 0}, "time_limit of halo is '0s'"),
    ],
)
def test_a_wrong_time_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        run_of([halo_job(**fields)])


QUEUE = """
from orrery import Config, System, workload
from orrery.gpu_node.cluster import Training
from orrery.machine import Machine, MpiJob
from orrery.workload.skeletons import checkpointing, halo

writer = workload.skeleton(checkpointing, 6, size="300kB", iterations=2, compute="50us")
jobs = [
    MpiJob(writer, name="writer", time_limit="200us"),
    MpiJob(workload.skeleton(halo, 8, iterations=2), after="writer"),
    MpiJob(writer, name="late", start="350us"),
    Training(name="killed", network="resnet/1", params={"batch": 16}, time_limit="400us"),
    Training(network="resnet/1", nics=2, params={"batch": 16}, after="killed"),
]
system = System(Config(None).parse())
Machine(system, jobs, placement="random", monitor={"sample_one_in": 3, "blame": "on"})
system.run()
"""


def test_every_engine_and_a_restart_agree_on_a_queue(sst):
    config = Path("queue_of_jobs.py").resolve()
    config.write_text(QUEUE)
    run = assert_same_on_every_engine(sst, config)
    assert run.tables["jobs"]["killed"] == [1, 0, 0, 1, 0]
    assert_restart_changes_nothing(sst, config, "300us")


def test_a_machine_in_plain_sst(sst):
    config = find_config("plain_machine")
    assert not re.search(r"^\s*(from|import) orrery", config.read_text(), re.MULTILINE)
    execute(sst, config)
    run = Run("plain-machine")
    solver, transpose = records(run.tables["jobs"])
    assert transpose["start_s"] > solver["end_s"]
    assert 0.9 < solver["io_s"] / (3 * 2e6 / 1.5e9) < 1.01  # A mean rank is done before the last.
    assert solver["memory_s"] > 0
    assert run.metrics["paths_complete"] > 0


def test_a_rank_is_not_held_up_by_its_neighbour_on_the_node():
    def main(world):
        pair = world.split(lambda rank: rank % 2)
        if world.rank % 2 == 0:
            pair.allreduce(40_000_000)
        elif world.rank == 1:
            world.compute("2.15ms")
            world.send(3, 8)
        else:
            world.recv(1)

    workload.skeleton(main, 4).save("busy")
    ends = simulate("replay", trace="busy", ranks_per_node=2).tables["mpi_ranks"]["end_s"]
    assert ends[1] == pytest.approx(2.15e-3, rel=0.01)
    assert ends[0] > 3e-3


def test_a_run_whose_summary_fails_is_no_finished_run(sst, monkeypatch):
    monkeypatch.setenv("ORRERY_PYTHON", "false")
    done = execute(sst, find_config("gpu_copy"), "--", "--out", "copy", status=1)
    (kept,) = Path("copy").iterdir()
    assert kept.name in done.stdout + done.stderr
    assert json.loads(kept.read_text())["tables"]


def test_a_training_does_not_take_the_nics_that_another_asks_for():
    def seconds(nics):
        first = Training(name="a", nodes=2, iterations=1, nics=nics)
        second = Training(name="b", nodes=2, iterations=1, after=first)
        return run_of([first, second], "dgx1")[2][1]["runtime_s"]

    assert seconds(4) == pytest.approx(seconds(1), rel=0.05)
