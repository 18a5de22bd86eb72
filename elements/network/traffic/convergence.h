// SPDX-License-Identifier: BSD-3-Clause
// What the figures of a measured span say: docs/dragonfly.md gives the rule.
#pragma once

#include <array>
#include <cstdint>

#include "core/batch_means.h"
#include "core/results.h"
#include "network/shard.h"

namespace orrery::network {

/// What some NICs saw in a span. Summaries merge exactly and in any order, so the whole does not
/// depend on how the network is cut into components.
struct SpanSummary {
  static constexpr size_t kBatches = 20;
  struct Sums {
    uint64_t packets = 0;
    uint64_t flits = 0;
    uint64_t latency = 0;

    void operator+=(const Sums& other) {
      packets += other.packets;
      flits += other.flits;
      latency += other.latency;
    }
  };

  void merge(const SpanSummary& other);
  /// Keeps the share of the source that most surely falls behind.
  void noteSource(const Estimate& source);

  /// Each equal part of the span has the sums of the packets that were delivered in it.
  std::array<Sums, kBatches> batches{};
  uint64_t delivered = 0;  ///< This many packets have come since the run began.
  /// The least share of its offer that a sender or a receiver got.
  double share = 1;
  /// The largest shortfall that the scatter of a NIC's delays could hide.
  double resolution = 0;
  Estimate source_share{1, 0};
};

/// The judgement of the whole network's summary.
class Convergence {
 public:
  Convergence() = default;
  Convergence(const Shard& shard, const MeasuredSpan& span, const SpanSummary& whole);

  /// Whether an automatic run should measure a longer span.
  bool asksForMore() const { return !is_converged_ && !is_capped_; }
  void report(Results& results, const Shard& shard) const;

 private:
  std::string warning(const RunLength& length) const;

  MeasuredSpan span_;
  Estimate load_;
  Estimate latency_;
  Estimate share_;
  bool has_packets_ = false;
  bool is_long_enough_ = false;
  bool is_saturated_ = false;
  bool is_converged_ = false;
  bool is_capped_ = false;
};

}  // namespace orrery::network
