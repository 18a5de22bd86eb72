// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/spread.h"

#include "knl_memory/measurement.h"

namespace orrery::knl_memory {

bool placementVaries(const Params& params) {
  return hasCache(params) && params.text("pages") == "sorted" &&
         params.number("unsorted_runs") > 0 && params.number("unsorted_share") > 0;
}

Spread Spread::of(const Setup& setup, std::optional<double> own) {
  std::vector<double> bandwidths;
  if (own) bandwidths.push_back(*own);
  for (const double unsorted_share : {0.0, setup.params.number("unsorted_share")}) {
    if (own && unsorted_share == setup.pages.unsortedShare()) continue;
    const Setup other(setup, unsorted_share);
    Measurement measurement(other, Statistic(), std::nullopt, kTolerance);
    bandwidths.push_back(measurement.run().window().bandwidth());
  }
  const auto [least, most] = std::minmax_element(bandwidths.begin(), bandwidths.end());
  return {*least, *most};
}

}  // namespace orrery::knl_memory
