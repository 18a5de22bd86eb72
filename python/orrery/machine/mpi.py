# SPDX-License-Identifier: BSD-3-Clause
"""An MPI job on a machine, with the processors that run its kernels."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orrery import native
from orrery.errors import InputError
from orrery.knl_memory.presets import PARTS
from orrery.machine.job import Allocation, Job
from orrery.machine.layout import KINDS
from orrery.options import no_effect
from orrery.system import Component
from orrery.workload.effects import refuse_unused
from orrery.workload.jobs import Hosted, listed
from orrery.workload.trace import Trace


@dataclass
class MpiJob(Job):
    """A skeleton or a stored trace. On GPU nodes, each rank has a GPU."""

    trace: Trace
    ranks_per_node: int = 1
    #: Of ``orrery.mpi_nodes``, where they differ from the machine's.
    mpi: Mapping[str, Any] = field(default_factory=dict)
    #: The same for ``orrery.knl_node``: a job may have its nodes booted in another mode.
    knl: Mapping[str, Any] = field(default_factory=dict)
    #: Of ``orrery.io_client``.
    io: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.name = self.name or self.trace.name
        if self.ranks_per_node < 1:
            raise InputError(
                f"ranks_per_node of {self.name} is {self.ranks_per_node}, but must be 1 or more"
            )
        for kernel in self.trace.kernels:
            if (kind := "knl" if "kernel" in kernel else "gpu") != self.node_kind:
                raise InputError(
                    f"{self.name} runs a kernel for {KINDS[kind]} nodes, but its node_kind is "
                    f"'{self.node_kind}'; set it to '{kind}'"
                )
        if self.knl and not (self.node_kind == "knl" and self.trace.kernels):
            raise no_effect(f"knl of {self.name}", "a program that runs a KNL kernel")
        if self.io and not self.trace.checkpoints:
            raise no_effect(f"io of {self.name}", "a program that writes checkpoints")

    def node_count(self) -> int:
        return -(-self.trace.ranks // self.ranks_per_node)

    def uses_network(self) -> bool:
        return self.node_count() > 1

    def outline(self) -> Trace:
        return self.trace

    def nodes_of_ranks(self, nodes: Sequence[int]) -> Sequence[int]:
        return [nodes[rank // self.ranks_per_node] for rank in range(self.trace.ranks)]

    def attach(self, allocation: Allocation) -> list[Hosted]:
        nodes = self.nodes_of_ranks(allocation.nodes)
        params = {
            **allocation.mpi,
            "traffic_class": self.traffic_class,
            "time_alone": allocation.alone_s and f"{allocation.alone_s!r}s",
            **self.mpi,
        }
        refuse_unused(allocation.system, [self.trace], [nodes], self.mpi)
        hosted = allocation.roster.add_ranks(allocation.index, nodes, **params)
        components = [component for _, component in hosted]
        if self.node_kind == "gpu":
            self._add_gpus(allocation, components)
        elif self.trace.kernels:
            self._add_knl(allocation, components)
        if self.trace.checkpoints:
            client = {"label": allocation.name, "processors": self.node_count()}
            client["instances"] = self.trace.checkpoint_count()
            needed = allocation.storage.serve(components, **{**client, **self.io})
            shared = components[0].shared[0]
            allocation.system.shared_params[shared].update(native.as_text(needed))
        return hosted

    def _add_knl(self, allocation: Allocation, components: Sequence[Component]) -> None:
        given = {**allocation.knl, **self.knl}
        if (part := str(given.pop("part", "7250"))) not in PARTS:
            raise InputError(f"there is no part '{part}'; choose from {', '.join(PARTS)}")
        params = native.as_text({**PARTS[part], **given, "kernels": self._kernels()})
        if allocation.node_model == "fast":
            params["times"] = self._time_kernels(allocation, params)
        for warning in _spreads(tuple({**params, "seed": str(allocation.system.seed)}.items())):
            allocation.system.warn(warning)
        shared = allocation.system.share(f"job{allocation.index}.knl", params)
        for ranks in components:
            _add_processors(allocation, ranks, "machine_knl", {}, shared)

    def _time_kernels(self, allocation: Allocation, params: Mapping[str, str]) -> str:
        """Run the detailed model on a few of the job's nodes, and record what it gives."""
        system = allocation.system
        request = {**params, "seed": str(system.seed), "nodes": listed(allocation.nodes)}
        try:
            curves = _curves(tuple(request.items()))
        except InputError as error:
            raise InputError(f"{allocation.name}: {error}") from None
        system.facts["machine"]["kernel_times"] += [
            {"job": allocation.name, "kernel": kernel, **point}
            for kernel, curve in zip(self.trace.kernels, curves, strict=True)
            for point in curve
        ]
        point_text = (
            "{unsorted_share},{time_s},{memory_share},{margin_share},{converged}".format_map
        )
        return ";".join(" ".join(map(point_text, curve)) for curve in curves)

    def _add_gpus(self, allocation: Allocation, components: Sequence[Component]) -> None:
        system, hardware = allocation.system, allocation.gpu
        if self.ranks_per_node > hardware.wiring.gpus:
            raise InputError(
                f"{allocation.name} does not fit: it has {self.ranks_per_node} ranks on a node, "
                f"but a node has {hardware.wiring.gpus} GPUs"
            )
        if not self.trace.kernels:
            return
        gpu = hardware.params_of("gpu")
        flop_rate = gpu.get("flop_rate", native.declared_params("gpu")["flop_rate"]["default"])
        for ranks in components:
            own = ranks.params["ranks"]
            params = {"ranks": own, "kernels": self._kernels(), "flop_rate": flop_rate}
            driver = _add_processors(allocation, ranks, "machine_gpus", params, None)
            for rank in own.split(","):
                address = {"address": int(rank) % self.ranks_per_node}
                added = system.add(
                    f"{ranks.name}.gpu{rank}", "gpu", gpu | address, place=ranks.place
                )
                system.link((driver, f"gpu{rank}"), (added, "driver"), system.timebase)

    def _kernels(self) -> str:
        return "\n".join(
            "\t".join(f"{name}={value}" for name, value in kernel.items())
            for kernel in self.trace.kernels
        )


def _add_processors(
    allocation: Allocation,
    ranks: Component,
    element: str,
    params: Mapping[str, object],
    shared: str | None,
) -> Component:
    system = allocation.system
    added = system.add(
        f"{ranks.name}.processors", element, params, shared=shared, place=ranks.place
    )
    system.link((ranks, "processors"), (added, "ranks"), system.timebase)
    return added


@functools.cache
def _curves(request: tuple[tuple[str, str], ...]) -> list[list[dict[str, float]]]:
    curves: list[list[dict[str, float]]] = native.call("machine.time_kernels", dict(request))
    return curves


@functools.cache
def _spreads(request: tuple[tuple[str, str], ...]) -> list[str]:
    return list(native.call("machine.kernel_spreads", dict(request)))
