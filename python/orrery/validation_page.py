# SPDX-License-Identifier: BSD-3-Clause
"""The validation as a table, as stored files, and as the page that is made from those."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, median

from orrery import native, validation_plots
from orrery.accuracy import error_text
from orrery.errors import InputError
from orrery.runs import read_versioned
from orrery.textfiles import markdown_table, write_whole
from orrery.validation import Row, families, worst_error

FORMAT = 2
PAGE = "validation.md"
#: Beside the page. It holds FAMILY.json, FAMILY.svg and the overview.
DATA_FOLDER = "validation"
OVERVIEW = "overview.svg"
HEADINGS = (
    "Figure",
    "Source",
    "Evidence",
    "Reference",
    "Ours",
    "Error",
    "Allowed",
    "Kind",
    "Engine",
    "Holds",
)
_SUMMARY_HEADINGS = (
    "Family",
    "What is compared",
    "Evidence",
    "Calibrated",
    "Predicted",
    "Predictions that miss",
    "Median error",
    "Worst prediction",
)
_COMPARED = {
    "applications": "Run times of two GPU applications, Airfoil and PWscf",
    "dragonfly": "Saturation rates and latencies of Dragonfly networks",
    "file_system": "Rates of writing and of metadata calls on ARCHER's Lustre",
    "flow": "Times of MPI calls under the flow model, on up to 2,048 nodes",
    "genz_monitor": "The published study of the packet monitor, which no hardware has",
    "gpu_node": "GPU copies, kernels, NCCL's collectives and convolutional networks",
    "io_scheduler": "Efficiency of jobs that share a file system",
    "knl_memory": "Bandwidth, latency and energy of a node's memory",
    "llm": "Time of a training step of a transformer",
    "machine": "The whole machine, against its parts alone and arithmetic",
    "mpi": "Times of MPI calls under the packet model",
    "network": "Fat trees, tori and congestion control",
    "surrogate": "OpenSBLI's run times on ARCHER, predicted from five of them",
    "workload": "Latency of a message on Cray's Aries network",
}

_SOURCE_HEADINGS = (
    "Source",
    "Calibrated",
    "Median error",
    "Hold",
    "Predicted",
    "Median error",
    "Hold",
)
#: A family with more has a page of its own for them, and a line for each source on the main page.
_MOST_ROWS_ON_PAGE = 200

_GENERATED = "<!-- Generated: orrery validate --write docs -->"
_INTRODUCTION = """\
# Validation

This page shows how Orrery's predictions compare with other people's measurements of real machines.

![Predicted against measured, for every real machine]({overview})

Each dot is a prediction, and a perfect one lies on the dark line. The left side has those that are
times. The right side also has the rates, so a ratio below 1 is a time that is too short or a rate
that is too low. A pair of ticks stands for one row that sums up many measurements, and marks their
median or mean error in both directions. Measurements that were used to set a parameter are not
drawn. Most predictions are not blind, since the models were written or corrected with the
measurements in view; each part's page says which.

{summary}

A *family* is the group of rows that checks one part of Orrery. Each row sets one of our results
beside a reference, and its error is ours over the reference, less one. The row is *calibrated* if
its reference was used to set a parameter, and otherwise *predicted*. It *misses* if its error is
more than the row allows. The table's errors are those of the predicted rows, in either direction.
The worst prediction is the one that is off by the largest factor.

The evidence is a *measurement* of real hardware by other people, or a *peer*: the result of another
simulator, or a published result of a model. Agreement with arithmetic or with another of our own
models shows only *consistency*, and the table leaves it out.
{consistency}

[The batch scheduler](batch.md) has no rows here. Its own page compares it with a real run of Slurm.

## Reading and repeating the rows

Each family's page has the method, the full citations and the causes of the misses. Where an error
is allowed with ≥ or ≤, the reference is a bound of arithmetic, and only one direction counts. In
the plots below, a grey bar is what a row allows. A dot is its error: hollow if calibrated, grey if
it shows only consistency, and red if it misses. A triangle is off the scale.

| Command | Does |
| --- | --- |
| `orrery validate --quick` | Checks the cheap rows of every family, as the tests do |
| `orrery validate FAMILY --engine sst` | Prints one family's whole table, measured under SST |
| `orrery validate FAMILY --with OPTION=VALUE` | Shows how the figures depend on an option |
| `orrery validate --write docs [FAMILY...]` | Measures, stores, and rewrites this page |
| `orrery validate --write docs --stored` | Rewrites this page from the stored figures |

A miss makes the exit status 1. With `--quick`, a known miss does so only if it has got worse.
After an interruption, `--write` uses the runs that had finished, unless Orrery has changed.
"""


def _stored_file(folder: Path, family: str) -> Path:
    return folder / DATA_FOLDER / f"{family}.json"


def store(folder: Path, family: str, rows: Sequence[Row]) -> None:
    """With a line for each figure, so that a diff shows which have moved."""
    head = json.dumps({"format": FORMAT, "version": native.version()})[:-1]
    lines = ",\n".join(json.dumps(asdict(row), ensure_ascii=False) for row in rows)
    write_whole(_stored_file(folder, family), f'{head}, "figures": [\n{lines}\n]}}\n')


def load(folder: Path, family: str) -> list[Row]:
    """Nothing, for a family that has not been measured."""
    path = _stored_file(folder, family)
    if not path.exists():
        return []
    try:
        rows = [Row(**figure) for figure in read_versioned(path, FORMAT)["figures"]]
        for row in rows:
            row.cells()
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged; validate {family} again, with --write") from None
    return rows


def write_page(folder: Path) -> Path:
    stored = {family: load(folder, family) for family in families()}
    summary = markdown_table(
        _SUMMARY_HEADINGS,
        (line for family, rows in stored.items() for line in _summary(family, rows)),
    )
    checks = [row for rows in stored.values() for row in rows if not row.validates]
    consistency = (
        f"Such rows number {len(checks)}, and {sum(not row.holds for row in checks)} of them miss."
    )
    overview = f"{DATA_FOLDER}/{OVERVIEW}"
    write_whole(folder / overview, validation_plots.overview(stored))
    opening = _INTRODUCTION.format(overview=overview, summary=summary, consistency=consistency)
    parts = [_GENERATED + "\n", opening]
    for family, rows in stored.items():
        parts.append(f"## {family}\n")
        if not rows:
            parts.append("Not measured.\n")
            continue
        if (folder / f"{family}.md").exists():
            parts.append(f"[The method, and the causes of any misses]({family}.md#accuracy).\n")
        numbered = ((number, *row.cells()) for number, row in enumerate(rows, start=1))
        table = markdown_table(("Row", *HEADINGS), numbered) + "\n"
        if len(rows) > _MOST_ROWS_ON_PAGE:
            write_whole(
                folder / DATA_FOLDER / f"{family}.md", f"{_GENERATED}\n\n# {family}\n\n{table}"
            )
            parts.append(markdown_table(_SOURCE_HEADINGS, _by_source(rows)) + "\n")
            parts.append(f"[All {len(rows):,} rows]({DATA_FOLDER}/{family}.md).\n")
        else:
            write_whole(folder / DATA_FOLDER / f"{family}.svg", validation_plots.errors(rows))
            parts += [f"![The error of each row]({DATA_FOLDER}/{family}.svg)\n", table]
    write_whole(folder / PAGE, "\n".join(parts))
    return folder / PAGE


def _summary(family: str, rows: Sequence[Row]) -> Iterator[tuple[object, ...]]:
    """A line for each kind of evidence that validates the family."""
    link, compared = f"[{family}](#{family})", _COMPARED.get(family)
    kinds = sorted({row.evidence for row in rows if row.validates})
    if not kinds:
        yield link, compared, "none", 0, 0, None, None, None
    for kind in kinds:
        alike = [row for row in rows if row.evidence == kind]
        predicted = [row for row in alike if not row.calibrated]
        errors = [abs(row.error) for row in predicted]
        yield (
            link,
            compared,
            kind,
            len(alike) - len(predicted),
            len(predicted),
            sum(not row.holds for row in predicted),
            f"{median(errors):.1%}" if errors else None,
            error_text(worst_error(predicted)) if errors else None,
        )


def _by_source(rows: Sequence[Row]) -> Iterator[tuple[object, ...]]:
    for source in dict.fromkeys(row.source for row in rows):
        cells: list[object] = [source]
        for calibrated in (True, False):
            own = [row for row in rows if (row.source, row.calibrated) == (source, calibrated)]
            error = f"{median(abs(row.error) for row in own):.1%}" if own else None
            cells += [len(own), error, f"{fmean(row.holds for row in own):.0%}" if own else None]
        yield tuple(cells)
