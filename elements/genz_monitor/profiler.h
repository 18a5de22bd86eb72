// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The software half of the monitor. A node needs no more of the family than this header.

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/model.h"
#include "core/params.h"
#include "core/random.h"

namespace orrery::genz_monitor {

/// What a command carries: a whole message, or one step of a rendezvous.
enum class Role : uint8_t { Eager, Offer, Fetch, Data };

/// Ranks and contexts are numbered across all jobs.
struct Caller {
  uint32_t node;
  uint32_t rank;
  uint32_t context;
};

/// Goes with a message from `logSend` to `logReceive`.
struct Receipt {
  bool tracked = false;
  uint32_t count = 0;  ///< Of the tracked messages that the receiving NIC handed over before it.
  Time delivered = 0;
  uint64_t truth = 0;  ///< Which command this really is. No log holds it.
};

/// Chooses the commands to track, and logs their calling contexts.
class Profiler {
 public:
  static std::vector<Param> params();
  /// Opens the port "profiler" if it has a link.
  Profiler(Context& context, const Params& params);

  /// Asked once for each command, in the order in which a node issues them.
  bool samples(const Caller& caller) {
    countCommand(caller.node);
    return chooses(caller);
  }
  /// The two halves of `samples`, for a node whose commands leave in another order than they were
  /// made: `chooses` when a rank makes one, and `countCommand` when it leaves, before `logSend`.
  bool chooses(const Caller& caller) { return enabled_ && draw(caller); }
  void countCommand(uint32_t node) {
    if (enabled_) ++nodes_[node].commands;
  }
  /// The processor time of each `logSend` and `logReceive`.
  Time cost() const { return cost_; }
  Receipt logSend(const Caller& caller, uint32_t peer, Role role, uint64_t bytes, Time called,
                  Time issued);
  void noteDelivery(uint32_t node, Receipt& receipt);
  void logReceive(const Caller& caller, uint32_t peer, Role role, const Receipt& receipt);

  /// Warns if the one chosen command is this rank's, and never came.
  void report(Results& results, uint32_t rank) const;

  void serialize(Archive& archive) { archive(nodes_, ranks_); }

 private:
  struct NodeCounts {
    uint32_t commands = 0;
    uint32_t sent = 0;
    uint32_t delivered = 0;
  };
  struct RankState {
    Random random;
    uint64_t commands = 0;
  };

  bool draw(const Caller& caller);

  Context& context_;
  std::optional<Port> port_;
  uint64_t seed_;
  uint32_t one_in_;
  bool is_periodic_;
  /// A rank, and one of its commands.
  std::optional<std::pair<int64_t, int64_t>> chosen_;
  bool enabled_;
  Time cost_;

  std::map<uint32_t, NodeCounts> nodes_;
  std::map<uint32_t, RankState> ranks_;
};

}  // namespace orrery::genz_monitor
