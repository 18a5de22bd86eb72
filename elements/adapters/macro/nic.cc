// SPDX-License-Identifier: BSD-3-Clause
// orrery_macro.nic: the NIC of an SST-macro node, on Orrery's Dragonfly.

#include <sst/core/sst_config.h>

#include <sstmac/hardware/nic/nic.h>
#include <sstmac/hardware/node/node.h>
#include <sstmac/software/process/app.h>
#include <sstmac/software/process/operating_system.h>
#include <sumi-mpi/mpi_message.h>
#include <sumi-mpi/mpi_protocol/mpi_protocol.h>

#include <map>
#include <memory>
#include <optional>

#include "adapters/macro/tracker.h"
#include "contracts/endpoint.h"
#include "engines/sst/eli.h"
#include "engines/sst/event.h"
#include "genz_monitor/sampling.h"

namespace orrery::macro {
namespace {

using monitor::Role;
using sstmac::hw::NetworkMessage;

// SST-macro cuts the ID of a subcomponent to that of its node, so a NIC has only the node's ports.
constexpr const char* kNetworkPort = "rtr";

struct Envelope final : MessageOf<Envelope> {
  static constexpr std::string_view kName = "macro.envelope";
  NetworkMessage* message = nullptr;
  Label label;
  void serialize(Archive& /*archive*/) override {
    sst::exitWith(InputError("SST-macro's messages can neither cross ranks nor be checkpointed"));
  }
};

Label labelOf(NetworkMessage* message) {
  Label label;
  const auto* const between_ranks = dynamic_cast<const sumi::Message*>(message);
  if (!between_ranks) return label;
  label.from = between_ranks->sender();
  label.to = between_ranks->recver();
  label.flow = message->flowId();
  const auto* const mpi = dynamic_cast<const sumi::MpiMessage*>(message);
  if (message->type() == NetworkMessage::rdma_get_request) {
    label.role = Role::Cts;
    std::swap(label.from, label.to);
  } else if (message->type() == NetworkMessage::rdma_get_payload ||
             message->type() == NetworkMessage::rdma_put_payload) {
    label.role = Role::Data;
  } else if (mpi && mpi->stage() == 0 &&
             (mpi->protocol() == sumi::MpiProtocol::EAGER1 ||
              mpi->protocol() == sumi::MpiProtocol::RENDEZVOUS_GET)) {
    label.role = Role::Rts;
  }
  return label;
}

Element describeNic() {
  Element described;
  described.help =
      "This NIC puts an SST-macro node on Orrery's network. It fills the slot 'nic' of "
      "macro.simple_node. Link the node's port 'rtr' to the network's port node%d of its id.";
  described.params = genz_monitor::samplingParams();
  described.params.push_back(Param::integer("seed", "1", "This is the seed of the sampling."));
  return described;
}

}  // namespace

/// Each message is one command to the Dragonfly's NIC, which cuts it into packets.
class Nic final : public sstmac::hw::NIC {
 public:
  static const sst::Documentation& documentation() {
    static const sst::Documentation kDocumentation(describeNic());
    return kDocumentation;
  }
  SST_ELI_REGISTER_SUBCOMPONENT(Nic, "orrery_macro", "nic", SST_ELI_ELEMENT_VERSION(1, 0, 0),
                                documentation().help, sstmac::hw::NIC)
  // NOLINTNEXTLINE(readability-identifier-naming): SST looks for this name.
  static const auto& ELI_getParams() { return documentation().params; }

  Nic(SST::ComponentId_t id, SST::Params& given, sstmac::hw::Node* node);

  std::string toString() const override { return concat("Orrery's NIC ", addr()); }
  void sendManagerMsg(NetworkMessage* message) override { issue(message, true); }
  std::function<void(NetworkMessage*)> dataIoctl() override;

  // Only SST-macro's own switches use these.
  void connectOutput(int /*from*/, int /*to*/, sstmac::EventLink::ptr&& /*link*/) override {}
  void connectInput(int /*from*/, int /*to*/, sstmac::EventLink::ptr&& /*link*/) override {}
  sstmac::LinkHandler* creditHandler(int /*port*/) override { return nullptr; }
  sstmac::LinkHandler* payloadHandler(int /*port*/) override { return nullptr; }

 private:
  void doSend(NetworkMessage* message) override { issue(message, false); }
  void issue(NetworkMessage* message, bool urgent);
  void onEvent(SST::Event* event);

  SST::Link* network_ = nullptr;
  TimeBase time_base_{getCoreTimeBase().getDoubleValue()};
  std::optional<Tracker> tracker_;
  /// It is set while the NIC answers a CTS.
  const Label* cts_ = nullptr;
  uint64_t tickets_ = 0;
  std::map<uint64_t, NetworkMessage*> acknowledgements_;
};

Nic::Nic(SST::ComponentId_t id, SST::Params& given, sstmac::hw::Node* node)
    : NIC(static_cast<uint32_t>(id), given, node) {
  // A node says when its ranks are done, but SST ignores that, since it never registers as primary.
  (node->*&Nic::registerAsPrimaryComponent)();
  const SST::TimeConverter tick = getTimeConverter(getCoreTimeBase());
  sst::guarded(*this, [&] {
    const Params params(describeNic().params, sst::givenParams(given));
    network_ = configureLink(kNetworkPort, tick, new SST::Event::Handler<Nic, &Nic::onEvent>(this));
    if (!network_) throw InputError("port '", kNetworkPort, "' needs a link");
    const monitor::Sampling sampling = genz_monitor::readSampling(params, time_base_);
    if (sampling.one_in == 0 && sampling.only_command == 0) return;
    // There is one for the process, which is as far as SST-macro's MPI reaches.
    static CallSites sites;
    tracker_.emplace(sampling, sites, [this](MessagePtr message) {
      network_->send(new sst::Event(std::move(message)));
    });
  });
}

// A rank cannot be held up once its message has left, as SST-macro still reads that message. So it
// pays for its samples before its next command.
std::function<void(NetworkMessage*)> Nic::dataIoctl() {
  return [this](NetworkMessage* message) {
    if (const Time cost = tracker_ ? tracker_->takeCost(labelOf(message).from) : 0; cost > 0) {
      os_->activeThread()->parentApp()->compute(sstmac::TimeDelta(time_base_.seconds(cost)));
    }
    injectSend(message);
  };
}

void Nic::issue(NetworkMessage* message, bool urgent) {
  auto command = std::make_unique<endpoint::Send>();
  command->destination = message->toaddr();
  command->bytes = message->byteLength();
  command->urgent = urgent;
  if (message->needsAck()) {
    command->ticket = ++tickets_;
    acknowledgements_[command->ticket] = message->cloneInjectionAck();
  }
  auto envelope = std::make_unique<Envelope>();
  envelope->message = message;
  if (tracker_) {
    envelope->label = labelOf(message);
    tracker_->issue(envelope->label, *command, std::exchange(cts_, nullptr), getCurrentSimCycle());
  }
  command->payload.message = std::move(envelope);
  network_->send(new sst::Event(std::move(command)));
}

void Nic::onEvent(SST::Event* event) {
  const MessagePtr message = sst::unwrap(event);
  if (const auto* const sent = message->is<endpoint::Sent>()) {
    sendToNode(acknowledgements_.extract(sent->ticket).mapped());
    return;
  }
  const auto& received = message->as<endpoint::Received>();
  auto& envelope = received.payload.message->as<Envelope>();
  if (tracker_) tracker_->deliver(envelope.label, received.receipt, getCurrentSimCycle());
  if (envelope.label.role == Role::Cts) cts_ = &envelope.label;
  recvMessage(envelope.message);
}

}  // namespace orrery::macro
