// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/params.h"
#include "core/time.h"

namespace orrery::io {

/// A waiting transfer, as an online policy sees it.
struct Candidate {
  /// These are the scheduler's parameters, which include those that the policy declared.
  const Params& params;
  const TimeBase& time_base;
  Time now = 0;
  double gamma = 0;

  uint32_t job = 0;  ///< It is the number of the job's port on the storage.
  double processors = 0;
  double bandwidth = 0;  ///< Its processors can move at most this many bytes a second.
  bool started = false;  ///< Some of its volume has been moved.
  Time asked = 0;
  Time last_served = 0;  ///< The job's last transfer ended then.
  /// The job has spent the first share of its time computing so far, and would spend the second
  /// alone.
  double efficiency = 0;
  double solo_efficiency = 0;

  /// Returns its efficiency over its efficiency alone, which is the inverse of its dilation.
  double yield() const { return efficiency / solo_efficiency; }
  /// Returns its processors times its dilation.
  double stake() const { return processors / yield(); }
};

/// The transfer with the lowest rank is served first, with all the bandwidth that it can use.
using Rank = std::pair<int, double>;

/// Adds NAME as a value of the parameter `policy`, and "priority-NAME", in which transfers that
/// have started go before all others. `rank` has no state, and is asked about every waiting
/// transfer whenever one comes or goes. `params` become parameters of the scheduler.
bool addOnlinePolicy(const std::string& name, Rank (*rank)(const Candidate&),
                     const std::vector<Param>& params = {});

}  // namespace orrery::io
