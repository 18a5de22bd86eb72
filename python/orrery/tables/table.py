# SPDX-License-Identifier: BSD-3-Clause
"""Finds a table's header and its rows of data. What is not understood is refused by name."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from pathlib import Path

from orrery import inputs
from orrery.tables.columns import Column, words_of
from orrery.tables.records import NUMBER_AND_UNIT, Place, Record
from orrery.tables.rows import Row, split_rows
from orrery.tables.totals import without_totals
from orrery.textfiles import read_lines

_REMARK = re.compile(r"(?i)(note|comment|remark)s?\b")
_FIGURE = re.compile(r"(?i)[-+.<>~]*\d|(yes|no|true|false)$")
_NO_AMOUNT = re.compile(
    r"(?i)(?<!per )(?<!/ )\b((flow)?id|idx|index|row|line|no|unnamed|tag|step|start|time|timestamp"
    r"|latency|duration)\b|^\W*$"
)
_NO_UNIT = ("-", "count", "#")
_MOST_ROWS_ABOVE_HEADER = 100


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
            if below and not below[0].is_marked and self._is_units(below[0]):
                units = ["" if cell in _NO_UNIT else cell for cell in below.pop(0).cells]
                pairs = zip_longest(header.cells, units, fillvalue="")
                header = replace(header, cells=[f"{name} {unit}".strip() for name, unit in pairs])
            self._refuse_stray_units([row for row in rows if row.line < header.line] + below[:1])
            places = self._places(header, [row for row in below if not row.is_marked])
        elif first:
            titles = [row for row in rows if row.line < first.line and not row.is_marked]
            _check_titles(titles, first)
            below = [row for row in rows if row.line >= first.line or row.is_marked]
            places = self._places_by_order(first, [row for row in below if not row.is_marked])
        else:
            return []
        width = len(header.cells) if header else 1 + max(place.index for place in places.values())
        return without_totals(self._data(below, places, width))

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
                fits = len(row.cells) == width or len(row.cells) == named > width
                return is_above(row) and fits and named >= min(2, width)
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
        return all(cell in _NO_UNIT or self._is_unit(cell) for cell in row.cells)

    def _refuse_stray_units(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if len(row.cells) > 1 and self._is_units(row):
                raise row.error("these units belong in the headings, or in a plain row below them")

    def _numbers(self, row: Row) -> int:
        parts = map(NUMBER_AND_UNIT.fullmatch, row.cells)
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
            if heading in ("", "#") and _are_row_numbers(cells):
                continue
            column = self._column_headed(header, heading, cells)
            if column and column.name == "name" and "name" in places:
                if "name" in heading.lower():  # It is a better name than an id.
                    heading, places["name"] = (
                        header.cells[places["name"].index],
                        Place(column, index),
                    )
                column = None
            if column is None:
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
        missing = [c for c in self.columns if not any(map(c.understands, header.cells))]
        are_units = heading.lower() == "unit" or all(len(c) > 1 and self._is_unit(c) for c in cells)
        are_flags = set(map(str.lower, cells)) <= {"y", "n"}
        if not any(map(_FIGURE.match, cells)) and not (cells and (are_units or are_flags)):
            has_digits = any(map(str.isdigit, "".join(cells)))
            if not any(
                c in missing and not c.is_text and (c.required or has_digits) for c in named
            ):
                return None
        elif (found := next((c for c in self.columns if c.takes_any_heading), None)) and not (
            heading.lower() == "unit"
            or any(c.required for c in missing)
            or _NO_AMOUNT.search(" ".join(words_of(heading)))
            or (cells[0] == "0" and _are_row_numbers(cells))
        ):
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


def _are_row_numbers(cells: Sequence[str]) -> bool:
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _check_titles(titles: Sequence[Row], first: Row) -> None:
    """Above a table with no header, a damaged row or unknown headings could pass for a title."""
    for row in titles:
        numbers = [bool(re.match(r"\d(?!.* [A-Za-z])", cell)) for cell in row.cells]
        if any(map(all, pairwise(numbers))):
            raise row.error(
                f"there are {len(row.cells)} cells, but the table has {len(first.cells)}"
            )
    if titles and len(titles[-1].cells) == len(first.cells) > 1:
        inputs.warn(
            f"{first.path}, line {titles[-1].line} names no column, and is taken as a title"
        )


def _refuse_data_above(header: Row, first: Row | None) -> None:
    if first and first.line < header.line and len(first.cells) == len(header.cells):
        numbers = sum(bool(NUMBER_AND_UNIT.fullmatch(cell)) for cell in first.cells)
        if 2 * numbers > len(first.cells):
            raise first.error(f"this looks like data, but the header is in line {header.line}")
