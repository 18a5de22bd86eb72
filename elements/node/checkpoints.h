// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "contracts/transit.h"
#include "core/archive.h"
#include "core/time.h"

namespace orrery::node {

/// Cuts the checkpoints of one job's ranks into writes. A rank stripes its writes over all I/O
/// nodes, and keeps a few in flight; each is acknowledged once it is stored.
///
/// Over flows, a checkpoint of any size has at most 73 writes. It cannot be one message, since the
/// acknowledgements are what lets the storage and its scheduler set the network's pace. The first
/// and the last writes are the smallest, because those do not overlap with the storing of others.
class Checkpoints {
 public:
  static constexpr uint64_t kMostWrites = 73;

  /// Writes keep their size if under 256 KiB is in flight, since round trips may then limit a
  /// rank's rate, and larger writes would hide that.
  static bool mayEnlarge(uint64_t write_bytes, uint32_t in_flight) {
    return write_bytes * in_flight >= 256 << 10;
  }

  struct Write {
    uint32_t stripe;  ///< It is a place in the list of I/O nodes.
    uint32_t context;
    uint64_t bytes;
  };
  struct Writer {
    uint32_t context = 0;
    uint32_t event = 0;  ///< The node runs it when all is stored.
    uint64_t bytes = 0;
    uint64_t left = 0;
    uint64_t writes = 0;
    uint32_t in_flight = 0;
    Time entered = 0;
    Time started = 0;
    endpoint::Transit stored{};  ///< It is the sum over its writes that are stored.
  };

  Checkpoints(size_t io_nodes, uint64_t write_bytes, uint32_t max_in_flight, bool has_flows)
      : io_nodes_(io_nodes),
        write_bytes_(write_bytes),
        max_in_flight_(max_in_flight),
        enlarges_(has_flows && mayEnlarge(write_bytes, max_in_flight)) {}

  /// Once all `ranks` have entered, this returns their bytes.
  std::optional<uint64_t> enter(uint32_t rank, uint32_t context, uint64_t bytes, uint32_t event,
                                Time now, size_t ranks) {
    Writer& writer = writers_[rank];
    writer = {context, event, bytes, bytes, writer.writes, 0, now, 0};
    bytes_ += bytes;
    if (++entered_ < ranks) return std::nullopt;
    entered_ = 0;
    return std::exchange(bytes_, 0);
  }

  Writer& writer(uint32_t rank) { return writers_.at(rank); }

  std::optional<Write> next(uint32_t rank) {
    Writer& writer = writers_.at(rank);
    const uint64_t size = std::max(write_bytes_, enlarges_ ? flowWrite(writer) : 0);
    // Larger writes keep as many bytes in flight, but one must travel while another is stored.
    const uint64_t most =
        std::max(max_in_flight_ * write_bytes_ / size, std::min<uint64_t>(max_in_flight_, 2));
    if (writer.left == 0 || writer.in_flight >= most) return std::nullopt;
    const uint64_t bytes = std::min(writer.left, size);
    writer.left -= bytes;
    ++writer.in_flight;
    return Write{static_cast<uint32_t>((rank + writer.writes++) % io_nodes_), writer.context,
                 bytes};
  }

  void serialize(Archive& archive) { archive(writers_, entered_, bytes_); }

 private:
  static uint64_t flowWrite(const Writer& writer) {
    return std::clamp(std::min(writer.bytes - writer.left, writer.left / 2),
                      (writer.bytes / 1024) + 1, (writer.bytes / 64) + 1);
  }

  size_t io_nodes_;
  uint64_t write_bytes_;
  uint32_t max_in_flight_;
  bool enlarges_;
  std::map<uint32_t, Writer> writers_;
  size_t entered_ = 0;  ///< This many ranks are in the next checkpoint, with `bytes_` in all.
  uint64_t bytes_ = 0;
};

}  // namespace orrery::node
