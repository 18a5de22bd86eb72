// SPDX-License-Identifier: BSD-3-Clause
#include "core/readable.h"

#include <array>
#include <cmath>
#include <iomanip>
#include <utility>

#include "core/error.h"

namespace orrery {

TimeUnit unitFor(double seconds) {
  // A time is written in the first unit of which it has at least this many.
  constexpr std::array<std::pair<TimeUnit, double>, 7> kUnits{{{{"years", 365.25 * 86400}, 3},
                                                               {{"days", 86400}, 3},
                                                               {{"h", 3600}, 3},
                                                               {{"min", 60}, 1000.0 / 60},
                                                               {{"s", 1}, 1},
                                                               {{"ms", 1e-3}, 1},
                                                               {{"µs", 1e-6}, 1}}};
  const double size = seconds == 0 ? 1 : std::abs(seconds);
  for (const auto& [unit, fewest] : kUnits) {
    if (size >= 0.99995 * fewest * unit.seconds) return unit;
  }
  return {"ns", 1e-9};
}

std::string readable(double value, int digits) {
  if (std::abs(value) < std::pow(10, digits - 1) - 0.05)
    return concat(std::setprecision(digits), value + 0.0);
  std::string whole = concat(std::fixed, std::setprecision(0), std::abs(value));
  for (size_t end = whole.size(); end > 3; end -= 3) whole.insert(end - 3, ",");
  return (value < 0 ? "-" : "") + whole;
}

std::string timeText(double seconds) {
  const TimeUnit unit = unitFor(seconds);
  return concat(readable(seconds / unit.seconds, 3), " ", unit.name);
}

std::string percentText(double share) {
  return share < 0.0995 ? concat(std::setprecision(2), 100 * share, "%")
                        : concat(std::lround(100 * share), "%");
}

}  // namespace orrery
