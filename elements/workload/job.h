// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/params.h"
#include "core/time.h"
#include "workload/collectives/algorithm.h"

namespace orrery::workload {

/// As a communicator, the calling rank alone. Communicator 0 is the whole job.
constexpr int64_t kSelf = -1;

/// All that the ranks of a job have in common, and that never changes.
struct Job {
  static std::vector<Param> params();
  Job(const Params& params, const TimeBase& time_base);

  uint32_t size() const { return static_cast<uint32_t>(nodes.size()); }
  /// Such as "rank 3" or "rank 3 of halo".
  std::string nameOf(uint32_t rank) const;
  std::string siteOf(uint32_t context) const;

  std::string name;
  std::vector<uint32_t> nodes;  ///< Of each rank.
  std::vector<std::vector<uint32_t>> communicators;
  std::vector<std::string> sites;
  AlgorithmChoice algorithms;

  TimeBase time_base;
  uint64_t eager_limit;
  uint64_t header_bytes;
  uint32_t send_queue;
  Time send_overhead;
  Time receive_overhead;
  Time copy_latency;
  double copy_bandwidth;
  double reduce_bandwidth;
  double compute_scale;
};

/// The whole numbers below `bound` that a parameter lists in `text`.
std::vector<uint32_t> readList(const std::string& parameter, std::string_view text, uint64_t bound);
/// The members of communicator 0, which is all `ranks`, and of those that `text` lists.
std::vector<std::vector<uint32_t>> readCommunicators(std::string_view text, uint32_t ranks);
/// The file with a rank's program, in the folder of a trace.
std::string rankFile(const std::string& trace, uint32_t rank);

}  // namespace orrery::workload
