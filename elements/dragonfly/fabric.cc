// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/fabric.h"

#include <algorithm>
#include <utility>

namespace orrery::dragonfly {
namespace {

/// Far enough for a link's latency and a full buffer ahead of it, which covers most events.
uint64_t calendarReach(const Hardware& hardware) {
  double reach = 0;
  for (const Hardware::Link& link : hardware.links) {
    reach = std::max(reach, link.latency + (link.buffer_flits * link.cycles_per_flit));
  }
  return static_cast<uint64_t>(reach);
}

/// Compares times that have wrapped, given that they lie within 2^31 cycles of each other.
bool isEarlier(uint32_t first, uint32_t second) { return static_cast<int32_t>(first - second) < 0; }

constexpr size_t kMostPortsToPrefetch = 1024;

/// Brings an item into the cache. A processor drops most of a burst of prefetch hints, but overlaps
/// the misses of real reads.
template <class T>
void touch(const T& item) {
  static_cast<void>(*reinterpret_cast<const volatile char*>(&item));
}

template <class T>
void touchAll(const std::vector<T>& items) {
  constexpr size_t kLine = 64;
  for (size_t index = 0; index < items.size(); index += kLine / sizeof(T)) touch(items[index]);
}

}  // namespace

Fabric::Fabric(const Slice& slice, const Params& params, Exchange& exchange, Endpoints& endpoints,
               Probe& probe)
    : slice_(slice),
      topology_(*slice.topology),
      hardware_(slice.hardware),
      exchange_(exchange),
      endpoints_(endpoints),
      probe_(probe),
      routing_(routingChoice(params)),
      policy_(routing_.make(topology_, params)),
      channel_count_(hardware_.channels()),
      first_port_(topology_.firstPort(slice.first_router)),
      first_nic_port_(slice.routerPorts()),
      revises_(routing_.has(RoutingChoice::Revises)),
      has_classes_(hardware_.classes() > 1),
      is_observed_(probe.isLinked() || routing_.has(RoutingChoice::SeesAllQueues) ||
                   routing_.has(RoutingChoice::HearsNotices)),
      arrivals_(calendarReach(hardware_)),
      credits_(calendarReach(hardware_)),
      wakes_(calendarReach(hardware_)),
      output_queues_(hardware_, first_nic_port_),
      link_wakes_(has_classes_ ? calendarReach(hardware_) : 0),
      notices_(slice, params),
      span_(slice.length.first),
      due_(firstChannel(first_nic_port_ + static_cast<uint32_t>(slice.nodes.size()))) {
  const size_t port_count = first_nic_port_ + slice.nodes.size();
  ports_.reserve(port_count);
  channels_.reserve(port_count * channel_count_);
  uint32_t nic_port = first_nic_port_;
  for (RouterId router = slice.first_router; router < slice.end_router; ++router) {
    randoms_.emplace_back(params.integer("seed"), "router", router);
    for (const Topology::Port& port : topology_.ports(router)) {
      const uint32_t far = topology_.firstPort(port.far_router) + port.far_port;
      const uint32_t far_here = port.link_class == LinkClass::Host ? nic_port++ : far - first_port_;
      addPort(router, port, slice.holds(port.far_router) ? far_here : far);
    }
  }
  for (const NodeId node : slice.nodes) {
    const RouterId router = topology_.routerOf(node);
    const uint32_t port = node - topology_.firstNode(router);
    addPort(router, topology_.port(router, port), portAt(router, port));
  }
  if (routing_.has(RoutingChoice::SeesAllQueues)) growths_.resize(port_count);
}

void Fabric::addPort(RouterId router, const Topology::Port& port, uint32_t far_port) {
  const Hardware::Link& link = hardware_.link(port.link_class);
  for (uint32_t number = 0; number < channel_count_; ++number) {
    Channel& channel = channels_.emplace_back();
    channel.port = static_cast<uint32_t>(ports_.size());
    channel.number = static_cast<uint8_t>(number);
    channel.lane_start = static_cast<uint8_t>(number - (number % hardware_.channels_per_lane));
    channel.credits = link.buffer_flits;
  }
  PortState& state = ports_.emplace_back();
  state.flit_time = hardware_.flitTime(port);
  state.latency = link.latency;
  state.far_port = far_port;
  state.router = router;
  state.link_class = port.link_class;
  if (!slice_.holds(port.far_router)) {
    state.far_end = FarEnd::OtherSlice;
    state.destination = exchange_.layout().destinationOf(port.far_router);
  } else if (far_port >= first_nic_port_) {
    state.far_end = FarEnd::Nic;
  }
}

Cycle Fabric::nextCycle() const {
  return std::min({arrivals_.next(), credits_.next(), wakes_.next(), notices_.nextCycle(),
                   has_classes_ ? link_wakes_.next() : kNever});
}

// One function, so that the stages of a hop share their registers.
[[gnu::flatten]] Cycle Fabric::runUntil(Cycle end) {
  Cycle cycle = nextCycle();
  for (; cycle < end; cycle = nextCycle()) runCycle(cycle);
  return cycle;
}

void Fabric::runCycle(Cycle now) {
  now_ = now;
  arrivals_.takeInOrder(now, landing_);
  landings_ += landing_.size();
  for (const Arrival& arrival : landing_) {
    touch(packets_[arrival.packet]);
    touch(ports_[channels_[arrival.channel].port]);
  }
  credits_.take(now, [this](const Credit& credit) { takeCredit(credit); });
  if (notices_.nextCycle() == now) announceCongestion();
  wakes_.take(now, [this](uint32_t id) { due_.insert(id); });
  for (const Arrival& arrival : landing_) land(arrival);

  const size_t count = due_.drainInto(sorted_due_);
  const uint32_t* due = sorted_due_.data();
  const uint32_t* const end = due + count;
  for (; due != end && *due < firstChannel(first_nic_port_); ++due) serve(*due);
  if (has_classes_) serveLinks();
  forwardDepartures();
  for (; due != end; ++due) endpoints_.wake(channels_[*due].port - first_nic_port_, now);
}

void Fabric::land(const Arrival& arrival) {
  Channel& input = channels_[arrival.channel];
  Packet& packet = packets_[arrival.packet];
  packet.next = kNone;
  if (probe_.inspects(packet)) probe_.placed(arrival.channel, input.port, packet);
  const uint32_t last = std::exchange(input.last, arrival.packet);
  if (input.first != kNone) {
    packets_[last].next = arrival.packet;
    return;
  }
  input.first = arrival.packet;
  // A path that is settled does not depend on who else moves in this cycle.
  const bool is_settled = packet.hops > 0 && !revises_ && !packet.has(Packet::Marked);
  if (!is_settled || route(arrival.channel, packet)) due_.insert(arrival.channel);
}

void Fabric::serve(uint32_t id) {
  // Only the first of a port's line for the crossbar is ever woken. It takes the others along.
  PortState& port = ports_[channels_[id].port];
  const bool leads_line = channels_[id].state == Channel::State::AwaitsCrossbar;
  for (;;) {
    if (leads_line) {
      port.first_crosser = channels_[id].next_waiter;
      cross(id);
    }
    const bool line_goes_on = leads_line && port.first_crosser != kNone;
    advance(id);
    if (!line_goes_on) return;
    id = port.first_crosser;
    if (roundDown(port.crossbar_input_free) > now_) {
      wakes_.add(roundDown(port.crossbar_input_free), id);
      return;
    }
  }
}

/// Moves a buffer's packets on, until it is empty or its first must wait.
void Fabric::advance(uint32_t id) {
  const Channel& input = channels_[id];
  const PortState& port = ports_[input.port];
  while (input.first != kNone) {
    Packet& packet = packets_[input.first];
    if (input.state == Channel::State::Unrouted) {
      choosePath(port.router, packet);
      const bool is_ready = route(id, packet);
      if (packet.has(Packet::Marked)) probe_.routed(id, input.out_port);
      if (!is_ready) return;
    }
    if (input.state != Channel::State::HasCredits && !claimCredits(id, packet)) return;
    if (port.first_crosser != kNone || roundDown(port.crossbar_input_free) > now_) {
      awaitCrossbar(id);
      return;
    }
    cross(id);
  }
}

void Fabric::choosePath(RouterId here, Packet& packet) {
  Route& path = packet.route;
  if (here == path.target) return;
  if (packet.hops == 0) {
    policy_->choose(path, {here, randoms_[here - slice_.first_router], *this});
  } else if (revises_ && path.stage == 0 && !path.detoured) {
    policy_->revise(path, {here, randoms_[here - slice_.first_router], *this});
  }
}

/// Finds the packet's output. Returns whether it may go now; if not, it is woken when it may.
bool Fabric::route(uint32_t id, Packet& packet) {
  Channel& input = channels_[id];
  const PortState& port = ports_[input.port];
  const RouterId here = port.router;
  const bool ends = packet.route.arrive(topology_, here);
  const Route::Hop hop = packet.route.depart(topology_, here);
  packet.hops += ends ? 0 : 1;
  input.state = Channel::State::Routed;
  input.out_port =
      portAt(here, either(ends, packet.destination - topology_.firstNode(here), hop.port));
  input.out_channel = static_cast<uint8_t>(
      input.lane_start + either(ends, 0, std::min(hop.channel, hardware_.channels_per_lane - 1)));
  touch(channels_[firstChannel(input.out_port) + input.out_channel]);

  // Onto a faster link, cut-through must not outrun the packet's own last flit.
  const FineCycle out_flit_time = ports_[input.out_port].flit_time;
  if (port.flit_time <= out_flit_time) return true;
  const Cycle ready = packet.arrival + roundUp(packet.flits * (port.flit_time - out_flit_time));
  if (ready > now_) wakes_.add(ready, id);
  return ready <= now_;
}

/// Takes room for the whole packet in the next buffer, or joins the line for it.
bool Fabric::claimCredits(uint32_t id, const Packet& packet) {
  Channel& input = channels_[id];
  Channel& output = channels_[firstChannel(input.out_port) + input.out_channel];
  if (output.first_waiter == kNone && output.credits >= packet.flits) {
    output.credits -= packet.flits;
    return true;
  }
  uint32_t* place = &output.first_waiter;
  while (*place != kNone &&
         !(hardware_.oldest_first &&
           isEarlier(packet.injected, packets_[channels_[*place].first].injected))) {
    place = &channels_[*place].next_waiter;
  }
  if (place == &output.first_waiter && output.credits >= packet.flits) {
    output.credits -= packet.flits;  // Older than the larger packet that heads the line.
    return true;
  }
  input.next_waiter = std::exchange(*place, id);
  input.state = Channel::State::AwaitsCredits;
  if (packet.has(Packet::Marked)) probe_.stalled(id, now_);
  return false;
}

void Fabric::awaitCrossbar(uint32_t id) {
  Channel& input = channels_[id];
  PortState& port = ports_[input.port];
  input.state = Channel::State::AwaitsCrossbar;
  input.next_waiter = kNone;
  if (port.first_crosser == kNone) wakes_.add(roundDown(port.crossbar_input_free), id);
  uint32_t* place = &port.first_crosser;
  while (*place != kNone) place = &channels_[*place].next_waiter;
  *place = id;
}

/// An output serves inputs in the order of their requests, and an input is held until it is served.
void Fabric::cross(uint32_t id) {
  Channel& input = channels_[id];
  PortState& from = ports_[input.port];
  PortState& to = ports_[input.out_port];
  const uint32_t handle = input.first;
  const Packet& packet = packets_[handle];
  const FineCycle start = std::max({fine(now_), from.crossbar_input_free, to.crossbar_output_free});
  const FineCycle end = start + (packet.flits * hardware_.crossbar_flit_time);
  from.crossbar_input_free = end;
  to.crossbar_output_free = end;
  input.first = packet.next;
  input.state = Channel::State::Unrouted;
  const FineCycle last_flit_in = fine(packet.arrival) + (packet.flits * from.flit_time);
  returnCredit(input, packet.flits, roundDown(std::max(end, last_flit_in) - 1));
  const Cycle earliest = roundDown(start) + hardware_.router_latency;
  to.uncredited += packet.flits;
  if (is_observed_) noteCrossing(id, handle);
  if (has_classes_) {
    queueForLink(input, handle, earliest);
  } else {
    transmit(input.out_port, input.out_channel, handle, earliest);
  }
}

void Fabric::returnCredit(const Channel& input, uint32_t flits, Cycle freed) {
  const PortState& port = ports_[input.port];
  const uint32_t output = firstChannel(port.far_port) + input.number;
  if (port.far_end == FarEnd::OtherSlice) {
    exchange_.to(port.destination).addCredit({freed + port.latency, output, flits});
  } else {
    credits_.add(freed + port.latency, {output, flits});
  }
}

[[gnu::noinline]] void Fabric::noteCrossing(uint32_t id, uint32_t handle) {
  const Channel& input = channels_[id];
  const PortState& to = ports_[input.out_port];
  const Packet& packet = packets_[handle];
  if (!growths_.empty()) {
    Growth& growth = growths_[input.out_port];
    growth = {now_, (growth.cycle == now_ ? growth.flits : 0) + packet.flits};
  }
  if (notices_.enabled() && to.link_class == LinkClass::Global)
    notices_.noteChange(to.router, now_);
  if (probe_.isWatching()) probe_.crossed(id, input.port, input.out_port, handle, packet, now_);
}

[[gnu::noinline]] void Fabric::queueForLink(const Channel& input, uint32_t handle, Cycle earliest) {
  if (output_queues_.earliest(input.out_port) == kNever) {
    link_wakes_.add(std::max(earliest, roundDown(ports_[input.out_port].link_free)),
                    input.out_port);
  }
  output_queues_.push(input.out_port,
                      {earliest, handle, packets_[handle].flits, input.out_channel});
}

[[gnu::noinline]] void Fabric::serveLinks() {
  link_wakes_.takeInOrder(now_, free_links_);
  for (const uint32_t port : free_links_) {
    Cycle next = now_;
    while (next <= now_) {
      const OutputQueues::Item item = output_queues_.pop(port, now_);
      transmit(port, item.channel, item.packet, now_);
      next = std::max(output_queues_.earliest(port), roundDown(ports_[port].link_free));
    }
    if (next != kNever) link_wakes_.add(next, port);
  }
}

void Fabric::transmit(uint32_t port, uint32_t channel, uint32_t handle, Cycle earliest) {
  const PortState& link = ports_[port];
  const FineCycle start = std::max(fine(earliest), link.link_free);
  if (is_observed_) probe_.departed(port, link.router, handle, packets_[handle], start);
  book(port, packets_[handle], start);
  departures_[static_cast<size_t>(link.far_end)].push_back({port, channel, handle, link.link_free});
}

void Fabric::book(uint32_t port, Packet& packet, FineCycle start) {
  PortState& link = ports_[port];
  link.link_free = start + (packet.flits * link.flit_time);
  countBusy({port, start, link.link_free});
  packet.arrival = roundDown(start) + link.latency;
}

void Fabric::countBusy(const Booking& booking) {
  ports_[booking.port].busy += span_.overlap(booking.start, booking.end);
  if (booking.end > fine(span_.end)) keepForLater(booking);
}

[[gnu::noinline]] void Fabric::keepForLater(const Booking& booking) {
  later_bookings_.push_back(booking);
}

void Fabric::forwardDepartures() {
  auto& [to_routers, to_nics, to_slices] = departures_;
  for (const auto& [port, channel, handle, end] : to_routers)
    arrivals_.add(packets_[handle].arrival,
                  {firstChannel(ports_[port].far_port) + channel, handle});
  for (const auto& [port, channel, handle, end] : to_nics) {
    // A NIC takes each flit as it comes.
    const PortState& link = ports_[port];
    const Cycle last_flit = roundUp(end) + link.latency;
    credits_.add(last_flit - 1 + link.latency,
                 {firstChannel(port) + channel, packets_[handle].flits});
    endpoints_.deliver(link.far_port - first_nic_port_, packets_[handle], last_flit);
    packets_.remove(handle);
  }
  for (const auto& [port, channel, handle, end] : to_slices) {
    Batch& batch = exchange_.to(ports_[port].destination);
    Packet& packet = packets_[handle];
    packet.next = firstChannel(ports_[port].far_port) + channel;
    if (packet.envelope != kNone) {
      batch.envelopes.push_back(std::move(envelopes_[packet.envelope]));
      envelopes_.remove(
          std::exchange(packet.envelope, static_cast<uint32_t>(batch.envelopes.size() - 1)));
    }
    batch.addPacket(packet);
    __builtin_prefetch(batch.packets.data() + batch.packets.size(), 1);
    packets_.remove(handle);
  }
  for (std::vector<Departure>& departures : departures_) departures.clear();
}

void Fabric::takeCredit(const Credit& credit) {
  Channel& output = channels_[credit.output];
  PortState& port = ports_[channels_[credit.output].port];
  output.credits += credit.flits;
  port.uncredited -= credit.flits;
  if (notices_.enabled() && port.link_class == LinkClass::Global)
    notices_.noteChange(port.router, now_);
  if (output.first_waiter != kNone) grantCredits(output);
}

void Fabric::grantCredits(Channel& output) {
  if (output.first_waiter >= firstChannel(first_nic_port_)) {
    due_.insert(std::exchange(output.first_waiter, kNone));
    return;
  }
  while (output.first_waiter != kNone) {
    Channel& waiter = channels_[output.first_waiter];
    const Packet& packet = packets_[waiter.first];
    if (output.credits < packet.flits) return;
    output.credits -= packet.flits;
    if (packet.has(Packet::Marked)) probe_.credited(output.first_waiter, now_);
    waiter.state = Channel::State::HasCredits;
    due_.insert(std::exchange(output.first_waiter, waiter.next_waiter));
  }
}

bool Fabric::mayInject(uint32_t nic, uint32_t lane, uint32_t flits) {
  const uint32_t port = first_nic_port_ + nic;
  if (const Cycle free = roundDown(ports_[port].link_free); free > now_) {
    wakeNic(nic, free);
    return false;
  }
  Channel& output = channels_[firstChannel(port) + (lane * hardware_.channels_per_lane)];
  if (output.credits >= flits) return true;
  output.first_waiter = firstChannel(port);
  return false;
}

[[gnu::flatten]] FineCycle Fabric::inject(uint32_t nic, uint32_t lane, const Packet& packet) {
  const uint32_t port = first_nic_port_ + nic;
  const uint32_t channel = lane * hardware_.channels_per_lane;
  const uint32_t handle = packets_.add(packet);
  PortState& link = ports_[port];
  channels_[firstChannel(port) + channel].credits -= packet.flits;
  link.uncredited += packet.flits;
  book(port, packets_[handle], std::max(fine(now_), link.link_free));
  arrivals_.add(packets_[handle].arrival, {firstChannel(link.far_port) + channel, handle});
  return link.link_free;
}

[[gnu::flatten]] void Fabric::accept(Batch& batch) {
  const uint32_t first_channel = firstChannel(first_port_);
  touchAll(batch.packets);
  for (Packet& packet : batch.packets) {
    if (packet.envelope != kNone)
      packet.envelope = envelopes_.add(std::move(batch.envelopes[packet.envelope]));
    arrivals_.add(packet.arrival, {packet.next - first_channel, packets_.add(packet)});
  }
  for (const Batch::Credit& credit : batch.credits)
    credits_.add(credit.arrival, {credit.channel - first_channel, credit.flits});
  for (const Batch::Notice& notice : batch.notices) notices_.expect(notice);
}

void Fabric::prefetch() {
  const bool was_busy = std::exchange(landings_, 0) >= ports_.size();
  if (!was_busy || ports_.size() > kMostPortsToPrefetch) return;
  touchAll(ports_);
  touchAll(channels_);
}

uint32_t Fabric::queueLength(RouterId router, uint32_t port) const {
  const uint32_t index = portAt(router, port);
  const bool grew = !growths_.empty() && growths_[index].cycle == now_;
  return ports_[index].uncredited - (grew ? growths_[index].flits : 0);
}

bool Fabric::isCongested(RouterId router, uint32_t port) const {
  return notices_.isCongested(topology_.firstPort(router) + port);
}

double Fabric::defaultThreshold(RouterId router, uint32_t port, uint32_t weight) const {
  return 1.0 * weight * hardware_.link(ports_[portAt(router, port)].link_class).busy_flits;
}

[[gnu::noinline]] void Fabric::announceCongestion() {
  for (const Batch::Notice& notice : notices_.runCycle(now_, *this)) {
    for (const uint16_t listener : exchange_.layout().listeners)
      exchange_.to(listener).addNotice(notice);
  }
}

void Fabric::serialize(Archive& archive) {
  archive(now_, ports_, channels_, randoms_, growths_, packets_, envelopes_, arrivals_, credits_,
          wakes_, output_queues_, link_wakes_, notices_, span_, later_bookings_, ended_span_,
          ended_busy_);
}

}  // namespace orrery::dragonfly
