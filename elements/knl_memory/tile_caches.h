// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "knl_memory/lru_cache.h"
#include "knl_memory/page_table.h"

namespace orrery::knl_memory {

/// The L1 caches and TLBs of the cores, and the L2 caches of the tiles: what an access finds, apart
/// from when. They are indexed by virtual line, and not kept coherent between tiles.
class TileCaches {
 public:
  enum class Level : uint8_t { L1, L2, Memory };

  struct Outcome {
    Level level = Level::Memory;
    /// The line of the page table that must be read from memory first.
    uint64_t walk = kNoLine;
    /// Dirty lines that left the L2, for the data and for the walk.
    uint64_t victim = kNoLine;
    uint64_t walk_victim = kNoLine;
  };

  static std::vector<Param> params();
  TileCaches(const Params& params, const Chip& chip, const Kernel& kernel, const PageTable& pages);

  /// Whether `access` goes to memory and leaves the caches as they are.
  bool isBypassedBy(const Access& access) const {
    return never_hit_ || access.kind == Access::Kind::StreamingStore;
  }
  /// Takes any other access through the caches.
  Outcome look(const Chip::ThreadBinding& binding, Access access);

  /// Tells the host's processor that an access to `line`, outside any stream, will come.
  void prefetch(const Chip::ThreadBinding& binding, uint64_t line) const {
    if (never_hit_) return;
    const uint64_t entry = pages_.entryOf(line);
    pages_.prefetch(line);
    pages_.prefetch(entry);
    tlbs_[binding.core].prefetch(pages_.pageOf(line));
    l1s_[binding.core].prefetch(line);
    l2s_[binding.tile].prefetch(line);
    l2s_[binding.tile].prefetch(entry);
  }

  /// Returns whether the kernel's sweeps are too long to find a line again, so that no tag need be
  /// read.
  bool neverHit() const { return never_hit_; }
  uint64_t l2Lines() const { return l2_lines_; }
  void serialize(Archive& archive) { archive(tlbs_, l1s_, l2s_); }

 private:
  const PageTable& pages_;
  uint64_t l2_lines_;
  bool never_hit_;
  std::vector<LruCache> tlbs_;
  std::vector<LruCache> l1s_;
  std::vector<LruCache> l2s_;
};

}  // namespace orrery::knl_memory
