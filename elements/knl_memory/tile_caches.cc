// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/tile_caches.h"

namespace orrery::knl_memory {
namespace {

constexpr uint64_t kTlbWays = 8;

uint64_t linesOf(const Params& params, const char* name) {
  return static_cast<uint64_t>(params.number(name)) / kLineBytes;
}

}  // namespace

std::vector<Param> TileCaches::params() {
  return {
      // The caches are those that lstopo shows on a 7210.
      Param::quantity("l1_size", "B", "32KiB", "A core's L1 data cache has this size.")
          .atLeast("64B")
          .atMost("1MiB"),
      Param::integer("l1_ways", "8", "Each set of a core's L1 has this many ways.")
          .atLeast("1")
          .atMost("64"),
      Param::quantity("l2_size", "B", "1MiB", "A tile's L2 cache has this size.")
          .atLeast("64B")
          .atMost("64MiB"),
      Param::integer("l2_ways", "16", "Each set of a tile's L2 has this many ways.")
          .atLeast("1")
          .atMost("64"),
      // Assumed: KNL's second-level TLB for small pages.
      Param::integer("tlb_entries", "256",
                     "A core can translate this many pages without reading the page table.")
          .atLeast("1")
          .atMost("65536"),
  };
}

TileCaches::TileCaches(const Params& params, const Chip& chip, const Kernel& kernel,
                       const PageTable& pages)
    : pages_(pages),
      l2_lines_(linesOf(params, "l2_size")),
      never_hit_(kernel.shape().reads_once && params.integer("prefetch_distance") > 0 &&
                 kernel.shape().steps / chip.threads() >
                     2 * (l2_lines_ + linesOf(params, "l1_size"))),
      tlbs_(chip.cores),
      l1s_(chip.cores),
      l2s_(chip.tiles()) {
  if (never_hit_) return;
  for (const Chip::ThreadBinding& binding : chip.bindings) {
    if (l2s_[binding.tile].lines() == 0)
      l2s_[binding.tile] = {l2_lines_, static_cast<uint64_t>(params.integer("l2_ways"))};
    tlbs_[binding.core] = LruCache(params.integer("tlb_entries"), kTlbWays);
    l1s_[binding.core] = LruCache(linesOf(params, "l1_size"), params.integer("l1_ways"));
  }
}

[[gnu::flatten]] TileCaches::Outcome TileCaches::look(const Chip::ThreadBinding& binding,
                                                      Access access) {
  Outcome outcome;
  LruCache& l2 = l2s_[binding.tile];
  if (access.prefetchable) {
    // A stream's rare walks are hidden by the prefetcher.
    l2.prefetch(access.line + 2);
  } else {
    pages_.prefetch(access.line);
    if (!tlbs_[binding.core].access(pages_.pageOf(access.line), false).hit) {
      const uint64_t entry = pages_.entryOf(access.line);
      const auto [hit, victim] = l2.access(entry, false);
      if (!hit) outcome.walk = entry;
      outcome.walk_victim = victim;
    }
  }
  // Stores pass through the L1, so only the L2 holds dirty lines.
  const bool store = access.kind == Access::Kind::Store;
  const bool in_l1 = l1s_[binding.core].access(access.line, false).hit;
  const auto [hit, victim] =
      in_l1 && !store ? LruCache::Outcome{true, kNoLine} : l2.access(access.line, store);
  if (hit) outcome.level = in_l1 ? Level::L1 : Level::L2;
  outcome.victim = victim;
  return outcome;
}

}  // namespace orrery::knl_memory
