# SPDX-License-Identifier: BSD-3-Clause
"""Two runs side by side, as text for a terminal and as a page."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from orrery import accuracy
from orrery.report import declarations, differences, families
from orrery.report.differences import ABSENT, Metric
from orrery.report.page import Page
from orrery.report.words import RESULTS, name_and_unit, time_unit, typeset
from orrery.runs import Run
from orrery.textfiles import readable
from orrery.units import readable_time

_MOST_DIGITS = 17


@dataclass
class _Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: This is said if there are no rows. If it is empty too, the table is left out.
    otherwise: str = ""
    #: Whether it is shown only on request.
    minor: bool = False

    def __post_init__(self) -> None:
        filled = [any(column) for column in zip(*self.rows, strict=True)]
        self.headings = list(compress(self.headings, filled))
        self.rows = [list(compress(row, filled)) for row in self.rows]


def _tables(a: Run, b: Run) -> list[_Table]:
    metrics = differences.metrics(a, b)
    declared = {**declarations(b), **declarations(a)}

    def metric_table(
        title: str, chosen: list[Metric], otherwise: str = "", minor: bool = False
    ) -> _Table:
        rows = []
        for one in chosen:
            (unit, meaning), scale = declared[one.name], 1.0
            if unit == "s":
                unit, scale = time_unit(max(abs(one.a or 0), abs(one.b or 0)))
            rows.append((one.name, *_values(one, scale), one.change, unit, meaning))
        return _Table(
            title, ("Metric", "A", "B", "Change", "Unit", "Meaning"), rows, otherwise, minor
        )

    shared = [one for one in metrics if one.a is not None and one.b is not None]
    findings = [
        (name, typeset(run.findings[0]["text"]) if run.findings else "Nothing would gain 1%.")
        for name, run in (("A", a), ("B", b))
        if "causes" in run.tables
    ]
    return [
        _Table("First findings", ("Run", "Finding"), findings),
        _Table("Options that differ", ("Option", "A", "B", ""), differences.options(a, b), "None."),
        _Table(
            "Options that only one config has",
            ("Option", "A", "B", ""),
            differences.lone_options(a, b),
            minor=True,
        ),
        _Table(
            "Parameters of the elements that differ",
            ("Parameter", "A", "B", ""),
            differences.elements(a, b),
            "None.",
        ),
        metric_table(
            "Metrics that differ",
            [one for one in shared if one.a != one.b],
            otherwise="None." if shared else "The runs have no metric in common.",
        ),
        metric_table(
            "Metrics that only one run has", [one for one in metrics if one not in shared]
        ),
        metric_table(
            "Metrics that are equal", [one for one in shared if one.a == one.b], minor=True
        ),
    ]


def _values(metric: Metric, scale: float) -> list[str]:
    """Returns both values, with more digits than usual if it takes those to tell them apart."""
    values = [value and value * scale for value in (metric.a, metric.b)]
    texts = [ABSENT if value is None else readable(value) for value in values]
    for digits in range(5, _MOST_DIGITS + 1):
        if texts[0] == texts[1] and metric.a != metric.b:
            texts = [f"{value:,.{digits}g}" for value in values]
    return texts


def _about(run: Run) -> str:
    config, engine, seed, version = map(run.results.get, ("config", "engine", "seed", "version"))
    return f"{run.folder}: {config}, seed {seed}, engine {engine}, Orrery {version}"


def _warnings(a: Run, b: Run) -> list[str]:
    return [f"In {name}: {text}" for name, run in (("A", a), ("B", b)) for text in run.warnings]


def comparison_text(a: Run, b: Run, everything: bool = False) -> str:
    lines = [f"A  {_about(a)}", f"B  {_about(b)}"]
    if answer := _answer(a, b):
        lines += ["", *(f"{caption}: {value}" for caption, value in answer.items())]
    lines += [f"Warning: {warning}" for warning in _warnings(a, b)]
    for table in _tables(a, b):
        if table.rows and (everything or not table.minor):
            lines += ["", table.title, *_aligned([table.headings, *table.rows])]
        elif table.rows:
            lines += ["", f"{table.title}: {len(table.rows)}, which --all lists."]
        elif table.otherwise:
            lines += ["", table.title, f"  {table.otherwise}"]
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Returns the rows as lines. The column of meanings is left out, since it would not fit."""
    columns = [column for column in zip(*rows, strict=True) if column[0] != "Meaning"]
    padded = []
    for column in columns:
        pad = str.rjust if column[0] in ("A", "B", "Change") else str.ljust
        width = max(map(len, column))
        padded.append([pad(cell, width) for cell in column])
    return (("  " + "  ".join(cells)).rstrip() for cells in zip(*padded, strict=True))


def _answer(a: Run, b: Run) -> dict[str, str]:
    """The result that both runs have, and its change."""
    shared = {one.name: one for one in differences.metrics(a, b) if None not in (one.a, one.b)}
    key = next((key for key in (*RESULTS, "accepted_load", "sys_efficiency") if key in shared), "")
    if not key:
        return {}
    name, unit = name_and_unit(key)
    text = readable_time if unit == "s" else readable
    return {
        f"{name} of A": text(a.metrics[key]),
        f"{name} of B": text(b.metrics[key]),
        "Change from A to B": shared[key].change or "none",
    }


def comparison_page(a: Run, b: Run, thorough: bool = False) -> Page:
    page = Page("Comparison of two runs", f"A is {_about(a)}. B is {_about(b)}.", wide=True)
    page.tiles(_answer(a, b))
    of_a, of_b = accuracy.of_run(a.results), accuracy.of_run(b.results)
    page.accuracy(
        of_a if of_a == of_b else [*(f"A: {t}" for t in of_a), *(f"B: {t}" for t in of_b)]
    )
    for warning in _warnings(a, b):
        page.warning(warning)
    for table in _tables(a, b):
        if table.rows and table.minor:
            page.table(table.headings, table.rows, folded=f"{table.title} ({len(table.rows)})")
        elif table.rows:
            page.heading(table.title)
            page.table(table.headings, table.rows)
        elif table.otherwise:
            page.heading(table.title)
            page.text(table.otherwise)
    for left, right in zip(_sections(a, thorough), _sections(b, thorough), strict=True):
        page.side_by_side(left, right)
    return page


def _sections(run: Run, thorough: bool) -> list[Page]:
    """Each family's part of the run's report. Some write files beside it, so they get a copy."""
    pages = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in run.folder.iterdir():
            if path.is_file() and path.suffix != ".html":
                shutil.copyfile(path, Path(scratch, path.name))
        copy = Run(scratch)
        for family in families():
            pages.append(Page(""))
            family.add_sections(pages[-1], copy, thorough)
            pages[-1].replace(scratch, str(run.folder))
    return pages
