# SPDX-License-Identifier: BSD-3-Clause
"""The patterns of IOR, benchio and mdtest as a program, and their rates."""

from collections.abc import Mapping
from typing import Any

from orrery import params
from orrery.errors import InputError
from orrery.options import Options
from orrery.params import WORKLOADS, Declaration, param
from orrery.program.trace import Trace, require_room
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import readable
from orrery.units import readable_time
from orrery.workload.files import Archive, File
from orrery.workload.placement import require_ranks_per_node
from orrery.workload.skeleton import Communicator, skeleton

NAME = "io_benchmark"
#: A rank's program takes about this many bytes for each file.
_FILE_BYTES = 600

WORKLOADS[NAME] = Declaration(
    "It times how a job writes or reads files, from the first open to the last close.",
    lambda: [
        param("nodes", "integer", "4", "The job has this many nodes.", "1"),
        param("size", "B", "16MiB", "Each rank moves this much for each file.", "0B 1TiB"),
        param(
            "access",
            ("shared", "per-rank", "ftar"),
            "shared",
            "The ranks use one file collectively (shared), a file each (per-rank), or a file each "
            "within one archive (ftar).",
        ),
        param(
            "op",
            ("write", "read", "remove"),
            "write",
            "The files are created and written, opened and read, or created, written and removed.",
        ),
        param(
            "files",
            "integer",
            "1",
            "Each rank works on this many files, one after another.",
            "1 1e6",
        ),
        param(
            "block",
            "B",
            "1MiB",
            "The ranks' data interleaves in a shared file in blocks of this size.",
            "1B 1TiB",
        ),
    ],
    [
        ("time_s", "s", "The job takes this long."),
        ("bandwidth_gb_s", "GB/s", "All ranks together move their data at this rate."),
        ("files_per_s", "files/s", "All ranks together get through their files at this rate."),
    ],
)


def shared(world: Communicator, op: str, files: int, size: int, block: int) -> None:
    for number in range(files):
        with File(world, f"shared.{number}", "r" if op == "read" else "w") as file:
            move = file.read_all if op == "read" else file.write_all
            move(size, world.rank * block, block, world.size * block)
        if op == "remove":
            file.remove()


def per_rank(world: Communicator, op: str, files: int, size: int) -> None:
    for number in range(files):
        mode = "r" if op == "read" else "w"
        with File(world, f"rank{world.rank}.{number}", mode, alone=True) as file:
            file.read(size) if op == "read" else file.write(size)
        if op == "remove":
            file.remove()


def ftar(world: Communicator, op: str, files: int, size: int) -> None:
    with Archive(world, "all.tar", "r" if op == "read" else "w") as archive, world.repeat(files):
        archive.read(size) if op == "read" else archive.write(size)
    if op == "remove":
        archive.remove()


class IoBenchmark:
    """It takes its parameters from the options of a config."""

    def __init__(self, options: Options) -> None:
        self._values = params.read(
            NAME, {name: vars(options)[name] for name in params.declared(NAME)}
        )
        self.ranks: int = self._values["nodes"] * require_ranks_per_node(options.ranks_per_node)
        self._size, self._files = round(self._values["size"]), self._values["files"]
        require_room(
            NAME, self.ranks, self._files * _FILE_BYTES * (self._values["access"] != "ftar")
        )
        if self._values["access"] != "shared":
            options.refuse("--access shared", "block")
        block = round(self._values["block"])
        if "block" in options.given and block > self._size:
            raise InputError(
                f"block is {options.block}, but must be at most the size, {options.size}"
            )
        if self._values["access"] != "per-rank" and self.ranks * self._size > 2**50:
            raise InputError(f"size is {options.size}, but a file can hold at most 1PiB")
        self._block = max(min(block, self._size), 1)

    def trace(self) -> Trace:
        access = self._values["access"]
        arguments = {"op": self._values["op"], "files": self._files, "size": self._size}
        if access == "shared":
            return skeleton(shared, self.ranks, **arguments, block=self._block)
        return skeleton(ftar if access == "ftar" else per_rank, self.ranks, **arguments)

    def report(self, system: System, storage: Mapping[str, Any]) -> None:
        """Adds the metrics and the headline. ``storage`` is that part of the machine as built."""
        values = self._values
        targets = int(storage["io_nodes"]) * int(storage["targets_per_io_node"])
        stripes = int(float(storage.get("stripe_count") or targets))
        if stripes > targets:
            raise InputError(
                f"stripe_count is {stripes}, but the file system has {targets} targets; ask for "
                "fewer, or raise storage.io_nodes or storage.targets_per_io_node"
            )
        unused = {"read": "burst_buffer lock_time create_time remove_time"}.get(
            values["op"], "target_read_bandwidth" + " remove_time" * (values["op"] == "write")
        )
        system.refuse("another --op", **{name: storage.get(name) for name in unused.split()})
        if float(vars(system.options).get("aggregators") or 0) > self.ranks:
            system.warn(f"There are only {self.ranks} ranks, so all of them are aggregators.")
        system.note_workload(NAME, values["access"], {n: vars(system.options)[n] for n in values})
        files = self._files * (1 if values["access"] == "shared" else self.ranks)
        volume = self.ranks * self._files * self._size
        system.summarize(summarize, lambda: {"files": files, "volume": volume})
        system.headline.append(
            f"{values['op']} with {values['access']} access: {self.ranks:,} rank(s) on "
            f"{values['nodes']:,} node(s), with {stripes} stripe(s) of {targets} target(s)"
        )


def summarize(summary: Summary, files: int, volume: int) -> None:
    seconds = summary.measured["runtime_s"]
    rate = volume / seconds
    summary.metrics.update(time_s=seconds, bandwidth_gb_s=rate / 1e9, files_per_s=files / seconds)
    summary.notes.append(
        f"  {readable_time(seconds)}: {rate / 1e9:,.4g} GB/s ({rate / 2**20:,.0f} MiB/s), and "
        f"{readable(files / seconds)} files a second"
    )
