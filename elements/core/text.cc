// SPDX-License-Identifier: BSD-3-Clause
#include "core/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace orrery {
namespace {

struct Prefix {
  std::string_view name;
  double factor;
};

// A negative factor divides, so that "10ns" is the double nearest to 1e-8.
constexpr std::array<Prefix, 21> kPrefixes{{
    {"", 1},        {"a", -1e18},   {"f", -1e15},   {"p", -1e12},   {"n", -1e9},    {"u", -1e6},
    {"m", -1e3},    {"k", 1e3},     {"K", 1e3},     {"M", 1e6},     {"G", 1e9},     {"T", 1e12},
    {"P", 1e15},    {"E", 1e18},    {"ki", 0x1p10}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30},
    {"Ti", 0x1p40}, {"Pi", 0x1p50}, {"Ei", 0x1p60},
}};

constexpr std::array<Prefix, 4> kLongerTimes{
    {{"min", 60}, {"h", 3600}, {"d", 86400}, {"y", 365.25 * 86400}}};

std::optional<double> scaled(double value, std::string_view suffix, std::string_view unit) {
  if (suffix.size() < unit.size() || suffix.substr(suffix.size() - unit.size()) != unit) {
    return std::nullopt;
  }
  suffix.remove_suffix(unit.size());
  // Whoever writes "64mB" or "100mb/s" means mega, so data has no fractional prefixes.
  const bool is_data = unit.front() == 'B' || unit.front() == 'b';
  for (const Prefix& prefix : kPrefixes) {
    if (prefix.name != suffix) continue;
    if (prefix.factor > 0) return value * prefix.factor;
    if (!is_data) return value / -prefix.factor;
  }
  return std::nullopt;
}

/// Reads a number from the front of `text` and removes it.
template <class Number>
std::optional<Number> takeNumber(std::string_view& text) {
  text = trimmed(text);
  Number value{};
  const char* const first = text.data();
  const auto [end, error] = std::from_chars(first, first + text.size(), value);
  if (error != std::errc() || !std::isfinite(value)) return std::nullopt;
  text = trimmed(text.substr(end - first));
  return value;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (const auto piece = trimmed(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) result += separator;
    result += pieces[i];
  }
  return result;
}

std::optional<int64_t> parseInteger(std::string_view text) {
  const auto value = takeNumber<int64_t>(text);
  return text.empty() ? value : std::nullopt;
}

std::optional<double> parseNumber(std::string_view text) {
  const auto value = takeNumber<double>(text);
  return text.empty() ? value : std::nullopt;
}

std::optional<double> parseQuantity(std::string_view text, std::string_view unit) {
  const auto value = takeNumber<double>(text);
  if (!value) return std::nullopt;
  auto result = scaled(*value, text, unit);
  for (const Prefix& longer : kLongerTimes) {
    if (unit == "s" && text == longer.name) result = *value * longer.factor;
  }
  // Only a rate may be in bits. Whoever writes the size "64kb" may well mean bytes.
  if (!result && unit == "B/s") result = scaled(*value / 8, text, "b/s");
  return result && std::isfinite(*result) ? result : std::nullopt;
}

}  // namespace orrery
