# SPDX-License-Identifier: BSD-3-Clause
"""Makes a trace of what the recorder or the OTF2 importer wrote for each rank."""

import collections
import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from orrery.errors import InputError, OrreryError
from orrery.program.trace import FILE_OPERATIONS, NO_PARENT, Context, Recorded, Trace, rank_file
from orrery.runs import whole_folder
from orrery.workload.dry_run import prevent_deadlocks
from orrery.workload.skeleton_recorder import short_path

_WITHOUT_COMMUNICATOR = ("compute", "wait")
#: The recorder adds a byte to it for each MPI job that it leaves out.
_LATER_JOBS_FILE = "later-jobs"


@contextlib.contextmanager
def assembling(folder: Path, source_root: Path) -> Iterator[Path]:
    """Yield a place for the ranks' own files, which then become a trace in the new ``folder``.

    Source files within ``source_root`` get paths relative to it.
    """
    with whole_folder(folder) as staging:
        scratch = staging / "ranks"
        scratch.mkdir()
        yield scratch
        _assemble(scratch, staging, source_root)
        shutil.rmtree(scratch)


class _Numbering:
    """Gives the contexts, communicators and files of all ranks one set of numbers."""

    def __init__(self, source_root: Path) -> None:
        self.ranks = 0
        self.contexts: dict[Context, int] = {}
        self.communicators: dict[tuple[int, ...], int] = {}
        self.files: dict[str, int] = {}
        self.omitted: collections.Counter[str] = collections.Counter()
        #: Each rank's wall time, and its waits for a core, in nanoseconds.
        self.times: list[tuple[int, int]] = []
        self._source_root = source_root

    def read(self, definitions: Path) -> tuple[dict[str, int], dict[str, int], list[int]]:
        """Return the job's numbers for one rank's own contexts, communicators and files."""
        contexts = {str(NO_PARENT): NO_PARENT}
        communicators = {"-1": -1, "0": 0}
        files: list[int] = []
        *whole_lines, _ = definitions.read_text(encoding="utf-8", errors="replace").split("\n")
        for kind, *fields in (line.split("\t") for line in whole_lines):
            if kind == "ranks":
                self.ranks = self.ranks or int(fields[0])
            elif kind == "omitted":
                self.omitted[fields[0]] += int(fields[1])
            elif kind == "time":
                self.times.append((int(fields[0]), int(fields[1])))
            elif kind == "file":
                files.append(self.files.setdefault(fields[0], len(self.files)))
            elif kind == "communicator":
                key = tuple(map(int, fields))
                number = self.communicators.setdefault(key, len(self.communicators) + 1)
                communicators[str(len(communicators) - 1)] = number
            else:
                parent, function, file, line = fields
                file = file and short_path(os.path.normpath(file), self._source_root)
                context = Context(contexts[parent], function, file, int(line))
                number = self.contexts.setdefault(context, len(self.contexts))
                contexts[str(len(contexts) - 1)] = number
        return contexts, communicators, files


def _renumbered(
    line: str, contexts: dict[str, int], communicators: dict[str, int], files: list[int]
) -> str:
    name, *fields = line.split()
    if fields:
        fields[0] = str(contexts[fields[0]])
    if fields and name not in _WITHOUT_COMMUNICATOR:
        fields[1] = str(communicators[fields[1]])
    if name in FILE_OPERATIONS:
        fields[2] = str(files[int(fields[2])])
    return " ".join([name, *fields]) + "\n"


def _assemble(scratch: Path, folder: Path, source_root: Path) -> None:
    """Renumber the ranks' programs line by line, so that none is ever in memory."""
    numbering = _Numbering(source_root)
    for rank in sorted(int(path.stem.removeprefix("rank")) for path in scratch.glob("*.defs")):
        if 0 < numbering.ranks <= rank:  # This rank belongs to a later, larger job.
            break
        own = rank_file(scratch, rank)
        numbers = numbering.read(own.with_suffix(".defs"))
        own.touch()
        with own.open() as lines, rank_file(folder, rank).open("w") as program:
            whole = (line for line in lines if line.endswith("\n") and not line.startswith("#"))
            program.writelines(_renumbered(line, *numbers) for line in whole)
        own.unlink()
    if not numbering.ranks:
        raise OrreryError(f"the ranks could write nothing in {folder.parent}; is its disk full?")
    if (later := scratch / _LATER_JOBS_FILE).exists():
        numbering.omitted["later MPI jobs of the command"] = later.stat().st_size
    members = [list(key[1:]) for key in numbering.communicators]
    if strays := [rank for own in members for rank in own if not 0 <= rank < numbering.ranks]:
        raise InputError(
            f"the recording is damaged: a communicator has rank {strays[0]}, but the job's last "
            f"is {numbering.ranks - 1}"
        )
    omitted = dict(sorted(numbering.omitted.items()))
    trace = Trace(folder.name, numbering.ranks, list(numbering.contexts), members, omitted)
    trace.files = bool(numbering.files)
    if numbering.times:
        elapsed, waited = zip(*numbering.times, strict=True)
        trace.recorded = Recorded(max(elapsed) / 1e9, round(sum(waited) / sum(elapsed), 4))
    prevent_deadlocks(trace, folder)
    trace.save(folder)
