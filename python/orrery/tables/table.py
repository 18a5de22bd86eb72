# SPDX-License-Identifier: BSD-3-Clause
"""Finds a table's header and its rows of data. What is not understood is refused by name."""

import contextlib
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

from orrery import inputs
from orrery.errors import InputError
from orrery.tables.columns import Column
from orrery.tables.rows import Row, split_rows
from orrery.textfiles import read_lines

_NUMBER_AND_UNIT = re.compile(r"([-+]?[\d.,:' -]*[\d.](?:[eE][-+]?\d+)?)\s*([^\W\d_]*)")
_REMARK = re.compile(r"(?i)(note|comment|remark)s?\b")
_TOTAL = r"(grand |sub-?)?totals?"
_SUM = re.compile(rf"(?i)\b({_TOTAL}|sum)\b")
_MOST_ROWS_ABOVE_HEADER = 100


@dataclass(frozen=True)
class Place:
    """Where a file has a column, and the unit that its heading gives."""

    column: Column
    index: int
    unit: str = ""


@dataclass(frozen=True)
class Record:
    """A row of data, whose cells are asked for by their column's name."""

    row: Row
    places: dict[str, Place]

    def text(self, name: str) -> str:
        """Return the cell, which is empty if the row or the file lacks it."""
        place = self.places.get(name)
        return self.row.cells[place.index] if place and place.index < len(self.row.cells) else ""

    def number(self, name: str) -> float:
        """Read the cell in its own unit, or else in its heading's, or else in the default one."""
        place, text = self.places[name], self.text(name)
        parts = _NUMBER_AND_UNIT.fullmatch(text)
        digits, unit = parts.groups() if parts else (text, "")
        if unit and not place.column.has_unit(unit):
            raise self.row.error(f"{name} '{text}' has the unit '{unit}', which {name} cannot have")
        return self.row.number(digits, name) * place.column.units[(unit or place.unit).lower()]

    def count(self, name: str, least: int = 0) -> int:
        return self.row.count(self.text(name), name, least)


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    #: A file without a header has one of these orders of columns. Its first row's width picks it.
    orders: Sequence[str] = ()
    #: Headings that are passed over, between spaces. Orrery's own output has them.
    passed_over: str = ""

    def read(self, path: str | Path) -> list[Record]:
        return self.records(split_rows(path, read_lines(path)))

    def records(self, rows: Sequence[Row]) -> list[Record]:
        rows = [self._with_units_joined(row) for row in rows]
        header = self.header(rows)
        first = next((row for row in rows if self._starts_data(row, rows)), None)
        if header:
            _refuse_data_above(header, first)
            below = [row for row in rows if row.line > header.line and row.cells != header.cells]
            if below and self._is_units(below[0]):
                pairs = zip_longest(header.cells, below.pop(0).cells, fillvalue="")
                header = replace(header, cells=[f"{name} {unit}".strip() for name, unit in pairs])
            places = self._places(header, [row for row in below if not row.is_marked])
        elif first:
            below = [row for row in rows if row.line >= first.line or row.is_marked]
            places = self._places_by_order(first, [row for row in below if not row.is_marked])
        else:
            return []
        width = len(header.cells) if header else 1 + max(place.index for place in places.values())
        return _without_totals(self._data(below, places, width))

    def header(self, rows: Sequence[Row]) -> Row | None:
        """Return the row, perhaps a comment, that is as wide as the data and names most columns."""
        top = rows[:_MOST_ROWS_ABOVE_HEADER]
        first = next((row for row in top if self._starts_data(row, rows)), None)
        width = len(first.cells) if first else 0

        def is_above(row: Row) -> bool:
            return first is None or row.line < first.line

        def could_be_header(row: Row) -> bool:
            named = self.columns_named(row)
            if row.is_marked:
                return is_above(row) and len(row.cells) == width and named >= min(2, width)
            ends_titles = [row] == titles[-1:] and len(row.cells) == width
            return named >= 2 or (ends_titles and (named > 0 or row.separator != " "))

        def rank(row: Row) -> tuple[int, ...]:
            is_wide = len(row.cells) >= width
            return (not row.is_marked, is_wide, self.columns_named(row), is_above(row), row.line)

        titles = [row for row in top if is_above(row) and not row.is_marked]
        wordy = [row for row in map(_without_mark, top) if self._numbers(row) == 0]
        return max(filter(could_be_header, wordy), key=rank, default=None)

    def columns_named(self, row: Row) -> int:
        """Count the columns that the row's cells name, but no more than one for each cell."""
        named = [[column.is_named_in(cell) for column in self.columns] for cell in row.cells]
        return min(sum(map(any, named)), sum(map(any, zip(*named, strict=True))))

    def _is_unit(self, text: str) -> bool:
        return any(column.has_unit(text.strip("()[]")) for column in self.columns)

    def _is_units(self, row: Row) -> bool:
        return all(map(self._is_unit, row.cells))

    def _numbers(self, row: Row) -> int:
        parts = map(_NUMBER_AND_UNIT.fullmatch, row.cells)
        return sum(bool(part and self._is_unit(part[2].lower())) for part in parts)

    def _starts_data(self, row: Row, rows: Sequence[Row]) -> bool:
        """A row with a number is a title only if it is mostly words and has another width."""
        if row.is_marked or not (numbers := self._numbers(row)):
            return False
        last = [
            len(other.cells) for other in rows[-_MOST_ROWS_ABOVE_HEADER:] if not other.is_marked
        ]
        return 2 * numbers > len(row.cells) or len(row.cells) == statistics.mode(reversed(last))

    def _with_units_joined(self, row: Row) -> Row:
        """Where spaces separate the cells, "70 s" and "compute (s)" are one cell each."""
        if row.separator != " ":
            return row
        cells = row.cells[:1]
        for cell in row.cells[1:]:
            if cell.startswith(("(", "[")) or (cells[-1][-1:].isdigit() and self._is_unit(cell)):
                cells[-1] += " " + cell
            else:
                cells.append(cell)
        return replace(row, cells=cells)

    def _places(self, header: Row, below: Sequence[Row]) -> dict[str, Place]:
        places: dict[str, Place] = {}
        for index, heading in enumerate(header.cells):
            cells = [row.cells[index] for row in below if "".join(row.cells[index : index + 1])]
            if _REMARK.match(heading) or heading in self.passed_over.split():
                continue
            column = self._column_headed(header, heading, cells)
            if column is None or (column.is_text and column.name in places):
                if cells:
                    inputs.warn(f"{header.path}: the column '{heading}' is not used")
                continue
            if column.name in places:
                other = header.cells[places[column.name].index]
                raise header.error(
                    f"'{other}' and '{heading}' could both be the {column.name}; remove one"
                )
            units = [] if column.takes_any_heading else column.units_in(heading)
            places[column.name] = Place(column, index, "".join(units))
        for column in self.columns:
            if column.required and column.name not in places:
                raise header.error(f"no column is named '{column.name}'; {self._choices()}")
        return places

    def _column_headed(self, header: Row, heading: str, cells: Sequence[str]) -> Column | None:
        """Return None for a column of plain words, which cannot hold any of the table's figures."""
        if found := next((c for c in self.columns if c.understands(heading)), None):
            return found
        named = [column for column in self.columns if column.is_named_in(heading)]
        if not any(re.match(r"(?i)[-+.]?\d|(yes|no|true|false)$", cell) for cell in cells):
            return None
        found = next((column for column in self.columns if column.takes_any_heading), None)
        others = [column for column in named if column is not found]
        if found and all(any(map(column.understands, header.cells)) for column in others):
            return found
        if column := min(named, key=lambda one: len(one.unknown_words(heading)), default=None):
            raise header.error(
                f"the heading '{heading}' looks like the {column.name}, but "
                f"'{' '.join(column.unknown_words(heading))}' in it is not understood; "
                "docs/tables.md lists each column's names and units"
            )
        raise header.error(
            f"the heading '{heading}' is not understood; {self._choices()}. "
            "To keep another column in the file, start its heading with 'note'"
        )

    def _choices(self) -> str:
        return "the columns are " + ", ".join(column.name for column in self.columns)

    def _places_by_order(self, first: Row, rows: Sequence[Row]) -> dict[str, Place]:
        filled = [index for index, cell in enumerate(first.cells) if cell]
        by_name = {column.name: column for column in self.columns}
        for names in (order.split() for order in self.orders):
            lacks_name = by_name[names[0]].is_text and self._numbers(first) == len(filled)
            if len(names) != len(filled) or lacks_name:
                continue
            # A last column that is optional may be missing from the first row.
            longer = [o.split() for o in self.orders if o.split()[:-1] == names]
            if longer and any(len(row.cells) > len(first.cells) for row in rows):
                names, filled = longer[0], [*filled, len(first.cells)]
            return {n: Place(by_name[n], at) for n, at in zip(names, filled, strict=True)}
        orders = " or ".join(f"'{order}'" for order in self.orders)
        raise first.error(
            f"there are {len(filled)} cells; without a header a row must be {orders}"
            if orders
            else f"there is no header above this row; {self._choices()}"
        )

    def _data(self, rows: Sequence[Row], places: dict[str, Place], width: int) -> list[Record]:
        """A row that starts with # is a comment, unless a name such as "#1" stands there."""
        starts_with_name = any(p.index == 0 and p.column.is_text for p in places.values())
        required = sum(column.required for column in self.columns)
        records = []
        for row in rows:
            if row.is_marked:
                is_whole = starts_with_name and self._numbers(row) >= required
                if not is_whole or not re.match(r"#[^#\s]", row.cells[0]):
                    continue
                is_name = row.cells[0][1].isdigit()
                fate = "is read as a name" if is_name else "is skipped; put a real name in quotes"
                inputs.warn(f"{row.path}, line {row.line}: '{row.cells[0]}' {fate}")
                if not is_name:
                    continue
            if len(row.cells) > width:
                raise row.error(f"there are {len(row.cells)} cells, but the table has {width}")
            records.append(Record(row, places))
        return records


def _without_mark(row: Row) -> Row:
    first = row.cells[0].lstrip("# ")
    return replace(row, cells=[first] * bool(first) + row.cells[1:]) if row.is_marked else row


def _refuse_data_above(header: Row, first: Row | None) -> None:
    if first and first.line < header.line and len(first.cells) == len(header.cells):
        numbers = sum(bool(_NUMBER_AND_UNIT.fullmatch(cell)) for cell in first.cells)
        if 2 * numbers > len(first.cells):
            raise first.error(f"this looks like data, but the header is in line {header.line}")


def _without_totals(records: list[Record]) -> list[Record]:
    """Leave out a row that is called a total and adds up. Never take one for data unannounced."""
    kept: list[Record] = []
    for record in records:
        name, is_last = record.text("name"), record is records[-1]
        where = f"{record.row.path}, line {record.row.line}"
        if _SUM.search(name.replace("_", " ")) and any(_sums(record, kept)):
            inputs.warn(f"{where}: '{name}' adds up the rows above it, and is left out")
            continue
        if re.fullmatch(rf"(?i)({_TOTAL}|average):?", name) or (
            is_last and kept and re.search(rf"(?i)\b{_TOTAL}\b", name)
        ):
            raise record.row.error(f"'{name}' looks like a summary; remove the row, or rename it")
        if is_last and "name" in record.places and len(kept) > 1 and all(_sums(record, kept)):
            inputs.warn(f"{where} is read as data, although it adds up the rows above it")
        kept.append(record)
    return kept


def _sums(record: Record, above: Sequence[Record]) -> list[bool]:
    """Tell for each of the row's numbers if it is the sum of those above, to three digits."""
    found = []
    for name, place in record.places.items():
        with contextlib.suppress(InputError):
            if not place.column.is_text and (total := record.number(name)):
                parts = [row.number(name) for row in above if row.text(name)]
                found.append(math.isclose(total, sum(parts), rel_tol=1e-3))
    return found if len(above) > 1 or all(found) else [False]
