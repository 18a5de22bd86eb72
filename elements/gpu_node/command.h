// SPDX-License-Identifier: BSD-3-Clause
// What passes between a GPU and whatever drives it through its port `driver`.
#pragma once

#include <string>
#include <vector>

#include "gpu_node/packet.h"

namespace orrery::gpu_node {

/// The other end of a lane's connection.
struct Peer {
  /// `kNobody` for a plain copy to or from the host's memory.
  Address gpu = kNobody;
  /// The root complex whose memory the data passes through, or `kNobody` if it goes directly.
  Address host = kNobody;
  /// For a GPU of another node, the rank of its NIC. Then `gpu` is our own NIC, which stands in.
  uint32_t remote = kNobody;

  bool staged() const { return host != kNobody; }
  bool isRemote() const { return remote != kNobody; }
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
  /// What the network's monitor should call it, counted within the job.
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

/// A kernel or, if it has lanes, this GPU's part in a copy or a collective.
struct Command final : MessageOf<Command> {
  static constexpr std::string_view kName = "gpu_node.command";
  /// Names a command by its stream and id.
  struct Mark {
    uint32_t stream = 0;
    uint32_t id = 0;
  };

  /// Commands of one stream run in order. Ids start at 1, rise, and agree among the GPUs.
  Mark mark;
  /// A command of another stream of this GPU that must end first.
  Mark after;
  double flop = 0;
  double memory_bytes = 0;
  Protocol protocol;
  std::vector<Lane> lanes;
  /// How many steps of each lane to list in `Done`.
  uint32_t traced_steps = 0;
  /// Unless 0, what this GPU adds to `Piece::tally`, in place of its bit.
  uint64_t tally = 0;
  /// What delayed the command on the host.
  CriticalPath path;

  void serialize(Archive& archive) override {
    archive(mark, after, flop, memory_bytes, protocol, lanes, traced_steps, tally, path);
  }
};

/// A GPU's answer to each command.
struct Done final : MessageOf<Done> {
  static constexpr std::string_view kName = "gpu_node.done";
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
  std::vector<Piece> kept;
  std::vector<TracedStep> steps;
  /// What delayed its end.
  CriticalPath path;

  void serialize(Archive& archive) override {
    archive(mark, start, end, arithmetic, kept, steps, path);
  }
};

/// A GPU says this once, at time zero.
struct Properties final : MessageOf<Properties> {
  static constexpr std::string_view kName = "gpu_node.properties";
  double memory_capacity = 0;

  void serialize(Archive& archive) override { archive(memory_capacity); }
};

}  // namespace orrery::gpu_node
