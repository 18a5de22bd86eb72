# SPDX-License-Identifier: BSD-3-Clause
"""Which rank a finding names, and what the headline says of losses that have no cure."""

import pytest

from findings.programs import assert_confirmed, causes_of, run_jobs, run_of
from orrery import workload
from orrery.machine import MpiJob
from orrery.resilience import Failures, Outage


def test_a_slow_rank_that_nobody_waits_for_is_not_named():
    def main(world):
        half = world.split(lambda rank: rank < 8)
        with world.repeat(10):
            if world.rank < 8:
                world.compute("100us")
                half.alltoall("128KB")
            else:
                world.compute("120us" if world.rank == 12 else "60us")
                half.allreduce(64)

    assert [one["rank"] for one in run_of(main).findings if one["kind"] == "imbalance"] == [0]


def test_ranks_that_compute_in_turn_are_pointed_out():
    def main(world):
        if world.rank > 0:
            world.recv(world.rank - 1)
        world.compute("1ms")
        if world.rank + 1 < world.size:
            world.send(world.rank + 1, 8)

    _, turns, findings = run_of(main, 4).results["notes"]
    assert "only 25% of the time. The ranks compute in turn" in turns
    assert "Among the cures that Orrery knows" in findings


def test_an_idle_master_is_no_pipeline():
    def main(world):
        if world.rank > 0:
            world.compute("1ms")
        world.barrier()

    assert not [note for note in run_of(main, 8).results["notes"] if "in turn" in note]


def test_ranks_that_are_all_slowed_are_not_compared():
    def main(world):
        world.compute("1ms")

    job = MpiJob(workload.skeleton(main, 8), ranks_per_node=8, placement=[0])
    run = run_jobs([job], failures=Failures(outages=[Outage("node", 0, 0, slowdown=2)]))
    assert "computes on a slow node or GPU, as do 7 more" in run.findings[0]["text"]
    assert "Computing at full speed would gain 1 ms" in run.findings[0]["text"]


def run_on_gpus(main, **arguments):
    job = MpiJob(workload.skeleton(main, 8), ranks_per_node=8)
    return run_jobs([job], preset="dgx1", **arguments)


def test_a_slow_gpu_is_imbalance():
    def main(world):
        with world.repeat(3):
            world.gpu_kernel(1e11, 1e9)
            world.allreduce("64KiB")

    sound = run_on_gpus(main)
    slow = run_on_gpus(main, failures=Failures(outages=[Outage("gpu", "0:3", 0, slowdown=2)]))
    assert "imbalance" not in [one["kind"] for one in sound.findings]
    first = slow.findings[0]
    assert (first["kind"], first["rank"]) == ("imbalance", 3)
    lost = slow.metrics["runtime_s"] - sound.metrics["runtime_s"]
    assert first["gain_s"] == pytest.approx(lost, rel=0.01)
    assert_confirmed(slow, first)


def test_a_rank_with_longer_kernels_is_pointed_out():
    def main(world):
        world.gpu_kernel(2e11 if world.rank == 3 else 1e11, 0)
        world.allreduce("64KiB")

    assert "The kernels of rank 3 take the longest" in run_on_gpus(main).results["notes"][1]


def test_the_path_shows_the_imbalance_that_a_gpu_collective_waits_for():
    def main(world):
        with world.repeat(3):
            world.compute("10ms" if world.rank == 3 else "1ms")
            world.allreduce("64KiB")

    assert causes_of(run_on_gpus(main), "path_s")["imbalance"] == pytest.approx(27e-3, rel=0.02)
