# SPDX-License-Identifier: BSD-3-Clause
"""Keeps a spreadsheet's totals and averages out of a table's data."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from orrery import inputs
from orrery.errors import InputError
from orrery.tables.records import Record

_SUM = re.compile(r"(?i)\b((sub)?totals?|sum)\b")
#: "total-energy" may be a job, but "climate total" and "Trainable params" are summaries.
_SUMMARY = re.compile(r"(?i)(?<![\w-])(sub-?|grand_)?totals?(?![\w-])|trainable params|^params:?$")
_AVERAGE = re.compile(r"(?i)(average|avg|mean|median):?")
_ROUNDING, _NEARLY = 1e-3, 0.1

Numbers = Mapping[str, float]


def without_totals(records: Sequence[Record]) -> list[Record]:
    """Leave out a row that is called a total and adds up. Never take one for data unannounced."""
    numbers = list(map(_numbers, records))
    whole = _sum(numbers)
    are_named = all(record.text("name") for record in records[:-1])
    kept: list[Record] = []
    above, since_subtotal = _sum([]), _sum([])
    for record, own in zip(records, numbers, strict=True):
        name, is_last = record.text("name"), record is records[-1]
        where = f"{record.row.path}, line {record.row.line}"
        is_sum = _SUM.search(name.replace("_", " ")) or (not name and are_named and len(kept) > 1)
        if is_sum and (_near(own, above) or _near(own, since_subtotal)):
            inputs.warn(f"{where}: '{name}' adds up the rows above it, and is left out")
            since_subtotal.clear()
            continue
        others = {column: whole[column] - value for column, value in own.items()}
        # A layer may be called "sum" or "average", so the numbers must fit the name too.
        nearly = sum(_near({column: value}, above, _NEARLY) for column, value in own.items())
        is_bare_sum = is_last and name.lower().rstrip(":") == "sum"
        is_average = _AVERAGE.fullmatch(name) and (
            (len(kept) > 1 and _within(own, numbers[: len(kept)]))
            or _near({c: value * (len(records) - 1) for c, value in own.items()}, others, _NEARLY)
        )
        is_partial_sum = name and is_sum and len(kept) > 1 and nearly >= (1 if is_bare_sum else 2)
        if _SUMMARY.search(name) or is_average or is_partial_sum:
            raise record.row.error(f"'{name}' looks like a summary; remove the row, or rename it")
        if (is_last or not kept) and len(records) > 2 and len(own) > 2 and _near(own, others):
            inputs.warn(f"{where} is read as data, although it adds up the other rows")
        kept.append(record)
        for column, value in own.items():
            above[column] += value
            since_subtotal[column] += value
    return kept


def _sum(rows: Sequence[Numbers]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for row in rows:
        for column, value in row.items():
            sums[column] += value
    return sums


def _numbers(record: Record) -> Numbers:
    """The row's numbers that are not zero."""
    found = {}
    for name, place in record.places.items():
        with contextlib.suppress(InputError):
            if not place.column.is_text and (value := record.number(name)):
                found[name] = value
    return found


def _near(own: Numbers, sums: Numbers, tolerance: float = _ROUNDING) -> bool:
    return bool(own) and all(math.isclose(own[n], sums[n], rel_tol=tolerance) for n in own)


def _within(own: Numbers, rows: Sequence[Numbers]) -> bool:
    """An average fills the columns that every row fills, and lies within each column's range."""
    columns = {name: [row[name] for row in rows if name in row] for name in _sum(rows)}
    return all(
        min(values) <= own[name] <= max(values) if name in own else len(values) < len(rows)
        for name, values in columns.items()
        if name not in ("start", "instances")
    )
