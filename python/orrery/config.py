# SPDX-License-Identifier: BSD-3-Clause
"""The command line of a config script."""

import argparse
import contextlib
import gc
import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from orrery import cost, machine_file, native, params, sst_graph
from orrery.arguments import ARGUMENTS_VARIABLE, PlainParser
from orrery.errors import InputError, exit_on_uncaught_errors
from orrery.options import REPEATED_VARIABLE, Options, no_effect
from orrery.processes import usable_cores

_SEED_HELP = "Every random choice follows from this number. Default: 1."


class Parser(PlainParser):
    """An argument parser that can make options of declared parameters."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._sections: dict[str, argparse._ArgumentGroup] = {}
        self._machine: machine_file.MachineFile | None = None
        #: Some options stand for a figure of the machine. Each has its part and its name there.
        self._figures: dict[str, tuple[str, str]] = {}
        #: The config has its own default for these, in place of its preset's.
        self._own_defaults: set[str] = set()
        self._takes_any_part = False

    def parse_known(self, arguments: Sequence[str] | None) -> tuple[Options, list[str]]:
        """The options, which know whether they were typed, and the arguments that are left."""
        options, rest = self.parse_known_args(arguments, Options())
        # argparse fills in no default where the namespace has a value already.
        typed = self.parse_known_args(arguments, Options(**dict.fromkeys(vars(options))))[0]
        options.given = frozenset(name for name, value in vars(typed).items() if value is not None)
        if "machine" in options and "set" in options:
            self._apply_machine(options)
        return options, rest

    def has(self, option: str) -> bool:
        return f"--{option}" in self._option_string_actions

    def add_machine_options(
        self, default: machine_file.MachineFile | str | None = None, takes_any_part: bool = False
    ) -> None:
        """Add ``--machine`` and ``--set``, once. Call it before the options of the figures.

        A command that builds whole machines ``takes_any_part``, with or without options for it.
        """
        self._takes_any_part |= takes_any_part
        if default is not None and self._machine is None:
            self._machine = machine_file.load(default) if isinstance(default, str) else default
        if self.has("machine") or self.has("set"):
            return
        section = self.section("machine")
        section.add_argument(
            "--machine",
            metavar="NAME|FILE.toml",
            help="Run on this preset or machine file; `orrery machines` lists the presets."
            + (
                f" Default: {self._machine.name}, whose figures this help shows."
                if self._machine
                else ""
            ),
        )
        section.add_argument(
            "--set",
            action="append",
            metavar="PART.NAME=VALUE",
            help="Change one figure of the machine, as in network.nic_latency=1us. You may give "
            "this option several times.",
        )

    def bind(self, option: str, part: str, name: str, has_own_default: bool = False) -> Any:
        """Let a figure of the machine fill an option that is not typed. Returns the usual one."""
        self._figures[option] = (part, name)
        if has_own_default:
            self._own_defaults.add(option)
            return None
        return self._machine.part(part).get(name) if self._machine else None

    def _apply_machine(self, options: Options) -> None:
        usual = self._machine
        machine = usual or machine_file.BLANK
        if options.machine is not None:
            machine = machine_file.load(options.machine)
        if not (usual or options.machine or options.set):
            return
        hardware = options.hardware = machine.with_settings(options.set or [])
        for option, (part, name) in self._figures.items():
            is_set = name in hardware.settings.get(part, {})
            if is_set and option in options.given:
                raise InputError(f"{part}.{name} is set twice; give it one value")
            # The config's default replaces its preset's figure, also if a file inherits that.
            is_kept = (
                option in self._own_defaults and usual and hardware.inherits(usual, part, name)
            )
            if option not in options.given and not is_kept and name in hardware.part(part):
                value = hardware.part(part)[name]
                is_number = machine_file.declared(part)[name]["kind"] in ("integer", "number")
                text = native.text_of(value)
                setattr(options, option, _number(text) if is_number else text.strip("[]"))
        # A config leaves this to its system, which knows the parts that it builds.
        for part in () if isinstance(self, Config) or self._takes_any_part else hardware.settings:
            if part not in (own for own, _ in self._figures.values()):
                options.refuse(f"a command that uses the part {part}", "set")

    def parse(self, arguments: Sequence[str] | None = None) -> Options:
        options, rest = self.parse_known(arguments)
        if rest:
            self.error(f"unrecognized arguments: {' '.join(rest)}")
        return options

    def section(self, title: str) -> argparse._ArgumentGroup:
        """The options under one heading of ``--help``."""
        if title not in self._sections:
            self._sections[title] = self.add_argument_group(title)
        return self._sections[title]

    def add_parameters(
        self, element: str, names: Iterable[str], section: str = "options", **defaults: object
    ) -> None:
        """Make ``--a-name`` of each parameter ``a_name``, with its declared help and default."""
        declared = params.declared(element)
        for name in names:
            param = declared[name]
            default = defaults.get(name, param["default"] or None)
            usual = None
            part = param["part"] or ("storage" if element in ("io_scheduler", "io_storage") else "")
            if part and part not in machine_file.GPU_DEVICES:
                usual = self.bind(
                    name, part, name, defaults.get(name) not in (None, "auto", "none")
                )
            usual = default if usual is None else usual
            shown = f" Default: {usual}." if usual is not None else ""
            self.section(section).add_argument(
                "--" + name.replace("_", "-"),
                type=_number if param["kind"] in ("integer", "number") else _as_given,
                default=default,
                metavar=_metavar(param),
                help=(param["help"] + shown).replace("%", "%%"),
            )

    def add_batch_options(self) -> None:
        """``--seed``, ``--engine`` and ``--jobs``, for a command that makes many runs."""
        section = self.section("the runs")
        section.add_argument("--seed", type=int, default=1, metavar="N", help=_SEED_HELP)
        section.add_argument(
            "--engine",
            choices=["auto", "sst", "builtin"],
            default="builtin",
            help="The runs use this engine. Default: builtin, which starts sooner than SST and "
            "gives the same results.",
        )
        section.add_argument(
            "--jobs",
            type=int,
            default=usable_cores(),
            metavar="N",
            help="Make this many runs at a time. Default: one for each core.",
        )


class Config(Parser):
    """The options of a config: ``--seed``, ``--out``, ``--timebase``, and whatever is added."""

    def __init__(self, description: str | None, timebase: str = "1ps") -> None:
        super().__init__(
            prog=script_name() + ".py", usage="%(prog)s [options]", description=description
        )
        exit_on_uncaught_errors()
        run = self.section("the run")
        run.add_argument("--seed", type=int, default=1, metavar="N", help=_SEED_HELP)
        run.add_argument(
            "--out",
            metavar="DIR",
            help="Write the results to this folder. Default: a new one in orrery-runs/.",
        )
        run.add_argument(
            "--timebase",
            default=timebase,
            metavar="TIME",
            help="The engine counts time in ticks of this length, and a run can last 2^63 of them. "
            f"Default: {timebase}.",
        )
        run.add_argument(
            "--max-wall-time",
            default=cost.USUAL_LIMIT,
            metavar="TIME",
            help="A run whose network and programs would take longer to simulate is refused before "
            f"it starts. Default: {cost.USUAL_LIMIT}.",
        )

    def parse(self, arguments: Sequence[str] | None = None) -> Options:
        if arguments is None:
            gc.freeze()  # The script's modules will last, so no collection need look through them.
        if arguments is None and ARGUMENTS_VARIABLE in os.environ:
            arguments = json.loads(os.environ.pop(ARGUMENTS_VARIABLE))
        options = super().parse(arguments)
        for name in os.environ.get(REPEATED_VARIABLE, "").split():
            flag = name.replace("_", "-")
            if not isinstance(self._option_string_actions.get(f"--{flag}"), argparse._AppendAction):
                raise no_effect(f"--{flag}", f"a sweep without --vary {flag}")
        if sst_graph.under_sst():
            sst_graph.check_launch()
            sst_graph.agree_on_timebase(options)
        return options


def script_name() -> str:
    return Path(getattr(sys.modules["__main__"], "__file__", "run")).stem


def _as_given(text: str) -> str:
    return text


def _number(text: str) -> int | float | str:
    """A number where the text is one. The element judges the rest, and says what would work."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            value: int | float = kind(text)
            if abs(value) < float("inf"):
                return value
    return text


def _metavar(param: dict[str, Any]) -> str:
    if param["kind"] == "quantity":
        return {"s": "TIME", "B": "SIZE", "B/s": "RATE"}.get(param["unit"], "QUANTITY")
    fixed = {"integer": "N", "number": "X", "flag": "on|off", "integers": "N,N,..."}
    return fixed.get(param["kind"]) or "|".join(param["choices"]) or "TEXT"
