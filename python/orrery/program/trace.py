# SPDX-License-Identifier: BSD-3-Clause
"""The programs of a job's ranks, and the folder that stores them. See docs/workload.md."""

import json
import operator
import os
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orrery import native
from orrery.errors import InputError
from orrery.runs import read_versioned
from orrery.textfiles import write_whole

FORMAT = 3
INDEX_FILE = "trace.json"
NO_PARENT = -1
#: Messages suggest this preset for a trace with GPU work.
GPU_MACHINE = "dgx-a100"
FILE_WRITES = ("write", "write_ordered")
FILE_TRANSFERS = (*FILE_WRITES, "read", "read_ordered")
#: The third number of each of these is a file.
FILE_OPERATIONS = ("create", "open", "sync", "close", "remove", *FILE_TRANSFERS)
_RELATIVE = re.compile(r"\{([+-]\d+)\}")
_TAIL_BYTES = 4096
_MOST_RANKS = 10**8
#: A rank takes this much in the engine, besides its program and its messages.
RANK_BYTES = 3000
_NEVER_REFUSED_BYTES = 100e6
#: A recording whose ranks waited for a core for more of their time than this gets a warning.
_BUSY_SHARE = 0.1


class Context(NamedTuple):
    """A frame of a call stack. The innermost is the MPI function, which has no file."""

    parent: int
    function: str
    file: str
    line: int

    def label(self) -> str:
        return f"{self.function} ({self.file}:{self.line})" if self.file else self.function


class Recorded(NamedTuple):
    """How the real run went."""

    #: The wall time of the slowest rank, from MPI_Init to MPI_Finalize.
    runtime_s: float
    #: The share of the ranks' time in which they were ready to run, but had no core.
    core_wait_share: float


def require_room(name: str, ranks: int, program_bytes: int = 0) -> None:
    """Refuse a job that is too large, before anything is done for each of its ranks."""
    if not 0 < ranks <= _MOST_RANKS:
        raise InputError(f"{name}: ranks is {ranks}, but must be 1 or more, and at most 10^8")
    if (needed := ranks * (RANK_BYTES + program_bytes)) > _NEVER_REFUSED_BYTES:
        what = f"the job {name} of {ranks:,} ranks"
        native.call_for_bytes("require_memory", {"bytes": needed, "what": what})


@dataclass
class Trace:
    """A job: a skeleton's holds its ``programs``, and a stored one names its ``folder``."""

    name: str
    ranks: int
    contexts: list[Context] = field(default_factory=list)
    #: The ranks of communicators 1, 2 and so on.
    communicators: list[list[int]] = field(default_factory=list)
    #: What the program did that the trace lacks, and how often.
    omitted: dict[str, int] = field(default_factory=dict)
    #: In these, a number such as {+1} counts from the rank, so that ranks can share a text.
    programs: list[str] = field(default_factory=list)
    folder: Path | None = None
    #: The ranks whose file lacks its end.
    cut_short: list[int] = field(default_factory=list)
    #: What the operation ``kernel`` can run, each as its parameters.
    kernels: list[dict[str, str]] = field(default_factory=list)
    #: Whether the programs have the operation ``checkpoint``.
    checkpoints: bool = False
    #: Whether the programs open files.
    files: bool = False
    recorded: Recorded | None = None
    #: Whether each rank stands for a GPU, even if it runs no kernel.
    on_gpus: bool = False

    @property
    def uses_storage(self) -> bool:
        return self.checkpoints or self.files

    @property
    def has_knl_kernels(self) -> bool:
        return any("kernel" in kernel for kernel in self.kernels)

    @property
    def has_profiles(self) -> bool:
        return any("profile" in kernel for kernel in self.kernels)

    @property
    def has_gpu_work(self) -> bool:
        on_devices = any("profile" not in kernel for kernel in self.kernels)
        return self.on_gpus or (on_devices and not self.has_knl_kernels)

    def program(self, rank: int) -> str:
        """One of ``programs`` with plain numbers, as a file has it."""
        return _RELATIVE.sub(lambda found: str(rank + int(found[1])), self.programs[rank])

    def operations(self) -> Iterator[tuple[int, list[str]]]:
        """Each line of each program, as its rank and its words. A stored trace is streamed."""
        for rank in range(self.ranks):
            for line in self._lines(rank):
                if words := line.partition("#")[0].lower().split():
                    yield rank, words

    def checkpoint_count(self) -> int:
        """How many checkpoints each rank writes."""
        return self._count(lambda words: words[0] == "checkpoint")

    def collective_write_count(self) -> int:
        """How many writes all the ranks make together."""
        whole = {"0"} | {
            str(number)
            for number, ranks in enumerate(self.communicators, start=1)
            if len(ranks) == self.ranks
        }
        return self._count(
            lambda words: words[0] in FILE_WRITES and not whole.isdisjoint(words[2:3])
        )

    def _count(self, is_counted: Callable[[list[str]], bool]) -> int:
        count, repeats = 0, [1]
        for rank, words in self.operations():
            if rank > 0:
                break
            if words[0] == "repeat" and re.fullmatch(r"\d{1,19}", words[-1]):
                repeats.append(repeats[-1] * int(words[-1]))
            elif words[0] == "done" and len(repeats) > 1:
                repeats.pop()
            elif is_counted(words):
                count += repeats[-1]
        return count

    def _lines(self, rank: int) -> Iterator[str]:
        if self.folder is None:
            yield from self.program(rank).splitlines()
        elif (path := rank_file(self.folder, rank)).is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                yield from file

    def warnings(self) -> list[str]:
        lines = []
        if self.recorded and self.recorded.core_wait_share > _BUSY_SHARE:
            lines.append(
                f"The trace {self.name} was recorded on busy cores: in a run of "
                f"{self.recorded.runtime_s:.3g} s, its ranks spent "
                f"{self.recorded.core_wait_share:.0%} of the time waiting for a core. "
                "Those waits are left out of compute, but shared caches and threads may have "
                "slowed the rest. Record it with a free core for each rank."
            )
        if self.omitted:
            counts = ", ".join(f"{what} ({count:,})" for what, count in self.omitted.items())
            lines.append(f"Not modelled in {self.name}: {counts}.")
        if self.cut_short:
            shown = ", ".join(map(str, self.cut_short[:8])) + (
                ", ..." if self.cut_short[8:] else ""
            )
            lines.append(
                f"The trace {self.name} is cut short for {len(self.cut_short)} of {self.ranks} "
                f"ranks ({shown}). Only what is whole can be replayed, so the run time is too low."
            )
        return lines

    def summary(self, folder: Path) -> str:
        """What a command says when it has stored the trace."""
        machine = ["--machine", GPU_MACHINE] if self.has_gpu_work else []
        replay = shlex.join(["orrery", "run", "replay", "--trace", str(folder), *machine])
        took = f", which ran for {self.recorded.runtime_s:.3g} s" if self.recorded else ""
        ranks, them = ("1 rank", "it") if self.ranks == 1 else (f"{self.ranks} ranks", "them")
        lines = [f"Stored {ranks}{took}. Replay {them} with: {replay}"]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings()])

    def save(self, folder: str | Path) -> None:
        """Store it, so that a replay can stream it. A folder with another trace is refused."""
        folder = Path(folder)
        files = {rank_file(folder, rank): self.program(rank) for rank in range(len(self.programs))}
        files[folder / INDEX_FILE] = self._index()  # It comes last, since it marks the trace whole.
        if (folder / INDEX_FILE).exists():
            if all(path.is_file() and path.read_bytes() == files[path].encode() for path in files):
                return
            raise InputError(f"{folder} holds another trace; remove it, or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            write_whole(path, text)

    def index(self) -> dict[str, object]:
        """What ``orrery.batch`` must know besides the programs."""
        names = ("ranks", "kernels", "checkpoints", "communicators", "contexts")
        return {name: getattr(self, name) for name in (*names, *["files"] * self.files)}

    def _index(self) -> str:
        recorded = {"recorded": self.recorded._asdict()} if self.recorded else {}
        on_gpus = {"on_gpus": True} if self.on_gpus else {}
        stored = {"format": FORMAT, **recorded, **on_gpus, "omitted": self.omitted, **self.index()}
        return json.dumps(stored, indent=1) + "\n"


def rank_file(folder: Path, rank: int) -> Path:
    return folder / f"rank{rank}.txt"


def read_trace(path: str | Path) -> Trace:
    """A stored trace, by its folder or its index. The programs stay on disk."""
    folder = Path(path).resolve()
    folder = folder.parent if folder.name == INDEX_FILE else folder
    index = folder / INDEX_FILE
    if not index.is_file():
        raise InputError(
            f"{path} is no trace; give a folder with a {INDEX_FILE}, as orrery record writes, "
            "an OTF2 archive, a Darshan log, a .goal file, or the folder or "
            "prefix of Chakra's .et files"
        )
    stored = read_versioned(index, FORMAT)
    try:
        trace = Trace(
            folder.name,
            operator.index(stored["ranks"]),
            [Context(int(p), str(n), str(f), int(i)) for p, n, f, i in stored.get("contexts", [])],
            [[int(rank) for rank in members] for members in stored.get("communicators", [])],
            {what: int(count) for what, count in stored.get("omitted", {}).items()},
            folder=folder,
            kernels=[native.as_text(kernel) for kernel in stored.get("kernels", [])],
            checkpoints=bool(stored.get("checkpoints")),
            files=bool(stored.get("files")),
            on_gpus=bool(stored.get("on_gpus")),
        )
        if recorded := stored.get("recorded"):
            trace.recorded = Recorded(*(float(recorded[name]) for name in Recorded._fields))
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{index} is damaged: {error!r}") from None
    require_room(str(index), trace.ranks)
    if any(not NO_PARENT <= item.parent < place for place, item in enumerate(trace.contexts)):
        raise InputError(f"{index} is damaged: each context must come after its parent")
    trace.cut_short = [rank for rank in range(trace.ranks) if not is_whole(rank_file(folder, rank))]
    return trace


def is_whole(path: Path) -> bool:
    """Whether a rank's file has its end."""
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            return any(line.split(b"#")[0].strip().lower() == b"end" for line in file)
    except FileNotFoundError:
        return False
