// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <memory>

#include "batch/scheduler.h"

namespace orrery::batch {

/// A plan has the reservations of one pass of a backfill scheduler. Each holds whole nodes, as in
/// Slurm.
class Plan {
 public:
  virtual ~Plan() = default;

  /// Returns whether the job could start now and run to its limit, beside the reservations. An
  /// answer of no holds for the rest of the pass.
  virtual bool hasRoomNow(uint32_t id) = 0;
  /// Starts the job if it has that room.
  virtual bool tryStart(uint32_t id) = 0;
  /// Reserves the earliest room after now, unless that comes after `latest`. Returns whether it
  /// did.
  virtual bool reserve(uint32_t id, Time latest) = 0;
};

/// Returns a plan that reserves particular nodes, by Slurm's own search. Its times are rounded down
/// to multiples of `resolution`. `window_step` is Slurm's bf_window_linear.
std::unique_ptr<Plan> planByNodes(Scheduler& scheduler, Time resolution, Time window_step);

}  // namespace orrery::batch
