# SPDX-License-Identifier: BSD-3-Clause
"""The table in which users list outages."""

import math
from pathlib import Path

from orrery import inputs
from orrery.batch.outages import Outage
from orrery.errors import InputError
from orrery.tables import Column, Record, Table, split_rows
from orrery.units import SECONDS, seconds_of

_MOST_OUTAGES = 20_000
TABLE = Table(
    [
        Column("part kind type component", is_text=True),
        Column("name id number which", is_text=True),
        Column("start begin begins at", "time", {"": 0, **SECONDS}),
        Column("duration lasts length downtime", "time", {"": 0, **SECONDS}, required=False),
        Column("slowdown factor", "slow", required=False),
    ],
    orders=["part name start", "part name start duration", "part name start duration slowdown"],
)


def read_outages(path: str | Path) -> list[Outage]:
    inputs.note(path)
    records = TABLE.read(path)
    if not 0 < len(records) <= _MOST_OUTAGES:
        raise InputError(f"{path} has {len(records):,} outages, but needs 1 to {_MOST_OUTAGES:,}")
    return [_outage(record) for record in records]


def outage_from(text: str) -> Outage:
    """Reads one row of the table of outages, such as "link,0-1,2ms,5ms"."""
    if not 3 <= len(cells := text.split(",")) <= len(TABLE.columns):
        raise InputError(f"--outage is '{text}', but must be PART,NAME,START[,DURATION[,SLOWDOWN]]")
    header = ",".join(column.name for column in TABLE.columns[: len(cells)])
    try:
        (record,) = TABLE.records(split_rows("", [header, text]))
        return _outage(record)
    except (InputError, ValueError) as error:
        raise InputError(
            f"--outage is '{text}': {str(error).partition(': ')[2] or error}"
        ) from None


def _outage(record: Record) -> Outage:
    def seconds(column: str) -> float:
        text = record.text(column)
        if (value := seconds_of(text) if ":" in text else None) is None:
            value = record.number(column)
        if value == 0 and any(digit in text for digit in "123456789"):
            raise record.row.error(f"{column} '{text}' needs a unit, as in {text}ms")
        if not 0 <= value < math.inf:
            raise record.row.error(f"{column} is '{text}', but must be 0 or more")
        return value

    start = seconds("start")
    duration = seconds("duration") if record.text("duration") else None
    slowdown = record.number("slowdown") if record.text("slowdown") else None
    try:
        return Outage(record.text("part").lower(), record.text("name"), start, duration, slowdown)
    except InputError as error:
        raise record.row.error(str(error)) from None
