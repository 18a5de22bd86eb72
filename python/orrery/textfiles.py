# SPDX-License-Identifier: BSD-3-Clause
"""Users' text files: read as people really save them, and written so that text stays text."""

import contextlib
import csv
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from orrery.errors import InputError

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError)
_MOST_BYTES = 200_000_000
_LONGEST_LINE = 2_000_000
_OF_A_RUN = ("results.json", "tables.json", "graph.json", "genz-monitor.bin")


def read_bytes(path: str | Path, most: int) -> bytes:
    """Return the content of a file, plain or gzipped. More than ``most`` bytes are refused."""
    try:
        with Path(path).open("rb") as file:
            return unpacked(file, path, most)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _unpacking(file: Any) -> Any:
    unpacker = _UNPACKERS.get(file.peek(2)[:2])
    return unpacker(file) if unpacker else file


def unpacked(file: Any, name: str | Path, most: int) -> bytes:
    """The same for a buffered binary file that is open."""
    try:
        data: bytes = _unpacking(file).read(most + 1)
    except _DAMAGE:
        raise InputError(f"{name}: the gzip or xz data is cut short or damaged") from None
    if len(data) > most:
        raise InputError(f"{name} holds more than {most // 10**6} MB, which is the limit")
    return data


def read_lines(path: str | Path) -> list[str]:
    """Return the lines of a UTF-8 file, plain or gzipped, with any line ends and byte-order mark.

    The fences of a pasted Markdown block become blank lines.
    """
    lines = []
    for number, raw in enumerate(read_bytes(path, _MOST_BYTES).splitlines(), start=1):
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            line = "\0"
        if "\0" in line:
            raise error_at(path, number, "this is not UTF-8 text; save the file as UTF-8")
        lines.append("" if line.startswith("```") else line.replace("\xa0", " "))
    return lines


def stream_lines(path: str | Path, most_bytes: int) -> Iterator[tuple[int, str]]:
    """The numbered lines of a file that may be too large to hold, plain or gzipped.

    Bytes that are not UTF-8 become U+FFFD, since a log may hold whatever its users typed.
    """
    too_large = InputError(f"{path} holds more than {most_bytes // 10**6} MB, which is the limit")
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > most_bytes:
                raise too_large
            text = io.TextIOWrapper(_unpacking(file), encoding="utf-8-sig", errors="replace")
            for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
                if "\0" in line:
                    raise error_at(path, number, "this is not UTF-8 text; save the file as UTF-8")
                if len(line) == _LONGEST_LINE:
                    raise error_at(path, number, f"it has over {_LONGEST_LINE:,} characters")
                if (most_bytes := most_bytes - len(line)) < 0:
                    raise too_large
                yield (
                    number,
                    "" if line.startswith("```") else line.rstrip("\n").replace("\xa0", " "),
                )
    except _DAMAGE:
        raise InputError(f"{path}: the gzip or xz data is cut short or damaged") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def error_at(path: str | Path, line: int, message: str) -> InputError:
    return InputError(f"{path}, line {line}: {message}")


def readable(value: object) -> str:
    """Numbers with four significant digits or thousands separators; anything else as it is."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def counted(number: int, noun: str) -> str:
    """Such as "1 node" and "1,024 nodes"."""
    return f"{number:,} {noun}" + "s" * (number != 1)


def markdown_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(readable(cell).replace("|", "\\|") for cell in cells) + " |"


def markdown_table(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join(map(markdown_row, [headings, ["---"] * len(headings), *rows]))


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which no text can be taken for a formula by a spreadsheet."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_guarded, rows))
    return text.getvalue()


def _guarded(row: Iterable[object]) -> Iterator[object]:
    for cell in row:
        risky = isinstance(cell, str) and re.match(r"[=+@\t\r]|-(?![\d.]+$)", cell)
        yield f"'{cell}" if risky else cell


def require_writable(path: Path) -> None:
    """Refuse a folder, and any file in which a finished run has its results."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if target.name in _OF_A_RUN and target.exists() and target.with_name(_OF_A_RUN[0]).exists():
        raise InputError(
            f"{path} is part of a finished run, which would be lost; name another file"
        )


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """An empty file with the same suffix, which replaces ``path`` only if all goes well.

    A pipe or a device, such as /dev/stdout, is written to and never replaced.
    """
    require_writable(path)
    is_stream = path.exists() and not path.is_file()
    is_stream = is_stream or path.absolute().parent in (Path("/dev"), Path("/dev/fd"))
    try:
        if is_stream:
            with tempfile.NamedTemporaryFile(suffix=path.suffix) as spool:
                yield Path(spool.name)
                with path.open("ab") as stream:
                    shutil.copyfileobj(spool, stream)
        else:
            with _beside(Path(os.path.realpath(path))) as partial:
                yield partial
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextlib.contextmanager
def _beside(target: Path) -> Iterator[Path]:
    partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
    with partial.open("wb") as file:
        try:
            yield partial
            os.fsync(file.fileno())  # A network file system may admit only now that it is full.
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    """Give ``path`` all of ``text``, or leave it as it was."""
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")
