// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "knl_memory/divisor.h"
#include "knl_memory/host_memory.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// The tags of a direct-mapped, write-back cache of many GiB.
///
/// The sets of a frame share one entry for as long as they are in the same state. So a frame is
/// filled at once, and only frames that were touched line by line cost a byte for each set.
class DirectCache {
 public:
  /// The memory behind the cache can be this many times as large.
  static constexpr uint64_t kMostTags = 127;

  struct Outcome {
    bool hit;
    /// The dirty line that had to leave, or `kNoLine`.
    uint64_t victim;
  };

  /// `sets` is a whole number of frames.
  explicit DirectCache(uint64_t sets = 0) : sets_(sets) {
    reserveHuge(frames_, sets / kFrameLines);
    frames_.resize(sets / kFrameLines);
    reserveHuge(blocks_, frames_.size());  // It costs no memory until used, and growing would.
  }

  Outcome access(uint64_t line, bool write) {
    const uint64_t set = line % sets_;
    const State wanted = stateOf(line, write);
    uint32_t& frame = frames_[set / kFrameLines];
    const State found =
        frame < kFirstBlock ? frame : blocks_[frame - kFirstBlock][set % kFrameLines];
    const bool hit = (found | kDirty) == (wanted | kDirty);
    const State next = hit ? found | wanted : wanted;
    if (next != found) split(frame)[set % kFrameLines] = next;
    if (hit || (found & kDirty) == 0) return {hit, kNoLine};
    return {false, (((found / 2U) - 1U) * sets_.value()) + set};
  }

  /// Leaves the frame that begins at `line` in the cache, whatever was there.
  void fill(uint64_t line, bool dirty) {
    uint32_t& frame = frames_[line % sets_ / kFrameLines];
    if (frame < kFirstBlock) {
      frame = stateOf(line, dirty);
    } else {
      blocks_[frame - kFirstBlock].fill(stateOf(line, dirty));
    }
  }

  /// These tell the host's processor that `line` will be needed. The second reads the frame's
  /// entry.
  void prefetchFrame(uint64_t line) const { fetchAhead(&frames_[line % sets_ / kFrameLines]); }
  void prefetchSet(uint64_t line) const {
    const uint32_t frame = frames_[line % sets_ / kFrameLines];
    const size_t block = frame < kFirstBlock ? blocks_.size() : frame - kFirstBlock;
    fetchAhead(blocks_.data() + block);
  }

  void serialize(Archive& archive) { archive(frames_, blocks_); }

 private:
  /// It is 0 for an empty set, and otherwise twice (tag + 1), plus any `kDirty`.
  using State = uint8_t;
  struct alignas(kFrameLines) Block : std::array<State, kFrameLines> {};
  static constexpr State kDirty = 1;
  static constexpr uint32_t kFirstBlock = 256;

  State stateOf(uint64_t line, bool dirty) const {
    return static_cast<State>((2 * ((line / sets_) + 1)) + (dirty ? kDirty : 0));
  }

  Block& split(uint32_t& frame) {
    if (frame < kFirstBlock) {
      blocks_.emplace_back().fill(static_cast<State>(frame));
      frame = kFirstBlock + static_cast<uint32_t>(blocks_.size() - 1);
    }
    return blocks_[frame - kFirstBlock];
  }

  Divisor sets_;
  /// Each frame has the state of all its sets here, or `kFirstBlock` plus the index of their block.
  std::vector<uint32_t> frames_;
  std::vector<Block> blocks_;
};

}  // namespace orrery::knl_memory
