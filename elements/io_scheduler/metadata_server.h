// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <map>
#include <vector>

#include "io_scheduler/server.h"

namespace orrery::io {

/// It serves requests in order of arrival on its threads, and gives each new file its targets in
/// turn. A file that a job opens without creating it is taken to be there already.
class MetadataServer {
 public:
  static std::vector<Param> params();
  MetadataServer(const Params& params, const TimeBase& clock);

  /// Fills in the answer, and returns when that is ready.
  Time serve(Visit& visit, Time now);
  void report(Results& results) const;
  void serialize(Archive& archive) {
    archive(threads_, work_, rivals_, files_, next_target_, requests_, has_cut_a_count_);
  }

 private:
  struct Work {
    uint32_t job = 0;
    Time duration = 0;
  };

  files::Striping stripingOf(const Visit& visit);

  const TimeBase clock_;
  const std::array<Time, 3> durations_;  ///< They are in the order of `files::Action`.
  const files::Striping usual_;
  const bool follows_hints_;
  std::vector<Time> threads_;  ///< Each is free from this time on.
  /// The unfinished requests are here by their ends, and their numbers.
  std::map<std::pair<Time, uint64_t>, Work> work_;
  Rivals rivals_;
  /// The key is the job and the file.
  std::map<std::pair<uint32_t, uint64_t>, files::Striping> files_;
  uint32_t next_target_ = 0;
  uint64_t requests_ = 0;
  bool has_cut_a_count_ = false;
};

}  // namespace orrery::io
