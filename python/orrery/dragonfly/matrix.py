# SPDX-License-Identifier: BSD-3-Clause
"""Reads a traffic matrix: rows of ``source destination [weight]``, or a full square of weights."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from orrery.errors import InputError
from orrery.tables import Column, Record, Row, Table, split_rows
from orrery.textfiles import read_lines

TABLE = Table(
    [
        Column("source src from sender s i", "node rank id"),
        Column("destination dest dst to target receiver d j", "node rank id"),
        # Only the weights' proportions count, so their heading may name any quantity and unit.
        Column("weight", required=False, takes_any_heading=True),
    ],
    orders=["source destination", "source destination weight"],
)

Flow = tuple[Row, int, int, float]


def read_matrix(path: str | Path, nodes: int) -> str:
    """The parameter ``traffic_matrix``. A node's traffic to itself never enters the network."""
    rows = split_rows(path, read_lines(path))
    header = TABLE.header(rows)
    numbers = list(itertools.dropwhile(_is_title, (row for row in rows if not row.is_marked)))
    width = len(numbers[0].cells) if numbers else 0
    is_list = header is not None and TABLE.columns_named(header) >= 2
    is_square = not is_list and (width > 3 or width == len(numbers) == nodes)
    flows = _square(numbers) if is_square else map(_listed, TABLE.records(rows))

    entries = []
    for row, source, destination, weight in flows:
        if max(source, destination) >= nodes:
            raise row.error(f"node {max(source, destination)} is not one of 0 to {nodes - 1}")
        if weight < 0:
            raise row.error(f"weight is {weight:g}, but must be 0 or more")
        if weight > 0 and source != destination:
            entries.append(f"{source} {destination} {weight!r}")
    if not entries:
        raise InputError(f"{path} has no flow; a row is SOURCE DESTINATION WEIGHT, such as 0 8 1.5")
    return ";".join(entries)


def _is_title(row: Row) -> bool:
    """Less than half of its cells are numbers, even mistyped ones. "3 March" is no number."""
    numbers = sum(bool(re.match(r"[-+.]*\d(?!.* [A-Za-z])", cell)) for cell in row.cells)
    return 2 * numbers < max(len(row.cells), 2)


def _listed(record: Record) -> Flow:
    weight = record.number("weight") if "weight" in record.places else 1.0
    return record.row, record.count("source"), record.count("destination"), weight


def _square(rows: list[Row]) -> Iterator[Flow]:
    """Row i, column j is from node i to node j. A spreadsheet's node numbers may frame it."""
    numbers = [str(node) for node in range(len(rows) - 1)]
    labelled = (
        rows[0].cells[-len(numbers) :] == numbers and [row.cells[0] for row in rows[1:]] == numbers
    )
    skip = int(labelled)
    for source, row in enumerate(rows[skip:]):
        if len(row.cells) != len(rows):
            raise row.error(
                f"this row has {len(row.cells)} cells, but a square matrix of {len(rows)} rows "
                f"needs {len(rows)}; a list of flows has SOURCE DESTINATION WEIGHT"
            )
        for column in range(skip, len(rows)):
            yield row, source, column - skip, row.number(row.cells[column], "weight")
