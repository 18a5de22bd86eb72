// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/pool.h"
#include "network/packet/batch.h"

namespace orrery::network {

/// Decides which traffic class gets a link next: the lowest, or by start-time fair queueing (Goyal,
/// Vin and Cheng, SIGCOMM 1996), under which a class earns nothing while it is idle.
class ClassArbiter {
 public:
  ClassArbiter(const Hardware& hardware, size_t links);

  /// `ready` has a bit for each class that could send now, and is not 0.
  uint32_t choose(uint32_t link, uint32_t ready) const;
  void charge(uint32_t link, uint32_t traffic_class, uint32_t flits);
  void serialize(Archive& archive) { archive(starts_); }

 private:
  uint32_t classes_;
  std::vector<uint64_t> flit_costs_;  ///< It is empty under strict priority.
  /// Each class of each link starts its next packet at this virtual time.
  std::vector<uint64_t> starts_;
};

/// The queues before the links of routers, one for each class. With a single class there is nothing
/// to decide, and the fabric books a link without them.
class OutputQueues {
 public:
  struct Item {
    Cycle earliest = 0;
    uint32_t packet = 0;
    uint32_t flits = 0;
    uint32_t channel = 0;
    uint32_t next = kNone;
  };

  OutputQueues(const Hardware& hardware, size_t ports);

  /// For one port, `earliest` never falls.
  void push(uint32_t port, const Item& item);
  /// When a packet can first leave, or `kNever` if none waits.
  Cycle earliest(uint32_t port) const;
  /// Takes the winner among the packets that can leave now, of which there is at least one.
  Item pop(uint32_t port, Cycle now);

  template <class Visit>
  void visitAll(const Visit& visit) const {
    for (const Queue& queue : queues_) {
      for (uint32_t item = queue.first; item != kNone; item = items_[item].next)
        visit(items_[item]);
    }
  }
  void serialize(Archive& archive) { archive(arbiter_, queues_, items_); }

 private:
  struct Queue {
    uint32_t first = kNone;
    uint32_t last = kNone;
  };

  uint32_t classes_;
  uint32_t channels_per_class_;
  ClassArbiter arbiter_;
  std::vector<Queue> queues_;
  Pool<Item> items_;
};

}  // namespace orrery::network
