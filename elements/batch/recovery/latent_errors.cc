// SPDX-License-Identifier: BSD-3-Clause
// The element latent_errors: checkpoint and restart against algorithm-based focused recovery.

#include <cmath>

#include "batch/recovery/study.h"
#include "batch/recovery/tree_errors.h"
#include "core/element.h"
#include "core/random.h"

namespace orrery::batch {
namespace {

/// A run with more errors than this would take minutes.
constexpr double kMostErrors = 3e6;
/// With fewer errors than this, the cost of recovery is uncertain by over 20%.
constexpr double kFewestErrors = 100;
/// Beyond this many rounds of errors within recoveries, a period is taken never to end.
constexpr int kMostGenerations = 100;
constexpr size_t kMostErrorsInRecovery = 100'000;

/// All times are sums over the leaves, as in the paper.
class TreeStudy {
 public:
  explicit TreeStudy(const Params& params)
      : seed_(params.integer("seed")),
        height_(static_cast<uint32_t>(params.integer("height"))),
        leaves_(std::exp2(height_)),
        iteration_(params.number("steps") * params.number("step_time")),
        detection_(params.number("detection_time")),
        version_(params.number("version_time")),
        reload_(params.number("reload_time")),
        rate_(params.number("error_rate")),
        period_(leaves_ * leaves_ * iteration_),
        allows_several_(params.text("errors") == "any"),
        periods_(params.has("periods")
                     ? params.integer("periods")
                     : static_cast<int64_t>(std::clamp(1e5 / (rate_ * period_), 10.0, 1e6))) {
    const double errors = std::min(rate_ * period_, allows_several_ ? INFINITY : 1.0);
    if (static_cast<double>(periods_) * errors > kMostErrors) {
      throw InputError(periods_, " periods would have ", static_cast<double>(periods_) * errors,
                       " errors, but the most is ", kMostErrors,
                       "; lower periods, error_rate or height");
    }
  }

  void run(Results& results) const {
    std::vector<Mean> focused(height_ + 1);
    Mean restarted;
    double errors = 0;
    for (int64_t period = 0; period < periods_; ++period) {
      Random random(seed_, "period", period);
      const std::vector<TreeError> struck = strike(random, period_, height_);
      errors += static_cast<double>(struck.size());
      restarted.add(struck.empty() ? 0 : rollbacks(random));
      for (uint32_t level = 0; level <= height_; ++level) {
        if (std::isfinite(focused[level].sum))
          focused[level].add(struck.empty() ? 0 : focusedTime(struck, level, random) / period_);
      }
    }
    const double checkpoint = leaves_ * (detection_ + version_) / period_;
    const double each = allows_several_ ? 1 + (leaves_ * detection_ / period_) : 1;
    results.most("errors_per_period", errors / static_cast<double>(periods_));
    results.most("periods", static_cast<double>(periods_));
    if (std::isfinite(restarted.squares)) {
      results.most("restart_overhead", checkpoint + (each * restarted.value()));
      results.most("restart_overhead_margin", each * restarted.margin());
    }
    reportLevels(results, focused);
    if (errors < kFewestErrors) {
      results.warn(concat("Fewer than ", kFewestErrors,
                          " errors struck in all, so the overheads, their margins and the best "
                          "level are unreliable; give more periods."));
    }
  }

 private:
  /// Returns the errors that strike during that much computing, in a tree of that height.
  std::vector<TreeError> strike(Random& random, double seconds, uint32_t height) const {
    std::vector<TreeError> errors;
    const uint64_t mask = (uint64_t{1} << height) - 1;
    for (double left = rate_ * seconds; (left += std::log1p(-random.uniform())) > 0;) {
      errors.push_back({random.bits() & mask, random.bits() & mask});
      if (!allows_several_ || errors.size() > static_cast<size_t>(kMostErrors)) break;
    }
    return errors;
  }

  /// A period that an error has struck is computed again until none strikes it.
  double rollbacks(Random& random) const {
    if (!allows_several_) return 1;
    return 1 + std::floor(std::log1p(-random.uniform()) / std::log1p(-std::exp(-rate_ * period_)));
  }

  /// An error within a recovery is found by the next detection, as one of its own.
  double focusedTime(const std::vector<TreeError>& errors, uint32_t level, Random random) const {
    double seconds = 0;
    Repair repair = repairOf(errors, level);
    for (int generation = 0; repair.diagnosed > 0; ++generation) {
      seconds += (repair.diagnosed * (iteration_ + reload_)) +
                 (repair.recomputed * (iteration_ + version_));
      const double exposed = (repair.diagnosed + repair.recomputed) * iteration_;
      if (!allows_several_) break;
      if (generation == kMostGenerations || rate_ * exposed > kMostErrorsInRecovery)
        return INFINITY;
      repair = {};
      for (const TreeError& error : strike(random, exposed, height_)) {
        const Repair own = repairOf({error}, level);
        repair = {repair.diagnosed + own.diagnosed, repair.recomputed + own.recomputed};
      }
    }
    return seconds;
  }

  void reportLevels(Results& results, const std::vector<Mean>& focused) const {
    uint32_t best = 0;
    std::vector<double> overheads;
    for (uint32_t level = 0; level <= height_; ++level) {
      const Mean& own = focused[level];
      const double detecting = detection_ / std::exp2(level) / iteration_;
      const bool ends = std::isfinite(own.sum);
      overheads.push_back(detecting + (version_ / iteration_) + own.value());
      if (overheads[level] < overheads[best]) best = level;
      results.row("levels", {{"level", level},
                             {"overhead", ends ? overheads[level] : NAN},
                             {"margin", ends ? own.margin() : NAN},
                             {"detection", detecting},
                             {"versions", version_ / iteration_},
                             {"recovery", ends ? own.value() : NAN}});
    }
    if (!std::isfinite(overheads[best]))
      throw InputError("errors strike so often that no recovery ever ends; lower error_rate");
    results.most("best_level", best);
    results.most("focused_overhead", overheads[best]);
    results.most("focused_overhead_margin", focused[best].margin());
  }

  uint64_t seed_;
  uint32_t height_;
  double leaves_;
  double iteration_;
  double detection_;
  double version_;
  double reload_;
  double rate_;
  double period_;
  bool allows_several_;
  int64_t periods_;
};

Element describeLatentErrors() {
  return {
      "This element strikes the leaves of an N-body tree with errors that are found only later. It "
      "compares checkpoint and restart with algorithm-based focused recovery, at each level of "
      "detection.",
      {Param::integer("height", "20",
                      "The tree has 2 to this power of leaves, and as many iterations in a period.")
           .atLeast("1")
           .atMost("30"),
       Param::integer("steps", "100", "A leaf takes this many steps in an iteration.")
           .atLeast("1")
           .atMost("1e12"),
       Param::quantity("step_time", "s", "10us", "A leaf's step takes this long.")
           .atLeast("1ps")
           .atMost("1y"),
       Param::quantity("detection_time", "s", "1ms", "The detector takes this long for one leaf.")
           .atMost("1y"),
       Param::quantity("version_time", "s", "100ns",
                       "Saving a version of one leaf takes this long.")
           .atMost("1y"),
       Param::quantity("reload_time", "s", "100ns",
                       "Loading a version of one leaf takes this long.")
           .atMost("1y"),
       Param::number("error_rate", "1.15e-10",
                     "A leaf has this many errors in a second of computing.")
           .positive(),
       Param::choice("errors", {"any", "one"}, "any",
                     "With any, several errors may strike a period and its recovery. With one, a "
                     "period has at most one error, as in Cavelan et al.'s equations."),
       Param::integer("periods", "",
                      "The run simulates this many periods between checkpoints. By default it "
                      "simulates enough for about 100,000 errors.")
           .atLeast("2")
           .atMost("1e8")},
      {},
      {},
      {{"focused_overhead", "share",
        "At its best level, focused recovery adds this share to the work."},
       {"focused_overhead_margin", "share",
        "This is half the width of the 95% confidence interval of focused_overhead."},
       {"best_level", "", "It is best to run the detector once in 2 to this power of iterations."},
       {"restart_overhead", "share",
        "Checkpoint and restart adds this share to the work. The metric is missing if no period "
        "would ever get through."},
       {"restart_overhead_margin", "share",
        "This is half the width of the 95% confidence interval of restart_overhead."},
       {"errors_per_period", "",
        "This many errors strike a period on average, besides those in its recovery."},
       {"periods", "", "The means are taken over this many periods between checkpoints."}},
      buildModel<StudyModel<TreeStudy>>};
}

const bool kLatentErrorsRegistered = addElement("latent_errors", describeLatentErrors);

}  // namespace
}  // namespace orrery::batch
