# SPDX-License-Identifier: BSD-3-Clause
"""A row of data whose cells are known by their columns."""

import re
from dataclasses import dataclass

from orrery.tables.columns import Column
from orrery.tables.rows import Row

NUMBER_AND_UNIT = re.compile(r"([-+]?[\d.,:' -]*[\d.](?:[eE][-+]?\d+)?)\s*([^\W\d_]*)")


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
        parts = NUMBER_AND_UNIT.fullmatch(text)
        digits, unit = parts.groups() if parts else (text, "")
        if unit and not place.column.has_unit(unit):
            raise self.row.error(
                f"{name} '{text}' has the unit '{unit}', but docs/tables.md lists others"
            )
        return self.row.number(digits, name) * place.column.units[(unit or place.unit).lower()]

    def count(self, name: str, least: int = 0) -> int:
        return self.row.count(self.text(name), name, least)
