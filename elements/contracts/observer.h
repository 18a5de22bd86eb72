// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The one hook through which a monitor watches the packet model.

#include <memory>
#include <optional>
#include <vector>

#include "contracts/packet.h"

namespace orrery::packet {

/// On its port "monitor" the network is the client. What travels there is the observer's affair.
constexpr Protocol kMonitorProtocol{"monitor"};

/// The routers and NICs that one observer watches. Times are in cycles.
struct ObservedPart {
  struct Port {
    uint32_t device = 0;  ///< Its router, or its NIC's endpoint, has this number.
    uint32_t number = 0;  ///< It has this number on that device.
    uint32_t far_device = 0;
    uint16_t far_port = 0;
    uint8_t kind = 0;  ///< Its link is of this kind. Kind 0 joins a router and a NIC.
    uint32_t latency = 0;
    uint32_t buffer_flits = 0;
    FineCycle flit_time = 0;
  };

  std::vector<Port> router_ports;
  std::vector<Port> nics;
  uint32_t first_port = 0;            ///< The whole network has this many ports before these.
  std::vector<bool> working_routers;  ///< It covers the whole network.
  double cycle_seconds = 0;
  Time cycle_ticks = 0;
  uint32_t flit_bytes = 0;
  uint32_t full_packet_flits = 0;
  uint32_t empty_packet_flits = 0;
  uint64_t port_buffer_flits = 0;  ///< No port's buffers hold more than this together.
  uint32_t router_latency = 0;
  uint32_t nic_latency = 0;
};

/// Follows marked packets through routers and NICs. Marking changes no packet's route or time. Only
/// acknowledgements do, which the observer may ask a NIC to send.
///
/// Ports and NICs are numbered as in `ObservedPart`. An input is one virtual channel of a port.
class Observer {
 public:
  virtual ~Observer() = default;

  // The network shows an unmarked packet only as far as these three ask for it.
  bool marksPackets() const { return marks_packets_; }
  bool seesAllDepartures() const { return sees_all_departures_; }
  /// While a marked packet waits in a router, every packet that crosses a crossbar is shown.
  bool isWatching() const { return watched_ > 0; }

  /// The packet has arrived in a router's buffer. The observer may mark it.
  virtual void placed(uint32_t input, uint32_t port, Packet& packet) = 0;
  /// A marked packet is lost on the link that leads to that port, or to that NIC.
  virtual void lost(uint32_t /*port*/, bool /*is_nic*/) {}
  // These three are called for a marked packet at the head of its buffer.
  virtual void routed(uint32_t input, uint32_t out_port) = 0;
  virtual void stalled(uint32_t input, Cycle now) = 0;
  virtual void credited(uint32_t input, Cycle now) = 0;
  /// `handle` names the packet until it has departed.
  virtual void crossed(uint32_t input, uint32_t port, uint32_t out_port, uint32_t handle,
                       const Packet& packet, Cycle now) = 0;
  /// The packet has got its time on a router's link.
  virtual void departed(uint32_t port, uint32_t handle, const Packet& packet, Instant start) = 0;

  virtual monitor::Sampling sampling() const = 0;
  /// Takes a message from a node that is no command to its NIC.
  virtual void hear(uint32_t nic, MessagePtr message) = 0;
  /// A node has given a tracked command. Returns which of its packets to mark.
  virtual uint64_t commanded(uint32_t nic, uint32_t number, const endpoint::Send& send,
                             Cycle created, uint64_t packets) = 0;
  /// The NIC drops a tracked command whose marked packet has not left.
  virtual void cancelled(uint32_t nic, uint32_t number, Cycle now) = 0;
  /// `sent` is when the packet's last flit has left the NIC.
  virtual void injected(uint32_t nic, const Packet& packet, Instant sent) = 0;
  virtual void finishedCommand(uint32_t nic, bool urgent, Cycle now, Instant sent) = 0;
  /// A marked packet arrives. Returns whether the NIC owes an acknowledgement at `last_flit`.
  virtual bool delivered(uint32_t nic, const Packet& packet, Cycle last_flit) = 0;
  /// The packet's message is whole.
  virtual monitor::Receipt joined(uint32_t nic, const Packet& packet, Cycle last_flit) = 0;

  bool owesAcknowledgements() const { return owed_ > 0; }
  /// The NIC sets the target of the packet's route.
  virtual std::optional<Packet> dueAcknowledgement(uint32_t nic, Cycle now) const = 0;
  virtual void acknowledged(uint32_t nic, const Packet& packet, Instant sent) = 0;

  virtual void serialize(Archive& archive) = 0;

 protected:
  bool marks_packets_ = false;
  bool sees_all_departures_ = false;
  uint32_t watched_ = 0;
  uint32_t owed_ = 0;
};

/// A monitor enters this in `Registry<ObserverChoice>`. Its parameters become the network's.
struct ObserverChoice {
  std::vector<Param> (*params)();
  /// `monitor` is the network's port of that name.
  std::unique_ptr<Observer> (*make)(Context& context, Port monitor, ObservedPart part,
                                    const Params& params);
};

}  // namespace orrery::packet
