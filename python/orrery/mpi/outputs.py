# SPDX-License-Identifier: BSD-3-Clause
"""Reads measured times: the output of IMB or of OSU's benchmarks, or a table."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from orrery import inputs, units
from orrery.errors import InputError
from orrery.mpi.series import Series
from orrery.tables import Column, Table, split_rows
from orrery.textfiles import error_at, read_lines
from orrery.workload.benchmark import COLLECTIVES, POINT_TO_POINT, Benchmark

_OPS = POINT_TO_POINT + COLLECTIVES
_IMB = re.compile(r"#\s*benchmarking\s+(\S+)")
_OSU = re.compile(r"#\s*osu\s+(?:mpi\s+)?(.*?)\s*test\b")
_OSU_OPS = {"latency": "pingpong", "bandwidth": "bandwidth", "broadcast latency": "bcast"}
_OSU_OPS |= {"all-to-all personalized exchange latency": "alltoall"}
_OSU_OPS |= {f"{op} latency": op for op in COLLECTIVES}
#: IMB's size of a Reduce_scatter is a block in some of its builds, and the buffer in others.
_IMB_OPS = {op: op for op in _OPS if op != "reduce_scatter"}
#: srun --label and mpirun --tag-output start each line with its rank.
_RANK_LABEL = re.compile(r"^\s*(\d+:(?!\d)|\[\d+,\d+\]<stdout>:)")
_NO_TIME = "time-out|out-of-mem|int-overflow"
_LONGEST_S = 1e4
#: A ping-pong that is faster than this is taken to have run through shared memory.
_FASTEST_NETWORK_S = 0.7e-6
TABLE = Table(
    [
        Column("op operation benchmark", "mpi", is_text=True),
        Column("nodes"),
        Column("ppn", required=False),
        Column("bytes size", "message", {"": 1, **units.BYTES}),
        Column("time latency", "mean median", {"": 1e-6, **units.SECONDS}),
        Column("algorithm", required=False, is_text=True),
        Column("placement", required=False, is_text=True),
        Column("statistic", required=False, is_text=True),
    ]
)


@dataclass
class _Section:
    """One table of a benchmark's output."""

    name: str
    op: str | None
    is_imb: bool
    ranks: int = 0
    idle_ranks: int = 0
    columns: list[str] = field(default_factory=list)
    times: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))


def path_and_layout(argument: str) -> tuple[str, tuple[int, int] | None]:
    named = re.fullmatch(r"(.+)@([1-9]\d{0,5})x([1-9]\d{0,5})", argument, re.IGNORECASE)
    return (named[1], (int(named[2]), int(named[3]))) if named else (argument, None)


def read_output(
    argument: str, cores: int | None = None, lines: list[str] | None = None
) -> list[Series]:
    """``argument`` is FILE or FILE@NODESxRANKS. The machine's nodes have that many ``cores``.

    A caller that has read the file gives its ``lines``.
    """
    path, layout = path_and_layout(argument)
    lines = read_lines(path) if lines is None else lines
    sections = _sections(path, lines)
    if not sections and not any(
        TABLE.columns_named(row) > 2 for row in split_rows(path, lines[:100])
    ):
        raise InputError(
            f"{path} is not the output of IMB, OSU or nccl-tests, nor a table with the columns op, "
            "nodes, bytes and time"
        )
    if not sections and layout:
        raise InputError(f"{path} is a table, which gives its own nodes; leave out the @")
    timed = [one for one in sections if one.op and one.times]
    found = [series for one in timed if (series := _series(path, one, layout, cores))]
    found = found if sections else list(_from_table(path, lines))
    skipped = ", ".join(dict.fromkeys(one.name for one in sections if not one.op))
    if not found:
        raise InputError(
            f"{path} has no times that Orrery fits{f', only {skipped}' * bool(skipped)}; run "
            "osu_latency, osu_bw, IMB's PingPong or Sendrecv, or a blocking collective of either"
        )
    if skipped:
        inputs.warnings.append(f"Orrery does not fit these benchmarks of {path}: {skipped}.")
    return found


def _sections(path: str | Path, lines: Sequence[str]) -> list[_Section]:
    sections: list[_Section] = []
    for number, line in enumerate(lines, start=1):
        text = _RANK_LABEL.sub("", line).strip().lower()
        if title := _IMB.match(text):
            sections.append(_Section(title[1], _IMB_OPS.get(title[1]), True))
        elif title := _OSU.match(text):
            sections.append(_Section(title[1], _OSU_OPS.get(title[1]), False))
        elif sections and sections[-1].op:
            try:
                _read_line(sections[-1], text)
            except ValueError as error:
                raise error_at(path, number, str(error)) from None
    return sections


def _read_line(section: _Section, text: str) -> None:
    if found := re.search(r"#processes\s*=\s*(\d{1,9})", text):
        section.ranks = int(found[1])
    elif found := re.search(r"(\d{1,9}) additional process", text):
        section.idle_ranks = int(found[1])
    elif section.is_imb and "#repetitions" in text:
        section.columns = text.split()
    elif not section.is_imb and re.match(r"#\s*(size|avg)", text):
        section.columns = re.findall(r"size|[a-z][^()]*\(\S+\)|iterations|validation", text)
    elif section.columns and text[:1].isdecimal() and not re.search(_NO_TIME, text):
        _read_row(section, text.split())
    elif text.startswith("# all processes"):
        section.columns = []


def _read_row(section: _Section, words: list[str]) -> None:
    if len(words) != len(section.columns):
        raise ValueError(f"it has {len(words)} values, but its heading has {len(section.columns)}")
    cells = dict(zip(section.columns, words, strict=True))
    size = cells.get("#bytes", cells.get("size", "0"))
    wanted = r"t_avg\[usec\]|t\[usec\]|(avg )?latency ?\(us\)|bandwidth ?\(mb/s\)"
    column = next((name for name in cells if re.fullmatch(wanted, name)), None)
    if column is None:
        raise ValueError("its heading has no mean time in microseconds, and no bandwidth in MB/s")
    if not size.isdecimal() or not re.fullmatch(r"\d{1,12}([.,]\d{1,9})?", cells[column]):
        raise ValueError(f"'{size}' and '{cells[column]}' must be a size and a number")
    value = float(cells[column].replace(",", "."))
    # A library returns at once from a collective of no data, and OSU prints tiny rates as 0.
    if value > 0 and (int(size) > 0 or section.op == "barrier"):
        is_rate = column.startswith("bandwidth")
        section.times[int(size)].append((int(size) / value if is_rate else value) * 1e-6)


def _series(
    path: str, section: _Section, layout: tuple[int, int] | None, cores: int | None
) -> Series | None:
    assert section.op
    is_pair = section.op in ("pingpong", "bandwidth")
    launched = section.ranks + section.idle_ranks
    if layout and section.is_imb and layout[0] * layout[1] != launched:
        raise InputError(f"{path} ran {launched} processes, which is not {layout[0]}x{layout[1]}")
    times = {size: median(own) for size, own in section.times.items()}
    if not layout and (launched == 2 or (is_pair and not launched)):
        if section.op == "pingpong" and (fastest := min(times.values())) < _FASTEST_NETWORK_S:
            raise InputError(
                f"{path} has a latency of {units.readable_time(fastest)}, which looks like two "
                f"ranks on one node; give it as {path}@1x2, or as {path}@2x1 for two nodes"
            )
        layout = (2, 1)
    elif not layout and launched and cores and launched % cores == 0:
        layout = (launched // cores, cores)
    elif not layout:
        raise InputError(
            f"{path} does not say on how many nodes its {section.name} ran; give it as "
            f"{path}@NODESxRANKS, with the ranks of one node"
        )
    # IMB runs on its first processes, which a launcher puts on the first nodes.
    ranks = section.ranks or (2 if is_pair else layout[0] * layout[1])
    each = min(ranks, layout[1])
    if is_pair and not section.is_imb and layout[0] > 1:
        each = 1  # OSU launches a pair by itself, with one rank on each node.
    if ranks % each:
        inputs.warnings.append(
            f"{path}: {section.name} on {ranks} ranks does not fill nodes of {each}, so it was "
            "left out."
        )
        return None
    return Series(section.op, ranks // each, each, times)


def _from_table(path: str, lines: list[str]) -> Iterator[Series]:
    """Rows that repeat a case count as their median."""
    cases: dict[tuple[str, int, int, str, str, bool], dict[int, list[float]]] = {}
    for record in TABLE.records(split_rows(path, lines)):
        op, statistic = record.text("op").lower(), record.text("statistic").lower() or "mean"
        if op not in _OPS:
            raise record.row.error(f"op is '{op}', but must be one of {', '.join(_OPS)}")
        if statistic not in ("mean", "slowest"):
            raise record.row.error(f"statistic is '{statistic}', but must be mean or slowest")
        size, seconds = record.number("bytes"), record.number("time")
        if not (0 < seconds < _LONGEST_S and 0 <= size <= 2**40 and size == int(size)):
            raise record.row.error(
                "the time must be above 0 and below 10^4 s, and the size whole bytes"
            )
        each = record.count("ppn", 1) if record.text("ppn") else 1
        algorithm, placement = record.text("algorithm").lower() or "auto", record.text("placement")
        rule, _, file = placement.partition(":")
        is_file = rule.lower() == "file" and file
        placement = f"file:{Path(path).parent / file}" if is_file else placement.lower()
        nodes = record.count("nodes", 1)
        try:
            Benchmark(op, nodes, each, [int(size)], algorithm)
        except InputError as error:
            raise record.row.error(str(error)) from None
        key = (op, nodes, each, algorithm, placement, statistic == "slowest")
        cases.setdefault(key, {}).setdefault(int(size), []).append(seconds)
    for case, times in cases.items():
        yield Series(*case[:3], {size: median(own) for size, own in times.items()}, *case[3:])
