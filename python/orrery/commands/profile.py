# SPDX-License-Identifier: BSD-3-Clause
"""Make a reuse profile from a memory trace, extrapolate profiles, or time one on a machine.

Trace a program with:
  valgrind --tool=lackey --trace-mem=yes --trace-redir=yes --log-file=TRACE PROGRAM
"""

import json
from collections.abc import Sequence
from pathlib import Path

from orrery import machine_file, params
from orrery.config import Parser
from orrery.errors import InputError
from orrery.options import no_effect
from orrery.reuse.extrapolation import extrapolate
from orrery.reuse.making import make_profile
from orrery.reuse.processor import Node
from orrery.reuse.profile import Profile, read_profile
from orrery.reuse.timing import predict
from orrery.textfiles import markdown_table, require_writable
from orrery.units import readable_time

_SIZE = params.param("--size", "number", "", "", "1e-6 1e18")
_SHOWN_BLOCKS = 5


def main(arguments: Sequence[str]) -> None:
    actions = {"make": _make, "extrapolate": _extrapolate, "predict": _predict}
    parser = Parser(prog="orrery profile", usage="%(prog)s ACTION [options]", description=__doc__)
    parser.add_argument("action", choices=list(actions), help="Each action takes --help.")
    action = parser.parse(arguments[:1]).action
    function = actions[action]
    function(Parser(prog=f"orrery profile {action}", description=function.__doc__), arguments[1:])


def _make(parser: Parser, arguments: Sequence[str]) -> None:
    """Find the basic blocks of a memory trace, and the reuse distances of their accesses."""
    add = parser.add_argument
    add("trace", type=Path, metavar="TRACE", help="This is the output of Valgrind's lackey.")
    add("--out", type=Path, required=True, metavar="FILE", help="Store the profile here.")
    add("--size", default="", metavar="N", help="The input had this size. Extrapolation needs it.")
    add("--function", default="", metavar="NAME", help="Profile only the calls of this function.")
    sampling = "Measure the distance of one access in N. Default: 100."
    add("--sample-one-in", default="100", metavar="N", help=sampling)
    add(
        "--line-size", default="64B", metavar="SIZE", help="The size of a cache line. Default: 64B."
    )
    add("--seed", default="1", metavar="N", help="It chooses the sample. Default: 1.")
    options = parser.parse(arguments)

    def value(name: str, kind: str, limits: str) -> int:
        declared = params.param("--" + name.replace("_", "-"), kind, None, "", limits)
        return int(params.value_of(declared, getattr(options, name)))

    if (period := value("sample_one_in", "integer", "1 1e6")) == 1:
        options.refuse("a --sample-one-in above 1", "seed")
    size, seed = params.value_of(_SIZE, options.size), value("seed", "integer", "0 1e15")
    line_size = value("line_size", "B", "8B 4KiB")
    _require_output(options.out, [options.trace])
    profile = make_profile(options.trace, size, options.function, period, line_size, seed)
    _store(profile, options.out)


def _extrapolate(parser: Parser, arguments: Sequence[str]) -> None:
    """Predict a program's profile at another size, from its profiles at three or more."""
    add = parser.add_argument
    add("profiles", nargs="+", metavar="PROFILE", help="Each is of the same build of the program.")
    add("--size", required=True, metavar="N", help="Predict the profile for an input of this size.")
    add("--out", type=Path, required=True, metavar="FILE", help="Store the profile here.")
    options = parser.parse(arguments)
    size = params.value_of({**_SIZE, "default": None}, options.size)
    _require_output(options.out, options.profiles)
    _store(extrapolate({name: read_profile(name) for name in options.profiles}, size), options.out)


def _require_output(out: Path, inputs: Sequence[str | Path]) -> None:
    if out.resolve() in (Path(one).resolve() for one in inputs):
        raise InputError(f"--out is {out}, which is also an input; choose another file")
    require_writable(out)


def _store(profile: Profile, out: Path) -> None:
    profile.save(out)
    print(f"Stored {out}: {_summary(profile)}")
    for warning in profile.warnings:
        print("Warning:", warning)


def _summary(profile: Profile) -> str:
    source = f"{profile.sampled_share:.1%} of the accesses were sampled"
    if profile.from_sizes:
        source = f"it is extrapolated from sizes {', '.join(f'{x:g}' for x in profile.from_sizes)}"
    return (
        f"{profile.instructions:,.0f} instructions and {profile.accesses:,.0f} accesses in "
        f"{len(profile.blocks):,} block(s); {source}."
    )


def _predict(parser: Parser, arguments: Sequence[str]) -> None:
    """Predict a profile's hit rates and run time on a node of a machine."""
    add = parser.add_argument
    add("profile", metavar="PROFILE", help="It was stored by make or extrapolate.")
    sharing = "N ranks run the profile at once, and share the node's caches and memory. Default: 1."
    add("--ranks-per-node", type=int, default=1, metavar="N", help=sharing)
    add("--json", action="store_true", help="Print the figures as JSON.")
    parser.add_machine_options("cori", takes_any_part=True)
    options = parser.parse(arguments)
    if not 1 <= (ranks := options.ranks_per_node) <= 10**4:
        raise InputError(f"--ranks-per-node is {ranks}, but must be from 1 to 10,000")
    machine = options.hardware or machine_file.BLANK
    profile = read_profile(options.profile)
    node = Node(machine, str(machine.value("node", "kind")).lower())
    processor = node.processor(ranks, profile.lines * profile.line_size)
    for part, values in machine.settings.items():
        for name in values:
            if (part, name) not in node.used | {("node", "kind")}:
                parts = " or ".join(sorted({f"[{own}]" for own, _ in node.used}))
                raise no_effect(
                    "--set", f"a figure of {parts} that times a profile, not {part}.{name}"
                )
    prediction = predict(profile, processor)
    warnings = [*profile.warnings, *processor.warnings]
    if ranks > (cores := int(machine.part("node").get("cores") or ranks)):
        warnings.append(
            f"There are {ranks} ranks on a node of {cores} cores, but each runs as if it had a "
            "core of its own."
        )
    if options.json:
        blocks = [block._asdict() for block in prediction.blocks]
        print(json.dumps({"format": 1, **vars(prediction), "blocks": blocks, "warnings": warnings}))
        return
    print(f"{options.profile}: {_summary(profile)}")
    print(
        f"On {machine.title} it takes {readable_time(prediction.time_s)}, of which "
        f"{readable_time(prediction.memory_s)} is for misses. The plain sum of instructions and "
        f"accesses, without overlap or write-backs, is {readable_time(prediction.serial_time_s)}.\n"
    )
    rates = [(name, f"{rate:.2%}") for name, rate in prediction.hit_rates.items()]
    print(markdown_table(("Level", "Accesses served by it or before"), rates), end="\n\n")
    rows = [
        (f"{block.address:#x}", f"{block.time_s / prediction.time_s:.1%}", block.limit)
        for block in prediction.blocks[:_SHOWN_BLOCKS]
    ]
    print(markdown_table(("Block", "Share of the time", "Limited by"), rows))
    for warning in warnings:
        print("Warning:", warning)
