# SPDX-License-Identifier: BSD-3-Clause
"""The command-line options of the I/O scheduler, for configs and commands."""

import argparse
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from orrery import native
from orrery.config import Parser
from orrery.errors import InputError
from orrery.io_scheduler import jobs as paper
from orrery.io_scheduler.auto_policy import AUTO
from orrery.io_scheduler.job_tables import read_jobs
from orrery.io_scheduler.jobs import Job
from orrery.options import Options
from orrery.units import seconds_of

SECTIONS = {
    "platform": (
        "io_scheduler",
        "processors processor_bandwidth bandwidth burst_buffer burst_buffer_bandwidth",
    ),
    "policy": ("io_scheduler", "objective period_range epsilon period_slack stretch effort"),
    "online policies": ("io_scheduler", "gamma partial_grants"),
    "storage": ("io_storage", "interference trace_limit"),
    "jitter": ("io_application", "compute_jitter volume_jitter overrun"),
}
SOURCES_HELP = (
    "The jobs come from a table or a Darshan log. paper:1 to paper:10 are the sets of the PerSched "
    "paper, and random draws a set as that paper does."
)


def add_options(
    parser: Parser,
    sections: Iterable[str] = SECTIONS,
    platform: str = "jupiter",
    policy: str = AUTO,
) -> None:
    """Add some or all of ``SECTIONS``. ``platform`` and ``policy`` are the defaults."""
    parser.section("platform").add_argument(
        "--platform",
        type=str.lower,
        choices=paper.PLATFORMS,
        default=platform,
        help="This platform sets the processors and both bandwidths, unless their own options do. "
        f"Default: {platform}.",
    )
    for section in sections:
        element, names = SECTIONS[section]
        if section == "policy":
            _add_policy_option(parser, policy)
        # The platform's figures get no default here, since --platform gives them one.
        parser.add_parameters(
            element, names.split(), section, **dict.fromkeys(paper.PLATFORMS[platform])
        )
        if section == "online policies":
            parser.section(section).add_argument(
                "--decision-time",
                type=_time,
                metavar="TIME",
                help="The storage waits this long for each decision. Default: no time.",
            )


def _add_policy_option(parser: Parser, default: str) -> None:
    declared = native.declared_params("io_scheduler")["policy"]
    parser.section("policy").add_argument(
        "--policy",
        default=default,
        metavar="|".join([AUTO, *declared["choices"]]),
        help=f"{declared['help']} auto tries them on the jobs, and takes one that does no worse "
        f"than none. Default: {default}.",
    )


def add_scale_option(parser: Parser) -> None:
    parser.section("jobs").add_argument(
        "--scale",
        type=_positive,
        metavar="N",
        help="The jobs run on this many times fewer processors, and compute for as much longer. "
        f"Default: 1, but {paper.JUPITER_SCALE} for the paper's own jobs on Jupiter.",
    )


def add_job_options(parser: Parser) -> None:
    section = parser.section("jobs")
    section.add_argument(
        "--apps",
        nargs="+",
        action="extend",
        metavar="FILE",
        help=f"{SOURCES_HELP} Several sources run together. Default: paper:3.",
    )
    add_scale_option(parser)
    section.add_argument(
        "--duration",
        type=_time,
        metavar="TIME",
        help="No instance starts this long after the first job (12h, 5years). Default: until the "
        "figures of endless jobs have converged.",
    )
    add_compare_option(parser)


def add_compare_option(parser: Parser) -> None:
    parser.section("jobs").add_argument(
        "--compare",
        default="baselines",
        metavar="POLICIES",
        help="The jobs also run under these policies: off, baselines (none and the online "
        "policies), all, or names with commas between. Default: baselines.",
    )


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' must be a number above 0")


def _time(text: str) -> float:
    seconds = seconds_of(text)
    if seconds is None or not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(
            f"'{text}' must be a time above 0 with its unit (5ms, 12h)"
        )
    return seconds


def params_from(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments for ``Centre`` or ``plan`` that the options stand for."""
    given = vars(options)
    names = " ".join(["platform policy decision_time", *(names for _, names in SECTIONS.values())])
    return {name: given[name] for name in names.split() if given.get(name) is not None}


def jobs_from(options: argparse.Namespace, sources: Sequence[str] | None = None) -> list[Job]:
    """The jobs of some sources, by default those of ``--apps``, read and scaled."""
    sources = sources or options.apps or ["paper:3"]
    jobs = []
    for source in sources:
        found = _built_in(source, options) if _is_built_in(source) else read_jobs(source)
        usual = paper.JUPITER_SCALE if _is_built_in(source) and options.platform == "jupiter" else 1
        jobs += [job.scaled(options.scale or usual) for job in found]
    if not any(map(_is_built_in, sources)) and isinstance(options, Options):
        sizes = paper.PLATFORMS[options.platform]
        if options.given.issuperset(sizes):
            options.refuse("one of N, b and B to be left to the platform", "platform")
    return paper.named_apart(jobs)


def _is_built_in(source: str) -> bool:
    return bool(re.fullmatch("random|paper:.*", source)) and not Path(source).exists()


def _built_in(source: str, options: argparse.Namespace) -> list[Job]:
    if source == "random":
        return paper.random_set(options.platform, options.seed)
    sets = {f"paper:{number}": number for number in paper.PAPER_SETS}
    if source not in sets:
        raise InputError(f"there is no {source}; the paper's sets are paper:1 to paper:{len(sets)}")
    return paper.paper_set(sets[source])


def rivals_from(choice: str, kinds: Mapping[str, str]) -> list[str]:
    """The policies that a value of ``--compare`` stands for."""
    groups = {
        "off": [],
        "baselines": [name for name, kind in kinds.items() if kind in ("none", "online")],
        "all": list(kinds),
    }
    rivals = []
    for word in choice.lower().replace(",", " ").split():
        if word not in groups and word not in kinds:
            raise InputError(f"--compare has '{word}'; choose from {', '.join([*groups, *kinds])}")
        rivals += groups.get(word, [word])
    return rivals
