// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/nics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "network/endpoints.h"
#include "network/packet/fabric_cycle.h"

namespace orrery::network {

using endpoint::Send;

/// A NIC looks past at most this many messages that congestion control holds back.
constexpr size_t kLookAhead = 64;

Nics::Nics(Context& context, const Shard& shard, const Params& params, Fabric& fabric,
           packet::Observer* observer, Time cycle_ticks)
    : context_(context),
      shard_(shard),
      fabric_(fabric),
      observer_(observer),
      cycle_ticks_(cycle_ticks),
      classes_(shard.hardware.classes()),
      full_packet_flits_(
          static_cast<uint16_t>(shard.hardware.flitsFor(shard.hardware.packet_bytes))),
      sources_(shard, params),
      arbiter_(shard.hardware, shard.nodes.size()),
      limits_(shard, params, fabric),
      partials_(shard.nodes.size()),
      meter_(context, shard, params) {
  for (uint32_t nic = 0; nic < shard.nodes.size(); ++nic) {
    const NodeId node = shard.nodes[nic];
    const std::optional<Port> port = context.optionalPort("node" + std::to_string(node));
    sources_.add(port.has_value());
    for (uint64_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
      Sender& sender = senders_.emplace_back();
      sender.random = Random(params.integer("seed"), "nic", (traffic_class << 32U) | node);
      if (!port) continue;
      sender.node = static_cast<uint32_t>(nodes_.size());
      sender.queue = static_cast<uint32_t>(queues_.size());
      queues_.emplace_back();
    }
    if (!port) continue;
    nodes_.push_back({*port, nic});
  }
}

/// Synthetic traffic is of class 0.
void Nics::start() {
  for (uint32_t nic = 0; nic < shard_.nodes.size(); ++nic) {
    if (!sources_.offers(nic)) continue;
    Sender& sender = senderOf(nic, 0);
    takeOffer(nic, sender);
    if (sender.created != kNever) fabric_.wakeNic(nic, sender.created);
  }
}

Cycle Nics::receive(Port port, MessagePtr message) {
  const uint32_t nic = nodes_[port - nodes_.front().port].nic;
  const Cycle due =
      ((context_.now() + cycle_ticks_ - 1) / cycle_ticks_) + shard_.hardware.nic_latency;
  if (auto* const send = message->is<Send>()) {
    command(nic, *send, due);
    return due;
  }
  if (auto* const identity = message->is<endpoint::Identify>()) {
    identify(shard_, shard_.nodes[nic], *identity);
    if (observer_) identity->sampling = observer_->sampling();
    context_.send(port, std::move(message), 0);
  } else if (const auto* const cancelled = message->is<endpoint::Cancel>()) {
    cancel(nic, cancelled->job, due);
  } else if (observer_) {
    observer_->hear(nic, std::move(message));
  } else {
    throw InputError("node ", shard_.nodes[nic],
                     " sent its NIC a message that is not for it; if that is for the monitor, port "
                     "'monitor' needs a link");
  }
  return kNever;
}

/// The shard may have run ahead by up to the NIC's latency, so the commands go only after that.
void Nics::cancel(uint32_t nic, uint32_t job, Cycle due) {
  if (fabric_.health()) resends_.cancel(nic, job, due);
  for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
    Sender& sender = senderOf(nic, traffic_class);
    sender.attention = std::min(sender.attention, due);
    for (Command& command : queues_[sender.queue].commands) {
      if (command.send.job == job && !command.send.urgent) command.cancelled = due;
    }
  }
}

void Nics::command(uint32_t nic, Send& send, Cycle created) {
  checkSend(shard_, send);
  Sender& sender = senderOf(nic, send.traffic_class);
  Queue& queue = queues_[sender.queue];
  const uint64_t packets = shard_.hardware.packetsFor(send.bytes);
  send.urgent = send.urgent && packets == 1;
  Command command;
  command.created = created;
  command.number = ++nodes_[sender.node].commands_given;
  command.send = std::move(send);
  if (fabric_.health()) resends_.noteCommand(nic, command.number, command.send.job);
  if (command.send.tracked && observer_)
    command.marked_packet =
        observer_->commanded(nic, command.number, command.send, created, packets);
  if (command.send.urgent) {
    queue.urgent.push(std::move(command));
    sender.attention = std::min(sender.attention, created);
    fabric_.wakeNic(nic, created);
    return;
  }
  queue.commands.push(std::move(command));
  if (queue.commands.size() == 1) takeCommand(sender);
  if (queue.commands.size() == 1 || limits_.controlsCongestion()) fabric_.wakeNic(nic, created);
}

void Nics::takeOffer(uint32_t nic, Sender& sender) {
  const Sources::Offer offer = sources_.draw(nic, sender.random);
  sender.created = offer.created;
  sender.destination = offer.destination;
  setBytesLeft(sender, sources_.messageBytes());
  ++sender.messages;
  meter_.noteOldestUnsent(nic, sender.created);
}

void Nics::takeCommand(Sender& sender) {
  Queue& queue = queues_[sender.queue];
  sender.created = kNever;
  if (queue.commands.empty()) return;
  const Command& command = queue.current();
  sender.created = command.created;
  sender.destination = command.send.destination;
  setBytesLeft(sender, command.send.bytes - (command.packets_sent * shard_.hardware.packet_bytes));
  sender.messages = command.number;
  sender.attention = std::min(sender.attention, command.cancelled);
}

/// The turn goes back to the first command, unless the one at `turn` is due and may be interleaved.
void Nics::passTurn(Sender& sender, size_t turn, Cycle now) {
  Queue& queue = queues_[sender.queue];
  const bool has_turn =
      turn < std::min<size_t>(queue.commands.size(), shard_.hardware.nic_interleave) &&
      queue.commands[turn].created <= now;
  queue.turn = has_turn ? turn : 0;
  takeCommand(sender);
}

/// Drops the cancelled commands whose turn it is, and gives the turn to an urgent one that is due.
[[gnu::noinline]] void Nics::updateQueue(uint32_t nic, Sender& sender, Cycle now) {
  Queue& queue = queues_[sender.queue];
  while (!queue.commands.empty() && queue.current().cancelled <= now) {
    const Command& command = queue.current();
    if (command.send.tracked && observer_ && command.packets_sent <= command.marked_packet)
      observer_->cancelled(nic, command.number, now);
    queue.removeCurrent();
    passTurn(sender, queue.turn, now);
  }
  const bool sends_urgent = !queue.commands.empty() && queue.current().send.urgent;
  if (!queue.urgent.empty() && queue.urgent[0].created <= now && !sends_urgent) {
    queue.commands.insert(queue.placeOfTurn(), queue.urgent.pop());
  }
  sender.attention = queue.urgent.empty() ? kNever : queue.urgent[0].created;
  takeCommand(sender);
}

bool Nics::startsMessage(const Sender& sender) {
  return sender.node == kNone ? sender.bytes_left == sources_.messageBytes()
                              : queues_[sender.queue].current().packets_sent == 0;
}

/// When the NIC's limits let a sender go on. If congestion control holds its message back, the turn
/// goes to the first that it does not. It never holds an urgent message.
[[gnu::noinline]] Cycle Nics::heldUntil(uint32_t nic, Sender& sender, Cycle now) {
  Queue* const queue = sender.node == kNone ? nullptr : &queues_[sender.queue];
  Cycle free =
      queue && queue->current().send.urgent ? 0 : limits_.flowFree(nic, sender.destination);
  const size_t count = queue ? std::min(queue->commands.size(), kLookAhead) : 0;
  for (size_t turn = 0; free > now && turn < count; ++turn) {
    const Command& command = queue->commands[turn];
    if (command.created > now) break;
    if (command.cancelled <= now) continue;
    free = std::min(free, limits_.flowFree(nic, command.send.destination));
    if (free > now) continue;
    queue->turn = turn;
    takeCommand(sender);
  }
  return std::max(free, limits_.nicFree(nic, startsMessage(sender)));
}

/// Sends all that goes before new packets. Returns false if some of it must wait.
inline bool Nics::sendOwed(uint32_t nic, Cycle now) {
  if (observer_ && observer_->owesAcknowledgements() && !sendAcknowledgements(nic, now))
    return false;
  if (limits_.controlsCongestion() && !limits_.exchangeFeedback(nic, channelSetOf(nic, 0), now))
    return false;
  return resends_.isEmpty() || sendAgain(nic, now);
}

/// Whether a class may send a packet now. If it must wait for a time, it lowers `next` to that.
inline bool Nics::isReady(uint32_t nic, uint32_t traffic_class, Cycle now, Cycle& next) {
  Sender& sender = senderOf(nic, traffic_class);
  if (sender.attention <= now) updateQueue(nic, sender, now);
  const bool is_limited = limits_.apply() && sender.created <= now;
  if (const Cycle due = is_limited ? heldUntil(nic, sender, now) : sender.created; due > now) {
    next = std::min(next, due);
    return false;
  }
  return fabric_.mayInject(nic, channelSetOf(nic, traffic_class), sender.flits);
}

/// Returns the class that sends next, or `kNone`.
[[gnu::noinline]] uint32_t Nics::chooseClass(uint32_t nic, Cycle now, Cycle& next) {
  uint32_t ready = 0;
  for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class)
    ready |= isReady(nic, traffic_class, now, next) ? 1U << traffic_class : 0;
  return ready == 0 ? kNone : arbiter_.choose(nic, ready);
}

[[gnu::flatten]] void Nics::wake(uint32_t nic, Cycle now) {
  if (!sendOwed(nic, now)) return;
  Cycle next = kNever;
  for (;; next = kNever) {
    const uint32_t traffic_class =
        classes_ > 1 ? chooseClass(nic, now, next) : either(isReady(nic, 0, now, next), 0, kNone);
    if (traffic_class == kNone) break;
    if (senderOf(nic, traffic_class).node == kNone) {
      sendOffered(nic, now);
    } else {
      sendCommanded(nic, traffic_class, now);
    }
  }
  if (next != kNever) fabric_.wakeNic(nic, next);
}

/// The monitor's acknowledgements are of class 0, and go before any data. Returns false if one must
/// wait.
[[gnu::noinline]] bool Nics::sendAcknowledgements(uint32_t nic, Cycle now) {
  while (std::optional<Packet> packet = observer_->dueAcknowledgement(nic, now)) {
    packet->route.target = shard_.topology->routerOf(packet->destination);
    if (!fabric_.mayInject(nic, channelSetOf(nic, 0), packet->flits)) return false;
    const FineCycle sent = fabric_.inject(nic, channelSetOf(nic, 0), *packet);
    observer_->acknowledged(nic, *packet, fabric_.instantOf(sent));
  }
  return true;
}

/// The journey begins with the packet's time in the NIC.
[[gnu::noinline]] Journey Nics::startJourney(uint32_t nic, uint32_t traffic_class,
                                             const Packet& packet, bool seeks_blame,
                                             bool starts_message, Cycle now) {
  const Hardware::Link& link = shard_.hardware.link(kHostLink);
  const auto service = static_cast<Cycle>(std::ceil(packet.flits * link.cycles_per_flit));
  const Sender& sender = senderOf(nic, traffic_class);
  Journey journey{};
  journey.latency = link.latency;
  // The NIC's own limits may keep a packet longer than its link does.
  const FineCycle limited =
      std::max(packet.flits * shard_.hardware.nic_flit_time,
               starts_message && packet.created < now ? shard_.hardware.nic_message_time : 0);
  journey.longest = std::min<Cycle>(std::max(service, roundUp(limited)), Journey::kLongest);
  if (!seeks_blame) return journey;
  Queue* const queue = sender.node == kNone ? nullptr : &queues_[sender.queue];
  journey.job = Tracer::tokenOf(queue ? queue->current().send.job : endpoint::kNoJob);
  if (!queue) return journey;
  Tracer& tracer = fabric_.tracer();
  queue->stalls.send(tracer.beyond(fabric_.channelOf(nic, channelSetOf(nic, traffic_class))),
                     journey.job, packet.created, now, service, queue->current().send.urgent);
  queue->stalls.blame(journey, now - packet.created, tracer.savedByMending());
  const Topology& topology = *shard_.topology;
  if (topology.slowestSpeed() == 1) return journey;
  const NodeId node = shard_.nodes[nic];
  const uint32_t port = topology.firstPort(topology.routerOf(node)) + topology.hostPortOf(node);
  if (const double speed = topology.port(0, port).speed; speed < 1) {
    journey.slow = static_cast<float>(static_cast<double>(now - packet.created) * (1 - speed));
    journey.slow_port = port;
  }
  return journey;
}

endpoint::Transit Nics::inTicks(endpoint::Transit transit) const {
  transit.slow = std::min(transit.slow, transit.transmission) * cycle_ticks_;
  transit.foreign = std::min(transit.foreign, transit.transmission) * cycle_ticks_;
  transit.transmission *= cycle_ticks_;
  return transit;
}

void Nics::tellSent(const Sender& sender, const Command& command, const Journey& last, Cycle when) {
  auto done = std::make_unique<endpoint::Sent>();
  done->ticket = command.send.ticket;
  done->job = command.send.job;
  endpoint::Transit transit = fabric_.tracer().causesOf(last, done->job);
  transit.transmission = when - command.created;
  done->transit = inTicks(transit);
  tellNode(nodes_[sender.node], std::move(done), when);
}

Packet Nics::cutPacket(uint32_t nic, Sender& sender, Cycle now) {
  Packet packet;
  packet.created = sender.created;
  packet.route.target = shard_.topology->routerOf(sender.destination);
  packet.route.path_hash = static_cast<uint32_t>(sender.random.bits());
  packet.source = shard_.nodes[nic];
  packet.destination = sender.destination;
  packet.injected = static_cast<uint32_t>(now);
  packet.flits = sender.flits;
  setBytesLeft(sender, sender.bytes_left - nextBytes(sender));
  return packet;
}

FineCycle Nics::inject(uint32_t nic, uint32_t traffic_class, const Packet& packet,
                       const Journey* journey, Cycle now) {
  const FineCycle sent = fabric_.inject(nic, channelSetOf(nic, traffic_class), packet, journey);
  if (classes_ > 1) arbiter_.charge(nic, traffic_class, packet.flits);
  meter_.noteInjected(nic, packet, now);
  if (observer_ && (packet.has(Packet::Marked) || observer_->seesAllDepartures()))
    observer_->injected(nic, packet, fabric_.instantOf(sent));
  if (Sender& sender = senderOf(nic, traffic_class); shard_.hardware.channel_sets > 1)
    sender.channel_set = sender.random.below(shard_.hardware.channel_sets);
  return sent;
}

/// Sends a packet of the synthetic traffic.
void Nics::sendOffered(uint32_t nic, Cycle now) {
  Sender& sender = senderOf(nic, 0);
  const bool starts_message = sender.bytes_left == sources_.messageBytes();
  Packet packet = cutPacket(nic, sender, now);
  if (sources_.messageBytes() > shard_.hardware.packet_bytes) {
    packet.message = (sender.messages << Packet::kFlagBits) | Packet::NeedsJoining;
    if (sender.bytes_left == 0) {
      packet.envelope =
          fabric_.envelopes().add({sources_.messageBytes(), false, endpoint::kNoJob, {}});
    }
  }
  if (limits_.apply()) limits_.send(nic, packet, starts_message, false, now);
  Journey journey{};
  const bool is_traced = shard_.length.mode == RunLength::Mode::Background;
  if (is_traced) {
    packet.message |= Packet::Traced;
    journey = startJourney(nic, 0, packet, fabric_.tracer().hasCulprits(),
                           limits_.apply() && starts_message, now);
  }
  inject(nic, 0, packet, is_traced ? &journey : nullptr, now);
  if (sender.bytes_left == 0) takeOffer(nic, sender);
}

/// The last packet of a node's message carries its envelope.
void Nics::sendCommanded(uint32_t nic, uint32_t traffic_class, Cycle now) {
  Sender& sender = senderOf(nic, traffic_class);
  Queue& queue = queues_[sender.queue];
  Command& command = queue.current();
  Send& send = command.send;
  const bool starts_message = limits_.apply() && command.packets_sent == 0;
  outlasted_ |= shard_.length.mode == RunLength::Mode::Background && now >= sources_.end();
  Packet packet = cutPacket(nic, sender, now);
  const bool is_last = sender.bytes_left == 0;
  packet.message = (sender.messages << Packet::kFlagBits) | Packet::NeedsJoining;
  packet.origin = send.origin;
  if (command.packets_sent++ == command.marked_packet) packet.message |= Packet::Marked;
  if (is_last)
    packet.envelope =
        fabric_.envelopes().add({send.bytes, true, send.job, std::move(send.payload)});
  if (limits_.apply()) limits_.send(nic, packet, starts_message, send.urgent, now);
  // Where nothing else can be to blame, the last packet of a message is enough.
  const bool seeks_blame = fabric_.tracer().hasCulprits() || !send.is_only_job;
  Journey journey{};
  if (seeks_blame || is_last) {
    packet.message |= Packet::Traced;
    journey = startJourney(nic, traffic_class, packet, seeks_blame, starts_message, now);
  }
  const FineCycle sent =
      inject(nic, traffic_class, packet, packet.has(Packet::Traced) ? &journey : nullptr, now);
  if (is_last) {
    finishCommand(nic, sender, journey, sent, now);
  } else if (shard_.hardware.nic_interleave > 1 || queue.turn > 0) {
    passTurn(sender, queue.turn + 1, now);
  }
}

[[gnu::noinline]] void Nics::finishCommand(uint32_t nic, Sender& sender, const Journey& last,
                                           FineCycle sent, Cycle now) {
  Queue& queue = queues_[sender.queue];
  const Command& command = queue.current();
  if (command.send.ticket != 0) tellSent(sender, command, last, fabric_.ceilOf(sent));
  if (observer_) observer_->finishedCommand(nic, command.send.urgent, now, fabric_.instantOf(sent));
  queue.removeCurrent();
  passTurn(sender, queue.turn, now);
}

[[gnu::flatten]] void Nics::deliver(uint32_t nic, const Packet& packet, uint32_t handle,
                                    Cycle arrival) {
  if (limits_.apply()) {
    limits_.receive(nic, packet, arrival);
    if (packet.has(Packet::Feedback)) return;
  }
  if (packet.has(Packet::Marked)) {
    if (observer_->delivered(nic, packet, arrival)) fabric_.wakeNic(nic, arrival);
    if (packet.has(Packet::Acknowledges)) return;
  }
  meter_.noteDelivered(nic, packet, arrival);
  if (!packet.has(Packet::NeedsJoining)) {
    meter_.noteMessage(packet.created, arrival);
  } else {
    join(nic, packet, handle, arrival);
  }
}

/// Packets may overtake each other, so the one that tells the message's size can come at any point.
[[gnu::noinline]] void Nics::join(uint32_t nic, const Packet& packet, uint32_t handle,
                                  Cycle arrival) {
  const auto add_to = [&](Partial& partial) {
    ++partial.packets;
    if (packet.has(Packet::Traced)) partial.arrivals.add(fabric_.tracer().journey(handle), arrival);
    if (packet.envelope != kNone) partial.envelope = packet.envelope;
    return partial.envelope != kNone && partial.packets * shard_.hardware.packet_bytes >=
                                            fabric_.envelopes()[partial.envelope].bytes;
  };
  if (Partial alone; packet.envelope != kNone && add_to(alone))
    return completeMessage(nic, packet, alone, arrival);
  const auto place = partials_[nic].try_emplace({packet.source, packet.messageNumber()}).first;
  if (!add_to(place->second)) return;
  completeMessage(nic, packet, place->second, arrival);
  partials_[nic].erase(place);
}

void Nics::completeMessage(uint32_t nic, const Packet& packet, const Partial& whole,
                           Cycle arrival) {
  Envelope& envelope = fabric_.envelopes()[whole.envelope];
  meter_.noteMessage(packet.created, arrival);
  const monitor::Receipt receipt =
      observer_ ? observer_->joined(nic, packet, arrival) : monitor::Receipt();
  if (const uint32_t node = senderOf(nic, 0).node; envelope.from_node && node != kNone) {
    auto received = std::make_unique<endpoint::Received>();
    received->source = packet.source;
    received->bytes = envelope.bytes;
    received->job = envelope.job;
    received->receipt = receipt;
    received->transit =
        inTicks(whole.arrivals.transit(fabric_.tracer(), envelope.job, packet.created, arrival));
    received->payload = std::move(envelope.payload);
    tellNode(nodes_[node], std::move(received), arrival);
  }
  fabric_.envelopes().remove(whole.envelope);
}

void Nics::tellNode(const Node& node, MessagePtr message, Cycle cycle) {
  context_.send(node.port, std::move(message), (cycle * cycle_ticks_) - context_.now());
}

void Nics::report(Results& results) const {
  meter_.report(results, sources_.rates());
  limits_.report(results);
  if (outlasted_) {
    results.warn(concat("The synthetic traffic ended after ", sources_.end(),
                        " cycles, and the linked nodes sent their later messages without it; "
                        "give more cycles to cover the job."));
  }
}

void Nics::serialize(Archive& archive) {
  archive(senders_, nodes_, queues_, arbiter_, limits_, resends_, sources_, partials_, meter_,
          outlasted_);
}

}  // namespace orrery::network
