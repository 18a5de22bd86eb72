# SPDX-License-Identifier: BSD-3-Clause
"""The multi-fidelity surrogate of `orrery sweep`."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest

from orrery import InputError
from orrery.surrogate.fit import fit
from orrery.surrogate.measured import read_measurements
from orrery.surrogate.output import Predictions
from orrery.surrogate.space import Space
from orrery.sweep import grid
from orrery.workload import skeleton
from orrery.workload.skeletons import runge_kutta
from support import orrery, refusal, simulate

AXES = {"ranks": ["1", "2", "4", "8", "16"], "size": ["1KiB", "4KiB", "16KiB", "64KiB"]}
STENCIL = "sweep stencil --seeds 1 --out s --vary nodes 1 2 4 8 16"


def rows(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def space_of(axes):
    points = grid.points(axes)
    sizes = [(int(point["ranks"]), int(point["size"][:-3])) for point in points]
    return Space(points, [5 + ranks + size / ranks for ranks, size in sizes])


def test_few_samples_find_a_scale_factor_and_a_constant():
    space = space_of(AXES)
    high = 3 * space.low**1.2
    surrogate = fit(space, {index: high[index] for index in space.pick(4)})
    assert (surrogate.scale_factor, surrogate.discrepancy) == (pytest.approx(1.2), "constant")
    assert surrogate.predicted == pytest.approx(high)


def test_ten_samples_find_a_linear_discrepancy_in_numbers_and_names():
    space = space_of({**AXES, "routing": ["min", "ugal-l"]})
    factors = [int(p["ranks"]) ** 0.3 * (2 if p["routing"] == "min" else 1) for p in space.points]
    high = space.low**0.9 * factors
    nine, ten = (fit(space, {i: high[i] for i in space.pick(count)}) for count in (9, 10))
    assert (nine.discrepancy, ten.discrepancy) == ("constant", "linear")
    assert nine.leave_one_out_error > 0.2
    assert ten.scale_factor == pytest.approx(0.9)
    assert ten.predicted == pytest.approx(high)


def test_a_sample_has_no_part_in_its_own_cross_validation():
    space = space_of(AXES)
    samples = {index: 2 * space.low[index] for index in space.pick(12)}
    spoilt = next(iter(samples))
    samples[spoilt] *= 1.25
    surrogate = fit(space, samples)
    assert surrogate.left_out[spoilt] == pytest.approx(-0.2)
    assert surrogate.leave_one_out_error > 0.2 / math.sqrt(12)


def test_a_low_fidelity_result_that_never_changes_leaves_the_scale_factor_at_one():
    surrogate = fit(Space(grid.points(AXES), [0.1] * 20), {0: 1, 7: 2, 19: 4})
    assert surrogate.scale_factor == 1
    assert surrogate.predicted == pytest.approx(2)


def test_the_picked_points_surround_the_grid_and_then_fill_it():
    space = space_of({**AXES, "routing": ["a", "b", "c"]})
    picked = space.pick(9)
    assert len(set(picked)) == 9
    assert not any(space.why_outside(index, picked) for index in range(60))
    square = Space(grid.points({"x": ["1", "2"], "y": ["1", "2", "4"]}), [2, 3, 4, 1, 3, 5])
    assert sorted(square.pick(4)) == [0, 2, 3, 5]
    line = Space(grid.points({"x": list("012345678")}), np.arange(1, 10))
    assert line.pick(5) == [0, 8, 4, 2, 6]


def test_every_kind_of_extrapolation_is_named():
    points = grid.points({"kind": ["a", "b"], "x": ["1", "2", "4", "8"], "y": ["1s", "2s", "4s"]})
    at = {" ".join(point.values()): index for index, point in enumerate(points)}
    low = np.ones(len(points))
    low[at["a 2 1s"]] = 2
    space, samples = Space(points, low), [at["a 1 1s"], at["a 4 1s"], at["a 4 4s"]]
    assert {name: space.why_outside(at[name], samples) for name in at if name[-2] == "2"} == {
        "a 1 2s": "no samples surround this combination",
        "a 2 2s": "",
        "a 4 2s": "",
        "a 8 2s": "x is above the samples",
        **{f"b {x} 2s": "no sample has kind b" for x in "1248"},
    }
    assert "low-fidelity result is above" in space.why_outside(at["a 2 1s"], samples)


def test_options_that_only_change_together_in_the_samples_are_not_interpolated():
    points = grid.points({"routing": ["min", "ugal-l"], "nodes": ["2", "8", "64"]})
    space = Space(points, np.ones(6))
    assert "do not separate" in space.why_outside(2, [0, 5])
    assert space.why_outside(2, [0, 3, 5]) == ""


def test_a_poor_fit_is_warned_of():
    space = Space(grid.points({"x": list("1234")}), [1, 2, 3, 4])

    def warnings(*high):
        return " ".join(Predictions(fit(space, dict(enumerate(high))), "time_s", []).warnings)

    assert warnings(2, 4, 6, 8) == ""
    assert "Check the samples' unit" in warnings(1000, 2000, 3000, 4000)
    assert "scale factor of -1 is far from 1" in warnings(12, 6, 4, 3)
    assert "sample at --x=3 is farthest" in warnings(2, 4, 12, 8)
    assert "no better than low fidelity" in warnings(1.02, 1.96, 3.06, 3.92)


def read(text, metric="runtime_s", **axes):
    Path("m.csv").write_text(text)
    found = read_measurements(Path("m.csv"), {k: v.split() for k, v in axes.items()}, metric)
    return {" ".join(point.values()): value for point, value in found}


def test_a_table_is_matched_to_the_grid_whatever_its_spelling():
    text = (
        "Ranks per node,ranks,Size (KiB),routing,Elapsed\n"
        "2,8,1024,MIN,0:01:30\n2,8.0,1 MiB,min,2 min\n2,8,1024,min,500\n"
        '4,"1,024",3,min,250ms\n4,1024,3072 B,min,350ms\n2,8,64,par,1\n'
    )
    found = read(text, ranks="8", ranks_per_node="2 4", size="64KiB 1MiB", routing="min")
    assert found == {
        "8 2 1MiB min": 120,
        "1024 4 3072B min": pytest.approx(0.3),
        "8 2 64KiB par": 1,
    }
    text = "host_bandwidth,bandwidth_gb_s\n8 Gb/s,1\n2GB/s,2\n3GB/s,3\n"
    found = read(text, "bandwidth_gb_s", host_bandwidth="1GB/s")
    assert found == {"1GB/s": 1, "2GB/s": 2, "3GB/s": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("compute,time\n1us,1\n2us,2\n2000ns,3\n", "2 different point"),
        ("compute,time\n1us,1\n2,2\n", "line 3: compute '2' needs a unit"),
        ("compute,time\n1us,1\n2.,2\n", "line 3: compute '2.' needs a unit"),
        ("compute,time\n1us,1\n2us,0\n", "line 3: runtime is '0', but must be above 0"),
        ("compute,time\n1us,1\n,2\n", "line 3: compute is empty"),
        ("compute,time\n1us,1\n2us,1:30\n", "line 3: .*as in 1:30:00"),
        ("compute,nodes,time\n1us,1,1\n", "'nodes' is not understood"),
        ("compute,time per step\n1us,1\n", "'step' in it is not understood"),
        ("compute,time\n" + "".join(f"{n}us,1\n" for n in range(1001)), "over 1,000 points"),
    ],
    ids=lambda text: text[:40],
)
def test_a_doubtful_table_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text, compute="1us 2us")


@pytest.mark.parametrize("heading", ["runtime_s", "Elapsed", "wall time"])
def test_the_time_of_a_run_is_not_taken_for_that_of_a_part(heading):
    text = f"nodes,{heading}\n1,4\n2,2\n4,1\n"
    assert read(text, "job0_runtime_s", nodes="1")["1"] == 4
    with pytest.raises(InputError, match="not understood"):
        read(text, "job0_io_s", nodes="1")


def test_a_count_is_as_strict_as_in_other_tables_but_may_be_a_fraction():
    with pytest.raises(InputError, match=r"'1\.000' is ambiguous"):
        read("nodes\ttime\n500\t4\n1.000\t2\n2.000\t1\n", nodes="500 1000")
    assert list(read("bias,time\n-1,4\n1.125,2\n2,1\n", bias="1 2")) == ["-1", "1.125", "2"]


def test_paths_that_differ_in_letter_case_stay_apart():
    assert len(read("trace,time\nx,1\nrunA,2\nRunA,3\n", trace="x")) == 3


def test_rows_that_only_seem_to_repeat_a_point_are_warned_of_in_the_files():
    Path("m.csv").write_text("nodes,machine,time\n1,a,8\n2,a,4\n2,knl,12\n4,a,2\n")
    command = "sweep stencil --seeds 1 --out s --vary nodes 1 --high-fidelity-table m.csv"
    printed = orrery(*command.split()).stderr
    for text in (printed, *(Path("s", f).read_text() for f in ("surrogate.json", "report.html"))):
        assert "--nodes=2 range from 4 to 12" in text
        assert "is not used" in text


def test_a_high_fidelity_trace_runs_without_the_low_fidelity_one():
    for name, cell_time in (("low", "1us"), ("high", "2us")):
        skeleton(runge_kutta, 2, edge=8, cell_time=cell_time).save(name)
    command = "sweep replay --trace low --seeds 1 --out s --vary host-bandwidth 1:4:1GB/s"
    orrery(*command.split(), "--high-fidelity-samples=3", "--high-fidelity", "trace=high")
    assert "job1_runtime_s" not in rows("s/high_fidelity_runs.csv")[0]


def test_measurements_give_predictions_that_mark_extrapolation(open_report):
    Path("m.csv").write_text("nodes,time (ms)\n1,1258\n3,420\n8,158\n")
    printed = orrery(*STENCIL.split(), "--high-fidelity-table", "m.csv").stdout
    table = {row["nodes"]: row for row in rows("s/surrogate.csv")}
    assert [row["status"] for row in table.values()] == [
        *["sample", "interpolated"] * 2,
        "sample",
        "extrapolated: nodes is above the samples",
    ]
    for name in ("runs", "summary"):
        first = rows(f"s/{name}.csv")[0]
        assert first["nodes"] == "1"
        assert float(first["nodes_metric"]) > 1
    assert float(table["4"]["predicted"]) == pytest.approx(1.258 / 4, rel=0.01)
    figures = json.loads(Path("s/surrogate.json").read_text())
    assert figures["low_fidelity_error"] == pytest.approx(0.5, abs=0.01)
    for text in (printed, Path("s/report.html").read_text()):
        assert "1 of the 6 predictions lie outside" in text
        assert f"scale factor of {figures['scale_factor']:.3f}" in text
        assert f"leave-one-out error is {figures['leave_one_out_error']:.1%}" in text

    assert "0 runs made" in orrery(*STENCIL.split()).stdout
    assert not Path("s/surrogate.csv").exists()
    assert list(table.values()) == rows("s/earlier/1/surrogate.csv")
    page = open_report(Path("s/earlier/1/report.html"))
    assert page.locator("h2").first.inner_text() == "Run time, as predicted"
    assert page.locator("figure").first.locator(".scatterlayer .point").count() == 6 + 3


def test_high_fidelity_runs_are_made_only_at_the_picked_points():
    command = "sweep stencil --seeds 1 --out s --vary nodes 2 4 8 16 --cell-time 1us"
    command += " --high-fidelity-samples 3 --high-fidelity"
    assert "7 runs made" in orrery(*command.split(), "cell-time=3us").stdout
    assert [row["nodes"] for row in rows("s/high_fidelity_runs.csv")] == ["2", "4", "16"]
    truth = simulate("stencil", nodes=8, cell_time="3us").metrics["runtime_s"]
    assert float(rows("s/surrogate.csv")[2]["predicted"]) == pytest.approx(truth, rel=1e-3)
    assert "left runtime_s the same" in refusal(*command.split(), "cell-time=1000ns")
    printed = orrery(*command.split(), "cell-time=3us", "--predict=runtime").stdout
    assert "0 runs made" in printed
    assert "| Run time, s (predicted) |" in printed
    assert "mean 'mpi_share'?" in refusal(*command.split(), "stages=2", "--predict=mpishare")
    assert "must be above 0" in refusal(*command.split(), "stages=2", "--predict=job0_io_s")
    assert "with --stages=0 --nodes=2" in refusal(*command.split(), "stages=0")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--predict mpi_share", "--predict has no effect"),
        ("--high-fidelity-table m.csv --high-fidelity-samples 4", "samples has no effect"),
        ("--high-fidelity-table m.csv --high-fidelity a=b", "not both"),
        ("--high-fidelity-table m.csv", "cannot read m.csv"),
        ("--high-fidelity a=b --saturation", "--high-fidelity has no effect"),
        ("--high-fidelity a=b", "fewer than the grid's 5 points"),
        ("--high-fidelity packet --high-fidelity-samples 3", "must be OPTION=VALUE"),
        ("--high-fidelity nodes=3 --high-fidelity-samples 3", "cannot change nodes"),
    ],
)
def test_mistakes_are_refused_before_any_run(arguments, message):
    assert message in refusal(*STENCIL.split(), *arguments.split())
    assert not Path("s").exists()


def test_the_stencil_sends_the_faces_of_an_uneven_division():
    run = simulate("stencil", nodes=12, grid_edge=50, fields=5, iterations=2)
    # Each of the 3 + 2 + 2 cuts through the cube has a halo on both sides.
    assert run.metrics["mpi_bytes"] == 2 * 3 * 7 * 2 * 50**2 * 2 * 5 * 8
    with pytest.raises(InputError, match="thinner than a halo"):
        skeleton(runge_kutta, 7, edge=13, cell_time="1ns")
