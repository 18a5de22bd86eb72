# SPDX-License-Identifier: BSD-3-Clause
"""Rank the parallel layouts that fit a transformer to a machine.

It tries every division of the GPUs that the options leave open, estimates the step of each that
fits the memory, and simulates the best. An option that you give is kept in all layouts.
"""

import json
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from orrery import inputs, llm, native, units
from orrery.config import Parser
from orrery.errors import InputError
from orrery.llm import memory, ranking, search
from orrery.llm.job import check_precision, ideal_seconds, warnings_of
from orrery.llm.layout import Layout
from orrery.machine import Machine
from orrery.machine.hardware import Hardware
from orrery.machine_file import MachineFile
from orrery.options import Options
from orrery.processes import usable_cores
from orrery.program.trace import require_room
from orrery.report.words import time_unit
from orrery.system import System
from orrery.textfiles import counted, markdown_table

FORMAT = 1
_COLUMNS = {
    "tensor_parallel": "Tensor",
    "context_parallel": "Context",
    "pipeline_parallel": "Pipeline",
    "interleave": "Interleave",
    "data_parallel": "Data",
    "expert_parallel": "Expert",
    "micro_batch": "Micro-batch",
    "sequence_parallel": "Sequence-parallel",
    "sharding": "Sharding",
    "recompute": "Recompute",
    "gpu_memory_gb": "Memory GB",
    "estimated_step_s": "Estimated {unit}",
    "step_s": "Simulated {unit}",
    "mfu": "MFU",
}
#: These columns are left out where no layout of the table has use for them.
_OPTIONAL = ("context_parallel", "interleave", "expert_parallel", "step_s", "mfu")
#: The table has at least this many rows, if so many layouts fit.
_SHOWN = 10
#: A layout that fills more than this share of a GPU may leave too little for the framework.
_ROOMY = 0.9

_Row = dict[str, Any]


def _parse(arguments: Sequence[str]) -> Options:
    parser = Parser(prog="orrery plan", usage="%(prog)s [options]", description=__doc__)
    parser.add_argument(
        "--simulate",
        type=int,
        default=3,
        metavar="N",
        help="This many of the best layouts are simulated. Default: 3.",
    )
    parser.add_argument(
        "--json", action="store_true", help="Print every layout that fits, as JSON."
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=usable_cores(),
        metavar="N",
        help="This many simulations run at once. Default: all cores.",
    )
    parser.add_machine_options("selene", takes_any_part=True)
    llm.add_options(parser)
    options = parser.parse(arguments)
    if options.simulate < 0 or options.jobs < 1:
        raise InputError("--simulate must be 0 or more, and --jobs 1 or more")
    if options.global_batch is None:
        raise InputError("layouts compare only at equal work, so give --global-batch")
    return options


def _params_of(layout: Layout) -> dict[str, Any]:
    """Returns the parameters that differ from their defaults, and those that set defaults."""
    usual = Layout.of(
        layout.model, {name: getattr(layout, name) for name in ("framework", "tensor_parallel")}
    )
    own = {
        name: getattr(layout, name)
        for name in ("gpus", "global_batch", "framework", "tensor_parallel")
    }
    own |= search.changes(layout, usual)
    if "framework_time" in own:
        own["framework_time"] = f"{layout.framework_time * 1e6:g}us"
    return own


def _simulate(layout: Layout, file: MachineFile) -> float:
    system = System()
    system.refuses = False
    job = llm.LlmTraining(model=layout.model, params=_params_of(layout))
    Machine(
        system,
        [job],
        file,
        network={"network_model": file.part("network").get("network_model", "flow")},
    )
    return system.run_aside().metrics["step_s"]


def _command(options: Options, layout: Layout) -> str:
    names = ("machine", "model", "layers", "hidden", "heads", "sequence")
    words = [
        word
        for name in names
        if name in options.given
        for word in (f"--{name}", str(getattr(options, name)))
    ]
    words += [word for setting in options.set or () for word in ("--set", setting)]
    return (
        f"{shlex.join(['orrery', 'run', 'llm_training', *words])} "
        f"{search.as_options(_params_of(layout))}"
    )


def main(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    file, given = options.hardware, llm.params_from(options)
    assert file
    llm.refuse_overridden(options)
    hardware = Hardware(file, {})
    node = hardware.node_type("gpu")
    base = Layout.of(llm.model_from(options), given)
    require_room(base.model.name, base.gpus)
    check_precision(base, node)
    for warning in (*hardware.gpu_warnings(), *warnings_of(base, node)):
        inputs.warn(warning)
    layouts = ranking.fitting(base, options.given, node)
    if not layouts:
        advice = search.advice(base, given, node.gpu_memory_bytes, node.gpus)
        raise InputError(
            f"no layout fits {base.model.name} on {counted(base.gpus, 'GPU')} with the options "
            f"that are given. {advice}"
        )

    nic_bandwidth = units.quantity(str(file.value("network", "host_bandwidth")), "B/s") or 0
    estimates = dict(
        zip(
            layouts,
            map(ranking.Estimator(node, nic_bandwidth, layouts).step_s, layouts),
            strict=True,
        )
    )
    layouts.sort(key=estimates.__getitem__)
    best = layouts[: options.simulate]
    with ThreadPoolExecutor(options.jobs) as pool:
        simulated = dict(zip(best, pool.map(lambda one: _simulate(one, file), best), strict=True))
    layouts[: len(best)] = sorted(best, key=simulated.__getitem__)

    rows = [
        {
            **layout.values(),
            "data_parallel": layout.data_parallel,
            "gpu_memory_gb": sum(memory.fullest(layout)) / 1e9,
            "estimated_step_s": estimates[layout],
            "step_s": simulated.get(layout),
            "mfu": ideal_seconds(layout, node) / simulated[layout] if layout in simulated else None,
            "command": _command(options, layout),
        }
        for layout in layouts
    ]
    if options.json:
        print(
            json.dumps(
                {"format": FORMAT, "machine": file.title, "model": base.model.name, "layouts": rows}
            )
        )
        return
    print(
        f"{base.model.name} fits on {counted(base.gpus, 'GPU')} of {file.title} in "
        f"{counted(len(rows), 'layout')}, with {base.framework}, {base.attention} attention and "
        f"{base.precision}. The best come first.\n"
    )
    print(_table(rows[: max(_SHOWN, len(best))]), end="\n\n")
    print(_closing(rows, node.gpu_memory_bytes / 1e9))


def _table(rows: Sequence[_Row]) -> str:
    unit, scale = time_unit(rows[0]["estimated_step_s"])

    def cell(name: str, value: Any) -> object:
        if isinstance(value, bool):
            return native.text_of(value)
        if value and name == "mfu":
            return f"{value:.1%}"
        return scale * value if value and name.endswith("_s") else value

    columns = [
        name
        for name in _COLUMNS
        if name not in _OPTIONAL or any(row[name] not in (1, None) for row in rows)
    ]
    headings = [_COLUMNS[name].format(unit=unit) for name in columns]
    return markdown_table(headings, ([cell(name, row[name]) for name in columns] for row in rows))


def _closing(rows: Sequence[_Row], capacity_gb: float) -> str:
    lines = [
        f"A GPU has {capacity_gb:.1f} GB. The table leaves out what the framework and NCCL need.",
        f"Run the first with:\n  {rows[0]['command']}",
    ]
    roomy = next((row for row in rows if row["gpu_memory_gb"] <= _ROOMY * capacity_gb), None)
    if roomy is not rows[0]:
        tight = f"It fills {rows[0]['gpu_memory_gb'] / capacity_gb:.0%} of a GPU, and may not fit."
        if roomy is None:
            lines.append(f"{tight} For more room, try --recompute full or more --gpus.")
        else:
            lines.append(
                f"{tight} The best that leaves {1 - _ROOMY:.0%} free is number "
                f"{rows.index(roomy) + 1}:\n  {roomy['command']}"
            )
    return "\n".join(lines)
