// SPDX-License-Identifier: BSD-3-Clause
#include "batch/places.h"

#include "batch/storage_limit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/readable.h"
#include "core/text.h"

namespace orrery::batch {
namespace {

using critical::Cause;
using critical::Profile;
using critical::Sum;

/// Ranks whose excesses are this close count as equally slow, so that no seed decides between them.
constexpr double kAlike = 0.9;
/// A kind of link is named only if it has this share of the tally.
constexpr double kMainKind = 0.7;
constexpr double kNearlyAll = 0.9;
/// A vote on the critical path decides if it is won by this share. Otherwise the tally does.
constexpr double kClearLead = 0.5;
/// A finding gives the numbers of up to this many other slow ranks.
constexpr size_t kNamedRanks = 4;

template <class Map, class Weight>
auto heaviest(const Map& items, const Weight& weight) {
  return std::max_element(items.begin(), items.end(), [&](const auto& a, const auto& b) {
    return weight(a.second) < weight(b.second);
  });
}

/// A rank is slow all the time if its excess explains over half of the gain.
bool isSteady(int64_t excess, const critical::History& end) {
  return excess > end.gain[critical::Imbalance] / 2;
}

using Excesses = std::map<uint32_t, critical::Excess>;

/// The rank with the largest excess may be one that nobody waits for. That shows when the path has
/// clearly voted for another rank, or has less imbalance than that rank alone.
Excesses::const_iterator slowestOnPath(const Excesses& excesses, const critical::History& end) {
  const auto slowest = heaviest(excesses, [](const critical::Excess& own) { return own.net; });
  const auto voted = excesses.find(end.votes.slowest_rank.leader);
  if (voted == excesses.end() || !isSteady(voted->second.net, end)) return slowest;
  const double nearly_most = kAlike * static_cast<double>(slowest->second.net);
  const auto net = static_cast<double>(voted->second.net);
  if (net >= nearly_most) return slowest;
  if (isSteady(static_cast<int64_t>(end.votes.slowest_rank.lead), end)) return voted;
  const auto on_path = static_cast<int64_t>(end.spent[critical::Imbalance]);
  if (static_cast<double>(on_path) >= nearly_most) return slowest;
  // The path has passed among ranks that are equally slow, so the seed has decided the vote.
  return std::find_if(excesses.begin(), excesses.end(), [&](const auto& item) {
    const auto own = static_cast<double>(item.second.net);
    return std::min(own, net) >= kAlike * std::max(own, net);
  });
}

void locateImbalance(Results::Finding& finding, const jobs::Job& job, const Profile& profile,
                     const critical::History& end) {
  const auto& excesses = profile.excesses;
  if (excesses.empty()) return;
  auto slowest = slowestOnPath(excesses, end);
  const auto is_steady = [&](int64_t net) { return isSteady(net, end); };
  const int64_t net = slowest->second.net;
  if (!is_steady(net))
    slowest = heaviest(excesses, [](const critical::Excess& excess) { return excess.gross; });
  const auto& [rank, excess] = *slowest;
  finding.rank = rank;
  if (!job.frames.empty())
    finding.context = computeSite(job, is_steady(net) ? excess.net_context : excess.gross_context);
  if (!is_steady(net)) {
    finding.text =
        concat("The ranks take turns at being the slowest. Rank ", rank, " overruns the most");
    return;
  }
  std::vector<std::string> others;
  for (const auto& [other, own] : excesses) {
    if (other != rank && own.net > net / 2) others.push_back(concat(other));
  }
  finding.text = concat("Rank ", rank, " computes longer than a typical rank");
  const auto idlest = heaviest(excesses, [](const critical::Excess& own) { return -own.net; });
  if (2 * others.size() >= excesses.size() && idlest->second.net <= net / 2) {
    finding.text = concat(
        "Rank ", idlest->first,
        " has too little to do, so most ranks compute longer than they need to, such as rank ",
        rank);
  } else if (others.size() > kNamedRanks) {
    finding.text += concat(", as do ", others.size(), " more");
  } else if (!others.empty()) {
    finding.text +=
        (others.size() == 1 ? ", as does rank " : ", as do ranks ") + join(others, ", ");
  }
}

std::string linksText(const std::string& kind) {
  if (kind == "nvlink") return "NVLink";
  if (kind == "pcie") return "PCIe";
  return kind == "host" ? "the NICs" : "the " + kind + " links";
}

template <class Choice>
bool isClear(const Vote<Choice>& vote, double whole) {
  return vote.lead > kClearLead * std::max(whole, 0.0);
}

/// Whether the tally has enough of a cause to tell where it lies.
bool isTallied(const critical::Tally& tally, Cause cause, const critical::History& end) {
  Sum sum = 0;
  for (const auto& context : tally.contexts) sum += context[cause];
  return tally.contexts.empty() ||
         static_cast<double>(sum) > kClearLead * static_cast<double>(end.gain[cause]);
}

/// Returns nothing if the job has no contexts, or none is known to bear the cause.
std::optional<uint32_t> contextOf(const critical::Tally& tally, Cause cause,
                                  const critical::History& end) {
  Vote<uint32_t> vote;
  if (cause == critical::Latency) vote = end.votes.latency;
  if (cause == critical::Bandwidth) vote = end.votes.bandwidth;
  if (cause == critical::Memory) vote = end.votes.memory;
  if (cause == critical::Link) vote = end.votes.link;
  if (cause == critical::Rendezvous) vote = end.votes.rendezvous;
  const auto& contexts = tally.contexts;
  if (vote.lead > 0 && vote.leader < contexts.size() &&
      (isClear(vote, static_cast<double>(end.gain[cause])) || !isTallied(tally, cause, end)))
    return vote.leader;
  const auto worst =
      std::max_element(contexts.begin(), contexts.end(),
                       [&](const auto& a, const auto& b) { return a[cause] < b[cause]; });
  if (worst == contexts.end() || (*worst)[cause] == 0) return std::nullopt;
  return worst - contexts.begin();
}

/// A few messages on the path can win a vote by chance. So the vote decides only if it is nearly
/// unanimous, and for a kind that the other messages hardly meet.
void locateBandwidth(Results::Finding& finding, const critical::Tally& tally,
                     const critical::History& end) {
  const std::vector<Sum>& sums = tally.bottlenecks;
  const Sum all = std::accumulate(sums.begin(), sums.end(), Sum{0});
  size_t kind = std::max_element(sums.begin(), sums.end()) - sums.begin();
  const bool is_apart = end.votes.bottleneck.lead >
                            kNearlyAll * static_cast<double>(end.spent[critical::Bandwidth]) &&
                        static_cast<double>(sums[end.votes.bottleneck.leader]) <
                            (1 - kNearlyAll) * static_cast<double>(all);
  if (all == 0 || is_apart || !isTallied(tally, critical::Bandwidth, end)) {
    kind = end.votes.bottleneck.leader;
  } else if (static_cast<double>(sums[kind]) < kMainKind * static_cast<double>(all)) {
    finding.text = "Data waits for several kinds of link alike";
    return;
  }
  finding.link = tally.link_kinds[kind];
  finding.text = "Data waits most for " + linksText(finding.link);
}

void locateLink(Results::Finding& finding, const critical::Tally& tally,
                const critical::History& end) {
  if (tally.slow_links.empty()) {
    finding.text = "Messages wait behind the traffic of a slow link";
    return;
  }
  const auto& vote = end.votes.slow_link;
  auto worst = tally.slow_links.find({vote.leader[0], vote.leader[1]});
  // A sender does not learn which link stalls it, but the receivers of that call's messages do.
  const auto weight = [&](const std::map<uint32_t, Sum>& contexts) {
    Sum all = 0;
    for (const auto& [own, sum] : contexts) all += sum;
    const auto found = contexts.find(end.votes.link.leader);
    const bool counts = found != contexts.end() &&
                        isClear(end.votes.link, static_cast<double>(end.gain[critical::Link]));
    return std::pair(counts ? found->second : 0, all);
  };
  if (worst == tally.slow_links.end() ||
      !isClear(vote, static_cast<double>(end.gain[critical::Link])))
    worst = heaviest(tally.slow_links, weight);
  const endpoint::SlowLink link = worst->first;
  const bool is_host = link.low_router == link.high_router;
  finding.link = is_host ? concat(link.low_router) : concat(link.low_router, "-", link.high_router);
  finding.text = is_host ? concat("The links from router ", link.low_router, " to its nodes run")
                         : concat("The link between routers ", link.low_router, " and ",
                                  link.high_router, " runs");
  finding.text +=
      " at " + percentText(link.speed) + " of " + (is_host ? "their" : "its") + " speed";
  if (tally.slow_links.size() > 1)
    finding.text += concat(", the worst of ", tally.slow_links.size(), " slow links");
  finding.text += is_host ? ", and messages wait for them" : ", and messages wait for it";
}

bool hasOnlyGpuKernels(const jobs::Job& job) {
  return !job.kernels.empty() &&
         std::none_of(job.kernels.begin(), job.kernels.end(), [](const ParamText& entry) {
           return entry.count("kernel") + entry.count("profile") != 0;
         });
}

}  // namespace

void locateSlowHardware(Results::Finding& finding, const Profile& profile) {
  const auto& excesses = profile.excesses;
  const auto slowed = std::count_if(excesses.begin(), excesses.end(),
                                    [](const auto& item) { return item.second.net > 0; });
  if (slowed == 0) return;
  const uint32_t rank =
      heaviest(excesses, [](const critical::Excess& own) { return own.net; })->first;
  finding.rank = rank;
  finding.text = concat("Rank ", rank, " computes on a slow node or GPU");
  if (slowed > 1)
    finding.text += concat(slowed == 2 ? ", as does " : ", as do ", slowed - 1, " more");
}

std::string computeSite(const jobs::Job& job, uint32_t context) {
  if (context >= job.frames.size()) return "compute";
  const jobs::Frame& frame = job.frames[context];
  if (frame.function == "compute") return frame.site;
  return (frame.file.empty() || frame.function.rfind("MPI_", 0) == 0 ? "compute before "
                                                                     : "compute in ") +
         frame.site;
}

void locate(Results::Finding& finding, Cause cause, const jobs::Job& job, const Profile& profile,
            const critical::History& end, const std::string& aggressor) {
  if (const auto context = contextOf(profile.tally, cause, end))
    finding.context = job.siteOf(*context);
  switch (cause) {
    case critical::Imbalance:
      locateImbalance(finding, job, profile, end);
      break;
    case critical::Bandwidth:
      locateBandwidth(finding, profile.tally, end);
      break;
    case critical::Link:
      locateLink(finding, profile.tally, end);
      break;
    case critical::Latency:
      finding.text = "Ranks wait for messages that are under way";
      break;
    case critical::Rendezvous:
      finding.text = "Large messages start only once their receive is posted";
      break;
    case critical::Interference:
      finding.text = "The job waits behind " + aggressor;
      break;
    case critical::Memory:
      finding.text = hasOnlyGpuKernels(job) ? "Kernels wait for their GPUs' memory"
                                            : "Ranks wait for their nodes' memory";
      break;
    default:
      finding.text = storageText(profile.tally.files, job);
  }
  if (finding.context.empty()) return;
  constexpr std::string_view kCompute = "compute ";
  const bool is_compute = cause == critical::Imbalance && finding.context.rfind(kCompute, 0) == 0;
  finding.text += is_compute ? ", above all " + finding.context.substr(kCompute.size())
                             : ", above all in " + finding.context;
}

}  // namespace orrery::batch
