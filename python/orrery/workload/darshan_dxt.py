# SPDX-License-Identifier: BSD-3-Clause
"""Writes the DXT records of a Darshan log as a trace. ``sources`` runs this in a child process.

It prints a JSON object, whose member ``refusal`` says why a log gave no trace.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import darshan

from orrery.errors import InputError
from orrery.io_scheduler.darshan_logs import exit_on_damage
from orrery.program.trace import NO_PARENT, Context, Trace, require_room

#: Up to this many files, a calling context has the name of its file.
_MOST_NAMED = 64
_ALL_TARGETS = 2**20
_LOCAL_KINDS = ("rootfs", "tmpfs", "ramfs", "devtmpfs", "overlay", "ext3", "ext4", "xfs", "btrfs")
#: The rank is in a call of MPI-IO, whose data other segments move.
_WAIT = "wait"


class Segment(NamedTuple):
    start_s: float
    end_s: float
    operation: str
    file: int
    offset: int
    length: int


Segments = dict[int, list[Segment]]


def _read(report: Any, module: str) -> Segments:
    """Each rank's reads and writes in one module."""
    segments: Segments = defaultdict(list)
    if module not in report.modules:
        return segments
    if report.modules[module]["partial_flag"]:
        raise InputError(
            f"its {module} records are incomplete, since Darshan ran out of memory for them; "
            "record again with a larger DARSHAN_MODMEM"
        )
    report.mod_read_all_dxt_records(module, dtype="dict")
    for record in report.records[module]:
        for operation in ("write", "read"):
            segments[record["rank"]] += [
                Segment(
                    s["start_time"],
                    s["end_time"],
                    operation,
                    record["id"],
                    s["offset"],
                    s["length"],
                )
                for s in record[f"{operation}_segments"]
            ]
    return segments


def _local_files(report: Any, files: set[int]) -> set[int]:
    """Return the files that lie on a node's own file systems, unless all of them do."""
    mounts = sorted(report.mounts, key=lambda mount: -len(mount[0]))

    def kind(file: int) -> str:
        name = str(report.name_records.get(file, ""))
        return next((own for path, own in mounts if Path(name).is_relative_to(path)), "")

    local = {file for file in files if kind(file) in _LOCAL_KINDS}
    return set() if local == files else local


def _segments(report: Any) -> tuple[Segments, dict[str, int]]:
    """Each rank's segments in order of time, and what the trace will lack.

    POSIX's records are those that reached the file system, after MPI-IO had gathered them. MPI-IO's
    are replayed only for files that have no others, and otherwise mark time that is no compute.
    """
    posix, mpi_io = _read(report, "DXT_POSIX"), _read(report, "DXT_MPIIO")
    of_posix = {one.file for own in posix.values() for one in own}
    files = of_posix | {one.file for own in mpi_io.values() for one in own}
    if not files:
        raise InputError("it has no DXT records; record the job with DXT_ENABLE_IO_TRACE=1")
    local = _local_files(report, files)
    segments: Segments = {}
    omitted: Counter[str] = Counter()
    for rank in posix.keys() | mpi_io.keys():
        calls = [
            one._replace(operation=_WAIT) if one.file in of_posix else one for one in mpi_io[rank]
        ]
        own = segments[rank] = sorted(one for one in posix[rank] + calls if one.file not in local)
        on_local_files = len(posix[rank]) + len(calls) - len(own)
        omitted["calls on local files, which count as compute"] += on_local_files
        omitted["the exchanges and waits within MPI-IO calls"] += sum(
            one.operation == _WAIT for one in own
        )
    opened = {(rank, one.file) for rank, own in posix.items() for one in own}
    opens = _total(report, "POSIX", "OPENS")
    omitted["further opens, which count as compute"] = opens - len(opened)
    omitted["reads and writes through STDIO, which count as compute"] = _total(
        report, "STDIO", "READS", "WRITES"
    )
    return segments, dict(+omitted)


def _total(report: Any, module: str, *counters: str) -> int:
    if module not in report.modules:
        return 0
    report.mod_read_all_records(module, dtype="dict")
    return sum(
        int(record["counters"][f"{module}_{name}"])
        for record in report.records[module]
        for name in counters
    )


def _stripings(report: Any) -> dict[int, list[tuple[int, int, int]]]:
    """Each file on Lustre has components, each with its first byte, stripe count and size."""
    if "LUSTRE" not in report.modules:
        return {}
    report.mod_read_all_lustre_records(dtype="dict")
    found: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    for record in report.records["LUSTRE"]:
        for component in record["components"]:
            start, count, size = (
                int(component["counters"][f"LUSTRE_COMP_{name}"])
                for name in ("EXT_START", "STRIPE_COUNT", "STRIPE_SIZE")
            )
            found[record["id"]].append((start, _ALL_TARGETS if count < 0 else count, max(size, 0)))
    return found


class _Writer:
    """A file is opened at a rank's first access, and closed after its last. The rank that comes
    first creates it, if that access is a write.
    """

    def __init__(
        self, report: Any, segments: Mapping[int, Sequence[Segment]], trace: Trace
    ) -> None:
        self._trace, self._names = trace, report.name_records
        self._components = _stripings(report)
        self._sizes: dict[int, int] = defaultdict(int)
        self._runtime_s = float(report.metadata["job"]["run_time"])
        self._firsts: dict[int, tuple[int, Segment]] = {}
        for segment, rank in sorted((one, rank) for rank, own in segments.items() for one in own):
            if segment.operation != _WAIT:
                self._firsts.setdefault(segment.file, (rank, segment))
                end = segment.offset + segment.length
                self._sizes[segment.file] = max(self._sizes[segment.file], end)
        self._numbers = {file: number for number, file in enumerate(self._firsts)}
        self._contexts: dict[str, int] = {}

    def _striping(self, file: int) -> tuple[int, ...]:
        """A file takes the striping of the component that holds its end."""
        reached = (one for one in self._components.get(file, ()) if one[0] <= self._sizes[file])
        return max(reached, default=())[1:]

    def _context(self, operation: str, file: int | None = None) -> int:
        is_named = file is not None and len(self._numbers) <= _MOST_NAMED
        name = f"{operation} of {self._names.get(file, file)}" if is_named else operation
        if name not in self._contexts:
            self._contexts[name] = len(self._contexts)
            self._trace.contexts.append(Context(NO_PARENT, name, "", 0))
        return self._contexts[name]

    def _line(self, operation: str, file: int, *numbers: int) -> str:
        head = (operation, self._context(operation, file), -1, self._numbers[file])
        return " ".join(map(str, (*head, *numbers)))

    def _compute(self, seconds: float) -> list[str]:
        nanoseconds = round(seconds * 1e9)
        return [f"compute {self._context('compute')} {nanoseconds}"] * (nanoseconds > 0)

    def lines(self, rank: int, segments: Sequence[Segment]) -> Iterator[str]:
        lasts = {one.file: place for place, one in enumerate(segments) if one.operation != _WAIT}
        ends: dict[int, int] = {}
        now = 0.0
        for place, (start_s, end_s, operation, file, offset, length) in enumerate(segments):
            yield from self._compute(start_s - now)
            now = max(now, end_s)
            if operation == _WAIT:
                continue
            if file not in ends:
                creates = operation == "write" and self._firsts[file][0] == rank
                yield self._line("create" if creates else "open", file, *self._striping(file))
            # Older logs have no offsets for MPI-IO, so such an access follows the one before.
            first = offset if offset >= 0 else ends.get(file, 0)
            ends[file] = first + length
            yield self._line(operation, file, 0, length, first)
            if lasts[file] == place:
                yield self._line("close", file)
        yield from self._compute(self._runtime_s - now)
        yield "end\n"


def convert(path: str) -> Trace:
    with darshan.DarshanReport(path, read_all=False) as report:
        ranks = int(report.metadata["job"]["nprocs"])
        require_room("the log", ranks)
        segments, omitted = _segments(report)
        trace = Trace("", ranks, omitted=omitted, files=True)
        writer = _Writer(report, segments, trace)
        trace.programs = [
            "\n".join(writer.lines(rank, segments.get(rank, []))) for rank in range(ranks)
        ]
    return trace


def main(path: str, folder: str) -> None:
    try:
        with exit_on_damage():
            trace = convert(path)
        trace.save(Path(folder))
    except InputError as error:
        print(json.dumps({"refusal": str(error)}))
    else:
        print("{}")


if __name__ == "__main__":
    main(*sys.argv[1:])
