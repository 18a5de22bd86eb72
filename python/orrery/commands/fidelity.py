# SPDX-License-Identifier: BSD-3-Clause
"""Run a config under both network models, and print how far they differ.

If the packet run would take longer than --budget, both runs get smaller messages and shorter
compute times. Any other options go to the config.
"""

import json
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from orrery import cost, units
from orrery.batch.results import job_rows
from orrery.config import Parser
from orrery.errors import InputError, OrreryError
from orrery.launch import Engine, find_config
from orrery.processes import output_of
from orrery.runs import Run, records

#: A case is scaled down at most this often. Sizes stop shrinking at 64 KiB, so more would not help.
_MOST_CUTS = 6
_MODELS = ("packet", "flow")
#: A config may refuse an option that this command added. If its message has one of these keys, the
#: user gets the value instead.
_CAUSES = {
    "unrecognized arguments: --network-model": "it has no choice of network model",
    "network_model is set twice": "this command sets the network's model itself, so leave it out",
    "for mpi.scale_down": "only MPI jobs can be cut down; raise --budget",
    "for the monitor to follow": "flows have no monitor, so leave its options out",
}


def main(arguments: Sequence[str]) -> None:
    parser = Parser(
        prog="orrery fidelity",
        usage="%(prog)s CONFIG [--budget TIME] [config options]",
        description=__doc__,
    )
    parser.add_argument(
        "config",
        metavar="CONFIG",
        help="The config to run: a script's path, or a name from orrery run --list.",
    )
    parser.add_argument(
        "--budget",
        default="30s",
        metavar="TIME",
        help="The workload is cut down until the packet run takes about this long. Default: 30s.",
    )
    options, rest = parser.parse_known(arguments)
    rest = [word for word in rest if word != "--"]
    budget = units.quantity(options.budget, "s") or units.seconds_of(options.budget)
    if not budget or budget < 0:
        parser.error(f"--budget is '{options.budget}', but must be a time above 0, such as 2min")
    for own in ("--network-model", "--out", "--engine"):
        if any(word.partition("=")[0] == own for word in rest):
            parser.error(f"this command sets {own} itself, so leave it out")
    config = find_config(options.config)

    with tempfile.TemporaryDirectory() as folder:
        try:
            _compare(config, rest, budget, Path(folder))
        except OrreryError as error:
            causes = (cause for sign, cause in _CAUSES.items() if sign in str(error))
            if cause := next(causes, None):
                raise InputError(f"{config.stem}: {cause}") from None
            raise


def _compare(config: Path, given: Sequence[str], budget: float, folder: Path) -> None:
    factor = _factor(config, given, budget, folder)
    if factor > 1:
        print(
            f"To fit the budget, compute times are divided by {factor:,}, and so are sizes, down "
            "to 64 KiB. Small messages thus count for more than in the whole run.",
            flush=True,
        )
    runs, seconds = {}, {}
    for model in reversed(_MODELS):  # Flows go first, since they refuse more options.
        start = time.monotonic()
        runs[model] = Engine().run_quietly(config, _arguments(given, model, factor), folder / model)
        seconds[model] = time.monotonic() - start
    print(_table(*(_figures(runs[model]) for model in _MODELS)))
    for model in _MODELS:
        if killed := [job["name"] for job in job_rows(runs[model]) if job["killed"]]:
            print(f"Under {model}s, these reached their time limit: {', '.join(killed)}.")
    print(f"Packets took {seconds['packet']:.1f} s to simulate, and flows {seconds['flow']:.1f} s.")
    for warning in runs["flow"].warnings:
        if warning not in runs["packet"].warnings:
            print("Flows warn:", warning.partition("; `orrery fidelity`")[0].rstrip(".") + ".")


def _arguments(given: Sequence[str], model: str, factor: int) -> list[str]:
    return [*given, f"--network-model={model}", *[f"--set=mpi.scale_down={factor}"] * (factor > 1)]


def _factor(config: Path, given: Sequence[str], budget: float, folder: Path) -> int:
    """The ``mpi.scale_down`` with which the packet run is estimated to fit the budget."""
    engine, factor, seconds = Engine(), 1, math.inf
    for _ in range(_MOST_CUTS):
        words = _arguments(given, "packet", factor)
        asking = {**engine.environment(words, folder / "cost", config), cost.ASK_VARIABLE: "1"}
        lines = output_of(engine.command(config, words), env=asking).splitlines()
        if not lines or not lines[-1].startswith(b"{"):
            raise InputError(f"{config} runs no system, so there is nothing to compare")
        before, seconds = seconds, cost.Cost(**json.loads(lines[-1])).seconds
        if seconds <= 1.5 * budget:
            return factor
        if seconds > 0.9 * before:
            break
        factor *= math.ceil(seconds / budget)
    raise InputError(
        f"even with its sizes cut to 64 KiB, the packet model would take about "
        f"{cost.duration(seconds)}; give the config fewer ranks or iterations, or raise --budget"
    )


def _figures(run: Run) -> dict[str, float]:
    """The times of each job that ended, of each size of a benchmark, and of the busiest links."""
    figures = {
        f"Run time of {job['name']}": job["runtime_s"] for job in job_rows(run) if not job["killed"]
    }
    for size in records(run.tables.get("mpi_benchmark", {})):
        figures[f"One call with {size['bytes']:,} B"] = size["time_s"]
    for link in records(run.tables.get("links", {})):
        name = f"Time in use of the busiest {link['class']} link"
        figures[name] = max(figures.get(name, 0), link["busy_ns"] / 1e9)
    return figures


def _table(packet: dict[str, float], flow: dict[str, float]) -> str:
    width = max(map(len, packet), default=0)
    lines = [f"  {'':<{width}}  {'Packets':>10}  {'Flows':>10}  Difference"]
    for name, value in packet.items():
        if value > 0 and name in flow:
            change = flow[name] / value - 1
            times = "  ".join(f"{units.readable_time(one):>10}" for one in (value, flow[name]))
            lines.append(f"  {name:<{width}}  {times}  {change:>+10.1%}")
    return "\n".join(lines)
