# SPDX-License-Identifier: BSD-3-Clause
"""The files that a run reads, so that a stored run is reused only while they are unchanged."""

import os
from pathlib import Path

_read: set[str] = set()


def note(path: str | Path) -> None:
    """Count a file, or a folder with all that it holds, among what this run has read.

    Only what C++ or a library opens needs this. Python's own reads are seen without it.
    """
    _read.add(os.path.abspath(path))
