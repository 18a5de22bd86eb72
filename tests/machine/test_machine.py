# SPDX-License-Identifier: BSD-3-Clause
"""Kernels, checkpoints and the split of time against arithmetic, and what a machine refuses."""

import json
from pathlib import Path

import pytest

from orrery import Run, System, dragonfly, gpu_node, native
from orrery.errors import InputError, OrreryError
from orrery.gpu_node.cluster import Training
from orrery.machine import Machine, MpiJob, Preset
from orrery.machine.findings import time_split
from orrery.workload import Workload, read_trace, skeleton
from orrery.workload.skeletons import checkpointing, halo, stencil

ONE_ROUTER = {"shape": "8,1,0,1", "routing": "min"}
SHORT_WINDOW = {"window": 50_000, "memory": "flat", "warm": False}


def run_machine(*jobs, **params):
    system = System()
    Machine(system, jobs, **params)
    out = Path(f"run{len(list(Path().iterdir()))}")
    native.ask("run", request={**system.graph(), "recorder": {"out": str(out)}}, is_long=True)
    run = Run(out)
    run.facts = system.facts
    return run


def refused(*jobs, **params):
    with pytest.raises(InputError) as error:
        run_machine(*jobs, **params)
    return str(error.value)


@pytest.mark.parametrize("size", [8, 1_000_000])
@pytest.mark.parametrize("late", [0, 1])
def test_a_late_peer_is_waiting_and_the_rest_is_network(size, late):
    def exchange(world):
        if world.rank == late:
            world.compute("1ms")
        world.send(1, size) if world.rank == 0 else world.recv(0)

    split = time_split(run_machine(MpiJob(skeleton(exchange, 2)), network=ONE_ROUTER))["exchange"]
    eager_sender_is_early = size == 8 and late == 1
    assert split["waiting"] == pytest.approx(0 if eager_sender_is_early else 1e-3 / 2)
    assert split["compute"] == pytest.approx(1e-3 / 2)
    assert split["network"] == pytest.approx(size / 10.2e9, abs=4e-6)
    assert split["memory"] == split["io"] == 0


def test_waiting_in_a_collective_and_before_a_checkpoint():
    def staggered(world):
        world.compute(world.rank * 1e-3)
        world.barrier()
        world.compute(world.rank * 1e-3)
        world.checkpoint(0)

    run = run_machine(MpiJob(skeleton(staggered, 4)), network=ONE_ROUTER)
    split = time_split(run)["staggered"]
    assert split["waiting"] == pytest.approx(2 * 1.5e-3, rel=0.005)
    # Of the run's 6 ms, only the wait in the barrier is in MPI.
    assert run.metrics["mpi_share"] == pytest.approx(1.5 / 6, rel=0.005)
    assert sum(split.values()) == pytest.approx(run.metrics["job0_runtime_s"], rel=1e-3)


@pytest.mark.parametrize(("bandwidth", "limit"), [("1GB/s", 1e9), ("100GB/s", 10.2e9)])
def test_the_slower_of_storage_and_network_sets_a_checkpoints_time(bandwidth, limit):
    job = MpiJob(skeleton(checkpointing, 4, size=4_000_001, iterations=2, compute="1ms"))
    run = run_machine(job, io_nodes=1, network=ONE_ROUTER, storage={"bandwidth": bandwidth})
    volume = 2 * 4 * 4_000_001
    assert run.metrics["io_node_bytes"] == volume == round(run.metrics["io_moved_gb"] * 1e9)
    assert run.metrics["runtime_s"] == pytest.approx(2e-3 + volume / limit, rel=0.02)
    assert run.metrics["job0_io_s"] == pytest.approx(volume / limit, rel=0.04)


def test_first_come_is_first_served_where_no_policy_shares():
    jobs = [
        MpiJob(skeleton(checkpointing, 2, size="5MB", iterations=1, compute=start), name=start)
        for start in ("10us", "20us")
    ]
    for policy, first_end in (("none", 0.02), ("fcfs", 0.01)):
        storage = {"policy": policy, "bandwidth": "1GB/s"}
        metrics = run_machine(*jobs, network=ONE_ROUTER, storage=storage).metrics
        assert metrics["job0_runtime_s"] == pytest.approx(first_end, rel=0.01)
        assert metrics["job1_runtime_s"] == pytest.approx(0.02, rel=0.01)


@pytest.mark.parametrize("overrun", ["spill", "wait"])
def test_a_pattern_learned_at_the_first_checkpoint_interleaves_two_jobs(overrun):
    """Each writes for 1 ms in 2.2. Left to compete they stay in step, and take 3.2."""
    trace = skeleton(checkpointing, 1, size="1MB", iterations=40, compute="1.2ms")
    jobs = MpiJob(trace, name="a"), MpiJob(trace, name="b")
    left, planned = (
        run_machine(*jobs, network=ONE_ROUTER, storage={"bandwidth": "1GB/s", **policy}).metrics
        for policy in ({"policy": "none"}, {"policy": "persched", "overrun": overrun})
    )
    assert left["runtime_s"] == pytest.approx(40 * 3.2e-3, rel=0.02)
    assert 40 * 2.2e-3 < planned["runtime_s"] < 40 * 2.4e-3


def test_jobs_without_io_are_no_part_of_sys_efficiency():
    """The writer computes for 3 ms in 4."""
    writer = MpiJob(skeleton(checkpointing, 1, size="1MB", iterations=4, compute="3ms"))
    other = MpiJob(skeleton(lambda world: world.compute("1ms"), 2), name="other")
    run = run_machine(writer, other, network=ONE_ROUTER, storage={"bandwidth": "1GB/s"})
    assert run.metrics["sys_efficiency"] == pytest.approx(0.75, rel=0.02)


def test_checkpoints_are_sampled_like_other_messages():
    job = MpiJob(skeleton(checkpointing, 3, size="256KiB", iterations=2))
    run = run_machine(job, io_nodes=2, monitor={"sample_one_in": 1})
    assert run.metrics["paths_complete"] == run.metrics["io_node_writes"] == 3 * 2 * 4


def test_gpu_kernels_run_at_their_roof():
    def both(world):
        world.gpu_kernel(flop=10.6e9, size=0)
        world.gpu_kernel(flop=0, size="1044MB")
        world.barrier()

    job = MpiJob(skeleton(both, 4), node_kind="gpu", ranks_per_node=2)
    split = time_split(run_machine(job, preset="dgx1"))["both"]
    assert split["compute"] == pytest.approx(1e-3, rel=0.03)
    assert split["memory"] == pytest.approx(2e-3)


def test_a_kernel_is_bound_by_its_cores_or_by_its_nodes_memory_mode():
    def triad(world):
        world.kernel("triad", passes=0.5, footprint="2GB")

    def flops(world):
        world.kernel("arrays", arrays="a:read", flops=10_000, footprint="1GB")

    run = run_machine(
        MpiJob(skeleton(triad, 1), name="ddr"),
        MpiJob(skeleton(triad, 1), name="mcdram", knl={"place": "mcdram"}),
        MpiJob(skeleton(triad, 2), name="shared", ranks_per_node=2),
        MpiJob(skeleton(flops, 1)),
        knl=SHORT_WINDOW,
    )
    ddr, mcdram, shared = (run.metrics[f"job{job}_runtime_s"] for job in range(3))
    assert 1 / ddr == pytest.approx(85, rel=0.15)  # GB/s
    assert mcdram < ddr / 3
    assert shared == pytest.approx(2 * ddr, rel=0.1)
    split = time_split(run)
    assert split["ddr"]["memory"] > 0.9 * ddr
    assert split["flops"]["compute"] > 0.9 * run.metrics["job3_runtime_s"]
    assert (run.metrics["knl_kernels_detailed"], run.metrics["knl_kernels_fast"]) == (5, 0)


def test_the_fast_model_is_recorded_with_its_times():
    job = MpiJob(skeleton(stencil, 2, side=200, iterations=3))
    run = run_machine(job, node_model="fast", knl=SHORT_WINDOW)
    facts = run.facts["machine"]
    (entry,) = facts["kernel_times"]
    split = time_split(run)["stencil"]
    assert (facts["node_model"], run.metrics["knl_kernels_fast"]) == ("fast", 6)
    assert split["compute"] + split["memory"] == pytest.approx(3 * entry["time_s"], rel=1e-5)


def test_a_saved_trace_keeps_its_kernels_and_checkpoints():
    for main in (halo, checkpointing, stencil):
        trace = skeleton(main, 2, iterations=1)
        trace.save(main.__name__)
        assert json.loads(Path(main.__name__, "trace.json").read_text())["format"] == 3
        stored = read_trace(main.__name__)
        assert (stored.kernels, stored.checkpoints) == (trace.kernels, trace.checkpoints)
    assert run_machine(MpiJob(read_trace("checkpointing"))).metrics["io_instances"] == 1
    system = System()
    with pytest.raises(InputError, match="stencil has KNL kernels, which need a Machine"):
        Workload(system, dragonfly.Network(system), [read_trace("stencil")])


def test_nodes_are_dealt_by_kind_and_never_twice():
    jobs = [
        MpiJob(skeleton(halo, 20), name="scattered", placement="random"),
        MpiJob(skeleton(halo, 3), name="fixed", placement=[5, 1, 9]),
        MpiJob(skeleton(halo, 4), name="packed"),
        MpiJob(skeleton(halo, 4), name="gpu", node_kind="gpu"),
    ]
    machine = Machine(System(), jobs, io_nodes=4)
    assert machine.kinds["io"] == [17, 35, 53, 71]
    assert sorted(node for nodes in machine.kinds.values() for node in nodes) == list(range(72))
    scattered, fixed, packed, gpu = machine.nodes
    assert fixed == [5, 1, 9]
    assert gpu == machine.kinds["gpu"]
    assert len({*scattered, *fixed, *packed} & set(machine.kinds["knl"])) == 27
    assert max(scattered) > 50
    assert packed == [node for node in range(16) if node not in scattered + fixed][:4]


def test_refusals_name_the_jobs():
    def job(name, ranks=2, main=halo, **fields):
        return MpiJob(skeleton(main, ranks), name=name, **fields)

    assert "late does not fit: it needs 5 nodes, but other jobs hold 4 of the 8; start" in refused(
        job("early", 4), job("late", 5), network=ONE_ROUTER
    )
    assert "b is put on node 3, which a has" in refused(
        job("a", placement=[2, 3]), job("b", placement=[3, 4])
    )
    assert "a is put on node 7, which is not one of the machine's 7 KNL" in refused(
        job("a", placement=[0, 7]), io_nodes=1, network=ONE_ROUTER
    )
    assert "a needs 2 nodes" in refused(job("a", placement=[1, 1]))
    assert "a does not fit: it needs 2 GPU" in refused(job("a", node_kind="gpu"), gpu_nodes=1)
    assert "has no GPU for its rank 8" in refused(job("a", 9, node_kind="gpu", ranks_per_node=9))
    assert "a writes checkpoints, but" in refused(job("a", main=checkpointing), io_nodes=0)
    assert "knl_nodes is 9, but" in refused(job("a"), knl_nodes=9, network=ONE_ROUTER)
    assert "placement of a is 'near'" in refused(job("a"), placement="near")
    assert "a has traffic_class 1, but" in refused(job("a", traffic_class=1))
    with pytest.raises(InputError, match="a runs a kernel for KNL nodes"):
        job("a", main=stencil, node_kind="gpu")
    for model in ("detailed", "fast"):
        bad = job("a", main=lambda world: world.kernel("triad", fotprint="1GB"))
        assert "fotprint" in refused(bad, node_model=model)


@pytest.mark.parametrize(
    ("preset", "named"),
    [
        (Preset("Mine", "knl", {"global_bandwidth": "4.7GB/s"}), "cori"),
        (Preset("Mine", "gpu", {"global_bandwidth": "12.5GB/s"}), "dgx1"),
        (Preset("Mine", "knl", {}, base="dgx1"), "dgx1"),
    ],
    ids=range(3),
)
def test_a_users_preset_starts_from_a_named_machine(preset, named):
    job = MpiJob(skeleton(halo, 8, iterations=1), node_kind=preset.node_kind)
    mine, theirs = (run_machine(job, preset=one).metrics for one in (preset, named))
    assert mine["runtime_s"] == theirs["runtime_s"]
    assert f"based on the preset {named}" in Machine(System(), [job], preset).headline()[0]


@pytest.mark.parametrize(
    ("preset", "ranks", "line"),
    [
        ("dgx1", 1, "DGX-1 cluster: 1 GPU node in use, of 72 simulated"),
        ("lumi", 8, "LUMI-G: 8 CPU nodes in use, of 3,072 simulated"),
        ("selene", 4, "Selene: 4 GPU nodes"),
    ],
)
def test_the_headline_tells_the_nodes_in_use_from_the_idle_ones(preset, ranks, line):
    job = MpiJob(skeleton(halo, ranks, iterations=1))
    assert Machine(System(), [job], preset).headline()[0] == line


def test_a_users_preset_keeps_its_own_values():
    job = MpiJob(skeleton(halo, 8, iterations=1))
    slow = Preset("Mine", "knl", {"host_bandwidth": "0.1GB/s"})
    mine, theirs = (run_machine(job, preset=one).metrics["runtime_s"] for one in (slow, "cori"))
    assert mine > 2 * theirs


def test_ranks_that_share_a_node_use_the_machines_copy_latency():
    job = MpiJob(skeleton(halo, 8, iterations=1), ranks_per_node=4)
    assert run_machine(job, mpi={"copy_latency": "10ms"}).metrics["runtime_s"] > 0.01


def test_arguments_that_no_job_would_use_are_refused():
    trace = skeleton(halo, 2)
    for name, arguments in {
        "memory": {"knl": {"memory": "flat"}},
        "node_model": {"node_model": "fast"},
        "gpu": {"gpu": gpu_node.MACHINES["gx8"]},
        "policy": {"storage": {"policy": "fcfs"}},
        "write_size": {"mpi": {"write_size": "1KiB"}},
        "placement": {"placement": "random"},
    }.items():
        assert f"{name} has no effect" in refused(MpiJob(trace, placement=[0, 1]), **arguments)
    assert "eager_limit has no effect" in refused(Training(), mpi={"eager_limit": "1KiB"})
    for name, value in {"knl": {"memory": "flat"}, "io": {"compute": "1s"}}.items():
        with pytest.raises(InputError, match=f"{name} of halo has no effect"):
            MpiJob(trace, **{name: value})


def test_a_rank_that_skips_a_checkpoint_is_explained():
    def forgetful(world):
        if world.rank == 0:
            world.checkpoint(1)

    with pytest.raises(OrreryError, match=r"rank 0 .*waits for all ranks: checkpoint at .*machine"):
        run_machine(MpiJob(skeleton(forgetful, 2)))
