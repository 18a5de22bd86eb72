# SPDX-License-Identifier: BSD-3-Clause
"""What the first release stored opens whole. The files in tests/released/ are never made again."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from orrery import Run
from orrery.runs import records
from orrery.workload import read_trace
from support import ROOT, orrery, simulate, sites


@pytest.fixture(autouse=True)
def _released_files(_work_in_scratch_folder):
    shutil.copytree(ROOT / "tests/released", ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (Path(), *Path().iterdir()):
        folder.chmod(0o700)


def rows(path):
    with open(path) as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("folder", "shown"), [("run", "MPI_Send at pair.c:12"), ("io-run", "SysEfficiency")]
)
def test_a_run_directory(folder, shown):
    run = Run(folder)
    assert run.metrics == json.loads(Path(folder, "results.json").read_text())["metrics"]
    assert run.tables == json.loads(Path(folder, "tables.json").read_text())["tables"]
    orrery("report", folder)
    report = Path(folder, "report.html").read_text()
    assert all(text in report for text in (shown, *run.metrics))


def test_a_run_directory_that_lacks_a_column_gets_one_message():
    tables = Path("run/tables.json")
    tables.write_text(tables.read_text().replace('"compute_s"', '"computed"'))
    (line,) = orrery("report", "run", status=1).stderr.splitlines()
    assert "cannot make the report of run" in line


def test_a_monitor_log():
    done = orrery("paths", "run", "--csv=now.csv", "--perfetto=paths.json")
    assert "6 complete" in done.stdout
    assert not done.stderr
    then = rows("hops.csv")
    assert len(then) == Run("run").metrics["records_logged"]
    assert [{column: row[column] for column in then[0]} for row in rows("now.csv")] == then


def test_a_trace():
    trace = read_trace("trace")
    assert (trace.ranks, trace.communicators, trace.cut_short) == (2, [[0, 1]], [])
    assert "MPI_Send at pair.c:12 in main" in sites(trace.contexts)
    run = simulate("replay", trace="trace")
    for now, then in zip(*(records(r.tables["mpi_ranks"]) for r in (run, Run("run"))), strict=True):
        for column in ("compute_s", "messages", "bytes", "finished", "last_line"):
            assert now[column] == then[column]


def test_a_schedule():
    orrery("schedule", "io-run", "--out=now")
    for file in Path("schedule").iterdir():
        assert Path("now", file.name).read_text() == file.read_text()
