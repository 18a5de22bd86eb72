// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "core/params.h"
#include "core/random.h"
#include "knl_memory/banks.h"
#include "knl_memory/divisor.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// One kind of memory: its controllers, the queues of their channels, and the banks behind those.
///
/// A request takes its place in each queue that it needs as it is made, and waits for the longest.
/// That stands for a scheduler which overlaps the opening of one row with the data of others.
class Tier {
 public:
  /// What one controller did.
  struct Traffic {
    uint64_t reads = 0;
    uint64_t writes = 0;
    /// This many of them had to open their row.
    uint64_t openings = 0;
    Picos waited = 0;
    /// A mean channel was busy for this long, by the limit that it came nearest to.
    Picos busy = 0;
    /// For this long, a mean channel could open no further row.
    Picos opening_busy = 0;
  };

  /// A request gets its turn after `wait` in a queue, and is done after a further `latency`.
  struct Answer {
    Picos wait;
    Picos latency;
  };

  /// Where a line lies.
  struct Place {
    uint32_t channel = 0;
    uint32_t rank = 0;
    /// The banks of all channels are numbered together.
    uint32_t bank = 0;
    uint32_t row = 0;
  };

  /// Returns the parameters of both tiers.
  static std::vector<Param> params();
  /// `name` is "ddr" or "mcdram", with which the tier's parameters begin.
  Tier(const Params& params, const std::string& name, uint32_t clusters);

  uint32_t controllers() const { return controllers_; }
  uint32_t controllerOf(uint32_t channel) const { return channels_[channel].controller; }
  /// `line` is its address in the tier's devices. A row's number is hashed, so that streams which
  /// lie a power of two apart do not meet in one bank.
  Place placeOf(uint32_t cluster, uint64_t line) const {
    const uint32_t channel = channelOf(cluster, line);
    if (banks_each_ == 0) return {channel};
    const auto row = static_cast<uint32_t>(line / stripe_lines_);
    const uint64_t hash = Random::mix(row);
    const uint32_t bank = (channel * banks_each_) + spread(hash, banks_each_);
    return {channel, spread(hash, ranks_), bank, row};
  }

  /// `extra` lengthens the transfer, as a tag does.
  Answer access(Picos now, const Place& place, bool writes, Picos extra = 0) {
    Channel& used = channels_[place.channel];
    const Direction& direction = directions_[writes];
    ++used.lines[writes];
    const Picos wait = std::max(transfer(now, used, place.rank),
                                used.each[writes].serve(now, direction.line_time + extra));
    return reachRow(now, used, place, wait, direction.opening);
  }
  Answer read(Picos now, const Place& place) { return access(now, place, false); }
  Answer write(Picos now, const Place& place) { return access(now, place, true); }
  /// A line takes this long of a channel's limit on reads.
  Picos readTime() const { return directions_[0].line_time; }
  /// Tells the host's processor that `place` will be needed.
  void prefetch(const Place& place) const { banks_.prefetch(place.bank); }

  Traffic traffic(uint32_t controller) const;
  double joules() const;
  void serialize(Archive& archive) { archive(channels_, banks_); }

 private:
  /// This differs between reads and writes. Every array of two has reads first.
  struct Direction {
    Picos line_time;
    Picos opening;
  };

  struct alignas(64) Channel {
    Server both;
    std::array<Server, 2> each;
    Server opening;
    /// The refresh that comes next, or is under way, ends at this time.
    Picos refresh_end = UINT64_MAX;
    /// The requests that wait for that refresh will take the bus for this long.
    Picos held = 0;
    uint32_t refreshed_rank = 0;
    uint32_t controller = 0;
    std::array<uint64_t, 2> lines{};
    uint64_t openings = 0;
    Picos waited = 0;
  };

  /// Lines are spread over the channels of the controllers that serve their cluster. Where
  /// neither count divides the other, each cluster has an equal, fractional part of the channels.
  uint32_t channelOf(uint32_t cluster, uint64_t line) const {
    if (sharers_ > 1) {
      return ((cluster * cluster_channels_) + spread(line, cluster_channels_)) / sharers_;
    }
    return first_channels_[cluster] + spread(line, cluster_channels_);
  }

  /// Returns the wait for the bus. The requests for a rank that is being refreshed are held back,
  /// and take the bus together when it is done.
  Picos transfer(Picos now, Channel& channel, uint32_t rank) const {
    if (refresh_time_ == 0) return channel.both.serve(now, line_time_);
    const auto turn = [&] { return std::max({now, channel.both.free, channel.opening.free}); };
    for (; channel.refresh_end <= turn(); channel.refresh_end += refresh_spacing_) {
      channel.both.serve(channel.refresh_end, std::exchange(channel.held, 0));
      channel.refreshed_rank = (channel.refreshed_rank + 1) % ranks_;
    }
    if (turn() + refresh_time_ < channel.refresh_end || rank != channel.refreshed_rank) {
      return channel.both.serve(now, line_time_);
    }
    return channel.refresh_end + std::exchange(channel.held, channel.held + line_time_) - now;
  }

  /// Adds what the line's bank takes to the `wait` for the bus.
  Answer reachRow(Picos now, Channel& channel, const Place& place, Picos wait, Picos opening) {
    Answer answer{wait, latency_};
    if (banks_each_ > 0) {
      if (const Picos turn = banks_.find(now, place.bank, place.row); turn != Banks::kClosed) {
        answer = {std::max(now + wait, turn + row_time_) - now, latency_ - row_time_};
      } else {
        ++channel.openings;
        wait = std::max(wait, channel.opening.serve(now, opening));
        answer.wait = banks_.open(now, wait, place.bank, place.row);
      }
    }
    channel.waited += answer.wait;
    return answer;
  }

  uint32_t controllers_;
  uint32_t channels_each_;
  /// It is the number of clusters if their parts of the channels are fractional, and otherwise 1.
  uint32_t sharers_;
  uint32_t cluster_channels_;
  std::vector<uint32_t> first_channels_;
  Picos latency_;
  Picos line_time_;
  std::array<Direction, 2> directions_;
  Picos refresh_time_;
  /// The ranks of a channel start their refreshes this far apart.
  Picos refresh_spacing_ = 0;
  double line_joules_;
  uint32_t ranks_;
  /// A channel has this many, in all its ranks.
  uint32_t banks_each_;
  /// These consecutive lines fill one row in each of a cluster's channels.
  Divisor stripe_lines_;
  Picos row_time_;
  std::vector<Channel> channels_;
  Banks banks_;
};

}  // namespace orrery::knl_memory
