// SPDX-License-Identifier: BSD-3-Clause
#include "fat_tree/wiring.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace orrery::fat_tree {
namespace {

using Numbers = std::vector<uint32_t>;

/// The links from a switch to the level above.
struct Uplinks {
  uint32_t parents = 0;
  uint32_t parallel = 1;
  double count() const { return 1.0 * parents * parallel; }
};

bool hasZero(const Numbers& numbers) { return std::count(numbers.begin(), numbers.end(), 0) > 0; }

/// Reads PARENTS or PARENTSxLINKS. It has no parents if the word is neither.
Uplinks readUplinks(std::string_view word) {
  const Numbers numbers = network::parseNumbers(word, "x");
  if (numbers.empty() || numbers.size() > 2 || hasZero(numbers)) return {};
  return {numbers[0], numbers.size() == 2 ? numbers[1] : 1};
}

/// Consecutive ports lead to different parents, which D-mod-k relies on.
void linkUp(Wiring& wiring, RouterId child, RouterId first_parent, const Uplinks& up) {
  for (uint32_t link = 0; link < up.parents * up.parallel; ++link)
    wiring.links.push_back({child, first_parent + (link % up.parents)});
}

/// Adds a group in which every leaf has links to every spine. Returns its first spine.
RouterId addPod(Wiring& wiring, uint32_t group, uint32_t nodes, uint32_t leaves,
                const Uplinks& up) {
  const auto first = static_cast<RouterId>(wiring.routers.size());
  wiring.routers.insert(wiring.routers.end(), leaves, {group, nodes});
  wiring.routers.insert(wiring.routers.end(), up.parents, {group, 0});
  for (uint32_t leaf = 0; leaf < leaves; ++leaf) linkUp(wiring, first + leaf, first + leaves, up);
  return first + leaves;
}

uint32_t railsOf(const Params& params, uint32_t leaves) {
  const auto rails = static_cast<uint32_t>(params.integer("rails"));
  if (leaves % rails != 0) {
    throw InputError("rails is ", rails, ", but must divide the ", leaves, " leaves that shape '",
                     params.text("shape"), "' has under one level of spines");
  }
  return rails;
}

Wiring treeOfShape(const Params& params) {
  const std::string text = lowercase(params.text("shape"));
  const auto halves = split(text, ":");
  const Numbers down = halves.size() == 2 ? network::parseNumbers(halves[0], ", ") : Numbers();
  std::vector<Uplinks> up;
  for (const std::string_view word : split(halves.size() == 2 ? halves[1] : "", ", "))
    up.push_back(readUplinks(word));
  if (up.empty() || up.size() > 2 || down.size() != up.size() + 1 || hasZero(down) ||
      up.front().parents == 0 || up.back().parents == 0) {
    throw InputError("shape is '", params.text("shape"),
                     "', but a fat tree's must be NODES,LEAVES:SPINES (such as 16,32:16) or "
                     "NODES,LEAVES,PODS:SPINES,CORES (such as 8,8,16:8,8)");
  }
  const bool has_pods = up.size() == 2;
  const uint32_t pods = has_pods ? down[2] : 1;
  const double spine_ports = (1.0 * down[1] * up[0].parallel) + (has_pods ? up[1].count() : 0);
  network::requireSize(params, 1.0 * pods * down[1], down[0] + up[0].count());
  network::requireSize(params, 1.0 * pods * up[0].parents, spine_ports);

  Wiring wiring;
  wiring.rails = railsOf(params, down[1]);
  std::vector<RouterId> spines;
  spines.reserve(pods);
  for (uint32_t pod = 0; pod < pods; ++pod)
    spines.push_back(addPod(wiring, pod, down[0], down[1], up[0]));
  if (!has_pods) {
    for (RouterId router = 0; router < wiring.routers.size(); ++router)
      wiring.routers[router].group = std::min(router, down[1]) / wiring.rails;
    return wiring;
  }
  const auto first_core = static_cast<RouterId>(wiring.routers.size());
  wiring.routers.insert(wiring.routers.end(), size_t{up[0].parents} * up[1].parents, {pods, 0});
  for (const RouterId first : spines) {
    for (uint32_t spine = 0; spine < up[0].parents; ++spine)
      linkUp(wiring, first + spine, first_core + (spine * up[1].parents), up[1]);
  }
  return wiring;
}

/// A group's global links go to its spines in turn. With as many links between two groups as there
/// are spines, each spine thus reaches every other group.
Wiring dragonflyPlusOfShape(const Params& params) {
  const std::string text = lowercase(params.text("shape"));
  const auto halves = split(text, ":");
  const Numbers down = halves.size() == 2 ? network::parseNumbers(halves[0], ", ") : Numbers();
  const auto words = split(halves.size() == 2 ? halves[1] : "", ", ");
  const Uplinks up = words.size() == 2 ? readUplinks(words[0]) : Uplinks();
  const Uplinks across = words.size() == 2 ? readUplinks(words[1]) : Uplinks();
  if (down.size() != 3 || hasZero(down) || up.parents == 0 || across.parents == 0 ||
      across.parallel != 1) {
    throw InputError("shape is '", params.text("shape"),
                     "', but a Dragonfly+'s must be NODES,LEAVES,GROUPS:SPINES,LINKS, with LINKS "
                     "between each pair of groups (such as 8,8,9:8,8)");
  }
  const uint32_t groups = down[2];
  const uint32_t links = across.parents;
  network::requireSize(params, 1.0 * groups * down[1], down[0] + up.count());
  network::requireSize(params, 1.0 * groups * up.parents,
                       (1.0 * down[1] * up.parallel) + (1.0 * links * (groups - 1) / up.parents));
  Wiring wiring;
  wiring.rails = railsOf(params, down[1]);
  std::vector<RouterId> spines;
  spines.reserve(groups);
  for (uint32_t group = 0; group < groups; ++group)
    spines.push_back(addPod(wiring, group, down[0], down[1], up));
  const auto spine = [&](uint32_t group, uint32_t far, uint32_t link) {
    const uint64_t ahead = (far + groups - group - 1) % groups;
    return spines[group] + static_cast<RouterId>(((ahead * links) + link) % up.parents);
  };
  for (uint32_t group = 0; group < groups; ++group) {
    for (uint32_t far = group + 1; far < groups; ++far) {
      for (uint32_t link = 0; link < links; ++link)
        wiring.links.push_back({spine(group, far, link), spine(far, group, link)});
    }
  }
  return wiring;
}

std::vector<Param> paramsWith(Param shape) {
  return std::vector{network::ofShape(std::move(shape)),
                     network::ofShape(
                         Param::integer("rails", "1",
                                        "The network is rail-optimised for nodes with this many "
                                        "NICs: each of a node's NICs hangs on another leaf.")
                             .atLeast("1")
                             .atMost("64"))} +
         network::listedWiringParams();
}

Wiring wiringOf(const Params& params, Wiring (*of_shape)(const Params&)) {
  const bool is_listed = params.has("routers") || params.has("links");
  Wiring wiring = is_listed ? network::listedWiring(params) : of_shape(params);
  wiring.kinds = {"host", "local", "global"};
  for (Wiring::Link& link : wiring.links)
    link.kind = wiring.routers[link.a].nodes + wiring.routers[link.b].nodes > 0 ? Local : Global;
  return wiring;
}

}  // namespace

std::vector<Param> fatTreeParams() {
  return paramsWith(Param::text(
      "shape", "8,8,16:8,8",
      "A fat tree's shape is NODES,LEAVES:SPINES, with the nodes of one leaf. With three levels it "
      "is NODES,LEAVES,PODS:SPINES,CORES, with the leaves and spines of one pod, and the cores "
      "above one spine. SPINES or CORES such as 4x2 has 4 switches with 2 links to each."));
}

Wiring fatTreeWiring(const Params& params) { return wiringOf(params, treeOfShape); }

std::vector<Param> dragonflyPlusParams() {
  return paramsWith(
      Param::text("shape", "8,8,9:8,8",
                  "A Dragonfly+'s shape is NODES,LEAVES,GROUPS:SPINES,LINKS, with LINKS "
                  "between each pair of groups."));
}

Wiring dragonflyPlusWiring(const Params& params) { return wiringOf(params, dragonflyPlusOfShape); }

}  // namespace orrery::fat_tree
