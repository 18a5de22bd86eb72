# SPDX-License-Identifier: BSD-3-Clause
"""A graph of components and links, which either engine can run."""

import argparse
import functools
import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orrery import (
    accuracy,
    cost,
    forgotten_run,
    inputs,
    machine_file,
    native,
    sst_graph,
    stored_graph,
    summary,
)
from orrery.config import script_name
from orrery.errors import InputError
from orrery.options import Options, no_effect
from orrery.processes import run_in_foreground
from orrery.runs import OUT_VARIABLE, Run, fresh_folder
from orrery.sst_graph import under_sst as under_sst


@dataclass(eq=False)
class Component:
    name: str
    element: str
    params: dict[str, str]
    shared: list[str]
    place: float
    #: These parameters are too long for results.json.
    unlisted: tuple[str, ...] = ()


Port = tuple[Component, str]


@dataclass
class Link:
    left: Port
    right: Port
    latency: str


def run_graph(graph: Mapping[str, Any], recorder: Mapping[str, object] | None = None) -> Run:
    """Run in silence on the built-in engine. The run's folder is gone on return."""
    with tempfile.TemporaryDirectory() as folder:
        params = native.as_text({"out": folder, **(recorder or {})})
        native.ask("run", request={**graph, "recorder": params}, is_long=True)
        run = Run(folder)
        run.tables = dict(run.tables)
    return run


@dataclass
class System:
    """What a config builds. ``options`` come from its Config, and are kept with the results.

    A ``guest`` is part of someone else's SST study, whose own components end the run. SST's
    partitioner then places ours, and cuts no link of one tick.
    """

    options: argparse.Namespace = field(default_factory=Options)
    guest: bool = False
    components: dict[str, Component] = field(default_factory=dict, init=False)
    links: list[Link] = field(default_factory=list, init=False)
    shared_params: dict[str, dict[str, str]] = field(default_factory=dict, init=False)
    #: These lines are printed at the end. The recorder fills in ``{metric}`` and ``{metric:%}``,
    #: and gives ``{metric} s`` the unit that suits it.
    headline: list[str] = field(default_factory=list, init=False)
    #: Anything that JSON can hold and a report will need, by family. It goes into results.json.
    facts: dict[str, Any] = field(default_factory=dict, init=False)
    warnings: list[str] = field(default_factory=list, init=False)
    #: This is the machine file that the builders work from, if there is one.
    machine: machine_file.MachineFile | None = field(default=None, init=False)
    #: A baseline for another system refuses nothing, since that one has judged the parameters.
    refuses: bool = field(default=True, init=False)
    #: These builders exist once in a system, and are kept here by their class.
    singletons: dict[type, Any] = field(default_factory=dict, init=False, repr=False)
    _workloads: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    _built: dict[str, dict[str, str]] = field(default_factory=dict, init=False, repr=False)
    _summaries: list[tuple[Callable[..., None], Callable[[], Mapping[str, object]]]] = field(
        default_factory=list, init=False, repr=False
    )
    _costs: list[Callable[[], cost.Cost]] = field(default_factory=list, init=False, repr=False)
    _handed_over: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.machine = getattr(self.options, "hardware", None)
        if under_sst():
            sst_graph.check_launch()

    @property
    def seed(self) -> int:
        return int(getattr(self.options, "seed", 1))

    @functools.cached_property
    def timebase(self) -> str:
        if self.guest and not hasattr(self.options, "timebase"):
            return sst_graph.timebase()
        if under_sst():
            return sst_graph.agree_on_timebase(self.options)
        return str(getattr(self.options, "timebase", "1ps"))

    @property
    def partitions(self) -> int:
        """The threads times the ranks that will run this system."""
        return sst_graph.partitions() if under_sst() else 1

    @functools.cached_property
    def folder(self) -> Path:
        """The run directory, unless ``run`` is given another."""
        chosen = getattr(self.options, "out", None) or os.environ.get(OUT_VARIABLE)
        return Path(chosen) if chosen else fresh_folder(script_name())

    def share(self, name: str, params: Mapping[str, object]) -> str:
        """Store parameters once, for all the components that name them in ``shared``."""
        if name in self.shared_params:
            raise InputError(f"two sets of shared parameters are named '{name}'")
        self.shared_params[name] = native.as_text(params)
        return name

    def add(
        self,
        name: str,
        element: str,
        params: Mapping[str, object] | None = None,
        *,
        shared: str | None = None,
        place: float = 0,
    ) -> Component:
        """Add a component of ``orrery.<element>``.

        ``place`` runs from 0 to below 1. Threads and ranks each take an equal stretch of it.
        """
        if name in self.components:
            raise InputError(f"two components are named '{name}'")
        own = native.as_text({"seed": self.seed, **(params or {})})
        component = Component(name, element, own, [shared] if shared else [], place)
        self.components[name] = component
        forgotten_run.note_built()
        return component

    def link(self, left: Port, right: Port, latency: str) -> None:
        self.links.append(Link(left, right, latency))

    def warn(self, sentence: str) -> None:
        """Say why a figure may not be trusted. It is printed, stored, and carried by sweeps."""
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    def summarize(
        self, function: Callable[..., None], arguments: Callable[[], Mapping[str, object]]
    ) -> None:
        """Call ``function(summary, **arguments())`` as the run ends; see ``orrery.summary``.

        The arguments are worked out just before the run starts, so they may run baselines.
        """
        if function.__module__ == "__main__" or "<" in function.__qualname__:
            raise InputError(
                f"{function.__name__} summarizes a run in another process, so it must be a "
                "function at the top of a module that Python can import"
            )
        self._summaries.append((function, functools.cache(arguments)))

    def foresee(self, estimate: Callable[[], cost.Cost]) -> None:
        """A builder's part of the run's cost is worked out once the system has been checked."""
        self._costs.append(functools.cache(estimate))

    def _check_cost(self, announces: bool) -> None:
        limit = str(getattr(self.options, "max_wall_time", cost.USUAL_LIMIT))
        cost.check(cost.Cost.of_all(estimate() for estimate in self._costs), limit, announces)

    def note_workload(self, kind: str, name: str, values: Mapping[str, object]) -> None:
        """results.json lists a job or an entry of ``params.WORKLOADS`` as it does a component."""
        texts = native.as_text(values)
        entry = self._workloads.setdefault(kind, {"parameters": texts, "components": {}})
        first = entry["parameters"]
        own = {**dict.fromkeys(first, ""), **texts}
        entry["components"][name] = {key: own[key] for key in own if own[key] != first.get(key)}

    def note_part(self, part: str, values: Mapping[str, object]) -> None:
        """A builder says with which figures it has built a part of the machine."""
        known = machine_file.declared(part)
        self._built.setdefault(part, native.as_text({k: values[k] for k in values if k in known}))

    def built_part(self, part: str) -> Mapping[str, str]:
        return self._built[part]

    def _resolved_machine(self) -> dict[str, Any]:
        """The machine as built. A change by ``--set`` to a part that was not built is refused."""
        machine = self.machine or machine_file.BLANK
        for part, values in machine.settings.items():
            if part not in self._built:
                key = f"{part}.{next(iter(values))}"
                self._refuse_if_typed("set", f"a run that uses the part {part}, for {key}")
        parts = {**machine.parts, **self._built}
        resolved = replace(machine, parts=parts, settings={}).resolved()
        if self.machine:
            return resolved
        return {"format": resolved["format"], **{part: resolved[part] for part in self._built}}

    def refuse(self, needs: str, **keywords: object) -> None:
        """Refuse the first of a builder's keywords that the user set, since it would be ignored.

        ``needs`` completes the sentence "it needs ...". A keyword is not set by the user if it is
        None, or if it holds the default of the config's option with that name, or a figure of the
        machine file.
        """
        machine = self.machine or machine_file.BLANK

        def parts_with(name: str, value: str, parts: machine_file.Parts) -> list[str]:
            return [part for part in parts if native.as_text(parts[part]).get(name) == value]

        for name, value in native.as_text(keywords).items() if self.refuses else ():
            if changed := parts_with(name, value, machine.settings):
                self._refuse_if_typed("set", f"{needs}, for {changed[0]}.{name}")
            elif not self._is_option(name, value) and not parts_with(name, value, machine.parts):
                raise no_effect(name, needs)
            self._refuse_if_typed(name, needs)

    def _is_option(self, name: str, value: str) -> bool:
        return native.as_text({name: getattr(self.options, name, None)}) == {name: value}

    def _refuse_if_typed(self, name: str, needs: str) -> None:
        if isinstance(self.options, Options):
            self.options.refuse(needs, name)

    def _check(self, refuses: bool = True) -> dict[str, Any]:
        """Check every component, and return each element's parameters with their defaults.

        A parameter that has no effect is refused if the user set it, and is otherwise left out.
        """
        unlisted = {one.element: one.unlisted for one in self.components.values() if one.unlisted}
        request = {**self._graph(with_links=False), "unlisted": unlisted}
        checked = json.loads(native.ask("check", request=request))
        idle = {(param["component"], param["name"]) for param in checked["without_effect"]}
        in_effect = {
            name
            for component in self.components.values()
            for params in self._params_of(component)
            for name in params
            if (component.name, name) not in idle
        }
        to_drop = []
        for param in checked["without_effect"]:
            name = param["name"]
            holders = [p for p in self._params_of(self.components[param["component"]]) if name in p]
            if not param["is_default"]:
                to_drop += [(params, name) for params in holders]
            if refuses and name not in in_effect:
                self._refuse_if_typed(name, param["needs"])
                if not param["is_default"]:
                    self.refuse(param["needs"], **{name: holders[0][name]})
        for params, name in to_drop:
            params.pop(name, None)
        if to_drop:
            return self._check(refuses)
        return dict(checked["elements"])

    def _params_of(self, component: Component) -> list[dict[str, str]]:
        return [component.params, *(self.shared_params[name] for name in component.shared)]

    def graph(self) -> dict[str, Any]:
        """The system in SST's JSON model format."""
        forgotten_run.note_run()
        return self._graph()

    def _graph(self, with_links: bool = True) -> dict[str, Any]:
        def end(port: Port, latency: str) -> dict[str, str]:
            return {"component": port[0].name, "port": port[1], "latency": latency}

        return {
            "program_options": {"timebase": self.timebase},
            "shared_params": self.shared_params,
            "components": [
                {
                    "name": component.name,
                    "type": "orrery." + component.element,
                    "params": component.params,
                    "params_shared_sets": component.shared,
                }
                for component in self.components.values()
            ],
            "links": [
                {
                    "name": f"orrery.link{number}",
                    "left": end(link.left, link.latency),
                    "right": end(link.right, link.latency),
                }
                for number, link in enumerate(self.links if with_links else ())
            ],
        }

    def recorder_params(self, out: str | Path | None = None) -> dict[str, str]:
        """Check every component, and return the parameters that describe the run directory."""
        forgotten_run.note_run()
        own = (component.params for component in self.components.values())
        inputs.note_named(
            value for params in (*own, *self.shared_params.values()) for value in params.values()
        )
        description: dict[str, Any] = {
            "config": script_name(),
            "seed": self.seed,
            "parameters": {key: value for key, value in vars(self.options).items() if key != "out"},
            "elements": self._check() | self._workloads,
            "machine": self._resolved_machine(),
            "facts": self.facts,
            "warnings": [*inputs.warnings, *self.warnings],
        }
        if line := accuracy.line(description):
            description["validation"] = line
        self._check_cost(announces=True)
        return native.as_text(
            {
                "out": Path(out) if out else self.folder,
                "description": json.dumps(description, default=str, ensure_ascii=False),
                "headline": "\n".join(self.headline),
                **self._summary_params(),
            }
        )

    def _summary_params(self) -> dict[str, object]:
        calls = [(call.__module__, call.__name__, given()) for call, given in self._summaries]
        return {"summary_command": summary.command(), "summary_input": calls} if calls else {}

    def run_aside(self) -> Run:
        """Run now and in silence, as a baseline for another system. Any engine would give the same.

        Parameters that have no effect here are left out. The run's folder is gone on return.
        """
        self._check(refuses=False)
        self._check_cost(announces=False)
        summary_params = self._summary_params()
        return run_graph(self._graph(), summary_params)

    def run(self, out: str | Path | None = None) -> Path:
        """Run the system, and return its run directory.

        Under ``sst`` this hands the graph over, and the run starts when the script ends.
        """
        forgotten_run.note_run()
        if not self.components:
            raise InputError("the system has no components")
        recorder = self.recorder_params(out)
        graph = self.graph()
        batches = (one for one in self.components.values() if one.element == "batch")
        if not self.guest and any("jobs" in one.params for one in batches):
            recorder["graph"] = stored_graph.text_of(graph)
        if under_sst() or self.guest:
            places = {name: component.place for name, component in self.components.items()}
            self._handed_over = sst_graph.hand_over(graph, places, recorder, self.guest)
        else:
            sys.stdout.flush()
            request = native.encode({**graph, "recorder": recorder})
            run_in_foreground([native.engine_program(), "run"], stdin=request)
        return Path(recorder["out"])

    def sst_component(self, component: Component) -> Any:
        """After ``run`` under ``sst``: the ``sst.Component``, to link to other people's."""
        return self._handed_over[component.name]
