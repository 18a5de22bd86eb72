# SPDX-License-Identifier: BSD-3-Clause
"""OTF2 archives, such as Score-P writes."""

import signal
from pathlib import Path

from orrery import inputs, native
from orrery.errors import InputError, OrreryError
from orrery.processes import output_of
from orrery.program.trace import Trace, read_trace
from orrery.workload.assemble import assembling


def find_anchor(path: Path) -> Path | None:
    """Return the archive's .otf2 file. ``path`` may be that file or its folder."""
    anchors = sorted(path.glob("*.otf2")) if path.is_dir() else [path]
    if len(anchors) > 1:
        raise InputError(f"{path} holds several OTF2 archives; name one, such as {anchors[0]}")
    return next((item for item in anchors if item.suffix == ".otf2" and item.is_file()), None)


def import_otf2(anchor: Path, folder: Path) -> Trace:
    """Store the archive as a trace in a new folder."""
    importer = native.LIBRARY_DIR / "orrery-otf2"
    if not importer.exists():
        raise InputError(
            f"cannot read {anchor}: this Orrery was built without the OTF2 library "
            "(libotf2-trace-dev on Debian); install it and build again"
        )
    for part in (anchor, anchor.with_suffix(".def"), anchor.with_suffix("")):
        inputs.note(part)
    with assembling(folder, Path.cwd()) as scratch:
        try:
            output_of([importer, anchor, scratch])
        except OrreryError as error:
            # OTF2's library trusts the lengths in a file, and may crash on wrong ones.
            if error.status - 128 in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS):
                raise InputError(f"{anchor} is damaged: the OTF2 library crashed on it") from None
            raise InputError(str(error)) if error.status == 2 else error from None
    return read_trace(folder)
