// SPDX-License-Identifier: BSD-3-Clause
// The family's elements, and the tool with which the Python builder lays them out.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ostream>

#include "core/memory.h"
#include "dragonfly/network.h"

namespace orrery::dragonfly {
namespace {

std::vector<MeasureInfo> metrics() {
  std::vector<MeasureInfo> declared{
      {"routers", "", "Routers in the network, failed ones included."},
      {"nodes", "", "Nodes whose router works."},
      {"virtual_channels", "", "For each port."},
      {"offered_load", "share", "The mean load that the nodes offer."},
      {"accepted_load", "share",
       "Flits received in the measured cycles, over what the host links could carry."},
      {"sustained_share", "share",
       "How much of its offered load the worst-served flow gets. Below 0.98, the network is "
       "saturated."},
      {"accepted_load_margin", "share",
       "Half the width of the 95% confidence interval of accepted_load."},
      {"sustained_share_margin", "share",
       "How far sustained_share may be off by chance: three standard errors of the worst flow."},
      {"latency_mean_ns_margin", "ns",
       "Half the width of the 95% confidence interval of latency_mean_ns. It means nothing in a "
       "saturated run."},
      {"converged", "",
       "1 if the figures of the synthetic traffic have converged, and otherwise 0."},
      {"saturated", "",
       "1 if the backlog at a source grows by more than chance explains, and otherwise 0."},
      {"long_enough", "",
       "0 if the measured cycles are too few to tell anything: fewer than five packet latencies, "
       "or 16 messages from a node."},
      {"cycles_warmup", "cycles", "How long the synthetic traffic ran before it was measured."},
      {"cycles_measured", "cycles", "How long it was measured."},
      {"measured_ns", "ns", "The same as a time."},
      {"least_source_load", "share", "The load that the slowest source injected."},
      {"latency_mean_ns", "ns",
       "From a message's creation to a packet's last flit, so with the wait at the source. 0 if no "
       "packet was measured."},
      {"latency_median_ns", "ns", "The same, to within 2%."},
      {"latency_p99_ns", "ns", "The same, at the 99th percentile."},
      {"network_latency_mean_ns", "ns", "From injection to the last flit."},
      {"message_latency_mean_ns", "ns", "From a message's creation until all of it has arrived."},
      {"hops_mean", "hops", "Links crossed between routers."},
      {"minimal_share", "share", "Measured packets that took a minimal path."},
      {"packets_injected", "packets", "In the whole run."},
      {"packets_delivered", "packets", "In the whole run, warm-up included."},
      {"packets_in_flight", "packets", "Found in buffers and on links at the end."},
      {"packets_measured", "packets", "Delivered after the warm-up."},
      {"messages_measured", "messages", "Completed after the warm-up."},
      {"credits_lost", "flits",
       "Credits found neither at a sender, nor on a link, nor as an occupied buffer. The run fails "
       "unless it is 0."},
  };
  for (const std::string name : {"host", "local", "global"}) {
    declared.push_back({name + "_link_use", "share",
                        "Mean time that " + name + " links spend sending, out of routers."});
    declared.push_back({name + "_link_use_max", "share", "The same for the busiest one."});
  }
  return declared;
}

template <Hosting kHosting>
Element describe() {
  Element described;
  described.params = Network::params();
  described.ports = {
      {"node%d",
       "Optional. To the node of that number, which then drives its NIC in place of "
       "the synthetic traffic."},
      {"monitor", "Optional. To an orrery.genz_logs, which is told of every marked packet."}};
  if (kHosting == Hosting::Network) {
    described.help = "A whole Dragonfly with its NICs.";
  } else {
    const std::string part = nameOf(kHosting);
    described.help = "One " + part + " of a Dragonfly, with its NICs.";
    if (kHosting == Hosting::Group) {
      described.help += " With partitions, a run of groups.";
      described.params.push_back(
          Param::integer("partitions", "",
                         "How many components share the network. Group g is then in the one of "
                         "index g * partitions / groups, rounded down. Unset, one for each group.")
              .atLeast("1")
              .atMost("1e9"));
    }
    described.params.push_back(
        Param::integer("index", Param::kRequired, "Which " + part + " this is.").atMost("1e9"));
    described.ports.push_back(
        {"peer%d", "To the " + part +
                       " of that index. One link carries all the wires between the two. "
                       "Its latency must not exceed theirs."});
  }
  described.statistics = TrafficMeter::statistics();
  described.metrics = metrics();
  described.build = [](Context& context, const Params& params) -> std::unique_ptr<Model> {
    const bool is_partition = kHosting == Hosting::Group && params.has("partitions");
    return std::make_unique<Network>(context, params, is_partition ? Hosting::Partition : kHosting);
  };
  return described;
}

std::vector<Param> layoutParams() {
  return element("network").params +
         std::vector{Param::choice("hosting", {"auto", "router", "group", "partition", "network"},
                                   "auto", ""),
                     Param::integer("partitions", "1", "").atLeast("1"),
                     Param::integer("processes", "1", "").atLeast("1")};
}

/// The parameters that this topology leaves without effect, each with what it would need. A preset
/// may set them for any topology, so the builder refuses only those that the user typed.
nlohmann::json idleParams(const Topology& topology) {
  const Wiring& wiring = topology.wiring();
  nlohmann::json idle = nlohmann::json::object();
  for (const std::string& name : wiring.empty_draws)
    idle[name] = "a share that comes to at least one link or router";
  if (topology.groupCount() < 3) idle["arrangement"] = "at least three groups";
  if (topology.globalDiameter() == 0) {
    for (const char* name : {"global_bandwidth", "global_latency", "global_buffer"})
      idle[name] = "a network with global links";
  }
  if (topology.localDiameter() == 0) {
    for (const char* name : {"local_bandwidth", "local_latency"})
      idle[name] = "a network with local links";
  }
  return idle;
}

/// Checks the parameters, and says which components and links the network needs.
void writeLayout(const Params& params, std::ostream& out) {
  const auto topology = Topology::of(params);
  requireMemory(Network::memoryNeeded(params) / params.number("processes"), "this network");
  const auto pattern = TrafficPattern::of(params);
  const bool sees_all = routingChoice(params).has(RoutingChoice::SeesAllQueues);
  std::string chosen = params.text("hosting");
  if (sees_all && (chosen == "auto" || chosen == "partition")) chosen = "network";
  if (chosen == "auto") chosen = "group";
  const auto hosting = static_cast<Hosting>(
      std::find(kHostingNames.begin(), kHostingNames.end(), chosen) - kHostingNames.begin());
  ParamText given = params.all();
  given["partitions"] =
      concat(std::min<int64_t>(params.integer("partitions"), topology->groupCount()));
  const Params fitted(layoutParams(), given);

  nlohmann::json components = nlohmann::json::array();
  uint32_t window = 0;
  for (uint32_t index = 0; index < Layout::componentCount(*topology, fitted, hosting); ++index) {
    const Layout layout(fitted, hosting, index);
    std::vector<NodeId> nodes;
    for (const Slice& slice : layout.slices)
      nodes.insert(nodes.end(), slice.nodes.begin(), slice.nodes.end());
    components.push_back({{"group", topology->groupOf(layout.slices.front().first_router)},
                          {"nodes", nodes},
                          {"peers", layout.peers},
                          {"latencies", layout.peer_latencies}});
    for (const uint32_t latency : layout.peer_latencies) window = std::gcd(window, latency);
  }
  std::vector<std::string> parallel_routings;
  for (const auto& [name, choice] : Registry<RoutingChoice>::all()) {
    if (!choice.has(RoutingChoice::SeesAllQueues)) parallel_routings.push_back(name);
  }
  out << nlohmann::json{{"hosting", chosen},
                        {"components", components},
                        {"groups", topology->groupCount()},
                        {"window", window},
                        {"idle", idleParams(*topology)},
                        {"nic_latency", cyclesOf(params, "nic_latency")},
                        {"cycle_s", params.number("cycle")},
                        {"sees_all_queues", sees_all},
                        {"parallel_routings", parallel_routings}};
}

/// The wiring with its faults, for pictures and for checking users' files.
void writeTopology(const Params& params, std::ostream& out) {
  const auto topology = Topology::of(params);
  nlohmann::json answer{{"links", nlohmann::json::array()}, {"idle", idleParams(*topology)}};
  for (const Wiring::Router& router : topology->wiring().routers) {
    answer["groups"].push_back(router.group);
    answer["nodes"].push_back(router.nodes);
    answer["speeds"].push_back(router.speed);
  }
  for (const Wiring::Link& link : topology->wiring().links)
    answer["links"].push_back({link.a, link.b, link.speed});
  out << answer;
}

const bool kRegistered = addElement("router", describe<Hosting::Router>) &&
                         addElement("group", describe<Hosting::Group>) &&
                         addElement("network", describe<Hosting::Network>) &&
                         Registry<Tool>::add("dragonfly.layout", {layoutParams, writeLayout}) &&
                         Registry<Tool>::add("dragonfly.topology", {layoutParams, writeTopology});

}  // namespace
}  // namespace orrery::dragonfly
