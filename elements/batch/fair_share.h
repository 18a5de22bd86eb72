// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "batch/log.h"
#include "core/archive.h"

namespace orrery::batch {

/// This tracks the decaying use of each account and user, and derives Slurm's fair-share factors.
/// The factors change only at the end of each period.
class FairShare {
 public:
  struct Settings {
    double period_s = 0;
    double half_life_s = 0;  ///< With 0, nothing decays.
    bool is_fair_tree = true;
    double dampening = 1;  ///< Only the classic formula has it.
  };

  FairShare(const std::vector<Association>& associations, const Settings& settings);

  /// A user's jobs now cost `rate` more each second, and the period has `seconds_left`.
  void changeRate(uint32_t association, double rate, double seconds_left);
  /// This many periods have ended, with no change of a rate after the first.
  void endPeriods(uint64_t periods);
  /// Returns the fair-share factor, from 0 to 1.
  double factor(uint32_t association) const { return entries_[association].factor; }

  void serialize(Archive& archive) { archive(entries_); }

 private:
  struct Entry {
    double rate = 0;
    double charge = 0;  ///< The period costs this much, unless the rate changes.
    double own_use = 0;
    double use = 0;  ///< This includes the use of all below it.
    double level = 0;
    double factor = 0;
  };

  /// Ranks the users below some accounts whose levels tie. `rank` is that of the last user.
  void rankBelow(const std::vector<uint32_t>& accounts, bool follows_tie, size_t& rank,
                 size_t& ranks_left);
  void applyClassic();

  const std::vector<Association>& associations_;
  const Settings settings_;
  std::vector<std::vector<uint32_t>> children_;
  std::vector<double> shares_;  ///< Each association has this part of all its siblings' shares.
  size_t users_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace orrery::batch
