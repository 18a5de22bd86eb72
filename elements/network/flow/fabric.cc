// SPDX-License-Identifier: BSD-3-Clause
#include "network/flow/fabric.h"

#include <algorithm>
#include <array>
#include <utility>

#include "network/endpoints.h"

namespace orrery::network::flow {
namespace {

/// Under a routing that adapts at each hop, a flow may get this many more subflows. Together they
/// weigh as much as its first.
constexpr size_t kMostAlternatives = 8;
/// Under a routing that adapts at the source, a flow gets one more subflow, over this many paths.
constexpr int kDetourPaths = 16;
/// UGAL sends minimally only what a full link has room for, while its detours pass that link
/// whatever their queue. So they outweigh the minimal subflows. This weight and the number of paths
/// were chosen to match the packet model.
constexpr double kDetourWeight = 4;
/// A fine solve is costly if it looks at more members of links than this for each change. The next
/// fine solve is then put off, by up to the duration of a changed flow over `kSolvesPerFlow`.
constexpr uint64_t kCostlySolve = 64;
constexpr double kSolvesPerFlow = 8;
/// A run warns of an incast if its flows spend more than this share of their time in one.
constexpr double kNotableIncast = 0.25;
/// A job that runs alone is warned only of incasts from at least this many sources. A node of a
/// collective's tree has up to three.
constexpr size_t kManySources = 4;

}  // namespace

Fabric::Fabric(const Shard& whole, const Params& params, const TimeBase& time_base)
    : topology_(*whole.topology),
      time_base_(time_base),
      congestion_control_(params.text("congestion_control")),
      links_(whole, time_base),
      routing_(topology_.makeFlowRouting(params)),
      rates_(
          links_.capacities(), whole.hardware.classes(),
          whole.hardware.strict_priority ? std::vector<uint32_t>() : whole.hardware.class_shares),
      backlogs_(links_.capacities().size()),
      spread_(topology_) {
  for (NodeId node = 0; node < topology_.nodeCount(); ++node)
    randoms_.emplace_back(params.integer("seed"), "nic", node);
  if (Health::isWanted(params)) health_.emplace(whole.topology, params, time_base.seconds(1));
}

void Fabric::noteJob(uint32_t job) {
  if (!first_job_) first_job_ = job;
  has_several_jobs_ = has_several_jobs_ || job != first_job_;
}

void Fabric::start(Number number, const Ends& ends, double bytes, double expected, Time now) {
  noteJob(ends.call.job);
  if (number >= flows_.size()) flows_.resize(size_t{number} + 1);
  Flow& flow = flows_[number];
  flow.ends = ends;
  flow.updated = now;
  flow.bytes = bytes;
  flow.expected = expected;
  flow.moved = flow.rate = flow.lost = 0;
  flow.rivals.clear();
  flow.hindrance = {};
  flow.causes = {};
  flow.bottleneck = {};
  addUsualPart(number);
  flow.behind_packets = longBacklogOn(rates_.subflow(flow.parts.front().subflow).uses, now);
  noteChange(flow, expected, now);
  ++totals_.flows;
}

void Fabric::addUsualPart(Number number) {
  Flow& flow = flows_[number];
  const Ends& ends = flow.ends;
  flow.retry_level = INFINITY;
  spread_.uses().clear();
  if (joinsRouters(ends))
    routing_->spread(ends.source, ends.destination, randoms_[ends.source], spread_);
  flow.is_on_detour = health_ && takeDetour(ends);
  addPart(number, 1);
}

/// Under outages an alternative is taken only if it works, so adapting never cuts a flow.
bool Fabric::drawAlternative(const Ends& ends) {
  std::vector<Use>& uses = spread_.uses();
  const std::vector<Use> before = health_ ? uses : std::vector<Use>();
  if (!routing_->drawAlternative(ends.source, ends.destination, randoms_[ends.source], spread_))
    return false;
  if (!health_ || !(crossesAvoidedLink(uses) || crossesDeadLink(uses))) return true;
  uses = before;
  return false;
}

void Fabric::extend(Number number, double bytes, Time now) {
  Flow& flow = flows_[number];
  advance(flow, now);
  flow.bytes += bytes;
  flow.expected = std::max(flow.expected, flow.bytes);
  if (adapt(number)) noteChange(flow, bytes, now);
}

/// Where every change moves rates all over the network, changes get only a coarse solve at once.
/// The fine one follows within a small part of the time that the flow's `bytes` take.
void Fabric::noteChange(const Flow& flow, double bytes, Time now) {
  const double rate = std::max(flow.rate, rates_.subflow(flow.parts.front().subflow).rate());
  ++changes_;
  const double patience = was_costly_ && rate > 0 ? bytes / rate / kSolvesPerFlow : 0;
  const Time due = std::max(now, last_solve_ + static_cast<Time>(std::min(patience, 0x1p60)));
  next_solve_ = std::min(next_solve_.value_or(due), due);
}

/// The new part takes the paths in `spread_`.
void Fabric::addPart(Number number, double weight) {
  Flow& flow = flows_[number];
  std::vector<Use>& uses = spread_.uses();
  links_.addEnds(flow.ends.source, flow.ends.destination, uses);
  flow.parts.push_back(
      {rates_.add(number, flow.ends.traffic_class, weight, uses), links_.lengthOf(uses), 0, 0});
}

double Fabric::latency(Number number) const {
  const Flow& flow = flows_[number];
  double latency = 0;
  for (const Part& part : flow.parts) {
    // The last packet crosses its slowest link alone, however many paths shared the others.
    const double tail = std::max((1 / part.length.slowest) - (1 / flow.rate), 0.0);
    latency = std::max(latency, part.length.latency + (links_.packetBytes() * tail));
  }
  return latency;
}

/// The rates send the rest of a flow round a slow link at once. But a routing turns away only when
/// a queue has formed, and the packets in that queue must still cross the link. It is one buffer
/// long at the router that decides. Farther on, the buffer before that one must fill too.
double Fabric::waitAtSlowLinks(Number number, double bytes, Time now, endpoint::Transit& transit) {
  const Flow& flow = flows_[number];
  if (topology_.slowestSpeed() == 1 || flow.parts.size() == 1) return 0;
  double weights = 0;
  for (const Part& part : flow.parts) weights += rates_.subflow(part.subflow).weight;
  double longest = 0;
  uint32_t worst = 0;
  for (const Part& part : flow.parts) {
    const MaxMin::Subflow& subflow = rates_.subflow(part.subflow);
    const double tried = &part == &flow.parts.front() ? bytes : bytes * subflow.weight / weights;
    // What the part has moved of this message at its rate is not in a queue any more.
    const double through = bytes *
                           (part.moved + (part.rate * static_cast<double>(now - flow.updated))) /
                           std::max(moved(number, now), 1.0);
    for (const Use& use : subflow.uses) {
      if (!links_.joinsRouters(use.link) || !links_.isSlowed(use.link)) continue;
      const bool is_first =
          topology_.routerOfPort(use.link) == topology_.routerOf(flow.ends.source);
      const double capacity = rates_.link(use.link).capacity;
      const double room = links_.buffer(use.link) * (is_first ? 1 : 2) / capacity;
      const double left = std::max((tried - through) * use.share, 0.0);
      Backlog& backlog = backlogs_[use.link];
      const double before = backlog.at(now);
      backlog = {std::max(before, std::min(before + (left / capacity), room)),
                 excessOn(use.link, now), now, flow.ends.call};
      if (backlog.ticks <= longest) continue;
      longest = backlog.ticks;
      worst = use.link;
    }
  }
  if (longest == 0) return 0;
  const Hindrance slow{1 - links_.speed(worst), 0, slowLinkAt(topology_, worst), endpoint::kNoJob,
                       links_.kindOf(worst)};
  transit.add(slow.over(longest));
  return longest;
}

void Fabric::stop(Number number, Time now) {
  Flow& flow = flows_[number];
  advance(flow, now);
  noteChange(flow, flow.moved, now);
  if (has_several_jobs_) blame_.charge(flow.ends.call, flow.rivals, flow.lost);
  removeParts(flow);
}

void Fabric::removeParts(Flow& flow) {
  for (const Part& part : flow.parts) {
    links_.carry(rates_.subflow(part.subflow).uses, part.moved);
    rates_.remove(part.subflow);
    totals_.bytes += part.moved;
    totals_.byte_hops += part.moved * part.length.hops;
    totals_.detoured_bytes +=
        part.length.hops > flow.parts.front().length.hops + 0.5 ? part.moved : 0;
  }
  flow.parts.clear();
}

void Fabric::advance(Flow& flow, Time now) {
  const auto ticks = static_cast<double>(now - std::exchange(flow.updated, now));
  if (ticks == 0) return;
  // A flow's end is rounded up to a whole tick, but it moves no more than its bytes.
  const double moved = std::min(flow.rate * ticks, flow.bytes - flow.moved);
  flow.moved += moved;
  for (Part& part : flow.parts) part.moved += moved > 0 ? moved * part.rate / flow.rate : 0;
  const double alone = rates_.subflow(flow.parts.front().subflow).ceiling.level;
  flow.causes.add(flow.hindrance.over(ticks));
  flow.bottleneck.add(flow.hindrance.bottleneck, static_cast<Time>(ticks));
  totals_.flow_ticks += ticks;
  totals_.incast_ticks += flow.is_in_incast ? ticks : 0;
  totals_.wide_incast_ticks += flow.is_in_wide_incast ? ticks : 0;
  flow.lost += ticks * std::max(1 - (flow.rate / alone), 0.0);
}

/// Returns the level that a new subflow of that weight could expect on these links.
double Fabric::offerOf(const std::vector<Use>& uses, double weight) const {
  double offer = INFINITY;
  for (const Use& use : uses) {
    const MaxMin::Link& link = rates_.link(use.link);
    offer = std::min(offer, std::max(link.capacity / (link.weight + (weight * use.share)),
                                     (link.capacity - link.load) / (weight * use.share)));
  }
  return offer;
}

/// Returns whether the flow has got more subflows.
bool Fabric::adapt(Number number) {
  Flow& flow = flows_[number];
  const MaxMin::Limit usual = rates_.subflow(flow.parts.front().subflow).limit;
  if (!links_.joinsRouters(usual.link) || usual.level >= flow.retry_level) return false;
  // Alone on its path, a short flow never makes a queue that counts as congestion.
  const bool is_shared = rates_.level(usual.link, flow.ends.traffic_class) < INFINITY;
  if (routing_->adapts() == Routing::Adapts::Never ||
      (!is_shared && flow.expected <= links_.buffer(usual.link)))
    return false;
  flow.retry_level = usual.level / 2;
  totals_.avoided_slow_link = totals_.avoided_slow_link || links_.isSlowed(usual.link);
  const size_t before = flow.parts.size();
  if (routing_->adapts() == Routing::Adapts::AtEachHop) {
    addAlternatives(number);
  } else if (before == 1) {
    addDetours(number);
  }
  return flow.parts.size() > before;
}

/// An alternative is taken only if its level, divided by its hops, beats that of the usual paths.
void Fabric::addAlternatives(Number number) {
  const Flow& flow = flows_[number];
  const double usual = rates_.subflow(flow.parts.front().subflow).limit.level;
  constexpr double kWeight = 1.0 / kMostAlternatives;
  for (size_t attempt = flow.parts.size(); attempt <= kMostAlternatives; ++attempt) {
    double best = usual / flow.parts.front().length.hops;
    best_.clear();
    for (int draw = 0; draw < kDraws; ++draw) {
      std::vector<Use>& uses = spread_.uses();
      uses.clear();
      if (!drawAlternative(flow.ends)) continue;
      const double offer = offerOf(uses, kWeight) / links_.lengthOf(uses).hops;
      if (offer <= best) continue;
      best = offer;
      best_.swap(uses);
    }
    if (best_.empty()) continue;
    spread_.uses().swap(best_);
    addPart(number, kWeight);
  }
}

void Fabric::addDetours(Number number) {
  const Flow& flow = flows_[number];
  std::vector<Use>& uses = spread_.uses();
  uses.clear();
  int found = 0;
  for (int path = 0; path < kDetourPaths; ++path) found += drawAlternative(flow.ends) ? 1 : 0;
  if (found == 0) return;
  for (Use& use : uses) use.share /= found;
  addPart(number, kDetourWeight);
}

const std::vector<Fabric::Number>& Fabric::solve(Time now) {
  changed_.clear();
  const bool is_due = next_solve_ == now || rates_.isEmpty();
  uint64_t work = 0;
  for (bool has_more = true; has_more;) {
    work += rates_.solve(is_due ? MaxMin::Fine : MaxMin::Coarse);
    held_back_.clear();
    for (const MaxMin::Handle handle : rates_.takeChanged()) {
      const Number number = rates_.subflow(handle).owner;
      Flow& flow = flows_[number];
      if (!std::exchange(flow.has_changed, true)) changed_.push_back(number);
      if (handle == flow.parts.front().subflow) held_back_.push_back(number);
    }
    has_more = false;
    for (const Number number : held_back_) has_more = adapt(number) || has_more;
  }
  if (rates_.isSolved()) next_solve_.reset();
  if (is_due && work > 0) {
    last_solve_ = now;
    was_costly_ = work > kCostlySolve * std::exchange(changes_, 0);
  }
  rivals_on_.clear();
  for (const Number number : changed_) {
    Flow& flow = flows_[number];
    flow.has_changed = false;
    advance(flow, now);
    flow.rate = 0;
    for (Part& part : flow.parts) flow.rate += part.rate = rates_.subflow(part.subflow).rate();
    const MaxMin::Subflow& usual = rates_.subflow(flow.parts.front().subflow);
    flow.is_in_incast = usual.limit.link == links_.ejection(flow.ends.destination) &&
                        rates_.level(usual.limit.link, usual.traffic_class) < INFINITY;
    flow.is_in_wide_incast = flow.is_in_incast && hasManySources(usual.limit.link);
    if (has_several_jobs_) renewRivals(flow, usual);
    flow.hindrance = hindranceOf(flow);
  }
  return changed_;
}

bool Fabric::hasManySources(uint32_t link) const {
  const std::vector<MaxMin::Member>& members = rates_.link(link).members;
  if (members.size() < kManySources) return false;
  std::array<NodeId, kManySources> sources{};
  size_t found = 0;
  for (const MaxMin::Member& member : members) {
    const NodeId source = flows_[rates_.subflow(member.subflow).owner].ends.source;
    if (std::count(sources.begin(), sources.begin() + found, source) > 0) continue;
    sources[found++] = source;
    if (found == kManySources) return true;
  }
  return false;
}

void Fabric::renewRivals(Flow& flow, const MaxMin::Subflow& usual) {
  blame_.charge(flow.ends.call, flow.rivals, std::exchange(flow.lost, 0));
  const auto [known, is_new] = rivals_on_.try_emplace(usual.limit.link);
  if (is_new) findRivals(usual.limit.link, known->second);
  flow.rivals = known->second;
  for (const Use& use : usual.uses) {
    if (use.link == usual.limit.link)
      Blame::add(flow.rivals, flow.ends.call, -usual.rate() * use.share);
  }
}

void Fabric::findRivals(uint32_t link, std::vector<Blame::Rival>& rivals) {
  rivals.clear();
  for (const MaxMin::Member& member : rates_.link(link).members) {
    const MaxMin::Subflow& subflow = rates_.subflow(member.subflow);
    Blame::add(rivals, flows_[subflow.owner].ends.call, subflow.rate() * member.share);
  }
}

void Fabric::report(Results& results) const {
  links_.report(results);
  blame_.report(results, time_base_);
  if (health_) health_->report(results);
  results.sum("flows", totals_.flows);
  results.sum("flow_link_updates", rates_.updates());
  results.ratio("flow_incast_share", totals_.incast_ticks, totals_.flow_ticks);
  // An incast harms only other traffic, so a job that is nothing but an incast gets no warning.
  const double all = std::max(totals_.flow_ticks, 1.0);
  const double share = totals_.incast_ticks / all;
  const bool may_harm = has_several_jobs_ ? share > kNotableIncast
                                          : totals_.wide_incast_ticks / all > kNotableIncast &&
                                                share < 1 - kNotableIncast;
  if (congestion_control_ == "none" && may_harm) {
    results.warn(
        concat("The times may be too short, above all those of jobs beside an incast. For ",
               std::round(100 * share),
               "% of their time, flows competed for the link to their destination. Without "
               "congestion control that holds up other traffic, which only packets show; `orrery "
               "fidelity` says by how much."));
  }
  if (congestion_control_ == "ecn") {
    results.warn(
        "The times may be too short, since flows leave out how ecn slows its sources; `orrery "
        "fidelity` says by how much.");
  }
  if (totals_.avoided_slow_link) {
    results.warn(
        "The times may be too short, since adaptive flows avoid a slow link better than packets "
        "do; `orrery fidelity` says by how much.");
  }
  results.ratio("hops_mean", totals_.byte_hops, totals_.bytes);
  results.ratio("minimal_share", totals_.bytes - totals_.detoured_bytes, totals_.bytes);
}

void Fabric::serialize(Archive& archive) {
  archive(links_, rates_, randoms_, flows_, backlogs_, long_backlogs_end_, last_solve_, changes_,
          was_costly_, next_solve_, blame_, first_job_, has_several_jobs_, totals_);
  if (health_) archive(*health_);
}

}  // namespace orrery::network::flow
