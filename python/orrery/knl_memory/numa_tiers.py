# SPDX-License-Identifier: BSD-3-Clause
"""Sorts a machine's NUMA nodes into main memory, a fast tier, and what is left out."""

from collections.abc import Iterable
from dataclasses import dataclass

from orrery.textfiles import counted

_FAST_KINDS = {"MCDRAM", "HBM"}
#: SPM is memory that the firmware has set aside for a specific purpose, and may be of any speed.
#: hwloc's remaining kinds, such as NVM, CXL-DRAM and GPUMemory, belong to neither tier.
_OPEN_KINDS = {"", "SPM"}
#: A node is faster than another if the firmware gives it this many times the bandwidth.
_FASTER = 1.5
#: Nodes count as unequal if one has less than this share of another's cores or memory.
_ALIKE = 0.75


@dataclass(frozen=True, eq=False)
class NumaNode:
    #: The operating system's number, if the file has it.
    number: int | None
    #: hwloc's subtype, which is often empty.
    kind: str
    #: A bit for each CPU that is near. A node without cores has its neighbour's, all, or none.
    cpus: int
    bytes: int
    #: The firmware states this bandwidth. It is 0 if the firmware states none.
    bandwidth: int


@dataclass(frozen=True)
class Tiers:
    #: One node for each cluster of cores.
    main: list[NumaNode]
    fast: list[NumaNode]
    #: Small nodes that serve the operating system's own cores.
    system: list[NumaNode]
    warnings: list[str]

    @property
    def main_is_fast(self) -> bool:
        return all(node.kind in _FAST_KINDS for node in self.main)


def size_of(nodes: Iterable[NumaNode]) -> int:
    return sum(node.bytes for node in nodes)


def size_text(size: int) -> str:
    return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"


def sort_into_tiers(nodes: list[NumaNode], is_knl: bool) -> Tiers:
    """``nodes`` is not empty, and each has some memory. A KNL has no third kind of memory."""
    plain = [node for node in nodes if node.kind in ("", "DRAM")]
    homes = _homes(plain or [node for node in nodes if node.kind in _FAST_KINDS] or nodes)
    system = [node for node in homes if all(4 * share <= 1 for share in _shares(node, homes))]
    main = [node for node in homes if node not in system]
    others = [node for node in nodes if node not in homes]
    warnings = []

    fast = [node for node in others if node.kind in _FAST_KINDS]
    unlabelled = [node for node in others if node.kind in _OPEN_KINDS]
    if is_knl:
        fast += unlabelled
    elif not fast and unlabelled:
        if all(node.bandwidth for node in main + unlabelled):
            usual = max(node.bandwidth for node in main)
            fast = [node for node in unlabelled if node.bandwidth >= _FASTER * usual]
        else:
            # Fast memory is scarce, and lies beside every cluster. Expanders need be neither.
            scarce = _ALIKE * size_of(main)
            small = [node for node in unlabelled if node.bytes * len(main) < scarce]
            fast = small if len(small) % len(main) == 0 and size_of(small) < scarce else []
        if fast and not all(node.bandwidth for node in main + fast):
            warnings.append(
                f"its {size_text(size_of(fast))} of unlabelled memory without cores of its own is "
                "taken as the fast tier, since it is smaller than the main memory"
            )
    unused = [node for node in others if node not in fast]
    for kind in sorted({node.kind for node in unused}):
        size = size_text(size_of(node for node in unused if node.kind == kind))
        warnings.append(f"its {size} of {kind or 'unlabelled'} memory is left out of both tiers")
    if system:
        warnings.append(
            f"the cores and the memory of its {counted(len(system), 'small NUMA node')} are taken "
            "as the operating system's, and are left out"
        )
    if any(min(_shares(node, main)) < _ALIKE for node in main):
        warnings.append("its NUMA nodes differ in cores or memory, but are modelled as equal")
    return Tiers(main, fast, system, warnings)


def _homes(nodes: list[NumaNode]) -> list[NumaNode]:
    """For each smallest set of CPUs, the node from which they allocate.

    Linux numbers the nodes that have cores before those that have none.
    """
    sets = {node.cpus for node in nodes} - {0} or {0}
    smallest = [own for own in sets if not any(other & own == other != own for other in sets)]
    return [
        min(
            (node for node in nodes if node.cpus == own),
            key=lambda node: (node.kind != "DRAM", node.number or 0, -node.bytes),
        )
        for own in sorted(smallest)
    ]


def _shares(node: NumaNode, among: list[NumaNode]) -> tuple[float, float]:
    """Its CPUs and its memory, each over the most that any of the nodes has."""
    cpus = [max(bin(other.cpus).count("1"), 1) for other in (node, *among)]
    return cpus[0] / max(cpus), node.bytes / max(other.bytes for other in among)
