// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/probe.h"

#include <algorithm>

#include "core/random.h"
#include "core/text.h"

namespace orrery::dragonfly {
namespace {

/// The fastest link takes this long for a flit, so packets of one cycle can be told apart by it.
constexpr FineCycle kLeastGap = fine(1) / 64;

void describe(const Packet& packet, Sighting::Visit& visit) {
  visit.source = packet.source;
  visit.destination = packet.destination;
  visit.message = packet.messageNumber();
  visit.acknowledges = packet.has(Packet::Acknowledges);
  visit.marked_by_router = packet.has(Packet::MarkedByRouter);
  // Nothing of the route may go into this, since a router can revise it.
  visit.truth =
      visit.marked_by_router
          ? Random::mix(Sighting::commandIdentity(packet.source, visit.message)) + packet.injected
          : Sighting::commandIdentity(visit.acknowledges ? packet.destination : packet.source,
                                      visit.message);
}

}  // namespace

std::vector<Param> Probe::params() {
  return {
      Param::text("marking_routers", "",
                  "With a monitor: routers that mark packets themselves, as 3,17 or all."),
      Param::integer("mark_one_in", "1000",
                     "Such a router marks every Nth unmarked packet of each input port.")
          .atLeast("1")
          .atMost("1e9")
          .needs("marking_routers", [](const Params& p) { return p.has("marking_routers"); }),
      Param::flag("blame", "off",
                  "With a monitor: a marked packet's records note whose packets were ahead of it."),
      Param::flag("acknowledge", "off",
                  "With a monitor: the receiving NIC answers each tracked command with a marked "
                  "packet. That shows the way back, but loads the network and so changes the "
                  "predicted times."),
  };
}

Probe::Probe(Context& context, std::optional<Port> monitor, const Slice& slice,
             const Params& params, Time cycle_ticks)
    : context_(context),
      slice_(slice),
      topology_(*slice.topology),
      cycle_ticks_(cycle_ticks),
      monitor_(monitor),
      seed_(params.integer("seed")),
      mark_one_in_(static_cast<uint32_t>(params.integer("mark_one_in"))),
      acknowledges_(params.flag("acknowledge")) {
  if (!monitor_) {
    for (const auto& [name, is_set] :
         {std::pair("marking_routers", params.has("marking_routers")),
          std::pair("blame", params.flag("blame")), std::pair("acknowledge", acknowledges_)}) {
      if (is_set) throw InputError(noEffectMessage(name, "a monitor"));
    }
    return;
  }
  const uint32_t first_port = topology_.firstPort(slice.first_router);
  ports_.resize(slice.routerPorts());
  nics_.resize(slice.nodes.size());
  if (params.flag("blame")) {
    uint64_t buffer = 0;
    for (const Hardware::Link& link : slice.hardware.links)
      buffer = std::max<uint64_t>(buffer, link.buffer_flits);
    ledger_ = Ledger(ports_.size() + nics_.size(), buffer * slice.hardware.channels());
  }
  const auto letMark = [&](RouterId router) {
    marks_packets_ = true;
    for (uint32_t port = topology_.firstPort(router); port < topology_.firstPort(router + 1);
         ++port) {
      ports_[port - first_port].until_mark = 1 + Random(seed_, "marking", port).below(mark_one_in_);
    }
  };
  for (const std::string_view word : split(params.text("marking_routers"), ", ")) {
    const int64_t number = parseInteger(word).value_or(-1);
    if (lowercase(word) == "all") {
      for (RouterId router = slice.first_router; router < slice.end_router; ++router)
        letMark(router);
    } else if (number < 0 || number >= topology_.routerCount()) {
      throw InputError("marking_routers has '", word, "', but the routers are 0 to ",
                       topology_.routerCount() - 1);
    } else if (!topology_.isUp(number)) {
      throw InputError("marking_routers has '", word, "', but that router has failed");
    } else if (slice.holds(number)) {
      letMark(number);
    }
  }
}

double Probe::seconds(FineCycle time) const {
  return static_cast<double>(time) / static_cast<double>(fine(1)) * slice_.hardware.cycle_seconds;
}

Sighting::Passage Probe::enter(Counts& counts, uint16_t port, Cycle cycle) const {
  const FineCycle time = std::max(fine(cycle), counts.next_arrival);
  counts.next_arrival = time + kLeastGap;
  return {port, counts.in++, seconds(time)};
}

Sighting::Link Probe::linkOf(RouterId router, uint32_t port) const {
  const Topology::Port& link = topology_.port(router, port);
  const Hardware& hardware = slice_.hardware;
  const bool to_nic = link.link_class == LinkClass::Host;
  return {{to_nic, to_nic ? topology_.firstNode(router) + port : link.far_router},
          to_nic ? Sighting::kNetworkPort : link.far_port,
          static_cast<uint8_t>(link.link_class),
          seconds(fine(hardware.link(link.link_class).latency)),
          seconds(hardware.flitTime(link)) / hardware.flit_bytes};
}

void Probe::tell(const Visit& visit, Cycle cycle) {
  auto sighting = std::make_unique<Sighting>();
  sighting->visit = visit;
  context_.send(*monitor_, std::move(sighting), (cycle * cycle_ticks_) - context_.now());
}

void Probe::placed(uint32_t input, uint32_t port, Packet& packet) {
  if (!monitor_) {
    throw InputError(
        "a marked packet came, but the port 'monitor' has no link; link it on every "
        "component of the network");
  }
  RouterPort& state = ports_[port];
  const bool is_first = !packet.has(Packet::Marked);
  if (is_first) {
    if (state.until_mark == 0) return;
    if (--state.until_mark > 0) return;
    state.until_mark = mark_one_in_;
    packet.message |= Packet::Marked | Packet::MarkedByRouter;
  }
  Stay& stay = stays_[input].emplace_back();
  stay.arrival = packet.arrival;
  stay.port = port;
  stay.visit.is_first = is_first;
  stay.visit.in = is_first ? Sighting::Passage{0, 0, seconds(fine(packet.arrival))}
                           : enter(state.counts, 0, packet.arrival);
  ++state.watched;
  ++watched_;
}

void Probe::routed(uint32_t input, uint32_t out_port) {
  Stay& stay = stays_[input].front();
  stay.out_port = out_port;
  stay.grants_before = ports_[out_port].grants;
}

void Probe::stalled(uint32_t input, Cycle now) { stays_[input].front().stalled_since = now; }

void Probe::credited(uint32_t input, Cycle now) {
  Stay& stay = stays_[input].front();
  stay.visit.credit_stall = seconds(fine(now - stay.stalled_since));
}

void Probe::crossed(uint32_t input, uint32_t port, uint32_t out_port, uint32_t handle,
                    const Packet& packet, Cycle now) {
  const uint32_t grants = ports_[out_port].grants++;
  const auto found = ports_[port].watched > 0 ? stays_.find(input) : stays_.end();
  if (found == stays_.end()) return;
  std::deque<Stay>& stays = found->second;
  if (packet.has(Packet::Marked)) {
    Stay& stay = leaving_[handle] = std::move(stays.front());
    stay.visit.lost_arbitrations = grants - stay.grants_before;
    stay.crossed = now;
    stays.pop_front();
    --ports_[port].watched;
    --watched_;
  }
  for (Stay& behind : stays) {
    ++behind.visit.queue_position;
    if (ledger_.isKept()) behind.ahead.add(packet.origin, packet.flits);
  }
  if (stays.empty()) stays_.erase(found);
}

void Probe::endStay(RouterId router, uint32_t handle, const Packet& packet, FineCycle start) {
  const auto entry = leaving_.extract(handle);
  Stay& stay = entry.mapped();
  const uint32_t first_port =
      topology_.firstPort(router) - topology_.firstPort(slice_.first_router);
  Visit& visit = stay.visit;
  describe(packet, visit);
  visit.place = {false, router};
  visit.in.port = static_cast<uint16_t>(stay.port - first_port);
  visit.out = {static_cast<uint16_t>(stay.out_port - first_port),
               ports_[stay.out_port].counts.out++, seconds(start)};
  visit.link = linkOf(router, visit.out.port);
  visit.pipeline = seconds(fine(slice_.hardware.router_latency));
  visit.output_wait = seconds(start - fine(stay.crossed + slice_.hardware.router_latency));
  if (ledger_.isKept()) visit.ahead = blame(stay, topology_.port(router, visit.out.port));
  tell(visit, roundDown(start));
}

/// A wait in the buffer goes to those who left it first, a wait for credits to those who last
/// filled the next buffer, and a wait for the link to those who used it meanwhile.
Sighting::Ahead Probe::blame(const Stay& stay, const Topology::Port& link) const {
  const Visit& visit = stay.visit;
  const Hardware& hardware = slice_.hardware;
  Shares shares;
  shares.spread(seconds(fine(stay.crossed - stay.arrival)) - visit.credit_stall, stay.ahead);
  shares.spread(visit.credit_stall,
                ledger_.latest(stay.out_port, hardware.link(link.link_class).buffer_flits));
  shares.spread(
      visit.output_wait,
      ledger_.latest(stay.out_port, visit.output_wait / seconds(hardware.flitTime(link))));
  return shares.largest();
}

Probe::Visit Probe::visitAt(uint32_t nic, const Packet& packet) const {
  Visit visit;
  describe(packet, visit);
  visit.place = {true, slice_.nodes[nic]};
  visit.pipeline = seconds(fine(slice_.hardware.nic_latency));
  return visit;
}

FineCycle Probe::hostFlitTime(uint32_t nic) const {
  const RouterId router = topology_.routerOf(slice_.nodes[nic]);
  return slice_.hardware.flitTime(topology_.port(router, 0));
}

FineCycle Probe::leaveNic(uint32_t nic, Visit& visit, uint32_t flits, FineCycle sent) {
  const RouterId router = topology_.routerOf(slice_.nodes[nic]);
  const uint32_t port = slice_.nodes[nic] - topology_.firstNode(router);
  const FineCycle start = sent - (flits * hostFlitTime(nic));
  visit.out = {Sighting::kNetworkPort, nics_[nic].network.out++, seconds(start)};
  visit.link = linkOf(router, port);
  visit.link.far_end = {false, router};
  visit.link.far_port = static_cast<uint16_t>(port);
  return start;
}

uint64_t Probe::commanded(uint32_t nic, uint32_t number, bool urgent, Cycle created,
                          uint64_t packets) {
  if (!monitor_) return kNever;
  Nic& state = nics_[nic];
  const auto in = enter(state.host, Sighting::kHostPort, created - slice_.hardware.nic_latency);
  Random random(seed_, "mark", Sighting::commandIdentity(slice_.nodes[nic], in.count));
  state.commands.push_back({number, urgent, created, random.bits() % packets, in});
  return state.commands.back().marked_packet;
}

/// From when a command leads the queue, the NIC either sends its packets or lacks the credits.
void Probe::endCommand(uint32_t nic, const Packet& packet, FineCycle sent) {
  Nic& state = nics_[nic];
  const auto found =
      std::find_if(state.commands.begin(), state.commands.end(), [&](const Command& other) {
        return other.number << Packet::kFlagBits == packet.messageNumber() << Packet::kFlagBits;
      });
  const Command command = *found;
  state.commands.erase(found);
  Visit visit = visitAt(nic, packet);
  const FineCycle start = leaveNic(nic, visit, packet.flits, sent);
  const Hardware& hardware = slice_.hardware;
  const FineCycle sending =
      command.marked_packet * hardware.flitsFor(hardware.packet_bytes) * hostFlitTime(nic);
  const FineCycle unhindered =
      std::max(fine(command.created), state.free_since[command.urgent ? 1 : 0]) + sending;
  visit.in = command.in;
  visit.queue_position = command.queue_position;
  visit.output_wait = seconds(sending);
  visit.credit_stall = seconds(start - std::min(start, unhindered));
  if (const FineCycle since = start - fine(command.created); ledger_.isKept() && since > sending) {
    Shares shares;
    shares.spread(seconds(since - sending),
                  ledger_.latest(nicPort(nic), seconds(since) / seconds(hostFlitTime(nic))));
    visit.ahead = shares.largest();
  }
  tell(visit, roundDown(start));
}

void Probe::finishedCommand(uint32_t nic, bool urgent, Cycle now, FineCycle sent) {
  if (!monitor_) return;
  nics_[nic].free_since[urgent ? 1 : 0] = sent;
  for (Command& command : nics_[nic].commands) {
    if (command.created > now) return;
    command.queue_position += command.urgent == urgent ? 1 : 0;
  }
}

bool Probe::delivered(uint32_t nic, const Packet& packet, Cycle last_flit) {
  Visit visit = visitAt(nic, packet);
  visit.in = enter(nics_[nic].network, Sighting::kNetworkPort, packet.arrival);
  if (visit.acknowledges || visit.marked_by_router) {
    visit.is_last = true;
    visit.out = {Sighting::kHostPort, 0, seconds(fine(last_flit))};
    tell(visit, last_flit);
    return false;
  }
  visit.is_unanswered = !acknowledges_;
  awaiting_rest_[{packet.source, visit.message}] = visit;
  if (!acknowledges_) return false;
  nics_[nic].debts.push_back({last_flit, visit, packet.route.salt, packet.origin});
  ++owed_;
  return true;
}

void Probe::joined(uint32_t nic, const Packet& packet, Cycle last_flit) {
  const auto entry = awaiting_rest_.extract({packet.source, packet.messageNumber()});
  if (!entry) return;
  entry.mapped().out = {Sighting::kHostPort, nics_[nic].host.out++, seconds(fine(last_flit))};
  tell(entry.mapped(), last_flit);
}

std::optional<Packet> Probe::dueAcknowledgement(uint32_t nic, Cycle now) const {
  const std::vector<Debt>& debts = nics_[nic].debts;
  if (debts.empty() || debts.front().due > now) return std::nullopt;
  const Debt& debt = debts.front();
  Packet packet;
  packet.created = debt.due;
  packet.route.target = topology_.routerOf(debt.request.source);
  packet.route.salt = static_cast<uint32_t>(Random::mix(debt.salt));
  packet.source = debt.request.destination;
  packet.destination = debt.request.source;
  packet.injected = static_cast<uint32_t>(now);
  packet.origin = debt.origin;
  packet.flits = static_cast<uint16_t>(slice_.hardware.flitsFor(0));
  packet.message =
      (debt.request.message << Packet::kFlagBits) | Packet::Marked | Packet::Acknowledges;
  return packet;
}

void Probe::acknowledged(uint32_t nic, const Packet& packet, FineCycle sent) {
  std::vector<Debt>& debts = nics_[nic].debts;
  Visit visit = visitAt(nic, packet);
  visit.in = debts.front().request.in;
  const FineCycle start = leaveNic(nic, visit, packet.flits, sent);
  tell(visit, roundDown(start));
  debts.erase(debts.begin());
  --owed_;
}

void Probe::serialize(Archive& archive) {
  archive(watched_, owed_, ports_, nics_, stays_, leaving_, ledger_, awaiting_rest_);
}

}  // namespace orrery::dragonfly
