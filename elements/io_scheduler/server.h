// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "contracts/files.h"
#include "core/pool.h"
#include "core/results.h"
#include "io_scheduler/shared_queue.h"

namespace orrery::io {

/// A request that has reached an I/O node.
struct Visit {
  uint32_t job = 0;
  uint32_t client = 0;  ///< The answer goes to this endpoint.
  files::Request::Body body;
};

/// The figures of a storage server. A rate that is unset is infinite.
struct ServerFigures {
  static std::vector<Param> params();
  ServerFigures(const Params& params, const TimeBase& clock);

  Time ticks(uint64_t bytes, double rate) const {
    return clock.ticks(static_cast<double>(bytes) / rate);
  }

  TimeBase clock;
  double bandwidth;
  double write_bandwidth;
  double read_bandwidth;
  double seek_s;
  double cache_bytes;
  double lock_s;
  double buffer_bytes;
  double buffer_bandwidth;
};

/// Counts each job's work in a queue, to tell how much of a wait there is due to other jobs.
class Rivals {
 public:
  struct Share {
    uint64_t foreign = 0;
    uint64_t all = 0;
    uint32_t largest = endpoint::kNoJob;

    /// Adds the other jobs' part of a wait to a request's transit.
    void blame(Time wait, endpoint::Transit& transit) const;
  };

  /// Returns what the job has found in the queue.
  Share enter(uint32_t job, uint64_t work);
  void leave(uint32_t job, uint64_t work);
  void serialize(Archive& archive) { archive(work_); }

 private:
  std::map<uint32_t, uint64_t> work_;
};

/// One I/O node with its targets. Data passes the server's own bandwidth and one target, and each
/// of those has a queue. A burst buffer takes a write in before that.
class Server {
 public:
  /// The owner calls `step` with it when its time has come.
  struct Alarm {
    enum class Kind : uint8_t { Server, Target, Answer };
    Time time = 0;
    Kind kind = Kind::Answer;
    uint32_t subject = 0;  ///< It is the target, or the request that is to be answered.
  };
  using Alarms = std::vector<Alarm>;
  struct Totals {
    uint64_t stored = 0;
    uint64_t read = 0;
    uint64_t revocations = 0;
    Time busy = 0;  ///< It is the sum over the targets, and includes `seeking` and `locking`.
    Time seeking = 0;
    Time locking = 0;
    uint64_t peak_level = 0;
  };

  explicit Server(const ServerFigures& figures) : figures_(&figures) {}

  void take(const Visit& visit, Time now, Alarms& alarms);
  /// Returns the request whose answer is due, if any is. A dropped read has no bytes.
  std::optional<Visit> step(const Alarm& alarm, Alarms& alarms);
  /// The job has left. Its coarse requests are dropped, since most of the real ones that they
  /// stand for would never have been sent.
  void abandon(uint32_t job, Time now, Alarms& alarms);
  const Totals& totals() const { return totals_; }
  /// Adds the targets that were used to the table `file_targets`.
  void reportTargets(Results& results) const;
  void serialize(Archive& archive) {
    archive(held_, own_, targets_, abandoned_, outside_buffer_, buffer_free_, level_, totals_);
  }

 private:
  struct Held {
    Visit visit;
    Time arrived = 0;
    Time queued = 0;  ///< It joined its present queue then, and needs `work` of that.
    Time work = 0;
    Rivals::Share rivals{};  ///< It found this work of other jobs in that queue.
    Time seeking = 0;
    Time locking = 0;
    bool is_buffered = false;
    uint8_t uses = 2;  ///< It is kept until it has been both served and answered.
  };
  struct Stage {
    SharedQueue queue;
    Rivals rivals;

    void serialize(Archive& archive) { archive(queue, rivals); }
  };
  struct Target {
    Stage stage;
    Time busy = 0;
    /// Each job, rank and file has its count of requests in the queue here.
    std::map<std::array<uint64_t, 3>, uint32_t> streams;
    /// Each job and file has the client that wrote it last here.
    std::map<std::pair<uint32_t, uint64_t>, uint32_t> lock_holders;

    void serialize(Archive& archive) { archive(stage, busy, streams, lock_holders); }
  };

  bool isVoid(const Held& held) const;
  void enter(Stage& stage, uint32_t handle, Time work, Time now);
  /// Returns how long the request has been in the stage.
  Time leave(Stage& stage, uint32_t handle, Time now);
  void setAlarm(Stage& stage, Alarm::Kind kind, uint32_t subject, Alarms& alarms) const;
  void carry(uint32_t handle, Time now, Alarms& alarms);
  void endCarrying(uint32_t handle, Time now, Alarms& alarms);
  void serve(uint32_t handle, Time now, Alarms& alarms);
  void endService(uint32_t handle, Time now, Alarms& alarms);
  void fillBuffer(Time now, Alarms& alarms);
  void drop(uint32_t handle);

  const ServerFigures* figures_;
  Pool<Held> held_;
  Stage own_;
  std::map<uint32_t, Target> targets_;
  std::set<uint32_t> abandoned_;         ///< These are jobs.
  std::deque<uint32_t> outside_buffer_;  ///< These writes wait for room in the burst buffer.
  Time buffer_free_ = 0;
  uint64_t level_ = 0;
  Totals totals_;
};

}  // namespace orrery::io
