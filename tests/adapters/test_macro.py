# SPDX-License-Identifier: BSD-3-Clause
"""Our skeleton under the real SST-macro, with the monitor on."""

import collections
import csv
import re
import shutil
from pathlib import Path

import pytest

from orrery.launch import Engine, find_config
from support import BUILD, ROOT, execute, orrery, simulate

RANKS = 8
SOURCE = (ROOT / "elements/adapters/macro/skeleton/skeleton.cc").read_text().splitlines()


@pytest.fixture
def macro(sst_with):
    sst = sst_with("macro")
    if not (BUILD / "lib/orrery/liborrery_macro.so").exists():
        pytest.skip("Orrery was built without SST-macro")
    return sst


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def test_every_command_is_traced_to_its_line(macro):
    shutil.copy(BUILD / "lib/orrery/macro-skeleton.so", "app")
    options = {"program": "app", "ranks": RANKS, "arguments": "2 256 262144", "log_size": "1MB"}
    run = simulate("macro", Engine(macro), sample_one_in=1, **options)
    assert run.metrics["paths_wrong"] == run.metrics["path_fragments"] == 0

    orrery("paths", run.folder, "--csv", "hops.csv")
    with Path("hops.csv").open() as file:
        paths = {row["path"]: row for row in csv.DictReader(file)}.values()
    assert len(paths) == run.metrics["packets_marked"]
    # Only the last messages can be under way when SST-macro ends the run.
    assert all(row["status"] == "complete" or "MPI_Finalize" in row["send_site"] for row in paths)
    senders = collections.defaultdict(list)
    for row in paths:
        senders[row["send_site"], row["role"]].append(int(row["sender"]))
    halo = f"MPI_Isend at skeleton.cc:{line_of('MPI_Isend')} in tradeHalos"
    send, receive = (
        f"{call} at skeleton.cc:{line_of(call)} in collect" for call in ("MPI_Send", "MPI_Recv")
    )
    assert sorted(senders[halo, "eager"]) == sorted(2 * list(range(RANKS)))
    assert sorted(senders[send, "offer"]) == sorted(senders[send, "data"]) == list(range(RANKS - 1))
    assert senders[receive, "fetch"] == [RANKS - 1] * (RANKS - 1)

    assert {row["receive_site"] for row in paths if row["send_site"] == send} == {receive}

    [statement] = run.results["notes"]
    assert re.match(f"Likely cause: rendezvous.*rank {RANKS - 1};.*{send}", statement)
    orrery("report", run.folder)
    page = (run.folder / "report.html").read_text()
    assert send in page
    assert f"main (skeleton.cc:{line_of('  collect(')})" in page  # In the flame graph.


def test_the_root_receives_at_the_rate_of_its_link(macro):
    def seconds(size):
        options = {"ranks": RANKS, "arguments": f"0 0 {size}", "host_bandwidth": "8GB/s"}
        return simulate("macro", Engine(macro), sample_one_in=0, **options).metrics["runtime_s"]

    assert seconds(2**21) - seconds(2**20) == pytest.approx((RANKS - 1) * 2**20 / 8e9, rel=0.01)


def test_samples_cost_their_rank_time(macro):
    def seconds(cost):
        options = {"ranks": 4, "ranks_per_node": 2, "sample_only": "1:1", "sample_cost": cost}
        return simulate("macro", Engine(macro), **options).metrics["runtime_s"]

    # The sender and the receiver each pay, at the same time or one after the other.
    assert 0.9e-3 < seconds("1ms") - seconds("0s") < 2.1e-3


def test_its_own_merlin_nic_loads_our_interface_without_init(macro):
    Path("study.py").write_text(f"""
import sst
sst.setProgramOption("timebase", "100as")
network = sst.Component("network", "orrery.network")
network.addParams({{"shape": "1,2,1,2", "traffic": "none", "host_bandwidth": "8GB/s"}})
for node in range(2):
    component = sst.Component(f"node{{node}}", "macro.simple_node")
    component.addParams({{
        "id": node, "nic.node": node, "nic.name": "merlin", "nic.module": "orrery.simple_network",
        "nic.port_name": "rtr", "nic.mtu": "2048B", "nic.link_bw": "8GB/s",
        "topology.name": "merlin", "topology.num_nodes": 2, "topology.num_switches": 2,
        "proc.frequency": "2GHz", "memory.name": "logp", "memory.bandwidth": "100GB/s",
        "memory.latency": "100ns", "app1.exe": "{BUILD}/lib/orrery/macro-skeleton.so",
        "app1.argv": "1 64 100000", "app1.launch_cmd": "aprun -n 2 -N 1", "debug": "[mpi]",
    }})
    sst.Link(f"link{{node}}", "100as").connect((component, "rtr"), (network, f"node{{node}}"))
""")
    done = execute(macro, "study.py")
    assert (done.stdout + done.stderr).count("MPI_Finalize()") == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "--program=absent"], "there is no program absent"),
        (["--", f"--program={__file__}"], "is no compiled program"),
        (["--", "--arguments=4"], "three whole numbers"),
        (["--", "--ranks=100"], "needs 100 nodes"),
        (["--", "--timebase=1ps"], "needs 100as"),
        (["-n", "2"], "run it serially"),
    ],
)
def test_mistakes_get_one_line(macro, arguments, message):
    [line] = execute(macro, find_config("macro"), *arguments, status=2).stderr.splitlines()
    assert message in line
