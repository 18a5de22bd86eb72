// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <vector>

#include "core/params.h"
#include "knl_memory/memory_map.h"

namespace orrery::knl_memory {

/// The cores, their tiles and quadrants, and where each thread runs.
struct Chip {
  static constexpr uint32_t kQuadrants = 4;

  struct ThreadBinding {
    uint32_t core;
    uint32_t tile;
    uint32_t cluster;
  };

  static std::vector<Param> params();
  /// Seats as many threads as the parameters say, or else `usual_threads`; or, if that is 0, one on
  /// each core.
  Chip(const Params& params, const MemoryMap& map, uint32_t usual_threads);

  uint32_t threads() const { return static_cast<uint32_t>(bindings.size()); }
  uint32_t tiles() const { return static_cast<uint32_t>(tile_quadrants.size()); }

  uint32_t cores;
  /// Each tile has its quadrant here, in rising order. Quadrants 0 and 1 are the left hemisphere.
  std::vector<uint32_t> tile_quadrants;
  /// Each thread has its place here. A core's threads have consecutive numbers, and so work on
  /// neighbouring data.
  std::vector<ThreadBinding> bindings;
};

}  // namespace orrery::knl_memory
