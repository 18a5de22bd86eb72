// SPDX-License-Identifier: BSD-3-Clause
// A NIC on a node's PCIe tree, with the host's thread that posts its work.
//
// To a GPU it stands in for a GPU of another node. Told that a slice is ready, it reads it chunk by
// chunk, and sends each as a message. The far NIC writes the chunks to the same place in its node,
// and flags each slice that is whole, in order. Credits travel back as small messages.

#include <algorithm>
#include <deque>
#include <map>

#include "core/element.h"
#include "core/pool.h"
#include "dragonfly/messages.h"
#include "genz_monitor/profiler.h"
#include "gpu_node/lists.h"
#include "gpu_node/packet.h"

namespace orrery::gpu_node {
namespace {

/// NCCL's notice that a slot is free has an address, a size, a key and a flag, in one cache line.
constexpr uint64_t kCreditBytes = 64;

/// A chunk of a slice, or a credit.
struct Parcel {
  Signal signal;
  Address gpu = 0;
  /// Of the sending NIC.
  uint32_t rank = 0;
  /// The slices that went this way before.
  uint64_t slice = 0;
  uint64_t bytes = 0;
  Time posted = 0;
  genz_monitor::Receipt receipt;
  /// When it was posted, read, or last seen on its way into the network.
  Moment moment;

  bool isCredit() const { return signal.credits > 0; }
  Address memory() const { return signal.host == kNobody ? gpu : signal.host; }
  genz_monitor::Role role() const {
    return isCredit() ? genz_monitor::Role::Fetch : genz_monitor::Role::Data;
  }
};

struct Consignment final : MessageOf<Consignment> {
  static constexpr std::string_view kName = "gpu_node.consignment";
  Parcel parcel;
  void serialize(Archive& archive) override { archive(parcel); }
};

class Nic final : public Model {
 public:
  Nic(Context& context, const Params& params)
      : context_(context),
        pcie_(context.port("pcie")),
        network_(context.port("network")),
        address_(static_cast<Address>(params.integer("address"))),
        nodes_(numbersIn(params.text("placement"), "placement")),
        rank_(static_cast<uint32_t>(params.integer("rank"))),
        first_rank_(static_cast<uint32_t>(params.integer("first_rank"))),
        first_context_(static_cast<uint32_t>(params.integer("first_context"))),
        traffic_class_(static_cast<uint8_t>(params.integer("traffic_class"))),
        proxy_latency_(context.timeBase().ticks(params.number("proxy_latency"))),
        chunks_(params.integer("chunks")),
        least_chunk_(static_cast<uint64_t>(params.number("least_chunk"))),
        in_flight_(static_cast<uint64_t>(params.number("in_flight"))),
        profiler_(context, params) {
    nodeOf(rank_);
  }

  void receive(Port port, MessagePtr message) override {
    if (port == pcie_) {
      takePacket(message->as<Packet>());
    } else if (const auto* const sent = message->is<dragonfly::Sent>()) {
      if (sent->ticket == 0) return;
      now_ = sending_ = sending_.until(Limit::Network, context_.now());
      held_ -= sent->ticket;
      unsent_ -= sent->ticket;
      readAhead();
    } else {
      const auto& payload = message->as<dragonfly::Received>().payload.message;
      if (!payload) throw InputError("a message came that no GPU node had sent");
      takeParcel(payload->as<Consignment>().parcel);
    }
  }

  /// The host has posted a credit or a slice, or the last byte of a chunk has been read.
  void wake(uint64_t tag) override {
    Parcel parcel = take(static_cast<Handle>(tag));
    now_ = parcel.moment;
    if (parcel.bytes > 0) {
      send(parcel);
      return;
    }
    parcel.slice = slices_sent_[parcel.signal.remote]++;
    parcel.bytes = parcel.signal.piece.bytes;
    unread_.push_back(parcel);
    readAhead();
  }

  void finish(Results& results) override { results.sum("gpu_network_bytes", bytes_sent_); }

  void serialize(Archive& archive) override {
    archive(profiler_, parcels_, unread_, held_, unsent_, sending_, slices_sent_, sources_,
            bytes_sent_);
  }

 private:
  using Handle = Pool<Parcel>::Handle;

  struct Source {
    uint64_t next = 0;
    /// By slice, with the bytes that are in place.
    std::map<uint64_t, Parcel> slices;
    void serialize(Archive& archive) { archive(next, slices); }
  };

  uint32_t nodeOf(uint32_t rank) const {
    if (rank >= nodes_.size()) {
      throw InputError("placement lists ", nodes_.size(), " nodes, so there is no rank ", rank);
    }
    return nodes_[rank];
  }

  genz_monitor::Caller callerOf(const Parcel& parcel) const {
    return {nodes_[rank_], first_rank_ + rank_, first_context_ + parcel.signal.context};
  }

  Parcel take(Handle handle) {
    parcels_.remove(handle);
    return parcels_[handle];
  }

  void takePacket(const Packet& packet) {
    now_ = packet.head(context_.now());
    if (packet.kind == Packet::Kind::Data) {
      parcels_[packet.transfer].moment = packet.tail(now_.time);
      context_.wakeAt(context_.now() + packet.duration, packet.transfer);
    } else if (packet.kind == Packet::Kind::Written) {
      noteWritten(take(packet.transfer));
    } else if (packet.kind == Packet::Kind::Signal && packet.signal) {
      const uint64_t bytes = packet.signal->credits > 0 ? kCreditBytes : 0;
      const Moment posted = now_.after(Limit::ProxyLatency, proxy_latency_);
      const Parcel parcel{*packet.signal, packet.source, rank_, 0, bytes, now_.time, {}, posted};
      context_.wakeAt(posted.time, parcels_.add(parcel));
    } else {
      throw InputError("a NIC has no memory to read or write; check the links and the routes");
    }
  }

  void readAhead() {
    while (!unread_.empty()) {
      Parcel chunk = unread_.front();
      const uint64_t most = std::max(divideUp(chunk.signal.piece.bytes, chunks_), least_chunk_);
      if (held_ >= in_flight_ + most) return;
      chunk.bytes = std::min(chunk.bytes, most);
      held_ += chunk.bytes;
      unread_.front().bytes -= chunk.bytes;
      if (unread_.front().bytes == 0) unread_.pop_front();
      access(Packet::Kind::Read, chunk);
    }
  }

  void access(Packet::Kind kind, const Parcel& chunk) {
    auto packet = std::make_unique<Packet>();
    packet->kind = kind;
    packet->source = address_;
    packet->destination = chunk.memory();
    packet->transfer = parcels_.add(chunk);
    packet->bytes = chunk.bytes;
    packet->payload = UINT32_MAX;
    packet->head_path = now_.path;
    context_.send(pcie_, std::move(packet), 0);
  }

  /// A sample costs the GPUs nothing, since the host's other cores are idle.
  void send(Parcel parcel) {
    const genz_monitor::Caller caller = callerOf(parcel);
    auto send = std::make_unique<dragonfly::Send>();
    send->destination = nodeOf(parcel.signal.remote);
    send->bytes = parcel.bytes;
    send->urgent = parcel.isCredit();
    send->ticket = parcel.isCredit() ? 0 : parcel.bytes;
    send->traffic_class = traffic_class_;
    send->origin = caller.context;
    send->tracked = profiler_.samples(caller);
    if (send->tracked) {
      parcel.receipt = profiler_.logSend(caller, first_rank_ + parcel.signal.remote, parcel.role(),
                                         parcel.bytes, parcel.posted, context_.now());
    }
    if (!parcel.isCredit()) {
      if (unsent_ == 0) sending_ = now_;
      parcel.moment = sending_;
    }
    unsent_ += send->ticket;
    bytes_sent_ += send->ticket;
    auto consignment = std::make_unique<Consignment>();
    consignment->parcel = parcel;
    send->payload.message = std::move(consignment);
    context_.send(network_, std::move(send), 0);
  }

  void takeParcel(Parcel& parcel) {
    now_ = parcel.moment.until(Limit::Network, context_.now());
    if (parcel.receipt.tracked) {
      profiler_.noteDelivery(nodes_[rank_], parcel.receipt);
      profiler_.logReceive(callerOf(parcel), first_rank_ + parcel.rank, parcel.role(),
                           parcel.receipt);
    }
    if (parcel.isCredit()) {
      tellGpu(parcel);
    } else {
      access(Packet::Kind::Write, parcel);
    }
  }

  void noteWritten(const Parcel& chunk) {
    Source& source = sources_[chunk.rank];
    const auto [slice, is_new] = source.slices.try_emplace(chunk.slice, chunk);
    if (!is_new) slice->second.bytes += chunk.bytes;
    for (auto first = source.slices.begin();
         first != source.slices.end() && first->first == source.next &&
         first->second.bytes == first->second.signal.piece.bytes;
         first = source.slices.erase(first)) {
      tellGpu(first->second);
      ++source.next;
    }
  }

  void tellGpu(const Parcel& parcel) {
    auto packet = std::make_unique<Packet>();
    packet->source = address_;
    packet->destination = parcel.gpu;
    packet->signal = parcel.signal;
    packet->head_path = now_.after(Limit::ProxyLatency, proxy_latency_).path;
    context_.send(pcie_, std::move(packet), proxy_latency_);
  }

  Context& context_;
  Port pcie_;
  Port network_;
  Address address_;
  std::vector<uint32_t> nodes_;
  uint32_t rank_;
  uint32_t first_rank_;
  uint32_t first_context_;
  uint8_t traffic_class_;
  Time proxy_latency_;
  uint64_t chunks_;
  uint64_t least_chunk_;
  uint64_t in_flight_;

  genz_monitor::Profiler profiler_;
  /// Those that are being posted, read or written. A slice has no bytes until it is posted.
  Pool<Parcel> parcels_;
  /// Slices, with the bytes that are still to be read.
  std::deque<Parcel> unread_;
  /// Bytes that it has asked for and not yet sent.
  uint64_t held_ = 0;
  /// Of those, the bytes that wait for the network. While there are any, the critical path of a
  /// further chunk runs through the sending of the earlier ones, which has come to `sending_`.
  uint64_t unsent_ = 0;
  Moment sending_;
  /// The event that is being handled.
  Moment now_;
  /// Both by the other end's rank.
  std::map<uint32_t, uint64_t> slices_sent_;
  std::map<uint32_t, Source> sources_;
  uint64_t bytes_sent_ = 0;
};

Element describeNic() {
  return {
      "A NIC on a node's PCIe tree, which carries the slices of a GPU's ring to another node.",
      std::vector{
          Param::integer("address", Param::kRequired,
                         "The number of GPUs, sockets and NICs before it.")
              .atMost("1e6"),
          Param::text(
              "placement", Param::kRequired,
              "The network's node for each NIC of the job, those of one GPU node together."),
          Param::integer("rank", Param::kRequired, "Its place in that list.").atMost("1e6"),
          Param::integer("first_rank", "0", "Added to ranks in the monitor's logs.").atMost("1e9"),
          Param::integer("first_context", "0", "Added to contexts in logs and in blame.")
              .atMost("1e9"),
          Param::integer("traffic_class", "0", "Of all its messages.").atMost("255"),
          // A round figure for a thread that polls a flag and rings a doorbell. It is not fitted.
          Param::quantity("proxy_latency", "s", "1us",
                          "For the host's thread to pass a flag from the GPU to the NIC, or back.")
              .atMost("1s"),
          Param::quantity("in_flight", "B", "256KiB",
                          "What it may have asked for and not yet sent, beyond one chunk.")
              .atLeast("4KiB")
              .atMost("1GiB"),
          Param::integer("chunks", "8",
                         "The grain of the simulation: a slice travels as this many messages, and "
                         "each is whole before it goes on.")
              .atLeast("1")
              .atMost("1e6"),
          // InfiniBand's largest packet.
          Param::quantity("least_chunk", "B", "4KiB", "It cuts no slice finer than this.")
              .atLeast("64B")
              .atMost("1GiB")} +
          genz_monitor::Profiler::params(),
      {{"pcie", "To its PCIe link."},
       {"network", "To the network's port for its node."},
       {"profiler", "Optional. To the orrery.genz_logs of its node. Sampling needs it."}},
      {},
      {{"gpu_network_bytes", "B",
        "The NICs of GPU nodes sent this much data, over all sizes of a curve."}},
      buildModel<Nic>};
}

const bool kRegistered = addElement("gpu_nic", describeNic);

}  // namespace
}  // namespace orrery::gpu_node
