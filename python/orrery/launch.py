# SPDX-License-Identifier: BSD-3-Clause
"""Starts config scripts on either engine."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orrery import native
from orrery.arguments import ARGUMENTS_VARIABLE
from orrery.errors import InputError
from orrery.processes import output_of
from orrery.runs import OUT_VARIABLE, Run
from orrery.sst_graph import RANKS_VARIABLE

CONFIG_DIR = native.LIBRARY_DIR / "configs"
#: For a lone process, Open MPI would otherwise start a daemon, and probe for networks that it will
#: not use. Each takes about a quarter of a second.
LONE_MPI = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1"}


def find_config(name: str) -> Path:
    """A script by its path, or a reference configuration by its name."""
    stem = name.removeprefix("sst-configs/").removesuffix(".py")
    for path in (Path(name), CONFIG_DIR / f"{stem}.py"):
        if path.is_file():
            return path
    known = ", ".join(sorted(path.stem for path in CONFIG_DIR.glob("*.py")))
    raise InputError(f"there is no config '{name}'; give a script's path, or one of {known}")


def as_options(options: Mapping[str, object]) -> list[str]:
    """``--a-name=1`` for ``{"a_name": 1}``."""
    return [f"--{name.replace('_', '-')}={text}" for name, text in native.as_text(options).items()]


def find_sst() -> Path | None:
    """The ``sst`` that the element library was built for."""
    record = native.LIBRARY_DIR / "sst-bindir"
    program = Path(record.read_text().strip()) / "sst" if record.exists() else None
    return program if program and program.exists() else None


def sst_settings(sst: Path) -> list[tuple[str, str]]:
    """The names and values in SST's registry, of all its groups."""
    listing = subprocess.run(
        [sst.with_name("sst-config")], capture_output=True, text=True, check=False
    )
    return re.findall(r"^(\w+)=(.*)$", listing.stdout, re.MULTILINE)


def _library_folders(sst: Path) -> list[Path]:
    registered = [value for key, value in sst_settings(sst) if key.endswith("LIBDIR")]
    folders = [*os.environ.get("SST_LIB_PATH", "").split(os.pathsep), *registered]
    return [Path(folder) for folder in folders if folder]


def find_element_library(sst: Path, name: str) -> Path | None:
    """Where plain ``sst`` finds a library, by the name that ``sst-info`` gives it."""
    paths = (folder / f"lib{name}.so" for folder in _library_folders(sst))
    return next((path for path in paths if path.exists()), None)


class Engine(NamedTuple):
    """The built-in engine, or SST with its threads and ranks."""

    sst: Path | None = None
    threads: int = 1
    ranks: int = 1

    @classmethod
    def named(cls, name: str, threads: int = 1, ranks: int = 1) -> "Engine":
        """``name`` is auto, sst or builtin."""
        if min(threads, ranks) < 1:
            raise InputError("--sst-threads and --sst-ranks must be at least 1")
        sst = None if name == "builtin" else find_sst()
        if name == "builtin" and threads * ranks > 1:
            raise InputError("the built-in engine is serial; threads and ranks need --engine sst")
        if not sst and (name == "sst" or threads * ranks > 1):
            raise InputError(
                "this Orrery was built without SST; put sst-config on PATH and build again, "
                "or use --engine builtin"
            )
        return cls(sst, threads, ranks)

    @property
    def name(self) -> str:
        return "sst" if self.sst else "builtin"

    def installation_digest(self) -> str:
        """It changes when Orrery does, and under SST when that or an element library is rebuilt."""
        import hashlib

        digest = hashlib.sha256(repr(self).encode())
        for path in sorted(native.LIBRARY_DIR.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
        if self.sst:
            folders = set(_library_folders(self.sst)) - {native.LIBRARY_DIR}
            theirs = [self.sst, *(path for folder in folders for path in folder.glob("*.so"))]
            stamps = sorted((path, path.stat().st_mtime_ns) for path in theirs if path.exists())
            digest.update(repr(stamps).encode())
        return digest.hexdigest()

    def command(self, config: Path, arguments: Sequence[str]) -> list[str]:
        if not self.sst:
            return [sys.executable, str(config), *arguments]
        mpi = ["mpirun", "-np", str(self.ranks)] if self.ranks > 1 else []
        sst = [str(self.sst), "-n", str(self.threads), f"--add-lib-path={native.LIBRARY_DIR}"]
        # SST would answer Ctrl-C with an "emergency shutdown", and only at its next event.
        sst.append("--disable-signal-handlers")
        return [*mpi, *sst, str(config), *(["--", *arguments] if arguments else [])]

    def environment(
        self, arguments: Sequence[str], out: Path, config: Path | None = None
    ) -> dict[str, str]:
        # Unlike Python, sst does not look for modules beside the script.
        beside = str(config.resolve().parent) if config and self.sst else ""
        paths = [str(native.LIBRARY_DIR / "python"), beside, os.environ.get("PYTHONPATH", "")]
        # Given `--`, sst leaves --add-lib-path off the loader's path, and another Orrery could win.
        libraries = [str(native.LIBRARY_DIR), os.environ.get("SST_LIB_PATH", "")]
        return {
            **(LONE_MPI if self.ranks == 1 else {}),
            **native.HUGE_PAGES,
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "SST_LIB_PATH": os.pathsep.join(filter(None, libraries)),
            ARGUMENTS_VARIABLE: json.dumps(list(arguments)),
            OUT_VARIABLE: str(out),
            RANKS_VARIABLE: str(self.ranks),
            "PYTHONUTF8": "1",
            # For what a config starts, since the Python inside SST lacks our packages.
            "ORRERY_PYTHON": sys.executable,
        }

    def run_quietly(self, config: Path, arguments: Sequence[str], out: Path) -> Run:
        output_of(self.command(config, arguments), env=self.environment(arguments, out, config))
        return Run(out)
