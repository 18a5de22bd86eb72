// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "gpu_node/transfers.h"

namespace orrery::gpu_node {

/// Runs the primitives of a GPU's collectives.
///
/// A pipelined primitive follows only the first and the last of its slices from GPU to GPU. The
/// data between them is one transfer, which starts with the first. So the pipeline fills and drains
/// as a real one does, and the slowest link or GPU holds back all that come after it.
class Primitives {
 public:
  /// The time of a command's end is known, though it may not have come yet.
  struct Ended {
    uint32_t stream = 0;
    Moment end;
    std::vector<Piece> kept;
    Time last_ready = 0;

    void serialize(Archive& archive) { archive(stream, end, kept, last_ready); }
  };
  /// This bit in a transfer's owner tells the primitives' transfers from those of lanes.
  static constexpr uint64_t kOwner = uint64_t{1} << 63U;

  Primitives(const TimeBase& time, Transfers& transfers, double memory_bandwidth)
      : time_(time), transfers_(transfers), memory_bandwidth_(memory_bandwidth) {}

  /// The command's kernel starts now.
  std::optional<Ended> open(const Command& command, const Moment& now);
  /// The signal may come before its command does.
  std::optional<Ended> takeSignal(Address peer, const Signal& signal, const Moment& complete);
  std::optional<Ended> endTransfer(uint64_t owner, const Moment& end);
  void abort();

  void serialize(Archive& archive) { archive(runs_, staged_); }

 private:
  /// An input's key is its channel, the device that sends and, if that is a NIC, the rank behind
  /// it.
  using Key = std::array<uint32_t, 3>;
  struct Input {
    uint32_t primitive = 0;
    Peer peer;
    uint8_t parts = 0;
  };
  struct State {
    /// This many inputs have not yet begun, and this many inputs or own writes have not ended.
    uint32_t unbegun = 0;
    uint32_t unended = 0;
    bool has_started = false;
    bool has_ended = false;
    Moment begun;
    Moment ended;
    Moment busy_until;
    Piece piece;
  };
  struct Early {
    Address peer;
    Signal signal;
    Moment complete;
  };
  struct Run {
    uint64_t id = 0;
    uint32_t context = 0;
    std::vector<Primitive> primitives;
    std::vector<State> states;
    std::map<Key, Input> inputs;
    std::vector<Early> early;
    size_t unended = 0;
    Ended result;

    void serialize(Archive& archive) {
      archive(id, context, primitives, states, inputs, early, unended, result);
    }
  };
  /// A read from the host's memory for an input, or a write to it.
  struct Staged {
    uint64_t run = 0;
    uint32_t primitive = 0;
  };

  void receive(Run& run, Address peer, const Signal& signal, const Moment& complete);
  void advance(Run& run, uint32_t index);
  void start(Run& run, uint32_t index, const Moment& when);
  void end(Run& run, uint32_t index);
  void flag(const Primitive& primitive, const Peer& peer, const Signal& signal, const Moment& when);
  Transfers::Transfer transferOf(const Primitive& primitive, const Peer& peer,
                                 uint64_t bytes) const;
  void stage(Run& run, uint32_t index, Transfers::Transfer transfer, const Moment& when);
  std::optional<Ended> takeIfEnded(Run& run);

  const TimeBase& time_;
  Transfers& transfers_;
  double memory_bandwidth_;
  std::map<uint64_t, Run> runs_;  ///< They are kept by the id of their command.
  Pool<Staged> staged_;
};

}  // namespace orrery::gpu_node
