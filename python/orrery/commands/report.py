# SPDX-License-Identifier: BSD-3-Clause
"""Write the report of a finished run, as one HTML file that needs no network."""

from collections.abc import Sequence

from orrery.config import Parser
from orrery.errors import OrreryError
from orrery.report import write_report
from orrery.runs import Run


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery report", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="A run directory.")
    parser.add_argument(
        "--thorough", action="store_true", help="Include the analyses that can take minutes."
    )
    options = parser.parse_args(arguments)
    try:
        report = write_report(Run(options.run), thorough=options.thorough)
    except (LookupError, TypeError) as error:
        raise OrreryError(
            f"cannot make the report of {options.run}: {error!r}. If its files were edited or "
            "damaged, make the run again"
        ) from error
    print("Report:", report)
