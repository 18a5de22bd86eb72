# SPDX-License-Identifier: BSD-3-Clause
"""MPI programs written in Python. Each call's context is its own file, line and function."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orrery import native, params
from orrery.errors import InputError
from orrery.program.trace import Trace, require_room
from orrery.workload.skeleton_recorder import Recorder, text_of, with_place

#: As a source or a tag, it matches any.
ANY = -1

#: A size is a number of bytes, or text such as "4MB".
Size = float | str

#: A program is copied this often on its way to the engine.
_PROGRAM_COPIES = 6
_SAMPLED_RANKS = 2
#: A program can hold no larger count, size or time in nanoseconds.
_MOST = 2**50
_POINT_TO_POINT = ("send", "recv", "ssend", "probe")


@functools.cache
def quantity(name: str, text: str, unit: str) -> float:
    return float(params.value_of(params.param(name, unit, None, ""), text))


def bytes_of(size: Size) -> int:
    count = quantity("size", size, "B") if isinstance(size, str) else size
    if not 0 <= count <= _MOST:
        raise InputError(f"size is {size}, but must be from 0 to 2^50 bytes")
    return round(count) if isinstance(size, str) else int(count)


@functools.lru_cache(maxsize=1024)
def _relative(distance: int) -> str:
    return f"{{{distance:+}}}"


@functools.cache
def _mpi_name(operation: str, blocking: bool) -> str:
    return "MPI_" + (operation if blocking else "i" + operation).capitalize()


class Communicator:
    """One rank's handle on a group of ranks. Calls carry sizes, never data.

    A call that does not block returns a request. A collective blocks unless ``blocking`` is False.
    """

    def __init__(self, job: Recorder, number: int, members: Sequence[int], rank: int) -> None:
        self.rank = rank
        self.size = len(members)
        self._job = job
        self._number = number
        self._members = members
        self._splits = itertools.count()

    def compute(self, time: float | str) -> None:
        """Compute for ``time``, which is a number of seconds or text such as "20us"."""
        seconds = quantity("the compute time", time, "s") if isinstance(time, str) else time
        if not 0 <= seconds * 1e9 <= _MOST:
            raise InputError(f"the compute time is {time}, but must be from 0 to 2^50 ns (13 days)")
        self._job.write("compute", "compute", round(seconds * 1e9))

    def kernel(self, name: str, passes: float = 1, **settings: object) -> None:
        """Run a kernel of ``orrery.knl_node``, with any of its parameters, on a Machine's node."""
        self._run(name, {"kernel": name, "passes": passes, **settings})

    def gpu_kernel(self, flop: float, size: Size) -> None:
        """Run a kernel that reads and writes ``size`` in all, on this rank's GPU in a Machine."""
        self._run("GPU kernel", {"flop": flop, "bytes": bytes_of(size)})

    def gemm(self, m: int, n: int, k: int, data_type: str = "fp32", count: int = 1) -> None:
        """Multiply an m x k by a k x n matrix, ``count`` times in one kernel, on the rank's GPU."""
        shape = {"m": m, "n": n, "k": k, "count": count, "data_type": data_type}
        self._run("GEMM", {"shape": "gemm", **shape})

    def gpu_loop(self, name: str, kernel: Mapping[str, object]) -> None:
        """Run the ``kernel`` of a ``gpu_node.Loop`` on the rank's GPU. Results show its name."""
        self._run(name, dict(kernel))

    def profile(self, path: str | Path) -> None:
        """Run a reuse profile, as ``orrery profile`` stores it, on this rank's core of any node."""
        self._run(Path(path).stem, {"profile": Path(path).absolute()})

    def checkpoint(self, size: Size) -> None:
        """Write to a Machine's I/O nodes. Every rank of the job must call it."""
        self._job.trace.checkpoints = True
        self._job.write("checkpoint", "checkpoint", bytes_of(size))

    def on_file(
        self, operation: str, function: str, name: str, is_collective: bool, *numbers: int
    ) -> None:
        """This serves ``workload.File``. docs/formats.md has the operations and their numbers."""
        job = self._job
        if job.suffix:
            raise InputError(f"{function} cannot run on a stream")
        job.trace.files = True
        file = job.files.setdefault(name, len(job.files))
        job.write(operation, function, self._number if is_collective else -1, file, *numbers)

    def new_request(self) -> int:
        return next(self._job.requests)

    @contextlib.contextmanager
    def repeat(self, times: int) -> Iterator[None]:
        """The calls of the block are stored once and made that often, so long loops are free."""
        if not 1 <= times <= _MOST or times % 1:
            raise InputError(
                f"a block is to be repeated {times} times, but the count must be from 1 to 2^50, "
                "and a whole number"
            )
        times = int(times)
        self._job.lines.append((("repeat", times), ""))
        self._job.repeats.append(times)
        yield
        self._job.repeats.pop()
        self._job.lines.append((("done",), ""))

    def copy(self, size: Size, source: int | str, destination: int | str) -> None:
        """Copy between two GPUs of this rank's node, by their numbers, or one of them "host"."""
        if not all(end == "host" or isinstance(end, int) for end in (source, destination)):
            raise InputError(
                f"a copy joins {source!r} and {destination!r}, but each must be a GPU's "
                "number or 'host'"
            )
        ends = (-1 if end == "host" else int(end) for end in (source, destination))
        self._job.write("copy", "copy", *ends, bytes_of(size))

    @contextlib.contextmanager
    def stream(self, number: int, after: Iterable[int] = ()) -> Iterator[int]:
        """The calls of the block run in order on a stream, from 1, while the rank goes on.

        The block yields a request, which completes with its calls. They start after the blocks
        whose requests are in ``after``.
        """
        if self._job.suffix or number < 1:
            raise InputError(
                f"a block is on stream {number}, but streams count from 1 and do not nest"
            )
        request, waits = next(self._job.requests), " ".join(map(str, after))
        self._job.suffix = f" on {number} as {request}" + f" after {waits}" * bool(waits)
        yield request
        self._job.suffix = ""

    def send(self, to: int, size: Size, tag: int = 0) -> None:
        self._call("send", True, to, tag, bytes_of(size))

    def isend(self, to: int, size: Size, tag: int = 0) -> int:
        return self._call("send", False, to, tag, bytes_of(size))

    def ssend(self, to: int, size: Size, tag: int = 0) -> None:
        """Returns only once its receive is posted, whatever its size."""
        self._call("ssend", True, to, tag, bytes_of(size))

    def recv(self, source: int = ANY, tag: int = ANY) -> None:
        self._call("recv", True, source, tag)

    def irecv(self, source: int = ANY, tag: int = ANY) -> int:
        return self._call("recv", False, source, tag)

    def probe(self, source: int = ANY, tag: int = ANY) -> None:
        self._call("probe", True, source, tag)

    def sendrecv(self, to: int, size: Size, source: int = ANY, tag: int = 0) -> None:
        if self._job.suffix:
            raise InputError("sendrecv cannot run on a stream; put send and recv on two streams")
        request, peer = next(self._job.requests), self._peer("MPI_Sendrecv", to)
        origin = self._peer("MPI_Sendrecv", source, ANY)
        self._job.write("send", "MPI_Sendrecv", self._number, peer, request, tag, bytes_of(size))
        self._job.write("recv", "MPI_Sendrecv", self._number, origin, 0, tag)
        self._job.write("wait", "MPI_Sendrecv", request)

    def wait(self, request: int) -> None:
        self._job.write("wait", "MPI_Wait", request)

    def waitall(self, requests: Iterable[int]) -> None:
        self._job.write("wait", "MPI_Waitall", *requests)

    def waitany(self, requests: Iterable[int]) -> None:
        """The request that completes becomes null, so the same list can be given again."""
        self._job.write("waitany", "MPI_Waitany", *requests)

    def barrier(self, blocking: bool = True) -> int:
        return self._call("barrier", blocking, 0, 0)

    def bcast(self, size: Size, root: int = 0, blocking: bool = True) -> int:
        return self._call("bcast", blocking, root, bytes_of(size))

    def reduce(self, size: Size, root: int = 0, blocking: bool = True) -> int:
        return self._call("reduce", blocking, root, bytes_of(size))

    def allreduce(self, size: Size, blocking: bool = True) -> int:
        return self._call("allreduce", blocking, 0, bytes_of(size))

    def scan(self, size: Size, blocking: bool = True) -> int:
        return self._call("scan", blocking, 0, bytes_of(size))

    def reduce_scatter(self, block: Size, blocking: bool = True) -> int:
        return self._call("reduce_scatter", blocking, 0, bytes_of(block))

    def gather(self, block: Size | Sequence[Size], root: int = 0, blocking: bool = True) -> int:
        """Here and below, ``block`` is one rank's share, or a list with each rank's."""
        if not isinstance(block, Collection) or isinstance(block, str):
            return self._call("gather", blocking, root, bytes_of(block))
        return self._call("gatherv", blocking, root, self._sizes("gather", block)[self.rank])

    def scatter(self, block: Size | Sequence[Size], root: int = 0, blocking: bool = True) -> int:
        return self._in_blocks("scatter", blocking, root, block)

    def allgather(self, block: Size | Sequence[Size], blocking: bool = True) -> int:
        return self._in_blocks("allgather", blocking, 0, block)

    def alltoall(self, block: Size | Sequence[Size], blocking: bool = True) -> int:
        """Given a list, it skips the empty blocks."""
        request = self._in_blocks("alltoall", blocking, 0, block)
        if isinstance(block, Collection) and not isinstance(block, str):
            self._job.note_exchange(self._number, self.rank, list(map(bytes_of, block)))
        return request

    def neighbor_alltoall(
        self, blocks: Iterable[tuple[int, Size]], sources: Iterable[int], blocking: bool = True
    ) -> int:
        """Send each ``(rank, size)`` of ``blocks``, and receive once from each of ``sources``."""
        peer = functools.partial(self._peer, "MPI_Neighbor_alltoallv")
        pairs = [(peer(rank), bytes_of(size)) for rank, size in blocks]
        numbers = (len(pairs), *itertools.chain(*pairs), *map(peer, sources))
        return self._call("neighbor_alltoallv", blocking, 0, *numbers)

    def split(self, colour: Callable[[int], Hashable]) -> "Communicator":
        """The ranks whose ``colour(rank)`` is this one's. Every rank passes the same function."""
        self._job.write("allgather", "MPI_Comm_split", self._number, 0, 0, 8)
        return self._divide(colour)

    def dup(self) -> "Communicator":
        self._job.write("allreduce", "MPI_Comm_dup", self._number, 0, 0, 8)
        return self._divide(lambda _rank: 0)

    def _run(self, function: str, given: dict[str, object]) -> None:
        kernel, known = native.as_text(given), self._job.trace.kernels
        if kernel not in known:
            known.append(kernel)
        self._job.write("kernel", function, known.index(kernel))

    def _divide(self, colour: Callable[[int], Hashable]) -> "Communicator":
        known = self._job.trace.communicators
        places = self._job.splits.setdefault((self._number, next(self._splits)), {})
        if not places:
            numbers: dict[Hashable, int] = {}
            for rank, member in enumerate(self._members):
                number = numbers.setdefault(colour(rank), len(known) + 1)
                if number > len(known):
                    known.append([])
                places[rank] = (number, len(known[number - 1]))
                known[number - 1].append(member)
        number, rank = places[self.rank]
        return Communicator(self._job, number, known[number - 1], rank)

    def _in_blocks(self, name: str, blocking: bool, root: int, block: Size | Sequence[Size]) -> int:
        if not isinstance(block, Collection) or isinstance(block, str):
            return self._call(name, blocking, root, bytes_of(block))
        return self._call(name + "v", blocking, root, *self._sizes(name, block))

    def _sizes(self, name: str, blocks: Collection[Size]) -> list[int]:
        if len(blocks) != self.size:
            raise InputError(
                f"{name} has a list of length {len(blocks)}, but needs a size for each of its "
                f"{self.size} ranks"
            )
        return list(map(bytes_of, blocks))

    def _member(self, function: str, rank: int, lowest: int = 0) -> int:
        if not lowest <= rank < self.size or rank % 1:
            raise InputError(
                f"{function} names rank {rank}, but the ranks are 0 to {self.size - 1}"
            )
        return int(rank)

    def _peer(self, function: str, rank: int, lowest: int = 0) -> int | str:
        """A peer counts from this rank, so that ranks with like neighbours share their program."""
        rank = self._member(function, rank, lowest)
        return _relative(rank - self.rank) if self._number == 0 and rank >= 0 else rank

    def _call(self, operation: str, blocking: bool, peer: int, *rest: int | str) -> int:
        if self._job.suffix and not blocking:
            raise InputError(
                f"{operation} on a stream must be the blocking form; the block has the request"
            )
        request = 0 if blocking else next(self._job.requests)
        function = _mpi_name(operation, blocking)
        if operation in _POINT_TO_POINT:
            named = self._peer(function, peer, ANY if operation in ("recv", "probe") else 0)
        else:
            named = self._member(function, peer)
        self._job.write(operation, function, self._number, named, request, *rest)
        return request


def skeleton(main: Callable[..., None], ranks: int, **arguments: Any) -> Trace:
    """Return the job in which each rank calls ``main(world, **arguments)``."""
    require_room(main.__name__, ranks)
    job = Recorder(Trace(main.__name__, ranks), skeleton.__code__)
    texts: dict[str, str] = {}
    text = text_of(job.lines)
    for rank in range(ranks):
        lines_before, job.lines, job.requests = job.lines, [], itertools.count(1)
        try:
            main(Communicator(job, 0, range(ranks), rank), **arguments)
        except InputError as error:
            raise with_place(error) from None
        if job.lines != lines_before:
            text = text_of(job.lines)
        job.trace.programs.append(texts.setdefault(text, text))
        if rank == _SAMPLED_RANKS:
            # The shortest program stands for all, since a root's may be long. Even one that ranks
            # share is copied for each of them as the job is launched.
            copies = _PROGRAM_COPIES if len(texts) > _SAMPLED_RANKS else 1
            require_room(main.__name__, ranks, copies * min(map(len, texts)))
    job.exchanges.add_received_blocks(job.trace.programs)
    return job.trace
