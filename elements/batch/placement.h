// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <memory>
#include <string>

#include "batch/cluster.h"
#include "core/random.h"
#include "core/registry.h"

namespace orrery::batch {

/// Chooses a job's nodes among those that could take it. It never makes a job wait.
class Placement {
 public:
  virtual ~Placement() = default;

  /// `offers` are in the nodes' order, and add up to `cores` or more. The answer has them in the
  /// order in which the job is to take them, and may stop once it has that many.
  virtual Offers choose(Offers offers, int64_t cores, Random& random) const = 0;
  /// Returns whether `choose` always takes the first offers, so that the others need not be sought.
  virtual bool takesFirst() const { return false; }
};

/// One value of the parameter `placement`.
struct PlacementChoice {
  std::unique_ptr<Placement> (*make)(const Cluster&, const Params&);
};

std::vector<Param> placementParams();

int64_t coresOf(const Offers& offers);

/// Takes from `groups` until it has `cores`: the smallest group that has all that is missing, or
/// else the largest one. `take` adds a group's offers for the cores that are missing.
template <class Take>
void takeBestFit(std::vector<Offers> groups, int64_t cores, const Take& take) {
  std::vector<std::pair<int64_t, size_t>> sizes;
  sizes.reserve(groups.size());
  for (const Offers& group : groups) sizes.emplace_back(-coresOf(group), sizes.size());
  std::sort(sizes.begin(), sizes.end());
  auto next = sizes.begin();
  for (; -next->first < cores; ++next) {
    take(std::move(groups[next->second]), -next->first);
    cores += next->first;
  }
  for (auto other = next; other != sizes.end() && -other->first >= cores; ++other) {
    if (other->first > next->first) next = other;
  }
  take(std::move(groups[next->second]), cores);
}

/// Turns offers into an allocation, by the nodes' weights and then by the chosen `Placement`.
class Allocator {
 public:
  Allocator(const Cluster& cluster, const Params& params);

  /// Returns nothing if the offers are too few.
  std::optional<Allocation> allocate(const Request& request, Offers offers);
  /// Allocates from what is free now on the `allowed` nodes, or returns nothing if that is too
  /// little.
  std::optional<Allocation> allocateNow(const Request& request, const NodeSet& allowed);

  void serialize(Archive& archive) { archive(random_); }

 private:
  Offers chooseByWeight(const Offers& offers, int64_t cores);

  const Cluster& cluster_;
  const std::unique_ptr<Placement> placement_;
  bool has_weights_ = false;
  Random random_;
};

}  // namespace orrery::batch
