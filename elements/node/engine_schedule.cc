// SPDX-License-Identifier: BSD-3-Clause
#include "node/engine_schedule.h"

#include <algorithm>
#include <map>
#include <optional>

namespace orrery::node {
namespace {

/// Returns the link by which a write leaves its router, or nothing if it stays there. In dimension
/// order, that is the nearer way along the first dimension in which the endpoints differ. Every
/// dimension is taken for a ring, which gives the right link for near neighbours in a mesh too.
std::optional<size_t> firstLink(uint32_t from, uint32_t to, const std::vector<uint32_t>& grid) {
  std::optional<size_t> link;
  for (size_t dimension = grid.size(); dimension-- > 0;) {
    const uint32_t length = grid[dimension];
    const uint32_t ahead = ((to % length) + length - (from % length)) % length;
    if (ahead > 0 && dimension + 1 < grid.size())
      link = (2 * dimension) + (2 * ahead <= length ? 0 : 1);
    from /= length;
    to /= length;
  }
  return link;
}

}  // namespace

std::vector<uint32_t> scheduleEngines(uint32_t source, const std::vector<Write>& writes,
                                      const std::vector<uint32_t>& grid, uint32_t engines) {
  struct Run {
    uint64_t bytes = 0;
    std::vector<size_t> writes;
  };
  std::map<size_t, Run> by_link;
  for (size_t index = 0; index < writes.size(); ++index) {
    Run& run = by_link[firstLink(source, writes[index].destination, grid)
                           .value_or((2 * grid.size()) + index)];
    run.bytes += writes[index].bytes + 1;  // Empty writes are spread too.
    run.writes.push_back(index);
  }
  std::multimap<uint64_t, const Run*, std::greater<>> longest_first;
  for (const auto& [link, run] : by_link) longest_first.emplace(run.bytes, &run);
  std::vector<uint64_t> loads(engines);
  std::vector<uint32_t> chosen(writes.size());
  for (const auto& [bytes, run] : longest_first) {
    const auto engine = std::min_element(loads.begin(), loads.end());
    *engine += bytes;
    for (const size_t index : run->writes)
      chosen[index] = static_cast<uint32_t>(engine - loads.begin());
  }
  return chosen;
}

}  // namespace orrery::node
