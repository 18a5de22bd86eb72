// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/routing/policy.h"

namespace orrery::dragonfly {
namespace {

/// A packet always takes a random minimal path.
class Minimal final : public RoutingPolicy {
 public:
  Minimal(const Topology& /*topology*/, const Params& /*params*/) {}
  void choose(Route& /*route*/, const Place& /*place*/) const override {}
};

const bool kRegistered = RoutingChoice::add<Minimal>("min", 0);

}  // namespace
}  // namespace orrery::dragonfly
