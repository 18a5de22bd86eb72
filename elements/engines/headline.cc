// SPDX-License-Identifier: BSD-3-Clause
#include "engines/headline.h"

#include <optional>
#include <sstream>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/readable.h"
#include "core/text.h"

namespace orrery {
namespace {

using Metrics = std::map<std::string, double>;

/// It keeps a line with "{if METRIC}" only if that metric is not 0, and with "{unless METRIC}" only
/// if it is.
std::string chooseLines(const std::string& text, const Metrics& metrics) {
  std::vector<std::string> kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    bool holds = true;
    for (const auto& [name, value] : metrics) {
      for (const bool wanted : {true, false}) {
        const std::string field = concat(wanted ? "{if " : "{unless ", name, "}");
        if (const size_t at = line.find(field); at != std::string::npos) {
          line.erase(at, field.size());
          holds = holds && (value != 0) == wanted;
        }
      }
    }
    if (holds) kept.push_back(line);
  }
  return join(kept, "\n");
}

/// Removes `start` from the front of `text`, and returns whether it was there.
bool take(std::string_view& text, std::string_view start) {
  if (text.substr(0, start.size()) != start) return false;
  text.remove_prefix(start.size());
  return true;
}

/// If `text` starts with `opening`, a metric's name and `closing`, this removes those and returns
/// the metric.
std::optional<double> takeField(std::string_view& text, std::string_view opening,
                                std::string_view closing, const Metrics& metrics) {
  std::string_view rest = text;
  if (!take(rest, opening)) return std::nullopt;
  const std::string name(rest.substr(0, rest.find_first_of(":}")));
  rest.remove_prefix(name.size());
  const auto found = metrics.find(name);
  if (found == metrics.end() || !take(rest, closing)) return std::nullopt;
  text = rest;
  return found->second;
}

/// Removes " s" or " GB" from the front of `text`, and returns the unit that suits `value`.
Unit takeUnit(std::string_view& text, double value) {
  constexpr std::string_view kAfterUnit = " ,.;:)\n";
  const auto takes = [&](std::string_view word) {
    return (text.size() <= word.size() ||
            kAfterUnit.find(text[word.size()]) != std::string_view::npos) &&
           take(text, word);
  };
  if (takes(" s")) return timeUnitFor(value);
  return takes(" GB") ? sizeUnitFor(value) : Unit{"", 1};
}

std::string fillFields(std::string_view pattern, const Metrics& metrics) {
  std::string text;
  while (!pattern.empty()) {
    if (const auto share = takeField(pattern, "{", ":%}", metrics)) {
      text += readable(100 * *share) + "%";
    } else if (const auto value = takeField(pattern, "{", "}", metrics)) {
      const auto margin = takeField(pattern, " ± {", "}", metrics);
      const Unit unit = takeUnit(pattern, *value);
      text += readable(*value / unit.size);
      if (margin) text += " ± " + readable(*margin / unit.size);
      if (!unit.name.empty()) text += concat(" ", unit.name);
    } else {
      text += pattern.front();
      pattern.remove_prefix(1);
    }
  }
  return text;
}

/// Turns "1 idle node(s)" into "1 idle node", and "2 idle node(s)" into "2 idle nodes".
std::string withPlurals(std::string text) {
  constexpr std::string_view kMark = "(s)";
  for (size_t at = text.find(kMark); at != std::string::npos; at = text.find(kMark, at + 1)) {
    const size_t last_digit = text.find_last_of("0123456789\n", at);
    if (last_digit == std::string::npos || text.compare(last_digit + 1, 1, " ") != 0 ||
        text[last_digit] == '\n') {
      continue;
    }
    const size_t first_digit = text.find_last_not_of("0123456789,.", last_digit) + 1;
    text.replace(at, kMark.size(), text.compare(first_digit, 2, "1 ") == 0 ? "" : "s");
  }
  return text;
}

}  // namespace

std::string headlineText(const std::string& pattern, const Metrics& metrics) {
  if (!pattern.empty()) return withPlurals(fillFields(chooseLines(pattern, metrics), metrics));
  std::vector<std::string> lines;
  lines.reserve(metrics.size());
  for (const auto& [name, value] : metrics) lines.push_back(concat(name, ": ", readable(value)));
  return join(lines, "\n");
}

}  // namespace orrery
