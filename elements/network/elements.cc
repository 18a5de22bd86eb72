// SPDX-License-Identifier: BSD-3-Clause
// The network's elements, and the tool with which the Python builder lays them out.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ostream>
#include <set>

#include "core/memory.h"
#include "core/registry.h"
#include "network/flow/network.h"
#include "network/packet/network.h"

namespace orrery::network {
namespace {

bool hasFlows(const Params& params) { return params.text("network_model") == "flow"; }

/// Whether a parameter is about packets alone: their arbitration, their marks, or their speed of
/// simulation.
bool isOfPackets(const std::string& name) {
  static const auto kNames = [] {
    std::set<std::string> names{"min_candidates",   "vlb_candidates", "bias",         "threshold",
                                "weigh_by_hops",    "notice_period",  "speedup",      "arbitration",
                                "virtual_channels", "allow_deadlock", "slice_groups", "window"};
    for (const Param& param : congestionParams()) names.insert(param.name);
    names.erase("congestion_control");  // It decides whether an incast gets a warning.
    return names;
  }();
  return kNames.count(name) > 0;
}

std::vector<Param> allParams() {
  std::vector<Param> declared =
      ofPart("network",
             {Param::choice(
                 "network_model", {"packet", "flow"}, "packet",
                 "The network moves every packet, or shares its links fairly among whole messages. "
                 "Under flow, a large message takes no longer to simulate than a small one.")});
  for (Param& param : Network::params()) {
    if (isOfPackets(param.name)) {
      param.prerequisite =
          concat(param.prerequisite, param.has_effect ? ", under " : "", "network_model packet");
      param.help += " It is refused under network_model flow.";
      param.has_effect = [own = param.has_effect](const Params& params) {
        return !hasFlows(params) && (!own || own(params));
      };
    }
    declared.push_back(std::move(param));
  }
  return declared;
}

std::vector<MeasureInfo> metrics() {
  std::vector<MeasureInfo> declared{
      {"routers", "", "The network has this many routers, failed ones included."},
      {"nodes", "", "This many endpoints have a router that works."},
      {"virtual_channels", "", "Each port has this many virtual channels."},
      {"offered_load", "share", "The nodes offer this mean load."},
      {"accepted_load", "share",
       "The flits received in the measured cycles are this share of what the host links could "
       "carry."},
      {"sustained_share", "share",
       "The worst-served flow gets this share of what it offers. Below 0.98, the network is "
       "saturated."},
      {"accepted_load_margin", "share",
       "This is half the width of the 95% confidence interval of accepted_load."},
      {"sustained_share_margin", "share",
       "By chance, sustained_share may be off by this much: three standard errors of the worst "
       "flow."},
      {"latency_mean_ns_margin", "ns",
       "This is half the width of the 95% confidence interval of latency_mean_ns. It means nothing "
       "in a saturated run."},
      {"converged", "",
       "It is 1 if the figures of the synthetic traffic have converged, and otherwise 0."},
      {"saturated", "",
       "It is 1 if the backlog at a source grows by more than chance explains, and otherwise 0."},
      {"long_enough", "",
       "It is 0 if the measured cycles are too few to tell anything: fewer than five packet "
       "latencies, or 16 messages from a node."},
      {"cycles_warmup", "cycles", "The synthetic traffic ran this long before it was measured."},
      {"cycles_measured", "cycles", "The synthetic traffic was measured for this long."},
      {"measured_ns", "ns", "The synthetic traffic was measured for this time."},
      {"least_source_load", "share", "The slowest source injected this load."},
      {"latency_mean_ns", "ns",
       "On average, a packet's last flit arrives this long after its message's creation, so the "
       "wait at the source counts. It is 0 if no packet was measured."},
      {"latency_median_ns", "ns", "This is the median of the packets' latencies, to within 2%."},
      {"latency_p99_ns", "ns",
       "This is the 99th percentile of the packets' latencies, to within 2%."},
      {"network_latency_mean_ns", "ns",
       "On average, a packet's last flit arrives this long after its injection."},
      {"message_latency_mean_ns", "ns",
       "On average, all of a message has arrived this long after its creation."},
      {"hops_mean", "hops", "On average, a packet crosses this many links between routers."},
      {"minimal_share", "share", "This share of the measured packets took a minimal path."},
      {"packets_injected", "packets", "The NICs sent this many packets in the whole run."},
      {"packets_delivered", "packets", "The NICs received this many packets, warm-up included."},
      {"packets_in_flight", "packets",
       "This many packets were in buffers and on links at the end."},
      {"packets_measured", "packets", "This many packets were delivered after the warm-up."},
      {"messages_measured", "messages", "This many messages were completed after the warm-up."},
      {"packets_congested", "packets", "Congestion control marked this many packets."},
      {"feedback_packets", "packets",
       "Congestion control sent this many packets of its own. No other metric counts them."},
      {"flows", "",
       "The flow model had this many flows. Each is a message of several packets, or a train of "
       "them to one destination."},
      {"flow_incast_share", "share",
       "Flows spent this share of their time competing for the link to their destination."},
      {"flow_link_updates", "",
       "The flow model shared out a link anew this often, which is most of its work."},
      {"credits_lost", "flits",
       "This many credits were found neither at a sender, nor on a link, nor as an occupied "
       "buffer. The run fails unless it is 0."},
  };
  for (MeasureInfo& metric : Health::metrics()) declared.push_back(std::move(metric));
  std::vector<std::string> kinds = allLinkKinds();
  kinds.insert(kinds.begin(), "host");
  for (const std::string& name : kinds) {
    declared.push_back(
        {name + "_link_use", "share",
         "On average, a " + name + " link out of a router sends for this share of the time."});
    declared.push_back({name + "_link_use_max", "share",
                        "The busiest " + name + " link sends for this share of the time."});
  }
  return declared;
}

template <Hosting kHosting>
Element describe() {
  Element described;
  described.params = allParams();
  described.params.push_back(Param::number(
      "expected_sends", "0",
      "The component shows a run's progress at a terminal, if it is told how many packets its NICs "
      "will send for their nodes, or under flows how many messages. That changes no result."));
  described.ports = {
      {"node%d",
       "A node that is linked here drives the NIC of that number, in place of the synthetic "
       "traffic.",
       endpoint::kProtocol.server()},
      {"monitor", "An orrery.genz_logs that is linked here is told of every marked packet.",
       packet::kMonitorProtocol.client()}};
  if (kHosting == Hosting::Network) {
    described.help = "It models a whole network with its NICs.";
  } else {
    const std::string part = nameOf(kHosting);
    described.help = "It models one " + part + " of a network, with its NICs.";
    if (kHosting == Hosting::Partition) {
      described.params.push_back(
          Param::integer("partitions", Param::kRequired,
                         "This many components share the network. Group g is in the one of index "
                         "g * partitions / groups, rounded down.")
              .atLeast("1")
              .atMost("1e9"));
    }
    described.params.push_back(
        Param::integer("index", Param::kRequired, "This is the number of the " + part + ".")
            .atMost("1e9"));
    described.ports.push_back({"peer%d",
                               "It leads to the " + part +
                                   " of that index. One link carries all the wires between the "
                                   "two. Its latency must not exceed theirs.",
                               Protocol{"wires"}});
  }
  described.statistics = TrafficMeter::statistics();
  described.metrics = metrics();
  described.build = [](Context& context, const Params& params) -> std::unique_ptr<Model> {
    if (!hasFlows(params)) return std::make_unique<Network>(context, params, kHosting);
    if (kHosting == Hosting::Network) return std::make_unique<flow::Network>(context, params);
    throw InputError(
        "flows share the whole network at once, so network_model flow needs the element "
        "orrery.network");
  };
  return described;
}

std::vector<Param> layoutParams() {
  return element("network").params +
         std::vector{Param::choice("hosting", {"auto", "router", "group", "partition", "network"},
                                   "auto", ""),
                     Param::choice("usual_hosting", {"group", "partition"}, "partition", ""),
                     Param::integer("partitions", "1", "").atLeast("1"),
                     Param::integer("processes", "1", "").atLeast("1")};
}

/// The parameters that this topology leaves without effect, each with what it would need. A preset
/// may set them for any topology, so the builder refuses only those that the user typed.
nlohmann::json idleParams(const Topology& topology) {
  std::map<std::string, std::string> idle = topology.idleParams();
  for (const std::string& name : topology.wiring().empty_draws)
    idle[name] = "a share that comes to at least one link or router";
  return idle;
}

std::string titleOf(const Params& params) {
  return Registry<TopologyChoice>::get(params.text("topology"), "topology").title;
}

std::vector<std::string> usedKinds(const Topology& topology) {
  std::vector<std::string> kinds;
  for (size_t kind = 0; kind < topology.linkKinds().size(); ++kind) {
    if (topology.longestPath()[kind] > 0) kinds.push_back(topology.linkKinds()[kind]);
  }
  return kinds;
}

/// Checks the parameters, and says which components and links the network needs.
void writeLayout(const Params& params, std::ostream& out) {
  const auto topology = topologyOf(params);
  const double memory = hasFlows(params)
                            ? flow::Network::memoryNeeded(params)
                            : Network::memoryNeeded(params) / params.number("processes");
  requireMemory(memory, "this network");
  const auto pattern = TrafficPattern::of(params);
  if (Health::isWanted(params)) static_cast<void>(Health(topology, params, params.number("cycle")));
  const bool sees_all = !hasFlows(params) && topology->readsAllQueues(params);
  std::string chosen = params.text("hosting");
  if ((sees_all || hasFlows(params)) && (chosen == "auto" || chosen == "partition"))
    chosen = "network";
  if (hasFlows(params) && chosen != "network") {
    throw InputError("hosting is '", chosen,
                     "', but network_model flow keeps the whole network in one component; leave "
                     "--hosting out, or use packets");
  }
  if (chosen == "auto") chosen = params.text("usual_hosting");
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
    for (const Shard& shard : layout.shards)
      nodes.insert(nodes.end(), shard.nodes.begin(), shard.nodes.end());
    components.push_back({{"group", topology->groupOf(layout.shards.front().first_router)},
                          {"nodes", nodes},
                          {"peers", layout.peers},
                          {"latencies", layout.peer_latencies}});
    for (const uint32_t latency : layout.peer_latencies) window = std::gcd(window, latency);
  }
  out << nlohmann::json{{"hosting", chosen},
                        {"components", components},
                        {"groups", topology->groupCount()},
                        {"title", titleOf(params)},
                        {"routing", params.text("routing")},
                        {"shape", params.text("shape")},
                        {"link_kinds", usedKinds(*topology)},
                        {"window", window},
                        {"has_flows", hasFlows(params)},
                        {"memory", memory},
                        {"packet_size", params.number("packet_size")},
                        {"host_bandwidth", params.number("host_bandwidth")},
                        {"idle", idleParams(*topology)},
                        {"nic_latency", cyclesOf(params, "nic_latency")},
                        {"cycle_s", params.number("cycle")},
                        {"sees_all_queues", sees_all}};
}

/// The wiring with its faults, for pictures and for checking users' files.
void writeTopology(const Params& params, std::ostream& out) {
  const auto topology = topologyOf(params);
  nlohmann::json answer{{"links", nlohmann::json::array()}, {"idle", idleParams(*topology)}};
  answer["title"] = titleOf(params);
  for (const Wiring::Router& router : topology->wiring().routers) {
    answer["groups"].push_back(router.group);
    answer["nodes"].push_back(router.nodes);
    answer["speeds"].push_back(router.speed);
  }
  for (const NodeId node : topology->liveNodes())
    answer["endpoints"].push_back({node, topology->routerOf(node)});
  for (const Wiring::Link& link : topology->wiring().links)
    answer["links"].push_back({link.a, link.b, link.speed});
  out << answer;
}

const bool kRegistered = addElement("router", describe<Hosting::Router>) &&
                         addElement("group", describe<Hosting::Group>) &&
                         addElement("partition", describe<Hosting::Partition>) &&
                         addElement("network", describe<Hosting::Network>) &&
                         Registry<Tool>::add("network.layout", {layoutParams, writeLayout}) &&
                         Registry<Tool>::add("network.topology", {layoutParams, writeTopology});

}  // namespace
}  // namespace orrery::network
