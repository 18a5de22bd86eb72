// SPDX-License-Identifier: BSD-3-Clause
#include "network/graph/graph.h"

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/memory.h"

namespace orrery::network {

Graph::Graph(Wiring wiring) : wiring_(std::move(wiring)) {
  constexpr double kBytesPerLink = 150;
  requireMemory(static_cast<double>(wiring_.links.size()) * kBytesPerLink, "this network's wiring");
  numberNodes();
  numberPorts();
  for (const Port& port : ports_) {
    if (port.isUp()) slowest_speed_ = std::min(slowest_speed_, port.speed);
  }
}

bool Graph::hasWorkingPort(RouterId router) const {
  return std::any_of(ports(router).begin(), ports(router).end(), std::mem_fn(&Port::isUp));
}

void Graph::refuseCut(const std::function<bool(RouterId)>& is_reached) const {
  std::vector<RouterId> near;
  std::vector<RouterId> far;
  for (RouterId router = 0; router < routerCount(); ++router) {
    if (hasWorkingPort(router)) (is_reached(router) ? near : far).push_back(router);
  }
  if (near.size() < far.size()) std::swap(near, far);
  constexpr size_t kMostNamed = 8;
  std::string named;
  for (size_t i = 0; i < std::min(far.size(), kMostNamed); ++i)
    named += concat(i > 0 ? ", " : "", far[i]);
  throw InputError("the network is cut in two: no path joins router ", near.front(), " and ",
                   far.size() == 1 ? "router " : concat("the ", far.size(), " routers "), named,
                   far.size() > kMostNamed ? ", ..." : "",
                   "; restore a link to them, or list them in failed_routers");
}

void Graph::numberNodes() {
  uint32_t rail = 0;
  for (RouterId router = 0; router < routerCount(); ++router) {
    if (groupOf(router) == group_starts_.size()) group_starts_.push_back(router);
    const uint32_t nodes = wiring_.routers[router].nodes;
    first_nodes_.push_back(rail == 0 ? nodeCount() : first_nodes_.back() + 1);
    if (nodes == 0) continue;
    if (rail == 0) node_routers_.resize(nodeCount() + (size_t{nodes} * wiring_.rails));
    node_ports_.resize(nodeCount());
    for (uint32_t port = 0; port < nodes; ++port) {
      node_routers_[nodeAt(router, port)] = router;
      node_ports_[nodeAt(router, port)] = static_cast<uint16_t>(port);
    }
    rail = (rail + 1) % wiring_.rails;
  }
  for (NodeId node = 0; node < nodeCount(); ++node) {
    if (isUp(routerOf(node))) live_nodes_.push_back(node);
  }
  group_starts_.push_back(routerCount());
  if (live_nodes_.size() < 2) {
    throw InputError("the network needs at least 2 working nodes, but has ", live_nodes_.size());
  }
}

void Graph::numberPorts() {
  std::vector<std::vector<Port>> ports(routerCount());
  for (RouterId router = 0; router < routerCount(); ++router) {
    ports[router].assign(wiring_.routers[router].nodes,
                         {router, 0, kHostLink, wiring_.routers[router].speed});
  }
  for (const Wiring::Link& link : wiring_.links) {
    ports[link.a].push_back(
        {link.b, static_cast<uint16_t>(ports[link.b].size()), link.kind, link.speed});
    ports[link.b].push_back(
        {link.a, static_cast<uint16_t>(ports[link.a].size() - 1), link.kind, link.speed});
  }
  for (RouterId router = 0; router < routerCount(); ++router) {
    if (ports[router].size() > Wiring::kMostPorts) {
      throw InputError("router ", router, " has ", ports[router].size(), " ports; the most is ",
                       Wiring::kMostPorts);
    }
    port_starts_.push_back(static_cast<uint32_t>(ports_.size()));
    ports_.insert(ports_.end(), ports[router].begin(), ports[router].end());
  }
  port_starts_.push_back(static_cast<uint32_t>(ports_.size()));
}

}  // namespace orrery::network
