// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "gpu_node/drivers/driver.h"

namespace orrery::gpu_node {

/// Scaling efficiency, whose baseline is the smallest number of GPUs or nodes that ran. A size that
/// ran alone has nothing to be compared with, and so has no efficiency.
class Scaling {
 public:
  /// The sizes must come from the smallest up, and only those that fit in memory.
  void add(size_t size, double samples_per_s) { points_.push_back({size, samples_per_s}); }

  /// NaN if there is no figure for that size.
  double efficiency(size_t size) const {
    for (const Point& point : points_) {
      if (point.size == size && points_.size() > 1) return point.each() / points_.front().each();
    }
    return std::nan("");
  }

  std::string efficiencyColumn(size_t size) const {
    const double share = efficiency(size);
    return std::isnan(share) ? column("-", 12) : column(100 * share, 11, 1) + "%";
  }

  /// Names the baseline in a note, if it is more than one of `units`.
  void noteBaseline(const char* units, Results& results) const {
    if (points_.size() < 2 || points_.front().size == 1) return;
    results.note(concat("  Efficiency is relative to ", points_.front().size, " ", units,
                        ", the fewest that hold the model."));
  }

 private:
  struct Point {
    size_t size;
    double samples_per_s;
    double each() const { return samples_per_s / static_cast<double>(size); }
  };

  std::vector<Point> points_;
};

}  // namespace orrery::gpu_node
