// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <string>

#include "node/nccl_tuning.h"

namespace orrery::node {

/// Writes one GPU's part of a call of NCCL 2.27 as primitives. The `gpu` of each of their peers is
/// a member of the group.
class NcclSchedule {
 public:
  /// These are the costs of one protocol: for a kernel, for a hop, and the rate of one channel.
  struct Costs {
    double kernel_s = 0;
    double hop_s = 0;
    double bandwidth = 0;
  };

  static std::vector<Param> params();
  NcclSchedule(const Params& params, double nic_bandwidth);

  /// `bytes` is the whole buffer.
  gpu::Command collective(const NcclGroup& group, uint32_t member, const std::string& name,
                          uint64_t bytes, uint32_t root, const NcclChoice& choice) const;
  /// Returns the command for one end of a message between two GPUs.
  gpu::Command message(uint32_t peer, bool sends, uint64_t bytes, const NcclChoice& choice) const;

 private:
  class Writer;

  Costs costsOf(const NcclChoice& choice) const;

  std::array<Costs, 3> protocols_;
  double nvls_s_;
  double nvls_bandwidth_;
  double send_s_;
  double flush_s_;
  double post_s_;
  double ll_network_bandwidth_;
  double nic_bandwidth_;
};

}  // namespace orrery::node
