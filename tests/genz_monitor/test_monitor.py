# SPDX-License-Identifier: BSD-3-Clause
"""What the monitor logs, and what it concludes."""

import csv
import itertools
import json
import os
import random
import shutil
from pathlib import Path

import pytest

from orrery.genz_monitor.findings import findings
from orrery.report import write_report
from orrery.runs import records
from orrery.workload import skeleton
from support import ROOT, assert_same_on_every_engine, orrery, refusal, simulate

BUSY = {"skeleton": "all-to-all", "ranks": 24, "size": "6KiB", "iterations": 1, "sample_one_in": 1}
AT_ONCE = {"ranks": 64, "size": "200KB", "receive": "at-once"}
#: It has enough paths for a statement.
SAMPLED = {**AT_ONCE, "sample_one_in": 2}


def hops(run):
    orrery("paths", run.folder, "--csv", "hops.csv")
    with open("hops.csv") as file:
        return list(csv.DictReader(file))


def replay(main, ranks, **options):
    shutil.rmtree("trace", ignore_errors=True)
    skeleton(main, ranks).save("trace")
    return simulate("replay", trace="trace", **{"sample_one_in": 1, **options})


def cause(run):
    return findings(run)["statement"]


def test_engines_agree_exactly_when_records_are_lost(sst):
    options = {**BUSY, "log_size": "100B", "marking_routers": "3", "mark_one_in": 9}
    metrics = assert_same_on_every_engine(sst, "skeleton", **options).metrics
    assert metrics["records_dropped"] > 0
    assert metrics["paths_complete"] > 0
    assert metrics["paths_wrong"] == 0


def test_every_record_is_the_same_whatever_the_hosting():
    options = {**BUSY, "alltoall_algorithm": "linear", "placement": "random", "routing": "par"}
    options["buffer"] = "4KiB"
    runs = [simulate("skeleton", **options, hosting=h) for h in ("group", "router", "network")]
    rows = [hops(run) for run in runs]
    assert runs[0].metrics == runs[1].metrics == runs[2].metrics
    assert rows[0] == rows[1] == rows[2]
    for field in ("credit_stall_ns", "output_wait_ns", "queue_position", "lost_arbitrations"):
        assert any(int(row[field]) > 0 for row in rows[0] if "switch" in row["device"]), field


def test_a_lone_packet_is_seen_at_every_hop_there_and_back():
    def lone(world):
        if world.rank == 0:
            world.send(2, 8)
        if world.rank == 2:
            world.recv()

    options = {"routing": "min", "clock_skew": "10s", "clock_drift": 0}
    there = ["NIC 0", "switch 0", "switch 1", "NIC 2"]
    one_way = hops(replay(lone, 3, **options))
    assert [(row["device"], row["status"], row["receiver"]) for row in one_way] == [
        (device, "complete", "2") for device in there
    ]
    rows = hops(replay(lone, 3, **options, acknowledge="on"))
    assert [row["device"] for row in rows] == there + there[::-1]
    assert [row["leg"] for row in rows] == ["out"] * 4 + ["back"] * 4
    assert [int(row["stay_ns"]) for row in rows[:2]] == [300, 80]
    for row, following in itertools.pairwise(rows[:4]):
        wire = int(following["arrival_ns"]) - int(row["arrival_ns"]) - int(row["stay_ns"])
        assert wire == 20, "the skew is estimated and taken out"
    assert (rows[0]["sender"], rows[0]["receiver"]) == ("0", "2")
    assert rows[0]["send_site"].startswith("MPI_Send at")
    assert rows[0]["receive_site"].startswith("MPI_Recv at")


def test_a_queue_position_counts_only_what_is_there_at_arrival():
    def stream(world):
        if world.rank == 0:
            with world.repeat(5):
                world.send(2, 8)

    # All five are on the long wire at once, but each has gone before the next arrives.
    rows = hops(replay(stream, 3, routing="min", local_latency="50us"))
    assert {row["queue_position"] for row in rows if row["device"] == "switch 1"} == {"0"}


def test_the_three_ways_of_sampling():
    commands = 24 * 23
    assert simulate("skeleton", **BUSY).metrics["packets_marked"] == commands
    options = {**BUSY, "sample_one_in": 5}
    assert simulate("skeleton", **options, sampling="periodic").metrics["paths_complete"] == 24 * 4
    assert simulate("skeleton", **options).metrics["paths_complete"] == pytest.approx(110, abs=30)
    rows = hops(simulate("skeleton", **{**BUSY, "sample_one_in": 0}, sample_only="7:3"))
    assert {(row["path"], row["sender"], row["receiver"]) for row in rows} == {("0", "7", "10")}
    off = simulate("skeleton", **{**BUSY, "sample_one_in": 0}).metrics
    assert off["paths_complete"] == off["paths_partial"] == off["records_dropped"] == 0


def test_a_monitor_that_tracks_nothing_says_nothing():
    run = ("run", "--engine=builtin", "skeleton", "--ranks=8", "--sample-one-in=0", "--no-report")
    printed = orrery(*run).stdout
    assert "1. Bandwidth" in printed
    assert not {"Tracked", "marked", "monitor"} & set(printed.split())


def test_a_full_log_keeps_its_newest_records_and_counts_the_rest():
    run = simulate("skeleton", **BUSY, drain_bandwidth="48B/s")
    metrics = run.metrics
    rows = [row for row in hops(run) if row["device"]]
    assert len(rows) == metrics["records_logged"] - metrics["records_dropped"]
    assert sum(row["device"] == "switch 0" for row in rows) == 1 + 2000 // 48
    assert "the cause that it names may be wrong" in " ".join(run.warnings)
    assert metrics["paths_complete"] + metrics["paths_partial"] == metrics["packets_marked"]
    assert metrics["paths_wrong"] == 0


def test_a_switch_starts_partial_paths_under_synthetic_traffic():
    config = (ROOT / "sst-configs/dragonfly.py").read_text()
    monitor = 'genz_monitor.Monitor(system, network, marking_routers="5", log_size="1MB")'
    config = config.replace(
        "system.run()", f"from orrery import genz_monitor\n{monitor}\nsystem.run()"
    )
    Path("marking.py").write_text(config)
    options = {"shape": "2,4,2,9", "cycles": 20_000}
    run = simulate("marking.py", **options)
    assert simulate("dragonfly", **options).metrics.items() <= run.metrics.items()
    assert run.metrics["paths_partial"] == run.metrics["packets_marked"] > 20
    paths = [list(rows) for _, rows in itertools.groupby(hops(run), lambda row: row["path"])]
    assert {(rows[0]["device"], rows[0]["status"]) for rows in paths} == {
        ("switch 5", "from-switch")
    }
    assert sum(not rows[-1]["device"].startswith("NIC") for rows in paths) <= 2
    write_report(run)


def test_each_cause_is_named():
    def late(world):
        with world.repeat(40):
            if world.rank == 1:
                world.compute("1ms")
                world.recv(0)
            else:
                world.send(1, 8)

    def fan_out(world):
        if world.rank == 0:
            world.waitall([world.isend(peer, "8KiB") for peer in range(1, 4) for _ in range(20)])
        else:
            world.waitall([world.irecv(0) for _ in range(20)])

    assert "the receiver" in cause(replay(late, 2))
    assert "injection" in cause(replay(fan_out, 4, shape="4,1,0,1", routing="min"))
    assert "rendezvous" in cause(simulate("ncast", **{**SAMPLED, "receive": "in-turn"}))
    assert "switch 21, port 0, which serves rank 42" in cause(simulate("ncast", **SAMPLED))


def test_the_statement_counts_its_paths_and_is_withheld_with_too_few():
    many = simulate("ncast", **SAMPLED, acknowledge="off")
    assert many.results["notes"][-1].endswith(f"from {many.metrics['paths_complete']} paths.")
    few = simulate("ncast", **AT_ONCE, sample_one_in=20, acknowledge="off")
    count = few.metrics["paths_complete"]
    assert (
        few.results["notes"][-1]
        == f"The network's monitor sampled {count} paths, which is too few to name a cause."
    )


def test_a_slow_link_is_ranked_first_with_a_line_that_suffers():
    def time_in(run, function):
        calls = records(run.tables["mpi_calls"])
        return sum(call["time_ns"] for call in calls if call["site"].endswith(function))

    def ends(culprit):
        return sorted(culprit[end].removeprefix("switch ") for end in ("device", "next_hop"))

    options = {"skeleton": "mix", "ranks": 24, "placement": "random", "sample_one_in": 2}
    healthy = simulate("skeleton", **options)
    links = [one for one in records(healthy.tables["genz_culprits"]) if "NIC" not in str(ends(one))]
    link = ends(max(links, key=lambda one: one["packets"]))
    slowed = simulate("skeleton", **options, slow_links="-".join(link))
    first = records(slowed.tables["genz_culprits"])[0]
    assert ends(first) == link
    function = first["site"].split(" in ")[-1]
    assert time_in(slowed, function) > time_in(healthy, function)


def test_blame_follows_credit_stalls_to_their_source():
    table = simulate("ncast", **AT_ONCE).tables["genz_culprits"]
    assert table["next_hop"][0] == "NIC 42"
    assert table["wait_ns"][0] < 0.1 * sum(table["wait_ns"])
    assert table["blame_ns"][0] > 0.8 * sum(table["blame_ns"])


def test_a_truncated_log_gives_what_is_whole():
    run = simulate("skeleton", **BUSY, log_size="1MB")
    log = run.folder / "genz-monitor.bin"
    whole = {tuple(row.values())[2:12] for row in hops(run)}
    os.truncate(log, log.stat().st_size * 3 // 4 + 5)
    assert "is cut short: it lacks" in orrery("paths", run.folder).stderr
    complete = [row for row in hops(run) if row["status"] == "complete"]
    assert 0 < len(complete) < len(whole)
    assert {tuple(row.values())[2:12] for row in complete} <= whole
    assert "is cut short" in write_report(run).read_text()
    os.truncate(log, 10)
    assert "cut off within its header" in refusal("paths", run.folder)


def test_a_log_with_damage_is_never_analysed_in_silence():
    run = simulate("skeleton", **BUSY, log_size="1MB")
    log = run.folder / "genz-monitor.bin"
    data = log.read_bytes()
    half = len(data) // 2
    whole = {tuple(row.values())[2:12] for row in hops(run)}
    for stretch in (bytes(half), b"\xff" * 4096, random.Random(1).randbytes(4096)):
        log.write_bytes(data[:half] + stretch + data[half + len(stretch) :])
        assert "hardware records were overwritten" in orrery("paths", run.folder).stderr
        complete = {tuple(row.values())[2:12] for row in hops(run) if row["status"] == "complete"}
        assert set() < complete < whole
    assert "is damaged" in write_report(run).read_text()
    log.write_bytes(data + b"more")
    assert "4 bytes follow its last record" in orrery("paths", run.folder).stderr

    # These leave every record plausible: one bit of a time, and a record that stands twice.
    flipped = bytearray(data)
    flipped[-46] ^= 1
    for changed in (flipped, data[:-56] + data[-112:-56]):
        log.write_bytes(changed)
        assert "is damaged, or belongs to another run" in refusal("paths", run.folder)


def test_damage_shows_in_a_log_whose_run_stored_no_checksum():
    shutil.copytree(ROOT / "tests/released/run", "run", copy_function=shutil.copyfile)
    log = Path("run/genz-monitor.bin")
    data = log.read_bytes()
    log.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "is damaged" in orrery("paths", "run").stderr


def test_a_stored_run_with_wrong_paths_is_not_analysed():
    run = simulate("ncast", ranks=4, size="1KB", sample_one_in=1)
    run.results["metrics"]["paths_wrong"] = 2
    (run.folder / "results.json").write_text(json.dumps(run.results))
    assert "2 paths that mix packets" in refusal("paths", run.folder)


def test_options_of_paths_that_would_do_nothing_are_refused():
    assert "it needs --perfetto" in refusal("paths", "run", "--most-paths=5")
    assert "must be 1 or more" in refusal("paths", "run", "--perfetto=a", "--most-paths=0")
    assert "needs its own file" in refusal("paths", "run", "--perfetto=a", "--csv=./a")


def test_the_timeline_has_no_overlap_within_a_track():
    run = simulate("ncast", **AT_ONCE)
    orrery("paths", run.folder, "--perfetto", "paths.json")
    events = json.loads(Path("paths.json").read_text())["traceEvents"]
    spans = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    lanes = {e["tid"] for e in events if e["name"] == "thread_name" and "lane" in e["args"]["name"]}
    hops = sum(track in lanes for track, _, _ in spans)
    assert hops == run.metrics["records_logged"] + 2 * run.metrics["paths_complete"]
    for (track, start, duration), (next_track, next_start, _) in itertools.pairwise(spans):
        assert track != next_track or start + duration <= next_start + 1e-6
    assert (
        sum(e["ph"] == "s" and e["name"] == "path" for e in events)
        == hops - run.metrics["paths_complete"]
    )


def test_the_report(open_report):
    page = open_report(write_report(simulate("ncast", **SAMPLED)))
    assert "Likely cause: switch 21, port 0, which serves rank 42" in page.inner_text("main")
    assert page.locator("figure >> nth=1 >> .heatmaplayer image").count() == 1
    assert page.locator(".iciclelayer .slice").count() >= 3
    before = page.inner_html(".bars")
    page.select_option("select", "42")
    assert page.inner_html(".bars") != before
    assert page.locator(".bars .point").count() > 10


def test_a_functions_name_stays_text(open_report):
    call, caller = '=cmd|"a",b', "<script>alert(1)</script><img src=x>%{x}"
    shutil.copytree(ROOT / "traces/farm", "farm")
    index = json.loads(Path("farm/trace.json").read_text())
    for context in index["contexts"]:
        context[1] = caller if context[2] else call
    Path("farm/trace.json").write_text(json.dumps(index))
    run = simulate("replay", trace="farm", sample_one_in=1, shape="2,2,1,2", routing="min")
    page = open_report(write_report(run))
    for place in ("main table >> nth=1", ".iciclelayer:has(.slice)"):
        assert call in page.locator(place).text_content()
        assert caller in page.locator(place).text_content()
    assert page.locator("main img").count() == 0
    for row in hops(run):
        assert row["send_site"].startswith(f"'{call} at farm.c")
        assert row["send_site"].endswith(caller)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("--sample-one-in=-1", "sample_one_in is '-1'"),
        ("--clock-skew=5", "clock_skew is '5'"),
        ("--log-size=10B", "48B"),
        ("--sample-only=7", "must be RANK:N"),
        ("--marking-routers=999", "the routers are 0 to 35"),
        ("--sample-only=4:1", "the ranks are 0 to 3"),
        ("--marking-routers=9 --failed-routers=9", "that router has failed"),
        ("--sample-one-in=0 --blame=on", "--blame has no effect in this run; it needs sampling"),
        ("--sample-one-in=0 --marking-routers=all --blame=on", "--blame has no effect"),
        ("--sample-one-in=0 --acknowledge=on", "--acknowledge has no effect"),
        ("--sample-one-in=0 --sample-cost=2us", "--sample-cost has no effect"),
        ("--sample-one-in=0 --log-size=1MB", "--log-size has no effect"),
        ("--sample-one-in=1 --sampling=periodic", "--sampling has no effect"),
        ("--sample-only=1:1 --sample-one-in=5", "--sample-one-in has no effect"),
        ("--mark-one-in=5", "--mark-one-in has no effect"),
    ],
)
def test_refusals(option, expected):
    assert expected in refusal("run", "ncast", "--engine=builtin", "--ranks=4", *option.split())


@pytest.mark.parametrize(
    ("builders", "expected"),
    [
        ("Monitor(system, Network(system), sample_one_in=5)", "it needs a workload"),
        ("Monitor(system, Network(system), log_size='1MB')", "log_size has no effect"),
        ("Network(system, marking_routers='all')", "it needs a monitor"),
    ],
)
def test_builders_refuse_what_would_do_nothing(builders, expected):
    Path("study.py").write_text(f"""
from orrery import Config, System
from orrery.dragonfly import Network
from orrery.genz_monitor import Monitor
system = System(Config("").parse())
{builders}
system.run()
""")
    assert expected in refusal("run", "--engine=builtin", "study.py")


def test_a_gpu_cluster_refuses_what_would_do_nothing():
    cluster = ("run", "--engine=builtin", "gpu_cluster")
    assert "--blame has no effect" in refusal(*cluster, "--blame=on")
    assert "it needs an MPI job" in refusal(*cluster, "--sample-one-in=9", "--sample-cost=1us")
