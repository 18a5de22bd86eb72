# SPDX-License-Identifier: BSD-3-Clause
"""Reads the failures of nodes from a table with a row for each."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from orrery.batch import hostlist
from orrery.errors import InputError
from orrery.tables import Row
from orrery.tables.columns import words_of
from orrery.tables.dates import Dates
from orrery.units import SECONDS, seconds_of

MOST_FAILURES = 100_000
MOST_TITLES = 100
_MOST_BYTES = 200_000_000
#: A time from the start of a log is at most this, which is 300 years.
_LATEST_S = 1e10
#: Each column has its headings here, without their units and punctuation.
_HEADINGS = {
    "node": "node nodenum nodeid nodename host hostname server",
    "start": "start starttime started probstarted time timestart failed failedat",
    "end": "end endtime ended probfixed timeend repaired repairedat fixed",
    "duration": "duration downtime repairtime",
    "date": "date day",
    "system": "system cluster",
    "nodes": "nodes",
}


class Failure(NamedTuple):
    node: str
    start_s: float
    end_s: float


class FailureTable:
    """If it ``is_dated``, its times are Unix times. A failure with no end has an infinite one."""

    def __init__(self, path: str | Path, rows: Sequence[Row], system: str | None) -> None:
        self._path, self._dates = path, Dates(path, _MOST_BYTES)
        #: It is None until the first time has been read.
        self.is_dated: bool | None = None
        data = self._of_system(self._below_header(rows), system)
        counts = (row.count(text, "nodes") for row in data if (text := self._cell(row, "nodes")))
        self.stated_nodes = max(counts, default=0)
        self.failures: list[Failure] = []
        for row in data:
            self.failures += self._failures(row)
            if len(self.failures) > MOST_FAILURES:
                raise InputError(f"{path} has over {MOST_FAILURES:,} failures, which is the limit")

    def _below_header(self, rows: Sequence[Row]) -> list[Row]:
        for header in rows[:MOST_TITLES]:
            self._places = _places_in(header)
            columns = self._places.keys()
            if {"node", "start"} <= columns and columns & {"end", "duration"}:
                break
        else:
            raise InputError(
                f"{self._path} needs a header with the columns node, start, and end or duration"
            )
        below = [row for row in rows if row.line > header.line and row.cells != header.cells]
        for row in below:
            if row.is_marked and re.match(r"#[^#\s]", row.cells[0]) and self._cell(row, "start"):
                raise row.error("this may be a failure or a comment; drop its #, or the line")
            if not row.is_marked and self._may_be_shifted(row, len(header.cells)):
                raise row.error(
                    f"there are {len(row.cells)} cells, but the header has {len(header.cells)}"
                )
        return [row for row in below if not row.is_marked]

    def _may_be_shifted(self, row: Row, width: int) -> bool:
        """Extra cells are harmless only if they continue a last column of free text."""
        is_last_read = any(place == width - 1 for place, _ in self._places.values())
        return len(row.cells) > width and (is_last_read or row.cells[width - 1][:1].isdigit())

    def _of_system(self, rows: Sequence[Row], system: str | None) -> list[Row]:
        if system and "system" not in self._places:
            raise InputError(f"log_system is set, but {self._path} has no column of systems")
        systems = sorted({self._cell(row, "system") for row in rows}, key=lambda s: (len(s), s))
        chosen = system or "".join(systems[:1] if len(systems) == 1 else [])
        if systems and (chosen not in systems or (not system and len(systems) > 1)):
            raise InputError(
                f"{self._path} has the systems {', '.join(systems[:50])}; choose one with "
                "--log-system"
            )
        return [row for row in rows if self._cell(row, "system") == chosen]

    def _cell(self, row: Row, column: str) -> str:
        place = self._places[column][0] if column in self._places else len(row.cells)
        return row.cells[place] if place < len(row.cells) else ""

    def _span(self, row: Row, column: str) -> float | None:
        """Returns the seconds of a time with a unit, or None if the cell holds something else."""
        text, unit = self._cell(row, column), self._places[column][1]
        parts = re.fullmatch(r"(\d[\d., ]*(?:[eE][-+]?\d+)?|\.\d+)\s*([^\W\d_]*)", text)
        if not parts or re.fullmatch(r"\d+\.\d+\.\d+", text):
            return seconds_of(text)
        number = row.number(parts[1].strip(), column)
        unit = SECONDS.get(parts[2].lower(), 0) if parts[2] else unit
        if column != "duration" and not parts[2] and unit in (0, 1) and number >= 1e8:
            return None
        if not unit and number > 0:
            raise row.error(f"{column} '{text}' needs a unit, there or in its heading")
        if number * unit > _LATEST_S:
            raise row.error(f"{column} is '{text}', which is over 300 years")
        return number * unit

    def _moment(self, row: Row, column: str) -> float | None:
        if not (text := self._cell(row, column)):
            return None
        if is_clock := "date" in self._places and re.fullmatch(
            r"\d\d?:[\d:]+( ?[AaPp][Mm])?", text
        ):
            text = f"{self._cell(row, 'date')} {text}"
        seconds = None if is_clock else self._span(row, column)
        is_date = seconds is None
        try:
            seconds = (
                self._dates.seconds(re.sub(r"^(\d+)\.\d*$", r"\1", text)) if is_date else seconds
            )
        except ValueError as error:
            raise row.error(f"{column} is '{text}', but must be {error}") from None
        if seconds is not None and self.is_dated not in (None, is_date):
            raise row.error(f"{column} is '{text}', so dates are mixed with other times")
        self.is_dated = self.is_dated if seconds is None else is_date
        return seconds

    def _failures(self, row: Row) -> list[Failure]:
        nodes, start = self._cell(row, "node"), self._moment(row, "start")
        if not nodes or start is None:
            raise row.error("the failure has no " + ("start" if nodes else "node"))
        if nodes.lower() in ("total", "grand total", "sum", "average", "mean", "all"):
            raise row.error(f"'{nodes}' is not one node; remove the row, or name the nodes")
        end = self._moment(row, "end")
        if end is None and (text := self._cell(row, "duration")):
            if (duration := self._span(row, "duration")) is None:
                raise row.error(f"duration is '{text}', but must be a time such as 90min")
            end = start + duration
        if end is not None and end < start:
            raise row.error("the failure ends before it starts")
        try:
            names = hostlist.expand(nodes) if re.search(r"[\[,]", nodes) else [nodes]
        except InputError as error:
            raise row.error(str(error)) from None
        return [Failure(name, start, math.inf if end is None else end) for name in names]


def _places_in(header: Row) -> dict[str, tuple[int, float]]:
    """Each column has its place, and the seconds of the unit in its heading, or else 0."""
    places: dict[str, tuple[int, float]] = {}
    for place, heading in enumerate(header.cells):
        words = [word for word in map(str.lower, words_of(heading)) if word not in ("in", "the")]
        unit = SECONDS[words.pop()] if len(words) > 1 and words[-1] in SECONDS else 0
        for column, headings in _HEADINGS.items():
            if "".join(words) not in headings.split():
                continue
            if column in places:
                other = header.cells[places[column][0]]
                raise header.error(
                    f"'{other}' and '{heading}' could both be the {column}; remove one"
                )
            places[column] = place, unit
    return places
