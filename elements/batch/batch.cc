// SPDX-License-Identifier: BSD-3-Clause
// The element batch: it launches the programs that its scheduler starts, and stops those that are
// late or have failed.

#include <algorithm>
#include <map>
#include <set>

#include "batch/accounting.h"
#include "batch/balance.h"
#include "batch/findings.h"
#include "batch/recovery/recovery.h"
#include "core/plugins.h"

namespace orrery::batch {
namespace {

/// The batch scheduler's clock starts at a multiple of this, and it hands on nodes only at such
/// times. So neither the registration nor an earlier job moves a job against the network's cycles.
constexpr double kStartGrainSeconds = 1e-6;

/// The text of the jobs holds all their programs, so it is not kept once it has been read.
Params withoutJobs(const Params& params) {
  if (!params.has("jobs")) return params;
  ParamText rest;
  for (const auto& [name, text] : params.all()) {
    if (name != "jobs") rest.emplace(name, text);
  }
  return {describeElement("batch").params, rest};
}

/// The clock starts once all nodes have registered. A job's ranks start one link's latency after
/// the launch, which every job has in common and which no reported time includes. A job that takes
/// its logged time has no ranks, so it only holds its nodes here.
class Batch final : public Model {
 public:
  Batch(Context& context, const Params& params)
      : context_(context),
        params_(withoutJobs(params)),
        node_ports_(context.numberedPorts("nodes")),
        storage_(context.optionalPort("storage")),
        monitor_(context.optionalPort("monitor")),
        submissions_(readSubmissions(params)),
        log_(params_, submissions_, context.timeBase()),
        has_log_(params_.has("log")),
        findings_(submissions_, context.timeBase()) {
    if (!params.has("jobs") && !has_log_) throw InputError("it needs jobs or a log");
    if (node_ports_.empty() && (!submissions_.empty() || !params_.has("node_types")))
      throw InputError("port 'nodes0' needs a link");
    for (const Submission& submission : submissions_) {
      if (submission.job.isScheduled() && !storage_)
        throw InputError(submission.job.name,
                         " writes under the I/O scheduler, so port 'storage' needs a link");
      if (submission.job.cut_short) cut_short_.push_back(submission.job.id);
    }
    is_holding_ = log_.jobs.size() > cut_short_.size();
    if (is_holding_) context.hold();
  }

  /// Without a log, the run lasts as long as the nodes' work does.
  bool isObserver() const override { return !has_log_; }

  void start() override {
    if (node_ports_.empty()) open();
  }

  void receive(Port port, MessagePtr message) override {
    if (auto* const exit = message->is<jobs::Exit>()) return takeExit(*exit);
    if (const auto* const saved = message->is<jobs::Saved>())
      return recovery_->noteSaved(*saved, now());
    if (const auto* const lost = message->is<endpoint::Undeliverable>()) return takeLoss(*lost);
    const auto& registration = message->as<jobs::Register>();
    for (const uint32_t node : registration.nodes) {
      if (registration.serves_io) {
        if (!io_nodes_.empty() && targets_per_io_node_ != registration.targets)
          throw InputError("the orrery.io_nodes differ in targets_per_io_node; give all the same");
        targets_per_io_node_ = registration.targets;
        io_nodes_.push_back(node);
      } else if (!nodes_.try_emplace(node, Node{port, registration.nics, registration.gpus})
                      .second) {
        throw InputError("two nodes have the number ", node);
      }
    }
    if (++registered_ == node_ports_.size()) open();
  }

  void wake(uint64_t /*tag*/) override {
    for (const uint32_t row : recovery_->holders()) {
      if (scheduler_->killTime(row) <= now()) end(row, Cause::PastLimit);
    }
    for (const auto [id, restarts] : recovery_->advance(now()))
      release(rowOf(id), restarts ? Cause::Restarts : Cause::Failed);
    for (const auto& [row, allocation] : scheduler_->advance(now())) admit(row, allocation);
    for (jobs::Job& job : recovery_->takeLaunches(now())) launch(std::move(job));
    const auto unfinished = static_cast<ptrdiff_t>(scheduler_->unfinished());
    const auto is_unfinished = [&](uint32_t id) {
      return scheduler_->state(id).stage <= Scheduler::Stage::Running;
    };
    if (unfinished == std::count_if(cut_short_.begin(), cut_short_.end(), is_unfinished) &&
        std::exchange(is_holding_, false))
      context_.release();
    if (node_ports_.empty())
      context_.progress(1 -
                        (static_cast<double>(unfinished) / static_cast<double>(log_.jobs.size())));
    awaitNext();
  }

  void finish(Results& results) override {
    findings_.report(results);
    if (!scheduler_) return;
    size_t waiting = 0;
    for (uint32_t id = 0; id < log_.jobs.size() && waiting < Results::kMostRowsAsMetrics; ++id) {
      if (scheduler_->state(id).stage > Scheduler::Stage::Queued) continue;
      results.waits(log_.jobs[id].name, "an earlier job", "it has not started");
      ++waiting;
    }
    if (has_log_) reportSchedule(*scheduler_, results);
    recovery_->report(results);
    for (const Submission& submission : submissions_) {
      const jobs::Job& job = submission.job;
      Results::SharedRow& row = results.sharedRow("job", job.id);
      row.texts["name"] = job.name;
      row.sum("ranks", job.size());
      row.sum("nodes", std::set(job.placement.begin(), job.placement.end()).size());
      if (starts_.count(job.id) == 0) continue;
      const Scheduler::State& state = scheduler_->state(job.id);
      if (state.stage == Scheduler::Stage::Killed &&
          starts_.at(job.id).stopped < scheduler_->killTime(job.id))
        row.most("killed", 1);
      const Starts& starts = starts_.at(job.id);
      row.sum("start_s", context_.timeBase().seconds(starts.first));
      row.sum("wait_s", context_.timeBase().seconds(starts.waited));
    }
  }

  void serialize(Archive& archive) override {
    bool is_open = scheduler_.has_value();
    archive(is_open, running_, starts_, nodes_, io_nodes_, targets_per_io_node_, registered_,
            origin_, timer_, is_holding_, findings_);
    if (is_open && !scheduler_) buildScheduler();
    if (is_open) archive(*scheduler_, *recovery_);
  }

 private:
  using Cause = jobs::Release::Cause;

  struct Starts {
    Time first = 0;
    Time waited = 0;   ///< This adds up the job's waits before each of its attempts.
    Time stopped = 0;  ///< The job's last attempt stopped then, or else it was submitted then.
  };
  struct Program {
    uint32_t id = 0;
    std::vector<uint32_t> placement;
    uint32_t running = 0;  ///< This many components still have ranks that run.

    void serialize(Archive& archive) { archive(id, placement, running); }
  };
  struct Node {
    Port port = 0;
    uint32_t nics = 0;
    uint32_t gpus = 0;
  };

  Time now() const { return context_.now() - origin_; }
  uint32_t rowOf(uint32_t id) const { return id % submissions_.size(); }

  /// Returns the first multiple of the grain that is no sooner than `time`.
  Time onGrain(Time time) const {
    const Time grain = std::max<Time>(context_.timeBase().ticks(kStartGrainSeconds), 1);
    return context_.timeBase().later(time, grain - 1) / grain * grain;
  }

  void awaitNext() {
    // Failures matter only while some job must still end.
    Time next = std::min(scheduler_->nextEvent(), is_holding_ ? recovery_->nextEvent() : kNever);
    for (const uint32_t row : recovery_->holders())
      next = std::min(next, scheduler_->killTime(row));
    context_.cancel(timer_);
    // A limit beyond the end of time needs no timer.
    if (next < kNever - origin_) timer_ = context_.wakeAt(origin_ + next, 0);
  }

  void takeExit(jobs::Exit& exit) {
    const uint32_t row = rowOf(exit.job);
    const auto program = running_.find(row);
    if (program == running_.end() || program->second.id != exit.job) return;
    findings_.add(row, std::move(exit.profile));
    if (--program->second.running > 0) return;
    auto verdict = std::make_unique<jobs::Verdict>();
    verdict->network_matters = findings_.conclude(row, exit.job != row);
    if (monitor_) context_.send(*monitor_, std::move(verdict), 0);
    end(row, Cause::Ended);
    awaitNext();
  }

  /// A node has the number of its first endpoint, and is cut off if any of its endpoints is. Other
  /// nodes can replace it. But the job must wait for a network that is split, or for an I/O node.
  void takeLoss(const endpoint::Undeliverable& lost) {
    const TimeBase& clock = context_.timeBase();
    const auto later = [&](double seconds) {
      return seconds < clock.seconds(kNever) ? after(now(), clock.ticks(seconds)) : kNever;
    };
    const bool uses_storage = submissions_[rowOf(lost.job)].job.usesStorage();
    Time retry = lost.cut_off.empty() ? later(lost.retry_s) : 0;
    std::vector<std::pair<uint32_t, Time>> cut_off;
    for (const auto [endpoint, seconds] : lost.cut_off) {
      if (uses_storage && std::binary_search(io_nodes_.begin(), io_nodes_.end(), endpoint))
        retry = std::max(retry, later(seconds));
      const auto node = nodes_.upper_bound(endpoint);
      if (node != nodes_.begin() &&
          endpoint - std::prev(node)->first < std::prev(node)->second.nics)
        cut_off.emplace_back(std::prev(node)->first, later(seconds));
    }
    recovery_->noteUndeliverable(lost.job, std::move(cut_off), retry, now());
    awaitNext();
  }

  void buildScheduler() {
    std::vector<uint32_t> numbers;
    numbers.reserve(nodes_.size());
    for (const auto& [number, node] : nodes_) numbers.push_back(number);
    scheduler_.emplace(params_, log_, numbers, context_.timeBase());
    const Cluster& cluster = scheduler_->cluster();
    std::vector<std::pair<uint32_t, uint32_t>> gpus;
    for (uint32_t node = 0; node < cluster.size(); ++node) {
      const auto linked = nodes_.find(cluster.numberOf(node));
      gpus.emplace_back(cluster.numberOf(node), linked == nodes_.end()
                                                    ? cluster.typeOf(node).capacity.gpus
                                                    : linked->second.gpus);
    }
    recovery_.emplace(params_, submissions_, *scheduler_, gpus);
  }

  void open() {
    std::sort(io_nodes_.begin(), io_nodes_.end());
    if (!has_log_) {
      for (const Submission& submission : submissions_)
        requireNodes(submission.job, submission.heldNodes());
    }
    buildScheduler();
    origin_ = node_ports_.empty() ? 0 : onGrain(context_.now() + 1);
    awaitNext();
    if (monitor_) nameJobs();
  }

  void requireNodes(const jobs::Job& job, const std::vector<uint32_t>& held) const {
    if (job.usesStorage() && io_nodes_.empty())
      throw InputError(job.name, job.files ? " opens files" : " writes checkpoints",
                       ", but no orrery.io_nodes is linked");
    if (job.files && targets_per_io_node_ == 0)
      throw InputError(job.name, " opens files, so the orrery.io_nodes need targets_per_io_node");
    for (const uint32_t number : held) {
      const auto node = nodes_.find(number);
      if (node == nodes_.end())
        throw InputError(job.name, " is put on node ", number, ", which is not one of the ",
                         nodes_.size(), " compute nodes that are linked");
      const Node& first = nodes_.at(held.front());
      if (node->second.nics != first.nics || node->second.gpus != first.gpus)
        throw InputError(job.name, " is put on nodes ", held.front(), " and ", number,
                         ", which differ in their NICs or GPUs");
      if (first.nics == 0 && (job.usesStorage() || number != held.front()))
        throw InputError(job.name, " needs the network, but node ", number, " has no NIC");
    }
  }

  /// To the monitor the I/O nodes are one more job, which only receives.
  void nameJobs() {
    auto table = std::make_unique<jobs::JobTable>();
    const auto add = [&](const std::string& name, std::vector<jobs::Frame> frames,
                         uint32_t first_rank) {
      const jobs::Job* const before = table->jobs.empty() ? nullptr : &table->jobs.back();
      jobs::Job named;
      named.id = static_cast<uint32_t>(table->jobs.size());
      named.name = name;
      named.first_rank = first_rank;
      named.first_context =
          before ? before->first_context + static_cast<uint32_t>(before->frames.size()) : 0;
      named.frames =
          frames.empty() ? std::vector<jobs::Frame>{{-1, name, "", 0, name}} : std::move(frames);
      table->jobs.push_back(std::move(named));
    };
    for (const Submission& submission : submissions_)
      add(submission.job.name, submission.job.frames, submission.job.first_rank);
    table->submitted = submissions_.size();
    if (!io_nodes_.empty() && !submissions_.empty())
      add("I/O nodes", {}, submissions_.front().job.first_io_rank);
    context_.send(monitor_.value_or(0), std::move(table), 0);
  }

  void admit(uint32_t row, const Allocation& allocation) {
    std::vector<uint32_t> held = submissions_[row].heldNodes();
    if (has_log_) {
      for (uint32_t& node : held) node = scheduler_->cluster().numberOf(allocation[node].node);
      requireNodes(submissions_[row].job, held);
    }
    recovery_->admit(row, held, now());
  }

  void launch(jobs::Job job) {
    const Submission& submission = submissions_[job.row];
    Starts& starts =
        starts_.try_emplace(job.row, Starts{now(), 0, log_.jobs[job.row].submit}).first->second;
    starts.waited += now() - starts.stopped;
    job.io_nodes = io_nodes_;
    job.targets = static_cast<uint32_t>(io_nodes_.size()) * targets_per_io_node_;
    std::vector<critical::Balances> balances = balance(submission);
    job.is_imbalanced = !std::all_of(balances.begin(), balances.end(),
                                     [](const critical::Balances& own) { return own.empty(); });
    if (job.is_imbalanced) findings_.noteImbalanced(job.row);
    std::map<Port, jobs::Launch> launches;
    for (uint32_t rank = 0; rank < job.size(); ++rank) {
      jobs::Launch& own = launches[nodes_.at(job.placement[rank]).port];
      own.balances.push_back(std::move(balances[rank]));
      if (job.trace.empty()) own.programs.push_back(submission.programOf(rank));
    }
    running_[job.row] = {job.id, job.placement, static_cast<uint32_t>(launches.size())};
    // The storage gets the job's description too, but no programs.
    if (job.isScheduled()) launches.try_emplace(storage_.value_or(0));
    for (auto& [port, own] : launches) {
      own.job = job;
      context_.send(port, std::make_unique<jobs::Launch>(std::move(own)), 0);
    }
  }

  /// Stops a program's ranks.
  void release(uint32_t row, Cause cause) {
    if (cause != Cause::Ended) findings_.drop(row);
    const Program program = std::move(running_.extract(row).mapped());
    starts_.at(row).stopped = now();
    std::set<Port> ports;
    for (const uint32_t node : program.placement) ports.insert(nodes_.at(node).port);
    if (submissions_[row].job.isScheduled()) ports.insert(storage_.value_or(0));
    for (const Port port : ports) {
      auto message = std::make_unique<jobs::Release>();
      message->job = program.id;
      message->cause = cause;
      context_.send(port, std::move(message), 0);
    }
  }

  /// The program gives up its nodes, whether its ranks run or it waits for a restart.
  void end(uint32_t row, Cause cause) {
    if (running_.count(row) != 0) release(row, cause);
    recovery_->dismiss(row);
    // The grain must not carry a job past its limit, on which reservations rely.
    const Time latest = std::max(now(), scheduler_->killTime(row));
    scheduler_->endProgram(row, std::min(onGrain(context_.now()) - origin_, latest),
                           cause == Cause::PastLimit);
  }

  Context& context_;
  const Params params_;
  const std::vector<Port> node_ports_;
  const std::optional<Port> storage_;
  const std::optional<Port> monitor_;
  const std::vector<Submission> submissions_;
  const Log log_;
  const bool has_log_;
  std::vector<uint32_t> cut_short_;  ///< These jobs have incomplete traces, and need never end.

  Findings findings_;
  std::optional<Scheduler> scheduler_;
  std::optional<Recovery> recovery_;
  std::map<uint32_t, Program> running_;
  std::map<uint32_t, Starts> starts_;
  std::map<uint32_t, Node> nodes_;
  std::vector<uint32_t> io_nodes_;
  uint32_t targets_per_io_node_ = 0;
  size_t registered_ = 0;
  Time origin_ = 0;
  Timer timer_;
  bool is_holding_ = false;
};

Element describe() {
  Element described{
      "The batch scheduler launches jobs on nodes. A job waits for the nodes that it names, but a "
      "job of a log takes any that suit it. Each job is a row of the table 'jobs', and the "
      "critical path of each program gives the run's findings.",
      std::vector{Param::records("jobs", Submission::fields(), "", "These jobs run programs.")} +
          Scheduler::params() + Recovery::params(),
      {{"nodes%d",
        "These ports, numbered from 0, lead to each orrery.node and orrery.io_nodes. All their "
        "links must have the same latency.",
        jobs::kLaunchProtocol.server()},
       {"storage",
        "If jobs write checkpoints, this port leads to the orrery.io_client, with the same latency "
        "as the nodes' links.",
        jobs::kWritersProtocol.server()},
       {"monitor", "If the packet monitor runs, this port leads to its orrery.genz_server.",
        jobs::kNamesProtocol.server()}},
      {},
      {{"jobN_ranks", "ranks",
        "Job N has this many ranks. Each column of the table 'jobs' is such a metric, in a run of "
        "up to 16 jobs."},
       {"jobN_nodes", "nodes", "Job N has this many nodes."},
       {"jobN_start_s", "s", "Job N started at this time."},
       {"jobN_wait_s", "s",
        "Job N waited this long after its start time, for its nodes or for other jobs, and between "
        "its attempts."},
       {"jobN_end_s", "s", "The last rank of job N ended at this time."},
       {"jobN_runtime_s", "s", "Job N ran this long, in all its attempts together."},
       {"jobN_killed", "", "It is 1 if job N was killed at its time limit, and otherwise 0."},
       {"jobN_compute_s", "s",
        "A mean rank of job N computed this long, on its host or in kernels that were not "
        "stalled."},
       {"jobN_memory_s", "s",
        "A mean rank of job N spent this long in the stalls of kernels, and in copies."},
       {"jobN_network_s", "s",
        "A mean rank of job N spent this long only on messages and collectives, less its waiting."},
       {"jobN_io_s", "s",
        "A mean rank of job N spent this long in checkpoints and file operations, less its waiting "
        "for other ranks to begin them."},
       {"jobN_waiting_s", "s",
        "A mean rank of job N was blocked this long before its peers had made their calls."},
       {"blame_jobN_by_jobM_s", "s",
        "Job M added this much to the run time of job N. A run of over 16 jobs has only the table "
        "'interference'."}},
      buildModel<Batch>};
  for (MeasureInfo& metric : scheduleMetrics()) described.metrics.push_back(std::move(metric));
  for (MeasureInfo& metric : Recovery::metrics()) described.metrics.push_back(std::move(metric));
  return described;
}

const bool kRegistered = addElement("batch", describe);

}  // namespace
}  // namespace orrery::batch
