# SPDX-License-Identifier: BSD-3-Clause
"""The recorder and the importer, where MPI and OTF2 allow odd things and where the disk fills."""

import os
import random
import resource
import shutil
from pathlib import Path

import pytest

from orrery import InputError, native
from orrery.workload import read_trace
from orrery.workload.otf2 import import_otf2
from support import ROOT, execute, orrery, simulate


def build(source, package, product):
    if not (native.LIBRARY_DIR / product).exists():
        pytest.skip(f"Orrery was built without {product}")
    flags = execute("pkg-config", "--cflags", "--libs", package).stdout.split()
    execute("cc", "-g", ROOT / "tests/workload" / source, "-o", "app", *flags)


@pytest.fixture
def app():
    build("mishaps.c", "mpi-c", "liborrery-record.so")
    return "mpirun -n 1 ./app"


@pytest.fixture
def archive():
    build("archive.c", "otf2 >= 3", "orrery-otf2")
    execute("./app")
    return Path("made/traces.otf2")


def operations(file):
    return [line.split() for line in Path(file).read_text().splitlines()]


def test_failed_calls_forks_and_later_jobs_leave_the_trace_right(app):
    orrery("record", "--out=trace", "--", "sh", "-c", f"{app} && mpirun -n 2 ./app abort; true")
    assert read_trace("trace").omitted == {
        "MPI_Bcast that failed": 1,
        "MPI_Send that failed": 1,
        "later MPI jobs of the command": 1,
    }
    assert sorted(os.listdir("trace")) == ["rank0.txt", "trace.json"]
    names = [name for name, *_ in operations("trace/rank0.txt") if name != "compute"]
    assert names == ["barrier", *3 * ["bsend", "wait"], *3 * ["recv"], "end"]


def test_a_command_that_leaves_no_trace_is_told_the_likely_reason(app):
    def reason(*command, status=2):
        return orrery("record", "--out=trace", "--", *command, status=status).stderr

    assert "sh ended with status 7, before any" in reason("sh", "-c", "exit 7", status=7)
    assert "give a command that starts an MPI program" in reason("true")
    assert "./app never called MPI_Init under the recorder" in reason("true", "./app")
    Path("static.c").write_text("int main(void) { return 0; }")
    execute("cc", "-static", "static.c", "-o", "static")
    assert "./static is linked statically" in reason("./static")


def test_a_program_that_aborts_keeps_what_it_did(app):
    orrery("record", "--out=trace", "--", *app.split(), "abort", status=4)
    assert operations("trace/rank0.txt")[-1][0] == "barrier"


def test_a_recording_on_a_full_disk_fails_and_says_so(app):
    # Only the recorder's files may fill, since MPI needs large ones of its own.
    fill = 'ln -s /dev/full "$ORRERY_RECORD_DIR/rank0.txt"'
    script = f'{fill} && {app}; rm "$ORRERY_RECORD_DIR/rank0.txt"'
    done = orrery("record", "--out=trace", "--", "sh", "-c", script, status=1)
    assert "cannot write the trace: No space left" in done.stderr
    assert read_trace("trace").cut_short == [0]


def test_otf2_events_mean_what_score_p_means_by_them(archive):
    trace = import_otf2(archive, Path("trace"))
    assert trace.omitted == {"MPI_Isendrecv": 5, "the uneven sizes of reduce_scatter": 4}
    for rank in range(5):
        lines = [(line[0], line[-1]) for line in operations(f"trace/rank{rank}.txt")]
        assert lines[:-1] == [
            ("compute", "200"),
            ("allreduce", "8"),
            ("scan", "8"),
            ("send", "100000"),
            ("recv", "0"),
            ("scan", "1000"),
            ("reduce_scatter", "2560"),
            ("compute", "300"),
        ]
    assert simulate("replay", trace="trace").metrics["mpi_ranks_unfinished"] == 0


def test_an_import_on_a_full_disk_leaves_nothing(archive):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    done = orrery("import-otf2", archive, "--out=trace", status=1, preexec_fn=limit, env=env)
    assert "is its disk full?" in done.stderr
    assert not Path("trace").exists()


def test_a_damaged_archive_is_imported_or_refused(archive):
    files = {
        path: path.read_bytes() for path in (Path("made/traces.def"), Path("made/traces/1.evt"))
    }
    outcomes = set()
    for seed in range(40 * int(os.environ.get("ORRERY_FUZZ", "1"))):
        draw = random.Random(seed)
        path = draw.choice(list(files))
        data = bytearray(files[path])
        data[draw.randrange(len(data))] = draw.choice([0, 1, 255, draw.randrange(256)])
        path.write_bytes(data)
        try:
            outcomes.add("cut" if import_otf2(archive, Path("trace")).cut_short else "whole")
            shutil.rmtree("trace")
        except InputError:
            outcomes.add("refused")
        path.write_bytes(files[path])
    assert outcomes == {"whole", "cut", "refused"}
