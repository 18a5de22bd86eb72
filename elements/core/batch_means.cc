// SPDX-License-Identifier: BSD-3-Clause
#include "core/batch_means.h"

#include <array>
#include <limits>

namespace orrery {
namespace {

/// The 97.5% quantile of Student's t. Past the table, the first terms of its expansion about the
/// normal quantile are right to 0.1% (Abramowitz and Stegun, 26.7.5).
double studentQuantile(size_t degrees_of_freedom) {
  constexpr std::array kFirst{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
  if (degrees_of_freedom <= kFirst.size()) return kFirst.at(degrees_of_freedom - 1);
  const auto n = static_cast<double>(degrees_of_freedom);
  return 1.95996 + 2.37227 / n + 2.82250 / (n * n);
}

struct Moments {
  double count = 0;
  double mean = 0;
  double squared_deviations = 0;
};

Moments momentsFrom(const std::vector<double>& batches, size_t first) {
  Moments moments;
  for (size_t i = first; i < batches.size(); ++i) {
    const double step = batches[i] - moments.mean;
    moments.mean += step / ++moments.count;
    moments.squared_deviations += step * (batches[i] - moments.mean);
  }
  return moments;
}

}  // namespace

Estimate batchMeans(const std::vector<double>& batches) {
  const auto [count, mean, squared_deviations] = momentsFrom(batches, 0);
  if (batches.size() < 2) return {mean, std::numeric_limits<double>::infinity()};
  const double standard_error = std::sqrt(squared_deviations / (count - 1) / count);
  return {mean, studentQuantile(batches.size() - 1) * standard_error};
}

size_t warmUpBatches(const std::vector<double>& batches) {
  size_t best = 0;
  double smallest = std::numeric_limits<double>::infinity();
  for (size_t dropped = 0; dropped <= batches.size() / 2 && dropped < batches.size(); ++dropped) {
    const Moments rest = momentsFrom(batches, dropped);
    if (const double score = rest.squared_deviations / (rest.count * rest.count);
        score < smallest) {
      smallest = score;
      best = dropped;
    }
  }
  return best;
}

}  // namespace orrery
