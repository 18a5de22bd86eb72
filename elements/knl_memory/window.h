// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <memory>

#include "knl_memory/pace.h"

namespace orrery::knl_memory {

/// A kernel on a chip, with its pages in place. It follows from the parameters alone.
struct Setup {
  explicit Setup(const Params& given);
  /// The same kernel, with this share of its pages given out at random.
  Setup(const Setup& other, double unsorted_share);

  double accessesInPass() const {
    return static_cast<double>(kernel->shape().steps) * kernel->shape().accesses_per_step;
  }

  Params params;
  MemoryMap map;
  std::shared_ptr<const Kernel> kernel;
  Chip chip;
  PageTable pages;
};

/// Simulates the same fraction of each thread's share, from a random point, on a clock that starts
/// at zero. The window ends with its slowest thread, as a pass does.
class Window {
 public:
  Window(const Setup& setup, Statistic latency);

  /// A `stretch` other than 0 cuts the threads' shares as `Cursor` describes. A trace ignores both
  /// arguments, and runs once from its start.
  void start(double passes, uint64_t stretch);
  /// Simulates the next microsecond in which anything happens.
  void advance();
  bool isDone() const { return next_ == kNever; }
  /// The time of the next event, or of the window's end.
  Picos now() const { return isDone() ? threads_.counts().end : next_ * kStep; }

  // These are valid once the window is done.
  double secondsForPass() const;
  /// Returns the useful GB/s.
  double bandwidth() const;
  std::optional<Pace::Errors> errors() const { return pace_.errors(setup_.chip, now()); }

  const MemorySide& memory() const { return memory_; }
  const Uncore& uncore() const { return uncore_; }
  const Threads& threads() const { return threads_; }
  void serialize(Archive& archive) { archive(memory_, caches_, uncore_, threads_, pace_, next_); }

 private:
  const Setup& setup_;
  MemorySide memory_;
  TileCaches caches_;
  Uncore uncore_;
  Threads threads_;
  Pace pace_;
  Step next_ = 0;
};

}  // namespace orrery::knl_memory
