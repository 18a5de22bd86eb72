# SPDX-License-Identifier: BSD-3-Clause
"""Record an unmodified MPI program as a trace.

    orrery record -- mpirun -n 8 ./app
    orrery run replay --trace TRACE

Compile the program with -g to get its source lines. To record on several hosts, give --out a
folder that they share.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from orrery.config import Parser
from orrery.errors import InputError, OrreryError
from orrery.processes import run_in_foreground
from orrery.program.trace import read_trace
from orrery.runs import fresh_folder
from orrery.workload.assemble import assembling
from orrery.workload.recorders import choose_recorder, mismatch, why_unrecorded

#: A rank that finds its program linked to another MPI library writes that one's path here.
_OTHER_MPI_FILE = "other-mpi"


def _environment(library: Path, scratch: Path) -> dict[str, str]:
    # The loader splits LD_PRELOAD at spaces, but not its search path.
    joined = {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
    ours = {name: ":".join(filter(None, [os.environ.get(name), v])) for name, v in joined.items()}
    return {**os.environ, **ours, "ORRERY_RECORD_DIR": str(scratch)}


def _record(command: Sequence[str], library: Path, scratch: Path) -> OrreryError | None:
    """Run the command under the recorder, and return how it failed, if it did."""
    failure = None
    try:
        run_in_foreground(command, env=_environment(library, scratch))
    except OrreryError as error:
        failure = error
    if not any(scratch.glob("rank*")):
        if (other := scratch / _OTHER_MPI_FILE).exists():
            path = os.fsdecode(other.read_bytes()).partition("\n")[0]
            raise mismatch("the program", Path(path).name, library)
        if failure:
            how = str(failure) or f"{command[0]} ended with status {failure.status}"
            raise OrreryError(
                f"nothing was recorded: {how}, before any process had called MPI_Init",
                failure.status,
            )
        raise InputError(f"nothing was recorded: {why_unrecorded(command)}")
    return failure


def main(arguments: Sequence[str]) -> None:
    parser = Parser(
        prog="orrery record", usage="%(prog)s [options] -- COMMAND...", description=__doc__
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="The trace goes into this new folder. Default: one in orrery-runs/.",
    )
    parser.add_argument(
        "--source-root",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="The trace names source files by their path within this folder. "
        "Default: the current folder.",
    )
    parser.add_argument(
        "--mpi",
        metavar="LIBRARY",
        help="The program uses this MPI library, such as libmpich.so.12; orrery doctor lists the "
        "choices. Give it if a script starts the program. Default: the library of the program in "
        "COMMAND, or else the first choice.",
    )
    parser.add_argument(
        "command", nargs="+", metavar="COMMAND", help="This command starts the MPI program."
    )
    options = parser.parse(arguments)
    library = choose_recorder(options.command, options.mpi)
    if not options.source_root.is_dir():
        raise InputError(f"--source-root is '{options.source_root}', but there is no such folder")
    if not shutil.which(options.command[0]):
        raise InputError(f"there is no program '{options.command[0]}' to run")
    out = options.out or fresh_folder("trace")

    try:
        with assembling(out, options.source_root.resolve()) as scratch:
            failure = _record(options.command, library, scratch)
    finally:
        if not options.out:
            with contextlib.suppress(OSError):
                out.rmdir()

    trace = read_trace(out)
    print(trace.summary(out), file=sys.stderr)
    if not any(context.file for context in trace.contexts):
        print("The trace has no source lines; compile with -g to get them.", file=sys.stderr)
    if failure:
        raise OrreryError("the program failed; what it did until then is kept", failure.status)
    if trace.cut_short:
        raise OrreryError(
            "the trace is not whole: its disk is full, or some ranks ended without MPI_Finalize or "
            "ran on hosts that did not record"
        )
