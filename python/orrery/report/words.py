# SPDX-License-Identifier: BSD-3-Clause
"""How reports write times, the names of metrics, and the sentences that a run stored."""

import re

from orrery.units import readable_time

#: A run's result is the first of these metrics that it has.
RESULTS = ("step_s", "time_s", "makespan_s", "runtime_s", "kernel_time_s")

_UNITS = {"gb_s": "GB/s", "per_s": "per second", "s": "s", "ns": "ns", "bytes": "bytes"}
_UNITS |= {"gb": "GB", "j": "J", "w": "W"}
_WORDS = {word: word.upper() for word in ("mpi", "gpu", "knl", "ddr", "mcdram", "mfu", "nic")}
_WORDS |= {"io": "I/O", "runtime": "run time", "p99": "99th percentile", "sys": "system"}
_WORDS |= {"algbw": "algorithm bandwidth", "busbw": "bus bandwidth", "step": "step time"}
_OWN_PLACE = r"orrery/(?:applications|gpu_node|llm|machine|workload)/[\w/]+\.py:\d+"


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit for an axis or a column that reaches this far, and how many of it make a second."""
    units = (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9))
    return next((unit for unit in units if seconds * unit[1] >= 1), units[0])


def name_and_unit(key: str) -> tuple[str, str]:
    """Returns "Run time" and "s" for ``runtime_s``. The key of a metric ends with its unit."""
    ending = next((ending for ending in _UNITS if key.endswith(f"_{ending}")), "")
    words = key.removesuffix(f"_{ending}").split("_")
    name = " ".join(_WORDS.get(word, word) for word in words)
    return name[:1].upper() + name[1:], _UNITS.get(ending, "")


def axis_of(key: str, largest: float) -> tuple[str, float]:
    """The title of an axis for a metric, and the factor that takes its values to that unit."""
    name, unit = name_and_unit(key)
    unit, scale = time_unit(largest) if unit == "s" else (unit, 1)
    return f"{name}, {unit}" if unit else name, scale


def typeset(sentence: str) -> str:
    """A sentence that was written for a terminal, with times and counts as a report has them."""
    sentence = re.sub(r"(?<=\d) us\b", " µs", sentence)
    sentence = re.sub(
        r"(?<![\w.,])(0\.\d+|[\d.]+e-\d+) s\b", lambda time: readable_time(float(time[1])), sentence
    )
    return re.sub(
        r"(\d[\d,]*)( [A-Za-z ]+)\(s\)",
        lambda count: count[1] + count[2] + "s" * (count[1] != "1"),
        sentence,
    )


def without_own_source(text: str) -> str:
    """Remove the places in Orrery's own source that the runs of earlier releases stored."""
    text = re.sub(rf" at {_OWN_PLACE}| \({_OWN_PLACE}\)", "", text)
    return re.sub(r'( at | \()[^\s"<]*/orrery/configs/', r"\1", text)
