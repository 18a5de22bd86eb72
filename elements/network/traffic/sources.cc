// SPDX-License-Identifier: BSD-3-Clause
#include "network/traffic/sources.h"

namespace orrery::network {

std::vector<Param> Sources::params() {
  return {
      Param::number("load", "0.5",
                    "Each node offers this share of its link's bandwidth, counted in flits.")
          .atMost("1")
          .needs(kSynthetic, isSynthetic),
      Param::quantity("message_size", "B", "",
                      "A synthetic message has this size. By default it fills one packet.")
          .atLeast("1B")
          .atMost("1TiB")
          .needs(kSynthetic, isSynthetic),
  };
}

Sources::Sources(const Shard& shard, const Params& params)
    : shard_(shard),
      pattern_(TrafficPattern::of(params)),
      load_(params.number("load")),
      message_bytes_(network::messageBytes(params)),
      end_(shard.length.mode == RunLength::Mode::Background ? shard.length.first.end
                                                            : kLastTrafficCycle),
      flit_time_(shard.hardware.flitTime({0, 0, kHostLink, 1})) {}

void Sources::add(bool is_driven) {
  const NodeId node = shard_.nodes[rates_.size()];
  if (is_driven && pattern_ && shard_.length.mode != RunLength::Mode::Background) {
    throw InputError("node ", node,
                     " is linked, but the network would stop with its synthetic traffic; set "
                     "traffic to none, or background to on");
  }
  rates_.push_back(pattern_ && !is_driven ? pattern_->rate(node) : 0);
  const double chance = load_ * rates_.back() / shard_.hardware.messageFlits(message_bytes_);
  sources_.push_back({0, 1 / std::log1p(-chance)});
}

}  // namespace orrery::network
