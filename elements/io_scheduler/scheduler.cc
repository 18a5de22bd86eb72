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
/// It plans again whenever a job comes or goes, so at most this many jobs have tables at a time.
constexpr size_t kMostHybridTables = 128;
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
        options_{params.number("gamma"), params.flag("partial_grants"), params},
        set_(params.integer("set")),
        quiet_(params.flag("quiet")),
        is_compared_(params.flag("compared")),
        period_(context.statistic("period")) {
    for (const Port port : context.numberedPorts("application"))
      members_.emplace_back().port = port;
    last_port_ = static_cast<Port>(members_.size()) - 1;
    if (members_.empty()) throw InputError("port 'application0' needs a link");
    if (policy_.isHybrid()) {
      storage_ = context.optionalPort("storage");
    } else if (policy_.rank) {
      storage_ = context.port("storage");
    }
  }

  void receive(Port port, MessagePtr message) override {
    if (port == storage_) {
      grant(policy_, options_, clock_, context_.now(), message->as<Backlog>());
      return context_.send(port, std::move(message), 0);
    }
    if (const auto* join = message->is<Join>()) {
      onJoin(port, *join);
    } else if (const auto* poll = message->is<Poll>()) {
      Member& member = members_[port + poll->client];
      member.ready = poll->ready;
      member.ending = poll->ending;
      member.polled = false;
    } else {
      const auto& leave = message->as<Leave>();
      onLeave(members_[port + leave.client], leave);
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
    if (any([](const Member& member) { return member.stage != Stage::Left; })) return;
    const Score achieved = total(&Member::achieved);
    if (is_compared_) {
      results.row("io_policies", {{"set", set_},
                                  {"policy", label_},
                                  {"sys_efficiency", achieved.efficiency},
                                  {"dilation", achieved.dilation},
                                  {"upper_bound", bound()},
                                  {"mean_wait_s", meanWait()}});
    }
    if (quiet_) return;
    results.sum("sys_efficiency", achieved.efficiency);
    results.most("dilation", achieved.dilation);
    results.sum("upper_bound", bound());
    results.most("io_mean_wait_s", meanWait());
    for (const Member& member : members_) {
      results.most("io_longest_wait_s", clock_.seconds(member.waited));
    }
    if (plans_.empty()) return;
    if (missesPromise()) {
      results.warn(
          concat("The run falls short of what its patterns promised, because its jobs are too "
                 "short or too irregular for a pattern.",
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
    Port port = 0;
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
    std::vector<uint32_t> members;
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
    if (join.client > 0 && port != last_port_)
      throw InputError("an io_client needs the last port application%d, but has number ", port);
    const uint32_t number = port + join.client;
    while (members_.size() <= number) members_.emplace_back().port = port;
    members_[number].job = join.job;
    members_[number].outlook = join.outlook;
    members_[number].joined = context_.now();
    queue_.push_back(number);
  }

  template <class Kind>
  void tell(uint32_t number, std::unique_ptr<Kind> message) {
    message->client = number - members_[number].port;
    context_.send(members_[number].port, std::move(message), 0);
  }

  void onLeave(Member& member, const Leave& leave) {
    member.stage = Stage::Left;
    member.polled = false;
    member.achieved = leave.achieved;
    member.planned = leave.planned;
    member.steady = leave.steady;
    changed_ = true;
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
      tell(queue_.front(), std::move(admit));
      queue_.pop_front();
    }
  }

  bool getsTable(const Member& member) const {
    if (!policy_.plan || !member.outlook.periodic) return false;
    const Time until = member.outlook.until;
    const double seconds_left = clock_.seconds(until - std::min(until, context_.now()));
    return !policy_.isHybrid() ||
           (suitsPattern(member.outlook, seconds_left / platform_.soloCycle(member.job)) &&
            followers().size() < kMostHybridTables);
  }

  void poll() {
    polling_ = true;
    for (uint32_t number = 0; number < members_.size(); ++number) {
      members_[number].polled = members_[number].follows();
      if (members_[number].polled) tell(number, std::make_unique<Poll>());
    }
  }

  /// Returns the platform that a pattern may use. The jobs that have no table keep their mean need
  /// of bandwidth, up to their processors' share.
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

  std::vector<uint32_t> followers() const {
    std::vector<uint32_t> numbers;
    for (uint32_t number = 0; number < members_.size(); ++number) {
      if (members_[number].follows()) numbers.push_back(number);
    }
    return numbers;
  }

  std::vector<Job> jobsOf(const std::vector<uint32_t>& numbers) const {
    std::vector<Job> jobs;
    jobs.reserve(numbers.size());
    for (const uint32_t number : numbers) jobs.push_back(members_[number].job);
    return jobs;
  }

  /// Takes the table from the job with the shortest cycle, if the pattern would be too large.
  bool dropShortest() {
    const std::vector<uint32_t> numbers = followers();
    const Packer packer(plannable(), jobsOf(numbers));
    if (numbers.size() == 1 || search_.mostInstances(packer) <= kMostHybridInstances) return false;
    const std::vector<double>& cycles = packer.cycles();
    const uint32_t number =
        numbers[std::min_element(cycles.begin(), cycles.end()) - cycles.begin()];
    members_[number].has_table = false;
    tell(number, std::make_unique<Assign>());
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
    for (const uint32_t number : plan.members) {
      delays.push_back(clock_.seconds(std::max(members_[number].ready, plan.since) - plan.since));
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
      tell(plan.members[k], std::move(assign));
    }
    if (!quiet_) plans_.push_back(std::move(plan));
  }

  /// Returns the platform's processors, or the sum of the jobs' if jobs took turns on them.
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
  const GrantOptions options_;
  const int64_t set_;
  const bool quiet_;
  const bool is_compared_;
  const Statistic period_;
  std::optional<Port> storage_;
  Port last_port_ = 0;
  std::vector<Member> members_;
  std::deque<uint32_t> queue_;
  std::vector<Plan> plans_;
  bool waking_ = false;
  /// A job has started or left since the last poll.
  bool changed_ = false;
  bool polling_ = false;
};

Element describe() {
  return {
      "It starts jobs as processors come free, and schedules their I/O. A periodic policy makes a "
      "pattern whenever a job starts or leaves; an online one decides at every transfer.",
      Platform::params() + policyParams() +
          std::vector{
              Param::flag(
                  "compared", "off",
                  "The scheduler adds its row to the table io_policies, even if it is quiet."),
              Param::text("label", "",
                          "The scheduler has this name in the table io_policies. By default it has "
                          "its policy's name."),
              Param::integer(
                  "set", "0",
                  "The scheduler's jobs are the set of this number in the table io_policies."),
              Param::flag("quiet", "off", "The scheduler adds no metric to the run's results."),
          },
      {{"application%d",
        "These lead to each orrery.io_application, numbered from 0, and last to any "
        "orrery.io_client. All have one latency.",
        kSchedulerProtocol.server()},
       {"storage",
        "Under an online or hybrid policy, it leads to the storage, and its latency is half the "
        "cost of a decision. Under hybrid without this link, the jobs that have no table compete "
        "for spare bandwidth.",
        kGrantsProtocol.server()}},
      {{"period", "s", "Each pattern that is made has this period."}},
      {{"sys_efficiency", "share",
        "SysEfficiency is the share of its time in which a processor computes. It counts from a "
        "job's start to its end, or over the steady state if an io_convergence stops the job."},
       {"dilation", "",
        "Dilation is the largest slowdown of any job, compared with running alone."},
       {"upper_bound", "share",
        "No schedule gives a higher SysEfficiency in the long run, since no job is faster than "
        "alone and all share the file system's bandwidth. If jobs come and go, that bandwidth "
        "limits each job by itself."},
       {"io_mean_wait_s", "s", "On average, a job waited this long for its processors."},
       {"io_longest_wait_s", "s", "No job waited longer than this for its processors."},
       {"io_pattern_efficiency", "share", "The patterns promised this SysEfficiency."},
       {"io_pattern_dilation", "", "The patterns promised this Dilation."},
       {"io_patterns", "patterns", "This many patterns were made. Each passed the checker."},
       {"io_period_s", "s", "The longest pattern has this period."}},
      buildModel<Scheduler>};
}

const bool kRegistered = addElement("io_scheduler", describe);

}  // namespace
}  // namespace orrery::io
