# SPDX-License-Identifier: BSD-3-Clause
"""What differs between two runs: options, the elements' parameters, and metrics."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from orrery.runs import Run

#: This stands in place of a value that a run does not have.
ABSENT = "-"
_LONGEST = 40
_MOST_VALUES = 3


class Difference(NamedTuple):
    name: str
    a: str
    b: str
    remark: str = ""


class Metric(NamedTuple):
    name: str
    a: float | None
    b: float | None

    @property
    def change(self) -> str:
        """This is the change from A to B, as a percentage."""
        if self.a is None or self.b is None or self.a == self.b:
            return ""
        if self.a == 0:
            return "from 0"
        percent = 100 * (self.b - self.a) / abs(self.a)
        return f"{percent:+,.1f}%" if abs(percent) >= 0.1 else f"{percent:+.1g}%"


def metrics(a: Run, b: Run) -> list[Metric]:
    names = sorted({*a.metrics, *b.metrics})
    return [Metric(name, a.metrics.get(name), b.metrics.get(name)) for name in names]


def options(a: Run, b: Run) -> list[Difference]:
    """Returns the options that both configs have, and whose values differ."""
    texts = [
        ("--" + name.replace("_", "-"), _text(value), _text(b.parameters[name]))
        for name, value in a.parameters.items()
        if name in b.parameters
    ]
    return [_difference(name, left, right) for name, left, right in texts if left != right]


def lone_options(a: Run, b: Run) -> list[Difference]:
    """Returns the options that are set, and that only one of the configs has."""
    return [
        _difference(
            "--" + name.replace("_", "-"),
            *(_text(run.parameters[name]) if name in run.parameters else ABSENT for run in (a, b)),
        )
        for name, value in {**a.parameters, **b.parameters}.items()
        if value is not None and (name in a.parameters) != (name in b.parameters)
    ]


def elements(a: Run, b: Run) -> list[Difference]:
    """How many components of each element there are, and their resolved parameters."""
    left, right = _components(a), _components(b)
    found = []
    for element in sorted({*left, *right}):
        ours, theirs = left.get(element, {}), right.get(element, {})
        if len(ours) != len(theirs):
            found.append(Difference(element, str(len(ours)), str(len(theirs)), "components"))
        if ours and theirs:
            found += _parameters(element, ours, theirs)
    return found


Components = Mapping[str, Mapping[str, str]]


def _components(run: Run) -> dict[str, Components]:
    return {
        element: {name: {**used["parameters"], **own} for name, own in used["components"].items()}
        for element, used in run.results.get("elements", {}).items()
    }


def _parameters(element: str, a: Components, b: Components) -> Iterator[Difference]:
    """Components of one name are compared. With no such pair, the values that occur are."""
    common = [name for name in a if name in b]
    for param in sorted({*next(iter(a.values())), *next(iter(b.values()))} - {"seed"}):
        name = f"{element}.{param}"
        left, right = (
            {component: _text(params.get(param, ABSENT)) for component, params in side.items()}
            for side in (a, b)
        )
        if not common:
            if set(left.values()) != set(right.values()):
                yield _difference(
                    name, *(", ".join(dict.fromkeys(side.values())) for side in (left, right))
                )
            continue
        changed = [component for component in common if left[component] != right[component]]
        pairs = Counter((left[component], right[component]) for component in changed)
        if len(pairs) > _MOST_VALUES:
            remark = f"in {changed[0]}, and otherwise in {len(changed) - 1} more"
            yield _difference(name, left[changed[0]], right[changed[0]], remark)
            continue
        for pair, count in pairs.items():
            first = next(one for one in changed if (left[one], right[one]) == pair)
            remark = f"in {first}" + (f" and {count - 1} more" if count > 1 else "")
            yield _difference(name, *pair, "" if count == len(common) else remark)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None or value == "" else str(value)


def _difference(name: str, a: str, b: str, remark: str = "") -> Difference:
    """A long value, such as a program, is cut to the place where the two first differ."""
    start = 0
    if max(len(a), len(b)) > _LONGEST:
        start = max(0, len(os.path.commonprefix([a, b])) - _LONGEST // 4)

    def cut(text: str) -> str:
        end = start + _LONGEST
        return "…" * (start > 0) + text[start:end].replace("\n", " ⏎ ") + "…" * (len(text) > end)

    return Difference(name, cut(a), cut(b), remark)
