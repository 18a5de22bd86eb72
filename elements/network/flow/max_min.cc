// SPDX-License-Identifier: BSD-3-Clause
#include "network/flow/max_min.h"

#include <algorithm>
#include <utility>

namespace orrery::network::flow {
namespace {

constexpr uint32_t kNoLink = UINT32_MAX;
/// Classes with shares can pass capacity back and forth between two links for ever. To end that, a
/// link's levels rise by ever smaller steps after `kFreeUpdates` updates in one solve, and may only
/// fall after `kMostUpdates`.
constexpr uint32_t kFreeUpdates = 16;
constexpr uint32_t kMostUpdates = 1000;

}  // namespace

MaxMin::MaxMin(const std::vector<double>& capacities, uint32_t classes,
               std::vector<uint32_t> class_shares)
    : classes_(classes),
      class_shares_(std::move(class_shares)),
      links_(capacities.size()),
      levels_(capacities.size() * classes, INFINITY),
      class_capacities_(classes) {
  for (size_t link = 0; link < capacities.size(); ++link) links_[link].capacity = capacities[link];
}

MaxMin::Handle MaxMin::add(uint32_t owner, uint32_t traffic_class, double weight,
                           const std::vector<Use>& uses) {
  if (free_.empty()) {
    free_.push_back(static_cast<Handle>(subflows_.size()));
    subflows_.emplace_back();
  }
  const Handle handle = free_.back();
  free_.pop_back();
  Subflow& subflow = subflows_[handle];
  subflow.owner = owner;
  subflow.traffic_class = traffic_class;
  subflow.weight = weight;
  subflow.uses = uses;
  subflow.ceiling = {INFINITY, kNoLink};
  subflow.limit = {0, kNoLink};
  for (const Use& use : uses) __builtin_prefetch(&links_[use.link]);
  for (const Use& use : uses) {
    Link& link = links_[use.link];
    const auto place = static_cast<uint32_t>(subflow.places.size());
    subflow.places.push_back(static_cast<uint32_t>(link.members.size()));
    link.members.push_back({handle, place, use.share});
    link.weight += weight * use.share;
    if (link.capacity < subflow.ceiling.level * weight * use.share * (1 - 1e-9))
      subflow.ceiling = {link.capacity / (weight * use.share), use.link};
    // A class that arrives is owed its share of a full link, though the load may not show it.
    if (classes_ > 1 && link.members.size() > 1) enqueue(use.link, Fine);
  }
  if (!std::exchange(subflow.has_changed, true)) changed_.push_back(handle);
  setLimit(handle, limitOf(subflow, kNoLink));
  return handle;
}

void MaxMin::remove(Handle handle) {
  Subflow& subflow = subflows_[handle];
  // A large network does not fit the cache. So the memory is asked for all the links at once.
  for (const Use& use : subflow.uses) __builtin_prefetch(&links_[use.link].members.back());
  for (size_t index = 0; index < subflow.uses.size(); ++index) {
    const Use& use = subflow.uses[index];
    Link& link = links_[use.link];
    if (const uint32_t place = subflow.places[index]; place + 1 < link.members.size()) {
      const Member last = link.members[place] = link.members.back();
      subflows_[last.subflow].places[last.use] = place;
    }
    link.members.pop_back();
    link.load -= subflow.rate() * use.share;
    link.weight -= subflow.weight * use.share;
    if (link.members.empty()) {
      link.load = link.weight = 0;
      link.has_level = false;
      std::fill_n(&levels_[size_t{use.link} * classes_], classes_, INFINITY);
    }
    check(use.link);
  }
  subflow.uses.clear();
  subflow.places.clear();
  free_.push_back(handle);
}

MaxMin::Limit MaxMin::limitOf(const Subflow& subflow, uint32_t without_link) const {
  Limit limit = subflow.ceiling;
  for (const Use& use : subflow.uses) {
    const double own = level(use.link, subflow.traffic_class);
    if (own < limit.level && use.link != without_link) limit = {own, use.link};
  }
  return limit;
}

inline bool MaxMin::isSettled(const Link& link, Precision precision) {
  // Only a link with a level must be full. The table spares a branch that is hard to predict.
  const std::array<double, 2> least{-1, 1 - kTolerances[precision]};
  return link.load <= link.capacity * (1 + kTolerances[precision]) &&
         link.load >= link.capacity * least[link.has_level ? 1 : 0];
}

inline void MaxMin::check(uint32_t link) {
  if (isSettled(links_[link], Fine)) return;
  enqueue(link, Fine);
  if (!isSettled(links_[link], Coarse)) enqueue(link, Coarse);
}

inline void MaxMin::enqueue(uint32_t link, Precision precision) {
  if (!std::exchange(links_[link].is_queued[precision], true)) queues_[precision].push_back(link);
}

void MaxMin::setLimit(Handle handle, Limit limit) {
  Subflow& subflow = subflows_[handle];
  const double rise = subflow.weight * (limit.level - subflow.limit.level);
  subflow.limit = limit;
  if (rise == 0) return;
  if (!std::exchange(subflow.has_changed, true)) changed_.push_back(handle);
  for (const Use& use : subflow.uses) {
    links_[use.link].load += rise * use.share;
    check(use.link);
  }
}

/// The most crowded links go first, since they settle rates that the others must take as given.
uint64_t MaxMin::solve(Precision precision) {
  ++solves_;
  uint64_t work = 0;
  while (!queues_[precision].empty()) {
    round_.swap(queues_[precision]);
    queues_[precision].clear();
    std::sort(round_.begin(), round_.end(), [&](uint32_t a, uint32_t b) {
      return std::pair(links_[a].weight / links_[a].capacity, a) >
             std::pair(links_[b].weight / links_[b].capacity, b);
    });
    for (const uint32_t link : round_) {
      update(link, precision);
      links_[link].is_queued[precision] = false;
      if (links_[link].updates <= kMostUpdates) check(link);
      work += links_[link].members.size();
    }
  }
  for (const uint32_t link : queues_[Coarse]) links_[link].is_queued[Coarse] = false;
  queues_[Coarse].clear();
  return work;
}

const std::vector<MaxMin::Handle>& MaxMin::takeChanged() {
  answer_.clear();
  for (const Handle handle : changed_) {
    subflows_[handle].has_changed = false;
    if (!subflows_[handle].uses.empty()) answer_.push_back(handle);
  }
  changed_.clear();
  return answer_;
}

void MaxMin::update(uint32_t link, Precision precision) {
  Link& state = links_[link];
  if (state.members.empty() ||
      ((classes_ == 1 || precision == Coarse) && isSettled(state, precision)))
    return;
  ++updates_;
  if (std::exchange(state.solve, solves_) != solves_) state.updates = 0;
  if (state.updates <= kMostUpdates) ++state.updates;
  demands_.clear();
  for (const Member& member : state.members)
    __builtin_prefetch(subflows_[member.subflow].uses.data());
  for (const Member& member : state.members) {
    const Subflow& subflow = subflows_[member.subflow];
    demands_.push_back({subflow.weight * member.share,
                        subflow.limit.link == link ? limitOf(subflow, link) : subflow.limit,
                        subflow.traffic_class});
  }
  divideAmongClasses(state.capacity);
  double* const levels = &levels_[size_t{link} * classes_];
  for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
    const double fair = levelFor(demands_, traffic_class, class_capacities_[traffic_class]);
    double& own = levels[traffic_class];
    const bool is_free =
        state.updates <= kFreeUpdates || (own == 0 && state.updates <= kMostUpdates);
    const double step = state.updates > kMostUpdates ? 0 : 1.0 / state.updates;
    own = is_free ? fair : std::min(own * (1 + step), fair);
  }
  state.has_level = *std::min_element(levels, levels + classes_) < INFINITY;
  double load = 0;
  for (size_t index = 0; index < demands_.size(); ++index) {
    const Demand& demand = demands_[index];
    const double own = levels[demand.traffic_class];
    const Limit limit = own < demand.limit.level ? Limit{own, link} : demand.limit;
    setLimit(state.members[index].subflow, limit);
    load += demand.weight * limit.level;
  }
  state.load = load;
}

/// Fills `class_capacities_` with the most that each class may have of a link, given `demands_`.
void MaxMin::divideAmongClasses(double capacity) {
  class_capacities_.front() = capacity;
  if (classes_ == 1) return;
  std::vector<double>& wanted = class_capacities_;
  std::fill(wanted.begin(), wanted.end(), 0);
  for (const Demand& demand : demands_)
    wanted[demand.traffic_class] += demand.weight * demand.limit.level;
  if (class_shares_.empty()) {
    const double rounding = capacity * 1e-9;
    for (double& own : wanted) {
      capacity -= std::exchange(own, capacity);
      if (capacity < rounding) capacity = 0;
    }
    return;
  }
  class_demands_.clear();
  for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class) {
    const double share = class_shares_[traffic_class];
    class_demands_.push_back({share, {wanted[traffic_class] / share, kNoLink}, 0});
  }
  const double level = levelFor(class_demands_, 0, capacity);
  for (uint32_t traffic_class = 0; traffic_class < classes_; ++traffic_class)
    wanted[traffic_class] = level * class_shares_[traffic_class];
}

/// Returns the level at which a class's demands fill `capacity`, or infinity if they cannot. Each
/// pass grants the demands that are below the level so far, and shares out the rest by weight.
double MaxMin::levelFor(const std::vector<Demand>& demands, uint32_t traffic_class,
                        double capacity) {
  for (double level = 0;;) {
    double left = capacity;
    double weight = 0;
    for (const Demand& demand : demands) {
      if (demand.traffic_class != traffic_class) continue;
      if (demand.limit.level <= level) {
        left -= demand.weight * demand.limit.level;
      } else {
        weight += demand.weight;
      }
    }
    if (weight == 0) return INFINITY;
    if (left / weight <= level) return level;
    level = left / weight;
  }
}

void MaxMin::serialize(Archive& archive) {
  archive(links_, levels_, subflows_, free_, queues_[Coarse], queues_[Fine], changed_, solves_,
          updates_);
}

}  // namespace orrery::network::flow
