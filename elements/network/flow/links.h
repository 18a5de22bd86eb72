// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/results.h"
#include "core/time.h"
#include "network/flow/routing.h"
#include "network/shard.h"

namespace orrery::network::flow {

/// The links that flows share, with their sizes in bytes and their times in ticks. The routers'
/// ports have the first numbers. Then comes each endpoint's link into its router, and last each
/// NIC's limit for both directions together, which also counts as a link.
class Links {
 public:
  Links(const Shard& whole, const TimeBase& time_base);

  const std::vector<double>& capacities() const { return capacities_; }
  bool joinsRouters(uint32_t link) const { return kinds_[link] != kHostLink; }
  bool isSlowed(uint32_t link) const {
    return leavesRouter(link) && topology_.port(0, link).speed < 1;
  }
  LinkKind kindOf(uint32_t link) const { return kinds_[link]; }
  /// The link runs at this share of its kind's bandwidth.
  double speed(uint32_t link) const { return topology_.port(0, portOf(link)).speed; }
  /// Returns the router's port from which a link leaves or, for a NIC's link, the one that it leads
  /// to.
  uint32_t portOf(uint32_t link) const {
    return leavesRouter(link) ? link
                              : ejection((link - topology_.portCount()) % topology_.nodeCount());
  }
  bool leavesRouter(uint32_t link) const { return link < topology_.portCount(); }
  uint32_t injection(NodeId node) const { return topology_.portCount() + node; }
  uint32_t ejection(NodeId node) const {
    return topology_.firstPort(topology_.routerOf(node)) + topology_.hostPortOf(node);
  }
  /// Returns the bytes that one virtual channel holds at the far end of a link.
  double buffer(uint32_t link) const {
    return 1.0 * hardware_.link(kinds_[link]).buffer_flits * hardware_.flit_bytes;
  }
  /// A message takes this much of a link, with its headers and its flits' padding.
  double wireBytes(uint64_t bytes) const {
    return hardware_.messageFlits(bytes) * hardware_.flit_bytes;
  }
  double packetBytes() const { return wireBytes(hardware_.packet_bytes); }

  /// Completes a path between routers. The two host links go before it, and the NICs' limits after.
  void addEnds(NodeId source, NodeId destination, std::vector<Use>& uses) const;
  struct Length {
    double hops;
    double latency;  ///< A flit takes this long through the idle links and routers, in the mean.
    double slowest;  ///< This is the least capacity of any of the links.
  };
  Length lengthOf(const std::vector<Use>& uses) const;

  void carry(const std::vector<Use>& uses, double bytes) {
    for (const Use& use : uses) carried_[use.link] += use.share * bytes;
  }
  /// The link runs at this share of its speed in the topology from now on.
  void setPace(uint32_t link, double share);
  /// Adds the table `links`.
  void report(Results& results) const;
  void serialize(Archive& archive) { archive(capacities_, carried_, first_capacities_); }

 private:
  const Topology& topology_;
  const Hardware& hardware_;
  double tick_s_;
  std::vector<double> capacities_;
  std::vector<double> latencies_;
  std::vector<LinkKind> kinds_;
  std::vector<double> carried_;  ///< Each link's busy time is this over its present capacity.
  /// Each link whose pace was ever set has its first capacity here.
  std::map<uint32_t, double> first_capacities_;
};

}  // namespace orrery::network::flow
