# SPDX-License-Identifier: BSD-3-Clause
"""Which of the recorders suits a program. Each is built for one MPI library."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orrery import native
from orrery.errors import InputError

#: The C libraries of Open MPI, of MPICH, and of those derived from them such as Cray's.
_MPI_LIBRARY = re.compile(r"^\s*(libmpi(?:ch\w*|_(?:cray|gnu|intel|ibm)\w*)?\.so\S*) =>", re.M)
_NOT_THE_C_LIBRARY = re.compile(r"cxx|fort|f90|mpifh|usempi")


def mpi_library_of(program: str | Path) -> str | None:
    """The name of the shared MPI library that a file is linked to, such as libmpi.so.40."""
    listing = subprocess.run(["ldd", program], capture_output=True, check=False).stdout
    names = _MPI_LIBRARY.findall(os.fsdecode(listing))
    return next((name for name in names if not _NOT_THE_C_LIBRARY.search(name)), None)


def recorders() -> dict[str, Path]:
    """The recorders by their MPI library, with the default one first."""
    paths = sorted(native.LIBRARY_DIR.glob("liborrery-record*.so"))
    found: dict[str, Path] = {}
    for path in paths:
        found.setdefault(mpi_library_of(path) or path.name, path)
    return found


def choose_recorder(command: Sequence[str], library: str | None) -> Path:
    """The recorder for ``library``, or else for the last MPI program that the command names.

    The default one takes a command that names none, as when a script starts the program.
    """
    if lacks := (native.LIBRARY_DIR / "recorder-lacks").read_text().strip():
        raise InputError(f"this Orrery was built without {lacks}; install that and build again")
    built = recorders()
    if library and library not in built:
        raise InputError(f"--mpi is '{library}', but must be {' or '.join(built)}")
    for word in reversed(command):
        # A launcher also takes the bare name of a program in the current folder.
        program = shutil.which(word) or shutil.which(word, path=os.curdir)
        if program and (used := mpi_library_of(program)):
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
