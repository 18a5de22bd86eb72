# SPDX-License-Identifier: BSD-3-Clause
"""Errors that end a command with one message and no traceback."""

import io
import os
import sys
from types import TracebackType

INTERRUPTED_STATUS = 130


class OrreryError(Exception):
    """A failure with its exit status. An empty message means that it was printed already."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class InputError(OrreryError):
    """The user's mistake. The message names the option or line, the value, and what would work."""

    def __init__(self, message: str) -> None:
        super().__init__(message, status=2)


def discard_output() -> None:
    """For a standard output that takes no more. Python would try it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def escape_unprintable_text() -> None:
    """A name that the terminal's encoding lacks is then printed with escapes, and stops nothing."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")


def announce(error: BaseException) -> int | None:
    """Print an error meant for users and return its exit status; return None for any other."""
    if isinstance(error, KeyboardInterrupt):
        error = OrreryError("interrupted", INTERRUPTED_STATUS)
    elif isinstance(error, OSError):
        error = OrreryError(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
    elif isinstance(error, MemoryError):
        error = OrreryError("this needs more memory than the machine gives it")
    elif isinstance(error, UnicodeEncodeError):
        error = InputError(
            f"the locale's encoding, {error.encoding}, cannot hold {error.object[:200]!a}; "
            "use UTF-8, as with LC_ALL=C.UTF-8"
        )
    if not isinstance(error, OrreryError):
        return None
    try:
        sys.stdout.flush()
    except OSError:
        discard_output()
    if str(error):
        print(f"orrery: {error}", file=sys.stderr, flush=True)
    return error.status


def exit_on_uncaught_errors() -> None:
    """Make a script end on our errors as a command does, also inside ``sst``."""
    escape_unprintable_text()
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        status = announce(error)
        if status is not None:
            os._exit(status)
        previous(kind, error, trace)

    sys.excepthook = hook
