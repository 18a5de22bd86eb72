// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/archive.h"
#include "network/flow/routing.h"

namespace orrery::network::flow {

/// Weighted max-min fair rates on shared links, kept up to date as subflows come and go.
///
/// A full link has a *level*, which is the most that it gives a subflow for each unit of weight. A
/// subflow has the lowest level on its path. The rates are max-min fair once no link is overloaded,
/// and every link with a level is full. So only a link that breaks this rule is solved again, and a
/// change spreads no further than it moves loads by more than a tolerance.
///
/// Traffic classes first divide a link, by their shares or by priority. Each has its own level.
class MaxMin {
 public:
  using Handle = uint32_t;
  /// A coarse solve mends only the links that are far from the rule, and so spreads much less far.
  enum Precision : uint8_t { Coarse, Fine };
  static constexpr std::array<double, 2> kTolerances{0.1, 0.01};

  /// A subflow that crosses a link, with the share of its bytes that do.
  struct Member {
    Handle subflow;
    uint32_t use;  ///< The link has this place in the subflow's `uses`.
    double share;
  };
  struct alignas(64) Link {
    double capacity = 0;
    double load = 0;
    double weight = 0;  ///< This is the sum of its members' weights times their shares.
    std::vector<Member> members;
    uint32_t solve = 0;    ///< This is the number of the last solve that updated it.
    uint16_t updates = 0;  ///< That solve updated it this often.
    std::array<bool, 2> is_queued{};
    bool has_level = false;

    void serialize(Archive& archive) {
      archive(capacity, load, weight, members, solve, updates, is_queued, has_level);
    }
  };
  /// A subflow's level, and the link that sets it.
  struct Limit {
    double level;
    uint32_t link;
  };
  struct Subflow {
    uint32_t owner = 0;
    uint32_t traffic_class = 0;
    double weight = 1;
    Limit ceiling{};  ///< This would be its limit in an idle network.
    Limit limit{};
    std::vector<Use> uses;
    std::vector<uint32_t> places;  ///< It has these places among the members of its links.
    bool has_changed = false;

    double rate() const { return weight * limit.level; }
    void serialize(Archive& archive) {
      archive(owner, traffic_class, weight, ceiling, limit, uses, places, has_changed);
    }
  };

  /// With no `class_shares`, a lower class has priority.
  MaxMin(const std::vector<double>& capacities, uint32_t classes,
         std::vector<uint32_t> class_shares);

  /// `uses` must not name a link twice.
  Handle add(uint32_t owner, uint32_t traffic_class, double weight, const std::vector<Use>& uses);
  void remove(Handle handle);
  /// The link must have no members.
  void setCapacity(uint32_t link, double capacity) { links_[link].capacity = capacity; }
  /// Until this is called, a new subflow has the levels that its links had, and others keep their
  /// rates. Returns how many members of links it looked at.
  uint64_t solve(Precision precision);
  bool isSolved() const { return queues_[Fine].empty(); }
  bool isEmpty() const { return free_.size() == subflows_.size(); }
  /// Returns the subflows that are new or have another rate since the last call.
  const std::vector<Handle>& takeChanged();

  const Subflow& subflow(Handle handle) const { return subflows_[handle]; }
  const Link& link(uint32_t number) const { return links_[number]; }
  /// The level is infinite unless the link holds some subflow of that class back.
  double level(uint32_t link, uint32_t traffic_class) const {
    return levels_[(size_t{link} * classes_) + traffic_class];
  }
  uint64_t updates() const { return updates_; }
  void serialize(Archive& archive);

 private:
  /// What a member would take of a link, if that link did not hold it back.
  struct Demand {
    double weight;
    Limit limit;
    uint32_t traffic_class;
  };

  Limit limitOf(const Subflow& subflow, uint32_t without_link) const;
  static bool isSettled(const Link& link, Precision precision);
  void check(uint32_t link);
  void enqueue(uint32_t link, Precision precision);
  void update(uint32_t link, Precision precision);
  void divideAmongClasses(double capacity);
  static double levelFor(const std::vector<Demand>& demands, uint32_t traffic_class,
                         double capacity);
  void setLimit(Handle handle, Limit limit);

  uint32_t classes_;
  std::vector<uint32_t> class_shares_;
  std::vector<Link> links_;
  std::vector<double> levels_;
  std::vector<Subflow> subflows_;
  std::vector<Handle> free_;
  std::array<std::vector<uint32_t>, 2> queues_;
  std::vector<Handle> changed_;
  uint32_t solves_ = 0;
  uint64_t updates_ = 0;

  // These are scratch space, and hold nothing between calls.
  std::vector<Handle> answer_;
  std::vector<uint32_t> round_;
  std::vector<Demand> demands_;
  std::vector<Demand> class_demands_;
  std::vector<double> class_capacities_;
};

}  // namespace orrery::network::flow
