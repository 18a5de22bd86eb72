// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/network.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/memory.h"

namespace orrery::network {
namespace {

/// With its place in a calendar, and the slack of a list that doubles.
constexpr double kBytesPerPacket = 2 * sizeof(Packet);
/// A row of the table of links, on its way into the run directory.
constexpr double kResultBytesPerPort = 400;

/// How many packets all the buffers of the network hold.
double packetRoom(const Shard& shard) {
  const Hardware& hardware = shard.hardware;
  return 1.0 * shard.topology->portCount() * hardware.channels() * hardware.largestBuffer() /
         hardware.flitsFor(hardware.packet_bytes);
}

const packet::ObserverChoice* observerChoice() {
  const auto& choices = Registry<packet::ObserverChoice>::all();
  return choices.empty() ? nullptr : &choices.begin()->second;
}

std::vector<Port> openPeerPorts(Context& context, const Layout& layout) {
  std::vector<Port> ports;
  ports.reserve(layout.peers.size());
  for (const uint32_t peer : layout.peers)
    ports.push_back(context.port("peer" + std::to_string(peer)));
  return ports;
}

}  // namespace

std::vector<Param> Network::params() {
  const std::vector<Param> observer =
      observerChoice() ? observerChoice()->params() : std::vector<Param>();
  return ofPart("network", graphParams() + allRoutingParams()) + TrafficPattern::params() +
         Sources::params() + RunLength::params() + ofPart("network", Hardware::params()) +
         Health::params() + ofPart("network", Health::recoveryParams()) + observer +
         Layout::params() +
         std::vector{
             Param::integer("window", "1",
                            "The network runs this many cycles for each event of the engine. That "
                            "changes the speed and no result. It must divide the latencies between "
                            "components, and be at most nic_latency if nodes are linked.")
                 .atLeast("1")
                 .atMost("1e9")};
}

double Network::memoryNeeded(const Params& params) {
  const Shard whole(params);
  const Hardware& hardware = whole.hardware;
  const double nodes = whole.topology->nodeCount();
  const double ports = whole.topology->portCount();
  const double state = ((ports + nodes) * static_cast<double>(Fabric::bytesPerPort(hardware))) +
                       (ports * kResultBytesPerPort);
  if (!whole.length.first.isBounded()) return state;
  // Little's law on a minimal path, unless the run ends or the buffers are full before.
  const Hardware::Link& host = hardware.link(kHostLink);
  const double flits = hardware.flitsFor(hardware.packet_bytes);
  const double path = std::min(static_cast<double>(host.latency + whole.length.crossing),
                               static_cast<double>(whole.length.first.end));
  const double packets = nodes * params.number("load") * path / (flits * host.cycles_per_flit);
  return state + (std::min(packets, packetRoom(whole)) * kBytesPerPacket);
}

Network::Part::Part(Network& network, const Shard& shard, const Params& params)
    : observer(network.makeObserver(shard, params)),
      nics(network.context_, shard, params, fabric, observer.get(), network.cycle_ticks_),
      fabric(shard, params, network.exchange_, nics, observer.get()) {}

std::unique_ptr<packet::Observer> Network::makeObserver(const Shard& shard, const Params& params) {
  const packet::ObserverChoice* const choice = observerChoice();
  if (!choice) return nullptr;
  if (monitor_)
    return choice->make(context_, *monitor_, Fabric::describe(shard, cycle_ticks_), params);
  for (const Param& param : choice->params()) {
    if (!params.isDefault(param)) throw InputError(noEffectMessage(param.name, "a monitor"));
  }
  return nullptr;
}

Network::Network(Context& context, const Params& params, Hosting hosting)
    : context_(context),
      layout_(params, hosting,
              hosting == Hosting::Network ? 0 : static_cast<uint32_t>(params.integer("index"))),
      first_shard_(layout_.shards.front()),
      cycle_ticks_(cycleTicks(context.timeBase(), params)),
      last_cycle_(TimeBase::kLatest / cycle_ticks_),
      window_(params.integer("window")),
      turn_(layout_.shards.size() == 1 ? window_ : layout_.turn),
      expected_sends_(params.number("expected_sends")),
      first_destination_(layout_.destinationOf(first_shard_.first_router)),
      peer_ports_(openPeerPorts(context, layout_)),
      monitor_(context.optionalPort("monitor")),
      exchange_(layout_),
      parts_by_port_(peer_ports_.size() + (monitor_ ? 1 : 0)),
      control_(context, layout_, peer_ports_, params, cycle_ticks_,
               std::min(last_cycle_, kLastTrafficCycle)) {
  for (const Shard& shard : layout_.shards) {
    Part* const part = &parts_.emplace_back(*this, shard, params);
    parts_by_port_.insert(parts_by_port_.end(), part->nics.linkedNodes(), part);
  }
  checkWindow();
  const Health* const health = parts_.front().fabric.health();
  if (!health) return;
  courier_.emplace(context, layout_, peer_ports_, params);
  if (const Cycle least = (2 * first_shard_.length.crossing) + window_;
      health->timeout() <= least) {
    throw InputError("resend_timeout is ", params.text("resend_timeout"),
                     ", but must be longer than a round trip, which here is ",
                     static_cast<double>(least) * first_shard_.hardware.nanoseconds(), "ns");
  }
}

void Network::checkWindow() const {
  for (const uint32_t latency : layout_.peer_latencies) {
    if (latency % window_ != 0) {
      throw InputError("window is ", window_, ", but must divide the ", latency,
                       " cycles of a link between components");
    }
  }
  const bool has_nodes = !parts_by_port_.empty() && parts_by_port_.back();
  if (has_nodes && window_ > first_shard_.hardware.nic_latency) {
    throw InputError("window is ", window_, ", but can be at most the ",
                     first_shard_.hardware.nic_latency, " cycles of nic_latency");
  }
}

void Network::start() {
  for (Part& part : parts_) {
    part.nics.start();
    part.next = part.fabric.nextCycle();
  }
  wakeFor(gather());
}

/// The last cycle of a measured span is always run, so that the span gets closed.
void Network::wakeFor(Cycle cycle) {
  if (control_.spanEnd() != kNever) cycle = std::min(cycle, control_.spanEnd() - 1);
  if (cycle < control_.halt()) askFor(cycle - (cycle % window_));
}

void Network::askFor(Cycle window) {
  if (!asked_.empty() && asked_.back() <= window) return;
  if (window > last_cycle_) {
    throw InputError("the run needs more simulated time than its timebase can count, which is ",
                     static_cast<double>(last_cycle_) * first_shard_.hardware.cycle_seconds,
                     " s; choose a coarser --timebase, such as 1ns");
  }
  asked_.push_back(window);
  context_.wakeAt(window * cycle_ticks_, window);
}

void Network::receive(Port port, MessagePtr message) {
  if (port < peer_ports_.size()) {
    if (message->is<Batch>()) {
      receiveBatch(port, std::move(message));
    } else {
      auto* const lost = message->is<Losses>();
      lost ? returnLosses(std::move(lost->losses)) : control_.receive(*message);
      wakeFor(gather());
    }
    return;
  }
  Part* const part = parts_by_port_[port];
  if (!part) throw InputError("the port 'monitor' takes no messages; check what it is linked to");
  const Cycle cycle = part->nics.receive(port, std::move(message));
  part->next = std::min(part->next, cycle);
  wakeFor(cycle);
}

void Network::receiveBatch(Port port, MessagePtr message) {
  const auto& batch = static_cast<const Batch&>(*message);
  countUnderWay(batch, -1);
  const Cycle earliest = batch.earliest;
  const size_t place = layout_.destinationOf(batch.shard) - first_destination_;
  if (place >= parts_.size() || layout_.shards[place].first_router != batch.shard) {
    throw InputError("data for another component came on port peer", layout_.peers[port],
                     ": check the link, and that both ends have the same parameters");
  }
  Part& part = parts_[place];
  part.inbox.push_back({std::move(message)});
  part.next = std::min(part.next, earliest);
  if (earliest >= control_.halt()) return;
  if (earliest < first_unrun_ ||
      (earliest - (earliest % window_)) * cycle_ticks_ < context_.now()) {
    throw InputError(
        "data came too late on port peer", layout_.peers[port],
        ": that link's latency must be at most ",
        static_cast<double>(layout_.peer_latencies[port]) * first_shard_.hardware.nanoseconds(),
        "ns, and both ends must have the same parameters");
  }
  wakeFor(earliest);
}

void Network::wake(uint64_t tag) {
  if (tag == RunControl::kEndTag) {
    context_.release();
    return;
  }
  asked_.pop_back();
  const Cycle window_end = tag + window_;
  while (control_.spanEnd() <= window_end) {
    runUntil(control_.spanEnd());
    closeSpan();
  }
  first_unrun_ = std::min(window_end, control_.halt());
  const Cycle next = runUntil(first_unrun_);
  sendBatches();
  wakeFor(next);
  showProgress(tag);
}

void Network::showProgress(Cycle now) {
  if (expected_sends_ == 0) return control_.showProgress(now);
  uint64_t sent = 0;
  for (Part& part : parts_) sent += part.nics.meter().injected();
  context_.progress(static_cast<double>(sent) / expected_sends_);
}

Cycle Network::runUntil(Cycle end) {
  Cycle cycle = gather();
  for (; cycle < end; cycle = gather()) {
    const Cycle turn_end = std::min(cycle + turn_, end);
    for (Part& part : parts_) {
      if (part.next < turn_end) takeTurn(part, turn_end);
    }
  }
  return cycle;
}

void Network::closeSpan() {
  SpanSummary summary;
  for (Part& part : parts_) {
    summary.merge(part.nics.meter().summary());
    if (!first_shard_.length.outlastsSpans()) continue;
    part.nics.meter().measure(control_.nextSpan());
    part.fabric.measure(control_.nextSpan());
  }
  control_.closeSpan(summary);
}

void Network::sendBatches() {
  for (size_t place = 0; place < layout_.destinations.size(); ++place) {
    if (auto batch = exchange_.take(place)) {
      countUnderWay(*batch, 1);
      context_.send(peer_ports_[layout_.destinations[place].peer], std::move(batch), 0);
    }
  }
}

void Network::countUnderWay(const Batch& batch, int64_t sign) {
  packets_under_way_ += sign * static_cast<int64_t>(batch.packets.size());
  flits_under_way_ += sign * static_cast<int64_t>(batch.flits);
}

/// Between turns, what the shards sent each other moves to their inboxes.
Cycle Network::gather() {
  Cycle next = kNever;
  size_t destination = first_destination_;
  for (Part& part : parts_) {
    if (auto batch = exchange_.take(destination++)) {
      part.next = std::min(part.next, batch->earliest);
      part.inbox.push_back({std::move(batch)});
    }
    next = std::min(next, part.next);
  }
  return next;
}

void Network::takeTurn(Part& part, Cycle end) {
  part.fabric.prefetch();
  emptyInbox(part);
  part.next = part.fabric.runUntil(end);
  if (courier_) returnLosses(part.fabric.takeLosses());
  if (part.fabric.packetCount() > part.packets_checked) checkMemory(part);
}

void Network::returnLosses(std::vector<Loss> losses) {
  if (losses.empty()) return;
  for (Loss& loss : courier_->forward(std::move(losses))) {
    const RouterId router = first_shard_.topology->routerOf(loss.packet.source);
    Part& part = parts_[layout_.destinationOf(router) - first_destination_];
    part.next = std::min(part.next, loss.due);
    part.nics.takeBack(std::move(loss));
  }
}

/// Above saturation, packets pile up until the buffers are full, which no estimate can foresee.
void Network::checkMemory(Part& part) const {
  constexpr double kReserve = 64e6;
  part.packets_checked = part.fabric.packetCount() * 9 / 8;
  if (freeMemory() > kReserve + (static_cast<double>(part.packets_checked) * kBytesPerPacket))
    return;
  throw InputError(
      "the network's buffers are filling faster than this machine's memory allows: full, they "
      "would need about ",
      memoryText(packetRoom(first_shard_) * kBytesPerPacket),
      "; lower the load, the buffers or the cycles");
}

void Network::emptyInbox(Part& part) {
  for (const AnyMessage& item : part.inbox) static_cast<const Batch&>(*item.message).prefetch();
  for (AnyMessage& item : part.inbox) {
    std::unique_ptr<Batch> batch(static_cast<Batch*>(item.message.release()));
    part.fabric.accept(*batch);
    exchange_.recycle(std::move(batch));
  }
  part.inbox.clear();
}

void Network::finish(Results& results) {
  for (Part& part : parts_) {
    emptyInbox(part);
    part.fabric.report(results, control_.halt());
    part.nics.report(results);
  }
  results.sum("packets_in_flight", packets_under_way_);
  results.sum("credits_lost", -flits_under_way_);
  control_.report(results);
}

void Network::serialize(Archive& archive) {
  for (Part& part : parts_) {
    if (part.observer) part.observer->serialize(archive);
    archive(part.nics, part.fabric, part.inbox, part.next);
  }
  archive(control_, asked_, first_unrun_, packets_under_way_, flits_under_way_);
}

}  // namespace orrery::network
