// SPDX-License-Identifier: BSD-3-Clause
// The critical path of a run: the chain of events in which each had to wait for the one before.
//
// Every delay in a node is set by some parameter. A time is carried together with how much of it
// each parameter caused, and whoever waits for two things takes over the account of the later one.
// So the last event of a run knows which parameters would have to improve for it to come sooner.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "core/results.h"
#include "core/time.h"

namespace orrery::gpu_node {

/// A parameter that sets a delay. `Network` stands for all that lies between two NICs.
enum class Limit : uint8_t {
  CallTime,
  LaunchLatency,
  FlopRate,
  GpuMemoryBandwidth,
  LoadBandwidth,
  LowLatencyBandwidth,
  SetupLatency,
  StepLatency,
  NvlinkBandwidth,
  NvlinkLatency,
  NvswitchLatency,
  PcieBandwidth,
  PcieLatency,
  PcieSwitchLatency,
  RootLinkBandwidth,
  RootLinkLatency,
  RootComplexLatency,
  HostMemoryBandwidth,
  HostMemoryLatency,
  SocketLinkBandwidth,
  SocketLinkLatency,
  ProxyLatency,
  Network
};
constexpr size_t kLimits = static_cast<size_t>(Limit::Network) + 1;

/// The ticks that each parameter has added to a chain of events.
class CriticalPath {
 public:
  void add(Limit limit, Time ticks) { ticks_[static_cast<size_t>(limit)] += ticks; }
  /// Lists the parameters in the table `gpu_limits`. Returns a line that names the largest.
  std::string report(Results& results, const std::string& driver, const TimeBase& time_base) const;

 private:
  std::array<Time, kLimits> ticks_{};
};

/// A time, with the critical path that led to it.
struct Moment {
  Time time = 0;
  CriticalPath path;

  /// The moment at `end`, which must not be earlier, with the delay counted for `limit`.
  Moment until(Limit limit, Time end) const {
    Moment next{end, path};
    next.path.add(limit, end - time);
    return next;
  }
  Moment after(Limit limit, Time delay) const { return until(limit, time + delay); }
};

inline Moment laterOf(const Moment& a, const Moment& b) { return b.time > a.time ? b : a; }

}  // namespace orrery::gpu_node
