// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <utility>

#include "io_scheduler/messages.h"

namespace orrery::io {

/// The chunks of one transfer whose data comes through I/O nodes. Each waits in its I/O node until
/// the storage has moved it. The chunks of different streams take turns, so that no target idles
/// while another's pass.
class ChunkQueue {
 public:
  ChunkQueue() = default;
  ChunkQueue(uint32_t job, double bytes) : job_(job), to_come_(bytes), unreleased_(bytes) {}

  /// Tells an I/O node that it need not hold a chunk of a job that was killed.
  static void dismiss(Context& context, Port server, uint32_t job, uint32_t ticket);

  uint32_t job() const { return job_; }
  bool empty() const { return held_.empty(); }
  bool expects(uint64_t bytes) const { return static_cast<double>(bytes) <= to_come_; }
  /// Returns whether every chunk has come, has been released, and has reached its target.
  bool isDone() const { return to_come_ == 0 && held_.empty() && unstored_ == 0; }
  /// Returns how much of the transfer is left once the first chunk, which must exist, has moved.
  double bytesAfterFirst() const { return unreleased_ - held_.begin()->second.bytes; }

  void hold(Time now, Port server, const Store& store);
  /// Lets the first chunk go on, and tells its I/O node how long it has waited and for whom.
  void releaseFirst(Context& context);
  void dismissAll(Context& context) const;
  /// Counts a released chunk that has reached its target.
  void noteStored() { --unstored_; }

  /// The chunks have waited this much longer than they would alone, because of the job `rival`.
  void noteLost(double seconds, uint32_t rival) {
    lost_s_ += seconds;
    rival_ = rival;
  }
  /// A policy has held the chunks back for this much longer.
  void noteDenied(double seconds) { denied_s_ += seconds; }

  void serialize(Archive& archive) {
    archive(job_, to_come_, unreleased_, held_, turns_, arrivals_, unstored_, lost_s_, denied_s_,
            rival_);
  }

 private:
  struct Held {
    Port server = 0;
    uint32_t ticket = 0;
    double bytes = 0;
    /// The chunk came at this time, when the queue had the following two sums.
    Time since = 0;
    double lost_s = 0;
    double denied_s = 0;
  };

  uint32_t job_ = 0;
  double to_come_ = 0;     ///< These bytes have yet to reach an I/O node.
  double unreleased_ = 0;  ///< These bytes are still to come, or are held.
  /// The key of a chunk is its turn, and then its place in the order of arrival.
  std::map<std::pair<uint64_t, uint64_t>, Held> held_;
  std::map<uint64_t, uint64_t> turns_;  ///< Each stream has its next turn here.
  uint64_t arrivals_ = 0;
  uint64_t unstored_ = 0;  ///< This many chunks have yet to reach their targets.
  double lost_s_ = 0;
  double denied_s_ = 0;
  uint32_t rival_ = endpoint::kNoJob;
};

}  // namespace orrery::io
