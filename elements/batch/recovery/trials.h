// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Trials of one long job that only works, writes checkpoints and restarts. Times are in seconds.

#include <array>
#include <optional>
#include <vector>

#include "batch/recovery/study.h"
#include "core/outages.h"

namespace orrery::batch {

/// The failures of a trial come from a distribution, or from a log that is replayed from a random
/// time.
class FailureSource {
 public:
  static std::vector<Param> params();
  explicit FailureSource(const Params& params);

  bool hasRepairs() const { return !log_.empty() || repair_time_ > 0; }
  bool isLog() const { return !log_.empty(); }
  /// A job on that many nodes is stopped once in this time.
  double mtbfOf(double nodes) const { return node_mtbf_ / nodes; }
  /// This share of the nodes is down at a time.
  double downShare() const { return down_share_; }
  /// Returns the outages of the first `nodes` up to the `horizon`, in order of time. An outage that
  /// is under way at time 0 starts at 0. Without `repairs`, outages from a distribution take no
  /// time.
  std::vector<Outage> draw(uint64_t trial, uint64_t nodes, double horizon, bool repairs) const;

 private:
  void readLog(const Params& params);
  void replay(uint64_t trial, uint64_t nodes, double horizon, std::vector<Outage>& into) const;

  uint64_t seed_;
  double node_mtbf_ = 0;
  double shape_;
  double repair_time_;
  double down_share_ = 0;
  std::vector<Outage> log_;
  uint64_t log_nodes_ = 0;
  double log_span_ = 0;
};

/// An outcome holds sums over trials.
struct Outcome {
  /// The run time is made of these.
  enum Part : uint8_t { Work, Checkpoints, Lost, Restarts, Waiting };

  Mean runtime;
  double failures = 0;
  std::array<double, Waiting + 1> parts{};
};

class Trials {
 public:
  /// With no count of spares, one is always at hand.
  using SpareCount = std::optional<uint64_t>;

  static std::vector<Param> params();
  explicit Trials(const Params& params);

  const FailureSource& source() const { return source_; }
  double mtbf() const { return source_.mtbfOf(static_cast<double>(nodes_)); }
  /// Returns Daly's expected run time, for exponential failures and a spare at hand.
  double expected(double interval) const;

  /// Adds trials to the outcome of each interval. All intervals meet the same failures. Returns
  /// false if some trial has not ended by `latest`.
  bool run(SpareCount spares, const std::vector<double>& intervals, uint64_t count, double latest,
           std::vector<Outcome>& outcomes) const;

 private:
  /// The job stops, and has all the nodes that it needs again at `ready`.
  struct Stop {
    double time;
    double ready;
  };

  std::vector<Stop> stopsOf(uint64_t trial, SpareCount spares, double horizon) const;
  /// Returns nothing if the job has not ended by the horizon.
  std::optional<Outcome> runOne(const std::vector<Stop>& stops, double interval,
                                double horizon) const;

  FailureSource source_;
  uint64_t nodes_;
  double work_;
  double checkpoint_time_;
  double restart_time_;
};

}  // namespace orrery::batch
