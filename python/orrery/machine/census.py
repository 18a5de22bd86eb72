# SPDX-License-Identifier: BSD-3-Clause
"""Estimates what a machine's jobs cost to simulate, from the programs of a few of their ranks."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from orrery import cost, native, units
from orrery.batch import Submission
from orrery.cost import Cost
from orrery.dragonfly.network import Network
from orrery.program.trace import RANK_BYTES

#: Rank 0 stands for itself, since it is often a root. This many stand for the others.
_SAMPLED = 64
_ONE_PATH = ("d-mod-k", "ecmp", "dimension-order", "dimension-order-split")
#: A send that is under way takes this much, together with its receive.
_SEND_BYTES = 700
#: With more ranks than this, their state no longer fits the cache.
_MOST_CACHED_RANKS = 10_000
#: A NIC's messages to one node share a flow, about as many as the node has ranks, up to this.
_LONGEST_TRAIN = 32
#: With NCCL 1 and 2.3, a GPU's NIC sends its data in chunks of about this size under either model.
_GPU_CHUNK_BYTES = 65536


def _sample(ranks: int) -> dict[int, int]:
    """Each sampled rank, with the number that it stands for."""
    count = min(_SAMPLED, ranks - 1)
    # An even spacing would pick only the leaders of nodes, or the inner ranks of trees.
    draw = random.Random(0).random
    edges = [1 + part * (ranks - 1) // max(count, 1) for part in range(count + 1)]
    spans = itertools.pairwise(edges)
    return {0: 1} | {first + int(draw() * (end - first)): end - first for first, end in spans}


def _has_primitives(job: Submission) -> bool:
    if "library" not in (libraries := job.fields.get("libraries", {})):
        return False
    from orrery.gpu_node.machine import has_primitives

    return has_primitives(libraries)


def _count(
    jobs: Sequence[Submission], mpi: Mapping[str, object], network: Network, has_flows: bool
) -> list[dict[str, float]]:
    """For each job, the sums over all its ranks."""
    samples = [_sample(job.trace.ranks) for job in jobs]

    def record(job: Submission, sample: Mapping[int, float]) -> dict[str, Any]:
        trace = job.trace
        # A job that only holds its nodes has one program for all ranks.
        texts = [trace.programs[rank % len(trace.programs)] for rank in sample if trace.programs]
        return {
            "nodes": list(job.nodes),
            "communicators": trace.communicators,
            "sampled": list(sample),
            "has_primitives": _has_primitives(job),
            "libraries": native.encode(native.as_text({**mpi, **job.fields.get("libraries", {})})),
            **({"trace": str(trace.folder)} if trace.folder else {"programs": texts}),
        }

    request = {"jobs": list(map(record, jobs, samples)), "has_flows": has_flows}
    answer = native.call("workload.census", {**request, "packet_size": f"{network.packet_bytes}B"})
    return [
        {
            name: sum(
                counts[name] * weight for counts, weight in zip(own, sample.values(), strict=True)
            )
            for name in own[0]
        }
        for own, sample in zip(answer, samples, strict=True)
    ]


def _seconds(
    job: Submission, counts: Mapping[str, float], network: Network, has_flows: bool
) -> float:
    messages, flows = counts["messages"], counts["flows"]
    if job.fields.get("gpus") and not _has_primitives(job):
        messages = flows = max(messages, counts["bytes"] / _GPU_CHUNK_BYTES)
    call = cost.CALL_S if job.trace.ranks <= _MOST_CACHED_RANKS else cost.UNCACHED_CALL_S
    seconds = counts["calls"] * call + (messages + counts["copies"] / 2) * cost.MESSAGE_S
    if not has_flows:
        return seconds + counts["packets"] * cost.PACKET_S
    train = min(job.trace.ranks / len(set(job.nodes)), _LONGEST_TRAIN)
    each = cost.NARROW_FLOW_S if network.routing in _ONE_PATH else cost.WIDE_FLOW_S
    return seconds + flows * each / train


def _share_before_limit(job: Submission, counts: Mapping[str, float], network: Network) -> float:
    """A job gets at most this far, if each message takes a microsecond and has its link alone."""
    limit = units.quantity(str(job.fields.get("time_limit") or ""), "s")
    sends = counts["messages"] + counts["copies"]
    busy = counts["compute_s"] + sends * 1e-6 + counts["bytes"] / network.host_bandwidth
    return min(limit * job.trace.ranks / busy, 1) if limit and busy else 1


def cost_of(jobs: Sequence[Submission], mpi: Mapping[str, object], network: Network) -> Cost:
    """Also tells the network what to expect, so that a run of some length shows its progress."""
    flows = network.has_flows
    counted = _count(jobs, mpi, network, flows)
    costs = [Cost()]
    sends: defaultdict[str, float] = defaultdict(float)
    for job, counts in zip(jobs, counted, strict=True):
        share = _share_before_limit(job, counts, network)
        seconds = share * _seconds(job, counts, network, flows) / network.cores
        memory = (job.trace.ranks * RANK_BYTES + counts["widest"] * _SEND_BYTES) / network.processes
        is_limited = job.fields.get("time_limit")
        costs.append(Cost(0, memory, seconds) if is_limited else Cost(seconds, memory))
        each = share * counts["messages" if flows else "packets"] / job.trace.ranks
        for node, ranks in Counter(job.nodes).items():
            sends[network.host_of(node).name] += each * ranks
    total = Cost.of_all(costs)
    seconds = total.seconds + total.doubtful_seconds
    if seconds > 1:
        busiest, count = max(sends.items(), key=lambda item: item[1])
        network.expect(busiest, count)
    if flows or seconds < cost.LONG_RUN_S:
        return total
    as_flows = sum(
        _share_before_limit(job, counts, network) * _seconds(job, counts, network, True)
        for job, counts in zip(jobs, _count(jobs, mpi, network, True), strict=True)
    )
    return Cost.of_all([total, Cost(flows_would_save=seconds - as_flows)])
