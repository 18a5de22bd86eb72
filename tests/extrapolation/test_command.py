# SPDX-License-Identifier: BSD-3-Clause
"""Real MPI programs are recorded and extrapolated, and bad input is refused."""

import shutil
from pathlib import Path

import pytest

from orrery import native
from orrery.commands import extrapolate
from orrery.errors import InputError
from orrery.workload import read_trace, skeleton
from support import ROOT, execute, orrery, refusal, simulate, sites

GIVEN = ("given4", "given6", "given8")


def record(name, sizes):
    if not (native.LIBRARY_DIR / "liborrery-record.so").exists():
        pytest.skip("Orrery was built without the recorder")
    shutil.copy(ROOT / f"traces/{name}.c", ".")
    flags = execute("pkg-config", "--cflags", "--libs", "mpi-c").stdout.split()
    execute("cc", "-g", "-O2", f"{name}.c", "-o", name, *flags, "-lm")
    for size in sizes:
        orrery("record", "--out", f"given{size}", "--", "mpirun", "-n", size, f"./{name}")
    return [f"given{size}" for size in sizes]


def sent(name):
    return [int(words[6]) for _, words in read_trace(name).operations() if words[0] == "send"]


def test_a_real_stencil_gets_the_messages_bytes_and_lines_of_its_recording():
    *given, true = record("cube", (4, 8, 12, 18))
    printed = orrery("extrapolate", *given, "--ranks", 18, "--out", "grown").stdout
    assert "The grids are 2x2x1, 2x2x2, 3x2x2, and the new one is 3x3x2." in printed
    assert len(sent("grown")) == len(sent(true))
    assert sum(sent("grown")) == pytest.approx(sum(sent(true)), rel=0.01)
    assert {*sites(read_trace("grown").contexts)} == {*sites(read_trace(true).contexts)}
    metrics = simulate("replay", trace="grown", network_model="flow").metrics
    assert metrics["messages"] - metrics["mpi_collective_messages"] == len(sent(true))


def test_a_master_with_workers_is_refused_by_its_lines():
    message = refusal("extrapolate", *record("farm", (2, 3, 4)), "--ranks", 16, "--out", "grown")
    lines = Path("farm.c").read_text().split("\n")
    line = 1 + next(n for n, text in enumerate(lines) if "MPI_Probe" in text)
    assert f"MPI_Probe at farm.c:{line}: its partners" in message
    assert not Path("grown").exists()


def refused(*arguments):
    with pytest.raises(InputError) as error:
        extrapolate.main(["--ranks", "16", "--out", "grown", *map(str, arguments)])
    return str(error.value)


@pytest.fixture
def given():
    def all_pairs(world):
        with world.repeat(3):
            for step in range(1, world.size):
                world.sendrecv(
                    (world.rank + step) % world.size, 8, (world.rank - step) % world.size
                )

    for size in (4, 6, 8):
        skeleton(all_pairs, size).save(f"given{size}")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (GIVEN[:2], "3 or more different sizes, each of 2 ranks or more; these have 4, 6 ranks"),
        ((*GIVEN, "given4"), "these have 4, 4, 6, 8 ranks"),
        ((*GIVEN, "nothing"), "nothing is no trace"),
        ((*GIVEN, "--ranks", 0), "--ranks is 0, but must be from 2"),
        ((*GIVEN, "--ranks", 50000), "calls, and the limit is 200,000,000"),
        ((*GIVEN, "--out", "given4"), "given4 is not empty"),
        ((*GIVEN, "--grid", "4by4"), "must be lengths such as 8x8x4"),
        (
            (*GIVEN, "--grid", "4x5"),
            "--grid 4x5 has 20 ranks, but --ranks is 16, and the given traces have 4, 6, 8",
        ),
        ((*GIVEN, "--grid", "4x4", "--grid", "2x8"), "two shapes for 16 ranks"),
        ((*GIVEN, "--grid", "4x4", "--grid", "8"), "the same number of axes"),
        ((*GIVEN, "--periodic", "no"), "--periodic would have no effect"),
    ],
)
def test_bad_options_are_refused(given, arguments, expected):
    assert expected in refused(*arguments)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("barrier 0 0 0 0 0\n", "given6 is cut short"),
        ("send 0 0 9 0 0 8\nend\n", "rank1.txt, line 1: 'send 0 0 9 0 0 8' is no valid operation"),
        ("repeat 99999999999\nbarrier 0 0 0 0 0\ndone\nend\n", "over 20,000,000 lines"),
        ("recv 0 0 -1 0 0\nend\n", "its source is a wildcard"),
    ],
)
def test_a_damaged_trace_is_refused(given, program, expected):
    Path("given6/rank1.txt").write_text(program)
    assert expected in refused(*GIVEN)
