// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "knl_memory/agenda.h"
#include "knl_memory/direct_cache.h"
#include "knl_memory/memory_map.h"
#include "knl_memory/tier.h"

namespace orrery::knl_memory {

/// All that lies behind the mesh: both tiers' controllers, and MCDRAM as a cache. It takes physical
/// lines, and knows nothing of tiles, pages or kernels.
///
/// Its host submits at a step only when it has run all events up to that step.
class MemorySide {
 public:
  enum class Kind : uint8_t {
    Read,
    /// The line was read before, so the cache need not read a tag to know whether it holds it.
    WriteBack,
    StreamingStore
  };

  /// Where a request enters. Controllers are numbered with DDR's first.
  struct Location {
    uint64_t line;
    Tier::Place place;
    uint16_t controller;
    uint16_t node;
  };

  using Answer = Tier::Answer;

  /// It answers a request that needed DDR behind the cache, and counts from the step of its last
  /// event.
  struct LateAnswer {
    Answer answer;
    uint32_t id;
  };

  struct CacheCounts {
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t write_backs = 0;
  };

  static std::vector<Param> params();
  explicit MemorySide(const Params& params);

  Location locate(uint64_t line) const {
    Location location{};
    locate(line, location);
    return location;
  }
  /// This form fills `location` in place, since a copy of it would slow every request.
  void locate(uint64_t line, Location& location) const {
    const bool in_ddr = line < all_ddr_lines_;
    const uint64_t offset = in_ddr ? line : line - all_ddr_lines_;
    const uint32_t cluster =
        map_.clusters > 1 ? offset / (in_ddr ? map_.ddr_lines : map_.flat_lines) : 0;
    location.line = line;
    location.node = static_cast<uint16_t>(in_ddr ? cluster : map_.clusters + cluster);
    const bool is_cached = isCached(line);
    const bool to_ddr = in_ddr && !is_cached;
    const Tier& tier = to_ddr ? ddr_ : mcdram_;
    location.place = tier.placeOf(cluster, is_cached ? line % cache_sets_ : line);
    tier.prefetch(location.place);
    location.controller = static_cast<uint16_t>((to_ddr ? 0 : ddr_.controllers()) +
                                                tier.controllerOf(location.place.channel));
  }

  /// Answers at once, unless the request needs DDR behind the cache: then `runNext` will, with
  /// `id`. That is small, and unique among the requests in flight.
  std::optional<Answer> submit(Step step, const Location& location, Kind kind, uint32_t id) {
    if (isCached(location.line)) return submitToCache(step, location, kind, id);
    Tier& tier = map_.isMcdram(location.node) ? mcdram_ : ddr_;
    const Answer done = tier.access(step * kStep, location.place, kind != Kind::Read);
    // A streaming store is answered when it is in memory, and a write-back when it is taken.
    return Answer{done.wait, kind == Kind::WriteBack ? 0 : done.latency};
  }

  /// These tell the host's processor what a request for `line` will need. The second reads what the
  /// first fetches, so some time should pass between them.
  void prefetchFrame(uint64_t line) const {
    if (!isCached(line)) return;
    const auto [cluster, own] = inCluster(line);
    caches_[cluster].prefetchFrame(own);
  }
  void prefetchSet(uint64_t line) const {
    if (!isCached(line)) return;
    const auto [cluster, own] = inCluster(line);
    caches_[cluster].prefetchSet(own);
  }

  /// Returns the step of the next event, or `kNever`.
  Step nextStep() const { return events_.next(); }
  /// Runs that event, and returns the answer if it ends a request.
  std::optional<LateAnswer> runNext();

  /// These change the cache's tags, in no time and uncounted.
  void warmLine(uint64_t line, bool write) {
    if (!isCached(line)) return;
    const auto [cluster, own] = inCluster(line);
    caches_[cluster].access(own, write);
  }
  void warmFrame(uint64_t first_line, bool dirty) {
    if (!isCached(first_line)) return;
    const auto [cluster, own] = inCluster(first_line);
    caches_[cluster].fill(own, dirty);
  }

  const MemoryMap& map() const { return map_; }
  const Tier& ddr() const { return ddr_; }
  const Tier& mcdram() const { return mcdram_; }
  const CacheCounts& cacheCounts() const { return counts_; }
  const std::vector<Gate>& missBuffers() const { return miss_buffers_; }
  void serialize(Archive& archive);

 private:
  /// A request that needs DDR: for its own line, for its victim, or for both.
  struct alignas(64) Miss {
    /// The line's set lies here in MCDRAM.
    Tier::Place cached;
    /// These are the places in DDR of the line if it `reads`, and of the victim if it has one.
    Tier::Place source;
    Tier::Place victim;
    /// MCDRAM's controllers are numbered from 0 here.
    uint16_t controller;
    bool reads;
    bool has_victim;
    bool has_buffer;
  };

  std::optional<Answer> submitToCache(Step step, const Location& location, Kind kind, uint32_t id);
  void goToDdr(Step step, uint32_t id);
  bool isCached(uint64_t line) const { return line < cached_lines_; }
  /// Returns the cluster of a line of DDR, and the line's number within it.
  std::pair<uint64_t, uint64_t> inCluster(uint64_t line) const {
    if (map_.clusters == 1) return {0, line};
    return {line / map_.ddr_lines, line % map_.ddr_lines};
  }

  MemoryMap map_;
  uint64_t all_ddr_lines_;
  /// The lines below this one lie behind the cache.
  uint64_t cached_lines_;
  Divisor cache_sets_;
  Tier ddr_;
  Tier mcdram_;
  Picos tag_time_;
  /// Each cluster has one, in front of its DDR.
  std::vector<DirectCache> caches_;
  /// Each MCDRAM controller has one.
  std::vector<Gate> miss_buffers_;
  /// A miss is kept at the index of its id.
  std::vector<Miss> misses_;
  Agenda events_;
  CacheCounts counts_;
};

}  // namespace orrery::knl_memory
