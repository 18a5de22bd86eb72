// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/calendar.h"
#include "dragonfly/packet.h"
#include "dragonfly/routing/policy.h"
#include "dragonfly/slice.h"

namespace orrery::dragonfly {

/// The state behind piggyback routing: one bit for each global link, which its router tells the
/// rest of its group. A link is congested if its queue exceeds twice the mean of the router's other
/// global links, plus the threshold. Notices take as long as a packet to cross the group, and use
/// no bandwidth.
class CongestionNotices {
 public:
  static std::vector<Param> params();
  CongestionNotices(const Slice& slice, const Params& params);

  bool enabled() const { return enabled_; }
  /// `port` is numbered across the network.
  bool isCongested(uint32_t port) const { return heard_[port - first_port_] != 0; }

  /// A global queue of the router has changed, so it looks again at the end of this period.
  void noteChange(RouterId router, Cycle now);
  void expect(const Batch::Notice& notice);

  Cycle nextCycle() const { return next_cycle_; }
  /// Takes in the notices that are due, and returns those that the slice's routers now send.
  std::vector<Batch::Notice> runCycle(Cycle now, const NetworkView& view);
  void serialize(Archive& archive) {
    archive(heard_, told_, check_cycles_, checks_, arrivals_, next_cycle_);
  }

 private:
  void check(RouterId router, Cycle now, const NetworkView& view, std::vector<Batch::Notice>& sent);

  const Slice& slice_;
  bool enabled_;
  Cycle period_;
  Cycle delay_;
  std::optional<double> threshold_;
  uint32_t first_port_;  ///< Of the first group that the slice has a part of.

  std::vector<uint8_t> heard_;
  std::vector<uint8_t> told_;
  std::vector<Cycle> check_cycles_;
  Calendar<RouterId> checks_;
  Calendar<Batch::Notice> arrivals_;
  Cycle next_cycle_ = kNever;
};

}  // namespace orrery::dragonfly
