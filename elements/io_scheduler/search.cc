// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/search.h"

#include "core/error.h"
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// A pattern that could hold more instances than this is refused.
constexpr double kMostInstances = 1e7;

bool plans(const Params& params) { return policyChoice(params.text("policy")).plan != nullptr; }
bool climbs(const Params& params) { return params.text("policy") == "best"; }

}  // namespace

std::vector<Param> Search::params() {
  const std::string pattern = "a pattern, which persched and best make for periodic jobs";
  return {
      Param::choice(
          "objective", {"efficiency", "dilation"}, "efficiency",
          "A pattern is chosen for the highest SysEfficiency, or for the lowest Dilation.")
          .needs(pattern, plans),
      Param::number("period_range", "10",
                    "The longest period that is tried is this many times the shortest that could "
                    "hold every job (K').")
          .atLeast("1")
          .atMost("1e4")
          .needs(pattern, plans),
      Param::number("epsilon", "0.01", "Each period tried is longer than the last by this share.")
          .atLeast("1e-5")
          .atMost("1")
          .needs(pattern, plans),
      Param::number("period_slack", "1",
                    "The first period that is tried is the longest cycle of a job alone, plus this "
                    "many times the shortest transfer. With 0, as in the paper's text, that job "
                    "has no time to let another go first.")
          .atMost("100")
          .needs(pattern, plans),
      Param::number("stretch", "4",
                    "The policy best may choose a period this many times as long as the longest "
                    "that persched tries.")
          .atLeast("1")
          .atMost("1e3")
          .needs("the policy best", climbs),
      Param::number("effort", "1",
                    "The policy best spends this many times its usual work on its search.")
          .atMost("1e4")
          .needs("the policy best", climbs),
  };
}

Search Search::of(const Params& params) {
  return {params.text("objective") == "dilation" ? Objective::Dilation : Objective::Efficiency,
          params.number("period_range"),
          params.number("epsilon"),
          params.number("period_slack"),
          params.number("stretch"),
          params.number("effort")};
}

// The authors rounded the longest solo cycle up by hand, which left that job room to let another
// go first. One transfer is that room.
double Search::shortestPeriod(const Packer& packer) const {
  double transfer = packer.longestCycle();
  for (const Job& job : packer.jobs()) {
    transfer = std::min(transfer, job.volume / packer.platform().soloBandwidth(job));
  }
  return packer.longestCycle() + period_slack * transfer;
}

// A period must also carry one volume of every job, and on a crowded platform that takes longer
// than any solo cycle.
double Search::endOfRange(const Packer& packer) const {
  double volume = 0;
  for (const Job& job : packer.jobs()) volume += job.volume;
  return period_range * std::max(shortestPeriod(packer), volume / packer.platform().bandwidth);
}

double Search::longestPeriod(const Packer& packer) const {
  const auto [shortest, longest] =
      std::minmax_element(packer.cycles().begin(), packer.cycles().end());
  if (mostInstances(packer) > kMostInstances) {
    throw InputError("the jobs' cycles run from ", *shortest, " s to ", *longest,
                     " s, so a pattern would hold over ", kMostInstances,
                     " instances; lower period_range, mark the shortest job as not periodic, or "
                     "choose hybrid or an online policy");
  }
  return endOfRange(packer);
}

}  // namespace orrery::io
