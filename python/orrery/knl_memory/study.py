# SPDX-License-Identifier: BSD-3-Clause
"""Runs one node many times, for the commands that compare its runs."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orrery.knl_memory.hardware import Hardware, Layout
from orrery.knl_memory.options import params_from
from orrery.launch import Engine
from orrery.options import Options
from orrery.runs import Run
from orrery.validation import Bench

CONFIG = "knl_stream"

Params = dict[str, Any]


class Study:
    """Runs of one machine. Each takes those of the user's options that have an effect in it."""

    def __init__(self, bench: Bench, options: Options) -> None:
        self.bench = bench
        self._options = options
        #: The parameters that the user typed, and the seed.
        self.given: Params = {**params_from(options), "seed": options.seed}
        self._machine = {name: self.given.pop(name) for name in ("part", "lstopo")}
        self.hardware = Hardware.of(**self._machine)
        self._warnings: set[str] = set()

    def layout(self, params: Params) -> Layout:
        return Layout.of(self.hardware.changed(params))

    def refuse_idle(self, runs: Iterable[Params]) -> None:
        """Refuse a typed option that none of these runs would use."""
        idle = [self._idle(params) for params in runs]
        for name, needs in idle[0].items():
            if all(name in other for other in idle):
                self._options.refuse(needs, name)

    def run(self, params: Params) -> Run:
        idle = self._idle(params)
        used = {name: value for name, value in params.items() if name not in idle}
        run = self.bench.run(CONFIG, **self._machine, **used)
        self._warnings.update(run.warnings)
        return run

    def warnings(self) -> list[str]:
        """Returns the warnings of all the runs so far."""
        return sorted(self._warnings)

    def _idle(self, params: Params) -> dict[str, str]:
        idle = self.layout(params).without_effect
        if "threads" not in params and "trace" not in params:
            idle["threads_per_core"] = "--threads"
        return idle


@contextmanager
def study_from(options: Options) -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Engine.named(options.engine), Path(folder), jobs=max(options.jobs, 1))
        yield Study(bench, options)


def cluster_bandwidths(run: Run) -> dict[int, float]:
    table = run.tables["knl_clusters"]
    return dict(zip(map(int, table["cluster"]), table["bandwidth_gb_s"], strict=True))


def limit_of(run: Run) -> str:
    return str(run.tables["knl_limits"]["limit"][0])
