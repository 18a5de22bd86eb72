// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "knl_memory/threads.h"

namespace orrery::knl_memory {

/// How fast each thread of a window went, in 8 to 16 batches of equal time. It watches until the
/// first thread is done.
class Pace {
 public:
  /// What a window's bandwidth may be off by. Each is a share of that bandwidth.
  struct Errors {
    /// Half the width of the 95% interval of the rate, for the chip or for any of its clusters.
    double sampling;
    /// What the window loses at its end, while some threads wait for others.
    double tail;
    /// The part of `tail` that chance may explain. A whole pass would not lose it, since over a
    /// whole pass the luck of its threads evens out.
    double tail_by_chance;
  };

  /// The step before which `observe` must be called next.
  Step due() const { return watching_ ? left_.size() * interval_ : kNever; }
  void observe(const Threads& threads);
  /// Returns nothing if the window was too short to fill the batches.
  std::optional<Errors> errors(const Chip& chip, Picos window) const;
  void serialize(Archive& archive) { archive(watching_, interval_, left_); }

 private:
  static constexpr size_t kFewestBatches = 8;

  /// For each batch, the share of their work that the threads from `first` to before `end` did.
  /// The first batch is left out, since the queues fill up in it.
  std::vector<double> rates(size_t first, size_t end) const;

  bool watching_ = true;
  Step interval_ = 256;
  /// Each thread had this many steps left at each multiple of the interval.
  std::vector<std::vector<uint64_t>> left_;
};

}  // namespace orrery::knl_memory
