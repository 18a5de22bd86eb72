// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/notices.h"

namespace orrery::dragonfly {

std::vector<Param> CongestionNotices::params() {
  return {Param::quantity("notice_period", "s", "10ns",
                          "Under piggyback routing, a router judges this often whether its global "
                          "links are congested.")
              .positive()
              .needs("routing piggyback", [](const Params& params) {
                return routingChoice(params).has(RoutingChoice::HearsNotices);
              })};
}

CongestionNotices::CongestionNotices(const Topology& topology, RouterId first, RouterId end,
                                     Cycle period, Cycle hop_cycles, const Params& params)
    : topology_(topology),
      first_router_(first),
      period_(period),
      delay_(hop_cycles * std::max(topology.localDiameter(), 1U)),
      threshold_(params.has("threshold") ? std::optional(params.number("threshold"))
                                         : std::nullopt),
      first_port_(topology.firstPort(topology.firstRouter(topology.groupOf(first)))),
      heard_(topology.firstPort(topology.firstRouter(topology.groupOf(end - 1) + 1)) - first_port_),
      told_(heard_.size()),
      check_cycles_(end - first) {}

void CongestionNotices::noteChange(RouterId router, Cycle now) {
  const Cycle cycle = ((now / period_) + 1) * period_;
  if (std::exchange(check_cycles_[router - first_router_], cycle) == cycle) return;
  checks_.add(cycle, router);
  next_cycle_ = std::min(next_cycle_, cycle);
}

void CongestionNotices::expect(const Notice& notice) {
  arrivals_.add(notice.arrival, notice);
  next_cycle_ = std::min(next_cycle_, notice.arrival);
}

std::vector<CongestionNotices::Notice> CongestionNotices::runCycle(Cycle now,
                                                                   const NetworkView& view) {
  arrivals_.take(now, [&](const Notice& notice) {
    heard_[notice.port - first_port_] = notice.congested ? 1 : 0;
  });
  std::vector<Notice> sent;
  checks_.take(now, [&](RouterId router) { check(router, now, view, sent); });
  for (const Notice& notice : sent) arrivals_.add(notice.arrival, notice);
  next_cycle_ = std::min(checks_.next(), arrivals_.next());
  return sent;
}

void CongestionNotices::check(RouterId router, Cycle now, const NetworkView& view,
                              std::vector<Notice>& sent) {
  const Span<Topology::Port> ports = topology_.ports(router);
  const auto isWorkingGlobal = [&](uint32_t port) {
    return ports.first[port].isUp() && ports.first[port].link_class == LinkClass::Global;
  };
  double total = 0;
  int others = -1;
  for (uint32_t port = 0; port < ports.size; ++port) {
    if (!isWorkingGlobal(port)) continue;
    total += view.queueLength(router, port);
    ++others;
  }
  for (uint32_t port = 0; port < ports.size; ++port) {
    if (!isWorkingGlobal(port)) continue;
    const double queue = view.queueLength(router, port);
    const bool congested = queue > (2 * (total - queue) / std::max(others, 1)) +
                                       threshold_.value_or(view.defaultThreshold(router, port, 1));
    const uint32_t number = topology_.firstPort(router) + port;
    if (uint8_t& told = told_[number - first_port_]; (told != 0) != congested) {
      told = congested ? 1 : 0;
      sent.push_back({now + delay_, number, congested});
    }
  }
}

}  // namespace orrery::dragonfly
