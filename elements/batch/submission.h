// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "contracts/job.h"

namespace orrery::batch {

/// A submission is a job as the parameter `jobs` asks for it.
struct Submission {
  static std::vector<Param> fields();
  /// Throws InputError for a job that could not run on any machine.
  Submission(ParamText given, uint32_t id);

  /// Returns the nodes of the job's ranks, each once and in their order, and then its spares.
  std::vector<uint32_t> heldNodes() const;
  /// Returns a rank's program. The job must have `programs`, and no trace.
  const std::string& programOf(uint32_t rank) const { return programs[program_numbers[rank]]; }

  jobs::Job job;
  std::vector<uint32_t> spares;
  std::string sliding;
  std::vector<std::string> programs;
  std::vector<uint32_t> program_numbers;  ///< Each rank has its place in `programs` here.
  double start_s = 0;
  std::optional<double> time_limit_s;
  std::optional<double> alone_s;
  bool has_findings = true;
  std::vector<std::string> after;
};

/// Returns the jobs in their order, with their ranks and contexts numbered across all of them.
std::vector<Submission> readSubmissions(const Params& params);

}  // namespace orrery::batch
