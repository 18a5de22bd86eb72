// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "adapters/macro/call_sites.h"
#include "contracts/endpoint.h"

namespace orrery::macro {

/// What the monitor knows of one message. It travels with it.
struct Label {
  static constexpr uint32_t kNoRank = UINT32_MAX;
  monitor::Role role = monitor::Role::Eager;
  /// Both are `kNoRank` in the messages that start and stop jobs.
  uint32_t from = kNoRank;
  uint32_t to = kNoRank;
  /// SST-macro's number for a transfer, which the steps of a rendezvous share.
  uint64_t flow = 0;
  uint32_t context = 0;
  /// It is the context of the receive that sent the CTS.
  std::optional<uint32_t> cts_context;
  monitor::Receipt receipt;
};

/// The profiler of one SST-macro node. It sees what passes the NIC, and the stack of the rank that
/// is running.
class Tracker {
 public:
  /// `tell_nic` hands a message to the node's NIC in the network.
  Tracker(const monitor::Sampling& sampling, CallSites& sites,
          std::function<void(MessagePtr)> tell_nic)
      : sampling_(sampling), sites_(sites), tell_nic_(std::move(tell_nic)) {}

  /// Fills in the rest of a label, and what the monitor reads of `send`. Unless the command answers
  /// a `cts`, the sending rank is running.
  void issue(Label& label, endpoint::Send& send, const Label* cts, Time now);
  void deliver(Label& label, const monitor::Receipt& receipt, Time now);
  /// The processor time that a rank's samples have cost since it last paid.
  Time takeCost(uint32_t rank) { return std::exchange(unpaid_[rank], 0); }

 private:
  void logReceive(const Label& label, uint32_t context, Time now);
  void announceContexts();

  monitor::Sampling sampling_;
  CallSites& sites_;
  std::function<void(MessagePtr)> tell_nic_;

  /// By flow, these hold the context of each RTS, and each tracked RTS that awaits its receive.
  std::map<uint64_t, uint32_t> rts_contexts_;
  std::map<uint64_t, Label> unanswered_;
  /// These three have an entry for each rank.
  std::map<uint32_t, uint32_t> latest_contexts_;
  std::map<uint32_t, Time> unpaid_;
  std::map<uint32_t, monitor::Sampler> samplers_;
};

}  // namespace orrery::macro
