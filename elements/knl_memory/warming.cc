// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/warming.h"

namespace orrery::knl_memory {
namespace {

/// The frames of an array that some steps go over, if a pass sweeps the array evenly.
Range framesOf(const Array& array, Range steps, uint64_t all_steps) {
  const double pace = static_cast<double>(array.lines.count) / static_cast<double>(all_steps);
  const auto line = [&](uint64_t step) {
    return std::min(static_cast<uint64_t>(static_cast<double>(step) * pace), array.lines.count);
  };
  const uint64_t first = line(steps.first) / kFrameLines;
  const uint64_t end = (line(steps.first + steps.count) + kFrameLines - 1) / kFrameLines;
  return {(array.lines.first / kFrameLines) + first, end - first};
}

struct Frame {
  uint64_t first_line;
  bool written;
};

/// Translates all the frames before it fills any, so that the host's own misses overlap.
void warmFrames(std::vector<Frame>& frames, const PageTable& pages, MemorySide& memory) {
  for (Frame& frame : frames) {
    frame.first_line = pages.physical(frame.first_line);
    memory.prefetchFrame(frame.first_line);
  }
  for (const Frame& frame : frames) memory.warmFrame(frame.first_line, frame.written);
}

/// Returns how many lines came into the L2.
uint64_t warmStep(const std::vector<Access>& accesses, const Chip::ThreadBinding& binding,
                  const PageTable& pages, TileCaches& caches, MemorySide& memory) {
  uint64_t filled = 0;
  for (const Access& access : accesses) {
    const TileCaches::Outcome outcome =
        caches.isBypassedBy(access) ? TileCaches::Outcome() : caches.look(binding, access);
    const bool streams = access.kind == Access::Kind::StreamingStore;
    if (outcome.level == TileCaches::Level::Memory) {
      memory.warmLine(pages.physical(access.line), streams);
      ++filled;
    }
    for (const uint64_t victim : {outcome.victim, outcome.walk_victim}) {
      if (victim != kNoLine) memory.warmLine(pages.physical(victim), true);
    }
  }
  return filled;
}

}  // namespace

void warmMemory(std::vector<Cursor> cursors, const Kernel& kernel, const PageTable& pages,
                MemorySide& memory) {
  if (memory.map().cache_lines == 0) return;
  // A frame counts where the pass first reaches it, so the frames that are timed are the oldest.
  std::vector<bool> reached(kernel.endLine() / kFrameLines);
  std::vector<Frame> frames;
  const auto reach = [&](Range steps) {
    for (const Array& array : kernel.shape().arrays) {
      const Range range = framesOf(array, steps, kernel.shape().steps);
      for (uint64_t frame = range.first; frame < range.first + range.count; ++frame) {
        if (reached[frame]) continue;
        reached[frame] = true;
        pages.prefetch(frame * kFrameLines);
        frames.emplace_back() = {frame * kFrameLines, array.written};
      }
    }
  };
  // The threads take turns, since in each set only the last frame stays.
  constexpr uint64_t kTurns = 256;
  for (uint64_t turn = 0; turn < kTurns; ++turn) {
    for (Cursor& cursor : cursors) {
      for (uint64_t left = cursor.share().part(turn, kTurns).count; left > 0;) {
        const Range steps = cursor.take(left);
        reach(steps);
        left -= steps.count;
      }
      warmFrames(frames, pages, memory);
      frames.clear();
    }
  }
}

void warmTiles(std::vector<Cursor>& cursors, const Kernel& kernel, const Chip& chip,
               const PageTable& pages, TileCaches& caches, MemorySide& memory) {
  if (kernel.shape().recorded_threads > 0 || caches.neverHit()) return;
  // The L2 is filled twice over, since its sets fill unevenly. A table that fits in it never brings
  // that many lines, so the steps are limited too.
  const uint64_t enough = 2 * caches.l2Lines();
  std::vector<Access> accesses;
  for (size_t first = 0, end = 0; first < cursors.size(); first = end) {
    uint64_t longest = 0;
    for (; end < cursors.size() && chip.bindings[end].tile == chip.bindings[first].tile; ++end) {
      longest = std::max(longest, cursors[end].share().count);
    }
    uint64_t filled = 0;
    for (uint64_t step = 0; step < std::min(longest, 4 * enough) && filled < enough; ++step) {
      for (size_t thread = first; thread < end; ++thread) {
        if (cursors[thread].share().count == 0) continue;
        cursors[thread].advance(kernel, accesses);
        filled += warmStep(accesses, chip.bindings[thread], pages, caches, memory);
      }
    }
  }
}

}  // namespace orrery::knl_memory
