// SPDX-License-Identifier: BSD-3-Clause
#include <cmath>
#include <functional>
#include <map>

#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// This many of the best periods are shortened. The authors shorten one, but the order among the
/// first few is mostly the luck of the grid.
constexpr size_t kFinalists = 8;
/// The other objective has this weight, so that it settles near ties.
constexpr double kTieWeight = 0.02;

double merit(const Search& search, const Score& score) {
  return search.value(score) * std::pow(score.efficiency / score.dilation, kTieWeight);
}

Packing shrink(Packer& packer, Packing packing) {
  const std::vector<uint64_t> wanted = packing.counts;
  double low = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    low = std::max(low, static_cast<double>(wanted[k]) * packer.cycles()[k] * (1 + 1e-10));
  }
  double period = low;
  while (packing.period - low > 1e-5 * low) {
    Packing shorter = packer.pack(period);
    if (std::equal(wanted.begin(), wanted.end(), shorter.counts.begin(), std::less_equal())) {
      packing = std::move(shorter);
    } else {
      low = period;
    }
    period = (low + packing.period) / 2;
  }
  return packing;
}

const bool kRegistered = PolicyChoice::addPeriodic("persched", perSched);

}  // namespace

Packing perSched(Packer& packer, const Search& search) {
  const double longest = search.longestPeriod(packer);
  std::vector<std::pair<double, double>> periods;  // Each pair is a bound on merit, and a period.
  double period = search.shortestPeriod(packer);
  while (period <= longest) {
    periods.emplace_back(merit(search, packer.bound(period)), period);
    period *= 1 + search.epsilon;
  }

  std::multimap<double, Packing, std::greater<>> finalists;
  const auto enter = [&](double candidate) {
    Packing packing = packer.pack(candidate);
    if (packing.complete()) finalists.emplace(merit(search, packing.score), std::move(packing));
    if (finalists.size() > kFinalists) finalists.erase(std::prev(finalists.end()));
  };
  // The most promising go first, so that most periods need not be packed at all.
  std::sort(periods.rbegin(), periods.rend());
  for (const auto& [bound, candidate] : periods) {
    if (finalists.size() == kFinalists && bound < finalists.rbegin()->first) break;
    enter(candidate);
  }
  while (finalists.empty()) {
    enter(period);
    period *= 1 + search.epsilon;
  }

  Packing best;
  for (const auto& [unshrunk, finalist] : finalists) {
    Packing packing = shrink(packer, finalist);
    const double gain =
        best.complete() ? merit(search, packing.score) / merit(search, best.score) - 1 : 1;
    if (std::abs(gain) > 1e-9 ? gain > 0 : packing.period < best.period) best = std::move(packing);
  }
  return best;
}

}  // namespace orrery::io
