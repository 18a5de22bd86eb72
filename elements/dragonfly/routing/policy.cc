// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/routing/policy.h"

#include <algorithm>

#include "core/plugins.h"

namespace orrery::dragonfly {
namespace {

constexpr const char* kDetouring = "a routing that takes Valiant paths";
constexpr const char* kAdaptive = "an adaptive routing";

bool detours(const Params& params) { return routingChoice(params).has(RoutingChoice::Detours); }

bool adapts(const Params& params) {
  return detours(params) && !routingChoice(params).has(RoutingChoice::Oblivious);
}

bool adaptsLocally(const Params& params) {
  return adapts(params) && !routingChoice(params).has(RoutingChoice::SeesAllQueues);
}

}  // namespace

bool RoutingChoice::add(const char* name, RoutingChoice choice,
                        const std::vector<Param>& own_params) {
  return noteEntry(Registry<RoutingChoice>::add(name, choice), "routing", name, own_params);
}

std::vector<Param> routingParams() {
  const std::vector common{
      Param::choice("routing", Registry<RoutingChoice>::names(), "ugal-l",
                    "This policy chooses each packet's path.")
          .picksPolicy("RoutingSubComponent"),
      Param::choice("via", {"router", "group", "any-router"}, "router",
                    "A Valiant path passes through a random router or a random group outside the "
                    "groups of both its ends. With any-router it passes through any router, and a "
                    "router that is drawn in the source's group means no detour.")
          .needs(kDetouring, detours),
      Param::flag("detour_within_group", "on",
                  "Packets between routers of one group may take Valiant paths.")
          .needs(kDetouring, detours),
      Param::integer("min_candidates", "",
                     "An adaptive routing draws this many minimal paths for each packet. By "
                     "default it draws 1 where groups are fully connected, and 2 elsewhere.")
          .atLeast("1")
          .atMost("64")
          .needs(kAdaptive, adapts),
      Param::integer("vlb_candidates", "",
                     "An adaptive routing draws this many Valiant paths for each packet. By "
                     "default it draws 1 where groups are fully connected, and 2 elsewhere.")
          .atLeast("1")
          .atMost("64")
          .needs(kAdaptive, adapts),
      Param::number("bias", "1",
                    "An adaptive routing takes the minimal path if its cost is at most the Valiant "
                    "path's cost times bias, plus threshold.")
          .atMost("1000")
          .needs(kAdaptive, adapts),
      Param::number(
          "threshold", "",
          "An adaptive routing detours only if the Valiant path's cost, times bias, is more than "
          "this many flits below the minimal path's. By default it is 0 for ugal-g. For the others "
          "it is the cost of the minimal path when its first link is busy but not congested: a "
          "round trip of flits and a packet, or less in a small buffer.")
          .atLeast("-1e6")
          .needs(kAdaptive, adapts),
      Param::flag("weigh_by_hops", "on",
                  "A routing that sees only local queues takes a path's first queue times its hops "
                  "as its cost. With off, it takes that queue alone.")
          .needs("an adaptive routing that sees only local queues", adaptsLocally),
  };
  return common + policiesParams("routing");
}

const RoutingChoice& routingChoice(const Params& params) {
  return Registry<RoutingChoice>::get(params.text("routing"), "routing");
}

}  // namespace orrery::dragonfly
