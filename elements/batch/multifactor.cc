// SPDX-License-Identifier: BSD-3-Clause
#include "batch/multifactor.h"

#include <numeric>

namespace orrery::batch {

std::vector<Param> Multifactor::params() {
  const auto weight = [](const char* name, const char* help) {
    return Param::number(concat("priority_weight_", name), "0", help).atMost("4294967295");
  };
  return {
      weight(
          "age",
          "A job that has waited for priority_max_age has this much more priority than a new one."),
      weight("fairshare", "The best fair-share factor adds this much priority."),
      weight("job_size", "A job of the whole machine has this much more priority than a tiny one."),
      Param::quantity("priority_max_age", "s", "7d", "A job gains priority until it is this old.")
          .positive(),
      Param::quantity(
          "priority_decay_half_life", "s", "7d",
          "For fair share, past use counts half after this long. With 0s it never decays."),
      Param::quantity("priority_calc_period", "s", "5min", "Priorities are updated this often.")
          .atLeast("1s"),
      Param::flag("priority_favor_small", "off",
                  "The factor for a job's size favours small jobs, and not large ones."),
      Param::flag("small_relative_to_time", "off",
                  "For its priority, a job's size is divided by its time limit."),
      Param::flag("accrue_always", "off", "A job ages from its submission, even while it is held."),
      Param::flag(
          "fair_tree", "on",
          "Fair share follows Slurm's Fair Tree. With off, it follows Slurm's classic formula."),
      Param::number("fair_share_dampening_factor", "1",
                    "The classic formula of fair share divides a user's past use by this factor.")
          .positive(),
  };
}

Multifactor::Multifactor(Scheduler& scheduler, const Params& params)
    : scheduler_(scheduler),
      age_weight_(params.number("priority_weight_age")),
      share_weight_(params.number("priority_weight_fairshare")),
      size_weight_(params.number("priority_weight_job_size")),
      favors_small_(params.flag("priority_favor_small")),
      is_size_relative_(params.flag("small_relative_to_time")),
      accrues_always_(params.flag("accrue_always")),
      max_age_(params.number("priority_max_age") / scheduler.timeBase().seconds(1)),
      period_(scheduler.timeBase().ticks(params.number("priority_calc_period"))),
      changes_(age_weight_ > 0 || share_weight_ > 0),
      fair_share_(scheduler.log().associations,
                  {params.number("priority_calc_period"), params.number("priority_decay_half_life"),
                   params.flag("fair_tree"), params.number("fair_share_dampening_factor")}),
      ranks_(scheduler.log().jobs.size()),
      period_end_(period_ - (scheduler.timeBase().ticks(params.number("uptime")) % period_)) {}

void Multifactor::catchUp() {
  if (!changes_ || scheduler_.now() < period_end_) return;
  const uint64_t periods = ((scheduler_.now() - period_end_) / period_) + 1;
  if (share_weight_ > 0) fair_share_.endPeriods(periods);
  period_end_ += periods * period_;
  has_changed_ = true;
}

bool Multifactor::update() {
  catchUp();
  if (!std::exchange(has_changed_, false)) return false;
  for (const uint32_t id : scheduler_.queue()) reckon(ranks_[id]);
  scheduler_.sortQueue();
  return true;
}

void Multifactor::noteQueued(uint32_t id) {
  catchUp();
  const QueuedJob& job = scheduler_.job(id);
  const Owner& owner = scheduler_.owner(id);
  const double fixed = owner.priority + scheduler_.log().request_priorities[job.request] +
                       (size_weight_ * sizeFactor(id));
  reckon(ranks_[id] = {static_cast<int32_t>(owner.tier), scheduler_.arrivalOf(id), 0, fixed,
                       accrues_always_ ? job.submit : scheduler_.now(), owner.association});
}

void Multifactor::reckon(Rank& rank) const {
  const double age = static_cast<double>(scheduler_.now() - rank.aging_since) / max_age_;
  const double sum = rank.fixed + (age_weight_ * std::min(age, 1.0)) +
                     (share_weight_ * fair_share_.factor(rank.association));
  rank.priority = static_cast<int64_t>(std::clamp(sum, 1.0, double{UINT32_MAX}));
}

double Multifactor::sizeFactor(uint32_t id) const {
  const Request& request = scheduler_.request(id);
  const Cluster& cluster = scheduler_.cluster();
  const double of_nodes = static_cast<double>(request.least_nodes) / cluster.size();
  const double of_cores = static_cast<double>(request.cores) / static_cast<double>(cluster.cores());
  const double minutes = scheduler_.timeBase().seconds(scheduler_.job(id).limit) / 60;
  const double size = is_size_relative_ ? std::max(of_nodes, of_cores) / std::max(minutes, 1.0)
                                        : (of_nodes + of_cores) / 2;
  return favors_small_ ? 1 - size : size;
}

void Multifactor::charge(uint32_t id, const Allocation& allocation, double sign) {
  if (share_weight_ == 0) return;
  catchUp();
  Resources held;
  for (const Share& share : allocation) held.add(share.held, 1);
  const Owner& owner = scheduler_.owner(id);
  std::array<double, 4> costs = owner.billing;
  const std::array<int64_t, 4> amounts{held.cores, held.memory, held.gpus,
                                       static_cast<int64_t>(allocation.size())};
  for (size_t kind = 0; kind < costs.size(); ++kind)
    costs[kind] *= static_cast<double>(amounts[kind]);
  const double rate = owner.bills_largest ? *std::max_element(costs.begin(), costs.end())
                                          : std::accumulate(costs.begin(), costs.end(), 0.0);
  fair_share_.changeRate(owner.association, sign * rate,
                         scheduler_.timeBase().seconds(period_end_ - scheduler_.now()));
}

}  // namespace orrery::batch
