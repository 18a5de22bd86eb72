// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dragonfly/notices.h"
#include "dragonfly/routing/policy.h"

namespace orrery::merlin {

using dragonfly::RouterId;
using network::Cycle;

/// What a packet carries from one hr_router to the next.
struct Journey {
  dragonfly::Route route;
  uint32_t hops = 0;
};

/// Our routing for one hr_router, whose ports are those of the working links, in their order.
/// Merlin's endpoints are the live nodes, numbered without gaps.
///
/// A queue is the flits in a port's output buffers: hr_router does not show what lies beyond.
class Routing final : private dragonfly::NetworkView {
 public:
  using Notice = network::Batch::Notice;
  /// Congestion notices count time in these.
  static constexpr double kCycleSeconds = 1e-9;

  static std::vector<Param> params();
  Routing(const Params& params, RouterId here);

  const dragonfly::Topology& topology() const { return *topology_; }
  bool seesAllQueues() const { return choice_.has(dragonfly::RoutingChoice::SeesAllQueues); }
  /// Each virtual network needs this many virtual channels.
  uint32_t channels() const { return channels_; }

  uint32_t endpointAt(uint32_t port) const;
  /// An endpoint's router and port. Throws InputError if there is no such endpoint.
  std::pair<RouterId, uint32_t> placeOf(int64_t endpoint) const;

  /// hr_router's array of the free flits in its output buffers. They are empty at the first call.
  void readQueuesFrom(const int* free_flits, uint32_t channels_per_port);

  Journey begin(int64_t endpoint);
  /// Routes the packet at the head of a queue. Returns nothing at its last router.
  std::optional<dragonfly::Route::Hop> advance(Journey& journey, Cycle now);

  // These two route what Merlin sends outside the buffers.

  /// The first hop of a fixed minimal path to another router.
  uint32_t portToward(RouterId target) const;
  /// This router's hosts, and its links on a tree that spans the network.
  const std::vector<uint32_t>& broadcastPorts() const;

  // These serve the routings that hear congestion notices.

  /// The routers that this one tells of its global links, and hears from.
  const std::vector<RouterId>& listeners() const { return listeners_; }
  void hear(const Notice& notice) { notices_->expect(notice); }
  Cycle nextNoticeCycle() const { return notices_ ? notices_->nextCycle() : network::kNever; }
  /// It is called in that cycle, and returns what to tell the listeners.
  std::vector<Notice> runNotices(Cycle now);

  void serialize(Archive& archive);

 private:
  using Tree = std::vector<std::vector<uint32_t>>;

  uint32_t queueLength(RouterId router, uint32_t port) const override;
  bool isCongested(RouterId router, uint32_t port) const override;
  double defaultThreshold(RouterId router, uint32_t port, uint32_t weight) const override;
  uint32_t freeFlits(uint32_t port) const;
  bool isGlobal(uint32_t port) const;

  std::shared_ptr<const dragonfly::Topology> topology_;
  RouterId here_;
  const dragonfly::RoutingChoice& choice_;
  std::unique_ptr<dragonfly::RoutingPolicy> policy_;
  uint32_t channels_;
  std::string network_;
  std::shared_ptr<const Tree> tree_;
  std::vector<RouterId> listeners_;
  const int* free_flits_ = nullptr;
  uint32_t channels_per_port_ = 0;
  mutable std::vector<const Routing*> others_;

  Random random_;
  std::vector<uint32_t> capacities_;
  std::optional<dragonfly::CongestionNotices> notices_;
};

}  // namespace orrery::merlin
