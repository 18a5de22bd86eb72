// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <set>

#include "batch/submission.h"
#include "core/results.h"

namespace orrery::batch {

/// Makes the run's findings from the profiles of its jobs. docs/findings.md explains them.
class Findings {
 public:
  /// A cure must gain this share of its job's run time to be a finding.
  static constexpr double kLeastGain = 0.01;

  Findings(const std::vector<Submission>& submissions, const TimeBase& time_base);

  /// The job's programs are imbalanced. Otherwise, any imbalance is due to slow nodes or GPUs.
  void noteImbalanced(uint32_t job) { imbalanced_.insert(job); }
  /// Takes what some of a job's ranks have found.
  void add(uint32_t job, critical::Profile profile) { running_[job].add(std::move(profile)); }
  /// All the job's ranks have ended. Returns whether the network matters to it. If it
  /// `has_restarted`, the findings are of its last attempt.
  bool conclude(uint32_t id, bool has_restarted);
  /// The job was killed, so its critical path has no end.
  void drop(uint32_t id) { running_.erase(id); }

  void report(Results& results) const;
  void serialize(Archive& archive) { archive(imbalanced_, running_, concluded_); }

 private:
  /// Each job that delayed this one has its seconds of this one's run time.
  using Blame = std::map<uint32_t, double>;
  /// Each cause has the seconds that its cure would gain.
  using Gains = std::array<double, critical::kCauses>;

  Blame blameOf(uint32_t id, const critical::Profile& profile, double runtime) const;
  void addBlame(Results& results, const jobs::Job& job, const Blame& blame) const;
  void addPath(Results& results, const jobs::Job& job, const critical::History& end,
               const Gains& gains, double runtime) const;
  void addTimeline(Results& results, const jobs::Job& job, const critical::Profile& profile) const;
  std::string nameOf(uint32_t job) const;
  /// Returns the name of the job that is most to blame, or nothing.
  std::string aggressorIn(const Blame& blame) const;
  double seconds(int64_t ticks) const;

  const std::vector<Submission>& submissions_;
  TimeBase time_base_;
  size_t analysed_;  ///< This many jobs are to have findings.
  std::set<uint32_t> imbalanced_;
  std::map<uint32_t, critical::Profile> running_;
  /// Each job that has ended by itself has its own results here, since jobs that end at one time do
  /// so in no fixed order.
  std::map<uint32_t, Results> concluded_;
};

}  // namespace orrery::batch
