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
_SUMMARY = re.compile(r"(?i)(?<![\w-])(sub-?)?totals?(?![\w-])|\bparams:?$")
_AVERAGE = re.compile(r"(?i)(average|avg|mean|median):?")
_ROUNDING, _NEARLY = 1e-3, 0.1

Numbers = Mapping[str, float]


def without_totals(records: Sequence[Record]) -> list[Record]:
    """Leave out a row that is called a total and adds up. Never take one for data unannounced."""
    kept: list[Record] = []
    sums: dict[str, float] = defaultdict(float)
    since_subtotal: dict[str, float] = defaultdict(float)
    for record in records:
        name, own = record.text("name"), _numbers(record)
        where = f"{record.row.path}, line {record.row.line}"
        if _SUM.search(name.replace("_", " ")) and (_near(own, sums) or _near(own, since_subtotal)):
            inputs.warn(f"{where}: '{name}' adds up the rows above it, and is left out")
            since_subtotal.clear()
            continue
        ends_table = record is records[-1] and len(kept) > 1
        if _SUMMARY.search(name) or (ends_table and _summarizes(record, kept, sums)):
            raise record.row.error(f"'{name}' looks like a summary; remove the row, or rename it")
        if ends_table and len(own) > 2 and _near(own, sums):
            inputs.warn(f"{where} is read as data, although it adds up the rows above it")
        kept.append(record)
        for column, value in own.items():
            sums[column] += value
            since_subtotal[column] += value
    return kept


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


def _summarizes(last: Record, above: Sequence[Record], sums: Numbers) -> bool:
    """A layer may be called "sum" or "average", so the numbers must fit the name too."""
    name, own = last.text("name"), _numbers(last)
    if not _AVERAGE.fullmatch(name):
        return name.lower().rstrip(":") == "sum" and any(
            _near({column: value}, sums, _NEARLY) for column, value in own.items()
        )
    rows = [_numbers(record) for record in above]
    columns = {column: [row.get(column, 0) for row in rows] for column in sums}
    return all(column in own and min(v) <= own[column] <= max(v) for column, v in columns.items())
