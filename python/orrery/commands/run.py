# SPDX-License-Identifier: BSD-3-Clause
"""Run a config, and write its report.

CONFIG is a script, or the name of a reference configuration. Without one, a short showcase runs.
Other options go to the config: `orrery run dragonfly --help` lists them.
"""

import contextlib
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from orrery import forgotten_run
from orrery.arguments import PlainParser
from orrery.cli import summary_of
from orrery.errors import INTERRUPTED_STATUS, OrreryError
from orrery.launch import CONFIG_DIR, Engine, find_config
from orrery.processes import run_in_foreground
from orrery.runs import OUT_VARIABLE, Run, fresh_folder

SHOWCASE = "showcase"
#: ``--list`` shows the reference configurations under these topics.
TOPICS = {
    "A whole machine": "showcase machine interference knl_stencil one_family",
    "MPI programs": "replay skeleton stencil mpi_benchmark ncast",
    "Networks": "dragonfly ugal_study congestion",
    "GPUs": "llm_training gpu_training gpu_cluster gpu_collective gpu_copy airfoil pwscf",
    "Memory": "knl_stream",
    "Storage": "io_benchmark periodic_io periodic_io_study",
    "The batch scheduler": "batch slurm_study batch_programs",
    "Failures": "resilience spare_nodes latent_errors",
    "Under SST only": "plain_machine dragonfly_statistics ember merlin_endpoints merlin_routing "
    "merlin_monitor knl_miranda mercury macro",
}


def main(arguments: Sequence[str]) -> None:
    parser = PlainParser(
        prog="orrery run",
        usage="%(prog)s [CONFIG] [options] [config options]",
        description=__doc__,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action="store_true", help="Show this, or CONFIG's help.")
    parser.add_argument(
        "--engine",
        choices=["auto", "sst", "builtin"],
        default="auto",
        help="The simulation runs on this engine. Default: auto, which takes SST if it is found.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="Write the results to this folder. Default: a new one in orrery-runs/.",
    )
    parser.add_argument(
        "--sst-threads",
        type=int,
        default=1,
        metavar="N",
        help="Run SST on N threads, as sst -n does.",
    )
    parser.add_argument(
        "--sst-ranks",
        type=int,
        default=1,
        metavar="N",
        help="Run SST on N MPI ranks, through mpirun.",
    )
    parser.add_argument("--no-report", action="store_true", help="Write no report.html.")
    parser.add_argument("--list", action="store_true", help="List the reference configurations.")
    options, rest = parser.parse_known_args(arguments)
    if options.list:
        if len(arguments) > 1:
            parser.error("--list runs nothing, so it takes no config and no other option")
        print(_list_of_configs())
        return
    rest = [word for word in rest if word != "--"]
    named = bool(rest) and not rest[0].startswith("-")
    config = find_config(rest.pop(0) if named else SHOWCASE)
    if options.help:
        run_script(config, ["--help"]) if named else parser.print_help()
        return

    engine = Engine.named(options.engine, options.sst_threads, options.sst_ranks)
    out = options.out or fresh_folder(config.stem)
    was_finished, is_new = Run.is_finished(out), not (options.out and out.exists())
    try:
        if engine.sst:
            _run_under_sst(engine, config, rest, out)
        else:
            os.environ[OUT_VARIABLE] = str(out)
            run_script(config, rest)
            forgotten_run.check()
            if not forgotten_run.has_run():
                print(f"{config} has ended. It ran no system, so it leaves no run directory.")
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                out.rmdir()
    if was_finished or not Run.is_finished(out):
        return
    run = Run(out)
    if not options.no_report:
        from orrery.report import write_report

        try:
            print("Report:", write_report(run))
        except ModuleNotFoundError as error:
            print(f"No report: it needs the Python package {error.name}")


def _list_of_configs() -> str:
    lines = ["Run one with `orrery run NAME`. `orrery run NAME --help` lists its options."]
    for topic, names in TOPICS.items():
        lines += ["", f"{topic}:"]
        lines += [f"  {name:<21} {summary_of(CONFIG_DIR / f'{name}.py')}" for name in names.split()]
    return "\n".join(lines)


def _run_under_sst(engine: Engine, config: Path, arguments: Sequence[str], out: Path) -> None:
    environment = engine.environment(arguments, out, config)
    try:
        run_in_foreground(engine.command(config, arguments), env=environment)
    except OrreryError as error:
        if error.status != INTERRUPTED_STATUS or Run.is_finished(out):
            raise
        print(file=sys.stderr)  # The line of progress has no end.
        raise OrreryError("interrupted; no results were written", error.status) from None


def run_script(config: Path, arguments: Sequence[str]) -> None:
    sys.argv = [str(config), *arguments]
    sys.path.append(str(config.resolve().parent))
    try:
        runpy.run_path(str(config), run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, str):
            raise OrreryError(end.code) from None
        if end.code:
            raise OrreryError("", int(end.code)) from None
