# SPDX-License-Identifier: BSD-3-Clause
"""The reader of users' tables. A table declares its columns, and docs/tables.md has the rules."""

from orrery.tables.columns import Column
from orrery.tables.records import Record
from orrery.tables.rows import Row, split_rows
from orrery.tables.table import Table

__all__ = ["Column", "Record", "Row", "Table", "split_rows"]
