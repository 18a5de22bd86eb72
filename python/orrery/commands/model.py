# SPDX-License-Identifier: BSD-3-Clause
"""Compute the throughput of UGAL on a Dragonfly by a linear program, without simulating.

The models differ in how finely the routing is taken to control its paths:

  model  MIN paths    VLB paths
  0      each alone   each alone     an upper bound
  1      each alone   by length
  2      each alone   all alike
  3      by length    by length      closest to UGAL-G
  4      by length    all alike
  5      all alike    all alike
"""

import dataclasses
import json
import signal
from collections import Counter
from collections.abc import Sequence

from orrery import dragonfly
from orrery.config import Parser
from orrery.dragonfly.model import Throughput, ugal_throughput
from orrery.dragonfly.options import add_pattern_option, is_random, refuse_unused

_LINKS_SHOWN = 8


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery model", usage="%(prog)s ugal [options]", description=__doc__)
    parser.add_argument("subject", choices=["ugal"])
    parser.add_argument("--model", type=int, default=3, metavar="0..5", help="Default: 3.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument(
        "--write-lp", metavar="FILE", help="Also write the program, as .lp or .mps."
    )
    parser.add_argument(
        "--seed", type=int, default=1, help="As for a run: it picks patterns and faults."
    )
    add_pattern_option(parser, "permutation")
    dragonfly.add_options(parser, ["topology", "faults"])
    parser.add_parameters(
        "network", [f"{kind}_bandwidth" for kind in ("host", "local", "global")], "hardware"
    )
    options = parser.parse(arguments)

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # HiGHS would not return to Python to be stopped.
    params = dragonfly.params_from(options)
    refuse_unused(options, params)
    if not is_random(params):
        options.refuse("a random pattern, or random faults without --fault-seed", "seed")
    answer = ugal_throughput(options.model, options.write_lp, seed=options.seed, **params)
    print(json.dumps(dataclasses.asdict(answer)) if options.json else describe(answer))


def describe(answer: Throughput) -> str:
    loose = f"{answer.rate:.5f}" != f"{answer.rate_upper_bound:.5f}"
    bound = f" (the optimum is at most {answer.rate_upper_bound:.5f})" if loose else ""
    lines = [
        f"Model {answer.model}: rate {answer.rate:.5f}{bound}, limited by {answer.limited_by}",
        f"{answer.flows:,} flows between routers, with up to {answer.min_paths:,} MIN and "
        f"{answer.vlb_paths:,} VLB paths each; {answer.variables:,} variables",
    ]
    for kind, shares in answer.split.items():
        parts = ", ".join(
            f"{share:.1%} in {hops}" for hops, share in shares.items() if share >= 5e-4
        )
        lines.append(
            f"{kind.upper()} carries {sum(shares.values()):.1%}" + (parts and f": {parts} hops")
        )
    if answer.bottlenecks:
        counts = Counter(link.link_class for link in answer.bottlenecks)
        classes = " and ".join(f"{count:,} {kind}" for kind, count in counts.items())
        lines.append(f"Bottleneck links: {classes}. Those that cost most:")
        lines += [
            f"  {link.link_class} link {link.router} to {link.far_router}, price {link.price:.2%}"
            for link in answer.bottlenecks[:_LINKS_SHOWN]
        ]
    return "\n".join(lines)
