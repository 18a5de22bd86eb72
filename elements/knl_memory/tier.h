// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "core/params.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// One kind of memory: its controllers, and the queues of their channels.
class Tier {
 public:
  /// What one controller did.
  struct Traffic {
    uint64_t reads = 0;
    uint64_t writes = 0;
    Picos waited = 0;
    /// Of the limit that was nearest to being reached.
    Picos busy = 0;
  };

  /// Those of both tiers.
  static std::vector<Param> params();
  /// `name` is "ddr" or "mcdram", with which the tier's parameters begin.
  Tier(const Params& params, const std::string& name, uint32_t clusters);

  uint32_t controllers() const { return controllers_; }
  uint32_t controllerOf(uint32_t channel) const { return channel / channels_each_; }
  /// Lines are spread over the channels of the controllers that serve their cluster. Where
  /// neither count divides the other, each cluster has an equal, fractional part of the channels.
  uint32_t channelOf(uint32_t cluster, uint64_t line) const {
    if (sharers_ > 1) {
      return ((cluster * cluster_channels_) + spread(line, cluster_channels_)) / sharers_;
    }
    return first_channels_[cluster] + spread(line, cluster_channels_);
  }

  /// These return the wait in the channel's queue. `tag_share` lengthens the transfer.
  Picos read(Picos now, uint32_t channel, double tag_share = 0) {
    Channel& used = channels_[channel];
    ++used.traffic.reads;
    const Picos tag_time =
        tag_share > 0 ? static_cast<Picos>(static_cast<double>(read_time_) * tag_share) : 0;
    return serve(now, used, used.reading, read_time_ + tag_time);
  }
  Picos write(Picos now, uint32_t channel) {
    Channel& used = channels_[channel];
    ++used.traffic.writes;
    return serve(now, used, used.writing, write_time_);
  }
  /// From a read's turn until its data leaves the controller.
  Picos latency() const { return latency_; }

  Traffic traffic(uint32_t controller) const;
  double joules() const;
  void serialize(Archive& archive) { archive(channels_); }

 private:
  struct Channel {
    Server both;
    Server reading;
    Server writing;
    Picos next_refresh = UINT64_MAX;
    Traffic traffic;
  };

  Picos serve(Picos now, Channel& channel, Server& direction, Picos duration) const {
    for (; channel.next_refresh <= std::max(now, channel.both.free);
         channel.next_refresh += refresh_period_) {
      channel.both.serve(channel.next_refresh, refresh_time_);
    }
    const Picos wait =
        std::max(channel.both.serve(now, line_time_), direction.serve(now, duration));
    channel.traffic.waited += wait;
    return wait;
  }

  uint32_t controllers_;
  uint32_t channels_each_;
  /// All the clusters, where their parts of the channels are fractional; otherwise 1.
  uint32_t sharers_;
  uint32_t cluster_channels_;
  std::vector<uint32_t> first_channels_;
  Picos latency_;
  Picos line_time_;
  Picos read_time_;
  Picos write_time_;
  Picos refresh_period_;
  Picos refresh_time_;
  double line_joules_;
  std::vector<Channel> channels_;
};

}  // namespace orrery::knl_memory
