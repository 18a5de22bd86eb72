// SPDX-License-Identifier: BSD-3-Clause
#include "batch/slurm_backfill.h"

#include "batch/pool_plan.h"

namespace orrery::batch {
namespace {

/// Slurm's own search costs too much beyond this many nodes.
constexpr uint32_t kMostNodesPlannedSingly = 64;

/// Owners have the same number if they agree in all of the `names`.
std::vector<uint32_t> groupsOf(const std::vector<Owner>& owners,
                               std::initializer_list<std::string Owner::*> names) {
  std::map<std::vector<std::string>, uint32_t> numbers;
  std::vector<uint32_t> groups;
  for (const Owner& owner : owners) {
    std::vector<std::string> key;
    for (const auto name : names) key.push_back(owner.*name);
    groups.push_back(numbers.try_emplace(std::move(key), numbers.size()).first->second);
  }
  return groups;
}

}  // namespace

std::vector<Param> SlurmBackfill::params() {
  const auto most = [](const char* name, const char* what) {
    return Param::integer(name, "0",
                          concat("A backfill pass ", what, ". With 0 there is no limit."));
  };
  return {
      Param::quantity("bf_window", "s", "1d",
                      "A backfill reservation starts at most this far ahead."),
      Param::quantity("bf_resolution", "s", "60s",
                      "The times of backfill reservations are rounded down to multiples of this.")
          .atLeast("1s"),
      Param::quantity("bf_window_linear", "s", "0s",
                      "Backfill estimates a job's start by ending the running jobs in ever longer "
                      "windows of time. The windows grow by this step, or with 0s they double."),
      Param::integer("bf_max_job_test", "500", "A backfill pass tries at most this many jobs.")
          .atLeast("1"),
      most("bf_max_job_user", "tries at most this many jobs of each user"),
      most("bf_max_job_part", "tries at most this many jobs of each partition"),
      most("bf_max_job_user_part", "tries at most this many jobs of each user in each partition"),
      most("bf_max_job_assoc", "tries at most this many jobs of each user in each account"),
      most("bf_max_job_start", "starts at most this many jobs"),
      most("bf_job_part_count_reserve", "makes at most this many reservations in each partition"),
      Param::quantity(
          "bf_min_age_reserve", "s", "0s",
          "A job gets a backfill reservation only once it has been in the queue this long."),
      Param::integer("bf_min_prio_reserve", "0",
                     "A job gets a backfill reservation only if it has at least this priority."),
      Param::choice(
          "reservations", {"auto", "nodes", "counts"}, "auto",
          concat("A backfill pass reserves particular nodes as Slurm does, or only counts "
                 "of identical nodes, which is much faster. With auto it reserves nodes if "
                 "there are up to ",
                 kMostNodesPlannedSingly, ".")),
  };
}

SlurmBackfill::SlurmBackfill(Scheduler& scheduler, const Multifactor& priorities,
                             const Params& params)
    : scheduler_(scheduler),
      priorities_(priorities),
      window_(scheduler.timeBase().ticks(params.number("bf_window"))),
      window_step_(scheduler.timeBase().ticks(params.number("bf_window_linear"))),
      resolution_(scheduler.timeBase().ticks(params.number("bf_resolution"))),
      least_age_(scheduler.timeBase().ticks(params.number("bf_min_age_reserve"))),
      least_priority_(params.integer("bf_min_prio_reserve")),
      most_tried_(params.integer("bf_max_job_test")),
      most_started_(params.integer("bf_max_job_start")),
      plans_by_nodes_(params.text("reservations") == "auto"
                          ? scheduler.cluster().size() <= kMostNodesPlannedSingly
                          : params.text("reservations") == "nodes") {
  const std::vector<Owner>& owners = scheduler.log().owners;
  const auto quota = [&](const char* name, std::initializer_list<std::string Owner::*> names) {
    return Quota{params.integer(name), groupsOf(owners, names),
                 std::vector<int64_t>(owners.size())};
  };
  for (const Quota& one :
       {quota("bf_max_job_user", {&Owner::user}), quota("bf_max_job_part", {&Owner::partition}),
        quota("bf_max_job_user_part", {&Owner::user, &Owner::partition}),
        quota("bf_max_job_assoc", {&Owner::user, &Owner::account})}) {
    if (one.most > 0) quotas_.push_back(one);
  }
  reservations_ = quota("bf_job_part_count_reserve", {&Owner::partition});
}

bool SlurmBackfill::mayReserve(uint32_t id) const {
  return priorities_.priority(id) >= least_priority_ &&
         scheduler_.now() - scheduler_.state(id).queued >= least_age_;
}

std::vector<uint32_t> SlurmBackfill::jobsToTry() {
  std::vector<uint32_t> ids;
  for (const uint32_t id : scheduler_.queue()) {
    const uint32_t owner = scheduler_.job(id).owner;
    const auto is_spent = [&](const Quota& quota) {
      return quota.tried[quota.group_of_owner[owner]] == quota.most;
    };
    if (std::any_of(quotas_.begin(), quotas_.end(), is_spent) || !scheduler_.mayStart(id)) continue;
    for (Quota& quota : quotas_) ++quota.tried[quota.group_of_owner[owner]];
    ids.push_back(id);
    if (ids.size() == most_tried_) break;
  }
  for (const uint32_t id : ids) {
    const uint32_t owner = scheduler_.job(id).owner;
    for (Quota& quota : quotas_) quota.tried[quota.group_of_owner[owner]] = 0;
    reservations_.tried[reservations_.group_of_owner[owner]] = 0;
  }
  return ids;
}

/// Reservations matter only to the later jobs that could start now. So the pass ends at the last of
/// those, and each reservation may bring that end closer.
void SlurmBackfill::run() {
  if (scheduler_.cluster().freeCores() == 0) return;
  std::vector<uint32_t> ids = jobsToTry();
  while (!ids.empty() && !scheduler_.fitsNow(ids.back())) ids.pop_back();
  if (ids.empty()) return;
  const std::unique_ptr<Plan> plan = plans_by_nodes_
                                         ? planByNodes(scheduler_, resolution_, window_step_)
                                         : std::make_unique<PoolPlan>(scheduler_, resolution_);
  int64_t started = 0;
  for (size_t place = 0; place < ids.size(); ++place) {
    const uint32_t id = ids[place];
    if (!scheduler_.mayStart(id)) continue;
    int64_t& reserved = reservations_.tried[reservations_.group_of_owner[scheduler_.job(id).owner]];
    if (plan->tryStart(id)) {
      scheduler_.noteBackfilled(id);
      if (++started == most_started_) return;
    } else if (mayReserve(id) && (reservations_.most == 0 || reserved < reservations_.most) &&
               plan->reserve(id, after(scheduler_.now(), window_))) {
      ++reserved;
    } else {
      continue;
    }
    while (ids.size() > place + 1 && !plan->hasRoomNow(ids.back())) ids.pop_back();
  }
}

}  // namespace orrery::batch
