// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/archive.h"

namespace orrery::batch {

/// This lays out a job's nodes as a grid with a spare at the end of each row, and moves the ranks
/// of a failed node. The methods are RIKEN's (its report for 2014, Section 3.3), and each falls
/// back on the one below it where it has no room.
///
/// A *slot* is what one node runs. Slots are numbered row by row as they stand at first.
class Spares {
 public:
  using IsDown = std::function<bool(uint32_t node)>;

  static std::vector<std::string> methods() { return {"0d", "1d", "2d"}; }
  Spares() = default;
  /// The last `spares` of the nodes are idle. Throws InputError if the method needs equal rows, and
  /// the others do not make them.
  Spares(const std::vector<uint32_t>& nodes, size_t spares, const std::string& method);

  /// Moves each slot off a node that is down. Returns false if too few nodes work.
  bool substitute(const IsDown& is_down);
  /// Returns the node of each slot.
  std::vector<uint32_t> placement() const;
  bool hasSlotOn(uint32_t node) const;
  const std::vector<uint32_t>& nodes() const { return nodes_; }

  void serialize(Archive& archive) { archive(nodes_, slots_, columns_, dimensions_); }

 private:
  struct Step {
    int64_t down;
    int64_t right;
  };
  /// Slots move one place along it, from its first cell to its last, which is idle.
  using Chain = std::vector<size_t>;

  Chain chainFrom(int64_t row, int64_t column, Step step, const IsDown& is_down) const;
  std::vector<Chain> slide(size_t cell, bool moves_all_lines, const IsDown& is_down) const;
  Chain jump(size_t cell, const IsDown& is_down) const;

  // Both have an entry for each cell, row by row.
  std::vector<uint32_t> nodes_;
  std::vector<int64_t> slots_;  ///< An idle cell has -1.
  int64_t columns_ = 1;
  int64_t dimensions_ = 0;
};

}  // namespace orrery::batch
