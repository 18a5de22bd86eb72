// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "batch/fair_share.h"
#include "batch/scheduler.h"

namespace orrery::batch {

/// This gives the queued jobs Slurm's multifactor priority. With all weights at 0 it is
/// priority/basic.
class Multifactor {
 public:
  static std::vector<Param> params();
  Multifactor(Scheduler& scheduler, const Params& params);

  /// Works out the priorities again and sorts the queue, if a period has ended. Returns whether any
  /// could have changed.
  bool update();
  /// Returns the end of this period, or `kNever` if priorities do not change with time.
  Time nextUpdate() const { return changes_ ? period_end_ : kNever; }
  void noteQueued(uint32_t id);
  /// Fair share starts to charge for the job if `sign` is 1, and stops if it is -1.
  void charge(uint32_t id, const Allocation& allocation, double sign);

  int64_t priority(uint32_t id) const { return ranks_[id].priority; }
  bool isBefore(uint32_t one, uint32_t other) const {
    const Rank& a = ranks_[one];
    const Rank& b = ranks_[other];
    return std::tie(b.tier, b.priority, a.arrival) < std::tie(a.tier, a.priority, b.arrival);
  }

  void serialize(Archive& archive) { archive(fair_share_, ranks_, period_end_, has_changed_); }

 private:
  struct Rank {
    int32_t tier = 0;
    uint32_t arrival = 0;
    int64_t priority = 0;
    double fixed = 0;  ///< This part of the priority does not change with time.
    Time aging_since = 0;
    uint32_t association = 0;
  };

  void catchUp();
  double sizeFactor(uint32_t id) const;
  void reckon(Rank& rank) const;

  Scheduler& scheduler_;
  const double age_weight_;
  const double share_weight_;
  const double size_weight_;
  const bool favors_small_;
  const bool is_size_relative_;
  const bool accrues_always_;
  const double max_age_;  ///< It is in ticks.
  const Time period_;
  const bool changes_;

  FairShare fair_share_;
  std::vector<Rank> ranks_;
  Time period_end_;
  bool has_changed_ = false;
};

}  // namespace orrery::batch
