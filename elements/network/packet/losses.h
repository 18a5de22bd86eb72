// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A packet that an outage has lost goes back to its NIC outside the network, and is sent again at
// the time at which a real NIC would miss its acknowledgement. So the network needs no
// acknowledgements, and an outage that cuts nothing changes nothing.

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/model.h"
#include "network/packet/batch.h"
#include "network/packet/layout.h"

namespace orrery::network {

struct Loss {
  Packet packet;
  Cycle due = 0;
  uint32_t channel_set = 0;
  Journey journey{};
  std::optional<Envelope> envelope;

  void serialize(Archive& archive) { archive(packet, due, channel_set, journey, envelope); }
};

struct Losses final : MessageOf<Losses> {
  static constexpr std::string_view kName = "network.losses";
  std::vector<Loss> losses;

  void serialize(Archive& archive) override { archive(losses); }
};

/// Carries losses between components, along the tree of their links. That takes at most two
/// crossings of the network, however it is cut into components.
class LossCourier {
 public:
  /// `peer_ports` lead to the layout's peers.
  LossCourier(Context& context, const Layout& layout, const std::vector<Port>& peer_ports,
              const Params& params);

  /// Passes on those of other components' NICs, and returns the others.
  std::vector<Loss> forward(std::vector<Loss> losses);

 private:
  Context& context_;
  const Layout& layout_;
  const std::vector<Port>& peer_ports_;
  std::shared_ptr<const std::vector<uint32_t>> parents_;
};

/// What the NICs of a shard keep in order to send packets again.
class Resends {
 public:
  bool isEmpty() const { return waiting_.empty(); }
  void add(uint32_t nic, Loss loss);
  /// Returns the NIC's next loss if that is due, and else null.
  Loss* due(uint32_t nic, Cycle now);
  void pop(uint32_t nic);

  /// A NIC's commands come in the order of their numbers.
  void noteCommand(uint32_t nic, uint32_t number, uint32_t job);
  uint32_t jobOf(uint32_t nic, const Packet& packet) const;
  /// From that time on, the NIC sends nothing of that job again.
  void cancel(uint32_t nic, uint32_t job, Cycle due) { cancelled_[{nic, job}] = due; }
  bool isCancelled(uint32_t nic, const Packet& packet, Cycle now) const;
  /// Returns whether the packet is the first of its message to be given up.
  bool noteGivenUp(const Packet& packet);

  void serialize(Archive& archive) { archive(waiting_, jobs_, cancelled_, given_up_); }

 private:
  struct Run {
    uint32_t first;  ///< The commands from this number on are of `job`.
    uint32_t job;
  };

  std::map<uint32_t, std::deque<Loss>> waiting_;
  std::map<uint32_t, std::vector<Run>> jobs_;
  std::map<std::pair<uint32_t, uint32_t>, Cycle> cancelled_;
  /// Each message is known by its source, number and time.
  std::set<std::array<uint64_t, 3>> given_up_;
};

}  // namespace orrery::network
