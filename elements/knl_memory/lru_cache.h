// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "knl_memory/host_memory.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// The tags of a set-associative, write-back cache that evicts the least recently used line.
class LruCache {
 public:
  struct Outcome {
    bool hit;
    /// The dirty line that had to leave, or `kNoLine`.
    uint64_t victim;
  };

  LruCache() = default;
  /// The sets are a power of two. Where `ways` does not allow that, each set gets more ways.
  LruCache(uint64_t lines, uint64_t ways) {
    while ((ways << (set_bits_ + 1)) <= lines) ++set_bits_;
    ways_ = lines >> set_bits_;
    entries_.resize(ways_ << set_bits_);
  }

  Outcome access(uint64_t line, bool write) {
    Entry* const set = &entries_[setOf(line) * ways_];
    const auto wanted = static_cast<Entry>((2 * ((line >> set_bits_) + 1)) + (write ? kDirty : 0));
    Entry left = 0;
    // The usual numbers of ways are constants here, so that the compiler treats a set as a whole.
    if (ways_ == 16) {
      left = insert<16>(set, wanted);
    } else {
      left = ways_ == 8 ? insert<8>(set, wanted) : insertByWay(set, wanted);
    }
    if (isSameLine(left, wanted)) {
      set[0] |= left;
      return {true, kNoLine};
    }
    if ((left & kDirty) == 0) return {false, kNoLine};
    return {false, (uint64_t{(left / 2) - 1} << set_bits_) + setOf(line)};
  }

  /// Tells the host's processor that the set of `line` will be needed.
  void prefetch(uint64_t line) const {
    const Entry* const set = &entries_[setOf(line) * ways_];
    fetchAhead(set);
    fetchAhead(set + ways_ - 1);
  }

  uint64_t lines() const { return entries_.size(); }
  void serialize(Archive& archive) { archive(entries_); }

 private:
  /// It is 0 for an empty way, and otherwise twice (tag + 1), plus any `kDirty`. So the tags cover
  /// 128 GiB of memory for each set.
  using Entry = uint32_t;
  static constexpr Entry kDirty = 1;

  static bool isSameLine(Entry a, Entry b) { return (a | kDirty) == (b | kDirty); }

  /// Puts `wanted` first in its set. Returns the entry that made room: the line's own, if it was
  /// there, and otherwise the oldest.
  Entry insertByWay(Entry* set, Entry wanted) const {
    Entry moving = wanted;
    for (Entry* way = set; way != set + ways_; ++way) {
      std::swap(moving, *way);
      if (isSameLine(moving, wanted)) break;
    }
    return moving;
  }

  /// It does the same, but is quicker if the line is not there.
  template <size_t Ways>
  Entry insert(Entry* set, Entry wanted) const {
    uint32_t matches = 0;
#pragma GCC unroll 4
    for (size_t way = 0; way < Ways; ++way) matches += isSameLine(set[way], wanted) ? 1 : 0;
    if (matches > 0) return insertByWay(set, wanted);
    const Entry oldest = set[Ways - 1];
    // Four ways move at a time, since a longer move would be a call.
    const std::array<Entry, 4> newest{wanted, set[0], set[1], set[2]};
#pragma GCC unroll 4
    for (size_t way = Ways - 4; way > 0; way -= 4)
      std::memmove(set + way, set + way - 1, sizeof newest);
    std::memcpy(set, newest.data(), sizeof newest);
    return oldest;
  }

  uint64_t setOf(uint64_t line) const { return line & ((uint64_t{1} << set_bits_) - 1); }

  unsigned set_bits_ = 0;
  uint64_t ways_ = 0;
  /// The entries of each set are in order, from the newest.
  std::vector<Entry> entries_;
};

}  // namespace orrery::knl_memory
