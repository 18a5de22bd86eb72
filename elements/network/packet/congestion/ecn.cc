// SPDX-License-Identifier: BSD-3-Clause
// Explicit congestion notification with DCQCN's control of the rate. A notification cuts a flow's
// rate by half of alpha, which estimates how often it is notified. In each quiet period the rate
// recovers half way to what it was, and after five of those that target rises too.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/registry.h"
#include "network/packet/congestion/policy.h"

namespace orrery::network {
namespace {

constexpr double kAlphaGain = 1.0 / 256;
constexpr uint32_t kFastRecoveryPeriods = 5;
constexpr double kLeastRate = 1e-3;
/// A flow that is this near to the link's rate is no longer paced.
constexpr double kFullRate = 0.99;

class Ecn final : public CongestionControl {
 public:
  Ecn(const Hardware& hardware, const Params& params)
      : flit_cycles_(hardware.link(kHostLink).cycles_per_flit),
        interval_(cyclesOf(params, "ecn_interval")),
        period_(cyclesOf(params, "ecn_period")),
        increase_(params.number("ecn_increase")) {}

  std::optional<uint32_t> answer(const Packet& packet, Cycle now) override {
    if (!packet.has(Packet::Congested)) return std::nullopt;
    Cycle& next = next_notices_[{packet.source, packet.destination}];
    if (now < next) return std::nullopt;
    next = now + interval_;
    return 0;
  }

  void hear(Flow flow, uint32_t /*answer*/, Cycle now) override {
    Rate& rate = flows_.try_emplace(flow, Rate{now, now}).first->second;
    recover(rate, now);
    rate.target = rate.current;
    rate.current = std::max(rate.current * (1 - rate.alpha / 2), kLeastRate);
    rate.alpha += kAlphaGain * (1 - rate.alpha);
    rate.period_start = now;
    rate.quiet_periods = 0;
  }

  Cycle nextSend(Flow flow) const override {
    const auto found = flows_.find(flow);
    return found == flows_.end() ? 0 : found->second.next_send;
  }

  bool send(Flow flow, uint32_t flits, Cycle now) override {
    const auto found = flows_.find(flow);
    if (found == flows_.end()) return false;
    Rate& rate = found->second;
    recover(rate, now);
    const double gap = (flits * flit_cycles_ / rate.current) + rate.remainder;
    rate.next_send = now + static_cast<Cycle>(gap);
    rate.remainder = gap - std::floor(gap);
    if (rate.current >= kFullRate) flows_.erase(found);
    return false;  // The destination needs to see only the marked packets.
  }

  void serialize(Archive& archive) override { archive(next_notices_, flows_); }

 private:
  /// The rates are shares of the host link's.
  struct Rate {
    Cycle next_send = 0;
    Cycle period_start = 0;
    double remainder = 0;  ///< This part of a cycle lengthens the next gap between packets.
    double current = 1;
    double target = 1;
    double alpha = 1;
    uint32_t quiet_periods = 0;
  };

  void recover(Rate& rate, Cycle now) const {
    for (; rate.period_start + period_ <= now && rate.current < kFullRate;
         rate.period_start += period_) {
      rate.alpha *= 1 - kAlphaGain;
      if (++rate.quiet_periods > kFastRecoveryPeriods)
        rate.target = std::min(rate.target + increase_, 1.0);
      rate.current = (rate.current + rate.target) / 2;
    }
  }

  double flit_cycles_;
  Cycle interval_;
  Cycle period_;
  double increase_;
  std::map<Flow, Cycle> next_notices_;
  std::map<Flow, Rate> flows_;
};

std::vector<Param> params() {
  return {Param::quantity("ecn_interval", "s", "50us",
                          "A NIC notifies the source of one flow at most once in this time."),
          Param::quantity("ecn_period", "s", "55us",
                          "A flow's rate recovers by a step in each such period without a "
                          "notification.")
              .positive(),
          Param::number("ecn_increase", "0.001",
                        "After five such steps, each raises the flow's target by this share of the "
                        "host link's rate.")
              .atLeast("1e-5")
              .atMost("1")};
}

const bool kRegistered = Registry<CongestionChoice>::add(
    "ecn",
    {CongestionChoice::Marks::Everywhere, params,
     [](const Hardware& hardware, const Params& given) -> std::unique_ptr<CongestionControl> {
       return std::make_unique<Ecn>(hardware, given);
     }});

}  // namespace
}  // namespace orrery::network
