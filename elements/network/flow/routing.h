// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <vector>

#include "core/random.h"
#include "network/graph/graph.h"

namespace orrery::network::flow {

/// A link carries this share of a flow's bytes. The link out of a router has the number that its
/// port has across the network.
struct Use {
  uint32_t link;
  double share;
};

/// Adds up the links of some paths between two routers.
class Spread {
 public:
  explicit Spread(const Graph& graph)
      : graph_(graph), places_(graph.portCount()), router_places_(graph.routerCount()) {}

  std::vector<Use>& uses() { return uses_; }

  /// Returns the router that the port leads to.
  RouterId add(RouterId router, uint32_t port, double share) {
    addTo(uses_, places_, graph_.firstPort(router) + port, share);
    return graph_.port(router, port).far_router;
  }

  /// Adds all paths to `target`, which must be equally long. `ports_at(router)` returns the ports
  /// that lead on. Those get equal parts or, with `by_speed`, parts as large as their links'
  /// speeds.
  template <class Ports>
  void addAll(RouterId source, RouterId target, double share, bool by_speed,
              const Ports& ports_at) {
    for (reached_.assign(1, {source, share}); reached_.front().link != target;) {
      left_.swap(reached_);
      reached_.clear();
      for (const Use& at : left_) {
        const RouterId here = at.link;
        const Span<uint16_t> ports = ports_at(here);
        const auto weight = [&](uint16_t port) {
          return by_speed ? graph_.port(here, port).speed : 1;
        };
        double total = 0;
        for (const uint16_t port : ports) total += weight(port);
        for (const uint16_t port : ports) {
          const double part = at.share * weight(port) / total;
          addTo(reached_, router_places_, add(here, port, part), part);
        }
      }
    }
  }

 private:
  /// `places` has each key's place in `list`. It is never cleared, because a place that is left
  /// from an earlier list does not hold that key.
  static void addTo(std::vector<Use>& list, std::vector<uint32_t>& places, uint32_t key,
                    double share) {
    uint32_t& place = places[key];
    if (place >= list.size() || list[place].link != key) {
      place = static_cast<uint32_t>(list.size());
      list.push_back({key, 0});
    }
    list[place].share += share;
  }

  const Graph& graph_;
  std::vector<Use> uses_;
  std::vector<uint32_t> places_;
  // For `addAll`, the `link` of these entries is a router.
  std::vector<Use> reached_;
  std::vector<Use> left_;
  std::vector<uint32_t> router_places_;
};

/// A topology's routing in the flow model. The two endpoints are on different routers.
class Routing {
 public:
  virtual ~Routing() = default;

  /// Adds the path of one packet in an idle network.
  virtual void drawPath(NodeId source, NodeId destination, Random& random, Spread& into) const = 0;
  /// Adds the paths of a long stream of such packets, each with its share of them.
  virtual void spread(NodeId source, NodeId destination, Random& random, Spread& into) const = 0;
  /// Where packets decide to leave those paths when they are congested. A source sees only its own
  /// queues, so it cannot steer its detours round a link that is full farther on.
  enum class Adapts : uint8_t { Never, AtEachHop, AtTheSource };
  virtual Adapts adapts() const { return Adapts::Never; }
  /// Adds a path that packets may take when the usual ones are congested. Returns false if there is
  /// none.
  virtual bool drawAlternative(NodeId /*source*/, NodeId /*destination*/, Random& /*random*/,
                               Spread& /*into*/) const {
    return false;
  }
};

}  // namespace orrery::network::flow
