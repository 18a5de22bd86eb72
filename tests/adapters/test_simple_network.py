# SPDX-License-Identifier: BSD-3-Clause
"""Merlin's endpoints, Ember and Mercury on our Dragonfly, all of them the real ones."""

import csv
import re
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest

from orrery import Run
from orrery.launch import Engine, find_config
from support import assert_restart_changes_nothing, execute, simulate

STUDY = """
import sst
from sst.merlin.base import *
from sst.merlin.endpoint import *
from sst.merlin.interface import *
from orrery.adapters.simple_network import Dragonfly, Interface

def build(topology, *jobs):
    system = System()
    system.setTopology(topology)
    for job in jobs:
        job.network_interface = job.network_interface or Interface()
        system.allocateNodes(job, "random", 7)
    system.build()
"""
COUNT_REORDERED = """
sst.setStatisticLoadLevel(1)
sst.setStatisticOutput("sst.statOutputCSV", {"filepath": "reordered.csv", "separator": ","})
sst.enableStatisticForComponentType("orrery.simple_network", "reordered", {})
"""


def study(text):
    Path("study.py").write_text(STUDY + textwrap.dedent(text))
    return Path("study.py").resolve()


@pytest.fixture
def merlin(sst_with):
    return sst_with("merlin")


@pytest.fixture
def ember(sst_with):
    return sst_with("merlin", "ember", "firefly")


def simulated_seconds(printed):
    value, prefix = re.search(r"simulated time: (\S+) (\w?)s", printed).groups()
    return float(value) * {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1}[prefix]


def test_two_scattered_jobs_get_every_packet_and_all_untimed_data(merlin):
    config = study("""
        jobs = TestJob(0, 5), TestJob(1, 6)
        jobs[1].network_interface = ReorderLinkControl()
        jobs[1].network_interface.network_interface = Interface()
        build(Dragonfly(out="run", shape="2,2,2,4", failed_routers=1, routing="par"), *jobs)
        """)
    printed = execute(merlin, config).stdout
    assert printed.count("received all packets") == 11
    assert "didn't receive" not in printed
    assert "don't match" not in printed
    assert Run("run").metrics["packets_delivered"] == 10 * (5 * 5 + 6 * 6)
    assert Run("run").metrics["runtime_s"] == pytest.approx(simulated_seconds(printed))


@pytest.mark.parametrize(("threads", "ranks"), [(2, 1), (1, 2)])
def test_untimed_data_crosses_threads_and_ranks(merlin, threads, ranks):
    # After a broadcast, test_nic would address its timed packets with an uninitialized number.
    config = study("""
        job = TestJob(0, 20)
        job._declareParams("main", ["send_untimed_broadcast"])
        job.send_untimed_broadcast, job.num_messages = True, 0
        build(Dragonfly(shape="2,2,2,5"), job)
        """)
    engine = Engine(merlin, threads, ranks)
    printed = execute(*engine.command(config, []), env=engine.environment([], Path("run"))).stdout
    assert printed.count("stalled cycles") == 20
    assert "didn't receive" not in printed


@pytest.mark.parametrize("timebase", ["1ps", "100as"])
def test_an_offered_load_is_carried_at_any_time_base(merlin, timebase):
    arguments = ["--offered-load=0.25", "--routing=min", f"--timebase={timebase}", "--out=run"]
    # One component would run its last window of 100 cycles to the end, past the end of the run.
    arguments.append("--hosting=group")
    printed = execute(merlin, find_config("merlin_endpoints"), "--", *arguments).stdout
    metrics = Run("run").metrics
    # Each of 12 nodes offers a packet every 4 ns for 4 us, and the NIC takes 100 ns to start.
    assert metrics["packets_injected"] == pytest.approx(12 * (4000 - 100) / 4, rel=0.005)
    # Node 0 prints this from what the others sent it in `complete`.
    latency = float(re.search(r"0\.25\s+(\S+) ns", printed)[1])
    assert latency == pytest.approx(100 + metrics["latency_mean_ns"], abs=1.5)


def test_a_small_buffer_keeps_the_link_busy(merlin):
    config = study("""
        from sst.merlin.targetgen import UniformTarget
        job = OfferedLoadJob(0, 2)
        job.pattern, job.offered_load, job.link_bw = UniformTarget(), 1.0, "64GB/s"
        job.message_size, job.warmup_time, job.collect_time = "2KiB", "1us", "9us"
        job.network_interface = Interface()
        job.network_interface.output_buf_size = "64B"
        build(Dragonfly(shape="2,2,1,3", routing="min", window=1), job)
        """)
    sent = simulate(config, Engine(merlin)).metrics["packets_injected"] * 2048
    assert sent == pytest.approx(2 * 64e9 * 9.9e-6, rel=0.01)


def test_a_study_may_give_its_sizes_in_bits_as_merlin_allows(merlin):
    config = study("""
        job, topology = TestJob(0, 12), Dragonfly(out="run", shape="2,2,1,3")
        topology.router.flit_size, topology.router.input_buf_size = "64b", "32kb"
        job.network_interface = Interface()
        job.network_interface.output_buf_size = "8kb"
        build(topology, job)
        """)
    execute(merlin, config)
    network = Run("run").results["machine"]["network"]
    assert (network["flit_size"], network["buffer"]) == ("8B", "4000B")


def test_a_restart_changes_nothing(merlin):
    assert_restart_changes_nothing(merlin, "merlin_endpoints", "200ns", endpoint="test-nic")


def test_routers_mark_packets_and_the_logs_are_read_out_at_the_end(merlin):
    config = study("""
        monitor = {"marking_routers": "all", "mark_one_in": 10, "log_size": "1MB"}
        build(Dragonfly(shape="2,2,1,3", monitor=monitor), TestJob(0, 12))
        """)
    metrics = simulate(config, Engine(merlin)).metrics
    assert metrics["paths_partial"] == metrics["packets_marked"] > 100
    assert metrics["paths_wrong"] == metrics["path_fragments"] == metrics["records_dropped"] == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_a_stopped_run_leaves_no_results_though_the_network_is_silent(merlin, threads):
    config = study("""
        job = IncastJob(0, 4)
        job.target_nids, job.delay_start = [0], "1s"
        build(Dragonfly(out="run", shape="2,2,1,3"), job)
        sst.setProgramOption("stop-at", "50us")
        """)
    assert "stopped before its end" in execute(merlin, "-n", threads, config, status=1).stderr
    assert not Path("run").exists()


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupted_run_leaves_no_results(merlin, threads):
    config = study("""
        job = TestJob(0, 12)
        job.num_messages = 10**7
        build(Dragonfly(out="run", shape="2,2,1,3"), job)
        """)
    command = [merlin, "-n", str(threads), "--heartbeat-sim-period=1us", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        next(line for line in process.stdout if b"Heartbeat" in line)
        process.send_signal(signal.SIGINT)
        assert b"stopped before its end" in process.communicate(timeout=300)[1]
    assert not Path("run").exists()


def test_a_deadlock_among_the_endpoints_leaves_no_results(sst_with):
    sst = sst_with("merlin", "hg", "mask_mpi", "sumi")
    # Rank 0 sends to rank 1 alone, but rank 2 waits for it too.
    arguments = ["--program=sendrecv", "--ranks=3", "--out=run"]
    done = execute(sst, find_config("mercury"), "--", *arguments, status=1)
    assert "ran out of events" in done.stderr
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("job.network_interface = LinkControl()", "does not use Orrery's Interface"),
        ("job.network_interface.link_bw = '4GB/s'", "give Dragonfly(host_bandwidth='4GB/s')"),
        ("job.network_interface.vn_remap = [0, 0]", "a class below 2 for each of 1 VNs"),
        ("topology.algorithm = 'min-a'", "choose from minimal, valiant, ugal"),
        ("topology = Dragonfly(shape='2,2,1,3', bufer='1kB')", "bufer"),
    ],
)
def test_mistakes_get_one_line(merlin, change, message):
    config = study(f"""
        topology, job = Dragonfly(shape="2,2,1,3"), TestJob(0, 2)
        job.network_interface = Interface()
        {change}
        build(topology, job)
        """)
    [line] = execute(merlin, config, status=2).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "motif",
    [
        "Allreduce iterations=10",
        "Halo3D nx=128 ny=128 nz=128 iterations=1 computetime=0",
        "Alltoall bytes=1024",
    ],
)
def test_ember_takes_the_time_that_it_takes_on_merlin(ember, motif):
    def seconds(*options):
        engine = Engine(ember)
        arguments = [f"--motif={motif}", "--hosts=1", *options]
        environment = engine.environment(arguments, Path("run"))
        return simulated_seconds(
            execute(*engine.command(find_config("ember"), []), env=environment).stdout
        )

    assert seconds() == pytest.approx(seconds("--network=merlin"), rel=0.1)


def test_ember_is_the_same_on_threads_and_ranks(ember):
    options = {"motif": "Alltoall bytes=4096", "algorithm": "ugal", "hosts": 1, "groups": 4}
    serial, *others = (
        simulate("ember", engine, **options).metrics
        for engine in (Engine(ember), Engine(ember, threads=2), Engine(ember, ranks=2))
    )
    assert others == [serial, serial]


def test_mercury_gets_its_data_though_packets_overtake(sst_with):
    sst = sst_with("merlin", "hg", "mask_mpi", "sumi")
    Path("study.py").write_text(find_config("mercury").read_text() + "import sst" + COUNT_REORDERED)
    arguments = ["--program=alltoall", "--ranks=12", "--routing=valiant", "--packet-size=64B"]
    printed = execute(sst, "study.py", "--", *arguments).stdout
    received = [int(value) for value in re.findall(r"recv_values\[\d+\]=(\d+)", printed)]
    assert received == [rank for rank in range(12) for _ in range(128)]
    with Path("reordered.csv").open() as file:
        assert sum(int(row["Sum.u64"]) for row in csv.DictReader(file)) > 0
