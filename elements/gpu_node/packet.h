// SPDX-License-Identifier: BSD-3-Clause
// What travels on NVLink, PCIe and the link between sockets. Any device that speaks it can join.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/message.h"
#include "core/time.h"
#include "gpu_node/command.h"

namespace orrery::gpu_node {

/// A link is the server on both its ports.
constexpr orrery::Protocol kLinkProtocol{"gpu_link"};

/// What one GPU tells another about a command that both run.
struct Signal {
  uint64_t command = 0;
  uint32_t channel = 0;
  /// The sender's buffer has this many more free slots. With 0, the signal says that `piece` is
  /// ready.
  uint32_t credits = 0;
  Piece piece;
  /// Only a NIC needs the next three members, which are as in `Peer` and `Step`.
  gpu::Remote remote;
  Address host = kNobody;
  uint32_t context = 0;
  /// A primitive's output is complete after `kWhole` parts: its first slice, its data and its last
  /// slice. One signal may stand for several. A lane's signal has no parts.
  static constexpr uint8_t kWhole = 3;
  uint8_t parts = 0;
  /// The primitive's data has this size, and its thread blocks have handled all of it at
  /// `busy_until`.
  uint64_t sent_bytes = 0;
  Time busy_until = 0;
  /// Unless this is 0, a NIC is to send the data in chunks of this size, and then this signal.
  uint64_t chunk_bytes = 0;
};

/// A primitive's data has this many chunks under way at a time.
constexpr uint32_t kPrimitiveWindow = 2;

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
  /// The device that starts a transfer chooses this number, and the answer returns it.
  uint32_t transfer = 0;
  /// A `Signal` with bytes is the flag of a slice. It takes the slice's time, but no room on a
  /// link.
  uint64_t bytes = 0;
  /// Each packet of the train has this much data. A link may cut them smaller.
  uint32_t payload = 0;
  /// The last byte follows the first by this time.
  Time duration = 0;
  /// The first byte really came this much earlier. A NIC learns of a chunk only with its last byte.
  Time late = 0;
  /// A packet of the kind `Signal` has one, and so does a `Write` that carries its own flag.
  std::optional<Signal> signal;
  /// What delayed the first byte and, if there is a duration, the last. A device that leaves them
  /// empty loses only the naming of the run's limit.
  CriticalPath head_path;
  CriticalPath tail_path;

  bool carriesData() const { return kind == Kind::Write || kind == Kind::Data; }
  /// These return the moments of the first and the last byte, for a packet that arrives `now`.
  Moment head(Time now) const { return {now, head_path}; }
  Moment tail(Time now) const { return {now + duration, duration > 0 ? tail_path : head_path}; }
  void setMoments(const Moment& first, const Moment& last) {
    duration = last.time - first.time;
    head_path = first.path;
    tail_path = last.path;
  }
  /// Books a wire or a memory that is free from `free`, and needs `busy` ticks for the chunk from
  /// `startAfter`. Returns when it is free again.
  Moment freeAfter(const Moment& free, Time now, Limit limit, Time busy) const {
    const Moment first = laterOf(head(now), free);
    const Time end = startAfter(free, now) + busy;
    return end < first.time ? Moment{end, first.path} : first.until(limit, end);
  }
  Time startAfter(const Moment& free, Time now) const { return std::max(now - late, free.time); }
  void countDelay(Limit limit, Time ticks) {
    head_path.add(limit, ticks);
    tail_path.add(limit, ticks);
  }
  void serialize(Archive& archive) override {
    archive(kind, source, destination, transfer, bytes, payload, duration, late, signal, head_path,
            tail_path);
  }
};

}  // namespace orrery::gpu_node
