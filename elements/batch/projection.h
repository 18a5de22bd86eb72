// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "batch/cluster.h"

namespace orrery::batch {

/// A projection tells what some nodes would offer one request in the future, as running jobs end
/// and others start.
class Projection {
 public:
  Projection(const Cluster& cluster, const Request& request, const NodeSet& allowed)
      : cluster_(cluster),
        request_(request),
        allowed_(allowed),
        free_(cluster.free()),
        missing_(request.needed()) {
    for (const Offer& offer : cluster.offers(request, allowed)) missing_ -= offer.cores;
  }

  bool fits() const { return missing_ <= 0; }
  void giveBack(const Allocation& allocation) { change(allocation, 1); }
  void take(const Allocation& allocation) { change(allocation, -1); }

  /// The request would lose this many cores if another job held the share.
  int64_t lossTo(const Share& share) const {
    Resources left = free_[share.node];
    left.add(share.held, -1);
    return offerOf(share.node, free_[share.node]) - offerOf(share.node, left);
  }

  Offers offers() const {
    Offers found;
    allowed_.visitCommon(allowed_, [&](uint32_t node) {
      if (const int64_t cores = offerOf(node, free_[node]); cores > 0)
        found.push_back({node, static_cast<uint32_t>(cores)});
      return true;
    });
    return found;
  }

 private:
  int64_t offerOf(uint32_t node, const Resources& free) const {
    return allowed_.contains(node) ? cluster_.offer(request_, cluster_.typeOf(node), free) : 0;
  }

  void change(const Allocation& allocation, int64_t sign) {
    for (const auto& [node, held] : allocation) {
      missing_ += offerOf(node, free_[node]);
      free_[node].add(held, sign);
      missing_ -= offerOf(node, free_[node]);
    }
  }

  const Cluster& cluster_;
  const Request& request_;
  const NodeSet& allowed_;
  std::vector<Resources> free_;
  int64_t missing_;
};

}  // namespace orrery::batch
