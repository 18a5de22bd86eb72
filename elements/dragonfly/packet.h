// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/message.h"
#include "dragonfly/hardware.h"
#include "dragonfly/messages.h"
#include "dragonfly/route.h"

namespace orrery::dragonfly {

constexpr uint32_t kNone = UINT32_MAX;

/// One cache line.
struct alignas(64) Packet {
  /// The low bits of `message`.
  enum Flag : uint8_t { NeedsJoining = 1, Marked = 2, MarkedByRouter = 4, Acknowledges = 8 };
  static constexpr unsigned kFlagBits = 4;

  bool has(Flag flag) const { return (message & flag) != 0; }
  uint32_t messageNumber() const { return message >> kFlagBits; }

  Cycle created = 0;  ///< When its message was offered to the NIC.
  Cycle arrival = 0;  ///< When its first flit reaches the buffer that it is in, or bound for.
  Route route;
  NodeId source = 0;
  NodeId destination = 0;
  uint32_t injected = 0;  ///< The low bits of the cycle in which it left the NIC.
  uint16_t flits = 0;
  uint16_t hops = 0;
  uint32_t message = 0;       ///< Flags, and above them its source's count of messages.
  uint32_t envelope = kNone;  ///< On a message's last packet: its `Envelope`, in this component.
  uint32_t next = kNone;      ///< The packet behind it in its buffer.
  uint32_t origin = kUnknownOrigin;
};
static_assert(sizeof(Packet) == 64);

/// What the receiving NIC must know of a whole message.
struct Envelope {
  uint64_t bytes = 0;
  bool from_node = false;
  AnyMessage payload;
  void serialize(Archive& archive) { archive(bytes, from_node, payload); }
};

/// What is sent to one slice in one window of cycles. Each item keeps its own time, and
/// names a virtual channel by its number across the whole network.
struct Batch final : MessageOf<Batch> {
  struct Credit {
    Cycle arrival;
    uint32_t channel;
    uint32_t flits;
  };
  /// A global link has become congested, or has ceased to be.
  struct Notice {
    Cycle arrival;
    uint32_t port;
    bool congested;
  };

  static constexpr std::string_view kName = "dragonfly.batch";
  RouterId slice = 0;       ///< Its first router.
  Cycle earliest = kNever;  ///< Of all its items.
  uint64_t flits = 0;       ///< Of its packets and credits.
  std::vector<Packet>
      packets;  ///< `next` holds the channel, and `envelope` a place in `envelopes`.
  std::vector<Envelope> envelopes;
  std::vector<Credit> credits;
  std::vector<Notice> notices;

  void addCredit(const Credit& credit) {
    credits.push_back(credit);
    flits += credit.flits;
    earliest = std::min(earliest, credit.arrival);
  }
  void addPacket(const Packet& packet) {
    packets.push_back(packet);
    flits += packet.flits;
    earliest = std::min(earliest, packet.arrival);
  }
  void addNotice(const Notice& notice) {
    notices.push_back(notice);
    earliest = std::min(earliest, notice.arrival);
  }

  void prefetch() const {
    __builtin_prefetch(packets.data());
    __builtin_prefetch(credits.data());
  }

  void clear() {
    earliest = kNever;
    flits = 0;
    packets.clear();
    envelopes.clear();
    credits.clear();
    notices.clear();
  }

  void serialize(Archive& archive) override {
    archive(slice, earliest, flits, packets, envelopes, credits, notices);
  }
};

}  // namespace orrery::dragonfly
