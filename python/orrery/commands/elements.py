# SPDX-License-Identifier: BSD-3-Clause
"""List the elements, or print the parameters, ports, statistics and metrics of some.

The output is Markdown. docs/reference/ holds it for each family.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from orrery import params
from orrery.config import Parser
from orrery.errors import InputError
from orrery.report import catalog
from orrery.textfiles import markdown_table

_HEADINGS = {
    "params": ("Parameter", "Default", "Takes", "Meaning"),
    "ports": ("Port", "Protocol", "Meaning"),
    "statistics": ("Statistic", "Unit", "Meaning"),
    "metrics": ("Metric", "Unit", "Meaning"),
}


def _cells(entry: dict[str, Any]) -> list[str]:
    middle = [entry["unit"] if "unit" in entry else entry["protocol"]]
    if "default" in entry:
        default = "required" if entry["default"] is None else entry["default"]
        middle = [
            default,
            entry["expected"].split(" with its unit")[0] if entry["unit"] else entry["expected"],
        ]
    return [f"`{entry['name']}`", *middle, entry["help"]]


def parameter_table(heading: str, declared: Iterable[params.Param]) -> str:
    """``heading`` is that of the column of names."""
    return markdown_table((heading, *_HEADINGS["params"][1:]), map(_cells, declared))


def _full_name(name: str) -> str:
    """A workload that Python generates is no SST element."""
    return name if name in params.WORKLOADS else f"orrery.{name}"


def reference(names: Sequence[str]) -> str:
    """A page on these elements. One that has all of the first's entries lists only its own."""
    elements = catalog()
    parts = [f"<!-- Generated: orrery elements {' '.join(names)} -->"]
    for name in names:
        parts += [f"## {_full_name(name)}", elements[name]["help"]]
        for kind, headings in _HEADINGS.items():
            entries, first = elements[name][kind], elements[names[0]][kind]
            if name != names[0] and first and all(entry in entries for entry in first):
                parts.append(f"{headings[0]}s: all those of {_full_name(names[0])}.")
                entries = [entry for entry in entries if entry not in first]
            if entries:
                parts.append(markdown_table(headings, map(_cells, entries)))
            for entry in (entry for entry in entries if entry.get("fields")):
                parts.append(f"Each record of `{entry['name']}` has these fields.")
                parts.append(parameter_table("Field", entry["fields"]))
    return "\n\n".join(parts)


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery elements", description=__doc__)
    parser.add_argument("names", metavar="ELEMENT", nargs="*", help="Print these elements in full.")
    names = [name.removeprefix("orrery.") for name in parser.parse_args(arguments).names]
    elements = catalog()
    for name in names:
        if name not in elements:
            raise InputError(f"there is no element '{name}'; choose from {', '.join(elements)}")
    if names:
        print(reference(names))
    else:
        rows = [(_full_name(name), element["help"]) for name, element in elements.items()]
        print(markdown_table(("Element", "What it is"), rows))
