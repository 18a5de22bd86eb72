// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/nics.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace orrery::dragonfly {

std::vector<Param> Nics::params() {
  return {
      Param::number("load", "0.5",
                    "The flits that each node offers, as a share of its link's bandwidth.")
          .atMost("1")
          .needs(kSynthetic, isSynthetic),
      Param::quantity("message_size", "B", "", "Of the synthetic traffic. Unset, one packet.")
          .atLeast("1B")
          .atMost("1TiB")
          .needs(kSynthetic, isSynthetic),
  };
}

Nics::Nics(Context& context, const Slice& slice, const Params& params, Fabric& fabric, Probe& probe,
           Time cycle_ticks)
    : context_(context),
      slice_(slice),
      fabric_(fabric),
      probe_(probe),
      cycle_ticks_(cycle_ticks),
      classes_(slice.hardware.classes()),
      pattern_(TrafficPattern::of(params)),
      load_(params.number("load")),
      message_bytes_(messageBytes(params)),
      last_offer_(slice.length.mode == RunLength::Mode::Background ? slice.length.first.end
                                                                   : kLastCycle),
      flit_time_(slice.hardware.flitTime({0, 0, LinkClass::Host, 1})),
      arbiter_(slice.hardware, slice.nodes.size()),
      meter_(context, slice, params) {
  for (uint32_t nic = 0; nic < slice.nodes.size(); ++nic) {
    const NodeId node = slice.nodes[nic];
    const std::optional<Port> port = context.optionalPort("node" + std::to_string(node));
    rates_.push_back(pattern_ && !port ? pattern_->rate(node) : 0);
    for (uint64_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
      Sender& sender = senders_.emplace_back();
      sender.random = Random(params.integer("seed"), "nic", (traffic_class << 32U) | node);
      sender.gap_scale =
          1 / std::log1p(-load_ * rates_.back() / slice.hardware.messageFlits(message_bytes_));
      if (!port) continue;
      sender.node = static_cast<uint32_t>(nodes_.size());
      sender.queue = static_cast<uint32_t>(queues_.size());
      queues_.emplace_back();
    }
    if (!port) continue;
    if (pattern_ && slice.length.mode != RunLength::Mode::Background) {
      throw InputError("node ", node,
                       " is linked, but the network would stop with its synthetic traffic; "
                       "set traffic to none, or background to on");
    }
    nics_by_port_[*port] = nic;
    nodes_.push_back({*port});
  }
}

/// Synthetic traffic is of class 0.
void Nics::start() {
  for (uint32_t nic = 0; nic < rates_.size(); ++nic) {
    if (load_ * rates_[nic] == 0) continue;
    Sender& sender = senderOf(nic, 0);
    takeNextMessage(nic, sender);
    if (sender.created != kNever) fabric_.wakeNic(nic, sender.created);
  }
}

Cycle Nics::command(Port port, Send& send) {
  const Topology& topology = *slice_.topology;
  if (send.destination >= topology.nodeCount() ||
      !topology.isUp(topology.routerOf(send.destination))) {
    throw InputError("a message is addressed to node ", send.destination, ", which ",
                     send.destination < topology.nodeCount() ? "has failed" : "does not exist");
  }
  if (send.traffic_class >= classes_) {
    throw InputError("a message has traffic class ", int{send.traffic_class},
                     ", but class_shares gives only ", classes_, "; list a share for each class");
  }
  const uint32_t nic = nics_by_port_.at(port);
  const Cycle created =
      ((context_.now() + cycle_ticks_ - 1) / cycle_ticks_) + slice_.hardware.nic_latency;
  Sender& sender = senderOf(nic, send.traffic_class);
  Queue& queue = queues_[sender.queue];
  const uint64_t packets = slice_.hardware.packetsFor(send.bytes);
  send.urgent = send.urgent && packets == 1;
  Command command{created, std::move(send), ++nodes_[sender.node].commands_given};
  if (command.send.tracked) {
    command.marked_packet =
        probe_.commanded(nic, command.number, command.send.urgent, created, packets);
  }
  if (command.send.urgent) {
    queue.urgent.push_back(std::move(command));
    ++urgent_commands_;
    fabric_.wakeNic(nic, created);
    return created;
  }
  queue.commands.push_back(std::move(command));
  if (queue.commands.size() == 1) {
    takeNextMessage(nic, sender);
    fabric_.wakeNic(nic, created);
  }
  return created;
}

void Nics::takeNextMessage(uint32_t nic, Sender& sender) {
  sender.created = kNever;
  if (sender.node == kNone) {
    // In each flit time a message is offered with a fixed chance, so the gaps are geometric.
    const double gap = 1 + std::floor(std::log(1 - sender.random.uniform()) * sender.gap_scale);
    if (gap * static_cast<double>(flit_time_) <
        static_cast<double>(fine(last_offer_) - sender.clock)) {
      sender.clock += static_cast<uint64_t>(static_cast<int64_t>(gap)) * flit_time_;
      sender.created = roundDown(sender.clock - flit_time_);
      sender.destination = pattern_->drawDestination(slice_.nodes[nic], sender.random);
      sender.bytes_left = message_bytes_;
      ++sender.messages;
    }
    meter_.noteOldestUnsent(nic, sender.created);
  } else if (const auto& commands = queues_[sender.queue].commands; !commands.empty()) {
    const Command& command = commands.front();
    sender.created = command.created;
    sender.destination = command.send.destination;
    sender.bytes_left = command.send.bytes - (command.packets_sent * slice_.hardware.packet_bytes);
    sender.messages = command.number;
  }
}

void Nics::promoteUrgent(uint32_t nic, Sender& sender, Cycle now) {
  if (sender.node == kNone) return;
  Queue& queue = queues_[sender.queue];
  if (queue.urgent.empty() || queue.urgent.front().created > now) return;
  if (!queue.commands.empty() && queue.commands.front().send.urgent) return;
  queue.commands.push_front(std::move(queue.urgent.front()));
  queue.urgent.pop_front();
  --urgent_commands_;
  takeNextMessage(nic, sender);
}

void Nics::wake(uint32_t nic, Cycle now) {
  if (probe_.owesAcknowledgements() && !sendAcknowledgements(nic, now)) return;
  for (;;) {
    uint32_t ready = 0;
    Cycle next = kNever;
    for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
      Sender& sender = senderOf(nic, traffic_class);
      if (urgent_commands_ > 0) promoteUrgent(nic, sender, now);
      if (sender.created > now) {
        next = std::min(next, sender.created);
      } else if (fabric_.mayInject(nic, laneOf(nic, traffic_class),
                                   slice_.hardware.flitsFor(nextBytes(sender)))) {
        ready |= 1U << traffic_class;
      }
    }
    if (ready == 0) {
      if (next != kNever) fabric_.wakeNic(nic, next);
      return;
    }
    sendPacket(nic, classes_ == 1 ? 0 : arbiter_.choose(nic, ready), now);
  }
}

/// They are of class 0, and go before any data. Returns false if one must wait.
bool Nics::sendAcknowledgements(uint32_t nic, Cycle now) {
  while (const std::optional<Packet> packet = probe_.dueAcknowledgement(nic, now)) {
    if (!fabric_.mayInject(nic, laneOf(nic, 0), packet->flits)) return false;
    probe_.acknowledged(nic, *packet, fabric_.inject(nic, laneOf(nic, 0), *packet));
  }
  return true;
}

void Nics::sendPacket(uint32_t nic, uint32_t traffic_class, Cycle now) {
  Sender& sender = senderOf(nic, traffic_class);
  Command* const command = sender.node == kNone ? nullptr : &queues_[sender.queue].commands.front();
  outlasted_ = outlasted_ || (command && now >= last_offer_);
  const uint32_t bytes = nextBytes(sender);
  Packet packet;
  packet.created = sender.created;
  packet.route.target = slice_.topology->routerOf(sender.destination);
  packet.route.salt = static_cast<uint32_t>(sender.random.bits());
  packet.source = slice_.nodes[nic];
  packet.destination = sender.destination;
  packet.injected = static_cast<uint32_t>(now);
  packet.flits = static_cast<uint16_t>(slice_.hardware.flitsFor(bytes));
  sender.bytes_left -= bytes;
  if (command || bytes < message_bytes_) {
    packet.message = (sender.messages << Packet::kFlagBits) | Packet::NeedsJoining;
    if (command) {
      packet.origin = command->send.origin;
      if (command->packets_sent++ == command->marked_packet) packet.message |= Packet::Marked;
    }
    if (sender.bytes_left == 0) {
      packet.envelope = fabric_.envelopes().add(
          command ? Envelope{command->send.bytes, true, std::move(command->send.payload)}
                  : Envelope{message_bytes_, false, {}});
    }
  }
  const FineCycle sent = fabric_.inject(nic, laneOf(nic, traffic_class), packet);
  if (classes_ > 1) arbiter_.charge(nic, traffic_class, packet.flits);
  meter_.noteInjected(nic, packet, now);
  probe_.injected(nic, packet, sent);
  if (slice_.hardware.lanes > 1) sender.lane = sender.random.below(slice_.hardware.lanes);
  if (sender.bytes_left > 0) return;
  if (command) {
    if (command->send.ticket != 0) {
      auto done = std::make_unique<Sent>();
      done->ticket = command->send.ticket;
      tellNode(nodes_[sender.node], std::move(done), roundUp(sent));
    }
    probe_.finishedCommand(nic, command->send.urgent, now, sent);
    queues_[sender.queue].commands.pop_front();
  }
  takeNextMessage(nic, sender);
}

void Nics::deliver(uint32_t nic, const Packet& packet, Cycle arrival) {
  if (packet.has(Packet::Marked)) {
    if (probe_.delivered(nic, packet, arrival)) fabric_.wakeNic(nic, arrival);
    if (packet.has(Packet::Acknowledges)) return;
  }
  meter_.noteDelivered(nic, packet, arrival);
  if (!packet.has(Packet::NeedsJoining)) {
    meter_.noteMessage(packet.created, arrival);
  } else {
    join(nic, packet, arrival);
  }
}

/// Packets may overtake each other, so the one that tells the message's size can come at any point.
void Nics::join(uint32_t nic, const Packet& packet, Cycle arrival) {
  const auto place = partials_.try_emplace({packet.source, packet.messageNumber()}).first;
  Partial& partial = place->second;
  ++partial.packets;
  if (packet.envelope != kNone) partial.envelope = packet.envelope;
  if (partial.envelope == kNone) return;
  Envelope& envelope = fabric_.envelopes()[partial.envelope];
  if (partial.packets < slice_.hardware.packetsFor(envelope.bytes)) return;

  meter_.noteMessage(packet.created, arrival);
  probe_.joined(nic, packet, arrival);
  if (const uint32_t node = senderOf(nic, 0).node; envelope.from_node && node != kNone) {
    auto received = std::make_unique<Received>();
    received->source = packet.source;
    received->bytes = envelope.bytes;
    received->payload = std::move(envelope.payload);
    tellNode(nodes_[node], std::move(received), arrival);
  }
  fabric_.envelopes().remove(partial.envelope);
  partials_.erase(place);
}

void Nics::tellNode(const Node& node, MessagePtr message, Cycle cycle) {
  context_.send(node.port, std::move(message), (cycle * cycle_ticks_) - context_.now());
}

void Nics::report(Results& results) const {
  meter_.report(results, rates_);
  if (outlasted_) {
    results.warn(
        concat("The synthetic traffic ended after ", last_offer_,
               " cycles, and the linked nodes "
               "sent their later messages without it; give more cycles to cover the job."));
  }
}

void Nics::serialize(Archive& archive) {
  archive(senders_, nodes_, queues_, arbiter_, urgent_commands_, partials_, meter_, outlasted_);
}

}  // namespace orrery::dragonfly
