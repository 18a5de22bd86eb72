// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/params.h"

namespace orrery::dragonfly {

using RouterId = uint32_t;
using NodeId = uint32_t;

/// Routers and the links between them: generated from a shape or listed, and then given faults.
struct Wiring {
  struct Router {
    uint32_t group = 0;
    uint32_t nodes = 0;
    double speed = 1;  ///< Share of the nominal bandwidth on all its links; 0 once it has failed.
  };
  struct Link {
    RouterId a = 0;
    RouterId b = 0;
    double speed = 1;
  };

  /// Keeps the tables and the 16-bit port numbers of `Topology` within bounds.
  static constexpr uint32_t kMostPorts = 4096;
  static constexpr uint32_t kMostRoutersInGroup = 4096;
  static constexpr uint64_t kMostLinkEnds = 20'000'000;

  /// The memory of a run for each port of a router, measured with four virtual channels: the
  /// tables, the port's state, and its row among the results.
  static constexpr double kBytesPerPort = 700;

  bool isGlobal(const Link& link) const { return routers[link.a].group != routers[link.b].group; }

  std::vector<Router> routers;  ///< In order of group. Nodes are numbered in this order too.
  std::vector<Link> links;      ///< Parallel links stand once each.
  /// The parameters of random faults whose share of the parts rounds to none.
  std::vector<std::string> empty_draws;
};

std::vector<Param> wiringParams();
Wiring makeWiring(const Params& params);

std::vector<Param> faultParams();
void applyFaults(const Params& params, Wiring& wiring);

}  // namespace orrery::dragonfly
