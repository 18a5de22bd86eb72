// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <vector>

#include "core/model.h"
#include "core/params.h"
#include "core/pool.h"
#include "gpu_node/packet.h"

namespace orrery::gpu_node {

/// A GPU's ports to other devices, and the writes and reads that it has started on them.
///
/// A transfer moves in chunks, of which only a few are unanswered at a time. So the slowest link
/// of its path paces it, and transfers that meet on a link take turns.
class Transfers {
 public:
  struct Transfer {
    Packet::Kind kind = Packet::Kind::Write;
    Peer peer;
    uint64_t bytes = 0;
    uint32_t payload = 0;
    /// `answered` returns this tag when the transfer ends.
    std::optional<uint64_t> owner;
    /// The last chunk carries this signal.
    std::optional<Signal> signal;
    /// A primitive has chunks of its own size. Its thread blocks pace them, and have come to
    /// `paced`.
    uint64_t primitive_chunk = 0;
    double ticks_per_byte = 0;
    Moment paced;
    uint32_t unanswered = 0;
    uint32_t generation = 0;
  };

  Transfers(Context& context, const Params& params);

  Address address() const { return address_; }
  /// A kernel puts at most this much in a packet.
  uint32_t storePayload() const { return store_payload_; }
  void start(const Transfer& transfer, const Moment& when);
  /// Takes a `Written` or a `Data`. If that ends a transfer, returns its owner.
  std::optional<uint64_t> answered(const Packet& packet);
  void signal(const Peer& peer, const Signal& signal, const Moment& now) {
    signalSlice(peer, signal, 0, now, now);
  }
  /// The signal is the flag of a slice of `bytes`, which the GPU stores from `first` to `last`.
  void signalSlice(const Peer& peer, const Signal& signal, uint64_t bytes, const Moment& first,
                   const Moment& last);
  /// The transfers under way send no more, and tell no owner of their end.
  void abandon() { ++generation_; }

  void serialize(Archive& archive) { archive(transfers_, generation_); }

 private:
  using Handle = Pool<Transfer>::Handle;

  void fillWindow(Handle handle, const Moment& when);
  void send(const Peer& peer, std::unique_ptr<Packet> packet, const Moment& when);

  Context& context_;
  Address address_;
  uint64_t chunk_size_;
  uint64_t window_;
  uint32_t store_payload_;
  std::optional<Port> pcie_;
  std::optional<Port> nvswitch_;
  /// It has the port to each GPU by its address. Higher addresses are reached through the NVSwitch,
  /// or else over PCIe.
  std::vector<std::optional<Port>> direct_;
  Pool<Transfer> transfers_;
  uint32_t generation_ = 0;
};

}  // namespace orrery::gpu_node
