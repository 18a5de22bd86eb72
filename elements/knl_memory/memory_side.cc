// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/memory_side.h"

namespace orrery::knl_memory {

std::vector<Param> MemorySide::params() {
  return MemoryMap::params() + Tier::params() +
         std::vector{
             // Both are calibrated.
             Param::quantity(
                 "cache_tag_size", "B", "4B",
                 "A read of the MCDRAM cache moves this much beside its line. It counts "
                 "against mcdram_read_bandwidth.")
                 .atMost("64B")
                 .needs("cache or hybrid memory", hasCache),
             Param::integer("cache_miss_buffers", "13",
                            "Each MCDRAM controller can have this many misses under way to DDR.")
                 .atLeast("1")
                 .atMost("1e6")
                 .needs("cache or hybrid memory", hasCache),
         };
}

MemorySide::MemorySide(const Params& params)
    : map_(params),
      all_ddr_lines_(map_.firstLine(map_.clusters)),
      cached_lines_(map_.cache_lines > 0 ? all_ddr_lines_ : 0),
      cache_sets_(map_.cache_lines),
      ddr_(params, "ddr", map_.clusters),
      mcdram_(params, "mcdram", map_.clusters),
      tag_time_(static_cast<Picos>(static_cast<double>(mcdram_.readTime()) *
                                   (params.number("cache_tag_size") / kLineBytes))) {
  if (map_.cache_lines == 0) return;
  if (map_.ddr_lines > DirectCache::kMostTags * map_.cache_lines) {
    throw InputError("ddr_capacity is '", params.text("ddr_capacity"), "', but can be at most ",
                     DirectCache::kMostTags, " times the cache of ",
                     sizeText(map_.clusters * map_.cache_lines));
  }
  for (uint32_t cluster = 0; cluster < map_.clusters; ++cluster) {
    caches_.emplace_back(map_.cache_lines);
  }
  miss_buffers_.assign(mcdram_.controllers(), Gate(params.integer("cache_miss_buffers")));
}

[[gnu::flatten]] std::optional<MemorySide::Answer> MemorySide::submitToCache(
    Step step, const Location& location, Kind kind, uint32_t id) {
  const Picos now = step * kStep;
  const bool reads = kind == Kind::Read;
  const uint64_t first_line = location.node * map_.ddr_lines;
  const auto [hit, victim] = caches_[location.node].access(location.line - first_line, !reads);
  ++(hit ? counts_.hits : counts_.misses);
  if (hit && kind == Kind::WriteBack) return Answer{mcdram_.write(now, location.place).wait, 0};

  // The tag is stored with the line, so to check it is to read the line.
  Answer answer = mcdram_.access(now, location.place, false, tag_time_);
  if (victim != kNoLine || (reads && !hit)) {
    if (id >= misses_.size()) misses_.resize(id + 1);
    Miss& miss = misses_[id];
    miss.cached = location.place;
    if (reads) miss.source = ddr_.placeOf(location.node, location.line);
    miss.has_victim = victim != kNoLine;
    if (miss.has_victim) miss.victim = ddr_.placeOf(location.node, first_line + victim);
    miss.controller = static_cast<uint16_t>(location.controller - ddr_.controllers());
    miss.reads = reads;
    miss.has_buffer = false;
    events_.add(after(step, answer.wait + answer.latency), id);
    return std::nullopt;
  }
  if (!reads) answer.wait = std::max(answer.wait, mcdram_.write(now, location.place).wait);
  return answer;
}

[[gnu::noinline, gnu::flatten]] void MemorySide::goToDdr(Step step, uint32_t id) {
  const Picos now = step * kStep;
  Miss& miss = misses_[id];
  miss.has_buffer = true;
  Picos delay = 0;
  if (miss.reads) {
    const Answer read = ddr_.read(now, miss.source);
    delay = read.wait + read.latency;
  }
  if (miss.has_victim) {
    ++counts_.write_backs;
    delay = std::max(delay, ddr_.write(now, miss.victim).wait);
  }
  events_.add(after(step, delay), id);
}

[[gnu::flatten]] std::optional<MemorySide::LateAnswer> MemorySide::runNext() {
  const Step step = events_.next();
  const Picos now = step * kStep;
  const uint32_t id = events_.take();
  const Miss& miss = misses_[id];
  Gate& buffers = miss_buffers_[miss.controller];
  if (!miss.has_buffer) {
    if (buffers.enter(now, id)) goToDdr(step, id);
    return std::nullopt;
  }
  const LateAnswer late{{mcdram_.write(now, miss.cached).wait, 0}, id};
  if (const auto next = buffers.leave(now)) goToDdr(step, *next);
  return late;
}

void MemorySide::serialize(Archive& archive) {
  archive(ddr_, mcdram_, caches_, miss_buffers_, misses_, events_, counts_);
}

}  // namespace orrery::knl_memory
