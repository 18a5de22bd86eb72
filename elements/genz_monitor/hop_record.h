// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a probe in the network tells the logs, on the network's port "monitor".

#include <array>
#include <cstdint>

#include "core/message.h"

namespace orrery::genz_monitor {

/// One hop of a marked packet through a router or a NIC, which is sent when the hop ends. Times are
/// in seconds of true time.
struct HopRecord final : MessageOf<HopRecord> {
  static constexpr std::string_view kName = "genz_monitor.hop_record";
  /// These are the numbers of a NIC's two ports.
  static constexpr uint16_t kNetworkPort = 0;
  static constexpr uint16_t kHostPort = 1;

  struct Place {
    bool is_nic = false;
    uint32_t number = 0;  ///< It is the number of the router, or of the NIC's node.
  };
  /// For one port, times rise strictly with the count.
  struct PortTimestamp {
    uint16_t port = 0;
    uint32_t count = 0;    ///< This many marked packets went this way before.
    long double time = 0;  ///< A double would not tell packets apart after a day.
  };
  struct Link {
    Place far_end;
    uint16_t far_port = 0;
    uint8_t kind = 0;  ///< It is 0 for a host link, 1 for a local and 2 for a global one.
    double latency = 0;
    double byte_time = 0;
  };

  /// A part of a wait, and the calling context whose packets were ahead. Unused ones have no time.
  struct Blame {
    uint32_t origin = 0;
    double seconds = 0;
  };
  using Ahead = std::array<Blame, 4>;

  struct Hop {
    Place place;
    uint32_t source = 0;
    uint32_t destination = 0;
    uint32_t message = 0;  ///< The source numbers its commands. An acknowledgement keeps this.
    bool acknowledges = false;
    bool marked_by_router = false;
    bool is_first = false;       ///< The mark was set here, so `in` has no count.
    bool is_last = false;        ///< The packet ends here, so `out` has only a time.
    bool is_unanswered = false;  ///< A NIC delivers it to a call, and sends no acknowledgement.
    /// Where an acknowledgement starts, `in` is that of the packet that it answers.
    PortTimestamp in;
    PortTimestamp out;
    Link link;            ///< `out` leads into it, unless that is a NIC's host port.
    double pipeline = 0;  ///< Every hop through this device takes at least this long.
    double credit_stall = 0;
    double output_wait = 0;
    uint32_t queue_position = 0;
    uint32_t lost_arbitrations = 0;
    bool has_blame = false;
    Ahead ahead{};  ///< With blame, the largest parts of the wait come first.
    /// Which packet this really is, for checking a monitor. Hardware would not know it. For a
    /// tracked command it is `commandIdentity`, and for its acknowledgement too.
    uint64_t truth = 0;
  } hop;

  /// A node's commands are counted from 1.
  static uint64_t commandIdentity(uint32_t node, uint32_t command) {
    return (uint64_t{node} << 32U) | command;
  }

  void serialize(Archive& archive) override { archive(hop); }
};

}  // namespace orrery::genz_monitor
