// SPDX-License-Identifier: BSD-3-Clause
// Carries the flow model's messages of one packet, which queue at the links and have no rate.

#include <algorithm>

#include "network/flow/fabric.h"

namespace orrery::network::flow {

/// The backlogs of a path drain side by side, so only the longest counts. Where a link holds flows
/// back, a buffer of their packets stands before it.
Fabric::Wait Fabric::waitOn(const std::vector<Use>& uses, uint32_t traffic_class, Time now) const {
  double backlog = 0;
  double queues = 0;
  Wait worst{0, uses.front().link};
  for (const Use& use : uses) {
    const MaxMin::Link& link = rates_.link(use.link);
    const double own = backlogs_[use.link].at(now);
    double queue = links_.packetBytes() / 2 * link.load / link.capacity;
    if (links_.leavesRouter(use.link) && rates_.level(use.link, traffic_class) < INFINITY)
      queue = std::max(queue, links_.buffer(use.link));
    queue /= link.capacity;
    backlog = std::max(backlog, own);
    queues += queue;
    if (own + queue > worst.ticks) worst = {own + queue, use.link};
  }
  return {backlog + queues, worst.link};
}

Fabric::PacketFate Fabric::sendPacket(const Ends& ends, double bytes, bool is_urgent, Time now,
                                      endpoint::Transit& transit) {
  noteJob(ends.call.job);
  std::vector<Use>& uses = spread_.uses();
  uses.clear();
  if (joinsRouters(ends))
    routing_->drawPath(ends.source, ends.destination, randoms_[ends.source], spread_);
  if (health_) takeDetour(ends);
  links_.addEnds(ends.source, ends.destination, uses);
  Wait wait = waitOn(uses, ends.traffic_class, now);
  Links::Length length = links_.lengthOf(uses);
  const double usual_hops = length.hops;
  best_.swap(uses);
  // A wait for one packet is no sign of congestion.
  for (int draw = 0;
       draw < kDraws && routing_->adapts() != Routing::Adapts::Never &&
       links_.joinsRouters(wait.link) && wait.ticks > links_.packetBytes() / length.slowest;
       ++draw) {
    uses.clear();
    if (!drawAlternative(ends)) continue;
    links_.addEnds(ends.source, ends.destination, uses);
    const Wait other = waitOn(uses, ends.traffic_class, now);
    const Links::Length longer = links_.lengthOf(uses);
    if (other.ticks * longer.hops >= wait.ticks * length.hops) continue;
    wait = other;
    length = longer;
    best_.swap(uses);
  }
  if (health_ && crossesDeadLink(best_)) return {PacketFate::IsLost};
  if (!is_urgent && crowdsFlows(best_, now)) return {PacketFate::MustFlow};
  if (has_several_jobs_ && wait.ticks > 0) {
    rivals_.assign(1, {backlogs_[wait.link].last, 1});
    if (backlogs_[wait.link].at(now) < wait.ticks / 2) findRivals(wait.link, rivals_);
    blame_.charge(ends.call, rivals_, wait.ticks);
  }
  const double service = bytes / length.slowest;
  transit.add(hindranceOf(ends, wait, service).over(wait.ticks + service));
  addToBacklogs(best_, bytes, ends.call, now);
  links_.carry(best_, bytes);
  totals_.bytes += bytes;
  totals_.byte_hops += bytes * length.hops;
  totals_.detoured_bytes += length.hops > usual_hops ? bytes : 0;
  return {PacketFate::Arrives, wait.ticks + length.latency + service};
}

/// Beside what the flows leave, single packets may use the solver's tolerance of a link. So a
/// trickle of them, such as the handshakes of those flows, never adds up.
double Fabric::excessOn(uint32_t link, Time now) const {
  const MaxMin::Link& state = rates_.link(link);
  const double spare =
      std::max(1 - (state.load / state.capacity), 0.0) + MaxMin::kTolerances[MaxMin::Fine];
  const Backlog& backlog = backlogs_[link];
  return std::max(backlog.excess - (spare * static_cast<double>(now - backlog.since)), 0.0);
}

/// Returns whether single packets have overloaded a link with flows by more than its buffer.
bool Fabric::crowdsFlows(const std::vector<Use>& uses, Time now) const {
  return std::any_of(uses.begin(), uses.end(), [&](const Use& use) {
    return !rates_.link(use.link).members.empty() &&
           excessOn(use.link, now) > bufferTicks(use.link);
  });
}

void Fabric::addToBacklogs(const std::vector<Use>& uses, double bytes, Blame::Call call, Time now) {
  for (const Use& use : uses) {
    const double ticks = use.share * bytes / rates_.link(use.link).capacity;
    Backlog& backlog = backlogs_[use.link];
    backlog = {backlog.at(now) + ticks, excessOn(use.link, now) + ticks, now, call};
    long_backlogs_end_ = std::max(long_backlogs_end_,
                                  static_cast<double>(now) + backlog.ticks - bufferTicks(use.link));
  }
}

/// Returns how long the longest backlog on these links takes to shrink to one buffer. A slow link
/// that the routing can avoid is left to `waitAtSlowLinks`.
Fabric::Wait Fabric::longBacklogOn(const std::vector<Use>& uses, Time now) const {
  Wait longest{0, uses.front().link};
  if (static_cast<double>(now) >= long_backlogs_end_) return longest;
  for (const Use& use : uses) {
    if (links_.joinsRouters(use.link) && links_.isSlowed(use.link) &&
        routing_->adapts() != Routing::Adapts::Never)
      continue;
    const double ticks = backlogs_[use.link].at(now) - bufferTicks(use.link);
    if (ticks > longest.ticks) longest = {ticks, use.link};
  }
  return longest;
}

}  // namespace orrery::network::flow
