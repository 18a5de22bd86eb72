// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/topology.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "core/error.h"
#include "core/memory.h"
#include "core/shared.h"

namespace orrery::dragonfly {
namespace {

constexpr uint32_t kUnreached = UINT32_MAX;
/// Next routers are weighted equally for as long as that takes no more entries than this for each.
constexpr uint32_t kMostCopies = 12;

using Adjacency = std::vector<std::vector<uint32_t>>;

std::vector<uint32_t> distancesFrom(const Adjacency& graph, uint32_t start) {
  std::vector<uint32_t> distances(graph.size(), kUnreached);
  std::vector<uint32_t> queue{start};
  distances[start] = 0;
  for (size_t done = 0; done < queue.size() && queue.size() < graph.size(); ++done) {
    for (const uint32_t next : graph[queue[done]]) {
      if (distances[next] != kUnreached) continue;
      distances[next] = distances[queue[done]] + 1;
      queue.push_back(next);
    }
  }
  return distances;
}

/// Appends every port that leads on, so that each next router stands equally often.
void appendEvenly(const std::vector<const std::vector<uint16_t>*>& ways,
                  std::vector<uint16_t>& ports) {
  size_t copies = 1;
  for (const auto* parallel : ways)
    copies = std::min<size_t>(std::lcm(copies, parallel->size()), kMostCopies);
  for (const auto* parallel : ways) {
    for (size_t i = 0; i < std::max<size_t>(copies / parallel->size(), 1); ++i) {
      ports.insert(ports.end(), parallel->begin(), parallel->end());
    }
  }
}

/// For each vertex, its links by the neighbour that they lead to.
template <class Link>
using LinksByNeighbour = std::vector<std::map<uint32_t, std::vector<Link>>>;

template <class Link>
Adjacency allDistances(const LinksByNeighbour<Link>& links) {
  Adjacency graph(links.size());
  for (uint32_t vertex = 0; vertex < links.size(); ++vertex) {
    for (const auto& [neighbour, parallel] : links[vertex]) graph[vertex].push_back(neighbour);
  }
  Adjacency distances;
  for (uint32_t vertex = 0; vertex < links.size(); ++vertex)
    distances.push_back(distancesFrom(graph, vertex));
  return distances;
}

/// The bundles of parallel links that start a shortest path.
template <class Link>
std::vector<const std::vector<Link>*> shortestBundles(const LinksByNeighbour<Link>& links,
                                                      const Adjacency& distances, uint32_t from,
                                                      uint32_t to) {
  if (from == to) return {};
  if (distances[to][from] == 1) return {&links[from].at(to)};
  std::vector<const std::vector<Link>*> ways;
  for (const auto& [neighbour, parallel] : links[from]) {
    if (distances[to][neighbour] < distances[to][from]) ways.push_back(&parallel);
  }
  return ways;
}

/// Whether each two of the first routers have a link.
bool areAllJoined(const Wiring& wiring, size_t routers) {
  std::set<std::pair<RouterId, RouterId>> joined;
  for (const Wiring::Link& link : wiring.links) {
    if (std::max(link.a, link.b) < routers) joined.insert(std::minmax(link.a, link.b));
  }
  return joined.size() == routers * (routers - 1) / 2;
}

}  // namespace

std::vector<Param> Topology::params() {
  return wiringParams() + network::faultParams({"local", "global"});
}

std::shared_ptr<const Topology> Topology::of(const Params& params) {
  return shared<Topology>(network::sharingKey(params, Topology::params()), [&] {
    Wiring wiring = makeWiring(params);
    network::applyFaults(params, wiring);
    return Topology(std::move(wiring));
  });
}

Topology::Topology(Wiring wiring, bool has_full_groups)
    : network::Topology(std::move(wiring)),
      routers_(routerCount()),
      has_full_groups_(has_full_groups || areAllJoined(this->wiring(), firstRouter(1))) {
  constexpr double kBytesPerPair = 40;
  findRegions();
  double pairs = 0;
  for (uint32_t region = 0; region < region_count_; ++region)
    pairs += region_count_ + std::pow(members(region).size, 2);
  requireMemory(pairs * kBytesPerPair, "this network's routes");
  for (uint32_t region = 0; region < region_count_; ++region) tabulateLocalRoutes(region);
  tabulateGateways();
  tabulateNextHops();
}

std::vector<uint32_t> Topology::longestPath() const {
  return {0, (global_diameter_ + 1) * local_diameter_, global_diameter_};
}

std::map<std::string, std::string> Topology::idleParams() const {
  std::map<std::string, std::string> idle;
  if (groupCount() < 3) idle["arrangement"] = "at least three groups";
  if (global_diameter_ == 0) {
    for (const char* name : {"global_bandwidth", "global_latency", "global_buffer"})
      idle[name] = "a network with global links";
  }
  if (local_diameter_ == 0) {
    for (const char* name : {"local_bandwidth", "local_latency", "local_buffer"})
      idle[name] = "a network with local links";
  }
  return idle;
}

void Topology::findRegions() {
  std::vector<bool> found(routerCount());
  for (RouterId start = 0; start < routerCount(); ++start) {
    if (found[start] || !hasWorkingPort(start)) continue;
    const auto first = static_cast<uint32_t>(members_.size());
    region_starts_.push_back(first);
    members_.push_back(start);
    found[start] = true;
    for (uint32_t done = first; done < members_.size(); ++done) {
      routers_[members_[done]].region = region_count_;
      routers_[members_[done]].rank = done - first;
      for (const Port& port : ports(members_[done])) {
        if (!port.isUp() || port.link_class != LinkClass::Local || found[port.far_router]) continue;
        found[port.far_router] = true;
        members_.push_back(port.far_router);
      }
    }
    if (members_.size() - first > Wiring::kMostRoutersInGroup) {
      throw InputError("group ", groupOf(start), " has more than ", Wiring::kMostRoutersInGroup,
                       " routers");
    }
    ++region_count_;
  }
  region_starts_.push_back(static_cast<uint32_t>(members_.size()));
}

void Topology::tabulateLocalRoutes(uint32_t region) {
  const Span<RouterId> routers = members(region);
  LinksByNeighbour<uint16_t> links(routers.size);
  for (uint32_t rank = 0; rank < routers.size; ++rank) {
    uint16_t number = 0;
    for (const Port& port : ports(routers.first[rank])) {
      if (port.isUp() && port.link_class == LinkClass::Local)
        links[rank][routers_[port.far_router].rank].push_back(number);
      ++number;
    }
  }
  const Adjacency distances = allDistances(links);
  for (uint32_t from = 0; from < routers.size; ++from) {
    routers_[routers.first[from]].route_row = static_cast<uint32_t>(local_routes_.size());
    for (uint32_t to = 0; to < routers.size; ++to) {
      const size_t first = local_ports_.size();
      appendEvenly(shortestBundles(links, distances, from, to), local_ports_);
      local_routes_.push_back({static_cast<uint32_t>(first),
                               static_cast<uint16_t>(local_ports_.size() - first),
                               static_cast<uint16_t>(distances[to][from])});
      local_diameter_ = std::max(local_diameter_, distances[to][from]);
    }
  }
}

void Topology::tabulateGateways() {
  LinksByNeighbour<Gateway> links(region_count_);
  for (const RouterId router : members_) {
    uint32_t number = 0;
    for (const Port& port : ports(router)) {
      if (port.isUp() && port.link_class == LinkClass::Global) {
        links[regionOf(router)][regionOf(port.far_router)].push_back(
            {router, port.far_router, number});
      }
      ++number;
    }
  }
  const Adjacency distances = allDistances(links);
  for (uint32_t from = 0; from < region_count_; ++from) {
    for (uint32_t to = 0; to < region_count_; ++to) {
      if (distances[from][to] == kUnreached)
        refuseCut([&](RouterId router) { return distances[from][regionOf(router)] != kUnreached; });
      global_diameter_ = std::max(global_diameter_, distances[from][to]);
      gateway_starts_.push_back(static_cast<uint32_t>(gateways_.size()));
      for (const auto* parallel : shortestBundles(links, distances, from, to)) {
        gateways_.insert(gateways_.end(), parallel->begin(), parallel->end());
      }
    }
  }
  gateway_starts_.push_back(static_cast<uint32_t>(gateways_.size()));
}

/// If the table would take more memory than the ports' own state, all routers share one row of
/// unknown hops, and routing reads the other tables.
void Topology::tabulateNextHops() {
  constexpr size_t kMostNextHopsPerPort = 16;
  next_hops_.resize(region_count_ + Wiring::kMostRoutersInGroup);
  if (members_.size() * region_count_ > kMostNextHopsPerPort * portCount()) return;
  for (const RouterId router : members_) {
    const auto localNextHop = [&](RouterId goal) {
      const Span<uint16_t> ports = localPorts(router, goal);
      return ports.size == 1 ? NextHop(*ports.first, false) : NextHop();
    };
    routers_[router].next_hop_row = static_cast<uint32_t>(next_hops_.size());
    for (uint32_t region = 0; region < region_count_; ++region) {
      const Span<Gateway> exits = gateways(regionOf(router), region);
      if (exits.size != 1) {
        next_hops_.emplace_back();
      } else {
        const Gateway& exit = *exits.first;
        next_hops_.push_back(exit.router == router ? NextHop(exit.port, true)
                                                   : localNextHop(exit.router));
      }
    }
    for (const RouterId goal : members(regionOf(router)))
      next_hops_.push_back(goal == router ? NextHop(0, false) : localNextHop(goal));
  }
}

}  // namespace orrery::dragonfly
