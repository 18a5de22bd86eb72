// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the elements that run many trials have in common.

#include <algorithm>
#include <cmath>

#include "core/model.h"
#include "core/params.h"

namespace orrery::batch {

/// This takes the mean of independent trials.
struct Mean {
  void add(double value) {
    ++count;
    sum += value;
    squares += value * value;
  }
  double value() const { return sum / count; }
  /// Returns half the width of the 95% confidence interval.
  double margin() const {
    const double variance = std::max((squares / count) - (value() * value()), 0.0);
    return count < 2 ? 0 : 1.96 * std::sqrt(variance / (count - 1));
  }

  double count = 0;
  double sum = 0;
  double squares = 0;
};

/// Hosts a study whose trials take none of the engine's time. It is built from `(const Params&)`,
/// and has `run(Results&)`.
template <class Study>
class StudyModel final : public Model {
 public:
  StudyModel(Context& context, Params params)
      : context_(context), params_(std::move(params)), study_(params_) {
    context.hold();
  }

  void start() override { context_.wakeAt(1, 0); }
  void wake(uint64_t /*tag*/) override {
    study_.run(results_);
    context_.release();
  }
  void finish(Results& results) override { results.merge(results_); }
  void serialize(Archive& archive) override { archive(results_); }

 private:
  Context& context_;
  const Params params_;
  Study study_;
  Results results_;
};

}  // namespace orrery::batch
