# SPDX-License-Identifier: BSD-3-Clause
"""Fit a machine file's figures to your own output of IMB, OSU or nccl-tests.

It writes a machine file that starts from a base, and prints the error that remains. The base gives
the topology, the NICs, the caches, the GPUs and the libraries. Only the figures that your
measurements decide are changed. docs/mpi.md and docs/nccl.md say which benchmarks to run.
"""

import json
import math
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from orrery import inputs, machine_file
from orrery.batch.placement import is_rule
from orrery.config import Parser
from orrery.errors import InputError
from orrery.gpu_node import outputs as nccl
from orrery.gpu_node.machine import has_primitives
from orrery.gpu_node.presets import machine_of
from orrery.gpu_node.series import NcclSeries
from orrery.machine_file import MachineFile
from orrery.mpi.fit import Fit, Values, Vector, as_settings, moved_far
from orrery.mpi.outputs import path_and_layout, read_output
from orrery.mpi.series import Series
from orrery.options import no_effect
from orrery.processes import usable_cores
from orrery.textfiles import counted, markdown_table, read_lines, write_whole

#: The fit runs each series hundreds of times, so it takes only small cases.
_MOST_RANKS, _MOST_BYTES = 256, 2**31
#: Times that differ from the base's by this factor are taken to have the wrong unit.
_WRONG_UNIT = 100
#: A median error above the first of these gets a warning, and one above the second is refused.
_POOR_FIT, _FAILED_FIT = 0.2, 0.5
#: A figure that moves by more than this factor gets a warning.
_FAR_MOVE = 10
_HEADINGS = ("Benchmark", "Sizes", "Median error before", "After", "Largest after", "At bytes")


def _affordable(series: Sequence[Series]) -> list[Series]:
    kept, cut = [], []
    for one in series:
        benchmark = one.benchmark
        times = {
            size: time
            for size, time in one.times.items()
            if benchmark.ranks <= _MOST_RANKS
            and one.nodes * benchmark.ranks * benchmark.buffer(size) <= _MOST_BYTES
        }
        if times:
            kept.append(replace(one, times=times))
        if len(times) < len(one.times):
            cut.append(f"{counted(len(one.times) - len(times), 'size')} of {one.label}")
    if cut:
        inputs.warnings.append(
            f"The fit left out {'; '.join(cut)}. To stay quick, it takes only cases of at most "
            f"{_MOST_RANKS} ranks, in which all buffers together, times the number of nodes, are "
            f"at most {_MOST_BYTES >> 30} GiB."
        )
    return kept


def _series_of(outputs: Sequence[str], base: MachineFile) -> Sequence[Series | NcclSeries]:
    paths = {name: nccl.path_and_op(path_and_layout(name)[0])[0] for name in outputs}
    lines = {name: read_lines(path) for name, path in paths.items()}
    of_nccl = [name for name in outputs if nccl.is_nccl_output(paths[name], lines[name])]
    if laid_out := [name for name in of_nccl if path_and_layout(name)[1]]:
        raise InputError(
            f"{paths[laid_out[0]]} has times of NCCL with their nodes; leave out the @"
        )
    if not of_nccl:
        cores = int(float(base.value("node", "cores") or 0)) or None
        series = _affordable(
            [one for name in outputs for one in read_output(name, cores, lines[name])]
        )
        if not series:
            raise InputError(inputs.warnings[-1])
        return series
    if others := [name for name in outputs if name not in of_nccl]:
        raise InputError(
            f"{of_nccl[0]} has times of NCCL, but {others[0]} does not; fit MPI first, and then "
            "NCCL with that result as --machine"
        )
    if not base.has("gpu_node") or not has_primitives(base.defaults("nccl") | base.part("nccl")):
        raise InputError(
            f"{base.name} has no GPUs that run nccl2.27, whose figures are those that are fitted; "
            "start from a machine such as selene, or set its nccl.library"
        )
    measured = [one for name in of_nccl for one in nccl.read_output(name, lines[name])]
    if large := [one for one in measured if one.nodes * one.gpus > _MOST_RANKS]:
        raise InputError(f"the fit takes at most {_MOST_RANKS} GPUs, so leave out {large[0].label}")
    model = machine_of(base).model or ""
    if others := [
        one.device for one in measured if model.split("-")[0] not in one.device and one.device
    ]:
        inputs.warnings.append(
            f"The times are those of a GPU named '{others[0][:40]}', but {base.name} has the "
            f"{model}. Start from a machine with your GPUs, unless they are the same."
        )
    return measured


def _placement(
    base: MachineFile, series: Sequence[Series | NcclSeries], given: str | None
) -> dict[str, str]:
    """Returns the setting that says where the benchmarks ran, if the base says otherwise.

    A preset may scatter its jobs over thousands of nodes, which says nothing of the user's runs.
    """
    if not any(isinstance(one, Series) and one.nodes > 1 and not one.placement for one in series):
        if given:
            raise no_effect("--placement", "times of MPI on several nodes, with no placement")
        return {}
    if given and not is_rule(given):
        raise InputError(
            f"--placement is '{given}', but must be linear, random, scattered or stride:N"
        )
    own = str(base.value("batch", "placement"))
    presets = map(machine_file.load, machine_file.preset_names())
    is_of_preset = any(base.inherits(preset, "batch", "placement") for preset in presets)
    chosen = given or ("linear" if is_of_preset else own)
    print(f"The jobs are taken to have had the placement {chosen}; --placement changes that.")
    return {} if chosen == own else {"batch.placement": chosen}


def _median_error(errors: Vector) -> float:
    return float(median(np.abs(np.expm1(errors))))


def _typical(errors: Vector) -> str:
    return f"{_median_error(errors):.1%}"


def _require_plausible(series: Sequence[Series | NcclSeries], errors: Sequence[Vector]) -> None:
    for one, own in zip(series, errors, strict=True):
        if (factor := math.exp(abs(median(own)))) > _WRONG_UNIT:
            raise InputError(
                f"the times of {one.label} are {factor:,.0f} times as "
                f"{'short' if median(own) > 0 else 'long'} as the base's. A table's times are read "
                "as microseconds, unless its heading has a unit, as in: time (s)"
            )


def _judge(base: MachineFile, values: Values, errors: Vector) -> None:
    """Refuses a fit that has failed, and warns of one that is doubtful."""
    remedy = "Check the nodes and ranks of each file, and start from a base more like your machine."
    if _median_error(errors) > _FAILED_FIT:
        raise InputError(f"the fit failed, with a median error of {_typical(errors)}. {remedy}")
    if _median_error(errors) > _POOR_FIT:
        inputs.warn(f"The fit is poor, with a median error of {_typical(errors)}. {remedy}")
    if far := moved_far(base, values, _FAR_MOVE):
        inputs.warn(
            f"The fit moved {', '.join(far)} by more than a factor of {_FAR_MOVE}, so it may be "
            f"making up for something else. {remedy}"
        )


def _report(
    series: Sequence[Series | NcclSeries], before: Sequence[Vector], after: Sequence[Vector]
) -> str:
    rows: list[tuple[object, ...]] = []
    for one, old, new in zip(series, before, after, strict=True):
        worst = int(np.argmax(np.abs(np.expm1(new))))
        largest = f"{np.expm1(new[worst]):+.1%}"
        rows.append(
            (one.label, len(new), _typical(old), _typical(new), largest, [*one.times][worst])
        )
    every = np.concatenate(after)
    rows.append(("All", len(every), _typical(np.concatenate(before)), _typical(every), None, None))
    return markdown_table(_HEADINGS, rows)


def _title(base: MachineFile, is_preset: bool) -> str:
    """A preset's title is that of another machine, so only a user's own carries over."""
    if is_preset:
        return f"Your machine (calibrated from {base.name})"
    return base.title + " (calibrated)" * ("(calibrated" not in base.title)


def _file(base: str, title: str, settings: Mapping[str, str], note: str) -> str:
    lines = [f"# {note}", f"format = {machine_file.FORMAT}"]
    lines += [
        f"{key} = {json.dumps(text, ensure_ascii=False)}"
        for key, text in (("title", title), ("base", base))
    ]
    for part in machine_file.PARTS:
        own = [
            (key.split(".")[1], text)
            for key, text in settings.items()
            if key.startswith(part + ".")
        ]
        if own:
            source = "The fit assumed this." if part == "batch" else "Calibrated."
            lines += ["", f"[{part}]", *(f'{name} = "{text}"  # {source}' for name, text in own)]
    return "\n".join([*lines, ""])


def _show_run() -> None:
    print("." * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)


def _parser() -> Parser:
    parser = Parser(prog="orrery calibrate", description=__doc__)
    parser.add_argument(
        "outputs",
        metavar="OUTPUT",
        nargs="+",
        help="Each file is the output of IMB, OSU or nccl-tests, or a table. FILE@2x24 says that "
        "MPI ran on 2 nodes of 24 ranks. Without that, two processes are taken to have run on two "
        "nodes, and more to have filled nodes of the base's node.cores. FILE@allgather names the "
        "collective of nccl-tests, where the output does not show it.",
    )
    parser.add_argument(
        "--machine",
        required=True,
        metavar="BASE",
        help="The fit starts from this preset or machine file.",
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FILE.toml",
        help="The fitted machine goes to this file, which must not exist.",
    )
    parser.add_argument(
        "--placement",
        metavar="RULE",
        help="The benchmarks' nodes were placed by this rule: linear, random, scattered or "
        "stride:N. The fitted machine places its jobs so too. Default: linear, which means "
        "neighbouring nodes, unless your own machine file gives a placement.",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="PART.NAME",
        help="This figure stays as the base has it. Give the option once for each such figure.",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=usable_cores(),
        metavar="N",
        help="This many simulations run at once. Default: all cores.",
    )
    return parser


def main(arguments: Sequence[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    if options.jobs < 1:
        raise InputError(f"--jobs is {options.jobs}, but must be 1 or more")
    out: Path = options.out
    if out.exists() or not os.access(out.parent, os.W_OK):
        cause = "exists" if out.exists() else "is not in a folder that can be written"
        raise InputError(f"{out} {cause}; choose another --out")
    given = machine_file.load(options.machine)
    series = _series_of(options.outputs, given)
    placement = _placement(given, series, options.placement)
    base = given.with_more(placement)

    fit = Fit(base, series, options.keep, options.jobs, _show_run)
    before = Fit(base, series, jobs=options.jobs).errors({})
    _require_plausible(series, before)
    print(f"Fitting {'; '.join(one.label for one in series)}", end="\n\n", flush=True)
    values = fit.run()
    after = Fit(fit.machine(values), series, jobs=options.jobs).errors({})
    print("\n" * sys.stderr.isatty() + _report(series, before, after), end="\n\n")
    _judge(base, values, np.concatenate(after))
    settings = as_settings(values) | placement
    figures = given.resolved()
    changes = [
        (key, figures[key.split(".")[0]].get(key.split(".")[1]) or "unset", text)
        for key, text in settings.items()
    ]
    print(markdown_table(("Figure", "Base", "Fitted"), changes))
    is_preset = base.name in machine_file.preset_names()
    source = base.name if is_preset else os.path.join(".", os.path.relpath(base.name, out.parent))
    note = (
        f"orrery calibrate fitted this, with a median error of {_typical(np.concatenate(after))}."
    )
    write_whole(out, _file(source, _title(base, is_preset), settings, note))
    print(f"\nWrote {out}")
