// SPDX-License-Identifier: BSD-3-Clause
// Finds what holds the flow model's messages back, and how much faster each cure would make them.

#include <algorithm>

#include "network/endpoints.h"
#include "network/flow/fabric.h"

namespace orrery::network::flow {
namespace {

/// `Links::addEnds` puts this many host links first in a path.
constexpr size_t kEnds = 2;

/// What the calls of other jobs take of a link, and what the job's own do.
struct Shares {
  Shares(const std::vector<Blame::Rival>& rivals, uint32_t job) {
    double largest = 0;
    for (const Blame::Rival& rival : rivals) {
      (rival.call.job == job ? own : foreign) += std::max(rival.load, 0.0);
      if (rival.call.job == job || rival.load <= largest) continue;
      largest = rival.load;
      aggressor = rival.call.job;
    }
  }

  double own = 0;
  double foreign = 0;
  uint32_t aggressor = endpoint::kNoJob;
};

}  // namespace

endpoint::Transit Fabric::causes(Number number, Time now) const {
  const Flow& flow = flows_[number];
  endpoint::Transit causes = flow.causes;
  causes.add(flow.hindrance.over(static_cast<double>(now - flow.updated)));
  Vote<LinkKind> bottleneck = flow.bottleneck;
  bottleneck.add(flow.hindrance.bottleneck, now - flow.updated);
  causes.bottleneck = bottleneck.leader;
  return causes;
}

/// Returns the rate that the first `uses` links of a flow's usual paths would allow it, leaving out
/// the slow ones. Each link offers what it has to spare or the flow's fair share, whichever is
/// more.
double Fabric::rateOnOtherLinks(const Flow& flow, size_t uses) const {
  const MaxMin::Subflow& usual = rates_.subflow(flow.parts.front().subflow);
  double weight = 0;
  for (const Part& part : flow.parts) weight += rates_.subflow(part.subflow).weight;
  double most = INFINITY;
  for (size_t place = 0; place < std::min(uses, usual.uses.size()); ++place) {
    const Use& use = usual.uses[place];
    if (links_.speed(use.link) < 1) continue;
    const MaxMin::Link& link = rates_.link(use.link);
    most = std::min(most, std::max(flow.rate + ((link.capacity - link.load) / use.share),
                                   link.capacity * weight / link.weight));
  }
  return std::max(most, flow.rate);
}

Fabric::Hindrance Fabric::hindranceOf(const Flow& flow) const {
  const MaxMin::Subflow& usual = rates_.subflow(flow.parts.front().subflow);
  Hindrance found;
  found.bottleneck = links_.kindOf(usual.limit.link);
  double mended = flow.rate;
  for (const Part& part : flow.parts) {
    const uint32_t link = rates_.subflow(part.subflow).limit.link;
    if (!links_.joinsRouters(link)) found.bottleneck = kHostLink;
    if (topology_.slowestSpeed() == 1 || links_.speed(link) == 1) continue;
    mended += part.rate * ((1 / links_.speed(link)) - 1);
    found.slow_link = slowLinkAt(topology_, links_.portOf(link));
  }
  // A flow that has detours is not bound to the links of its usual paths.
  const bool has_detours = flow.parts.size() > 1;
  if (mended > flow.rate)
    found.slow =
        1 - (flow.rate / std::min(mended, rateOnOtherLinks(flow, has_detours ? kEnds : SIZE_MAX)));
  if (!has_several_jobs_) return found;

  const Shares shares(flow.rivals, flow.ends.call.job);
  if (shares.foreign == 0) return found;
  found.aggressor = shares.aggressor;
  // The job's own load is the rest of the link's, since the rivals leave out this flow.
  const double own = std::max(rates_.link(usual.limit.link).load - shares.foreign, 0.0);
  double alone = own > 0 ? flow.rate * (own + shares.foreign) / own : INFINITY;
  if (links_.joinsRouters(usual.limit.link)) alone = std::min(alone, rateOnOtherLinks(flow, kEnds));
  if (!has_detours) alone = std::min(alone, usual.ceiling.level);
  found.foreign = alone > 0 ? std::max(1 - (flow.rate / alone), 0.0) : 0;
  return found;
}

/// Finds what holds back a single packet. Its path must be in `best_`, and its rivals in `rivals_`.
Fabric::Hindrance Fabric::hindranceOf(const Ends& ends, const Wait& wait, double service) const {
  Hindrance found;
  uint32_t narrowest = best_.front().link;
  for (const Use& use : best_) {
    if (links_.capacities()[use.link] < links_.capacities()[narrowest]) narrowest = use.link;
  }
  found.bottleneck = links_.kindOf(wait.ticks > service ? wait.link : narrowest);
  const double whole = wait.ticks + service;
  for (const auto& [link, ticks] : {std::pair(narrowest, service), {wait.link, wait.ticks}}) {
    if (topology_.slowestSpeed() == 1 || links_.speed(link) == 1) continue;
    found.slow += ticks / whole * (1 - links_.speed(link));
    found.slow_link = slowLinkAt(topology_, links_.portOf(link));
  }
  if (!has_several_jobs_ || wait.ticks <= 0) return found;
  const Shares shares(rivals_, ends.call.job);
  if (shares.foreign == 0) return found;
  found.foreign = wait.ticks / whole * shares.foreign / (shares.own + shares.foreign);
  found.aggressor = shares.aggressor;
  return found;
}

}  // namespace orrery::network::flow
