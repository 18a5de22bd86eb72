# SPDX-License-Identifier: BSD-3-Clause
"""Compare a node's memory modes and page placements for a kernel, and recommend one.

It tries flat, cache and hybrid memory in quadrant and snc4 mode, unless --memory or --cluster
keeps one; a part or an lstopo file with its own cluster mode keeps that too. Pages are given out in
order, unless --pages says otherwise.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict

from orrery import knl_memory
from orrery.config import Parser
from orrery.knl_memory.advice import GOALS, TIE, Adviser, Trial, how_to
from orrery.knl_memory.study import study_from
from orrery.textfiles import markdown_table
from orrery.units import readable_time

_HEADINGS = (
    "Memory",
    "Cluster",
    "Placement",
    "GB/s",
    "±",
    "One pass",
    "Its joules",
    "If fragmented",
    "Limit",
)


def _row(trial: Trial) -> tuple[object, ...]:
    names = ("bandwidth_gb_s", "bandwidth_gb_s_margin", "kernel_time_s", "energy_j")
    bandwidth, margin, seconds, joules = map(trial.metrics.get, names)
    time, fragmented = (one and readable_time(one) for one in (seconds, trial.fragmented_time_s))
    choice = (trial.memory, trial.choice["cluster"], trial.placement)
    return (*choice, bandwidth, margin, time, joules, fragmented, trial.limit)


def _explain(best: Trial, plain: Trial, clusters: int) -> None:
    print(
        f"\nRecommended: {best.memory} memory in {best.choice['cluster']} mode; "
        f"{how_to(best, clusters)}."
    )
    time, energy = (best.metrics[name] / plain.metrics[name] for name in GOALS.values())
    if best is plain:
        print(f"Nothing else gains more than {TIE:.0%}. It is limited by {best.limit}.")
    else:
        print(
            f"That is {1 / time:.2f} times as fast as {plain.memory} memory with first touch, "
            f"which is limited by {plain.limit}, and takes {energy:.0%} of the energy. "
            f"It is {'still' if best.limit == plain.limit else 'then'} limited by {best.limit}."
        )
    if (fragmented := best.fragmented_time_s or 0) > best.metrics["kernel_time_s"] * (1 + TIE):
        print(f"Once free memory is fragmented, a pass takes {readable_time(fragmented)}.")


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery recommend", usage="%(prog)s [options]", description=__doc__)
    parser.add_argument(
        "--goal",
        choices=list(GOALS),
        default="time",
        help="The recommended choice needs the least of this. Default: time.",
    )
    parser.add_argument("--json", action="store_true", help="Print every trial as JSON.")
    knl_memory.add_options(parser, without={"place", "place_arrays", "bind_node", "page_spread"})
    parser.add_batch_options()
    options = parser.parse(arguments)

    with study_from(options) as study:
        adviser = Adviser(study, options.goal)
        trials = adviser.trials()
    best = adviser.best(trials)
    if options.json:
        answer = {"format": 1, "recommended": best, "trials": trials, "warnings": study.warnings()}
        print(json.dumps(answer, default=asdict))
        return
    if study.hardware.title:
        print(f"The machine is {study.hardware.title}.\n")
    print(markdown_table(_HEADINGS, map(_row, sorted(trials, key=adviser.cost))))
    _explain(best, trials[0], study.layout({**study.given, **best.choice}).clusters)
    for warning in study.warnings():
        print("Warning:", warning)
