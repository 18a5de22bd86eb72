// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/fabric_cycle.h"

#include <algorithm>
#include <utility>

namespace orrery::network {
namespace {

/// The wheel reaches far enough for a link's latency and a full buffer ahead of it, which covers
/// most events.
uint64_t calendarReach(const Hardware& hardware) {
  double reach = 0;
  for (const Hardware::Link& link : hardware.links) {
    reach = std::max(reach, link.latency + (link.buffer_flits * link.cycles_per_flit));
  }
  return static_cast<uint64_t>(reach);
}

double cyclesIn(FineCycle time) { return static_cast<double>(time) / static_cast<double>(fine(1)); }

/// Compares times that have wrapped, given that they lie within 2^31 cycles of each other.
bool isEarlier(uint32_t first, uint32_t second) { return static_cast<int32_t>(first - second) < 0; }

constexpr size_t kMostPortsToPrefetch = 1024;

template <class T>
void touchAll(const std::vector<T>& items) {
  constexpr size_t kLine = 64;
  for (size_t index = 0; index < items.size(); index += kLine / sizeof(T)) touch(items[index]);
}

}  // namespace

Fabric::Fabric(const Shard& shard, const Params& params, Exchange& exchange, Endpoints& endpoints,
               packet::Observer* observer)
    : shard_(shard),
      topology_(*shard.topology),
      hardware_(shard.hardware),
      exchange_(exchange),
      endpoints_(endpoints),
      observer_(observer),
      channel_count_(hardware_.channels()),
      full_packet_flits_(hardware_.flitsFor(hardware_.packet_bytes)),
      first_port_(topology_.firstPort(shard.first_router)),
      first_nic_port_(shard.routerPorts()),
      marks_packets_(observer && observer->marksPackets()),
      has_classes_(hardware_.classes() > 1),
      tracer_(shard, first_nic_port_ + shard.nodes.size()),
      calendar_(calendarReach(hardware_)),
      output_queues_(hardware_, first_nic_port_),
      span_(shard.length.first),
      due_(firstChannel(first_nic_port_ + static_cast<uint32_t>(shard.nodes.size()))) {
  const size_t port_count = first_nic_port_ + shard.nodes.size();
  ports_.reserve(port_count);
  channels_.reserve(port_count * channel_count_);
  uint32_t nic_port = first_nic_port_;
  for (RouterId router = shard.first_router; router < shard.end_router; ++router) {
    randoms_.emplace_back(params.integer("seed"), "router", router);
    for (const Topology::Port& port : topology_.ports(router)) {
      if (!port.isUp()) {  // Nothing is ever routed to it, so it may as well lead to itself.
        addPort(router, {router, 0, port.link_class, 1}, static_cast<uint32_t>(ports_.size()));
        continue;
      }
      const uint32_t far = topology_.firstPort(port.far_router) + port.far_port;
      const uint32_t far_here = port.link_class == kHostLink ? nic_port++ : far - first_port_;
      addPort(router, port, shard.holds(port.far_router) ? far_here : far);
    }
  }
  for (const NodeId node : shard.nodes) {
    const RouterId router = topology_.routerOf(node);
    const uint32_t port = topology_.hostPortOf(node);
    addPort(router, topology_.port(router, port), portAt(router, port));
  }
  if (topology_.readsAllQueues(params)) growths_.resize(port_count);
  if (Health::isWanted(params)) {
    outages_.emplace(Outages{Health(shard.topology, params, hardware_.cycle_seconds),
                             std::vector<uint8_t>(first_nic_port_)});
  }
  routing_ = topology_.makeRouting(shard, *this, params);
  watches_queues_ = routing_->watchesQueues();
  is_observed_ = observer || watches_queues_ || !growths_.empty() ||
                 hardware_.link(kHostLink).mark_flits != kNone;
  placeSpan();
}

packet::ObservedPart Fabric::describe(const Shard& shard, Time cycle_ticks) {
  const Topology& topology = *shard.topology;
  const Hardware& hardware = shard.hardware;
  packet::ObservedPart part;
  for (RouterId router = shard.first_router; router < shard.end_router; ++router) {
    for (uint32_t number = 0; number < topology.ports(router).size; ++number) {
      const Topology::Port& port = topology.port(router, number);
      const Hardware::Link& link = hardware.link(port.link_class);
      const bool is_host = port.link_class == kHostLink;
      const NodeId node = topology.nodeAt(router, number);
      const FineCycle flit_time = port.isUp() ? hardware.flitTime(port) : 0;
      part.router_ports.push_back({router, number, is_host ? node : port.far_router, port.far_port,
                                   port.link_class, link.latency, link.buffer_flits, flit_time});
      if (!is_host || !port.isUp()) continue;
      part.nics.push_back({node, 0, router, static_cast<uint16_t>(number), kHostLink, link.latency,
                           link.buffer_flits, flit_time});
    }
  }
  part.first_port = topology.firstPort(shard.first_router);
  for (RouterId router = 0; router < topology.routerCount(); ++router)
    part.working_routers.push_back(topology.isUp(router));
  part.cycle_seconds = hardware.cycle_seconds;
  part.cycle_ticks = cycle_ticks;
  part.flit_bytes = hardware.flit_bytes;
  part.full_packet_flits = hardware.flitsFor(hardware.packet_bytes);
  part.empty_packet_flits = hardware.flitsFor(0);
  part.port_buffer_flits = uint64_t{hardware.largestBuffer()} * hardware.channels();
  part.router_latency = hardware.router_latency;
  part.nic_latency = hardware.nic_latency;
  return part;
}

/// Times from before the new origin become that origin, which is as good: they lie far in the past.
[[gnu::noinline]] void Fabric::moveOrigin(Cycle now) {
  const Cycle origin = now - (kFarthestFromOrigin / 2);
  const auto move = [&](FineCycle& time) {
    time = floorOf(time) < origin ? 0 : time - fine(origin - origin_);
  };
  for (PortState& port : ports_) {
    for (FineCycle* const time :
         {&port.link_free, &port.crossbar_input_free, &port.crossbar_output_free})
      move(*time);
  }
  for (Booking& booking : later_bookings_) {
    move(booking.start);
    move(booking.end);
  }
  origin_ = origin;
  placeSpan();
}

void Fabric::placeSpan() {
  span_start_ = fineOf(std::max(span_.start, origin_));
  span_end_ = span_.isBounded() ? fineOf(std::max(span_.end, origin_)) : UINT64_MAX;
}

void Fabric::addPort(RouterId router, const Topology::Port& port, uint32_t far_port) {
  const Hardware::Link& link = hardware_.link(port.link_class);
  for (uint32_t number = 0; number < channel_count_; ++number) {
    Channel& channel = channels_.emplace_back();
    channel.port = static_cast<uint32_t>(ports_.size());
    channel.number = static_cast<uint8_t>(number);
    channel.set_start = static_cast<uint8_t>(number - (number % hardware_.channels_per_set));
    channel.credits = link.buffer_flits;
  }
  PortState& state = ports_.emplace_back();
  state.flit_time = hardware_.flitTime(port);
  state.latency = link.latency;
  state.far_port = far_port;
  state.router = router;
  state.link_class = port.link_class;
  if (!shard_.holds(port.far_router)) {
    state.far_end = FarEnd::OtherShard;
    state.destination = exchange_.layout().destinationOf(port.far_router);
  } else if (far_port >= first_nic_port_) {
    state.far_end = FarEnd::Nic;
  }
}

[[gnu::noinline]] void Fabric::notePlacement(const Arrival& arrival) {
  if (!observer_) {
    throw InputError(
        "a marked packet came, but the port 'monitor' has no link; link it on every component of "
        "the network");
  }
  observer_->placed(arrival.channel, channels_[arrival.channel].port, packets_[arrival.packet]);
}

/// Returns false for a packet that need not wait after all, since it is older than the larger one
/// that heads the line.
[[gnu::noinline]] bool Fabric::awaitCredits(uint32_t id, Channel& output) {
  Channel& input = channels_[id];
  const Packet& packet = packets_[input.first];
  uint32_t* place = &output.first_waiter;
  while (*place != kNone &&
         !(hardware_.oldest_first &&
           isEarlier(packet.injected, packets_[channels_[*place].first].injected))) {
    place = &channels_[*place].next_waiter;
  }
  if (place == &output.first_waiter && output.credits >= packet.flits) return false;
  input.next_waiter = std::exchange(*place, id);
  input.state = Channel::State::AwaitsCredits;
  if (packet.has(Packet::Marked)) observer_->stalled(id, now_);
  return true;
}

[[gnu::noinline]] void Fabric::awaitCrossbar(uint32_t id) {
  Channel& input = channels_[id];
  PortState& port = ports_[input.port];
  input.state = Channel::State::AwaitsCrossbar;
  input.next_waiter = kNone;
  if (port.first_crosser == kNone) wake(floorOf(port.crossbar_input_free), id);
  uint32_t* place = &port.first_crosser;
  while (*place != kNone) place = &channels_[*place].next_waiter;
  *place = id;
}

[[gnu::noinline]] void Fabric::noteCrossing(uint32_t id, uint32_t handle) {
  const Channel& input = channels_[id];
  const PortState& to = ports_[input.out_port];
  Packet& packet = packets_[handle];
  if (to.uncredited - packet.flits > hardware_.link(to.link_class).mark_flits)
    packet.message |= Packet::Congested;
  if (!growths_.empty()) {
    Growth& growth = growths_[input.out_port];
    growth = {now_, (growth.cycle == now_ ? growth.flits : 0) + packet.flits};
  }
  if (watches_queues_) routing_->queueChanged(to.router, to.link_class, now_);
  if (observer_ && observer_->isWatching())
    observer_->crossed(id, input.port, input.out_port, handle, packet, now_);
}

[[gnu::noinline]] Token Fabric::traceCrossing(uint32_t id, uint32_t handle) {
  Journey& journey = tracer_.journey(handle);
  journey.crossed = static_cast<uint32_t>(now_);
  if (journey.job == 0) return 0;
  const Channel& input = channels_[id];
  const PortState& to = ports_[input.out_port];
  const Packet& packet = packets_[handle];
  const uint32_t output = firstChannel(input.out_port) + input.out_channel;
  const double packet_time = cyclesIn(to.flit_time * full_packet_flits_);
  double backlog =
      cyclesIn(to.link_free - std::min(to.link_free, fineOf(now_ + hardware_.router_latency)));
  // With several classes, packets wait for the link before its time is booked.
  if (has_classes_ && output_queues_.earliest(input.out_port) < now_) backlog += 2 * packet_time;
  return tracer_.cross(journey, packet,
                       {id, input.out_port, output, now_, backlog, packet_time,
                        channels_[output].credits < full_packet_flits_});
}

[[gnu::noinline]] void Fabric::traceTransmission(uint32_t port, uint32_t handle, FineCycle start) {
  Journey& journey = tracer_.journey(handle);
  const PortState& link = ports_[port];
  const uint32_t since_crossing = static_cast<uint32_t>(floorOf(start)) - journey.crossed;
  const uint32_t wait = since_crossing - std::min(since_crossing, hardware_.router_latency);
  const FineCycle service = packets_[handle].flits * link.flit_time;
  journey.latency += hardware_.router_latency + link.latency;
  if (const Cycle kept = wait + roundDown(service); kept > journey.longest) {
    journey.longest = std::min<Cycle>(kept, Journey::kLongest);
    journey.bottleneck = link.link_class;
  }
  if (journey.job != 0) tracer_.transmit(journey, port, wait, cyclesIn(service));
}

[[gnu::noinline]] void Fabric::queueForLink(const Channel& input, uint32_t handle, Cycle earliest) {
  if (output_queues_.earliest(input.out_port) == kNever) {
    calendar_.add(std::max(earliest, floorOf(ports_[input.out_port].link_free)),
                  LinkWake{input.out_port});
  }
  output_queues_.push(input.out_port,
                      {earliest, handle, packets_[handle].flits, input.out_channel});
}

[[gnu::noinline]] void Fabric::serveLinks() {
  free_links_.clear();
  calendar_.take<LinkWake>([this](const LinkWake& wake) { free_links_.push_back(wake.port); });
  for (const uint32_t port : free_links_) {
    Cycle next = now_;
    while (next <= now_) {
      const OutputQueues::Item item = output_queues_.pop(port, now_);
      transmit(port, ports_[port], item.channel, item.packet, packets_[item.packet], now_);
      next = std::max(output_queues_.earliest(port), floorOf(ports_[port].link_free));
    }
    if (next != kNever) calendar_.add(next, LinkWake{port});
  }
}

[[gnu::noinline]] void Fabric::countBusy(Booking booking) {
  ports_[booking.port].busy += std::clamp(booking.end, span_start_, span_end_) -
                               std::clamp(booking.start, span_start_, span_end_);
  if (booking.end > span_end_) later_bookings_.push_back(booking);
}

[[gnu::flatten]] void Fabric::accept(Batch& batch) {
  const uint32_t first_channel = firstChannel(first_port_);
  touchAll(batch.packets);
  auto journey = batch.journeys.begin();
  for (Packet& packet : batch.packets) {
    if (packet.envelope != kNone)
      packet.envelope = envelopes_.add(std::move(batch.envelopes[packet.envelope]));
    const uint32_t handle = packets_.add(packet);
    if (packet.has(Packet::Traced)) tracer_.journey(handle) = *journey++;
    calendar_.add(packet.arrival, Arrival{packet.next - first_channel, handle});
  }
  for (const Batch::Credit& credit : batch.credits)
    calendar_.add(credit.arrival,
                  Credit{credit.channel - first_channel, credit.flits, credit.token});
  for (const Batch::Notice& notice : batch.notices) routing_->hear(notice);
}

void Fabric::prefetch() {
  const bool was_busy = std::exchange(landings_, 0) >= ports_.size();
  if (!was_busy || ports_.size() > kMostPortsToPrefetch) return;
  touchAll(ports_);
  touchAll(channels_);
}

[[gnu::noinline]] void Fabric::sendNotices() {
  for (const Batch::Notice& notice : routing_->runCycle(now_)) {
    for (const uint16_t listener : exchange_.layout().listeners)
      exchange_.to(listener).addNotice(notice);
  }
}

void Fabric::serialize(Archive& archive) {
  routing_->serialize(archive);
  archive(now_, origin_, span_start_, span_end_, ports_, channels_, randoms_, growths_, packets_,
          envelopes_, tracer_, calendar_, output_queues_, span_, later_bookings_, ended_span_,
          ended_busy_);
  if (outages_)
    archive(outages_->health, outages_->is_down, outages_->packets_lost, outages_->feedback_lost);
}

}  // namespace orrery::network
