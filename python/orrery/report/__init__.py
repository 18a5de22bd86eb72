# SPDX-License-Identifier: BSD-3-Clause
"""The report of a run.

A family takes part by having a module ``report`` with ``add_sections(page, run, thorough)``, which
adds nothing to a run that the family had no part in. With an ``ORDER`` below 0, its sections come
before the others. An entry in ``_SIGNS`` spares the reports of other runs from importing it.
"""

import importlib
import re
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from orrery import accuracy, native, params
from orrery.report.page import Page
from orrery.report.words import typeset
from orrery.runs import Run
from orrery.units import readable_time

__all__ = ["Page", "write_report"]


#: A family adds sections only to a run that has an element, fact, table or metric of these names.
_SIGNS = {
    "applications": {"airfoil", "pwscf"},
    "batch": {"mean_wait_s"},
    "dragonfly": {"group", "network", "partition", "router"},
    "file_system": {"file_targets"},
    "findings": {"causes"},
    "genz_monitor": {"blame", "flow_blame", "packets_marked"},
    "gpu_node": {"gpu_node"},
    "io_scheduler": {"io_scheduler"},
    "knl_memory": {"knl_node"},
    "llm": {"llm_training"},
    "machine": {"machine"},
    "resilience": {"latent_errors", "resilience", "restarts", "sliding"},
    "workload": {"mpi_ranks"},
}
#: These modules declare workloads that no family's report imports.
_BENCHMARKS = {
    "mpi_benchmark": "orrery.workload.benchmark",
    "io_benchmark": "orrery.workload.io_benchmark",
}


def families(run: Run | None = None) -> list[ModuleType]:
    """Returns the families' modules ``report`` in order: all, or those that one ``run`` needs."""
    names = {path.parent.name for path in Path(__file__).parents[1].glob("*/report.py")}
    if run:
        signs = {*run.results.get("elements", ()), *run.facts, *run.tables, *run.metrics}
        names -= {name for name, own in _SIGNS.items() if own.isdisjoint(signs)}
    modules = [
        importlib.import_module(f"orrery.{name}.report") for name in sorted(names - {"commands"})
    ]
    return sorted(modules, key=lambda module: getattr(module, "ORDER", 0))


def catalog(wanted: Collection[str] | None = None) -> dict[str, Any]:
    """The declarations of the elements, and those of the workloads, which the families enter.

    Of ``wanted`` names, it has those that are declared.
    """
    elements = native.element_names()
    for name in _BENCHMARKS.keys() & set(wanted or ()):
        importlib.import_module(_BENCHMARKS[name])
    # A run lists its jobs among its elements, and nothing declares those.
    if wanted is None or not {*elements, *params.WORKLOADS, "job"}.issuperset(wanted):
        families()
    described = {
        name: native.described(name) for name in elements if wanted is None or name in wanted
    }
    return described | {
        name: {
            "help": workload.help,
            "params": workload.params(),
            "ports": [],
            "statistics": [],
            "metrics": [
                dict(zip(("name", "unit", "help"), metric, strict=True))
                for metric in workload.metrics
            ],
        }
        for name, workload in sorted(params.WORKLOADS.items())
        if wanted is None or name in wanted
    }


def declarations(run: Run) -> dict[str, tuple[str, str]]:
    """The unit and meaning of each metric. In a declared name, N stands for any number."""
    declared = {
        metric["name"]: (metric["unit"], metric["help"])
        for element in catalog(run.results.get("elements")).values()
        for metric in element["metrics"]
    }
    return {
        name: declared.get(name) or declared.get(re.sub(r"\d+", "N", name, count=1), ("", ""))
        for name in run.metrics
    }


def _with_unit(value: float, unit: str) -> tuple[object, str]:
    if unit == "s" and not 1 <= abs(value) < 1000:
        number, unit = readable_time(value).split()
        return number, unit
    return value, unit


def write_report(run: Run, thorough: bool = False) -> Path:
    results = run.results
    machine = results.get("machine", {}).get("title")
    page = Page(
        f"Run of {results.get('config', run.folder.name)}" + f" on {machine}" * bool(machine),
        f"Orrery {results.get('version')}, engine {results.get('engine')}, "
        f"seed {results.get('seed')}",
    )
    for warning in run.warnings:
        page.warning(warning)
    for family in families(run):
        family.add_sections(page, run, thorough)
    finding = typeset(run.findings[0]["text"]) if run.findings else ""
    page.accuracy(accuracy.of_run(results), finding)

    declared = declarations(run)
    page.heading("All metrics")
    page.table(
        ("Metric", "Value", "Unit", "Meaning"),
        [
            (name, *_with_unit(value, declared[name][0]), declared[name][1])
            for name, value in run.metrics.items()
        ],
    )
    page.heading("Options")
    options = [(name, str(value)) for name, value in run.parameters.items() if value is not None]
    page.table(("Option", "Value"), options, folded="Show the options")
    return page.write(run.folder / "report.html")
