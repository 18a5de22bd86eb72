# SPDX-License-Identifier: BSD-3-Clause
"""The table reader understands all of a heading or a row, or says what it does not."""

import re
from pathlib import Path

import pytest

from orrery import InputError, inputs
from orrery.batch import outage_table
from orrery.batch.failure_log import read_failures
from orrery.dragonfly import matrix, wiring
from orrery.gpu_node import layer_table, read_layers
from orrery.io_scheduler import job_tables, read_jobs
from orrery.workload import placement_table
from support import ROOT, orrery, simulate

JOBS = "name,compute,volume,processors\nA,100,100,100\nB,200,100,100\n"
LAYERS = "name,flop,activations,parameters\nimage,0,1500,0\nconv,4000,800,90\nfc,100,10,8000\n"


def saved(text):
    Path("table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "table.csv"


def names(text, read=read_jobs):
    return [item.name for item in read(saved(text))]


def refused(read, text):
    with pytest.raises(InputError) as error:
        read(saved(text))
    return str(error.value)


def flows(path):
    return matrix.read_matrix(path, 72)


@pytest.mark.parametrize(
    ("headings", "seconds", "size"),
    [
        ("compute_msec,volume_MiB", 0.1, 100 * 2**20),
        ("compute (µs),volume_Gbit", 100e-6, 12.5e9),
        ("Compute time in mins,I/O size per iteration [TB]", 6000, 100e12),
        ("computeHours,dataMB", 360_000, 100e6),
        ("SECONDS,BYTES", 100, 100),
    ],
)
def test_the_unit_in_a_heading_counts(headings, seconds, size):
    (job,) = read_jobs(saved(f"name,{headings},processors\nA,100,100,320\n"))
    assert (job.compute_s, job.volume_bytes) == pytest.approx((seconds, size))


@pytest.mark.parametrize(
    ("headings", "unknown"),
    [
        ("compute,volume per node (GB),processors", "node"),
        ("compute (core-hours),volume,processors", "core"),
        ("compute (%),volume,processors", "%"),
        ("compute,volume (GB/s),processors", "s"),
        ("compute,volume (Gb),processors", "Gb"),
        ("compute,volume (100 MB),processors", "100"),
        ("compute (h min),volume,processors", "min"),
        ("total compute,volume,processors", "total"),
        ("compute,volume,processors (k)", "k"),
        ("compute,volume,cores/nodes", "nodes"),
        ("compute per hour,volume,processors", "hour"),
        ("cycle time,volume,processors", "cycle"),
    ],
)
def test_no_word_of_a_heading_is_ignored(headings, unknown):
    assert f"'{unknown}' in it is not understood" in refused(read_jobs, f"{headings}\n1,1,1\n")


def test_a_misspelt_optional_column_is_refused():
    for heading, cell in (("repeats", "5"), ("regular", "no"), ("begins", "2026-01-05")):
        text = f"compute,volume,processors,{heading}\n1,1,1,{cell}\n"
        assert f"the heading '{heading}' is not understood" in refused(read_jobs, text)


def test_a_column_of_words_is_left_out_with_a_warning():
    assert names("owner,compute,volume,processors\nada,1,1,1\n") == ["job1"]
    assert inputs.warnings == ["table.csv: the column 'owner' is not used"]


def test_scales_of_layers():
    scaled = "name,flop_G,activations_K,params (millions)\nconv,2.5,803,0.001\nfc,1,2M,8\n"
    counts = [(one.flop, one.activations, one.parameters) for one in read_layers(saved(scaled))]
    assert counts == [(2.5e9, 803e3, 1e3), (1e9, 2e6, 8e6)]
    assert read_layers(saved("GMACs,outputs,weights\n1.5,1,1\n"))[0].flop == 3e9


def test_the_only_other_column_of_a_matrix_is_its_weight():
    text = "src_rank,dst_rank,total_bytes\n0,8,1000000\n1,20,1000\n"
    assert flows(saved(text)) == "0 8 1000000.0;1 20 1000.0"
    message = refused(flows, "src,dst,count,bytes\n0,8,5,1000\n")
    assert "'count' and 'bytes' could both be the weight" in message
    assert "'group' in it" in refused(flows, "src_group,dst_group\n0,8\n")


def test_text_in_another_encoding_is_refused_by_line():
    text = ("Jobs\n" + JOBS.replace("compute", "compute (µs)")).encode("cp1252")
    assert "line 2: this is not UTF-8" in refused(read_jobs, text)


def test_a_quote_that_is_never_closed_is_refused():
    text = 'compute,volume,processors,name\n1,1,1,"A\n2,2,2,B\n'
    assert "line 2: a quote opens here" in refused(read_jobs, text)


@pytest.mark.parametrize("total", ["Grand Total,300,200,200", "SUM,5min,,", "total_io,,200,"])
def test_a_total_is_left_out_with_a_warning(total):
    assert names(JOBS + total) == ["A", "B"]
    (warning,) = inputs.warnings
    assert re.match("table.csv, line 4: .* is left out", warning)


def test_other_summaries():
    assert names(LAYERS + "Total params,4100,2310,8090", read_layers) == ["image", "conv", "fc"]
    for row in ("Total,7,7,7", "Average,150,100,100", "Total so far,7,7,7", "Sum,301,201,201"):
        assert "looks like a summary" in refused(read_jobs, JOBS + row)
    assert names(JOBS + "Gesamt,300,200,200") == ["A", "B", "Gesamt"]
    assert "although it adds up" in inputs.warnings[-1]


def test_subtotals_are_left_out():
    text = JOBS + "climate Total,300,200,200\nC,50,10,10\nD,60,10,10\nfusion Total,110,20,20\n"
    assert names(text) == list("ABCD")


def test_summaries_are_found_wherever_they_stand():
    for rows in (
        "Average,150,100,100\nMax,200,100,100",
        "Sum of jobs,300,200,100",
        "Median:,110,100,100",
    ):
        assert "looks like a summary" in refused(read_jobs, JOBS + rows)
    assert names(JOBS + ",300,200,200") == ["A", "B"]


def test_starts_may_be_dates():
    text = "compute,volume,nodes,Submit\n1,1,1,2026-01-05T10:00:00\n1,1,1,2026-01-06 10:30\n"
    assert "must be a date like" in refused(read_jobs, text.replace("2026-01-05T", "5/1/2026 "))
    first, second = read_jobs(saved(text.replace(",", "\t")))
    assert second.start_s - first.start_s == 24.5 * 3600


def test_one_coincidence_makes_no_total():
    assert names(JOBS + "prefix_sum,77,33,200") == ["A", "B", "prefix_sum"]


def test_row_numbers_and_tags_are_no_weights():
    assert flows(saved(",src,dst\n0,0,8\n1,1,20\n")) == "0 8 1.0;1 20 1.0"
    for heading in ("tag", "time (us)"):
        assert "is not understood" in refused(flows, f"src,dst,{heading}\n0,8,0\n1,20,7\n")
    assert flows(saved("src,dst,bytes/step\n0,8,5\n")) == "0 8 5.0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my big job 100 100 100\nB 200 100 100\nC 200 100 100\n", "line 1: there are 6 cells"),
        ("compute,volume,processors,unit\n1,1,1,TB\n", "'unit' is not understood"),
        ("compute,volume,processors,submit date\n1,1,1,Jan 5\n", "'date' in it"),
        ("compute;volume;processors\n100;1.500;100\n", "'1.500' is ambiguous"),
        ("name;compute;volume;nodes\n2.5km;100;1.500;100\n", "'1.500' is ambiguous"),
        ("compute,volume,nodes,start\n1,1,1,2026-01-05\n1,1,1,\n", "line 3: start must be a date"),
        (",min,TB,\n" + JOBS, "line 1: these units belong"),
    ],
)
def test_nothing_that_changes_a_figure_is_dropped(text, message):
    assert message in refused(read_jobs, text)


def test_flop_and_macs_must_agree():
    assert "not twice mac" in refused(read_layers, "flop,macs,activations,parameters\n100,7,1,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,start_h,duration_h\n7,1,5,3\n", "line 2: there are 4 cells"),
        ("node,start_h,duration_h,cause\n7,1,5,3,disk\n", "line 2: there are 5 cells"),
        ("node,start_h,duration_h\n7,1,3\nAverage,1,3\n", "'Average' is not one node"),
    ],
)
def test_no_failure_is_made_up(text, message):
    assert message in refused(read_failures, text)


def test_the_cause_of_a_failure_may_hold_commas():
    log = read_failures(saved("node,start_h,duration_h,cause\n7,1,3,disk, then fan\n"))
    assert log.failures == [("7", 3600, 4 * 3600)]


def test_no_real_row_vanishes():
    assert names(LAYERS.replace("conv", "sum"), read_layers) == ["image", "sum", "fc"]
    assert names(LAYERS.replace("fc", "sum"), read_layers) == ["image", "conv", "sum"]
    for name in ("#1 climate", "run #2 again", "C# build", "total-energy"):
        assert names(JOBS.replace("A", name)) == [name, "B"]
    assert names(JOBS.replace("A", '"#climate"')) == ["#climate", "B"]
    assert names(JOBS.replace("A", "#climate")) == ["B"]
    assert "'#climate' is skipped" in inputs.warnings[-1]


def test_a_row_that_is_commented_out_stays_out():
    assert names(JOBS.replace("A", "# A")) == ["B"]
    assert names("#90 1.5 64\n3600 2000 64\n") == ["job1"]
    assert not inputs.warnings


def test_the_warnings_reach_the_user():
    table = saved(JOBS + "Total,300,200,200")
    run = simulate("periodic_io", apps=table, policy="fcfs", compare="none")
    assert "'Total' adds up" in run.results["warnings"][0]
    assert "'Total' adds up" in orrery("schedule", table).stderr


@pytest.mark.parametrize(
    "reader", [job_tables, layer_table, matrix, outage_table, placement_table, wiring]
)
def test_the_manual_lists_every_word(reader):
    manual = set(re.findall(r"\w+", (ROOT / "docs/tables.md").read_text(encoding="utf-8")))
    for column in reader.TABLE.columns:
        assert {*column.names.split(), *column.qualifiers.split()} - set(column.units) <= manual
