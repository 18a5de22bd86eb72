// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/params.h"

namespace orrery::knl_memory {

/// What the memory mode and the cluster mode make of the two tiers.
///
/// NUMA nodes are numbered as Linux does: each cluster's DDR, then each cluster's flat MCDRAM.
/// Physical addresses run through the nodes in that order.
struct MemoryMap {
  static std::vector<Param> params();
  explicit MemoryMap(const Params& params);

  uint32_t nodes() const { return flat_lines > 0 ? 2 * clusters : clusters; }
  bool isMcdram(uint32_t node) const { return node >= clusters; }
  uint64_t lines(uint32_t node) const { return isMcdram(node) ? flat_lines : ddr_lines; }
  uint64_t firstLine(uint32_t node) const {
    return isMcdram(node) ? (clusters * ddr_lines) + ((node - clusters) * flat_lines)
                          : node * ddr_lines;
  }

  /// Software sees this many parts of the chip, each with its own NUMA nodes.
  uint32_t clusters = 1;
  /// A line's directory lies in the same one of this many parts of the chip as its controller.
  uint32_t directory_regions = 1;
  // These three are sizes for one cluster, and each is a whole number of frames.
  uint64_t ddr_lines = 0;
  uint64_t flat_lines = 0;
  uint64_t cache_lines = 0;
};

/// Whether the memory mode makes some of MCDRAM a cache.
inline bool hasCache(const Params& params) { return params.text("memory") != "flat"; }

/// Returns a size for a message, such as "6.7 GiB".
std::string sizeText(uint64_t lines);

}  // namespace orrery::knl_memory
