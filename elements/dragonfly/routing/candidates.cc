// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/routing/candidates.h"

#include <algorithm>

namespace orrery::dragonfly {
namespace {

/// The original UGAL draws one path of each kind, and Cascade draws two (Mollah et al., Section
/// 2.3). The first group decides as it was built, so that a fault does not change the routing rule.
uint32_t candidateCount(const Topology& topology, const Params& params, const char* name) {
  if (params.has(name)) return static_cast<uint32_t>(params.integer(name));
  return topology.hasFullGroups() ? 1 : 2;
}

}  // namespace

Candidates::Candidates(const Topology& topology, const Params& params,
                       std::optional<double> default_threshold)
    : topology_(topology),
      via_(params.text("via") == "group" ? Via::Group : Via::Router),
      detour_within_group_(params.flag("detour_within_group")),
      weigh_by_hops_(params.flag("weigh_by_hops")),
      minimal_count_(candidateCount(topology, params, "min_candidates")),
      detour_count_(candidateCount(topology, params, "vlb_candidates")),
      bias_(params.number("bias")),
      threshold_(params.has("threshold") ? params.number("threshold") : default_threshold) {
  if (params.text("via") == "any-router") via_ = Via::AnyRouter;
}

std::optional<Route> Candidates::drawDetour(const Route& minimal, const Place& place) const {
  if (!detour_within_group_ && topology_.groupOf(place.here) == topology_.groupOf(minimal.target))
    return std::nullopt;
  const std::optional<RouterId> waypoint = drawWaypoint(place.here, minimal.target, place.random);
  if (!waypoint) return std::nullopt;
  Route detour = minimal;
  if (detour.stage_hops > 0) detour.nextStage();
  detour.leg = via_ == Via::Group ? Route::Leg::ToWaypointsRegion : Route::Leg::ToWaypoint;
  detour.waypoint = *waypoint;
  detour.salt = static_cast<uint32_t>(place.random.bits());
  detour.detoured = true;
  return detour;
}

std::optional<RouterId> Candidates::drawWaypoint(RouterId here, RouterId target,
                                                 Random& random) const {
  const std::vector<RouterId>& routers = topology_.liveRouters();
  const auto count = static_cast<uint32_t>(routers.size());
  if (via_ == Via::AnyRouter) {
    const RouterId drawn = routers[random.below(count)];
    return topology_.regionOf(drawn) == topology_.regionOf(here) ? std::nullopt
                                                                 : std::optional(drawn);
  }
  const uint32_t source_region = topology_.regionOf(here);
  const uint32_t target_region = topology_.regionOf(target);
  const Span<RouterId> lower = topology_.members(std::min(source_region, target_region));
  Span<RouterId> upper = topology_.members(std::max(source_region, target_region));
  if (source_region == target_region) upper.size = 0;
  if (const uint32_t outside = count - lower.size - upper.size; outside > 0) {
    const RouterId* drawn = routers.data() + random.below(outside);
    drawn += drawn >= lower.first ? lower.size : 0;
    drawn += drawn >= upper.first ? upper.size : 0;
    return *drawn;
  }
  // With no third group, any third router spreads the load.
  if (via_ == Via::Group || count < 3) return std::nullopt;
  for (;;) {
    if (const RouterId drawn = routers[random.below(count)]; drawn != here && drawn != target)
      return drawn;
  }
}

}  // namespace orrery::dragonfly
