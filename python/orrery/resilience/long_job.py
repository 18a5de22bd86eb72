# SPDX-License-Identifier: BSD-3-Clause
"""Adds the trials of one long job to a system, and times its checkpoints on a machine."""

from typing import Any

from orrery import params
from orrery.batch import Failures
from orrery.batch.failure_log import FailureLog
from orrery.batch.outages import Outage
from orrery.machine import Machine, MpiJob
from orrery.machine_file import MachineFile
from orrery.summary import Summary
from orrery.system import System
from orrery.textfiles import counted, readable
from orrery.units import readable_time
from orrery.workload import Communicator, skeleton

_COMPUTE_S = 2
#: These metrics add up to the mean run time.
PARTS = {
    "work_s": "work",
    "checkpoints_s": "checkpoints",
    "lost_work_s": "lost work",
    "restarts_s": "restarts",
    "waiting_s": "waiting for nodes",
}


def storage_times(
    system: System, machine: MachineFile, nodes: int, size: str
) -> tuple[float, float]:
    """Returns how long the nodes take to write a checkpoint of ``size`` each, and to read it."""
    params.value_of(params.param("checkpoint_size", "B", None, "", "1B 1PB"), size)

    def checkpoint(world: Communicator) -> None:
        world.checkpoint(size)
        world.compute(_COMPUTE_S)

    def run(*outages: Outage) -> tuple[float, int]:
        """Returns the run time, and the job's first node."""
        aside = System(system.options)
        aside.machine, aside.refuses = machine, False
        job = MpiJob(skeleton(checkpoint, nodes), placement="linear")
        failures = Failures(outages=outages)
        built = Machine(aside, [job], network={"network_model": "flow"}, failures=failures)
        for part in ("node", "network", "storage", "mpi"):
            system.note_part(part, aside.built_part(part))
        for warning in aside.warnings:
            system.warn(warning)
        return aside.run_aside().metrics["runtime_s"], built.nodes[0][0]

    whole_s, node = run()
    # A node fails halfway through the compute, which the job does again after its reading.
    failure_s = whole_s - _COMPUTE_S / 2
    failed_s, _ = run(Outage("node", node, failure_s, 0))
    return whole_s - _COMPUTE_S, failed_s - failure_s - _COMPUTE_S


def add_long_job(
    system: System, log: FailureLog | None = None, log_nodes: int | None = None, **given: Any
) -> None:
    """``given`` are parameters of ``orrery.resilience``. With a ``log``, nodes fail as in that."""
    nodes = params.read("resilience", {"nodes": given.get("nodes")})["nodes"]
    if log:
        covered, names = log.covered(log_nodes, nodes), log.names
        given |= {
            "log": [[names[node], start, end - start] for node, start, end in log.failures],
            "log_span": f"{log.span_s!r}s",
            "log_nodes": covered,
        }
    component = system.add("resilience", "resilience", given)
    component.unlisted = ("log",)
    system.headline.append(f"A job on {counted(nodes, 'node')}, as the mean of {{trials}} trial(s)")
    source = [log.sentence(covered)] if log else []
    system.summarize(summarize, lambda: {"source": source})


def summarize(summary: Summary, source: list[str]) -> None:
    found = summary.measured
    runtime = found["runtime_s"]
    time = {name: readable_time(value) for name, value in found.items()}
    shares = (f"{found[part] / runtime:.1%} {name}" for part, name in PARTS.items() if found[part])
    spares = "a spare always at hand"
    if "spares" in found:
        spares = counted(int(found["spares"]), "spare")
    rate = f", or one in {readable_time(runtime / found['failures'])}" if found["failures"] else ""
    lines = {
        "Run time": f"{time['runtime_s']} ± {found['runtime_s_margin'] / runtime:.2%}, for "
        f"{time['work_s']} of work",
        "Failures": f"{readable(found['failures'])}{rate}, with {spares}",
        "Efficiency": f"{found['efficiency']:.1%}, at an interval of {time['interval_s']}",
        "The time goes to": ", ".join(shares),
        "Best interval": f"{time['best_interval_s']}; Daly's rule gives {time['daly_interval_s']}, "
        f"for an MTBF of {time['job_mtbf_s']}",
    }
    if "best_spares" in found:
        lines["Best spares"] = (
            f"{found['best_spares']:,.0f}, for a goodput of {found['best_goodput']:.1%}, which is "
            "the work's share of the time of all nodes and spares"
        )
    summary.notes += [*(f"  {title:<17} {text}" for title, text in lines.items()), *source]
