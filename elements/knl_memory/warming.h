// SPDX-License-Identifier: BSD-3-Clause
// Brings the caches, in no time, to the state in which an earlier pass leaves them.
#pragma once

#include <vector>

#include "knl_memory/cursor.h"
#include "knl_memory/memory_side.h"
#include "knl_memory/tile_caches.h"

namespace orrery::knl_memory {

/// Leaves the MCDRAM cache as a whole pass would that ended at the cursors. It goes by frames.
void warmMemory(std::vector<Cursor> cursors, const Kernel& kernel, const PageTable& pages,
                MemorySide& memory);

/// Runs the threads on, in no time, until their tiles' caches are full or they have made a pass.
void warmTiles(std::vector<Cursor>& cursors, const Kernel& kernel, const Chip& chip,
               const PageTable& pages, TileCaches& caches, MemorySide& memory);

}  // namespace orrery::knl_memory
