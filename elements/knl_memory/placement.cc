// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/placement.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/text.h"
#include "knl_memory/kernels/kernel.h"

namespace orrery::knl_memory {
namespace {

struct Policy {
  bool uses_ddr;
  bool uses_mcdram;
  bool mcdram_first;
  bool interleaves;
};

const std::map<std::string, Policy>& policies() {
  static const std::map<std::string, Policy> known{
      {"first-touch", {true, true, false, false}},
      {"ddr", {true, false, false, false}},
      {"mcdram", {false, true, true, false}},
      {"preferred", {true, true, true, false}},
      {"interleave", {true, true, false, true}},
      {"interleave-ddr", {true, false, false, true}},
      {"interleave-mcdram", {false, true, true, true}},
  };
  return known;
}

std::vector<std::string> policyNames() {
  std::vector<std::string> names;
  for (const auto& [name, policy] : policies()) names.push_back(name);
  return names;
}

std::map<std::string, std::string> policiesByArray(const Params& params) {
  std::map<std::string, std::string> chosen;
  for (const std::string_view entry : split(params.text("place_arrays"), ",;")) {
    const auto fields = split(entry, "=:");
    if (fields.size() != 2 || policies().count(lowercase(fields[1])) == 0) {
      throw InputError("place_arrays has '", entry, "', but each must be NAME=POLICY, with one of ",
                       join(policyNames(), ", "));
    }
    if (!chosen.emplace(fields[0], lowercase(fields[1])).second) {
      throw InputError("place_arrays names '", fields[0], "' twice; keep one");
    }
  }
  return chosen;
}

/// All clusters, nearest to `cluster` first: numbers that differ only in low bits are near.
std::vector<uint32_t> clustersFrom(uint32_t cluster, const MemoryMap& map) {
  std::vector<uint32_t> clusters;
  for (uint32_t away = 0; clusters.size() < map.clusters; ++away) {
    if ((cluster ^ away) < map.clusters) clusters.push_back(cluster ^ away);
  }
  return clusters;
}

/// The nodes that a policy allows, nearest to `cluster` first.
std::vector<uint32_t> nodesFrom(uint32_t cluster, const Policy& policy, const MemoryMap& map) {
  const std::vector<uint32_t> clusters = clustersFrom(cluster, map);
  std::vector<uint32_t> nodes;
  for (const uint32_t near : clusters) {
    if (policy.mcdram_first && map.flat_lines > 0) nodes.push_back(map.clusters + near);
    if (policy.uses_ddr) nodes.push_back(near);
  }
  if (policy.uses_mcdram && !policy.mcdram_first && map.flat_lines > 0) {
    for (const uint32_t near : clusters) nodes.push_back(map.clusters + near);
  }
  return nodes;
}

bool placeHasEffect(const Params& params) {
  const std::string& place = params.text("place");
  if (place == "preferred" && MemoryMap(params).flat_lines == 0) return false;
  if (place == "interleave" && MemoryMap(params).nodes() == 1) return false;
  if (!params.has("place_arrays")) return true;
  const auto named = policiesByArray(params);
  if (isTrace(params)) return named.count("trace") == 0;
  const std::vector<Array> arrays = Kernel::of(params)->shape().arrays;
  return std::any_of(arrays.begin(), arrays.end(),
                     [&](const Array& array) { return named.count(array.name) == 0; });
}

}  // namespace

std::vector<Param> Placement::params() {
  return {
      Param::choice("place", policyNames(), "first-touch",
                    "This policy places the pages. first-touch takes DDR near the thread, and then "
                    "any memory. ddr and mcdram take only that tier, nearest first. preferred "
                    "takes MCDRAM near the thread, and then DDR. interleave takes all NUMA nodes "
                    "in turn, or those of the tier that it names.")
          .needs("an array that place_arrays leaves out; and flat MCDRAM for preferred, or two "
                 "NUMA nodes for interleave",
                 placeHasEffect),
      Param::text("place_arrays", "",
                  "These arrays are placed by policies of their own, written as NAME=POLICY,..."),
      Param::integer("bind_node", "",
                     "Pages lie only in this cluster's memory, in the tier that place names. As in "
                     "Linux, the numbers after the last cluster stand for the clusters' MCDRAM.")
          .atMost("1e6"),
  };
}

void Placement::checkNames(const Params& params, const std::vector<std::string>& arrays) {
  for (const auto& [name, policy] : policiesByArray(params)) {
    if (std::find(arrays.begin(), arrays.end(), name) == arrays.end()) {
      throw InputError("place_arrays names '", name, "', but the kernel's arrays are ",
                       join(arrays, ", "));
    }
  }
}

Placement::Placement(const Params& params, const MemoryMap& map, const std::string& array) {
  const auto by_array = policiesByArray(params);
  const bool is_named = by_array.count(array) > 0;
  const std::string name = is_named ? by_array.at(array) : params.text("place");
  const Policy& policy = policies().at(name);
  description_ =
      is_named ? "place_arrays has '" + array + "=" + name + "'" : "place is '" + name + "'";
  if (!policy.uses_ddr && map.flat_lines == 0) {
    throw InputError(
        description_, ", but with memory '", params.text("memory"), "' and mcdram_capacity '",
        params.text("mcdram_capacity"), "' no MCDRAM can be allocated; use ddr, or ",
        params.number("mcdram_capacity") == 0 ? "give mcdram_capacity" : "flat or hybrid memory");
  }
  if (params.has("bind_node")) {
    bind(params, map, name);
    return;
  }
  interleaves_ = policy.interleaves;
  if (!interleaves_) {
    for (uint32_t cluster = 0; cluster < map.clusters; ++cluster) {
      orders_.push_back(nodesFrom(cluster, policy, map));
    }
    return;
  }
  std::vector<uint32_t> nodes = nodesFrom(0, policy, map);
  while (orders_.size() < nodes.size()) {
    orders_.push_back(nodes);
    std::rotate(nodes.begin(), nodes.begin() + 1, nodes.end());
  }
}

void Placement::bind(const Params& params, const MemoryMap& map, const std::string& policy) {
  const Policy& rules = policies().at(policy);
  const auto node = static_cast<uint32_t>(params.integer("bind_node"));
  const uint32_t nodes = rules.uses_mcdram ? map.nodes() : map.clusters;
  if (rules.interleaves) {
    throw InputError(description_, ", which bind_node ", node, " contradicts; use one of them");
  }
  if (node >= nodes) {
    throw InputError("bind_node is ", node, ", but ", description_, " and in ",
                     params.text("cluster"), " mode its last node is ", nodes - 1);
  }
  description_ += concat(" on bind_node ", node);
  std::vector<uint32_t> order = nodesFrom(node % map.clusters, rules, map);
  if (policy != "preferred") order = {map.isMcdram(node) ? node : order.front()};
  orders_.assign(map.clusters, order);
}

}  // namespace orrery::knl_memory
