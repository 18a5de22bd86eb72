// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/model.h"
#include "dragonfly/ledger.h"
#include "dragonfly/packet.h"
#include "dragonfly/sighting.h"
#include "dragonfly/slice.h"

namespace orrery::dragonfly {

/// Follows marked packets through a slice's routers and NICs, and tells the monitor of each visit.
/// An unmarked packet costs the fabric a few tests. Marking changes no packet's route or time. Only
/// acknowledgements do, and they are sent only on request.
///
/// Ports and inputs (a port's virtual channels) are numbered as the fabric numbers them, and NICs
/// from 0 within the slice.
class Probe {
 public:
  static std::vector<Param> params();
  /// Without a monitor, nothing is ever marked.
  Probe(Context& context, std::optional<Port> monitor, const Slice& slice, const Params& params,
        Time cycle_ticks);
  bool isLinked() const { return monitor_.has_value(); }

  // In a router:

  bool inspects(const Packet& packet) const { return marks_packets_ || packet.has(Packet::Marked); }
  /// The packet has arrived in a buffer. The router may mark it.
  void placed(uint32_t input, uint32_t port, Packet& packet);
  // For a marked packet at the head of its buffer:
  void routed(uint32_t input, uint32_t out_port);
  void stalled(uint32_t input, Cycle now);
  void credited(uint32_t input, Cycle now);
  /// While this holds, every packet that crosses is to be shown.
  bool isWatching() const { return watched_ > 0; }
  /// `handle` names the packet until it has departed.
  void crossed(uint32_t input, uint32_t port, uint32_t out_port, uint32_t handle,
               const Packet& packet, Cycle now);
  /// Any packet has got its time on a router's link.
  void departed(uint32_t port, RouterId router, uint32_t handle, const Packet& packet,
                FineCycle start) {
    if (packet.has(Packet::Marked)) endStay(router, handle, packet, start);
    if (ledger_.isKept()) ledger_.note(port, packet.origin, packet.flits);
  }

  // In a NIC. `sent` is when the packet's last flit has left.

  /// For a tracked command. Returns which of its packets to mark, or `kNever`.
  uint64_t commanded(uint32_t nic, uint32_t number, bool urgent, Cycle created, uint64_t packets);
  /// For any packet of a message.
  void injected(uint32_t nic, const Packet& packet, FineCycle sent) {
    if (packet.has(Packet::Marked)) endCommand(nic, packet, sent);
    if (ledger_.isKept()) ledger_.note(nicPort(nic), packet.origin, packet.flits);
  }
  void finishedCommand(uint32_t nic, bool urgent, Cycle now, FineCycle sent);
  /// Returns whether the NIC will owe an acknowledgement at `last_flit`.
  bool delivered(uint32_t nic, const Packet& packet, Cycle last_flit);
  /// The packet's message is whole.
  void joined(uint32_t nic, const Packet& packet, Cycle last_flit);
  bool owesAcknowledgements() const { return owed_ > 0; }
  std::optional<Packet> dueAcknowledgement(uint32_t nic, Cycle now) const;
  void acknowledged(uint32_t nic, const Packet& packet, FineCycle sent);

  void serialize(Archive& archive);

 private:
  using Visit = Sighting::Visit;

  struct Counts {
    FineCycle next_arrival = 0;
    uint32_t in = 0;
    uint32_t out = 0;
  };

  struct RouterPort {
    Counts counts;
    uint32_t grants = 0;
    uint32_t watched = 0;
    uint32_t until_mark = 0;  ///< Unmarked packets, or 0 if this router marks none.
  };

  /// A marked packet in a router.
  struct Stay {
    Visit visit;
    Cycle arrival = 0;
    Cycle stalled_since = 0;
    uint32_t port = 0;
    uint32_t out_port = 0;
    uint32_t grants_before = 0;
    Cycle crossed = 0;
    Shares ahead;  ///< The flits that left its buffer before it.
    void serialize(Archive& archive) {
      archive(visit, arrival, stalled_since, port, out_port, grants_before, crossed, ahead);
    }
  };

  struct Command {
    uint32_t number = 0;
    bool urgent = false;
    Cycle created = 0;
    uint64_t marked_packet = 0;
    Sighting::Passage in;
    uint32_t queue_position = 0;
  };

  struct Debt {
    Cycle due = 0;
    Visit request;
    uint32_t salt = 0;
    uint32_t origin = 0;
  };

  struct Nic {
    Counts network;
    Counts host;
    std::array<FineCycle, 2> free_since{};  ///< For ordinary commands, and for urgent ones.
    std::vector<Command> commands;
    std::vector<Debt> debts;
    void serialize(Archive& archive) { archive(network, host, free_since, commands, debts); }
  };

  uint32_t nicPort(uint32_t nic) const { return static_cast<uint32_t>(ports_.size()) + nic; }
  void endStay(RouterId router, uint32_t handle, const Packet& packet, FineCycle start);
  Sighting::Ahead blame(const Stay& stay, const Topology::Port& link) const;
  void endCommand(uint32_t nic, const Packet& packet, FineCycle sent);
  double seconds(FineCycle time) const;
  Sighting::Passage enter(Counts& counts, uint16_t port, Cycle cycle) const;
  Sighting::Link linkOf(RouterId router, uint32_t port) const;
  Visit visitAt(uint32_t nic, const Packet& packet) const;
  /// Returns when the packet's first flit left.
  FineCycle leaveNic(uint32_t nic, Visit& visit, uint32_t flits, FineCycle sent);
  FineCycle hostFlitTime(uint32_t nic) const;
  void tell(const Visit& visit, Cycle cycle);

  Context& context_;
  const Slice& slice_;
  const Topology& topology_;
  Time cycle_ticks_;
  std::optional<Port> monitor_;
  uint64_t seed_;
  uint32_t mark_one_in_;
  bool acknowledges_;
  bool marks_packets_ = false;

  uint32_t watched_ = 0;
  uint32_t owed_ = 0;
  std::vector<RouterPort> ports_;
  std::vector<Nic> nics_;
  std::map<uint32_t, std::deque<Stay>> stays_;  ///< By input.
  std::map<uint32_t, Stay> leaving_;            ///< Those that have crossed, by handle.
  Ledger ledger_;
  /// Marked packets whose message is not yet whole, by source and message.
  std::map<std::pair<NodeId, uint32_t>, Visit> awaiting_rest_;
};

}  // namespace orrery::dragonfly
