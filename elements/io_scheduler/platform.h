// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The model of Aupy, Gainaru and Le Fèvre (PMBS 2017, Section 2), in seconds and bytes.

#include <algorithm>
#include <vector>

#include "core/params.h"

namespace orrery::io {

/// An application that computes, moves a volume, and starts again. One such round is an instance.
struct Job {
  double compute = 0;
  double volume = 0;
  double processors = 0;

  /// Returns the processor seconds of compute for each byte that it moves.
  double workPerByte() const { return processors * compute / volume; }
};

struct Platform {
  double processors = 0;           ///< N
  double processor_bandwidth = 0;  ///< b
  double bandwidth = 0;            ///< B
  double buffer_size = 0;          ///< It is 0 if there is no burst buffer.
  double buffer_bandwidth = 0;

  static std::vector<Param> params();
  static Platform of(const Params& params);

  /// The most that the storage takes in at any instant.
  double intake() const { return buffer_size > 0 ? buffer_bandwidth : bandwidth; }
  double soloBandwidth(const Job& job) const {
    return std::min(job.processors * processor_bandwidth, intake());
  }
  /// How long a transfer takes with the storage to itself, if the buffer holds `level` bytes.
  double soloTransfer(const Job& job, double level = 0) const {
    return std::max(job.volume / soloBandwidth(job),
                    (level + job.volume - buffer_size) / bandwidth);
  }
  /// How long an instance takes in the long run, with the storage to itself.
  double soloCycle(const Job& job) const {
    return std::max(job.compute + soloTransfer(job), job.volume / bandwidth);
  }
};

/// The best SysEfficiency when each job completes at most `rates[k]` instances a second, and all
/// together move at most B. It is a fractional knapsack.
double efficiencyBound(const Platform& platform, const std::vector<Job>& jobs,
                       const std::vector<double>& rates);
/// Returns that bound when each job is at most as fast as it is alone.
double upperBound(const Platform& platform, const std::vector<Job>& jobs);

}  // namespace orrery::io
