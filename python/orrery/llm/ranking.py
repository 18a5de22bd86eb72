# SPDX-License-Identifier: BSD-3-Clause
"""Ranks the layouts of a model on a machine: all by an estimate, and the best by simulation."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from orrery.batch import NodeType
from orrery.gpu_node.devices import gpu_figure
from orrery.llm import memory, search
from orrery.llm.layout import RECOMPUTATIONS, Layout
from orrery.llm.operations import Block, Blocks, Collective, launches_of
from orrery.llm.program import of_replicas, reduction_of, update_of
from orrery.llm.timing import Timer, Times

#: The estimate takes a hop of a ring to last this long, and an NVLink to carry this much.
_HOP_S, _NVLINK_RATE = 4e-6, 20e9
#: Without NVLink it takes this rate, of PCIe.
_PCIE_RATE = 10e9
#: Kernels lose this share of the time for which a collective runs beside them.
_LOST_SHARE = 0.15


def fitting(base: Layout, fixed: Collection[str], node: NodeType) -> list[Layout]:
    """Returns each division of the GPUs, with the least recomputation that lets it fit."""
    found: dict[Layout, Layout] = {}
    for layout in search.candidates(base, fixed, node.gpus):
        is_wanted = "sequence_parallel" in fixed or (
            layout.sequence_parallel == search.divides_norms(layout)
        )
        if is_wanted and search.fits(layout, node.gpu_memory_bytes):
            key = replace(layout, recompute="none")
            pair = (found.get(key, layout), layout)
            found[key] = min(pair, key=lambda one: RECOMPUTATIONS.index(one.recompute))
    return list(found.values())


class Estimator:
    """Work within a node is simulated. The pipeline and the network are arithmetic."""

    def __init__(self, node: NodeType, nic_bandwidth: float, layouts: Sequence[Layout]) -> None:
        self._node, self._timer = node, Timer(node)
        wiring = node.devices.wiring
        self._link_rate = wiring.most_nvlinks * _NVLINK_RATE or _PCIE_RATE
        #: This is a GPU's share of its node's NICs.
        self._network_rate = nic_bandwidth * max(len(wiring.nic_gpus), 1) / node.gpus
        self._blocks: dict[Layout, Blocks] = {}
        for layout in layouts:
            self._blocks_of(layout)
        self._timer.measure(
            (layout, self._timer.without_network(layout, block))
            for layout, blocks in self._blocks.items()
            for block in blocks.all()
        )

    def _blocks_of(self, layout: Layout) -> Blocks:
        key = replace(layout, pipeline_parallel=1, interleave=1, sharding="none")
        if key not in self._blocks:
            self._blocks[key] = Blocks(layout)
        return self._blocks[key]

    def _collective(self, layout: Layout, call: Collective) -> float:
        members = layout.members(call.group, 0)
        near = sum(member < self._node.gpus for member in members)
        if call.name == "alltoall" and near < len(members):
            return _HOP_S + call.size * (1 - near / len(members)) / self._network_rate
        rate = self._link_rate if near == len(members) else near * self._network_rate
        hops = (len(members) - 1) * (2 if call.name == "allreduce" else 1)
        return hops * (_HOP_S + call.size / len(members) / rate)

    def _overlapped(self, kernels: float, collectives: float) -> float:
        return max(kernels + _LOST_SHARE * min(kernels, collectives), collectives)

    def _block(self, layout: Layout, block: Block) -> float:
        """A collective beside a kernel is taken to hide, as far as the block's kernels last."""
        local = self._timer.parts(layout, self._timer.without_network(layout, block))
        kernels = sum(part.seconds for part in local if isinstance(part, Times))
        far = [one for one in block if not self._timer.is_local(layout, one)]
        beside, alone = (
            sum(
                self._collective(layout, one.collective)
                for one in far
                if one.collective and bool(one.kernel) == has_kernel
            )
            for has_kernel in (True, False)
        )
        on_host = launches_of(block) * layout.framework_time
        return max(self._overlapped(kernels, beside) + alone, on_host)

    def _among_replicas(
        self, layout: Layout, names: Iterable[str], parameters: memory.Parameters
    ) -> float:
        calls = (call for name in names for call in of_replicas(layout, name, parameters))
        return sum(self._collective(layout, call) for call in calls)

    def step_s(self, layout: Layout) -> float:
        blocks, stages = self._blocks_of(layout), layout.pipeline_parallel
        gathers = ["allgather"] * {"none": 0, "full": 2}.get(layout.sharding, 1)
        names = [reduction_of(layout), *gathers]
        of_part = {}
        for part, forward in blocks.forward.items():
            own = self._block(layout, forward) + self._block(layout, blocks.backward[part])
            sharded = layout.sums_always * self._among_replicas(
                layout, names, memory.parameters_of(layout, part)
            )
            of_part[part] = self._overlapped(own, sharded) if layout.overlap else own + sharded
        between = (stages > 1) * 2 * self._block(layout, blocks.received)
        between += (stages > 1 and not layout.overlap) * 2 * blocks.sent_bytes / self._network_rate
        of_chunk = [
            between + sum(map(of_part.__getitem__, memory.parts_of(layout, chunk)))
            for chunk in range(len(layout.chunks))
        ]
        busiest = max(sum(of_chunk[stage::stages]) for stage in range(stages))
        bubble = (stages - 1) * sum(of_chunk) / len(of_chunk)
        once = 0.0
        if not layout.sums_always:
            once = self._among_replicas(layout, names, memory.stage_parameters(layout, 0))
            once = max(once - layout.overlap * busiest * min(stages, layout.micro_batches), 0)
        moved = sum(float(str(dict(one.kernel)["bytes"])) for one in update_of(layout, 0))
        update = moved / gpu_figure(self._node, "memory_bandwidth")
        return layout.micro_batches * busiest + bubble + once + update
