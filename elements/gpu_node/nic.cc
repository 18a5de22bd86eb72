// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/nic.h"

#include <cmath>

namespace orrery::gpu_node {
namespace {

/// NCCL's notice that a slot is free has an address, a size, a key and a flag, in one cache line.
constexpr uint64_t kCreditBytes = 64;
/// This bit tells the NIC's own tickets from the host's. The other bits count a chunk's bytes.
constexpr uint64_t kOwnTicket = uint64_t{1} << 63U;
/// With one more bit, the others number a primitive's data.
constexpr uint64_t kPrimitiveTicket = kOwnTicket + (kOwnTicket / 2);

}  // namespace

Nic::Nic(Context& context, const Params& params)
    : context_(context),
      pcie_(context.port("pcie")),
      network_(context.port("network")),
      host_(context.port("host")),
      address_(static_cast<Address>(params.integer("address"))),
      proxy_latency_(context.timeBase().ticks(params.number("proxy_latency"))),
      chunks_(params.integer("chunks")),
      min_chunk_(static_cast<uint64_t>(params.number("least_chunk"))),
      in_flight_(static_cast<uint64_t>(params.number("in_flight"))),
      read_bandwidth_(params.has("read_bandwidth") ? params.number("read_bandwidth") : INFINITY) {}

void Nic::receive(Port port, MessagePtr message) {
  if (port == pcie_) return takePacket(message->as<Packet>());
  if (const auto* const abort = message->is<compute::Abort>()) {
    left_.insert(abort->job);
    traffic_ = {};
    return;
  }
  if (port == host_) return context_.send(network_, std::move(message), 0);
  if (!takeFromNetwork(*message)) context_.send(host_, std::move(message), 0);
}

void Nic::wake(uint64_t tag) {
  Chunk chunk = take(static_cast<Handle>(tag));
  if (!enterJob(chunk.signal.remote.job)) return;
  now_ = chunk.moment;
  if (chunk.has_arrived)
    return access(Packet::Kind::Write, chunk.signal.remote.memory, chunk, now_.time - chunk.sent);
  if (chunk.bytes > 0) return send(chunk);
  if (chunk.isOfPrimitive()) return startPrimitive(chunk);
  chunk.slice = traffic_.slices_sent[chunk.signal.remote.endpoint]++;
  chunk.bytes = chunk.signal.piece.bytes;
  traffic_.unread.push_back(chunk);
  readAhead();
}

void Nic::finish(Results& results) { results.sum("gpu_network_bytes", bytes_sent_); }

void Nic::serialize(Archive& archive) {
  archive(sampling_, chunks_under_way_, traffic_, left_, bytes_sent_);
}

bool Nic::enterJob(uint32_t job) {
  if (left_.count(job) != 0) return false;
  if (job != traffic_.job) traffic_ = {};
  traffic_.job = job;
  return true;
}

Chunk Nic::take(Handle handle) {
  chunks_under_way_.remove(handle);
  return chunks_under_way_[handle];
}

bool Nic::takeFromNetwork(Message& message) {
  if (const auto* const identity = message.is<endpoint::Identify>()) sampling_ = identity->sampling;
  if (const auto* const sent = message.is<endpoint::Sent>(); sent && sent->ticket >= kOwnTicket) {
    if (sent->job != traffic_.job) return true;
    if (sent->ticket >= kPrimitiveTicket) {
      continuePrimitive(sent->ticket - kPrimitiveTicket, sent->transit);
      return true;
    }
    now_ = traffic_.sending = traffic_.sending.through(sent->transit, context_.now());
    traffic_.held -= sent->ticket - kOwnTicket;
    traffic_.unsent -= sent->ticket - kOwnTicket;
    readAhead();
    return true;
  }
  auto* const received = message.is<endpoint::Received>();
  Message* const payload = received ? received->payload.message.get() : nullptr;
  if (!payload || !payload->is<ChunkMessage>()) return false;
  if (enterJob(received->job)) takeChunk(payload->as<ChunkMessage>().chunk, *received);
  return true;
}

void Nic::takePacket(const Packet& packet) {
  now_ = packet.head(context_.now());
  if (packet.kind == Packet::Kind::Data) {
    takeData(packet);
  } else if (packet.kind == Packet::Kind::Written) {
    const Chunk chunk = take(packet.transfer);
    if (!enterJob(chunk.signal.remote.job)) return;
    chunk.isOfPrimitive() ? notePrimitiveWritten(chunk) : noteWritten(chunk);
  } else if (packet.kind == Packet::Kind::Signal && packet.signal) {
    const Address memory = packet.signal->host == kNobody ? packet.source : packet.signal->host;
    const Moment posted = packet.tail(now_.time).after(Limit::ProxyLatency, proxy_latency_);
    Chunk chunk{*packet.signal, memory, 0, 0, 0, now_.time, posted};
    if (chunk.isFlag()) chunk.bytes = kCreditBytes;
    context_.wakeAt(posted.time, chunks_under_way_.add(chunk));
  } else {
    throw InputError("a NIC has no memory to read or write; check the links and the routes");
  }
}

void Nic::takeData(const Packet& packet) {
  Chunk& chunk = chunks_under_way_[packet.transfer];
  const Time paced = context_.timeBase().ticks(static_cast<double>(packet.bytes) / read_bandwidth_);
  traffic_.reading = laterOf(traffic_.reading, now_).after(Limit::NicReadBandwidth, paced);
  chunk.moment = laterOf(packet.tail(now_.time), traffic_.reading);
  if (chunk.isOfPrimitive()) return sendOfPrimitive(take(packet.transfer));
  context_.wakeAt(chunk.moment.time, packet.transfer);
}

void Nic::readAhead() {
  while (!traffic_.unread.empty()) {
    Chunk& rest = traffic_.unread.front();
    const uint64_t largest = std::max(divideUp(rest.signal.piece.bytes, chunks_), min_chunk_);
    if (traffic_.held >= in_flight_ + largest) return;
    Chunk chunk = rest;
    chunk.bytes = std::min(chunk.bytes, largest);
    traffic_.held += chunk.bytes;
    rest.bytes -= chunk.bytes;
    if (rest.bytes == 0) traffic_.unread.pop_front();
    access(Packet::Kind::Read, chunk.memory, chunk);
  }
}

void Nic::access(Packet::Kind kind, Address memory, const Chunk& chunk, Time late) {
  auto packet = std::make_unique<Packet>();
  packet->kind = kind;
  packet->source = address_;
  packet->destination = memory;
  packet->transfer = chunks_under_way_.add(chunk);
  packet->bytes = chunk.bytes;
  packet->payload = UINT32_MAX;
  packet->late = late;
  packet->head_path = now_.path;
  context_.send(pcie_, std::move(packet), 0);
}

void Nic::send(Chunk chunk) {
  const gpu::Remote& remote = chunk.signal.remote;
  auto send = std::make_unique<endpoint::Send>();
  send->destination = remote.endpoint;
  send->bytes = chunk.bytes;
  send->urgent = chunk.isFlag();
  send->traffic_class = remote.traffic_class;
  send->origin = chunk.signal.context;
  send->job = remote.job;
  send->is_only_job = remote.is_only_job;
  send->tracked = traffic_.samplers[remote.own_rank].tracks(sampling_, remote.own_rank);
  send->call = {chunk.role(), remote.own_rank, remote.peer_rank, send->origin,
                chunk.bytes,  chunk.posted,    context_.now()};
  if (!chunk.isFlag()) bytes_sent_ += chunk.bytes;
  if (chunk.isOfPrimitive()) {
    chunk.moment = now_;
    chunk.sent = now_.time;
    if (!chunk.isFlag() && traffic_.unsent_primitives.count(chunk.slice) != 0)
      send->ticket = kPrimitiveTicket + chunk.slice;
  } else if (!chunk.isFlag()) {
    if (traffic_.unsent == 0) traffic_.sending = now_;
    chunk.moment = traffic_.sending;
    send->ticket = kOwnTicket + chunk.bytes;
    traffic_.unsent += chunk.bytes;
  }
  auto payload = std::make_unique<ChunkMessage>();
  payload->chunk = chunk;
  send->payload.message = std::move(payload);
  context_.send(network_, std::move(send), 0);
}

void Nic::takeChunk(Chunk& chunk, endpoint::Received& received) {
  now_ = chunk.moment.through(received.transit, context_.now());
  chunk.source = received.source;
  const gpu::Remote& remote = chunk.signal.remote;
  if (received.receipt.tracked) {
    received.receipt.delivered = context_.now();
    const monitor::Call call{chunk.role(), remote.peer_rank, remote.own_rank, chunk.signal.context};
    context_.send(network_,
                  std::make_unique<endpoint::Consumed>(call, received.receipt, context_.now()), 0);
  }
  if (chunk.isFlag()) return tellGpu(chunk);
  if (!chunk.isOfPrimitive()) return access(Packet::Kind::Write, remote.memory, chunk);
  chunk.has_arrived = true;
  chunk.moment = laterOf(now_, chunk.read);
  context_.wakeAt(chunk.moment.time, chunks_under_way_.add(chunk));
}

void Nic::noteWritten(const Chunk& chunk) {
  Source& source = traffic_.sources[chunk.source];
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

void Nic::tellGpu(const Chunk& chunk) {
  auto packet = std::make_unique<Packet>();
  packet->source = address_;
  packet->destination = chunk.signal.remote.gpu;
  packet->signal = chunk.signal;
  packet->head_path = now_.after(Limit::ProxyLatency, proxy_latency_).path;
  context_.send(pcie_, std::move(packet), proxy_latency_);
}

namespace {

Element describeNic() {
  return {
      "It models a NIC on a node's PCIe tree, which carries a GPU's data to another node.",
      std::vector{Param::integer("address", Param::kRequired,
                                 "Its address is the number of GPUs, sockets and NICs before it.")
                      .atMost("1e6")} +
          ofPart(
              "nic",
              {// This is a round figure for a thread that polls a flag and rings a doorbell. It is
               // not fitted.
               Param::quantity("proxy_latency", "s", "1us",
                               "The host's thread takes this long to pass a flag from the GPU to "
                               "the NIC, or back.")
                   .atMost("1s"),
               Param::quantity(
                   "in_flight", "B", "256KiB",
                   "The NIC may have this much read from a GPU and not yet sent, beyond one chunk.")
                   .atLeast("4KiB")
                   .atMost("1GiB"),
               Param::quantity("read_bandwidth", "B/s", "",
                               "The NIC reads a GPU's data at up to this rate. By default only "
                               "PCIe limits it.")
                   .atLeast("1MB/s"),
               Param::integer("chunks", "8",
                              "A slice is simulated as this many messages, each of which is whole "
                              "before it goes on.")
                   .atLeast("1")
                   .atMost("1e6"),
               // This is InfiniBand's largest packet.
               Param::quantity("least_chunk", "B", "4KiB", "The NIC cuts no slice finer than this.")
                   .atLeast("64B")
                   .atMost("1GiB")}),
      {{"pcie", "It leads to the NIC's PCIe link.", kLinkProtocol.client()},
       {"network", "It leads to a port node%d of the network.", endpoint::kProtocol.client()},
       {"host", "It leads to a port nic%d of the node, whose own messages pass through.",
        endpoint::kProtocol.server()}},
      {},
      {{"gpu_network_bytes", "B", "The NICs of GPU nodes sent this much of the GPUs' data."}},
      buildModel<Nic>};
}

const bool kRegistered = addElement("gpu_nic", describeNic);

}  // namespace
}  // namespace orrery::gpu_node
