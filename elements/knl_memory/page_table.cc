// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/page_table.h"

#include "core/memory.h"
#include "core/random.h"
#include "knl_memory/placement.h"

namespace orrery::knl_memory {
namespace {

/// The free pages of one NUMA node.
class FreePages {
 public:
  /// A page is any free one with the chance `unsorted`, and otherwise the lowest.
  FreePages(uint64_t count, double unsorted)
      : unsorted_(unsorted), count_(count), left_(count), taken_(unsorted > 0 ? count : 0) {}

  bool empty() const { return left_ == 0; }

  uint64_t take(Random& random) {
    constexpr int kTries = 16;
    if (unsorted_ == 0) return count_ - left_--;
    while (taken_[lowest_]) ++lowest_;
    uint64_t page = lowest_;
    if (random.uniform() < unsorted_) {
      for (int tries = 0; tries < kTries; ++tries) {
        const uint64_t drawn = lowest_ + random.below(count_ - lowest_);
        if (taken_[drawn]) continue;
        page = drawn;
        break;
      }
    }
    taken_[page] = true;
    --left_;
    return page;
  }

 private:
  double unsorted_;
  uint64_t count_;
  uint64_t left_;
  std::vector<bool> taken_;
  uint64_t lowest_ = 0;
};

auto firstWithRoom(const std::vector<uint32_t>& nodes, const std::vector<FreePages>& free_pages) {
  auto node = nodes.begin();
  while (node != nodes.end() && free_pages[*node].empty()) ++node;
  return node;
}

bool sorts(const Params& params, const char* other) {
  return params.text("pages") == "sorted" && hasCache(params) && params.number(other) > 0;
}

InputError doesNotFit(const Placement& placement, const MemoryMap& map, const Kernel& kernel,
                      const Array& array) {
  uint64_t room = 0;
  for (const uint32_t node : placement.nodesFor(0, 0)) room += map.lines(node);
  return InputError(
      placement.description(), ", which holds ", sizeText(room), ", and array '", array.name,
      "' of the kernel's ", sizeText(kernel.endLine()), " does not fit; use a smaller footprint",
      room < map.clusters * map.ddr_lines ? ", or place preferred, which spills" : "");
}

}  // namespace

std::vector<Param> PageTable::params() {
  return Placement::params() +
         std::vector{
             Param::choice(
                 "pages", {"ordered", "sorted", "fragmented"}, "sorted",
                 "Physical pages are given out in order, as after a boot (ordered); in order but "
                 "for a share, as after Intel's Zonesort (sorted); or at random (fragmented)."),
             // Both are calibrated on Figure 2 of Allen et al.
             Param::number("unsorted_runs", "0.5",
                           "With sorted pages, a run has this chance that some are left unsorted.")
                 .atMost("1")
                 .needs("sorted pages, an MCDRAM cache, and an unsorted_share above 0",
                        [](const Params& params) { return sorts(params, "unsorted_share"); }),
             Param::number("unsorted_share", "1",
                           "A run with unsorted pages draws their share evenly from 0 to this.")
                 .atMost("1")
                 .needs("sorted pages, an MCDRAM cache, and unsorted_runs above 0",
                        [](const Params& params) { return sorts(params, "unsorted_runs"); }),
         };
}

double PageTable::drawUnsortedShare(const Params& params) {
  if (params.text("pages") != "sorted") return params.text("pages") == "fragmented" ? 1 : 0;
  // Sorting serves the MCDRAM cache, so what it leaves undone counts only with one.
  if (!hasCache(params)) return 0;
  const double runs = params.number("unsorted_runs");
  Random random(params.integer("seed"), "knl.zonesort");
  if (random.uniform() >= runs) return 0;
  return params.number("unsorted_share") * random.uniform();
}

inline void PageTable::addPage(uint64_t line) {
  if (ordered_lines_ == 0) first_line_ = line;
  if (frames_.empty() && line == first_line_ + ordered_lines_) {
    ordered_lines_ += uint64_t{1} << page_shift_;
  } else {
    frames_.push_back(static_cast<uint32_t>(line / kFrameLines));
  }
}

PageTable::PageTable(const Params& params, const MemoryMap& map, const Chip& chip,
                     const Kernel& kernel, double unsorted_share)
    : page_shift_(__builtin_ctzll(pageLinesOf(params))),
      first_entry_line_(kernel.endLine()),
      unsorted_share_(unsorted_share) {
  std::vector<std::string> names;
  for (const Array& array : kernel.shape().arrays) names.push_back(array.name);
  Placement::checkNames(params, names);

  Random random(params.integer("seed"), "knl.pages");
  std::vector<FreePages> free_pages;
  free_pages.reserve(map.nodes());
  for (uint32_t node = 0; node < map.nodes(); ++node)
    free_pages.emplace_back(pageOf(map.lines(node)), unsorted_share);
  const uint64_t pages = pageOf(kernel.endLine());
  const uint64_t table_pages = pageOf(pages / kLineEntries) + 1;
  const uint64_t entries = std::min(pages, pageOf(map.firstLine(map.nodes()))) + table_pages;
  requireMemory(static_cast<double>(entries * sizeof(uint32_t)),
                "the page table of this footprint");
  reserveHuge(frames_, entries);

  bool mixed = unsorted_share_ > 0 && map.cache_lines > 0;
  std::vector<uint64_t> lines_taken(map.nodes());
  for (const Array& array : kernel.shape().arrays) {
    const Placement placement(params, map, array.name);
    mixed = mixed || placement.interleaves();
    std::vector<uint64_t>& placed = bytes_placed_.emplace_back(map.nodes());
    for (uint64_t page = 0; page << page_shift_ < array.lines.count; ++page) {
      const uint64_t line = array.lines.first + (page << page_shift_);
      const uint32_t toucher =
          map.clusters > 1 ? kernel.firstToucher(array, line, chip.threads()) : 0;
      const uint32_t cluster = chip.bindings[toucher].cluster;
      const std::vector<uint32_t>& nodes = placement.nodesFor(page, cluster);
      const auto node = firstWithRoom(nodes, free_pages);
      if (node == nodes.end()) throw doesNotFit(placement, map, kernel, array);
      const uint64_t taken = free_pages[*node].take(random);
      addPage(map.firstLine(*node) + (taken << page_shift_));
      placed[*node] += kLineBytes << page_shift_;
      lines_taken[*node] += uint64_t{1} << page_shift_;
      const bool overflows =
          map.cache_lines > 0 && !map.isMcdram(*node) && lines_taken[*node] > map.cache_lines;
      differ_by_region_ = differ_by_region_ || overflows || node != nodes.begin();
    }
  }
  // A page of more than 2 MiB is a region of its own.
  constexpr unsigned kHugePageShift = 15;
  if (mixed) (page_shift_ > kHugePageShift ? differ_by_region_ : differ_by_page_) = true;
  // The table takes no room: each of its pages is laid over the first page that it maps.
  for (uint64_t page = 0; page < table_pages; ++page) {
    addPage(physical(std::min((page << page_shift_) * kLineEntries, pages - 1) << page_shift_));
  }
}

}  // namespace orrery::knl_memory
