// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// A job can wait a whole cycle for its first slot, which must be a small part of its run.
constexpr double kLeastInstances = 20;

/// PerSched for the jobs that suit a pattern, and MinDilation in what their slots leave free.
const bool kRegistered = Registry<PolicyChoice>::add("hybrid", {perSched, mostSlowedFirst});

}  // namespace

// A pattern holds no reserve for jitter: a job that is late by any time can miss its slots.
bool suitsPattern(const Outlook& outlook, double cycles_left) {
  const auto instances = static_cast<double>(outlook.instances);
  return outlook.exact && cycles_left >= kLeastInstances &&
         (instances == 0 || instances >= kLeastInstances);
}

}  // namespace orrery::io
