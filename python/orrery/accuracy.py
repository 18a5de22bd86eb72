# SPDX-License-Identifier: BSD-3-Clause
"""Says how far a run's machine was validated, in a line for the terminal and in full for a report.

The figures are those of accuracy.json, which ``orrery.validation_summary`` writes. A run is given
as the members of its results.json that are known before it starts.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from orrery import machine_file
from orrery.runs import read_versioned
from orrery.textfiles import counted

FORMAT = 1
FILE = Path(__file__).with_name("accuracy.json")

_REFERENCES = {"measurement": "measurements", "peer": "other simulations"}
_NETWORK_ELEMENTS = ("group", "network", "partition", "router")
#: A run chooses these keys of its machine for itself, without making it another machine.
_CHOICES_OF_A_RUN = ("network_model", "shape", "title", "placement", "policy")
_MOST_CHANGES_NAMED = 3
_ONLY_PARTS = "only parts of this machine have been compared with real ones"

_Entry = dict[str, Any]


class _Evidence(NamedTuple):
    entries: list[_Entry]
    #: This is false if the entries are at most about single parts of the run's machine.
    covers_machine: bool
    #: The run has other values than its preset for these keys.
    changes: list[str]


def error_text(error: float) -> str:
    """Returns a percentage, or a factor from 2 on, since -95% looks milder than +200%."""
    ratio = 1 + error
    if 0.5 < ratio < 2 or ratio <= 0:
        return f"{error:+.1%}"
    factor = max(ratio, 1 / ratio)
    return f"{factor:.{int(factor < 9.95)}f} times too {'high' if ratio > 1 else 'low'}"


def line(results: Mapping[str, Any]) -> str:
    """Returns the medians in one sentence. It is empty if there are none, and no machine."""
    entries, covers_machine, changes = _evidence(results)
    clauses = []
    if entries and not covers_machine:
        clauses.append(_ONLY_PARTS)
    elif not entries and results.get("machine", {}).get("title"):
        clauses.append("such a run on this machine has not been compared with a real one")
    for evidence, reference in _REFERENCES.items():
        medians = [
            f"{entry['median_error']:.1%} for {entry['subject']}"
            for entry in entries
            if entry["evidence"] == evidence and entry["predicted"]
        ]
        if medians:
            clauses.append(f"the median error against {reference} is {', and '.join(medians)}")
    if changes:
        clauses.append(f"this run changes {_listed(changes)}, so its error may be larger")
    return "; ".join(clauses) + "." * bool(clauses)


def of_run(results: Mapping[str, Any]) -> list[str]:
    """Returns the sentences for a report."""
    entries, covers_machine, changes = _evidence(results)
    lines = list(map(_statement, entries))
    if entries and not covers_machine:
        lines.insert(0, f"{_ONLY_PARTS.capitalize()}.")
    elif not entries:
        title = results.get("machine", {}).get("title")
        where = f" on this machine, {title}" if title else ""
        lines.insert(0, f"Orrery's validation has no measurement of such a run{where}.")
    if changes:
        lines.append(f"This run changes {_listed(changes)}, so its error may be larger.")
    return lines


def statements(signs: Collection[str]) -> list[str]:
    """Returns a sentence for each comparison that bears on any machine with one of these signs."""
    return list(map(_statement, _entries(signs, "")))


def _entries(signs: Collection[str], preset: str) -> list[_Entry]:
    return [
        entry
        for entry in read_versioned(FILE, FORMAT)["comparisons"]
        if entry["preset"] in ("", preset) and any(sign in signs for sign in entry["signs"])
    ]


def _evidence(results: Mapping[str, Any]) -> _Evidence:
    machine, elements = results.get("machine", {}), results.get("elements", {})
    network = machine.get("network", {})
    routers = [elements[name]["parameters"] for name in _NETWORK_ELEMENTS if name in elements]
    has_network = "node" in elements and bool(routers)
    signs = {*elements, *results.get("facts", ())}
    if has_network:
        signs.add(network.get("network_model"))
    elif any(params.get("traffic", "none") != "none" for params in routers):
        signs.add(f"synthetic-{network.get('topology', 'dragonfly')}")
    # A user's own file may have the name of a preset.
    parameters, presets = results.get("parameters", {}), machine_file.preset_names()
    is_own_file = bool(parameters.get("machine")) and parameters["machine"] not in presets
    preset = "" if is_own_file else machine.get("name", "")
    # These two options replace the machine's GPU node.
    if parameters.get("node") or parameters.get("gpu_topology"):
        preset = parameters.get("node") if parameters.get("node") in presets else ""
    entries = _entries(signs, preset)
    own = [entry for entry in entries if entry["preset"]]
    covers_machine = any(entry["spans_nodes"] for entry in own) if has_network else bool(entries)
    changes = _changes(results, machine_file.load(preset)) if own else []
    return _Evidence(entries, covers_machine, changes)


def _changes(results: Mapping[str, Any], preset: machine_file.MachineFile) -> list[str]:
    """A key that the preset leaves open counts only if the user has set it."""
    usual, built = preset.resolved(), results["machine"]
    if usual["network"]["topology"] != "dragonfly" and "routing" not in preset.part("network"):
        del usual["network"]["routing"]  # The declared default is that of a Dragonfly.
    changed = [
        f"{part}.{name}"
        for part in preset.present_parts()
        for name, value in usual[part].items()
        if built.get(part, {}).get(name, value) != value
    ]
    typed = (text.partition("=")[0] for text in results.get("parameters", {}).get("set") or ())
    keys = dict.fromkeys([*changed, *typed])
    return [key for key in keys if key.partition(".")[2] not in _CHOICES_OF_A_RUN]


def _listed(keys: list[str]) -> str:
    more = len(keys) - _MOST_CHANGES_NAMED
    return ", ".join(keys[:_MOST_CHANGES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _statement(entry: _Entry) -> str:
    subject, predicted, calibrated = entry["subject"], entry["predicted"], entry["calibrated"]
    text: str = f"{subject[0].upper()}{subject[1:]}, against {_REFERENCES[entry['evidence']]}"
    text += " and not real hardware" * (entry["evidence"] == "peer")
    text += f" on up to {counted(entry['most_nodes'], 'node')}: " if entry["most_nodes"] else ": "
    if predicted:
        text += (
            f"the median error of {counted(predicted, 'predicted figure')} is "
            f"{entry['median_error']:.1%}, and the worst is {error_text(entry['worst_error'])}."
        )
        text += " Some are averages over many runs." * entry["has_averages"]
    else:
        text += "nothing was predicted."
    return text + f" Calibration used {counted(calibrated, 'other figure')}." * bool(calibrated)
