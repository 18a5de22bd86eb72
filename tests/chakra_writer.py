# SPDX-License-Identifier: BSD-3-Clause
"""Writes small Chakra traces in protobuf's wire format, without the importer's descriptors."""

import json
import struct
from pathlib import Path

METADATA, LOAD, STORE, COMPUTE, SEND, RECEIVE, COLLECTIVE = range(1, 8)
COMM_TYPES = [
    *("all_reduce", "reduce", "all_gather", "gather", "scatter", "broadcast", "all_to_all"),
    *("reduce_scatter", "reduce_scatter_block", "barrier"),
]


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _sized(content):
    return _varint(len(content)) + content


def _field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    return _varint(number << 3 | 2) + _sized(value.encode() if isinstance(value, str) else value)


def _attribute(name, value):
    number = {float: 3, int: 9, bool: 27, list: 28, str: 29}[type(value)]
    held = _field(1, bytes(value)) if isinstance(value, list) else value
    return _field(10, _field(1, name) + _field(number, held))


def node(number, kind=COMPUTE, *, name="", micros=0, after=(), control=(), **attributes):
    inputs, outputs = attributes.pop("inputs", ""), attributes.pop("outputs", "")
    fields = {
        1: number,
        2: name,
        3: kind,
        4: b"".join(map(_varint, control)),
        5: b"".join(map(_varint, after)),
        7: micros,
        8: _field(1, inputs),
        9: outputs and _field(1, outputs),
    }
    plain = b"".join(_field(*item) for item in fields.items() if item[1])
    return plain + b"".join(_attribute(*item) for item in attributes.items())


def collective(number, comm_type, size, **more):
    return node(number, COLLECTIVE, comm_type=COMM_TYPES.index(comm_type), comm_size=size, **more)


def send(number, to, size, **more):
    return node(number, SEND, comm_dst=to, comm_size=size, **more)


def receive(number, source, size, **more):
    return node(number, RECEIVE, comm_src=source, comm_size=size, **more)


def process_groups(number, groups):
    """The node in which PyTorch lists the members of each group."""
    listed = json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in groups.items()])
    return node(number, METADATA, name="## process_group:init ##", inputs=str([listed]))


def encode(*nodes):
    return b"".join(map(_sized, [_field(1, "1.0.0"), *nodes]))


def write(*ranks, folder="job"):
    """Each rank is a list of nodes. Returns the folder."""
    Path(folder).mkdir(exist_ok=True)
    for rank, nodes in enumerate(ranks):
        Path(folder, f"step.{rank}.et").write_bytes(encode(*nodes))
    return folder
