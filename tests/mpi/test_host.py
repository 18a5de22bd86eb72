# SPDX-License-Identifier: BSD-3-Clause
"""The host's mechanisms and the libraries' collectives, each against arithmetic."""

import shutil
from pathlib import Path

import pytest

from orrery import workload
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)


def micros(**options):
    return simulate("mpi_benchmark", **options).metrics["time_s"] * 1e6


def replay(main, ranks, **options):
    shutil.rmtree("trace", ignore_errors=True)
    workload.skeleton(main, ranks).save("trace")
    return simulate("replay", trace="trace", sample_one_in=0, **options).metrics


@pytest.mark.parametrize(
    ("size", "option", "added_us"),
    [
        ("192B", {"fetch_latency": "1us"}, 0),
        ("193B", {"fetch_latency": "1us"}, 1),
        ("4000B", {"eager_bandwidth": "1GB/s"}, 8),
        ("8KiB", {"rendezvous_overhead": "3us"}, 0),
        ("9KiB", {"rendezvous_overhead": "3us"}, 3),
    ],
)
def test_each_step_of_the_protocol_adds_its_time_to_a_ping_pong(size, option, added_us):
    assert micros(size=size, **option) - micros(size=size) == pytest.approx(added_us, abs=0.01)


def test_a_message_that_came_early_does_not_hold_up_a_late_ranks_send():
    def main(world):
        world.compute(f"{world.rank}ms")
        world.allreduce(8)

    # Both ranks then complete their receives at the same time, and not one after the other.
    assert replay(main, 2, receive_overhead="100us")["runtime_s"] == pytest.approx(1.1e-3, rel=0.01)


def test_an_acknowledged_send_takes_a_round_trip():
    one_way = micros(op="sendrecv", size="64B")
    assert micros(op="sendrecv", size="64B", acknowledge_above="64B") == one_way
    assert micros(op="sendrecv", size="64B", acknowledge_above="63B") > 1.5 * one_way


def test_a_rendezvous_is_striped_over_the_nics():
    options = {"size": "4MB", "set": "node.nics=2", "shape": "4,2,1,2"}
    assert micros(**options) / micros(**options, rendezvous_rails=2) == pytest.approx(2, rel=0.02)


def test_a_nodes_ranks_share_its_nics_message_rate():
    options = {"op": "bandwidth", "nic_message_rate": 1e6}
    assert micros(**options) == pytest.approx(1, rel=0.05)
    # The ranks' windows leave one after another, so the last to end has waited for all.
    metrics = simulate("mpi_benchmark", **options, ranks_per_node=4).metrics
    assert metrics["runtime_s"] == pytest.approx(metrics["messages"] * 64 / 65 * 1e-6, rel=0.05)


def test_a_nodes_ranks_share_its_memory_unless_they_fit_in_its_cache(tmp_path):
    def sendrecv(figures, **options):
        (tmp_path / "m.toml").write_text(f'base = "cori"\n[node]\n{figures}')
        job = {"op": "sendrecv", "nodes": 1, "ranks_per_node": 8, "size": "1MB", "iterations": 50}
        return micros(machine="m.toml", **job, **options)

    shared = 'memory_bandwidth = "16GB/s"\n'
    assert sendrecv("") == pytest.approx(100, rel=0.02)
    assert sendrecv(shared) == pytest.approx(1000, rel=0.02)
    assert sendrecv(shared, single_copy="off") == pytest.approx(2000, rel=0.02)
    assert sendrecv(shared + 'cache_size = "16MB"') == pytest.approx(100, rel=0.02)
    assert sendrecv(shared + 'cache_size = "15MB"') == pytest.approx(1000, rel=0.02)


def test_a_message_between_sockets_costs_both_ends_more():
    options = {"nodes": 1, "ranks_per_node": 2, "size": "0B", "copy_overhead": "50ns"}
    times = [
        micros(**options, socket_overhead="1us", set=f"node.socket_cores={cores}")
        for cores in (2, 1)
    ]
    assert times == pytest.approx([0.2, 2.2], rel=0.03)


def test_a_large_scratch_buffer_is_faulted_in():
    def added(size):
        options = {"op": "allreduce", "algorithm": "doubling", "size": size}
        return micros(**options, set="node.page_fault_bandwidth=1GiB/s") - micros(**options)

    assert (added("31MiB"), added("32MiB")) == (0, pytest.approx(1e6 / 32, rel=1e-3))


@pytest.mark.parametrize(
    ("op", "algorithm", "size", "faulted_kib"),
    [
        ("reduce_scatter", "halving", "128KiB", 0),
        ("reduce_scatter", "halving", "1MiB", 1536),
        ("reduce_scatter", "ring", "1MiB", 0),
        ("allreduce", "rabenseifner", "1MiB", 0),
    ],
)
def test_a_trimmed_heap_costs_only_calls_with_two_buffers(op, algorithm, size, faulted_kib):
    Path("m.toml").write_text(
        'base = "cori"\n[node]\npage_fault_bandwidth = "1024KiB/s"\nheap_trimming = true'
    )
    options = {"op": op, "algorithm": algorithm, "size": size}
    added = micros(**options, machine="m.toml") - micros(**options)
    assert added == pytest.approx(faulted_kib / 1024 * 1e6, abs=1)


def test_brucks_alltoall_pays_for_each_block_and_each_datatype():
    options = {"op": "alltoall", "algorithm": "bruck", "nodes": 8}
    added = micros(**options, block_overhead="1us") - micros(**options)
    assert added == pytest.approx(3 * (50 + 4) + 8, abs=0.1)


def test_a_large_job_shakes_hands_before_each_message():
    connected = micros(size="8B")
    assert micros(size="8B", handshake_above=2) == connected
    one_way = connected - 0.4  # The processors have no part in a handshake.
    assert micros(size="8B", handshake_above=1) == pytest.approx(connected + 2 * one_way, rel=0.03)
    # A stream of messages keeps its connection open.
    stream = {"op": "bandwidth", "size": "4KiB"}
    assert micros(**stream, handshake_above=1) < 1.2 * micros(**stream)


def test_a_rank_has_eight_connections_at_a_time():
    def main(world):
        for peer in range(1, world.size):
            if world.rank == 0:
                world.send(peer, 8)
            elif world.rank == peer:
                world.recv(0)

    options = {"handshake_above": 1, "nic_latency": "1ms"}
    # A trip takes 1 ms. A connection lasts four, and its message arrives after three.
    times = [replay(main, 1 + peers, **options)["runtime_s"] for peers in (8, 9, 17)]
    assert times == pytest.approx([3e-3, 7e-3, 11e-3], rel=0.01)


@pytest.mark.parametrize(("size", "has_messages"), [("256B", False), ("257B", True)])
def test_crays_small_allreduce_needs_no_messages_within_a_node(size, has_messages):
    options = {"op": "allreduce", "nodes": 1, "ranks_per_node": 8, "size": size}
    assert (micros(**options, copy_overhead="10us") > 10) == has_messages


def test_segments_pipeline_a_chain():
    options = {"op": "bcast", "algorithm": "chain", "nodes": 16, "size": "4MB"}
    assert micros(**options) > 3 * micros(**options, segment_size="128KiB")


def test_a_large_allreduce_has_no_step_where_its_blocks_grow_long():
    below, above = (micros(op="allreduce", nodes=256, size=f"{k}KiB") for k in (511, 512))
    assert below == pytest.approx(above, rel=0.02)
    assert above < 948
    assert micros(op="allreduce", nodes=8, ranks_per_node=32, size="500KiB") < 430


@pytest.mark.parametrize(
    "call", [lambda world: world.allgather([8] * 256), lambda world: world.reduce_scatter(8)]
)
def test_small_collectives_on_256_ranks_take_few_rounds(call):
    assert replay(call, 256)["runtime_s"] == pytest.approx(17e-6, rel=0.25)


def test_a_middling_alltoall_goes_straight_to_32_ranks_at_a_time():
    def seconds(algorithm):
        metrics = replay(lambda world: world.alltoall(2047), 256, alltoall_algorithm=algorithm)
        return metrics["runtime_s"]

    unthrottled = seconds("linear")
    assert unthrottled == pytest.approx(239e-6, rel=0.05)
    assert unthrottled < seconds("auto") == seconds("scattered") < seconds("bruck") / 2


def test_an_alltoallv_skips_its_empty_blocks():
    def main(world):
        world.alltoall([8 * ((peer - world.rank) % 256 in (1, 255)) for peer in range(256)])

    metrics = replay(main, 256)
    assert metrics["messages"] == 512
    assert metrics["runtime_s"] < 5e-6


def test_an_alltoallv_in_unlike_loops_sends_every_block():
    def main(world):
        for _ in range(1 + world.rank):
            with world.repeat(2 - world.rank):
                world.alltoall([0, 0])

    assert replay(main, 2)["messages"] == 4


def nine_point(algorithm):
    options = {"machine": "k", "shape": "4x4:4", "ranks": 16, "iterations": 20, "compute": "0s"}
    run = simulate(
        "skeleton", skeleton="nine-point", **options, neighbor_alltoallv_algorithm=algorithm
    )
    return run.metrics["runtime_s"]


def test_scheduled_writes_beat_round_robin_and_messages():
    assert nine_point("scheduled") < 0.8 * min(map(nine_point, ("linear", "round-robin")))


def test_the_all_pairs_ring_hides_its_messages():
    metrics = simulate(
        "skeleton", skeleton="all-pairs", ranks=8, iterations=1, compute="1ms"
    ).metrics
    assert metrics["messages"] == 8 * 7
    assert metrics["runtime_s"] == pytest.approx(8e-3, rel=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"machine": "leonardo", "shape": "8,2,3:2,2", "op": "allreduce", "ranks_per_node": 3},
        {"machine": "lumi", "shape": "slingshot:2:2:2", "op": "alltoall", "ranks_per_node": 5},
        {"machine": "leonardo", "op": "alltoall", "ranks_per_node": 3, "handshake_above": 4},
        {"machine": "fugaku", "op": "reduce_scatter"},
    ],
)
def test_engines_and_a_restart_agree(sst, options):
    options = {**options, "nodes": 6, "size": "8B,1KiB,100KB", "iterations": 2}
    assert_same_on_every_engine(sst, "mpi_benchmark", **options)
    assert_restart_changes_nothing(sst, "mpi_benchmark", "40us", **options)


def test_a_placement_file_must_have_the_benchmarks_nodes():
    Path("nodes.txt").write_text("0\n0\n1\n1\n")
    job = {"op": "allreduce", "ranks_per_node": 2}
    assert micros(**job, placement="file:nodes.txt") == micros(**job)
    assert (
        "only the first 2"
        in simulate(
            "mpi_benchmark", placement="file:nodes.txt", nodes=1, ranks_per_node=2
        ).warnings[0]
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("0 0 0 4", "2 consecutive"),
        ("0 4 0 4", "2 consecutive"),
        ("0 0 0 0", "on 1 node,"),
        ("0 0 1 1", "0, 4, 8 and so on"),
        ("nid0 nid0 nid4 nid4", "not a host name"),
    ],
)
def test_a_placement_file_that_contradicts_the_benchmark_is_refused(nodes, message):
    Path("nodes.txt").write_text(nodes.replace(" ", "\n"))
    words = "--machine lumi --ranks-per-node 2 --placement file:nodes.txt"
    assert message in refusal("run", "mpi_benchmark", *words.split())


def test_reading_a_cell_takes_the_latency_within_a_node():
    options = {"op": "bcast", "nodes": 1, "ranks_per_node": 4, "copy_latency": "1us"}
    assert simulate("mpi_benchmark", **options).metrics["time_max_s"] == pytest.approx(
        1e-6, rel=0.01
    )


def test_hpccs_ring_counts_two_messages_for_each_rank():
    metrics = simulate("mpi_benchmark", op="random-ring", nodes=2).metrics
    assert metrics["bandwidth_gb_s"] == pytest.approx(10.2, rel=0.02)


def test_a_range_of_sizes_doubles():
    run = simulate("mpi_benchmark", op="gather", size="0:4B,24:100")
    assert run.tables["mpi_benchmark"]["bytes"] == [0, 1, 2, 4, 24, 48, 96]


def test_a_finding_names_the_operation_and_the_size_that_it_is_about():
    for options, site in (
        ({"size": "8B"}, "pingpong of 8 B"),
        ({"op": "bcast", "nodes": 4, "size": "8B,4MB"}, "bcast of 4,000,000 B"),
    ):
        assert site in simulate("mpi_benchmark", **options).findings[0]["text"]


def test_headlines_count_nodes_and_not_their_nics():
    def first_line(*words):
        return orrery("run", *words, "--engine", "builtin", "--no-report").stdout.split("\n")[0]

    lumi = ["--machine", "lumi", "--shape", "slingshot:2:2:2"]
    assert "of 16 nodes with 4 NICs each" in first_line("skeleton", "--ranks", 2, *lumi)
    assert "of 64 NICs" in first_line("dragonfly", "--cycles", 10, *lumi)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--ranks-per-node 0", "ranks_per_node is 0"),
        ("--nodes 3", "even number"),
        ("--size 1KiB:8B", "start with its smaller size"),
        ("--op allreduce --nodes 1", "2 or more"),
        ("--size 1KiB,big", "size has 'big'"),
        ("--algorithm ring", "needs a collective"),
        ("--op bcast --algorithm rabenseifner", "binomial"),
        ("--op bcast --algorithm ring --bcast-algorithm linear", "--algorithm"),
        ("--op barrier --size 8B", "other than barrier"),
        ("--placement stride:0", "stride:N"),
        ("--op bcast --mpi-library open-mpi --long-block 1KiB", "mpich"),
    ],
)
def test_mistakes_are_refused(options, message):
    assert message in refusal("run", "mpi_benchmark", *options.split())
