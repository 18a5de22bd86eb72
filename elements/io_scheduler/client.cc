// SPDX-License-Identifier: BSD-3-Clause
// The element io_client.

#include "io_scheduler/chunks.h"
#include "io_scheduler/participant.h"

namespace orrery::io {
namespace {

class Client final : public Participant {
 public:
  Client(Context& context, const Params& params)
      : Participant(context, params),
        processors_(params.number("processors")),
        slack_(params.number("slack")),
        instances_(params.integer("instances")),
        periodic_(params.flag("periodic")) {
    while (const auto port = context.optionalPort(concat("ranks", ranks_.size()))) {
      ranks_.push_back(*port);
    }
    if (ranks_.empty()) throw InputError("port 'ranks0' needs a link");
    if (params.has("compute") != params.has("volume")) {
      throw InputError("only one of compute and volume is set; set both, or neither");
    }
    if (params.has("compute")) {
      declared_ = Job{params.number("compute"), params.number("volume"), processors_};
    }
  }

  void start() override {
    if (declared_) joinWithSlack(*declared_);
  }

  void receive(Port port, MessagePtr message) override {
    if (port < ranks_.front()) return Participant::receive(port, std::move(message));
    const auto& ready = message->as<Ready>();
    state_.bytes += ready.bytes;
    ++(ready.ended ? state_.ended : state_.ready);
    proceed();
  }

  void finish(Results& results) override {
    check(results);
    report(results, 0);
  }

  void serialize(Archive& archive) override {
    Participant::serialize(archive);
    archive(state_);
  }

 private:
  struct State {
    size_t ready = 0;  ///< Of the links to ranks.
    size_t ended = 0;
    uint64_t bytes = 0;
    Time computing_since = 0;
    bool admitted = false;
  };

  /// A pattern may leave no time between a compute and its slot, but data takes time to arrive.
  void joinWithSlack(Job job) {
    job.compute *= 1 + slack_;
    join(job, {periodic_, declared_.has_value(), true, instances_});
  }

  void onAdmitted() override {
    state_.admitted = true;
    begin(0);
    onWritten(0);
    proceed();
  }

  void onWritten(Time time) override {
    state_.computing_since = time;
    expect(clock().later(time, clock().ticks(profile().compute)));
  }

  /// Once all ranks have been heard.
  void proceed() {
    if (state_.ready < ranks_.size() && state_.ended < ranks_.size()) return;
    const Time now = context().now();
    const Job instance{clock().seconds(now - state_.computing_since),
                       static_cast<double>(state_.bytes), processors_};
    if (!state_.admitted && (declared_ || state_.bytes > 0)) {
      if (!declared_) joinWithSlack(instance);
      return;
    }
    if (state_.ended > 0) {
      if (!state_.admitted) return;
      account(instance);
      return leave(now);
    }
    if (state_.bytes > 0) {
      account(instance);
      expect(now);
      write(instance.volume, true);
    }
    for (const Port port : ranks_) context().send(port, std::make_unique<Proceed>(), 0);
    state_.ready = state_.bytes = 0;
  }

  const double processors_;
  const double slack_;
  const uint64_t instances_;
  const bool periodic_;
  std::optional<Job> declared_;
  std::vector<Port> ranks_;
  State state_;
};

Element describeClient() {
  Element described{
      "Stands for a job of real ranks before the scheduler and the storage. It announces each "
      "checkpoint, whose data then comes through I/O nodes.",
      {
          Param::text("label", "", "Its name in the results. Unset, the component's."),
          Param::number("processors", Param::kRequired, "The processors that it holds.").positive(),
          Param::quantity("compute", "s", "",
                          "The time between checkpoints that it declares at the start. Unset, it "
                          "joins at its first checkpoint, with the time until then.")
              .positive(),
          Param::quantity("volume", "B", "", "The same for the size of a checkpoint.").positive(),
          Param::number("slack", "0.05",
                        "The share that it adds to that time, so as not to miss its slots."),
          Param::integer("instances", "0",
                         "How many checkpoints it will write, or 0 if that is not known. The "
                         "policy hybrid gives no table to a job with few."),
          Param::flag("periodic", "on", "Off, it gets no table."),
          Participant::overrun(),
      },
      Participant::ports(),
      Participant::statistics(),
      Participant::metrics(),
      buildModel<Client>};
  described.ports.push_back({"ranks%d", "To each orrery.mpi_nodes of the job, numbered from 0."});
  return described;
}

const bool kClientRegistered = addElement("io_client", describeClient);

}  // namespace
}  // namespace orrery::io
