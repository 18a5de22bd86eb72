// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/measurement.h"

namespace orrery::knl_memory {
namespace {

constexpr double kFirstAccesses = 1e6;
/// A pass of up to this many accesses is timed whole at once.
constexpr double kShortPass = 4e6;
/// No window has more accesses. These are the lines of 4 GiB, and take some tens of seconds.
constexpr double kMostAccesses = 0x1p26;
/// Each window is at least this many times as long as the one before. The bias from unlucky threads
/// falls with the square root of the length or faster, so what is left of it is at most the
/// difference between the two.
constexpr double kGrowth = 4;
/// A thread must see this many phases, pages or stretches before its batches are independent.
constexpr double kSamples = 8;
/// By the rule of three, what occurs in none of this many phases occurs in under 2% of all.
constexpr double kPhasesToSee = 150;
/// A stretch of a stream is eight small pages.
constexpr uint64_t kStreamStretch = 8 * kFrameLines;
/// A stretch of a kernel that reuses its data begins with a cold phase, so it holds many.
constexpr uint64_t kStretchPhases = 64;
/// More threads than this sample the arrays evenly enough by lying side by side.
constexpr uint32_t kFewThreads = 16;

}  // namespace

std::string convergenceWarning(const Params& params) {
  if (params.has("window")) {
    return concat("A window of ", params.text("window"), " accesses is too short to tell the time ",
                  "and bandwidth of the kernel ", params.text("kernel"), " to within ",
                  100 * Measurement::kTolerance, "%. Without a window, the run goes on until ",
                  "they have converged.");
  }
  return concat("The time and bandwidth of the kernel ", params.text("kernel"),
                " have not converged to within ", 100 * Measurement::kTolerance, "% at the limit ",
                "of ", static_cast<int64_t>(kMostAccesses), " accesses. A longer window would ",
                "narrow their interval.");
}

std::vector<Param> Measurement::params() {
  return {
      Param::integer("window", "",
                     "This many accesses are timed over all threads, and the results are scaled to "
                     "one pass. By default the window grows until the bandwidth is known to within "
                     "2%, or holds 2^26 accesses.")
          .atLeast("1")
          .atMost("1e12")
          .needs("a kernel other than a trace, which is timed whole",
                 [](const Params& params) { return !isTrace(params); }),
      Param::flag(
          "warm", "on",
          "The caches start as an earlier pass left them. For a trace, only the MCDRAM cache does.")
          .needs("an MCDRAM cache, or a kernel other than a trace",
                 [](const Params& params) { return !isTrace(params) || hasCache(params); }),
  };
}

Measurement::Measurement(const Setup& setup, Statistic latency, std::optional<double> passes,
                         double tolerance)
    : setup_(setup), latency_(latency), most_passes_(passes), tolerance_(tolerance) {
  window_.emplace(setup, latency);
  // Only the first pass is cold.
  if (!passes && !setup.params.flag("warm") && !setup.params.has("window")) most_passes_ = 1;
  const Kernel::Shape& shape = setup.kernel->shape();
  if (!shape.sweeps) return;

  const uint32_t threads = setup.chip.threads();
  const double for_each_step = kSamples * threads * shape.accesses_per_step;
  const auto phase = static_cast<double>(shape.phase_steps);
  fewest_accesses_ = std::min(kPhasesToSee * phase * shape.accesses_per_step, kShortPass);
  lasting_accesses_ = for_each_step * phase;
  if (setup.pages.differByPage()) {
    const auto page = static_cast<double>(pageLinesOf(setup.params));
    fewest_accesses_ = std::max(fewest_accesses_, kSamples * threads * page);
    lasting_accesses_ = std::max(lasting_accesses_, kSamples * threads * page);
  }
  if (setup.pages.differByRegion() && (shape.phase_steps == 1 || threads <= kFewThreads)) {
    stretch_ = std::max(kStreamStretch, kStretchPhases * shape.phase_steps);
    const double enough = for_each_step * static_cast<double>(stretch_);
    lasting_accesses_ = std::max(lasting_accesses_, enough);
    if (threads <= kFewThreads) fewest_accesses_ = std::max(fewest_accesses_, enough);
  }
}

double Measurement::passesFor(double accesses) const {
  const double pass = setup_.accessesInPass();
  const bool is_whole = pass <= kShortPass || pass <= std::min(2 * accesses, kMostAccesses);
  const double passes =
      is_whole ? std::ceil(kFirstAccesses / pass) : std::min(accesses, kMostAccesses) / pass;
  return std::min(passes, most_passes_.value_or(passes));
}

void Measurement::start() {
  if (isTrace(setup_.params)) {
    state_.passes = 1;
  } else if (setup_.params.has("window")) {
    const double passes = setup_.params.number("window") / setup_.accessesInPass();
    state_.passes = std::min(passes, most_passes_.value_or(passes));
  } else {
    // Half an access keeps rounding from leaving the window just short of the fewest.
    state_.passes = passesFor(std::max(kFirstAccesses, fewest_accesses_ + 0.5));
  }
  window_->start(state_.passes, stretch_);
}

void Measurement::advance() {
  window_->advance();
  if (window_->isDone()) conclude();
}

Measurement& Measurement::run() {
  for (start(); !isDone();) advance();
  return *this;
}

Accuracy Measurement::judge() const {
  if (isTrace(setup_.params)) return {};
  const double passes = state_.passes;
  const std::optional<Pace::Errors> errors = window_->errors();
  if (passes == most_passes_ || passes == std::round(passes)) {
    // Nothing is scaled, and only the threads' starting points are a sample.
    const bool is_steady = errors && setup_.params.flag("warm");
    return {is_steady ? std::min(errors->sampling, 1.0) : 0, true};
  }
  const double accesses = passes * setup_.accessesInPass();
  // A cold pass that comes back to its lines gets faster as the MCDRAM cache fills.
  const Kernel::Shape& shape = setup_.kernel->shape();
  const bool revisits = !shape.sweeps || shape.gathers || shape.phase_steps > 1;
  if (revisits && hasCache(setup_.params) && passes < 1 && !setup_.params.flag("warm"))
    return {1, false};
  if (!errors || (passes < 1 && accesses < fewest_accesses_)) return {1, false};

  double bias = errors->tail;
  if (accesses >= lasting_accesses_) {
    bias = errors->tail_by_chance;
    if (state_.earlier_seconds > 0) {
      bias = std::min(bias, std::abs((state_.earlier_seconds / window_->secondsForPass()) - 1));
    }
  }
  // Whole passes have no bias, so only the distance from a whole number of them counts.
  bias *= std::abs(passes - std::max(std::round(passes), 1.0)) / std::max(passes, 1.0);
  const double margin = std::min(errors->sampling + bias, 1.0);
  return {margin, margin <= tolerance_};
}

void Measurement::conclude() {
  state_.accuracy = judge();
  const double accesses = state_.passes * setup_.accessesInPass();
  if (setup_.params.has("window")) {
    // Threads that really differ in speed inflate the bound on the bias. A shorter window, which
    // counts nowhere else, shows whether they do.
    if (!state_.accuracy.converged && state_.accuracy.margin < 1 && accesses >= lasting_accesses_) {
      Window shorter(setup_, Statistic());
      for (shorter.start(state_.passes / kGrowth, stretch_); !shorter.isDone();) shorter.advance();
      state_.earlier_seconds = shorter.secondsForPass();
      state_.accuracy = judge();
    }
    state_.done = true;
    return;
  }
  // If the error falls in proportion to the length, the next window leaves 70% of the tolerance.
  // The margin is a guide to that only once a shorter window has tightened it.
  constexpr double kAim = 0.7;
  const double margin = state_.accuracy.margin;
  const bool is_guide = margin < 1 && state_.earlier_seconds > 0 && accesses >= lasting_accesses_;
  const double growth = is_guide ? margin / (kAim * tolerance_) : kGrowth;
  const double next = passesFor(accesses * std::max(growth, kGrowth));
  state_.done = state_.accuracy.converged || next <= state_.passes;
  if (state_.done) return;
  // The limit can leave a window too close to this one for their difference to bound the bias.
  const bool is_comparable = next >= (kGrowth - 0.01) * state_.passes;
  state_.earlier_seconds = is_comparable ? window_->secondsForPass() : 0;
  state_.earlier_time = now();
  state_.passes = next;
  window_.emplace(setup_, latency_).start(next, stretch_);
}

}  // namespace orrery::knl_memory
