// SPDX-License-Identifier: BSD-3-Clause
#include "network/health.h"

#include <algorithm>
#include <set>

#include "core/shared.h"

namespace orrery::network {
namespace {

enum OutagePart : uint8_t { OfLink, OfRouter };
const std::vector<std::string> kOutageParts{"link", "router"};
/// No time of an outage is later, so a delay can be added to it.
constexpr uint64_t kEndless = uint64_t{1} << 63U;
constexpr size_t kRecentEpochs = 3;

RouterId routerNamed(const Topology& topology, std::string_view word) {
  const int64_t number = parseInteger(word).value_or(-1);
  if (number < 0 || number >= topology.routerCount())
    throw InputError("'", word, "' is not one of the routers 0 to ", topology.routerCount() - 1);
  if (!topology.isUp(number)) throw InputError("router ", word, " is down for the whole run");
  return static_cast<RouterId>(number);
}

uint32_t farEndOf(const Topology& topology, const Topology::Port& port) {
  return topology.firstPort(port.far_router) + port.far_port;
}

/// A link is known by the lower of its two ports. Of parallel links, an outage takes the first that
/// has no other at that time.
uint64_t linkNamed(const Topology& topology, const std::string& name, const Outage& outage,
                   const std::vector<Outage>& earlier) {
  const auto ends = split(name, "- ");
  if (ends.size() != 2) throw InputError("a link is named by its two routers, as in 0-1");
  const RouterId one = routerNamed(topology, ends[0]);
  const RouterId other = routerNamed(topology, ends[1]);
  std::vector<uint32_t> parallel;
  std::set<RouterId> neighbours;
  for (const Topology::Port& port : topology.ports(std::max(one, other))) {
    if (!port.isUp() || port.link_class == kHostLink) continue;
    neighbours.insert(port.far_router);
    if (port.far_router == std::min(one, other)) parallel.push_back(farEndOf(topology, port));
  }
  if (parallel.empty()) {
    std::vector<std::string> names;
    names.reserve(neighbours.size());
    for (const RouterId router : neighbours) names.push_back(concat(router));
    throw InputError("no working link joins those routers; router ", std::max(one, other),
                     " has links to ", names.empty() ? "none" : join(names, ", "));
  }
  const auto is_free = [&](uint32_t link) {
    return std::none_of(earlier.begin(), earlier.end(), [&](const Outage& own) {
      return own.part == OfLink && own.unit == link && own.start < outage.end &&
             outage.start < own.end;
    });
  };
  const auto free = std::find_if(parallel.begin(), parallel.end(), is_free);
  return free == parallel.end() ? parallel.front() : *free;
}

std::vector<OutageSchedule::Part> partsOf(const Topology& topology, const Params& params) {
  std::vector<OutageSchedule::Part> parts{
      {"link", {}, [&](const auto&... given) { return linkNamed(topology, given...); }},
      {"router", {}, [&](const std::string& name, const auto&...) {
         return routerNamed(topology, name);
       }}};
  for (uint32_t number = 0; params.has("link_mtbf") && number < topology.portCount(); ++number) {
    const Topology::Port& port = topology.port(0, number);
    if (port.isUp() && port.link_class != kHostLink && number < farEndOf(topology, port))
      parts[OfLink].units.push_back(number);
  }
  for (RouterId router = 0; router < topology.routerCount(); ++router) {
    if (topology.hasWorkingPort(router)) parts[OfRouter].units.push_back(router);
  }
  return parts;
}

}  // namespace

std::vector<Param> Health::params() {
  return OutageSchedule::params(kOutageParts,
                                "A router has its number. A link has those of its two routers, as "
                                "in 0-1, and stands for one of their parallel links.") +
         std::vector{
             Param::quantity("outage_origin", "s", "0s",
                             "The outages' times count from this time, at which jobs start.")};
}

std::vector<Param> Health::recoveryParams() {
  std::vector<Param> declared{
      Param::quantity("reroute_delay", "s", "1ms",
                      "The routing learns this much later that a link has failed, or is repaired.")
          .atMost("1h"),
      Param::quantity("resend_timeout", "s", "1ms",
                      "A NIC sends a lost packet again this long after its loss.")
          .positive()
          .atMost("1h"),
      Param::integer("resends", "7",
                     "A NIC sends a packet again this often before it gives its message up.")
          .atMost("1e6")};
  for (Param& param : declared)
    param = std::move(param).needs("outages of links or routers", isWanted);
  return declared;
}

bool Health::isWanted(const Params& params) {
  return OutageSchedule::isWanted(params, kOutageParts);
}

std::vector<MeasureInfo> Health::metrics() {
  return {
      {"network_outages", "",
       "This many outages of links and routers began before the last traffic."},
      {"packets_lost", "packets", "This many packets were lost on links that were down."},
      {"flows_cut", "", "Under flows, a link that was down stopped a message this often."},
      {"messages_failed", "messages", "The NICs gave this many messages up, after all resends."}};
}

Health::Health(std::shared_ptr<const Topology> topology, const Params& params, double step_seconds)
    : topology_(std::move(topology)),
      key_(sharingKey(params, graphParams())),
      step_seconds_(step_seconds),
      origin_seconds_(params.number("outage_origin")),
      delay_(stepsOf(params.number("reroute_delay"))),
      timeout_(std::max<uint64_t>(stepsOf(params.number("resend_timeout")), 1)),
      resends_(static_cast<uint32_t>(params.integer("resends"))),
      schedule_(params, partsOf(*topology_, params)),
      next_change_(nextStart()) {}

uint64_t Health::stepsOf(double seconds) const {
  return static_cast<uint64_t>(
      std::min(std::round(seconds / step_seconds_), static_cast<double>(kEndless)));
}

uint64_t Health::nextStart() {
  const Outage* const next =
      schedule_.at(begun_, 0.5 * static_cast<double>(kEndless) * step_seconds_);
  return next ? stepsOf(origin_seconds_ + next->start) : kNoChange;
}

std::vector<uint32_t> Health::portsOf(const Outage& outage) const {
  const auto unit = static_cast<uint32_t>(outage.unit);
  const uint32_t first = outage.part == OfLink ? unit : topology_->firstPort(unit);
  const uint32_t end = outage.part == OfLink ? unit + 1 : topology_->firstPort(unit + 1);
  std::vector<uint32_t> ports;
  for (uint32_t number = first; number < end; ++number) {
    const Topology::Port& port = topology_->port(0, number);
    if (!port.isUp()) continue;
    ports.push_back(number);
    if (port.link_class != kHostLink) ports.push_back(farEndOf(*topology_, port));
  }
  return ports;
}

void Health::limit(const std::vector<uint32_t>& ports, const Outage& outage) {
  for (const uint32_t port : ports) {
    const double before = speed(port);
    speeds_[port] = std::min(before, outage.fails() ? 0 : 1 / outage.slowdown);
  }
}

/// The routing never learns of an outage that is over within its delay.
void Health::change(uint64_t now) {
  for (; nextStart() <= now; ++begun_) {
    const Outage outage = *schedule_.at(begun_, INFINITY);
    live_.push_back({now, stepsOf(origin_seconds_ + outage.end), outage});
  }
  next_change_ = nextStart();
  speeds_.clear();
  std::set<uint32_t> avoided;
  std::vector<Live> remaining;
  for (const Live& live : live_) {
    const bool is_learnt = live.outage.fails() && live.end > live.start + delay_;
    const uint64_t forgotten = live.end + (is_learnt ? delay_ : 0);
    if (now >= forgotten) continue;
    remaining.push_back(live);
    const std::vector<uint32_t> ports = portsOf(live.outage);
    if (now < live.end) limit(ports, live.outage);
    if (is_learnt && now >= live.start + delay_) avoided.insert(ports.begin(), ports.end());
    for (const uint64_t time : {is_learnt ? live.start + delay_ : 0, live.end, forgotten}) {
      if (time > now && time < kEndless) next_change_ = std::min(next_change_, time);
    }
  }
  live_ = std::move(remaining);
  if (!std::equal(avoided.begin(), avoided.end(), avoided_.back().begin(), avoided_.back().end()))
    avoided_.emplace_back(avoided.begin(), avoided.end());
}

std::vector<uint32_t> Health::advance(uint64_t now) {
  Speeds before = speeds_;
  while (next_change_ <= now) change(next_change_);
  for (const auto& [port, own] : speeds_) before.try_emplace(port, 1);
  std::vector<uint32_t> changed;
  for (const auto& [port, own] : before) {
    if (own != speed(port)) changed.push_back(port);
  }
  return changed;
}

const Detours* Health::detours(uint32_t epoch) {
  const std::vector<uint32_t>& ports = avoided_.at(epoch);
  if (ports.empty()) return nullptr;
  if (const auto found = recent_.find(epoch); found != recent_.end()) return found->second.get();
  if (recent_.size() == kRecentEpochs) recent_.erase(recent_.begin());
  std::string key = key_;
  for (const uint32_t port : ports) key += concat(" ", port);
  return (recent_[epoch] = shared<Detours>(key, [&] { return Detours(topology_, ports); })).get();
}

std::unique_ptr<endpoint::Undeliverable> Health::giveUp(uint32_t job, NodeId source,
                                                        NodeId destination, uint64_t now) {
  ++given_up_;
  auto notice = std::make_unique<endpoint::Undeliverable>();
  notice->job = job;
  notice->destination = destination;
  uint64_t retry = kEndless;
  for (const Live& live : live_) {
    if (live.outage.fails()) {
      const uint64_t learnt = live.start + delay_;
      retry = std::min(retry, learnt > now ? learnt : std::max(live.end + delay_, now));
    }
    const auto router = static_cast<RouterId>(live.outage.unit);
    if (live.outage.part != OfRouter || !live.outage.fails() || now >= live.end ||
        (router != topology_->routerOf(source) && router != topology_->routerOf(destination)))
      continue;
    const double left = live.end == kEndless
                            ? INFINITY
                            : static_cast<double>(live.end + delay_ - now) * step_seconds_;
    for (uint32_t port = 0; port < topology_->hostPorts(router); ++port)
      notice->cut_off.push_back({topology_->nodeAt(router, port), left});
  }
  if (retry < kEndless) notice->retry_s = static_cast<double>(retry - now) * step_seconds_;
  return notice;
}

void Health::report(Results& results) const {
  results.most("network_outages", static_cast<double>(begun_));
  results.sum("messages_failed", given_up_);
  if (given_up_ > 0) {
    results.warn(
        "Some messages were given up, since no path led round an outage within their resends; see "
        "messages_failed.");
  }
}

}  // namespace orrery::network
