// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Numbers as people read them, for headlines, notes and findings.

#include <string>
#include <string_view>

namespace orrery {

struct Unit {
  std::string_view name;
  double size;  ///< It is in seconds for a time, and in GB for a size.
};

/// Returns the unit that suits a time. `readable_time` in python/orrery/units.py chooses alike.
Unit timeUnitFor(double seconds);
Unit sizeUnitFor(double gigabytes);

/// Returns that many significant digits, or a whole number with thousands separators.
std::string readable(double value, int digits = 4);
/// Returns a text such as "46.9 ms".
std::string timeText(double seconds);
/// Returns a text such as "1.5%" or "18%".
std::string percentText(double share);

}  // namespace orrery
