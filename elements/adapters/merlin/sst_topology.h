// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "adapters/merlin/routing.h"
#include "adapters/merlin/sst_support.h"

namespace orrery::merlin {

class RoutedEvent final : public SST::Merlin::internal_router_event {
 public:
  RoutedEvent() = default;
  RoutedEvent(SST::Merlin::RtrEvent* packet, const Journey& journey)
      : internal_router_event(packet), journey(journey) {}

  RoutedEvent* clone() override { return new RoutedEvent(*this); }

  void serialize_order(sst::Serializer& ser) override {
    internal_router_event::serialize_order(ser);
    sst::serializeThroughArchive(ser, [&](Archive& archive) { archive(journey); });
  }

  Journey journey;

  ImplementSerializable(orrery::merlin::RoutedEvent)
};

struct NoticeMessage final : MessageOf<NoticeMessage> {
  static constexpr std::string_view kName = "merlin.notice";
  Routing::Notice notice{};
  void serialize(Archive& archive) override { archive(notice); }
};

class Dragonfly final : public SST::Merlin::Topology {
 public:
  using Internal = SST::Merlin::internal_router_event;

  static Element describe() {
    Element described;
    described.help = "This topology gives an hr_router Orrery's Dragonflies and routing policies.";
    described.params = Routing::params();
    described.ports = {{"peer%d",
                        "Under piggyback routing, these ports lead to the other routers of the "
                        "group, by their ids."}};
    described.statistics = {
        {"hops", "hops", "A packet that was delivered here made this many hops between routers."},
        {"detoured", "packets",
         "A packet that was delivered here counts 1 if it left the minimal paths, and otherwise "
         "0."}};
    return described;
  }
  ORRERY_MERLIN_DOCUMENT()
  SST_ELI_REGISTER_SUBCOMPONENT(Dragonfly, "orrery_merlin", "dragonfly",
                                SST_ELI_ELEMENT_VERSION(1, 0, 0), documentation().help,
                                SST::Merlin::Topology)

  Dragonfly() = default;
  Dragonfly(SST::ComponentId_t id, SST::Params& params, int ports, int router, int /*vns*/)
      : Topology(id),
        given_(sst::givenParams(params)),
        here_(router),
        hops_(registerStatistic<uint64_t>("hops")),
        detoured_(registerStatistic<uint64_t>("detoured")) {
    sst::guarded(*this, [&] {
      cycle_ticks_ = std::max<Time>(
          TimeBase(getCoreTimeBase().getDoubleValue()).ticks(Routing::kCycleSeconds), 1);
      sst::takePolicies(*this, Routing::params(), given_);
      routing_.emplace(Params(Routing::params(), given_).requireEffect(), here_);
      checkHost(ports);
      openNoticeLinks();
    });
  }

  void getVCsPerVN(std::vector<int>& channels) override {
    std::fill(channels.begin(), channels.end(), routing_->channels());
  }

  void setOutputBufferCreditArray(const int* free_flits, int channels) override {
    routing_->readQueuesFrom(free_flits, channels);
  }

  PortState getPortState(int port) const override {
    if (static_cast<uint32_t>(port) >= routing_->topology().ports(here_).size) return UNCONNECTED;
    return static_cast<uint32_t>(port) < routing_->topology().hostPorts(here_) ? R2N : R2R;
  }

  /// Merlin's names, for parameters such as "link_bw:global". A slow link has a name to itself.
  std::string getPortLogicalGroup(int port) const override {
    if (getPortState(port) == UNCONNECTED) return "";
    const dragonfly::Topology::Port& link = routing_->topology().port(here_, port);
    if (link.speed != 1) return concat("port", port);
    return link.link_class == dragonfly::LinkClass::Local
               ? "group"
               : routing_->topology().linkKinds()[link.link_class];
  }

  int getEndpointID(int port) override {
    return isHostPort(port) ? static_cast<int>(routing_->endpointAt(port)) : -1;
  }

  std::pair<int, int> getDeliveryPortForEndpointID(int endpoint) override {
    return placeOf(endpoint);
  }

  Internal* process_input(SST::Merlin::RtrEvent* packet) override {
    auto* const event = new RoutedEvent(
        packet, sst::guarded(*this, [&] { return routing_->begin(packet->getDest()); }));
    event->setVC(firstChannel(*event));
    return event;
  }

  void route_packet(int /*port*/, int /*channel*/, Internal* event) override {
    Journey& journey = static_cast<RoutedEvent*>(event)->journey;
    if (const auto hop = sst::guarded(*this, [&] { return routing_->advance(journey, cycle()); })) {
      event->setNextPort(static_cast<int>(hop->port));
      event->setVC(firstChannel(*event) + static_cast<int>(hop->channel));
      awaitNotices();
      return;
    }
    event->setNextPort(placeOf(event->getDest()).second);
    // Toward a host, Merlin checks the credits of the virtual network but spends those of the
    // channel. Only if the two have one number does the NIC's buffer hold packets back.
    event->setVC(event->getVN());
    hops_->addData(journey.hops);
    detoured_->addData(journey.route.detoured ? 1 : 0);
  }

  Internal* process_UntimedData_input(SST::Merlin::RtrEvent* packet) override {
    return new RoutedEvent(packet, {});
  }

  void routeUntimedData(int port, Internal* event, std::vector<int>& out_ports) override {
    if (event->getDest() != SST::Merlin::UNTIMED_BROADCAST_ADDR) {
      out_ports.push_back(portToward(event->getDest()));
      return;
    }
    for (const uint32_t other : routing_->broadcastPorts()) {
      if (static_cast<int>(other) != port) out_ports.push_back(static_cast<int>(other));
    }
  }

  int routeControlPacket(SST::Merlin::CtrlRtrEvent* event) override {
    constexpr int kHere = -1;
    const auto& [address, is_router, is_for_router] = event->getDest();
    if (!is_router && !is_for_router) return portToward(address);
    const auto router = static_cast<RouterId>(is_router ? address : placeOf(address).first);
    return router == here_ ? kHere : static_cast<int>(routing_->portToward(router));
  }

  void serialize_order(sst::Serializer& ser) override {
    Topology::serialize_order(ser);
    SST_SER(hops_);
    SST_SER(detoured_);
    SST_SER(peers_);
    SST_SER(timer_);
    sst::serializeThroughArchive(ser, [&](Archive& archive) {
      archive(given_, here_, cycle_ticks_, awaited_);
      if (archive.loading())
        routing_.emplace(Params(Routing::params(), given_).requireEffect(), here_);
      archive(*routing_);
    });
  }

 private:
  void checkHost(int ports) const {
    const uint32_t needed = routing_->topology().ports(here_).size;
    if (ports < static_cast<int>(needed)) {
      throw InputError("num_ports is ", ports, ", but this router needs ", needed);
    }
    if (routing_->seesAllQueues() && getNumRanks().rank * getNumRanks().thread > 1) {
      throw InputError("routing ", given_.at("routing"),
                       " reads every queue at once, so it cannot run on threads or ranks; run it "
                       "serially, or use ugal-l");
    }
  }

  void openNoticeLinks() {
    const SST::TimeConverter tick = getTimeConverter(getCoreTimeBase());
    for (const RouterId listener : routing_->listeners()) {
      const std::string name = concat("peer", listener);
      if (!isPortConnected(name)) throw InputError("port '", name, "' needs a link");
      peers_.push_back(configureLink(
          name, tick, new SST::Event::Handler<Dragonfly, &Dragonfly::onNotice>(this)));
    }
    timer_ = configureSelfLink("notices", tick,
                               new SST::Event::Handler<Dragonfly, &Dragonfly::onTimer>(this));
  }

  void onNotice(SST::Event* event) {
    sst::guarded(*this, [&] {
      const Routing::Notice notice = sst::unwrap(event)->as<NoticeMessage>().notice;
      if (notice.arrival * cycle_ticks_ < getCurrentSimCycle()) {
        throw InputError("a notice came late; no peer's link may take longer than notice_latency");
      }
      routing_->hear(notice);
    });
    awaitNotices();
  }

  void onTimer(SST::Event* /*nothing*/) {
    if (cycle() != awaited_) return;
    awaited_ = network::kNever;
    for (const Routing::Notice& notice : routing_->runNotices(cycle())) {
      for (SST::Link* const peer : peers_) {
        auto message = std::make_unique<NoticeMessage>();
        message->notice = notice;
        peer->send(new sst::Event(std::move(message)));
      }
    }
    awaitNotices();
  }

  void awaitNotices() {
    if (routing_->nextNoticeCycle() >= awaited_) return;
    awaited_ = routing_->nextNoticeCycle();
    timer_->send((awaited_ * cycle_ticks_) - getCurrentSimCycle(), nullptr);
  }

  Cycle cycle() const { return getCurrentSimCycle() / cycle_ticks_; }

  int firstChannel(Internal& event) const {
    return event.getVN() * static_cast<int>(routing_->channels());
  }

  std::pair<int, int> placeOf(int64_t endpoint) const {
    return sst::guarded(*this, [&] { return routing_->placeOf(endpoint); });
  }

  int portToward(int64_t endpoint) const {
    const auto [router, port] = placeOf(endpoint);
    return router == static_cast<int>(here_) ? port
                                             : static_cast<int>(routing_->portToward(router));
  }

  ParamText given_;
  RouterId here_ = 0;
  SST::Statistics::Statistic<uint64_t>* hops_ = nullptr;
  SST::Statistics::Statistic<uint64_t>* detoured_ = nullptr;
  Time cycle_ticks_ = 1;
  std::optional<Routing> routing_;
  std::vector<SST::Link*> peers_;
  SST::Link* timer_ = nullptr;
  Cycle awaited_ = network::kNever;

  ImplementSerializable(orrery::merlin::Dragonfly)
};

}  // namespace orrery::merlin
