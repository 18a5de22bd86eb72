// SPDX-License-Identifier: BSD-3-Clause
// The element io_scheduler.

#include <deque>
#include <optional>

#include "core/element.h"
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// A hybrid policy serves the jobs with the shortest cycles online until its pattern is this small.
constexpr double kMostHybridInstances = 1e5;
/// A run that misses the promise of its patterns by more than this share gets a warning.
constexpr double kPromiseTolerance = 0.05;

class Scheduler final : public Model {
 public:
  Scheduler(Context& context, const Params& params)
      : context_(context),
        clock_(context.timeBase()),
        platform_(Platform::of(params)),
        policy_name_(params.text("policy")),
        label_(params.has("label") ? params.text("label") : policy_name_),
        policy_(policyChoice(policy_name_)),
        search_(Search::of(params)),
        granting_{params.number("gamma"), params.flag("partial_grants"), params},
        set_(params.integer("set")),
        quiet_(params.flag("quiet")),
        period_(context.statistic("period")) {
    while (context.optionalPort(concat("application", members_.size()))) members_.emplace_back();
    if (members_.empty()) throw InputError("port 'application0' needs a link");
    if (policy_.isHybrid()) {
      storage_ = context.optionalPort("storage");
    } else if (policy_.rank) {
      storage_ = context.port("storage");
    }
    comparison_ = context.optionalPort("comparison");
  }

  void receive(Port port, MessagePtr message) override {
    if (port == storage_) {
      grant(policy_, granting_, clock_, context_.now(), message->as<Backlog>());
      return context_.send(port, std::move(message), 0);
    }
    if (port == comparison_) throw InputError("port 'comparison' takes no messages");
    Member& member = members_[port];
    if (const auto* join = message->is<Join>()) {
      onJoin(port, *join);
    } else if (const auto* poll = message->is<Poll>()) {
      member.ready = poll->ready;
      member.ending = poll->ending;
      member.polled = false;
    } else {
      onLeave(member, message->as<Leave>());
    }
    // Whatever else arrives at this time is heard first.
    if (!std::exchange(waking_, true)) context_.wakeAt(context_.now(), 0);
  }

  void wake(uint64_t /*tag*/) override {
    waking_ = false;
    admit();
    if (!policy_.plan || any([](const Member& member) { return member.polled; })) return;
    if (std::exchange(changed_, false)) return poll();
    if (!std::exchange(polling_, false)) return;
    // Jobs that are all about to end are not worth a new pattern.
    if (any([](const Member& member) { return member.follows() && !member.ending; })) replan();
  }

  void finish(Results& results) override {
    if (quiet_ || any([](const Member& member) { return member.stage != Stage::Left; })) return;
    const Score achieved = total(&Member::achieved);
    results.sum("sys_efficiency", achieved.efficiency);
    results.most("dilation", achieved.dilation);
    results.sum("upper_bound", bound());
    results.most("io_mean_wait_s", meanWait());
    for (const Member& member : members_) {
      results.most("io_longest_wait_s", clock_.seconds(member.waited));
    }
    if (plans_.empty()) return;
    if (missesPromise()) {
      results.warn(concat(
          "The run falls short of what its patterns promised, because its jobs are too short or "
          "too irregular for a pattern.",
          policy_.isHybrid() ? "" : " The policy hybrid serves such jobs online."));
    }
    const Score planned = total(&Member::planned);
    results.sum("io_pattern_efficiency", planned.efficiency);
    results.most("io_pattern_dilation", planned.dilation);
    results.sum("io_patterns", plans_.size());
    for (size_t number = 0; number < plans_.size(); ++number) report(results, number);
  }

  void serialize(Archive& archive) override {
    archive(members_, queue_, plans_, waking_, changed_, polling_);
  }

 private:
  enum class Stage : uint8_t { Expected, Running, Left };

  struct Member {
    Job job;
    Stage stage = Stage::Expected;
    Outlook outlook;
    bool has_table = false;
    bool steady = false;
    bool polled = false;  ///< Its answer is awaited.
    bool ending = false;
    Time joined = 0;
    Time waited = 0;
    Time ready = 0;
    Score achieved;
    Score planned;

    bool follows() const { return stage == Stage::Running && has_table; }
  };

  struct Plan {
    Pattern pattern;
    std::vector<Port> members;
    Time since = 0;
    double phase = 0;
    void serialize(Archive& archive) { archive(pattern, members, since, phase); }
  };

  template <class Test>
  bool any(const Test& test) const {
    return std::any_of(members_.begin(), members_.end(), test);
  }

  void onJoin(Port port, const Join& join) {
    if (join.job.processors > platform_.processors) {
      throw InputError("application ", port, " has ", join.job.processors,
                       " processors, but the platform has ", platform_.processors);
    }
    members_[port].job = join.job;
    members_[port].outlook = join.outlook;
    members_[port].joined = context_.now();
    queue_.push_back(port);
  }

  void onLeave(Member& member, const Leave& leave) {
    member.stage = Stage::Left;
    member.polled = false;
    member.achieved = leave.achieved;
    member.planned = leave.planned;
    member.steady = leave.steady;
    changed_ = true;
    if (!comparison_ || any([](const Member& other) { return other.stage != Stage::Left; })) return;
    auto verdict = std::make_unique<Verdict>();
    verdict->content = {policy_name_, label_, set_, total(&Member::achieved), bound(), meanWait()};
    context_.send(*comparison_, std::move(verdict), 0);
  }

  /// Starts waiting jobs in order of arrival, while there are processors for them.
  void admit() {
    double free = platform_.processors * (1 + 1e-9);
    for (const Member& member : members_) {
      if (member.stage == Stage::Running) free -= member.job.processors;
    }
    while (!queue_.empty() && members_[queue_.front()].job.processors <= free) {
      Member& member = members_[queue_.front()];
      member.stage = Stage::Running;
      member.waited = context_.now() - member.joined;
      member.has_table = getsTable(member);
      free -= member.job.processors;
      changed_ = true;
      auto admit = std::make_unique<Admit>();
      admit->platform = platform_;
      context_.send(queue_.front(), std::move(admit), 0);
      queue_.pop_front();
    }
  }

  bool getsTable(const Member& member) const {
    if (!policy_.plan || !member.outlook.periodic) return false;
    const Time until = member.outlook.until;
    const double seconds_left = clock_.seconds(until - std::min(until, context_.now()));
    return !policy_.isHybrid() ||
           suitsPattern(member.outlook, seconds_left / platform_.soloCycle(member.job));
  }

  void poll() {
    polling_ = true;
    for (Port port = 0; port < members_.size(); ++port) {
      members_[port].polled = members_[port].follows();
      if (members_[port].polled) context_.send(port, std::make_unique<Poll>(), 0);
    }
  }

  /// The platform less the mean need of the jobs that have no table, up to their processors' share.
  Platform plannable() const {
    double need = 0;
    double theirs = 0;
    double all = 0;
    for (const Member& member : members_) {
      if (member.stage != Stage::Running) continue;
      all += member.job.processors;
      if (member.has_table) continue;
      theirs += member.job.processors;
      need += member.job.volume / platform_.soloCycle(member.job);
    }
    const double withheld = std::min(need, platform_.bandwidth * theirs / all);
    Platform rest = platform_;
    rest.bandwidth -= withheld;
    rest.buffer_bandwidth -= withheld;
    return rest;
  }

  std::vector<Port> followers() const {
    std::vector<Port> ports;
    for (Port port = 0; port < members_.size(); ++port) {
      if (members_[port].follows()) ports.push_back(port);
    }
    return ports;
  }

  std::vector<Job> jobsOf(const std::vector<Port>& ports) const {
    std::vector<Job> jobs;
    jobs.reserve(ports.size());
    for (const Port port : ports) jobs.push_back(members_[port].job);
    return jobs;
  }

  /// Takes the table from the job with the shortest cycle, if the pattern would be too large.
  bool dropShortest() {
    const std::vector<Port> ports = followers();
    const Packer packer(plannable(), jobsOf(ports));
    if (ports.size() == 1 || search_.mostInstances(packer) <= kMostHybridInstances) return false;
    const std::vector<double>& cycles = packer.cycles();
    const Port port = ports[std::min_element(cycles.begin(), cycles.end()) - cycles.begin()];
    members_[port].has_table = false;
    context_.send(port, std::make_unique<Assign>(), 0);
    return true;
  }

  void replan() {
    while (policy_.isHybrid() && dropShortest()) {
    }
    Plan plan;
    plan.since = context_.now();
    plan.members = followers();
    const std::vector<Job> jobs = jobsOf(plan.members);
    std::vector<double> delays;
    delays.reserve(jobs.size());
    for (const Port port : plan.members) {
      delays.push_back(clock_.seconds(std::max(members_[port].ready, plan.since) - plan.since));
    }
    plan.pattern = makePattern(policy_, search_, plannable(), jobs);
    plan.phase = bestPhase(plan.pattern, jobs, delays);
    period_.add(plan.pattern.period);
    for (size_t k = 0; k < jobs.size(); ++k) {
      auto assign = std::make_unique<Assign>();
      assign->table = plan.pattern.tables[k];
      assign->period = plan.pattern.period;
      assign->phase = plan.phase;
      assign->since = plan.since;
      context_.send(plan.members[k], std::move(assign), 0);
    }
    if (!quiet_) plans_.push_back(std::move(plan));
  }

  /// N, or all the jobs' processors if jobs took turns on them.
  double processors() const {
    double held = 0;
    for (const Member& member : members_) held += member.job.processors;
    return std::max(held, platform_.processors);
  }

  Score total(Score Member::* which) const {
    Score sum;
    for (const Member& member : members_) {
      sum.efficiency += member.job.processors * (member.*which).efficiency;
      sum.dilation = std::max(sum.dilation, (member.*which).dilation);
    }
    sum.efficiency /= processors();
    return sum;
  }

  double meanWait() const {
    double seconds = 0;
    for (const Member& member : members_) seconds += clock_.seconds(member.waited);
    return seconds / static_cast<double>(members_.size());
  }

  bool missesPromise() const {
    double achieved = 0;
    double planned = 0;
    for (const Member& member : members_) {
      if (!member.has_table) continue;
      achieved = std::max(achieved, member.achieved.dilation);
      planned = std::max(planned, member.planned.dilation);
    }
    return achieved > planned * (1 + kPromiseTolerance);
  }

  /// Jobs share B if they are measured over the same time. Those that come and go need never meet,
  /// so each of them is bounded by its own efficiency alone.
  double bound() const {
    Platform whole = platform_;
    whole.processors = processors();
    const bool all_stay = whole.processors == platform_.processors && !any([&](const Member& one) {
                            return one.outlook.counted || one.joined != members_.front().joined;
                          });
    std::vector<Job> together;
    double apart = 0;
    for (const Member& member : members_) {
      if (all_stay || member.steady) {
        together.push_back(member.job);
      } else {
        apart += member.job.processors * member.achieved.efficiency * member.achieved.dilation;
      }
    }
    return upperBound(whole, together) + apart / whole.processors;
  }

  void report(Results& results, size_t number) const {
    const Plan& plan = plans_[number];
    results.most("io_period_s", plan.pattern.period);
    results.row("io_patterns", {{"pattern", number},
                                {"since_s", clock_.seconds(plan.since)},
                                {"period_s", plan.pattern.period},
                                {"phase_s", plan.phase}});
    for (size_t k = 0; k < plan.members.size(); ++k) {
      for (const Window& window : plan.pattern.tables[k]) {
        results.row("io_schedule", {{"pattern", number},
                                    {"job", plan.members[k]},
                                    {"instance", window.instance},
                                    {"start_s", window.start},
                                    {"end_s", window.end},
                                    {"bandwidth_gb_s", window.bandwidth / 1e9}});
      }
    }
  }

  Context& context_;
  const TimeBase clock_;
  const Platform platform_;
  const std::string policy_name_;
  const std::string label_;
  const PolicyChoice& policy_;
  const Search search_;
  const Granting granting_;
  const int64_t set_;
  const bool quiet_;
  const Statistic period_;
  std::optional<Port> storage_;
  std::optional<Port> comparison_;
  std::vector<Member> members_;
  std::deque<Port> queue_;
  std::vector<Plan> plans_;
  bool waking_ = false;
  /// A job has started or left since the last poll.
  bool changed_ = false;
  bool polling_ = false;
};

Element describe() {
  return {
      "Starts jobs as processors come free, and schedules their I/O. A periodic policy makes a "
      "pattern whenever a job starts or leaves; an online one decides at every transfer.",
      Platform::params() + policyParams() +
          std::vector{
              Param::text("label", "", "Its name in a comparison. Unset, its policy's."),
              Param::integer("set", "0", "Tells a comparison which jobs this scheduler has."),
              Param::flag("quiet", "off", "Adds nothing to the run's results."),
          },
      {{"application%d", "To each io_application, numbered from 0, all with one latency."},
       {"storage",
        "Only under an online or hybrid policy. Its latency is half the cost of a decision. Under "
        "hybrid without this link, the jobs that have no table compete for spare bandwidth."},
       {"comparison", "Optional. To an io_comparison."}},
      {{"period", "s", "Of each pattern made."}},
      {{"sys_efficiency", "share",
        "SysEfficiency: the share of its time that a processor computes, from its job's start to "
        "its end, or in the steady state if an io_convergence stops the job."},
       {"dilation", "", "Dilation: the most that a job was slowed, against running alone."},
       {"upper_bound", "share",
        "The best SysEfficiency with each job at most at its solo rate, and all together moving "
        "at most B. If jobs come and go, B limits each by itself."},
       {"io_mean_wait_s", "s", "The mean time that a job waited for its processors."},
       {"io_longest_wait_s", "s", "The longest time that a job waited for its processors."},
       {"io_pattern_efficiency", "share", "The SysEfficiency that the patterns promised."},
       {"io_pattern_dilation", "", "The Dilation that they promised."},
       {"io_patterns", "patterns", "Made in the run. Each passed the checker."},
       {"io_period_s", "s", "The period of the longest."}},
      buildModel<Scheduler>};
}

const bool kRegistered = addElement("io_scheduler", describe);

}  // namespace
}  // namespace orrery::io
