# SPDX-License-Identifier: BSD-3-Clause
"""Splits the lines of a table into rows and cells, and reads the numbers in them."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orrery.errors import InputError
from orrery.textfiles import error_at

_MOST_COUNT = 1e18
_THREE_DECIMALS = r"[1-9]\d{0,2}%s\d{3}"
# Two groups of digits, or a group and a decimal mark, leave no doubt about which mark is which.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ']|[,.](?=\d{3}[,.]))\d{3}(\1\d{3})*((?!\1)[,.]\d+)?")
_QUOTED_CELL_OR_COMMENT = re.compile(r'("[^"]*")|\s#(?!\d).*')
_SPREADSHEET_ERROR = re.compile(r"(?:^|\s)(#(?:DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!))")
# These are empty rows, the rule below a header, and a spreadsheet's hint at its separator.
_NO_ROW = re.compile(r'[-=+:|,;"\s]*$|"?sep=')


@dataclass(frozen=True)
class Row:
    path: str
    line: int
    cells: list[str]
    separator: str
    #: The table has decimal commas, so a point may separate thousands.
    decimal_commas: bool
    #: The line starts with ``#``. It is a comment, unless the table finds that it is more.
    is_marked: bool

    def error(self, message: str) -> InputError:
        return error_at(self.path, self.line, message)

    def number(self, text: str, what: str) -> float:
        """Read a number with a decimal point or comma and any grouping, unless it is ambiguous."""
        if self.separator != ";" and re.fullmatch(_THREE_DECIMALS % ",", text):
            raise self.error(f"{what} '{text}' is ambiguous; write it without a comma")
        if self.decimal_commas and re.fullmatch(_THREE_DECIMALS % r"\.", text):
            raise self.error(
                f"{what} '{text}' is ambiguous where commas may be decimal; drop its point"
            )
        grouped = _GROUPED.fullmatch(text)
        try:
            value = float((text.replace(grouped[1], "") if grouped else text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{what} is '{text}', but must be a number")
        return value

    def count(self, text: str, what: str, least: int = 0) -> int:
        """Read a whole number. 4,096 is no fraction, but a spreadsheet's 4.000 may be 4 or 4000."""
        if re.fullmatch(_THREE_DECIMALS % "[,.]", text):
            is_whole = text.endswith("000")
            if "," in text and not (is_whole and self.separator == ";"):
                return int(text.replace(",", ""))
            if not is_whole or self.separator in ";\t":
                raise self.error(f"{what} '{text}' is ambiguous; write only its digits")
        value = self.number(text, what)
        if value < least or not value.is_integer():
            raise self.error(f"{what} is '{text}', but must be whole, and {least} or more")
        if value >= _MOST_COUNT:
            raise self.error(f"{what} is '{text}', but must be below {_MOST_COUNT:g}")
        return int(value)


def split_rows(path: str | Path, lines: Sequence[str]) -> list[Row]:
    """Return the rows that are not empty, without the empty columns at either side."""
    texts = [_without_comment(path, number, line) for number, line in enumerate(lines, start=1)]
    separator = _separator([text for text in texts if text and not text.startswith("#")])
    if separator == " ":  # Here no name holds a space, so "#2" starts a comment too.
        texts = [re.sub(r'(?<=\d) +#[^"]*$', "", text.replace("\t", " ")) for text in texts]
    # A quote that is never closed would swallow the empty line that is added here.
    reader = csv.reader(
        (text + "\n" for text in [*texts, ""]), delimiter=separator, skipinitialspace=True
    )
    found: dict[int, list[str]] = {}
    line = 1
    try:
        for raw in reader:
            if raw and reader.line_num > len(texts):
                raise error_at(path, line, "a quote opens here and is never closed")
            cells = [" ".join(cell.split()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                found[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise error_at(path, line, str(error)) from None
    plain = {line: cells for line, cells in found.items() if not texts[line - 1].startswith("#")}
    margin = min((next(i for i, c in enumerate(row) if c) for row in plain.values()), default=0)
    decimal = re.compile(r"\d+,\d" if separator == ";" else r"\d+,(?!\d{3}\b)\d")
    every = [cell for cells in plain.values() for cell in cells]
    points = any(re.fullmatch(r"0\.\d+|\d+\.(?!\d{3}$)\d+", cell) for cell in every)
    commas = any(map(decimal.match, every)) or (separator == ";" and not points)
    return [
        Row(
            str(path), line, cells[margin * (line in plain) :], separator, commas, line not in plain
        )
        for line, cells in found.items()
    ]


def _without_comment(path: str | Path, number: int, line: str) -> str:
    if broken := _SPREADSHEET_ERROR.search(line):
        raise error_at(path, number, f"'{broken[1]}' is a spreadsheet's error, not a number")
    if line.lstrip().startswith("#"):
        return line.lstrip().replace('"', "")
    text = _QUOTED_CELL_OR_COMMENT.sub(r"\1", line)
    return "" if _NO_ROW.match(text) else text


def _separator(texts: Sequence[str]) -> str:
    """Return the separator that most lines of data use. A title may hold any character."""
    data = [text for text in texts if len(re.findall(r"\d+", text)) >= 2] or texts

    def most(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, text)) for text in data) > len(data)

    if most(";"):
        return ";"
    if most(r"\|.*\||^[^,\t]*\|[^,\t]*$"):
        return "|"
    if most(r"\S\t") and not most(r",\t|\d +\d(?!\d?:)"):
        return "\t"
    return "," if most(",") and not most(r"^[^,]*(,\d+)?\s+[\d.]+(,\d+)?(\s|$)") else " "
