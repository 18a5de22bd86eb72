# SPDX-License-Identifier: BSD-3-Clause
"""What a machine's run shows, in figures and in a few sentences."""

from orrery.batch.results import JOBS_WITH_METRICS, TIME_PARTS, job_rows
from orrery.runs import Run, records
from orrery.textfiles import readable

#: A job that takes this much longer than alone counts as slowed, and so does a part of its time.
_NOTABLE_SLOWDOWN = 1.02
_NOTABLE_SHARE = 0.1


def time_split(run: Run) -> dict[str, dict[str, float]]:
    """For each job by name, the seconds of a mean rank in each of ``TIME_PARTS``."""
    return {job["name"]: {part: job[f"{part}_s"] for part in TIME_PARTS} for job in job_rows(run)}


def slowdowns(run: Run) -> dict[str, float]:
    """For each job that also ran alone, its run time over what it was then."""
    return {job["name"]: job["slowdown"] for job in job_rows(run) if job.get("slowdown")}


def findings(run: Run) -> list[str]:
    lines = [_slowdown(run, name, slowdown) for name, slowdown in slowdowns(run).items()]
    lines += [
        f"{job['name']} was killed at its time limit." for job in job_rows(run) if job["killed"]
    ]
    for name, parts in list(time_split(run).items())[:JOBS_WITH_METRICS]:
        if total := sum(parts.values()):
            shares = (
                f"{parts[part] / total:.0%} {TIME_PARTS[part]}"
                for part in sorted(parts, key=parts.__getitem__, reverse=True)
                if parts[part] >= _NOTABLE_SHARE * total
            )
            lines.append(f"The time of {name} is {', '.join(shares)}.")
    if "io_storage_use" in run.metrics:
        limit = run.facts["io_scheduler"]["bandwidth_gb_s"]
        lines.append(
            f"Checkpoints used {run.metrics['io_storage_use']:.0%} of the file system's "
            f"{readable(limit)} GB/s."
        )
    return lines


def _slowdown(run: Run, name: str, slowdown: float) -> str:
    if slowdown < _NOTABLE_SLOWDOWN:
        return f"The other jobs did not slow {name}: it took {slowdown:.2f} times as long as alone."
    rows = records(run.tables.get("interference", {}))
    others = {row["aggressor"]: row["delay_s"] for row in rows if row["victim"] == name}
    if not others and name in run.tables.get("causes", {}).get("job", ()):
        return f"No job was in the way of {name}, but it took {slowdown - 1:.0%} longer than alone."
    line = f"The other jobs made {name} {slowdown - 1:.0%} slower than alone."
    if others:
        worst = max(others, key=others.__getitem__)
        line += f" Of that, {others[worst] / sum(others.values()):.0%} is due to {worst}."
    return line
