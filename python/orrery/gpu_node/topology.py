# SPDX-License-Identifier: BSD-3-Clause
"""Reads the matrix that ``nvidia-smi topo -m`` prints, as people paste it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from orrery.errors import InputError
from orrery.gpu_node.machine import MOST_GPUS, Wiring
from orrery.gpu_node.presets import MOST_NVLINKS
from orrery.textfiles import error_at, read_lines

# How far up the PCIe tree a path goes. SOC is the old name of SYS, and PSB a switch on a card.
_SWITCH, _SWITCHES, _SOCKET, _BEYOND = range(4)
_REACH = {
    "PIX": _SWITCH,
    "PSB": _SWITCH,
    "PXB": _SWITCHES,
    "PHB": _SOCKET,
    "NODE": _SOCKET,
    "SYS": _BEYOND,
    "SOC": _BEYOND,
}
_LABEL = re.compile("|".join(["X", r"NV[1-9]\d?", *_REACH]))
# A label of four letters fills its column, so a paste that loses tabs runs it into the next one.
_RUN_TOGETHER = re.compile(rf"((?:{_LABEL.pattern})+)(\d+-\d+|N/A)?")
# What the matrix of ``nvidia-smi topo -p2p`` holds, which people often paste beside this one.
_PEER_STATUSES = frozenset(["OK", "CNS", "GNS", "TNS", "NS", "U", "DR"])
# A colour code, whether its escape character survived, was spelt out or was lost.
_COLOUR = re.compile(r"(\x1b|\^\[|\\033|\\x1b|\\e|\u241b|\ufffd)?\[[\d;]*m")


@dataclass(frozen=True)
class _Row:
    line: int
    name: str
    #: The row has a label for each GPU, and then one for each NIC.
    labels: list[str]
    #: The remaining words name the CPUs and the memory near the GPU.
    rest: list[str]

    @property
    def affinity(self) -> str | None:
        """The first range of CPUs near the GPU, if the row gives any."""
        return self.rest[0] if self.rest and self.rest[0][0].isdigit() else None


def read_topology(path: str | Path, links_per_gpu: int | None = None) -> Wiring:
    """The links go to an NVSwitch if the matrix shows more of them than a GPU can have.

    ``links_per_gpu`` is that number. By default it is the most of any model.
    """
    rows = _gpu_rows(path)
    nvlinks = {}
    for a, b in combinations(range(len(rows)), 2):
        there, back = rows[a].labels[b], rows[b].labels[a]
        if _REACH.get(there, there) != _REACH.get(back, back):
            raise error_at(
                path,
                rows[b].line,
                f"the matrix is asymmetric: GPU{b} has {back} for GPU{a}, but GPU{a} has {there} "
                f"for GPU{b} (line {rows[a].line}); make the two agree",
            )
        if there.startswith("NV"):
            nvlinks[a, b] = int(there[2:])

    direct = Wiring(_pcie_paths(path, rows), nvlinks)
    most = MOST_NVLINKS if links_per_gpu is None else links_per_gpu
    if direct.most_nvlinks <= most:
        return direct
    if switched := _through_switch(direct):
        return switched
    linked = sorted({gpu for pair in nvlinks for gpu in pair})
    if len(apart := sorted(set(combinations(linked, 2)) - set(nvlinks))) == 1:
        a, b = apart[0]
        raise error_at(
            path, rows[a].line, f"GPU{a} has no NVLink to GPU{b}, which no NVSwitch explains"
        )
    return direct


def _through_switch(direct: Wiring) -> Wiring | None:
    """Through a switch, a pair shows the links of whichever of its GPUs has fewer that work.

    None if some GPUs with links do not reach each other, which a switch would not explain.
    """
    links = [
        max((count for pair, count in direct.nvlinks.items() if gpu in pair), default=0)
        for gpu in range(direct.gpus)
    ]
    linked = [gpu for gpu, count in enumerate(links) if count]
    if len(linked) < 3 or set(direct.nvlinks) != set(combinations(linked, 2)):
        return None
    # A pair shows fewer still if its GPUs have lost links to different switches of the node.
    for pair, count in direct.nvlinks.items():
        weaker = min(pair, key=links.__getitem__)
        links[weaker] = min(links[weaker], count)
    whole = max(direct.nvlinks.values())
    down = {gpu: whole - count for gpu, count in enumerate(links) if count < whole}
    return Wiring(direct.pcie_paths, {}, whole, down)


def _words(line: str) -> list[str]:
    words = []
    for word in re.findall(r"[^\s,;|\"'`*>#]+", _COLOUR.sub(" ", line).upper()):
        if joined := _RUN_TOGETHER.fullmatch(word):
            words += [*_LABEL.findall(joined[1]), *filter(None, [joined[2]])]
        else:
            words.append(word)
    return words


def _gpu_rows(path: str | Path) -> list[_Row]:
    rows: list[_Row] = []
    in_header = 0
    others = 0
    for number, line in enumerate(read_lines(path), start=1):
        words = _words(line)
        if _PEER_STATUSES & set(words) and set(words[1:]) <= {"X", *_PEER_STATUSES}:
            continue
        if not any(map(_LABEL.fullmatch, words[1:])):
            if not rows and words and words[0].startswith("GPU0"):
                in_header = len(re.findall(r"GPU\d", "".join(words)))
        elif re.fullmatch(r"GPU\d+", words[0]):
            if words[0] != f"GPU{len(rows)}":
                raise error_at(
                    path,
                    number,
                    f"{words[0]} stands where the row of GPU{len(rows)} should; "
                    "paste one matrix, with all its rows",
                )
            end = next(
                i for i, word in enumerate([*words[1:], ""], 1) if not _LABEL.fullmatch(word)
            )
            rows.append(_Row(number, words[0], words[1:end], words[end:]))
        elif rows and _LABEL.fullmatch(words[1]):
            others += 1
    if not rows:
        raise InputError(f"{path} has no row like 'GPU0 X NV1 ...'; save nvidia-smi topo -m in it")
    _check_shape(path, rows, in_header, others)
    return rows


def _check_shape(path: str | Path, rows: Sequence[_Row], in_header: int, other_rows: int) -> None:
    columns = max(in_header, len(rows), *(len(row.labels) for row in rows))
    for index, row in enumerate(rows):
        if len(row.labels) < columns:
            found = (
                f"the row of {row.name} is cut short, with {len(row.labels)} of {columns} labels"
            )
            if row.rest and not re.match(r"\d|N/A", row.rest[0]):
                found += f", at '{row.rest[0]}'; a label is X, NV#, {', '.join(_REACH)}"
            raise error_at(path, row.line, found)
        if [column for column, label in enumerate(row.labels) if label == "X"] != [index]:
            raise error_at(path, row.line, f"{row.name} must have one X, in its own column")
    expected = in_header or columns - other_rows
    if len(rows) < expected:
        raise error_at(
            path,
            rows[-1].line,
            f"the matrix is cut short: it has columns for {expected} GPUs, but its rows end at "
            f"{rows[-1].name}; paste all of it",
        )
    if len(rows) > MOST_GPUS:
        raise InputError(f"{path} has {len(rows)} GPUs, but a node may have up to {MOST_GPUS}")


def _groups(rows: Sequence[_Row], reach: int) -> list[frozenset[int]]:
    """For each GPU, the columns that paths of up to that reach join it to, directly or not."""
    groups = [frozenset([column]) for column in range(len(rows[0].labels))]
    for gpu, row in enumerate(rows):
        for column, label in enumerate(row.labels):
            if _REACH.get(label, _BEYOND) <= reach:
                joined = groups[gpu] | groups[column]
                groups = [joined if group <= joined else group for group in groups]
    return groups[: len(rows)]


def _pcie_paths(path: str | Path, rows: Sequence[_Row]) -> tuple[tuple[int, ...], ...]:
    """An NVLink's label hides the PCIe path of its pair, so the NICs' columns fill that in.

    For what is still unknown, the fastest wiring is assumed: GPUs near the same CPUs share a
    socket, and each has a port of its own there.
    """

    def apart(some: frozenset[int], others: frozenset[int]) -> list[tuple[int, int]]:
        pairs = ((a, b) for a in sorted(some) if a < len(rows) for b in sorted(others))
        return [(a, b) for a, b in pairs if _REACH.get(rows[a].labels[b]) == _BEYOND]

    # SYS also lies between the host bridges of one socket, so the affinity overrules it. But an
    # affinity that is the same for all may be only the CPUs that the process was allowed. It is not
    # believed if the matrix has other labels for paths within a socket, says SOC, or gives
    # the GPUs several NUMA nodes.
    labels = {label for row in rows for label in row.labels}
    spans_nodes = any(re.fullmatch(r"0-[1-7]", word) for word in rows[0].rest[1:])
    is_doubted = spans_nodes or labels & {"PHB", "NODE", "SOC"}
    is_believed = len({row.affinity for row in rows}) > 1 or not is_doubted
    sockets: list[frozenset[int]] = []
    for group in dict.fromkeys(_groups(rows, _SOCKET)):
        for a, _ in apart(group, group):
            raise error_at(
                path,
                rows[a].line,
                f"GPU{a} has SYS or SOC for a device that other labels put on its own socket",
            )
        for number, socket in enumerate(sockets):
            affinity = rows[min(group)].affinity
            is_overruled = is_believed and affinity is not None
            is_apart = not is_overruled and (apart(socket, group) or apart(group, socket))
            if rows[min(socket)].affinity == affinity and not is_apart:
                sockets[number] |= group
                break
        else:
            sockets.append(group)

    paths = []
    for gpu, (low, high) in enumerate(
        zip(_groups(rows, _SWITCH), _groups(rows, _SWITCHES), strict=True)
    ):
        socket_number = next(number for number, socket in enumerate(sockets) if gpu in socket)
        switches = [high, low] if high != low else [low] * (len(low) > 1)
        paths.append((socket_number, *map(min, switches)))
    return tuple(paths)
