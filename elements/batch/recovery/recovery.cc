// SPDX-License-Identifier: BSD-3-Clause
#include "batch/recovery/recovery.h"

#include <algorithm>

namespace orrery::batch {

using jobs::CheckpointInterval;
using jobs::NodeOutages;

std::vector<Param> Recovery::params() {
  return NodeOutages::params() +
         std::vector{
             Param::flag("has_network_outages", "off",
                         "Links or routers fail, so a job may lose a message and need a restart."),
             Param::integer("max_restarts", "100",
                            "A job that has started again this often ends at its next failure.")
                 .atMost("1e4"),
             Param::quantity(
                 "requeue_delay", "s", "0s",
                 "A failed job that has no spares joins the queue again this much later."),
             Param::quantity("restart_time", "s", "0s",
                             "A job that starts again holds its nodes this long before it runs. A "
                             "program then reads its checkpoint."),
             Param::text("checkpoint_interval", "",
                         "A job that takes its logged time saves its work this often. A program "
                         "skips the checkpoints that come sooner than this. For programs it may "
                         "also be the rule young or daly.")};
}

std::vector<MeasureInfo> Recovery::metrics() {
  return {
      {"node_failures", "", "Nodes or their GPUs failed this often before the last job ended."},
      {"job_restarts", "", "Jobs started again this often after a failure."},
      {"jobs_failed", "jobs", "This many jobs never ended their work, because of failures."},
      {"lost_node_s", "s", "Work that had to be done again took this many node-seconds."},
      {"jobN_restarts", "", "Job N started again this often."},
      {"jobN_lost_s", "s", "Job N spent this much of its run time on work that failures undid."},
      {"jobN_failed", "", "It is 1 if job N never ended its work because of failures."}};
}

Recovery::Recovery(const Params& params, const std::vector<Submission>& programs,
                   Scheduler& scheduler, const std::vector<std::pair<uint32_t, uint32_t>>& nodes)
    : params_(params),
      programs_(programs),
      scheduler_(scheduler),
      clock_(scheduler.timeBase()),
      gpus_(nodes.begin(), nodes.end()),
      has_outages_(NodeOutages::isWanted(params) || params.flag("has_network_outages")),
      most_restarts_(static_cast<uint32_t>(params.integer("max_restarts"))),
      restart_time_(clock_.ticks(params.number("restart_time"))),
      requeue_delay_(clock_.ticks(params.number("requeue_delay"))),
      schedule_(NodeOutages::schedule(params, nodes, true)) {
  if (schedule_.slowsAny()) {
    if (programs.empty())
      throw InputError("an outage slows a node, but the jobs of a log keep their logged times");
    slowdowns_["seed"] = params.text("seed");
    for (const Param& param : NodeOutages::params())
      slowdowns_[param.name] = params.text(param.name);
  }
  if (!params.has("checkpoint_interval")) return;
  const auto interval =
      CheckpointInterval::from("checkpoint_interval", params.text("checkpoint_interval"));
  logged_interval_ = ticksOf(interval.fixed_s);
  if (interval.rule == CheckpointInterval::Rule::Fixed) return;
  if (programs.empty())
    throw InputError("checkpoint_interval must be a time, since a log has no times of checkpoints");
  if (schedule_.failureRate(jobs::OfNode) + schedule_.failureRate(jobs::OfGpu) == 0)
    throw InputError("checkpoint_interval is a rule, which needs node_mtbf or gpu_mtbf");
}

Time Recovery::ticksOf(double seconds) const {
  return seconds < clock_.seconds(kNever / 2) ? clock_.ticks(seconds) : kNever;
}

Time Recovery::nextFailure() {
  if (scheduler_.unfinished() == 0) return kNever;
  const Outage* const next = schedule_.at(next_outage_, clock_.seconds(kNever / 2));
  return next ? clock_.ticks(next->start) : kNever;
}

Time Recovery::nextEvent() {
  Time next = std::min(told_, nextFailure());
  for (const auto& [row, holder] : holders_) {
    if (holder.stage != Holder::Stage::Runs) next = std::min(next, holder.since);
  }
  return next;
}

std::vector<Recovery::Stop> Recovery::advance(Time now) {
  for (; nextFailure() <= now; ++next_outage_) {
    const Outage outage = *schedule_.at(next_outage_, INFINITY);
    if (!outage.fails()) continue;
    ++node_failures_;
    failNode(NodeOutages::nodeOf(outage), ticksOf(outage.end), now);
  }
  told_ = kNever;
  std::sort(cut_off_.begin(), cut_off_.end());
  for (const auto& [node, until] : std::exchange(cut_off_, {})) failNode(node, until, now);
  std::sort(broken_.begin(), broken_.end());
  for (const uint32_t id : std::exchange(broken_, {})) {
    const auto holder = holders_.find(id % programs_.size());
    if (holder != holders_.end() && holder->second.stage == Holder::Stage::Runs &&
        holder->second.id == id)
      failProgram(holder->first, now);
  }
  for (const uint32_t row : holders()) {
    const Holder& holder = holders_.at(row);
    if (holder.stage == Holder::Stage::LacksNodes && holder.since <= now) findNodes(row, now);
  }
  return std::exchange(stops_, {});
}

void Recovery::noteUndeliverable(uint32_t id, std::vector<std::pair<uint32_t, Time>> cut_off,
                                 Time retry, Time now) {
  if (!has_outages_)
    throw InputError("an outage of the network has lost a job's message; set has_network_outages");
  Past& past = pasts_[id % programs_.size()];
  past.retry = std::max(past.retry, retry);
  broken_.push_back(id);
  cut_off_.insert(cut_off_.end(), cut_off.begin(), cut_off.end());
  told_ = now;
}

void Recovery::failNode(uint32_t number, Time until, Time now) {
  const uint32_t node = scheduler_.cluster().nodeNumbered(number);
  Time& repair = repairs_[number];
  const bool was_down = repair > now;
  repair = std::max(repair, until);
  scheduler_.closeNode(node, now, until);
  for (const uint32_t row : was_down ? std::vector<uint32_t>() : scheduler_.jobsOn(node, now)) {
    const auto holder = holders_.find(row);
    if (!scheduler_.job(row).isProgram()) {
      failLogged(row, now);
    } else if (holder != holders_.end() && holder->second.stage != Holder::Stage::LacksNodes &&
               holder->second.spares.hasSlotOn(number)) {
      failProgram(row, now);
    }
  }
}

void Recovery::failLogged(uint32_t row, Time now) {
  Past& past = pasts_[row];
  const Scheduler::State& state = scheduler_.state(row);
  const Time ran = now - state.start;
  const Time worked = ran - std::min(ran, past.failures > 0 ? restart_time_ : 0);
  const Time saved = logged_interval_ == 0 ? 0 : worked / logged_interval_ * logged_interval_;
  past.work += saved;
  past.lost += ran - saved;
  lost_node_ticks_ += static_cast<double>(ran - saved) * static_cast<double>(state.held[Nodes]);
  if (past.failures++ == most_restarts_) return giveUp(row, now);
  scheduler_.requeue(row, now, requeue_delay_,
                     after(restart_time_, scheduler_.job(row).runtime - past.work));
}

void Recovery::failProgram(uint32_t row, Time now) {
  Holder& holder = holders_.at(row);
  Past& past = pasts_[row];
  const bool restarts = past.failures++ < most_restarts_ && past.retry < kNever;
  const Time retry = std::max(now, past.retry);
  if (holder.stage == Holder::Stage::Runs) {
    const Time lost = now - std::max(past.saved, holder.since);
    past.ran += now - holder.since;
    past.lost += lost;
    lost_node_ticks_ +=
        static_cast<double>(lost) * static_cast<double>(holder.spares.placement().size());
    stops_.push_back({holder.id, restarts});
    past.expects_restart = restarts;
  }
  if (!restarts) return giveUp(row, now);
  if (programs_[row].spares.empty()) {
    holders_.erase(row);
    return scheduler_.requeue(row, now, std::max(requeue_delay_, retry - now), kNever);
  }
  // The other nodes that fail at this time are known by the end of `advance`.
  holder.stage = Holder::Stage::LacksNodes;
  holder.since = retry;
}

void Recovery::findNodes(uint32_t row, Time now) {
  Holder& holder = holders_.at(row);
  const auto repair_of = [&](uint32_t node) {
    const auto found = repairs_.find(node);
    return found == repairs_.end() ? 0 : found->second;
  };
  if (holder.spares.substitute([&](uint32_t node) { return repair_of(node) > now; })) {
    holder.stage = Holder::Stage::Starts;
    holder.since = after(now, restart_time_);
    return;
  }
  holder.since = kNever;
  for (const uint32_t node : holder.spares.nodes()) {
    if (repair_of(node) > now) holder.since = std::min(holder.since, repair_of(node));
  }
  if (holder.since == kNever) giveUp(row, now);
}

void Recovery::giveUp(uint32_t row, Time now) {
  pasts_[row].has_failed_for_good = true;
  holders_.erase(row);
  scheduler_.abort(row, now);
}

void Recovery::noteSaved(const jobs::Saved& saved, Time now) {
  const auto row = static_cast<uint32_t>(saved.job % programs_.size());
  const auto holder = holders_.find(row);
  if (holder == holders_.end() || holder->second.stage != Holder::Stage::Runs ||
      holder->second.id != saved.job)
    return;
  const auto saving = savings_.try_emplace({saved.job, saved.checkpoint}).first;
  saving->second.imbalance += saved.imbalance;
  if (++saving->second.ranks < programs_[row].job.size()) return;
  if (saving->second.imbalance == 0) {
    pasts_[row].checkpoint = saved.checkpoint;
    pasts_[row].saved = now;
  } else {
    pasts_[row].has_torn_checkpoints = true;
  }
  savings_.erase(saving);
}

void Recovery::admit(uint32_t row, const std::vector<uint32_t>& nodes, Time now) {
  const Submission& program = programs_[row];
  const bool has_failed = pasts_.count(row) != 0 && pasts_.at(row).failures > 0;
  holders_[row] = {
      Spares(nodes, program.spares.size(), program.spares.empty() ? "0d" : program.sliding),
      Holder::Stage::Starts, after(now, has_failed ? restart_time_ : 0)};
}

std::vector<uint32_t> Recovery::holders() const {
  std::vector<uint32_t> rows;
  rows.reserve(holders_.size());
  for (const auto& [row, holder] : holders_) rows.push_back(row);
  return rows;
}

double Recovery::mtbfOf(const std::vector<uint32_t>& nodes) const {
  double rate = 0;
  for (const uint32_t node : nodes)
    rate +=
        schedule_.failureRate(jobs::OfNode) + (gpus_.at(node) * schedule_.failureRate(jobs::OfGpu));
  return 1 / rate;
}

jobs::Job Recovery::attemptOf(uint32_t row, Holder& holder, Time now) {
  jobs::Job job = programs_[row].job;
  const std::vector<uint32_t> asked = programs_[row].heldNodes();
  const std::vector<uint32_t> nodes = holder.spares.placement();
  std::map<uint32_t, uint32_t> given;
  for (size_t slot = 0; slot < nodes.size(); ++slot) given[asked[slot]] = nodes[slot];
  for (uint32_t& node : job.placement) node = given.at(node);
  job.start_s = clock_.seconds(now);
  job.may_restart = has_outages_;
  job.slowdowns = slowdowns_;
  if (has_outages_) {
    Past& past = pasts_[row];
    job.id += static_cast<uint32_t>(programs_.size()) * past.launches++;
    job.restart_from = past.checkpoint;
    past.expects_restart = false;
    job.earlier_s = clock_.seconds(past.ran);
  }
  if (params_.has("checkpoint_interval"))
    job.io.emplace("interval", params_.text("checkpoint_interval"));
  if (const double mtbf = mtbfOf(nodes); mtbf < INFINITY) job.io.emplace("mtbf", concat(mtbf, "s"));
  holder.stage = Holder::Stage::Runs;
  holder.id = job.id;
  return job;
}

std::vector<jobs::Job> Recovery::takeLaunches(Time now) {
  std::vector<jobs::Job> launches;
  for (auto& [row, holder] : holders_) {
    if (holder.stage == Holder::Stage::Starts && holder.since <= now)
      launches.push_back(attemptOf(row, holder, now));
  }
  return launches;
}

/// Without a log, a job is refused only if its own node has failed for good.
bool Recovery::hasFailed(uint32_t row, const Past& past) const {
  const Scheduler::Stage stage = scheduler_.state(row).stage;
  return past.has_failed_for_good || stage == Scheduler::Stage::Failed ||
         (stage == Scheduler::Stage::Refused && !params_.has("log"));
}

void Recovery::reportProgram(Results& results, uint32_t row, const Past& past,
                             uint32_t restarts) const {
  const jobs::Job& job = programs_[row].job;
  Results::SharedRow& shared = results.sharedRow("job", row);
  shared.sum("restarts", restarts);
  shared.sum("lost_s", clock_.seconds(past.lost));
  shared.sum("failed", hasFailed(row, past) ? 1 : 0);
  if (past.expects_restart) results.sum("mpi_ranks_unfinished", job.size());
  if (past.has_torn_checkpoints) {
    results.warn(
        concat("Messages, requests or streams of ", job.name,
               " are under way at some of its checkpoints, so it cannot restart from those."));
  }
}

void Recovery::report(Results& results) const {
  if (!has_outages_) return;
  uint64_t restarts = 0;
  std::vector<std::string> failed;
  bool is_out_of_restarts = false;
  for (uint32_t row = 0; row < scheduler_.log().jobs.size(); ++row) {
    const Past past = pasts_.count(row) != 0 ? pasts_.at(row) : Past();
    const bool has_failed = hasFailed(row, past);
    const uint32_t own = past.failures - (has_failed && past.failures > 0 ? 1 : 0);
    restarts += own;
    if (has_failed) failed.push_back(scheduler_.job(row).name);
    is_out_of_restarts = is_out_of_restarts || past.failures > most_restarts_;
    if (past.failures > 0) {
      results.row("restarts", {{"job", row},
                               {"name", scheduler_.job(row).name},
                               {"restarts", own},
                               {"lost_s", clock_.seconds(past.lost)},
                               {"failed", has_failed}});
    }
    if (row < programs_.size()) reportProgram(results, row, past, own);
  }
  results.sum("node_failures", node_failures_);
  results.sum("job_restarts", restarts);
  results.sum("jobs_failed", failed.size());
  results.sum("lost_node_s", lost_node_ticks_ * clock_.seconds(1));
  if (!failed.empty()) {
    results.warn(
        concat(failed.size() > 3 ? concat(failed.size(), " jobs") : join(failed, ", "),
               " did not get through, ",
               is_out_of_restarts
                   ? "after max_restarts"
                   : "since a part never comes back; give its outage a duration, or the job spares",
               ". The run times are only those until then."));
  }
}

void Recovery::serialize(Archive& archive) {
  archive(next_outage_, repairs_, holders_, pasts_, savings_, broken_, cut_off_, told_,
          node_failures_, lost_node_ticks_);
}

}  // namespace orrery::batch
