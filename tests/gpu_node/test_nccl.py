# SPDX-License-Identifier: BSD-3-Clause
"""NCCL 2.27: its choices, its schedules against arithmetic, and its use of the network."""

import itertools
import tempfile
from pathlib import Path

import pytest

from orrery import InputError, Run, System, gpu_node, machine_file
from orrery.batch import Job, Work
from orrery.errors import OrreryError
from orrery.gpu_node.outputs import read_output
from orrery.machine import Machine
from orrery.mpi.fit import NCCL_FIGURES
from orrery.program.trace import Trace
from orrery.runs import records
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

GIB = 2**30
#: Large calls do not depend on these figures, so a fit need not try them.
KEPT = [f"--keep={one.key}" for one in NCCL_FIGURES if one.key.startswith("nccl.")]
#: An A100 has 12 links of 25 GB/s. A packet of 128 bytes has a header and a reply of 16 each.
NVLINK = 12 * 25e9 * 128 / 160
#: This is PCIe 4, where those are 28 and 16.
PCIE = 31.508e9 * 128 / 172


def collective(machine="selene", **options):
    return simulate("gpu_collective", machine=machine, **options)


def choices(run):
    return [(row["algorithm"], row["protocol"]) for row in records(run.tables["nccl_calls"])]


class Programs(Job):
    """Each rank has a GPU, and runs one of the programs."""

    def __init__(self, programs, per_node=8, kernels=(), **libraries):
        super().__init__(name="test", node_kind="gpu")
        self.trace = Trace("test", len(programs), programs=[f"{one}\nend\n" for one in programs])
        self.trace.kernels = list(kernels)
        self.per_node, self.libraries = per_node, libraries

    def node_count(self):
        return -(-self.trace.ranks // self.per_node)

    def work(self, node):
        return Work(self.trace, self.per_node, {"libraries": self.libraries})


def run_programs(*arguments, machine="selene", **keywords):
    system = System()
    system.refuses = False
    Machine(system, [Programs(*arguments, **keywords)], machine, network={"network_model": "flow"})
    return Run(system.run(tempfile.mkdtemp(dir=".")))


def test_the_protocol_changes_with_the_size_and_the_algorithm_with_the_nodes():
    sizes = {"min_size": "1KiB", "size": "4GiB"}
    in_turn = [key for key, _ in itertools.groupby(choices(collective(**sizes)))]
    assert in_turn == [("ring", "ll"), ("ring", "ll128"), ("ring", "simple")]
    across = choices(collective(nodes=8, **sizes))
    assert (across[0], across[-1]) == (("tree", "ll"), ("ring", "simple"))
    assert choices(collective("h100-cluster", size="1GiB")) == [("nvls", "simple")]
    assert choices(collective("h100-cluster", size="1GiB", gpus=4)) == [("ring", "simple")]
    assert ("tree", "ll128") in across
    assert ("tree", "ll128") not in choices(collective("alps", nodes=8, **sizes))


@pytest.mark.parametrize(("op", "laps"), [("allreduce", 2), ("allgather", 1), ("alltoall", 1)])
def test_a_large_call_in_a_node_runs_at_the_rate_of_nvlink(op, laps):
    ample = "gpu.memory_bandwidth=1e15B/s"
    time = collective(op=op, size="16GiB", set=ample).metrics["time_s"]
    assert time == pytest.approx(laps * 7 / 8 * 16 * GIB / NVLINK, rel=0.02)


def test_ll_doubles_the_bytes_on_the_links():
    def carried(protocol):
        run = collective(size="64MiB", algorithm="ring", protocol=protocol)
        return sum(run.tables["gpu_links"]["data_bytes"])

    simple = carried("simple")
    assert simple == 2 * 14 * 2**26  # Each byte crosses a link to the switch, and one from it.
    assert carried("ll") == 2 * simple
    assert carried("ll128") == pytest.approx(simple * 128 / 120, rel=1e-6)


@pytest.mark.parametrize(("machine", "nics"), [("selene", 8), ("a100-cluster", 4), ("dgx-a100", 8)])
def test_a_ring_across_nodes_uses_every_nic(machine, nics):
    run = collective(machine, nodes=4, size="16GiB", algorithm="ring")
    assert run.metrics["busbw_gb_s"] * 1e9 == pytest.approx(nics * PCIE, rel=0.03)
    assert run.metrics["gpu_network_bytes"] == pytest.approx(4 * 2 * 31 / 32 * 16 * GIB, rel=1e-6)


@pytest.mark.parametrize("places", ["0,2,4,6", "1,3,5,7", "0,1,2,3", ""])
def test_four_nics_of_a_node_are_all_used_wherever_they_are(places):
    options = "--machine=h100-cluster --nodes=3 --size=16GiB --algorithm=ring --set=node.nics=4"
    options += f" --set=gpu_node.nic_gpus={places}" * bool(places)
    orrery(
        "run", "gpu_collective", "--engine=builtin", "--no-report", "--out=run", *options.split()
    )
    assert Run("run").metrics["busbw_gb_s"] * 1e9 == pytest.approx(4 * 2 * PCIE, rel=0.03)


def test_an_h100_alone_on_its_node_has_the_channels_to_fill_its_nic_in_ll128():
    options = {"nodes": 4, "gpus": 1, "algorithm": "ring", "protocol": "ll128"}
    run = collective("h100-cluster", size="1GiB", **options)
    assert run.tables["nccl_calls"]["channels"] == [4]
    assert run.metrics["busbw_gb_s"] > 0.75 * 50


def test_a_machine_without_gpus_says_whose_it_borrows():
    assert "The real cori has no GPUs" in str(collective("cori", size="8B").results["warnings"])
    assert "no GPUs" not in str(collective("alps", size="8B").results.get("warnings"))


def test_rings_keep_to_their_rails():
    links = records(collective(nodes=4, size="1GiB", algorithm="ring").tables["links"])
    busiest = {
        kind: max(row["busy_ns"] for row in links if row["class"] == kind)
        for kind in ("host", "local")
    }
    assert busiest["local"] < 1e-4 * busiest["host"]


@pytest.mark.parametrize("nodes", [2, 5, 8])
def test_the_double_tree_sends_each_byte_up_and_down_once(nodes):
    run = collective(nodes=nodes, size="1GiB", algorithm="tree", protocol="simple")
    assert run.metrics["gpu_network_bytes"] == 2 * (nodes - 1) * GIB
    # A single tree would send three times the buffer from each inner node.
    assert run.metrics["time_s"] < 2.5 * GIB / (8 * PCIE)


def test_a_tree_grows_with_the_logarithm_of_the_nodes_and_a_ring_with_their_number():
    tree, ring = (
        [collective(nodes=n, size="8B", algorithm=name).metrics["time_s"] for n in (4, 8, 16)]
        for name in ("tree", "ring")
    )
    assert tree[2] - tree[1] == pytest.approx(tree[1] - tree[0], rel=0.3)
    assert ring[2] - ring[1] == pytest.approx(2 * (ring[1] - ring[0]), rel=0.1)


@pytest.mark.parametrize(
    ("machine", "nodes", "gpus"),
    [
        ("selene", 1, 3),
        ("h100-cluster", 3, 8),
        ("a100-cluster", 2, 1),
        ("alps", 3, 3),
        ("dgx1", 2, 8),
        ("gx8", 1, 8),
    ],
)
def test_every_collective_leaves_the_right_values(machine, nodes, gpus):
    sizes = {"min_size": "3B", "size": "3MiB", "library": "nccl2.27"}
    for op in (
        "allreduce",
        "broadcast",
        "reduce",
        "allgather",
        "reducescatter",
        "alltoall",
        "sendrecv",
    ):
        root = {"root": nodes * gpus - 1} if op in ("broadcast", "reduce") else {}
        run = collective(machine, nodes=nodes, gpus=gpus, op=op, **sizes, **root)
        assert run.metrics["gpu_checked_bytes"] >= 3 * 2**20
        assert run.metrics["gpu_wrong_bytes"] == 0


@pytest.mark.parametrize("channels_per_nic", [1, 4])
def test_the_channels_of_a_nic_share_its_thread_in_ll(channels_per_nic):
    slow = "nccl.ll_network_bandwidth=0.1GB/s"
    options = {"algorithm": "ring", "protocol": "ll", "network_rings": channels_per_nic}
    run = collective(nodes=2, gpus=2, size="64MiB", set=slow, **options)
    assert run.metrics["busbw_gb_s"] == pytest.approx(2 * 0.1, rel=0.02)


@pytest.mark.parametrize(("nodes", "sends"), [(2, 1), (8, 2)])
def test_a_tree_waits_for_the_host_to_post_its_small_slices(nodes, sends):
    """Each of 8 NICs sends its share of the buffer that many times, in slices of 18,000 B."""
    options = {"nodes": nodes, "size": "3MiB", "algorithm": "tree", "protocol": "ll128"}
    slow, slower = (
        collective(**options, set=f"nccl.post_time={time}ms").metrics["time_s"] for time in (1, 2)
    )
    after_the_first = (3 * 2**20 - 16 * 18000) / 8 / 18000
    assert slower - slow == pytest.approx(sends * after_the_first * 1e-3, rel=0.01)


def test_a_nic_goes_on_sending_during_the_fences_of_a_ring():
    options = {"nodes": 4, "gpus": 1, "size": "1GiB", "algorithm": "ring", "protocol": "simple"}
    quick, slow = (
        collective(**options, set=f"nccl.simple_hop_latency={time}us").metrics["time_s"]
        for time in (100, 200)
    )
    assert slow - quick == pytest.approx(100e-6, rel=0.01)


def test_only_a_small_send_within_a_node_uses_ll():
    assert choices(collective(op="sendrecv", size="1KiB")) == [("direct", "ll")]
    assert choices(collective(op="sendrecv", size="1KiB", nodes=2, gpus=1)) == [
        ("direct", "simple")
    ]


def test_a_broadcast_over_one_hop_handles_its_bytes_once():
    slow = "nccl.simple_bandwidth=0.01GB/s"
    run = collective(op="broadcast", gpus=2, size="24MiB", protocol="simple", set=slow)
    assert run.metrics["time_s"] == pytest.approx(2**20 / 0.01e9, rel=0.01)


def test_data_through_the_host_is_slower():
    direct, staged = (
        collective(nodes=2, size="256MiB", gpudirect=flag).metrics["time_s"]
        for flag in ("on", "off")
    )
    assert staged > 1.5 * direct


def test_packets_agree_with_flows():
    flows, packets = (
        collective(nodes=4, min_size="1KiB", size="32MiB", network_model=model).tables[
            "gpu_collectives"
        ]["time_s"]
        for model in ("flow", "packet")
    )
    assert packets == pytest.approx(flows, rel=0.15)


@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_one_slow_link_holds_back_all_gpus(algorithm):
    options = {"nodes": 8, "size": "4GiB", "algorithm": algorithm}
    sound = collective(**options).metrics["time_s"]
    slow = collective(**options, slow_routers=0, slowdown=4).metrics["time_s"]
    assert slow > 3 * sound


@pytest.mark.parametrize(
    "call", ["allreduce 0 0 0 1 1000", "allreduce 0 0 0 1 99999999", "allgather 0 0 0 1 9999"]
)
def test_no_gpu_ends_before_the_last_has_called(call):
    programs = [
        f"{call} on 1\nwait 0 1\nsend 0 0 {rank} 2 0 0\nrecv 0 0 {rank} 0 0" for rank in range(24)
    ]
    programs[13] = "compute 0 5000000\n" + programs[13]
    assert min(run_programs(programs).tables["mpi_ranks"]["end_s"]) > 5e-3


def test_a_large_send_waits_for_its_receiver_and_a_small_one_does_not():
    def sender_end(size):
        programs = [
            f"nccl_send 0 0 1 0 {size}\nsend 0 0 0 2 0 0\nrecv 0 0 0 0 0",
            f"compute 0 5000000\nnccl_recv 0 0 0 0 {size}",
        ]
        return run_programs(programs, per_node=1).tables["mpi_ranks"]["end_s"][0]

    assert sender_end(1000) < 1e-4
    assert sender_end(GIB) == pytest.approx(5e-3 + GIB / 25e9, rel=0.05)


def test_ends_that_disagree_on_a_size_fail_the_run(capfd):
    with pytest.raises(OrreryError):
        run_programs(["nccl_send 0 0 1 0 100", "nccl_recv 0 0 0 0 200"])
    assert "agree on each call's size" in capfd.readouterr().err


def test_a_receive_with_no_send_names_its_peer(capfd):
    with pytest.raises(OrreryError):
        run_programs(["compute 0 1", "nccl_recv 0 0 0 0 200"])
    assert "rank 1 waits for rank 0" in capfd.readouterr().err


def test_a_collective_takes_its_channels_from_the_kernel_beside_it():
    def end(channels, overlaps):
        kernel = f"kernel 0 0 on {2 if overlaps else 1}"
        program = f"allreduce 0 0 0 1 {4 * GIB} on 1\n{kernel}"
        run = run_programs([program] * 8, kernels=[{"seconds": "1"}], channels=channels)
        return run.metrics["runtime_s"]

    for channels in (24, 48):
        alone = end(channels, False) - 1
        assert end(channels, True) - 1 == pytest.approx(alone * channels / 108, rel=0.02)


def test_a_collective_that_waits_takes_only_its_own_traffic_from_the_memory():
    call = f"allreduce 0 0 0 1 {2**26} on 1"
    programs = [f"{call}\nkernel 0 0 on 2", *[f"compute 0 90000000\n{call}"] * 7]
    run = run_programs(programs, kernels=[{"seconds": "0.1", "memory_s": "0.1"}])
    assert run.metrics["runtime_s"] == pytest.approx(0.1 + 4 * 2**26 / 1454e9, rel=1e-3)


def test_senders_share_the_receivers_pcie_link():
    size = 2**26
    receives = "\n".join(f"nccl_recv 0 0 {rank} {rank} {size} on {rank}" for rank in range(1, 5))
    narrow = machine_file.load("selene").with_more({"pcie_link.bandwidth": "5GB/s"})
    run = run_programs([receives, *[f"nccl_send 0 0 0 0 {size}"] * 4], per_node=1, machine=narrow)
    assert run.metrics["runtime_s"] == pytest.approx(4 * size / (5e9 * 128 / 156), rel=0.03)


@pytest.mark.parametrize("ranks", [9, 10, 13])
def test_nodes_may_have_unequal_numbers_of_gpus(ranks):
    for size in (1, 2**22, 2**28):
        run = run_programs([f"allreduce 0 0 0 1 {size} on 1"] * ranks, machine="h100-cluster")
        assert run.metrics["gpu_checked_bytes"] == ranks * size


def test_ranks_that_call_different_collectives_fail_the_run(capfd):
    with pytest.raises(OrreryError):
        run_programs([f"{op} 0 0 0 1 4096 on 1" for op in ("allgather", *["reduce_scatter"] * 3)])
    assert "gpu_wrong_bytes" in capfd.readouterr().err


def test_a_node_may_have_more_than_64_gpus():
    wiring = gpu_node.Wiring(tuple((0, gpu) for gpu in range(72)), nvswitch_links=18)
    system = System()
    gpu_node.Node(system, gpu_node.machine_with("rack", wiring)).time_collective(size="1GiB")
    run = Run(system.run("rack"))
    assert (run.metrics["gpu_count"], run.metrics["gpu_checked_bytes"]) == (72, 72 * GIB)


def test_engines_agree_and_a_restart_changes_nothing(sst):
    options = {"machine": "h100-cluster", "nodes": 3, "min_size": "1MiB", "size": "128MiB"}
    assert_same_on_every_engine(sst, "gpu_collective", **options)
    assert_same_on_every_engine(
        sst,
        "gpu_collective",
        machine="alps",
        nodes=2,
        size="1MiB",
        op="alltoall",
        network_model="packet",
    )
    assert_restart_changes_nothing(sst, "gpu_collective", "1500us", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--protocol ll", "needs the library nccl2.27"),
        ("--machine selene --slice 1MiB", "needs the library nccl1 or nccl2"),
        ("--machine selene --algorithm nvls", "needs an NVSwitch that can sum"),
        ("--machine selene --nodes 2 --set node.nics=2 --set gpu_node.nic_gpus=0,0", "GPU 0 twice"),
        ("--machine selene --op allgather --algorithm tree", "needs an all-reduce"),
        ("--machine selene --routing ecmp", "needs 2 or more nodes"),
        ("--machine selene --set nccl.flush_latency=1us", "needs 2 or more nodes"),
        ("--machine selene --nodes 2 --gpus 1 --op alltoall --protocol ll", "another collective"),
        ("--machine selene --set nccl.nvls_latency=1us", "nccl.nvls to be on"),
        ("--machine selene --nodes 0", "nodes is 0"),
        ("--gpus 1 --op sendrecv", "2 or more GPUs"),
        ("--machine archer --nodes 2", "has no GPU nodes"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    assert message in refusal("run", "gpu_collective", "--engine=builtin", *arguments.split())


def test_an_all_to_all_keeps_all_nics_busy():
    """Half of each GPU's data leaves its node."""
    run = collective("h100-cluster", op="alltoall", nodes=2, size="1GiB")
    assert run.metrics["time_s"] == pytest.approx(GIB / 2 / 50e9, rel=0.1)


def printed(op, gpus, times, title=False, nodes=1, checks=True):
    """The text of nccl-tests 2.13."""
    ranks = gpus * nodes
    laps = (ranks - 1) / ranks
    factor = {"allreduce": 2 * laps, "allgather": laps, "reducescatter": laps, "alltoall": laps}
    redop = "sum" if op in ("allreduce", "reducescatter", "reduce", "sendrecv") else "none"
    root = 0 if op in ("broadcast", "reduce") else -1
    wrong = (
        "0" if checks else "N/A",
        "0" if checks and op not in ("alltoall", "sendrecv") else "N/A",
    )
    lines = [f"# Collective test starting: {op}_perf"] * title + ["# nThread 1 nGpus 1 minBytes 8"]
    lines += [
        f"#  Rank {r} Group 0 Pid 7 on host{r // gpus} device {r % gpus} [0x07] A100"
        for r in range(ranks)
    ]
    lines.append("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong")
    for size, time in times.items():
        rates = (
            f"{time * 1e6:.2f} {size / time / 1e9:.2f} {size / time / 1e9 * factor.get(op, 1):.2f}"
        )
        lines.append(
            f"{size} {size // 4} float {redop} {root} {rates} {wrong[0]} {rates} {wrong[1]}"
        )
    return "\n".join([*lines, "host0:7:7 [0] NCCL INFO Destroy COMPLETE", ""])


@pytest.mark.parametrize(
    "op", ["allreduce", "broadcast", "reduce", "allgather", "reducescatter", "alltoall", "sendrecv"]
)
def test_the_output_of_nccl_tests_shows_its_collective(op):
    text = printed(op, 4, {1024: 2e-5, GIB: 1e-2}, nodes=2)
    Path("out.txt").write_text("".join(f"[1,0]<stdout>:{line}\n" for line in text.splitlines()))
    (series,) = read_output("out.txt")
    assert (series.op, series.nodes, series.gpus) == (op, 2, 4)
    assert series.times == pytest.approx({1024: 2e-5, GIB: 1e-2})


def test_an_output_that_could_be_of_two_collectives_is_refused():
    Path("out.txt").write_text(printed("alltoall", 4, {GIB: 1e-2}, checks=False))
    with pytest.raises(InputError, match=r"out\.txt@OP, with one of allgather, alltoall"):
        read_output("out.txt")
    assert read_output("out.txt@alltoall")[0].op == "alltoall"
    Path("out.txt").write_text(printed("alltoall", 4, {GIB: 1e-2}, title=True, checks=False))
    assert read_output("out.txt")[0].op == "alltoall"


def test_a_run_that_was_split_is_refused():
    Path("out.txt").write_text(printed("allreduce", 2, {GIB: 1}).replace("1 Group 0", "1 Group 1"))
    with pytest.raises(InputError, match="split into groups"):
        read_output("out.txt")


def test_real_outputs_are_read(shared_data):
    found = [read_output(str(shared_data / f"nccl/azure-a100-{n}gpus.log"))[0] for n in (2, 64)]
    assert [(one.op, one.nodes, one.gpus, one.has_one_thread) for one in found] == [
        ("allreduce", 1, 2, True),
        ("allreduce", 8, 8, False),
    ]
    assert found[1].times[4 * GIB] == pytest.approx(0.066444)


def test_calibrate_warns_of_the_times_of_another_gpu():
    Path("out.txt").write_text(printed("allreduce", 2, {GIB: 0.006}))
    fit = orrery("calibrate", "out.txt", "--machine=h100-cluster", "--out=mine.toml", *KEPT)
    assert "a GPU named 'a100', but h100-cluster has the h100" in fit.stderr


def test_calibrate_finds_the_rate_of_a_nic_from_nccl_tests():
    table = collective(
        nodes=2, min_size="256MiB", size="4GiB", set="nic.read_bandwidth=12GB/s"
    ).tables["gpu_collectives"]
    times = dict(zip(map(int, table["size_bytes"]), table["time_s"], strict=True))
    Path("out.txt").write_text(text := printed("allreduce", 8, times, nodes=2))
    fit = orrery(
        "calibrate", "/dev/stdin", "--machine=selene", "--out=mine.toml", *KEPT, input=text
    )
    assert "a GPU named" not in fit.stderr
    rate = machine_file.load("./mine.toml").part("nic")["read_bandwidth"]
    assert float(rate.removesuffix("GB/s")) == pytest.approx(12, rel=0.03)
    assert "no GPUs that run nccl2.27" in refusal(
        "calibrate", "out.txt", "--machine=dgx1", "--out=other.toml"
    )
