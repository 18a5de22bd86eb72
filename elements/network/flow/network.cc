// SPDX-License-Identifier: BSD-3-Clause
#include "network/flow/network.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "network/endpoints.h"
#include "network/traffic/pattern.h"

namespace orrery::network::flow {
namespace {

/// A link takes this much memory, for its state and for its row in the table `links`.
constexpr double kBytesPerLink = 600;
/// A queue with more messages than this groups the further ones by their destinations.
constexpr uint32_t kLongQueue = 32;
/// A group has at most this many messages, and a queue has at most this many open groups.
constexpr uint32_t kLongestGroup = 64;
constexpr size_t kMostGroups = 64;

/// Rounds up, unless the excess over a whole tick is only a rounding error.
Time wholeTicks(double ticks) {
  const double whole = std::ceil(std::max(ticks, 0.0) * (1 - 1e-12));
  return whole < 0x1p62 ? static_cast<Time>(whole) : TimeBase::kLatest;
}

Shard wholeForFlows(Context& context, const Params& params) {
  if (isSynthetic(params)) {
    throw InputError(
        "synthetic traffic needs network_model packet; flows carry only the messages of nodes, as "
        "in the config skeleton");
  }
  if (context.optionalPort("monitor")) {
    throw InputError(
        "the monitor follows packets, so it needs network_model packet; under flow, leave port "
        "'monitor' without a link");
  }
  return Shard(params);
}

}  // namespace

double Network::memoryNeeded(const Params& params) {
  const auto topology = topologyOf(params);
  return kBytesPerLink * (topology->portCount() + topology->nodeCount());
}

Network::Network(Context& context, const Params& params)
    : context_(context),
      whole_(wholeForFlows(context, params)),
      cycle_(cycleTicks(context.timeBase(), params)),
      nic_latency_(cycle_ * whole_.hardware.nic_latency),
      message_ticks_(wholeTicks(static_cast<double>(whole_.hardware.nic_message_time) *
                                static_cast<double>(cycle_) / static_cast<double>(fine(1)))),
      expected_sends_(params.number("expected_sends")),
      ports_(whole_.topology->nodeCount(), kNone),
      fabric_(whole_, params, context.timeBase()),
      queues_(ports_.size() * whole_.hardware.classes()),
      nics_(ports_.size()) {
  for (const NodeId node : whole_.topology->liveNodes()) {
    if (const auto port = context.optionalPort("node" + std::to_string(node))) {
      ports_[node] = *port;
      nodes_.push_back(node);
    }
  }
}

void Network::receive(Port port, MessagePtr message) {
  const NodeId node = nodes_[port];
  const Time due = context_.timeBase().later(context_.now(), nic_latency_);
  if (auto* const send = message->is<endpoint::Send>()) {
    checkSend(whole_, *send);
    Transfer transfer{std::move(send->payload), send->bytes, send->ticket, due};
    transfer.source = node;
    transfer.destination = send->destination;
    transfer.call = {send->job, send->origin};
    transfer.bits.traffic_class = send->traffic_class;
    transfer.bits.is_urgent = send->urgent && whole_.hardware.packetsFor(send->bytes) == 1 ? 1 : 0;
    commands_.push_back({due, node, transfers_.add(std::move(transfer)), 0});
  } else if (auto* const identity = message->is<endpoint::Identify>()) {
    identify(whole_, node, *identity);
    identity->has_flows = true;
    return context_.send(port, std::move(message), 0);
  } else {
    commands_.push_back({due, node, kNone, message->as<endpoint::Cancel>().job});
  }
  if (!timer_ || timer_->time > due) askToWake();
}

void Network::wake(uint64_t /*tag*/) {
  timer_.reset();
  for (Time next = nextTime(); next < context_.now() + nic_latency_; next = nextTime()) {
    now_ = next;
    runInstant();
  }
  if (expected_sends_ > 0) context_.progress(static_cast<double>(delivered_) / expected_sends_);
  askToWake();
}

void Network::askToWake() {
  if (timer_) context_.cancel(*timer_);
  const Time next = nextTime();
  timer_ = next == kNoTime ? std::nullopt : std::optional(context_.wakeAt(next, 0));
}

/// Events that no longer count are dropped, so that they do not prolong the run.
Time Network::nextEvent() {
  while (!events_.empty() && alarmOf(events_.front()) != events_.front().time) {
    std::pop_heap(events_.begin(), events_.end(), std::greater());
    events_.pop_back();
  }
  return std::min(events_.empty() ? kNoTime : events_.front().time,
                  commands_.empty() ? kNoTime : commands_.front().due);
}

Time Network::nextTime() {
  const Time next = std::min(nextEvent(), fabric_.nextSolve().value_or(kNoTime));
  return fabric_.health() ? std::min(next, nextOutageEvent()) : next;
}

/// Returns the first whole tick that is at least `ticks` from now.
Time Network::after(double ticks) const {
  return context_.timeBase().later(now_, wholeTicks(ticks));
}

/// An earlier alarm of the same subject stays instead. When it rings, the subject sets another.
void Network::setAlarm(const Event& event) {
  if (alarmOf(event) <= event.time) return;
  alarmOf(event) = event.time;
  events_.push_back(event);
  std::push_heap(events_.begin(), events_.end(), std::greater());
}

void Network::runInstant() {
  if (fabric_.health()) followOutages();
  while (nextEvent() == now_) {
    if (!commands_.empty() && commands_.front().due == now_) {
      take(commands_.front());
      commands_.pop_front();
      continue;
    }
    const Event event = events_.front();
    alarmOf(event) = kNoTime;
    event.is_of_nic ? startMessages(event.subject) : progress(event.subject);
  }
  for (const Handle handle : fabric_.solve(now_)) plan(handle);
}

void Network::take(const Command& command) {
  if (command.transfer == kNone) return cancel(command.source, command.job);
  const Transfer& transfer = transfers_[command.transfer];
  if (transfer.bits.is_urgent != 0) return start(command.transfer);
  Queue& queue = queueOf(command.source, transfer.bits.traffic_class);
  if (queue.length == 0 && queue.sending == 0) queue.busy_period = {};
  enqueue(queue, command.transfer);
  startMessages(command.source);
}

/// In a long queue, a message moves up behind an earlier one to its destination. Many ranks'
/// messages to one node thus cost one flow.
void Network::enqueue(Queue& queue, Handle transfer) {
  if (++queue.length <= kLongQueue) return queue.waiting.push(transfers_, transfer);
  const NodeId destination = transfers_[transfer].destination;
  const auto group = std::find_if(queue.groups.begin(), queue.groups.end(),
                                  [&](const Group& own) { return own.destination == destination; });
  if (group == queue.groups.end()) {
    if (queue.groups.size() < kMostGroups) queue.groups.push_back({destination, transfer, 1});
    return queue.waiting.push(transfers_, transfer);
  }
  if (group->last == queue.waiting.last) {
    queue.waiting.push(transfers_, transfer);
  } else {
    transfers_[transfer].next = std::exchange(transfers_[group->last].next, transfer);
  }
  group->last = transfer;
  if (++group->length == kLongestGroup) queue.groups.erase(group);
}

/// Groups stand in the order of their messages, so only the first can end here.
Network::Handle Network::dequeue(Queue& queue) {
  const Handle transfer = queue.waiting.pop(transfers_);
  --queue.length;
  if (!queue.groups.empty() && queue.groups.front().last == transfer)
    queue.groups.erase(queue.groups.begin());
  if (!queue.waiting.isEmpty()) __builtin_prefetch(&transfers_[queue.waiting.first]);
  return transfer;
}

/// Returns the size of the run of messages to `destination` at the head of a queue.
double Network::bytesBehind(const Queue& queue, NodeId destination) const {
  double bytes = 0;
  Handle next = queue.waiting.first;
  for (uint32_t seen = 0; seen < kLongestGroup && next != kNone; ++seen) {
    const Transfer& transfer = transfers_[next];
    if (transfer.destination != destination) break;
    bytes += static_cast<double>(transfer.bytes);
    next = transfer.next;
  }
  return bytes;
}

/// A train that is still leaving the NIC is dropped whole, with its messages that have left.
void Network::cancel(NodeId node, uint32_t job) {
  const auto is_void = [&](const Command& resend) {
    if (resend.source != node || resend.job != job) return false;
    transfers_.remove(resend.transfer);
    return true;
  };
  resends_.erase(std::remove_if(resends_.begin(), resends_.end(), is_void), resends_.end());
  for (uint32_t traffic_class = 0; traffic_class < whole_.hardware.classes(); ++traffic_class) {
    Queue& queue = queueOf(node, traffic_class);
    queue.length = 0;
    queue.groups.clear();
    for (List waiting = std::exchange(queue.waiting, {}); !waiting.isEmpty();) {
      const Handle transfer = waiting.pop(transfers_);
      transfers_[transfer].call.job == job ? transfers_.remove(transfer) : enqueue(queue, transfer);
    }
    for (const Handle handle : std::vector(queue.trains)) {
      Train& train = trains_[handle];
      if (train.ends.call.job != job || !train.is_sending) continue;
      while (!train.started.isEmpty()) transfers_.remove(takeFirst(train).transfer);
      --queue.sending;
      stop(handle);
    }
  }
  startMessages(node);
}

void Network::startMessages(NodeId node) {
  for (uint32_t traffic_class = 0; traffic_class < whole_.hardware.classes(); ++traffic_class) {
    Queue& queue = queueOf(node, traffic_class);
    while (!queue.waiting.isEmpty() && queue.sending < whole_.hardware.nic_interleave) {
      const Time free = std::max(nics_[node].next_message, nics_[node].link_free);
      if (free > now_) return setAlarm({free, node, true});
      start(dequeue(queue));
    }
  }
}

/// Only an urgent message can come here before the NIC's message rate allows it. It then takes the
/// NIC's next turn, and the queued messages get the turns after that.
void Network::start(Handle transfer) {
  const Transfer& own = transfers_[transfer];
  const Links& links = fabric_.links();
  const double bytes = links.wireBytes(own.bytes) - own.arrived;
  const Time sendable = after(bytes / links.capacities()[links.injection(own.source)]);
  Nic& nic = nics_[own.source];
  const Time wait = std::max(nic.next_message, now_) - now_;
  nic.next_message = context_.timeBase().later(now_ + wait, message_ticks_);
  if (whole_.hardware.packetsFor(own.bytes) == 1 && sendPacket(transfer, bytes, sendable, wait)) {
    nic.link_free = std::max(nic.link_free, sendable);
  } else {
    joinTrain(transfer, bytes, sendable);
  }
}

/// Returns the causes of a message's wait in its NIC, until now.
endpoint::Transit Network::waitOf(const Transfer& transfer) {
  return queueOf(transfer.source, transfer.bits.traffic_class)
      .busy_period.scaledTo(now_ - transfer.created);
}

/// The packet leaves and arrives `wait` later than it would if it started now. Returns false if it
/// must become a flow instead.
bool Network::sendPacket(Handle handle, double bytes, Time sendable, Time wait) {
  Transfer& transfer = transfers_[handle];
  endpoint::Transit in_nic = waitOf(transfer);
  in_nic.transmission += wait;
  endpoint::Transit transit = in_nic;
  const Fabric::PacketFate fate =
      fabric_.sendPacket(transfer.ends(), bytes, transfer.bits.is_urgent != 0, now_, transit);
  if (fate.kind == Fabric::PacketFate::MustFlow) return false;
  tellSent(transfer, sendable + wait, in_nic.scaledTo(in_nic.transmission + (sendable - now_)));
  transfer.ticket = 0;
  if (fate.kind == Fabric::PacketFate::IsLost) {
    lose(handle);
  } else {
    deliver(handle, static_cast<double>(wait) + fate.ticks, transit);
  }
  return true;
}

/// The message extends a train to its destination that is still in the buffers, or starts another.
void Network::joinTrain(Handle handle, double bytes, Time sendable) {
  const Fabric::Ends ends = transfers_[handle].ends();
  Queue& queue = queueOf(ends.source, ends.traffic_class);
  const auto ahead = std::find_if(queue.trains.begin(), queue.trains.end(), [&](Handle number) {
    const Train& train = trains_[number];
    return !train.is_sending && train.ends.destination == ends.destination &&
           train.ends.call == ends.call;
  });
  const bool is_new = ahead == queue.trains.end();
  const Handle number = is_new ? queue.trains.emplace_back(trains_.add({ends})) : *ahead;
  Train& train = trains_[number];
  train.bytes += bytes;
  train.started.push(
      started_, started_.add({handle, kNone, now_, train.bytes, 0, waitOf(transfers_[handle])}));
  train.is_sending = true;
  train.sendable = sendable;
  ++queue.sending;
  if (is_new) {
    fabric_.start(number, ends, bytes, bytes + bytesBehind(queue, ends.destination), now_);
    // The backlog that this flow meets also holds back the NIC's later messages.
    Time& free = nics_[ends.source].link_free;
    free = std::max(free, now_ + fabric_.behindPackets(number).transmission);
  } else {
    fabric_.extend(number, bytes, now_);
  }
  fabric_.isCut(number) ? cut(number) : plan(number);
}

/// Takes the first message off a train, and out of the buffers.
Network::Started Network::takeFirst(Train& train) {
  const Handle first = train.started.pop(started_);
  started_.remove(first);
  queueOf(train).buffered -= started_[first].buffered;
  return started_[first];
}

/// Returns how many more bytes the buffers behind the train's NIC could hold.
double Network::roomFor(const Train& train) {
  const Links& links = fabric_.links();
  return std::max(links.buffer(links.injection(train.ends.source)) - queueOf(train).buffered, 0.0);
}

/// Sets the train's alarm for when its first message is through, or its last leaves the NIC. A
/// train that is new, or that another class starves, has no alarm until it gets a rate.
void Network::plan(Handle handle) {
  const Train& train = trains_[handle];
  const double rate = fabric_.rate(handle);
  if (rate <= 0 || train.started.isEmpty()) return;
  const double moved = fabric_.moved(handle, now_);
  // At its present rate a slow flow may outlast the time base, but it may also speed up. So its
  // alarm is at most halfway to the end of time.
  const double horizon = std::max(static_cast<double>(TimeBase::kLatest - now_) / 2, 1.0);
  const auto reaching = [&](double bytes) {
    return after(std::min((bytes - moved) / rate, horizon));
  };
  Time next = reaching(started_[train.started.first].end);
  if (train.is_sending)
    next = std::min(next, std::max(reaching(train.bytes - roomFor(train)), train.sendable));
  setAlarm({next, handle, false});
}

void Network::progress(Handle handle) {
  Train& train = trains_[handle];
  Queue& queue = queueOf(train);
  // Bytes that take less than a tick, or that a double cannot resolve, count as moved.
  const double moved = (fabric_.moved(handle, now_) * (1 + 1e-14)) + fabric_.rate(handle);
  const double left = std::max(train.bytes - moved, 0.0);
  if (train.is_sending && (left == 0 || (now_ >= train.sendable && left <= roomFor(train)))) {
    Started& last = started_[train.started.last];
    const Transfer& transfer = transfers_[last.transfer];
    if (transfer.ticket != 0) tellSent(transfer, now_, transitOf(last, handle));
    queue.busy_period.add(fabric_.causes(handle, now_).scaledTo(now_ - last.time));
    queue.buffered += last.buffered = left;
    train.is_sending = false;
    --queue.sending;
  }
  while (!train.started.isEmpty() && started_[train.started.first].end <= moved) {
    const Started first = takeFirst(train);
    endpoint::Transit transit = transitOf(first, handle);
    const double bytes = fabric_.links().wireBytes(transfers_[first.transfer].bytes);
    const endpoint::Transit behind = fabric_.behindPackets(handle);
    transit.add(behind);
    const double latency = fabric_.latency(handle) + static_cast<double>(behind.transmission) +
                           fabric_.waitAtSlowLinks(handle, bytes, now_, transit);
    deliver(first.transfer, latency, transit);
  }
  startMessages(train.ends.source);
  if (trains_[handle].started.isEmpty()) stop(handle);
  for (const Handle own : queue.trains) {
    if (own == handle || trains_[own].is_sending) plan(own);
  }
}

void Network::stop(Handle handle) {
  Queue& queue = queueOf(trains_[handle]);
  queue.trains.erase(std::find(queue.trains.begin(), queue.trains.end(), handle));
  if (queue.trains.empty()) queue.buffered = 0;
  trains_[handle].alarm = kNoTime;
  trains_.remove(handle);
  fabric_.stop(handle, now_);
}

endpoint::Transit Network::transitOf(const Started& started, Handle train) const {
  endpoint::Transit transit = started.queued;
  transit.add(fabric_.causes(train, now_).scaledTo(now_ - started.time));
  return transit;
}

void Network::tellSent(const Transfer& transfer, Time time, const endpoint::Transit& transit) {
  if (transfer.ticket == 0) return;
  auto sent = std::make_unique<endpoint::Sent>();
  sent->ticket = transfer.ticket;
  sent->job = transfer.call.job;
  sent->transit = transit;
  context_.send(ports_[transfer.source], std::move(sent), time - context_.now());
}

void Network::deliver(Handle handle, double latency, const endpoint::Transit& transit) {
  Transfer& transfer = transfers_[handle];
  const Time arrival = after(latency);
  ++delivered_;
  latencies_ += static_cast<double>(arrival - transfer.created);
  if (const Port port = ports_[transfer.destination]; port != kNone) {
    __builtin_prefetch(transfer.payload.message.get());
    auto received = std::make_unique<endpoint::Received>();
    received->source = transfer.source;
    received->bytes = transfer.bytes;
    received->job = transfer.call.job;
    received->transit = transit;
    received->payload = std::move(transfer.payload);
    context_.send(port, std::move(received), arrival - context_.now());
  }
  transfers_.remove(handle);
}

void Network::finish(Results& results) {
  results.note("Network model: flows");
  results.sum("routers", whole_.topology->routerCount());
  results.sum("nodes", whole_.topology->liveNodes().size());
  results.sum("messages_measured", delivered_);
  results.ratio("message_latency_mean_ns", latencies_, delivered_,
                context_.timeBase().seconds(1) * 1e9);
  if (fabric_.health()) results.sum("flows_cut", cuts_);
  fabric_.report(results);
}

void Network::serialize(Archive& archive) {
  archive(fabric_, transfers_, started_, trains_, queues_, nics_, commands_, resends_, cuts_,
          events_, now_, timer_, delivered_, latencies_);
}

}  // namespace orrery::network::flow
