# SPDX-License-Identifier: BSD-3-Clause
"""Which node each rank runs on."""

import random
from collections.abc import Sequence

from orrery.errors import InputError
from orrery.tables import Column, Row, Table
from orrery.workload.trace import Trace

TABLE = Table(
    [Column("rank ranks process", "mpi id", required=False), Column("node nodes nid", "id")],
    orders=["node", "rank node"],
)


def nodes_needed(jobs: Sequence[Trace], placement: str, ranks_per_node: int) -> int:
    if ranks_per_node < 1:
        raise InputError(f"ranks_per_node is {ranks_per_node}, but must be 1 or more")
    if _file_of(placement):
        return 1 + max(node for node, _ in _read(placement, sum(job.ranks for job in jobs)))
    return sum(-(-job.ranks // ranks_per_node) for job in jobs)


def place(
    jobs: Sequence[Trace], nodes: Sequence[int], placement: str, ranks_per_node: int, seed: int
) -> list[list[int]]:
    """For each job, the node of each rank. ``placement`` is linear, random or file:PATH."""
    if _file_of(placement):
        return _from_file(jobs, set(nodes), placement)
    if (needed := nodes_needed(jobs, placement, ranks_per_node)) > len(nodes):
        raise InputError(
            f"{' and '.join(job.name for job in jobs)} cannot fit: that takes {needed} nodes, but "
            f"the network has {len(nodes)}; choose a larger shape, or more ranks_per_node"
        )
    free = list(nodes)
    if placement.lower() == "random":
        draw = random.Random(seed).random  # Its other methods may differ between Pythons.
        free.sort(key=lambda _node: draw())
    placed = []
    for job in jobs:
        placed.append([free[rank // ranks_per_node] for rank in range(job.ranks)])
        free = free[len(set(placed[-1])) :]
    return placed


def _file_of(placement: str) -> str:
    kind, _, path = placement.partition(":")
    if placement.lower() not in ("linear", "random") and not (kind.lower() == "file" and path):
        raise InputError(f"placement is '{placement}', but must be linear, random or file:PATH")
    return path


def _read(placement: str, ranks: int) -> list[tuple[int, Row]]:
    """Each rank's node. A row is a node, or a rank and its node. Ranks count on across jobs."""
    path = _file_of(placement)
    found: dict[int, tuple[int, Row]] = {}
    for position, record in enumerate(TABLE.read(path)):
        rank = record.count("rank") if "rank" in record.places else position
        if rank in found:
            raise record.row.error(f"rank {rank} is placed already, on line {found[rank][1].line}")
        found[rank] = (record.count("node"), record.row)
    if (missing := next((rank for rank in range(ranks) if rank not in found), None)) is not None:
        raise InputError(f"{path} does not place rank {missing}; it must place 0 to {ranks - 1}")
    return [found[rank] for rank in range(ranks)]


def _from_file(jobs: Sequence[Trace], nodes: set[int], placement: str) -> list[list[int]]:
    rows = iter(_read(placement, sum(job.ranks for job in jobs)))
    owners: dict[int, int] = {}
    placed: list[list[int]] = [[] for _ in jobs]
    for index, job in enumerate(jobs):
        for _, (node, row) in zip(range(job.ranks), rows, strict=False):
            if node not in nodes:
                raise row.error(f"node {node} is not one of the network's {len(nodes)} nodes")
            if owners.setdefault(node, index) != index:
                raise row.error(
                    f"{job.name} is put on node {node}, which {jobs[owners[node]].name} has; "
                    "jobs cannot share a node"
                )
            placed[index].append(node)
    return placed
