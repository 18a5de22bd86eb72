// SPDX-License-Identifier: BSD-3-Clause
// The element io_application.

#include <cmath>

#include "core/random.h"
#include "io_scheduler/participant.h"

namespace orrery::io {
namespace {

constexpr double kPi = 3.14159265358979323846;

class Application final : public Model, private Participant {
 public:
  Application(Context& context, const Params& params)
      : Participant(Links(context), 0, params.has("label") ? params.text("label") : context.name(),
                    params),
        job_{params.number("compute"), params.number("volume"), params.number("processors")},
        periodic_(params.flag("periodic")),
        compute_jitter_(params.number("compute_jitter")),
        volume_jitter_(params.number("volume_jitter")),
        whole_periods_(params.flag("whole_periods")),
        quiet_(params.flag("quiet")),
        instances_(params.integer("instances")),
        arrival_(clock().ticks(params.number("start"))),
        until_(params.has("until") ? clock().ticks(params.number("until")) : TimeBase::kLatest),
        random_(params.integer("seed"), "io.application", params.integer("stream")),
        convergence_(context.optionalPort("convergence")) {
    if (!params.has("until")) {
      if (instances_ == 0 && !convergence_) {
        throw InputError("it would never end; set instances or until, or link an io_convergence");
      }
      clock().later(arrival_, clock().ticks(static_cast<double>(instances_) * job_.compute));
    }
    context.hold();
  }

  void start() override { context().wakeAt(arrival_, Arrive); }

  void wake(uint64_t tag) override {
    if (tag == Write) return write(volume_, std::nullopt);
    const bool exact = compute_jitter_ == 0 && volume_jitter_ == 0;
    join(job_, {periodic_, exact, instances_ != 0, instances_, until_});
  }

  void receive(Port port, MessagePtr message) override {
    if (port != convergence_) return hear(port, std::move(message));
    if (const auto* stop = message->is<Stop>()) {
      is_dismissed_ = stop->whole;
      if (!stop->whole) warm_ = stop->warm;
      return endMeasuring();
    }
    message->as<Sample>().totals = done();
    context().send(port, std::move(message), 0);
  }

  void finish(Results& results) override {
    check(results);
    if (!quiet_) report(results, arrival_);
  }

  void serialize(Archive& archive) override {
    serializeParticipant(archive);
    archive(random_, volume_, warm_, is_dismissed_);
  }

 private:
  enum Tag : uint8_t { Arrive, Write };

  /// Returns a factor with a mean of 1, which is log-normal for a periodic job and otherwise
  /// exponential.
  double draw(double jitter) {
    if (!periodic_) return -std::log(1 - random_.uniform());
    if (jitter == 0) return 1;
    const double sigma = std::sqrt(std::log1p(jitter * jitter));
    const double radius = std::sqrt(-2 * std::log(1 - random_.uniform()));
    return std::exp(sigma * radius * std::cos(2 * kPi * random_.uniform()) - sigma * sigma / 2);
  }

  void onAdmitted() override {
    begin(context().now());
    compute(context().now());
    if (instances_ == 0) sayIsSteady();
  }

  void sayIsSteady() {
    if (!convergence_) return;
    auto steady = std::make_unique<Steady>();
    steady->endless = instances_ == 0;
    steady->processors = job_.processors;
    steady->platform = platform();
    context().send(*convergence_, std::move(steady), 0);
  }

  /// A table spaces its instances unevenly, so under one only whole periods are measured.
  void endMeasuring() {
    if (!warm_ || isMeasured()) return;
    const uint64_t instances = done().instances - warm_->instances;
    const uint64_t whole = timetable() ? timetable()->turnsPerPeriod() : 1;
    if (instances > 0 && instances % whole == 0) measure(*warm_, done());
  }

  void compute(Time from) {
    Job drawn = job_;
    drawn.compute *= draw(compute_jitter_);
    drawn.volume *= draw(volume_jitter_);
    volume_ = drawn.volume;
    account(drawn);
    const Time ready =
        std::max(clock().later(from, clock().ticks(drawn.compute)), context().now() + 1);
    expect(ready);
    // The link's one tick is no part of the model, so the request leaves that much sooner.
    context().wakeAt(ready - 1, Write);
  }

  void onWritten(Time time) override {
    endMeasuring();
    const bool is_done = done().instances == instances_ || isMeasured() ||
                         (is_dismissed_ && done().instances >= Stop::kLeastInstances);
    if (!is_done && time < stopTime()) return compute(time);
    leave(time);
    if (instances_ != 0) sayIsSteady();
    context().release();
  }

  bool isEnding(Time now) const override { return now >= until_ || warm_ || is_dismissed_; }

  Time stopTime() const {
    const Time first = admitted();
    if (!whole_periods_ || !timetable() || until_ == TimeBase::kLatest || until_ <= first) {
      return until_;
    }
    const Time period = timetable()->period();
    return clock().later(until_, period - 1 - (until_ - first - 1) % period);
  }

  const Job job_;
  const bool periodic_;
  const double compute_jitter_;
  const double volume_jitter_;
  const bool whole_periods_;
  const bool quiet_;
  const uint64_t instances_;
  const Time arrival_;
  const Time until_;
  Random random_;
  const std::optional<Port> convergence_;
  double volume_ = 0;  ///< The current instance moves this much.
  /// The job had these totals when its warm-up ended. They are set once it has been told to stop.
  std::optional<Totals> warm_;
  bool is_dismissed_ = false;  ///< It is endless, but leaves since the counted jobs have.
};

bool isPeriodic(const Params& params) { return params.flag("periodic"); }

Element describe() {
  Element described{
      "It models a job that computes and then moves a volume, over and over. Given a table by a "
      "periodic scheduler, it paces its transfers itself.",
      {
          Param::text(
              "label", "",
              "The job has this name in the results. By default it has the component's name."),
          Param::quantity("compute", "s", Param::kRequired,
                          "One instance computes for this long (w).")
              .positive(),
          Param::quantity("volume", "B", Param::kRequired, "One instance moves this much.")
              .positive(),
          Param::number("processors", Param::kRequired, "The job holds this many processors.")
              .positive(),
          Param::quantity("start", "s", "0s", "The job arrives at this time."),
          Param::integer(
              "instances", "0",
              "The job leaves after this many instances. With 0 there is no such limit."),
          Param::quantity("until", "s", "", "The job leaves when a transfer ends after this time."),
          Param::flag(
              "whole_periods", "off",
              "Under a pattern, the job stays beyond 'until' for a whole number of periods.")
              .needs("until", [](const Params& params) { return params.has("until"); }),
          Param::flag("periodic", "on",
                      "With off, the job's compute times and volumes are exponential with the "
                      "given means, and it gets no slots in a pattern."),
          Param::number("compute_jitter", "0",
                        "Compute times are log-normal, and their standard deviation is this share "
                        "of their mean.")
              .atMost("10")
              .needs("a periodic job", isPeriodic),
          Param::number(
              "volume_jitter", "0",
              "Volumes are log-normal, and their standard deviation is this share of their mean.")
              .atMost("10")
              .needs("a periodic job", isPeriodic),
          Participant::overrun(),
          Param::integer("stream", "0", "The job draws from the random stream of this number."),
          Param::flag("quiet", "off", "The job adds nothing to the run's results."),
      },
      Participant::ports(),
      Participant::statistics(),
      Participant::metrics(),
      buildModel<Application>};
  described.ports.push_back(
      {"convergence", "It may lead to an orrery.io_convergence.", kConvergenceProtocol.client()});
  return described;
}

const bool kRegistered = addElement("io_application", describe);

}  // namespace
}  // namespace orrery::io
