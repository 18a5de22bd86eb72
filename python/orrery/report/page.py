# SPDX-License-Identifier: BSD-3-Clause
"""A self-contained HTML page of text, tables and Plotly figures. Text given to it stays text."""

import html
import importlib.util
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from orrery.report.words import typeset, without_own_source
from orrery.textfiles import readable, whole_file

#: Okabe and Ito's palette, which readers with colour-blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")

_LONG_TEXT = 30
#: A longer table is folded away.
_MOST_OPEN_ROWS = 60
_MOST_ROWS = 2000
_NOT_BLIND = (
    "<p>Most of Orrery's predictions are not blind, since its models were written with these "
    "figures in view.</p>"
)

Trace = Mapping[str, Any]


def label(text: object) -> str:
    """Escape users' text for a figure, where Plotly would read HTML and its own templates."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def _plotly_script() -> bytes:
    spec = importlib.util.find_spec("plotly")  # Importing it would take longer than the page.
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="plotly")
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_bytes()


def _json(data: object) -> str:
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _class_of(column: Sequence[object]) -> str:
    """Numbers stand to the right. Sentences may break anywhere, and single names never."""
    texts = [readable(cell) for cell in column]
    if any(isinstance(cell, int | float) for cell in column) or (
        any(texts) and all(re.fullmatch(r"[-+\d.,e% ±]*( [mµn]?s)?|from 0", text) for text in texts)
    ):
        return " class=number"
    if any(len(text) > _LONG_TEXT for text in texts):
        return " class=prose"
    return "" if any(" " in text for text in texts) else " class=word"


class _Part(NamedTuple):
    #: Parts of two pages with the same kind show the same thing.
    kind: str
    html: str


def _paired(left: Sequence[_Part], right: Sequence[_Part]) -> Iterator[tuple[str, str]]:
    """Pair the parts of one kind, in order. A part that has no match gets an empty side."""
    from difflib import SequenceMatcher

    ours, theirs = ([part.kind for part in side] for side in (left, right))
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    for _, a_start, a_end, b_start, b_end in matcher.get_opcodes():
        a, b = left[a_start:a_end], right[b_start:b_end]
        yield from zip_longest((part.html for part in a), (part.html for part in b), fillvalue="")


class Page:
    def __init__(self, title: str, subtitle: str = "", wide: bool = False) -> None:
        self._title = html.escape(title)
        self._subtitle = html.escape(subtitle)
        self._wide = wide
        self._parts: list[_Part] = []

    def _add(self, kind: str, source: str) -> None:
        self._parts.append(_Part(kind, source))

    def heading(self, text: str) -> None:
        """It replaces a heading that has nothing below it."""
        if self._parts and self._parts[-1].kind.startswith("heading "):
            self._parts.pop()
        self._add(f"heading {text}", f"<h2>{html.escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._add("text", f"<p>{html.escape(text)}</p>")

    def warning(self, text: str) -> None:
        self._add("warning", f"<p class=warning><b>Warning:</b> {html.escape(typeset(text))}</p>")

    def accuracy(self, statements: Iterable[str], finding: str = "") -> None:
        """Say how far to trust the answer, right below the page's first headline figures.

        The warnings that stood above those figures move there too.
        """
        lines = "".join(f"<p>{html.escape(text)}</p>" for text in dict.fromkeys(statements))
        kinds = [part.kind for part in self._parts]
        place = kinds.index("tiles") + 1 if "tiles" in kinds else 0
        parts = sorted(self._parts[:place], key=lambda part: part.kind == "warning")
        if finding and "heading Findings" not in kinds[:place]:
            parts.append(_Part("text", f"<p>First finding: {html.escape(finding)}</p>"))
        if lines:
            lines += _NOT_BLIND * ("predicted figure" in lines)
            box = f"<aside><b>How far this was validated</b>{lines}</aside>"
            parts.append(_Part("accuracy", box))
        self._parts[:place] = parts

    def tiles(self, tiles: Mapping[str, str]) -> None:
        """Add a row of headline figures. The keys are their captions."""
        cells = "".join(
            f"<div><b>{html.escape(value)}</b>{html.escape(caption)}</div>"
            for caption, value in tiles.items()
        )
        self._add("tiles", f"<div class=tiles>{cells}</div>")

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[object]], folded: str = ""
    ) -> None:
        """A column with no values is left out. With ``folded``, that line hides the table."""
        body = list(rows)
        if len(body) > _MOST_ROWS:
            folded = f"Show the first {_MOST_ROWS:,} of the {len(body):,} rows"
            del body[_MOST_ROWS:]
        elif len(body) > _MOST_OPEN_ROWS:
            folded = folded or f"Show the {len(body):,} rows"
        kinds = [_class_of([row[column] for row in body]) for column in range(len(headings))]

        filled = [any(readable(cell) for cell in column) for column in zip(*body, strict=True)]

        def line(tag: str, cells: Sequence[object]) -> str:
            return "<tr>" + "".join(
                f"<{tag}{kind}>{html.escape(readable(cell))}</{tag}>"
                for kind, cell in compress(zip(kinds, cells, strict=True), filled or repeat(True))
            )

        lines = line("th", headings) + "".join(line("td", row) for row in body)
        table = f"<div class=scroll><table>{lines}</table></div>"
        summary = f"<summary>{html.escape(folded)}</summary>"
        self._add(f"table {headings}", f"<details>{summary}{table}</details>" if folded else table)

    def figure(self, traces: Sequence[Trace], x: str = "", y: str = "", **layout: Any) -> None:
        """Draw Plotly's traces, with the axes' titles. Pass users' text through ``label``."""
        for axis, title in (("xaxis", x), ("yaxis", y)):
            layout[axis] = {
                "title": {"text": label(title)},
                "automargin": True,
                "minorloglabels": "complete",
                **layout.get(axis, {}),
            }
        look: dict[str, Any] = {
            "height": 400,
            "colorway": COLOURS,
            "margin": {"l": 60, "r": 20, "t": 30, "b": 50},
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        }
        if layout["yaxis"].get("visible") is False:
            look["margin"] |= {"l": 10, "r": 10}
        figure = _json({"data": traces, "layout": look | layout})
        self._add(
            f"figure {x} {y}", f'<figure><script type="application/json">{figure}</script></figure>'
        )

    def script(self, source: str, data: object) -> None:
        """Run JavaScript with ``data`` and an empty ``element``. It must hold no users' text."""
        self._add(
            "script",
            f"<div></div><script>((element, data) => {{{source}\n}})"
            f"(document.currentScript.previousElementSibling, {_json(data)})</script>",
        )

    def side_by_side(self, a: "Page", b: "Page") -> None:
        """Add the parts of two other pages in two columns. Like figures get the same scales."""
        for left, right in _paired(a._parts, b._parts):
            if left == right and left.startswith(("<h2>", "<p>")):
                self._add("both", left)
            else:
                sides = f"<div data-side=A>{left}</div><div data-side=B>{right}</div>"
                self._add("pair", f"<div class=pair>{sides}</div>")

    def replace(self, old: str, new: str) -> None:
        """Replace a text in all paragraphs so far."""
        for index, part in enumerate(self._parts):
            if part.kind == "text":
                source = part.html.replace(html.escape(old), html.escape(new))
                self._parts[index] = part._replace(html=source)

    def write(self, path: Path) -> Path:
        frame = (Path(__file__).parent / "page.html").read_bytes().split(b"@@")
        body = [
            f"<main{' class=wide' * self._wide}>",
            f"<h1>{self._title}</h1><p class=quiet>{self._subtitle}</p>",
            *(part.html for part in self._parts),
            "</main>",
        ]
        main = without_own_source("\n".join(body))
        title, text = (part.encode(errors="replace") for part in (self._title, main))
        fillings = (title, _plotly_script(), text, b"")
        with whole_file(path) as partial, partial.open("wb") as file:
            file.writelines(chain.from_iterable(zip(frame, fillings, strict=True)))
        return path
