# SPDX-License-Identifier: BSD-3-Clause
"""The script that either engine runs for a sweep. It runs the config, and notes what that reads."""

import json
import os
import runpy
import sys
from pathlib import Path

from orrery import inputs

#: A JSON list of the config, the file that gets the list of its inputs, and its arguments.
TASK_VARIABLE = "ORRERY_WATCHED_CONFIG"


def main() -> None:
    config, listing, *arguments = json.loads(os.environ.pop(TASK_VARIABLE))
    sys.argv = [config, *arguments]
    others = (folder for folder in sys.path if Path(folder) != Path(__file__).parent)
    sys.path = [str(Path(config).resolve().parent), *others]
    inputs.watch()
    inputs.note_named([config, *arguments, *os.environ.get("ORRERY_PLUGINS", "").split(":")])
    try:
        runpy.run_path(config, run_name="__main__")
    finally:
        inputs.save(Path(listing))


if __name__ == "__main__":
    main()
