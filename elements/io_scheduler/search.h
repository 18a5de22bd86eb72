// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>

#include "io_scheduler/packer.h"

namespace orrery::io {

/// The settings of the search for a pattern.
struct Search {
  enum class Objective : uint8_t { Efficiency, Dilation };

  Objective objective = Objective::Efficiency;
  double period_range = 10;  ///< K'
  double epsilon = 0.01;
  double period_slack = 1;
  double stretch = 4;
  double effort = 1;

  static std::vector<Param> params();
  static Search of(const Params& params);

  /// Returns the objective as a number that is higher for a better score.
  double value(const Score& score) const {
    return objective == Objective::Efficiency ? score.efficiency : 1 / score.dilation;
  }
  double shortestPeriod(const Packer& packer) const;
  double endOfRange(const Packer& packer) const;
  /// How many instances a pattern with the longest period could hold.
  double mostInstances(const Packer& packer) const {
    return endOfRange(packer) * packer.instanceRate();
  }
  /// As `endOfRange`, but it throws InputError if such a pattern would be too large to make.
  double longestPeriod(const Packer& packer) const;
};

/// The paper's Algorithm 1, and then the step that its results include but its text omits: the
/// period is shortened for as long as all its instances fit.
Packing perSched(Packer& packer, const Search& search);
/// Improves on `perSched` by a local search.
Packing improveOnPerSched(Packer& packer, const Search& search);

}  // namespace orrery::io
