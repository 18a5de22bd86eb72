// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/critical_path.h"

#include <algorithm>
#include <numeric>

namespace orrery::gpu_node {
namespace {

/// In the order of `Limit`. A name with a dot is the one that the option --set takes.
constexpr std::array<std::string_view, kLimits> kNames{"call_time",
                                                       "gpu.launch_latency",
                                                       "gpu.flop_rate",
                                                       "gpu.memory_bandwidth",
                                                       "gpu.load_bandwidth",
                                                       "low_latency_bandwidth",
                                                       "setup_latency",
                                                       "step_latency",
                                                       "nvlink.bandwidth",
                                                       "nvlink.latency",
                                                       "nvswitch.latency",
                                                       "pcie_link.bandwidth",
                                                       "pcie_link.latency",
                                                       "pcie_switch.latency",
                                                       "root_link.bandwidth",
                                                       "root_link.latency",
                                                       "root_complex.latency",
                                                       "root_complex.memory_bandwidth",
                                                       "root_complex.memory_latency",
                                                       "socket_link.bandwidth",
                                                       "socket_link.latency",
                                                       "nic.proxy_latency",
                                                       "the network"};

/// After the largest, the line names each parameter that has at least this share of the path.
constexpr double kNotableShare = 0.1;

}  // namespace

std::string CriticalPath::report(Results& results, const std::string& driver,
                                 const TimeBase& time_base) const {
  std::array<size_t, kLimits> order{};
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return ticks_[a] > ticks_[b]; });
  const auto whole = static_cast<double>(std::accumulate(ticks_.begin(), ticks_.end(), Time{0}));
  std::string line = "  Limited by nothing that takes a whole tick";
  for (const size_t limit : order) {
    if (ticks_[limit] == 0) break;
    const double share = static_cast<double>(ticks_[limit]) / whole;
    results.row("gpu_limits", {{"driver", driver},
                               {"parameter", kNames[limit]},
                               {"time_s", time_base.seconds(ticks_[limit])},
                               {"share", share}});
    const std::string named = concat(kNames[limit], " (", std::lround(100 * share), "%");
    if (limit == order.front()) {
      line = concat("  Limited by ", named, " of the critical path)");
    } else if (share >= kNotableShare) {
      line += concat(", then ", named, ")");
    }
  }
  return line;
}

}  // namespace orrery::gpu_node
