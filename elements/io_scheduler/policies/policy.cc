// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/policies/policy.h"

#include <cmath>

#include "core/plugins.h"

namespace orrery::io {
namespace {

/// The search for how far a pattern may exceed B with a burst buffer tries this many patterns.
constexpr int kBufferTrials = 6;

const bool kRegistered = Registry<PolicyChoice>::add("none", {});

bool isOnline(const Params& params) { return policyChoice(params.text("policy")).rank != nullptr; }

/// A plugin's policy is given gamma too, so only our own are known to ignore it.
bool readsGamma(const Params& params) {
  const auto rank = policyChoice(params.text("policy")).rank;
  for (const char* other : {"none", "fcfs", "round-robin", "min-dilation", "max-sys-eff"}) {
    if (rank == policyChoice(other).rank) return false;
  }
  return true;
}

/// A request's place in the order of service. A sort of these is much of a crowded run's cost.
struct Place {
  /// It has the first part of the rank, and is higher still if started transfers go before it.
  int64_t tier = 0;
  double value = 0;
  size_t index = 0;

  bool operator<(const Place& other) const {
    if (tier != other.tier) return tier < other.tier;
    return value < other.value || (!(other.value < value) && index < other.index);
  }
};

}  // namespace

bool addOnlinePolicy(const std::string& name, Rank (*rank)(const Candidate&),
                     const std::vector<Param>& params) {
  const bool added = Registry<PolicyChoice>::add(name, {nullptr, rank}) &&
                     Registry<PolicyChoice>::add("priority-" + name, {nullptr, rank, true});
  return noteEntry(added, "policy", name, params);
}

std::vector<Param> policyParams() {
  return std::vector{
             Param::choice("policy", Registry<PolicyChoice>::names(), "hybrid",
                           "This policy decides which jobs move data. persched and best plan a "
                           "repeating pattern, and none lets the jobs compete. hybrid is persched "
                           "for long jobs without jitter, and min-dilation for the rest. The "
                           "others are online, and decide at every transfer.")
                 .picksPolicy("IoSubComponent"),
             Param::number("gamma", "0.5",
                           "The policy min-max first serves the jobs that run below this share of "
                           "their efficiency alone.")
                 .atMost("1")
                 .needs("the policy min-max", readsGamma),
             Param::flag(
                 "partial_grants", "on",
                 "An online policy gives any remaining bandwidth to the next transfer in line. "
                 "With off, a transfer gets all the bandwidth that it can use, or none.")
                 .needs("an online policy", isOnline),
         } +
         Search::params() + policiesParams("policy");
}

const PolicyChoice& policyChoice(const std::string& name) {
  return Registry<PolicyChoice>::get(name, "policy");
}

Pattern makePattern(const PolicyChoice& policy, const Search& search, const Platform& platform,
                    const std::vector<Job>& jobs) {
  const auto plan_with = [&](decltype(policy.plan) plan, double intake) {
    Platform limited = platform;
    limited.buffer_bandwidth = intake;
    Packer packer(limited, jobs);
    return packer.patternOf(plan(packer, search));
  };
  const bool buffered = platform.intake() > platform.bandwidth;
  Pattern best = plan_with(buffered ? perSched : policy.plan, platform.bandwidth);
  if (const std::string broken = violation(platform, jobs, best); !broken.empty()) {
    throw RunError("a pattern failed its check, which is a bug in Orrery: ", broken);
  }
  if (!buffered) return best;

  // A burst buffer lets a pattern exceed B for a while. Bisect for how far, before it overflows.
  double best_intake = platform.bandwidth;
  const auto fits = [&](decltype(policy.plan) plan, double intake) {
    Pattern pattern = plan_with(plan, intake);
    if (!violation(platform, jobs, pattern).empty()) return false;
    if (search.value(scoreOf(platform, jobs, pattern)) >
        search.value(scoreOf(platform, jobs, best))) {
      best = std::move(pattern);
      best_intake = intake;
    }
    return true;
  };
  double low = platform.bandwidth;
  double high = platform.intake();
  for (int trial = 0; trial < kBufferTrials && low < high; ++trial) {
    const double intake = trial == 0 ? high : std::sqrt(low * high);
    (fits(perSched, intake) ? low : high) = intake;
  }
  if (policy.plan != perSched && !fits(policy.plan, best_intake)) {
    fits(policy.plan, platform.bandwidth);
  }
  return best;
}

void grant(const PolicyChoice& policy, const GrantOptions& options, const TimeBase& time_base,
           Time now, Backlog& backlog) {
  double all_wanted = 0;
  for (const Request& request : backlog.requests) all_wanted += request.job_state.bandwidth;
  if (all_wanted < backlog.bandwidth * (1 - 1e-6)) {  // The order cannot matter.
    for (Request& request : backlog.requests) request.granted = request.job_state.bandwidth;
    return;
  }
  std::vector<Place> order(backlog.requests.size());
  for (size_t index = 0; index < order.size(); ++index) {
    const Request& request = backlog.requests[index];
    const JobState& job_state = request.job_state;
    Candidate candidate{options.params, time_base, now, options.gamma};
    candidate.job = request.application;
    candidate.processors = job_state.processors;
    candidate.bandwidth = job_state.bandwidth;
    candidate.started = request.started;
    candidate.asked = request.asked;
    candidate.last_served = job_state.last_served;
    candidate.efficiency = job_state.work / time_base.seconds(now - job_state.admitted);
    candidate.solo_efficiency = job_state.solo_efficiency;
    const auto [tier, value] = policy.rank(candidate);
    const bool waits = policy.finishes_started && !request.started;
    order[index] = {(waits ? int64_t{1} << 32U : 0) + tier, value, index};
  }
  std::sort(order.begin(), order.end());
  double left = backlog.bandwidth;
  for (const Place& place : order) {
    Request& request = backlog.requests[place.index];
    const double wanted = std::min(backlog.bandwidth, request.job_state.bandwidth);
    if (!options.partial && wanted > left * (1 + 1e-9)) continue;
    request.granted = std::min(left, wanted);
    left -= request.granted;
    if (left < 1e-9 * backlog.bandwidth) break;
  }
}

}  // namespace orrery::io
