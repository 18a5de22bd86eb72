// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/params.h"
#include "network/shard.h"

namespace orrery::network {

/// How much of the network one component hosts. A partition is a run of whole groups.
enum class Hosting : uint8_t { Router, Group, Partition, Network };
constexpr std::array kHostingNames{"router", "group", "partition", "network"};
inline const char* nameOf(Hosting hosting) {
  return kHostingNames.at(static_cast<size_t>(hosting));
}

/// What one component hosts, and whom it talks to.
///
/// A component that hosts many groups cuts them into shards that fit a core's cache, and runs one
/// shard at a time for as many cycles as a link between shards takes.
class Layout {
 public:
  static constexpr uint32_t kHere = UINT32_MAX;
  /// The parent of a component that has no working router.
  static constexpr uint32_t kOutsideTree = UINT32_MAX;
  static constexpr uint16_t kNoDestination = UINT16_MAX;

  /// A shard of this component, or one that has a link to them.
  struct Destination {
    RouterId first_router;
    uint32_t peer;  ///< The place in `peers` of its component, or `kHere`.
  };

  static std::vector<Param> params();
  /// How many components the network has.
  static uint32_t componentCount(const Topology& topology, const Params& params, Hosting hosting);
  Layout(const Params& params, Hosting hosting, uint32_t index);

  uint32_t index() const { return index_; }
  /// Each component's parent in a tree of their links. The root is its own parent, and holds the
  /// first live router. No way to it takes longer than the fastest path of wires from the same
  /// component.
  std::shared_ptr<const std::vector<uint32_t>> spanningTree(const Params& params) const;

  uint32_t componentOf(RouterId router) const;
  /// The place in `destinations` of a router's shard.
  uint16_t destinationOf(RouterId router) const;

  std::vector<Shard> shards;
  /// These are in rising order, so this component's own shards follow each other.
  std::vector<Destination> destinations;
  /// The destinations at these places hear this component's congestion notices.
  std::vector<uint16_t> listeners;
  /// This component talks to those with these indices, which are in rising order.
  std::vector<uint32_t> peers;
  /// The engine's link to each peer may have at most this latency, that of the shortest wire.
  std::vector<uint32_t> peer_latencies;
  /// No link out of a shard takes fewer cycles, so a shard can run this many on its own.
  Cycle turn = UINT32_MAX;

 private:
  // A *unit* is what is never split: a router or a group.
  uint32_t unitOf(RouterId router) const;
  RouterId firstRouterOf(uint32_t unit) const;
  uint32_t firstUnitOf(uint32_t component) const;
  RouterId shardStartOf(RouterId router) const;
  void findPeers(uint32_t index, const std::vector<RouterId>& hearers);

  const Topology* topology_;
  Hosting hosting_;
  uint32_t index_;
  uint32_t units_;
  uint32_t components_;
  uint32_t units_per_shard_;
};

}  // namespace orrery::network
