// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/threads.h"

namespace orrery::knl_memory {

using Kind = MemorySide::Kind;
using Level = TileCaches::Level;

std::vector<Param> Threads::params() {
  return {
      // Vector code runs 200 MHz below the nominal clock: Table 3 of Denoyelle et al. finds 1.70 of
      // 2 instructions in each cycle of 1.3 GHz. The same table has the two loads and two FMAs.
      Param::quantity("clock", "Hz", "1.2GHz", "A core runs vector code at this clock.")
          .atLeast("1MHz")
          .atMost("10GHz"),
      Param::number("flops_per_cycle", "32",
                    "A core can do this many FLOPs of double precision in a cycle.")
          .atLeast("0.1")
          .atMost("1e4"),
      Param::number("l1_bytes_per_cycle", "128", "A core's L1 delivers this many bytes in a cycle.")
          .atLeast("1")
          .atMost("1024"),
      // Assumed, like the latencies: a line in each cycle, for two cores.
      Param::number("l2_bytes_per_cycle", "32",
                    "A tile's L2 delivers this many bytes to each core in a cycle.")
          .atLeast("1")
          .atMost("1024"),
      Param::number("l1_cycles", "4", "A hit in the L1 takes this many cycles.").atMost("1e4"),
      Param::number("l2_cycles", "17", "A hit in the L2 takes this many cycles.").atMost("1e4"),
      // The first is calibrated. The others are assumed, and leave room for two threads' streams.
      Param::integer("prefetch_distance", "12",
                     "Each stream is read this many lines ahead of its oldest line that has not "
                     "come. With 0, streams are like any other access.")
          .atMost("64"),
      Param::integer(
          "misses_per_thread", "24",
          "A thread can have this many misses in flight, prefetches and streaming stores included.")
          .atLeast("1")
          .atMost("1e4"),
      Param::integer("misses_per_tile", "48",
                     "A tile can have this many misses in flight, its write-backs included.")
          .atLeast("1")
          .atMost("1e4"),
  };
}

Threads::Threads(const Params& params, const Chip& chip, const Kernel& kernel,
                 const PageTable& pages, TileCaches& caches, Uncore& uncore, Statistic latency)
    : kernel_(kernel),
      pages_(pages),
      caches_(caches),
      uncore_(uncore),
      latency_(latency),
      thread_limit_(params.integer("misses_per_thread")),
      tile_limit_(params.integer("misses_per_tile")),
      overlap_(kernel.shape().overlap),
      reach_(std::min<int64_t>(
          params.integer("prefetch_distance") * std::max(kernel.shape().streams, 1U),
          kFarthestReach)),
      threads_(chip.threads()),
      cores_(chip.cores),
      tiles_(chip.tiles()),
      clusters_(chip.bindings.back().cluster + 1) {
  const Kernel::Shape& shape = kernel.shape();
  const double cycle = 1 / params.number("clock");
  flop_time_ =
      picos(cycle * shape.flops_per_step / params.number("flops_per_cycle") / shape.peak_share);
  const auto load_time = [&](const char* rate) {
    return picos(cycle * kLineBytes / params.number(rate));
  };
  load_times_ = {load_time("l1_bytes_per_cycle"), load_time("l2_bytes_per_cycle"),
                 load_time("l2_bytes_per_cycle")};
  stalls_ = {picos(cycle * params.number("l1_cycles") / overlap_),
             picos(cycle * params.number("l2_cycles") / overlap_), 0};
  for (uint32_t index = chip.threads(); index-- > 0;) {
    tiles_[chip.bindings[index].tile].first_thread = index;
    threads_[index].binding = chip.bindings[index];
    threads_[index].held.thread = static_cast<uint16_t>(index);
  }
}

void Threads::start(const std::vector<Cursor>& cursors) {
  for (uint32_t index = 0; index < threads_.size(); ++index) {
    threads_[index].cursor = cursors[index];
    threads_[index].done = cursors[index].steps_left == 0;
    if (threads_[index].done) continue;
    Cluster& cluster = clusters_[threads_[index].binding.cluster];
    cluster.running = ++cluster.threads;
    all_steps_ += cursors[index].steps_left;
    resumptions_.add(0, index);
  }
}

// The common path is compiled as one function, and the rarer ones are kept out of it.
[[gnu::flatten]] void Threads::run(Step first, Step end) {
  for (Step step = first; step < end;
       step = std::min(resumptions_.next(), uncore_.nextCompletion())) {
    while (resumptions_.next() == step) {
      resume(step, threads_[resumptions_.take()]);
    }
    while (uncore_.nextCompletion() == step) complete(step, uncore_.takeCompleted());
  }
  uncore_.serve(end);
}

[[gnu::noinline, gnu::flatten]] void Threads::resume(Step step, Thread& thread) {
  thread.sleeps = false;
  advance(step, thread);
}

inline const Access* Threads::nextAccess(Thread& thread) {
  if (thread.next_access == thread.accesses.size()) {
    if (thread.cursor.steps_left == 0) return nullptr;
    --thread.cursor.steps_left;
    ++counts_.steps;
    thread.cursor.advance(kernel_, thread.accesses);
    thread.next_access = 0;
    if (flop_time_ > 0) thread.flop_time = flop_time_ / thread.accesses.size();
  }
  return &thread.accesses[thread.next_access];
}

inline void Threads::advance(Step step, Thread& thread) {
  if (thread.sleeps) return;
  while (thread.held_line == kNoLine || issueHeld(step, thread)) {
    if (thread.time > (step * kStep) + kSlack) {
      thread.sleeps = true;
      resumptions_.add(thread.time / kStep, thread.held.thread);
      return;
    }
    const Access* const next = nextAccess(thread);
    if (!next) {
      if (thread.in_flight == 0 && !thread.done) finish(step, thread);
      return;
    }
    Access access = *next;
    if (reach_ == 0 && access.kind != Access::Kind::StreamingStore) access.prefetchable = false;
    if (!access.prefetchable && thread.unprefetched_in_flight == overlap_) {
      caches_.prefetch(thread.binding, access.line);
      return;
    }
    ++thread.next_access;
    // With an outcome that is known here, the compiler leaves out much of `perform`.
    if (caches_.isBypassedBy(access)) {
      perform(step, thread, access, {});
    } else {
      perform(step, thread, access, caches_.look(thread.binding, access));
    }
  }
}

inline void Threads::perform(Step step, Thread& thread, const Access& access,
                             const TileCaches::Outcome& outcome) {
  const auto level = static_cast<size_t>(outcome.level);
  ++counts_.served[level];
  counts_.bytes += access.bytes;
  if (counts_.contest_end == 0) clusters_[thread.binding.cluster].bytes += access.bytes;

  // A thread that runs ahead books its core from now, so that the others can fill its stalls.
  const Picos now = step * kStep;
  const Picos work = std::max(load_times_[level], thread.flop_time);
  const Picos start = std::max(thread.time, now + cores_[thread.binding.core].serve(now, work));
  thread.time = start + std::max(work, access.prefetchable ? 0 : stalls_[level]);

  if (outcome.victim != kNoLine) writeBack(step, thread, outcome.victim, start);
  if (outcome.walk_victim != kNoLine) writeBack(step, thread, outcome.walk_victim, start);
  Miss& miss = thread.held;
  thread.held_line = outcome.level == Level::Memory ? access.line : kNoLine;
  miss.second_line = kNoLine;
  if (outcome.walk != kNoLine) {
    ++counts_.walks;
    miss.second_line = std::exchange(thread.held_line, outcome.walk);
  }
  miss.asked = start;
  miss.kind = access.kind == Access::Kind::StreamingStore ? Kind::StreamingStore : Kind::Read;
  miss.prefetchable = access.prefetchable;
}

[[gnu::noinline]] void Threads::writeBack(Step step, const Thread& thread, uint64_t line,
                                          Picos asked) {
  ++counts_.write_backs;
  ++tiles_[thread.binding.tile].in_flight;
  send(step, thread, line,
       misses_.add({kNoLine, asked, thread.held.thread, 0, Kind::WriteBack, true}));
}

inline bool Threads::issueHeld(Step step, Thread& thread) {
  const uint8_t ahead = thread.next_read - thread.oldest_read;
  const bool reads = thread.held.kind == Kind::Read;
  if (thread.in_flight == thread_limit_) return false;
  if (reads && ahead >= (thread.held.prefetchable ? reach_ : kFarthestReach)) return false;
  Tile& tile = tiles_[thread.binding.tile];
  if (tile.in_flight >= tile_limit_) {
    tile.waiting |= uint64_t{1} << (thread.held.thread - tile.first_thread);
    return false;
  }
  ++tile.in_flight;
  ++thread.in_flight;
  if (!thread.held.prefetchable) ++thread.unprefetched_in_flight;
  const uint32_t handle = misses_.add(thread.held);
  if (reads) {
    thread.unread |= uint64_t{1} << ahead;
    misses_[handle].number = thread.next_read++;
  }
  send(step, thread, std::exchange(thread.held_line, kNoLine), handle);
  return true;
}

inline void Threads::send(Step step, const Thread& thread, uint64_t line, uint32_t handle) {
  Miss& miss = misses_[handle];
  miss.asked = std::max(miss.asked, step * kStep);
  uncore_.request(step, miss.asked - (step * kStep), thread.binding.tile, pages_.physical(line),
                  miss.kind, handle);
}

inline void Threads::complete(Step step, uint32_t handle) {
  Miss& miss = misses_[handle];
  Thread& thread = threads_[miss.thread];
  if (miss.kind == Kind::Read) {
    const Picos latency = std::max(step * kStep, miss.asked) - miss.asked;
    ++counts_.reads;
    counts_.read_latencies += latency;
    latencies_.add(latency / kStep);
    latency_.add(static_cast<double>(latency) / kStep);
    if (miss.second_line != kNoLine) {
      send(step, thread, std::exchange(miss.second_line, kNoLine), handle);
      return;
    }
    thread.unread &= ~(uint64_t{1} << static_cast<uint8_t>(miss.number - thread.oldest_read));
    if (thread.unread == 0) {
      thread.oldest_read = thread.next_read;
    } else {
      const int come = __builtin_ctzll(thread.unread);
      thread.oldest_read += come;
      thread.unread >>= come;
    }
  }
  if (miss.kind != Kind::WriteBack) --thread.in_flight;
  if (!miss.prefetchable) --thread.unprefetched_in_flight;
  misses_.remove(handle);

  Tile& tile = tiles_[thread.binding.tile];
  --tile.in_flight;
  if (tile.waiting != 0) serveWaiting(step, tile);
  advance(step, thread);
}

[[gnu::noinline, gnu::flatten]] void Threads::serveWaiting(Step step, Tile& tile) {
  while (tile.waiting != 0 && tile.in_flight < tile_limit_) {
    const uint64_t later = tile.waiting >> tile.turn << tile.turn;
    const uint32_t served = __builtin_ctzll(later != 0 ? later : tile.waiting);
    tile.waiting &= ~(uint64_t{1} << served);
    tile.turn = (served + 1) % 64;
    advance(step, threads_[tile.first_thread + served]);
  }
}

void Threads::finish(Step step, Thread& thread) {
  thread.done = true;
  counts_.end = std::max({counts_.end, thread.time, step * kStep});
  if (--clusters_[thread.binding.cluster].running == 0 && counts_.contest_end == 0) {
    counts_.contest_end = counts_.end;
  }
}

double Threads::progress() const {
  return static_cast<double>(counts_.steps) / static_cast<double>(all_steps_);
}

std::vector<uint64_t> Threads::stepsLeft() const {
  std::vector<uint64_t> left;
  left.reserve(threads_.size());
  for (const Thread& thread : threads_) left.push_back(thread.cursor.steps_left);
  return left;
}

void Threads::serialize(Archive& archive) {
  archive(threads_, cores_, tiles_, clusters_, misses_, resumptions_, all_steps_, counts_,
          latencies_);
}

}  // namespace orrery::knl_memory
