// SPDX-License-Identifier: BSD-3-Clause
#include "program/libraries/choice.h"

#include "core/registry.h"

namespace orrery::program {
namespace {

/// This algorithm is a reduce and then a broadcast or a scatter, each as the library chooses.
constexpr std::string_view kNonoverlapping = "nonoverlapping";

bool hasNodeAwareForm(const std::string& collective) {
  return collective == "allreduce" || collective == "barrier" || collective == "bcast" ||
         collective == "reduce";
}

}  // namespace

NodeGroups::NodeGroups(const std::vector<uint32_t>& nodes) {
  std::map<uint32_t, uint32_t> numbers;
  for (uint32_t rank = 0; rank < nodes.size(); ++rank) {
    const auto [entry, is_new] = numbers.emplace(nodes[rank], groups.size());
    if (is_new) {
      groups.emplace_back();
      leaders.push_back(rank);
    }
    places.emplace_back(entry->second, groups[entry->second].size());
    groups[entry->second].push_back(rank);
  }
}

std::vector<Param> AlgorithmChoice::params() {
  std::vector<Param> declared{
      Param::choice("mpi_library", Registry<Library>::names(), "mpich",
                    "The rules of this library choose each collective's algorithm, by its size "
                    "and its number of ranks."),
      Param::choice("node_aware", {"auto", "on", "off"}, "auto",
                    "A barrier, bcast, reduce or allreduce runs in two levels: within the nodes, "
                    "and between one rank of each. With auto the library decides, unless an "
                    "algorithm is named."),
      Param::quantity(
          "segment_size", "B", "0B",
          "A tree or a chain passes a bcast or a reduce on in segments of this size, as a "
          "pipeline. With 0B it passes the whole buffer at once, as the libraries do by default. "
          "Other algorithms, and a binomial allreduce, have no segments."),
      Param::quantity(
          "long_block", "B", "",
          "MPICH takes its algorithms for long messages when each rank's block, or its share of "
          "the buffer, has at least this size, and otherwise those for short messages. By default "
          "it uses its own thresholds, and has further algorithms for middling sizes.")
          .needs("mpi_library mpich or cray-mpich",
                 [](const Params& params) { return params.text("mpi_library") != "open-mpi"; })};
  for (const auto& [collective, algorithms] : collectives()) {
    if (algorithms.size() == 1) continue;
    std::vector<std::string> choices{"auto"};
    for (const auto& [name, algorithm] : algorithms) choices.push_back(name);
    if (collective == "allreduce" || collective == "reduce_scatter")
      choices.emplace_back(kNonoverlapping);
    declared.push_back(Param::choice(collective + "_algorithm", choices, "auto",
                                     concat("MPI runs each ", collective,
                                            " by this algorithm. With auto the library chooses.")));
  }
  return declared;
}

AlgorithmChoice::AlgorithmChoice(const Params& params)
    : library_(Registry<Library>::get(params.text("mpi_library"), "MPI library")),
      node_aware_(params.text("node_aware")),
      segment_(static_cast<uint64_t>(std::min(params.number("segment_size"), 0x1p62))) {
  if (params.has("long_block")) long_block_ = params.number("long_block");
  for (const auto& [collective, algorithms] : collectives()) {
    const std::string& name =
        algorithms.size() == 1 ? algorithms.begin()->first : params.text(collective + "_algorithm");
    if (name != "auto") chosen_[collective] = name;
  }
}

bool AlgorithmChoice::isNodeAware(const std::string& collective, const Part& part) const {
  if (!hasNodeAwareForm(collective) || node_aware_ == "off") return false;
  return node_aware_ == "on" ||
         (chosen_.count(collective) == 0 && library_.is_node_aware(collective, part));
}

/// An algorithm that the user named is for the calls of that collective, not for stages of others.
void AlgorithmChoice::add(const std::string& collective, Stage among, std::vector<Stage>& stages,
                          bool is_own_call) const {
  among.part.segment = segment_;
  among.part.sends_at_once = library_.sends_at_once;
  const auto chosen = is_own_call ? chosen_.find(collective) : chosen_.end();
  const std::string name(chosen != chosen_.end()
                             ? std::string_view(chosen->second)
                             : library_.choose(collective, among.part, long_block_));
  if (name != kNonoverlapping) {
    among.algorithm = collectives().at(collective).at(name);
    return stages.push_back(among);
  }
  Stage whole = among;
  if (collective == "reduce_scatter") whole.part.bytes = among.part.total();
  add("reduce", whole, stages, false);
  add(collective == "reduce_scatter" ? "scatter" : "bcast", among, stages, false);
}

std::vector<Stage> AlgorithmChoice::plan(const std::string& collective, const Part& part,
                                         const NodeGroups& nodes) const {
  std::vector<Stage> stages;
  const bool uses_cells = library_.cell_bytes && part.bytes <= *library_.cell_bytes &&
                          collective != "reduce" && chosen_.count(collective) == 0;
  const bool has_levels =
      (nodes.groups.size() > 1 || uses_cells) && nodes.groups.size() < part.size;
  if (!has_levels || !isNodeAware(collective, part)) {
    add(collective, {nullptr, part, nullptr, part.root}, stages, true);
    return stages;
  }
  const auto among = [&](const std::vector<uint32_t>& members, uint32_t place, uint32_t root) {
    const auto size = static_cast<uint32_t>(members.size());
    return Stage{nullptr,
                 {size, (place + size - root) % size, part.bytes, nullptr, root},
                 &members,
                 members[root]};
  };
  const auto [group, place] = nodes.places[(part.rank + part.root) % part.size];
  const auto [root_group, root_place] = nodes.places[part.root];
  Stage within = among(nodes.groups[group], place, group == root_group ? root_place : 0);
  within.uses_cells = uses_cells;
  Stage between = among(nodes.leaders, group, root_group);
  between.root_rank = part.root;
  between.is_in_place = collective != "bcast" && within.part.size > 1;
  if (collective != "bcast" && within.part.size > 1) add("reduce", within, stages, false);
  if (within.part.rank == 0 && between.part.size > 1) add(collective, between, stages, true);
  if (collective != "reduce" && within.part.size > 1) add("bcast", within, stages, false);
  return stages;
}

}  // namespace orrery::program
