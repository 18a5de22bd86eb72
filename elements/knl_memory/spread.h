// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "knl_memory/window.h"

namespace orrery::knl_memory {

/// Whether the seed decides how many pages collide in the MCDRAM cache.
bool placementVaries(const Params& params);

/// The useful GB/s between which the placement of pages moves a kernel.
struct Spread {
  /// Times the kernel with the fewest and the most unsorted pages that a seed can draw. `own` is
  /// the bandwidth under the setup's own placement, if that is known.
  static Spread of(const Setup& setup, std::optional<double> own = std::nullopt);

  /// Whether it deserves a warning.
  bool isWide() const { return least < (1 - kTolerance) * most; }

  /// The ends say how wide the spread is, and need not be known as well as a run's own figure.
  static constexpr double kTolerance = 0.05;
  double least;
  double most;
};

}  // namespace orrery::knl_memory
