# SPDX-License-Identifier: BSD-3-Clause
"""Users' scripts, however they are started."""

import os
import sys
from pathlib import Path

import pytest

from orrery import Run
from orrery.launch import find_config
from support import BUILD, execute, orrery, refusal

QUICK = ["--shape=1,2,1,3", "--cycles=200", "--out=run"]
FORGETFUL = """
from orrery import System, dragonfly
def main():
    dragonfly.Network(System(), shape="1,2,1,3")
main()
"""
WITH_ORRERY = {**os.environ, "PYTHONPATH": str(BUILD / "lib/orrery/python")}
ASCII = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def test_a_system_that_is_never_run_is_refused(engine):
    Path("study.py").write_text(FORGETFUL)
    assert "end it with system.run()" in refusal("run", "study.py", engine)


def test_a_trial_run_does_not_count_as_the_scripts_own():
    Path("study.py").write_text(
        "from orrery import System, io_scheduler\n"
        "jobs = [io_scheduler.Job('a', 90, 30e9, 300, instances=3)]\n"
        "io_scheduler.Centre(System()).add_jobs(jobs)\n"
    )
    assert "end it with system.run()" in refusal("run", "study.py", "--engine=builtin")


def test_plain_python_says_so_too_but_not_after_another_error():
    Path("study.py").write_text(FORGETFUL)
    assert "system.run()" in execute(sys.executable, "study.py", status=2, env=WITH_ORRERY).stderr
    Path("study.py").write_text(FORGETFUL + "1 / 0")
    failed = execute(sys.executable, "study.py", status=1, env=WITH_ORRERY)
    assert "system.run()" not in failed.stderr


def test_a_script_without_a_system_does_not_end_in_silence():
    Path("study.py").write_text("import orrery")
    assert "ran no system" in orrery("run", "study.py", "--engine=builtin").stdout


def test_accented_names_work_under_an_ascii_locale(engine):
    Path("équipes.csv").write_text(
        "name,processors,compute,volume\nMétéo,64,10s,1GB\n", encoding="utf-8"
    )
    command = ["run", "periodic_io", "--apps=équipes.csv", "--out=résultat", engine]
    assert "résultat" in orrery(*command, env=ASCII).stdout
    assert "Météo" in orrery("export", "résultat", "io_jobs", env=ASCII).stdout
    narrow = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert r"M\xe9t\xe9o" in orrery("export", "résultat", "io_jobs", env=narrow).stdout


def test_plain_sst_takes_an_accented_name_under_an_ascii_locale(sst):
    command = [sst, find_config("dragonfly"), "--", *QUICK, "--out=résultat"]
    execute(*command, env={**os.environ, "LC_ALL": "C"})
    assert Run("résultat").metrics["routers"] == 6


@pytest.mark.parametrize("option", ["--seed=99999999999999999999", "--sst-threads=" + "9" * 30])
def test_a_number_beyond_64_bits_is_refused(option):
    assert "too large" in refusal("run", "dragonfly", option)


def test_the_timebase_of_sst_is_honoured(sst):
    command = [sst, "--timebase=100fs", find_config("dragonfly"), "--", *QUICK]
    conflict = execute(*command, "--timebase=1ns", status=2)
    assert "--timebase is 1ns, but SST's own timebase is set to 100fs" in conflict.stderr
    execute(*command)
    assert Run("run").parameters["timebase"] == "100fs"
    orrery("run", "dragonfly", *QUICK, "--timebase=100fs", "--engine=builtin", "--out=builtin")
    assert Run("run").metrics == Run("builtin").metrics


def test_parallel_load_is_refused_before_any_folder_is_made(sst):
    command = ["mpirun", "-np", 2, sst, "--parallel-load=SINGLE", find_config("dragonfly")]
    assert "leave that option out" in execute(*command, status=2).stderr
    assert not Path("orrery-runs").exists()


def test_ranks_that_do_not_find_each_other_are_refused(sst, monkeypatch):
    """Under another MPI's launcher, as without MPI, each sst takes itself for the only rank."""
    launcher = Path("mpirun")
    launcher.write_text('#!/bin/sh\nshift 2\nexec "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    assert "each sst runs alone" in refusal("run", "dragonfly", *QUICK, "--sst-ranks=2")
    assert not Path("run").exists()
