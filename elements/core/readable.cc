// SPDX-License-Identifier: BSD-3-Clause
#include "core/readable.h"

#include <cmath>
#include <initializer_list>
#include <iomanip>
#include <iterator>
#include <utility>

#include "core/error.h"

namespace orrery {
namespace {

/// Each unit comes with the fewest of it that a value must have. The first that suits is taken, or
/// else the last.
Unit unitFor(double value, std::initializer_list<std::pair<Unit, double>> units) {
  const double magnitude = value == 0 ? 1 : std::abs(value);
  for (const auto& [unit, fewest] : units) {
    if (magnitude >= 0.99995 * fewest * unit.size) return unit;
  }
  return std::prev(units.end())->first;
}

}  // namespace

Unit timeUnitFor(double seconds) {
  return unitFor(seconds, {{{"years", 365.25 * 86400}, 3},
                           {{"days", 86400}, 3},
                           {{"h", 3600}, 3},
                           {{"min", 60}, 1000.0 / 60},
                           {{"s", 1}, 1},
                           {{"ms", 1e-3}, 1},
                           {{"µs", 1e-6}, 1},
                           {{"ns", 1e-9}, 1}});
}

Unit sizeUnitFor(double gigabytes) {
  return unitFor(
      gigabytes,
      {{{"PB", 1e6}, 1}, {{"TB", 1e3}, 1}, {{"GB", 1}, 1}, {{"MB", 1e-3}, 1}, {{"kB", 1e-6}, 1}});
}

std::string readable(double value, int digits) {
  if (std::abs(value) < std::pow(10, digits - 1) - 0.05)
    return concat(std::setprecision(digits), value + 0.0);
  std::string whole = concat(std::fixed, std::setprecision(0), std::abs(value));
  for (size_t end = whole.size(); end > 3; end -= 3) whole.insert(end - 3, ",");
  return (value < 0 ? "-" : "") + whole;
}

std::string timeText(double seconds) {
  // A time that three digits round up to the next unit is written in that one.
  const Unit unit = timeUnitFor(seconds * 1.00045);
  return concat(readable(seconds / unit.size, 3), " ", unit.name);
}

std::string percentText(double share) {
  return share < 0.0995 ? concat(std::setprecision(2), 100 * share, "%")
                        : concat(std::lround(100 * share), "%");
}

}  // namespace orrery
