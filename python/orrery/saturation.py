# SPDX-License-Identifier: BSD-3-Clause
"""Finds the highest load that a network sustains."""

import functools
from collections.abc import Callable, Iterable, Mapping

#: The share of its offered load that the worst-served flow must get. The margin is for noise.
SUSTAINED_SHARE = 0.98
_LOWEST_LOAD = 1e-4


def sustains(metrics: Mapping[str, float]) -> bool:
    return metrics["sustained_share"] >= SUSTAINED_SHARE


def search_warnings(warnings: Iterable[str]) -> list[str]:
    """Those of a run's warnings that also cast doubt on a search that it was part of.

    A search ends with runs so close to saturation that their latency cannot converge. If such a run
    was long, it still tells on which side of the threshold the worst flow's share lies.
    """
    return [warning for warning in warnings if "usual close to saturation" not in warning]


def bracket(holds: Callable[[float], bool], guess: float, precision: float) -> tuple[float, float]:
    """A load up to 1 that ``holds``, and one that does not, ``precision`` from their middle.

    It steps away from ``guess`` in growing strides, and then bisects. Full load may hold.
    """
    stride = (1 + precision) ** 2
    low, high = 0.0, float("inf")
    load = min(max(guess, _LOWEST_LOAD), 1.0)
    while high > low * (1 + precision) ** 2 * (1 + 1e-4):
        load = float(f"{load:.5g}")
        if holds(load):
            low = load
        else:
            high = load
        if low == 1 or high <= _LOWEST_LOAD:
            return low, low
        if low == 0:
            load = max(high / stride, _LOWEST_LOAD)
        else:
            load = min(low * stride, 1.0) if high > 1 else (low * high) ** 0.5
        stride *= stride
    return low, high


def saturation_rate(
    metrics_at: Callable[[float], Mapping[str, float]], guess: float | None = None
) -> float:
    """What the worst-served flow gets at a load that is sustained, where 2% more is not.

    Without a guess, a run at full load gives one.
    """
    measured = functools.cache(metrics_at)
    if guess is None:
        full = measured(1.0)
        guess = 1.0 if sustains(full) else full["accepted_load"] / full["offered_load"]
    load = bracket(lambda load: sustains(measured(load)), guess, 0.01)[0]
    return load and load * measured(load)["sustained_share"]


def mean_saturation_rate(accepted_at: Callable[[float], float], guess: float) -> float:
    """Where the mean accepted load falls behind, for simulators that tell no flow from another."""
    low, high = bracket(lambda load: accepted_at(load) >= SUSTAINED_SHARE * load, guess, 0.0125)
    return float((low * high) ** 0.5)
