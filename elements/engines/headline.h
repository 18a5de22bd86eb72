// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <string>

namespace orrery {

/// Returns the lines that a run prints about its metrics. The help of the recorder's parameter
/// `headline` describes the fields of `pattern`. An empty one lists every metric.
std::string headlineText(const std::string& pattern, const std::map<std::string, double>& metrics);

}  // namespace orrery
