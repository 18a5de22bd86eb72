# SPDX-License-Identifier: BSD-3-Clause
"""`orrery sweep`, and the search for saturation."""

import csv
import statistics
import subprocess
from pathlib import Path

import pytest

from orrery import InputError
from orrery.report.page import Page, label
from orrery.saturation import bracket
from orrery.sweep.grid import read_axes
from orrery.textfiles import csv_text
from support import ORRERY, execute, orrery, refusal

SWEEP = ["sweep", "dragonfly", "--shape", "2,4,2,9", "--traffic", "shift:8", "--out", "sweep"]


def rows(path):
    with open(path) as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("limit", [0.003, 0.125, 0.5, 0.99])
@pytest.mark.parametrize("guess", [0, 0.12, 1])
def test_the_search_brackets_the_limit_from_any_guess(limit, guess):
    tried = []
    low, high = bracket(lambda load: tried.append(load) or load <= limit, guess, 0.01)
    assert low <= limit < high <= low * 1.021
    assert len(tried) < 20


def test_the_search_ends_when_all_or_nothing_holds():
    assert bracket(lambda load: True, 0.5, 0.01) == (1, 1)
    assert bracket(lambda load: False, 0.5, 0.01) == (0, 0)


def test_a_grid_gives_intervals_curves_and_resumes(open_report):
    grid = [
        "--vary",
        "routing",
        "min",
        "valiant",
        "--vary",
        "load",
        "0.05:0.1:0.05",
        "--cycles",
        500,
    ]
    assert "12 runs made and 0 reused" in orrery(*SWEEP, *grid).stdout
    runs, summary = rows("sweep/runs.csv"), rows("sweep/summary.csv")
    assert [(row["routing"], row["load"]) for row in summary] == [
        ("min", "0.05"),
        ("min", "0.1"),
        ("valiant", "0.05"),
        ("valiant", "0.1"),
    ]
    latencies = [float(row["latency_mean_ns"]) for row in runs[:3]]
    assert float(summary[0]["latency_mean_ns"]) == pytest.approx(statistics.mean(latencies))
    margin = 4.303 * statistics.stdev(latencies) / 3**0.5  # Student's t for two degrees of freedom.
    assert float(summary[0]["latency_mean_ns_ci95"]) == pytest.approx(margin, rel=1e-3)

    (Path("sweep") / runs[5]["run"] / "results.json").unlink()
    assert "1 run made and 11 reused" in orrery(*SWEEP, *grid).stdout
    assert rows("sweep/runs.csv") == runs
    page = open_report(Path("sweep/report.html"))
    assert page.locator("h2").all_inner_texts() == [
        "Latency",
        "Accepted load",
        "Packets routed minimally",
        "Link use by class",
    ]
    assert page.locator("figure").first.locator(".errorbar").count() == 4


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("30min:120min:30min", "30min 60min 90min 120min"),
        ("1h:2h:30min", "60min 90min 120min"),
        ("500us:1.5ms:0.5ms", "500us 1000us 1500us"),
        ("512KiB:1MiB:256KiB", "512KiB 768KiB 1024KiB"),
        ("1%:2%:1%", "1% 2%"),
        ("10:50:20ns", "10ns 30ns 50ns"),
    ],
)
def test_a_range_may_have_units(word, values):
    assert read_axes([["x", word]]) == {"x": values.split()}


@pytest.mark.parametrize("word", ["1s:2GB:1s", "1:2h:30min", "1h:4:1", "1x:2y:1x"])
def test_a_range_whose_units_clash_is_refused(word):
    with pytest.raises(InputError, match="units that do not fit together"):
        read_axes([["x", word]])


def test_a_sweep_shows_the_whole_time_of_a_run_that_simulates_only_a_part():
    printed = orrery("sweep", "airfoil", "--seeds=1", "--vary", "iterations", 1000, 2000).stdout
    times = [float(line.split("|")[2]) for line in printed.splitlines()[2:4]]
    assert printed.startswith("| --iterations | Time, s |")
    assert times[1] == pytest.approx(2 * times[0], rel=0.01)


def test_a_sweep_of_a_job_opens_with_its_run_time():
    command = "sweep skeleton --ranks 8 --vary compute 1ms:2ms:1ms --seeds 1 --out s"
    assert orrery(*command.split()).stdout.startswith("| --compute | Run time, ms |")
    page = Path("s/report.html").read_text()
    assert page.partition("<h2>")[2].startswith("Run time<")
    assert "<h2>MPI share" in page.partition("<h2>Credits lost")[0]


def test_saturation_stands_beside_the_models():
    orrery(*SWEEP, "--routing", "min", "--models", 3, "--seeds", 1)
    (row,) = rows("sweep/saturation.csv")
    assert float(row["saturation_rate"]) == pytest.approx(0.125, rel=0.03)
    assert float(row["model_3"]) == 0.5625


def test_a_changed_input_file_is_run_again():
    command = [*SWEEP, "--traffic", "matrix:flows.txt", "--cycles", 200, "--seeds", 1]
    for flows in ("0 1 1", "0 9 1"):
        Path("flows.txt").write_text(flows)
        assert "1 run made" in orrery(*command).stdout


def test_the_warnings_of_runs_reach_the_terminal_the_table_and_the_report():
    Path("study.py").write_text(
        "from orrery import Config, System, dragonfly\n"
        "config = Config('')\n"
        "config.add_argument('--mood')\n"
        "system = System(options := config.parse())\n"
        "dragonfly.Network(system, shape='1,1,1,2', load=0.1, cycles=20)\n"
        "if options.mood == 'bad':\n"
        "    system.warn('It is <bad>.')\n"
        "system.run()\n"
    )
    for _ in ("made", "reused"):
        done = orrery("sweep", "study.py", "--vary", "mood", "good", "bad", "--seeds=1", "--out=s")
        assert "Warning: With --mood=bad: It is <bad>." in done.stdout
    assert ["<bad>" in row["warnings"] for row in rows("s/runs.csv")] == [False, True]
    page = Path("s/report.html").read_text()
    assert "With --mood=bad: It is &lt;bad&gt;." in page
    assert "comes from one seed" in page
    assert "95%" not in page.partition("<h1")[2].partition("<script")[0]
    good, bad = (f"s/{row['run']}" for row in rows("s/runs.csv"))
    assert "Warning: In B: It is <bad>." in orrery("compare", good, bad, "--no-report").stdout


def test_an_option_is_refused_only_if_it_has_no_effect_at_any_point():
    command = [*SWEEP, "--bias=2", "--cycles=100", "--seeds=1", "--vary", "routing", "min"]
    assert "2 runs made" in orrery(*command, "ugal-l").stdout
    assert "--bias has no effect" in refusal(*command, "valiant")


@pytest.mark.parametrize(
    ("arguments", "refused"),
    [
        ("--saturation --vary load 0.1 0.2", "--vary load has no effect"),
        ("--models 3 --load 0.1", "--load has no effect"),
        ("--saturation --plot hops_mean", "--plot has no effect"),
        ("--routing=min --vary routing par", "--routing has no effect"),
        ("--seeds 1000000000000", "the most is 1,000,000"),
        ("--seeds 99999999999999999999", "too large"),
    ],
)
def test_what_a_sweep_would_ignore_or_never_finish_is_refused(arguments, refused):
    assert refused in refusal(*SWEEP, *arguments.split())


@pytest.mark.parametrize(
    "command",
    [
        "sweep dragonfly --shape=2,4,2,9 --cycles=1e9 --max-wall-time=1000h --jobs=2",
        "recommend --kernel=stencil --footprint=2GiB --window=1e11 --jobs=2",
    ],
)
def test_sigterm_ends_the_engines(command):
    def in_session():
        # A process that has ended stays listed until init has reaped it.
        listed = execute("pgrep", "-a", "-s", parent.pid, status=None).stdout
        return "".join(line for line in listed.splitlines(True) if "<defunct>" not in line)

    with subprocess.Popen([ORRERY, *command.split()], start_new_session=True) as parent:
        while "orrery-engine run" not in in_session():
            with pytest.raises(subprocess.TimeoutExpired):
                parent.wait(timeout=0.2)
        parent.terminate()
        assert parent.wait(timeout=120) == 130
    assert in_session() == ""


def test_a_bad_point_is_named_and_the_rest_are_kept():
    message = refusal(*SWEEP, "--vary", "load", "0.1", "1.5", "--cycles", 200, "--seeds", 1)
    assert "--load=1.5" in message
    assert [row["load"] for row in rows("sweep/runs.csv")] == ["0.1"]
    assert "never gets" in refusal(*SWEEP, "--vary", "load", "0.9:0.1:0.1")


def test_users_text_stays_text(open_report):
    nasty = "</script><img src=x onerror=alert(1)><b>%{y}</b>"
    page = Page(nasty)
    page.table([nasty], [[nasty]])
    page.figure([{"x": [1], "y": [1], "name": label(nasty)}], showlegend=True)
    shown = open_report(page.write(Path("page.html")))
    assert shown.inner_text("h1") == shown.inner_text("td") == nasty
    assert shown.text_content(".legendtext") == nasty
    assert csv_text([["=cmd", "-2+3", "-2.5", -1]]) == "'=cmd,'-2+3,-2.5,-1\n"
