// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <sst/core/link.h>

#include <optional>
#include <vector>

#include "engines/sst/event.h"

namespace orrery::sst {

/// From a host to its neighbours, in a run that has no recorder.
struct Share final : MessageOf<Share> {
  static constexpr std::string_view kName = "orrery.share";
  /// The lowest component id that the sender has heard of.
  uint64_t root = 0;
  bool has_outcome = false;
  Outcome outcome;
  void serialize(Archive& archive) override { archive(root, has_outcome, outcome); }
};

/// Gathers the outcomes of linked hosts at one of them, across threads and ranks, where no recorder
/// does. A deadlock or a broken invariant shows only in their sum.
///
/// In each phase of SST's `complete`, a host tells its neighbours of any lower id that it has heard
/// of, and passes all that it holds toward that id. When the phases end, all is at the lowest.
class Convergecast {
 public:
  explicit Convergecast(uint64_t id) : root_(id) {}

  void add(const Outcome& outcome);
  void hear(SST::Link* link, const Share& share);
  /// After the first phase, in which every host speaks: a silent link leads to another library.
  void noteOutsiders(size_t links);
  void speak(const std::vector<SST::Link*>& links);
  /// Once the phases have ended: the whole outcome at the root, and nothing at the other hosts.
  const std::optional<Outcome>& gathered() const { return held_; }

 private:
  uint64_t root_;
  bool has_news_ = true;
  size_t shares_heard_ = 0;
  SST::Link* toward_root_ = nullptr;
  std::optional<Outcome> held_;
};

}  // namespace orrery::sst
