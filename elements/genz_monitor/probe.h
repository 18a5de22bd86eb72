// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "contracts/observer.h"
#include "core/number_map.h"
#include "core/pool.h"
#include "genz_monitor/hop_record.h"
#include "genz_monitor/port_history.h"

namespace orrery::genz_monitor {

using packet::Cycle;
using packet::Instant;
using packet::Packet;

/// The monitor's hardware in one part of the network. It follows marked packets through the routers
/// and NICs, and tells the logs of each hop, and of the calls at both ends.
class Probe final : public packet::Observer {
 public:
  static std::vector<Param> params();
  Probe(Context& context, Port logs, packet::ObservedPart part, const Params& params);

  void placed(uint32_t input, uint32_t port, Packet& packet) override;
  void lost(uint32_t port, bool is_nic) override;
  void routed(uint32_t input, uint32_t out_port) override;
  void stalled(uint32_t input, Cycle now) override;
  void credited(uint32_t input, Cycle now) override;
  void crossed(uint32_t input, uint32_t port, uint32_t out_port, uint32_t handle,
               const Packet& packet, Cycle now) override;
  void departed(uint32_t port, uint32_t handle, const Packet& packet, Instant start) override;

  monitor::Sampling sampling() const override { return sampling_; }
  void hear(uint32_t nic, MessagePtr message) override;
  uint64_t commanded(uint32_t nic, uint32_t number, const endpoint::Send& send, Cycle created,
                     uint64_t packets) override;
  void cancelled(uint32_t nic, uint32_t number, Cycle now) override;
  void injected(uint32_t nic, const Packet& packet, Instant sent) override;
  void finishedCommand(uint32_t nic, bool urgent, Cycle now, Instant sent) override;
  bool delivered(uint32_t nic, const Packet& packet, Cycle last_flit) override;
  monitor::Receipt joined(uint32_t nic, const Packet& packet, Cycle last_flit) override;
  std::optional<Packet> dueAcknowledgement(uint32_t nic, Cycle now) const override;
  void acknowledged(uint32_t nic, const Packet& packet, Instant sent) override;

  void serialize(Archive& archive) override;

 private:
  using Hop = HopRecord::Hop;

  struct Counts {
    Instant next_arrival = 0;
    uint32_t in = 0;
    uint32_t out = 0;
  };

  struct RouterPort {
    Counts counts;
    uint32_t until_mark = 0;  ///< It counts down the packets to the next mark. With 0, none is set.
  };

  static constexpr uint32_t kNobody = UINT32_MAX;

  /// It is kept small, since every packet that crosses a crossbar reads it for two ports.
  struct Crossings {
    uint32_t grants = 0;
    /// The marked packets in the port's buffers form a list, in the order of their arrival.
    uint32_t first_resident = kNobody;
  };

  /// A marked packet in a router.
  struct Residence {
    uint32_t input = 0;
    uint32_t next = kNobody;
    uint32_t queue_position = 0;
    Hop hop;
    Cycle arrival = 0;
    Cycle stalled_since = 0;
    uint32_t port = 0;
    uint32_t out_port = 0;
    uint32_t grants_before = 0;
    Cycle crossed = 0;
    Shares ahead;  ///< These flits left its buffer before it.
    void serialize(Archive& archive) {
      archive(input, next, queue_position, hop, arrival, stalled_since, port, out_port,
              grants_before, crossed, ahead);
    }
  };

  struct Command {
    uint32_t number = 0;
    bool urgent = false;
    Cycle created = 0;
    uint64_t marked_packet = 0;
    HopRecord::PortTimestamp in;
    uint32_t queue_position = 0;
  };

  struct PendingAck {
    Cycle due = 0;
    Hop request;
    uint32_t path_hash = 0;
    uint32_t origin = 0;
  };

  struct Nic {
    Counts network;
    Counts host;
    std::array<Instant, 2> free_since{};  ///< The second time is for urgent commands.
    std::vector<Command> commands;
    std::vector<PendingAck> pending_acks;
    void serialize(Archive& archive) { archive(network, host, free_since, commands, pending_acks); }
  };

  uint32_t nicPort(uint32_t nic) const { return static_cast<uint32_t>(ports_.size()) + nic; }
  Residence& headOf(uint32_t input) { return residences_[heads_[input]]; }
  void chooseMarkingRouters(const Params& params);
  void noteLeaving(uint32_t input, uint32_t handle, uint32_t grants, Cycle now);
  void endResidence(uint32_t handle, const Packet& packet, Instant start);
  HopRecord::Ahead blame(const Residence& residence) const;
  Command takeCommand(uint32_t nic, const Packet& packet);
  void endCommand(uint32_t nic, const Packet& packet, Instant sent);
  double seconds(Instant time) const;
  long double timestamp(Instant time) const;
  HopRecord::PortTimestamp enter(Counts& counts, uint16_t port, Cycle cycle) const;
  HopRecord::Link linkOf(const packet::ObservedPart::Port& port, bool to_nic) const;
  Hop hopAt(uint32_t nic, const Packet& packet) const;
  /// Returns when the packet's first flit left.
  Instant leaveNic(uint32_t nic, Hop& hop, uint32_t flits, Instant sent);
  void tell(const Hop& hop, Instant time);
  void logCall(uint32_t nic, const monitor::Call& call, bool is_receive, uint32_t count,
               uint64_t truth);

  Context& context_;
  Port logs_;
  packet::ObservedPart part_;
  monitor::Sampling sampling_;
  uint32_t mark_one_in_;
  bool acknowledges_;

  std::vector<RouterPort> ports_;
  std::vector<Crossings> crossings_;
  std::vector<Nic> nics_;
  Pool<Residence> residences_;
  NumberMap<uint32_t, uint32_t> heads_;    ///< Each input has its first of `residences_` here.
  NumberMap<uint32_t, uint32_t> leaving_;  ///< Each packet that has crossed has its residence here.
  PortHistory history_;
  /// Marked packets whose message is not yet whole, by source and message.
  RecyclingMap<std::pair<uint32_t, uint32_t>, Hop> awaiting_rest_;
};

}  // namespace orrery::genz_monitor
