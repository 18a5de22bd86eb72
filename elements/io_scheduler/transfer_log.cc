// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/transfer_log.h"

namespace orrery::io {
namespace {

/// A stretch of up to this many ticks comes from the links' latency, and is no part of the model.
constexpr Time kLinkTicks = 4;

}  // namespace

void TransferLog::record(Time now, const std::vector<Rate>& rates) {
  is_recording_ = rows_.size() < most_rows_;
  for (const Rate& rate : rates) {
    const auto open = open_.find(rate.application);
    const bool is_unchanged =
        open != open_.end() && open->second.rate.bytes_per_second == rate.bytes_per_second;
    if (is_unchanged && is_recording_) continue;
    end(now, rate.application);
    if (is_recording_) open_[rate.application] = {rate, now};
  }
}

void TransferLog::end(Time now, uint32_t application) {
  const auto open = open_.find(application);
  if (open == open_.end()) return;
  if (now - open->second.start > kLinkTicks) rows_.emplace_back(open->second).end = now;
  open_.erase(open);
}

void TransferLog::report(Results& results, const TimeBase& clock) const {
  for (const Stretch& stretch : rows_) {
    results.row("io_transfers", {{"job", stretch.rate.application},
                                 {"start_s", clock.seconds(stretch.start)},
                                 {"end_s", clock.seconds(stretch.end)},
                                 {"bandwidth_gb_s", stretch.rate.bytes_per_second / 1e9}});
  }
}

}  // namespace orrery::io
