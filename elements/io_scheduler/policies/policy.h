// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "core/registry.h"
#include "io_scheduler/messages.h"
#include "io_scheduler/policies/online.h"
#include "io_scheduler/search.h"

namespace orrery::io {

/// One value of the parameter `policy`: periodic if it plans, online if it ranks, or neither.
/// One that does both is hybrid: it plans for some jobs, and ranks the transfers of the others.
struct PolicyChoice {
  Packing (*plan)(Packer&, const Search&) = nullptr;
  Rank (*rank)(const Candidate&) = nullptr;
  /// Transfers that have started go before all others.
  bool finishes_started = false;

  bool isHybrid() const { return plan && rank; }

  static bool addPeriodic(const std::string& name, Packing (*plan)(Packer&, const Search&)) {
    return Registry<PolicyChoice>::add(name, {plan});
  }
};

std::vector<Param> policyParams();
const PolicyChoice& policyChoice(const std::string& name);

/// MinDilation: the job that has been slowed the most.
Rank mostSlowedFirst(const Candidate& candidate);
/// Whether a hybrid policy gives a periodic job a table. `cycles_left` is how many of its solo
/// cycles fit before its `until`.
bool suitsPattern(const Outlook& outlook, double cycles_left);

/// Returns a periodic policy's pattern, which has passed the checker.
Pattern makePattern(const PolicyChoice& policy, const Search& search, const Platform& platform,
                    const std::vector<Job>& jobs);

/// The settings of the online policies.
struct GrantOptions {
  double gamma = 0.5;
  bool partial = true;
  /// A policy with parameters of its own finds them here.
  Params params{{}, {}};
};

/// Shares out the backlog's bandwidth by an online policy.
void grant(const PolicyChoice& policy, const GrantOptions& options, const TimeBase& time_base,
           Time now, Backlog& backlog);

}  // namespace orrery::io
