// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "contracts/packet.h"
#include "network/topology.h"

namespace orrery::network {

using packet::Cycle;
using packet::fine;
using packet::FineCycle;
using packet::kFractionBits;
using packet::kNever;
using packet::kNone;
using packet::Packet;
using packet::roundDown;
using packet::roundUp;

/// The routers, links and NICs, in cycles and flits.
struct Hardware {
  struct Link {
    double cycles_per_flit = 1;
    uint32_t latency = 1;
    uint32_t buffer_flits = 1;  ///< Each virtual channel holds this many at the receiving end.
    /// The longest queue that is no sign of congestion. A link that streams has a round trip of
    /// flits and a packet uncredited, but half a buffer is congestion however long the link is.
    uint32_t busy_flits = 0;
    /// A packet that finds a longer queue is marked as congested.
    uint32_t mark_flits = kNone;
  };

  static std::vector<Param> params();
  /// Throws InputError for hardware on which the routing could deadlock or a packet not fit.
  Hardware(const Topology& topology, const Params& params);

  const Link& link(LinkKind link_class) const { return links[link_class]; }
  FineCycle flitTime(const Topology::Port& port) const;
  uint32_t flitsFor(uint64_t payload_bytes) const {
    const uint64_t bytes = payload_bytes + header_bytes;
    return bytes <= flit_bytes ? 1 : static_cast<uint32_t>((bytes + flit_bytes - 1) / flit_bytes);
  }
  uint64_t packetsFor(uint64_t message_bytes) const {
    return std::max<uint64_t>((message_bytes + packet_bytes - 1) / packet_bytes, 1);
  }
  double messageFlits(uint64_t message_bytes) const;
  uint32_t classes() const { return static_cast<uint32_t>(class_shares.size()); }
  uint32_t channels() const { return classes() * channel_sets * channels_per_set; }
  /// The most flits that a virtual channel of any link holds.
  uint32_t largestBuffer() const;
  double nanoseconds() const { return cycle_seconds * 1e9; }

  double cycle_seconds;
  uint32_t flit_bytes;
  uint32_t header_bytes;
  uint32_t packet_bytes;  ///< A packet carries at most this payload.
  uint32_t router_latency;
  uint32_t nic_latency;
  FineCycle nic_message_time = 0;  ///< A NIC starts its messages at least this far apart.
  FineCycle nic_flit_time = 0;     ///< Each flit takes this of a NIC, whichever way it goes.
  uint32_t nic_interleave;
  std::vector<Link> links;  ///< There is one for each kind of link.
  FineCycle crossbar_flit_time = 0;
  bool oldest_first;
  /// A channel set has as many virtual channels as the routing needs. A packet keeps to one set.
  uint32_t channels_per_set = 1;
  uint32_t detour_channels = 0;  ///< These last ones of each set lead round outages.
  uint32_t channel_sets = 1;     ///< Each traffic class has this many.
  std::vector<uint32_t> class_shares;
  bool strict_priority;
};

/// Throws InputError unless a cycle is a whole number of ticks.
Time cycleTicks(const TimeBase& time_base, const Params& params);

/// The whole cycles that cover a parameter's time.
uint32_t cyclesOf(const Params& params, const std::string& name,
                  std::optional<double> cycle_s = {});

}  // namespace orrery::network
