# SPDX-License-Identifier: BSD-3-Clause
"""Adds the N-body tree of Cavelan et al. to a system, with their formulas beside it."""

import math
from collections.abc import Mapping
from typing import Any

from orrery import params
from orrery.summary import Summary
from orrery.system import System

ELEMENT = "latent_errors"


def formulas(figures: Mapping[str, float], level: int) -> tuple[float, float]:
    """Returns the overheads of restarts by Equation 6, and of focused recovery by Equation 7."""
    iteration = figures["steps"] * figures["step_time"]
    detection, version = figures["detection_time"], figures["version_time"]
    period = 4 ** figures["height"] * iteration
    struck = -math.expm1(-figures["error_rate"] * period)
    diagnosis = (4**level + 2**level) / 4 * (iteration + figures["reload_time"])
    recomputation = (4**level - 1) / 6 * (iteration + version)
    return (
        struck + (detection + version) / (2 ** figures["height"] * iteration),
        (detection / 2**level + version) / iteration
        + struck * (diagnosis + recomputation) / period,
    )


def add_tree(system: System, **given: Any) -> None:
    """``given`` are parameters of ``orrery.latent_errors``."""
    system.add(ELEMENT, ELEMENT, given)
    system.headline.append(
        "Latent errors add these shares to the work, over {periods} periods between checkpoints "
        "with {errors_per_period} error(s) in each on average"
    )
    system.summarize(summarize, lambda: {"figures": params.read(ELEMENT, given)})


def summarize(summary: Summary, figures: Mapping[str, Any]) -> None:
    found, levels = summary.measured, summary.measured_tables["levels"]["level"]
    by_formula = [formulas(figures, int(level))[1] for level in levels]
    summary.tables["levels"] = {"formula": by_formula}
    best, restart = int(found["best_level"]), formulas(figures, 0)[0]
    summary.metrics.update(focused_formula=by_formula[best], restart_formula=restart)

    def overhead(name: str) -> str:
        return f"{100 * found[name]:.4g}% ± {100 * found[name + '_margin']:.2g}%"

    restarted = "no period ever gets through"
    if "restart_overhead" in found:
        restarted = overhead("restart_overhead")
    summary.notes += [
        f"  Checkpoint and restart  {restarted}",
        f"  Focused recovery        {overhead('focused_overhead')}, at its best with a detection "
        f"once in 2^{best} iterations",
        f"Cavelan et al.'s Equations 6 and 7, which allow one error in a period, give "
        f"{100 * restart:.4g}% and {100 * by_formula[best]:.4g}%.",
    ]
