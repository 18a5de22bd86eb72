# SPDX-License-Identifier: BSD-3-Clause
"""Slurm's spellings of times, sizes and resources. Each function raises ValueError for others."""

import functools
import math
import re

from orrery import units

MIB = 2**20
_NO_LIMIT = ("unlimited", "infinite", "partition_limit", "invalid", "-1")
_PREFIXES: dict[str, int] = {prefix: 1024**power for power, prefix in enumerate("kmgtp", start=1)}
_SIZE = re.compile(r"(\d+(?:[.,]\d{1,2})?|\d+\.\d+)\s*(?:([kmgtp])(?:i?b)?)?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+)(?:-| days?,? ))?(\d+)(?::(\d+))?(?::(\d+))?(\.\d+)?", re.ASCII)
#: These are Orrery's names for Slurm's trackable resources.
RESOURCES = {"cpu": "cores", "mem": "memory", "node": "nodes", "gres/gpu": "gpus"}


@functools.lru_cache(maxsize=4096)
def seconds(text: str) -> float:
    """A time as in sbatch --time and in sacct. A lone number is minutes, and 1:30 is 90 seconds."""
    found = _CLOCK.fullmatch(text) if len(text) < 40 else None
    if not found:
        if text.lower() in _NO_LIMIT:
            return math.inf
        if not 0 <= (value := units.seconds_of(text) or -1) < math.inf:
            raise ValueError("a time such as 1-12:00:00")
        return value
    days, first, second, third, fraction = found.groups()
    if days or third:
        whole = int(days or 0) * 86400 + int(first) * 3600 + int(second or 0) * 60 + int(third or 0)
    else:
        whole = int(first) * 60 + int(second or 0)
    return whole + float(fraction) * (1 if second else 60) if fraction else whole


def size(text: str, unit: int = 1) -> float:
    """A number with K, M, G, T or P, each a power of 1024. Without one it counts in ``unit``."""
    if not (found := _SIZE.fullmatch(text.lower())) or len(found[1]) > 18:
        raise ValueError("a number such as 4000 or 1.5G")
    return float(found[1].replace(",", ".")) * _PREFIXES.get(found[2], unit)


def count(text: str) -> int:
    """Reads a whole number, which sacct may have shortened as in 1.50K."""
    if text.isascii() and text.isdecimal() and len(text) <= 18:
        return int(text)
    # A spreadsheet writes a large number with an exponent.
    if re.fullmatch(r"\d(\.\d+)?[Ee]\+?(0?\d|1[0-7])", text, re.ASCII):
        return round(float(text))
    return round(size(re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", text)))


def limit(text: str) -> float:
    return math.inf if text.lower() in _NO_LIMIT else count(text)


def flag(text: str) -> bool:
    if text.lower() not in ("yes", "no", "true", "false", "1", "0", "up", "down"):
        raise ValueError("YES or NO")
    return text.lower() in ("yes", "true", "1", "up")


def pairs(text: str) -> dict[str, str]:
    """The entries of a list such as "cpu=4,mem=2G,gres/gpu=1", with their names in lower case."""
    entries = (entry.partition("=") for entry in text.split(",") if entry.strip())
    return {name.strip().lower(): value.strip() for name, _, value in entries}
