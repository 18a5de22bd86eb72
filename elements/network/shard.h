// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/params.h"
#include "network/hardware.h"
#include "network/topology.h"
#include "network/traffic/run_length.h"

namespace orrery::network {

/// A shard is a run of routers with their NICs, which the packet model runs together. This holds
/// all about them that never changes.
struct Shard {
  /// A shard of no routers, from which others are cut.
  explicit Shard(const Params& params);
  Shard cut(RouterId first, RouterId end) const;

  bool holds(RouterId router) const { return router >= first_router && router < end_router; }
  uint32_t routerPorts() const {
    return topology->firstPort(end_router) - topology->firstPort(first_router);
  }

  std::shared_ptr<const Topology> topology;
  Hardware hardware;
  RunLength length;
  RouterId first_router = 0;
  RouterId end_router = 0;
  std::vector<NodeId> nodes;  ///< Only the nodes that work are here.
};

}  // namespace orrery::network
