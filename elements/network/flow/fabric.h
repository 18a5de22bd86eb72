// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "contracts/transit.h"
#include "core/vote.h"
#include "network/flow/blame.h"
#include "network/flow/links.h"
#include "network/flow/max_min.h"
#include "network/health.h"

namespace orrery::network::flow {

/// The routers and links of the flow model: which paths a message takes, and at what rate.
///
/// A flow starts as one subflow over its routing's usual paths. If a link between routers holds it
/// back, an adaptive routing gives it more subflows, each on an alternative path that has room.
///
/// A message of one packet usually does not become a flow. It waits for the earlier such messages
/// on its path, and behind the queues of the flows there. But where such messages and the flows
/// together would overload a link, they become flows too, and so get a fair share of it.
class Fabric {
 public:
  /// The caller chooses each flow's number. The numbers index an array, so they should be small.
  using Number = uint32_t;
  struct Ends {
    NodeId source;
    NodeId destination;
    uint32_t traffic_class;
    Blame::Call call;
  };

  Fabric(const Shard& whole, const Params& params, const TimeBase& time_base);

  const Links& links() const { return links_; }
  struct PacketFate {
    enum : uint8_t { Arrives, IsLost, MustFlow } kind;
    double ticks = 0;  ///< Its last flit arrives after this long.
  };
  /// If the packet arrives, all of its time but its latency is added to `transit`. If it must
  /// become a flow, the caller starts that. An urgent packet never must.
  PacketFate sendPacket(const Ends& ends, double bytes, bool is_urgent, Time now,
                        endpoint::Transit& transit);

  /// The flow's first message has `bytes`. With those that will extend it, it has at least
  /// `expected`.
  void start(Number number, const Ends& ends, double bytes, double expected, Time now);
  /// Adds another message to the end of a flow.
  void extend(Number number, double bytes, Time now);
  void stop(Number number, Time now);
  /// Takes in the starts and stops of this time. Returns the flows that are new or have another
  /// rate.
  const std::vector<Number>& solve(Time now);
  /// If `solve` has put some work off, it must be called again at this time.
  std::optional<Time> nextSolve() const { return next_solve_; }
  /// Returns how many bytes a flow has moved since it started.
  double moved(Number number, Time now) const {
    const Flow& flow = flows_[number];
    return flow.moved + (flow.rate * static_cast<double>(now - flow.updated));
  }
  /// Returns how long a message's last packet is under way, once the flow has sent it.
  double latency(Number number) const;
  /// A message of the flow is through now, but for its packets that stand before a slow link.
  /// Returns how long those still take, which is also added to `transit`.
  double waitAtSlowLinks(Number number, double bytes, Time now, endpoint::Transit& transit);
  /// Each message of a flow arrives later by the transmission of this, since single packets had
  /// queued on its path before it started.
  endpoint::Transit behindPackets(Number number) const {
    const Wait& wait = flows_[number].behind_packets;
    return {static_cast<Time>(wait.ticks), 0, 0, {}, endpoint::kNoJob, links_.kindOf(wait.link)};
  }
  double rate(Number number) const { return flows_[number].rate; }
  /// Returns what the flow's time since its start was due to.
  endpoint::Transit causes(Number number, Time now) const;

  /// Returns null in a run without outages.
  Health* health() { return health_ ? &*health_ : nullptr; }
  /// Applies the outages and repairs up to now. It calls `cut` for each flow that has lost a link,
  /// and `cut` must stop that flow.
  void followHealth(Time now, const std::function<void(Number)>& cut);
  /// Returns whether a link of the flow is down. The caller must then stop it.
  bool isCut(Number number) const;

  void report(Results& results) const;
  void serialize(Archive& archive);

 private:
  /// A subflow of a flow. The first one takes the routing's usual paths.
  struct Part {
    MaxMin::Handle subflow;
    Links::Length length;
    double rate;
    double moved;
  };
  /// What holds a flow back at its present rate.
  struct Hindrance {
    double slow = 0;     ///< It would save this share of its time if the slow links were whole.
    double foreign = 0;  ///< It would save this share if its job were alone.
    endpoint::SlowLink slow_link{};
    uint32_t aggressor = endpoint::kNoJob;
    LinkKind bottleneck = kHostLink;

    endpoint::Transit over(double ticks) const {
      return {static_cast<Time>(ticks),
              static_cast<Time>(ticks * slow),
              static_cast<Time>(ticks * foreign),
              slow_link,
              aggressor,
              bottleneck};
    }
  };
  struct Wait {
    double ticks;
    uint32_t link;  ///< The longest part of the wait is for this link.
  };
  struct Flow {
    Ends ends{};
    std::vector<Part> parts;
    Time updated = 0;
    double bytes = 0;
    double expected = 0;  ///< It will have at least this many bytes.
    double moved = 0;     ///< This and the parts' `moved` are as of `updated`.
    double rate = 0;
    double lost = 0;  ///< It has lost this many ticks that are not yet blamed on its `rivals`.
    std::vector<Blame::Rival> rivals;
    Wait behind_packets{};
    Hindrance hindrance;
    endpoint::Transit causes;  ///< It covers the flow's time until `updated`.
    Vote<LinkKind> bottleneck;
    /// It looks for alternatives once the level of its usual paths is below this.
    double retry_level = INFINITY;
    bool has_changed = false;
    bool is_on_detour = false;       ///< It has left its routing's paths for an outage.
    bool is_in_incast = false;       ///< It shares the full link to its destination.
    bool is_in_wide_incast = false;  ///< That link has flows from many sources.

    void serialize(Archive& archive) {
      archive(ends, parts, updated, bytes, expected, moved, rate, lost, rivals, behind_packets,
              hindrance, causes, bottleneck, retry_level, has_changed, is_on_detour, is_in_incast,
              is_in_wide_incast);
    }
  };
  /// The single packets that were sent over a link, in any class, keep it busy for `ticks` after
  /// `since`.
  struct Backlog {
    double ticks = 0;
    double excess = 0;  ///< They need this long of what the link's flows leave of it.
    Time since = 0;
    Blame::Call last{};  ///< This call sent the last of them.

    double at(Time now) const { return std::max(ticks - static_cast<double>(now - since), 0.0); }
  };

  bool joinsRouters(const Ends& ends) const {
    return topology_.routerOf(ends.source) != topology_.routerOf(ends.destination);
  }
  void addUsualPart(Number number);
  void addPart(Number number, double weight);
  void removeParts(Flow& flow);
  /// Adds an alternative path to `spread_`, unless the routing has none or must avoid it.
  bool drawAlternative(const Ends& ends);
  bool adapt(Number number);
  void addAlternatives(Number number);
  void addDetours(Number number);
  void noteChange(const Flow& flow, double bytes, Time now);
  double offerOf(const std::vector<Use>& uses, double weight) const;
  void advance(Flow& flow, Time now);
  /// The flow's old rivals are first charged with what it has lost so far.
  void renewRivals(Flow& flow, const MaxMin::Subflow& usual);
  void findRivals(uint32_t link, std::vector<Blame::Rival>& rivals);
  bool hasManySources(uint32_t link) const;
  void noteJob(uint32_t job);

  // fabric_packets.cc carries the messages of one packet.
  Wait waitOn(const std::vector<Use>& uses, uint32_t traffic_class, Time now) const;
  double bufferTicks(uint32_t link) const {
    return links_.buffer(link) / rates_.link(link).capacity;
  }
  double excessOn(uint32_t link, Time now) const;
  bool crowdsFlows(const std::vector<Use>& uses, Time now) const;
  void addToBacklogs(const std::vector<Use>& uses, double bytes, Blame::Call call, Time now);
  Wait longBacklogOn(const std::vector<Use>& uses, Time now) const;

  // fabric_outages.cc leads flows round the links that are down.
  bool crossesDeadLink(const std::vector<Use>& uses) const;
  bool crossesAvoidedLink(const std::vector<Use>& uses);
  /// Replaces the paths in `spread_` if the routing avoids one of their links, and has another way.
  bool takeDetour(const Ends& ends);

  // causes.cc finds what holds messages back.
  Hindrance hindranceOf(const Flow& flow) const;
  Hindrance hindranceOf(const Ends& ends, const Wait& wait, double service) const;
  double rateOnOtherLinks(const Flow& flow, size_t uses) const;

  /// A packet or a subflow takes the better of this many alternative paths.
  static constexpr int kDraws = 2;

  const Topology& topology_;
  TimeBase time_base_;
  std::string congestion_control_;
  Links links_;
  std::unique_ptr<Routing> routing_;
  MaxMin rates_;
  std::optional<Health> health_;
  std::vector<Random> randoms_;  ///< Each source has its own, so jobs draw independently.
  std::vector<Flow> flows_;
  std::vector<Backlog> backlogs_;
  double long_backlogs_end_ = 0;  ///< From this time on, no backlog is longer than a buffer.
  Time last_solve_ = 0;
  uint64_t changes_ = 0;     ///< This many flows have started or stopped since `last_solve_`.
  bool was_costly_ = false;  ///< That solve had much to do for each change.
  std::optional<Time> next_solve_;
  Blame blame_;
  std::optional<uint32_t> first_job_;
  bool has_several_jobs_ = false;
  struct Totals {
    uint64_t flows = 0;
    double bytes = 0;
    double byte_hops = 0;
    double detoured_bytes = 0;
    double flow_ticks = 0;
    double incast_ticks = 0;
    double wide_incast_ticks = 0;
    bool avoided_slow_link = false;
  } totals_;

  // These are scratch space, and hold nothing between calls.
  Spread spread_;
  std::vector<Use> best_;
  std::vector<Number> changed_;
  std::vector<Number> held_back_;
  std::vector<Blame::Rival> rivals_;
  std::map<uint32_t, std::vector<Blame::Rival>> rivals_on_;
};

}  // namespace orrery::network::flow
