// SPDX-License-Identifier: BSD-3-Clause
// The statistics by which a run decides that its figures have converged.
//
// A model divides its run into batches of equal length and keeps the mean of a figure in each. Once
// the batches are long, their means are nearly independent and normal, so Student's t gives the
// figure's confidence interval (Law, "Simulation Modeling and Analysis", chapter 9).
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

namespace orrery {

struct Estimate {
  double mean = 0;
  /// Half the width of the 95% confidence interval. It is infinite with fewer than two batches.
  double margin = 0;

  bool isWithin(double share_of_mean) const { return margin <= share_of_mean * std::abs(mean); }
};

Estimate batchMeans(const std::vector<double>& batches);

/// How many of the first batches belong to the warm-up, by the MSER rule (White, Simulation 69(6),
/// 1997): the count, up to half of them, that leaves the smallest standard error. A result of half
/// means that the figure is still drifting.
size_t warmUpBatches(const std::vector<double>& batches);

}  // namespace orrery
