// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// The queues of a mesh's links, and the routes over them. A line takes its place in all the queues
/// of its route at once.
///
/// The host books four links with consecutive numbers in one operation, so the links of a route
/// should mostly have such numbers.
class LinkQueues {
 public:
  /// A line takes each link for that link's entry of `line_times`.
  explicit LinkQueues(const std::vector<Picos>& line_times = {});

  /// Routes are numbered in the order in which they are added.
  void addRoute(const std::vector<uint32_t>& links);

  /// Moves a line along a route, and returns the longest of its waits. `now` never falls.
  Picos carry(Picos now, uint32_t index) {
    if (now - epoch_ > kEpochLength) beginEpoch(now);
    Route& route = routes_[index];
    ++route.carried;
    const auto time = static_cast<float>(static_cast<int32_t>(now - epoch_));
    const Four nows{time, time, time, time};
    Four latest = nows;
    for (uint32_t stage = route.first; stage != route.end; ++stage) {
#pragma GCC unroll 4
      for (const Leg& leg : stages_[stage]) {
        Group& group = groups_[leg.group];
        const Four& used = kSubsets[leg.subset];
        const Four start = larger(group.free, nows);
        group.free = start + (used * group.line_time);
        latest = larger(latest, used * start);
      }
    }
    latest = larger(latest, Four{latest[2], latest[3], latest[0], latest[1]});
    return static_cast<int64_t>(std::max(latest[0], latest[1]) - time);
  }

  /// Returns how many lines each link has carried.
  std::vector<uint64_t> carried() const;
  void serialize(Archive& archive) { archive(epoch_, groups_, routes_); }

 private:
  /// Times are picoseconds since `epoch_`, as floats. They are exact up to a wait of 12 µs, and
  /// have seven digits beyond it.
  using Four [[gnu::vector_size(16)]] = float;
  static constexpr Picos kEpochLength = 1U << 22U;
  /// Entry `n` has 1 where `n` has a bit, and 0 elsewhere.
  static constexpr std::array<Four, 16> kSubsets{{{0, 0, 0, 0},
                                                  {1, 0, 0, 0},
                                                  {0, 1, 0, 0},
                                                  {1, 1, 0, 0},
                                                  {0, 0, 1, 0},
                                                  {1, 0, 1, 0},
                                                  {0, 1, 1, 0},
                                                  {1, 1, 1, 0},
                                                  {0, 0, 0, 1},
                                                  {1, 0, 0, 1},
                                                  {0, 1, 0, 1},
                                                  {1, 1, 0, 1},
                                                  {0, 0, 1, 1},
                                                  {1, 0, 1, 1},
                                                  {0, 1, 1, 1},
                                                  {1, 1, 1, 1}}};

  /// It holds four consecutive links. Each is free from the time `free`.
  struct Group {
    Four free;
    Four line_time;
  };

  /// The links of one group that lie on a route.
  struct Leg {
    uint16_t group;
    uint16_t subset;
  };

  /// A route has whole stages of four legs, since the host is slow to leave a loop whose length it
  /// cannot foresee. On a KNL, one stage is enough for any route. Spare legs use no link.
  using Stage = std::array<Leg, 4>;

  struct Route {
    /// These are the bounds of its stages.
    uint32_t first;
    uint32_t end;
    uint64_t carried;
  };

  static Four larger(Four a, Four b) { return a > b ? a : b; }
  void beginEpoch(Picos now);

  Picos epoch_ = 0;
  /// The last few are for spare legs.
  std::vector<Group> groups_;
  std::vector<Stage> stages_;
  std::vector<Route> routes_;
};

}  // namespace orrery::knl_memory
