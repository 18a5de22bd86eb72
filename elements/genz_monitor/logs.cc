// SPDX-License-Identifier: BSD-3-Clause
// orrery.genz_logs: the clock, the circular log and the drainer of each switch and NIC.

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <utility>

#include "core/element.h"
#include "core/random.h"
#include "dragonfly/sighting.h"
#include "genz_monitor/messages.h"

namespace orrery::genz_monitor {
namespace {

using dragonfly::Sighting;
static_assert(kHostPort == Sighting::kHostPort && kNetworkPort == Sighting::kNetworkPort);

/// What the drainers have sent goes to the server in one message this often. It changes no result.
constexpr double kShippingSeconds = 20e-6;

template <class Field>
Field saturated(double value) {
  return static_cast<Field>(std::min<double>(std::round(value), std::numeric_limits<Field>::max()));
}

DeviceId idOf(const Sighting::Place& place) {
  return place.is_nic ? nicId(place.number) : switchId(place.number);
}

Ahead aheadOf(const Sighting::Visit& visit) {
  Ahead ahead{};
  std::transform(visit.ahead.begin(), visit.ahead.end(), ahead.parts.begin(),
                 [](const auto& blame) {
                   return Ahead::Part{blame.origin, saturated<uint32_t>(blame.seconds * 1e9)};
                 });
  return ahead;
}

size_t recordBytes(const Params& params) {
  const size_t bytes = sizeof(Record) + (params.flag("blame") ? sizeof(Ahead) : 0);
  if (params.number("log_size") < static_cast<double>(bytes)) {
    throw InputError("log_size is '", params.text("log_size"),
                     "', but must hold a record, which with blame takes ", bytes, "B");
  }
  return bytes;
}

class Logs final : public Model {
 public:
  Logs(Context& context, const Params& params);
  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  bool isObserver() const override { return true; }
  void serialize(Archive& archive) override {
    archive(devices_, entered_, left_, busy_, log_, truth_, contexts_, next_shipment_, totals_);
  }

 private:
  struct Slot {
    Record record;
    Ahead ahead;
    Time written;
    uint64_t truth;
  };

  struct DeviceState {
    Device account{};
    double offset = 0;
    double rate = 1;
    Time drainer_free = 0;
    std::deque<Slot> slots;

    Stamp read(double seconds) const {
      return std::llround((offset + (seconds * rate)) / kSecondsPerStamp);
    }
    void serialize(Archive& archive) { archive(account, offset, rate, drainer_free, slots); }
  };

  DeviceState& device(DeviceId id);
  Record recordOf(const Sighting::Visit& visit, const DeviceState& device) const;
  void count(const Sighting::Visit& visit, const Entry& entry, Device& account);
  void log(const Sighting::Visit& visit);
  void drain(DeviceState& device, Time until);
  void shipAfter(Time time);
  Time ship(Time until);

  Context& context_;
  Port server_ = 0;
  uint64_t seed_;
  bool blame_;
  size_t capacity_;
  Time drain_time_;
  Time shipping_period_;
  uint32_t count_bits_;
  uint32_t tag_bits_;
  double skew_;
  double drift_;
  bool ships_at_end_;
  Statistic occupancy_;

  std::map<DeviceId, DeviceState> devices_;
  /// Each port's count, up to its latest record.
  std::map<PortId, uint32_t> entered_;
  std::map<PortId, uint32_t> left_;
  /// The devices whose account the server lacks.
  std::vector<DeviceId> busy_;
  Log log_;
  Truth truth_;
  std::vector<FoundContext> contexts_;
  Time next_shipment_ = 0;
  struct Totals {
    uint64_t marked = 0;
    uint64_t logged = 0;
    uint64_t dropped = 0;
  } totals_;
};

Logs::Logs(Context& context, const Params& params)
    : context_(context),
      seed_(params.integer("seed")),
      blame_(params.flag("blame")),
      capacity_(static_cast<size_t>(params.number("log_size")) / recordBytes(params)),
      drain_time_(context.timeBase().ticks(static_cast<double>(recordBytes(params)) /
                                           params.number("drain_bandwidth"))),
      shipping_period_(std::max<Time>(context.timeBase().ticks(kShippingSeconds), 1)),
      count_bits_(static_cast<uint32_t>(params.integer("count_bits"))),
      tag_bits_(static_cast<uint32_t>(params.integer("tag_bits"))),
      skew_(params.number("clock_skew")),
      drift_(params.number("clock_drift") * 1e-6),
      ships_at_end_(params.flag("ship_at_end")),
      occupancy_(context.statistic("log_occupancy")) {
  context.port("network");
  for (int64_t job = 0; job < params.integer("jobs"); ++job) {
    context.optionalPort(concat("profiler", job));
  }
  server_ = context.port("server");
}

Logs::DeviceState& Logs::device(DeviceId id) {
  const auto [place, is_new] = devices_.try_emplace(id);
  if (is_new) {
    Random random(seed_, "clock", id);
    place->second.account.id = id;
    place->second.offset = skew_ * ((2 * random.uniform()) - 1);
    place->second.rate = 1 + (drift_ * ((2 * random.uniform()) - 1));
  }
  return place->second;
}

void Logs::receive(Port /*port*/, MessagePtr message) {
  if (auto* const sample = message->is<Sample>()) {
    const DeviceState& clock = device(nicId(sample->call.node));
    sample->call.begin = clock.read(context_.timeBase().seconds(sample->begin));
    sample->call.end = clock.read(context_.timeBase().seconds(sample->end));
    log_.calls.push_back(sample->call);
    truth_.calls.push_back(sample->truth);
  } else if (const auto* const found = message->is<FoundContexts>()) {
    contexts_.insert(contexts_.end(), found->contexts.begin(), found->contexts.end());
  } else {
    log(message->as<Sighting>().visit);
  }
  if (!ships_at_end_) shipAfter(context_.now());
}

Record Logs::recordOf(const Sighting::Visit& visit, const DeviceState& device) const {
  const uint32_t count_mask = (1U << count_bits_) - 1;
  return {device.read(visit.in.time),
          device.read(visit.out.time),
          visit.source,
          visit.destination,
          saturated<uint32_t>(visit.credit_stall * 1e9),
          saturated<uint32_t>(visit.output_wait * 1e9),
          saturated<uint32_t>(visit.link.byte_time * 1e15),
          visit.in.port,
          visit.out.port,
          static_cast<uint16_t>(visit.in.count & count_mask),
          static_cast<uint16_t>(visit.out.count & count_mask),
          static_cast<uint8_t>(visit.message & ((1U << tag_bits_) - 1)),
          static_cast<uint8_t>((visit.acknowledges ? Record::Acknowledges : 0) |
                               (visit.marked_by_router ? Record::MarkedBySwitch : 0) |
                               (visit.is_first ? Record::First : 0) |
                               (visit.is_last ? Record::Last : 0) |
                               (visit.is_unanswered ? Record::Unanswered : 0)),
          saturated<uint8_t>(visit.queue_position),
          saturated<uint8_t>(visit.lost_arbitrations)};
}

void Logs::count(const Sighting::Visit& visit, const Entry& entry, Device& account) {
  const auto advance = [](uint32_t& latest, uint32_t count) {
    const uint32_t before = std::exchange(latest, std::max(latest, count + 1));
    return latest - before;
  };
  account.pipeline_ns = saturated<uint32_t>(visit.pipeline * 1e9);
  if (!visit.is_first) account.entered += advance(entered_[entry.input()], visit.in.count);
  if (visit.is_last) return;
  const auto [output, is_new] = left_.try_emplace(entry.output());
  account.left += advance(output->second, visit.out.count);
  if (is_new && !entry.isDelivery()) {
    log_.links.push_back({entry.output(), portId(idOf(visit.link.far_end), visit.link.far_port),
                          saturated<uint32_t>(visit.link.latency * 1e9), visit.link.kind});
  }
}

void Logs::log(const Sighting::Visit& visit) {
  DeviceState& state = device(idOf(visit.place));
  const Entry entry{state.account.id, 0, recordOf(visit, state)};
  count(visit, entry, state.account);
  ++totals_.logged;
  totals_.marked += visit.is_first || (visit.place.is_nic && visit.in.port == kHostPort) ? 1 : 0;
  if (state.slots.empty()) busy_.push_back(entry.device);
  drain(state, context_.now());
  if (state.slots.size() == capacity_) {
    state.slots.pop_front();
    ++state.account.dropped;
    ++totals_.dropped;
  }
  state.slots.push_back(
      {entry.record, blame_ ? aheadOf(visit) : Ahead{}, context_.now(), visit.truth});
  occupancy_.add(state.slots.size());
}

/// Catches up with the drainer, which takes the oldest record whenever it is free.
void Logs::drain(DeviceState& device, Time until) {
  for (; !device.slots.empty() && device.drainer_free <= until; device.slots.pop_front()) {
    const Slot& slot = device.slots.front();
    device.drainer_free =
        context_.timeBase().later(std::max(device.drainer_free, slot.written), drain_time_);
    log_.entries.push_back({device.account.id, 0, slot.record});
    if (blame_) log_.aheads.push_back(slot.ahead);
    truth_.entries.push_back(slot.truth);
  }
}

void Logs::shipAfter(Time time) {
  const Time due = context_.timeBase().later(time - (time % shipping_period_), shipping_period_);
  if (next_shipment_ != 0 && next_shipment_ <= due) return;
  next_shipment_ = due;
  context_.wakeAt(due, 0);
}

void Logs::wake(uint64_t /*tag*/) {
  if (context_.now() != next_shipment_) return;
  next_shipment_ = 0;
  const Time next_drain = ship(context_.now());
  if (!busy_.empty()) shipAfter(next_drain);
}

/// Sends what is drained by `until`. Returns when the next drainer is free after that.
Time Logs::ship(Time until) {
  Time next_drain = TimeBase::kLatest;
  for (const DeviceId id : std::exchange(busy_, {})) {
    DeviceState& state = devices_[id];
    drain(state, until);
    log_.devices.push_back(state.account);
    if (state.slots.empty()) continue;
    busy_.push_back(id);
    next_drain = std::min(next_drain, state.drainer_free);
  }
  auto shipment = std::make_unique<Shipment>();
  shipment->log = std::exchange(log_, {});
  shipment->log.count_bits = count_bits_;
  shipment->truth = std::exchange(truth_, {});
  shipment->contexts = std::exchange(contexts_, {});
  context_.send(server_, std::move(shipment), 0);
  return next_drain;
}

void Logs::finish(Results& results) {
  if (ships_at_end_) ship(TimeBase::kLatest);
  results.sum("packets_marked", totals_.marked);
  results.sum("records_logged", totals_.logged);
  results.sum("records_dropped", totals_.dropped);
}

const bool kRegistered = addElement("genz_logs", [] {
  return Element{
      "The clocks, circular logs and drainers of the switches and NICs in one network component.",
      {
          // The size and the bandwidth are those of Yoga and Chabbi, Sections 3 and 4.
          Param::quantity("log_size", "B", "2KB",
                          "Of each device's log. A record takes 48 bytes, or 80 with blame.")
              .atLeast("48B")
              .atMost("1TiB"),
          Param::quantity("drain_bandwidth", "B/s", "1Gb/s", "From each device to the server.")
              .atLeast("1B/s"),
          Param::quantity("clock_skew", "s", "1ms",
                          "Each device's clock is off by up to this much, either way.")
              .atMost("3600s"),
          Param::number("clock_drift", "20",
                        "Each device's clock gains or loses up to this many parts in a million.")
              .atMost("1e5"),
          Param::integer("tag_bits", "8", "Of a packet's tag, which wraps.").atMost("8"),
          Param::integer("count_bits", "16", "Of each port's count of marked packets, which wraps.")
              .atLeast("1")
              .atMost("16"),
          Param::flag("blame", "off",
                      "Whether records note whose packets were ahead. The network's parameter of "
                      "that name must be on too."),
          Param::integer("jobs", "1", "How many ports profiler%d there can be.").atMost("1e6"),
          Param::flag("ship_at_end", "off",
                      "Hand the server all records at the end. For SST runs that other people's "
                      "components end, perhaps before the logs are drained."),
      },
      {{"network", "To the network component's port 'monitor'."},
       {"profiler%d", "Optional. To the nodes of one job on that part of the network."},
       {"server", "To the orrery.genz_server."}},
      {{"log_occupancy", "records", "Of a device's log, after each record is written."}},
      {{"packets_marked", "packets", "By NICs and switches. Acknowledgements are not counted."},
       {"records_logged", "records", "Written by NICs and switches."},
       {"records_dropped", "records", "Overwritten in a full log before they were drained."}},
      buildModel<Logs>};
});

}  // namespace
}  // namespace orrery::genz_monitor
