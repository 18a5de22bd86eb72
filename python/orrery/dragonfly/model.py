# SPDX-License-Identifier: BSD-3-Clause
"""The six throughput models of UGAL by Mollah et al.: see docs/dragonfly_models.md."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from orrery.dragonfly.program import Array, Program
from orrery.dragonfly.program_sizes import sizes
from orrery.errors import InputError

MODELS = range(6)
# At these limits a model takes about 4 GB and ten minutes.
MOST_VARIABLES = 2_000_000
MOST_ENTRIES = 100_000_000
_DIGITS = 6


class ModelTooLargeError(InputError):
    pass


@dataclass(frozen=True)
class Bottleneck:
    router: int
    far_router: int
    link_class: str
    #: The rate grows by this share of any small share that is added to the link's capacity.
    price: float


@dataclass(frozen=True)
class Throughput:
    model: int
    #: The highest load that every flow can get, as a share of a host link's bandwidth.
    rate: float
    #: The exact optimum lies between ``rate`` and this.
    rate_upper_bound: float
    limited_by: str
    #: The share of the traffic between routers on MIN and on VLB paths, by length in hops.
    split: dict[str, dict[int, float]] = field(default_factory=lambda: {"min": {}, "vlb": {}})
    #: They are in order of falling price.
    bottlenecks: list[Bottleneck] = field(default_factory=list)
    #: No flow between groups has more paths of each kind than these.
    min_paths: int = 0
    vlb_paths: int = 0
    flows: int = 0
    variables: int = 0


def ugal_throughput(
    model: int = 3, write_lp: str | Path | None = None, **params: Any
) -> Throughput:
    """Solve a model for the network and traffic that ``params`` describe, as for ``Network``."""
    from orrery.dragonfly import solver  # HiGHS takes a moment to load, and a refusal needs none.

    if model not in MODELS:
        raise InputError(f"model is {model}, but must be from 0 to 5")
    params.pop("hosting", None)
    _require_solvable(model, sizes(**params))
    program = Program.build({**params, "model": model})
    if write_lp:
        solver.write_program(program, Path(write_lp))
    if not len(program.demands):
        return Throughput(model, program.host_limit, program.host_limit, "host links")

    solution = solver.solve(program)
    rate = 1 / float(solution.congestion.max())
    by_hosts = program.host_limit < rate
    traffic = solution.shares * program.demands[program.column_flows] / program.demands.sum()
    paths = program.flow_paths[_between_groups(program)].max(axis=0)
    return Throughput(
        model,
        round(min(rate, program.host_limit), _DIGITS),
        round(min(max(float(solution.rate_bound), rate), program.host_limit), _DIGITS),
        "host links" if by_hosts else "network links",
        {
            "min": _by_length(program, np.where(program.column_is_vlb, 0, traffic)),
            "vlb": _by_length(program, np.where(program.column_is_vlb, traffic, 0)),
        },
        [] if by_hosts else _bottlenecks(program, solution.prices),
        int(paths[0]),
        int(paths[1]),
        len(program.demands),
        len(program.column_flows),
    )


def _require_solvable(model: int, estimates: list[tuple[float, float]]) -> None:
    fits = [
        variables <= MOST_VARIABLES and entries <= MOST_ENTRIES for variables, entries in estimates
    ]
    if fits[model]:
        return
    better = next((other for other in (3, 4, 5) if fits[other]), None)
    raise ModelTooLargeError(
        f"Model {model} would have about {estimates[model][0]:,.0f} variables and "
        f"{estimates[model][1]:,.0f} entries, where {MOST_VARIABLES:,} and {MOST_ENTRIES:,} "
        "can be solved; "
        + (
            f"use Model {better}"
            if better
            else "no model fits, so use fewer groups or a permutation, or simulate"
        )
    )


def _between_groups(program: Program) -> Array:
    """The flows whose first MIN column takes a global link, or all if there is none."""
    firsts = np.flatnonzero(np.diff(program.column_flows, prepend=-1))
    crossing = program.loads[:, firsts].T @ program.link_is_global > 0
    return np.asarray(crossing if crossing.any() else ~crossing)


def _by_length(program: Program, traffic: Array) -> dict[int, float]:
    shares = (traffic @ program.column_lengths).round(_DIGITS)
    return {hops: float(share) for hops, share in enumerate(shares) if share > 0}


def _bottlenecks(program: Program, prices: Array) -> list[Bottleneck]:
    noise = 1e-3 * prices.max()
    return [
        Bottleneck(
            int(program.link_ends[link][0]),
            int(program.link_ends[link][1]),
            "global" if program.link_is_global[link] else "local",
            float(f"{prices[link]:.4g}"),
        )
        for link in np.argsort(-prices.round(_DIGITS + 1), kind="stable")
        if prices[link] > noise
    ]
