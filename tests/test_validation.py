# SPDX-License-Identifier: BSD-3-Clause
"""`orrery validate` holds, can fail, and keeps its page current."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from orrery import validation, validation_page, validation_plots
from orrery.launch import Engine
from orrery.validation import Row
from support import ORRERY, ROOT, orrery, refusal

DOCS = ROOT / "docs"


def rows_of(table):
    headings, _, *rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in rows]


@pytest.mark.parametrize("family", validation.families())
def test_the_quick_part_holds(family):
    rows = rows_of(orrery("validate", "--quick", family).stdout)
    least = {"dragonfly": 24, "gpu_node": 50, "io_scheduler": 33, "knl_memory": 38}
    assert len(rows) >= least.get(family, 2)
    assert {(row["Family"], row["Engine"]) for row in rows} == {(family, "builtin")}
    assert {row["Holds"] for row in rows} <= {"yes", "**MISS**, known"}


@pytest.mark.parametrize("family", validation.families())
def test_half_a_bandwidth_fails_the_table(family):
    ((option, half),) = validation.module_of(family).HALVED.items()
    command = ["validate", "--quick", family, "--jobs=1", "--stop-at-miss"]
    rows = rows_of(orrery(*command, f"--with={option}={half}", status=1).stdout)
    assert rows[-1]["Holds"] == "**MISS**"


def figure(ours, **settings):
    return validation.Figure("a", "b", 100, ours, 0.1, **{"evidence": "peer", **settings})


def test_a_known_miss_passes_only_while_it_gets_no_worse():
    verdicts = {ours: figure(ours, known_miss=-0.4).misses_as_known for ours in (59, 60, 70, 130)}
    assert verdicts == {59: False, 60: True, 70: True, 130: False}
    assert not figure(60).misses_as_known


def test_agreement_with_others_is_never_one_sided():
    with pytest.raises(ValueError, match="two-sided"):
        figure(150, rule="at least")


def summary_of(family, page):
    (line,) = (line for line in page.splitlines() if line.startswith(f"| [{family}]"))
    return line


def test_the_overview_draws_only_predictions_of_measurements():
    drawn = [Row.of(figure(ours, evidence="measurement"), "builtin") for ours in (50, 110, 200)]
    others = [figure(25, evidence="measurement", calibrated=True), figure(25)]
    others.append(figure(25, evidence="consistency"))
    plot = validation_plots.overview({"mpi": drawn})
    assert validation_plots.overview({"mpi": drawn + [Row.of(f, "sst") for f in others]}) == plot
    ticks = {label: int(x) for x, label in re.findall(r'<text x="(\d+)"[^>]*>([^<]*)<', plot)}
    half, _, twice = map(int, re.findall(r"M(\d+) \d+h0", plot))
    assert (half, twice) == (ticks["1/2"], ticks["2"])
    assert ">50%<" in plot


@pytest.mark.parametrize(("name", "dots"), [("a, µs", 2), ("a (s)", 2), ("a on 2 node(s)", 1)])
def test_only_a_time_is_also_drawn_among_the_times(name, dots):
    row = Row.of(validation.Figure(name, "b", 2, 3, 1, evidence="measurement"), "builtin")
    assert validation_plots.overview({"mpi": [row]}).count("h0") == dots


def test_the_overview_names_a_machine_for_each_source():
    rows = [row for family in validation.families() for row in validation_page.load(DOCS, family)]
    rows = [row for row in rows if row.evidence == "measurement" and not row.calibrated]
    named_by_source = {row.source for row in rows if validation_plots.machine_of(row) == row.source}
    assert named_by_source == {row.source for row in validation_page.load(DOCS, "mpi")}


def test_the_summary_counts_only_predictions_of_outside_references():
    figures = [
        *(figure(ours, evidence="measurement") for ours in (70, 96, 102)),
        figure(100, evidence="measurement", calibrated=True),
        figure(100, evidence="consistency"),
    ]
    Path("docs/validation").mkdir(parents=True)
    validation_page.store(Path("docs"), "workload", [Row.of(one, "builtin") for one in figures])
    page = validation_page.write_page(Path("docs")).read_text()
    assert summary_of("workload", page).endswith("| measurement | 1 | 3 | 1 | 4.0% | -30.0% |")
    assert "Such rows number 1, and 0 of them miss" in page


@pytest.mark.parametrize(
    ("ours", "worst"), [((5, 400), "20 times too low"), ((40, 350), "3.5 times too high")]
)
def test_the_worst_prediction_is_off_by_the_largest_factor(ours, worst):
    Path("docs/validation").mkdir(parents=True)
    validation_page.store(Path("docs"), "mpi", [Row.of(figure(one), "builtin") for one in ours])
    page = validation_page.write_page(Path("docs")).read_text()
    assert summary_of("mpi", page).endswith(f"| {worst} |")


def test_figures_of_format_1_open_and_count_as_no_validation():
    row = {"name": "a", "source": "b", "reference": 2, "ours": 3, "tolerance": 1, "error": 0.5}
    row |= {"calibrated": False, "rule": "within", "holds": True, "engine": "builtin"}
    Path("docs/validation").mkdir(parents=True)
    Path("docs/validation/workload.json").write_text(json.dumps({"format": 1, "figures": [row]}))
    page = validation_page.write_page(Path("docs")).read_text()
    assert "| a | b | unstated | 2 | 3 | +50.0% |" in page
    assert "| none |" in summary_of("workload", page)


def test_the_table_names_sst_and_has_the_same_figures(sst):
    builtin, hosted = (
        orrery("validate", "--quick", "workload", "--engine", name).stdout
        for name in ("builtin", "sst")
    )
    assert hosted == builtin.replace("| builtin |", "| sst |") != builtin


def test_the_page_and_its_plots_follow_from_the_stored_figures():
    shutil.copytree(DOCS, "docs", ignore=shutil.ignore_patterns("validation.md", "*.svg"))
    orrery("validate", "--write", "docs", "--stored")
    for path in [Path("docs/validation.md"), *Path("docs/validation").iterdir()]:
        assert path.read_text() == (ROOT / path).read_text(), "validate --write docs --stored"
    page = Path("docs/validation.md").read_text()
    assert "Not measured" not in page, "run: orrery validate --write docs FAMILY"
    stored = "".join(path.read_text() for path in Path("docs/validation").glob("*.json"))
    page += "".join(path.read_text() for path in Path("docs/validation").glob("*.md"))
    assert page.count("**MISS**") == stored.count('"holds": false')


def test_one_family_is_measured_again_and_an_interruption_is_resumed():
    shutil.copytree(DOCS / "validation", "docs/validation")
    stored = Path("docs/validation/gpu_node.json")
    stored.unlink()
    command = ["validate", "gpu_node", "--write", "docs"]
    with subprocess.Popen([ORRERY, *command], stdout=subprocess.PIPE, text=True) as first:
        next(line for line in first.stdout if "over NVLink, both ways" in line)
        first.send_signal(signal.SIGKILL)
    assert not stored.exists()

    # Only a run that is used again can bring this into the table.
    for path in Path("orrery-runs").glob(f"*/gpu_node/{'?' * 64}/results.json"):
        results = json.loads(path.read_text())
        results["metrics"]["gpu_copy_gb_s"] = 123
        path.write_text(json.dumps(results))
    rows = rows_of(orrery(*command, status=1).stdout)
    assert [row["Ours"] for row in rows if "over NVLink, both ways" in row["Figure"]] == ["123"]
    assert len(json.loads(stored.read_text())["figures"]) == len(rows)
    page = Path("docs/validation.md").read_text()
    assert "| 123 |" in page
    assert "BookSim 2" in page
    assert not Path("orrery-runs").exists()


def test_a_run_that_reads_a_file_is_not_used_again(tmp_path):
    bench = validation.Bench(Engine(), tmp_path)
    wiring = {"shape": "2,4,2,9", "cycles": 20}
    assert bench.run("dragonfly", **wiring).folder == bench.run("dragonfly", **wiring).folder
    first, second = (bench.run("replay", trace=ROOT / "traces/farm") for _ in range(2))
    assert first.folder != second.folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("torus", "no family 'torus'"),
        ("--quick --write docs", "takes no --quick"),
        ("--stored", "needs --write"),
        ("--stored --write nowhere", "holds no stored validation"),
        ("mpi --stored --write docs", "takes no FAMILY"),
        ("--jobs 0", "must be 1 or more"),
        ("--with fast", "'fast' must be OPTION=VALUE"),
        ("workload --quick --with speed=1", "--speed=1"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    assert message in refusal("validate", *arguments.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 3}', "upgrade"), ('{"format": 1, "figures": [{"name": 1}]}', "is damaged")],
)
def test_stored_figures_that_cannot_be_read_are_refused(text, message):
    Path("docs/validation").mkdir(parents=True)
    Path("docs/validation/workload.json").write_text(text)
    assert message in refusal("validate", "--write", "docs", "--stored")
