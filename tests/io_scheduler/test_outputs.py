# SPDX-License-Identifier: BSD-3-Clause
"""Schedule files and the report."""

import csv
import json
from pathlib import Path

import pytest

from orrery import io_scheduler
from support import orrery, refusal

NAME = "../<img src=x onerror=alert(1)>{dilation}"


@pytest.fixture
def jobs():
    Path("jobs.csv").write_text(f"{NAME},90,60,300\nsame,40,45,170\nsame,25,20,170\n")
    return io_scheduler.read_jobs("jobs.csv")


def pattern_in(folder):
    index = json.loads((folder / "index.json").read_text())
    assert [job["job"] for job in index["jobs"]] == [NAME, "same-1", "same-2"]
    tables = []
    for job in index["jobs"]:
        with open(folder / job["file"]) as file:
            rows = list(csv.DictReader(file))
        tables.append(
            [
                (
                    float(row["start_s"]),
                    float(row["end_s"]),
                    float(row["bandwidth_gb_s"]) * 1e9,
                    int(row["instance"]),
                )
                for row in rows
            ]
        )
    return {"period": index["patterns"][0]["period_s"], "tables": tables}


def test_schedule_files_pass_the_checker_and_match_the_run(jobs):
    orrery("schedule", "jobs.csv", "--out=planned")
    pattern = pattern_in(Path("planned"))
    assert io_scheduler.check(jobs, pattern) == ""
    assert "the storage takes" in io_scheduler.check(jobs, pattern, bandwidth="2.9GB/s")
    assert "not an empty folder" in refusal("schedule", "jobs.csv", "--out=planned")

    orrery(
        "run",
        "periodic_io",
        "--engine=builtin",
        "--apps=jobs.csv",
        "--out=run",
        "--no-report",
        "--policy=persched",
        "--duration=1h",
    )
    orrery("schedule", "run")
    assert pattern_in(Path("run/schedules")) == pattern


def test_only_periodic_policies_have_schedules():
    assert "use persched or best" in refusal("schedule", "paper:1", "--policy=fcfs")


def test_report(jobs, open_report):
    orrery(
        "run",
        "periodic_io",
        "--engine=builtin",
        "--apps=jobs.csv",
        "--out=run",
        "--duration=5h",
        "--policy=persched",
    )
    assert len(pattern_in(Path("run/schedules"))["tables"]) == len(jobs)
    page = open_report(Path("run/report.html"))
    assert page.locator("figure").count() == 3
    assert page.locator("img").count() == 0
    assert NAME in page.inner_text("main")
    assert "priority-min-max" in page.locator("figure").first.inner_html()
    top = page.evaluate(
        "Math.max(...document.querySelectorAll('.js-plotly-plot')[2].data.at(-1).y)"
    )
    assert top == pytest.approx(3)
