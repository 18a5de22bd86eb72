# SPDX-License-Identifier: BSD-3-Clause
"""SST's statistics, checkpoints, partitions and test runner, with every family."""

import csv
import json
import re
from pathlib import Path

import pytest

from orrery import Run
from orrery.launch import Engine, as_options, find_config
from support import BUILD, execute, simulate

#: A config, a time a little over half way through its run, and its options.
FAMILIES = {
    "dragonfly": ("dragonfly", "705ns", {"shape": "2,4,2,9", "cycles": 1000}),
    "genz_monitor": ("ncast", "100us", {"ranks": 16, "size": "64KiB", "sample_one_in": 1}),
    "workload": ("replay", "7ms", {"trace": "farm", "sample_one_in": 0}),
    "gpu_node": ("gpu_training", "45ms", {"gpus": 2, "curve": False}),
    "knl_memory": ("knl_stream", "2500ns", {"memory": "cache", "window": 20000}),
    "io_scheduler": (
        "periodic_io",
        "60000s",
        {"policy": "persched", "compare": "fcfs", "duration": "24h"},
    ),
}
STATISTICS = {
    "dragonfly": {"packet_latency", "packet_hops"},
    "genz_monitor": {"log_occupancy"},
    "workload": {"call_time"},
    "gpu_node": {"kernel_time", "chunk_bytes", "chunk_wait"},
    "knl_memory": {"miss_latency"},
    "io_scheduler": {"io_time", "period", "concurrency"},
}
ENABLE_STATISTICS = """
import sst
sst.setStatisticLoadLevel(1)
sst.setStatisticOutput("sst.statOutputCSV", {"filepath": "statistics.csv"})
sst.enableAllStatisticsForAllComponents()
"""


def statistics(path="statistics.csv"):
    with open(path) as file:
        return list(csv.DictReader(file, skipinitialspace=True))


def samples():
    kept = ("ComponentName", "StatisticName", "Count.u64", "Sum.f64", "Max.f64")
    return sorted(tuple(row[column] for column in kept) for row in statistics())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_restart_gives_the_same_metrics_and_statistics(sst, family):
    config, period, options = FAMILIES[family]
    Path("study.py").write_text(find_config(config).read_text() + ENABLE_STATISTICS)
    saving = (f"--checkpoint-sim-period={period}", "--checkpoint-prefix=saved")
    execute(sst, *saving, "study.py", "--", *as_options({**options, "out": "run"}))
    unbroken, expected = Run(Path("run").rename("unbroken")), samples()
    assert {name for _, name, count, *_ in expected if int(count) > 0} >= STATISTICS[family]
    Path("statistics.csv").unlink()

    checkpoint = next(Path("saved").glob("saved_1_*/*.sstcpt"))
    saved_ticks = int(checkpoint.stem.rpartition("_")[2])
    tick_s = 1e-6 if family == "io_scheduler" else 1e-12
    assert saved_ticks * tick_s < unbroken.results["simulated_time_s"]
    execute(sst, checkpoint)
    assert Run("run").metrics == unbroken.metrics
    assert Run("run").tables == unbroken.tables
    assert samples() == expected


@pytest.mark.parametrize(("threads", "ranks"), [(2, 1), (1, 2)])
def test_a_parallel_restart(sst, threads, ranks):
    config, period, options = FAMILIES["dragonfly"]
    start = ("mpirun", "-np", ranks, sst, "-n", threads)
    saving = (f"--checkpoint-sim-period={period}", "--checkpoint-prefix=saved")
    execute(*start, *saving, find_config(config), "--", *as_options({**options, "out": "run"}))
    unbroken = Run(Path("run").rename("unbroken"))
    restart = start if ranks > 1 else (sst, "-n", threads + 1)
    execute(*restart, next(Path("saved").glob("saved_1_*/*.sstcpt")))
    assert Run("run").metrics == unbroken.metrics


def test_a_checkpoint_that_would_hang_sst_is_refused(sst):
    command = (sst, "-n", 2, "--checkpoint-sim-period=20us", find_config("gpu_collective"))
    done = execute("timeout", "--signal=KILL", 60, *command, status=2)
    assert "take checkpoints in a serial run" in done.stderr


def test_periodic_statistics_add_up_to_the_metrics(sst):
    run = simulate("dragonfly_statistics", Engine(sst), period="500ns", cycles=1600)
    rows = [
        row
        for row in statistics(run.folder / "statistics.csv")
        if row["StatisticName"] == "packet_latency"
    ]
    assert {500_000, 1_000_000, 1_500_000} <= {int(row["SimTime"]) for row in rows}
    last = {row["ComponentName"]: row for row in rows}.values()
    count = sum(int(row["Count.u64"]) for row in last)
    assert count == run.metrics["packets_measured"]
    mean = sum(float(row["Sum.f64"]) for row in last) / count
    assert mean == pytest.approx(run.metrics["latency_mean_ns"])


def test_threads_get_whole_groups_so_only_global_links_are_cut(sst):
    saving = ("--run-mode=init", "--output-json=graph.json", "--output-partition")
    options = ("--shape=1,4,2,9", "--hosting=router")
    execute(sst, "-n", 3, *saving, find_config("dragonfly"), "--", *options, status=None)
    threads = {
        int(found[1]): component["partition"]["thread"]
        for component in json.loads(Path("graph.json").read_text())["components"]
        if (found := re.fullmatch(r"dragonfly\.router(\d+)", component["name"]))
    }
    assert threads == {router: router // 12 for router in range(36)}


def test_sst_test_elements_passes_our_suite(sst):
    suite = BUILD / "lib/orrery/tests"
    entry = execute(sst.with_name("sst-config"), "SST_ELEMENT_TESTS", "orrery", status=None)
    library = execute(sst.with_name("sst-config"), "orrery", "orrery_LIBDIR", status=None)
    where = ["-p", suite]
    if library.stdout.strip() == str(suite.parent):
        assert entry.stdout.strip() == str(suite)
        where = []
    done = execute(sst.with_name("sst-test-elements"), "-w", "default_orrery", *where)
    assert re.findall(r"(?:Tests Run|Passing) += (\d+)", done.stdout) == ["6", "6"]
