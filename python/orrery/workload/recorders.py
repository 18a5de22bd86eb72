# SPDX-License-Identifier: BSD-3-Clause
"""Which of the recorders suits a program. Each is built for one MPI library."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from orrery import native
from orrery.errors import InputError

#: It matches the C libraries of Open MPI, of MPICH, and of those derived from them such as Cray's.
_MPI_LIBRARY = re.compile(r"^\s*(libmpi(?:ch\w*|_(?:cray|gnu|intel|ibm)\w*)?\.so\S*) =>", re.M)
_NOT_THE_C_LIBRARY = re.compile(r"cxx|fort|f90|mpifh|usempi")


def _libraries_of(program: str | Path) -> str:
    return os.fsdecode(subprocess.run(["ldd", program], capture_output=True, check=False).stdout)


def mpi_library_of(program: str | Path) -> str | None:
    """The name of the shared MPI library that a file is linked to, such as libmpi.so.40."""
    names = _MPI_LIBRARY.findall(_libraries_of(program))
    return next((name for name in names if not _NOT_THE_C_LIBRARY.search(name)), None)


def recorders() -> dict[str, Path]:
    """The recorders by their MPI library, with the default one first."""
    paths = sorted(native.LIBRARY_DIR.glob("liborrery-record*.so"))
    found: dict[str, Path] = {}
    for path in paths:
        found.setdefault(mpi_library_of(path) or path.name, path)
    return found


def _programs_in(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each word that names a program with that program's path, from the last word on."""
    for word in reversed(command):
        # A launcher also takes the bare name of a program in the current folder.
        if program := shutil.which(word) or shutil.which(word, path=os.curdir):
            yield word, program


def _is_static(program: str) -> bool:
    """Scripts have no shared libraries either, so the file must be in the ELF format."""
    with contextlib.suppress(OSError), Path(program).open("rb") as file:
        return file.read(4) == b"\x7fELF" and "=>" not in _libraries_of(program)
    return False


def why_unrecorded(command: Sequence[str]) -> str:
    """Return the likely reason that a command which ended well left no trace."""
    for word, program in _programs_in(command):
        if mpi_library_of(program):
            return (
                f"{word} never called MPI_Init under the recorder. It may have ended early, have "
                "used only MPI sessions, or have run on hosts that did not get LD_PRELOAD, "
                "LD_LIBRARY_PATH and ORRERY_RECORD_DIR"
            )
        if _is_static(program):
            return f"{word} is linked statically; link it to a shared MPI library"
    return (
        "no process called MPI_Init in a shared MPI library; give a command that starts an MPI "
        "program, as in: orrery record -- mpirun -n 8 ./app"
    )


def choose_recorder(command: Sequence[str], library: str | None) -> Path:
    """The recorder for ``library``, or else for the last MPI program that the command names.

    The default one takes a command that names none, as when a script starts the program.
    """
    if lacks := (native.LIBRARY_DIR / "recorder-lacks").read_text().strip():
        raise InputError(f"this Orrery was built without {lacks}; install that and build again")
    built = recorders()
    if library and library not in built:
        raise InputError(f"--mpi is '{library}', but must be {' or '.join(built)}")
    for word, program in _programs_in(command):
        if used := mpi_library_of(program):
            if used not in built or library not in (None, used):
                raise mismatch(word, used, built[library] if library else None)
            return built[used]
    return built[library or next(iter(built))]


def mismatch(program: str, used: str, tried: Path | None) -> InputError:
    built = recorders()
    own = " and ".join(name for name, path in built.items() if tried in (None, path))
    remedy = (
        f"record it with --mpi {used}"
        if used in built
        else "build Orrery with that library's flags in MPI_CFLAGS and MPI_LIBS"
    )
    return InputError(
        f"{program} uses the MPI library {used}, but the recorder is for {own}; {remedy}"
    )
