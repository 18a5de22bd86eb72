// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <vector>

#include "io_scheduler/messages.h"

namespace orrery::io {

/// A job's table, repeated without end on the engine's clock. Its turns, one for each instance, are
/// numbered from some time before the table took effect.
class Timetable {
 public:
  using Turn = uint64_t;

  Timetable() = default;
  Timetable(const TimeBase& time_base, const Assign& assigned);

  Time period() const { return period_; }
  uint64_t turnsPerPeriod() const { return firsts_.size() - 1; }
  Time start(Turn turn) const { return clock(turn, slots_[firsts_[index(turn)]].start); }
  Time end(Turn turn) const { return clock(turn, slots_[firsts_[index(turn) + 1] - 1].end); }
  std::vector<Pacing::Slot> slots(Turn turn) const;
  /// The first turn that ends after `time`.
  Turn firstOpen(Time time) const;

  void serialize(Archive& archive) { archive(time_base_, slots_, firsts_, period_, since_, lead_); }

 private:
  size_t index(Turn turn) const { return turn % turnsPerPeriod(); }
  /// Times from before the table took effect come out as 0.
  Time clock(Turn turn, Time offset) const;

  TimeBase time_base_;
  std::vector<Pacing::Slot> slots_;
  /// It has the index of each instance's first slot, and then the number of slots.
  std::vector<size_t> firsts_;
  Time period_ = 0;
  Time since_ = 0;
  Time lead_ = 0;  ///< The period of turn 0 began this long before `since_`.
};

}  // namespace orrery::io
