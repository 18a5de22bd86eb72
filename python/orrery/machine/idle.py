# SPDX-License-Identifier: BSD-3-Clause
"""Refuses the arguments of a machine that none of its jobs would use."""

from collections.abc import Mapping, Sequence
from typing import Any

from orrery import dragonfly
from orrery.machine.job import Job
from orrery.machine.mpi import MpiJob
from orrery.options import no_effect
from orrery.system import System

#: Parameters of ``orrery.mpi_nodes`` that only a checkpoint reads.
_OF_CHECKPOINTS = ("write_size", "writes_in_flight", "checkpoint_class")
#: The topology and the faults decide which nodes there are, even if no packet is sent.
_OF_PACKETS = ("routing", "hardware")

Params = Mapping[str, Any]


def refuse_idle_arguments(
    system: System,
    jobs: Sequence[Job],
    *,
    placement: str | None,
    node_model: str | None,
    network: Params,
    knl: Params,
    gpu: object,
    storage: Params,
    mpi: Params,
) -> None:
    outlines = [job.outline() for job in jobs]
    has_writer = any(outline.checkpoints for outline in outlines)
    if all(job.placement is not None for job in jobs):
        system.refuse("a job that has no placement of its own", placement=placement)
    if not any("kernel" in kernel for outline in outlines for kernel in outline.kernels):
        system.refuse("a job that runs a KNL kernel", node_model=node_model, **knl)
    if gpu is not None and not any(job.node_kind == "gpu" for job in jobs):
        raise no_effect("gpu", "a job on GPU nodes")
    if not has_writer:
        needs = "a job that writes checkpoints"
        of_storage = dict(storage)
        if hasattr(system.options, "storage_bandwidth"):
            of_storage["storage_bandwidth"] = of_storage.pop("bandwidth", None)
        system.refuse(needs, **of_storage)
        system.refuse(needs, **{name: mpi.get(name) for name in _OF_CHECKPOINTS})
    if not any(isinstance(job, MpiJob) for job in jobs):
        system.refuse("an MPI job", **mpi)
    if not has_writer and not any(job.uses_network() for job in jobs):
        names = " ".join(dragonfly.options.SECTIONS[section] for section in _OF_PACKETS).split()
        system.refuse("a job on 2 or more nodes", **{name: network.get(name) for name in names})
