// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/params.h"
#include "core/results.h"
#include "gpu_node/collective.h"

namespace orrery::gpu_node {

/// A library of collectives on one set of GPUs, like a communicator of NCCL. It turns a collective
/// into a command for each GPU.
class Library {
 public:
  /// What a driver will ask of the library, which decides the parameters that have an effect.
  struct Use {
    /// The smallest and the largest of each operation that joins two or more GPUs.
    std::vector<Collective> collectives;
    /// Whether a ring across nodes runs too. It takes the library's slots and latencies.
    bool crosses_nodes = false;
  };

  static std::vector<Param> params(Use (*use_of)(const Params&));
  Library(const Params& params, const Wiring& wiring, const Gpus& gpus);

  /// Throws InputError if the chosen algorithm cannot do that operation.
  static const std::string& algorithmFor(const Params& params, const Collective& collective);
  Command commandFor(const Collective& collective, Address gpu) const;
  /// The ways that the collective's data takes, as `Wiring::wayBetween` names them.
  std::set<std::string> waysOf(const Collective& collective) const;
  /// Lists the rings in a table and in notes.
  void report(Results& results, const std::string& driver) const;
  /// Only the doubts of `report`.
  void warn(Results& results) const;

 private:
  const Params& params_;
  const Wiring& wiring_;
  Rings rings_;
};

}  // namespace orrery::gpu_node
