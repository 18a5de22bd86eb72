# SPDX-License-Identifier: BSD-3-Clause
"""Try the cure of each of a run's findings, and its sensitivity to the network.

The run's system runs again once for each cure, and for each change of latency or bandwidth. The
gain that the critical path foresaw is printed beside the gain found.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orrery import stored_graph
from orrery.config import Parser
from orrery.errors import InputError
from orrery.findings.cures import jobs_of
from orrery.findings.experiments import (
    CURES,
    SENSITIVITY,
    Experiment,
    Outcome,
    cure_of,
    run_all,
    runtimes_of,
)
from orrery.processes import usable_cores
from orrery.runs import Run
from orrery.textfiles import require_writable, write_whole
from orrery.units import readable_time

FORMAT = 1
#: A cure confirms its finding if the gain foreseen is within this share of the gain found.
_AGREEMENT = 0.2
_MOST_COLUMNS = 6
_LINKS = {"host": "the NICs", "nvlink": "NVLink", "pcie": "PCIe"}

Row = dict[str, Any]
Outcomes = dict[Experiment, Outcome]


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery explain", description=__doc__)
    parser.add_argument("run", metavar="RUN", help="The findings of this run directory are tried.")
    parser.add_argument(
        "--jobs",
        type=int,
        default=usable_cores(),
        metavar="N",
        help="This many simulations run at a time. Default: one for each core.",
    )
    parser.add_argument(
        "--findings",
        type=int,
        default=8,
        metavar="N",
        help="The first N findings are tried. Default: 8.",
    )
    parser.add_argument(
        "--no-sensitivity",
        action="store_true",
        help="Only the cures are tried, which takes fewer runs.",
    )
    parser.add_argument(
        "--json",
        type=Path,
        metavar="FILE",
        help="The gains and run times are also stored in this JSON file.",
    )
    options = parser.parse(arguments)
    for name in ("jobs", "findings"):
        if (count := getattr(options, name)) < 1:
            parser.error(f"--{name} is {count}, but must be 1 or more")
    if options.json and not options.json.absolute().parent.is_dir():
        parser.error(f"--json is {options.json}, but there is no folder {options.json.parent}")
    if options.json:
        require_writable(options.json)
    run = Run(options.run)
    if "findings" not in run.results:
        raise InputError(
            f"an earlier release made {run.folder}, so it has no findings; make the run again"
        )
    if "causes" not in run.tables:
        raise InputError(
            f"{run.folder} has no programs, or none that ran to its end, so there is nothing "
            "to explain"
        )

    findings = run.findings[: options.findings]
    changes = {} if options.no_sensitivity else SENSITIVITY
    experiments = [
        *map(cure_of, findings),
        *(_of_one_kind(one) for one in findings if _names_links(one)),
        *((*change, None) for change in changes.values()),
    ]
    outcomes = run_all(run, experiments, options.jobs)
    tried = [_tried(run, finding, outcomes) for finding in findings]
    sensitivity = [
        {"change": name, "runtimes_s": outcomes[*change, None].runtimes_s}
        for name, change in changes.items()
    ]
    print(*_cure_lines(run, tried), *_sensitivity_lines(run, sensitivity), sep="\n")
    for failure in dict.fromkeys(one.failure for one in outcomes.values() if one.failure):
        print(f"A changed system did not run: {failure}")
    if options.json:
        stored = {
            "format": FORMAT,
            "runtimes_s": runtimes_of(run),
            "findings": tried,
            "sensitivity": sensitivity,
        }
        write_whole(options.json, json.dumps(stored, indent=1, ensure_ascii=False) + "\n")


def _names_links(finding: Row) -> bool:
    return finding["kind"] == "bandwidth" and "link" in finding


def _of_one_kind(finding: Row) -> Experiment:
    return "bandwidth", 2, finding["link"]


def _tried(run: Run, finding: Row, outcomes: Outcomes) -> Row:
    def found(experiment: Experiment) -> float | None:
        after = outcomes[experiment].runtimes_s.get(finding["job"])
        return None if after is None else runtimes_of(run)[finding["job"]] - after

    row = {**finding, "cure": CURES[finding["kind"]], "found_s": found(cure_of(finding))}
    if _names_links(finding):
        row["found_on_link_s"] = found(_of_one_kind(finding))
    return row


def _verdict(foreseen: float, found: float | None) -> str:
    if found is None:
        return "no result"
    if abs(foreseen - found) <= _AGREEMENT * found:
        return "confirmed"
    return "more than foreseen" if found > foreseen else "less than foreseen"


def _cure_lines(run: Run, tried: Sequence[Row]) -> list[str]:
    runtimes = runtimes_of(run)
    if not tried:
        return [
            "The run has no findings: among the cures that Orrery knows, nothing would gain 1%."
        ]
    measured = {job["name"] for job in jobs_of(stored_graph.load(run)[0]) if "alone" in job}
    rows = []
    for number, row in enumerate(tried, start=1):
        runtime = runtimes[row["job"]]
        foreseen, found = (_gain(row[name], runtime) for name in ("gain_s", "found_s"))
        verdict = _verdict(row["gain_s"], row["found_s"])
        if row["kind"] == "interference" and row["job"] in measured:
            verdict = "measured in the run"
        job = f", for {row['job']}" * (len(runtimes) > 1)
        rows.append((f"{number}.", row["cure"] + job, foreseen, found, verdict))
        if "found_on_link_s" in row:
            links = _LINKS.get(row["link"], f"the {row['link']} links")
            rows.append(("", f"  of {links} only", "", _gain(row["found_on_link_s"], runtime), ""))
    return [
        "Findings:",
        *(f"  {number}. {row['text']}" for number, row in enumerate(tried, start=1)),
        "",
        *_columns([("", "Cure", "Gain foreseen", "Gain found", ""), *rows], texts=(0, 1, 4)),
        *[f"  The run has {len(run.findings)} findings; --findings tries more of them."]
        * (len(tried) < len(run.findings)),
    ]


def _sensitivity_lines(run: Run, sensitivity: Sequence[Row]) -> list[str]:
    if not sensitivity:
        return []
    jobs = list(dict.fromkeys(run.tables["causes"]["job"]))
    runtimes = {job: runtimes_of(run)[job] for job in jobs[:_MOST_COLUMNS]}
    more = [f"  With --json, the other {len(jobs) - len(runtimes)} jobs are there too."]

    def cell(seconds: float | None, usual: float) -> str:
        if seconds is None:
            return "no result"
        return (
            f"{readable_time(seconds)} ({seconds / usual - 1:+z.1%})"
            if usual
            else readable_time(seconds)
        )

    rows = [
        ("Run time with", *runtimes),
        ("the network as it is", *map(readable_time, runtimes.values())),
        *(
            (
                row["change"],
                *(cell(row["runtimes_s"].get(job), usual) for job, usual in runtimes.items()),
            )
            for row in sensitivity
        ),
    ]
    lines = ["", *_columns(rows, texts=(0,)), *more[: len(jobs) - len(runtimes)]]
    if noise := _noise(runtimes, sensitivity):
        lines.append(
            f"  A better network was slower, or a worse one faster, by up to {noise:.1%}. "
            "Messages then meet in another order, so differences of that size mean nothing."
        )
    return lines


def _noise(runtimes: dict[str, float], sensitivity: Sequence[Row]) -> float:
    """Return the largest change of a run time in the wrong direction, or 0 if it is below 1%."""
    changes = [0.0]
    for row in sensitivity:
        figure, factor = SENSITIVITY[row["change"]]
        sign = 1 if (factor > 1) == (figure == "bandwidth") else -1
        changes += [
            sign * (row["runtimes_s"].get(job, usual) / usual - 1)
            for job, usual in runtimes.items()
            if usual
        ]
    return max(changes) if max(changes) > 0.01 else 0


def _gain(seconds: float | None, runtime: float) -> str:
    return "" if seconds is None else f"{readable_time(seconds)} ({seconds / runtime:z.1%})"


def _columns(rows: Sequence[Sequence[str]], texts: Sequence[int]) -> list[str]:
    """The columns of ``texts`` stand to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            [
                "",
                *(
                    cell.ljust(width) if place in texts else cell.rjust(width)
                    for place, (cell, width) in enumerate(zip(row, widths, strict=True))
                ),
            ]
        ).rstrip()
        for row in rows
    ]
