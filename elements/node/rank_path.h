// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "contracts/job.h"
#include "node/rank_timeline.h"

namespace orrery::node {

using critical::History;

/// Follows the critical path through one rank: its thread, its compute, and the queues of its
/// library and its NIC. It also keeps the rank's timeline.
class RankPath {
 public:
  RankPath(const jobs::Job& job, uint32_t rank, Time start, critical::Balances balances);

  /// This is the history of the rank's thread.
  History thread;
  std::unique_ptr<RankTimeline> timeline;  ///< Only the ranks that a picture shows have one.

  /// Notes that the path is now at this rank, to which a message may have brought it.
  void reach(History& history) const {
    if (history.stay.rank != rank_) {
      history.earlier.add(history.stay);
      history.stay = {rank_, history.time};
    }
    history.earlier.fit(history.time - start_, resolution_);
  }

  /// Returns how many nanoseconds that compute would take if the job were balanced.
  int64_t balanced(uint32_t context, int64_t nanoseconds) const;
  /// Moves the history on by `duration`. What that exceeds `if_balanced` by is imbalance.
  void compute(History& history, uint32_t context, Time duration, Time if_balanced);

  /// The library was idle until now, and begins a new stretch of work.
  void startWork(Time now) { library_ = {now}; }
  /// The cure, which is `Memory` or `Latency`, would save this much of the library's latest work.
  void noteCurable(critical::Cause cure, Time ticks) {
    (cure == critical::Memory ? library_.in_memory : library_.in_latency) += ticks;
  }
  /// A message that has come waits for the library's earlier work, which ends at `free`.
  void queueForLibrary(History& history, Time free) const;
  /// The history waits until `end` for the library, which is busy until `free`.
  void awaitLibrary(History& history, Time end, Time free) const;
  /// Moves the history on to `free`, where the library ends its work. Later work queues behind it.
  void leaveLibrary(History& history, Time free) {
    awaitLibrary(history, free, free);
    library_.gain = history.gain;
    library_.gain_time = free;
  }

  /// A message takes its turn after the rank's earlier ones, under each cure as it does now. It
  /// takes at least `service` of the NIC. Returns how long it waits for its turn.
  Time queueForNic(History& history, Time service);
  /// Limits the gains of data that follows other data from its source, since under each cure the
  /// two would still cross their bottleneck one after the other.
  void receiveInTurn(History& data, uint32_t source, const endpoint::Transit& transit,
                     bool could_be_eager);

  // Sent eagerly, the data of a rendezvous would start with its request, but would still take its
  // turn in the NIC.
  void startAsEager(History& data, int64_t requested) const {
    data.setCuredTime(critical::Rendezvous, std::max(requested, eager_sent_));
  }
  void sentAsEager(const History& sent) {
    eager_sent_ = std::max(eager_sent_, sent.curedTime(critical::Rendezvous));
  }

  /// Adds what the rank has found, once it has ended.
  void report(critical::Profile& profile) const;
  void serialize(Archive& archive);

 private:
  struct Excess {
    int64_t net = 0;
    Time gross = 0;
  };

  /// Returns the place in `balances_` at which the context stands, or would stand.
  size_t placeOf(uint32_t context) const;
  bool isAt(size_t place, uint32_t context) const {
    return place < balances_.size() && balances_[place].context == context;
  }
  Excess& excessOf(uint32_t context);

  uint32_t rank_;
  uint32_t resolution_;
  bool may_be_imbalanced_;
  Time start_;
  critical::Balances balances_;
  std::vector<Excess> excesses_;  ///< Each of `balances_` has its own.
  /// This is what the library has done since it was last idle.
  struct Library {
    Time since = 0;
    Time in_memory = 0;
    Time in_latency = 0;
    /// Under each cure, the work that ends at `gain_time` would end this much sooner.
    Time gain_time = 0;
    std::array<int64_t, critical::kCures> gain{};
  } library_;
  /// The rank's latest message leaves or arrives at `time`, and under each cure at `cured`.
  struct End {
    Time time = 0;
    std::array<int64_t, critical::kCures> cured{};
  };
  End sent_;
  End received_;
  uint32_t last_source_ = UINT32_MAX;
  int64_t eager_sent_ = 0;
  int64_t eager_received_ = 0;
};

}  // namespace orrery::node
