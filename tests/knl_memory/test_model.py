# SPDX-License-Identifier: BSD-3-Clause
"""The node against arithmetic."""

import math

import pytest

from support import refusal, simulate

GIB = 2**30
#: Every miss takes 100 ns, wherever it goes.
EVEN = {
    "row_hop": "0ns",
    "column_hop": "0ns",
    "tile_latency": "20ns",
    "ddr_latency": "80ns",
    "mcdram_latency": "80ns",
    "ddr_refresh_time": "0ns",
    "ddr_banks": 0,
    "mcdram_banks": 0,
}


def run(**options):
    return simulate("knl_stream", **{"window": 100_000, "footprint": "512MiB", **options})


def metric(name="bandwidth_gb_s", **options):
    return run(**options).metrics[name]


def placed(**options):
    table = run(window=100, **options).tables["knl_pages"]
    rows = zip(table["array"], table["numa_node"], table["bytes"], strict=True)
    return {(array, int(node)): size / GIB for array, node, size in rows}


@pytest.mark.parametrize(
    ("options", "lines_in_flight"),
    [
        ({"prefetch_distance": 5}, 5),
        ({"prefetch_distance": 20, "misses_per_thread": 7}, 7),
        ({"prefetch_distance": 20, "threads": 4, "cores": 2, "misses_per_tile": 9}, 9),
        ({"prefetch_distance": 0, "overlap": 3}, 3),
    ],
)
def test_bandwidth_is_lines_in_flight_over_latency(options, lines_in_flight):
    settings = {"kernel": "load", "threads": 1, "place": "mcdram", "cluster": "all2all", **options}
    bandwidth = metric(**EVEN, **settings, page_size="2MiB")
    assert bandwidth == pytest.approx(lines_in_flight * 64 / 100, rel=0.02)


def test_bandwidth_rises_linearly_without_rows():
    options = {"kernel": "load", "ddr_banks": 0, "mcdram_banks": 0}
    for tier, threads, within in (("ddr", 8, 0.12), ("mcdram", 48, 0.05)):
        one, many = (metric(**options, place=tier, threads=n) for n in (1, threads))
        assert many == pytest.approx(threads * one, rel=within)


def test_ddr_saturates_first():
    ddr, mcdram = (
        {n: metric(kernel="load", place=tier, threads=n) for n in (32, 136)}
        for tier in ("ddr", "mcdram")
    )
    assert ddr[32] == pytest.approx(ddr[136], rel=0.05)
    assert ddr[136] == pytest.approx(6 * 13.9, rel=0.02)
    assert mcdram[32] < 0.6 * mcdram[136]
    assert mcdram[136] == pytest.approx(8 * 46.5, rel=0.02)


def test_a_lone_rank_takes_its_refreshes_from_the_channels_time():
    bandwidth = metric(kernel="load", threads=136, ddr_ranks=1)
    assert bandwidth == pytest.approx(6 * 13.9 * (1 - 0.35 / 7.8), rel=0.02)


@pytest.mark.parametrize("threads", [8, 32])
def test_a_stream_keeps_its_row_if_no_other_stream_is_in_its_bank(threads):
    # With one line in flight, no request finds another of its stream in a queue.
    options = {"kernel": "load", "place": "mcdram", "prefetch_distance": 1, "threads": threads}
    share = metric("mcdram_row_miss_share", **options, mcdram_banks=64, mcdram_row_size="8KiB")
    assert share == pytest.approx(1 - (1 - 1 / 64) ** (threads - 1), abs=0.06)


@pytest.mark.parametrize(
    ("tier", "channels", "nanoseconds"), [("ddr", 6, 2 * 3.3 + 13.5), ("mcdram", 8, 2 * 0.5 + 4.1)]
)
def test_with_four_threads_a_core_the_triad_waits_for_its_rows(tier, channels, nanoseconds):
    one, four = (run(place=tier, threads=threads, window=400_000) for threads in (68, 272))
    assert one.tables["knl_limits"]["limit"] == [f"{tier.upper()} bandwidth"]
    assert four.tables["knl_limits"]["limit"] == [f"opening {tier.upper()}'s rows"]
    opened = four.metrics[f"{tier}_row_miss_share"]
    assert opened > 0.9
    expected = channels * 3 * 64 / nanoseconds / opened
    assert four.metrics["bandwidth_gb_s"] == pytest.approx(expected, rel=0.03)


def test_of_a_busy_channel_and_its_busier_rows_the_rows_are_the_limit():
    tables = run(threads=120, affinity="scatter").tables
    resources = tables["knl_resources"]
    use = dict(zip(resources["resource"], resources["use"], strict=True))
    assert 0.85 < use["DDR bandwidth"] < use["opening DDR's rows"] - 0.05
    assert tables["knl_limits"]["limit"] == ["opening DDR's rows"]


def test_refreshes_make_a_lone_thread_slower_in_ddr_than_in_mcdram():
    mcdram = metric(threads=1, place="mcdram")
    assert metric(threads=1) < mcdram < metric(threads=1, ddr_refresh_time="0ns")


@pytest.mark.parametrize(
    ("footprint", "nanoseconds"), [("16KiB", 4), ("512KiB", 17), ("64MiB", 100)]
)
def test_a_chase_finds_each_level(footprint, nanoseconds):
    options = {"kernel": "chase", "threads": 1, "clock": "1GHz", "page_size": "2MiB"}
    time = metric("access_time_ns", **EVEN, **options, footprint=footprint, window=20_000)
    assert time == pytest.approx(nanoseconds, rel=0.01)


def test_a_page_walk_is_a_second_trip_to_memory():
    metrics = run(**EVEN, kernel="chase", threads=1, footprint="8GiB", window=20_000).metrics
    walks = metrics["page_walks"] / 20_000
    assert walks > 0.9
    assert metrics["access_time_ns"] == pytest.approx(100 * (1 + walks), rel=0.01)


def test_the_nearer_the_directory_the_shorter_the_trip():
    options = {"kernel": "chase", "threads": 34, "affinity": "scatter", "page_size": "2MiB"}
    latencies = [
        metric("miss_latency_mean_ns", **options, place="mcdram", cluster=mode, warm=False)
        for mode in ("snc4", "snc2", "quadrant", "hemisphere", "all2all")
    ]
    assert latencies == sorted(set(latencies))


@pytest.mark.parametrize(("threads", "winner"), [(64, "ddr"), (128, "ddr"), (256, "mcdram")])
def test_random_access_favours_mcdram_only_with_four_threads_a_core(threads, winner):
    """Allen et al. give only the winner."""
    options = {"kernel": "random", "footprint": "6.5GiB", "threads": threads}
    assert max(("ddr", "mcdram"), key=lambda tier: metric(**options, place=tier)) == winner


def test_a_slow_mesh_limits_a_tile():
    options = {"kernel": "load", "threads": 2, "place": "mcdram", "bind_node": 3, "cluster": "snc4"}
    slowed = run(**options, link_bandwidth="2GB/s")
    assert slowed.metrics["bandwidth_gb_s"] == pytest.approx(2, rel=0.02)
    assert slowed.tables["knl_limits"]["limit"] == ["a link of the mesh"]


def test_sockets_share_one_link():
    options = {"part": "broadwell", "kernel": "load", "cpu_node": 0, "socket_bandwidth": "5GB/s"}
    assert metric(**options, bind_node=2) == pytest.approx(5, rel=0.02)
    assert metric(**options, bind_node=1) > 15


@pytest.mark.parametrize(("streaming", "reads"), [(True, 2), (False, 3)])
def test_triad_moves_the_lines_that_it_must(streaming, reads):
    metrics = run(streaming_stores=streaming, window=300_000, threads=8).metrics
    assert metrics["ddr_reads"] == pytest.approx(reads * 100_000, rel=0.01)
    assert metrics["ddr_writes"] == pytest.approx(100_000, rel=0.01)
    assert metrics["kernel_flops_per_byte"] == pytest.approx(2 / 24)


def test_skipping_the_tags_of_long_sweeps_changes_nothing():
    # Without prefetch the tags are looked at. Either way, one line is in flight.
    options = {"kernel": "load", "threads": 1, "page_size": "1GiB", **EVEN}
    skipped, looked = run(**options, prefetch_distance=1), run(**options, prefetch_distance=0)
    assert looked.metrics["l2_misses"] == skipped.metrics["l2_misses"] == 100_000
    assert looked.metrics["bandwidth_gb_s"] == pytest.approx(
        skipped.metrics["bandwidth_gb_s"], 1e-3
    )


@pytest.mark.parametrize(("block", "reads"), [(64, 1), (512, 3)])
def test_a_stencil_reads_a_plane_once_only_if_three_fit(block, reads):
    metrics = run(kernel="stencil", block=block, threads=2).metrics
    assert metrics["ddr_reads"] / metrics["ddr_writes"] == pytest.approx(reads, rel=0.02)


def test_dgemm_is_bound_by_the_cores_or_by_ddr_as_its_blocks_allow():
    large = run(kernel="dgemm", block=256, threads=8, peak_share=1)
    assert large.metrics["kernel_gflop_s"] == pytest.approx(8 * 1.2 * 32, rel=0.01)
    assert large.tables["knl_limits"]["limit"] == ["the cores"]
    side = 256 * math.isqrt(512 * 2**20 // (3 * 8 * 256**2))
    flops = large.metrics["kernel_gflop_s"] * 1e9 * large.metrics["kernel_time_s"]
    assert flops == pytest.approx(2 * side**3)
    assert run(kernel="dgemm", block=32).tables["knl_limits"]["limit"] == ["DDR bandwidth"]


def test_energy_is_static_power_and_a_cost_for_each_operation():
    costs = {"static_power": "100W", "flop_energy": "1nJ", "ddr_line_energy": "10nJ"}
    metrics = run(**costs, footprint="384MiB").metrics
    lines = 384 * 2**20 / 64
    expected = 100 * metrics["kernel_time_s"] + (lines / 3 * 16) * 1e-9 + lines * 10e-9
    assert metrics["energy_j"] == pytest.approx(expected)


def test_cache_mode_falls_to_ddr_past_its_capacity():
    runs = {
        size: run(memory="cache", pages="ordered", footprint=f"{size}GiB").metrics
        for size in (15, 20, 40)
    }
    # Of 20 GiB, the first 4 and the last 4 evict each other.
    shares = [metrics["mcdram_cache_hit_share"] for metrics in runs.values()]
    assert shares == pytest.approx([1, 12 / 20, 0], abs=0.02)
    ddr = metric()
    assert runs[15]["bandwidth_gb_s"] > 4 * ddr
    assert (
        runs[15]["bandwidth_gb_s"] > runs[20]["bandwidth_gb_s"] > ddr > runs[40]["bandwidth_gb_s"]
    )


def test_fragmented_pages_conflict_as_chance_says():
    share = metric("mcdram_cache_hit_share", memory="cache", pages="fragmented", footprint="8GiB")
    assert share == pytest.approx((1 - 8 / 96) ** 5, abs=0.02)  # None of its 5 rivals is in use.


def test_warming_by_frames_equals_running_whole_passes():
    options = {"memory": "cache", "pages": "fragmented", "threads": 4, "l2_size": "16KiB"}
    options |= {"footprint": "6MiB", "mcdram_capacity": "8MiB", "ddr_capacity": "48MiB"}
    warmed = metric("mcdram_cache_hit_share", **options, window=98_304)
    cold = run(**options, window=4 * 98_304, warm=False).metrics
    assert cold["mcdram_cache_hits"] / (3 * 98_304) == pytest.approx(warmed, abs=0.01)


def test_seeds_differ_only_where_pages_are_left_unsorted():
    runs = [
        run(memory="cache", footprint="6GiB", page_spread=False, seed=seed).metrics
        for seed in range(1, 7)
    ]
    assert {m["unsorted_page_share"] > 0 for m in runs} == {True, False}
    for metrics in runs:
        assert (metrics["mcdram_cache_misses"] > 0) == (metrics["unsorted_page_share"] > 0)


def test_placements():
    options = {"kernel": "load", "footprint": "2GiB", "mcdram_capacity": "1GiB", "part": "7230"}
    assert placed(**options, place="preferred") == {("a", 0): 1, ("a", 1): 1}
    assert placed(
        **options, place="preferred", memory="hybrid", cache_share=0.25, ddr_capacity="8GiB"
    ) == {
        ("a", 0): 1.25,
        ("a", 1): 0.75,
    }
    options |= {"cluster": "snc2"}
    assert placed(**options) == {("a", 0): 1, ("a", 1): 1}
    assert placed(**options, threads=32) == {("a", 0): 2}
    assert placed(**options, bind_node=1) == {("a", 1): 2}
    assert placed(**options, place="interleave") == {("a", node): 0.5 for node in range(4)}
    assert placed(kernel="load", footprint="1GiB", cluster="snc4", bind_node=6) == {("a", 6): 1}
    six = {"kernel": "load", "footprint": "3GiB", "cores": 12, "cluster": "snc", "clusters": 6}
    assert placed(**six) == {("a", node): 0.5 for node in range(6)}
    assert placed(**six, threads=3, affinity="scatter") == {("a", node): 1 for node in range(3)}
    arrays = {"arrays": "x:gather:1GiB,y:update", "footprint": "2GiB", "threads": 1}
    assert placed(**arrays, place_arrays="x=mcdram") == {("x", 1): 1, ("y", 0): 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--place mcdram --footprint 20GiB", "holds 16 GiB, and array 'a' of the kernel's 20"),
        ("--place mcdram --cluster snc4 --bind-node 0 --footprint 5GiB", "holds 4 GiB"),
        ("--footprint 200GiB", "does not fit; use a smaller footprint"),
        ("--place mcdram --memory cache", "no MCDRAM can be allocated; use ddr"),
        ("--place ddr --cluster snc4 --bind-node 4", "its last node is 3"),
        ("--place interleave --bind-node 0", "use one of them"),
        ("--place-arrays z=mcdram", "the kernel's arrays are b, c, a"),
        ("--place-arrays a=fast", "NAME=POLICY, with one of ddr"),
        ("--threads 273", "68 cores run at most 272"),
        ("--cpu-node 1", "the last cluster is 0"),
        ("--footprint 2", "footprint is '2'"),
        ("--arrays a:peek", "a use must be read, write"),
        ("--arrays a:read,a:write", "that name is taken"),
        ("--kernel trace", "trace must be given too"),
        ("--cluster snc --clusters 69", "only 68 cores"),
        ("--kernel dgemm --footprint 8KiB", "dgemm needs 393216B"),
        ("--page-size 5KiB", "a power of two"),
        ("--ddr-controllers 3", "1, 2 or a multiple of 4"),
        ("--ddr-ranks 8 --ddr-refresh-time 500ns", "the refreshes of 8 ranks can take at most"),
        ("--ddr-banks 512 --ddr-channels 64 --ddr-controllers 64", "can have at most 524288"),
        ("--part broadwell --memory cache", "mcdram_capacity is '0B'"),
        ("--cores 4", "use all2all"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in refusal("run", "knl_stream", "--engine=builtin", *options.split())
