// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "knl_memory/chip.h"
#include "knl_memory/host_memory.h"
#include "knl_memory/kernels/kernel.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {

/// Where the operating system put each page of a kernel. It follows from the parameters alone.
class PageTable {
 public:
  static std::vector<Param> params();
  /// The share of pages that a run with these parameters gives out at random.
  static double drawUnsortedShare(const Params& params);
  /// Throws InputError if the arrays do not fit where they must go.
  PageTable(const Params& params, const MemoryMap& map, const Chip& chip, const Kernel& kernel,
            double unsorted_share);

  uint64_t pageOf(uint64_t line) const { return line >> page_shift_; }
  uint64_t physical(uint64_t line) const {
    if (line < ordered_lines_) return first_line_ + line;
    return (frameOf(line) * kFrameLines) + (line & ((uint64_t{1} << page_shift_) - 1));
  }
  /// Tells the host's processor that `line` will be translated.
  void prefetch(uint64_t line) const {
    if (line >= ordered_lines_) fetchAhead(&frameOf(line));
  }
  /// The virtual line that holds the last level of the translation of `line`.
  uint64_t entryOf(uint64_t line) const {
    return first_entry_line_ + (pageOf(line) / kLineEntries);
  }

  /// The first index is the array, and the second is the NUMA node.
  const std::vector<std::vector<uint64_t>>& bytesPlaced() const { return bytes_placed_; }
  /// Whether neighbouring pages may differ in their node, or in whether the cache holds them.
  bool differByPage() const { return differ_by_page_; }
  /// Whether long runs of pages may differ so, as when an array spills or overflows the cache.
  bool differByRegion() const { return differ_by_region_; }
  double unsortedShare() const { return unsorted_share_; }

 private:
  static constexpr uint64_t kLineEntries = 8;

  const uint32_t& frameOf(uint64_t line) const { return frames_[pageOf(line - ordered_lines_)]; }
  /// Puts the next virtual page at this physical line.
  void addPage(uint64_t line);

  unsigned page_shift_;
  uint64_t first_entry_line_;
  double unsorted_share_;
  bool differ_by_page_ = false;
  bool differ_by_region_ = false;
  /// This many virtual lines, often all, lie one after another from the physical `first_line_`.
  uint64_t ordered_lines_ = 0;
  uint64_t first_line_ = 0;
  /// Each further page has the frame at which it begins here.
  std::vector<uint32_t> frames_;
  std::vector<std::vector<uint64_t>> bytes_placed_;
};

}  // namespace orrery::knl_memory
