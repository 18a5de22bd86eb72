// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The monitor on Merlin: a tap on each port of a router tells that router's probe what passes, and
// after the run the probes hand their notes to the collector. None of them sends a timed event.

#include <sst/core/portModule.h>

#include <climits>
#include <memory>
#include <optional>

#include "adapters/merlin/neighbours.h"
#include "adapters/merlin/replay.h"
#include "adapters/merlin/sst_support.h"
#include "engines/run_directory.h"

namespace orrery::merlin {

class Probe final : public SST::Component {
 public:
  static Element describe() {
    Element described;
    described.help = "A probe keeps what the taps on one hr_router see, for the collector.";
    described.params = RouterWatch::params();
    described.ports = {{"collector", "This port leads to the orrery_merlin.collector."},
                       {"router",
                        "This optional port leads to a port that the router does not use. A link "
                        "that may not be cut then keeps the probe and the router on one thread."}};
    return described;
  }
  ORRERY_MERLIN_DOCUMENT()
  SST_ELI_REGISTER_COMPONENT(Probe, "orrery_merlin", "probe", SST_ELI_ELEMENT_VERSION(1, 0, 0),
                             documentation().help, COMPONENT_CATEGORY_NETWORK)

  Probe() = default;
  Probe(SST::ComponentId_t id, SST::Params& params)
      : SST::Component(id), given_(sst::givenParams(params)), name_(getName()) {
    collector_ = configureLink("collector");
    sst::guarded(*this, [&] {
      if (!collector_) throw InputError("port 'collector' needs a link");
      build();
    });
  }

  RouterWatch& watch() { return *watch_; }

  void complete(unsigned phase) override {
    if (phase != 0) return;
    collector_->sendUntimedData(new sst::Event(std::make_unique<RouterNotes>(watch_->takeNotes())));
  }

  void serialize_order(sst::Serializer& ser) override {
    SST::Component::serialize_order(ser);
    SST_SER(collector_);
    sst::serializeThroughArchive(ser, [&](Archive& archive) {
      archive(given_, name_);
      if (archive.loading()) build();
      archive(*watch_);
    });
  }

 private:
  void build() {
    watch_.emplace(Params(RouterWatch::params(), given_));
    neighbours<Probe>()[name_] = this;
  }

  ParamText given_;
  std::string name_;
  SST::Link* collector_ = nullptr;
  std::optional<RouterWatch> watch_;

  ImplementSerializable(orrery::merlin::Probe)
};

/// A packet is marked if Merlin traces it, or if its trace ID is negative. Nothing reads the ID of
/// a packet that is not traced, so the taps borrow it from the first router to the last.
class Tap final : public SST::PortModule {
 public:
  SST_ELI_REGISTER_PORTMODULE(
      Tap, "orrery_merlin", "tap", SST_ELI_ELEMENT_VERSION(1, 0, 0),
      "A tap shows an orrery_merlin.probe what passes one port of an hr_router.")
  SST_ELI_DOCUMENT_PARAMS({"probe", "The router's probe has this full name.", nullptr},
                          {"port", "The tapped port has this number.", nullptr})

  Tap() = default;
  explicit Tap(SST::Params& params)
      : probe_name_(params.find<std::string>("probe")), port_(params.find<uint16_t>("port")) {}

  bool installOnReceive() override { return true; }
  bool installOnSend() override { return true; }

  void interceptHandler(uintptr_t /*key*/, SST::Event*& event, bool& /*cancel*/) override {
    const auto type = static_cast<Base*>(event)->getType();
    if (type != Base::PACKET && type != Base::INTERNAL) return;
    const bool from_host = type == Base::PACKET;
    Packet& packet = packetIn(event, from_host);
    if (from_host) sample(packet);
    const int channel = from_host ? packet.getRouteVN() : static_cast<Internal*>(event)->getVC();
    watch().arrived(port_, channel, headerOf(packet), isTraced(packet) || packet.getTraceID() < 0,
                    from_host, getCurrentSimCycle());
  }

  void eventSent(uintptr_t /*key*/, SST::Event*& event) override {
    const auto type = static_cast<Base*>(event)->getType();
    sst::guarded(*this, [&] {
      if (type == Base::CREDIT) {
        watch().crossed(port_, static_cast<SST::Merlin::credit_event*>(event)->vc,
                        getCurrentSimCycle());
      } else if (type == Base::PACKET || type == Base::INTERNAL) {
        const bool to_host = type == Base::PACKET;
        Packet& packet = packetIn(event, to_host);
        watch().departed(port_, headerOf(packet), to_host, getCurrentSimCycle(),
                         event->getDeliveryTime());
        if (to_host && !isTraced(packet) && packet.getTraceID() < 0)
          requestOf(packet).setTraceID(0);
      }
    });
  }

  void serialize_order(sst::Serializer& ser) override {
    SST::PortModule::serialize_order(ser);
    SST_SER(probe_name_);
    SST_SER(port_);
  }

 private:
  using Request = SST::Interfaces::SimpleNetwork::Request;
  using Base = SST::Merlin::BaseRtrEvent;
  using Packet = SST::Merlin::RtrEvent;
  using Internal = SST::Merlin::internal_router_event;

  static Packet& packetIn(SST::Event* event, bool on_host_link) {
    return on_host_link ? *static_cast<Packet*>(event)
                        : *static_cast<Internal*>(event)->getEncapsulatedEvent();
  }

  static bool isTraced(const Packet& packet) { return packet.getTraceType() != Request::NONE; }

  static Header headerOf(Packet& packet) {
    return {static_cast<uint32_t>(packet.getTrustedSrc()),
            static_cast<uint32_t>(packet.getDest()),
            packet.getTraceID(),
            static_cast<uint32_t>(packet.getSizeInFlits()),
            static_cast<uint64_t>(packet.getSizeInBits() + 7) / 8,
            packet.getInjectionTime()};
  }

  /// Only a router's own event may reach a packet's request.
  static Request& requestOf(Packet& packet) {
    Internal wrapper(&packet);
    Request* const request = wrapper.inspectRequest();
    wrapper.setEncapsulatedEvent(nullptr);
    return *request;
  }

  void sample(Packet& packet) {
    const auto source = static_cast<uint32_t>(packet.getTrustedSrc());
    const bool is_sampled = watch().samples(source);
    if (isTraced(packet)) return;
    const auto number = static_cast<int>(watch().sentBy(source) & INT_MAX);
    if (is_sampled && watch().traces()) {
      requestOf(packet).setTraceType(Request::FULL);
      requestOf(packet).setTraceID(number);
    } else if (is_sampled) {
      requestOf(packet).setTraceID(INT_MIN + number);
    } else if (packet.getTraceID() < 0) {
      requestOf(packet).setTraceID(0);
    }
  }

  RouterWatch& watch() {
    if (!probe_) probe_ = neighbours<Probe>()[probe_name_];
    if (!probe_) {
      sst::exitWith(InputError(getName(), ": the probe '", probe_name_,
                               "' is not on this router's thread; give both the same rank"));
    }
    return probe_->watch();
  }

  std::string probe_name_;
  uint16_t port_ = 0;
  Probe* probe_ = nullptr;

  ImplementSerializable(orrery::merlin::Tap)
};

class Collector final : public SST::Component {
 public:
  static Element describe() {
    Element described;
    described.help =
        "After the run, the collector gives the probes' notes to the Gen-Z monitor, and writes the "
        "run directory.";
    described.params = RunDirectory::params() + replayParams();
    described.ports = {
        {"probe%d", "These ports lead to each orrery_merlin.probe, and are numbered from 0."}};
    return described;
  }
  ORRERY_MERLIN_DOCUMENT()
  SST_ELI_REGISTER_COMPONENT(Collector, "orrery_merlin", "collector",
                             SST_ELI_ELEMENT_VERSION(1, 0, 0), documentation().help,
                             COMPONENT_CATEGORY_NETWORK)

  Collector() = default;
  Collector(SST::ComponentId_t id, SST::Params& params)
      : SST::Component(id), given_(sst::givenParams(params)) {
    while (isPortConnected(nextPort())) links_.push_back(configureLink(nextPort()));
    sst::guarded(*this, [&] {
      replay({}, 0, TimeBase(), checked());  // This refuses bad parameters before the run.
      directory_.emplace(checked());
    });
  }

  void complete(unsigned /*phase*/) override {
    for (SST::Link* const link : links_) {
      while (SST::Event* const event = link->recvUntimedData()) {
        routers_.push_back(std::move(sst::unwrap(event)->as<RouterNotes>()));
      }
    }
  }

  /// Threads and ranks run on to their next synchronization, but nothing counts after the end.
  void finish() override {
    const TimeBase time_base(getCoreTimeBase().getDoubleValue());
    sst::guarded(*this, [&] {
      directory_->write("sst", time_base,
                        replay(std::move(routers_), getEndSimCycle(), time_base, checked()));
    });
  }

  void emergencyShutdown() override {
    if (directory_) directory_->abandon();
  }

  void serialize_order(sst::Serializer& ser) override {
    SST::Component::serialize_order(ser);
    SST_SER(links_);
    sst::serializeThroughArchive(ser, [&](Archive& archive) {
      archive(given_);
      if (archive.loading()) sst::guarded(*this, [&] { directory_.emplace(checked()); });
    });
  }

 private:
  std::string nextPort() const { return concat("probe", links_.size()); }
  Params checked() const { return {describe().params, given_}; }

  ParamText given_;
  std::vector<SST::Link*> links_;
  std::optional<RunDirectory> directory_;
  std::vector<RouterNotes> routers_;

  ImplementSerializable(orrery::merlin::Collector)
};

}  // namespace orrery::merlin
