# SPDX-License-Identifier: BSD-3-Clause
"""One line of progress and time remaining, for commands that do many things in turn."""

import sys
import time

from orrery.cost import duration

_ERASE_LINE = "\r\033[K"


class Progress:
    """It counts up to ``total`` of ``what``, and is silent unless standard error is a terminal."""

    def __init__(self, what: str, total: int) -> None:
        self._what = what
        self._total = total
        self._done = 0
        self._worked = 0
        self._started = time.monotonic()

    def __enter__(self) -> "Progress":
        self._show(f"0 of {self._total} {self._what}")
        return self

    def __exit__(self, *_error: object) -> None:
        self._show("")

    def advance(self, took_time: bool = True) -> None:
        """Count one more. One that was skipped took no time, so it says nothing of the rest."""
        self._done += 1
        self._worked += took_time
        text = f"{self._done} of {self._total} {self._what}"
        if self._worked:
            left = (time.monotonic() - self._started) / self._worked * (self._total - self._done)
            text += f", about {duration(left)} left"
        self._show(text)

    def _show(self, text: str) -> None:
        if sys.stderr.isatty():
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
