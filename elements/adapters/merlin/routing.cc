// SPDX-License-Identifier: BSD-3-Clause
#include "adapters/merlin/routing.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ostream>

#include "adapters/merlin/neighbours.h"
#include "core/element.h"
#include "core/plugins.h"
#include "core/shared.h"
#include "network/hardware.h"

namespace orrery::merlin {
namespace {

using dragonfly::LinkClass;
using dragonfly::Route;
using dragonfly::RoutingChoice;
using dragonfly::Topology;

/// Returns each router's host ports, and its ports on a breadth-first tree.
std::vector<std::vector<uint32_t>> spanningTree(const Topology& topology) {
  std::vector<std::vector<uint32_t>> tree(topology.routerCount());
  std::vector<bool> is_reached(topology.routerCount());
  std::vector<RouterId> queue{topology.liveRouters().front()};
  is_reached[queue.front()] = true;
  for (size_t done = 0; done < queue.size(); ++done) {
    const RouterId router = queue[done];
    for (uint32_t number = 0; number < topology.ports(router).size; ++number) {
      const Topology::Port& port = topology.port(router, number);
      if (port.link_class != LinkClass::Host) {
        if (is_reached[port.far_router]) continue;
        is_reached[port.far_router] = true;
        queue.push_back(port.far_router);
        tree[port.far_router].push_back(port.far_port);
      }
      tree[router].push_back(number);
    }
  }
  return tree;
}

/// SST cannot checkpoint an hr_router with an unconnected port, so failed links are left out.
std::shared_ptr<const Topology> workingTopology(const Params& params) {
  return shared<Topology>("merlin " + network::sharingKey(params, Topology::params()), [&] {
    dragonfly::Wiring wiring = Topology::of(params)->wiring();
    const bool had_full_groups = Topology::of(params)->hasFullGroups();
    const auto has_failed = [](const auto& link) { return link.speed == 0; };
    wiring.links.erase(std::remove_if(wiring.links.begin(), wiring.links.end(), has_failed),
                       wiring.links.end());
    return Topology(std::move(wiring), had_full_groups);
  });
}

/// Checks the parameters, and gives the Python class each router's ports.
void writeLayout(const Params& params, std::ostream& out) {
  const auto topology = workingTopology(params.requireEffect());
  nlohmann::json routers = nlohmann::json::array();
  for (RouterId router = 0; router < topology->routerCount(); ++router) {
    nlohmann::json ports = nlohmann::json::array();
    for (const Topology::Port& port : topology->ports(router)) {
      if (!port.isUp()) continue;
      ports.push_back(
          {topology->linkKinds()[port.link_class], port.far_router, port.far_port, port.speed});
    }
    routers.push_back({{"group", topology->groupOf(router)},
                       {"ports", ports},
                       {"listeners", topology->listenersOf(router, params)}});
  }
  out << nlohmann::json{{"endpoints", topology->liveNodes().size()}, {"routers", routers}};
}

const bool kRegistered = Registry<Tool>::add("merlin.layout", {Routing::params, writeLayout});

}  // namespace

std::vector<Param> Routing::params() {
  loadPlugins();
  return Topology::params() + dragonfly::routingParams() + dragonfly::CongestionNotices::params() +
         std::vector{
             Param::quantity(
                 "notice_latency", "s", "10ns",
                 "Under piggyback, a notice takes this long for each local hop. No link of a "
                 "port peer%d may take longer.")
                 .positive(),
             Param::text("network_name", "", "The name tells apart the networks of one run."),
             Param::integer("seed", "1", "This is the seed of every random stream."),
         };
}

Routing::Routing(const Params& params, RouterId here)
    : topology_(workingTopology(params)),
      here_(here),
      choice_(dragonfly::routingChoice(params)),
      policy_(choice_.make(*topology_, params)),
      channels_(topology_->channelsNeeded(params)),
      network_(params.text("network_name")),
      tree_(shared<Tree>(network::sharingKey(params, Topology::params()),
                         [&] { return spanningTree(*topology_); })),
      listeners_(here < topology_->routerCount() ? topology_->listenersOf(here, params)
                                                 : std::vector<RouterId>()),
      random_(params.integer("seed"), "router", here) {
  if (here >= topology_->routerCount() || !topology_->isUp(here)) {
    throw InputError("the router's id is ", here,
                     ", but must be that of a working router from 0 to ",
                     topology_->routerCount() - 1);
  }
  if (choice_.has(RoutingChoice::HearsNotices)) {
    notices_.emplace(*topology_, here, here + 1,
                     network::cyclesOf(params, "notice_period", kCycleSeconds),
                     network::cyclesOf(params, "notice_latency", kCycleSeconds), params);
  }
}

uint32_t Routing::endpointAt(uint32_t port) const {
  const std::vector<dragonfly::NodeId>& nodes = topology_->liveNodes();
  return static_cast<uint32_t>(
      std::lower_bound(nodes.begin(), nodes.end(), topology_->firstNode(here_) + port) -
      nodes.begin());
}

std::pair<RouterId, uint32_t> Routing::placeOf(int64_t endpoint) const {
  const std::vector<dragonfly::NodeId>& nodes = topology_->liveNodes();
  if (endpoint < 0 || static_cast<size_t>(endpoint) >= nodes.size()) {
    throw InputError("a packet is bound for endpoint ", endpoint, ", but the endpoints are 0 to ",
                     nodes.size() - 1);
  }
  const RouterId router = topology_->routerOf(nodes[endpoint]);
  return {router, nodes[endpoint] - topology_->firstNode(router)};
}

void Routing::readQueuesFrom(const int* free_flits, uint32_t channels_per_port) {
  free_flits_ = free_flits;
  channels_per_port_ = channels_per_port;
  while (capacities_.size() < topology_->ports(here_).size) {
    capacities_.push_back(freeFlits(static_cast<uint32_t>(capacities_.size())));
  }
  if (seesAllQueues()) neighbours<Routing>()[concat(network_, " ", here_)] = this;
}

uint32_t Routing::freeFlits(uint32_t port) const {
  const int* const first = free_flits_ + (size_t{port} * channels_per_port_);
  return static_cast<uint32_t>(std::accumulate(first, first + channels_per_port_, 0));
}

/// An output buffer holds no flits that are under way, so only half a channel counts as congested.
double Routing::defaultThreshold(RouterId /*router*/, uint32_t port, uint32_t weight) const {
  return 0.5 * weight * capacities_[port] / channels_per_port_;
}

uint32_t Routing::queueLength(RouterId router, uint32_t port) const {
  if (router == here_) return capacities_[port] - freeFlits(port);
  others_.resize(topology_->routerCount());
  const Routing*& other = others_[router];
  if (!other) other = neighbours<Routing>()[concat(network_, " ", router)];
  if (!other) throw InputError("the routing reads a queue of router ", router, ", which is absent");
  return other->queueLength(router, port);
}

bool Routing::isCongested(RouterId router, uint32_t port) const {
  return notices_->isCongested(topology_->firstPort(router) + port);
}

bool Routing::isGlobal(uint32_t port) const {
  return topology_->port(here_, port).link_class == LinkClass::Global;
}

Journey Routing::begin(int64_t endpoint) {
  Journey journey;
  journey.route.target = placeOf(endpoint).first;
  journey.route.salt = static_cast<uint32_t>(random_.bits());
  return journey;
}

std::optional<Route::Hop> Routing::advance(Journey& journey, Cycle now) {
  Route& route = journey.route;
  if (route.arrive(*topology_, here_)) return std::nullopt;
  if (journey.hops++ == 0) {
    policy_->choose(route, {here_, random_, *this});
  } else if (choice_.has(RoutingChoice::Revises) && route.stage == 0 && !route.detoured) {
    policy_->revise(route, {here_, random_, *this});
  }
  const Route::Hop hop = route.depart(*topology_, here_);
  if (notices_ && isGlobal(hop.port)) notices_->noteChange(here_, now);
  return hop;
}

uint32_t Routing::portToward(RouterId target) const {
  Route route;
  route.target = target;
  return route.depart(*topology_, here_).port;
}

const std::vector<uint32_t>& Routing::broadcastPorts() const { return (*tree_)[here_]; }

/// hr_router does not say when a queue shrinks, so the router looks again until all are empty.
std::vector<Routing::Notice> Routing::runNotices(Cycle now) {
  std::vector<Notice> sent = notices_->runCycle(now, *this);
  for (uint32_t port = 0; port < capacities_.size(); ++port) {
    if (isGlobal(port) && queueLength(here_, port) > 0) notices_->noteChange(here_, now);
  }
  return sent;
}

void Routing::serialize(Archive& archive) {
  archive(random_, capacities_);
  if (notices_) archive(*notices_);
}

}  // namespace orrery::merlin
