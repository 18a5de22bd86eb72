// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "io_scheduler/pattern.h"

namespace orrery::io {

/// The bandwidth that is still free around one period, as a ring of segments.
class Timeline {
 public:
  /// The start of a segment, some whole periods on.
  struct Place {
    uint32_t segment = 0;
    uint32_t lap = 0;
  };

  /// Empties it. `instances` is about how many will be placed.
  void reset(double period, double bandwidth, size_t instances);

  double timeOf(Place place) const { return segments_[place.segment].start + place.lap * period_; }
  Place after(Place from, double delay);
  /// The earliest place from which a volume is moved in the least time, if that is at most `limit`.
  std::optional<Place> quickestStart(double volume, double bandwidth, double limit);

  /// Finds how to move a volume as early as possible from `from`, using at most `bandwidth`.
  /// Returns when that ends, or infinity if it is after `deadline`.
  double probe(Place from, double volume, double bandwidth, double deadline);
  /// When the last probe first moved anything.
  double probedStart() const { return timeOf(probed_.front().first); }
  /// Reserves what the last probe found, adds it to `table` if there is one, and returns its end.
  Place commit(Table* table, uint64_t instance);

  /// Segments visited so far: a measure of effort that is the same on every machine.
  uint64_t steps() const { return steps_; }

 private:
  struct Segment {
    double start;
    double end;
    double free;
    uint32_t next;
  };

  Place following(Place place) const {
    const uint32_t next = segments_[place.segment].next;
    return {next, place.lap + (next == 0 ? 1 : 0)};
  }
  /// Makes `time`, which lies in the segment, a boundary, and returns the place that starts there.
  Place split(Place place, double time);

  double period_ = 0;
  /// Less time or bandwidth than these is rounding error.
  double no_time_ = 0;
  double no_bandwidth_ = 0;
  std::vector<Segment> segments_;
  /// Each equal slice of the period has the latest known segment that starts before it here.
  std::vector<uint32_t> shortcuts_;
  double slices_per_second_ = 0;
  std::vector<std::pair<Place, double>> probed_;
  double probed_end_ = 0;  ///< It is counted from the start of its period.
  uint64_t steps_ = 0;
};

}  // namespace orrery::io
