// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/element.h"
#include "core/histogram.h"
#include "network/shard.h"
#include "network/traffic/convergence.h"

namespace orrery::network {

/// Measures what the NICs of a shard send and receive.
///
/// An arrival is announced ahead of its time. One that lies beyond the span is kept for the next.
class TrafficMeter {
 public:
  static std::vector<MeasureInfo> statistics();
  TrafficMeter(Context& context, const Shard& shard, const Params& params);

  /// A NIC has taken up its next message, which was or will be offered at `created`.
  void noteOldestUnsent(uint32_t nic, Cycle created) { nics_[nic].oldest_unsent = created; }

  uint64_t injected() const { return injected_; }
  void noteInjected(uint32_t nic, const Packet& packet, Cycle now) {
    ++injected_;
    const Cycle start = totals_.span.start;
    if (now < start) return;
    nics_[nic].injected_flits += packet.flits;
    nics_[nic].sent[now >= middle_ ? 1 : 0].add(now - start, now - packet.created);
  }

  void noteDelivered(uint32_t nic, const Packet& packet, Cycle arrival) {
    note({packet.created, arrival, nic, packet.injected, packet.flits, packet.hops,
          packet.route.detoured});
  }

  void noteMessage(Cycle created, Cycle arrival) {
    if (arrival >= totals_.span.end) later_messages_.emplace_back(created, arrival);
    if (!totals_.span.contains(arrival)) return;
    ++totals_.messages;
    totals_.message_latency += arrival - created;
  }

  /// It is valid once every cycle of the span has run.
  SpanSummary summary() const;
  /// Starts to measure another span. The one that has just ended is reported, until the next does.
  void measure(const MeasuredSpan& next);

  /// `rates` holds what each NIC offers, as a share of the load.
  void report(Results& results, const std::vector<double>& rates) const;
  void serialize(Archive& archive) {
    archive(middle_, batches_per_cycle_, nics_, totals_, batches_, latencies_, ended_, later_,
            later_messages_, injected_, delivered_);
  }

 private:
  struct Delivery {
    Cycle created;
    Cycle arrival;
    uint32_t nic;
    uint32_t injected;
    uint16_t flits;
    uint16_t hops;
    bool detoured;
  };
  /// Sums over a NIC's packets in one half of the measured span.
  struct Half {
    double packets = 0;
    double time = 0;
    double delay = 0;
    double delay_squared = 0;

    void add(Cycle when, Cycle delayed_by) {
      const auto cycles = static_cast<double>(static_cast<int64_t>(delayed_by));
      ++packets;
      time += static_cast<double>(static_cast<int64_t>(when));
      delay += cycles;
      delay_squared += cycles * cycles;
    }
  };
  using Trend = std::array<Half, 2>;
  struct Nic {
    Trend received{};
    Trend sent{};
    uint64_t injected_flits = 0;
    Cycle oldest_unsent = kNever;
  };
  struct Totals {
    MeasuredSpan span;
    uint64_t hops = 0;
    uint64_t detoured = 0;
    uint64_t network_latency = 0;
    uint64_t messages = 0;
    uint64_t message_latency = 0;
  };
  using Batches = std::array<SpanSummary::Sums, SpanSummary::kBatches>;
  /// All that is reported of a span.
  struct Measured {
    Totals totals;
    SpanSummary::Sums sums;
    Histogram latencies;
    std::vector<uint64_t> injected_flits;
    void serialize(Archive& archive) { archive(totals, sums, latencies, injected_flits); }
  };

  void note(const Delivery& packet) {
    if (packet.arrival >= totals_.span.end) {
      later_.push_back(packet);
      return;
    }
    ++delivered_;
    if (packet.arrival < totals_.span.start) return;
    const Cycle when = packet.arrival - totals_.span.start;
    const Cycle latency = packet.arrival - packet.created;
    nics_[packet.nic].received[packet.arrival >= middle_ ? 1 : 0].add(when, latency);
    SpanSummary::Sums& batch = batches_[static_cast<int64_t>(
        (static_cast<double>(static_cast<int64_t>(when)) + 0.5) * batches_per_cycle_)];
    ++batch.packets;
    batch.latency += latency;
    batch.flits += packet.flits;
    totals_.hops += packet.hops;
    totals_.detoured += packet.detoured ? 1 : 0;
    totals_.network_latency += static_cast<uint32_t>(packet.arrival) - packet.injected;
    latencies_.add(latency);
    packet_latency_.add(static_cast<double>(latency) * shard_.hardware.nanoseconds());
    packet_hops_.add(packet.hops);
  }
  void start(const MeasuredSpan& span);
  Measured measured() const;
  Estimate share(const Trend& trend) const;
  Estimate sourceShare(const Nic& nic) const;

  const Shard& shard_;
  double load_;
  double packets_per_message_;
  Statistic packet_latency_;
  Statistic packet_hops_;

  Cycle middle_ = 0;
  double batches_per_cycle_ = 0;
  std::vector<Nic> nics_;
  Totals totals_;
  Batches batches_{};
  Histogram latencies_;
  std::optional<Measured> ended_;
  std::vector<Delivery> later_;
  std::vector<std::pair<Cycle, Cycle>> later_messages_;
  // These count the whole run.
  uint64_t injected_ = 0;
  uint64_t delivered_ = 0;
};

}  // namespace orrery::network
