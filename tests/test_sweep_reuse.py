# SPDX-License-Identifier: BSD-3-Clause
"""A sweep reuses a run only while nothing that the run read has changed."""

import csv
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT, execute, orrery

STUDY = """
import os
from pathlib import Path
early = Path("early.txt").read_text()
import importlib.util, subprocess, sched, sizes
spec = importlib.util.spec_from_file_location("loaded", "loaded.py")
spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
try:
    from local_settings import EXTRA
except ImportError:
    EXTRA = 0
from orrery import Config, System, dragonfly
config = Config("")
config.add_argument("--table")
options = config.parse()
hosts = (
    sizes.HOSTS
    + int(early)
    + loaded.HOSTS + sched.HOSTS + EXTRA
    + os.path.getsize("sized.txt")
    + int(subprocess.check_output("cat piped.txt", shell=True))
    + int(Path(options.table).read_text())
    + len(list(Path("parts").glob("*.txt")))
    + Path("more.flag").exists()
    + int(os.environ.get("MORE_HOSTS", 0))
)
Path("scratch.txt").write_text("1")
system = System(options)
dragonfly.Network(system, shape=f"{hosts},{Path('scratch.txt').read_text()},1,2", cycles=20)
system.run()
"""
CHANGES = {
    "study/sizes.py": "HOSTS = 1 + 1",
    "early.txt": "1",
    "loaded.py": "HOSTS = 0 + 1",
    "study/sched.py": "HOSTS = 0 + 1",
    "study/local_settings.py": "EXTRA = 1",
    "sized.txt": "x",
    "piped.txt": "1",
    "n=640/table.txt": "1",
    "parts/one.txt": "",
    "more.flag": "",
    "study/main.py": STUDY.replace("sizes.HOSTS", "sizes.HOSTS + 1"),
}


def metric(name):
    with open("sweep/runs.csv") as file:
        return float(next(csv.DictReader(file))[name])


def test_whatever_a_config_reads_counts(engine):
    def sweep(**variables):
        """Whether it made the run, and the nodes of a router."""
        command = ["sweep", "study/main.py", "--table=n=640/table.txt", "--seeds=1", "--out=sweep"]
        printed = orrery(*command, engine, env={**os.environ, **variables}).stdout
        return "1 run made" in printed, metric("nodes") / 2

    for folder in ("study", "n=640", "parts"):
        Path(folder).mkdir()
    files = {"study/main.py": STUDY, "study/sizes.py": "HOSTS = 1"}
    files |= dict.fromkeys(["loaded.py", "study/sched.py"], "HOSTS = 0")
    files |= {"sized.txt": "", "piped.txt": "0"}
    for name, text in {**files, "early.txt": "0", "n=640/table.txt": "0"}.items():
        Path(name).write_text(text)
    assert sweep() == (True, 1)
    Path("study/unread.py").write_text("")
    Path("early.txt").touch()
    assert sweep(UNREAD="1") == (False, 1)
    for hosts, (name, text) in enumerate(CHANGES.items(), start=2):
        Path(name).write_text(text)
        assert sweep() == (True, hosts), name
    assert sweep(MORE_HOSTS="1") == (True, hosts + 1)
    assert sweep() == (False, hosts)


def test_a_default_file_that_the_config_wrote_counts():
    Path("study.py").write_text("""
from pathlib import Path
from orrery import Config, System, dragonfly
if not Path("shape.txt").exists():
    Path("shape.txt").write_text("1,1,1,2")
system = System(Config("").parse())
dragonfly.Network(system, shape=Path("shape.txt").read_text(), cycles=20)
system.run()
""")
    command = ["sweep", "study.py", "--seeds=1", "--out=sweep"]
    orrery(*command)
    Path("shape.txt").write_text("3,1,1,2")
    orrery(*command)
    assert metric("nodes") == 6


@pytest.mark.parametrize("named", ["trace", "trace/trace.json"])
def test_a_trace_that_only_the_engine_reads_counts(named):
    shutil.copytree(ROOT / "tests/released/trace", "trace", copy_function=shutil.copyfile)
    command = ["sweep", "replay", f"--trace={named}", "--seeds=1", "--out=sweep"]
    orrery(*command)
    assert "0 runs made" in orrery(*command).stdout
    program = Path("trace/rank0.txt")
    program.write_text("compute 1 1000000000\n" + program.read_text())
    orrery(*command)
    assert metric("runtime_s") > 1


def test_a_rebuild_counts():
    shutil.copytree(BUILD / "lib/orrery", "lib", ignore=shutil.ignore_patterns("liborrery_*"))
    main = "import sys; from orrery.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", main, "sweep", "dragonfly", "--shape=1,1,1,2", "--cycles=20"]

    def sweep():
        return execute(*command, "--seeds=1", env={**os.environ, "PYTHONPATH": "lib/python"}).stdout

    assert "1 run made" in sweep()
    assert "0 runs made" in sweep()
    with open("lib/liborrery-models.so", "ab") as library:
        library.write(b"\0")
    assert "1 run made" in sweep()
