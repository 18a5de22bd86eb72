// SPDX-License-Identifier: BSD-3-Clause
// Runs the rounds of MPI's collectives as point-to-point messages.

#include <numeric>

#include "node/rank.h"

namespace orrery::node {

using program::Round;

program::Part Rank::partOf(const Operation& call) {
  const uint32_t size = sizeOf(call.communicator);
  const auto root = static_cast<uint32_t>(call.peer);
  const bool is_fused = call.name == "allreduce";
  const bool has_list = call.name == "neighbor_alltoallv" || (call.values.size() > 1 && !is_fused);
  return {size, (membership(call.communicator).rank + size - root) % size,
          is_fused ? static_cast<uint64_t>(
                         std::accumulate(call.values.begin(), call.values.end(), int64_t{0}))
                   : static_cast<uint64_t>(call.values[0]),
          has_list ? &call.values : nullptr, root};
}

namespace {

/// The size of the call's largest buffer. It is 0 where each message has a buffer of its own.
uint64_t bufferOf(const std::string& name, const program::Part& part) {
  if (name == "neighbor_alltoallv" || name == "gatherv" || name == "scatterv") return 0;
  const bool is_whole =
      name == "bcast" || name == "reduce" || name == "allreduce" || name == "scan";
  return is_whole ? part.bytes : part.total();
}

}  // namespace

void Rank::advanceCollective(uint32_t handle) {
  Collective& collective = collectives_[handle];
  const Operation& call = collective.operation;
  const program::Part part = partOf(call);
  if (collective.stages.empty()) {
    collective.stages =
        mpi_.algorithms.plan(call.name, part, transport_.nodesOf(call.communicator));
    collective.buffer = bufferOf(call.name, part);
  }
  const int64_t request = -1 - int64_t{handle};
  if (in_call_ && isAwaited(request)) waited_until_ = transport_.now();
  if (requests_.find(request)) requests_.take(request).passTo(collective.round_start);
  path_.reach(collective.round_start);
  for (Round round; round.sends.empty() && round.receives.empty();) {
    move(std::exchange(collective.reduced_bytes, 0), mpi_.reduce_bandwidth, 3, collective.buffer);
    copy(std::exchange(collective.copied_bytes, 0), collective.buffer);
    if (collective.stage == collective.stages.size()) {
      const int64_t named = collective.request;
      collectives_.remove(handle);
      return complete(named, &collective.round_start);
    }
    program::Stage& stage = collective.stages[collective.stage];
    stage.part.blocks = part.blocks;  // The pool may have moved the operation.
    round = {};
    if (stage.algorithm(stage.part, collective.round++, round)) {
      startRound(handle, round);
    } else {
      ++collective.stage;
      collective.round = 0;
    }
  }
}

void Rank::startRound(uint32_t handle, Round& round) {
  Collective& collective = collectives_[handle];
  const Operation& call = collective.operation;
  const program::Stage& stage = collective.stages[collective.stage];
  collective.reduced_bytes = round.reduced_bytes;
  // Buffers in a GPU are not rearranged through the host's memory.
  if (transport_.pathOf(rank_, rank_) != Transport::Path::Gpus) {
    if (!stage.is_in_place) copy(round.packed_bytes, collective.buffer);
    if (!round.scratch.empty()) work(transport_.faultTime(round.scratch));
    work(round.packed_blocks * mpi_.block_overhead);
    collective.copied_bytes = round.copied_bytes;
  }

  const int64_t request = -1 - int64_t{handle};
  requests_[request].pending = static_cast<uint32_t>(round.sends.size() + round.receives.size());
  const auto transfer = [&](uint32_t peer, uint64_t bytes) {
    const Envelope envelope{static_cast<int32_t>(call.communicator), static_cast<int32_t>(peer),
                            collective.tag, true, stage.uses_cells};
    return Transfer{envelope, request, call.context, bytes, transport_.now(), collective.buffer};
  };
  for (Round::Send& next : round.sends)
    next.peer = memberOf(call.communicator, stage.rankOf(next.peer));
  std::vector<uint32_t> rails;
  if (round.writes == Round::Writes::CachedBySchedule)
    rails = transport_.scheduleWrites(rank_, round.sends);
  // One command starts a whole series of cached descriptors.
  const bool is_written = round.writes != Round::Writes::AsMessages &&
                          !descriptors_.emplace(call.communicator, call.values).second;
  if (is_written) work(mpi_.send_overhead);
  const bool is_ordered = call.name != "alltoall";
  for (size_t index = 0; index < round.sends.size(); ++index) {
    Transfer next = transfer(round.sends[index].peer, round.sends[index].bytes);
    if (round.writes != Round::Writes::AsMessages)
      next.rail = rails.empty() ? index % transport_.rails() : rails[index];
    next.is_written = is_written && pathTo(next.envelope) == Transport::Path::Network;
    next.is_ordered = is_ordered;
    send(next, Operation::Kind::Send);
  }
  // A library completes a round's receives as it waits, once its sends have started. So a message
  // that has come early does not hold them up.
  for (const uint32_t peer : round.receives)
    receive(transfer(memberOf(call.communicator, stage.rankOf(peer)), 0));
}

}  // namespace orrery::node
