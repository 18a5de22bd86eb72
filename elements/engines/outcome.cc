// SPDX-License-Identifier: BSD-3-Clause
#include "engines/outcome.h"

#include <algorithm>
#include <map>

#include "core/error.h"

namespace orrery {
namespace {

using Wait = Results::Wait;
constexpr size_t kMostLines = 16;

/// Follows each waiter's first wait, and returns the first circle met.
std::vector<Wait> findCircle(const std::vector<Wait>& waits) {
  struct Node {
    const Wait* wait;
    const Wait* reached_from;
  };
  std::map<std::string, Node> nodes;
  for (const Wait& wait : waits) nodes.try_emplace(wait.who, Node{&wait, nullptr});
  for (const Wait& start : waits) {
    auto node = nodes.find(start.who);
    while (node != nodes.end() && !node->second.reached_from) {
      node->second.reached_from = &start;
      node = nodes.find(node->second.wait->whom);
    }
    if (node == nodes.end() || node->second.reached_from != &start) continue;
    std::vector<Wait> circle{*node->second.wait};
    while (circle.back().whom != circle.front().who) {
      circle.push_back(*nodes.at(circle.back().whom).wait);
    }
    return circle;
  }
  return {};
}

std::string describe(const std::vector<Wait>& waits) {
  std::string text;
  for (size_t i = 0; i < std::min(waits.size(), kMostLines); ++i) {
    text += concat("\n  ", waits[i].who, " waits for ", waits[i].whom, ": ", waits[i].why);
  }
  if (waits.size() > kMostLines) text += concat("\n  and ", waits.size() - kMostLines, " more");
  return text;
}

}  // namespace

void Outcome::merge(const Outcome& other) {
  results.merge(other.results);
  unfinished.insert(unfinished.end(), other.unfinished.begin(), other.unfinished.end());
  pending_events += other.pending_events;
  has_outsiders = has_outsiders || other.has_outsiders;
  handled_events += other.handled_events;
  last_event = std::max(last_event, other.last_event);
}

void Outcome::requireFinished() const {
  if (const auto circle = findCircle(results.waits()); !circle.empty()) {
    throw RunError("deadlock: the run stopped making progress", describe(circle));
  }
  if (unfinished.empty()) return;
  throw RunError("the run stopped making progress with work left in ", unfinished.front(),
                 unfinished.size() > 1 ? concat(" and ", unfinished.size() - 1, " more") : "",
                 describe(results.waits()));
}

void Outcome::requireInvariants() const {
  const auto metrics = results.metrics();
  for (const auto& [metric, meaning] : results.invariants()) {
    if (const double total = metrics.at(metric); total != 0) {
      throw RunError("the run's results are wrong, because ", metric, " is ", total,
                     " and must be 0: ", meaning);
    }
  }
}

}  // namespace orrery
