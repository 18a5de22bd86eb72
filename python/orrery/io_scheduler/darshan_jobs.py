# SPDX-License-Identifier: BSD-3-Clause
"""Jobs from Darshan logs, for configs.

A config may run in SST's own Python, which lacks the ``darshan`` package, and Darshan's C library
can crash on a damaged log. So a child process reads the log: ``darshan_logs``.
"""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

from orrery import inputs
from orrery.errors import InputError, OrreryError
from orrery.installed_python import interpreter, output_of_module
from orrery.io_scheduler.jobs import Job

PERIODIC = "periodic"
NOT_PERIODIC = "not periodic"
NOT_ENOUGH_DATA = "not enough data"
NO_COMPUTE = "no compute"
# After eight bytes of version, in either byte order (darshan-log-format.h).
_MAGIC = 6567223
_MOST_BYTES = 200_000_000
_CHUNK_BYTES = 1 << 14


def is_log(path: str | Path) -> bool:
    if not Path(path).is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        magic = file.read(16)[8:]
    return magic in (_MAGIC.to_bytes(8, "little"), _MAGIC.to_bytes(8, "big"))


def _is_intact(log: bytes) -> bool:
    """Darshan's library returns wrong records in silence if a log fails either of these checks.

    The header lists regions, which fill the rest of the file, and which consist of zlib streams.
    A log of another layout is left to the library.
    """
    first, regions, header_bytes = (32, 65, 1328) if log[:4] >= b"3.41" else (24, 17, 360)
    if log[header_bytes : header_bytes + 1] != b"\x78":
        return True
    order = "<" if log[8:16] == _MAGIC.to_bytes(8, "little") else ">"
    listed = struct.iter_unpack(f"{order}QQ", log[first : first + 16 * regions])
    spans = sorted((start, start + length) for start, length in listed if length)
    if [end for _, end in spans] != [*(start for start, _ in spans[1:]), len(log)]:
        return False
    place, stream = header_bytes, zlib.decompressobj()
    while chunk := log[place : place + _CHUNK_BYTES]:
        stream = zlib.decompressobj() if stream.eof else stream
        try:
            stream.decompress(chunk)
        except zlib.error:
            return False
        place += len(chunk) - len(stream.unused_data)
    return stream.eof


def examine(path: str | Path) -> dict[str, Any]:
    """A log's job, with the fields of ``periodicity.Finding``."""
    return read_with("orrery.io_scheduler.darshan_logs", path)


def read_with(module: str, path: str | Path, *arguments: str | Path) -> dict[str, Any]:
    """Run a module that reads a log, and return the JSON that it prints."""
    if not is_log(path):
        raise InputError(f"{path} cannot be read as a Darshan log")
    if Path(path).stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} holds more than {_MOST_BYTES // 10**6} MB, which is the limit")
    if not _is_intact(Path(path).read_bytes()):
        raise InputError(f"{path} is damaged: it was changed or cut short after Darshan wrote it")
    inputs.note(path)
    try:
        output = output_of_module(module, path, *arguments)
    except OrreryError as error:
        if "No module named" in str(error):
            raise OrreryError(
                f"reading {path} needs the Python package darshan: "
                f"{interpreter()} -m pip install darshan"
            ) from None
        raise InputError(f"{path} is damaged, or from a newer Darshan than is installed") from None
    found: dict[str, Any] = json.loads(output)
    return found


def is_job(found: dict[str, Any]) -> bool:
    """Whether the log shows compute and I/O in turn, which is all that the model has."""
    return found["verdict"] in (PERIODIC, NOT_PERIODIC)


def summary(found: dict[str, Any]) -> str:
    sure = f" with confidence {found['confidence']:.2f}" if found["verdict"] == PERIODIC else ""
    return f"{found['verdict']}{sure}: {found['reason']}"


def read_job(path: str | Path) -> Job:
    found = examine(path)
    if not is_job(found):
        raise InputError(f"{path}: {summary(found)}; describe this job in a table")
    return Job(
        found["name"],
        found["compute_s"],
        found["volume_bytes"],
        found["processors"],
        periodic=found["verdict"] == PERIODIC,
        source=str(path),
        note=summary(found),
        logged_transfer_s=found["period_s"] and found["period_s"] - found["compute_s"],
    )
