// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "batch/plan.h"

namespace orrery::batch {

/// This plan counts the idle nodes of each pool over time, and leaves open which ones a
/// reservation gets. Its cost does not grow with the nodes. A node that jobs share becomes idle
/// when the last of them ends. A job that needs only a part of such nodes could wait for ever
/// behind smaller ones, so the first few such jobs reserve particular nodes, as in Slurm.
class PoolPlan final : public Plan {
 public:
  struct Reservation {
    Time start = 0;
    Time end = 0;
    /// The reservation has this many nodes of each of these pools.
    std::vector<std::pair<uint32_t, int64_t>> nodes;
    std::vector<uint32_t> particular{};  ///< If `nodes` is empty, it has these very nodes.

    void serialize(Archive& archive) { archive(start, end, nodes, particular); }
  };

  /// Expected ends are rounded down to multiples of `resolution`.
  PoolPlan(Scheduler& scheduler, Time resolution);

  bool hasRoomNow(uint32_t id) override;
  bool tryStart(uint32_t id) override;
  bool reserve(uint32_t id, Time latest) override;

  /// Returns the earliest room after now, unless that comes after `latest`.
  std::optional<Reservation> findRoom(uint32_t id, Time latest);
  /// Starts a job on the nodes of its reservation, which has been removed from the plan.
  bool tryStartOn(uint32_t id, const Reservation& reservation);
  void add(const Reservation& reservation) { change(reservation, -1); }
  void remove(const Reservation& reservation) { change(reservation, 1); }

 private:
  /// An idle node of this pool offers the job this many cores.
  struct Source {
    uint32_t pool;
    int64_t cores;
    int64_t nodes;  ///< The pool has this many to spare, in the span that was last looked at.
  };

  Time rounded(Time end) const;
  int32_t& idle(size_t slot, uint32_t pool) { return idle_[(slot * pools_) + pool]; }
  /// Returns the slot that holds a time. Times before now are in the first.
  size_t slotAt(Time time) const;
  size_t splitAt(Time time);
  void change(uint32_t pool, Time start, Time end, int64_t nodes);
  void change(const Reservation& reservation, int64_t sign);
  std::optional<Reservation> findIdleRoom(uint32_t id, Time latest);
  /// Returns the earliest room on nodes that other jobs still share then, if it comes before
  /// `before`.
  std::optional<Reservation> findSharedRoom(uint32_t id, Time before);
  /// Returns the time from which the node is expected to be idle.
  Time idleFrom(uint32_t node) const;
  bool tryStartWithin(uint32_t id, const NodeSet& usable);
  void findSources(const Request& request);
  /// Returns the first slot from which the sources no longer cover `needed` up to `end`.
  std::optional<size_t> firstShortage(size_t first, Time end, int64_t needed);
  /// Keeps as many offers as the job could take together, beside the reservations.
  Offers withoutReserved(const Offers& offers, Time end, bool takes_one);

  Scheduler& scheduler_;
  const Cluster& cluster_;
  const Time resolution_;
  const size_t pools_;
  std::vector<Time> starts_;  ///< Each slot starts at its time here, and the last never ends.
  std::vector<int32_t> idle_;
  std::vector<Source> sources_;
  struct Closure {
    Time start;
    Time counted_from;  ///< Once the node is idle it is no longer like the others of its pool.
  };
  std::map<uint32_t, Closure> closed_;  ///< These are the particular nodes of all reservations.
  int shared_searches_ = 0;
};

}  // namespace orrery::batch
