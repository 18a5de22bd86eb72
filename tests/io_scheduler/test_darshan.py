# SPDX-License-Identifier: BSD-3-Clause
"""Periods from Darshan logs, which Darshan's own library writes here."""

import ctypes
import random
import struct
from pathlib import Path

import darshan
import numpy as np
import pytest

from orrery import Run
from orrery.io_scheduler import darshan_jobs, read_jobs
from orrery.io_scheduler.periodicity import Activity, activity_of, find_period
from support import ROOT, execute, orrery, refusal, simulate

RANKS = 4
# Each module's number and version.
DXT_POSIX, DXT_MPIIO, HEATMAP = (10, 1), (11, 2), (15, 1)
HEATMAP_IDS = {
    "POSIX": 16592106915301738621,
    "MPIIO": 3668870418325792824,
    "STDIO": 3989511027826779520,
    "DFS": 1597927878319380788,
    "DAOS": 4131494093108637317,
}


def checkpoints(count=12, period=100.0, jitter=0.0, seed=1):
    """Bursts of 10 s and 2 GB in five writes, with a line of log every three seconds."""
    draw = random.Random(seed)
    starts = [period * (number + 1 + draw.gauss(0, jitter)) for number in range(count)]
    writes = [(start + 2 * i, start + 2 * i + 2, 4e8) for start in starts for i in range(5)]
    return writes + [(time, time, 80) for time in range(0, int(period * count), 3)]


def random_bursts(count, seed):
    draw = random.Random(seed)
    return [(time, time + 1, 1e9) for time in (draw.uniform(0, 1000) for _ in range(count))]


def dxt_records(writes, reads=()):
    segments = b"".join(
        struct.pack("qqdd", 0, int(size / RANKS), start, end)
        for start, end, size in [*writes, *reads]
    )
    return b"".join(
        struct.pack("Qqq64sqq", 1, rank, 0, b"node", len(writes), len(reads)) + segments
        for rank in range(RANKS)
    )


def heatmap_records(writes, width=6.4, bins=200, layer="POSIX"):
    volumes = [0] * bins
    for start, end, size in writes:
        volumes[int((start + end) / 2 / width)] += int(size / RANKS)
    return b"".join(
        struct.pack(
            f"QqdqQQ{2 * bins}q", HEATMAP_IDS[layer], rank, width, bins, 0, 0, *volumes, *[0] * bins
        )
        for rank in range(RANKS)
    )


def write_log(name, module, records, higher=None):
    import darshan

    library = ctypes.CDLL(next(Path(darshan.__file__).parents[1].glob("darshan*/libdarshan-util*")))
    library.darshan_log_create.restype = ctypes.c_void_p
    log = ctypes.c_void_p(library.darshan_log_create(name.encode(), 0, ctypes.c_uint64(0)))
    job = struct.pack("7q1024s", 1, 0, 0, 1280, 0, RANKS, 7, b"lib_ver=3.4.0\n")
    assert library.darshan_log_put_job(log, job) == 0
    assert library.darshan_log_put_exe(log, b"/bin/climate -n 3\nlustre\t/data") == 0
    assert library.darshan_log_put_mounts(log, None, 0) == 0
    names = struct.pack("Q", 1) + b"/data\0"
    table = struct.pack("P64x", ctypes.cast(names, ctypes.c_void_p).value)
    assert library.darshan_log_put_namehash(log, table) == 0
    for (number, version), data in [(module, records), *([higher] if higher else [])]:
        assert library.darshan_log_put_mod(log, number, data, len(data), version) == 0
    library.darshan_log_close(log)
    return name


@pytest.mark.parametrize("jitter", [0, 0.03])
def test_a_period_is_found_through_jitter_and_logging(jitter):
    found = find_period(activity_of(checkpoints(jitter=jitter), 1250))
    assert found.verdict == "periodic"
    assert found.confidence == pytest.approx(12 / 13)
    assert (found.period_s, found.compute_s) == pytest.approx((100, 90), rel=0.02)
    assert found.volume_bytes == pytest.approx(2e9, rel=0.01)


@pytest.mark.parametrize("dips", [[2], range(5)])
def test_a_dip_within_a_burst_does_not_split_it(dips):
    even, dipped = [2, 2, 2, 2, 2, 2, 6, 0, 0, 0], [2, 2, 2, 2, 0, 3, 7, 0, 0, 0]
    volumes = np.concatenate([dipped if number in dips else even for number in range(5)]) * 1e8
    found = find_period(Activity(volumes, 1))
    assert (found.period_s, found.compute_s, found.volume_bytes) == pytest.approx((10, 3, 1.8e9))


@pytest.mark.parametrize(("writes", "length", "step"), [(1, 0.05, 0), (35, 1, 2), (2, 25, 40)])
def test_neither_a_part_nor_a_multiple_of_the_period_is_taken(writes, length, step):
    for seed in range(4):
        draw = random.Random(seed)
        starts = [100 * number + draw.gauss(0, 3) for number in range(1, 13)]
        times = [start + step * write for start in starts for write in range(writes)]
        found = find_period(activity_of([(time, time + length, 1e9) for time in times], 1320))
        assert (found.period_s, found.volume_bytes) == pytest.approx((100, writes * 1e9), rel=0.03)


CHECKPOINTS = [(100 * i + 90, 100 * i + 100, 1e9) for i in range(20)]
TIMES = np.random.default_rng(1).uniform(0, 1999, 20000)
SCATTERED = [(time, time + 0.5, 100, 1 + call % 1000) for call, time in enumerate(TIMES)]


@pytest.mark.parametrize(
    ("others", "compute", "volume"),
    [
        ([(i + 0.5, i + 0.6, 1e7) for i in range(0, 2000, 10)], 89, 1.1e9),
        ([(i, i + 1e-3, 1e6) for i in range(2000)], 90, 1.1e9),
        ([(i + 20, i + 25, 1e9) for i in range(0, 2000, 100)], 85, 2e9),
        (SCATTERED, 90, 1e9),
        ([(i + 60, i + 90, 1e3) for i in range(0, 2000, 100)], 60, 1e9),
        ([(0, 60, 10e9)], 90, 1e9),
        ([(0, 60, 100e9)], 90, 1e9),
    ],
)
def test_other_io_leaves_the_checkpoints_their_period(others, compute, volume):
    found = find_period(activity_of(CHECKPOINTS + others, 2000))
    figures = (found.period_s, found.compute_s, found.volume_bytes)
    assert figures == pytest.approx((100, compute, volume), rel=0.02)


def test_ranks_that_write_in_turn_wait_for_each_other():
    starts = [(100 * i + 60 + 10 * rank, rank) for i in range(20) for rank in range(4)]
    calls = [(start, start + 10, 1e9 - rank * 1e6, rank) for start, rank in starts]
    assert find_period(activity_of(calls, 2000)).compute_s == pytest.approx(60, rel=0.02)


def test_a_long_run_of_short_periods_is_not_aliased():
    found = find_period(activity_of([(10 * i + 9, 10 * i + 10, 1e9) for i in range(5000)], 50000))
    assert (found.period_s, found.compute_s) == pytest.approx((10, 9), rel=0.02)


def test_time_blocked_in_mpi_io_is_not_compute():
    def log(name, wait):
        ends = range(20, 220, 20)
        posix = dxt_records([(end - 1, end, 1e9) for end in ends])
        mpi_io = dxt_records([(end - wait, end, 1e9) for end in ends])
        return write_log(name, DXT_POSIX, posix, (DXT_MPIIO, mpi_io))

    found = darshan_jobs.examine(log("waits.darshan", 8))
    assert (found["compute_s"], found["volume_bytes"]) == pytest.approx((12, 1e9), rel=0.01)
    message = refusal("run", "periodic_io", "--apps", log("blocked.darshan", 20))
    assert "no compute: some rank is in an I/O call for 100%" in message
    assert "from DXT_MPIIO" in message


def test_the_heat_map_of_mpi_io_is_preferred_to_posixs():
    starts = range(64, 1200, 128)
    posix = [(start + 60, start + 60, 1e9) for start in starts]
    mpi_io = [
        (start + 6.4 * i + 1, start + 6.4 * i + 1, 1e8) for start in starts for i in range(10)
    ]
    records = heatmap_records(posix) + heatmap_records(mpi_io, layer="MPIIO")
    found = darshan_jobs.examine(write_log("a.darshan", HEATMAP, records))
    assert (found["compute_s"], found["volume_bytes"]) == pytest.approx((64, 1e9), rel=0.01)


def test_random_bursts_are_seldom_taken_for_periodic():
    verdicts = [
        find_period(activity_of(random_bursts(4 + seed % 30, seed), 1001)).verdict
        for seed in range(300)
    ]
    assert verdicts.count("periodic") <= 6
    assert verdicts.count("not periodic") > 200


@pytest.mark.parametrize("writes", [[], checkpoints(count=3), [(0, 300, 1e9)]])
def test_too_few_bursts_are_not_enough_data(writes):
    assert find_period(activity_of(writes, 400)).verdict == "not enough data"


def test_logs_become_a_table_of_jobs():
    logs = [
        write_log("a.darshan", DXT_POSIX, dxt_records(checkpoints(), reads=[(0, 5, 1e12)])),
        write_log("b.darshan", HEATMAP, heatmap_records(checkpoints())),
        write_log("c.darshan", DXT_POSIX, dxt_records(random_bursts(30, 1))),
    ]
    done = orrery("darshan", *logs)
    assert "a.darshan: periodic with confidence 0.92" in done.stderr
    assert "from the heat map" in done.stderr
    assert "c.darshan: not periodic" in done.stderr
    Path("jobs.csv").write_text(done.stdout)
    traced, mapped, irregular = read_jobs("jobs.csv")
    for job in (traced, mapped):
        assert (job.name, job.processors, job.periodic) == ("climate", RANKS, True)
        assert (job.compute_s, job.volume_bytes) == pytest.approx((90, 2e9), rel=0.05)
    assert not irregular.periodic


def test_each_byte_counts_once_whatever_layers_have_heat_maps():
    records = heatmap_records([(0, 1, 400)], bins=199, layer="STDIO") + b"".join(
        heatmap_records(checkpoints(), layer=layer) for layer in ("DFS", "DAOS")
    )
    found = darshan_jobs.examine(write_log("a.darshan", HEATMAP, records))
    assert (found["period_s"], found["volume_bytes"]) == pytest.approx((100, 2e9), rel=0.02)


def test_a_config_reads_a_log_inside_sst(sst):
    log = write_log("a log", HEATMAP, heatmap_records(checkpoints()))
    config = ROOT / "sst-configs/periodic_io.py"
    text = execute(sst, config, "--", "--apps", log, "--out=run", "--compare=off").stdout
    assert "a log: periodic with confidence" in text
    assert Run("run").tables["io_jobs"]["volume_gb"] == [pytest.approx(2, rel=0.01)]


def test_a_log_that_was_cut_short_is_refused():
    log = Path(write_log("a.darshan", DXT_POSIX, dxt_records(checkpoints())))
    log.write_bytes(log.read_bytes()[:-200])
    assert "a.darshan is damaged" in refusal("darshan", log)


@pytest.mark.parametrize("worker", [2110483, 2110487, 2110533])
def test_the_epochs_of_a_real_training_job_are_found(shared_data, worker):
    found = darshan_jobs.examine(shared_data / f"darshan/dlio-{worker}.darshan")
    assert found["period_s"] == pytest.approx(8, rel=0.05)


def test_a_real_io_benchmark_has_no_compute(shared_data):
    found = darshan_jobs.examine(shared_data / "darshan/mpi-io-test.darshan")
    assert found["verdict"] == "no compute"
    assert "DXT_MPIIO" in found["reason"]


def test_real_logs_that_show_no_period_say_so(shared_data):
    assert (
        "3 bursts in 24.5 min"
        in darshan_jobs.examine(shared_data / "darshan/dxt.darshan")["reason"]
    )
    counters = shared_data / "darshan/sample.darshan"
    message = refusal("run", "periodic_io", "--engine=builtin", "--apps", counters)
    assert "not enough data: it has neither whole DXT records nor a heat map" in message


def test_dxt_records_replay_as_a_program():
    writes = [(10.0 * number, 10.0 * number + 5, 4e8) for number in range(1, 4)]
    log = write_log("app.darshan", DXT_POSIX, dxt_records(writes, [(1.0, 2.0, 4e6)]))
    run = simulate("replay", trace=log, machine="archer", network_model="flow")
    assert (run.metrics["file_stored_bytes"], run.metrics["file_served_bytes"]) == (1.2e9, 4e6)
    # The log's 1,280 s had 16 s of I/O, which four targets of 500 MB/s do in 0.6 s. The last
    # requests of each write are stored while its rank computes.
    assert run.metrics["job0_compute_s"] == pytest.approx(1264, abs=1)
    assert 0.4 < run.metrics["job0_io_s"] < 0.6
    assert "write of /data" in run.tables["mpi_calls"]["site"]


def test_the_rest_of_an_mpi_io_call_is_no_compute():
    log = write_log(
        "app.darshan",
        DXT_POSIX,
        dxt_records([(999.0, 1000.0, 1e6)]),
        (DXT_MPIIO, dxt_records([(100.0, 1000.0, 1e6)])),
    )
    run = simulate("replay", trace=log, machine="archer", network_model="flow")
    assert run.metrics["job0_compute_s"] == pytest.approx(380, abs=1)


def test_a_real_log_from_lustre_replays_with_its_striping():
    log = Path(darshan.__file__).parent / "examples/example_logs/ior_hdf5_example.darshan"
    run = simulate("replay", trace=log, machine="archer", network_model="flow")
    assert len(run.tables["file_targets"]["target"]) == 1
    assert run.metrics["file_stored_bytes"] > 4 * 2**20


def test_a_log_without_dxt_cannot_replay():
    log = write_log("app.darshan", HEATMAP, heatmap_records(checkpoints()))
    assert "DXT_ENABLE_IO_TRACE" in refusal("run", "replay", "--trace", log)
