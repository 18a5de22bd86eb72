// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a job asks of the nodes, and what it gets.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/time.h"

namespace orrery::batch {

constexpr Time kNever = TimeBase::kLatest;

/// Returns `time + delay`, or `kNever` if that is sooner.
constexpr Time after(Time time, Time delay) { return std::min(time + delay, kNever); }

/// A core is what Slurm counts as a CPU, so it may be a hardware thread. Memory is in bytes.
struct Resources {
  int64_t cores = 0;
  int64_t memory = 0;
  int64_t gpus = 0;

  void add(const Resources& other, int64_t sign) {
    cores += sign * other.cores;
    memory += sign * other.memory;
    gpus += sign * other.gpus;
  }
};

struct Request {
  uint32_t node_set = 0;  ///< The job can run on the nodes of the cluster's set with this number.
  /// The cores are spread evenly over this many nodes. With 0, any cores will do.
  int64_t nodes = 0;
  int64_t cores = 1;
  int64_t memory_per_node = 0;
  int64_t memory_per_core = 0;
  int64_t gpus_per_node = 0;
  bool is_exclusive = false;
  /// The job's priority counts this many nodes, since it may have asked for fewer than it needs.
  int64_t least_nodes = 1;
  bool names_nodes = false;  ///< While the job waits, it holds up only the nodes of its set.

  /// Returns the cores on each node, or 0 if any cores will do.
  int64_t coresPerNode() const { return nodes == 0 ? 0 : (cores + nodes - 1) / nodes; }
  /// The job fits on nodes whose offers add up to this.
  int64_t needed() const { return nodes == 0 ? cores : nodes * coresPerNode(); }
};

/// A job could use this many cores of a node.
struct Offer {
  uint32_t node = 0;
  uint32_t cores = 0;
};
using Offers = std::vector<Offer>;

/// A share is what a job holds of one node.
struct Share {
  uint32_t node = 0;
  Resources held;
};
using Allocation = std::vector<Share>;

}  // namespace orrery::batch
