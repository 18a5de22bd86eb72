# SPDX-License-Identifier: BSD-3-Clause
"""Write a trace for any number of ranks, from traces of one program at three or more sizes.

    orrery extrapolate app16 app32 app64 --ranks 4096 --out app4096

It predicts the largest given trace from the others, and prints the error. What it cannot explain,
it refuses by source line.
"""

import argparse
import gc
import math
import re
from collections.abc import Sequence
from pathlib import Path

from orrery.config import Parser
from orrery.errors import InputError
from orrery.extrapolation import check
from orrery.extrapolation.grid import Grid, Shape
from orrery.extrapolation.model import Model
from orrery.extrapolation.patterns import Laid
from orrery.extrapolation.prediction import Prediction
from orrery.extrapolation.samples import read_samples
from orrery.extrapolation.shapes import MOST_DIMENSIONS, lay_out, next_shape
from orrery.extrapolation.writer import write
from orrery.textfiles import counted

_MOST_RANKS = 1 << 20
#: The check gives a warning if it misses by more than these shares.
_TRUSTED_ERROR, _TRUSTED_COMPUTE_ERROR, _TRUSTED_PEAK_ERROR = 0.05, 0.25, 0.25


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery extrapolate", description=__doc__)
    parser.add_argument(
        "traces",
        type=Path,
        nargs="+",
        metavar="TRACE",
        help="Each is the folder of a trace, as orrery record writes it.",
    )
    parser.add_argument(
        "--ranks", type=int, required=True, metavar="N", help="The new trace has this many ranks."
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="Store the new trace in this folder, which must be new or empty.",
    )
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="AxBxC",
        help="Your program lays A x B x C ranks out on this grid, of 1 to 4 axes, where the last "
        "varies fastest. Give one --grid for the new trace, or for any given one whose grid is "
        "found wrongly. Default: the grids are found from the messages.",
    )
    parser.add_argument(
        "--periodic",
        choices=("yes", "no"),
        help="Whether the grid wraps around. It is needed only if no given grid has an axis of 3 "
        "ranks or more.",
    )
    options = parser.parse_args(arguments)
    gc.disable()  # The millions of calls have no cycles, and searching them for some is slow.
    try:
        _extrapolate(options)
    finally:
        gc.enable()


def _extrapolate(options: argparse.Namespace) -> None:
    ranks, out = options.ranks, options.out
    if not 2 <= ranks <= _MOST_RANKS:
        raise InputError(f"--ranks is {ranks}, but must be from 2 to {_MOST_RANKS:,}")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty; remove it, or choose another folder")
    samples = read_samples(options.traces)
    stated = _stated_grids(options.grid, [*(sample.ranks for sample in samples), ranks])
    laid, patterns = lay_out(samples, stated)
    shapes = {grid.ranks: grid.shape for _, grid in laid}
    grid = Grid((shapes | stated).get(ranks) or next_shape(list(shapes.values()), ranks))
    periodic = options.periodic == "yes" if options.periodic else None
    model = Model(laid, patterns, periodic)
    if options.periodic and not model.donors.hides_wrapping:
        raise InputError("--periodic would have no effect, since the traces show it; leave it out")
    prediction = Prediction(model, grid)
    print(f"Found {', '.join(model.findings()) or 'only compute'}.")
    if len(grid.shape) > 1:
        print(f"The grids are {', '.join(str(one) for _, one in laid)}, and the new one is {grid}.")
    warnings = _check(laid, periodic) + prediction.warnings()
    print(write(prediction, out.resolve()).summary(out))
    for warning in warnings + [line for line in samples[-1].trace.warnings() if "busy" in line]:
        print(f"Warning: {warning}")


def _stated_grids(texts: Sequence[str], sizes: Sequence[int]) -> dict[int, Shape]:
    stated: dict[int, Shape] = {}
    for text in texts:
        if not re.fullmatch(r"[0-9]{1,9}([x,][0-9]{1,9})*", text.lower()):
            raise InputError(f"--grid is {text!r}, but must be lengths such as 8x8x4")
        shape = tuple(map(int, re.findall("[0-9]+", text)))
        if (ranks := math.prod(shape)) not in sizes:
            raise InputError(
                f"--grid {text} has {counted(ranks, 'rank')}, but --ranks is {sizes[-1]}, and the "
                f"given traces have {', '.join(map(str, sizes[:-1]))}"
            )
        if stated.setdefault(ranks, shape) != shape:
            raise InputError(f"--grid gives two shapes for {ranks} ranks")
        if len(shape) > MOST_DIMENSIONS or len({len(one) for one in stated.values()}) > 1:
            raise InputError(
                f"each --grid must have the same number of axes, up to {MOST_DIMENSIONS}"
            )
    return stated


def _check(laid: Laid, periodic: bool | None) -> list[str]:
    """Print the check's errors, and return its warnings."""
    title = f"{laid[-1][0].ranks} ranks from {', '.join(str(one.ranks) for one, _ in laid[:-1])}"
    try:
        errors, peaks = check.errors(laid, periodic)
    except InputError as error:
        return [f"The new trace is unchecked, since predicting {title} failed: {error}."]
    shown = ", ".join(f"{name} {error:+z.1%}" for name, error in errors.items())
    print(f"Check, predicting {title}: {shown}.")
    return [
        f"The check misses {name} by {abs(error):.0%}, so the new trace may miss by more. "
        "Give traces of more or larger sizes."
        for name, error in errors.items()
        if abs(error) > (_TRUSTED_COMPUTE_ERROR if name == check.COMPUTE else _TRUSTED_ERROR)
    ] + [
        f"The check misses {name} by {abs(error):.0%}, so the new trace may share its work or "
        "bytes wrongly among the ranks."
        for name, error in peaks.items()
        if abs(error) > _TRUSTED_PEAK_ERROR
    ]
