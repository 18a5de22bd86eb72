# SPDX-License-Identifier: BSD-3-Clause
"""Splits the output of sacct and sacctmgr into rows: parsable, in columns, or saved as CSV."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from orrery import inputs
from orrery.textfiles import error_at

Lines = Iterable[tuple[int, str]]

#: Slurm does not escape the separator in these columns. The likeliest to hold it comes first.
_FREE_TEXT = (
    "constraints",
    "submitline",
    "jobname",
    "comment",
    "admincomment",
    "systemcomment",
    "workdir",
    "extra",
)
_DATE = r"([-\d:T./ +,]|[A-Z]{3,9}(?=[-,. ]+\d)|[AP]M$)*|Unknown|None"
#: These tell where the cells lie in a row that has too many separators, or too few.
_SHAPES = {
    heading: re.compile(shape, re.IGNORECASE)
    for headings, shape in (
        ("jobid jobidraw", r"\d[^\s|]*"),
        ("submit eligible start end", _DATE),
        ("elapsed timelimit cputime", r"[-\d:.]*|UNLIMITED|Partition_Limit|INVALID"),
        ("ncpus alloccpus reqcpus nnodes ntasks uid gid elapsedraw maxrss reqmem", r"(\d[\w.?]*)?"),
        ("state", r"[A-Z_]+( by \d+)?"),
        ("exitcode", r"(\d+:\d+)?"),
        ("user account partition qos group cluster", r"[^\s|]*"),
        ("constraints", r"([\w(\[]([\w&|,*.:=()\[\]-]*[\w)\]])?)?"),
        ("submitline", r"(\S*(sbatch|srun|salloc|scrontab)\b.*)?"),
    )
    for heading in headings.split()
}
_MOST_READINGS = 10_000
_MOST_LINES_OF_CELL = 200
_NO_ROW = re.compile(r"""[-=+:|,;"\s]*$|#|"?sep=""")


def key_of(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.partition("%")[0].lower())


def words_of(line: str) -> set[str]:
    """The keys of the headings that the line would have if it were a header."""
    by_separators = re.split(r"[^\w %]+|  +", line)
    return set(map(key_of, [*by_separators, *line.split()]))


class Listing:
    """``lines`` follow the header. ``keys`` are its headings in lower case, without spaces."""

    def __init__(self, path: str | Path, header: str, lines: Lines) -> None:
        self._path, self._header = path, header
        self._lines = iter(lines)
        first = list(itertools.islice(self._lines, 1))
        self._lines = itertools.chain(first, self._lines)
        self._separator, self._is_csv = "", False
        self._split = self._splitter(header, first[0][1] if first else "")
        self.keys = list(map(key_of, self._split(header)))
        self._least = max(place for place, key in enumerate(self.keys, start=1) if key)
        self._free = [self.keys.index(key) for key in _FREE_TEXT if key in self.keys]

    def _splitter(self, header: str, rule: str) -> Callable[[str], list[str]]:
        if re.fullmatch(r" *-+( +-+)+ *", rule) and "|" not in header:
            starts = [found.start() for found in re.finditer("-+", rule)]
            spans = list(itertools.starmap(slice, itertools.pairwise([0, *starts[1:], None])))
            return lambda line: [line[span] for span in spans]
        found = re.search(r'[^\w\s"%#]+|\t', header.strip("# "))
        if not found:
            return str.split
        separator = found[0]
        if separator in ",;\t" or ('"' in header and len(separator) == 1):
            self._separator, self._is_csv = separator, True
            return lambda line: next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        self._separator = separator
        return lambda line: line.split(separator)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row has its line and a cell for each key. A header may recur."""
        width = len(self.keys)
        for number, text in self._lines:
            line = text
            if line == self._header or (not line[:1].isdecimal() and self._is_no_row(line)):
                continue
            try:
                cells = self._split(line := self._with_rest_of_cell(line) if '"' in line else line)
                if len(cells) != width:
                    cells = self._mended(number, line)
            except csv.Error as error:
                raise error_at(self._path, number, str(error)) from None
            if cells:
                yield number, list(map(str.strip, cells))

    def _is_no_row(self, line: str) -> bool:
        """A line that begins with # is a comment, unless its first cell is free text."""
        is_text = line[:1] == "#" and 0 in self._free and len(self._split(line)) >= self._least
        return bool(_NO_ROW.match(line)) and not is_text

    def _with_rest_of_cell(self, line: str) -> str:
        """In CSV, a cell in quotes may go on over several lines."""
        for _ in range(_MOST_LINES_OF_CELL if self._is_csv else 0):
            if not self._split(line + "\n")[-1].endswith("\n"):
                break
            line += " " + next(self._lines, (0, '"'))[1]
        return line

    def _fits(self, cells: Sequence[str]) -> bool:
        pairs = zip(self.keys, cells, strict=False)
        return all(_SHAPES[key].fullmatch(cell.strip()) for key, cell in pairs if key in _SHAPES)

    def _mended(self, number: int, line: str) -> list[str]:
        """Returns the cells of a row whose free text holds separators or line ends.

        A line that only continues the last cell of the row before it has no cells.
        """
        width, cells = len(self.keys), self._split(line)
        while len(cells) < self._least and len(cells) - 1 in self._free and self._fits(cells[:-1]):
            if not (following := next(self._lines, None)):
                break
            cells = self._split(line := f"{line} {following[1]}")
        goes_on = self._least - 1 in self._free and len(cells) < self._least
        if goes_on and not self._fits(cells[: min(self._free) or 1]):
            return []
        if len(cells) >= self._least and not "".join(cells[width:]).strip() and self._fits(cells):
            return [*cells, *[""] * width][:width]
        readings = list(filter(self._fits, self._readings(cells))) if len(cells) > width else []
        if not readings:
            raise error_at(
                self._path,
                number,
                f"it has {len(cells)} cells, but the header has {width}; if the file is whole, "
                "dump it with --parsable2 and a --delimiter that no job's text has, such as ^^",
            )
        if len(readings) > 1:
            inputs.warn(
                f"{self._path} has '{self._separator}' in text beside other text, so some of a "
                "job's name may be read as its constraint; another --delimiter avoids that"
            )
        return readings[0]

    def _readings(self, cells: Sequence[str]) -> Iterator[list[str]]:
        """Each way to give the extra cells to the columns of free text."""
        ways = itertools.combinations_with_replacement(self._free, len(cells) - len(self.keys))
        for takers in itertools.islice(ways, _MOST_READINGS):
            rest = iter(cells)
            yield [
                self._separator.join(itertools.islice(rest, 1 + takers.count(place)))
                for place in range(len(self.keys))
            ]
