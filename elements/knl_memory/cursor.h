// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "knl_memory/kernels/kernel.h"

namespace orrery::knl_memory {

/// A thread's place in its share of the kernel, which it goes round and round.
///
/// The share may be cut into stretches, which are then taken about 0.618 of the share apart. That
/// order visits each stretch once in a pass, and spreads any few of them evenly over the share.
class Cursor {
 public:
  Cursor() = default;
  /// `start` runs from 0 to below 1. A `stretch` of 0 steps leaves the share in one piece.
  Cursor(Range share, double start, uint64_t stretch)
      : share_(share), stretch_(stretch > 0 ? stretch : std::max<uint64_t>(share.count, 1)) {
    constexpr double kGoldenSection = 0.6180339887498949;
    stretches_ = std::max<uint64_t>((share.count + stretch_ - 1) / stretch_, 1);
    stride_ = static_cast<uint64_t>(kGoldenSection * static_cast<double>(stretches_));
    while (std::gcd(stride_, stretches_) != 1) ++stride_;
    const auto offset = static_cast<uint64_t>(start * static_cast<double>(share.count));
    enter(offset / stretch_);
    step_ = share.first + offset;
  }

  const Range& share() const { return share_; }

  /// Moves over the next steps, at most `most`, for as long as they are consecutive.
  Range take(uint64_t most) {
    const Range taken{step_, std::min(most, end_ - step_)};
    step_ += taken.count;
    if (step_ == end_) enter((((end_ - 1 - share_.first) / stretch_) + stride_) % stretches_);
    return taken;
  }

  /// Replaces `accesses` with those of the next step.
  void advance(const Kernel& kernel, std::vector<Access>& accesses) {
    accesses.clear();
    kernel.generate(share_, take(1).first, accesses);
  }

  /// This many steps are still to be timed.
  uint64_t steps_left = 0;

 private:
  void enter(uint64_t index) {
    step_ = share_.first + (index * stretch_);
    end_ = std::min(step_ + stretch_, share_.first + share_.count);
  }

  Range share_{};
  uint64_t stretch_ = 1;
  uint64_t stretches_ = 1;
  uint64_t stride_ = 0;
  uint64_t step_ = 0;
  /// The current stretch ends before this step.
  uint64_t end_ = 0;
};

}  // namespace orrery::knl_memory
