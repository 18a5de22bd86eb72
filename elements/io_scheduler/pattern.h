// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/archive.h"
#include "io_scheduler/platform.h"

namespace orrery::io {

/// A stretch of time in which a job moves data at one bandwidth.
struct Window {
  double start = 0;
  double end = 0;
  double bandwidth = 0;
  uint64_t instance = 0;
};

/// One job's windows in order of time, with its instances numbered from 0. The first starts within
/// the period; later ones may lie beyond it, and then stand for the same time in the next.
using Table = std::vector<Window>;

/// A schedule that repeats.
struct Pattern {
  double period = 0;
  std::vector<Table> tables;
  void serialize(Archive& archive) { archive(period, tables); }
};

/// The paper's two objectives.
struct Score {
  double efficiency = 0;
  double dilation = 0;
};

/// What the jobs achieve with `counts[k]` instances in each period (Equations 1 to 3).
Score scoreOf(const Platform& platform, const std::vector<Job>& jobs,
              const std::vector<uint64_t>& counts, double period);
Score scoreOf(const Platform& platform, const std::vector<Job>& jobs, const Pattern& pattern);

/// Where in its period to enter a pattern, so that processors wait the least for their first slots.
/// `delays` are the seconds until each job is ready.
double bestPhase(const Pattern& pattern, const std::vector<Job>& jobs,
                 const std::vector<double>& delays);

/// The first rule that the pattern breaks, or an empty string. The checker shares no code with the
/// planners, and sees only the windows.
std::string violation(const Platform& platform, const std::vector<Job>& jobs,
                      const Pattern& pattern);

}  // namespace orrery::io
