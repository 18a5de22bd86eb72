# SPDX-License-Identifier: BSD-3-Clause
"""Run directories are whole or absent, on either engine."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from orrery import InputError, Run
from support import ORRERY, orrery, refusal

QUICK = ["dragonfly", "--shape=2,4,2,9", "--cycles=200"]


def test_a_finished_run_is_never_replaced(engine):
    out = Path('mes résultats/a "b"')
    orrery("run", *QUICK, engine, "--out", out)
    before = (out / "results.json").read_bytes()
    assert json.loads(before)["engine"] == engine.split("=")[1]
    assert "already holds a finished run" in refusal(
        "run", *QUICK, engine, "--seed=2", "--out", out
    )
    assert (out / "results.json").read_bytes() == before


def test_runs_without_out_get_folders_of_their_own():
    for _ in range(2):
        orrery("run", *QUICK, "--engine=builtin", "--no-report")
    assert len(list(Path("orrery-runs").glob("dragonfly-*/results.json"))) == 2


def test_progress_shows_at_a_terminal_and_ctrl_c_leaves_no_results(engine):
    terminal, device = pty.openpty()
    command = [ORRERY, "run", "dragonfly", engine, "--shape=2,4,2,9", "--cycles=1e9", "--out=run"]
    command.append("--max-wall-time=1000h")
    # A test run in the background inherits an ignored SIGINT, which Orrery would leave ignored.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, stdout=device, stderr=device, start_new_session=True) as child:
        os.close(device)
        shown = b""
        while b" left" not in shown:
            shown += os.read(terminal, 1000)
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait() == 130
    with contextlib.suppress(OSError):  # A terminal that has no writer left fails to be read.
        while more := os.read(terminal, 1000):
            shown += more
    os.close(terminal)
    assert b"% simulated" in shown
    assert shown.rstrip().endswith(b"\norrery: interrupted; no results were written")
    assert b"EMERGENCY" not in shown
    assert not Path("run").exists()


def test_a_write_that_fails_leaves_no_results():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = orrery(
        "run", *QUICK, "--engine=builtin", "--out=run", status=1, preexec_fn=limit_file_size
    )
    assert "cannot write run/tables.json" in done.stderr
    assert not Path("run").exists()


def test_a_run_that_sst_stops_early_leaves_no_results(sst):
    script = Path("stopped.py")
    script.write_text(
        "import sst, orrery.dragonfly\n"
        "system = orrery.System()\n"
        "orrery.dragonfly.Network(system, shape='2,4,2,9')\n"
        "system.run('run')\n"
        "sst.setProgramOption('stop-at', '1us')\n"
    )
    assert "stopped before its end" in orrery("run", script, status=1).stderr
    assert not Path("run").exists()


def test_a_mistake_in_a_script_without_a_config_is_one_line(engine):
    Path("wrong.py").write_text("from orrery import System\nSystem().run()\n")
    assert refusal("run", "wrong.py", engine) == "orrery: the system has no components"


@pytest.mark.parametrize("option", ["dragonfly --packet-size", "skeleton --size"])
def test_a_size_that_may_be_in_bits_is_refused(option):
    assert "write B for bytes" in refusal("run", *option.split(), "64kb", "--engine=builtin")


def test_stored_runs_are_checked_when_opened():
    assert "no finished run" in refusal("report", "nowhere")
    for text, message in (('{"format": 2}', "upgrade"), ('{"form', "damaged"), ("[]", "no format")):
        Path("results.json").write_text(text)
        with pytest.raises(InputError, match=message):
            Run(".")


def test_export_prints_tables_as_csv():
    orrery("run", *QUICK, "--engine=builtin", "--no-report", "--out=run")
    assert "routers,36" in orrery("export", "run").stdout.splitlines()
    assert len(orrery("export", "run", "links").stdout.splitlines()) == 1 + 36 * 7
    assert "metrics, links" in refusal("export", "run", "lynx")


def test_unknown_names_list_the_known_ones():
    assert "sweep" in refusal("swep")
    assert "dragonfly" in refusal("run", "dragonfy")
    assert "--routing" in orrery("run", "dragonfly", "--help").stdout
    assert "--engine" in orrery("run", "--help").stdout
