// SPDX-License-Identifier: BSD-3-Clause
#include "genz_monitor/probe.h"

#include <algorithm>

#include "core/random.h"
#include "core/text.h"
#include "genz_monitor/messages.h"
#include "genz_monitor/sampling.h"

namespace orrery::genz_monitor {
namespace {

using packet::instantOf;

/// The fastest link takes this long for a flit, so packets of one cycle can be told apart by it.
constexpr Instant kLeastGap = instantOf(1) / 64;

void describe(const Packet& packet, HopRecord::Hop& hop) {
  hop.source = packet.source;
  hop.destination = packet.destination;
  hop.message = packet.messageNumber();
  hop.acknowledges = packet.has(Packet::Acknowledges);
  hop.marked_by_router = packet.has(Packet::MarkedByRouter);
  // Nothing of the route may go into this, since a router can revise it.
  hop.truth =
      hop.marked_by_router
          ? Random::mix(HopRecord::commandIdentity(packet.source, hop.message)) + packet.injected
          : HopRecord::commandIdentity(hop.acknowledges ? packet.destination : packet.source,
                                       hop.message);
}

const bool kRegistered = Registry<packet::ObserverChoice>::add(
    "genz", {Probe::params,
             [](Context& context, Port logs, packet::ObservedPart part,
                const Params& params) -> std::unique_ptr<packet::Observer> {
               return std::make_unique<Probe>(context, logs, std::move(part), params);
             }});

}  // namespace

std::vector<Param> Probe::params() {
  return samplingParams() +
         std::vector{
             Param::text("marking_routers", "",
                         "These routers mark packets for the monitor themselves. Give them as "
                         "3,17, or give all."),
             Param::integer("mark_one_in", "1000",
                            "A marking router marks every Nth unmarked packet of each input port.")
                 .atLeast("1")
                 .atMost("1e9")
                 .needs("marking_routers",
                        [](const Params& p) { return p.has("marking_routers"); }),
             Param::flag(
                 "blame", "off",
                 "The monitor's records of a marked packet note whose packets were ahead of it."),
             Param::flag(
                 "acknowledge", "off",
                 "The receiving NIC answers each tracked command with a marked packet. That shows "
                 "the way back, but loads the network and so changes the predicted times."),
         };
}

Probe::Probe(Context& context, Port logs, packet::ObservedPart part, const Params& params)
    : context_(context),
      logs_(logs),
      part_(std::move(part)),
      sampling_(readSampling(params, context.timeBase())),
      mark_one_in_(static_cast<uint32_t>(params.integer("mark_one_in"))),
      acknowledges_(params.flag("acknowledge")),
      ports_(part_.router_ports.size()),
      crossings_(ports_.size()),
      nics_(part_.nics.size()) {
  sees_all_departures_ = params.flag("blame");
  if (sees_all_departures_)
    history_ = PortHistory(ports_.size() + nics_.size(), part_.port_buffer_flits);
  chooseMarkingRouters(params);
}

void Probe::chooseMarkingRouters(const Params& params) {
  for (const std::string_view word : split(params.text("marking_routers"), ", ")) {
    const bool is_all = lowercase(word) == "all";
    const int64_t router = parseInteger(word).value_or(-1);
    if (!is_all && (router < 0 || static_cast<size_t>(router) >= part_.working_routers.size())) {
      throw InputError("marking_routers has '", word, "', but the routers are 0 to ",
                       part_.working_routers.size() - 1);
    }
    if (!is_all && !part_.working_routers[router])
      throw InputError("marking_routers has '", word, "', but that router has failed");
    for (uint32_t port = 0; port < ports_.size(); ++port) {
      if (!is_all && part_.router_ports[port].device != router) continue;
      marks_packets_ = true;
      Random random(sampling_.seed, "marking", part_.first_port + port);
      ports_[port].until_mark = 1 + random.below(mark_one_in_);
    }
  }
}

long double Probe::timestamp(Instant time) const {
  return static_cast<long double>(time) / packet::fine(1) * part_.cycle_seconds;
}

double Probe::seconds(Instant time) const {
  return static_cast<double>(time) / static_cast<double>(packet::fine(1)) * part_.cycle_seconds;
}

HopRecord::PortTimestamp Probe::enter(Counts& counts, uint16_t port, Cycle cycle) const {
  const Instant time = std::max(instantOf(cycle), counts.next_arrival);
  counts.next_arrival = time + kLeastGap;
  return {port, counts.in++, timestamp(time)};
}

HopRecord::Link Probe::linkOf(const packet::ObservedPart::Port& port, bool to_nic) const {
  return {{to_nic, port.far_device},
          to_nic ? HopRecord::kNetworkPort : port.far_port,
          port.kind,
          seconds(instantOf(port.latency)),
          seconds(port.flit_time) / part_.flit_bytes};
}

void Probe::tell(const Hop& hop, Instant time) {
  auto record = std::make_unique<HopRecord>();
  record->hop = hop;
  record->hop.has_blame = history_.isKept();
  const auto cycle = static_cast<Cycle>(time >> packet::kFractionBits);
  context_.send(logs_, std::move(record), (cycle * part_.cycle_ticks) - context_.now());
}

void Probe::logCall(uint32_t nic, const monitor::Call& call, bool is_receive, uint32_t count,
                    uint64_t truth) {
  auto sample = std::make_unique<Sample>();
  sample->call = {0,
                  0,
                  call.bytes,
                  part_.nics[nic].device,
                  call.rank,
                  call.peer,
                  call.context,
                  count,
                  call.role,
                  static_cast<uint8_t>(is_receive),
                  0};
  sample->begin = call.begin;
  sample->end = call.end;
  sample->truth = truth;
  context_.send(logs_, std::move(sample), 0);
}

void Probe::hear(uint32_t nic, MessagePtr message) {
  if (message->is<FoundContexts>()) return context_.send(logs_, std::move(message), 0);
  const auto& consumed = message->as<endpoint::Consumed>();
  logCall(nic, consumed.call, true, consumed.receipt.count, consumed.receipt.truth);
}

void Probe::placed(uint32_t input, uint32_t port, Packet& packet) {
  RouterPort& state = ports_[port];
  const bool is_first = !packet.has(Packet::Marked);
  if (is_first) {
    if (state.until_mark == 0 || packet.has(Packet::Feedback)) return;
    if (--state.until_mark > 0) return;
    state.until_mark = mark_one_in_;
    packet.message |= Packet::Marked | Packet::MarkedByRouter;
  }
  const uint32_t resident = residences_.add({});
  uint32_t* last = &crossings_[port].first_resident;
  while (*last != kNobody) last = &residences_[*last].next;
  *last = resident;
  if (!heads_.find(input)) heads_[input] = resident;
  Residence& residence = residences_[resident];
  residence.input = input;
  residence.arrival = packet.arrival;
  residence.port = port;
  residence.hop.is_first = is_first;
  residence.hop.in = is_first ? HopRecord::PortTimestamp{0, 0, timestamp(instantOf(packet.arrival))}
                              : enter(state.counts, 0, packet.arrival);
  ++watched_;
}

/// The packet leaves no record beyond the link. The link's two ends agree on their counts again
/// when it comes back up, so later packets are still told apart.
void Probe::lost(uint32_t port, bool is_nic) {
  ++(is_nic ? nics_[port].network : ports_[port].counts).in;
}

void Probe::routed(uint32_t input, uint32_t out_port) {
  Residence& residence = headOf(input);
  residence.out_port = out_port;
  residence.grants_before = crossings_[out_port].grants;
}

void Probe::stalled(uint32_t input, Cycle now) { headOf(input).stalled_since = now; }

void Probe::credited(uint32_t input, Cycle now) {
  Residence& residence = headOf(input);
  residence.hop.credit_stall = seconds(instantOf(now - residence.stalled_since));
}

void Probe::crossed(uint32_t input, uint32_t port, uint32_t out_port, uint32_t handle,
                    const Packet& packet, Cycle now) {
  const uint32_t grants = crossings_[out_port].grants++;
  if (packet.has(Packet::Marked) && heads_.find(input)) noteLeaving(input, handle, grants, now);
  for (uint32_t next = crossings_[port].first_resident; next != kNobody;) {
    Residence& behind = residences_[next];
    next = behind.next;
    if (behind.input != input) continue;
    ++behind.queue_position;
    if (history_.isKept()) behind.ahead.add(packet.origin, packet.flits);
  }
}

/// The input's first marked packet has crossed, and leaves its port's list.
void Probe::noteLeaving(uint32_t input, uint32_t handle, uint32_t grants, Cycle now) {
  const uint32_t resident = leaving_[handle] = heads_.take(input);
  Residence& residence = residences_[resident];
  residence.hop.lost_arbitrations = grants - residence.grants_before;
  residence.crossed = now;
  --watched_;
  uint32_t* link = &crossings_[residence.port].first_resident;
  while (*link != resident) link = &residences_[*link].next;
  uint32_t next = *link = residence.next;
  while (next != kNobody && residences_[next].input != input) next = residences_[next].next;
  if (next != kNobody) heads_[input] = next;
}

void Probe::departed(uint32_t port, uint32_t handle, const Packet& packet, Instant start) {
  if (packet.has(Packet::Marked)) endResidence(handle, packet, start);
  if (history_.isKept()) history_.note(port, packet.origin, packet.flits);
}

void Probe::endResidence(uint32_t handle, const Packet& packet, Instant start) {
  const uint32_t resident = leaving_.take(handle);
  residences_.remove(resident);
  Residence& residence = residences_[resident];
  const packet::ObservedPart::Port& output = part_.router_ports[residence.out_port];
  Hop& hop = residence.hop;
  describe(packet, hop);
  hop.place = {false, output.device};
  hop.queue_position = residence.queue_position;
  hop.in.port = static_cast<uint16_t>(part_.router_ports[residence.port].number);
  hop.out = {static_cast<uint16_t>(output.number), ports_[residence.out_port].counts.out++,
             timestamp(start)};
  hop.link = linkOf(output, output.kind == 0);
  hop.pipeline = seconds(instantOf(part_.router_latency));
  hop.output_wait = seconds(start - instantOf(residence.crossed + part_.router_latency));
  if (history_.isKept()) hop.ahead = blame(residence);
  tell(hop, start);
}

/// A wait in the buffer goes to those who left it first, a wait for credits to those who last
/// filled the next buffer, and a wait for the link to those who used it meanwhile.
HopRecord::Ahead Probe::blame(const Residence& residence) const {
  const packet::ObservedPart::Port& link = part_.router_ports[residence.out_port];
  const Hop& hop = residence.hop;
  Shares shares;
  shares.spread(seconds(instantOf(residence.crossed - residence.arrival)) - hop.credit_stall,
                residence.ahead);
  shares.spread(hop.credit_stall, history_.latest(residence.out_port, link.buffer_flits));
  shares.spread(hop.output_wait,
                history_.latest(residence.out_port, hop.output_wait / seconds(link.flit_time)));
  return shares.largest();
}

Probe::Hop Probe::hopAt(uint32_t nic, const Packet& packet) const {
  Hop hop;
  describe(packet, hop);
  hop.place = {true, part_.nics[nic].device};
  hop.pipeline = seconds(instantOf(part_.nic_latency));
  return hop;
}

Instant Probe::leaveNic(uint32_t nic, Hop& hop, uint32_t flits, Instant sent) {
  const Instant start = sent - (Instant{flits} * part_.nics[nic].flit_time);
  hop.out = {HopRecord::kNetworkPort, nics_[nic].network.out++, timestamp(start)};
  hop.link = linkOf(part_.nics[nic], false);
  return start;
}

uint64_t Probe::commanded(uint32_t nic, uint32_t number, const endpoint::Send& send, Cycle created,
                          uint64_t packets) {
  Nic& state = nics_[nic];
  const uint32_t node = part_.nics[nic].device;
  const auto in = enter(state.host, HopRecord::kHostPort, created - part_.nic_latency);
  logCall(nic, send.call, false, in.count, HopRecord::commandIdentity(node, number));
  Random random(sampling_.seed, "mark", HopRecord::commandIdentity(node, in.count));
  state.commands.push_back({number, send.urgent, created, random.bits() % packets, in});
  return state.commands.back().marked_packet;
}

Probe::Command Probe::takeCommand(uint32_t nic, const Packet& packet) {
  std::vector<Command>& commands = nics_[nic].commands;
  const auto found = std::find_if(commands.begin(), commands.end(), [&](const Command& other) {
    return other.number << Packet::kFlagBits == packet.messageNumber() << Packet::kFlagBits;
  });
  const Command command = *found;
  commands.erase(found);
  return command;
}

/// The command has taken a count of the host's port, so its path must end with a record.
void Probe::cancelled(uint32_t nic, uint32_t number, Cycle now) {
  Packet packet;
  packet.source = packet.destination = part_.nics[nic].device;
  packet.message = (number << Packet::kFlagBits) | Packet::NeedsJoining | Packet::Marked;
  Hop hop = hopAt(nic, packet);
  hop.in = takeCommand(nic, packet).in;
  hop.is_last = true;
  hop.out = {HopRecord::kHostPort, 0, timestamp(instantOf(now))};
  tell(hop, instantOf(now));
}

void Probe::injected(uint32_t nic, const Packet& packet, Instant sent) {
  if (packet.has(Packet::Marked)) endCommand(nic, packet, sent);
  if (history_.isKept()) history_.note(nicPort(nic), packet.origin, packet.flits);
}

/// From when a command leads the queue, any time in which the NIC does not send it counts as a
/// credit stall. That includes the NIC's own limits and congestion control.
void Probe::endCommand(uint32_t nic, const Packet& packet, Instant sent) {
  Nic& state = nics_[nic];
  const Command command = takeCommand(nic, packet);
  Hop hop = hopAt(nic, packet);
  const Instant start = leaveNic(nic, hop, packet.flits, sent);
  const Instant sending =
      Instant{command.marked_packet} * part_.full_packet_flits * part_.nics[nic].flit_time;
  const Instant unhindered =
      std::max(instantOf(command.created), state.free_since[command.urgent ? 1 : 0]) + sending;
  hop.in = command.in;
  hop.queue_position = command.queue_position;
  hop.output_wait = seconds(sending);
  hop.credit_stall = seconds(start - std::min(start, unhindered));
  if (const Instant since = start - instantOf(command.created);
      history_.isKept() && since > sending) {
    Shares shares;
    shares.spread(
        seconds(since - sending),
        history_.latest(nicPort(nic), seconds(since) / seconds(part_.nics[nic].flit_time)));
    hop.ahead = shares.largest();
  }
  tell(hop, start);
}

void Probe::finishedCommand(uint32_t nic, bool urgent, Cycle now, Instant sent) {
  nics_[nic].free_since[urgent ? 1 : 0] = sent;
  for (Command& command : nics_[nic].commands) {
    if (command.created > now) return;
    command.queue_position += command.urgent == urgent ? 1 : 0;
  }
}

bool Probe::delivered(uint32_t nic, const Packet& packet, Cycle last_flit) {
  Hop hop = hopAt(nic, packet);
  hop.in = enter(nics_[nic].network, HopRecord::kNetworkPort, packet.arrival);
  if (hop.acknowledges || hop.marked_by_router) {
    hop.is_last = true;
    hop.out = {HopRecord::kHostPort, 0, timestamp(instantOf(last_flit))};
    tell(hop, instantOf(last_flit));
    return false;
  }
  hop.is_unanswered = !acknowledges_;
  awaiting_rest_[{packet.source, hop.message}] = hop;
  if (!acknowledges_) return false;
  nics_[nic].pending_acks.push_back({last_flit, hop, packet.route.path_hash, packet.origin});
  ++owed_;
  return true;
}

monitor::Receipt Probe::joined(uint32_t nic, const Packet& packet, Cycle last_flit) {
  const auto entry = awaiting_rest_.extract({packet.source, packet.messageNumber()});
  if (!entry) return {};
  entry.mapped().out = {HopRecord::kHostPort, nics_[nic].host.out++,
                        timestamp(instantOf(last_flit))};
  tell(entry.mapped(), instantOf(last_flit));
  return {true, entry.mapped().out.count, entry.mapped().truth, 0};
}

std::optional<Packet> Probe::dueAcknowledgement(uint32_t nic, Cycle now) const {
  const std::vector<PendingAck>& pending_acks = nics_[nic].pending_acks;
  if (pending_acks.empty() || pending_acks.front().due > now) return std::nullopt;
  const PendingAck& pending = pending_acks.front();
  Packet packet;
  packet.created = pending.due;
  packet.route.path_hash = static_cast<uint32_t>(Random::mix(pending.path_hash));
  packet.source = pending.request.destination;
  packet.destination = pending.request.source;
  packet.injected = static_cast<uint32_t>(now);
  packet.origin = pending.origin;
  packet.flits = static_cast<uint16_t>(part_.empty_packet_flits);
  packet.message =
      (pending.request.message << Packet::kFlagBits) | Packet::Marked | Packet::Acknowledges;
  return packet;
}

void Probe::acknowledged(uint32_t nic, const Packet& packet, Instant sent) {
  std::vector<PendingAck>& pending_acks = nics_[nic].pending_acks;
  Hop hop = hopAt(nic, packet);
  hop.in = pending_acks.front().request.in;
  const Instant start = leaveNic(nic, hop, packet.flits, sent);
  tell(hop, start);
  pending_acks.erase(pending_acks.begin());
  --owed_;
}

void Probe::serialize(Archive& archive) {
  archive(watched_, owed_, ports_, crossings_, nics_, residences_, heads_, leaving_, history_,
          awaiting_rest_);
}

}  // namespace orrery::genz_monitor
