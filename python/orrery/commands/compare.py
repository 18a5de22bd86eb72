# SPDX-License-Identifier: BSD-3-Clause
"""Show what differs between two runs, with their metrics and pictures side by side."""

import os
from collections.abc import Sequence
from pathlib import Path

from orrery.config import Parser
from orrery.errors import InputError
from orrery.report.comparison import comparison_page, comparison_text
from orrery.runs import Run, fresh_folder


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery compare", description=__doc__)
    parser.add_argument("a", metavar="RUN_A", help="Changes are counted from this run directory.")
    parser.add_argument("b", metavar="RUN_B", help="This run directory may be of any config.")
    page = parser.add_mutually_exclusive_group()
    page.add_argument(
        "--out",
        metavar="FILE",
        help="Write the page to this new file. Default: one in orrery-runs/.",
    )
    page.add_argument("--no-report", action="store_true", help="Write no page.")
    parser.add_argument(
        "--all",
        action="store_true",
        help="Also print the equal metrics, and the options that only one config has.",
    )
    parser.add_argument(
        "--thorough", action="store_true", help="Include the analyses that can take minutes."
    )
    options = parser.parse(arguments)
    if options.no_report:
        options.refuse("the page, which --no-report leaves out", "thorough")
    a, b = Run(options.a), Run(options.b)
    if options.out and os.path.lexists(options.out):
        raise _taken(options.out)
    print(comparison_text(a, b, options.all), flush=True)
    if options.no_report:
        return
    made = comparison_page(a, b, options.thorough)
    path = Path(options.out) if options.out else fresh_folder("compare") / "report.html"
    _claim(path)
    try:
        made.write(path)
    except BaseException:
        path.unlink()
        raise
    print("\nReport:", path)


def _taken(path: str | Path) -> InputError:
    return InputError(f"{path} exists already; give --out the name of a new file")


def _claim(path: Path) -> None:
    """Another process may have taken the name while the page was drawn."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if os.path.lexists(path):
            raise _taken(path) from None
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --out") from None
