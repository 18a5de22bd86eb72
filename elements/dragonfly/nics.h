// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/model.h"
#include "dragonfly/fabric.h"
#include "dragonfly/messages.h"
#include "dragonfly/traffic.h"
#include "dragonfly/traffic_meter.h"

namespace orrery::dragonfly {

/// The NICs of a slice. Each cuts its messages into packets, one message of a class after another,
/// and joins the packets that it receives. Messages come from its node port if that has a link, and
/// otherwise from the synthetic traffic.
///
/// A synthetic source draws its next message only when it has sent the one before, dated when it
/// would have been offered. So its queue is unbounded and still takes no memory.
class Nics final : public Endpoints {
 public:
  static std::vector<Param> params();
  /// Opens the ports "node%d" that have links. `fabric` need not be constructed yet.
  Nics(Context& context, const Slice& slice, const Params& params, Fabric& fabric, Probe& probe,
       Time cycle_ticks);

  size_t linkedNodes() const { return nics_by_port_.size(); }
  void start();
  /// Queues a node's message. Returns the cycle from which it can be sent.
  Cycle command(Port port, Send& send);
  void wake(uint32_t nic, Cycle now) override;
  void deliver(uint32_t nic, const Packet& packet, Cycle arrival) override;

  TrafficMeter& meter() { return meter_; }
  void report(Results& results) const;
  void serialize(Archive& archive);

 private:
  /// The message at the head of a NIC's queue for one traffic class.
  struct Sender {
    Random random;
    Cycle created = kNever;
    uint64_t bytes_left = 0;
    FineCycle clock = 0;   ///< When the synthetic source last offered a message.
    double gap_scale = 0;  ///< 1 / ln(1 - the chance of a message in one flit time).
    NodeId destination = 0;
    uint32_t messages = 0;
    uint32_t lane = 0;
    uint32_t node = kNone;   ///< Its place in `nodes_`, if a node drives it.
    uint32_t queue = kNone;  ///< And in `queues_`.
  };

  struct Command {
    Cycle created = 0;
    Send send;
    uint32_t number = 0;
    uint64_t marked_packet = kNever;
    uint64_t packets_sent = 0;
    void serialize(Archive& archive) {
      archive(created, send, number, marked_packet, packets_sent);
    }
  };

  struct Node {
    Port port = 0;
    uint32_t commands_given = 0;
  };

  struct Queue {
    std::deque<Command> commands;
    std::deque<Command> urgent;  ///< Each moves to the front of `commands` when it is due.
    void serialize(Archive& archive) { archive(commands, urgent); }
  };

  /// A message of which some packets have come.
  struct Partial {
    uint64_t packets = 0;
    uint32_t envelope = kNone;
  };
  using MessageKey = std::pair<NodeId, uint32_t>;

  Sender& senderOf(uint32_t nic, uint32_t traffic_class) {
    return senders_[(nic * classes_) + traffic_class];
  }
  uint32_t laneOf(uint32_t nic, uint32_t traffic_class) {
    return (traffic_class * slice_.hardware.lanes) + senderOf(nic, traffic_class).lane;
  }
  uint32_t nextBytes(const Sender& sender) const {
    return static_cast<uint32_t>(
        std::min<uint64_t>(sender.bytes_left, slice_.hardware.packet_bytes));
  }
  void takeNextMessage(uint32_t nic, Sender& sender);
  void sendPacket(uint32_t nic, uint32_t traffic_class, Cycle now);
  void promoteUrgent(uint32_t nic, Sender& sender, Cycle now);
  bool sendAcknowledgements(uint32_t nic, Cycle now);
  void join(uint32_t nic, const Packet& packet, Cycle arrival);
  void tellNode(const Node& node, MessagePtr message, Cycle cycle);

  Context& context_;
  const Slice& slice_;
  Fabric& fabric_;
  Probe& probe_;
  Time cycle_ticks_;
  uint32_t classes_;
  std::shared_ptr<const TrafficPattern> pattern_;
  double load_;
  uint64_t message_bytes_;
  Cycle last_offer_;  ///< The synthetic sources offer nothing from this cycle on.
  FineCycle flit_time_;
  std::vector<double> rates_;
  std::map<Port, uint32_t> nics_by_port_;

  std::vector<Sender> senders_;
  std::vector<Node> nodes_;
  std::deque<Queue> queues_;
  ClassArbiter arbiter_;
  uint32_t urgent_commands_ = 0;
  std::map<MessageKey, Partial> partials_;
  TrafficMeter meter_;
  bool outlasted_ = false;  ///< Whether a node has sent after the synthetic traffic ended.
};

}  // namespace orrery::dragonfly
