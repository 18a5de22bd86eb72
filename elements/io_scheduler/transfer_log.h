// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <vector>

#include "core/archive.h"
#include "core/results.h"
#include "core/time.h"

namespace orrery::io {

/// Records the table `io_transfers`, which has a row for each stretch of time in which a transfer
/// keeps one rate. It covers the start of the run, until the table is full.
class TransferLog {
 public:
  struct Rate {
    uint32_t application = 0;
    double bytes_per_second = 0;
  };

  /// The table ends with the first call of `record` that finds `most_rows` in it.
  explicit TransferLog(size_t most_rows) : most_rows_(most_rows), is_recording_(most_rows > 0) {}

  bool isRecording() const { return is_recording_; }
  /// Takes the rates that all transfers have from `now` on.
  void record(Time now, const std::vector<Rate>& rates);
  /// Ends the last stretch of an application's transfer.
  void end(Time now, uint32_t application);

  void report(Results& results, const TimeBase& clock) const;
  void serialize(Archive& archive) { archive(is_recording_, open_, rows_); }

 private:
  struct Stretch {
    Rate rate;
    Time start = 0;
    Time end = 0;
  };

  const size_t most_rows_;
  bool is_recording_;
  /// Each application with a transfer has its current stretch here.
  std::map<uint32_t, Stretch> open_;
  std::vector<Stretch> rows_;
};

}  // namespace orrery::io
