// SPDX-License-Identifier: BSD-3-Clause
// The element io_convergence.

#include <iomanip>
#include <optional>

#include "core/batch_means.h"
#include "core/element.h"
#include "io_scheduler/messages.h"

namespace orrery::io {
namespace {

/// A run is judged on this many batches. If it must go on, they are merged in pairs.
constexpr size_t kBatches = 32;
constexpr size_t kLeastWarmUp = 4;
/// Dilation is the figure of one job and not a mean over all, so it gets this many tolerances.
constexpr double kDilationTolerances = 5;
/// A sample takes two ticks to come back.
constexpr Time kLeastBatch = 4;

using Batches = std::vector<double>;

/// The estimate from the batches after the warm-up. Its margin is at least half the drift between
/// their two halves, which Student's interval would understate.
Estimate estimate(const Batches& batches, size_t warm_up) {
  const auto first = batches.begin() + static_cast<ptrdiff_t>(warm_up);
  const auto middle = first + (batches.end() - first) / 2;
  Estimate whole = batchMeans({first, batches.end()});
  const double drift = batchMeans({first, middle}).mean - batchMeans({middle, batches.end()}).mean;
  whole.margin = std::max(whole.margin, std::abs(drift) / 2);
  return whole;
}

class Convergence final : public Model {
 public:
  Convergence(Context& context, const Params& params)
      : context_(context),
        clock_(context.timeBase()),
        tolerance_(params.number("tolerance")),
        most_(clock_.ticks(std::min(params.number("most"), clock_.seconds(TimeBase::kLatest / 4)))),
        until_(params.has("until") ? clock_.ticks(params.number("until")) : 0),
        earliest_(params.has("warm_up") ? clock_.ticks(params.number("warm_up")) : 0),
        finds_warm_up_(!params.has("until") && !params.has("warm_up")),
        set_(params.integer("set")),
        quiet_(params.flag("quiet")),
        ends_with_counted_(params.flag("end_with_counted")) {
    jobs_.resize(context.numberedPorts("application").size());
    for (const std::string_view label : split(params.text("policies"), ",")) {
      labels_.emplace_back(label);
    }
    if (jobs_.empty() || labels_.empty() || jobs_.size() % labels_.size() != 0) {
      throw InputError("it has ", jobs_.size(), " applications for ", labels_.size(),
                       " policies; link the same jobs for each policy");
    }
    state_.awaited = jobs_.size();
    state_.batch = clock_.ticks(params.number("least")) / kBatches;
  }

  void receive(Port port, MessagePtr message) override {
    Sampled& job = jobs_[port];
    const auto* steady = message->is<Steady>();
    if (steady) {
      job.has_spoken = true;
      job.endless = steady->endless;
      job.processors = steady->processors;
      state_.platform = steady->platform;
    } else {
      job.samples.push_back(message->as<Sample>().totals);
    }
    if (ends_with_counted_) return dismissIfDone(port / jobsPerCopy());
    if (--state_.awaited > 0) return;
    if (steady) return begin();
    if (++state_.samples > kBatches && !goesOn()) return;
    const Time next = clock_.later(state_.start, state_.samples * state_.batch);
    context_.wakeAt(std::max(next, context_.now()), 0);
  }

  void wake(uint64_t /*tag*/) override {
    for (Port port = 0; port < jobs_.size(); ++port) {
      if (!jobs_[port].endless) continue;
      ++state_.awaited;
      context_.send(port, std::make_unique<Sample>(), 0);
    }
  }

  void finish(Results& results) override {
    const bool converged = ends_with_counted_ || hasConverged();
    results.least("converged", converged ? 1 : 0);
    if (!converged) results.warn(warning());
    if (figures_.empty() || (until_ != 0 && !state_.enough)) return;
    for (size_t copy = 0; copy < labels_.size(); ++copy) {
      results.row("io_margins", {{"set", set_},
                                 {"policy", labels_[copy]},
                                 {"sys_efficiency_margin", figures_[copy].efficiency.margin},
                                 {"dilation_margin", figures_[copy].dilation.margin}});
    }
    if (quiet_) return;
    const Figures& own = figures_.front();
    results.most("sys_efficiency_margin", own.efficiency.margin);
    results.most("dilation_margin", own.dilation.margin);
    if (until_ != 0) {
      return results.note(concat(std::setprecision(2), "  95% intervals     ± ",
                                 own.efficiency.margin, " and ± ", own.dilation.margin));
    }
    results.most("io_warm_up_s", clock_.seconds(state_.start + state_.warm_up * state_.batch));
    results.most("io_duration_s", clock_.seconds(state_.start + kBatches * state_.batch));
  }

  void serialize(Archive& archive) override { archive(state_, jobs_, figures_); }

 private:
  struct Sampled {
    bool has_spoken = false;
    bool endless = false;
    double processors = 0;
    std::vector<Totals> samples;  ///< They are taken at the borders of the batches.
    void serialize(Archive& archive) { archive(has_spoken, endless, processors, samples); }
  };

  /// The endless jobs achieve these under one policy.
  struct Figures {
    Estimate efficiency;
    Estimate dilation;
    double bytes_per_second = 0;
  };

  struct State {
    Platform platform;
    size_t awaited = 0;
    size_t samples = 0;
    size_t warm_up = 0;
    Time start = 0;
    Time batch = 0;
    bool enough = false;  ///< Every job completed enough instances.
  };

  size_t jobsPerCopy() const { return jobs_.size() / labels_.size(); }

  void dismissIfDone(size_t copy) {
    const auto first = jobs_.begin() + static_cast<ptrdiff_t>(copy * jobsPerCopy());
    const auto last = first + static_cast<ptrdiff_t>(jobsPerCopy());
    if (!std::all_of(first, last, [](const Sampled& job) { return job.has_spoken; })) return;
    for (auto job = first; job != last; ++job) {
      if (!job->endless) continue;
      auto stop = std::make_unique<Stop>();
      stop->whole = true;
      context_.send(static_cast<Port>(job - jobs_.begin()), std::move(stop), 0);
    }
  }

  void begin() {
    state_.start = std::max(context_.now(), earliest_);
    if (until_ != 0) state_.batch = (std::max(until_, state_.start) - state_.start) / kBatches;
    if (until_ != 0 && state_.batch < kLeastBatch) return;
    state_.batch = std::max(state_.batch, kLeastBatch);
    context_.wakeAt(state_.start, 0);
  }

  /// Judges the batches, and then either stops the jobs or makes room for as long a run again.
  bool goesOn() {
    judge();
    if (until_ != 0) return false;
    const bool ends = hasConverged() || state_.batch > most_ / (2 * kBatches);
    for (Port port = 0; port < jobs_.size(); ++port) {
      if (!jobs_[port].endless) continue;
      std::vector<Totals>& samples = jobs_[port].samples;
      if (ends) {
        auto stop = std::make_unique<Stop>();
        stop->warm = samples[state_.warm_up];
        context_.send(port, std::move(stop), 0);
      } else {
        for (size_t i = 1; i <= kBatches / 2; ++i) samples[i] = samples[2 * i];
        samples.resize(kBatches / 2 + 1);
      }
    }
    if (ends) return false;
    state_.samples = kBatches / 2 + 1;
    state_.batch *= 2;
    return true;
  }

  void judge() {
    // With the user's own length the figures are of the whole run, so no batch is left out.
    size_t warm_up = finds_warm_up_ ? kLeastWarmUp : 0;
    for (size_t copy = 0; finds_warm_up_ && copy < labels_.size(); ++copy) {
      warm_up = std::max(warm_up, warmUpBatches(efficiencies(copy, 0)));
    }
    state_.warm_up = warm_up;
    state_.enough = std::all_of(jobs_.begin(), jobs_.end(), [&](const Sampled& job) {
      if (!job.endless) return true;
      const uint64_t before = job.samples[warm_up].instances;
      return job.samples.back().instances >= before + Stop::kLeastInstances &&
             (before > 0 || until_ != 0);
    });
    figures_.clear();
    for (size_t copy = 0; copy < labels_.size(); ++copy) figures_.push_back(figuresOf(copy));
  }

  /// How fast a job's `sum` grew in each batch. Only whole instances count, so a batch's length is
  /// random too, and this is the usual linear form of a ratio estimator: the batches from `first`
  /// on have the overall rate as their mean.
  Batches rates(const Sampled& job, double Totals::* sum, size_t first) const {
    const std::vector<Totals>& at = job.samples;
    const double seconds = clock_.seconds(at.back().time - at[first].time);
    Batches batches(kBatches);
    if (seconds == 0) return batches;
    const double rate = (at.back().*sum - at[first].*sum) / seconds;
    for (size_t i = 0; i < kBatches; ++i) {
      const double expected = rate * clock_.seconds(at[i + 1].time - at[i].time);
      const double residual = at[i + 1].*sum - at[i].*sum - expected;
      batches[i] = rate + residual * static_cast<double>(kBatches - first) / seconds;
    }
    return batches;
  }

  /// What the endless jobs of one copy add to its SysEfficiency in each batch.
  Batches efficiencies(size_t copy, size_t first) const {
    double held = 0;
    for (size_t k = 0; k < jobsPerCopy(); ++k) held += jobs_[k].processors;
    const double processors = std::max(held, state_.platform.processors);
    Batches total(kBatches);
    for (size_t k = 0; k < jobsPerCopy(); ++k) {
      const Sampled& job = jobs_[copy * jobsPerCopy() + k];
      if (!job.endless) continue;
      const Batches own = rates(job, &Totals::work, first);
      for (size_t i = 0; i < kBatches; ++i) total[i] += own[i] * job.processors / processors;
    }
    return total;
  }

  Figures figuresOf(size_t copy) const {
    const size_t first = state_.warm_up;
    Figures figures{estimate(efficiencies(copy, first), first), {}};
    double highest = 0;  // The top of any job's interval.
    for (size_t k = 0; k < jobsPerCopy(); ++k) {
      const Sampled& job = jobs_[copy * jobsPerCopy() + k];
      if (!job.endless) continue;
      figures.bytes_per_second += estimate(rates(job, &Totals::bytes, first), first).mean;
      const Estimate yield = estimate(rates(job, &Totals::solo_seconds, first), first);
      if (yield.mean <= 0) continue;
      figures.dilation.mean = std::max(figures.dilation.mean, 1 / yield.mean);
      highest = std::max(highest, (1 + yield.margin / yield.mean) / yield.mean);
    }
    figures.dilation.margin = highest - figures.dilation.mean;
    return figures;
  }

  /// Jobs can move more than B only while the burst buffer fills, however steady their rate is.
  bool isBufferFilling() const {
    return state_.platform.buffer_size > 0 &&
           std::any_of(figures_.begin(), figures_.end(), [&](const Figures& figures) {
             return figures.bytes_per_second > state_.platform.bandwidth * (1 + tolerance_);
           });
  }

  bool hasConverged() const {
    return state_.enough && !isBufferFilling() &&
           std::all_of(figures_.begin(), figures_.end(), [&](const Figures& figures) {
             return figures.efficiency.isWithin(tolerance_) &&
                    figures.dilation.isWithin(kDilationTolerances * tolerance_);
           });
  }

  std::string warning() const {
    std::string cause =
        concat(std::setprecision(2), "under some policy SysEfficiency is not known to ",
               100 * tolerance_, "%, or Dilation to ", 100 * kDilationTolerances * tolerance_, "%");
    if (isBufferFilling()) cause = "the burst buffer is still filling";
    if (!state_.enough) {
      cause = concat("an endless job completed fewer than ", Stop::kLeastInstances,
                     " instances in the steady state");
    }
    if (until_ == 0) {
      return concat("The run reached its cap on length before its figures converged: ", cause,
                    ". For a longer run, give --duration.");
    }
    return concat("The duration is too short to tell the long-run figures: ", cause,
                  ". These figures hold for this duration only; without --duration the run goes on "
                  "until they converge.");
  }

  Context& context_;
  const TimeBase clock_;
  const double tolerance_;
  const Time most_;
  const Time until_;  ///< It is 0 if the run finds its own length.
  const Time earliest_;
  const bool finds_warm_up_;
  const int64_t set_;
  const bool quiet_;
  const bool ends_with_counted_;
  std::vector<std::string> labels_;
  State state_;
  std::vector<Sampled> jobs_;
  std::vector<Figures> figures_;
};

Element describe() {
  const auto is_automatic = [](const Params& params) { return !params.has("until"); };
  return {
      "It decides by batch means when endless jobs have run for long enough, and stops their "
      "copies under all policies at once. The batches begin when every job with a count of "
      "instances has left.",
      {
          Param::text("policies", "policy",
                      "These are the names of the copies of the jobs, with commas between. The "
                      "metrics are those of the first copy."),
          Param::number("tolerance", "0.002",
                        "The half-width of SysEfficiency's 95% interval must be within this share "
                        "of its value, and Dilation's within five times this share.")
              .positive()
              .atMost("1"),
          Param::quantity("least", "s", "1000s", "The batches cover at least this much time.")
              .needs("until to be unset", is_automatic),
          Param::quantity("most", "s", "1e9s",
                          "The batches' time doubles as needed, up to this cap.")
              .needs("until to be unset", is_automatic),
          Param::quantity("warm_up", "s", "",
                          "Nothing is measured before this time. By default the MSER rule finds "
                          "the end of the warm-up.")
              .needs("until to be unset", is_automatic),
          Param::quantity("until", "s", "",
                          "The jobs stop by themselves at this time. If it is set, the element "
                          "only judges whether that was long enough.")
              .positive(),
          Param::flag("end_with_counted", "off",
                      "The element seeks no steady state. The endless jobs of each copy leave once "
                      "its counted jobs have, and their figures are of that whole time.")
              .needs("until to be unset", is_automatic),
          Param::integer("set", "0",
                         "The jobs are the set of this number in the table io_margins."),
          Param::flag("quiet", "off",
                      "The element adds only the metric 'converged' and the table io_margins."),
      },
      {{"application%d",
        "These lead to each orrery.io_application of the first copy, then of the second, and so "
        "on.",
        kConvergenceProtocol.server()}},
      {},
      {{"converged", "",
        "It is 1 if the figures of every copy are within the tolerance, and otherwise 0."},
       {"sys_efficiency_margin", "share",
        "This is half the width of SysEfficiency's 95% interval."},
       {"dilation_margin", "", "This is half the width of Dilation's 95% interval."},
       {"io_warm_up_s", "s", "The endless jobs were measured from this time on."},
       {"io_duration_s", "s", "The endless jobs were told to stop at this time."}},
      buildModel<Convergence>};
}

const bool kRegistered = addElement("io_convergence", describe);

}  // namespace
}  // namespace orrery::io
