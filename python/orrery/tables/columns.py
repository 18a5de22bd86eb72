# SPDX-License-Identifier: BSD-3-Clause
"""The declaration of a table's column, and what a heading must say to be that column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

_FILLERS = {"in", "of", "the", "number", "num", "n"}


def words_of(heading: str) -> list[str]:
    """Split a heading at punctuation and at the humps of camel case, and keep its letter case."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", re.sub(r"(?i)\bi/o\b", "io", heading))
    return re.findall(r"[^\W_]+|[%‰*^/\u00d7]", spaced)


@dataclass(frozen=True)
class Column:
    """A heading is this column's if it has one of the names, and no word that is not declared."""

    #: The column's own name comes first, and its other names follow, between spaces.
    names: str
    #: These words may stand beside a name, and change nothing.
    qualifiers: str = ""
    #: Each unit's size, by its name in lower case. A number with no unit has the unit "".
    units: Mapping[str, float] = field(default_factory=lambda: {"": 1})
    required: bool = True
    is_text: bool = False
    #: The column takes any heading of numbers that no other column takes.
    takes_any_heading: bool = False
    #: Names that are this column's only without further words: "cycle time" is no compute time.
    vague: str = ""

    @property
    def name(self) -> str:
        return self.names.split()[0]

    def is_named_in(self, heading: str) -> bool:
        return any(word.lower() in self.names.split() for word in words_of(heading))

    def has_unit(self, word: str) -> bool:
        """Gb may be gigabits, so it is no unit. A heading all in lower case may say gb."""
        return word.lower() in self.units and not re.fullmatch(r"[KMGTP]i?b", word)

    def units_in(self, heading: str) -> list[str]:
        return [word for word in words_of(heading) if self.has_unit(word)]

    def unknown_words(self, heading: str) -> list[str]:
        """Return the words that this column cannot account for. A second unit is one of them."""
        words = words_of(heading)
        qualifiers = set(self.qualifiers.split())
        if set(map(str.lower, words)) & set(self.names.split()) <= set(self.vague.split()):
            qualifiers = set()
        known = {*self.names.split(), *qualifiers, *_FILLERS, "per", "/"} - set(self.units)
        divisors = qualifiers if "per" in qualifiers else set()
        others, has_unit = [], False
        for before, word in pairwise(["", *words]):
            if self.has_unit(word) and not has_unit and before.lower() != "per":
                has_unit = True
            elif word.lower() not in (divisors if before.lower() in ("per", "/") else known):
                others.append(word)
        return others

    def understands(self, heading: str) -> bool:
        return self.is_named_in(heading) and not self.unknown_words(heading)
