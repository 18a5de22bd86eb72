// SPDX-License-Identifier: BSD-3-Clause
// The element io_client.

#include <algorithm>
#include <deque>
#include <set>

#include "contracts/job.h"
#include "contracts/node_outages.h"
#include "contracts/storage.h"
#include "io_scheduler/participant.h"

namespace orrery::io {
namespace {

/// What a job may say of its checkpoints, in its field `io`.
std::vector<Param> writerParams() {
  return {
      Param::quantity("compute", "s", "",
                      "A job declares this time between its checkpoints at its start. By default "
                      "it joins the scheduler at its first checkpoint, with the time until then.")
          .positive(),
      Param::quantity("volume", "B", "",
                      "A job declares this size of its checkpoints, together with compute.")
          .positive(),
      Param::number("processors", "",
                    "A job holds this many of the scheduler's processors. By default it holds one "
                    "for each node.")
          .positive(),
      Param::number(
          "slack", "0.05",
          "A job adds this share to its time between checkpoints, so as not to miss its slots."),
      Param::integer("instances", "0",
                     "A job will write this many checkpoints, or 0 if that is not known. The "
                     "policy hybrid gives no slots to a job with few checkpoints."),
      Param::flag("periodic", "on", "With off, a job gets no slots in a pattern."),
      Param::text("label", "",
                  "A job has this name in the table io_jobs. By default it has its own name."),
      Param::text("interval", "",
                  "A job leaves out a checkpoint that comes sooner than this after its last. It is "
                  "a time, or the rule young or daly with the time that its last checkpoint took."),
      Param::quantity(
          "mtbf", "s", "",
          "The rules young and daly for the interval take a job to fail once in this time.")
          .positive(),
      Participant::overrun(),
  };
}

/// One job whose ranks write checkpoints.
class Writer final : public Participant {
 public:
  struct Identity {
    uint32_t job = 0;
    std::string name;
    uint32_t ranks = 0;
    size_t nodes = 0;
    ParamText io;
    Time start = 0;
    Time origin = 0;  ///< The batch scheduler's clock reads 0 then.
    uint32_t row = 0;
    /// A restart begins by reading, so it keeps the profile of the attempt before it.
    std::optional<Job> profile;

    void serialize(Archive& archive) {
      archive(job, name, ranks, nodes, io, start, origin, row, profile);
    }
  };

  Writer(const Links& links, uint32_t client, Identity identity, const Params& params)
      : Participant(links, client, params.has("label") ? params.text("label") : identity.name,
                    params),
        identity_(std::move(identity)),
        storage_(links.storage),
        processors_(params.has("processors") ? params.number("processors")
                                             : static_cast<double>(identity_.nodes)),
        slack_(params.number("slack")),
        instances_(params.integer("instances")),
        periodic_(params.flag("periodic")) {
    if (params.has("compute") != params.has("volume"))
      throw InputError("only one of compute and volume is set; set both, or neither");
    declared_ = identity_.profile;
    if (params.has("compute"))
      declared_ = Job{params.number("compute"), params.number("volume"), processors_};
    if (params.has("interval")) {
      interval_ = jobs::CheckpointInterval::from("interval", params.text("interval"));
      if (interval_->rule != jobs::CheckpointInterval::Rule::Fixed && !params.has("mtbf"))
        throw InputError("interval is ", params.text("interval"), ", which needs an mtbf");
    }
    if (params.has("mtbf")) mtbf_ = params.number("mtbf");
    state_.computing_since = state_.saved = identity_.start;
  }

  const Identity& identity() const { return identity_; }
  /// It is what the job has joined with, before its slack.
  const std::optional<Job>& joined() const { return joined_; }

  void start() {
    if (declared_) joinWithSlack(*declared_);
  }

  void take(Port port, const storage::Ready& ready) {
    state_.bytes += ready.bytes;
    (ready.ended ? state_.ended : state_.ready) += ready.ranks;
    if (!ready.ended) waiting_.push_back(port);
    state_.is_optional = ready.is_optional;
    if (ready.entered.history) entered_.add(*ready.entered.history);
    proceed();
  }

  void kill() {
    if (state_.has_left) return;
    auto discard = std::make_unique<Discard>();
    discard->job = identity_.job;
    context().send(storage_, std::move(discard), 0);
    if (abandonTransfer()) state_.computing_since = context().now();
    state_.ended = identity_.ranks;
    state_.bytes = 0;
    proceed();
  }

  void finish(Results& results) const {
    check(results);
    report(results, identity_.start, identity_.origin);
  }

  void serialize(Archive& archive) {
    serializeParticipant(archive);
    archive(state_, joined_, waiting_, entered_);
  }

 private:
  struct State {
    uint32_t ready = 0;  ///< This many ranks are in a checkpoint, and `ended` have ended.
    uint32_t ended = 0;
    uint64_t bytes = 0;
    Time computing_since = 0;
    Time saving_since = 0;  ///< The checkpoint that is being written began then, unless this is 0.
    Time saved = 0;         ///< The last checkpoint ended then, and took `cost`.
    Time cost = 0;
    bool is_optional = false;
    bool admitted = false;
    bool has_left = false;
  };

  /// A pattern may leave no time between a compute and its slot, but data takes time to arrive.
  void joinWithSlack(Job job) {
    joined_ = job;
    job.compute *= 1 + slack_;
    join(job, {periodic_, declared_.has_value(), true, instances_});
  }

  void onAdmitted() override {
    state_.admitted = true;
    begin(identity_.start);
    onWritten(identity_.start);
    proceed();
  }

  void onWritten(Time time) override {
    state_.computing_since = time;
    if (const Time since = std::exchange(state_.saving_since, 0); since > 0) {
      state_.saved = time;
      state_.cost = time - since;
    }
    expect(clock().later(time, clock().ticks(profile().compute)));
  }

  /// Under a rule, the first checkpoint is always written, since its time is not yet known.
  bool comesTooSoon(Time now) const {
    return interval_ && state_.is_optional &&
           clock().seconds(now - state_.saved) <
               interval_->seconds(mtbf_, clock().seconds(state_.cost));
  }

  /// It acts once all ranks have been heard.
  void proceed() {
    const bool has_ended = state_.ended >= identity_.ranks;
    if (state_.has_left || (state_.ready < identity_.ranks && !has_ended)) return;
    const Time now = context().now();
    const bool skips = !has_ended && comesTooSoon(now);
    if (skips) state_.bytes = 0;
    const Job instance{clock().seconds(now - state_.computing_since),
                       static_cast<double>(state_.bytes), processors_};
    // A job that ends before it has written joins with a nominal byte, so that it is counted.
    if (!joined_ && (has_ended || state_.bytes > 0))
      joinWithSlack({instance.compute, std::max(instance.volume, 1.0), processors_});
    if (joined_ && !state_.admitted) return;
    if (has_ended) {
      state_.has_left = true;
      account(instance);
      return leave(now);
    }
    if (state_.bytes > 0) {
      account(instance);
      expect(now);
      state_.saving_since = state_.is_optional ? now : 0;
      write(instance.volume, identity_.job);
    }
    for (const Port port : std::exchange(waiting_, {})) {
      auto message = std::make_unique<storage::Proceed>();
      message->job = identity_.job;
      message->entered = entered_;
      message->skips = skips;
      context().send(port, std::move(message), 0);
    }
    entered_ = {};
    state_.ready = 0;
    state_.bytes = 0;
  }

  const Identity identity_;
  const Port storage_;
  const double processors_;
  const double slack_;
  const uint64_t instances_;
  const bool periodic_;
  std::optional<Job> declared_;
  std::optional<jobs::CheckpointInterval> interval_;
  double mtbf_ = 0;
  State state_;
  std::optional<Job> joined_;
  std::vector<Port> waiting_;
  critical::Latest entered_;
};

class Client final : public Model {
 public:
  Client(Context& context, Params params) : links_(context), params_(std::move(params)) {
    context.port("batch");
    if (context.numberedPorts("nodes").empty()) throw InputError("port 'nodes0' needs a link");
  }

  void receive(Port port, MessagePtr message) override {
    if (const auto* const launch = message->is<jobs::Launch>()) {
      const jobs::Job& job = launch->job;
      const Time now = links_.context.now();
      const size_t nodes = std::set(job.placement.begin(), job.placement.end()).size();
      add({job.id, job.name, job.size(), nodes, job.io, now,
           now - std::min(now, links_.context.timeBase().ticks(job.start_s)), job.row,
           job.restart_from > 0 ? profileOf(job.row) : std::nullopt})
          .start();
    } else if (const auto* const release = message->is<jobs::Release>()) {
      if (release->kills()) writerOf(release->job).kill();
    } else if (const auto* const ready = message->is<storage::Ready>()) {
      writerOf(ready->job).take(port, *ready);
    } else {
      Writer& writer = writers_.at(dynamic_cast<const OfJob&>(*message).client);
      writer.hear(port, std::move(message));
    }
  }

  void finish(Results& results) override {
    for (const Writer& writer : writers_) writer.finish(results);
  }

  void serialize(Archive& archive) override {
    std::vector<Writer::Identity> identities;
    identities.reserve(writers_.size());
    for (const Writer& writer : writers_) identities.push_back(writer.identity());
    archive(identities);
    if (archive.loading()) {
      for (Writer::Identity& identity : identities) add(std::move(identity));
    }
    for (Writer& writer : writers_) archive(writer);
  }

 private:
  Writer& add(Writer::Identity identity) {
    ParamText given = identity.io;
    for (const Param& param : writerParams()) given.emplace(param.name, params_.text(param.name));
    const auto client = static_cast<uint32_t>(writers_.size());
    clients_[identity.job] = client;
    inContext("io of " + identity.name, [&] {
      writers_.emplace_back(links_, client, identity, Params(writerParams(), given));
    });
    return writers_.back();
  }

  std::optional<Job> profileOf(uint32_t row) const {
    const auto last = std::find_if(writers_.rbegin(), writers_.rend(), [&](const Writer& writer) {
      return writer.identity().row == row;
    });
    return last == writers_.rend() ? std::nullopt : last->joined();
  }

  Writer& writerOf(uint32_t job) {
    if (clients_.count(job) == 0)
      throw InputError(
          "ranks wrote before their job was announced; give port 'batch' the latency of the nodes' "
          "links to the batch scheduler");
    return writers_[clients_[job]];
  }

  const Participant::Links links_;
  const Params params_;
  std::deque<Writer> writers_;
  std::map<uint32_t, uint32_t> clients_;  ///< Each job has its place in `writers_` here.
};

Element describeClient() {
  Element described{
      "It speaks to the I/O scheduler and the storage for all jobs whose ranks write checkpoints. "
      "It announces each checkpoint, whose data then comes through I/O nodes. A job's field io "
      "changes these parameters for that job. Link it to the last port application%d of the "
      "scheduler and of the storage.",
      writerParams(),
      Participant::ports(),
      Participant::statistics(),
      Participant::metrics(),
      buildModel<Client>};
  described.ports.push_back({"batch", "It leads to the port 'storage' of the orrery.batch.",
                             jobs::kWritersProtocol.client()});
  described.ports.push_back(
      {"nodes%d", "These lead to each orrery.node, numbered from 0.", storage::kProtocol.server()});
  return described;
}

const bool kClientRegistered = addElement("io_client", describeClient);

}  // namespace
}  // namespace orrery::io
