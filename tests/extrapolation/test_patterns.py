# SPDX-License-Identifier: BSD-3-Clause
"""Skeletons of known patterns are extrapolated, and compared with themselves at the new size."""

import collections
import itertools
import math

import pytest

from orrery.commands import extrapolate
from orrery.errors import InputError
from orrery.workload import read_trace, skeleton
from support import simulate

MIB = 1 << 20
SHAPES = {
    2: {4: (2, 2), 8: (4, 2), 9: (3, 3), 16: (4, 4), 32: (8, 4), 64: (8, 8), 48: (8, 6)},
    3: {8: (2, 2, 2), 16: (4, 2, 2), 27: (3, 3, 3), 32: (4, 4, 2), 64: (4, 4, 4), 80: (5, 4, 4)},
}


def grow(main, sizes, ranks, *options, **arguments):
    for size in sizes:
        skeleton(main, size, **arguments).save(f"given{size}")
    given = [f"given{size}" for size in sizes]
    extrapolate.main([*given, "--ranks", str(ranks), "--out", "grown", *options])
    return read_trace("grown")


def traffic(trace):
    """The calls and the bytes by rank, source line, communicator and peer, and the compute time."""
    calls, sizes, compute = collections.Counter(), collections.Counter(), 0
    for rank, (name, *words) in trace.operations():
        numbers = list(map(int, words))
        if name == "compute":
            compute += numbers[1]
        elif name not in ("wait", "end"):
            context, communicator, peer, _, *values = numbers
            members = tuple(trace.communicators[communicator - 1]) if communicator else ()
            line = trace.contexts[trace.contexts[context].parent].line
            key = rank, name.replace("bsend", "send"), line, members, peer
            if name == "neighbor_alltoallv":
                key += tuple(sorted(values[1 : 1 + 2 * values[0] : 2]))
                values = values[2 : 1 + 2 * values[0] : 2]
            if name == "scatterv" and rank != peer:
                values = []  # Only the root's sizes count.
            calls[key] += 1
            sizes[key] += sum(values[1:] if key[1] in ("send", "recv") else values)
    return calls, sizes, compute


def neighbours(world, shape, periodic, corners):
    """Each neighbour's tag, rank and offset. The opposite offset has the tag 26 less this one."""
    places = list(itertools.product(*map(range, shape)))
    for offset in itertools.product((-1, 0, 1), repeat=len(shape)):
        place = [c + step for c, step in zip(places[world.rank], offset, strict=True)]
        wraps = zip(place, shape, itertools.cycle(periodic))
        place = tuple(c % length if wrap else c for c, length, wrap in wraps)
        if place in places and any(offset) and (corners or sum(map(abs, offset)) == 1):
            yield (
                13 + sum(step * 3**a for a, step in enumerate(offset)),
                places.index(place),
                offset,
            )


def stencil(world, shapes, periodic=(False,), corners=False, weak=False, ghost=0, order=1):
    shape = shapes[world.size][::order]
    sides = [64 if weak else 960 // length for length in shape]
    around = list(neighbours(world, shape, periodic, corners))
    for _ in range(2):
        world.compute(math.prod(sides) * 1e-8)
        requests = [world.irecv(peer, 26 - tag) for tag, peer, _ in around]
        for tag, peer, offset in around:
            face = [1 if step else n + ghost for n, step in zip(sides, offset, strict=True)]
            requests.append(world.isend(peer, 8 * math.prod(face), tag))
        world.waitall(requests)
        world.allreduce(8)


def neighbourhood(world):
    around = [peer for _, peer, _ in neighbours(world, SHAPES[2][world.size], (False,), False)]
    world.neighbor_alltoall([(peer, 800) for peer in around], around)


def wavefront(world):
    around = list(neighbours(world, SHAPES[3][world.size], (False,), False))
    for _ in range(3):
        for tag, peer, _ in around:
            if tag < 13:
                world.recv(peer, 0)
        for tag, peer, _ in around:
            if tag > 13:
                world.send(peer, MIB)


def even_ranks_first(world):
    right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
    if world.rank % 2 == 0:
        world.send(right, MIB, tag=world.rank)
        world.recv(left, left)
    else:
        world.recv(left, left)
        world.send(right, MIB, tag=world.rank)


def wide_halo(world):
    peers = [p for p in range(world.rank - 2, world.rank + 3) if 0 <= p < world.size]
    peers.remove(world.rank)
    world.waitall([world.irecv(p, 0) for p in peers] + [world.isend(p, 64) for p in peers])


def shift_by_three(world):
    world.sendrecv((world.rank + 3) % world.size, 80, (world.rank - 3) % world.size)


def ring(world):
    rank, size = world.rank, world.size
    for _ in range(2):
        for step in range(size - 1):
            world.compute(1 / size**2)
            world.sendrecv((rank + 1) % size, 3 * MIB // size, (rank - 1) % size, tag=step)
        world.barrier()


def shifts(world):
    rank, size = world.rank, world.size
    for _, step in itertools.product(range(2), range(1, size)):
        world.sendrecv((rank + step) % size, 9 * MIB // size**2, (rank - step) % size, tag=step)
        world.barrier()


def butterfly(world):
    steps = [1 << k for k in range(world.size.bit_length() - 1)]
    for _ in range(2):
        for step in steps:
            world.sendrecv(world.rank ^ step, MIB // step, world.rank ^ step)
        for step in reversed(steps):
            world.sendrecv(world.rank ^ step, MIB // step, world.rank ^ step)


def all_pairs(world):
    others = [rank for rank in range(world.size) if rank != world.rank]
    requests = [world.irecv(peer, peer) for peer in others]
    requests += [world.isend(peer, 16 + 3 * MIB // world.size, world.rank) for peer in others]
    for request in requests:
        world.wait(request)


def in_turns(world):
    for _, sender in itertools.product(range(2), range(world.size)):
        if sender != world.rank:
            world.recv(sender, 0)
        for peer in range(world.size) if sender == world.rank else ():
            if peer != sender:
                world.send(peer, MIB)


def root_and_halo(world):
    for _ in range(2):
        stencil(world, SHAPES[3], periodic=(True,))
        if world.rank:
            world.send(0, 5 * MIB // world.size)
        for peer in range(1, world.size) if world.rank == 0 else ():
            world.recv(peer, 0)


def tree(world):
    for _ in range(2):
        step = 1
        while step < world.size and not world.rank & step:
            if world.rank + step < world.size:
                world.recv(world.rank + step, 0)
            step *= 2
        if world.rank:
            world.send(world.rank - step, MIB)


def summa(world):
    side = math.isqrt(world.size)
    row, column = world.split(lambda r: r // side), world.split(lambda r: r % side)
    for root in range(side):
        row.bcast(9 * MIB // world.size, root)
        column.bcast(9 * MIB // world.size, root)
        world.compute(side**-3)
    mirror = world.rank % side * side + world.rank // side
    world.sendrecv(mirror, 9 * MIB // world.size, mirror)


def cannon(world):
    side = math.isqrt(world.size)
    row, column = world.split(lambda r: r // side), world.split(lambda r: r % side)
    for _, line in itertools.product(range(side), (row, column)):
        line.sendrecv((line.rank - 1) % side, 9 * MIB // world.size, (line.rank + 1) % side)


def pencils(world):
    width = SHAPES[2][world.size][1]
    row, column = world.split(lambda r: r // width), world.split(lambda r: r % width)
    for line in (row, column):
        line.alltoall(36 * MIB // world.size // line.size)
    if row.rank == 0:
        column.reduce(8)


def groups_of_four(world):
    world.split(lambda rank: rank // 4).allreduce(64)


def v_collectives(world):
    blocks = [3 * MIB // world.size] * world.size
    world.scatter(blocks)
    world.allgather(blocks)
    world.alltoall([0 if rank == world.rank else 512 for rank in range(world.size)])
    for turn in range(20):
        world.bcast(8 * world.size, root=turn % world.size)
    world.reduce(8, root=world.size - 1)


def solver(world):
    for _ in range(5 * math.isqrt(world.size)):
        stencil(world, SHAPES[2], weak=True)


SLABS = {size: (size // 3, 3) for size in (9, 12, 18, 33)}
CASES = {
    "2-D": (stencil, (4, 9, 16), 48, {"shapes": SHAPES[2]}),
    "2-D, x first": (stencil, (8, 16, 32), 48, {"shapes": SHAPES[2], "order": -1, "ghost": 2}),
    "channel": (stencil, (8, 16, 32), 64, {"shapes": SHAPES[2], "periodic": (True, False)}),
    "one steady axis": (stencil, (9, 12, 18), 33, {"shapes": SLABS, "weak": True}),
    "26 at walls": (stencil, (8, 16, 32), 80, {"shapes": SHAPES[3], "corners": True}),
    "26 around": (
        stencil,
        (8, 16, 32),
        80,
        {"shapes": SHAPES[3], "corners": True, "periodic": (True,)},
    ),
    "weak": (stencil, (8, 27, 64), 80, {"shapes": SHAPES[3], "weak": True, "periodic": (True,)}),
    **{
        main.__name__: (main, sizes, ranks, {})
        for mains, sizes, ranks in [
            ((even_ranks_first, ring, shifts, all_pairs, in_turns, tree), (4, 8, 16), 48),
            ((wide_halo, shift_by_three, v_collectives, groups_of_four), (8, 16, 32), 48),
            ((neighbourhood, pencils), (8, 16, 32), 48),
            ((wavefront, root_and_halo), (8, 16, 32), 80),
            ((summa, cannon, solver), (4, 9, 16), 64),
            ((butterfly,), (4, 8, 16), 64),
        ]
        for main in mains
    },
}


@pytest.mark.parametrize("case", CASES)
def test_each_rank_gets_its_true_calls_peers_and_sizes(case):
    main, sizes, ranks, arguments = CASES[case]
    grown = grow(main, sizes, ranks, **arguments)
    calls, sizes, compute = traffic(grown)
    true_calls, true_sizes, true_compute = traffic(skeleton(main, ranks, **arguments))
    assert calls == true_calls
    assert sizes == pytest.approx(true_sizes, rel=0.005)
    assert compute == pytest.approx(true_compute, rel=0.005)
    # The order of the calls is right too, or sends would have had to be buffered.
    assert not any(words[0] == "bsend" for _, words in grown.operations())


@pytest.mark.parametrize("case", ["butterfly", "summa", "v_collectives"])
def test_the_new_trace_replays_like_the_true_one(case):
    main, sizes, ranks, arguments = CASES[case]
    grow(main, sizes, ranks, **arguments)
    skeleton(main, ranks, **arguments).save("true")
    grown, true = (
        simulate("replay", trace=name, network_model="flow").metrics for name in ("grown", "true")
    )
    assert grown["messages"] == true["messages"]
    assert grown["runtime_s"] == pytest.approx(true["runtime_s"], rel=0.02)


def test_an_alltoallv_among_neighbours_keeps_to_them():
    def main(world):
        world.alltoall([64 * (abs(rank - world.rank) == 1) for rank in range(world.size)])

    lines = [words for rank, words in grow(main, (4, 8, 16), 40).operations() if rank == 20]
    assert " ".join([lines[0][0], *lines[0][5:]]) == "neighbor_alltoallv 2 19 64 21 64 19 21"


def test_a_root_may_receive_in_any_order():
    def main(world):
        if world.rank:
            world.send(0, 8)
        for peer in sorted(range(1, world.size), key=lambda p: p * 7 % 5) * (world.rank == 0):
            world.recv(peer, 0)

    assert traffic(grow(main, (4, 8, 16), 30))[0] == traffic(skeleton(main, 30))[0]


def ring_of_any_tag(world):
    with world.repeat(3):
        request = world.isend((world.rank + 1) % world.size, 1000)
        world.recv((world.rank - 1) % world.size)
        world.wait(request)


def test_a_receive_may_take_any_tag():
    grow(ring_of_any_tag, (4, 6, 8), 16)
    assert simulate("replay", trace="grown").metrics["mpi_bytes"] == 16 * 3 * 1000


@pytest.mark.parametrize("is_late", [False, True])
def test_a_grid_is_advised_only_where_one_could_explain_the_calls(is_late):
    with pytest.raises(InputError) as error:
        grow(late_call if is_late else scattered, (8, 16, 32), 64)
    assert ("--grid 4x2 --grid 4x4 --grid 8x4" in str(error.value)) != is_late


def test_a_ring_is_not_folded_into_a_grid():
    with pytest.raises(InputError, match="a line or a ring"):
        grow(ring_of_any_tag, (4, 6, 8), 48, "--grid", "8x6")


def test_the_user_states_a_grid_that_does_not_follow():
    shapes = {12: (2, 6), 24: (8, 3), 36: (3, 12), 60: (20, 3)}
    with pytest.raises(InputError, match=r"2x6, 8x3, 3x12, from which that of 60 .* --grid 10x6"):
        grow(stencil, (12, 24, 36), 60, shapes=shapes)
    grown = grow(stencil, (12, 24, 36), 60, "--grid", "20x3", shapes=shapes)
    assert traffic(grown)[:2] == traffic(skeleton(stencil, 60, shapes=shapes))[:2]


@pytest.mark.parametrize("periodic", ["yes", "no"])
def test_up_to_8_ranks_the_user_states_the_grid_and_whether_it_wraps(periodic):
    shapes = {2: (2, 1, 1), 4: (2, 2, 1), **SHAPES[3]}
    arguments = {"shapes": shapes, "periodic": (periodic == "yes",), "corners": periodic == "no"}
    with pytest.raises(InputError, match="give --periodic yes or no"):
        grow(stencil, (2, 4, 8), 64, "--grid=4x4x4", **arguments)
    grown = grow(stencil, (2, 4, 8), 64, "--grid=4x4x4", "--periodic", periodic, **arguments)
    assert traffic(grown)[:2] == traffic(skeleton(stencil, 64, **arguments))[:2]


def test_the_check_sees_what_the_smaller_traces_hide(capsys):
    def main(world):
        world.sendrecv(world.rank ^ 1, 100 + 64000 // world.size, world.rank ^ 1)

    grow(main, (4, 8, 64), 128)
    # The constant is lost in the sizes of the small traces, so 1,100 bytes are taken for 1,009.
    assert "Warning: The check misses bytes by 8%" in capsys.readouterr().out


def compute_by_rank(trace):
    times = [0] * trace.ranks
    for rank, words in trace.operations():
        times[rank] += int(words[2]) if words[0] == "compute" else 0
    return times


@pytest.mark.parametrize("ranks", [6, 45, 64])
@pytest.mark.parametrize("has_ring", [False, True])
@pytest.mark.parametrize("end", [0, -1])
def test_serial_work_stays_whole_and_on_its_rank(end, has_ring, ranks):
    def main(world):
        world.compute(1 / world.size + (world.rank == end % world.size))
        world.barrier()
        if has_ring:
            world.sendrecv((world.rank + 1) % world.size, 8, (world.rank - 1) % world.size)

    grown = compute_by_rank(grow(main, (4, 8, 16), ranks))
    assert grown == pytest.approx(compute_by_rank(skeleton(main, ranks)), rel=0.005)


def falling_and_rising(world, rise, noise=None):
    world.compute((1 / world.size + rise(world.size)) * (noise or {}).get(world.size, 1))
    world.barrier()


@pytest.mark.parametrize(
    ("rise", "noise"),
    [
        (lambda ranks: ranks / 1000, None),
        (lambda ranks: ranks.bit_length() / 100 - 0.01, None),
        (lambda ranks: ranks / 50, {4: 1.01, 16: 0.99}),
    ],
)
def test_compute_may_fall_and_then_rise(rise, noise, capsys):
    sizes = (2, 4, 8, 16) if noise else (4, 8, 16)
    grown = compute_by_rank(grow(falling_and_rising, sizes, 64, rise=rise, noise=noise))
    assert grown[5] == pytest.approx((1 / 64 + rise(64)) * 1e9, rel=0.03 if noise else 1e-3)
    assert "compute that falls and then rises" in capsys.readouterr().out


def test_noise_on_a_constant_time_does_not_pass_for_a_rise(capsys):
    noise = {4: 1.05, 8: 0.92, 16: 1.04}
    grown = grow(falling_and_rising, (4, 8, 16), 64, rise=lambda n: 1 - 1 / n, noise=noise)
    assert compute_by_rank(grown)[5] == pytest.approx(1e9, rel=0.05)
    assert "rises" not in capsys.readouterr().out


def test_a_rise_that_may_be_noise_is_left_out_with_a_warning(capsys):
    grown = grow(falling_and_rising, (4, 8, 16), 256, rise=lambda ranks: ranks / 4000)
    assert compute_by_rank(grown)[5] < 0.02e9
    assert "may have a part that rises with the ranks" in capsys.readouterr().out


def test_the_work_of_a_root_grows_with_the_ranks():
    def main(world):
        world.gather(8)
        if world.rank == 0:
            world.compute(0.01 * world.size)

    assert compute_by_rank(grow(main, (4, 8, 16), 64)) == pytest.approx([0.64e9] + [0] * 63)


def test_a_root_that_works_for_each_message_overtakes_the_others():
    def main(world):
        if world.rank:
            world.compute(1 / world.size)
            world.send(0, 8)
        for peer in range(1, world.size) if world.rank == 0 else ():
            world.recv(peer, 0)
            world.compute(0.01)
        world.barrier()

    grown = compute_by_rank(grow(main, (4, 8, 16), 64))
    assert grown == pytest.approx(compute_by_rank(skeleton(main, 64)), rel=0.005)


def gather_along_a_tree(world):
    step = 1
    while step < world.size and not world.rank & step:
        world.recv(world.rank + step, 0)
        step *= 2
    if world.rank:
        world.send(world.rank - step, 1000 * step)


def one_large_block(world):
    world.alltoall([MIB if (r - world.rank) % world.size == 1 else 8 for r in range(world.size)])


def serial_work_on_rank_1(world):
    world.compute(1 / world.size + (world.rank == 1))
    world.barrier()


@pytest.mark.parametrize(
    ("main", "peak"),
    [
        (gather_along_a_tree, "the largest message"),
        (one_large_block, "the largest block"),
        (serial_work_on_rank_1, "the compute of the slowest rank"),
    ],
)
def test_the_check_sees_right_totals_that_are_shared_wrongly(main, peak, capsys):
    grow(main, (4, 8, 16), 64)
    assert f"Warning: The check misses {peak}" in capsys.readouterr().out


def test_a_root_beyond_the_new_ranks_is_refused():
    def main(world):
        world.bcast(8, root=3)

    with pytest.raises(InputError, match="its root is rank 3, but there would be 2 ranks"):
        grow(main, (4, 8, 16), 2)


def scattered(world):
    world.sendrecv(world.rank * 3 % world.size, 8, world.rank * pow(3, -1, world.size) % world.size)


def erratic_sizes(world):
    world.allreduce({4: 100, 8: 9000, 16: 700}[world.size])


def erratic_counts(world):
    for _ in range({4: 10, 8: 30, 16: 7}[world.size]):
        world.barrier()


def late_call(world):
    for _ in range(world.size // 16):
        world.barrier()


def uneven_teams(world):
    world.split(lambda rank: rank == 0).barrier()


def checkpoints(world):
    world.checkpoint(MIB)


@pytest.mark.parametrize(
    ("main", "reason"),
    [
        (scattered, "its partners or its calls per rank"),
        (erratic_sizes, r"its mean sizes \(100, 9000, 700 bytes\)"),
        (erratic_counts, r"its roots or its calls per rank \(10, 30, 7\)"),
        (late_call, "the trace of 4 ranks never calls it"),
        (uneven_teams, "its communicator is not"),
        (checkpoints, "the operation checkpoint is not supported"),
        (butterfly, "it is a butterfly, and 48 ranks are not a power of two"),
    ],
)
def test_what_is_not_explained_is_refused_by_its_line(main, reason, tmp_path):
    with pytest.raises(InputError, match=rf"test_patterns.py:\d+: {reason}"):
        grow(main, (4, 8, 16), 48)
    assert not (tmp_path / "grown").exists()
