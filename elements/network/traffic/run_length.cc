// SPDX-License-Identifier: BSD-3-Clause
#include "network/traffic/run_length.h"

#include <cmath>

#include "core/error.h"
#include "network/traffic/pattern.h"

namespace orrery::network {
namespace {

// A span can tell something once it is as long as both of these.
constexpr double kFewestPathTimes = 5;
constexpr double kFewestMessagesPerNode = 16;

// An automatic run starts with a span of twice that, and with no fewer than these in all.
constexpr double kFirstPacketTimes = 4000;
constexpr double kFirstPackets = 200'000;
constexpr double kLongestFirstRun = 1e11;

// An automatic run is refused if it would start with more than both of these.
constexpr double kMostFirstPackets = 2e9;
constexpr double kMostFirstPacketsPerNode = 1e5;

Cycle crossingTime(const Topology& topology, const Hardware& hardware) {
  const std::vector<uint32_t> hops = topology.longestPath();
  Cycle cycles = 0;
  for (size_t kind = 0; kind < hops.size(); ++kind)
    cycles += hops[kind] * (Cycle{hardware.links[kind].latency} + hardware.router_latency);
  return cycles;
}

MeasuredSpan givenSpan(const Params& params) {
  const auto cycles = static_cast<Cycle>(params.integer("cycles"));
  const Cycle usual = params.flag("background") ? 0 : cycles / 2;
  const Cycle warmup = params.has("warmup") ? params.integer("warmup") : usual;
  if (warmup >= cycles)
    throw InputError("warmup is ", warmup, ", but must be less than cycles, which is ", cycles);
  return {warmup, cycles};
}

MeasuredSpan firstSpan(const Params& params, double least_cycles) {
  const auto cycles = static_cast<Cycle>(std::ceil(least_cycles / 1000) * 1000);
  const Cycle warmup = params.has("warmup") ? params.integer("warmup") : cycles / 2;
  return {warmup, std::max(cycles, 2 * warmup)};
}

}  // namespace

std::vector<Param> RunLength::params() {
  return {
      Param::integer("cycles", "",
                     "Synthetic traffic runs for this many cycles, warm-up included. By default it "
                     "runs until its figures have converged.")
          .atLeast("1")
          .atMost("1e14")
          .needs(kSynthetic, isSynthetic),
      Param::integer(
          "warmup", "",
          "Measuring starts after this many cycles. By default that is half of the run, or none "
          "beside a job. Without cycles, the run warms up for longer if it must.")
          .atMost("5e13")
          .needs(kSynthetic, isSynthetic),
      Param::flag("background", "off",
                  "Linked nodes send their own messages beside the synthetic traffic. The "
                  "network then runs on after the traffic's cycles. The Python builder sets it.")
          .needs(kSynthetic, isSynthetic),
  };
}

RunLength::RunLength(const Topology& topology, const Hardware& hardware, const Params& params)
    : crossing(crossingTime(topology, hardware)) {
  if (!isSynthetic(params)) return;
  const Hardware::Link& host = hardware.link(kHostLink);
  const uint64_t bytes = messageBytes(params);
  const auto packets = static_cast<double>(hardware.packetsFor(bytes));
  const double message_time = hardware.messageFlits(bytes) * host.cycles_per_flit;
  const double packet_time = message_time / packets;
  const double load = params.number("load");
  const double gap = load > 0 ? message_time / load : 0;
  const double path_time =
      static_cast<double>(crossing) + (2.0 * host.latency) + hardware.router_latency + packet_time;
  shortest = std::max(kFewestPathTimes * path_time, kFewestMessagesPerNode * gap);
  const auto nodes = static_cast<double>(topology.liveNodes().size());
  const double for_packets = std::min(kFirstPackets / (nodes * packets) * gap, kLongestFirstRun);
  usual = std::max({4 * shortest, kFirstPacketTimes * packet_time, for_packets});

  if (params.has("cycles")) {
    mode = params.flag("background") ? Mode::Background : Mode::Fixed;
    first = givenSpan(params);
    return;
  }
  if (params.flag("background")) {
    throw InputError(
        "synthetic traffic beside a job needs cycles, since the network cannot know when the job "
        "ends; give enough to cover the job, or set traffic to none");
  }
  mode = Mode::Automatic;
  const double each = load * usual / packet_time;
  const bool is_costly = each > kMostFirstPacketsPerNode && each * nodes > kMostFirstPackets;
  if (is_costly || usual > 10 * kLongestFirstRun) {
    throw InputError("this traffic needs at least ", usual, " cycles and ", each * nodes,
                     " packets to converge, which is too much for a run that chooses its own "
                     "length; give cycles, or choose ",
                     is_costly ? "larger packets or smaller messages" : "a higher load");
  }
  first = firstSpan(params, usual);
}

}  // namespace orrery::network
