// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "knl_memory/memory_map.h"

namespace orrery::knl_memory {

/// A policy of numactl or memkind: which NUMA nodes may hold an array's pages, and in what order.
class Placement {
 public:
  static std::vector<Param> params();
  /// Throws InputError unless `place_arrays` names only arrays among these.
  static void checkNames(const Params& params, const std::vector<std::string>& arrays);
  Placement(const Params& params, const MemoryMap& map, const std::string& array);

  /// The nodes to try in turn for an array's `page`, which a thread of `cluster` touches first.
  const std::vector<uint32_t>& nodesFor(uint64_t page, uint32_t cluster) const {
    return orders_[interleaves_ ? page % orders_.size() : cluster];
  }
  bool interleaves() const { return interleaves_ && orders_.size() > 1; }
  /// Returns the policy as the user asked for it, for messages.
  const std::string& description() const { return description_; }

 private:
  void bind(const Params& params, const MemoryMap& map, const std::string& policy);

  bool interleaves_ = false;
  std::vector<std::vector<uint32_t>> orders_;
  std::string description_;
};

}  // namespace orrery::knl_memory
