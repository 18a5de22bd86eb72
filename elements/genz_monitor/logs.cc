// SPDX-License-Identifier: BSD-3-Clause
// orrery.genz_logs: the clock, the circular log and the drainer of each switch and NIC.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "contracts/observer.h"
#include "core/lean_queue.h"
#include "core/number_map.h"
#include "core/random.h"
#include "genz_monitor/hop_record.h"
#include "genz_monitor/messages.h"

namespace orrery::genz_monitor {
namespace {

static_assert(kHostPort == HopRecord::kHostPort && kNetworkPort == HopRecord::kNetworkPort);

/// The drained records go to the server in one message this often. The period changes no result.
constexpr double kShippingSeconds = 20e-6;

template <class Field>
Field saturated(double value) {
  return static_cast<Field>(std::min<double>(std::round(value), std::numeric_limits<Field>::max()));
}

DeviceId idOf(const HopRecord::Place& place) {
  return place.is_nic ? nicId(place.number) : switchId(place.number);
}

Ahead aheadOf(const HopRecord::Hop& hop) {
  Ahead ahead{};
  std::transform(hop.ahead.begin(), hop.ahead.end(), ahead.parts.begin(), [](const auto& blame) {
    return Ahead::Part{blame.origin, saturated<uint32_t>(blame.seconds * 1e9)};
  });
  return ahead;
}

class Logs final : public Model {
 public:
  Logs(Context& context, const Params& params);
  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  bool isObserver() const override { return true; }
  void serialize(Archive& archive) override {
    archive(blame_, devices_, entered_, left_, busy_, log_, truth_, contexts_, next_shipment_,
            totals_);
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
    LeanQueue<Slot> slots;

    Stamp read(long double seconds) const {
      const long double stamp = (offset + (seconds * rate)) / kSecondsPerStamp;
      if (stamp >= 0x1p63L)
        throw InputError("the monitor's clocks end after 106 days; give --sample-one-in 0");
      return std::llround(stamp);
    }
    void serialize(Archive& archive) { archive(account, offset, rate, drainer_free, slots); }
  };

  size_t recordBytes() const { return sizeof(Record) + (blame_ ? sizeof(Ahead) : 0); }
  DeviceState& device(DeviceId id);
  Record recordOf(const HopRecord::Hop& hop, const DeviceState& device) const;
  void count(const HopRecord::Hop& hop, const Entry& entry, Device& account);
  void log(const HopRecord::Hop& hop);
  void drain(DeviceState& device, Time until);
  void shipAfter(Time time);
  Time ship(Time until);

  Context& context_;
  Port server_ = 0;
  uint64_t seed_;
  size_t log_bytes_;
  double drain_bandwidth_;
  Time shipping_period_;
  uint32_t count_bits_;
  uint32_t tag_bits_;
  double skew_;
  double drift_;
  bool ships_at_end_;
  Statistic occupancy_;

  bool blame_ = false;  ///< The probes say with each hop whether they keep blame.
  NumberMap<DeviceId, DeviceState> devices_;
  /// Each port's count, up to its latest record.
  NumberMap<PortId, uint32_t> entered_;
  NumberMap<PortId, uint32_t> left_;
  /// The server lacks the latest account of these devices.
  std::vector<DeviceId> busy_;
  Log log_;
  Truth truth_;
  std::vector<FoundContext> contexts_;
  Time next_shipment_ = 0;
  struct Totals {
    uint64_t marked = 0;
    uint64_t logged = 0;
    uint64_t dropped = 0;
    Time first_send = TimeBase::kLatest;
  } totals_;
};

Logs::Logs(Context& context, const Params& params)
    : context_(context),
      seed_(params.integer("seed")),
      log_bytes_(static_cast<size_t>(params.number("log_size"))),
      drain_bandwidth_(params.number("drain_bandwidth")),
      shipping_period_(std::max<Time>(context.timeBase().ticks(kShippingSeconds), 1)),
      count_bits_(static_cast<uint32_t>(params.integer("count_bits"))),
      tag_bits_(static_cast<uint32_t>(params.integer("tag_bits"))),
      skew_(params.number("clock_skew")),
      drift_(params.number("clock_drift") * 1e-6),
      ships_at_end_(params.flag("ship_at_end")),
      occupancy_(context.statistic("log_occupancy")) {
  context.port("network");
  server_ = context.port("server");
}

Logs::DeviceState& Logs::device(DeviceId id) {
  if (DeviceState* const known = devices_.find(id)) return *known;
  DeviceState& state = devices_[id];
  Random random(seed_, "clock", id);
  state.account.id = id;
  state.offset = skew_ * ((2 * random.uniform()) - 1);
  state.rate = 1 + (drift_ * ((2 * random.uniform()) - 1));
  return state;
}

void Logs::receive(Port /*port*/, MessagePtr message) {
  if (auto* const sample = message->is<Sample>()) {
    const DeviceState& clock = device(nicId(sample->call.node));
    sample->call.begin = clock.read(context_.timeBase().seconds(sample->begin));
    sample->call.end = clock.read(context_.timeBase().seconds(sample->end));
    if (sample->call.is_receive == 0)
      totals_.first_send = std::min(totals_.first_send, sample->begin);
    log_.calls.push_back(sample->call);
    truth_.calls.push_back(sample->truth);
  } else if (const auto* const found = message->is<FoundContexts>()) {
    contexts_.insert(contexts_.end(), found->contexts.begin(), found->contexts.end());
  } else {
    log(message->as<HopRecord>().hop);
  }
  if (!ships_at_end_) shipAfter(context_.now());
}

Record Logs::recordOf(const HopRecord::Hop& hop, const DeviceState& device) const {
  const uint32_t count_mask = (1U << count_bits_) - 1;
  return {
      device.read(hop.in.time),
      device.read(hop.out.time),
      hop.source,
      hop.destination,
      saturated<uint32_t>(hop.credit_stall * 1e9),
      saturated<uint32_t>(hop.output_wait * 1e9),
      saturated<uint32_t>(hop.link.byte_time * 1e15),
      hop.in.port,
      hop.out.port,
      static_cast<uint16_t>(hop.in.count & count_mask),
      static_cast<uint16_t>(hop.out.count & count_mask),
      static_cast<uint8_t>(hop.message & ((1U << tag_bits_) - 1)),
      static_cast<uint8_t>((hop.acknowledges ? Record::Acknowledges : 0) |
                           (hop.marked_by_router ? Record::MarkedBySwitch : 0) |
                           (hop.is_first ? Record::First : 0) | (hop.is_last ? Record::Last : 0) |
                           (hop.is_unanswered ? Record::Unanswered : 0)),
      saturated<uint8_t>(hop.queue_position),
      saturated<uint8_t>(hop.lost_arbitrations)};
}

void Logs::count(const HopRecord::Hop& hop, const Entry& entry, Device& account) {
  const auto advance = [](uint32_t& latest, uint32_t count) {
    const uint32_t before = std::exchange(latest, std::max(latest, count + 1));
    return latest - before;
  };
  account.pipeline_ns = saturated<uint32_t>(hop.pipeline * 1e9);
  if (!hop.is_first) account.entered += advance(entered_[entry.input()], hop.in.count);
  if (hop.is_last) return;
  const bool is_new = !left_.find(entry.output());
  account.left += advance(left_[entry.output()], hop.out.count);
  if (is_new && !entry.isDelivery()) {
    log_.links.push_back({entry.output(), portId(idOf(hop.link.far_end), hop.link.far_port),
                          saturated<uint32_t>(hop.link.latency * 1e9), hop.link.kind});
  }
}

void Logs::log(const HopRecord::Hop& hop) {
  blame_ = hop.has_blame;
  if (log_bytes_ < recordBytes()) {
    throw InputError("log_size is ", log_bytes_,
                     "B, but must hold a record, which with blame takes ", recordBytes(), "B");
  }
  DeviceState& state = device(idOf(hop.place));
  const Entry entry{state.account.id, 0, recordOf(hop, state)};
  count(hop, entry, state.account);
  ++totals_.logged;
  totals_.marked += hop.is_first || (hop.place.is_nic && hop.in.port == kHostPort) ? 1 : 0;
  if (state.slots.empty()) busy_.push_back(entry.device);
  drain(state, context_.now());
  if (state.slots.size() == log_bytes_ / recordBytes()) {
    state.slots.pop();
    ++state.account.dropped;
    ++totals_.dropped;
  }
  state.slots.push({entry.record, blame_ ? aheadOf(hop) : Ahead{}, context_.now(), hop.truth});
  occupancy_.add(state.slots.size());
}

/// Catches up with the drainer, which takes the oldest record whenever it is free.
void Logs::drain(DeviceState& device, Time until) {
  const Time drain_time =
      context_.timeBase().ticks(static_cast<double>(recordBytes()) / drain_bandwidth_);
  while (!device.slots.empty() && device.drainer_free <= until) {
    const Slot slot = device.slots.pop();
    device.drainer_free =
        context_.timeBase().later(std::max(device.drainer_free, slot.written), drain_time);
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
  if (totals_.first_send != TimeBase::kLatest)
    results.least("path_origin_s", context_.timeBase().seconds(totals_.first_send));
  results.sum("records_logged", totals_.logged);
  results.sum("records_dropped", totals_.dropped);
}

const bool kRegistered = addElement("genz_logs", [] {
  return Element{
      "It models the clocks, circular logs and drainers of the switches and NICs in one component "
      "of the network.",
      {
          // The size and the bandwidth are those of Yoga and Chabbi, Sections 3 and 4.
          Param::quantity(
              "log_size", "B", "2KB",
              "Each device's log has this size. A record takes 48 bytes, or 80 with blame.")
              .atLeast("48B")
              .atMost("1TiB"),
          Param::quantity("drain_bandwidth", "B/s", "1Gb/s",
                          "Each device sends its records to the server at this rate.")
              .atLeast("1B/s"),
          Param::quantity("clock_skew", "s", "1ms",
                          "Each device's clock is off by up to this much, either way.")
              .atMost("3600s"),
          Param::number("clock_drift", "20",
                        "Each device's clock gains or loses up to this many parts in a million.")
              .atMost("1e5"),
          Param::integer("tag_bits", "8", "A packet's tag has this many bits, and wraps.")
              .atMost("8"),
          Param::integer("count_bits", "16",
                         "Each port's count of marked packets has this many bits, and wraps.")
              .atLeast("1")
              .atMost("16"),
          Param::flag("ship_at_end", "off",
                      "The logs hand the server all their records at the end. That suits SST runs "
                      "which other people's components end, perhaps before the logs are drained."),
      },
      {{"network", "It leads to the port 'monitor' of a component of the network.",
        packet::kMonitorProtocol.server()},
       {"server", "It leads to the orrery.genz_server.", kShipmentProtocol.client()}},
      {{"log_occupancy", "records",
        "A device's log holds this many records after each is written."}},
      {{"packets_marked", "packets",
        "NICs and switches marked this many packets, not counting acknowledgements."},
       {"records_logged", "records", "NICs and switches wrote this many records."},
       {"records_dropped", "records",
        "This many records were overwritten in a full log before they were drained."},
       {"path_origin_s", "s",
        "The first tracked call began at this time of the engine. It aligns the monitor's paths "
        "with the ranks' timeline."}},
      buildModel<Logs>};
});

}  // namespace
}  // namespace orrery::genz_monitor
