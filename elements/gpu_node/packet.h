// SPDX-License-Identifier: BSD-3-Clause
// What travels on NVLink, PCIe and the link between sockets. Any device that speaks it can join.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/message.h"
#include "core/time.h"
#include "gpu_node/critical_path.h"

namespace orrery::gpu_node {

/// A device of one node. GPUs count from 0. The sockets' root complexes follow, and then the NICs.
using Address = uint32_t;
constexpr Address kNobody = UINT32_MAX;
constexpr uint32_t kMostGpus = 64;

/// A stretch of a collective's buffer. It holds no values, only whose values went into it.
struct Piece {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  /// A bit for each GPU.
  uint64_t sources = 0;
  /// Whether a value was added twice, or came from another stretch.
  bool spoiled = false;
  /// In place of `sources` across nodes, of which there can be more than 64: the sum of a random
  /// number for each.
  uint64_t tally = 0;

  void add(const Piece& other) {
    spoiled = spoiled || other.spoiled || (sources & other.sources) != 0 ||
              offset != other.offset || bytes != other.bytes;
    sources |= other.sources;
    tally += other.tally;
  }
};

/// What one GPU tells another about a command that both run.
struct Signal {
  uint32_t command = 0;
  uint32_t channel = 0;
  /// Free slots in the sender's buffer. With none, the signal says that `piece` is ready.
  uint32_t credits = 0;
  Piece piece;
  /// The rest are for a NIC: as in `Peer` and `Step`.
  uint32_t remote = kNobody;
  Address host = kNobody;
  uint32_t context = 0;
};

/// A chunk of data, which stands for a train of the protocol's packets, or a word of control.
///
/// It arrives with its first byte, so a switch forwards it while the rest is on its way.
struct Packet final : MessageOf<Packet> {
  static constexpr std::string_view kName = "gpu_node.packet";
  /// `Written` answers `Write`, and `Data` answers `Read`.
  enum class Kind : uint8_t { Write, Written, Read, Data, Signal };

  Kind kind = Kind::Signal;
  Address source = kNobody;
  Address destination = kNobody;
  /// Chosen by whoever starts a transfer, and returned in the answer.
  uint32_t transfer = 0;
  uint64_t bytes = 0;
  /// The data in each packet of the train. A link may cut them smaller.
  uint32_t payload = 0;
  /// From the first byte to the last.
  Time duration = 0;
  /// For the kind `Signal`, and for a `Write` that carries its own flag.
  std::optional<Signal> signal;
  /// What delayed the first byte and, if there is a duration, the last. A device that leaves them
  /// empty loses only the naming of the run's limit.
  CriticalPath head_path;
  CriticalPath tail_path;

  bool carriesData() const { return kind == Kind::Write || kind == Kind::Data; }
  /// The moments of the first and the last byte, for a packet that arrives `now`.
  Moment head(Time now) const { return {now, head_path}; }
  Moment tail(Time now) const { return {now + duration, duration > 0 ? tail_path : head_path}; }
  void setMoments(const Moment& first, const Moment& last) {
    duration = last.time - first.time;
    head_path = first.path;
    tail_path = last.path;
  }
  void countDelay(Limit limit, Time ticks) {
    head_path.add(limit, ticks);
    tail_path.add(limit, ticks);
  }
  void serialize(Archive& archive) override {
    archive(kind, source, destination, transfer, bytes, payload, duration, signal, head_path,
            tail_path);
  }
};

constexpr uint64_t divideUp(uint64_t total, uint64_t part) { return (total + part - 1) / part; }

}  // namespace orrery::gpu_node
