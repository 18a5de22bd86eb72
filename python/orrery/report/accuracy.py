# SPDX-License-Identifier: BSD-3-Clause
"""What a report says about how far its machine was validated.

The figures are those of accuracy.json, which ``orrery.validation_summary`` writes.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from orrery.machine_file import preset_names
from orrery.runs import Run, read_versioned
from orrery.textfiles import counted

FORMAT = 1
FILE = Path(__file__).with_name("accuracy.json")


def of_run(run: Run) -> list[str]:
    machine = run.results.get("machine", {})
    signs = {*run.results.get("elements", ()), *run.facts, *run.metrics}
    network = machine.get("network", {})
    has_network = "node" in signs and bool(signs & {"group", "network", "partition", "router"})
    if has_network:
        signs.add(network.get("network_model"))
    if "sustained_share" in signs:
        signs.add(f"synthetic-{network.get('topology')}")
    given = run.parameters.get("machine")
    is_own_file = bool(given) and given not in preset_names()
    lines = statements(signs, "" if is_own_file else machine.get("name", ""))
    # What holds for a part on every machine says nothing about a whole machine.
    if not lines or (has_network and lines == statements(signs)):
        where = f" on this machine, {machine['title']}" if machine.get("title") else ""
        lines.insert(0, f"Orrery's validation has no measurement of such a run{where}.")
    elif run.parameters.get("set"):
        lines.append("This run changes the machine with --set, so its error may be larger.")
    return lines


def statements(signs: Collection[str], preset: str = "") -> list[str]:
    """A sentence for each comparison that bears on a run with these elements, facts or metrics."""
    return [
        _statement(entry)
        for entry in read_versioned(FILE, FORMAT)["comparisons"]
        if entry["preset"] in ("", preset) and any(sign in signs for sign in entry["signs"])
    ]


def _statement(entry: dict[str, Any]) -> str:
    predicted, calibrated = entry["predicted"], entry["calibrated"]
    reference = (
        "measurements"
        if entry["evidence"] == "measurement"
        else "other simulations, not real hardware"
    )
    text = f"{entry['subject']}, against {reference}: "
    if predicted:
        text += (
            f"the median error of {counted(predicted, 'predicted figure')} is "
            f"{entry['median_error']:.1%}, and the largest is {entry['largest_error']:+.1%}."
        )
        text += " Some are averages over many runs." * entry["has_averages"]
    else:
        text += "nothing was predicted."
    return text + f" Calibration used {counted(calibrated, 'other figure')}." * bool(calibrated)
