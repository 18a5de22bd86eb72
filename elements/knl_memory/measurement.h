// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <string>

#include "knl_memory/window.h"

namespace orrery::knl_memory {

/// How far the figures of a window can be trusted.
struct Accuracy {
  /// Half the width of the 95% interval of the bandwidth and of the time, as a share of them. It is
  /// 1 if the window was too short to give an interval.
  double margin = 0;
  bool converged = true;
};

/// The sentence that warns of a measurement with these parameters that has not converged.
std::string convergenceWarning(const Params& params);

/// Times a kernel: in the user's window, or else in ever longer ones until the bandwidth has
/// converged. The last window gives the results.
///
/// A window errs in two ways. Its rate is a sample, whose interval batch means give. And it ends
/// with its unluckiest thread, so a short one is too slow. The margin is the sum of both.
class Measurement {
 public:
  static constexpr double kTolerance = 0.02;

  static std::vector<Param> params();
  /// `passes` is all the work that there is, if the kernel does not repeat without end.
  Measurement(const Setup& setup, Statistic latency, std::optional<double> passes = std::nullopt,
              double tolerance = kTolerance);

  void start();
  /// Simulates about a microsecond.
  void advance();
  /// Starts the measurement, and advances it until it is done.
  Measurement& run();
  bool isDone() const { return state_.done; }
  /// The time on a clock on which the windows follow one another.
  Picos now() const { return state_.earlier_time + window_->now(); }

  const Window& window() const { return *window_; }
  const Accuracy& accuracy() const { return state_.accuracy; }
  void serialize(Archive& archive) { archive(state_, *window_); }

 private:
  struct State {
    /// The current window is this many passes long.
    double passes = 0;
    Picos earlier_time = 0;
    /// The window before gave this time for a pass. It is 0 if there was none.
    double earlier_seconds = 0;
    Accuracy accuracy;
    bool done = false;
  };

  /// The passes for a window of about this many accesses.
  double passesFor(double accesses) const;
  Accuracy judge() const;
  void conclude();

  const Setup& setup_;
  Statistic latency_;
  std::optional<double> most_passes_;
  double tolerance_;
  /// The steps of each stretch of a thread's share, or 0 if the share is taken in order.
  uint64_t stretch_ = 0;
  /// A window of fewer accesses may miss something that matters, and show no sign of it.
  double fewest_accesses_ = 0;
  /// In a window of fewer accesses, a thread's bad luck may last throughout.
  double lasting_accesses_ = 0;
  std::optional<Window> window_;
  State state_;
};

}  // namespace orrery::knl_memory
