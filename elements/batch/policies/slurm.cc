// SPDX-License-Identifier: BSD-3-Clause
#include <map>

#include "batch/slurm_backfill.h"

namespace orrery::batch {
namespace {

/// Slurm's controller, as the manual slurm.conf(5) describes it. A pass that would find nothing
/// changed since the last one is left out, as Slurm leaves out such a backfill pass.
class Slurm final : public Policy {
 public:
  static std::vector<Param> params() {
    std::vector<Param> declared =
        std::vector{
            Param::quantity("uptime", "s", "0s",
                            "The controller's timers have run this long at time 0.")
                .atMost("1d"),
            Param::quantity("sched_interval", "s", "60s",
                            "The main pass goes through the whole queue this often.")
                .atLeast("1s"),
            Param::quantity("batch_sched_delay", "s", "3s",
                            "The main passes that new jobs cause are at least this far apart."),
            Param::flag("defer", "off",
                        "The main pass that a job's end causes also waits for batch_sched_delay."),
            Param::integer("default_queue_depth", "100",
                           "When a job's submission or end causes a main pass, that pass tries at "
                           "most this many jobs."),
            Param::integer("partition_job_depth", "0",
                           "A main pass tries at most this many jobs of each partition. With 0 "
                           "there is no limit."),
            Param::integer("sched_max_job_start", "0",
                           "A main pass starts at most this many jobs. With 0 there is no limit."),
            Param::flag("main_pass", "on",
                        "The main pass starts jobs in order of priority. With off, only backfill "
                        "starts jobs."),
            Param::flag("backfill", "on",
                        "The backfill pass starts jobs out of order. With off, only the main pass "
                        "starts jobs."),
            Param::quantity("bf_interval", "s", "30s", "Backfill passes are this far apart.")
                .atLeast("1s"),
            Param::quantity("overrun", "s", "60s",
                            "A job is killed this long after its limit. Slurm looks for such jobs "
                            "every 30 s, and then adds OverTimeLimit and KillWait."),
        } +
        SlurmBackfill::params() + Multifactor::params();
    for (Param& param : declared) {
      param = std::move(param).needs(
          "the policy slurm", [](const Params& given) { return given.text("policy") == "slurm"; });
    }
    return declared;
  }

  Slurm(Scheduler& scheduler, const Params& params)
      : Policy(scheduler),
        priorities_(scheduler, params),
        backfill_(scheduler, priorities_, params),
        uptime_(ticks(params, "uptime")),
        full_interval_(ticks(params, "sched_interval")),
        quick_interval_(ticks(params, "batch_sched_delay")),
        backfill_interval_(ticks(params, "bf_interval")),
        overrun_(params.number("overrun") < scheduler.timeBase().seconds(kNever / 2)
                     ? ticks(params, "overrun")
                     : kNever),
        defers_(params.flag("defer")),
        has_main_pass_(params.flag("main_pass")),
        has_backfill_(params.flag("backfill")),
        quick_depth_(params.integer("default_queue_depth")),
        partition_depth_(params.integer("partition_job_depth")),
        most_started_(params.integer("sched_max_job_start")) {
    if (!has_main_pass_ && !has_backfill_)
      throw InputError("the main pass and backfill are both off, so no job could start");
  }

  bool isBefore(uint32_t one, uint32_t other) const override {
    return priorities_.isBefore(one, other);
  }
  Time overrun() const override { return overrun_; }

  void noteQueued(uint32_t id) override {
    priorities_.noteQueued(id);
    noteChange();
    quick_.is_wanted = true;
  }

  void noteStarted(uint32_t id, const Allocation& allocation) override {
    priorities_.charge(id, allocation, 1);
    noteChange();
  }

  void noteLeft(uint32_t id, const Allocation& allocation) override {
    priorities_.charge(id, allocation, -1);
    noteChange();
    quick_.is_wanted = true;
    if (!allocation.empty() && !defers_) quick_.due = scheduler().now();
  }

  void noteNodes() override {
    noteChange();
    quick_.is_wanted = true;
  }

  void schedule() override {
    const Time now = scheduler().now();
    if (scheduler().queue().empty()) {
      full_.is_wanted = false;
      return;
    }
    if (priorities_.update()) noteChange();
    if (has_main_pass_) {
      const bool is_full = full_.takeTurn(now, fullPassAfter(now));
      if (quick_.takeTurn(now, after(now, quick_interval_)) || is_full)
        runMainPass(is_full ? INT64_MAX : quick_depth_);
    }
    if (has_backfill_ && backfilling_.takeTurn(now, after(now, backfill_interval_)))
      backfill_.run();
    for (const Pass* const pass : {&full_, &quick_, &backfilling_}) {
      if (pass->is_wanted && (pass == &backfilling_ ? has_backfill_ : has_main_pass_))
        scheduler().wakeAt(pass->due);
    }
    scheduler().wakeAt(priorities_.nextUpdate());
  }

  void serialize(Archive& archive) override { archive(priorities_, full_, quick_, backfilling_); }

 private:
  struct Pass {
    bool is_wanted = false;
    Time due = 0;

    /// Returns whether the pass runs now. If it does, it cannot run again before `next`.
    bool takeTurn(Time now, Time next) {
      if (!is_wanted || now < due) return false;
      *this = {false, next};
      return true;
    }
  };

  Time ticks(const Params& params, const char* name) const {
    return scheduler().timeBase().ticks(params.number(name));
  }

  Time fullPassAfter(Time time) const {
    return after(time, full_interval_ - ((time + uptime_) % full_interval_));
  }

  /// The full pass keeps its rhythm through the times in which it had nothing to do.
  void noteChange() {
    const Time now = scheduler().now();
    if (!std::exchange(full_.is_wanted, true) && full_.due < now)
      full_.due = fullPassAfter(now - 1);
    backfilling_.is_wanted = true;
  }

  /// Jobs start in order. One that must wait closes its partition's nodes to all later ones, or
  /// only those that it has named.
  void runMainPass(int64_t depth) {
    Scheduler& own = scheduler();
    NodeSet open = own.usableNodes();
    std::map<std::string_view, int64_t> tried;
    std::vector<bool> is_closed(own.log().node_sets.size());
    int64_t started = 0;
    for (const uint32_t id : own.queue()) {
      if (own.state(id).stage != Scheduler::Stage::Queued) continue;
      const Owner& owner = own.owner(id);
      if (partition_depth_ > 0 && ++tried[owner.partition] > partition_depth_) continue;
      if (depth-- == 0 || own.cluster().freeCores() == 0) return;
      if (is_closed[owner.partition_nodes] || !own.mayStart(id)) continue;
      if (own.fitsNow(id) && own.tryStart(id, own.usableNodes(id).within(open))) {
        if (++started == most_started_) return;
      } else if (backfill_.mayReserve(id)) {
        const Request& request = own.request(id);
        const uint32_t closed = request.names_nodes ? request.node_set : owner.partition_nodes;
        is_closed[closed] = true;
        open.erase(own.cluster().nodeSet(closed));
        if (open.isEmpty()) return;
      }
    }
  }

  Multifactor priorities_;
  SlurmBackfill backfill_;
  const Time uptime_;
  const Time full_interval_;
  const Time quick_interval_;
  const Time backfill_interval_;
  const Time overrun_;
  const bool defers_;
  const bool has_main_pass_;
  const bool has_backfill_;
  const int64_t quick_depth_;
  const int64_t partition_depth_;
  const int64_t most_started_;

  Pass full_;
  Pass quick_;
  Pass backfilling_;
};

const bool kSlurmRegistered = PolicyChoice::add<Slurm>("slurm", Slurm::params());

}  // namespace
}  // namespace orrery::batch
