// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/params.h"
#include "dragonfly/hardware.h"
#include "dragonfly/run_length.h"
#include "dragonfly/topology.h"

namespace orrery::dragonfly {

/// A run of routers with their NICs, and all about them that never changes.
struct Slice {
  /// A slice of no routers, from which others are cut.
  explicit Slice(const Params& params);
  Slice cut(RouterId first, RouterId end) const;

  bool holds(RouterId router) const { return router >= first_router && router < end_router; }
  uint32_t routerPorts() const {
    return topology->firstPort(end_router) - topology->firstPort(first_router);
  }

  std::shared_ptr<const Topology> topology;
  Hardware hardware;
  RunLength length;
  RouterId first_router = 0;
  RouterId end_router = 0;
  std::vector<NodeId> nodes;  ///< The live ones.
};

}  // namespace orrery::dragonfly
