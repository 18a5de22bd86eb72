# SPDX-License-Identifier: BSD-3-Clause
"""Runs skeletons for the tests of findings."""

import tempfile

import pytest

from orrery import Run, System, workload
from orrery.findings.experiments import cure_of, run_all, runtimes_of
from orrery.machine import Machine, MpiJob
from orrery.runs import records


def run_jobs(jobs, **machine):
    system = System()
    system.headline += Machine(system, jobs, **machine).headline()
    return Run(system.run(tempfile.mkdtemp(dir=".")))


def run_of(main, ranks=16, **machine):
    return run_jobs([MpiJob(workload.skeleton(main, ranks))], **machine)


def causes_of(run, column, job=None):
    rows = records(run.tables["causes"])
    return {row["cause"]: row[column] for row in rows if job in (None, row["job"])}


def slow_broadcast(world):
    with world.repeat(50):
        world.compute("2ms" if world.rank == 5 else "1ms")
        world.bcast(8, root=5)


def slow_ring(world):
    with world.repeat(50):
        world.compute("2ms" if world.rank == 5 else "1ms")
        request = world.irecv((world.rank - 1) % world.size)
        world.send((world.rank + 1) % world.size, "64KiB")
        world.wait(request)
        world.allreduce(8)


def assert_confirmed(run, finding):
    cure = cure_of(finding)
    cured = run_all(run, [cure], 1)[cure].runtimes_s[finding["job"]]
    assert finding["gain_s"] == pytest.approx(runtimes_of(run)[finding["job"]] - cured, rel=0.05)
