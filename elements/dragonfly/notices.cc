// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/notices.h"

namespace orrery::dragonfly {

std::vector<Param> CongestionNotices::params() {
  return {
      Param::quantity("notice_period", "s", "10ns", "How often a router judges its global links.")
          .positive()
          .needs("routing piggyback", [](const Params& params) {
            return routingChoice(params).has(RoutingChoice::HearsNotices);
          })};
}

CongestionNotices::CongestionNotices(const Slice& slice, const Params& params)
    : slice_(slice),
      enabled_(routingChoice(params).has(RoutingChoice::HearsNotices)),
      period_(cyclesOf(params, "notice_period")),
      delay_(Cycle{slice.hardware.link(LinkClass::Local).latency + slice.hardware.router_latency} *
             std::max(slice.topology->localDiameter(), 1U)),
      threshold_(params.has("threshold") ? std::optional(params.number("threshold"))
                                         : std::nullopt),
      first_port_(slice.topology->firstPort(
          slice.topology->firstRouter(slice.topology->groupOf(slice.first_router)))) {
  if (!enabled_) return;
  const Topology& topology = *slice.topology;
  const RouterId end = topology.firstRouter(topology.groupOf(slice.end_router - 1) + 1);
  heard_.resize(topology.firstPort(end) - first_port_);
  told_.resize(heard_.size());
  check_cycles_.resize(slice.end_router - slice.first_router);
}

void CongestionNotices::noteChange(RouterId router, Cycle now) {
  const Cycle cycle = ((now / period_) + 1) * period_;
  if (std::exchange(check_cycles_[router - slice_.first_router], cycle) == cycle) return;
  checks_.add(cycle, router);
  next_cycle_ = std::min(next_cycle_, cycle);
}

void CongestionNotices::expect(const Batch::Notice& notice) {
  arrivals_.add(notice.arrival, notice);
  next_cycle_ = std::min(next_cycle_, notice.arrival);
}

std::vector<Batch::Notice> CongestionNotices::runCycle(Cycle now, const NetworkView& view) {
  arrivals_.take(now, [&](const Batch::Notice& notice) {
    heard_[notice.port - first_port_] = notice.congested ? 1 : 0;
  });
  std::vector<Batch::Notice> sent;
  checks_.take(now, [&](RouterId router) { check(router, now, view, sent); });
  for (const Batch::Notice& notice : sent) arrivals_.add(notice.arrival, notice);
  next_cycle_ = std::min(checks_.next(), arrivals_.next());
  return sent;
}

void CongestionNotices::check(RouterId router, Cycle now, const NetworkView& view,
                              std::vector<Batch::Notice>& sent) {
  const Span<Topology::Port> ports = slice_.topology->ports(router);
  double total = 0;
  int others = -1;
  for (uint32_t port = 0; port < ports.size; ++port) {
    if (ports.first[port].link_class != LinkClass::Global) continue;
    total += view.queueLength(router, port);
    ++others;
  }
  for (uint32_t port = 0; port < ports.size; ++port) {
    if (ports.first[port].link_class != LinkClass::Global) continue;
    const double queue = view.queueLength(router, port);
    const bool congested = queue > (2 * (total - queue) / std::max(others, 1)) +
                                       threshold_.value_or(view.defaultThreshold(router, port, 1));
    const uint32_t number = slice_.topology->firstPort(router) + port;
    if (uint8_t& told = told_[number - first_port_]; (told != 0) != congested) {
      told = congested ? 1 : 0;
      sent.push_back({now + delay_, number, congested});
    }
  }
}

}  // namespace orrery::dragonfly
