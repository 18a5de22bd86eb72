# SPDX-License-Identifier: BSD-3-Clause
"""Compare the Dragonflies and fat trees for a node count and a radix, with switches and cables.

More routers always help, so Dragonflies compete within a budget of routers. Those with the most
capacity for each node are ranked by Model 3. The best of them, and a fat tree of each taper, are
simulated. Both give the saturation rate: the highest load that every flow sustains, as a share of
a node's link. Other options go to the simulation, such as --cycles. --routing applies to the
Dragonflies, and fat trees route adaptively.

Above 512 nodes, a simulation has 1,500 cycles unless --cycles is given, and Model 3 is solved only
if it is small. With --simulate 0, it is solved up to its own limit.
"""

import contextlib
import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orrery import dragonfly, native
from orrery.config import Parser
from orrery.dragonfly.model import ModelTooLargeError, ugal_throughput
from orrery.dragonfly.options import SECTIONS, add_pattern_option, is_random
from orrery.dragonfly.program_sizes import sizes
from orrery.dragonfly.shapes import Shape, candidates, usual_router_budget
from orrery.errors import InputError
from orrery.launch import Engine
from orrery.network.designs import FatTree, fat_trees
from orrery.options import Options
from orrery.processes import usable_cores
from orrery.progress import Progress
from orrery.saturation import saturation_rate, search_warnings
from orrery.textfiles import csv_text, markdown_table
from orrery.validation import Bench

Design = Shape | FatTree

_HEADINGS = (
    "Shape",
    "Nodes",
    "Routers",
    "Global links",
    "Model 3",
    "Simulated",
    "Topology",
    "Cables",
)
#: Above this many nodes, an answer must be quick. A model is then solved only if it has at most
#: this many entries, and a simulation has this many cycles unless the user gives them.
_MANY_NODES, _QUICK_ENTRIES, _QUICK_CYCLES = 512, 2_000_000, 1500
_BANDWIDTHS = ("host_bandwidth", "local_bandwidth", "global_bandwidth")
_OF_RUNS = (
    "cycles",
    "hosting",
    "network_model",
    *SECTIONS["routing"].split(),
    *SECTIONS["hardware"].split(),
)


def _refuse_unused(options: Options, params: dict[str, Any]) -> None:
    if "simulate" in options.given and options.simulate > options.solve:
        raise InputError(
            f"--simulate is {options.simulate}, but can be at most the {options.solve} of --solve"
        )
    if options.simulate:
        native.call("network.topology", params, options.given)
        return
    options.refuse("--simulate of 1 or more", *(n for n in _OF_RUNS if n not in _BANDWIDTHS))
    if not is_random(params):
        options.refuse("a random pattern, or --simulate of 1 or more", "seed")


def _designs(
    nodes: int, radix: int, most_routers: int | None
) -> tuple[list[Shape], list[FatTree], list[str]]:
    """Returns the Dragonflies, the fat trees, and why there is no Dragonfly if there is none."""
    if nodes < 2 or not 2 <= radix <= 1024:
        raise InputError("--nodes must be at least 2, and --radix from 2 to 1024")
    trees = fat_trees(nodes, radix)
    budget = usual_router_budget(nodes, radix) if most_routers is None else most_routers
    try:
        return candidates(nodes, radix, budget), trees, []
    except InputError as error:
        if not trees or most_routers is not None:
            raise
        return [], trees, [f"Only fat trees are listed: {error}."]


def _solve(
    shapes: Sequence[Shape], params: Mapping[str, Any], most_entries: float
) -> dict[Design, float]:
    rates: dict[Design, float] = {}
    with Progress("shapes solved", len(shapes)) as progress:
        for shape in shapes:
            with contextlib.suppress(ModelTooLargeError):
                if math.isinf(most_entries) or sizes(shape=shape, **params)[3][1] <= most_entries:
                    rates[shape] = ugal_throughput(3, shape=shape, **params).rate
            progress.advance()
    return rates


def _with_margin_of_error(metrics: Mapping[str, float]) -> Mapping[str, float]:
    """In a short run the worst of many flows lags by chance, so it gets its margin of error."""
    if metrics["converged"] or metrics["saturated"]:
        return metrics
    share = metrics["sustained_share"] + metrics.get("sustained_share_margin", 0)
    return {**metrics, "sustained_share": min(share, 1)}


def _simulate(
    designs: Sequence[Design], guesses: Mapping[Design, float], settings: Mapping[str, Any]
) -> tuple[dict[Design, float], set[str]]:
    """Each design's saturation rate, and the warnings of the runs."""
    warnings: set[str] = set()
    of_trees = {k: v for k, v in settings.items() if k not in SECTIONS["routing"].split()}
    of_trees |= {"topology": "fat-tree", "routing": "adaptive"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Progress("shapes simulated", len(designs)) as progress,
    ):
        bench = Bench(Engine(), Path(folder), jobs=usable_cores())

        def simulate(design: Design) -> float:
            own = settings if isinstance(design, Shape) else of_trees
            own = {
                k: v for k, v in own.items() if design.global_links or not k.startswith("global_")
            }

            def metrics_at(load: float) -> Mapping[str, float]:
                run = bench.run("dragonfly", shape=design, load=load, **own)
                warnings.update(search_warnings(run.warnings))
                return _with_margin_of_error(run.metrics)

            rate = saturation_rate(metrics_at, guesses.get(design))
            progress.advance()
            return round(rate, 3)

        return dict(zip(designs, bench.map(simulate, designs), strict=True)), warnings


def main(arguments: Sequence[str]) -> None:
    parser = Parser(
        prog="orrery shapes", usage="%(prog)s --nodes N --radix N [options]", description=__doc__
    )
    parser.add_argument(
        "--nodes",
        type=int,
        required=True,
        metavar="N",
        help="A network has at least this many nodes.",
    )
    parser.add_argument(
        "--radix", type=int, required=True, metavar="N", help="A router has this many ports."
    )
    parser.add_argument(
        "--max-routers",
        type=int,
        metavar="N",
        help="A Dragonfly has at most this many routers. Default: 1.25 times those of a balanced "
        "shape.",
    )
    parser.add_argument(
        "--solve",
        type=int,
        default=8,
        metavar="N",
        help="Model 3 ranks this many Dragonflies. Default: 8.",
    )
    parser.add_argument(
        "--simulate",
        type=int,
        default=3,
        metavar="N",
        help="This many Dragonflies are simulated, and with them the fat trees. With 0, nothing "
        "is simulated. Default: 3.",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1,
        metavar="N",
        help="This seed draws the traffic and the routes. Default: 1.",
    )
    parser.add_argument("--csv", action="store_true", help="Print the table as CSV.")
    add_pattern_option(parser, "permutation")
    parser.add_parameters("network", ["cycles"], "traffic")
    dragonfly.add_options(parser, ["routing", "hardware"], routing="ugal-g")
    options = parser.parse(arguments)
    if options.solve < 1 or options.simulate < 0:
        raise InputError("--solve must be at least 1, and --simulate at least 0")

    if options.given & {"machine", "set"}:
        raise InputError("a machine file has its own shape; give its figures as options instead")

    params = {**dragonfly.params_from(options), "seed": options.seed}
    _refuse_unused(options, params)
    shapes, trees, notes = _designs(options.nodes, options.radix, options.max_routers)
    shapes = shapes[: options.solve]
    is_large = options.nodes > _MANY_NODES and options.simulate > 0
    rates = _solve(shapes, params, _QUICK_ENTRIES if is_large else math.inf)
    shapes.sort(key=lambda shape: -round(rates.get(shape, 0), 3))

    chosen = {"routing", "traffic", "seed", *options.given.intersection(_OF_RUNS)}
    settings = {name: getattr(options, name) for name in sorted(chosen)}
    settings = {"cycles": _QUICK_CYCLES, **settings} if is_large else settings
    designs: list[Design] = [*shapes[: options.simulate], *(trees if options.simulate else ())]
    simulated, warnings = _simulate(designs, rates, settings)
    listed: list[Design] = [*shapes, *trees]
    rows = [
        (
            str(design),
            design.nodes,
            design.routers,
            design.global_links,
            rates.get(design, "too large") if isinstance(design, Shape) else None,
            simulated.get(design),
            "dragonfly" if isinstance(design, Shape) else "fat-tree",
            design.nodes + design.local_links + design.global_links,
        )
        for design in listed
    ]
    print(csv_text([_HEADINGS, *rows]).rstrip() if options.csv else markdown_table(_HEADINGS, rows))
    for warning in [*notes, *sorted(warnings)]:
        print("Warning:", warning, file=sys.stderr if options.csv else sys.stdout)
