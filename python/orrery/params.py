# SPDX-License-Identifier: BSD-3-Clause
"""Parameters that Python reads itself: those of workloads and of machine files.

A declaration has the form that ``native.described`` gives to those of the elements, so options,
help texts and reference pages are made from both alike.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orrery import native, units
from orrery.errors import InputError

Param = dict[str, Any]
#: A metric has a name, a unit and a meaning.
Metric = tuple[str, str, str]

_EXPECTED = {
    "integer": "a whole number",
    "number": "a number",
    "flag": "on or off",
    "text": "text",
    "integers": "a list of whole numbers",
    "integer_lists": "a list of lists of whole numbers",
    "s": "a time with its unit (10ns, 2.5us)",
    "B": "a size with its unit (64B, 2KiB)",
    "B/s": "a bandwidth with its unit (20GB/s, 100Gb/s)",
    "Hz": "a frequency with its unit (2.1GHz)",
}
_FLAGS = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(
    ("off", "false", "no", "0"), False
)


@dataclass(frozen=True)
class Declaration:
    help: str
    #: It is a function, since some of the parameters may be an element's.
    params: Callable[[], Sequence[Param]]
    metrics: Sequence[Metric]


#: Each generator of programs enters itself here, by the name that ``add_parameters`` takes.
WORKLOADS: dict[str, Declaration] = {}


def param(
    name: str, kind: str | Sequence[str], default: str | None, meaning: str, limits: str = ""
) -> Param:
    """Declare a parameter. Its ``default`` is None if it is required, and empty if it may be unset.

    ``kind`` is a key of ``_EXPECTED`` or a list of choices. ``limits`` reads "MIN" or "MIN MAX".
    """
    low, high, *_ = [*limits.split(), "", ""]
    choices = [] if isinstance(kind, str) else list(kind)
    unit = kind if kind in ("s", "B", "B/s", "Hz") else ""
    expected = _EXPECTED[kind] if isinstance(kind, str) else f"one of {', '.join(choices)}"
    return {
        "name": name,
        "kind": "choice" if choices else "quantity" if unit else kind,
        "unit": unit,
        "default": default,
        "help": meaning,
        "choices": choices,
        "min": low,
        "max": high,
        "positive": False,
        "part": "",
        "expected": expected
        + (f" from {low} to {high}" if high else f" of {low} or more" * bool(low)),
    }


def declared(name: str) -> dict[str, Param]:
    """The parameters of a workload or of an element."""
    if name not in WORKLOADS:
        return native.declared_params(name)
    return {one["name"]: one for one in WORKLOADS[name].params()}


def of_part(element: str, part: str) -> list[Param]:
    return [one for one in native.declared_params(element).values() if one["part"] == part]


def nearest(word: str, known: Iterable[str]) -> str:
    """This ends a message about an unknown word."""
    import difflib

    words = list(known)
    close = difflib.get_close_matches(word, words, 1, 0.5)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(words)}"


def read(workload: str, given: Mapping[str, object]) -> dict[str, Any]:
    """The value of each of a workload's parameters. One that is unset has None."""
    known = declared(workload)
    for name in given:
        if name not in known:
            raise InputError(f"{workload} has no parameter '{name}'; {nearest(name, known)}")
    texts = native.as_text(given)
    return {name: value_of(one, texts.get(name, one["default"])) for name, one in known.items()}


def resolved(workload: str, given: Mapping[str, object]) -> dict[str, object]:
    """The given parameters of a workload, with the defaults of the others."""
    return {**{name: one["default"] for name, one in declared(workload).items()}, **given}


def value_of(declaration: Param, text: str | None, name: str = "") -> Any:
    """Refuses a value of the wrong kind, unit or range. ``name`` replaces the declared one."""
    name = name or declaration["name"]
    if text is None:
        raise InputError(f"{name} is not set; it must be {declaration['expected']}")
    if text == "" == declaration["default"]:
        return None
    value = _parse(declaration, text)
    if value is None or not _is_in_range(declaration, value):
        may_be_bits = declaration["unit"] == "B" and text.endswith("b")
        hint = "; a small b could mean bits, so write B for bytes" * may_be_bits
        raise InputError(f"{name} is '{text[:80]}', but must be {declaration['expected']}{hint}")
    return value


def _parse(declaration: Param, text: str) -> Any:
    word = text.strip().lower()
    match declaration["kind"]:
        case "flag":
            return _FLAGS.get(word)
        case "choice":
            return word if word in declaration["choices"] else None
        case "quantity":
            return units.quantity(text, declaration["unit"])
        case "number":
            return units.quantity(word + "x", "x") if word[-1:].isdecimal() else None
        case "integer":
            number = _parse({"kind": "number"}, word)
            return int(number) if number is not None and number.is_integer() else None
        case "integers":
            words = re.split(r"\s*,\s*|\s+", word.strip("[] ")) if word.strip("[] ") else []
            is_whole = all(re.fullmatch("[0-9]{1,9}", one) for one in words)
            return list(map(int, words)) if is_whole else None
        case "integer_lists":
            inner = r"\[(N(,N)*)?\]".replace("N", "(0|[1-9][0-9]{0,8})")
            found = re.fullmatch(
                rf"\[({inner}(,{inner})*)?\]", re.sub(r"\s*([][,])\s*", r"\1", word)
            )
            return json.loads(word) if found else None
    return text


def _is_in_range(declaration: Param, value: Any) -> bool:
    if declaration["kind"] not in ("integer", "number", "quantity"):
        return True
    unit = declaration["unit"] if declaration["kind"] == "quantity" else ""
    low, high = (
        units.quantity(text + "x" * (not unit), unit or "x")
        for text in (declaration["min"], declaration["max"])
    )
    is_zero_refused = declaration["positive"] and value == 0
    return not is_zero_refused and (low or 0) <= value <= (value if high is None else high)
