// SPDX-License-Identifier: BSD-3-Clause
#include "network/hardware.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/error.h"
#include "core/text.h"
#include "network/health.h"
#include "network/packet/congestion/policy.h"
#include "network/traffic/pattern.h"

namespace orrery::network {
namespace {

constexpr uint32_t kMostChannels = 255;
constexpr size_t kMostClasses = 8;
constexpr int64_t kLargestShare = 1000;
constexpr double kMostCycles = 1e9;
constexpr double kMostFlitsPerCycle = 64;
constexpr double kMostCyclesPerFlit = 1e4;
constexpr double kUsualBuffer = 16 << 10;
constexpr double kLargestBuffer = 256 << 20;

uint32_t bytesOf(const Params& params, const std::string& name) {
  const double bytes = params.number(name);
  if (bytes != std::floor(bytes))
    throw InputError(name, " is '", params.text(name), "', but must be whole bytes");
  return static_cast<uint32_t>(bytes);
}

std::vector<uint32_t> readShares(const Params& params) {
  std::vector<uint32_t> shares;
  for (const std::string_view word : split(params.text("class_shares"), ",: ")) {
    const int64_t share = parseInteger(word).value_or(0);
    shares.push_back(share < 1 || share > kLargestShare ? 0 : share);
  }
  if (shares.empty() || shares.size() > kMostClasses ||
      std::count(shares.begin(), shares.end(), 0) > 0) {
    throw InputError("class_shares is '", params.text("class_shares"), "', but takes 1 to ",
                     kMostClasses, " whole numbers from 1 to ", kLargestShare, ", such as 3,1");
  }
  return shares;
}

FineCycle toFine(double cycles) { return std::max<FineCycle>(std::llround(cycles * fine(1)), 1); }

Hardware::Link readLink(const Params& params, const Hardware& hardware, const std::string& name) {
  const std::string bandwidth = name + "_bandwidth";
  const std::string buffer =
      name != "host" && params.has(name + "_buffer") ? name + "_buffer" : "buffer";
  const double flit_per_cycle = hardware.flit_bytes / hardware.cycle_seconds;
  Hardware::Link link{flit_per_cycle / params.number(bandwidth),
                      cyclesOf(params, name + "_latency")};
  if (link.cycles_per_flit < 1 / kMostFlitsPerCycle || link.cycles_per_flit > kMostCyclesPerFlit) {
    throw InputError(bandwidth, " is '", params.text(bandwidth),
                     "', but with this cycle and flit_size must be from ",
                     flit_per_cycle / kMostCyclesPerFlit / 1e9, "GB/s to ",
                     flit_per_cycle * kMostFlitsPerCycle / 1e9, "GB/s");
  }
  const uint32_t packet = hardware.flitsFor(hardware.packet_bytes);
  const double round_trip = ((2.0 * link.latency) + hardware.router_latency) / link.cycles_per_flit;
  // A link at full rate holds this much, since credits return a round trip after a packet's last
  // flit. An unset buffer has as much again, in which a queue can show congestion.
  const double busy = round_trip + packet;
  const double ample = std::ceil(2 * busy / packet) * packet * hardware.flit_bytes;
  const double bytes = params.has(buffer) ? bytesOf(params, buffer)
                                          : std::clamp(ample, kUsualBuffer, kLargestBuffer);
  link.buffer_flits = static_cast<uint32_t>(bytes / hardware.flit_bytes);
  if (link.buffer_flits < packet) {
    throw InputError(buffer, " is ", static_cast<uint64_t>(bytes),
                     "B, but must hold a whole packet: at least ",
                     uint64_t{packet} * hardware.flit_bytes, "B");
  }
  // A buffer of less than a round trip starves its link, so that any queue is a reason to detour.
  if (link.buffer_flits >= round_trip)
    link.busy_flits = static_cast<uint32_t>(std::min(busy, link.buffer_flits / 2.0));
  return link;
}

void readNicLimits(const Params& params, Hardware& hardware) {
  if (params.has("nic_message_rate"))
    hardware.nic_message_time =
        toFine(1 / (params.number("nic_message_rate") * hardware.cycle_seconds));
  if (!params.has("nic_bandwidth")) return;
  if (params.number("nic_bandwidth") < params.number("host_bandwidth")) {
    throw InputError("nic_bandwidth is '", params.text("nic_bandwidth"),
                     "', but counts both directions, so it must be at least the host_bandwidth of ",
                     params.text("host_bandwidth"));
  }
  hardware.nic_flit_time =
      toFine(hardware.flit_bytes / (params.number("nic_bandwidth") * hardware.cycle_seconds));
}

/// A queue holds at most a buffer for each channel, less the packet that is joining it.
uint32_t markFlits(const Params& params, const Hardware& hardware, const Hardware::Link& link) {
  const uint32_t longest = link.buffer_flits - hardware.flitsFor(hardware.packet_bytes);
  if (longest <= link.busy_flits) {
    throw InputError("congestion_control is ", params.text("congestion_control"),
                     ", but the buffers are too small for a queue to show; give a larger buffer");
  }
  const double share = params.number("congestion_threshold");
  return link.busy_flits + static_cast<uint32_t>(share * (longest - link.busy_flits - 1));
}

constexpr const char* kLinkedNodes = "nodes that send their own messages, such as those of a job";

bool carriesNodes(const Params& params) {
  return !isSynthetic(params) || params.flag("background");
}

bool hasClasses(const Params& params) { return readShares(params).size() > 1; }

}  // namespace

uint32_t cyclesOf(const Params& params, const std::string& name, std::optional<double> cycle_s) {
  constexpr double kRoundingNoise = 1e-12;
  const double cycles = std::ceil(
      params.number(name) / (cycle_s ? *cycle_s : params.number("cycle")) * (1 - kRoundingNoise));
  if (cycles > kMostCycles)
    throw InputError(name, " is '", params.text(name), "', but can be at most 10^9 cycles");
  return static_cast<uint32_t>(cycles);
}

Time cycleTicks(const TimeBase& time_base, const Params& params) {
  const double cycle = params.number("cycle");
  const Time ticks = time_base.ticks(cycle);
  if (std::abs(time_base.seconds(ticks) - cycle) > 1e-9 * cycle) {
    throw InputError("cycle is '", params.text("cycle"),
                     "', but must be a whole number of ticks of ", time_base.seconds(1),
                     " s; change it, or choose a finer --timebase");
  }
  return ticks;
}

// The defaults are the set-up of Mollah et al., Section 4, with a cycle of 1 ns and flits of 64
// bytes.
std::vector<Param> Hardware::params() {
  std::vector<Param> declared{
      Param::quantity("cycle", "s", "1ns",
                      "The routers' clock has this period. Latencies are rounded up to it.")
          .positive(),
      Param::quantity("flit_size", "B", "64B",
                      "Buffer space and link time are counted in flits of this size.")
          .atLeast("1B")
          .atMost("1MiB"),
      Param::quantity("packet_size", "B", "64B", "A packet carries at most this much payload.")
          .atLeast("1B")
          .atMost("16MiB"),
      Param::quantity("packet_header", "B", "0B",
                      "Each packet carries this much besides its payload.")
          .atMost("1MiB"),
  };
  std::vector<std::string> kinds = allLinkKinds();
  kinds.insert(kinds.begin(), "host");
  for (const std::string& name : kinds) {
    declared.push_back(Param::quantity(name + "_bandwidth", "B/s", "64GB/s",
                                       "A " + name + " link carries this much in each direction.")
                           .positive());
    declared.push_back(Param::quantity(name + "_latency", "s", "10ns",
                                       "A flit or a credit takes this long on a " + name + " link.")
                           .positive());
    if (name == "host") continue;
    declared.push_back(Param::quantity(name + "_buffer", "B", "",
                                       "On " + name + " links, this takes the place of buffer.")
                           .positive()
                           .atMost("256MiB"));
  }
  return declared +
         std::vector<Param>{
             Param::quantity("router_latency", "s", "2ns",
                             "A packet takes this long from winning a router's crossbar to "
                             "reaching the output link."),
             Param::quantity("nic_latency", "s", "100ns",
                             "A NIC takes this long from a node's command to its first packet.")
                 .positive()
                 .needs(kLinkedNodes, carriesNodes),
             Param::number("nic_message_rate", "",
                           "A NIC starts at most this many messages in a second. By default "
                           "there is no such limit.")
                 .atLeast("1000"),
             Param::quantity("nic_bandwidth", "B/s", "",
                             "A NIC moves at most this much in both directions together. By "
                             "default only its link limits it.")
                 .positive(),
             Param::integer("nic_interleave", "1",
                            "A NIC takes packets in turn from this many of its waiting messages.")
                 .atLeast("1")
                 .atMost("1024")
                 .needs(kLinkedNodes, carriesNodes),
             Param::number("speedup", "2.5",
                           "A port of the crossbar is this many times as fast as the fastest link.")
                 .atLeast("1")
                 .atMost("64"),
             Param::quantity("buffer", "B", "",
                             "Each virtual channel has an input buffer of this size. By default it "
                             "is 16KiB, or twice what a busy link has under way if that is more.")
                 .positive()
                 .atMost("256MiB"),
             Param::choice("arbitration", {"oldest", "round-robin"}, "oldest",
                           "Scarce credits go to the packet that entered the network first, or "
                           "to each waiting input in turn."),
             Param::integer("virtual_channels", "",
                            "Each port has this many virtual channels for each traffic class. By "
                            "default it has as many as the routing needs, and any other number "
                            "must be a multiple of that.")
                 .atLeast("1")
                 .atMost(concat(kMostChannels)),
             Param::flag("allow_deadlock", "off",
                         "The network runs even with too few virtual channels, to study deadlock.")
                 .needs("virtual_channels",
                        [](const Params& params) { return params.has("virtual_channels"); }),
             Param::text(
                 "class_shares", "1",
                 "Each traffic class has a number here, as in 3,1, which is its share of a link "
                 "that several want. Each class has its own virtual channels.")
                 .needs(kLinkedNodes, carriesNodes),
             Param::choice("class_arbitration", {"priority", "shares"}, "shares",
                           "A link goes to the lowest traffic class that wants it, or to each by "
                           "its share.")
                 .needs("several classes in class_shares", hasClasses),
         } +
         congestionParams();
}

Hardware::Hardware(const Topology& topology, const Params& params)
    : cycle_seconds(params.number("cycle")),
      flit_bytes(bytesOf(params, "flit_size")),
      header_bytes(bytesOf(params, "packet_header")),
      packet_bytes(bytesOf(params, "packet_size")),
      router_latency(cyclesOf(params, "router_latency")),
      nic_latency(cyclesOf(params, "nic_latency")),
      nic_interleave(static_cast<uint32_t>(params.integer("nic_interleave"))),
      oldest_first(params.text("arbitration") == "oldest"),
      class_shares(readShares(params)),
      strict_priority(params.text("class_arbitration") == "priority") {
  if (flitsFor(packet_bytes) > UINT16_MAX) {
    throw InputError("packet_size is '", params.text("packet_size"),
                     "', but a packet can have at most ", UINT16_MAX, " flits");
  }
  double fastest = kMostCyclesPerFlit;
  for (const std::string& kind : topology.linkKinds()) {
    links.push_back(readLink(params, *this, kind));
    fastest = std::min(fastest, links.back().cycles_per_flit);
  }
  crossbar_flit_time = toFine(fastest / params.number("speedup"));
  readNicLimits(params, *this);
  for (size_t kind = 0; kind < links.size(); ++kind) {
    if (congestionChoice(params).marksOn(static_cast<LinkKind>(kind)))
      links[kind].mark_flits = markFlits(params, *this, links[kind]);
  }

  const uint32_t needed = topology.channelsNeeded(params);
  if (needed > kMostChannels) {
    throw InputError("paths on this wiring are so long that routing ", params.text("routing"),
                     " needs ", needed, " virtual channels; the most is ", kMostChannels);
  }
  const auto given = params.has("virtual_channels")
                         ? static_cast<uint32_t>(params.integer("virtual_channels"))
                         : needed;
  if (given < needed && !params.flag("allow_deadlock")) {
    throw InputError("virtual_channels is ", given, ", but routing ", params.text("routing"),
                     " needs at least ", needed, " on this network to be free of deadlock");
  }
  if (given > needed && given % needed != 0) {
    throw InputError("virtual_channels is ", given, ", but routing ", params.text("routing"),
                     " would leave ", given % needed, " unused; give a multiple of ", needed);
  }
  channels_per_set = std::min(given, needed);
  channel_sets = given / channels_per_set;
  detour_channels = Health::isWanted(params) ? Detours::kChannels : 0;
  channels_per_set += detour_channels;
  if (channels() > kMostChannels) {
    throw InputError("class_shares gives ", classes(), " classes, which need ", channels(),
                     " virtual channels in all; the most is ", kMostChannels);
  }
}

uint32_t Hardware::largestBuffer() const {
  uint32_t flits = 0;
  for (const Link& link : links) flits = std::max(flits, link.buffer_flits);
  return flits;
}

double Hardware::messageFlits(uint64_t message_bytes) const {
  const uint64_t whole_packets = packetsFor(message_bytes) - 1;
  return (static_cast<double>(whole_packets) * flitsFor(packet_bytes)) +
         flitsFor(message_bytes - (whole_packets * packet_bytes));
}

FineCycle Hardware::flitTime(const Topology::Port& port) const {
  return toFine(link(port.link_class).cycles_per_flit / port.speed);
}

}  // namespace orrery::network
