// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <vector>

#include "core/histogram.h"
#include "core/model.h"
#include "core/pool.h"
#include "knl_memory/cursor.h"
#include "knl_memory/tile_caches.h"
#include "knl_memory/uncore.h"

namespace orrery::knl_memory {

/// Runs the kernel's threads in time. A thread works through its accesses as fast as its core
/// allows, and stops at a miss for which it, its tile or its prefetcher has no room.
class Threads {
 public:
  struct Counts {
    uint64_t steps = 0;
    uint64_t bytes = 0;
    /// Each level served this many accesses.
    std::array<uint64_t, 3> served{};
    uint64_t walks = 0;
    uint64_t write_backs = 0;
    uint64_t reads = 0;
    Picos read_latencies = 0;
    /// The last thread was done at this time.
    Picos end = 0;
    /// All the threads of some cluster were done at this time. Until then, all clusters competed.
    Picos contest_end = 0;
  };

  struct Cluster {
    uint32_t threads = 0;
    uint32_t running = 0;
    /// Its threads moved this much until `contest_end`.
    uint64_t bytes = 0;
  };

  static std::vector<Param> params();
  Threads(const Params& params, const Chip& chip, const Kernel& kernel, const PageTable& pages,
          TileCaches& caches, Uncore& uncore, Statistic latency);

  void start(const std::vector<Cursor>& cursors);
  /// Runs the steps from `first` to before `end`, which are at most the uncore's lookahead. It runs
  /// the uncore too.
  void run(Step first, Step end);
  Step nextStep() const { return std::min(resumptions_.next(), uncore_.nextStep()); }

  double progress() const;
  /// The steps that each thread has yet to begin.
  std::vector<uint64_t> stepsLeft() const;
  const Counts& counts() const { return counts_; }
  const std::vector<Cluster>& clusters() const { return clusters_; }
  const std::vector<Server>& cores() const { return cores_; }
  /// The latencies of reads are in nanoseconds.
  const Histogram& latencies() const { return latencies_; }
  void serialize(Archive& archive);

 private:
  /// A thread may be ahead of the current step by this much, so that hits need no event each.
  static constexpr Picos kSlack = 8 * kStep;
  /// `State::unread` can keep this many reads in order.
  static constexpr uint32_t kFarthestReach = 64;

  /// What one access asks of the memory, while it waits for room and while it is in flight.
  struct Miss {
    /// This virtual line is asked for when the first has come, as data is after a walk.
    uint64_t second_line;
    Picos asked;
    uint16_t thread;
    /// Its place among the thread's reads, modulo 256.
    uint8_t number;
    MemorySide::Kind kind;
    bool prefetchable;
  };

  struct State {
    Chip::ThreadBinding binding{};
    uint32_t next_access = 0;
    Picos time = 0;
    /// It is the virtual line of a miss that waits for room, or `kNoLine`.
    uint64_t held_line = kNoLine;
    Miss held{};
    /// Bit `n` is read number `oldest_read + n`, which has not come yet.
    uint64_t unread = 0;
    uint32_t in_flight = 0;
    uint32_t unprefetched_in_flight = 0;
    uint8_t oldest_read = 0;
    uint8_t next_read = 0;
    bool sleeps = false;
    bool done = false;
    /// The FLOPs take this long for each access of the current step.
    Picos flop_time = 0;
    Cursor cursor;
  };

  struct Thread : State {
    std::vector<Access> accesses;
    void serialize(Archive& archive) { archive(static_cast<State&>(*this), accesses); }
  };

  struct Tile {
    uint32_t first_thread = 0;
    uint32_t in_flight = 0;
    /// Bit `n` is thread `first_thread + n`, which waits for room in the tile.
    uint64_t waiting = 0;
    uint32_t turn = 0;
  };

  void resume(Step step, Thread& thread);
  void advance(Step step, Thread& thread);
  const Access* nextAccess(Thread& thread);
  void perform(Step step, Thread& thread, const Access& access, const TileCaches::Outcome& outcome);
  void writeBack(Step step, const Thread& thread, uint64_t line, Picos asked);
  bool issueHeld(Step step, Thread& thread);
  void send(Step step, const Thread& thread, uint64_t line, uint32_t handle);
  void complete(Step step, uint32_t handle);
  void serveWaiting(Step step, Tile& tile);
  void finish(Step step, Thread& thread);

  const Kernel& kernel_;
  const PageTable& pages_;
  TileCaches& caches_;
  Uncore& uncore_;
  Statistic latency_;
  uint32_t thread_limit_;
  uint32_t tile_limit_;
  uint32_t overlap_;
  /// How many reads a stream may be ahead of the oldest that has not come; 0 without prefetch.
  uint32_t reach_;
  /// A step's FLOPs take this long, and overlap with its loads.
  Picos flop_time_ = 0;
  /// For each level, these say how long an access occupies the core, and how long it holds up its
  /// thread if it is not prefetchable.
  std::array<Picos, 3> load_times_{};
  std::array<Picos, 3> stalls_{};

  std::vector<Thread> threads_;
  std::vector<Server> cores_;
  std::vector<Tile> tiles_;
  std::vector<Cluster> clusters_;
  Pool<Miss> misses_;
  Agenda resumptions_;
  uint64_t all_steps_ = 0;
  Counts counts_;
  Histogram latencies_;
};

}  // namespace orrery::knl_memory
