// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <vector>

#include "io_scheduler/pattern.h"
#include "io_scheduler/timeline.h"

namespace orrery::io {

/// A bias moves a job in PerSched's order of insertion. The default one leaves it in place.
struct Bias {
  /// It is served as if it had done this many seconds less.
  double lead = 0;
  /// Each of its instances counts for this share of its length.
  double weight = 1;
  /// Its first transfer starts this much later than where it would be quickest.
  double shift = 0;
};

/// The period and the biases decide a pattern. The counts and the score are what came of them.
struct Packing {
  double period = 0;
  std::vector<Bias> biases;  ///< There is one for each job, or none at all.
  std::vector<uint64_t> counts;
  Score score;

  /// Whether every job has an instance.
  bool complete() const;
};

/// Fills one period with instances: lines 10 to 14 of the paper's Algorithm 1.
///
/// It always serves the job with the worst dilation so far, and on a tie the one with the largest
/// ratio of compute to I/O. (Line 13 says "minimal", but the paper's text and results agree with
/// this.) A first instance goes where its transfer is quickest, and each further one right after
/// the last.
class Packer {
 public:
  Packer(const Platform& platform, std::vector<Job> jobs);

  const Platform& platform() const { return platform_; }
  const std::vector<Job>& jobs() const { return jobs_; }
  /// Each job's solo cycle.
  const std::vector<double>& cycles() const { return cycles_; }
  double longestCycle() const { return *std::max_element(cycles_.begin(), cycles_.end()); }
  /// Returns how many instances a second could hold at most.
  double instanceRate() const { return instance_rate_; }
  uint64_t effort() const { return timeline_.steps(); }

  Packing pack(double period, std::vector<Bias> biases = {}, Pattern* pattern = nullptr);
  Pattern patternOf(const Packing& packing);
  /// No packing of this period does better on either objective.
  Score bound(double period) const;

 private:
  struct Chain {
    Timeline::Place end;
    double deadline = 0;  ///< The first instance must begin to compute again by then.
  };

  bool insert(size_t k, Packing& packing, Table* table);

  Platform platform_;
  std::vector<Job> jobs_;
  std::vector<double> cycles_;
  std::vector<uint32_t> by_ratio_;
  double instance_rate_ = 0;
  Timeline timeline_;
  std::vector<Chain> chains_;
};

}  // namespace orrery::io
