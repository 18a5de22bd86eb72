// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/chip.h"

#include <algorithm>
#include <tuple>

#include "core/error.h"
#include "knl_memory/kernels/kernel.h"

namespace orrery::knl_memory {

std::vector<Param> Chip::params() {
  return {
      // Allen et al., Section 3.
      Param::integer("cores", "68", "The node has this many cores.").atLeast("1").atMost("1024"),
      Param::integer("cores_per_tile", "2",
                     "This many cores share an L2 cache and a stop on the mesh.")
          .atLeast("1")
          .atMost("8"),
      Param::integer("threads_per_core", "4", "A core can run this many threads.")
          .atLeast("1")
          .atMost("8"),
      Param::integer("threads", "",
                     "The kernel has this many threads. By default it has one for each core, or as "
                     "many as its trace has.")
          .atLeast("1")
          .atMost("8192"),
      Param::choice(
          "affinity", {"compact", "scatter"}, "compact",
          "With compact, threads fill the cores in order, cluster 0 first. With scatter, they "
          "spread over the quadrants and tiles. No core gets a second thread before all have one.")
          .needs("a trace, or a number of threads that is no multiple of the cores",
                 [](const Params& params) {
                   if (params.has("cpu_node") && params.has("threads")) return true;
                   return params.has("threads")
                              ? params.integer("threads") % params.integer("cores") != 0
                              : isTrace(params);
                 }),
      Param::integer("cpu_node", "", "Threads run only in this cluster, as under numactl -N.")
          .atMost("1e6"),
  };
}

Chip::Chip(const Params& params, const MemoryMap& map, uint32_t usual_threads)
    : cores(params.integer("cores")) {
  const auto per_tile = static_cast<uint32_t>(params.integer("cores_per_tile"));
  const uint32_t tile_count = (cores + per_tile - 1) / per_tile;
  if (tile_count < map.directory_regions || (tile_count == 2 && map.directory_regions == 2)) {
    throw InputError("cluster is '", params.text("cluster"), "', which needs more tiles than ",
                     tile_count, "; use all2all, or more cores");
  }
  if (cores < map.clusters) {
    throw InputError("clusters is ", map.clusters, ", but there are only ", cores, " cores");
  }
  for (uint32_t tile = 0; tile < tile_count; ++tile) tile_quadrants.push_back(tile % kQuadrants);
  std::sort(tile_quadrants.begin(), tile_quadrants.end());

  const bool confined = params.has("cpu_node");
  if (confined && params.integer("cpu_node") >= map.clusters) {
    throw InputError("cpu_node is ", params.text("cpu_node"), ", but in ", params.text("cluster"),
                     " mode the last cluster is ", map.clusters - 1);
  }
  std::vector<ThreadBinding> usable;
  for (uint32_t core = 0; core < cores; ++core) {
    const uint32_t cluster = map.clusters == map.directory_regions
                                 ? tile_quadrants[core / per_tile] * map.clusters / kQuadrants
                                 : core * map.clusters / cores;
    if (!confined || cluster == params.integer("cpu_node")) {
      usable.push_back({core, core / per_tile, cluster});
    }
  }
  if (params.text("affinity") == "scatter") {
    const auto turn = [&](const ThreadBinding& binding) {
      const auto first = std::lower_bound(tile_quadrants.begin(), tile_quadrants.end(),
                                          tile_quadrants[binding.tile]);
      if (map.clusters > map.directory_regions) {
        const uint32_t own =
            binding.core - (((binding.cluster * cores) + map.clusters - 1) / map.clusters);
        return std::tuple(own % per_tile, own / per_tile, binding.cluster);
      }
      const auto before = static_cast<uint32_t>(first - tile_quadrants.begin());
      return std::tuple(binding.core % per_tile, binding.tile - before, binding.tile);
    };
    std::sort(usable.begin(), usable.end(),
              [&](const ThreadBinding& a, const ThreadBinding& b) { return turn(a) < turn(b); });
  }

  size_t count = usual_threads > 0 ? usual_threads : usable.size();
  if (params.has("threads")) count = params.integer("threads");
  const size_t most = usable.size() * params.integer("threads_per_core");
  if (count > most) {
    throw InputError("threads is ", count, ", but ", usable.size(), " cores run at most ", most);
  }
  for (size_t thread = 0; thread < count; ++thread)
    bindings.push_back(usable[thread % usable.size()]);
  std::sort(bindings.begin(), bindings.end(),
            [](const ThreadBinding& a, const ThreadBinding& b) { return a.core < b.core; });
}

}  // namespace orrery::knl_memory
