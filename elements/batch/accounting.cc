// SPDX-License-Identifier: BSD-3-Clause
#include "batch/accounting.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace orrery::batch {
namespace {

using Stage = Scheduler::Stage;

/// A bounded slowdown counts a shorter job as this long (Feitelson et al., JSSPP 1997).
constexpr double kSlowdownBoundSeconds = 10;
constexpr size_t kTimeBins = 400;
constexpr size_t kMostJobsWarnedOf = 10;
constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

double medianOf(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto upper = values.begin() + static_cast<ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), upper, values.end());
  return values.size() % 2 == 1 ? *upper : (*std::max_element(values.begin(), upper) + *upper) / 2;
}

/// A record has one job's times in seconds. The time of what never happened to the job is NaN.
struct Record {
  Record(const Scheduler& scheduler, uint32_t id)
      : job(scheduler.job(id)), state(scheduler.state(id)), owner(scheduler.owner(id)) {
    const auto seconds = [&](Time time) {
      return time == kNever ? kMissing : scheduler.timeBase().seconds(time);
    };
    const auto between = [&](Time from, Time to) {
      return std::max(from, to) == kNever ? kMissing : seconds(std::max(from, to) - from);
    };
    submit = seconds(job.submit);
    start = seconds(state.start);
    end = seconds(state.end);
    wait = between(after(job.submit, state.earlier), state.start);
    runtime = between(state.start, state.end) + seconds(state.earlier);
    limit = seconds(job.limit);
    reserved = seconds(state.reserved);
    logged_wait = between(job.submit, job.logged_start);
    logged_runtime = seconds(job.isProgram() ? job.logged_runtime : job.runtime);
    cores = static_cast<double>(state.held[Cores]);
    asked_cores = static_cast<double>(scheduler.request(id).cores);
  }

  bool hasRun() const {
    return state.stage == Stage::Ended || state.stage == Stage::Killed ||
           state.stage == Stage::Failed;
  }
  double slowdown() const {
    return std::max((wait + runtime) / std::max(runtime, kSlowdownBoundSeconds), 1.0);
  }
  std::string_view outcome() const {
    constexpr std::array<std::string_view, 9> kNames{"held",      "queued",   "running",
                                                     "completed", "killed",   "cancelled",
                                                     "refused",   "orphaned", "node_fail"};
    if (state.stage == Stage::Ended && !job.succeeds) return "failed";
    if (!hasRun() && job.cancelled != kNever) return "cancelled";
    return kNames.at(static_cast<size_t>(state.stage));
  }

  const QueuedJob& job;
  const Scheduler::State& state;
  const Owner& owner;
  double submit, start, end, wait, runtime, limit, reserved, logged_wait, logged_runtime;
  double cores, asked_cores;
};

/// These are sums over some jobs that ran.
struct Totals {
  void add(const Record& record) {
    ++jobs;
    wait += record.wait;
    longest_wait = std::max(longest_wait, record.wait);
    slowdown += record.slowdown();
    held += record.cores * record.runtime;
    asked += record.asked_cores * record.runtime;
    if (std::isnan(record.logged_wait)) return;
    const double error = record.wait - record.logged_wait;
    ++logged_jobs;
    logged_wait += record.logged_wait;
    errors += error;
    squared_errors += error * error;
  }

  double jobs = 0, wait = 0, longest_wait = 0, slowdown = 0, held = 0, asked = 0;
  double logged_jobs = 0, logged_wait = 0, errors = 0, squared_errors = 0;
};

/// A series gives the mean of a quantity, such as the queue's length, in each of `kTimeBins` equal
/// stretches of time.
class Series {
 public:
  Series(double first, double last) : first_(first), width_((last - first) / kTimeBins) {}

  void add(double from, double to, double level) {
    if (!(to > from)) return;
    step(from, level);
    step(to, -level);
  }
  double timeOf(size_t bin) const { return first_ + (static_cast<double>(bin) * width_); }
  /// Returns the mean in a bin. The caller must ask for every bin once, in order.
  double next(size_t bin) { return level_ += steps_.at(bin); }

 private:
  void step(double time, double change) {
    const double place = std::clamp<double>((time - first_) / width_, 0, kTimeBins);
    const auto bin = static_cast<size_t>(place);
    const double late = place - static_cast<double>(bin);
    steps_.at(bin) += change * (1 - late);
    steps_.at(bin + 1) += change * late;
  }

  double first_;
  double width_;
  std::array<double, kTimeBins + 2> steps_{};
  double level_ = 0;
};

class Accounting {
 public:
  Accounting(const Scheduler& scheduler, Results& results)
      : scheduler_(scheduler), results_(results) {}

  void report() {
    for (uint32_t id = 0; id < scheduler_.log().jobs.size(); ++id) add(id, {scheduler_, id});
    if (never_ran_ > kMostJobsWarnedOf)
      results_.warn(concat(never_ran_, " jobs in all can never run; see the table refused_jobs."));
    addMetrics();
    addGroups();
    if (last_ > first_) addSeries();
    addAllocations();
  }

 private:
  void add(uint32_t id, const Record& record) {
    const QueuedJob& job = record.job;
    const bool is_killed = record.state.stage == Stage::Killed;
    results_.row("jobs", {{"job", id},
                          {"name", job.name},
                          {"line", job.line},
                          {"user", record.owner.user},
                          {"account", record.owner.account},
                          {"partition", record.owner.partition},
                          {"state", record.outcome()},
                          {"submit_s", record.submit},
                          {"start_s", record.start},
                          {"end_s", record.end},
                          {"wait_s", record.wait},
                          {"runtime_s", record.runtime},
                          {"limit_s", record.limit},
                          {"killed", is_killed},
                          {"nodes", record.state.held[Nodes]},
                          {"cores", record.cores},
                          {"requested_cores", record.asked_cores},
                          {"backfilled", record.hasRun() && record.state.was_backfilled},
                          {"reserved_s", record.reserved},
                          {"logged_wait_s", record.logged_wait}});
    ++outcomes_[record.outcome()];
    if (record.outcome() == "refused") refuse(job, scheduler_.refusalOf(id));
    if (record.outcome() == "orphaned") refuse(job, "its dependency can no longer be met");
    if (!record.hasRun()) return;
    backfilled_ += record.state.was_backfilled ? 1 : 0;
    first_ = std::min(first_, record.submit);
    last_ = std::max(last_, record.end);
    logged_last_ =
        std::fmax(logged_last_, record.submit + record.logged_wait + record.logged_runtime);
    all_.add(record);
    waits_.push_back(record.wait);
    by_name_["user"][record.owner.user].add(record);
    by_name_["account"][record.owner.account].add(record);
    by_name_["partition"][record.owner.partition].add(record);
    by_size_[static_cast<int>(std::ceil(std::log2(record.asked_cores)))].add(record);
  }

  void refuse(const QueuedJob& job, const std::string& reason) {
    results_.row("refused_jobs", {{"line", job.line}, {"name", job.name}, {"reason", reason}});
    if (++never_ran_ <= kMostJobsWarnedOf)
      results_.warn(
          concat("Job ", job.name, " in line ", job.line, " can never run: ", reason, "."));
  }

  void addMetrics() {
    results_.sum("jobs_submitted", scheduler_.log().jobs.size());
    results_.sum("jobs_completed", all_.jobs);
    results_.sum("jobs_killed", outcomes_["killed"]);
    results_.sum("jobs_cancelled", outcomes_["cancelled"]);
    results_.sum("jobs_refused", never_ran_);
    results_.sum("jobs_backfilled", backfilled_);
    results_.ratio("mean_wait_s", all_.wait, all_.jobs);
    results_.most("median_wait_s", medianOf(std::move(waits_)));
    results_.most("longest_wait_s", all_.longest_wait);
    results_.ratio("mean_bounded_slowdown", all_.slowdown, all_.jobs);
    const double makespan = std::max(last_ - first_, 0.0);
    const double room = makespan * static_cast<double>(scheduler_.cluster().cores());
    results_.most("makespan_s", makespan);
    results_.ratio("utilization", all_.held, room);
    results_.ratio("requested_utilization", all_.asked, room);
    results_.sum("jobs_with_logged_wait", all_.logged_jobs);
    if (all_.logged_jobs == 0) return;
    const double bias = all_.errors / all_.logged_jobs;
    results_.ratio("logged_mean_wait_s", all_.logged_wait, all_.logged_jobs);
    results_.most("logged_makespan_s", std::max(logged_last_ - first_, 0.0));
    results_.most("start_error_mean_s", bias);
    results_.most(
        "start_error_sd_s",
        std::sqrt(std::max((all_.squared_errors / all_.logged_jobs) - (bias * bias), 0.0)));
  }

  void addGroup(std::string_view by, const std::string& name, const Totals& totals) {
    results_.row("waits", {{"by", by},
                           {"name", name},
                           {"jobs", totals.jobs},
                           {"core_hours", totals.held / 3600},
                           {"mean_wait_s", totals.wait / totals.jobs},
                           {"longest_wait_s", totals.longest_wait},
                           {"mean_bounded_slowdown", totals.slowdown / totals.jobs},
                           {"logged_mean_wait_s", totals.logged_wait / totals.logged_jobs}});
  }

  void addGroups() {
    for (const auto& [by, groups] : by_name_) {
      for (const auto& [name, totals] : groups) addGroup(by, name, totals);
    }
    for (const auto& [power, totals] : by_size_) {
      const int64_t most = int64_t{1} << power;
      addGroup("cores", most <= 2 ? concat(most) : concat((most / 2) + 1, " to ", most), totals);
    }
  }

  void addSeries() {
    const double last = std::max(last_, logged_last_);
    Series used(first_, last);
    Series logged_used = used;
    Series queued = used;
    Series logged_queued = used;
    Series queued_cores = used;
    const auto cores = static_cast<double>(scheduler_.cluster().cores());
    for (uint32_t id = 0; id < scheduler_.log().jobs.size(); ++id) {
      const Record record(scheduler_, id);
      const double logged_start = record.submit + record.logged_wait;
      // A job that was requeued is drawn as if its attempts had followed each other.
      const double start = record.submit + record.wait;
      const double left_queue = std::fmin(start, record.end);
      used.add(start, record.end, record.cores / cores);
      logged_used.add(logged_start, logged_start + record.logged_runtime, record.cores / cores);
      queued.add(record.submit, left_queue, 1);
      logged_queued.add(record.submit, record.hasRun() ? logged_start : left_queue, 1);
      queued_cores.add(record.submit, left_queue, record.asked_cores);
    }
    for (size_t bin = 0; bin < kTimeBins; ++bin) {
      const auto level = [&](Series& series) { return std::round(series.next(bin) * 1e6) / 1e6; };
      results_.row("queue", {{"time_s", used.timeOf(bin)},
                             {"utilization", level(used)},
                             {"queued_jobs", level(queued)},
                             {"queued_cores", level(queued_cores)},
                             {"logged_utilization", level(logged_used)},
                             {"logged_queued_jobs", level(logged_queued)}});
    }
  }

  /// A row stands for consecutive nodes of which a job holds the same.
  void addAllocations() {
    const Cluster& cluster = scheduler_.cluster();
    for (const auto& [id, shares] : scheduler_.allocations()) {
      for (size_t first = 0, end = 0; first < shares.size(); first = end) {
        const Resources& held = shares[first].held;
        const uint32_t number = cluster.numberOf(shares[first].node);
        while (end < shares.size() && cluster.numberOf(shares[end].node) == number + end - first &&
               shares[end].held.cores == held.cores && shares[end].held.memory == held.memory)
          ++end;
        results_.row("allocations", {{"job", id},
                                     {"first_node", number},
                                     {"nodes", end - first},
                                     {"cores", held.cores},
                                     {"memory_bytes", held.memory},
                                     {"gpus", held.gpus}});
      }
    }
  }

  const Scheduler& scheduler_;
  Results& results_;
  Totals all_;
  std::vector<double> waits_;
  std::map<std::string_view, std::map<std::string, Totals>> by_name_;
  std::map<int, Totals> by_size_;
  std::map<std::string_view, size_t> outcomes_;
  size_t never_ran_ = 0;
  size_t backfilled_ = 0;
  double first_ = std::numeric_limits<double>::infinity();
  double last_ = 0;
  double logged_last_ = 0;
};

}  // namespace

void reportSchedule(const Scheduler& scheduler, Results& results) {
  Accounting(scheduler, results).report();
}

std::vector<MeasureInfo> scheduleMetrics() {
  return {
      {"jobs_submitted", "jobs", "The log has this many jobs."},
      {"jobs_completed", "jobs",
       "This many jobs ran and ended, including those that failed or were killed."},
      {"jobs_killed", "jobs", "This many jobs were killed at their time limits."},
      {"jobs_cancelled", "jobs",
       "This many jobs never ran in the log, and so only waited in the queue."},
      {"jobs_refused", "jobs", "This many jobs can never run. The table refused_jobs says why."},
      {"jobs_backfilled", "jobs", "Backfilling started this many jobs."},
      {"mean_wait_s", "s", "A job that ran waited this long on average, from its submission."},
      {"median_wait_s", "s", "This is the median wait of the jobs that ran."},
      {"longest_wait_s", "s", "This is the longest wait of any job that ran."},
      {"mean_bounded_slowdown", "",
       "A job's bounded slowdown is its wait plus its run time, divided by its run time or by 10 s "
       "if that is more. It is at least 1. This is its mean over the jobs that ran."},
      {"makespan_s", "s", "This time passed from the first submission to the last end."},
      {"utilization", "share", "Jobs held this share of the cores over the makespan."},
      {"requested_utilization", "share",
       "Jobs asked for this share of the cores over the makespan. It is below the utilization if "
       "they got whole nodes or sockets."},
      {"jobs_with_logged_wait", "jobs", "The log gives the real start of this many jobs that ran."},
      {"logged_mean_wait_s", "s",
       "On the real machine, the jobs with a logged start waited this long on average."},
      {"logged_makespan_s", "s",
       "On the real machine, this time passed from the first submission to the last end."},
      {"start_error_mean_s", "s",
       "A job's simulated start is this much later than its logged start, on average."},
      {"start_error_sd_s", "s",
       "The difference between a job's simulated and logged starts has this standard deviation."},
  };
}

}  // namespace orrery::batch
