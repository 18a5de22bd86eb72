# SPDX-License-Identifier: BSD-3-Clause
"""The runs of a sweep. One is reused only if nothing that it read has changed."""

import functools
import hashlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orrery import native
from orrery.errors import InputError
from orrery.inputs import Kind
from orrery.launch import Engine
from orrery.options import TOLERATED_VARIABLE
from orrery.processes import output_of
from orrery.runs import Run, read_versioned
from orrery.sweep import watched_config
from orrery.textfiles import write_whole

FORMAT = 1
INPUTS_FILE = "inputs.json"


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Store:
    """The runs of one config on one engine, in ``runs/`` of the sweep's folder."""

    config: Path
    engine: Engine
    folder: Path

    def run(self, arguments: Sequence[str], tolerated: Collection[str] = ()) -> tuple[Run, bool]:
        """The run, and whether it was reused. ``tolerated`` options may have no effect in it."""
        name = short_hash(self._identity, list(arguments), sorted(tolerated))
        for number in itertools.count(1):
            out = self.folder / "runs" / (name if number == 1 else f"{name}-{number}")
            environment = self.engine.environment(arguments, out)
            environment[TOLERATED_VARIABLE] = " ".join(sorted(tolerated))
            if not Run.is_finished(out):
                break
            if _is_current(out / INPUTS_FILE, environment):
                return Run(out), True
        return self._make(arguments, out, environment), False

    @functools.cached_property
    def _identity(self) -> str:
        return short_hash(self.config.resolve(), Path.cwd(), self.engine.installation_digest())

    def _make(self, arguments: Sequence[str], out: Path, environment: Mapping[str, str]) -> Run:
        started = time.time_ns()
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as listing:
            task = json.dumps([str(self.config), listing.name, *arguments])
            output_of(
                self.engine.command(Path(watched_config.__file__), []),
                env={**environment, watched_config.TASK_VARIABLE: task},
            )
            run = Run(out)
            read = json.load(listing)
        inputs = [
            [kind, name, _state(kind, name, environment, settled_by=started)]
            for kind, name in read
            if kind == "variable" or not self._is_own(Path(name))
        ]
        write_whole(out / INPUTS_FILE, json.dumps({"format": FORMAT, "inputs": inputs}, indent=0))
        return run

    def _is_own(self, path: Path) -> bool:
        """The installation is in the run's name already, and the runs are the sweep's output."""
        runs = Path(os.path.abspath(self.folder / "runs"))
        return path.is_relative_to(native.LIBRARY_DIR) or path.is_relative_to(runs)


def _is_current(record: Path, environment: Mapping[str, str]) -> bool:
    try:
        inputs = read_versioned(record, FORMAT)["inputs"]
        return all(
            state and state == _state(kind, name, environment) for kind, name, state in inputs
        )
    except (InputError, KeyError, TypeError, ValueError):
        return False


def _state(
    kind: Kind, name: str, environment: Mapping[str, str], settled_by: float = float("inf")
) -> str | None:
    """A digest of an input, or None if what a run saw of it cannot be known.

    That is so for a pipe, and for a file that changed after ``settled_by``, when the run began.
    """
    if kind == "variable":
        return short_hash(environment.get(name))
    path = Path(name)
    if kind == "existence" or name == os.devnull or not os.path.exists(path):
        if os.path.isfile(path):
            return f"{os.path.getsize(path)} bytes"
        return "present" if os.path.exists(path) else "absent"
    try:
        if kind == "listing":
            return short_hash(sorted(os.listdir(path)))
        within = path.glob("**/*" if kind == "tree" else "*")
        files = sorted(filter(Path.is_file, within)) if path.is_dir() else [path]
        if not all(file.is_file() and file.stat().st_ctime_ns < settled_by for file in files):
            return None
        return short_hash([(str(file), _content(file, file.stat().st_ctime_ns)) for file in files])
    except OSError:
        return None


@functools.cache
def _content(file: Path, _changed: int) -> str:
    """Every run of a sweep reads the same files, so each version is hashed once."""
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
