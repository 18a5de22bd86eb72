# SPDX-License-Identifier: BSD-3-Clause
"""Our routing policies in Merlin's hr_router."""

import re
from pathlib import Path

import pytest

from adapters.merlin_support import EVERYTHING, run_study, statistic
from orrery import Run
from support import execute, simulate

SHAPE = "2,4,2,9"
NODES = 72
ROUTINGS = ["min", "valiant", "ugal-l", "ugal-g", "piggyback", "par"]
ODD_NETWORKS = {
    "par": {"shape": "2,3,2,4", "routing": "par", "arrangement": "relative", "threshold": 0},
    "faults": {"shape": "1,4,2,5", "via": "group", "failed_routers": "6", "failed_links": "0-1"},
    "chain": {
        "routers": "0:2 0:0 0:1 1:1 2:2",
        "links": "0-1 1-2 2-3 2-3 3-4",
        "routing": "valiant",
    },
}
EACH_TO_ALL = ("all", {"num_messages": 1, "message_size": "32B"})


@pytest.fixture
def merlin(sst_with):
    """`sst`, with Merlin."""
    return sst_with("merlin")


def ours(**params):
    return ("ours", {"shape": SHAPE, **params})


def under_load(merlin, routing, traffic, time_us=1, **shape):
    """Metrics as our own router names them, on its default links, after as long a warm-up."""
    times = {"warmup_time": f"{time_us}us", "collect_time": f"{time_us}us"}
    run_study(
        merlin,
        topology=ours(routing=routing, **shape),
        traffic=("load", {**traffic, **times, "message_size": "64B"}),
        link_latency="10ns",
        buffers={"link_bw": "64GB/s", "input_buf_size": "4KiB", "output_buf_size": "4KiB"},
        router={
            "xbar_bw": "128GB/s",
            "flit_size": "64B",
            "input_latency": "0ns",
            "output_latency": "0ns",
        },
        statistics="statistics.csv",
        measure_from=f"{time_us}us",
    )
    packets = sum(statistic("statistics.csv", "hops", "Count.u64"))
    return {
        "accepted_load": packets / (NODES * time_us * 1000),
        "hops_mean": sum(statistic("statistics.csv", "hops")) / packets,
        "minimal_share": 1 - sum(statistic("statistics.csv", "detoured")) / packets,
    }


def test_minimal_hops_are_those_of_arithmetic(merlin):
    """Of the 32 routers of other groups, as many need a local hop at either end as do not hold the
    link: 3 in 4. Merlin's own counts of packets on links must add up to the same."""
    run_study(
        merlin, topology=ours(routing="min"), traffic=EACH_TO_ALL, statistics="statistics.csv"
    )
    hops = NODES * (3 * 2 * 1 + 32 * 2 * (1 + 2 * 3 / 4))
    assert sum(statistic("statistics.csv", "hops")) == hops
    assert sum(statistic("statistics.csv", "send_packet_count")) == hops + NODES**2


@pytest.mark.parametrize("routing", ROUTINGS)
def test_a_group_shift_goes_as_in_our_own_router(merlin, routing):
    """Eight nodes share one minimal link, so it carries 1/8 from each: half of what they offer."""
    found = under_load(merlin, routing, {"offered_load": 0.25, "shift": 8})
    own = simulate(
        "dragonfly", shape=SHAPE, routing=routing, traffic="shift:8", load=0.25, cycles=2000
    ).metrics
    assert found["accepted_load"] == pytest.approx(1 / 8 if routing == "min" else 0.25, rel=0.01)
    assert found["accepted_load"] == pytest.approx(own["accepted_load"], rel=0.02)
    assert found["minimal_share"] == pytest.approx(own["minimal_share"], abs=0.05)
    if routing == "valiant":
        assert found["hops_mean"] == pytest.approx(2 * (1 + 2 * 3 / 4), rel=0.01)


def test_piggyback_and_ugal_g_see_a_link_that_is_not_their_own(merlin):
    """Most routers reach the busy link by a local hop. UGAL-L learns of it only when the buffers
    on the way have filled, and minimal packets wait in them."""
    latencies = {}
    for routing in ("ugal-l", "piggyback", "ugal-g"):
        under_load(merlin, routing, {"offered_load": 0.2, "shift": 8}, time_us=0.5)
        total, count = (
            sum(statistic("statistics.csv", "packet_latency", column))
            for column in ("Sum.u64", "Count.u64")
        )
        latencies[routing] = total / count
    assert max(latencies["piggyback"], latencies["ugal-g"]) < 0.75 * latencies["ugal-l"]


@pytest.mark.parametrize("shape", ODD_NETWORKS.values(), ids=ODD_NETWORKS)
def test_everything_arrives_through_buffers_of_one_packet(merlin, shape):
    """Merlin's test NIC also checks untimed messages, before and after the run."""
    output = run_study(
        merlin,
        topology=("ours", shape),
        traffic=("all", {"num_messages": 4, "message_size": "64B"}),
        buffers={"input_buf_size": "64B", "output_buf_size": "64B"},
    ).stdout
    assert output.count("received all packets") == output.count("stalled cycles") > 5
    assert "didn't" not in output
    assert "don't match" not in output


def test_an_untimed_broadcast_reaches_every_other_node_once(merlin):
    topology = ("ours", ODD_NETWORKS["faults"])
    done = run_study(
        merlin, topology=topology, traffic=("all", {"num_messages": 0}), broadcast=True
    )
    assert done.stdout.count("stalled cycles") == 19
    assert "didn't" not in done.stdout


def test_merlins_congestion_management_finds_its_way(merlin):
    study = {
        "topology": ours(shape="2,2,1,3", routing="min"),
        "traffic": ("incast", {"target_nids": [5], "packets_to_send": 20, "packet_size": "256B"}),
        "statistics": "statistics.csv",
    }
    waits = {}
    for managed in (False, True):
        run_study(merlin, **study, router={"enable_congestion_management": managed})
        assert sum(statistic("statistics.csv", "hops", "Count.u64")) == 11 * 20
        waits[managed] = sum(statistic("statistics.csv", "packet_latency"))
    assert waits[True] < waits[False]


def test_ember_runs_on_two_virtual_networks(sst_with):
    """Valiant takes channels 0 to 3 of the first, and so 4 to 7 of the second."""
    done = run_study(
        sst_with("merlin", "ember", "firefly"),
        topology=ours(shape="1,3,1,4", routing="valiant", network_name="rail"),
        traffic=("ember", ["Alltoall bytes=3000", "Allreduce"]),
        router={"num_vns": 2},
        buffers={"input_buf_size": "4KiB", "output_buf_size": "4KiB"},
        monitor={**EVERYTHING, "trace": True},
    )
    assert "Allreduce" in done.stdout
    channels = re.findall(r"Received an event on port .* on VC (\d+)", done.stdout)
    assert set(map(int, channels)) == set(range(8))
    assert Run("run").metrics["paths_complete"] >= 12 * 11 * 2
    assert Run("run").metrics["paths_partial"] == 0


def test_a_slow_link_is_slow_for_merlin(merlin):
    topology = ours(shape="2,2,1,3", routing="min", slow_links="0-1", slowdown=4)
    traffic = ("load", {"offered_load": 0.2})
    run_study(merlin, topology=topology, traffic=traffic, monitor={"sample_one_in": 3})
    culprits = Run("run").tables["genz_culprits"]
    assert set(culprits["device"][:2]) == {"switch 0", "switch 1"}
    assert culprits["speed"][:3] == [0.25, 0.25, 1]


def test_threads_ranks_and_restarts_take_the_same_paths(merlin):
    def run(out, **settings):
        topology = ours(shape="2,3,2,4", routing="piggyback", threshold=4)
        traffic = ("load", {"offered_load": 0.7, "shift": 6})
        monitor = {**EVERYTHING, "out": out}
        run_study(merlin, topology=topology, traffic=traffic, monitor=monitor, **settings)
        return Path(out, "genz-monitor.bin").read_bytes()

    serial = run("restarted", flags=["--checkpoint-sim-period=3us", "--checkpoint-prefix=saved"])
    Path("restarted").rename("serial")
    assert run("threads", threads=2) == serial
    assert run("ranks", ranks=2) == serial
    execute(merlin, "--load-checkpoint", next(Path("saved").glob("saved_1_*/*.sstcpt")))
    assert Path("restarted/genz-monitor.bin").read_bytes() == serial


@pytest.mark.parametrize(
    ("params", "threads", "message"),
    [
        ({"routing": "ugal-g"}, 2, "routing ugal-g reads every queue at once"),
        ({"routing": "ugal"}, 1, "routing is 'ugal'"),
        ({"algorithm": "ugal"}, 1, "no attribute 'algorithm'; choose from arrangement"),
    ],
)
def test_mistakes_get_one_line(merlin, params, threads, message):
    done = run_study(
        merlin, topology=ours(**params), traffic=EACH_TO_ALL, threads=threads, status=2
    )
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
