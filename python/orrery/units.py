# SPDX-License-Identifier: BSD-3-Clause
"""Quantities with units: as parameters have them, and as the tables of operators do."""

import math
import re

from orrery.textfiles import readable

_DAY = 86400
SECONDS = {
    name: seconds
    for names, seconds in (
        ("ns nsec nanoseconds", 1e-9),
        ("us µs μs usec microseconds", 1e-6),
        ("ms msec msecs millis milliseconds", 1e-3),
        ("s sec secs second seconds", 1),
        ("min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", _DAY),
        ("week weeks", 7 * _DAY),
        ("y yr year years", 365.25 * _DAY),
    )
    for name in names.split()
}
BYTES = {"b": 1.0, "byte": 1.0, "bytes": 1.0} | {
    name: size
    for power, prefix in enumerate(("kilo", "mega", "giga", "tera", "peta"), start=1)
    for names, size in (
        (f"{prefix[0]}b {prefix[0]}byte {prefix[0]}bytes {prefix}byte {prefix}bytes", 1e3**power),
        (f"{prefix[0]}ib", 1024.0**power),
        (f"{prefix[0]}bit {prefix[0]}bits {prefix}bit {prefix}bits", 1e3**power / 8),
    )
    for name in names.split()
}
#: A time is written in the first unit whose number of seconds it reaches. The recorder's
#: elements/engines/headline.cc has the same steps.
_UNIT_FROM = {unit: 3 * SECONDS[unit] for unit in ("years", "days", "h")}
_UNIT_FROM |= {"min": 1000, "s": 1, "ms": 1e-3, "µs": 1e-6}

_PREFIXES = {"": 1.0, "K": 1e3, "ki": 1024.0}
_PREFIXES |= {prefix: 1e3**power for power, prefix in enumerate("kMGTPE", start=1)}
_PREFIXES |= {prefix + "i": 1024.0**power for power, prefix in enumerate("KMGTPE", start=1)}
_DIVISORS = {prefix: 1e3**power for power, prefix in enumerate("munpfa", start=1)}


def quantity(text: str, unit: str) -> float | None:
    """The value of a parameter such as "20GB/s", in the grammar of ``parseQuantity`` in C++."""
    parts = re.fullmatch(r"\s*(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(\S+)\s*", text, re.ASCII)
    if not parts:
        return None
    value, suffix = float(parts[1]), parts[2]
    if unit == "s" and suffix in ("min", "h", "d", "y"):
        value, suffix = value * SECONDS[suffix], unit
    elif unit == "B/s" and suffix.endswith("b/s"):
        value, suffix = value / 8, suffix.removesuffix("b/s") + unit
    prefix = suffix.removesuffix(unit)
    if prefix == suffix or prefix not in (_PREFIXES if unit[0] == "B" else _PREFIXES | _DIVISORS):
        return None
    value = value * _PREFIXES.get(prefix, 1) / _DIVISORS.get(prefix, 1)
    return value if math.isfinite(value) else None


def seconds_of(text: str) -> float | None:
    """A time with its unit, or as on a clock: 90min, 2 years, 1:30:00."""
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d*)?)", text):
        fields = zip(clock.groups("0"), (_DAY, 3600, 60, 1), strict=True)
        return sum(float(field) * seconds for field, seconds in fields)
    parts = re.fullmatch(r"(.*[\d.])\s*([^\W\d_]+)", text.strip())
    try:
        return float(parts[1]) * SECONDS[parts[2].lower()] if parts else None
    except (KeyError, ValueError):
        return None


def readable_time(seconds: float) -> str:
    """Returns three digits in the unit that suits them, such as "625 µs" or "4.5 days"."""
    fits = (unit for unit, least in _UNIT_FROM.items() if abs(seconds) >= 0.9995 * least)
    unit = next(fits, "ns" if seconds else "s")
    return f"{readable(float(f'{seconds / SECONDS[unit]:.3g}'))} {unit}"


def readable_size(size: float) -> str:
    """Returns three digits in the unit that suits them, such as "67.1 MB"."""
    fits = (prefix for prefix in "PTGMk" if size >= 0.9995 * _PREFIXES[prefix])
    prefix = next(fits, "")
    return f"{readable(float(f'{size / _PREFIXES[prefix]:.3g}'))} {prefix}B"
