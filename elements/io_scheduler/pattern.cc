// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/pattern.h"

#include <cmath>
#include <limits>

namespace orrery::io {
namespace {

/// `bestPhase` tries about this many phases at most.
constexpr size_t kMostPhases = 4096;

}  // namespace

Score scoreOf(const Platform& platform, const std::vector<Job>& jobs,
              const std::vector<uint64_t>& counts, double period) {
  Score score;
  for (size_t k = 0; k < jobs.size(); ++k) {
    const double rate = static_cast<double>(counts[k]) / period;
    score.efficiency += jobs[k].processors * jobs[k].compute * rate / platform.processors;
    score.dilation = std::max(score.dilation, 1 / (rate * platform.soloCycle(jobs[k])));
  }
  return score;
}

Score scoreOf(const Platform& platform, const std::vector<Job>& jobs, const Pattern& pattern) {
  std::vector<uint64_t> counts;
  counts.reserve(jobs.size());
  for (const Table& table : pattern.tables) counts.push_back(table.back().instance + 1);
  return scoreOf(platform, jobs, counts, pattern.period);
}

double bestPhase(const Pattern& pattern, const std::vector<Job>& jobs,
                 const std::vector<double>& delays) {
  const auto wrapped = [&](double time) {
    return time - std::floor(time / pattern.period) * pattern.period;
  };
  std::vector<std::vector<double>> phases(jobs.size());  // Those at which a job need not wait.
  for (size_t k = 0; k < jobs.size(); ++k) {
    for (const Window& window : pattern.tables[k]) {
      if (window.instance == phases[k].size())
        phases[k].push_back(wrapped(window.start - delays[k]));
    }
    std::sort(phases[k].begin(), phases[k].end());
  }
  std::pair best(std::numeric_limits<double>::infinity(), 0.0);
  for (const std::vector<double>& own : phases) {
    for (size_t i = 0; i < own.size(); i += 1 + own.size() * jobs.size() / kMostPhases) {
      double waits = 0;
      for (size_t k = 0; k < jobs.size(); ++k) {
        const auto next = std::lower_bound(phases[k].begin(), phases[k].end(), own[i]);
        const double slot = next == phases[k].end() ? phases[k].front() + pattern.period : *next;
        waits += jobs[k].processors * (slot - own[i]);
      }
      best = std::min(best, {waits, own[i]});
    }
  }
  return best.second;
}

}  // namespace orrery::io
