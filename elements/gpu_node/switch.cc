// SPDX-License-Identifier: BSD-3-Clause
// The PCIe switch, the NVSwitch and the root complex, which is a switch with memory.

#include <map>

#include "core/element.h"
#include "gpu_node/memory.h"

namespace orrery::gpu_node {
namespace {

/// A switch is a crossbar that never blocks. Chunks queue at the links.
class Switch : public Model {
 public:
  Switch(Context& context, const Params& params, Limit limit)
      : context_(context),
        limit_(limit),
        latency_(context.timeBase().ticks(params.number("latency"))) {
    std::map<uint32_t, std::optional<Port>> opened;
    for (const uint32_t number : params.integers("routes")) {
      const auto [port, is_new] = opened.try_emplace(number);
      if (is_new) port->second = context.optionalPort(concat("port", number));
      routes_.push_back(port->second);
    }
  }

  void receive(Port port, MessagePtr message) override {
    auto& packet = message->as<Packet>();
    const Address destination = packet.destination;
    if (destination >= routes_.size() || routes_[destination].value_or(port) == port) {
      throw InputError("routes has no linked port that leads on to address ", destination);
    }
    packet.countDelay(limit_, latency_);
    context_.send(*routes_[destination], std::move(message), latency_);
  }

  void serialize(Archive& /*archive*/) override {}

 private:
  Context& context_;
  Limit limit_;
  Time latency_;
  std::vector<std::optional<Port>> routes_;
};

class RootComplex final : public Switch {
 public:
  RootComplex(Context& context, const Params& params)
      : Switch(context, params, Limit::RootComplexLatency),
        address_(static_cast<Address>(params.integer("address"))),
        memory_(context, params.number("memory_bandwidth"), Limit::HostMemoryBandwidth,
                params.number("memory_latency")) {}

  void receive(Port port, MessagePtr message) override {
    if (message->as<Packet>().destination == address_) {
      memory_.serve(port, std::move(message));
    } else {
      Switch::receive(port, std::move(message));
    }
  }

  void serialize(Archive& archive) override { memory_.serialize(archive); }

 private:
  Address address_;
  Memory memory_;
};

template <Limit kLatency>
std::unique_ptr<Model> buildSwitch(Context& context, const Params& params) {
  return std::make_unique<Switch>(context, params, kLatency);
}

Element describe(const char* help, const char* part, const char* latency,
                 decltype(Element::build) build) {
  return {help,
          std::vector{Param::integers(
              "routes", Param::kRequired,
              "For each address from 0, this is the number of the port that leads to it.")} +
              ofPart(part, {Param::quantity("latency", "s", latency,
                                            "Data takes this long from port to port.")
                                .atMost("1s")}),
          {{"port%d", "It leads to a link.", kLinkProtocol.client()}},
          {},
          {},
          build};
}

Element describePcieSwitch() {
  return describe("It models a PCIe switch.", "pcie_switch", "150ns",
                  buildSwitch<Limit::PcieSwitchLatency>);
}

Element describeNvswitch() {
  return describe("It models all the NVSwitches of a node as one.", "nvswitch", "150ns",
                  buildSwitch<Limit::NvswitchLatency>);
}

Element describeRootComplex() {
  Element described = describe("It models a socket's PCIe root complex, with its memory.",
                               "root_complex", "200ns", buildModel<RootComplex>);
  described.params =
      described.params +
      std::vector{Param::integer("address", Param::kRequired,
                                 "Its address is the number of GPUs plus that of its socket.")
                      .atMost("1e6")} +
      ofPart("root_complex",
             {// Both of Tallent's machines have four channels of DDR4-2133.
              Param::quantity("memory_bandwidth", "B/s", "68.3GB/s",
                              "The socket's memory reads and writes this much in all.")
                  .atLeast("1MB/s"),
              Param::quantity("memory_latency", "s", "100ns",
                              "The socket's memory answers after this time.")
                  .atMost("1s")});
  return described;
}

const bool kRegistered = addElement("gpu_pcie_switch", describePcieSwitch) &&
                         addElement("gpu_nvswitch", describeNvswitch) &&
                         addElement("gpu_root_complex", describeRootComplex);

}  // namespace
}  // namespace orrery::gpu_node
