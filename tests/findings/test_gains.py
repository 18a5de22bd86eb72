# SPDX-License-Identifier: BSD-3-Clause
"""Programs in which a gain is easily foreseen wrongly, each beside the gain that its cure finds."""

import pytest

from findings.programs import causes_of, run_jobs, run_of
from orrery import workload
from orrery.findings.experiments import cure_of, run_all, runtimes_of
from orrery.machine import MpiJob
from support import simulate


def assert_foreseen(run, first, kinds, tolerance=0.03):
    """The tolerance is a share of the run time."""
    ((job, runtime),) = runtimes_of(run).items()
    assert (run.findings[0]["kind"] if run.findings else None) == first
    cures = {kind: cure_of({"kind": kind, "job": job}) for kind in kinds}
    outcomes = run_all(run, cures.values(), 1)
    for kind, cure in cures.items():
        found = runtime - outcomes[cure].runtimes_s[job]
        assert causes_of(run, "gain_s")[kind] == pytest.approx(found, abs=tolerance * runtime), kind


def test_a_message_that_is_held_for_its_order_keeps_the_cause():
    def main(world):
        sizes = [8000] * 100 + [16000]
        world.waitall([world.irecv(0) if world.rank else world.isend(1, size) for size in sizes])

    assert_foreseen(run_of(main, 2), "bandwidth", ["bandwidth", "rendezvous"])


def test_a_faster_sender_gains_nothing_behind_its_nic():
    def main(world):
        with world.repeat(200):
            if world.rank == 0:
                world.compute("6us")
                world.send(1, 8000)
            elif world.rank == 1:
                world.recv(0)

    run = run_of(main, 8, network={"host_bandwidth": "1GB/s"})
    assert_foreseen(run, "bandwidth", ["bandwidth", "imbalance"])


def test_an_eager_protocol_gains_little_where_the_nic_is_the_limit():
    def main(world):
        for peer in range(1, world.size) if world.rank == 0 else ():
            world.send(peer, "1MB")
        if world.rank > 0:
            world.recv(0)

    assert_foreseen(run_of(main, 8), "bandwidth", ["rendezvous"])


def test_latency_within_a_node_is_found():
    def main(world):
        with world.repeat(100):
            world.compute("1us")
            world.allreduce(8)

    run = run_jobs([MpiJob(workload.skeleton(main, 16), ranks_per_node=16)])
    assert_foreseen(run, "latency", ["latency"])


def test_a_stream_waits_under_a_cure_for_what_it_comes_after():
    def main(world):
        with world.stream(1) as computed:
            world.compute("1.9ms")
        with world.stream(1):
            world.compute("10us")
        with world.stream(2):
            world.recv(0) if world.rank else world.send(1, "10MB")
        with world.stream(2, after=[computed]):
            world.compute("2ms")

    assert_foreseen(
        run_of(main, 2, network={"host_bandwidth": "5GB/s"}), "bandwidth", ["bandwidth"]
    )


def test_launches_that_run_beside_their_kernels_are_not_on_the_path():
    usual, detailed = (
        causes_of(simulate("llm_training", gpus=2, global_batch=2, **model), "path_s")
        for model in ({}, {"node_model": "detailed"})
    )
    assert usual["compute"] == pytest.approx(detailed["compute"], rel=0.03)


def test_a_slow_kernel_is_no_imbalance_of_compute():
    def main(world):
        with world.repeat(4):
            world.compute(1001e-9 if world.rank == 1 else 1e-6)
            for slow in (2, 6):
                world.gpu_kernel(2e10 if world.rank == slow else 1e10, 0)
                world.allreduce("64KiB")

    run = run_jobs([MpiJob(workload.skeleton(main, 8), ranks_per_node=8)], preset="dgx1")
    assert causes_of(run, "gain_s")["imbalance"] < 1e-6


@pytest.mark.parametrize("model", ["packet", "flow"])
@pytest.mark.parametrize(
    "fault", [{"slow_links": "0-1", "routing": "min"}, {"slow_routers": 1}, {"slow_links": "0-1"}]
)
def test_a_slow_link_is_first_though_its_queues_hold_up_other_messages(fault, model):
    run = simulate("skeleton", ranks=16, iterations=2, compute="5us", network_model=model, **fault)
    assert_foreseen(run, "link", ["link"], tolerance=0.25)


@pytest.mark.parametrize("model", ["packet", "flow"])
def test_the_nics_message_rate_is_the_nics_limit(model):
    run = simulate(
        "skeleton", ranks=16, size="64B", compute="5us", nic_message_rate=20000, network_model=model
    )
    assert (run.findings[0]["kind"], run.findings[0]["link"]) == ("bandwidth", "host")


@pytest.mark.parametrize("model", ["packet", "flow"])
def test_one_slow_link_does_not_make_its_kind_the_limit(model):
    def main(world):
        if world.rank > 0:
            world.recv(world.rank - 1)
        if world.rank + 1 < world.size:
            world.send(world.rank + 1, "200KB")

    network = {"host_bandwidth": "2GB/s", "routing": "min", "slow_links": "0-1", "slowdown": 20}
    run = run_of(main, network={**network, "network_model": model})
    places = {finding["kind"]: finding.get("link") for finding in run.findings}
    assert (places["link"], places["bandwidth"]) == ("0-1", "host")


def test_of_two_slow_links_the_one_on_the_critical_path_is_named():
    def main(world):
        if world.rank in (0, 2):
            with world.repeat(10):
                world.recv(0) if world.rank else world.send(2, "100KB")
                world.compute("1ms" if world.rank == 0 else 0)
        elif world.rank in (4, 6):
            with world.repeat(30):
                world.recv(4) if world.rank == 6 else world.send(6, "100KB")

    run = run_of(main, 8, network={"topology": "torus", "shape": "4:2", "slow_links": "0-1,2-3"})
    assert [one["link"] for one in run.findings if one["kind"] == "link"] == ["0-1"]


def test_the_rendezvous_that_blocks_is_named_and_not_one_that_hides():
    def main(world):
        peer = 1 - world.rank
        with world.repeat(10):
            hidden = world.isend(peer, "16KB", 7)
            for sender in (0, 1):
                if world.rank == sender:
                    world.send(peer, "16KB", 1)
                world.compute("1ms")
                if world.rank != sender:
                    world.recv(peer, 1)
            world.recv(peer, 7)
            world.wait(hidden)

    run = run_of(main, 2)
    assert_foreseen(run, "rendezvous", ["rendezvous"])
    assert run.findings[0]["context"].startswith("MPI_Send ")


def test_a_job_that_ran_at_another_time_gets_no_blame():
    def main(world):
        world.alltoall("16KiB")

    early = MpiJob(workload.skeleton(main, 12), name="early")
    late = MpiJob(workload.skeleton(main, 12), name="late", after=early, also_alone=True)
    run = run_jobs([early, late], network={"routing": "valiant"})
    assert run.metrics["job1_slowdown"] != 1
    assert run.metrics["blame_job1_by_job0_s"] == 0
    assert "interference" not in [finding["kind"] for finding in run.findings]
