// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "contracts/endpoint.h"
#include "core/message.h"
#include "network/packet/tracer.h"

namespace orrery::network {

/// What the receiving NIC must know of a whole message.
struct Envelope {
  uint64_t bytes = 0;
  bool from_node = false;
  uint32_t job = endpoint::kNoJob;
  AnyMessage payload;
  void serialize(Archive& archive) { archive(bytes, from_node, job, payload); }
};

/// What is sent to one shard in one window of cycles. Each item keeps its own time, and
/// names a virtual channel by its number across the whole network.
struct Batch final : MessageOf<Batch> {
  struct Credit {
    Cycle arrival;
    uint32_t channel;
    uint16_t flits;
    Token token;
  };
  /// A routing tells other routers that a link has become congested, or has ceased to be.
  struct Notice {
    Cycle arrival;
    uint32_t port;
    bool congested;
  };

  static constexpr std::string_view kName = "network.batch";
  RouterId shard = 0;       ///< This is the first router of the receiving shard.
  Cycle earliest = kNever;  ///< Its first item arrives in this cycle.
  uint64_t flits = 0;       ///< Its packets and credits stand for this many flits.
  /// In these, `next` holds the channel, and `envelope` a place in `envelopes`.
  std::vector<Packet> packets;
  std::vector<Envelope> envelopes;
  std::vector<Journey> journeys;  ///< They are those of the traced packets, in order.
  std::vector<Credit> credits;
  std::vector<Notice> notices;

  void addCredit(Credit credit) {
    credits.emplace_back() = credit;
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
    journeys.clear();
    credits.clear();
    notices.clear();
  }

  void serialize(Archive& archive) override {
    archive(shard, earliest, flits, packets, envelopes, journeys, credits, notices);
  }
};

}  // namespace orrery::network
