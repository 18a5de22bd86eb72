# SPDX-License-Identifier: BSD-3-Clause
"""The flow model against arithmetic and against packets, on every engine."""

from pathlib import Path

import pytest

from orrery import Run, System, workload
from orrery.genz_monitor.blame import blame_matrix
from orrery.machine import Machine, MpiJob
from orrery.workload.skeletons import checkpointing, incast
from support import (
    assert_restart_changes_nothing,
    assert_same_on_every_engine,
    orrery,
    refusal,
    simulate,
)

#: Nodes 0 to 3 are on one leaf and 4 to 7 on the other, with one spine between them.
DUMBBELL = {
    "topology": "fat-tree",
    "shape": "4,2:1",
    "host_bandwidth": "10GB/s",
    "local_bandwidth": "10GB/s",
}
TOPOLOGIES = [
    {"shape": "2,4,2,9"},
    {"shape": "2,4,2,9", "routing": "valiant"},
    {"shape": "cascade:2"},
    {"topology": "fat-tree", "shape": "4,4,3:2,2", "routing": "adaptive"},
    {"topology": "fat-tree", "shape": "4,8:4", "routing": "ecmp"},
    {"topology": "dragonfly+", "shape": "4,4,3:2,2"},
    {"topology": "torus", "shape": "4x4x2", "routing": "dimension-order-split"},
    {"topology": "mesh", "shape": "4x8"},
]


def run(jobs, model="flow", network=DUMBBELL, **settings):
    system = System()
    Machine(system, jobs, network={**network, "network_model": model}, **settings)
    return system.run_aside()


def pair(nodes, size="1GB", **fields):
    def main(world):
        world.send(1, size) if world.rank == 0 else world.recv(0)

    return MpiJob(workload.skeleton(main, 2), name=f"from {nodes[0]}", placement=nodes, **fields)


def times(*arguments, **settings):
    return run(*arguments, **settings).tables["jobs"]["runtime_s"]


def test_a_shared_link_is_divided_and_then_handed_on():
    assert times([pair([0, 4])]) == pytest.approx([0.1], rel=1e-3)
    assert times([pair([0, 4]), pair([1, 5], "3GB")]) == pytest.approx([0.2, 0.4], rel=1e-3)
    assert times([pair([0, 4]), pair([5, 1])]) == pytest.approx([0.1, 0.1], rel=1e-3)


def test_link_use_and_blame_come_from_the_rates():
    shared = run([pair([0, 4]), pair([1, 5], "3GB")])
    assert max(shared.tables["links"]["busy_ns"]) == pytest.approx(0.4e9, rel=1e-3)
    matrix = blame_matrix(shared)
    assert matrix["from 0"]["from 1"] == pytest.approx(0.1, rel=1e-3)
    assert matrix["from 1"] == pytest.approx({"from 0": 0.1, "from 1": 0}, abs=1e-4)
    assert shared.metrics["blame_job0_by_job1_s"] == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ({"class_shares": "3,1"}, [0.1 / 0.75, 0.2]),
        ({"class_shares": "1,1", "class_arbitration": "priority"}, [0.1, 0.2]),
    ],
)
def test_traffic_classes_divide_a_link(classes, expected):
    jobs = [pair([0, 4]), pair([1, 5], traffic_class=1)]
    assert times(jobs, network=DUMBBELL | classes) == pytest.approx(expected, rel=1e-3)


def test_a_nic_has_one_limit_for_both_directions():
    def main(world):
        world.sendrecv(1 - world.rank, "1GB")

    job = MpiJob(workload.skeleton(main, 2))
    limited = DUMBBELL | {"nic_bandwidth": "12.5GB/s"}
    assert times([job], network=limited) == pytest.approx([0.16], rel=1e-3)


def stream(nodes, size, count, **fields):
    def main(world):
        with world.repeat(count):
            world.send(1, size) if world.rank == 0 else world.recv(0)

    return MpiJob(workload.skeleton(main, 2), name=f"from {nodes[0]}", placement=nodes, **fields)


QUICK_HOSTS = {"send_overhead": "100ns", "receive_overhead": "100ns"}


def test_single_packets_and_a_flow_share_a_link_fairly():
    """With its header, each small message fills one packet."""
    jobs = [pair([0, 4], "4096kB"), stream([1, 5], 1984, 2000)]
    assert times(jobs, mpi=QUICK_HOSTS) == pytest.approx([819e-6, 819e-6], rel=0.03)


@pytest.mark.parametrize("start", ["0s", "100us", "300us"])
def test_a_flow_waits_for_the_single_packets_that_have_queued_before_it(start):
    small = [stream([node, 4 + node], 1984, 1000) for node in (1, 2, 3)]
    done = run([pair([0, 4], "4096kB", start=start), *small], mpi=QUICK_HOSTS)
    assert done.metrics["runtime_s"] == pytest.approx(1024e-6, rel=0.03)


def test_ecn_is_a_warning():
    (warning,) = run([pair([0, 4])], network=DUMBBELL | {"congestion_control": "ecn"}).warnings
    assert "ecn slows its sources" in warning


def test_a_checkpoint_whose_bytes_cannot_be_counted_is_refused():
    words = "interference --network-model flow --checkpoint-size 1PB --engine builtin"
    assert "the limit is 9 PB" in refusal("run", *words.split())


def test_handshakes_count_toward_a_nics_message_rate():
    """Each NIC has 16 ranks with 48 peers elsewhere, and sends an RTS, a CTS and data for each."""
    job = {"skeleton": "all-to-all", "ranks": 64, "ranks_per_node": 16, "iterations": 1}
    done = simulate(
        "skeleton", network_model="flow", size="16KiB", compute="0s", nic_message_rate=2e5, **job
    )
    assert done.metrics["runtime_s"] == pytest.approx(16 * 48 * 3 / 2e5, rel=0.01)


@pytest.mark.parametrize(
    ("routing", "fault", "seconds"),
    [
        ("random", {"slow_links": "0-2", "slowdown": 10}, 0.5),
        ("adaptive", {"slow_links": "1-2", "slowdown": 10}, 0.1),
        ("d-mod-k", {"failed_links": "0-2"}, 0.1),
    ],
)
def test_only_an_oblivious_routing_waits_for_a_slow_link(routing, fault, seconds):
    network = {**DUMBBELL, "shape": "4,2:2", "routing": routing, **fault}
    done = run([pair([0, 4])], network=network)
    assert done.metrics["runtime_s"] == pytest.approx(seconds, rel=0.01)
    assert bool(done.warnings) == (routing == "adaptive")


def test_a_flow_that_turns_away_from_a_slow_link_waits_for_the_queue_before_it():
    options = {"ranks": 16, "iterations": 2, "compute": "5us", "slow_links": "0-1"}
    packets, flows = (
        simulate("skeleton", network_model=model, **options).metrics["runtime_s"]
        for model in ("packet", "flow")
    )
    assert flows == pytest.approx(packets, rel=0.1)


def test_ugal_adds_detours_to_a_minimal_path_that_is_too_slow():
    def seconds(routing):
        return times([pair([0, 20])], network={"shape": "2,4,2,9", "routing": routing})[0]

    assert seconds("min") == pytest.approx(1 / 4.7, rel=1e-3)
    assert seconds("ugal-l") == pytest.approx(1 / 10.2, rel=0.02)


def test_a_killed_job_leaves_the_link_to_the_others():
    jobs = [pair([0, 4], "100GB", time_limit="0.1s"), pair([1, 5])]
    assert times(jobs) == pytest.approx([0.1, 0.15], rel=1e-3)


def crowd(pairs, size, **fields):
    """Each of the first leaf's nodes sends to one on the second."""

    def main(world):
        world.send(world.rank + pairs, size) if world.rank < pairs else world.recv()

    nodes = [*range(pairs), *range(400, 400 + pairs)]
    return MpiJob(workload.skeleton(main, 2 * pairs), placement=nodes, **fields)


WIDE = DUMBBELL | {"shape": "400,2:1"}


@pytest.mark.parametrize("pairs", [70, 300])
def test_a_crowded_link_carries_no_more_than_its_bandwidth(pairs):
    done = run([crowd(pairs, "1GB")], network=WIDE)
    assert done.metrics["runtime_s"] == pytest.approx(pairs / 10, rel=0.02)
    assert done.results["simulated_time_s"] == pytest.approx(done.metrics["runtime_s"], rel=1e-3)


def test_the_kill_of_a_crowd_frees_its_link_at_once():
    done = run([crowd(70, "100TB", time_limit="0.1s"), pair([399, 799])], network=WIDE)
    assert done.tables["jobs"]["runtime_s"] == pytest.approx([0.1, 0.2 - 0.1 / 71], rel=0.01)
    assert done.results["simulated_time_s"] < 0.21


@pytest.mark.parametrize("pairs", [7, 9, 10])
def test_a_starved_class_waits_for_its_turn(pairs):
    first = [pair([n, 12 + n], start=n * 1e-5) for n in range(pairs)]
    network = {
        **DUMBBELL,
        "shape": "12,3:1",
        "host_bandwidth": "20GB/s",
        "local_bandwidth": "4.7GB/s",
    }
    network |= {"class_shares": "1,1", "class_arbitration": "priority"}
    done = run([*first, pair([11, 35], traffic_class=1, start="1ms")], network=network)
    assert done.metrics["runtime_s"] == pytest.approx((pairs + 1) / 4.7, rel=0.01)


@pytest.mark.parametrize("network", TOPOLOGIES, ids=str)
def test_a_ping_pong_takes_as_long_as_in_packets(network):
    options = {**network, "size": "8B,2KiB,64KiB,1MB", "placement": "stride:21"}
    packets, flows = (
        simulate("mpi_benchmark", network_model=model, **options).tables["mpi_benchmark"]["time_s"]
        for model in ("packet", "flow")
    )
    assert flows[:2] == pytest.approx(packets[:2], rel=0.05)
    assert flows[2:] == pytest.approx(packets[2:], rel=0.15)


@pytest.mark.parametrize("network", TOPOLOGIES, ids=str)
def test_every_byte_leaves_by_a_host_link_of_a_damaged_network(network):
    faults = {"random_slow_links": 2} | (
        {} if "split" in str(network) else {"random_failed_links": 1}
    )
    job = {"skeleton": "all-to-all", "ranks": 24, "size": "64KiB", "iterations": 1}
    flows = simulate(
        "skeleton", network_model="flow", placement="random", **job, **network, **faults
    )
    links = flows.tables["links"]
    busy = [ns for kind, ns in zip(links["class"], links["busy_ns"], strict=True) if kind == "host"]
    # A message has a header of one flit, and so have its RTS and its CTS.
    assert sum(busy) * 10.2 == pytest.approx(24 * 23 * (65536 + 3 * 64), rel=1e-4)
    assert max(links["busy_ns"]) <= 1.01e9 * flows.metrics["runtime_s"]


def test_a_thousand_times_the_bytes_cost_no_more_events():
    def checkpoint(size):
        job = MpiJob(workload.skeleton(checkpointing, 6, size=size, iterations=1, compute=0))
        return run([job], io_nodes=2)

    small, large = checkpoint("1GB"), checkpoint("1TB")
    assert large.metrics["io_node_writes"] == small.metrics["io_node_writes"] <= 6 * 73
    assert large.results["events"] < 1.1 * small.results["events"]
    assert large.metrics["io_node_bytes"] == 6e12
    assert large.metrics["runtime_s"] == pytest.approx(6e12 / 10e9, rel=0.02)


def test_a_writer_that_waits_for_each_small_write_keeps_that_limit():
    job = MpiJob(workload.skeleton(checkpointing, 1, size="10MB", iterations=1, compute=0))
    mpi = {"write_size": "4KiB", "writes_in_flight": 1}
    assert times([job], mpi=mpi) == pytest.approx(times([job], "packet", mpi=mpi), rel=0.05)


@pytest.mark.parametrize("config", ["one_family", "ember", "merlin_endpoints", "gpu_cluster"])
def test_other_configs_run_as_flows(sst_with, config):
    sst_with("merlin", "ember")
    printed = orrery("run", config, "--network-model=flow", "--no-report").stdout
    assert "Network model: flows" in printed
    assert "{" not in printed


def test_many_ranks_messages_to_one_node_share_flows():
    job = {
        "skeleton": "all-to-all",
        "ranks": 128,
        "ranks_per_node": 32,
        "size": "8KiB",
        "iterations": 1,
    }
    packets, flows = (
        simulate("skeleton", network_model=m, **job).metrics for m in ("packet", "flow")
    )
    assert flows["flows"] < flows["messages_measured"] / 10
    assert flows["runtime_s"] == pytest.approx(packets["runtime_s"], rel=0.15)


def test_an_incast_is_a_warning_only_where_it_would_spread():
    senders = MpiJob(workload.skeleton(incast, 6, size="100MB"), placement=[4, 0, 1, 5, 6, 7])
    beside = [senders, pair([2, 3], "1MB")]
    assert "orrery fidelity" in run(beside).warnings[0]
    assert not run(beside, network=DUMBBELL | {"congestion_control": "backpressure"}).warnings
    assert not run([senders]).warnings


@pytest.mark.parametrize(("senders", "warns"), [(2, False), (4, True)])
def test_a_job_alone_is_warned_only_of_an_incast_from_many_sources(senders, warns):
    """Its last two ranks are busy with each other for as long as all the senders together."""

    def main(world):
        if world.rank == 0:
            world.waitall([world.irecv(source) for source in range(1, senders + 1)])
        elif world.rank <= senders:
            world.send(0, "10MB")
        else:
            world.sendrecv(2 * senders + 3 - world.rank, f"{5 * senders**2}MB")

    job = MpiJob(workload.skeleton(main, senders + 3), placement=range(senders + 3))
    done = run([job], network=DUMBBELL | {"shape": "8,2:1"})
    assert done.metrics["flow_incast_share"] == pytest.approx(0.5, abs=0.05)
    assert bool(done.warnings) == warns


@pytest.mark.parametrize(
    ("config", "period", "options"),
    [
        ("machine", "2ms", {}),
        ("interference", "500us", {"class_shares": "3,1", "topology": "dragonfly+"}),
        (
            "skeleton",
            "150us",
            {"skeleton": "fft", "ranks": 256, "ranks_per_node": 16, "iterations": 1},
        ),
    ],
)
def test_engines_and_a_restart_agree(sst, config, period, options):
    assert_same_on_every_engine(sst, config, network_model="flow", **options)
    assert_restart_changes_nothing(sst, config, period, network_model="flow", **options)


def test_the_report_has_links_and_blame():
    orrery("run", "interference", "--engine=builtin", "--network-model=flow", "--out=run")
    assert "Who delayed whom" in Path("run/report.html").read_text()
    assert Run("run").results["machine"]["network"]["network_model"] == "flow"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("skeleton --sample-one-in 5", "monitor"),
        ("dragonfly", "synthetic traffic"),
        ("skeleton --virtual-channels 8", "network_model packet"),
        ("skeleton --hosting group", "leave --hosting out"),
    ],
)
def test_what_needs_packets_is_refused(command, message):
    assert message in refusal("run", *command.split(), "--network-model=flow", "--engine=builtin")
