// SPDX-License-Identifier: BSD-3-Clause
// A NIC on a node's PCIe tree, with the host's thread that posts its work.
//
// To a GPU it stands in for a GPU of another node. Told that a slice is ready, it reads it chunk by
// chunk, and sends each as a message. The far NIC writes the chunks to its node, and flags each
// slice that is whole, in order. Credits travel back as small messages. The host's own messages
// pass through unchanged.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "contracts/endpoint.h"
#include "core/pool.h"
#include "gpu_node/packet.h"

namespace orrery::gpu_node {

/// An RDMA chunk of a slice or of a primitive's data, or a flag or a credit.
struct Chunk {
  Signal signal;
  Address memory = 0;   ///< The sending NIC reads it there.
  uint32_t source = 0;  ///< The sending NIC has this endpoint.
  /// A lane's slices are numbered for each far NIC, and primitives in the order in which they
  /// leave.
  uint64_t slice = 0;
  uint64_t bytes = 0;
  Time posted = 0;
  Moment moment;  ///< The chunk was then posted, read, or last seen on its way into the network.

  // A primitive's chunk went to the network at `sent`, and its last byte was read at `read`.
  Time sent = 0;
  Moment read{};
  bool has_arrived = false;

  bool isOfPrimitive() const { return signal.parts > 0; }
  bool isFlag() const { return isOfPrimitive() ? signal.chunk_bytes == 0 : signal.credits > 0; }
  uint64_t wholeBytes() const { return isOfPrimitive() ? signal.sent_bytes : signal.piece.bytes; }
  monitor::Role role() const { return isFlag() ? monitor::Role::Cts : monitor::Role::Data; }
};

struct ChunkMessage final : MessageOf<ChunkMessage> {
  static constexpr std::string_view kName = "gpu_node.chunk";
  Chunk chunk;

  void serialize(Archive& archive) override { archive(chunk); }
};

class Nic final : public Model {
 public:
  Nic(Context& context, const Params& params);

  void receive(Port port, MessagePtr message) override;
  /// The host has posted a flag or some data, or the last byte of a chunk has been read.
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  void serialize(Archive& archive) override;

 private:
  using Handle = Pool<Chunk>::Handle;

  struct Source {
    uint64_t next = 0;
    std::map<uint64_t, Chunk> slices;  ///< Each has the bytes that are in place.

    void serialize(Archive& archive) { archive(next, slices); }
  };

  /// The state that belongs to the node's present job.
  struct Traffic {
    uint32_t job = endpoint::kNoJob;
    std::deque<Chunk> unread;  ///< Each slice has the bytes that are still to be read.
    uint64_t held = 0;         ///< The NIC has asked for these bytes, and not yet sent them.
    /// This many of the held bytes have been read, and wait for the network. While there are any, a
    /// further chunk queues behind them, so its critical path continues from `sending`.
    uint64_t unsent = 0;
    Moment sending;
    std::map<uint32_t, uint64_t> slices_sent;  ///< This and the next are kept by far endpoint.
    std::map<uint32_t, Source> sources;
    std::map<uint32_t, monitor::Sampler> samplers;  ///< Each rank has one.
    Moment reading;  ///< The reads that `read_bandwidth` paces have come this far.
    uint64_t primitives_sent = 0;
    std::map<uint64_t, Chunk> unsent_primitives;  ///< Each has the bytes that are still to be read.
    /// These bytes of each primitive are in place, by far endpoint and by that NIC's count.
    std::map<std::pair<uint32_t, uint64_t>, uint64_t> arriving;

    void serialize(Archive& archive) {
      archive(job, unread, held, unsent, sending, slices_sent, sources, samplers, reading,
              primitives_sent, unsent_primitives, arriving);
    }
  };

  /// Returns false for a job that has left, whose work is dropped.
  bool enterJob(uint32_t job);
  Chunk take(Handle handle);
  /// Returns false for a message that is the host's.
  bool takeFromNetwork(Message& message);
  void takePacket(const Packet& packet);
  void takeData(const Packet& packet);
  void readAhead();
  void access(Packet::Kind kind, Address memory, const Chunk& chunk, Time late = 0);
  /// If the monitor samples the chunk, that costs the GPUs nothing, since the host has idle cores.
  void send(Chunk chunk);
  void takeChunk(Chunk& chunk, endpoint::Received& received);
  void noteWritten(const Chunk& chunk);
  void tellGpu(const Chunk& chunk);

  // nic_primitives.cc moves the data of primitives.
  void startPrimitive(Chunk chunk);
  /// A chunk of that primitive has left, so the next can be read.
  void continuePrimitive(uint64_t number, const endpoint::Transit& transit);
  void readOfPrimitive(uint64_t number);
  void sendOfPrimitive(Chunk chunk);
  void notePrimitiveWritten(const Chunk& chunk);

  Context& context_;
  Port pcie_;
  Port network_;
  Port host_;
  Address address_;
  Time proxy_latency_;
  uint64_t chunks_;
  uint64_t min_chunk_;
  uint64_t in_flight_;
  double read_bandwidth_;

  monitor::Sampling sampling_;
  /// These are being posted, read or written. A slice has no bytes until it is posted.
  Pool<Chunk> chunks_under_way_;
  Traffic traffic_;
  std::set<uint32_t> left_;  ///< These jobs have left the node.
  Moment now_;               ///< This is the event that is being handled.
  uint64_t bytes_sent_ = 0;
};

}  // namespace orrery::gpu_node
