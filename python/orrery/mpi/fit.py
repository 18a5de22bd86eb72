# SPDX-License-Identifier: BSD-3-Clause
"""Fits a machine's figures of MPI or of NCCL to measured series.

It minimises the logarithms of predicted over measured times, with a loss that tolerates outliers.
Limits between protocols are searched in factors of two, and the other figures by least squares. A
weak pull toward the base keeps what the data cannot tell apart where it was.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from orrery import machine_file, units
from orrery.errors import InputError
from orrery.gpu_node.series import NcclSeries
from orrery.machine_file import MachineFile
from orrery.mpi.series import Series
from orrery.options import no_effect

Vector = NDArray[np.float64]
Values = Mapping[str, float]

#: An error of this size, in the logarithm, is where the loss stops growing as a square.
_NOISE = 0.15
#: A ping-pong's errors count this many times over. Its time is the only one that does not depend on
#: the library's algorithms, nor on how unevenly the ranks leave the barrier before a call.
_PING_PONG_WEIGHT = 3
#: Moving a figure by a factor of e costs as much as one error of this size.
_PULL = 0.15
#: A figure moves by this much, in the logarithm, to find its effect.
_STEP = 0.1
#: A figure is fitted only if some time changes by this share of the figure's own change.
_LEAST_EFFECT = 0.03
#: A limit moves only if the loss falls by this much, which is that of one error of 20%.
_LEAST_GAIN = 1
#: NCCL's figures get more rounds, since each decides few sizes, and takes over others as it moves.
_ROUNDS, _NCCL_ROUNDS, _STEPS_IN_ROUND = 3, 6, 6


@dataclass(frozen=True)
class Figure:
    key: str
    least: float
    most: float
    #: A figure that the base leaves unset or at 0 starts here.
    start: float = 0

    @property
    def unit(self) -> str:
        part, name = self.key.split(".")
        return str(machine_file.declared(part)[name]["unit"])

    def stated(self, machine: MachineFile) -> float | None:
        part, name = self.key.split(".")
        return units.quantity(str((machine.defaults(part) | machine.part(part))[name]), self.unit)

    def of(self, machine: MachineFile) -> float:
        return min(max(self.stated(machine) or self.start, self.least), self.most)

    def text(self, value: float) -> str:
        if self.unit == "B":
            size, unit = next((value / s, u) for u, s in _SIZES if value % s == 0)
            return f"{size:.0f}{unit}"
        scale, unit = (
            (1e9, "GB/s") if self.unit != "s" else (1e-6, "us") if value >= 1e-6 else (1e-9, "ns")
        )
        return f"{float(f'{value / scale:.3g}'):g}{unit}"


_SIZES = (("MiB", 2**20), ("KiB", 2**10), ("B", 1))
FIGURES = (
    Figure("network.nic_latency", 20e-9, 1e-4),
    Figure("network.host_bandwidth", 1e8, 1e12),
    Figure("network.nic_bandwidth", 1e8, 2e12),
    Figure("network.router_latency", 10e-9, 1e-5),
    Figure("network.global_latency", 10e-9, 1e-5),
    Figure("mpi.send_overhead", 10e-9, 1e-4),
    Figure("mpi.receive_overhead", 10e-9, 1e-4),
    Figure("mpi.rendezvous_overhead", 1e-9, 1e-3, 600e-9),
    Figure("mpi.fetch_latency", 1e-9, 1e-4, 300e-9),
    Figure("mpi.eager_bandwidth", 1e8, 1e12, 20e9),
    Figure("mpi.copy_latency", 5e-9, 1e-4),
    Figure("mpi.copy_overhead", 5e-9, 1e-4, 120e-9),
    Figure("mpi.socket_overhead", 1e-9, 1e-4, 150e-9),
    Figure("mpi.copy_bandwidth", 1e8, 1e12),
    Figure("mpi.reduce_bandwidth", 1e8, 1e12),
    Figure("mpi.block_overhead", 1e-10, 1e-5, 20e-9),
    Figure("node.memory_bandwidth", 1e9, 1e13, 200e9),
    Figure("node.cache_bandwidth", 1e9, 1e13, 500e9),
    Figure("node.page_fault_bandwidth", 1e8, 1e12, 4e9),
)
LIMITS = (
    Figure("mpi.eager_limit", 64, 2**20),
    Figure("mpi.copy_eager_limit", 64, 2**20, 8192),
    Figure("mpi.inline_limit", 8, 2**13),
)
NCCL_FIGURES = (
    *(
        Figure(f"nccl.{name}_latency", 1e-6, 1e-3)
        for name in ("ll", "ll128", "simple", "nvls", "send")
    ),
    *(Figure(f"nccl.{name}_hop_latency", 1e-8, 1e-4) for name in ("ll", "ll128", "simple")),
    *(Figure(f"nccl.{name}_bandwidth", 1e8, 1e11) for name in ("ll", "ll128", "simple", "nvls")),
    Figure("nccl.flush_latency", 1e-7, 1e-3),
    Figure("nccl.ll_network_bandwidth", 1e7, 1e11),
    Figure("nvlink.latency", 5e-8, 1e-5),
    Figure("cuda.call_time", 1e-7, 1e-4),
    Figure("nic.proxy_latency", 1e-7, 1e-4),
    Figure("nic.read_bandwidth", 1e9, 1e12, 20e9),
)
_BY_KEY = {figure.key: figure for figure in FIGURES + LIMITS + NCCL_FIGURES}


def as_settings(values: Values) -> dict[str, str]:
    return {key: _BY_KEY[key].text(value) for key, value in values.items()}


def moved_far(base: MachineFile, values: Values, factor: float) -> list[str]:
    """Returns the keys of the times and rates that have moved by more than that factor.

    A cost with a ``start`` is one that a machine may lack, so it is free to vanish.
    """
    figures = [one for one in map(_BY_KEY.__getitem__, values) if one.unit != "B" and not one.start]
    return [
        one.key
        for one in figures
        if abs(math.log(values[one.key] / one.of(base))) > math.log(factor)
    ]


class Fit:
    """``kept`` names figures that stay as the base has them. ``on_run`` is told of each run."""

    def __init__(
        self,
        base: MachineFile,
        series: Sequence[Series | NcclSeries],
        kept: Sequence[str] = (),
        jobs: int = 1,
        on_run: Callable[[], None] = lambda: None,
    ) -> None:
        if unknown := set(kept) - _BY_KEY.keys():
            raise InputError(f"--keep has '{min(unknown)}'; choose from {', '.join(_BY_KEY)}")
        self._base, self._series, self._jobs, self._on_run = base, series, jobs, on_run
        is_nccl = any(isinstance(one, NcclSeries) for one in series)
        figures, limits = (NCCL_FIGURES, ()) if is_nccl else (FIGURES, LIMITS)
        if idle := set(kept) - {one.key for one in (*figures, *limits)}:
            raise no_effect(f"--keep {min(idle)}", f"times of {'MPI' if is_nccl else 'NCCL'}")
        self._candidates = [one for one in figures if one.key not in kept and self._may_fit(one)]
        self._rounds = _NCCL_ROUNDS if is_nccl else _ROUNDS
        self._limits = [one for one in limits if one.key not in kept]
        self._known: dict[tuple[int, str], Vector] = {}
        #: These are the series on which each figure has an effect, once that is known.
        self._affected: dict[str, set[int]] = {}

    def _may_fit(self, figure: Figure) -> bool:
        """Whether the base has the figure, and the series can tell it from the others."""
        if figure.key in ("network.router_latency", "network.global_latency"):
            # A switch's latency shows only if paths of several lengths were timed.
            apart = [one for one in self._series if isinstance(one, Series) and one.nodes > 1]
            return len({one.placement for one in apart}) > 1
        if figure.key == "cuda.call_time":
            return any(isinstance(one, NcclSeries) and one.has_one_thread for one in self._series)
        if figure.key == "nccl.flush_latency":
            # On two nodes, a cost of each hop looks like any other.
            return any(one.nodes > 2 for one in self._series)
        if figure.key.startswith("nic."):
            return any(one.nodes > 1 for one in self._series)
        if figure.key == "node.cache_bandwidth":
            return bool(units.quantity(str(self._base.value("node", "cache_size")), "B"))
        if figure.key == "network.nic_bandwidth":
            return "nic_bandwidth" in self._base.part("network")
        return True

    def machine(self, values: Values) -> MachineFile:
        return self._base.with_more(as_settings(values))

    def errors(self, values: Values) -> list[Vector]:
        """For each series, the logarithms of predicted over measured."""

        def of_series(index: int) -> Vector:
            own = {k: v for k, v in values.items() if index in self._affected.get(k, {index})}
            key = (index, repr(sorted(as_settings(own).items())))
            if key not in self._known:
                series = self._series[index]
                ratios = np.divide(series.predict(self.machine(values)), [*series.times.values()])
                self._known[key] = np.log(np.maximum(ratios, 1e-9))
                self._on_run()
            return self._known[key]

        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(of_series, range(len(self._series))))

    def _weighted(self, values: Values) -> Vector:
        pairs = zip(self._series, self.errors(values), strict=True)
        return np.concatenate(
            [np.tile(own, _PING_PONG_WEIGHT if one.op == "pingpong" else 1) for one, own in pairs]
        )

    def _loss(self, values: Values) -> float:
        return float(np.sum(np.log1p((self._weighted(values) / _NOISE) ** 2)))

    def run(self) -> dict[str, float]:
        """Returns the figures that the data decide."""
        values = self._feasible({figure.key: figure.of(self._base) for figure in self._candidates})
        figures = [figure for figure in self._candidates if self._has_effect(figure, values)]
        values = {figure.key: values[figure.key] for figure in figures}
        origin = dict(values)
        for done in range(self._rounds):
            # A limit that moved first would only make up for figures that are still wrong.
            if done >= self._rounds - 2:
                values = self._without_needless(figures, values)
                figures = [figure for figure in figures if figure.key in values]
                for limit in self._limits:
                    values |= self._best_limit(limit, values)
            if figures:
                values |= self._least_squares(figures, values, origin)
        return self._feasible(values)

    def _has_effect(self, figure: Figure, values: Values) -> bool:
        """A figure is tried at a third of its speed, so that a limit that is slack shows too."""
        slower = values[figure.key] * (3 if figure.unit == "s" else 1 / 3)
        pairs = zip(
            self.errors(values),
            self.errors(self._feasible({**values, figure.key: slower})),
            strict=True,
        )
        changes = [float(np.max(np.abs(after - before))) for before, after in pairs]
        if max(changes) > _LEAST_EFFECT:
            self._affected[figure.key] = {
                index for index, change in enumerate(changes) if change > 0
            }
        return max(changes) > _LEAST_EFFECT

    def _without_needless(self, figures: Sequence[Figure], values: Values) -> dict[str, float]:
        """A cost that the base does not have is dropped if the fit is no worse without it."""
        kept = dict(values)
        for figure in figures:
            without = {key: value for key, value in kept.items() if key != figure.key}
            if not figure.stated(self._base) and self._loss(without) <= self._loss(kept):
                kept = without
        return kept

    def _best_limit(self, limit: Figure, values: Values) -> dict[str, float]:
        """It walks in factors of two for as long as the loss does not rise."""
        best: dict[str, float] = {}
        for factor in (0.5, 2):
            size = values.get(limit.key, limit.of(self._base))
            while limit.least <= (size := math.floor(size * factor)) <= limit.most:
                gain = self._loss({**values, **best}) - self._loss({**values, limit.key: size})
                if gain < -_LEAST_GAIN:
                    break
                if gain > _LEAST_GAIN:
                    best = {limit.key: size}
        return best

    def _least_squares(self, figures: Sequence[Figure], values: Values, origin: Values) -> Values:
        keys = [figure.key for figure in figures]
        centre = np.log([origin[key] for key in keys])

        def at(logs: Vector) -> dict[str, float]:
            return self._feasible({**values, **dict(zip(keys, np.exp(logs), strict=True))})

        def residuals(logs: Vector) -> Vector:
            return np.concatenate([self._weighted(at(logs)), _PULL * (logs - centre)])

        bounds = np.log([(figure.least, figure.most) for figure in figures]).T
        start = np.clip(np.log([values[key] for key in keys]), *bounds)
        # A slope costs a run of each series, so a round keeps those of its start.
        steps = np.array([_STEP if figure.unit == "s" else -_STEP for figure in figures])
        slopes = (
            np.array([residuals(start + d) - residuals(start) for d in np.diag(steps)]).T / steps
        )
        # The search is in steps from the start, so that its first stays within a factor of e.
        found = least_squares(
            lambda step: residuals(start + step),
            np.zeros(len(keys)),
            lambda _: slopes.copy(),
            bounds - start,
            method="trf",
            loss="cauchy",
            f_scale=_NOISE,
            ftol=0.005,
            max_nfev=_STEPS_IN_ROUND + 1,
        )
        return at(start + found.x)

    def _feasible(self, values: Values) -> dict[str, float]:
        """A NIC's bandwidth for both directions is at least its link's for one."""
        both, one = (_BY_KEY[f"network.{name}_bandwidth"] for name in ("nic", "host"))
        is_fitted = both.key in values or one.key in values
        if not (is_fitted and "nic_bandwidth" in self._base.part("network")):
            return dict(values)
        of_nic, of_link = (values.get(f.key) or f.of(self._base) for f in (both, one))
        if of_nic >= of_link:
            return dict(values)
        return {
            **values,
            **({both.key: of_link} if both in self._candidates else {one.key: of_nic}),
        }
