// SPDX-License-Identifier: BSD-3-Clause
// The element io_nodes.

#include "contracts/endpoint.h"
#include "contracts/job.h"
#include "contracts/storage.h"
#include "core/pool.h"
#include "io_scheduler/messages.h"
#include "io_scheduler/metadata_server.h"

namespace orrery::io {
namespace {

/// I/O nodes share nothing, so results do not depend on how they are dealt to components.
class IoNodes final : public Model {
 public:
  IoNodes(Context& context, const Params& params)
      : context_(context),
        nics_(context.numberedPorts("nic")),
        storage_(context.optionalPort("storage")),
        batch_(context.port("batch")),
        targets_(static_cast<uint32_t>(params.integer("targets_per_io_node"))),
        figures_(params, context.timeBase()),
        metadata_(params, context.timeBase()),
        servers_(nics_.size(), Server(figures_)) {
    if (nics_.empty()) throw InputError("port 'nic0' needs a link");
  }

  void start() override {
    for (const Port nic : nics_) context_.send(nic, std::make_unique<endpoint::Identify>(), 0);
  }

  void receive(Port port, MessagePtr message) override {
    if (port == storage_) return resume(message->as<Store>());
    if (const auto* const identity = message->is<endpoint::Identify>())
      return enrol(identity->endpoint);
    if (message->is<endpoint::Undeliverable>()) return context_.send(batch_, std::move(message), 0);
    auto& received = message->as<endpoint::Received>();
    if (!received.payload.message) throw InputError("a message came that is not for the storage");
    if (const auto* const request = received.payload.message->is<files::Request>()) {
      Visit visit{received.job, received.source, request->body};
      visit.body.transit = received.transit;
      visit.body.waits[files::Network] = received.transit.transmission;
      return takeRequest(port, visit);
    }
    takeWrite(port, received);
  }

  void wake(uint64_t tag) override {
    const auto handle = static_cast<uint32_t>(tag);
    const auto [nic, alarm] = alarms_[handle];
    alarms_.remove(handle);
    Server::Alarms next;
    if (const auto visit = servers_[nic].step(alarm, next)) answer(nic, *visit, 0);
    setAlarms(nic, next);
  }

  void finish(Results& results) override {
    results.sum("io_node_writes", writes_);
    results.sum("io_node_bytes", bytes_);
    if (targets_ == 0) return;
    metadata_.report(results);
    for (const Server& server : servers_) {
      server.reportTargets(results);
      const Server::Totals& totals = server.totals();
      results.sum("file_stored_bytes", totals.stored);
      results.sum("file_served_bytes", totals.read);
      results.sum("file_lock_revocations", totals.revocations);
      results.ratio("file_seek_share", totals.seeking, totals.busy);
      results.ratio("file_lock_share", totals.locking, totals.busy);
      if (figures_.buffer_bytes > 0)
        results.most("io_buffer_peak",
                     static_cast<double>(totals.peak_level) / figures_.buffer_bytes);
    }
  }

  void serialize(Archive& archive) override {
    archive(endpoints_, held_, metadata_, alarms_, writes_, bytes_);
    for (Server& server : servers_) archive(server);
  }

 private:
  /// A write waits here for the orrery.io_storage. It has a `visit` if it is for a target.
  struct Held {
    Port nic = 0;
    uint32_t source = 0;
    storage::Write::Request write;
    std::optional<Visit> visit;
  };
  struct Pending {
    Port nic = 0;
    Server::Alarm alarm;
  };

  void enrol(uint32_t endpoint) {
    endpoints_.push_back(endpoint);
    if (endpoints_.size() < nics_.size()) return;
    auto registration = std::make_unique<jobs::Register>();
    registration->nodes = endpoints_;
    registration->serves_io = true;
    registration->targets = targets_;
    context_.send(batch_, std::move(registration), 0);
  }

  void takeWrite(Port nic, endpoint::Received& received) {
    storage::Write::Request& write = received.payload.message->as<storage::Write>().request;
    write.transit = received.transit;
    if (received.receipt.tracked) {
      received.receipt.delivered = context_.now();
      const monitor::Call call{write.call.role, write.call.peer, write.call.rank,
                               write.call.context};
      context_.send(
          nic, std::make_unique<endpoint::Consumed>(call, received.receipt, context_.now()), 0);
    }
    ++writes_;
    bytes_ += write.bytes;
    hold({nic, received.source, write, {}}, received.job, write.bytes);
  }

  void takeRequest(Port nic, Visit& visit) {
    const files::Request::Body& body = visit.body;
    if (body.action == files::Action::Abandon) {
      Server::Alarms next;
      servers_[nic].abandon(visit.job, context_.now(), next);
      return setAlarms(nic, next);
    }
    if (!body.movesData()) {
      const Time ready = metadata_.serve(visit, context_.now());
      return answer(nic, visit, ready - context_.now());
    }
    if (body.action == files::Action::Write) {
      ++writes_;
      bytes_ += body.bytes;
    }
    if (body.is_announced) return hold({nic, visit.client, {}, visit}, visit.job, body.bytes);
    serve(nic, visit);
  }

  void hold(const Held& held, uint32_t job, uint64_t bytes) {
    if (!storage_) throw InputError("a checkpoint came, so port 'storage' needs a link");
    auto store = std::make_unique<Store>();
    store->job = job;
    store->bytes = bytes;
    store->ticket = held_.add(held);
    if (held.visit)
      store->stream = (uint64_t{held.visit->body.rank} << 32U) | held.visit->body.target;
    context_.send(*storage_, std::move(store), 0);
  }

  void resume(const Store& store) {
    Held held = held_[store.ticket];
    held_.remove(store.ticket);
    if (held.visit) {
      held.visit->body.transit.add(store.wait);
      files::Waits& waits = held.visit->body.waits;
      waits[files::Scheduler] = std::min(store.denied, store.wait.transmission);
      const bool has_slow_targets = figures_.write_bandwidth * targets_ < figures_.bandwidth;
      waits[has_slow_targets ? files::Targets : files::Servers] =
          store.wait.transmission - waits[files::Scheduler];
      return serve(held.nic, *held.visit);
    }
    auto stored = std::make_unique<storage::Write>();
    stored->request = held.write;
    stored->request.transit.add(store.wait);
    auto send = std::make_unique<endpoint::Send>();
    send->destination = held.source;
    send->bytes = storage::kWriteHeaderBytes;
    send->traffic_class = held.write.traffic_class;
    send->origin = held.write.call.context;
    send->job = store.job;
    send->is_only_job = held.write.is_only_job;
    send->payload.message = std::move(stored);
    context_.send(held.nic, std::move(send), 0);
  }

  void serve(Port nic, const Visit& visit) {
    Server::Alarms next;
    servers_[nic].take(visit, context_.now(), next);
    setAlarms(nic, next);
  }

  void setAlarms(Port nic, const Server::Alarms& alarms) {
    for (const Server::Alarm& alarm : alarms)
      context_.wakeAt(alarm.time, alarms_.add({nic, alarm}));
  }

  void answer(Port nic, const Visit& visit, Time delay) {
    const files::Request::Body& body = visit.body;
    if (body.is_announced && storage_) {
      auto stored = std::make_unique<Stored>();
      stored->job = visit.job;
      context_.send(*storage_, std::move(stored), 0);
    }
    auto request = std::make_unique<files::Request>();
    request->body = body;
    auto send = std::make_unique<endpoint::Send>();
    send->destination = visit.client;
    send->urgent = body.action != files::Action::Read;
    send->bytes = storage::kWriteHeaderBytes + (send->urgent ? 0 : body.bytes);
    send->traffic_class = body.traffic_class;
    send->origin = body.origin;
    send->job = visit.job;
    send->is_only_job = body.is_only_job;
    send->payload.message = std::move(request);
    context_.send(nic, std::move(send), delay);
  }

  Context& context_;
  /// They are opened first, so a port's number is its server's index.
  const std::vector<Port> nics_;
  const std::optional<Port> storage_;
  const Port batch_;
  const uint32_t targets_;
  const ServerFigures figures_;
  MetadataServer metadata_;  ///< Only that of the first I/O node gets requests.
  std::vector<Server> servers_;
  std::vector<uint32_t> endpoints_;
  Pool<Held> held_;
  Pool<Pending> alarms_;
  uint64_t writes_ = 0;
  uint64_t bytes_ = 0;
};

std::vector<Param> ioNodeParams() {
  std::vector<Param> of_targets = ServerFigures::params() + MetadataServer::params();
  for (Param& param : of_targets) {
    param = std::move(param).needs("I/O nodes with targets", [](const Params& params) {
      return params.integer("targets_per_io_node") > 0;
    });
  }
  return ofPart("storage",
                {Param::integer("targets_per_io_node", "0",
                                "Each I/O node serves this many storage targets (OSTs). With 0 the "
                                "storage is one pipe.")
                     .atMost("1024")}) +
         of_targets;
}

Element describeIoNodes() {
  return {
      "It models I/O nodes. With targets, they are the servers of a parallel file system, and the "
      "first is also its metadata server. Without targets, each holds the checkpoints' writes "
      "until the orrery.io_storage has taken them.",
      ioNodeParams(),
      {{"nic%d",
        "Each of these, numbered from 0, leads to a port node%d of the network, and makes one I/O "
        "node.",
        endpoint::kProtocol.client()},
       {"storage", "For checkpoints, it leads to a port server%d of the orrery.io_storage.",
        kChunksProtocol.client()},
       {"batch", "It leads to a port nodes%d of the orrery.batch.",
        jobs::kLaunchProtocol.client()}},
      {},
      {{"io_node_writes", "writes", "This many writes reached the I/O nodes."},
       {"io_node_bytes", "B", "The writes that reached the I/O nodes held this much data."},
       {"file_stored_bytes", "B", "The targets stored this much."},
       {"file_served_bytes", "B", "The targets read this much."},
       {"file_metadata_requests", "requests", "The metadata server answered this many requests."},
       {"file_lock_revocations", "locks",
        "The targets took this many locks from one node for another."},
       {"file_seek_share", "share", "The targets spent this share of their work on seeks."},
       {"file_lock_share", "share", "The targets spent this share of their work on locks."},
       {"io_buffer_peak", "share", "At its fullest, this share of the burst buffer was in use."}},
      buildModel<IoNodes>};
}

const bool kIoNodesRegistered = addElement("io_nodes", describeIoNodes);

}  // namespace
}  // namespace orrery::io
