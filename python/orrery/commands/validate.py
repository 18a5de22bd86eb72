# SPDX-License-Identifier: BSD-3-Clause
"""Run the reference configurations, and print our figures beside the published ones.

The output is one table in Markdown. A miss stays in it, and makes the exit status 1. All families
in full take most of an hour of CPU time; docs/validation.md is the result.
"""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orrery import validation, validation_page, validation_summary
from orrery.config import Parser
from orrery.errors import InputError, OrreryError
from orrery.launch import Engine
from orrery.processes import usable_cores
from orrery.textfiles import counted, markdown_row, markdown_table
from orrery.validation import Row


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    known = validation.families()
    parser = Parser(prog="orrery validate", description=__doc__)
    parser.add_argument(
        "families", metavar="FAMILY", nargs="*", help=f"Check only these, of {', '.join(known)}."
    )
    parser.add_argument(
        "--quick", action="store_true", help="Check only the rows that take seconds."
    )
    parser.add_argument(
        "--engine",
        choices=["auto", "sst", "builtin"],
        default="builtin",
        help="The runs use this engine. Default: builtin.",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=usable_cores(),
        metavar="N",
        help="Make this many runs at a time. Default: one for each core.",
    )
    parser.add_argument(
        "--with",
        dest="changes",
        type=_change,
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="Give every run this option, such as global-bandwidth=32GB/s.",
    )
    parser.add_argument("--stop-at-miss", action="store_true", help="End at the first miss.")
    parser.add_argument(
        "--write",
        type=Path,
        metavar="DIR",
        help="Store the figures in DIR/validation/, and rewrite DIR/validation.md from all that is "
        "stored there. The same command resumes after an interruption.",
    )
    parser.add_argument(
        "--stored",
        action="store_true",
        help="With --write, use the stored figures and measure nothing.",
    )
    options = parser.parse_intermixed_args(arguments)
    if unknown := set(options.families) - set(known):
        raise InputError(f"there is no family '{min(unknown)}'; choose from {', '.join(known)}")
    if options.write and (options.quick or options.changes or options.stop_at_miss):
        parser.error("--write stores whole results, so takes no --quick, --with or --stop-at-miss")
    if options.stored and not options.write:
        parser.error("--stored needs --write DIR")
    if options.stored and options.families:
        parser.error("--stored rewrites the page of all families, so it takes no FAMILY")
    if options.jobs < 1:
        parser.error(f"--jobs is {options.jobs}, but must be 1 or more")
    options.families = list(dict.fromkeys(options.families or known))
    return options


def _change(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"'{text}' must be OPTION=VALUE")
    return name.lstrip("-").replace("-", "_"), value


def _measure(family: str, engine: Engine, folder: Path, options: argparse.Namespace) -> list[Row]:
    bench = validation.Bench(engine, folder, options.quick, options.jobs, dict(options.changes))
    rows = []
    with contextlib.closing(validation.figures(family, bench)) as figures:
        for figure in figures:
            rows.append(Row.of(figure, engine.name))
            _show(family, rows[-1])
            if options.stop_at_miss and _fails(rows[-1], options):
                raise OrreryError("stopped at the first miss")
    return rows


def _fails(row: Row, options: argparse.Namespace) -> bool:
    """The quick part watches for drift, so it passes a published miss that has got no worse."""
    return not row.holds and not (options.quick and row.misses_as_known)


def _show(family: str, row: Row) -> None:
    print(markdown_row((family, *row.cells())), flush=True)


def _work_folder(engine: Engine) -> Path:
    """Its name changes with the engine and the installation, so that no stale run is resumed."""
    return Path("orrery-runs", f"validation-{engine.installation_digest()[:12]}")


def _measure_and_store(engine: Engine, options: argparse.Namespace) -> list[Row]:
    work = _work_folder(engine)
    (work / validation_page.DATA_FOLDER).mkdir(parents=True, exist_ok=True)
    every = []
    for family in options.families:
        rows = validation_page.load(work, family)
        for row in rows:
            _show(family, row)
        if not rows:
            (work / family).mkdir(exist_ok=True)
            rows = _measure(family, engine, (work / family).resolve(), options)
            validation_page.store(work, family, rows)
            shutil.rmtree(work / family)
        validation_page.store(options.write, family, rows)
        validation_page.write_page(options.write)
        validation_summary.update_source_tree(options.write)
        every += rows
    # What other families left here is theirs to resume.
    for family in options.families:
        (work / validation_page.DATA_FOLDER / f"{family}.json").unlink()
    with contextlib.suppress(OSError):
        os.removedirs(work / validation_page.DATA_FOLDER)
    return every


def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    if options.stored:
        if not any((options.write / validation_page.DATA_FOLDER).glob("*.json")):
            raise InputError(f"{options.write} holds no stored validation; leave out --stored")
        print("Wrote", validation_page.write_page(options.write))
        validation_summary.update_source_tree(options.write)
        return
    engine = Engine.named(options.engine)
    if options.write:
        (options.write / validation_page.DATA_FOLDER).mkdir(parents=True, exist_ok=True)
    print(markdown_table(("Family", *validation_page.HEADINGS), []), flush=True)
    if options.write:
        rows = _measure_and_store(engine, options)
        print("Wrote", options.write / validation_page.PAGE, file=sys.stderr)
    else:
        rows = []
        for family in options.families:
            with tempfile.TemporaryDirectory() as folder:
                rows += _measure(family, engine, Path(folder), options)
    if misses := sum(_fails(row, options) for row in rows):
        raise OrreryError(f"{counted(misses, 'figure')} missed")
