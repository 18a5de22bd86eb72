# SPDX-License-Identifier: BSD-3-Clause
"""Say how much of a centre's use fits a fast tier of memory, and what flat or cache mode gains.

The use is that of a log, or of the survey of ARCHER. The gains are those of one kernel on a KNL
node whose MCDRAM has the tier's size, at each job's footprint.
"""

import json
from collections.abc import Sequence

from orrery import inputs, knl_memory, params, slurm
from orrery.config import Parser
from orrery.errors import InputError
from orrery.knl_memory import fast_tier
from orrery.knl_memory.fast_tier import GIB, SURVEY, Use
from orrery.knl_memory.study import study_from
from orrery.slurm.options import add_log_options
from orrery.textfiles import markdown_table, readable

_DECIDED_HERE = (
    "memory cache_share place place_arrays bind_node page_spread footprint arrays trace "
    "mcdram_capacity ddr_capacity"
)
_TITLES = {
    "flat": "Flat, with the fast tier preferred",
    "cache": "Cache",
    "best": "The better of the two for each job",
}


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery fast-tier", usage="%(prog)s [options]", description=__doc__)
    parser.add_argument(
        "--size", default="16GiB", help="A node has this much fast memory. Default: 16GiB."
    )
    parser.add_argument(
        "--survey",
        choices=list(SURVEY),
        default="all",
        help="Take these of ARCHER's jobs. Default: all.",
    )
    parser.add_argument(
        "--bound-share",
        type=float,
        default=1,
        metavar="X",
        help="Jobs spend this share of their time in the kernel. Default: 1, which gains most.",
    )
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")
    add_log_options(parser, "By default the survey gives the use.")
    parser.section("the log").add_argument(
        "--cores-per-node",
        type=int,
        metavar="N",
        help="The log's nodes had this many. Default: what SWF's header says.",
    )
    knl_memory.add_options(parser, without=_DECIDED_HERE.split())
    parser.add_batch_options()
    options = parser.parse(arguments)
    size = params.value_of(params.param("--size", "B", None, "", "1GiB 1TiB"), options.size)
    if not 0 <= options.bound_share <= 1:
        raise InputError(f"--bound-share is {options.bound_share:g}, but must be from 0 to 1")
    if options.cores_per_node is not None and options.cores_per_node < 1:
        raise InputError(f"--cores-per-node is {options.cores_per_node}, but must be 1 or more")

    log = slurm.log_from(options)
    options.refuse(*(("a run without --log", "survey") if log else ("--log", "cores_per_node")))
    use = Use.of_log(log, options.cores_per_node) if log else Use.of_survey(options.survey)
    least, likely, most = use.fitting(size)
    with study_from(options) as study:
        study.refuse_idle({**study.given, **mode} for mode in fast_tier.MODES.values())
        times = fast_tier.relative_times(study, size)
    speedups = fast_tier.speedups(use, size, times, options.bound_share)
    if options.json:
        fits = {"least": least, "interpolated": likely, "most": most}
        print(
            json.dumps(
                {
                    "format": 1,
                    "share_that_fits": fits,
                    "speedups": speedups,
                    "warnings": [*inputs.warnings, *study.warnings()],
                }
            )
        )
        return
    source = log.title if log else f"ARCHER's survey ({options.survey})"
    bounds = f", and the survey's bins allow {least:.1%} to {most:.1%}" * (most > least)
    tier = f"{readable(size / GIB)} GiB a node"
    print(f"In {source}, {likely:.1%} of the node hours fit {tier}{bounds}.\n")
    rows = [
        (_TITLES[mode], f"{gain:.2f}", f"{1 - 1 / gain:.0%}") for mode, gain in speedups.items()
    ]
    print(markdown_table(("Mode", "Speed-up over DDR", "Node hours saved"), rows))
    kernel = study.given.get("kernel") or params.declared("knl_node")["kernel"]["default"]
    print(
        f"\nThis holds if jobs spend {options.bound_share:.0%} of their time in the kernel "
        f"{kernel}, over all of their memory."
    )
    for warning in study.warnings():
        print("Warning:", warning)
