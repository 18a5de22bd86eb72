// SPDX-License-Identifier: BSD-3-Clause
#include "adapters/merlin/replay.h"

#include <algorithm>
#include <set>

#include "core/text.h"
#include "dragonfly/topology.h"
#include "engines/builtin/engine.h"
#include "genz_monitor/hop_record.h"
#include "genz_monitor/messages.h"

namespace orrery::merlin {
namespace {

using dragonfly::LinkClass;
using genz_monitor::HopRecord;

uint32_t itemOr(const std::vector<uint32_t>& items, uint32_t index, uint32_t fallback) {
  return index < items.size() ? items[index] : fallback;
}

/// Plays the network and the profilers. A NIC is seen only from the router's end of its link.
class Playback final : public Model {
 public:
  Playback(Context& context, std::vector<RouterNotes> routers, Time end, const Params& params)
      : context_(context),
        logs_(context.port("logs")),
        routers_(std::move(routers)),
        end_(end),
        flit_bytes_(params.number("flit_size")),
        groups_(params.integers("groups")),
        ranks_(params.integers("ranks")),
        contexts_(params.integers("contexts")) {
    findWiring();
    for (const RouterNotes& router : routers_) {
      for (const Transit& transit : router.transits) addCues(router, transit);
    }
    std::stable_sort(cues_.begin(), cues_.end(),
                     [](const Cue& a, const Cue& b) { return a.time < b.time; });
  }

  void start() override {
    if (!cues_.empty()) context_.wakeAt(cues_.front().time, 0);
  }

  void wake(uint64_t tag) override {
    const Cue& cue = cues_[tag];
    (this->*cue.play)(*cue.router, *cue.transit);
    if (tag + 1 < cues_.size()) context_.wakeAt(cues_[tag + 1].time, tag + 1);
  }

  /// It runs within one call, so no checkpoint can fall in it.
  void serialize(Archive& /*archive*/) override {}

 private:
  using RouterPort = std::pair<uint32_t, uint16_t>;
  struct Wire {
    RouterPort far_end;
    Time latency;
  };
  struct Cue {
    Time time;
    void (Playback::*play)(const RouterNotes&, const Transit&);
    const RouterNotes* router;
    const Transit* transit;
  };

  /// A config cannot ask SST where a link leads. But the first marked packet out of one end is the
  /// first into the other.
  void findWiring() {
    std::map<std::pair<Header::Identity, Time>, RouterPort> entries;
    for (const RouterNotes& router : routers_) {
      for (const Transit& transit : router.transits) {
        if (transit.from_host || transit.in_count != 0 || transit.arrival > end_) continue;
        entries[{transit.packet.identity(), transit.arrival}] = {router.router, transit.in_port};
      }
    }
    for (const RouterNotes& router : routers_) {
      for (const Transit& transit : router.transits) {
        if (transit.departure > end_ || transit.to_host || transit.out_count != 0) continue;
        const auto next = entries.lower_bound({transit.packet.identity(), transit.departure});
        if (next == entries.end() || next->first.first != transit.packet.identity()) continue;
        wires_[{router.router, transit.out_port}] = {next->second,
                                                     next->first.second - transit.departure};
      }
    }
  }

  void addCues(const RouterNotes& router, const Transit& transit) {
    const auto add = [&](Time time, decltype(Cue::play) play) {
      if (time <= end_) cues_.push_back({time, play, &router, &transit});
    };
    if (transit.from_host) add(transit.arrival, &Playback::inject);
    if (transit.to_host || wires_.count({router.router, transit.out_port}) != 0) {
      add(transit.departure, &Playback::forward);
    }
    if (transit.to_host) add(transit.delivery, &Playback::deliver);
  }

  void inject(const RouterNotes& router, const Transit& transit) {
    const Header& packet = transit.packet;
    const Time sent = context_.timeBase().ticks(static_cast<double>(packet.injected_ns) * 1e-9);
    HopRecord::Hop hop = hopOf(packet, {true, packet.source});
    hop.in = {HopRecord::kHostPort, transit.in_count, seconds(sent)};
    hop.out = {HopRecord::kNetworkPort, transit.in_count, seconds(sent)};
    hop.link = {{false, router.router},
                transit.in_port,
                static_cast<uint8_t>(LinkClass::Host),
                seconds(transit.arrival - sent),
                byteTime(router, transit.in_port)};

    auto sample = std::make_unique<genz_monitor::Sample>();
    sample->call.bytes = packet.bytes;
    sample->call.node = packet.source;
    sample->call.rank = itemOr(ranks_, packet.source, packet.source);
    sample->call.peer = itemOr(ranks_, packet.destination, packet.destination);
    sample->call.context = itemOr(contexts_, packet.source, 0);
    sample->call.count = transit.in_count;
    sample->begin = sample->end = sent;
    sample->truth = hop.truth;
    context_.send(logs_, std::move(sample), 0);
    tell(hop);
  }

  void forward(const RouterNotes& router, const Transit& transit) {
    HopRecord::Hop hop = hopOf(transit.packet, {false, router.router});
    hop.in = {transit.in_port, transit.in_count, seconds(transit.arrival)};
    hop.out = {transit.out_port, transit.out_count, seconds(transit.departure)};
    hop.link = {{true, transit.packet.destination},
                HopRecord::kNetworkPort,
                static_cast<uint8_t>(LinkClass::Host),
                seconds(transit.delivery - transit.departure),
                byteTime(router, transit.out_port)};
    if (!transit.to_host) {
      const Wire& wire = wires_.at({router.router, transit.out_port});
      const auto [far_router, far_port] = wire.far_end;
      const bool is_local = itemOr(groups_, router.router, 0) == itemOr(groups_, far_router, 0);
      hop.link.far_end = {false, far_router};
      hop.link.far_port = far_port;
      hop.link.latency = seconds(wire.latency);
      hop.link.kind = static_cast<uint8_t>(is_local ? LinkClass::Local : LinkClass::Global);
    }
    hop.pipeline = seconds(transit.pipeline);
    hop.credit_stall = seconds(transit.credit_stall);
    hop.output_wait = seconds(transit.output_wait);
    hop.queue_position = transit.queue_position;
    hop.lost_arbitrations = transit.lost_arbitrations;
    tell(hop);
  }

  void deliver(const RouterNotes& /*router*/, const Transit& transit) {
    HopRecord::Hop hop = hopOf(transit.packet, {true, transit.packet.destination});
    hop.in = {HopRecord::kNetworkPort, transit.out_count, seconds(transit.delivery)};
    hop.out = {HopRecord::kHostPort, 0, seconds(transit.delivery)};
    hop.is_last = true;
    tell(hop);
  }

  static HopRecord::Hop hopOf(const Header& packet, HopRecord::Place place) {
    HopRecord::Hop hop;
    hop.place = place;
    hop.source = packet.source;
    hop.destination = packet.destination;
    hop.message = static_cast<uint32_t>(packet.trace_id);
    hop.truth =
        Random::mix(HopRecord::commandIdentity(packet.source, hop.message)) + packet.injected_ns;
    return hop;
  }

  /// Returns 0 for the link of a host that received nothing, whose speed was never shown.
  double byteTime(const RouterNotes& router, uint16_t port) const {
    const auto use = router.first_uses.find(port);
    if (use == router.first_uses.end() || use->second.sent > end_) return 0;
    return seconds(use->second.flitTime()) / flit_bytes_;
  }

  double seconds(Time time) const { return context_.timeBase().seconds(time); }

  void tell(const HopRecord::Hop& hop) {
    auto record = std::make_unique<HopRecord>();
    record->hop = hop;
    context_.send(logs_, std::move(record), 0);
  }

  Context& context_;
  Port logs_;
  std::vector<RouterNotes> routers_;
  Time end_;
  double flit_bytes_;
  std::vector<uint32_t> groups_;
  std::vector<uint32_t> ranks_;
  std::vector<uint32_t> contexts_;
  std::map<RouterPort, Wire> wires_;
  std::vector<Cue> cues_;
};

ParamText partFor(const char* element_name, const Params& params) {
  ParamText part;
  for (const Param& param : element(element_name).params) {
    if (params.all().count(param.name) != 0) part[param.name] = params.text(param.name);
  }
  return part;
}

}  // namespace

std::vector<Param> replayParams() {
  std::set<std::string> left_out{"ship_at_end"};  // It is for logs inside a run.
  std::vector<Param> declared;
  for (const Param& param : element("genz_logs").params + element("genz_server").params) {
    if (left_out.insert(param.name).second) declared.push_back(param);
  }
  return declared +
         std::vector{
             Param::quantity("flit_size", "B", Param::kRequired,
                             "The routers' flits have this size.")
                 .positive(),
             Param::integers("groups", "",
                             "This is the group of each router. Links between groups are compared "
                             "only with one another."),
             Param::integers(
                 "ranks", "",
                 "This is each node's rank across all jobs. By default it is the node's number."),
             Param::integers("contexts", "",
                             "For each node, this is the place in sites that names its job."),
         };
}

Outcome replay(std::vector<RouterNotes> routers, Time end, const TimeBase& time_base,
               const Params& params) {
  std::sort(routers.begin(), routers.end(),
            [](const RouterNotes& a, const RouterNotes& b) { return a.router < b.router; });
  builtin::Engine engine(time_base);
  engine.add("merlin", [&](Context& context) {
    return std::make_unique<Playback>(context, std::move(routers), end, params);
  });
  engine.add("genz_logs", "genz_logs", partFor("genz_logs", params));
  engine.add("genz_server", "genz_server", partFor("genz_server", params));
  engine.link({"merlin", "logs", 1}, {"genz_logs", "network", 1});
  engine.link({"genz_logs", "server", 1}, {"genz_server", "logs0", 1});
  Outcome outcome = engine.run();
  outcome.last_event = end;
  return outcome;
}

}  // namespace orrery::merlin
