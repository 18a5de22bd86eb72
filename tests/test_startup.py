# SPDX-License-Identifier: BSD-3-Clause
"""What a command imports, and which processes it starts. benchmarks/bench_startup.py times it."""

import concurrent.futures
import os
import shutil
import sys
from pathlib import Path

import pytest

from orrery import InputError, Run, gpu_node, machine, machine_file, native
from orrery.launch import find_config
from support import BUILD, execute, orrery

HEAVY = {"numpy", "scipy", "highspy", "plotly", "pandas", "darshan", "google"}
SMALL_COPY = ("gpu_copy", "--source=0", "--destination=1", "--size=4KiB")
#: Every Python that starts, also the one in `sst`, runs this first.
WATCHER = """
import os, sys

log = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
os.write(log, b"python started\\n")

def note(event, arguments):
    if event == "exec":
        os.write(log, f"file {{arguments[0].co_filename}}\\n".encode())
    elif event == "subprocess.Popen":
        program, word = map(str, arguments[1][:2])
        os.write(log, f"process {{os.path.basename(program)}} {{word}}\\n".encode())

sys.addaudithook(note)
"""


def watched(*arguments, **variables):
    """The Pythons that a command starts, its other processes, and the files of their modules."""
    Path("watcher").mkdir()
    log = Path("watcher/log").resolve()
    Path("watcher/sitecustomize.py").write_text(WATCHER.format(log=str(log)))
    orrery(*arguments, env={**os.environ, "PYTHONPATH": str(log.parent), **variables})
    events = [line.split(" ", 1) for line in log.read_text().splitlines()]
    return [[what for kind, what in events if kind == own] for own in ("python", "process", "file")]


def packages(files):
    return {Path(file).parent.name for file in files}


def test_help_starts_nothing_and_imports_no_builder():
    pythons, processes, files = watched("--help")
    assert (len(pythons), processes) == (1, [])
    ours = {Path(file).stem for file in files if "/python/orrery/" in file}
    assert ours == {"__init__", "cli", "errors", "lazy"}
    assert not HEAVY & packages(files)


@pytest.mark.parametrize("run", [SMALL_COPY, ("mpi_benchmark", "--machine=archer")])
def test_a_small_run_with_its_summary_and_report_starts_nothing_to_check_it(engine, run):
    pythons, processes, files = watched("run", *run, engine, "--out=out")
    under_sst = engine.endswith("sst")
    assert processes == ["sst -n" if under_sst else "orrery-engine run"]
    assert len(pythons) == 2 + under_sst
    assert Run("out").results["notes"]
    assert Path("out/report.html").is_file()
    unused = {"io_scheduler", "knl_memory", "llm", "resilience", "reuse", "tables", "graphs"}
    assert not (HEAVY | unused) & packages(files)


@pytest.mark.parametrize("has_report", [False, True])
def test_only_a_report_imports_heavy_packages(has_report):
    words = ["run", "dragonfly", "--shape=1,2,1,3", "--engine=builtin"]
    found = packages(watched(*words, *["--no-report"] * (not has_report))[2])
    assert bool(HEAVY & found) == ("report" in found) == has_report


def test_plugins_are_kept_out_of_pythons_process():
    harmless = str(BUILD / "lib/orrery/liborrery-models.so")
    processes = watched("run", *SMALL_COPY, "--engine=builtin", ORRERY_PLUGINS=harmless)[1]
    assert "orrery-engine check" in processes


def test_pythons_own_memory_does_not_count_against_a_limit(monkeypatch):
    monkeypatch.setenv("ORRERY_MEMORY", "60MB")
    ballast = b"x" * 60_000_000
    assert native.call_for_bytes("require_memory", {"bytes": len(ballast) / 2, "what": "it"}) == b""
    with pytest.raises(InputError, match="it would need about 60 MB"):
        native.call_for_bytes("require_memory", {"bytes": len(ballast), "what": "it"})


def test_our_models_are_not_forced_on_another_installation_under_sst(sst, monkeypatch):
    shutil.copytree(BUILD / "lib/orrery", "other")
    monkeypatch.setenv("PYTHONPATH", str(Path("other/python").resolve()))
    script = find_config(SMALL_COPY[0]).read_text() + "print(open('/proc/self/maps').read())"
    Path("maps.py").write_text(script)
    printed = execute(sst, "maps.py", "--", *SMALL_COPY[1:]).stdout
    assert "libpython" in printed or "sstsim" in printed
    assert "other/liborrery-models.so" not in printed


@pytest.mark.parametrize("shape", ["2,4,2,9", "2,4,2,é"])
def test_a_tool_answers_and_refuses_alike_in_this_process_and_in_its_own(shape):
    def outcome(is_long):
        try:
            return native.call("network.topology", {"shape": shape}, is_long=is_long)
        except InputError as error:
            return str(error)

    expected = outcome(True)
    assert isinstance(expected, str) == ("é" in shape)
    assert outcome(False) == expected


def test_threads_get_their_own_answers():
    def nodes(each):
        return sum(native.call("network.topology", {"shape": f"{each},2,1,3"})["nodes"])

    sizes = [1 + number % 7 for number in range(500)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(nodes, sizes)) == [6 * each for each in sizes]


def test_presets_that_are_read_on_demand_are_whole_mappings():
    assert list(machine.PRESETS) == machine_file.preset_names()
    of_gpus = [name for name, preset in machine.PRESETS.items() if preset.node_kind == "gpu"]
    assert list(gpu_node.MACHINES) == of_gpus
    assert len(gpu_node.MACHINES) == len(of_gpus) > 1
    assert "cori" not in gpu_node.MACHINES
    assert "absent" not in machine.PRESETS


@pytest.mark.parametrize("package", ["orrery", "orrery.batch", "orrery.gpu_node", "orrery.machine"])
def test_a_package_has_the_names_that_it_offers_on_demand(package):
    module = sys.modules[package]
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "absent")
