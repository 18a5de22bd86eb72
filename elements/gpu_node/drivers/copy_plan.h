// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "gpu_node/wiring.h"

namespace orrery::gpu_node {

/// The copies that the parameters of `gpu_copy_test` ask for, and the route of each.
class CopyPlan {
 public:
  /// As an end of a copy, this is the memory of the other end's socket.
  static constexpr Address kHost = kNobody;

  struct Route {
    /// The way is NVLink, PCIe, host or memory. A relayed copy goes by NVLink.
    std::string way;
    /// From the source to the destination. It is empty unless the copy joins two GPUs.
    Gpus gpus;
    Address host = kNobody;

    bool isRelayed() const { return gpus.size() > 2; }
    std::string name() const { return isRelayed() ? concat("GPU ", gpus[1]) : way; }
  };

  struct Copy {
    Address from;
    Address to;
    uint64_t bytes;
  };

  explicit CopyPlan(const Params& params);

  /// The rows and columns of the matrix.
  const Gpus& ends() const { return ends_; }
  /// The first `inMatrix()` copies are those of the matrix. One pair at each size follows.
  const std::vector<Copy>& copies() const { return copies_; }
  size_t inMatrix() const { return in_matrix_; }
  Route routeOf(const Copy& copy) const;

 private:
  Address endNamed(const Params& params, const char* name, Address otherwise) const;

  Wiring wiring_;
  std::string wanted_route_;
  Gpus ends_;
  std::vector<Copy> copies_;
  size_t in_matrix_;
};

}  // namespace orrery::gpu_node
