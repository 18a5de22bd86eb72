# SPDX-License-Identifier: BSD-3-Clause
"""Machine files, as docs/machine_file.md defines them. The presets are such files."""

import functools
import json
import os
import re
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from orrery import cpu_figures, native, params
from orrery.errors import InputError
from orrery.params import Param, nearest, param
from orrery.textfiles import read_lines

FORMAT = 1
PRESET_DIR = Path(__file__).parent / "machines"

#: These parts are the devices of a GPU node, each with its element. A root link is a PCIe link that
#: ends at a root complex.
GPU_DEVICES = {
    "gpu": "gpu",
    "nic": "gpu_nic",
    "nvlink": "gpu_nvlink",
    "nvswitch": "gpu_nvswitch",
    "pcie_link": "gpu_pcie_link",
    "pcie_switch": "gpu_pcie_switch",
    "root_link": "gpu_pcie_link",
    "root_complex": "gpu_root_complex",
    "socket_link": "gpu_socket_link",
}
PARTS = (
    "node",
    "cpu",
    "network",
    "mpi",
    "batch",
    "storage",
    "knl",
    "gpu_node",
    "nccl",
    "cuda",
    *GPU_DEVICES,
)
NODE_KINDS = ("cpu", "knl", "gpu")
_TOP_KEYS = ("format", "title", "base")
_MOST_BASES = 16

Parts = Mapping[str, Mapping[str, Any]]
_Made = TypeVar("_Made")


def preset_names() -> list[str]:
    return sorted(
        name.removesuffix(".toml") for name in os.listdir(PRESET_DIR) if name.endswith(".toml")
    )


@functools.cache
def processors(kind: str) -> dict[str, dict[str, Any]]:
    """The parts that ``knl.part`` can name for "knl", or the models of GPUs for "gpus"."""
    listed = tomllib.loads((PRESET_DIR / "processors" / f"{kind}.toml").read_text(encoding="utf-8"))
    for name, own in listed.items():
        base = listed[own.pop("base")] if "base" in own else {}
        tables = {key: {**base[key], **own[key]} for key in own if isinstance(base.get(key), dict)}
        listed[name] = base | own | tables
    return listed


@functools.cache
def declared(part: str) -> dict[str, Param]:
    return {one["name"]: one for one in _declarations(part)}


def _declarations(part: str) -> list[Param]:
    def some(element: str, names: str) -> list[Param]:
        return [native.declared_params(element)[name] for name in names.split()]

    if part == "node":
        return [
            param(
                "kind", NODE_KINDS, "cpu", "Nodes are of this kind, unless a job asks for another."
            ),
            param(
                "nics",
                "integer",
                "1",
                "A node of the machine's own kind has this many NICs. By default a GPU node has as "
                "many as a job uses.",
                "1 128",
            ),
            param("bus_latency", "s", "200ns", "A message takes this long to reach a node's NIC."),
            param(
                "cores",
                "integer",
                "",
                "A node of the machine's own kind has this many cores, which the batch scheduler "
                "gives out. A run with more ranks on one gets a warning.",
                "1",
            ),
            *params.of_part("node", part),
        ]
    if part == "batch":
        meaning = (
            "A job gets contiguous nodes (linear), random ones (random), random ones in rising "
            "order as on a busy machine (scattered), or every N-th (stride:N)."
        )
        return [param("placement", "text", "linear", meaning)]
    if part == "storage":
        whole = "The file system has this bandwidth. By default it grows with the I/O nodes."
        servers = "The machine has this many I/O nodes. By default they grow with the jobs."
        share = "Unless io_nodes is given, there is an I/O node for this many other nodes."
        (policy,) = some("io_scheduler", "policy")
        return [
            param("bandwidth", "B/s", "", whole, "1B/s"),
            param("io_nodes", "integer", "", servers, "1 1e6"),
            param("nodes_per_io_node", "integer", "16", share, "1"),
            *params.of_part("io_nodes", part),
            *params.of_part("node", part),
            {**policy, "default": "none"},
            *some("io_scheduler", "burst_buffer burst_buffer_bandwidth"),
            *some("io_storage", "interference"),
        ]
    if part == "gpu_node":
        (nic_gpus,) = some("node", "nic_gpus")
        spread = " By default they are spread evenly over the GPUs in use."
        return [
            param("preset", "text", "", "The GPU nodes start from those of this preset."),
            param("title", "text", "GPU node", "Reports give the GPU nodes this name."),
            param(
                "model",
                list(processors("gpus")),
                "",
                "The GPUs are of this model, with its usual host.",
            ),
            *some("node", "pcie_paths nvlinks"),
            param("nvswitch_links", "integer", "0", "Each GPU has this many links to an NVSwitch."),
            {**nic_gpus, "default": "", "help": nic_gpus["help"] + spread},
            param(
                "slow_gpus",
                "integers",
                "",
                "The kernels of these GPUs are slow. GPUs are numbered from 0 across all nodes.",
            ),
            param(
                "slow_factor",
                "number",
                "2",
                "A slow GPU's kernels take this many times as long.",
                "1 1e6",
            ),
        ]
    if part == "knl":
        meaning = "The figures that are not set here are those of this processor."
        chosen = param("part", list(processors("knl")), "7250", meaning)
        return [chosen, *params.of_part("knl_node", part)]
    if part == "cpu":
        return cpu_figures.declarations()
    if part == "network":
        return params.of_part("network", part)
    element = GPU_DEVICES.get(part, "node")
    return params.of_part(element, "pcie_link" if part == "root_link" else part)


@dataclass(frozen=True)
class MachineFile:
    """A machine's hardware, with what it takes from its bases."""

    name: str
    title: str
    #: Each part has the figures that differ from the defaults.
    parts: Parts
    base: str | None = None
    #: These are the figures that ``--set`` changed, by part.
    settings: Parts = field(default_factory=dict)
    #: The comment beside each figure, by its key, names its source.
    sources: Mapping[str, str] = field(default_factory=dict)

    def part(self, name: str) -> dict[str, Any]:
        return {**self.parts.get(name, {}), **self.settings.get(name, {})}

    def value(self, part: str, name: str) -> Any:
        return self.part(part).get(name, declared(part)[name]["default"])

    def has(self, part: str) -> bool:
        return part in self.parts or part in self.settings

    def inherits(self, other: "MachineFile", part: str, name: str) -> bool:
        """Whether a figure is the other machine's own, with the same source, and not set anew."""
        key = f"{part}.{name}"
        is_same = self.part(part).get(name) == other.part(part).get(name)
        is_set = name in self.settings.get(part, {})
        return is_same and not is_set and self.sources.get(key) == other.sources.get(key)

    def with_gpu_node(self, preset: str) -> "MachineFile":
        """The same machine with the GPU nodes of a preset."""
        return replace(self, parts=_merged(self.parts, {"gpu_node": {"preset": preset}}))

    def with_settings(self, texts: Iterable[str]) -> "MachineFile":
        """Each text is a value of ``--set``."""
        settings: dict[str, dict[str, str]] = {}
        for text in texts:
            key, _, value = text.partition("=")
            part, dot, name = _plain(key).partition(".")
            if not (dot and value.strip()):
                raise InputError(
                    f"--set is '{text}', but must be PART.NAME=VALUE with a part of "
                    f"{', '.join(PARTS)}"
                )
            if name in settings.setdefault(part, {}):
                raise InputError(f"{part}.{name} is set twice; give it one value")
            settings[part][name] = value.strip()
        return self.with_changes(_checked("--set", settings))

    def with_changes(self, settings: Parts) -> "MachineFile":
        machine = replace(self, settings=settings)
        if preset := settings.get("gpu_node", {}).get("preset"):
            machine = machine.with_gpu_node(preset)
        # A network with a rail for each NIC keeps that, unless its rails are set too.
        nics, rails = (str(self.value(*key)) for key in (("node", "nics"), ("network", "rails")))
        if "nics" in settings.get("node", {}) and nics == rails != "1":
            machine = machine.with_more({"network.rails": settings["node"]["nics"]})
        # A Machine applies the settings of a blank machine to its own preset.
        return _with_its_nodes("--set", machine) if self.name else machine

    def with_more(self, settings: Mapping[str, str]) -> "MachineFile":
        """Returns a copy of this machine with further figures, each under its key PART.NAME."""
        parts: dict[str, dict[str, str]] = {}
        for key, value in settings.items():
            part, name = key.split(".")
            parts.setdefault(part, {})[name] = value
        return replace(self, parts=_merged(self.parts, parts))

    def defaults(self, part: str) -> dict[str, Any]:
        """The figures of a part where the machine sets none. Its processors give some."""
        values = {name: one["default"] or None for name, one in declared(part).items()}
        model = processors("gpus").get(str(self.part("gpu_node").get("model")).lower(), {})
        if part == "knl":
            values |= processors("knl")[str(self.value("knl", "part")).lower()]
        if part == "root_link":
            values |= {**model.get("pcie_link", {}), **self.part("pcie_link")}
        return values | (model.get(part, {}) if part in (*GPU_DEVICES, "nccl") else {})

    def present_parts(self) -> list[str]:
        absent = [] if self.has("gpu_node") else ["gpu_node", "nccl", "cuda", *GPU_DEVICES]
        absent += [part for part in ("cpu", "knl") if not self.has(part)]
        return [part for part in PARTS if part not in absent]

    def resolved(self) -> dict[str, Any]:
        """Every figure of every part, as text. This is the member ``machine`` of results.json."""
        parts = {
            part: native.as_text(self.defaults(part) | self.part(part))
            for part in self.present_parts()
        }
        return {"format": FORMAT, "name": self.name, "title": self.title, **parts}

    def whole_file(self) -> str:
        """TOML that needs no base. The figures at their defaults are there as comments."""
        lines = [f"format = {FORMAT}", f"title = {_toml(self.title)}"]
        for part in self.present_parts():
            lines += ["", f"[{part}]", *self._lines_of(part)]
        return "\n".join(lines)

    def _lines_of(self, part: str) -> Iterator[str]:
        own = self.part(part)
        for name, default in self.defaults(part).items():
            yield from textwrap.wrap(
                declared(part)[name]["help"], 100, initial_indent="## ", subsequent_indent="## "
            )
            if name not in own:
                yield f"# {name} = {_toml(default or '')}"
            elif name in self.settings.get(part, {}) or f"{part}.{name}" not in self.sources:
                yield f"{name} = {_toml(own[name])}"
            else:
                yield f"{name} = {_toml(own[name])}  # {self.sources[f'{part}.{name}']}"


#: A run that has no machine file has this one, with every figure at its default.
BLANK = MachineFile("", "", {})


def load(name: str | Path) -> MachineFile:
    """A preset by its name, or a file by its path."""
    return _load(str(name), Path(), _MOST_BASES)


class ByPreset(Mapping[str, _Made]):
    """What ``make`` gives for each preset, if not None. A preset is read when first needed."""

    def __init__(self, make: Callable[[MachineFile], _Made | None]) -> None:
        self._make = functools.cache(lambda name: make(load(name)))

    def __getitem__(self, name: str) -> _Made:
        made = self._make(name) if name in preset_names() else None
        if made is None:
            raise KeyError(name)
        return made

    def __iter__(self) -> Iterator[str]:
        return (name for name in preset_names() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _load(name: str, folder: Path, bases_left: int) -> MachineFile:
    if name.lower() in preset_names():
        return _preset(name.lower())
    return _read(name, folder, bases_left, is_preset=False)


@functools.cache
def _preset(name: str) -> MachineFile:
    return _read(name, PRESET_DIR, _MOST_BASES, is_preset=True)


def _read(name: str, folder: Path, bases_left: int, is_preset: bool) -> MachineFile:
    path = folder / (f"{name}.toml" if is_preset else name)
    if not is_preset and not os.path.exists(path) and not re.search("[./]", name):
        raise InputError(
            f"there is no preset '{name}'; choose from {', '.join(preset_names())}, or give the "
            "path of a machine file"
        )
    text = "\n".join(read_lines(path))
    top, parts = _parse(path, text)
    if not is_preset:  # A test checks the presets.
        parts = _checked(str(path), parts)
    base = MachineFile("", path.stem, {})
    try:
        if "base" in top and bases_left == 0:
            raise InputError("the bases lead in a circle")
        if "base" in top:
            base = _load(top["base"], path.parent, bases_left - 1)
        parts = _merged(base.parts, parts)
    except InputError as error:
        raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None
    sources = {key: text for key, text in {**base.sources, **_comments(text)}.items() if text}
    title = top.get("title", path.stem)
    return _with_its_nodes(str(path), MachineFile(name, title, parts, top.get("base"), {}, sources))


def _with_its_nodes(where: str, machine: MachineFile) -> MachineFile:
    kind = str(machine.part("node").get("kind")).lower()
    if (part := {"knl": "knl", "gpu": "gpu_node"}.get(kind)) and not machine.has(part):
        raise InputError(f"{where}: node.kind is '{kind}', so it needs a table [{part}]")
    return machine


def _parse(path: Path, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys above the first table, and the tables."""
    try:
        stored = _with_plain_keys(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. A line reads like: latency = "20ns"'
        ) from None
    if not stored:
        raise InputError(f'{path} is empty; start it with a line such as: base = "cori"')
    top = {key: stored.pop(key) for key in _TOP_KEYS if key in stored}
    if top.get("format", FORMAT) != FORMAT:
        raise InputError(f"{path} has format {top['format']!r}, but this Orrery reads {FORMAT}")
    for key in ("title", "base"):
        if not isinstance(top.get(key, ""), str):
            raise InputError(f"{path}: {key} is {top[key]!r}, but must be text in quotes")
    return top, stored


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _with_plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in table.items():
        if _plain(key) in plain:
            raise ValueError(f"it has {_plain(key)} in two spellings")
        plain[_plain(key)] = _with_plain_keys(value) if isinstance(value, dict) else value
    return plain


def _checked(where: str, parts: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the parts, in which a whole number such as 2.0 or 1e3 has become plain digits."""

    def homes(name: str) -> list[str]:
        return [f"{part}.{name}" for part in PARTS if name in declared(part)]

    checked = {}
    for part, values in parts.items():
        if not isinstance(values, dict):
            hint = f"did you mean {' or '.join(homes(part))}?" if homes(part) else ""
            hint = hint or (f"write it as the table [{part}]" if part in PARTS else "")
            raise InputError(
                f"{where}: '{part}' is no key here; {hint or nearest(part, _TOP_KEYS)}"
            )
        if part not in PARTS:
            raise InputError(f"{where}: there is no part '{part}'; {nearest(part, PARTS)}")
        checked[part] = dict(values)
        for name, value in values.items():
            if name not in declared(part):
                hint = nearest(name, declared(part))
                hint += f" There is also {' and '.join(homes(name))}." * bool(homes(name))
                hint = "put it above the first table" if name in _TOP_KEYS else hint
                raise InputError(f"{where}: {part} has no key '{name}'; {hint}")
            text = json.dumps(value, default=str) if isinstance(value, list | dict) else None
            read = params.value_of(
                declared(part)[name], text or native.text_of(value), f"{where}: {part}.{name}"
            )
            if type(read) is int:
                checked[part][name] = str(read) if isinstance(value, str) else read
    return checked


def _merged(base: Parts, own: Parts) -> dict[str, dict[str, Any]]:
    """A preset of GPU nodes replaces all that the base says of those."""
    parts = {part: dict(values) for part, values in base.items()}
    if preset := str(own.get("gpu_node", {}).get("preset", "")):
        if preset.lower() not in preset_names():
            raise InputError(f"gpu_node.preset is '{preset}'; {nearest(preset, preset_names())}")
        theirs = load(preset).parts
        if "gpu_node" not in theirs:
            raise InputError(f"gpu_node.preset is '{preset}', which has no GPU nodes")
        for part in ("gpu_node", *GPU_DEVICES):
            parts[part] = dict(theirs.get(part, {}))
        parts["nccl"] = {**parts.get("nccl", {}), **theirs.get("nccl", {})}
    for part, values in own.items():
        parts.setdefault(part, {}).update(values)
    parts.get("gpu_node", {}).pop("preset", None)
    return parts


def _comments(text: str) -> dict[str, str]:
    """The comment at the end of each figure's line, or an empty one."""
    comments, part = {}, ""
    for line in text.splitlines():
        if table := re.match(r"\s*\[(\w+)\]", line):
            part = _plain(table[1])
        elif figure := re.match(r'\s*([\w-]+)\s*=(?:[^#"]|"[^"]*")*(?:#(.*))?', line):
            comments[f"{part}.{_plain(figure[1])}"] = (figure[2] or "").strip()
    return comments


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
