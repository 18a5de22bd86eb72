# SPDX-License-Identifier: BSD-3-Clause
"""`orrery calibrate`, its readers, and the measurements that the presets are checked against."""

import runpy
from pathlib import Path

import pytest

from orrery import InputError, inputs, machine_file, units
from orrery.mpi.outputs import read_output
from orrery.mpi.series import Series
from orrery.mpi.validation import MEASUREMENTS
from support import orrery, refusal

IMB = """\
# Benchmarking PingPong
# #processes = 2
# ( 6 additional processes waiting in MPI_Barrier)
       #bytes #repetitions      t[usec]   Mbytes/sec
            0         1000         0.30         0.00
            8         1000         0.50        16.00
# Benchmarking Exchange
# #processes = 8
# Benchmarking Allreduce
# #processes = 8
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
         1024         1000         3.00         5.00         4.00
      4194304 time-out.; Time limit (secs_per_sample * msg_sizes_list_len) is over
# All processes entering MPI_Finalize
"""
OSU = """\
# OSU MPI Bandwidth Test v7.2
# Size      Bandwidth (MB/s)
# Datatype: MPI_CHAR.
1000                   500.00
# OSU MPI All-to-All Personalized Exchange Latency Test v5.8
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
16                      2.50              2.00              3.00        1000
"""


def read(text, suffix="", cores=None):
    Path("out.txt").write_text(text)
    return [
        (s.op, s.nodes, s.ranks_per_node, s.times) for s in read_output("out.txt" + suffix, cores)
    ]


def test_imb_runs_on_the_first_ranks_of_its_nodes():
    expected = [("pingpong", 1, 2, {8: 0.5e-6}), ("allreduce", 2, 4, {1024: 4e-6})]
    assert read(IMB, "@2x4") == read(IMB, cores=4) == expected
    assert "exchange" in inputs.warnings[0]
    assert [found[1:3] for found in read(IMB, "@8x1")] == [(2, 1), (8, 1)]


def test_osus_tables_and_a_users_own():
    assert read(OSU, "@2x1") == [
        ("bandwidth", 2, 1, {1000: 2e-6}),
        ("alltoall", 2, 1, {16: pytest.approx(2.5e-6)}),
    ]
    table = "Op;Nodes;Size (KiB);Time (ms)\nBcast;4;2;1,5\nbcast;4;2;2,5\n"
    assert read(table) == [("bcast", 4, 1, {2048: 2e-3})]


@pytest.mark.parametrize("label", [" 0: ", "[1,0]<stdout>:"])
def test_a_launchers_labels_are_passed_over(label):
    labelled = "".join(label + line for line in OSU.splitlines(keepends=True))
    assert read(labelled, "@2x1") == read(OSU, "@2x1")


def test_osus_pair_is_on_two_nodes_of_a_larger_job():
    assert [found[:3] for found in read(OSU, "@2x24")] == [("bandwidth", 2, 1), ("alltoall", 2, 24)]


@pytest.mark.parametrize("title", ["MPI_Get latency", "MPI-CUDA Latency", "NCCL-CUDA Latency"])
def test_osus_other_kinds_of_test_are_not_taken_for_mpis(title):
    other = f"# OSU {title} Test v7.2\n# Size Latency (us)\n16 9.0\n"
    assert read(OSU + other, "@2x1") == read(OSU, "@2x1")
    assert title.lower() in inputs.warnings[-1]


def test_a_section_that_leaves_a_node_partly_filled_is_left_out():
    partly = "# #processes = 6\n# ( 2 additional processes waiting in MPI_Barrier)"
    assert [found[0] for found in read(IMB.replace("# #processes = 8", partly), "@2x4")] == [
        "pingpong"
    ]
    assert "allreduce on 6 ranks does not fill nodes of 4" in " ".join(inputs.warnings)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        (IMB, "", "out.txt@NODESxRANKS"),
        (IMB, "@3x4", "ran 8 processes"),
        (IMB.replace("5.00         4.00", "5.0"), "@2x4", "line 12: it has 4 values"),
        (OSU, "", "on how many nodes"),
        ("hello\n", "", "not the output of IMB, OSU or nccl-tests"),
        ("op,nodes,bytes,time\nexscan,2,8,1\n", "", "op is 'exscan'"),
        ("op,nodes,bytes,time\npingpong,3,8,1\n", "", "line 2: pingpong needs an even number"),
        ("# OSU MPI Latency Test v7.2\n# Size Latency (us)\n8 0.21\n", "", "as out.txt@1x2"),
    ],
)
def test_what_is_unclear_is_refused(text, suffix, message):
    with pytest.raises(InputError, match=message):
        read(text, suffix)


def test_it_finds_a_machines_figures_from_its_ping_pong():
    truth = {
        "network.host_bandwidth": "3GB/s",
        "network.nic_latency": "2us",
        "mpi.eager_limit": "32KiB",
    }
    sizes = dict.fromkeys([2**power for power in range(3, 23)], 1.0)
    times = Series("pingpong", 2, 1, sizes).predict(machine_file.load("cori").with_more(truth))
    rows = "".join(f"{size} {time * 1e6:.2f}\n" for size, time in zip(sizes, times, strict=True))
    Path("osu.txt").write_text("# OSU MPI Latency Test v7.2\n# Size Latency (us)\n" + rows)
    printed = orrery("calibrate", "osu.txt", "--machine", "cori", "--out", "mine.toml").stdout
    assert "pingpong on 2x1" in printed
    row = next(line for line in printed.split("\n") if "| pingpong" in line).split("|")
    typical, largest = (abs(float(cell.strip(" %"))) for cell in row[4:6])
    assert 0 < typical <= largest
    fitted = machine_file.load("mine.toml")
    assert fitted.title == "Your machine (calibrated from cori)"
    assert fitted.value("mpi", "eager_limit") == "32KiB"
    assert units.quantity(fitted.value("network", "host_bandwidth"), "B/s") == pytest.approx(
        3e9, rel=0.05
    )
    assert "copy_bandwidth" not in fitted.part("mpi")
    assert Series("pingpong", 2, 1, sizes).predict(fitted) == pytest.approx(times, rel=0.08)
    assert "exists" in refusal("calibrate", "osu.txt", "--machine", "cori", "--out", "mine.toml")


def test_a_fit_takes_the_nodes_for_neighbours_unless_told_otherwise():
    Path("osu.txt").write_text("# OSU MPI Latency Test v7.2\n# Size Latency (us)\n8 0.9\n")
    Path("base.toml").write_text('base = "marenostrum5"\n[network]\nshape = "4,8:4"')
    orrery("calibrate", "osu.txt", "--machine", "base.toml", "--out", "mine.toml")
    fitted = machine_file.load("mine.toml")
    assert fitted.value("batch", "placement") == "linear"
    assert Series("pingpong", 2, 1, {8: 1}).predict(fitted) == pytest.approx([0.9e-6], rel=0.03)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("8,2e-6", "", "read as microseconds"),
        ("8,0.02", "", "the fit failed"),
        ("8,2", "--placement near", "must be linear"),
        ("8,2", "--keep nccl.ll_latency", "times of NCCL"),
        ("8,2", "--jobs 0", "1 or more"),
    ],
)
def test_a_fit_that_cannot_work_writes_nothing(rows, options, message):
    Path("t.csv").write_text(f"op,nodes,bytes,time\npingpong,2,{rows}\n")
    words = f"t.csv --machine cori --out mine.toml {options}"
    assert message in refusal("calibrate", *words.split())
    assert not Path("mine.toml").exists()


def test_a_link_is_fitted_no_faster_than_a_nic_that_is_kept():
    Path("osu.txt").write_text("# OSU MPI Latency Test v7.2\n# Size Latency (us)\n4194304 260\n")
    keep = ["--keep", "network.nic_bandwidth"]
    orrery("calibrate", "osu.txt", "--machine", "archer", "--out", "mine.toml", *keep)
    fitted = machine_file.load("mine.toml").part("network")
    kept = machine_file.load("archer").value("network", "nic_bandwidth")
    assert fitted["host_bandwidth"] == fitted["nic_bandwidth"] == kept


def test_archers_own_output_is_read_as_its_table_has_it(shared_data):
    (series,) = read_output(str(shared_data / "mpi/imb-output/Allreduce-2nodes.out"), 24)
    assert (series.nodes, series.ranks_per_node) == (2, 24)
    assert series.times[65536] == pytest.approx(139.28e-6)


def test_a_tables_placement_file_is_beside_it():
    Path("runs").mkdir()
    Path("runs/Nodes.txt").write_text("0\n776\n")
    Path("runs/times.csv").write_text(
        "op,nodes,bytes,time,placement\npingpong,2,8,2,File:Nodes.txt\npingpong,2,8,2,Stride:776"
    )
    by_file, by_stride = read_output("runs/times.csv")
    assert by_file.label == "pingpong on 2x1, Nodes"
    archer = machine_file.load("archer")
    assert by_file.predict(archer) == by_stride.predict(archer)


def test_the_stored_cases_are_those_of_the_rule(shared_data):
    rule = runpy.run_path(str(Path(__file__).with_name("measurement_rule.py")))
    stored = {
        str(path.relative_to(MEASUREMENTS)): path.read_text() for path in MEASUREMENTS.rglob("*.*")
    }
    assert stored == rule["tables"](shared_data / "mpi")
