# SPDX-License-Identifier: BSD-3-Clause
"""Run a config over a grid of options and seeds, on all cores, and plot the results.

  orrery sweep dragonfly --vary routing min ugal-l --vary load 0.1:0.9:0.1
  orrery sweep dragonfly --vary routing min ugal-l --saturation
  orrery sweep stencil --vary nodes 1:64:1 --high-fidelity-table measured.csv

Options that are not listed here go to every run. The same command again resumes the sweep.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from orrery import params
from orrery.config import Parser
from orrery.errors import INTERRUPTED_STATUS, InputError, OrreryError
from orrery.launch import Engine, find_config
from orrery.options import REPEATED_VARIABLE, Options, no_effect
from orrery.runs import Run
from orrery.surrogate.output import Predictions
from orrery.surrogate.study import Study, add_surrogate_options
from orrery.sweep import grid, output
from orrery.sweep.runner import Runner
from orrery.sweep.store import Store, short_hash
from orrery.textfiles import counted, markdown_table

_MOST_WARNINGS = 10


def _parse(arguments: Sequence[str]) -> tuple[Options, list[str]]:
    parser = Parser(
        prog="orrery sweep", usage="%(prog)s CONFIG [options] [config options]", description=__doc__
    )
    parser.add_argument(
        "config", metavar="CONFIG", help="Run this script, or this reference configuration."
    )
    parser.add_argument(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("OPTION", "VALUE"),
        help="Run the config with each of these values of its OPTION, which is named without "
        "dashes in front. FIRST:LAST:STEP stands for a range of values.",
    )
    parser.add_argument(
        "--seeds",
        type=int,
        default=3,
        metavar="N",
        help="Run each point of the grid with N seeds, counted from --seed. Default: 3.",
    )
    parser.add_argument(
        "--saturation",
        action="store_true",
        help="Search for the highest load that every flow sustains.",
    )
    parser.add_argument(
        "--models",
        nargs="+",
        type=int,
        choices=range(6),
        default=[],
        metavar="N",
        help="Show a Dragonfly's throughput models with these numbers beside its saturation "
        "rate. This implies --saturation.",
    )
    parser.add_argument(
        "--plot",
        nargs="+",
        default=[],
        metavar="METRIC",
        help="Print and plot these metrics, as runs.csv names them. Default: the config's "
        "main results.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Store the sweep in this folder. Default: a folder in orrery-runs/.",
    )
    add_surrogate_options(parser)
    parser.add_batch_options()
    options, fixed = parser.parse_known(arguments)
    if min(options.seeds, options.jobs) < 1:
        raise InputError("--seeds and --jobs must be at least 1")
    if options.out and Run.is_finished(options.out):
        raise InputError(f"{options.out} holds a single run; choose another --out")
    return options, [word for word in fixed if word != "--"]


def _refuse_overridden(
    options: Options, fixed: Sequence[str], axes: Mapping[str, Sequence[str]]
) -> None:
    """The grid and the search for saturation replace what they set, in every run."""
    names = {word[2:].partition("=")[0].replace("-", "_") for word in fixed if word[:2] == "--"}
    # Only the config knows which of its options may be given twice.
    os.environ[REPEATED_VARIABLE] = " ".join(sorted(names & axes.keys()))
    if options.saturation or options.models:
        needs = "a sweep without --saturation or --models, whose search chooses the loads itself"
        options.refuse(needs, "plot")
        if "load" in axes or "load" in names:
            raise no_effect("--vary load" if "load" in axes else "--load", needs)


def _check_plotted(plotted: Sequence[str], names: Sequence[str]) -> None:
    if unknown := [name for name in plotted if name not in names]:
        hint = params.nearest(unknown[0], names)
        raise InputError(f"--plot names '{unknown[0]}', which is no metric of the runs; {hint}")


def _print_results(
    runs: Sequence[grid.Sample],
    rates: Sequence[grid.Sample],
    predictions: Predictions | None,
    plotted: Sequence[str],
) -> None:
    warnings = output.warnings_of([*runs, *rates])
    if rates:
        print(markdown_table(*output.summary_table(rates, grid.value_names(rates))))
    elif predictions:
        print(predictions.text())
        warnings = predictions.warnings + warnings
    elif shown := output.headline_metrics(grid.value_names(runs), plotted):
        print(markdown_table(*output.summary_table(runs, shown)))
    for warning in warnings[:_MOST_WARNINGS]:
        print("Warning:", warning)
    if len(warnings) > _MOST_WARNINGS:
        print(f"Warning: The report has {counted(len(warnings) - _MOST_WARNINGS, 'more warning')}.")


def main(arguments: Sequence[str]) -> None:
    options, fixed = _parse(arguments)
    config = find_config(options.config)
    axes = grid.read_axes(options.vary)
    _refuse_overridden(options, fixed, axes)
    seeds = grid.read_seeds(options.seed, options.seeds, axes)
    study = Study.asked_for(options, axes)
    points = study.points if study else grid.points(axes)
    identity = short_hash(config.resolve(), fixed, axes)[:8]
    folder = options.out or Path(f"orrery-runs/sweep-{config.stem}-{identity}")
    store = Store(config, Engine.named(options.engine), folder)
    runner = Runner(store, fixed, options.jobs, options.models)

    runs, rates, predictions = [], [], None
    try:
        if options.saturation or options.models:
            rates = runner.sample_all("searches", runner.saturation, points, seeds)
        else:
            runs = runner.sample_all("runs", runner.metrics, points, seeds)
        if not runs and not rates:
            raise runner.failures[0]
        _check_plotted(options.plot, grid.value_names(runs))
        if study:
            surrogate = study.fit(runner, runs, seeds)
            predictions = Predictions(surrogate, study.metric, study.high_runs)
    except KeyboardInterrupt:
        raise OrreryError(
            "interrupted; the same command resumes the sweep", INTERRUPTED_STATUS
        ) from None

    failures = ""
    if runner.failures:
        count, first = len(runner.failures), runner.failures[0]
        failures = (
            f"{counted(count, 'run')} failed, which the results leave out; the first, {first}"
        )
    with output.replacing(folder) as new:
        if runs:
            output.write_samples(new / "runs.csv", runs)
            output.write_summary(new / "summary.csv", runs)
        if rates:
            output.write_samples(new / "saturation.csv", rates)
        if predictions:
            predictions.write(new)
        opening = predictions.add_to if predictions else None
        title, command = f"Sweep of {config.stem}", shlex.join(["orrery", "sweep", *arguments])
        output.write_report(
            new / output.REPORT_FILE,
            folder,
            title,
            command,
            runs,
            rates,
            options.plot,
            failures,
            opening,
        )
    _print_results(runs, rates, predictions, options.plot)
    made = counted(runner.made, "run")
    print(f"{made} made and {runner.reused:,} reused; the CSV files are in {folder}")
    print("Report:", folder / output.REPORT_FILE)
    if failures:
        raise OrreryError(failures, runner.failures[0].status)
