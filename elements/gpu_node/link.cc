// SPDX-License-Identifier: BSD-3-Clause
// NVLink, PCIe and the link between sockets: one model with three sets of defaults.

#include <algorithm>
#include <array>

#include "core/element.h"
#include "gpu_node/packet.h"

namespace orrery::gpu_node {
namespace {

/// The names under which a link's parameters count on the critical path.
struct Limits {
  Limit bandwidth;
  Limit latency;
};

/// A link has one wire in each direction. Each sends chunks in the order of arrival. Words of
/// control slip in between a chunk's packets, so they wait for nothing.
class Link final : public Model {
 public:
  Link(Context& context, const Params& params, Limits limits)
      : context_(context),
        limits_(limits),
        rate_(params.number("bandwidth") * params.number("count")),
        latency_(context.timeBase().ticks(params.number("latency"))),
        payload_(static_cast<uint32_t>(params.number("payload"))),
        header_(params.number("header")),
        reply_(params.number("reply")),
        chunk_bytes_(context.statistic("chunk_bytes")),
        chunk_wait_(context.statistic("chunk_wait")) {
    context.port("a");
    context.port("b");
  }

  void receive(Port port, MessagePtr message) override {
    auto& packet = message->as<Packet>();
    const Time wait = packet.carriesData() ? carry(packet, wires_[port], wires_[1 - port]) : 0;
    if (packet.kind == Packet::Kind::Signal && packet.bytes > 0) stretch(packet);
    packet.countDelay(limits_.latency, latency_);
    context_.send(1 - port, std::move(message), wait + latency_);
  }

  void finish(Results& results) override {
    for (const Port port : {0, 1}) {
      const Wire& wire = wires_[port];
      results.row("gpu_links", {{"link", context_.name()},
                                {"from", port == 0 ? "a" : "b"},
                                {"rate_gb_s", rate_ / 1e9},
                                {"data_bytes", wire.data_bytes},
                                {"header_bytes", wire.header_bytes},
                                {"reply_bytes", wire.reply_bytes}});
    }
  }

  void serialize(Archive& archive) override { archive(wires_); }

 private:
  struct Wire {
    Moment free;
    /// While both wires send, the replies to this one take this share of the other's time.
    double reply_share = 0;
    /// Both wires sent for this long without this one being slowed. An equally long pause cancels
    /// that.
    double overlap_owed_s = 0;
    double data_bytes = 0;
    double header_bytes = 0;
    double reply_bytes = 0;
  };

  /// The flag of a slice ends no sooner than the slice would on an idle wire.
  void stretch(Packet& packet) const {
    const auto packets =
        static_cast<double>(divideUp(packet.bytes, std::min(packet.payload, payload_)));
    const double seconds = (static_cast<double>(packet.bytes) + (packets * header_)) / rate_;
    const Moment first = packet.head(context_.now());
    packet.setMoments(first,
                      laterOf(packet.tail(first.time),
                              first.after(limits_.bandwidth, context_.timeBase().ticks(seconds))));
  }

  /// Books the wire for a chunk, and returns how long its first byte waits.
  Time carry(Packet& packet, Wire& wire, Wire& back) {
    const TimeBase& time = context_.timeBase();
    const Time now = context_.now();
    const Moment first = laterOf(packet.head(now), wire.free);
    const Time start = packet.startAfter(wire.free, now);
    if (time.seconds(start - wire.free.time) > wire.overlap_owed_s) wire.overlap_owed_s = 0;

    packet.payload = std::min(packet.payload, payload_);
    const auto packets = static_cast<double>(divideUp(packet.bytes, packet.payload));
    const auto data = static_cast<double>(packet.bytes);
    const double replies = packets * reply_;
    const double sent = std::max(data + (packets * header_), replies);
    wire.reply_share = replies / (sent + replies);

    // While both wires send, the replies to each slow the other. A chunk's end is fixed as it
    // leaves, so an overlap that a later chunk brings about is made up for by the chunks that
    // follow.
    const double alone_s = sent / rate_;
    const double slowest_s = alone_s / (1 - back.reply_share);
    const double overlap_s =
        std::min(slowest_s, time.seconds(std::max(back.free.time, start) - start));
    back.overlap_owed_s += overlap_s;
    const double paid_s = std::min(slowest_s, overlap_s + wire.overlap_owed_s);
    wire.overlap_owed_s += overlap_s - paid_s;
    const Time busy = time.ticks(alone_s + (paid_s * back.reply_share));
    wire.free =
        packet.freeAfter(wire.free, now, limits_.bandwidth, time.later(start, busy) - start);
    packet.late = first.time - start;
    packet.setMoments(first, laterOf(packet.tail(now), wire.free));

    wire.data_bytes += data;
    wire.header_bytes += packets * header_;
    back.reply_bytes += replies;
    chunk_bytes_.add(data);
    chunk_wait_.add(time.seconds(first.time - now) * 1e9);
    return first.time - now;
  }

  Context& context_;
  Limits limits_;
  double rate_;
  Time latency_;
  uint32_t payload_;
  double header_;
  double reply_;
  Statistic chunk_bytes_;
  Statistic chunk_wait_;
  std::array<Wire, 2> wires_{};
};

template <Limit kBandwidth, Limit kLatency>
std::unique_ptr<Model> buildLink(Context& context, const Params& params) {
  return std::make_unique<Link>(context, params, Limits{kBandwidth, kLatency});
}

std::unique_ptr<Model> buildPcieLink(Context& context, const Params& params) {
  return params.text("part") == "root_link"
             ? buildLink<Limit::RootLinkBandwidth, Limit::RootLinkLatency>(context, params)
             : buildLink<Limit::PcieBandwidth, Limit::PcieLatency>(context, params);
}

struct Defaults {
  const char* bandwidth;
  const char* latency;
  const char* payload;
  const char* header;
  const char* reply;
};

Element describe(const char* help, const char* part, const Defaults& defaults,
                 decltype(Element::build) build) {
  return {help,
          std::vector{Param::integer("count", "1", "This many links are bonded into this one.")
                          .atLeast("1")
                          .atMost("1024")} +
              ofPart(part, {Param::quantity(
                                "bandwidth", "B/s", defaults.bandwidth,
                                "One link carries this much in each direction, headers included.")
                                .atLeast("1MB/s"),
                            Param::quantity("latency", "s", defaults.latency,
                                            "Data takes this long to cross the link.")
                                .atMost("1s"),
                            Param::quantity("payload", "B", defaults.payload,
                                            "A packet carries at most this much data.")
                                .atLeast("1B")
                                .atMost("1MiB"),
                            Param::quantity("header", "B", defaults.header,
                                            "Each packet carries this much besides its data.")
                                .atMost("1MiB"),
                            Param::quantity("reply", "B", defaults.reply,
                                            "For each packet, this much goes the other way: "
                                            "requests, acknowledgements and credits.")
                                .atMost("1MiB")}),
          {{"a", "It leads to one device.", kLinkProtocol.server()},
           {"b", "It leads to the other device.", kLinkProtocol.server()}},
          {{"chunk_bytes", "B", "Each chunk, in either direction, has this much data."},
           {"chunk_wait", "ns", "Each chunk waited this long for the wire."}},
          {},
          build};
}

// NVLink has flits of 16 bytes: one of header, up to 16 of data, and one in response.
Element describeNvlink() {
  return describe(
      "It models an NVLink, or several bonded ones. The defaults are those of NVLink 1.", "nvlink",
      {"20GB/s", "700ns", "256B", "16B", "16B"},
      buildLink<Limit::NvlinkBandwidth, Limit::NvlinkLatency>);
}

// PCIe 3 has 16 lanes of 8 GT/s, coded 128b/130b. A packet has 4 bytes of framing, 16 of header and
// two CRCs of 4. An acknowledgement and a credit of 8 bytes each return. The payload is calibrated
// on the GX8's copy within a switch.
Element describePcie() {
  Element described =
      describe("It models a PCIe link. The defaults are those of 16 lanes of PCIe 3.", "pcie_link",
               {"15.754GB/s", "200ns", "128B", "28B", "16B"}, buildPcieLink);
  described.params.push_back(Param::choice(
      "part", {"pcie_link", "root_link"}, "pcie_link",
      "The table gpu_limits lists this link's parameters under this part of the machine."));
  return described;
}

// QPI makes 9.6 GT/s of two bytes, and moves cache lines. Intel does not publish the coherence
// traffic of a device's write, so `header` and `reply` are calibrated on the DGX-1's all-reduce on
// 8 GPUs, midway between Tallent's rate and Tartan's.
Element describeSocketLink() {
  return describe("It models the link between two sockets. The defaults are those of Intel's QPI.",
                  "socket_link", {"19.2GB/s", "100ns", "64B", "40B", "42B"},
                  buildLink<Limit::SocketLinkBandwidth, Limit::SocketLinkLatency>);
}

const bool kRegistered = addElement("gpu_nvlink", describeNvlink) &&
                         addElement("gpu_pcie_link", describePcie) &&
                         addElement("gpu_socket_link", describeSocketLink);

}  // namespace
}  // namespace orrery::gpu_node
