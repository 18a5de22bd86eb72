// SPDX-License-Identifier: BSD-3-Clause
#include <cmath>

#include "core/random.h"
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// An effort of 1 allows this many steps of the timeline, which take one or two tenths of a second.
/// A large problem gets four times what PerSched took.
constexpr double kSteps = 6e6;
/// No period is stretched beyond this many instances, to keep the tables small.
constexpr double kMostStretchedInstances = 2e4;
constexpr size_t kClimbers = 8;

/// Hill climbing over the period and the jobs' biases, from several starts, of which the worse half
/// is dropped after each round.
class Climb {
 public:
  Climb(Packer& packer, const Search& search)
      : packer_(packer),
        search_(search),
        best_(perSched(packer, search)),
        dilation_limit_(best_.score.dilation),
        cycle_(packer.longestCycle()) {
    const double usual = search.longestPeriod(packer);
    longest_ =
        std::clamp(kMostStretchedInstances / packer.instanceRate(), usual, usual * search.stretch);
  }

  Packing run() {
    // Five equal rounds: one to find the starts, and one for each of 8, 4, 2 and 1 climbers.
    const double steps = std::max(kSteps, 4 * static_cast<double>(packer_.effort()));
    const double round = steps * search_.effort / 5;
    std::vector<Packing> climbers = starts(round);
    while (!climbers.empty()) {
      for (Packing& climber : climbers) {
        climb(climber, round / static_cast<double>(climbers.size()));
      }
      keepBest(climbers, climbers.size() / 2);
    }
    return best_;
  }

 private:
  /// Efficiency may not be bought with a worse Dilation than PerSched's. A climber may cross that
  /// line at a price.
  double excess(const Score& score) const {
    const bool limited = search_.objective == Search::Objective::Efficiency;
    return limited ? std::max(0.0, 1 - dilation_limit_ / score.dilation) : 0;
  }
  double merit(const Score& score) const { return search_.value(score) * (1 - excess(score)); }

  Packing tryOut(double period, std::vector<Bias> biases) {
    Packing packing = packer_.pack(period, std::move(biases));
    if (excess(packing.score) == 0 && packing.complete() &&
        search_.value(packing.score) > search_.value(best_.score) * (1 + 1e-6)) {
      best_ = packing;
    }
    return packing;
  }

  void keepBest(std::vector<Packing>& packings, size_t count) const {
    std::stable_sort(packings.begin(), packings.end(), [&](const Packing& a, const Packing& b) {
      return merit(a.score) > merit(b.score);
    });
    packings.resize(std::min(count, packings.size()));
  }

  /// Returns the count of steps at which `budget` more will have been spent.
  uint64_t allow(double budget) const { return packer_.effort() + static_cast<uint64_t>(budget); }

  /// PerSched's order lets a delayed job run ahead of the others in time, and take their slots.
  /// Weighting each job by the dilation that it had keeps them all in step.
  std::vector<Bias> inStep(const Packing& packing) const {
    std::vector<Bias> biases(packing.counts.size());
    for (size_t k = 0; k < biases.size(); ++k) {
      biases[k].weight =
          packing.period / (static_cast<double>(packing.counts[k]) * packer_.cycles()[k]);
    }
    return biases;
  }

  /// A delay costs the most where a byte buys the most work, so those jobs book their slots first.
  std::vector<Bias> bookingAhead(std::vector<Bias> biases) const {
    const std::vector<Job>& jobs = packer_.jobs();
    for (size_t k = 0; k < jobs.size(); ++k) {
      for (const Job& other : jobs) {
        if (other.workPerByte() < jobs[k].workPerByte()) biases[k].lead += cycle_;
      }
    }
    return biases;
  }

  /// The climbers start from PerSched's result, and from the periods that whole instances fill
  /// best.
  std::vector<Packing> starts(double budget) {
    std::vector<std::pair<double, double>> periods;
    double period = longest_;
    while (period >= cycle_) {
      periods.emplace_back(merit(packer_.bound(period)), period);
      period *= 1 - 5e-4;
    }
    std::sort(periods.rbegin(), periods.rend());
    std::vector<Packing> packings{best_};
    const uint64_t end = allow(budget);
    for (const auto& [bound, candidate] : periods) {
      if (packer_.effort() >= end || bound < merit(best_.score)) break;
      packings.push_back(tryOut(candidate, {}));
      if (!packings.back().complete()) continue;
      packings.push_back(tryOut(candidate, inStep(packings.back())));
      if (!packings.back().complete()) continue;
      packings.push_back(tryOut(candidate, bookingAhead(inStep(packings.back()))));
    }
    keepBest(packings, kClimbers);
    return packings;
  }

  /// Returns a random number of either sign, and of any size from a thousandth to 1.
  double nudge() { return (2 * random_.uniform() - 1) / (1U << random_.below(10)); }

  void climb(Packing& climber, double budget) {
    const auto jobs = static_cast<uint32_t>(packer_.jobs().size());
    climber.biases.resize(jobs);
    for (const uint64_t end = allow(budget); packer_.effort() < end;) {
      double period = climber.period;
      std::vector<Bias> biases = climber.biases;
      do {
        const uint32_t k = random_.below(jobs);
        Bias& bias = biases[k];
        switch (random_.below(4)) {
          case 0:
            period = std::clamp(period + cycle_ * nudge(), cycle_, longest_);
            break;
          case 1:
            bias.lead += 4 * cycle_ * nudge();
            break;
          case 2:
            bias.weight *= 1 + nudge() / 2;
            break;
          default:
            bias.shift =
                std::fmod(bias.shift + packer_.cycles()[k] * (1 + nudge()), packer_.cycles()[k]);
        }
      } while (random_.below(2) == 0);
      Packing moved = tryOut(period, std::move(biases));
      if (moved.complete() && merit(moved.score) >= merit(climber.score))
        climber = std::move(moved);
    }
  }

  Packer& packer_;
  const Search& search_;
  Packing best_;
  double dilation_limit_;
  double cycle_;  ///< The longest solo cycle.
  double longest_ = 0;
  /// It ignores the run's seed, so that the same jobs always get the same pattern.
  Random random_{1, "io.best"};
};

const bool kRegistered = PolicyChoice::addPeriodic("best", improveOnPerSched);

}  // namespace

Packing improveOnPerSched(Packer& packer, const Search& search) {
  return Climb(packer, search).run();
}

}  // namespace orrery::io
