// SPDX-License-Identifier: BSD-3-Clause
// The element resilience: it searches the trials of a job for its best interval and spares.

#include <algorithm>

#include "batch/recovery/trials.h"
#include "contracts/node_outages.h"
#include "core/element.h"

namespace orrery::batch {
namespace {

using jobs::CheckpointInterval;
using SpareCount = Trials::SpareCount;

/// Intervals are compared over about this many failures, but the trials keep within these bounds.
constexpr double kFailuresCompared = 200'000;
constexpr double kFewestTrials = 20;
constexpr double kMostTrials = 4000;
/// The chosen setting repeats that many trials until its mean is known to this share, or for at
/// most this many rounds.
constexpr double kAimedMargin = 0.002;
constexpr int kMostRounds = 25;
/// A setting that takes this many times as long as the best is not worth comparing.
constexpr double kHopeless = 3;
constexpr double kMostFailuresInTrial = 1e6;
/// Each of these limits is some minutes of work.
constexpr double kMostFailures = 1e9;
constexpr double kMostNodeDraws = 1e11;

/// A sweep has the outcome of each interval, for one count of spares.
struct Sweep {
  SpareCount spares;
  std::vector<Outcome> outcomes;

  size_t best() const {
    return std::min_element(
               outcomes.begin(), outcomes.end(),
               [](const Outcome& a, const Outcome& b) { return a.runtime.sum < b.runtime.sum; }) -
           outcomes.begin();
  }
  double shortest() const { return outcomes[best()].runtime.value(); }
};

class Study {
 public:
  explicit Study(const Params& params)
      : params_(params),
        trials_(params),
        nodes_(params.number("nodes")),
        work_(params.number("work")) {
    daly_ = intervalBy({CheckpointInterval::Rule::Daly});
    requireEnd(daly_, "the best interval");
    const double failures = trials_.expected(daly_) / trials_.mtbf();
    compared_ = static_cast<uint64_t>(
        std::max(std::min({kFailuresCompared / failures, kMostTrials, 4e8 / nodes_}),
                 std::min(kFewestTrials, std::ceil(2e6 / failures))));
    if (lowercase(params.text("interval")) != "auto") {
      interval_ = intervalBy(CheckpointInterval::from("interval", params.text("interval")));
      requireEnd(*interval_, "that interval");
    }
    const std::string spares = lowercase(params.text("spares"));
    seeks_spares_ = spares == "auto";
    if (!seeks_spares_ && spares != "always") {
      const int64_t count = parseInteger(spares).value_or(-1);
      if (count < 0 || count > 10'000'000)
        throw InputError("spares is '", params.text("spares"),
                         "', but must be always, auto, or a count up to 1e7");
      spares_ = count;
    }
    if (spares != "always" && !trials_.source().hasRepairs())
      throw InputError(noEffectMessage("spares", "a repair_time, or a log of failures"));
  }

  void run(Results& results) {
    chooseIntervals();
    std::vector<Sweep> sweeps;
    if (trials_.source().hasRepairs()) sweeps = sweepSpares();
    for (const Sweep& sweep : sweeps) addRows(results, "goodput", sweep);
    if (!sweeps.empty()) {
      const Sweep& best =
          *std::max_element(sweeps.begin(), sweeps.end(), [&](const Sweep& a, const Sweep& b) {
            return goodputOf(a.spares, a.shortest()) < goodputOf(b.spares, b.shortest());
          });
      results.most("best_spares", static_cast<double>(best.spares.value_or(0)));
      results.most("best_goodput", goodputOf(best.spares, best.shortest()));
      if (seeks_spares_) spares_ = best.spares;
    }
    allowForWaits();
    Sweep own{spares_, {}};
    trials_.run(spares_, intervals_, compared_, INFINITY, own.outcomes);
    addRows(results, "intervals", own);
    const double best = bestInterval(own);
    results.most("best_interval_s", best);
    report(results, interval_.value_or(best));
  }

 private:
  /// With checkpoints that cost nothing, a rule would give no interval at all.
  double intervalBy(const CheckpointInterval& rule) const {
    const double seconds = rule.seconds(trials_.mtbf(), params_.number("checkpoint_time"));
    return std::min(seconds > 0 ? seconds : std::min(trials_.mtbf(), work_) / 1e4, work_);
  }

  void requireEnd(double interval, const char* which) const {
    const double failures = trials_.expected(interval) / trials_.mtbf();
    if (!(failures < kMostFailuresInTrial)) {
      throw InputError("the job fails once in ", trials_.mtbf(), " s, so with ", which,
                       " it would meet over a million failures; give it less work, fewer nodes, or "
                       "a shorter interval, checkpoint_time or restart_time");
    }
    const double count = params_.has("trials") ? params_.number("trials") : 1;
    const double most = std::min(kMostFailures / failures, kMostNodeDraws / nodes_);
    if (count > most)
      throw InputError("trials is ", count, ", which would take too long; give at most ",
                       std::floor(most));
  }

  /// The intervals divide the work evenly, and lie a factor of 1.41 apart around Daly's.
  void chooseIntervals() {
    for (int step = -6; step <= 6; ++step) {
      const double interval =
          work_ / std::max(std::round(work_ / (daly_ * std::exp2(step / 2.0))), 1.0);
      if (step != 0 && trials_.expected(interval) > kHopeless * trials_.expected(daly_)) continue;
      if (intervals_.empty() || intervals_.back() != interval) intervals_.push_back(interval);
    }
  }

  /// This first finds a count of spares with which the job hardly ever waits. It then tries fewer
  /// and fewer, until the job hardly runs.
  std::vector<Sweep> sweepSpares() const {
    const auto sweep = [&](uint64_t spares, double latest) {
      Sweep found{spares, {}};
      return trials_.run(spares, intervals_, compared_, latest, found.outcomes)
                 ? std::optional(found)
                 : std::nullopt;
    };
    const double down =
        nodes_ * trials_.source().downShare() / std::max(1 - trials_.source().downShare(), 0.1);
    auto spares = static_cast<uint64_t>(down + (4 * std::sqrt(down)) + 2);
    const double latest = 10 * kHopeless * trials_.expected(daly_);
    std::vector<Sweep> sweeps;
    for (; sweeps.empty() && static_cast<double>(spares) < 20 * (nodes_ + 10); spares *= 2) {
      const std::optional<Sweep> found = sweep(spares, latest);
      if (!found) continue;
      const Outcome& best = found->outcomes[found->best()];
      // A further spare costs 1 / nodes of the goodput, so it cannot pay for less waiting than
      // this.
      if (best.parts[Outcome::Waiting] / best.runtime.sum < 0.5 / nodes_) sweeps.push_back(*found);
    }
    if (sweeps.empty())
      throw InputError("the nodes are down for so long that no count of spares would do");
    const uint64_t step =
        std::max<uint64_t>(static_cast<uint64_t>(std::sqrt(down) / 4),
                           (sweeps.front().spares.value_or(0) - static_cast<uint64_t>(down)) / 24) +
        1;
    for (spares = sweeps.front().spares.value_or(0); spares > 0;) {
      spares -= std::min(spares, step);
      const std::optional<Sweep> found = sweep(spares, latest);
      if (!found || found->shortest() > kHopeless * sweeps.back().shortest()) break;
      sweeps.insert(sweeps.begin(), *found);
    }
    return sweeps;
  }

  /// With too few spares a trial lasts far longer and meets more failures, so fewer are compared.
  void allowForWaits() {
    std::vector<Outcome> first;
    trials_.run(spares_, {daly_}, 1, INFINITY, first);
    const double share = 1.5 * trials_.expected(daly_) / first[0].runtime.value();
    if (share < 1)
      compared_ =
          std::max<uint64_t>(static_cast<uint64_t>(share * static_cast<double>(compared_)), 2);
  }

  double goodputOf(SpareCount spares, double runtime) const {
    return work_ / runtime * nodes_ / (nodes_ + static_cast<double>(spares.value_or(0)));
  }

  /// The run time is flat near its least, so a parabola through three points, in the logarithm of
  /// the interval, tells more than the least of them. The outer two are a factor of 2 away.
  double bestInterval(const Sweep& sweep) const {
    const size_t least = sweep.best();
    const size_t reach = std::min({least, intervals_.size() - 1 - least, size_t{2}});
    if (reach == 0) return intervals_[least];
    const auto slope = [&](size_t place) {
      const double run = std::log(intervals_[place] / intervals_[least]);
      return std::pair(run / 2, (sweep.outcomes[place].runtime.value() - sweep.shortest()) / run);
    };
    const auto [before, falling] = slope(least - reach);
    const auto [behind, rising] = slope(least + reach);
    if (rising <= falling) return intervals_[least];
    const double best =
        intervals_[least] * std::exp(before - (falling * (behind - before) / (rising - falling)));
    return work_ / std::max(std::round(work_ / best), 1.0);
  }

  void addRows(Results& results, const std::string& table, const Sweep& sweep) const {
    for (size_t place = 0; place < intervals_.size(); ++place) {
      const Outcome& outcome = sweep.outcomes[place];
      results.row(table, {{"spares", sweep.spares ? static_cast<double>(*sweep.spares) : NAN},
                          {"interval_s", intervals_[place]},
                          {"runtime_s", outcome.runtime.value()},
                          {"margin_s", outcome.runtime.margin()},
                          {"daly_runtime_s", trials_.expected(intervals_[place])},
                          {"efficiency", work_ / outcome.runtime.value()},
                          {"goodput", goodputOf(sweep.spares, outcome.runtime.value())}});
    }
  }

  void report(Results& results, double interval) const {
    std::vector<Outcome> outcomes;
    const bool is_given = params_.has("trials");
    for (int round = 0; round < (is_given ? 1 : kMostRounds); ++round) {
      trials_.run(spares_, {interval}, is_given ? params_.integer("trials") : compared_, INFINITY,
                  outcomes);
      if (outcomes[0].runtime.margin() < kAimedMargin * outcomes[0].runtime.value()) break;
    }
    const Outcome& outcome = outcomes[0];
    results.most("runtime_s", outcome.runtime.value());
    results.most("runtime_s_margin", outcome.runtime.margin());
    results.most("efficiency", work_ / outcome.runtime.value());
    results.most("goodput", goodputOf(spares_, outcome.runtime.value()));
    results.most("interval_s", interval);
    if (spares_) results.most("spares", static_cast<double>(*spares_));
    results.most("trials", outcome.runtime.count);
    results.most("failures", outcome.failures / outcome.runtime.count);
    results.most("job_mtbf_s", trials_.mtbf());
    results.most("daly_interval_s", daly_);
    results.most("daly_runtime_s", trials_.expected(interval));
    const std::array names{"work_s", "checkpoints_s", "lost_work_s", "restarts_s", "waiting_s"};
    for (size_t part = 0; part < names.size(); ++part)
      results.most(names.at(part), outcome.parts.at(part) / outcome.runtime.count);
    if (outcome.runtime.count < 2 || outcome.runtime.margin() > 0.02 * outcome.runtime.value())
      results.warn("The mean run time is uncertain by over 2%; give more trials.");
  }

  const Params& params_;
  const Trials trials_;
  const double nodes_;
  const double work_;
  double daly_ = 0;
  uint64_t compared_ = 0;
  std::optional<double> interval_;
  SpareCount spares_;
  bool seeks_spares_ = false;
  std::vector<double> intervals_;
};

Element describeResilience() {
  return {
      "This element runs many trials of one long job that writes checkpoints while its nodes fail. "
      "It finds the best interval between checkpoints and the best number of spare nodes.",
      Trials::params() +
          std::vector{
              Param::text(
                  "interval", "auto",
                  "The job works this long between checkpoints. It is a time, the rule young "
                  "or daly, or auto for the best that the trials find."),
              Param::text("spares", "always",
                          "The job has this many spare nodes, and waits for a repair when they run "
                          "out. With always, a spare is always at hand. With auto, the job has the "
                          "number that gives the best goodput."),
              Param::integer("trials", "",
                             "The job is simulated this many times. By default the trials go on "
                             "until the mean run time is known to 0.2%.")
                  .atLeast("1")},
      {},
      {},
      {{"runtime_s", "s", "The job takes this long on average."},
       {"runtime_s_margin", "s",
        "This is half the width of the 95% confidence interval of the mean run time."},
       {"efficiency", "share", "The work is this share of the mean run time."},
       {"goodput", "share",
        "The work is this share of the time of the job's nodes and its spares."},
       {"interval_s", "s", "The job worked this long between checkpoints."},
       {"spares", "nodes", "The job had this many spares, unless one was always at hand."},
       {"trials", "", "The means are taken over this many trials."},
       {"failures", "", "Failures stop the job this often on average."},
       {"work_s", "s", "This much of the run time is the work itself."},
       {"checkpoints_s", "s", "This much of the run time goes to checkpoints that were completed."},
       {"lost_work_s", "s",
        "This much of the run time goes to work and checkpoints that failures undid."},
       {"restarts_s", "s", "This much of the run time goes to restarts."},
       {"waiting_s", "s", "This much of the run time goes to waiting for repairs."},
       {"job_mtbf_s", "s",
        "If the job's nodes failed at the mean rate of all nodes, the job would fail once in this "
        "time."},
       {"best_interval_s", "s", "This interval gives the shortest run time with the job's spares."},
       {"best_spares", "nodes",
        "This many spares give the best goodput. Only a run with a repair_time or a log of "
        "failures has this metric."},
       {"best_goodput", "share", "The best spares give this goodput, with their best interval."},
       {"daly_interval_s", "s", "Daly's rule gives this interval between checkpoints."},
       {"daly_runtime_s", "s",
        "Daly's formula gives this run time for the job's interval. It holds for exponential "
        "failures and a spare at hand."}},
      buildModel<StudyModel<Study>>};
}

const bool kResilienceRegistered = addElement("resilience", describeResilience);

}  // namespace
}  // namespace orrery::batch
