// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/routing/candidates.h"

namespace orrery::dragonfly {
namespace {

/// A packet always goes through a random waypoint, whatever the load.
class Valiant final : public RoutingPolicy {
 public:
  Valiant(const Topology& topology, const Params& params) : candidates_(topology, params) {}

  void choose(Route& route, const Place& place) const override {
    route = candidates_.drawDetour(route, place).value_or(route);
  }

 private:
  Candidates candidates_;
};

const bool kRegistered =
    RoutingChoice::add<Valiant>("valiant", RoutingChoice::Detours | RoutingChoice::Oblivious);

}  // namespace
}  // namespace orrery::dragonfly
