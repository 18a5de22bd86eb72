// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "batch/node_set.h"
#include "batch/request.h"
#include "core/params.h"

namespace orrery::batch {

/// The cluster has the nodes that the scheduler hands out, and knows what is free on them. A node
/// is known by its place in the order of the nodes' numbers.
class Cluster {
 public:
  struct NodeType {
    Resources capacity;
    int64_t unit = 1;  ///< A job holds a multiple of this many cores.
    int64_t weight = 1;
  };
  /// The nodes of a pool are of one type and in the same sets, so no job can tell them apart.
  struct Pool {
    NodeType type;
    int64_t nodes = 0;
  };
  /// This many nodes of a pool are expected to become idle at a time.
  using Releases = std::map<std::pair<Time, uint32_t>, int64_t>;

  static std::vector<Param> params();
  /// Without the parameter `node_types`, it has the `linked` nodes, with a core each. `node_sets`
  /// has the numbers of the nodes of each set.
  Cluster(const Params& params, const std::vector<uint32_t>& linked,
          const std::vector<std::vector<uint32_t>>& node_sets);

  uint32_t size() const { return static_cast<uint32_t>(numbers_.size()); }
  int64_t cores() const { return cores_; }
  uint32_t numberOf(uint32_t node) const { return numbers_[node]; }
  /// Throws InputError if no node has the number.
  uint32_t nodeNumbered(uint32_t number) const;
  const NodeSet& nodeSet(uint32_t number) const { return sets_[number]; }
  const std::vector<Pool>& pools() const { return pools_; }
  uint32_t poolOf(uint32_t node) const { return pool_of_[node]; }
  const std::vector<uint32_t>& poolsOf(const Request& request) const {
    return pools_of_set_[request.node_set];
  }
  const NodeType& typeOf(uint32_t node) const { return pools_[pool_of_[node]].type; }

  const std::vector<Resources>& free() const { return free_; }
  int64_t freeCores() const { return free_cores_; }
  int64_t idleNodes(uint32_t pool) const { return idle_[pool]; }
  /// Returns whether the job might fit beside others on a node that they hold now.
  bool canShare(const Request& request) const;
  /// Returns the latest expected end of a node's jobs, or 0 for an idle node.
  Time busyUntil(uint32_t node) const;
  const Releases& releases() const { return releases_; }

  /// Returns how many cores a job could use on a node of which `free` is left.
  int64_t offer(const Request& request, const NodeType& type, const Resources& free) const;
  /// Returns what the job holds of such a node if it uses `cores` there.
  Resources heldFor(const Request& request, const NodeType& type, int64_t cores) const;
  /// Returns the offers of the `allowed` nodes now, in the nodes' order, until they add up to
  /// `enough`.
  Offers offers(const Request& request, const NodeSet& allowed, int64_t enough = INT64_MAX) const;
  bool fitsNow(const Request& request) const;
  /// Returns whether the job would fit with no other job running. Retired nodes do not count.
  bool fitsWhenIdle(const Request& request) const;
  /// The node has failed for good.
  void retire(uint32_t node) { ++retired_[pool_of_[node]]; }
  bool hasRetired() const { return !retired_.empty(); }

  void take(const Allocation& allocation, Time expected_end) {
    change(allocation, expected_end, -1);
  }
  void giveBack(const Allocation& allocation, Time expected_end) {
    change(allocation, expected_end, 1);
  }

  void serialize(Archive& archive) {
    archive(free_, free_cores_, idle_, open_, shared_, shared_count_, ends_, releases_, retired_);
  }

 private:
  void formPools(const std::vector<NodeType>& types);
  void change(const Allocation& allocation, Time expected_end, int64_t sign);

  const bool counts_memory_;
  std::vector<uint32_t> numbers_;
  std::vector<NodeSet> sets_;
  std::vector<Pool> pools_;
  std::vector<uint32_t> pool_of_;
  std::vector<std::vector<uint32_t>> pools_of_set_;
  int64_t cores_ = 0;

  std::vector<Resources> free_;
  int64_t free_cores_ = 0;
  std::vector<int64_t> idle_;
  NodeSet open_;    ///< These nodes have a free core.
  NodeSet shared_;  ///< These nodes have both a free core and a job.
  int64_t shared_count_ = 0;
  std::vector<std::vector<Time>> ends_;  ///< Each node has the expected ends of its jobs here.
  Releases releases_;
  std::map<uint32_t, int64_t> retired_;  ///< A pool has lost this many nodes.
};

inline int64_t Cluster::offer(const Request& request, const NodeType& type,
                              const Resources& free) const {
  const int64_t memory = counts_memory_ ? free.memory : type.capacity.memory;
  if (free.gpus < request.gpus_per_node || memory < request.memory_per_node) return 0;
  if (request.is_exclusive && free.cores < type.capacity.cores) return 0;
  int64_t cores = free.cores;
  if (request.memory_per_core > 0) cores = std::min(cores, memory / request.memory_per_core);
  if (request.nodes == 0) return cores;
  return cores * request.nodes >= request.cores ? request.coresPerNode() : 0;
}

}  // namespace orrery::batch
