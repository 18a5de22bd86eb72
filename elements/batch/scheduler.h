// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "batch/log.h"
#include "batch/placement.h"
#include "batch/policy.h"

namespace orrery::batch {

/// Takes a log's jobs from their submission to their end, and lets a `Policy` start them. Its clock
/// reads 0 when the batch element opens.
class Scheduler {
 public:
  enum class Stage : uint8_t {
    Held,  ///< It is not yet submitted, or it waits for its begin time or its dependencies.
    Queued,
    Running,
    Ended,
    Killed,
    Cancelled,
    Refused,   ///< It could never run.
    Orphaned,  ///< One of its dependencies can no longer be met.
    Failed,    ///< Failures have ended it for good.
  };
  struct State {
    Stage stage = Stage::Held;
    bool was_backfilled = false;
    uint32_t unmet = 1;         ///< It waits for this many things, among them its submission.
    uint32_t alternatives = 0;  ///< This many could still be met. It is 0 once one has been.
    uint32_t arrival = 0;
    Time queued = kNever;
    Time reserved = kNever;  ///< The policy first promised it this start.
    Time start = kNever;     ///< This is its latest start.
    Time end = kNever;
    Time leaves = kNever;   ///< It runs, and will give up its nodes then.
    Time runtime = kNever;  ///< Once it is requeued, this replaces its logged time.
    Time earlier = 0;       ///< It held nodes this long before its latest start.
    Time requeued = 0;
    Usage held{};
  };
  /// A node that is down counts as a running job until its repair. Its id is this plus its place.
  static constexpr uint32_t kClosed = 1U << 31U;
  /// This has the jobs that run, by their expected ends and their ids.
  using Running = std::map<std::pair<Time, uint32_t>, Allocation>;

  static std::vector<Param> params();
  Scheduler(const Params& params, const Log& log, const std::vector<uint32_t>& linked_nodes,
            const TimeBase& time_base);

  // A policy uses these.

  Time now() const { return now_; }
  const TimeBase& timeBase() const { return time_base_; }
  const Log& log() const { return log_; }
  const Cluster& cluster() const { return cluster_; }
  Allocator& allocator() { return allocator_; }
  const QueuedJob& job(uint32_t id) const { return log_.jobs[id]; }
  const Request& request(uint32_t id) const { return log_.requests[job(id).request]; }
  const Owner& owner(uint32_t id) const { return log_.owners[job(id).owner]; }
  const NodeSet& usableNodes(uint32_t id) const { return cluster_.nodeSet(request(id).node_set); }
  /// Some job of the log can use these nodes.
  const NodeSet& usableNodes() const { return usable_; }
  const State& state(uint32_t id) const { return states_[id]; }
  /// The jobs are numbered by their submit times, and then by their lines.
  uint32_t arrivalOf(uint32_t id) const { return states_[id].arrival; }
  /// A job that starts stays in the queue until `Policy::schedule` returns.
  const std::vector<uint32_t>& queue() const { return queue_; }
  const Running& running() const { return running_; }

  /// Returns whether the job is still waiting, and its owner's limits let it start.
  bool mayStart(uint32_t id) const {
    return states_[id].stage == Stage::Queued && (used_.empty() || isWithinLimits(id));
  }
  /// Returns whether the limits that two jobs share let both start.
  bool mayBothStart(uint32_t one, uint32_t other) const;
  /// If a limit on its owner's nodes narrows the job's choice `among` some, this returns what is
  /// left of it. A node counts once, however many of the owner's jobs are on it.
  std::optional<NodeSet> withinNodeLimits(uint32_t id, const NodeSet& among) const;
  bool fitsNow(uint32_t id) const;
  /// Starts the job on some of the `allowed` nodes, if they have room. They must all be usable.
  bool tryStart(uint32_t id, const NodeSet& allowed);
  /// The `allocator` made the allocation, from what is free now. A job that was cancelled before it
  /// ran leaves instead, and holds nothing.
  void start(uint32_t id, Allocation allocation);
  void noteBackfilled(uint32_t id) { states_[id].was_backfilled = true; }
  void noteReserved(uint32_t id, Time start);
  /// Call this when `Policy::isBefore` has changed its mind.
  void sortQueue();
  /// Asks for a call of `Policy::schedule`. Every such call cancels the requests before it.
  void wakeAt(Time time) { wake_ = std::min(wake_, time); }

  // The batch element uses these.

  /// Returns the time at which `advance` has work, or `kNever` if nothing is due.
  Time nextEvent() const;
  /// Does all that is due by `now`. Returns the programs that have started, with their allocations.
  std::vector<std::pair<uint32_t, Allocation>> advance(Time now);
  /// A program leaves its nodes at `time`.
  void endProgram(uint32_t id, Time time, bool is_killed);
  /// No job gets the node before `until`. Like `requeue` and `abort`, this takes effect in the next
  /// call of `advance`.
  void closeNode(uint32_t node, Time now, Time until);
  /// The job gives up its nodes, joins the queue after `delay`, and will then run for `runtime`.
  void requeue(uint32_t id, Time now, Time delay, Time runtime);
  /// The job gives up its nodes, and has failed for good.
  void abort(uint32_t id, Time now);
  /// These jobs hold the node, and are not about to leave it at `now`.
  std::vector<uint32_t> jobsOn(uint32_t node, Time now) const;
  Time killTime(uint32_t id) const {
    return after(after(states_[id].start, job(id).limit), policy_->overrun());
  }
  /// This many jobs have yet to end, or to leave the queue.
  size_t unfinished() const { return unfinished_; }
  /// Says why a job can never run. It is empty for one that can.
  std::string refusalOf(uint32_t id) const;
  /// Each job that has started has its allocation here, unless the log is too long for that.
  const std::map<uint32_t, Allocation>& allocations() const { return allocations_; }

  void serialize(Archive& archive);

 private:
  struct Event {
    /// At one time, events happen in this order.
    enum class Kind : uint8_t {
      End,
      Kill,
      Abort,
      Requeue,
      Node,
      Cancel,
      Orphan,
      Met,
      AlternativeMet
    };
    Time time = 0;
    Kind kind = Kind::End;
    uint32_t job = 0;  ///< For the kind `Node`, it is a node that fails or is repaired.

    bool operator>(const Event& other) const {
      return std::tie(time, kind, job) > std::tie(other.time, other.kind, other.job);
    }
  };

  void post(Time time, Event::Kind kind, uint32_t id);
  void handle(const Event& event);
  void submit(uint32_t id);
  void meetOne(uint32_t id);
  void leave(uint32_t id, Stage stage);
  void postLeaving(Time time, Event::Kind kind, uint32_t id);
  Allocation vacate(uint32_t id);
  void tellDependants(uint32_t id);
  // The next two are in scheduler_failures.cc.
  void returnToQueue(uint32_t id);
  void updateNode(uint32_t node);
  Usage leastUsage(uint32_t id) const;
  bool isWithinLimits(uint32_t id) const;
  bool isWithinLimitsAlone(uint32_t id) const;
  void count(uint32_t id, const Allocation& allocation, int64_t sign);

  const Log& log_;
  const TimeBase time_base_;
  Cluster cluster_;
  Allocator allocator_;
  NodeSet usable_;
  std::vector<uint32_t> arrivals_;
  std::multimap<uint32_t, Dependency> dependants_;
  const size_t listed_jobs_;

  Time now_ = 0;
  Time wake_ = kNever;
  std::vector<State> states_;
  size_t submitted_ = 0;
  size_t unfinished_;
  std::vector<Event> events_;  ///< It is a heap.
  std::vector<uint32_t> queue_;
  size_t left_queue_ = 0;  ///< This many jobs in `queue_` no longer wait.
  Running running_;
  struct Closure {
    Time until = 0;
    Time held_until = 0;  ///< It stands among the running jobs with this end, unless that is 0.
    bool is_retired = false;
  };
  std::map<uint32_t, Closure> closures_;
  std::map<uint32_t, Time> requeue_delays_;
  std::vector<Usage> used_;
  /// Each limit on nodes has the count of its jobs on each node here.
  std::vector<std::map<uint32_t, int64_t>> jobs_on_nodes_;
  std::map<uint32_t, Allocation> allocations_;
  std::vector<std::pair<uint32_t, Allocation>> launches_;
  /// A request that did not fit cannot fit until a job ends. So each request has here the value of
  /// `ends_so_far_` at which it last did not fit.
  mutable std::vector<uint64_t> misfits_;
  uint64_t ends_so_far_ = 1;
  std::unique_ptr<Policy> policy_;
};

}  // namespace orrery::batch
