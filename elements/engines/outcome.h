// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "core/results.h"
#include "core/time.h"

namespace orrery {

/// How a run ended, for one component or merged over all.
struct Outcome {
  Results results;
  /// Components that held the run and never released it.
  std::vector<std::string> unfinished;
  /// Events asked for less events handled. Over all components, zero means that none is left.
  int64_t pending_events = 0;
  /// Whether some link leads to another library, whose events are not counted.
  bool has_outsiders = false;
  uint64_t handled_events = 0;
  Time last_event = 0;

  void merge(const Outcome& other);
  /// Throws RunError, showing who waits for whom, if the run deadlocked or left work undone.
  void requireFinished() const;
  /// Throws RunError if a metric that must be zero is not.
  void requireInvariants() const;
  void serialize(Archive& archive) {
    archive(results, unfinished, pending_events, has_outsiders, handled_events, last_event);
  }
};

}  // namespace orrery
