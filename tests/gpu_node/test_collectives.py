# SPDX-License-Identifier: BSD-3-Clause
"""Collectives and copies against arithmetic, and on random wirings."""

import random
from itertools import combinations

import pytest

from orrery import Run, System, gpu_node
from support import orrery, refusal, simulate

MIB = 2**20
OPS = ["allreduce", "broadcast", "reduce", "allgather", "reducescatter"]


def collective(**options):
    return simulate("gpu_collective", **{"size": "1MiB", **options})


def copy(**options):
    return simulate("gpu_copy", **{"matrix": False, **options})


def hops(run):
    return list(zip(*(run.tables["gpu_rings"][key] for key in ("from", "to", "by")), strict=True))


def random_wiring(rng):
    count = rng.randint(2, 9)
    paths = tuple(tuple(rng.randrange(2) for _ in range(rng.randint(1, 3))) for _ in range(count))
    if rng.random() < 0.2:
        links = rng.randint(1, 6)
        return gpu_node.Wiring(paths, {}, links, {rng.randrange(count): rng.choice([0, 1, links])})
    density = rng.choice([0, 0.3, 0.6, 0.8])
    pairs = [pair for pair in combinations(range(count), 2) if rng.random() < density]
    return gpu_node.Wiring(paths, {pair: rng.randint(1, 2) for pair in pairs})


@pytest.mark.parametrize("seed", range(60))
def test_on_random_wirings_every_byte_is_right_and_no_link_is_overrun(seed):
    rng = random.Random(seed)
    wiring = random_wiring(rng)
    devices = rng.sample(range(wiring.gpus), rng.randint(2, wiring.gpus))
    op, size = OPS[seed % 5], int(2 ** rng.uniform(0, 25))
    parts = {
        "gpu": {"chunk_size": rng.choice(["16KiB", "256KiB"])},
        "nvlink": {"bandwidth": rng.choice(["2GB/s", "20GB/s"])},
        "pcie_link": {"bandwidth": rng.choice(["1GB/s", "16GB/s"])},
    }
    params = {"algorithm": rng.choice(["ring", "tree"] if seed % 5 < 3 else ["ring"])}
    if op in ("broadcast", "reduce") or params["algorithm"] == "tree":
        params["root"] = rng.randrange(len(devices))
    if size > 2 * MIB:
        name = f"{op}_slice" if op in ("broadcast", "reduce") else "slice"
        params[name] = rng.choice(["20kB", "512KiB"])
    system = System()
    gpu_node.Node(system, gpu_node.Machine("random", wiring, parts)).time_collective(
        rng.choice(["nccl1", "nccl2"]),
        op=op,
        size=f"{size}B",
        devices=",".join(map(str, devices)),
        slots=rng.choice([3, 4]),
        **params,
    )
    run = Run(system.run("out"))

    if op in ("allgather", "reducescatter"):
        size += -size % len(devices)
    assert run.tables["gpu_collectives"]["size_bytes"] == [size]
    copies = 1 if op in ("reduce", "reducescatter") else len(devices)
    assert run.metrics["gpu_checked_bytes"] == copies * size
    assert run.metrics["gpu_wrong_bytes"] == 0
    links = run.tables["gpu_links"]
    assert sum(links["data_bytes"]) >= (len(devices) - 1) * size
    for rate, data, headers in zip(
        links["rate_gb_s"], links["data_bytes"], links["header_bytes"], strict=True
    ):
        assert data + headers <= rate * 1e9 * run.metrics["time_s"]


def test_a_whole_dgx1_has_four_rings_that_use_every_link_once_each_way():
    run = collective()
    links = gpu_node.MACHINES["dgx1"].wiring.nvlinks
    both_ways = [(*ends, "NVLink") for a, b in links for ends in ((a, b), (b, a))]
    assert run.metrics["gpu_rings"] == 4
    assert sorted(hops(run)) == sorted(both_ways)
    sent = zip(run.tables["gpu_links"]["link"], run.tables["gpu_links"]["data_bytes"], strict=True)
    for link, data in sent:
        assert data == (2 * 7 / 8 * MIB / 4 if "nvlink" in link else 0)


@pytest.mark.parametrize(
    ("options", "rings", "ways"),
    [
        ({"gpus": 2}, 2, {"NVLink"}),
        ({"gpus": 4}, 6, {"NVLink"}),
        ({"gpus": 5}, 1, {"NVLink", "host"}),
        ({"devices": "0,1,4,5"}, 2, {"NVLink"}),
        ({"devices": "0,5"}, 1, {"host"}),
        ({"library": "nccl1"}, 1, {"NVLink", "host"}),
        ({"nvlink": "off"}, 1, {"PCIe", "host"}),
        ({"node": "gx8"}, 1, {"PCIe"}),
        ({"node": "dgx1-v100"}, 6, {"NVLink"}),
        ({"node": "dgx2"}, 6, {"NVLink"}),
        ({"node": "dgx-a100"}, 12, {"NVLink"}),
    ],
)
def test_rings_follow_the_wiring(options, rings, ways):
    run = collective(**options)
    assert run.metrics["gpu_rings"] == rings
    assert {by for _, _, by in hops(run)} == ways


def test_nccl1_orders_its_ring_by_the_pcie_tree():
    system = System()
    machine = gpu_node.machine_with("crossed", gpu_node.Wiring(((0, 0), (0, 1), (0, 0), (0, 1))))
    gpu_node.Node(system, machine).time_collective("nccl1", size="1MiB", devices="3,0,1,2")
    assert [sender for sender, _, _ in hops(Run(system.run("out")))] == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 20 * 256 / (256 + 16)),
        ({"both_ways": True}, 2 * 20 * 256 / (256 + 16 + 16)),
        ({"nvlink_bandwidth": "40GB/s"}, 40 * 256 / (256 + 16)),
        ({"node": "dgx-a100"}, 12 * 25 * 256 / (256 + 16)),
        ({"node": "gx8"}, 15.754 * 128 / (128 + 28)),
        ({"node": "gx8", "destination": 7}, 15.754 * 64 / (64 + 28)),
        ({"destination": "host"}, 15.754 * 64 / (64 + 28)),
        ({"source": "host", "set": "root_complex.memory_bandwidth=3GB/s"}, 3),
        ({"destination": 5, "set": "socket_link.bandwidth=2GB/s"}, 2 * 64 / (64 + 40)),
        ({"destination": 5, "route": "relay"}, 20 * 256 / (256 + 16) / 2),
        ({"destination": 5, "route": "relay", "relay_size": "4MiB"}, 20 * 256 / 272 * 256 / 257),
        ({"destination": 0}, 522 / 2),
        ({"source": "host", "both_ways": True}, 2 * 15.754 * 64 / (64 + 28 + 16)),
        ({"source": "host", "both_ways": True, "set": "gpu.copy_engines=1"}, 15.754 * 64 / 92),
    ],
    ids=str,
)
def test_a_large_copy_gets_what_the_packets_leave(options, expected):
    assert copy(size="1GiB", **options).metrics["gpu_copy_gb_s"] == pytest.approx(
        expected, rel=0.01
    )


def test_flows_that_meet_on_a_link_share_it():
    """A ring in PCIe order crosses the root complex once each way, and a crossed one twice."""
    rates = []
    for paths in (((0, 0), (0, 0), (0, 1), (0, 1)), ((0, 0), (0, 1), (0, 0), (0, 1))):
        system = System()
        machine = gpu_node.machine_with("two switches", gpu_node.Wiring(paths))
        driver = gpu_node.Node(system, machine).time_collective(size="256MiB")
        driver.params["pcie_paths"] = "[[0], [0], [0], [0]]"  # The library then goes by number.
        rates.append(Run(system.run(f"out{len(rates)}")).metrics["busbw_gb_s"])
    link = 15.754 * 64 / (64 + 28 + 16)
    assert rates == pytest.approx([link, link / 2], rel=0.03)


@pytest.mark.parametrize(("op", "factor"), list(zip(OPS, [1.75, 1, 1, 0.875, 0.875], strict=True)))
def test_slow_links_bound_each_operation(op, factor):
    metrics = collective(op=op, size="1GiB", nvlink_bandwidth="1GB/s").metrics
    assert metrics["algbw_gb_s"] == pytest.approx(2**30 / metrics["time_s"] / 1e9)
    assert metrics["busbw_gb_s"] == pytest.approx(factor * metrics["algbw_gb_s"])
    assert metrics["busbw_gb_s"] == pytest.approx(4 * 128 / (128 + 16 + 16), rel=0.03)


@pytest.mark.parametrize(("node", "gpus"), [("dgx1", 8), ("gx8", 8), ("gx8", 4)])
@pytest.mark.parametrize("library", ["nccl1", "nccl2"])
def test_the_chunk_size_hardly_moves_the_result(node, gpus, library):
    options = {"node": node, "gpus": gpus, "library": library, "size": "128MiB"}
    finer, default, coarser = (
        collective(**options, chunk_size=size).metrics["time_s"] for size in ("64KiB", None, "1MiB")
    )
    assert [finer, coarser] == pytest.approx([default, default], rel=0.02)


def test_the_gx8_is_ahead_on_8_gpus_at_every_size_from_half_a_megabyte_to_5():
    medium = {"min_size": "0.5MB", "size": "5MB", "library": "nccl1"}
    dgx1, gx8 = (
        collective(node=node, **medium).tables["gpu_collectives"]["time_s"]
        for node in ("dgx1", "gx8")
    )
    assert all(slow > fast for slow, fast in zip(dgx1, gx8, strict=True))


def test_the_tree_wins_small_sizes_and_auto_takes_it_there():
    ring, tree, auto = (
        collective(min_size="1KiB", size="4MiB", algorithm=name).tables["gpu_collectives"]["time_s"]
        for name in ("ring", "tree", "auto")
    )
    assert tree[0] < 0.95 * ring[0]
    assert tree[-1] > 1.5 * ring[-1]
    assert auto == tree[:4] + ring[4:]
    assert all(mixed <= plain for mixed, plain in zip(auto, ring, strict=True))


def test_the_table_has_the_columns_of_nccl_tests():
    arguments = ["--engine=builtin", "--no-report", "--op=allgather", "--size=1MiB", "--out=run"]
    lines = orrery("run", "gpu_collective", *arguments).stdout.splitlines()
    header = next(number for number, line in enumerate(lines) if line.startswith("#"))
    row = dict(zip(lines[header].split()[1:], lines[header + 2].split(), strict=True))
    metrics = Run("run").metrics
    assert row == {
        "size": "1048576",
        "count": "32768",
        "type": "float",
        "redop": "none",
        "root": "-1",
        "time": f"{metrics['time_s'] * 1e6:.1f}",
        "algbw": f"{metrics['algbw_gb_s']:.2f}",
        "busbw": f"{metrics['busbw_gb_s']:.2f}",
        "#wrong": "0",
    }


def test_one_gpu_copies_to_itself():
    metrics = collective(gpus=1, size="1GiB").metrics
    assert metrics["busbw_gb_s"] == 0
    assert metrics["algbw_gb_s"] == pytest.approx(522 / 2, rel=0.01)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("collective --gpus 9", "gpus is 9, but the node has only 8; use 1 to 8"),
        ("collective --gpus 0", "gpus is '0', but must be a whole number of 1 or more"),
        ("collective --devices 0,8", "devices has GPU 8, but the node has only 8"),
        ("collective --devices 1,1", "GPU 1 twice"),
        ("collective --devices 0,1 --gpus 3", "gpus is 3, but devices lists 2"),
        ("collective --devices a", "devices is 'a'"),
        ("collective --size 12", "size is '12', but must be a size with its unit"),
        ("collective --size 17GiB", "a GPU's memory holds only 16 GiB"),
        ("collective --size 1KiB --min-size 1MiB", "must be at most size, '1KiB'"),
        ("collective --gpus 2 --root 2", "root is 2, but the ranks are 0 to 1"),
        ("collective --op allgather --algorithm tree", "cannot do allgather; use ring or auto"),
        ("collective --node gx8 --topology x", "use one of them"),
        ("copy --pcie-bandwidth 1GB/s --set pcie_link.bandwidth=2GB/s", "is set twice"),
        (
            "collective --set nvlink.speed=3",
            "nvlink has no key 'speed'; choose from bandwidth, latency",
        ),
        ("collective --set wire", "must be PART.NAME=VALUE"),
        ("copy --destination 8", "destination is '8', but must be host or a GPU from 0 to 7"),
        ("copy --source host --destination host", "one must be a GPU"),
        ("training --batch 7", "batch is 7, but each of 8 GPUs needs a sample"),
        ("training --gpus 2 --set gpu_node.slow_gpus=5", "the run does not use that GPU"),
        ("training --network resnet51", "resnet/X"),
    ],
)
def test_bad_options_are_refused(command, message):
    config, *arguments = command.split()
    assert message in refusal("run", f"gpu_{config}", "--engine=builtin", *arguments)
