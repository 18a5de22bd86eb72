# SPDX-License-Identifier: BSD-3-Clause
"""Skeletons, placement and deadlocks, through the configs."""

import inspect
import re
from pathlib import Path

import pytest

from orrery import InputError, System, dragonfly
from orrery.workload import Workload, skeleton, skeletons
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

MIX = {"skeleton": "mix", "ranks": 40, "size": "20KiB", "iterations": 2, "compute": "5us"}


def stored(main, ranks, **arguments):
    skeleton(main, ranks, **arguments).save(main.__name__)
    return main.__name__


def nodes_of(run):
    table = run.tables["mpi_ranks"]
    return dict(zip(zip(table["job"], table["rank"], strict=True), table["node"], strict=True))


def test_engines_agree_exactly(sst):
    options = {**MIX, "placement": "random", "ranks_per_node": 2, "sample_one_in": 3}
    run = assert_same_on_every_engine(sst, "skeleton", **options)
    assert run.metrics["paths_complete"] > 100


def test_restart_from_a_checkpoint(sst):
    assert_restart_changes_nothing(sst, "skeleton", "47us", **MIX, sample_one_in=2)
    Path("saved").rename("earlier")
    Path("unbroken").rename("first")
    Path("restarted").rename("second")
    assert_restart_changes_nothing(sst, "replay", "400us", trace="farm")


def test_a_halo_sends_six_faces_and_a_reduction():
    metrics = simulate("skeleton", ranks=64, iterations=3, size="10000B").metrics
    faces, reductions = 64 * 3 * 6, 64 * 3 * 6
    assert metrics["mpi_rendezvous_messages"] == faces
    assert metrics["mpi_collective_messages"] == reductions
    assert metrics["mpi_bytes"] == faces * 10_000 + reductions * 8
    assert metrics["mpi_unreceived_messages"] == 0
    assert [skeletons.grid(n) for n in (1, 7, 64)] == [(1, 1, 1), (7, 1, 1), (4, 4, 4)]


def test_ranks_share_their_programs_and_run_as_their_stored_trace_does():
    trace = skeleton(skeletons.halo, 125, iterations=2, size="1KiB")
    assert len(set(trace.programs)) == 27  # A rank is first, inner or last along each axis.
    trace.save("halo")
    assert "{" not in Path("halo/rank7.txt").read_text()
    job = {"ranks_per_node": 4, "sample_one_in": 10}
    direct = simulate("skeleton", ranks=125, iterations=2, size="1KiB", **job)
    assert simulate("replay", trace="halo", **job).metrics == direct.metrics


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"program_numbers": [0]}, "needs one for each of the 2 ranks"),
        ({"program_numbers": [0, 1]}, "programs has only 1"),
        ({"programs": ["send 0 0 {+1} 0 0 8\nend\n"]}, "send names rank 2"),
        ({"programs": ["recv 0 0 {-1} 0 0\nend\n"]}, "comes to -1, but must be 0 or more"),
        *(
            ({"programs": [f"send 0 0 {word} 0 0 8\nend\n"]}, "must be a whole number")
            for word in ("{1}", "{+}", "{+1", "{+-1}", "{+1}1}", "{+99999999999}")
        ),
    ],
)
def test_shared_programs_are_checked(fields, expected):
    system = System()
    job = {"nodes": [0, 0], "programs": ["end"], **fields}
    batch, node = system.add("batch", "batch", {"jobs": [job]}), system.add("node", "node")
    system.link((batch, "nodes0"), (node, "batch"), "1us")
    with pytest.raises(InputError, match=expected):
        system.run_aside()


def test_an_outage_that_the_batch_scheduler_was_not_told_of_is_refused():
    system = System()
    outage = {"part": "router", "name": "1", "start": "5us", "duration": "10s"}
    hosts = {"shape": "1,2,1,3", "traffic": "none", "outages": [outage]}
    network, nodes = system.add("network", "network", hosts), system.add("nodes", "node")
    job = {"nodes": [0, 1], "programs": ["compute 0 20000\nalltoall 0 0 0 0 4000\nend\n"]}
    system.link((system.add("batch", "batch", {"jobs": [job]}), "nodes0"), (nodes, "batch"), "1us")
    for node in range(2):
        system.link((nodes, f"nic{node}"), (network, f"node{node}"), "200ns")
    with pytest.raises(InputError, match="set has_network_outages"):
        system.run_aside()
    system.components["batch"].params["has_network_outages"] = "on"
    metrics = system.run_aside().metrics
    assert (metrics["job0_restarts"], metrics["mpi_ranks_unfinished"]) == (1, 0)


def test_calls_have_the_contexts_of_their_own_stacks():
    def meet(world):
        world.barrier()

    def meetings(world):
        while True:
            yield world.barrier()

    def main(world):
        meet(world)
        meet(world)
        again = meetings(world)
        next(again)
        next(again)

    trace = skeleton(main, 2)
    calls = [int(words[1]) for _, words in trace.operations() if words[0] == "barrier"]
    assert calls[:4] == calls[4:]
    callers = [trace.contexts[trace.contexts[call].parent] for call in calls[:4]]
    assert [caller.function for caller in callers] == ["meet", "meet", "meetings", "meetings"]
    first = main.__code__.co_firstlineno
    assert [trace.contexts[caller.parent].line - first for caller in callers] == [1, 2, 4, 5]


def test_a_comprehension_is_part_of_its_function():
    def main(world):
        world.waitall([world.isend(0, 8) for _ in range(2)])
        world.waitall(world.irecv(0) for _ in range(2))

    contexts = skeleton(main, 1).contexts
    assert [one.function for one in contexts if one.file] == ["main", "main"]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda world: world.sendrecv(4, 8), "MPI_Sendrecv names rank 4, but the ranks are 0 to 3"),
        (lambda world: world.send(1.5, 8), "MPI_Send names rank 1.5"),
        (lambda world: world.neighbor_alltoall([(-1, 8)], []), "names rank -1"),
        (lambda world: world.gather([8, 8]), "needs a size for each of its 4 ranks"),
        (lambda world: world.allreduce(-1), "size is -1"),
        (lambda world: world.repeat(2.5).__enter__(), "and a whole number"),
    ],
)
def test_a_skeletons_mistake_is_refused_with_its_line(call, expected):
    line = call.__code__.co_firstlineno
    with pytest.raises(InputError, match=rf"test_jobs.py, line {line}: .*{expected}"):
        skeleton(call, 4)


def test_a_skeleton_takes_whole_numbers_as_floats():
    def main(world, number):
        with world.repeat(number(1000)):
            world.gather(number(10**6), root=number(1))
            world.alltoall(number(1000))
            world.sendrecv(number(1), number(8), number(1))

    assert skeleton(main, 2, number=float).programs == skeleton(main, 2, number=int).programs


def test_messages_that_overtake_in_the_network_are_matched_in_order():
    def pairs(world):
        # If a short message were matched first, its tag would be gone for the second receive.
        with world.repeat(50):
            if world.rank < 8:
                world.send(world.rank + 8, "8KiB", tag=1)
                world.send(world.rank + 8, 0, tag=2)
            else:
                world.recv(world.rank - 8)
                world.recv(world.rank - 8, tag=2)

    run = simulate("replay", trace=stored(pairs, 16), routing="valiant")
    assert run.metrics["messages"] == 8 * 100


def test_split_communicators_keep_their_collectives_apart():
    def rows(world):
        row = world.split(lambda rank: rank // 3).dup()
        assert (row.size, row.rank) == (3, world.rank % 3)
        row.alltoall([0, 100, 2000])
        row.gather([1, 2, 3], root=2)

    setup = 6 * 5 * 8 + 2 * 4 * 8  # An allgather of six, and an allreduce of three, twice.
    metrics = simulate("replay", trace=stored(rows, 6)).metrics
    assert metrics["mpi_bytes"] == setup + 2 * (2 * 2100 + 3)


def test_a_deadlock_names_the_ranks_and_their_lines():
    def swap(world):
        world.send(1 - world.rank, "1MB")
        world.recv()

    line = inspect.getsourcelines(swap)[1] + 1
    message = orrery(
        "run", "replay", "--engine=builtin", "--trace", stored(swap, 2), "--out", "o", status=1
    ).stderr
    for rank in (0, 1):
        wait = f"rank {rank} waits for rank {1 - rank}: MPI_Send at \\S*test_jobs.py:{line} in swap"
        assert re.search(wait, message)
    assert not Path("o/results.json").exists()
    assert simulate("replay", trace="swap", eager_limit="1MB").metrics["messages"] == 2


def test_a_rank_that_is_busy_does_not_hold_up_the_others_of_its_node():
    def neighbours(world):
        pair = world.split(lambda rank: rank % 2)
        if world.rank % 2 == 0:
            pair.allreduce(40_000_000)
        elif world.rank == 1:
            world.compute("2.15ms")
            world.send(3, 8)
        else:
            world.recv(1)

    run = simulate("replay", trace=stored(neighbours, 4), ranks_per_node=2, sample_one_in=1)
    ends = run.tables["mpi_ranks"]["end_s"]
    assert [ends[1], ends[3]] == pytest.approx([2.15e-3, 2.15e-3], rel=0.02)
    assert run.metrics["paths_wrong"] == 0 < run.metrics["paths_complete"]


@pytest.mark.parametrize(
    ("name", "option", "algorithm", "size", "volumes"),
    [
        ("broadcast", "bcast_algorithm", "linear", 2**20, 15),
        ("broadcast", "bcast_algorithm", "binomial", 2**20, 4),
        ("broadcast", "bcast_algorithm", "ring", 2**24, 2 * 15 / 16),
        # A rank also copies its own block, at 10 GB/s.
        ("all-to-all", "alltoall_algorithm", "pairwise", 2**20, 15 + 10.2 / 10),
    ],
)
def test_on_one_router_a_collective_takes_its_volume_over_the_bandwidth(
    name, option, algorithm, size, volumes
):
    options = {"shape": "16,1,0,1", "routing": "min", "sample_one_in": 0, option: algorithm}
    job = {"skeleton": name, "ranks": 16, "size": f"{size}B", "iterations": 1, "compute": "0s"}
    runtime = simulate("skeleton", **job, **options).metrics["runtime_s"]
    assert runtime == pytest.approx(volumes * size / 10.2e9, rel=0.05)


def test_options_that_have_an_effect_are_taken():
    def to_itself(world):
        world.sendrecv(world.rank, 1000, world.rank)

    slow, fast = (
        simulate("replay", trace=stored(to_itself, 2), copy_bandwidth=rate).metrics["runtime_s"]
        for rate in ("1GB/s", "2GB/s")
    )
    assert slow - fast == pytest.approx(2 * 500e-9)  # An eager message is copied twice.


def test_a_builder_refuses_what_it_would_ignore():
    Path("nodes").write_text("0\n1\n")
    job = skeleton(skeletons.broadcast, 2)
    for keywords in (
        {"placement": "file:nodes", "ranks_per_node": 2},
        {"scan_algorithm": "linear"},
    ):
        system = System()
        network = dragonfly.Network(system, shape="2,4,2,9")
        with pytest.raises(InputError, match=f"{list(keywords)[-1]} has no effect"):
            Workload(system, network, [job], **keywords)


def test_placements():
    linear = nodes_of(simulate("skeleton", **{**MIX, "ranks": 9}, ranks_per_node=2))
    assert sorted(linear.values()) == [0, 0, 1, 2, 2, 3, 4, 4, 5]
    drawn = [nodes_of(simulate("skeleton", **MIX, placement="random", seed=s)) for s in (1, 2)]
    assert drawn[0] != drawn[1]
    assert len(set(drawn[0].values())) == 40


@pytest.mark.parametrize(
    "text",
    ["70\n5\n5\n", "\ufeffMy job\r\n\r\nNode;Rank\r\n5;2\r\n70;0\r\n5;1\r\n", "0, 70\n1, 5\n2, 5"],
)
def test_placement_files(text):
    Path("nodes.csv").write_text(text)
    run = simulate("ncast", ranks=3, size="1KB", placement="file:nodes.csv")
    assert nodes_of(run) == {("", 0): 70, ("", 1): 5, ("", 2): 5}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ncast --ranks 0", "ranks is 0, but must be 1 or more"),
        ("ncast --size 4", "size is '4'"),
        ("ncast --ranks 8 --root 9", "MPI_Send names rank 9, but the ranks are 0 to 7"),
        (
            "ncast --shape 2,4,2,9",
            "ncast does not fit: it needs 128 nodes, but the machine has 72; run it on fewer",
        ),
        ("ncast --placement round", "stride:N or file:PATH"),
        ("ncast --ranks 4 --placement file:nodes", "nodes does not place rank 3"),
        ("skeleton --skeleton mix --ranks 3 --placement file:nodes", "line 3: all_to_all is put"),
        (
            "skeleton --skeleton broadcast --bcast-algorithm tree",
            "binary, binomial, chain, doubling, knomial",
        ),
        ("replay --trace nodes", "nodes is no trace"),
        ("ncast --ranks 99999999999999999999", "is too large"),
        ("ncast --ranks 1000000000000", "at most 10^8"),
        ("skeleton --ranks 99999989", "the job halo of 99,999,989 ranks"),
        ("skeleton --iterations 100000000000000000", "must be from 1 to 2^50"),
        ("skeleton --size 1e30B", "must be from 0 to 2^50 bytes"),
        ("skeleton --compute 1e300s", "must be from 0 to 2^50 ns"),
        ("ncast --ranks 8 --root -1", "MPI_Send names rank -1"),
        ("ncast --ranks 3 --placement file:nodes --ranks-per-node 1", "--ranks-per-node has no"),
        ("ncast --ranks 3 --compute-scale 2", "--compute-scale has no effect"),
        ("ncast --ranks 3 --copy-latency 100ns", "it needs several ranks on a node"),
        ("ncast --ranks 3 --ranks-per-node 4 --bus-latency 1us", "it needs a job on several"),
        ("ncast --ranks 3 --ranks-per-node 4 --host-bandwidth 1GB/s", "it needs a job on several"),
        ("ncast --ranks 3 --ranks-per-node 4 --sample-one-in 2", "it needs a job on several"),
        ("skeleton --bcast-algorithm linear", "it needs a job that calls bcast"),
        ("skeleton --allreduce-algorithm ring --long-block 8B", "--long-block has no effect"),
        ("skeleton --skeleton broadcast --reduce-bandwidth 1GB/s", "calls a reduction"),
        ("replay --trace heat --alltoall-algorithm linear", "a job that calls alltoall"),
    ],
)
def test_refusals(arguments, expected):
    Path("nodes").write_text("0\n1\n0\n")
    assert expected in refusal("run", "--engine=builtin", *arguments.split())
