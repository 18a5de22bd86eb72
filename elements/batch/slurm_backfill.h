// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "batch/multifactor.h"

namespace orrery::batch {

/// This is Slurm's backfill scheduler. A pass goes down the queue, starts each job that delays none
/// before it, and reserves nodes for the others. No reservation outlasts the pass.
class SlurmBackfill {
 public:
  static std::vector<Param> params();
  SlurmBackfill(Scheduler& scheduler, const Multifactor& priorities, const Params& params);

  void run();
  /// A job that is too young or too low in priority has no reservation, and holds up no other.
  bool mayReserve(uint32_t id) const;

 private:
  /// A pass tries at most `most` jobs of each user, or of each other such group.
  struct Quota {
    int64_t most = 0;
    std::vector<uint32_t> group_of_owner;
    std::vector<int64_t> tried;
  };

  std::vector<uint32_t> jobsToTry();

  Scheduler& scheduler_;
  const Multifactor& priorities_;
  const Time window_;
  const Time window_step_;
  const Time resolution_;
  const Time least_age_;
  const int64_t least_priority_;
  const size_t most_tried_;
  const int64_t most_started_;
  bool plans_by_nodes_;
  std::vector<Quota> quotas_;
  Quota reservations_;  ///< This counts each partition's reservations in a pass.
};

}  // namespace orrery::batch
