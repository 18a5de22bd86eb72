// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/memory_map.h"

#include "knl_memory/queues.h"

namespace orrery::knl_memory {

std::vector<Param> MemoryMap::params() {
  return {
      Param::choice(
          "memory", {"flat", "cache", "hybrid"}, "flat",
          "MCDRAM is memory of its own (flat), a cache of DDR (cache), or some of each (hybrid)."),
      Param::number("cache_share", "0.5",
                    "In hybrid mode, this share of MCDRAM is a cache. A KNL offers 0.25 and 0.5.")
          .atLeast("0.01")
          .atMost("0.99")
          .needs("hybrid memory",
                 [](const Params& params) { return params.text("memory") == "hybrid"; }),
      Param::choice(
          "cluster", {"all2all", "hemisphere", "quadrant", "snc2", "snc4", "snc"}, "quadrant",
          "The cluster mode decides where a line's directory lies. The snc modes also make a NUMA "
          "node of each part of the chip; snc has any number of parts, and directories anywhere."),
      Param::integer("clusters", "8",
                     "In the cluster mode snc, the chip has this many equal parts, each with its "
                     "own NUMA nodes.")
          .atLeast("1")
          .atMost("1024")
          .needs("the cluster mode snc",
                 [](const Params& params) { return params.text("cluster") == "snc"; }),
  };
}

MemoryMap::MemoryMap(const Params& params) {
  const std::string& cluster = params.text("cluster");
  if (cluster == "hemisphere" || cluster == "snc2") directory_regions = 2;
  if (cluster == "quadrant" || cluster == "snc4") directory_regions = 4;
  if (cluster == "snc2" || cluster == "snc4") clusters = directory_regions;
  if (cluster == "snc") clusters = params.integer("clusters");

  const auto each = [&](double bytes) {
    return static_cast<uint64_t>(bytes) / clusters / kLineBytes / kFrameLines * kFrameLines;
  };
  const std::string& memory = params.text("memory");
  double cached = memory == "cache" ? 1 : 0;
  if (memory == "hybrid") cached = params.number("cache_share");
  ddr_lines = each(params.number("ddr_capacity"));
  cache_lines = each(params.number("mcdram_capacity") * cached);
  flat_lines = each(params.number("mcdram_capacity") * (1 - cached));
  if (ddr_lines == 0) {
    throw InputError("ddr_capacity is '", params.text("ddr_capacity"),
                     "', but each cluster needs at least 4KiB");
  }
  if (cached > 0 && cache_lines == 0) {
    throw InputError("memory is '", memory, "', but mcdram_capacity is '",
                     params.text("mcdram_capacity"), "'; give it more, or use flat");
  }
}

std::string sizeText(uint64_t lines) {
  auto size = static_cast<double>(lines * kLineBytes) / 1024;
  for (const char* unit : {" KiB", " MiB"}) {
    if (size < 1024) return concat(size, unit);
    size /= 1024;
  }
  return concat(size, " GiB");
}

}  // namespace orrery::knl_memory
