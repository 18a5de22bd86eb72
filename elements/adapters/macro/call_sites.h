// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "genz_monitor/messages.h"
#include "program/source_frames.h"

namespace orrery::macro {

/// Numbers the calling contexts of a skeleton. SST-macro runs each rank as real code on a stack of
/// its own, so that stack can be unwound.
class CallSites {
 public:
  /// Returns the context of the MPI call that is under way on this stack. Each stack is resolved
  /// only once.
  uint32_t current();
  /// Returns a context that is no call.
  uint32_t named(const std::string& name) { return number(kNoParent, {name, "", 0}, name); }
  /// Returns the contexts that were numbered since the last call.
  std::vector<genz_monitor::FoundContext> takeNew() { return std::exchange(new_, {}); }

 private:
  static constexpr int64_t kNoParent = -1;

  uint32_t resolve(const std::vector<void*>& addresses);
  uint32_t number(int64_t parent, const program::Frame& frame, const std::string& site);

  program::SourceFrames source_;
  std::map<void*, std::vector<program::Frame>> frames_;
  std::map<std::vector<void*>, uint32_t> stacks_;
  std::map<std::tuple<int64_t, std::string, std::string, int>, uint32_t> numbers_;
  std::vector<genz_monitor::FoundContext> new_;
};

}  // namespace orrery::macro
