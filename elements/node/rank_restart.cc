// SPDX-License-Identifier: BSD-3-Clause
// Keeps count of a rank's checkpoints, and takes its program up again at one of them.

#include <algorithm>

#include "core/random.h"
#include "node/rank.h"

namespace orrery::node {

/// The rank passes over all operations before its checkpoint, and then reads that. The files that
/// it had open are opened again when it next uses them.
void Rank::restart() {
  restart_.is_due = false;
  while (program_.next(current_)) {
    if (current_.isOnFile()) {
      beginFileCall();
      files_->calls.passOver();
    } else if (current_.kind == Operation::Kind::Checkpoint &&
               ++restart_.checkpoints == job_.restart_from) {
      current_.name = kRestart;
      current_.stream = 0;
      current_.request = kBlocking;
      return execute();
    }
  }
  throw program_.error("it ends before checkpoint ", job_.restart_from, ", which it has written");
}

/// What came before the checkpoint that the job restarts from is over, so no call waits for it.
void Rank::forgetPassedOver(Operation& call) const {
  const auto is_over = [&](int64_t request) { return !wasOnStream(request); };
  call.after.erase(std::remove_if(call.after.begin(), call.after.end(), is_over), call.after.end());
}

/// A send adds a number that stands for its receiver, and a receive takes it away. The first
/// member of a collective takes away what the others add.
void Rank::noteForRestart(const Operation& call) {
  using Kind = Operation::Kind;
  if (call.kind == Kind::Checkpoint && call.name != kRestart) {
    ++restart_.checkpoints;
    restart_.is_saving = call.stream == 0;
    restart_.had_receives = !posted_.empty();
  } else if (call.kind == Kind::Collective) {
    const uint64_t own = Random::mix(~static_cast<uint64_t>(call.communicator));
    restart_.imbalance += own;
    if (membership(call.communicator).rank == 0)
      restart_.imbalance -= own * sizeOf(call.communicator);
  } else if (call.kind == Kind::Receive || call.kind == Kind::GpuReceive) {
    restart_.imbalance -= Random::mix(uint64_t{rank_} + 1);
  } else if (isSend(call.kind) || call.kind == Kind::GpuSend) {
    restart_.imbalance += Random::mix(uint64_t{memberOf(call.communicator, call.peer)} + 1);
  }
}

/// A restart would pass over any work that is still under way, so the checkpoint must not count.
void Rank::noteSaved() {
  bool is_torn = restart_.had_receives || hasStreamTasks();
  requests_.visitAll([&](int64_t /*number*/, const Request& request) {
    is_torn = is_torn || request.pending > 0;
  });
  transport_.noteSaved(restart_.checkpoints, restart_.imbalance + (is_torn ? 1 : 0));
}

void Rank::skipCheckpoint() {
  restart_.is_saving = false;
  if (isInFileCall()) files_->calls.skipRest();
}

}  // namespace orrery::node
