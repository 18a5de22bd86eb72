# SPDX-License-Identifier: BSD-3-Clause
"""A 5-point stencil on a torus, before and after spare nodes have replaced some of its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orrery.batch import Failures
from orrery.batch.outages import Outage
from orrery.errors import InputError
from orrery.machine import Machine, MpiJob
from orrery.machine_file import MachineFile
from orrery.runs import Table
from orrery.summary import Summary
from orrery.system import System
from orrery.units import readable_time
from orrery.workload import skeleton
from orrery.workload.skeletons import five_point

METHODS = ("0d", "1d", "2d")
#: The nodes fail one after another within this compute, before any message is sent.
_COMPUTE_S = 1e-3


@dataclass(frozen=True)
class Stencil:
    """It has a rank on each node of a torus, but for a last column of spares."""

    machine: MachineFile
    rows: int
    columns: int
    size: str
    #: Each reads "ROW,COLUMN", and names a node that fails.
    failed: Sequence[str]
    network_model: str = "flow"

    def __post_init__(self) -> None:
        if not (2 <= self.rows <= 256 and 2 <= self.columns <= 256):
            raise InputError(
                f"the grid is {self.rows} x {self.columns}, but each side must be from 2 to 256"
            )
        if len(set(map(self._place, self.failed))) > self.rows:
            raise InputError(f"more nodes fail than the {self.rows} spares can replace")

    def _place(self, text: str) -> int:
        found = re.fullmatch(r"\s*(\d{1,9})\s*,\s*(\d{1,9})\s*", text, re.ASCII)
        if not found or int(found[1]) >= self.rows or int(found[2]) > self.columns:
            raise InputError(
                f"fail is '{text}', but must be ROW,COLUMN up to {self.rows - 1},{self.columns}"
            )
        return int(found[1]) * (self.columns + 1) + int(found[2])

    def build(self, system: System, method: str | None) -> None:
        """Without a method, no node fails."""
        nics = int(self.machine.value("node", "nics"))
        gap = _COMPUTE_S / (len(self.failed) + 1)
        outages = [
            Outage("node", nics * self._place(text), gap * (n + 1))
            for n, text in enumerate(self.failed)
        ]
        trace = skeleton(
            five_point,
            self.rows * self.columns,
            size=self.size,
            iterations=1,
            compute=_COMPUTE_S,
            columns=self.columns,
        )
        network = {
            "topology": "torus",
            "shape": f"{self.rows}x{self.columns + 1}:{nics}",
            "routing": "dimension-order",
            "network_model": self.network_model,
        }
        failures = Failures(
            outages=outages * bool(method),
            spares=self.rows,
            sliding=method,
            max_restarts=10**4 if method else None,
        )
        system.machine = self.machine
        Machine(system, [MpiJob(trace, placement="linear")], network=network, failures=failures)

    def compare(self, system: System, method: str) -> None:
        """Builds the run of one method, and runs the others and the sound grid beside it."""
        self.build(system, method)
        system.headline.append(
            f"A stencil on {self.rows} x {self.columns} nodes and a column of spares, of which "
            "{node_failures} failed"
        )

        def aside(other: str | None) -> tuple[float, float]:
            own = System(system.options)
            own.refuses = False
            self.build(own, other)
            run = own.run_aside()
            return _figures(run.metrics, run.tables["links"])

        def arguments() -> dict[str, Any]:
            others = {other: aside(other) for other in METHODS if other != method}
            return {"method": method, "sound": aside(None), "others": others}

        system.summarize(summarize, arguments)


def _figures(metrics: Mapping[str, float], links: Table) -> tuple[float, float]:
    """Returns the exchange's time, and that for which the busiest link between routers sent."""
    pairs = zip(links["busy_ns"], links["class"], strict=True)
    exchange_s = metrics["job0_runtime_s"] - metrics.get("job0_lost_s", 0) - _COMPUTE_S
    return exchange_s, max(busy for busy, kind in pairs if kind != "host")


def summarize(
    summary: Summary, method: str, sound: Sequence[float], others: Mapping[str, Sequence[float]]
) -> None:
    """On the sound grid, the busiest link carries one message."""
    figures = {**others, method: _figures(summary.measured, summary.measured_tables["links"])}
    summary.notes.append(
        f"Before any failure, the exchange takes {readable_time(sound[0])}. After them:"
    )
    for name in METHODS:
        exchange_s, busy = figures[name]
        row = {"worst_link_messages": round(busy / sound[1]), "slowdown": exchange_s / sound[0]}
        summary.add_row("sliding", method=name, exchange_s=exchange_s, **row)
        summary.metrics.update(row if name == method else {})
        summary.notes.append(
            f"  {name} sliding: {row['worst_link_messages']} message(s) on the worst link, and "
            f"{row['slowdown']:.2f} times as long"
        )
