// SPDX-License-Identifier: BSD-3-Clause
// Back-pressure for each destination, in the manner of Slingshot: only the flows that overload an
// endpoint are slowed, and their excess waits at their sources. Slingshot's own rules are not
// public, so this is a controller with that effect.
//
// A congested endpoint keeps a *round*: the time in which each of its sources may send it one
// packet. A marked packet sets it to an equal share for each source that was heard lately, and
// somewhat more, so that the queue drains. It then shrinks for as long as the link is used less
// than 95%, so sources that want less leave their share to the others.
//
// A source slows down at once, but speeds up only by a step for each packet that is answered, and
// keeps its pace through any pause. So the later bursts of an incast start paced.

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "core/registry.h"
#include "network/packet/congestion/policy.h"

namespace orrery::network {
namespace {

class Backpressure final : public CongestionControl {
 public:
  explicit Backpressure(const Hardware& hardware)
      : flit_cycles_(hardware.link(kHostLink).cycles_per_flit),
        packet_flits_(hardware.flitsFor(hardware.packet_bytes)),
        shortest_round_(kShortestRound * packet_flits_ * flit_cycles_) {}

  std::optional<uint32_t> answer(const Packet& packet, Cycle now) override {
    Endpoint& endpoint = endpoints_[packet.destination];
    const double own = packet.flits * flit_cycles_;
    const auto gap = static_cast<double>(now - std::exchange(endpoint.last_arrival, now));
    const double equal_shares = static_cast<double>(endpoint.hear(packet.source, now)) *
                                packet_flits_ * flit_cycles_ / kAimedUse;
    endpoint.round =
        packet.has(Packet::Congested)
            ? kDrain * equal_shares
            : std::clamp(endpoint.round + (kGain * ((own / kAimedUse) - gap)), 0.0, equal_shares);
    if (endpoint.round <= shortest_round_ && !packet.has(Packet::Paced)) return std::nullopt;
    return static_cast<uint32_t>(std::min<double>(endpoint.round, UINT32_MAX));
  }

  void hear(Flow flow, uint32_t round, Cycle now) override {
    Pace& pace = flows_.try_emplace(flow, Pace{now, packet_flits_}).first->second;
    const double step = kSpeedUp * std::exchange(pace.unanswered_flits, 0) / packet_flits_;
    pace.round = std::max(round, static_cast<uint32_t>(pace.round * (1 - step)));
    if (pace.round <= shortest_round_) flows_.erase(flow);
  }

  Cycle nextSend(Flow flow) const override {
    const auto found = flows_.find(flow);
    if (found == flows_.end()) return 0;
    const Pace& pace = found->second;
    return pace.last_sent + (Cycle{pace.round} * pace.last_flits / packet_flits_);
  }

  bool send(Flow flow, uint32_t flits, Cycle now) override {
    const auto found = flows_.find(flow);
    if (found == flows_.end()) return false;
    found->second = {now, flits, found->second.round, flits};
    return true;
  }

  void serialize(Archive& archive) override { archive(endpoints_, flows_); }

 private:
  static constexpr double kAimedUse = 0.95;
  static constexpr double kDrain = 1.25;
  static constexpr double kSpeedUp = 0.25;
  /// A source learns of a change a round late, so the round must change by less than its error.
  static constexpr double kGain = 0.25;
  static constexpr double kRoundsRemembered = 3;
  static constexpr size_t kFewestRemembered = 16;
  /// With a round of fewer packets than this, one source at most is sending, and needs no pace.
  static constexpr double kShortestRound = 1.5;

  struct Endpoint {
    Cycle last_arrival = 0;
    double round = 0;
    std::deque<std::pair<Cycle, NodeId>> arrivals;
    std::map<NodeId, uint32_t> counts;  ///< Each source has this many of `arrivals`.

    /// Returns how many sources it has heard lately.
    size_t hear(NodeId source, Cycle now) {
      arrivals.emplace_back(now, source);
      ++counts[source];
      while (arrivals.size() > kFewestRemembered &&
             static_cast<double>(now - arrivals.front().first) > kRoundsRemembered * round) {
        if (--counts[arrivals.front().second] == 0) counts.erase(arrivals.front().second);
        arrivals.pop_front();
      }
      return counts.size();
    }
    void serialize(Archive& archive) { archive(last_arrival, round, arrivals, counts); }
  };
  struct Pace {
    Cycle last_sent = 0;
    uint32_t last_flits = 0;
    uint32_t round = 0;
    uint32_t unanswered_flits = 0;
  };

  double flit_cycles_;
  uint32_t packet_flits_;
  double shortest_round_;
  std::map<NodeId, Endpoint> endpoints_;
  std::map<Flow, Pace> flows_;
};

const bool kRegistered = Registry<CongestionChoice>::add(
    "backpressure",
    {CongestionChoice::Marks::AtEndpoints, nullptr,
     [](const Hardware& hardware, const Params&) -> std::unique_ptr<CongestionControl> {
       return std::make_unique<Backpressure>(hardware);
     }});

}  // namespace
}  // namespace orrery::network
