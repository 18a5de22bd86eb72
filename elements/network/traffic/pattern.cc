// SPDX-License-Identifier: BSD-3-Clause
#include "network/traffic/pattern.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/error.h"
#include "core/shared.h"
#include "core/text.h"

namespace orrery::network {
namespace {

using Pattern = std::unique_ptr<const TrafficPattern>;
using Arguments = std::vector<std::string_view>;

/// Each source spreads evenly over a run of the live nodes, less itself.
class Spread : public TrafficPattern {
 public:
  /// It spreads over all nodes, or over those of the group `group_offset` further on.
  explicit Spread(const Topology& topology, std::optional<uint32_t> group_offset = std::nullopt)
      : nodes_(topology.liveNodes()), runs_(topology.nodeCount()) {
    std::vector<uint32_t> starts;  // The groups that have live nodes start here.
    const auto groupAt = [&](uint32_t index) {
      return topology.groupOf(topology.routerOf(nodes_[index]));
    };
    const auto count = static_cast<uint32_t>(nodes_.size());
    for (uint32_t index = 0; index < count; ++index) {
      if (index == 0 || (group_offset && groupAt(index) != groupAt(index - 1)))
        starts.push_back(index);
    }
    const size_t groups = starts.size();
    if (group_offset && *group_offset % groups == 0) {
      throw InputError("traffic adversarial:", *group_offset, " would stay inside each of the ",
                       groups, " group(s); it needs an offset that is no multiple of their number");
    }
    starts.push_back(count);
    for (size_t group = 0; group < groups; ++group) {
      const size_t far = (group + group_offset.value_or(0)) % groups;
      for (uint32_t index = starts[group]; index < starts[group + 1]; ++index) {
        const uint32_t own = far == group ? 1 : 0;
        runs_[nodes_[index]] = {starts[far], starts[far + 1] - starts[far] - own,
                                own == 1 ? index : count};
      }
    }
  }

  NodeId drawDestination(NodeId source, Random& random) const override {
    return nodeAt(runs_[source], random.below(runs_[source].count));
  }

  void visitFlows(NodeId source, const FlowVisitor& visit) const override {
    const Run& run = runs_[source];
    for (uint32_t offset = 0; offset < run.count; ++offset)
      visit(nodeAt(run, offset), 1.0 / run.count);
  }

 private:
  struct Run {
    uint32_t first;
    uint32_t count;
    uint32_t skipped;
  };

  NodeId nodeAt(const Run& run, uint32_t offset) const {
    const uint32_t index = run.first + offset;
    return nodes_[index + (index >= run.skipped ? 1 : 0)];
  }

  std::vector<NodeId> nodes_;
  std::vector<Run> runs_;
};

/// Uniform, except that the other nodes send a share of their messages to the hot ones.
class HotSpot final : public Spread {
 public:
  HotSpot(const Topology& topology, std::vector<NodeId> hot, double share)
      : Spread(topology), hot_(std::move(hot)), share_(share) {}

  NodeId drawDestination(NodeId source, Random& random) const override {
    if (random.uniform() < shareOf(source))
      return hot_[random.below(static_cast<uint32_t>(hot_.size()))];
    return Spread::drawDestination(source, random);
  }

  void visitFlows(NodeId source, const FlowVisitor& visit) const override {
    const double share = shareOf(source);
    for (const NodeId node : hot_) {
      if (share > 0) visit(node, share / static_cast<double>(hot_.size()));
    }
    if (share < 1)
      Spread::visitFlows(source,
                         [&](NodeId node, double rate) { visit(node, rate * (1 - share)); });
  }

 private:
  double shareOf(NodeId source) const {
    return std::find(hot_.begin(), hot_.end(), source) == hot_.end() ? share_ : 0;
  }

  std::vector<NodeId> hot_;
  double share_;
};

/// A list of weighted flows, scaled so that the busiest source offers the whole load.
class Flows final : public TrafficPattern {
 public:
  explicit Flows(const Topology& topology) : flows_(topology.nodeCount()) {}

  void add(NodeId source, NodeId destination, double weight = 1) {
    const double reach = total(source) + weight;
    flows_[source].push_back({destination, reach});
    busiest_ = std::max(busiest_, reach);
  }

  double rate(NodeId source) const override { return total(source) / busiest_; }

  NodeId drawDestination(NodeId source, Random& random) const override {
    const std::vector<Flow>& flows = flows_[source];
    if (flows.size() == 1) return flows.front().destination;
    const double drawn = random.uniform() * total(source);
    return std::partition_point(flows.begin(), flows.end() - 1,
                                [&](const Flow& flow) { return flow.reach <= drawn; })
        ->destination;
  }

  void visitFlows(NodeId source, const FlowVisitor& visit) const override {
    double before = 0;
    for (const Flow& flow : flows_[source]) {
      visit(flow.destination, (flow.reach - before) / busiest_);
      before = flow.reach;
    }
  }

 private:
  struct Flow {
    NodeId destination;
    double reach;  ///< The sum of the source's weights up to and including this one.
  };

  double total(NodeId source) const {
    return flows_[source].empty() ? 0 : flows_[source].back().reach;
  }

  std::vector<std::vector<Flow>> flows_;
  double busiest_ = 0;
};

NodeId liveNode(const Topology& topology, std::string_view word, const char* where) {
  const int64_t node = parseInteger(word).value_or(-1);
  if (node < 0 || node >= topology.nodeCount()) {
    throw InputError(where, " names node '", word, "', but the nodes are 0 to ",
                     topology.nodeCount() - 1);
  }
  if (!topology.isUp(topology.routerOf(static_cast<NodeId>(node)))) {
    throw InputError(where, " names node ", node, ", whose router has failed");
  }
  return static_cast<NodeId>(node);
}

Pattern oneToOne(const Topology& topology, const std::vector<NodeId>& destinations) {
  auto flows = std::make_unique<Flows>(topology);
  for (size_t index = 0; index < destinations.size(); ++index)
    flows->add(topology.liveNodes()[index], destinations[index]);
  return flows;
}

Pattern permutation(const Topology& topology, Random random) {
  const std::vector<NodeId>& nodes = topology.liveNodes();
  std::vector<NodeId> destinations = nodes;
  while (!std::equal(nodes.begin(), nodes.end(), destinations.begin(), std::not_equal_to<>()))
    random.shuffle(destinations);
  return oneToOne(topology, destinations);
}

Pattern shift(const Topology& topology, int64_t distance) {
  std::vector<NodeId> destinations = topology.liveNodes();
  const auto count = static_cast<int64_t>(destinations.size());
  if (distance % count == 0) {
    throw InputError("traffic shift:", distance, " would have each of the ", count,
                     " nodes send to itself; use a shift from 1 to ", count - 1);
  }
  std::rotate(destinations.begin(), destinations.begin() + (((distance % count) + count) % count),
              destinations.end());
  return oneToOne(topology, destinations);
}

Pattern hotSpot(const Topology& topology, const Arguments& arguments) {
  std::vector<NodeId> hot;
  for (const std::string_view word : split(arguments.empty() ? "0" : arguments[0], ",")) {
    hot.push_back(liveNode(topology, word, "traffic"));
  }
  const double share = arguments.size() < 2 ? 0.1 : parseNumber(arguments[1]).value_or(-1);
  if (hot.empty() || share < 0 || share > 1) return nullptr;
  return std::make_unique<HotSpot>(topology, std::move(hot), share);
}

Pattern matrix(const Topology& topology, const std::string& text) {
  auto flows = std::make_unique<Flows>(topology);
  const auto entries = split(text, ";\n");
  if (entries.empty()) throw InputError("traffic is 'matrix', but traffic_matrix has no flows");
  for (const std::string_view entry : entries) {
    const auto words = split(entry, " \t");
    const double weight = words.size() == 3 ? parseNumber(words[2]).value_or(0) : 0;
    if (weight <= 0 || words[0] == words[1]) {
      throw InputError("traffic_matrix has '", entry,
                       "', but takes two different nodes and a weight above 0");
    }
    flows->add(liveNode(topology, words[0], "the traffic matrix"),
               liveNode(topology, words[1], "the traffic matrix"), weight);
  }
  return flows;
}

/// Returns null if the name or its arguments are not understood.
Pattern makePattern(const Topology& topology, const Params& params) {
  const std::string text = lowercase(params.text("traffic"));
  Arguments arguments = split(text, ":");
  if (arguments.empty()) return nullptr;
  const std::string_view name = arguments.front();
  arguments.erase(arguments.begin());
  Random random(params.integer("seed"), "traffic pattern");
  if (name == "hotspot" && arguments.size() <= 2) return hotSpot(topology, arguments);
  if (arguments.empty()) {
    if (name == "uniform") return std::make_unique<Spread>(topology);
    if (name == "permutation") return permutation(topology, random);
    if (name == "adversarial") return std::make_unique<Spread>(topology, 1);
    if (name == "matrix") return matrix(topology, params.text("traffic_matrix"));
  } else if (arguments.size() == 1) {
    if (name == "shift" && arguments[0] == "random") {
      return shift(topology,
                   1 + random.below(static_cast<uint32_t>(topology.liveNodes().size()) - 1));
    }
    const auto number = parseInteger(arguments[0]);
    if (name == "shift" && number) return shift(topology, *number);
    if (name == "adversarial" && number >= 0 && number <= INT32_MAX)
      return std::make_unique<Spread>(topology, number);
  }
  return nullptr;
}

}  // namespace

bool isSynthetic(const Params& params) { return lowercase(params.text("traffic")) != "none"; }

uint64_t messageBytes(const Params& params) {
  return std::llround(params.number(params.has("message_size") ? "message_size" : "packet_size"));
}

std::vector<Param> TrafficPattern::params() {
  return {
      Param::text(
          "traffic", "uniform",
          "The pattern is uniform, permutation, shift:N, shift:random, adversarial[:GROUPS_AWAY], "
          "hotspot[:NODES[:SHARE]], matrix, or none to carry only what the node ports send."),
      Param::text("traffic_matrix", "",
                  "These are the flows of the pattern matrix, each as SOURCE DESTINATION WEIGHT, "
                  "with semicolons between.")
          .needs(
              "traffic matrix",
              [](const Params& params) { return lowercase(params.text("traffic")) == "matrix"; }),
  };
}

std::shared_ptr<const TrafficPattern> TrafficPattern::of(const Params& params) {
  if (!isSynthetic(params)) return nullptr;
  const auto owner = shared<
      Pattern>(sharingKey(params, graphParams() + TrafficPattern::params()), [&] {
    Pattern pattern = makePattern(*topologyOf(params), params);
    if (!pattern) {
      throw InputError(
          "traffic is '", params.text("traffic"),
          "', but must be uniform, permutation, shift:N, shift:random, adversarial[:GROUPS_AWAY], "
          "hotspot[:NODES[:SHARE from 0 to 1]], matrix:FILE or none");
    }
    return pattern;
  });
  return {owner, owner->get()};
}

}  // namespace orrery::network
