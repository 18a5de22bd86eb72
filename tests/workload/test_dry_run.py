# SPDX-License-Identifier: BSD-3-Clause
"""The recording of a program that ended is changed just enough that its replay ends."""

import random
from pathlib import Path

from orrery.workload import Trace
from orrery.workload.dry_run import prevent_deadlocks
from support import simulate

LOST = "waits that nothing in the trace could end"


def mended(*programs, folder="trace"):
    """The programs, with semicolons for line ends, after the dry run. Their replay must end."""
    texts = [f"{program};end;".replace(";", "\n") for program in programs]
    trace = Trace(folder, len(texts), programs=texts)
    trace.save(folder)
    prevent_deadlocks(trace, Path(folder))
    run = simulate("replay", trace=folder, eager_limit="0B", sample_one_in=0)
    assert run.metrics["mpi_ranks_unfinished"] == 0
    files = (Path(folder, f"rank{rank}.txt") for rank in range(len(texts)))
    return [";".join(file.read_text().splitlines()[:-1]) for file in files], trace.omitted


def test_a_safe_program_is_left_alone():
    programs = [
        "send 0 0 1 1 0 99999;probe 0 0 1 0 3;recv 0 0 1 0 3;wait 0 1;bcast 0 0 0 0 8",
        "send 0 0 0 0 3 8;recv 0 0 0 0 0;bcast 0 0 0 0 8",
    ]
    assert mended(*programs) == (programs, {})


def test_a_ring_of_sends_is_buffered_as_a_whole_and_a_large_bystander_is_not():
    ring = [f"send 0 0 {(r + 1) % 3} 0 0 {9000 + r};recv 0 0 {(r - 1) % 3} 0 0" for r in range(3)]
    ring[0] += ";recv 0 0 3 0 0"
    bystander = "send 0 0 0 0 0 1000000"
    assert mended(*ring, bystander) == (["b" + program for program in ring] + [bystander], {})


def test_a_root_may_leave_a_broadcast_early():
    programs, omitted = mended(
        "bcast 0 0 0 0 9000;ssend 0 0 1 0 0 8", "recv 0 0 0 0 0;bcast 0 0 0 0 9000"
    )
    assert programs == [
        f"bcast 0 0 0 {10**15} 9000;ssend 0 0 1 0 0 8",
        "recv 0 0 0 0 0;bcast 0 0 0 0 9000",
    ]
    assert omitted == {}


def test_only_the_wait_whose_message_is_missing_is_given_up():
    programs, omitted = mended("recv 0 0 1 0 0", "probe 0 0 2 0 0;send 0 0 0 0 0 8", "compute 0 1")
    assert programs[:2] == ["recv 0 0 1 0 0", "send 0 0 0 0 0 8"]
    assert omitted == {LOST: 1}


def test_a_missing_message_leaves_the_large_sends_of_others_as_they_are():
    sender = "send 0 0 0 0 0 100000000"
    programs, omitted = mended("recv 0 0 1 0 0;recv 0 0 2 0 0", "compute 0 1", sender)
    assert (programs[2], omitted) == (sender, {LOST: 1})


def test_whatever_calls_are_missing_the_replay_ends():
    for seed in range(6):
        draw = random.Random(seed)
        programs = [["compute 0 1", "send 0 -1 0 0 0 8"] for _ in range(5)]
        for request in range(1, 150):
            size = draw.choice([0, 8, 20000])
            source, goal = draw.sample(range(5), 2)
            name = draw.choice(["send", "send", "ssend", "bcast", "reduce", "allreduce", "scan"])
            lines = dict.fromkeys(range(5), f"{name} 0 0 {goal} {{}} {size}")
            if name.endswith("send"):
                lines = {
                    source: f"{name} 0 0 {goal} {{}} 0 {size}",
                    goal: f"recv 0 0 {source} {{}} 0",
                }
            for rank, line in lines.items():
                if draw.random() > 0.01 * seed:
                    call = draw.choice([line.format(0), f"{line.format(request)};wait 0 {request}"])
                    programs[rank].insert(len(programs[rank]) - draw.randrange(2), call)
        changed, _ = mended(*map(";".join, programs), folder=f"trace{seed}")
        assert all("bsend" in program for program in changed)
