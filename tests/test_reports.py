# SPDX-License-Identifier: BSD-3-Clause
"""What all reports share, and the lists of commands and configs."""

import csv
import json
import re
import shutil
import statistics
from pathlib import Path
from xml.etree import ElementTree as ET

import pytest

from orrery import accuracy, cli, machine_file, validation_summary
from orrery.report import words, write_report
from orrery.report.page import Page, label
from orrery.units import readable_size, readable_time
from support import ROOT, orrery, refusal, simulate


def test_the_help_has_each_command_under_one_task():
    lines = orrery("--help").stdout.splitlines()
    listed = [line.split()[0] for line in lines if line.startswith("  ")]
    assert sorted(listed) == sorted(cli.commands())
    assert lines[lines.index("Simulate:") + 1].split()[0] == "run"


def test_the_list_of_configs_has_a_whole_sentence_for_each():
    lines = orrery("run", "--list").stdout.splitlines()
    listed = dict(line.split(None, 1) for line in lines if line.startswith("  "))
    assert set(listed) == {path.stem for path in (ROOT / "sst-configs").glob("*.py")}
    assert [name for name, line in listed.items() if line[-1] not in ".?"] == []
    assert "runs nothing" in refusal("run", "dragonfly", "--list")


def test_the_installed_accuracy_is_that_of_the_stored_validation():
    stored = accuracy.FILE.read_text()
    assert stored == validation_summary.summary(ROOT / "docs"), (
        "run: orrery validate --write docs --stored"
    )
    entries = json.loads(stored)["comparisons"]
    assert len(entries) == len(validation_summary.COMPARISONS)
    assert {entry["preset"] for entry in entries} <= {"", *machine_file.preset_names()}


def test_writing_the_validation_renews_the_accuracy():
    shutil.copytree(ROOT / "docs/validation", "docs/validation")
    packaged = Path("python/orrery/accuracy.json")
    packaged.parent.mkdir(parents=True)
    packaged.touch()
    orrery("validate", "--write=docs", "--stored")
    assert packaged.read_text() == validation_summary.summary(ROOT / "docs")


def errors_on_archer():
    rows = json.loads((ROOT / "docs/validation/mpi.json").read_text())["figures"]
    return [abs(r["error"]) for r in rows if r["source"] == "ARCHER" and not r["calibrated"]]


def test_a_report_opens_with_the_answer_and_its_machines_error(open_report):
    errors = errors_on_archer()
    run = simulate("skeleton", machine="archer", ranks=2, compute="20us")
    page = open_report(write_report(run))
    assert "µs\nrun time" in page.locator(".tiles").first.inner_text()
    expected = f"{len(errors)} predicted figures is {statistics.median(errors):.1%}"
    assert expected in page.inner_text(".tiles + aside")
    assert "orrery/workload" not in page.content()
    ranks = page.locator("figure:has(.barlayer .point)").first.locator(".xtick text")
    assert ranks.all_text_contents() == ["0", "1"]


def test_a_run_prints_its_machines_error_in_one_line():
    printed = orrery("run", "mpi_benchmark", "--machine=archer", "--no-report").stdout
    (line,) = (line for line in printed.splitlines() if line.startswith("Validation: "))
    assert line.endswith(
        f"is {statistics.median(errors_on_archer()):.1%} for MPI benchmarks on ARCHER in the "
        "packet model."
    )


def test_a_users_machine_does_not_borrow_the_presets_accuracy():
    Path("archer.toml").write_text('base = "archer"\n')
    results = simulate("mpi_benchmark", machine="archer.toml").results
    (line,) = accuracy.of_run(results)
    assert "has no measurement" in line
    assert results["validation"].endswith("has not been compared with a real one.")


def test_measurements_within_a_node_do_not_validate_a_cluster():
    assert simulate("airfoil").results["validation"].startswith("only parts of this machine")
    assert simulate("gpu_copy").results["validation"].startswith("the median error")


@pytest.mark.parametrize("change", [{"set": "network.nic_latency=1us"}, {"nic_latency": "1us"}])
def test_a_change_to_a_preset_is_named(change):
    results = simulate("skeleton", machine="archer", ranks=2, **change).results
    assert "changes network.nic_latency, so" in accuracy.of_run(results)[-1]
    assert "changes network.nic_latency, so" in results["validation"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (6.252e-4, "625 µs"), (0.9999, "1 s"), (-4200, "-70 min"), (4e5, "4.63 days")],
)
def test_a_time_has_the_unit_that_suits_it(seconds, text):
    assert readable_time(seconds) == text


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("It took 0.0006252 s, or 10.5 s.", "It took 625 µs, or 10.5 s."),
        ("It gains 26 us for us.", "It gains 26 µs for us."),
        ("1 node(s) and 21 more point(s)", "1 node and 21 more points"),
        ("f at /opt/lib/orrery/configs/a.py:3 in g", "f at a.py:3 in g"),
        ("f at my/workload/a.py:3 in g", "f at my/workload/a.py:3 in g"),
    ],
)
def test_stored_sentences_are_reworded(stored, shown):
    assert words.without_own_source(words.typeset(stored)) == shown


def test_a_saved_chart_keeps_users_text_as_text(open_report):
    nasty = '=1+1,"<script>x</script>&amp;%{y}'
    page = Page("")
    page.figure([{"x": [1, 2], "y": [3, -4.5], "name": label(nasty)}], "a", "b", showlegend=True)
    page.figure([{"type": "heatmap", "z": [[7, None, 9]], "x0": 10, "dx": 5}], "a", "b")
    shown = open_report(page.write(Path("page.html")))

    def saved(kind, number):
        with shown.expect_download() as download:
            shown.locator("button", has_text=kind).nth(number).click()
        return Path(download.value.path()).read_text(encoding="utf-8-sig")

    assert list(csv.reader(saved("CSV", 0).splitlines())) == [
        ["series", "a", "b"],
        ["'" + nasty, "1", "3"],
        ["'" + nasty, "2", "-4.5"],
    ]
    assert saved("CSV", 1) == "a,b,value\n10,0,7\n20,0,9\n"
    picture = ET.fromstring(saved("SVG", 0))
    assert nasty in picture.itertext()
    assert not picture.findall(".//{*}script")


def test_a_page_opens_with_its_answer_and_leaves_out_what_is_empty():
    page = Page("")
    page.warning("Beware")
    page.heading("Bare")
    page.heading("Answer")
    page.tiles({"run time": "1 s"})
    page.table(["Job", "Blank", "Zero"], [["a", None, 0]])
    page.accuracy(["Trust"])
    main = page.write(Path("page.html")).read_text().rpartition("<main>")[2]
    words = re.findall("Beware|Bare|Answer|run time|Trust|Job|Blank|Zero", main)
    assert words == ["Answer", "run time", "Beware", "Trust", "Job", "Zero"]


def test_a_long_table_is_folded_and_says_what_it_leaves_out():
    page = Page("")
    page.table(["Job"], [[f"job-{number}"] for number in range(5000)])
    text = page.write(Path("page.html")).read_text()
    assert "<summary>Show the first 2,000 of the 5,000 rows" in text
    assert text.count(">job-") == 2000


def test_a_size_has_the_unit_that_suits_it():
    sizes = [readable_size(size) for size in (0, 999, 2**26, 999.9e9, 9728e9)]
    assert sizes == ["0 B", "999 B", "67.1 MB", "1 TB", "9.73 TB"]


def test_the_map_of_a_machine_counts_nodes_and_not_their_nics():
    text = write_report(simulate("llm_training")).read_text()
    figures = re.findall(r'<figure><script type="application/json">(.*?)</script>', text)
    (drawn,) = (json.loads(one) for one in figures if "node in the group" in one)
    assert drawn["data"][0]["y"] == [0, 1]
    assert ">2 GPU nodes<" in text
