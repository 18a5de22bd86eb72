// SPDX-License-Identifier: BSD-3-Clause
// What passes between a GPU and whatever drives it through its port `driver`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contracts/compute.h"
#include "contracts/critical_path.h"
#include "contracts/gpu_kernel.h"

namespace orrery::gpu {

/// The GPU is the server. It also takes a `compute::Abort`.
constexpr orrery::Protocol kDriverProtocol{"gpu"};

/// A device of one node. GPUs count from 0. The sockets' root complexes follow, and then the NICs.
using Address = uint32_t;
constexpr Address kNobody = UINT32_MAX;
/// One node has at most this many GPUs, of which only the first few may be linked to each other.
constexpr uint32_t kMostGpus = 256;
constexpr uint32_t kMostMeshedGpus = 64;

constexpr uint64_t divideUp(uint64_t total, uint64_t part) { return (total + part - 1) / part; }

/// A stretch of a collective's buffer. It holds no values, only a record of whose went into it.
struct Piece {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;  ///< This is the sum of the contributors' `Command::checksum`.
  Time last_ready = 0;    ///< This is the latest `Command::ready` among the contributors.
  bool spoiled = false;   ///< A value came from another stretch.

  void add(const Piece& other) {
    spoiled = spoiled || other.spoiled || offset != other.offset || bytes != other.bytes;
    checksum += other.checksum;
    last_ready = std::max(last_ready, other.last_ready);
  }
};

/// What a NIC must know to reach a GPU of another node. Ranks are numbered across all jobs.
struct Remote {
  uint32_t endpoint = kNobody;
  Address gpu = kNobody;
  Address memory = kNobody;  ///< The far NIC writes to this GPU or root complex.
  uint32_t job = 0;
  uint32_t own_rank = kNobody;
  uint32_t peer_rank = kNobody;
  uint8_t traffic_class = 0;
  bool is_only_job = false;
};

/// The other end of a lane's connection.
struct Peer {
  /// It is `kNobody` for a plain copy to or from the host's memory, and our own NIC for a GPU of
  /// another node.
  Address gpu = kNobody;
  /// The root complex whose memory the data passes through, or `kNobody` if it goes directly.
  Address host = kNobody;
  Remote remote{};

  bool staged() const { return host != kNobody; }
  bool isRemote() const { return remote.endpoint != kNobody; }
};

/// One slice's turn in a lane: take it from the peers, add this GPU's values, and pass it on.
struct Step {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  bool receives = false;
  bool contributes = false;
  bool sends = false;
  /// Whether the sum is a part of this GPU's result.
  bool keeps = false;
  /// The network's monitor names it after this calling context.
  uint32_t context = 0;
};

/// Steps that run one after another: the thread blocks of one ring, or a copy.
struct Lane {
  /// Lanes of two GPUs talk to each other if they have the same channel.
  uint32_t channel = 0;
  std::vector<Peer> from;
  std::vector<Peer> to;
  std::vector<Step> steps;

  void serialize(Archive& archive) { archive(channel, from, to, steps); }
};

/// How a command's lanes move their slices.
struct Protocol {
  enum class Kind : uint8_t {
    CopyEngine,
    /// A kernel stores a slice, waits until all of it has arrived, and then sets a flag.
    Fenced,
    /// A kernel stores a flag beside every word, and waits for nothing.
    LowLatency
  };

  Kind kind = Kind::CopyEngine;
  /// Slices that a sender may be ahead of its receiver.
  uint32_t slots = 2;
  double setup_s = 0;
  double step_s = 0;
  /// For `LowLatency`: the bytes that a lane handles in a second.
  double rate = 0;
};

/// What NCCL calls a primitive: take data from some peers, add to it, and pass it on to others.
///
/// Unlike a lane's step it stands for any number of slices, so its cost to simulate does not grow
/// with its bytes. One that sends no bytes passes on only a flag.
struct Primitive {
  /// Primitives of two GPUs talk to each other if they have the same channel.
  uint32_t channel = 0;
  std::vector<Peer> from;
  std::vector<Peer> to;
  /// These earlier primitives of the command are inputs too.
  std::vector<uint32_t> after;
  /// With this it starts on the first slice of each input, and otherwise on the whole of them.
  bool is_pipelined = false;
  /// Each peer gets this much, with the protocol's flags.
  uint64_t sent_bytes = 0;
  /// Its output follows its inputs by this time.
  double latency_s = 0;
  /// A flag that is not on data stands for a slice of this size, which the thread blocks handle in
  /// `slice_s`. The slice delays the flag, but takes no room on the links beyond `sent_bytes`.
  uint64_t slice_bytes = 0;
  double slice_s = 0;
  /// The thread blocks need this long for all its data.
  double busy_s = 0;
  /// It also takes as long as the GPU's memory needs for this traffic.
  double memory_bytes = 0;
  /// It works on this stretch of the buffer. The rest are as in `Step`.
  uint64_t offset = 0;
  uint64_t bytes = 0;
  bool contributes = false;
  bool keeps = false;

  void serialize(Archive& archive) {
    archive(channel, from, to, after, is_pipelined, sent_bytes, latency_s, slice_bytes, slice_s,
            busy_s, memory_bytes, offset, bytes, contributes, keeps);
  }
};

/// What a collective takes from the kernels that run beside it.
struct Share {
  uint32_t multiprocessors = 0;
  /// Its memory traffic has this rate for this long, however long it waits for its peers.
  double memory_rate = 0;
  double memory_s = 0;
};

/// A kernel or, if it has lanes or primitives, this GPU's part in a copy or a collective.
struct Command final : MessageOf<Command>, Kernel {
  static constexpr std::string_view kName = "gpu.command";
  /// Names a command by its stream and id.
  struct Mark {
    uint32_t stream = 0;
    uint64_t id = 0;
  };

  /// Commands of one stream run in order. The GPUs that work together on one give it the same id,
  /// which is not 0 and which no other command has.
  Mark mark;
  /// This command of another stream of the GPU must end first. The ids of that stream must rise.
  Mark after;
  /// The GPU forgets the stream after this command, so no other can name it in `after`.
  bool ends_stream = false;
  Protocol protocol;
  std::vector<Lane> lanes;
  std::vector<Primitive> primitives;
  /// The network's monitor names the primitives' data after this calling context.
  uint32_t context = 0;
  Share share;
  /// How many steps of each lane to list in `Done`.
  uint32_t traced_steps = 0;
  /// This number stands for the GPU's own values in each `Piece` to which it contributes.
  uint64_t checksum = 0;
  /// What delayed the sending of the command.
  CriticalPath path;
  /// The launch latency counts from the end of the host's call. By default that is now.
  std::optional<Moment> called;
  /// The rank had made the call and ended its kernels then. Until that time, its peers wait for it.
  Time ready = 0;

  bool isKernel() const { return lanes.empty() && primitives.empty(); }
  void serialize(Archive& archive) override {
    Kernel::serialize(archive);
    archive(mark, after, ends_stream, protocol, lanes, primitives, context, share, traced_steps,
            checksum, path, called, ready);
  }
};

/// A GPU's answer to each command.
struct Done final : MessageOf<Done> {
  static constexpr std::string_view kName = "gpu.done";
  struct TracedStep {
    uint32_t lane;
    Step step;
    Time start;
    Time end;
  };

  Command::Mark mark;
  Time start = 0;
  Time end = 0;
  /// What a kernel would have taken, had it never waited for memory.
  Time arithmetic = 0;
  Time slowed = 0;  ///< A kernel took this much longer than on a sound GPU.
  std::vector<Piece> kept;
  /// This is the latest `Command::ready` among the GPUs that it heard of.
  Time last_ready = 0;
  std::vector<TracedStep> steps;
  /// What delayed its end.
  CriticalPath path;

  void serialize(Archive& archive) override {
    archive(mark, start, end, arithmetic, slowed, kept, last_ready, steps, path);
  }
};

}  // namespace orrery::gpu
