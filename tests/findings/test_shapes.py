# SPDX-License-Identifier: BSD-3-Clause
"""Programs of shapes that planted.py does not make, each checked by running its cure."""

import pytest

from findings.programs import assert_confirmed, causes_of, run_jobs, run_of
from orrery import workload
from orrery.findings.timeline import drawn_jobs
from orrery.machine import MpiJob
from orrery.resilience import Failures, Outage
from orrery.runs import records


def slow_worker(world):
    with world.repeat(5):
        if world.rank == 0:
            for worker in range(1, world.size):
                world.send(worker, 64)
            for _ in range(1, world.size):
                world.recv()
        else:
            world.recv(0)
            world.compute("2ms" if world.rank == 7 else "1ms")
            world.send(0, 8)


def slow_stage(world):
    with world.repeat(20):
        if world.rank > 0:
            world.recv(world.rank - 1)
        world.compute("400us" if world.rank == 3 else "200us")
        if world.rank + 1 < world.size:
            world.send(world.rank + 1, 1024)


def large_wavefront(world):
    row, column = divmod(world.rank, 4)
    with world.repeat(2):
        for step, place in ((1, column), (4, row)):
            if place > 0:
                world.recv(world.rank - step)
        world.compute("10us")
        for step, place in ((1, column), (4, row)):
            if place < 3:
                world.send(world.rank + step, "128KB")


def rows_and_columns(world):
    rows, columns = world.split(lambda rank: rank // 4), world.split(lambda rank: rank % 4)
    with world.repeat(5):
        world.compute("300us" if world.rank == 6 else "200us")
        rows.allreduce(4096)
        columns.bcast(8192, root=1)


def overlapped(world):
    peers = [(world.rank + step) % world.size for step in (1, -1)]
    with world.repeat(2):
        requests = [*map(world.irecv, peers), *(world.isend(peer, "128KB") for peer in peers)]
        world.compute("1.3ms" if world.rank == 4 else "1ms")
        world.waitall(requests)


@pytest.mark.parametrize(
    ("main", "kind", "rank"),
    [
        (slow_worker, "imbalance", 7),
        (slow_stage, "imbalance", 3),
        (large_wavefront, "bandwidth", None),
        (rows_and_columns, "imbalance", 6),
        (overlapped, "imbalance", 4),
    ],
)
def test_the_first_finding_is_right_and_confirmed(main, kind, rank):
    run = run_of(main)
    assert (run.findings[0]["kind"], run.findings[0].get("rank")) == (kind, rank)
    assert_confirmed(run, run.findings[0])


def test_two_causes_at_once_are_both_confirmed():
    def main(world):
        with world.repeat(3):
            world.compute("500us" if world.rank == 3 else "200us")
            world.barrier()
            if world.rank % 2:
                world.send(world.rank - 1, "1MB")
            else:
                world.recv()
            world.barrier()

    run = run_of(main, 8, network={"host_bandwidth": "2GB/s"})
    assert [finding["kind"] for finding in run.findings[:2]] == ["imbalance", "bandwidth"]
    for finding in run.findings[:2]:
        assert_confirmed(run, finding)


@pytest.mark.parametrize(("busy", "words"), [(4, "as do ranks 1, 2"), (8, "as do 7 more")])
def test_slow_ranks_with_a_line_of_their_own_are_not_called_idle(busy, words):
    def main(world):
        if world.rank < busy:
            world.compute("3ms")
        else:
            world.compute("2ms")
        world.barrier()

    text = run_of(main).findings[0]["text"]
    assert f"Rank 0 computes longer than a typical rank, {words}" in text


def computing(world):
    with world.repeat(4):
        world.compute("1ms")
        world.barrier()


def on_a_stream(world):
    with world.repeat(4):
        with world.stream(1) as request:
            world.compute("1ms")
        world.wait(request)
        world.barrier()


def with_kernels(world):
    with world.repeat(4):
        world.kernel("triad", footprint="64MB")
        world.barrier()


@pytest.mark.parametrize("main", [computing, on_a_stream, with_kernels])
def test_a_slow_node_is_imbalance(main):
    def run_with(*outages):
        job = MpiJob(workload.skeleton(main, 4), placement=range(4))
        model = "fast" if main is with_kernels else None
        return run_jobs([job], node_model=model, failures=Failures(outages=outages))

    sound, slow = run_with(), run_with(Outage("node", 2, 0, slowdown=3))
    first = slow.findings[0]
    assert (first["kind"], first["rank"]) == ("imbalance", 2)
    lost = slow.metrics["runtime_s"] - sound.metrics["runtime_s"]
    assert first["gain_s"] == pytest.approx(lost, rel=0.01)
    assert_confirmed(slow, first)
    assert slow.metrics["job0_memory_s"] == pytest.approx(sound.metrics["job0_memory_s"])


def test_the_picture_of_a_restarted_job_is_of_its_last_attempt():
    job = MpiJob(workload.skeleton(computing, 4), placement=range(4))
    run = run_jobs([job], failures=Failures(outages=[Outage("node", 2, 3e-3, 1e-3)]))
    (drawn,), (whole,) = drawn_jobs(run), records(run.tables["jobs"])
    assert drawn["has_restarted"]
    assert drawn["runtime_s"] == pytest.approx(sum(causes_of(run, "path_s").values()))
    assert drawn["start_s"] >= 4e-3
    assert drawn["start_s"] + drawn["runtime_s"] == pytest.approx(whole["end_s"])
