# SPDX-License-Identifier: BSD-3-Clause
"""Derives results from those of the models, as a run ends.

Models only simulate. Rates, comparisons and printed tables come from functions that a builder names
in ``System.summarize``. SST's own Python has ended by then, so the recorder starts this module as a
program, before it writes results.json.
"""

import importlib
import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orrery.runs import Table, records


@dataclass
class Summary:
    """A function reads the models' results from the first two fields, and fills in the rest."""

    measured: Mapping[str, float]
    measured_tables: Mapping[str, Table]
    metrics: dict[str, float] = field(default_factory=dict)
    #: These are new tables, and new columns of the models' tables.
    tables: dict[str, Table] = field(default_factory=dict)
    #: These lines are printed after the headline.
    notes: list[str] = field(default_factory=list)
    #: Each of these sentences says why a figure may not be trusted.
    warnings: list[str] = field(default_factory=list)

    def rows(self, table: str) -> list[dict[str, Any]]:
        return records(self.measured_tables.get(table, {}))

    def add_row(self, table: str, **cells: object) -> None:
        for column, cell in cells.items():
            self.tables.setdefault(table, {}).setdefault(column, []).append(cell)

    # Several workloads in one run may report the same metric. These say how their values combine.
    def add(self, metric: str, value: float) -> None:
        self.metrics[metric] = self.metrics.get(metric, 0) + value

    def keep_max(self, metric: str, value: float) -> None:
        self.metrics[metric] = max(self.metrics.get(metric, value), value)

    def keep_min(self, metric: str, value: float) -> None:
        self.metrics[metric] = min(self.metrics.get(metric, value), value)


def command() -> list[str]:
    """The recorder adds the path of a file that holds the calls to make and the results."""
    python = os.environ.get("ORRERY_PYTHON") or sys.executable or _python_beside_sst()
    start = "import sys; sys.path[:0] = sys.argv[1:2]; import orrery.summary as s; s.main()"
    return [python, "-c", start, str(Path(__file__).parents[1])]


def _python_beside_sst() -> str:
    import sysconfig

    return str(Path(sysconfig.get_config_var("BINDIR"), "python{}.{}".format(*sys.version_info)))


def main() -> None:
    path = Path(sys.argv[-1])
    request = json.loads(path.read_text(encoding="utf-8"))
    summary = Summary(request["metrics"], request["tables"])
    for module, function, arguments in request["input"]:
        getattr(importlib.import_module(module), function)(summary, **arguments)
    answer = {part: getattr(summary, part) for part in ("metrics", "tables", "notes", "warnings")}
    path.write_text(json.dumps(answer), encoding="utf-8")
