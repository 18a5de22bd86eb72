// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "batch/recovery/spares.h"
#include "batch/scheduler.h"
#include "batch/submission.h"
#include "contracts/node_outages.h"

namespace orrery::batch {

/// Takes failed nodes out of service, and decides what becomes of their jobs. A job with spares
/// keeps its nodes and starts again on them. Any other is requeued. Either goes on from its last
/// checkpoint. Its clock is the scheduler's.
class Recovery {
 public:
  /// The ranks of this attempt of a program must stop now.
  struct Stop {
    uint32_t id;
    bool restarts;
  };

  static std::vector<Param> params();
  static std::vector<MeasureInfo> metrics();
  /// `nodes` has the number and the count of GPUs of each of the scheduler's nodes.
  Recovery(const Params& params, const std::vector<Submission>& programs, Scheduler& scheduler,
           const std::vector<std::pair<uint32_t, uint32_t>>& nodes);

  /// Returns the time at which `advance` has work, or `kNever` if nothing is due.
  Time nextEvent();
  /// Makes the failures that are due. Call it before the scheduler's own `advance`.
  std::vector<Stop> advance(Time now);
  /// A NIC has given up a message of that job's attempt. The next `advance` acts on it, and the job
  /// starts again no sooner than `retry`.
  void noteUndeliverable(uint32_t id, std::vector<std::pair<uint32_t, Time>> cut_off, Time retry,
                         Time now);
  void noteSaved(const jobs::Saved& saved, Time now);

  /// The scheduler has given a program these nodes, in the order of `Submission::heldNodes`.
  void admit(uint32_t row, const std::vector<uint32_t>& nodes, Time now);
  /// Returns the programs that start now, with all that depends on their attempts filled in.
  std::vector<jobs::Job> takeLaunches(Time now);
  /// The program has left its nodes for good.
  void dismiss(uint32_t row) { holders_.erase(row); }
  /// These programs hold nodes, whether their ranks run or not.
  std::vector<uint32_t> holders() const;

  void report(Results& results) const;
  void serialize(Archive& archive);

 private:
  /// A holder is a program that holds nodes.
  struct Holder {
    enum class Stage : uint8_t { LacksNodes, Starts, Runs };
    Spares spares;
    Stage stage = Stage::Starts;
    /// At this time a holder that lacks nodes looks for them again, and one that `Starts` is
    /// launched. One that `Runs` was launched then.
    Time since = 0;
    uint32_t id = 0;

    void serialize(Archive& archive) { archive(spares, stage, since, id); }
  };
  /// This is a job's history of attempts, failures and checkpoints.
  struct Past {
    uint32_t failures = 0;
    uint32_t launches = 0;
    uint64_t checkpoint = 0;  ///< A program can restart from this one, which was stored at `saved`.
    Time saved = 0;
    Time work = 0;  ///< A job of a log has saved this much of its run time.
    Time ran = 0;
    Time lost = 0;
    Time retry = 0;
    bool has_failed_for_good = false;
    bool expects_restart = false;  ///< Its last ranks were told that it would start again.
    bool has_torn_checkpoints = false;
  };
  struct Saving {
    uint32_t ranks = 0;
    uint64_t imbalance = 0;
  };

  Time nextFailure();
  bool hasFailed(uint32_t row, const Past& past) const;
  void reportProgram(Results& results, uint32_t row, const Past& past, uint32_t restarts) const;
  void failNode(uint32_t number, Time until, Time now);
  void failLogged(uint32_t row, Time now);
  void failProgram(uint32_t row, Time now);
  void findNodes(uint32_t row, Time now);
  void giveUp(uint32_t row, Time now);
  jobs::Job attemptOf(uint32_t row, Holder& holder, Time now);
  double mtbfOf(const std::vector<uint32_t>& nodes) const;
  Time ticksOf(double seconds) const;

  const Params& params_;
  const std::vector<Submission>& programs_;
  Scheduler& scheduler_;
  const TimeBase clock_;
  const std::map<uint32_t, uint32_t> gpus_;
  const bool has_outages_;
  const uint32_t most_restarts_;
  const Time restart_time_;
  const Time requeue_delay_;
  Time logged_interval_ = 0;
  OutageSchedule schedule_;
  ParamText slowdowns_;

  size_t next_outage_ = 0;
  std::map<uint32_t, Time> repairs_;  ///< Each node that has failed has its last repair here.
  std::map<uint32_t, Holder> holders_;
  std::map<uint32_t, Past> pasts_;
  /// The key is an attempt and its checkpoint.
  std::map<std::pair<uint32_t, uint64_t>, Saving> savings_;
  /// These attempts have lost a message, and these nodes are cut off until a time.
  std::vector<uint32_t> broken_;
  std::vector<std::pair<uint32_t, Time>> cut_off_;
  Time told_ = kNever;  ///< A NIC reported a loss at this time, and `advance` has yet to act on it.
  uint64_t node_failures_ = 0;
  double lost_node_ticks_ = 0;
  std::vector<Stop> stops_;
};

}  // namespace orrery::batch
