// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a network tells its monitor, on the port "monitor". The monitor needs no more of the network
// than this header.

#include <array>
#include <cstdint>

#include "core/message.h"

namespace orrery::dragonfly {

/// One visit of a marked packet to a router or a NIC, sent when the visit ends. Times are in
/// seconds of true time.
struct Sighting final : MessageOf<Sighting> {
  static constexpr std::string_view kName = "dragonfly.sighting";
  /// A NIC's two ports.
  static constexpr uint16_t kNetworkPort = 0;
  static constexpr uint16_t kHostPort = 1;

  struct Place {
    bool is_nic = false;
    uint32_t number = 0;  ///< Of the router, or of the NIC's node.
  };
  /// For one port, times rise strictly with the count.
  struct Passage {
    uint16_t port = 0;
    uint32_t count = 0;  ///< The marked packets that went this way before.
    double time = 0;
  };
  struct Link {
    Place far_end;
    uint16_t far_port = 0;
    uint8_t kind = 0;  ///< Host, local or global.
    double latency = 0;
    double byte_time = 0;
  };

  /// A part of a wait, and the calling context whose packets were ahead. Unused ones have no time.
  struct Blame {
    uint32_t origin = 0;
    double seconds = 0;
  };
  using Ahead = std::array<Blame, 4>;

  struct Visit {
    Place place;
    uint32_t source = 0;
    uint32_t destination = 0;
    uint32_t message = 0;  ///< Its source's count of commands. An acknowledgement keeps it.
    bool acknowledges = false;
    bool marked_by_router = false;
    bool is_first = false;       ///< The mark was set here, so `in` has no count.
    bool is_last = false;        ///< The packet ends here, so `out` has only a time.
    bool is_unanswered = false;  ///< A NIC delivers it to a call, and sends no acknowledgement.
    /// Where an acknowledgement starts, `in` is that of the packet that it answers.
    Passage in;
    Passage out;
    Link link;            ///< Of `out`, unless that is a NIC's host port.
    double pipeline = 0;  ///< The least time that any visit here takes.
    double credit_stall = 0;
    double output_wait = 0;
    uint32_t queue_position = 0;
    uint32_t lost_arbitrations = 0;
    Ahead ahead{};  ///< The largest first. Only if the network keeps blame.
    /// Which packet this really is, for checking a monitor. Hardware would not know it. For a
    /// tracked command it is `commandIdentity`, and for its acknowledgement too.
    uint64_t truth = 0;
  } visit;

  /// A node's commands are counted from 1.
  static uint64_t commandIdentity(uint32_t node, uint32_t command) {
    return (uint64_t{node} << 32U) | command;
  }

  void serialize(Archive& archive) override { archive(visit); }
};

}  // namespace orrery::dragonfly
