// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <sst/core/component.h>
#include <sst/core/link.h>

#include <memory>
#include <utility>
#include <vector>

#include "adapters/simple_network/request_message.h"
#include "contracts/endpoint.h"
#include "engines/sst/eli.h"

namespace orrery::simple_network {

/// Carries what endpoints send in `init` and `complete`, when the network itself is not running.
class UntimedHub final : public SST::Component {
 public:
  static Element describe() {
    Element described;
    described.help =
        "The hub carries untimed data between the orrery.simple_network interfaces of one network.";
    described.params = {
        Param::integer("nodes", Param::kRequired, "The nodes' numbers are below this one.")
            .atMost("1e9")};
    described.ports = {
        {"node%d", "Each of these optional ports leads to the port 'untimed_port' of that node."}};
    return described;
  }

  ORRERY_SST_REGISTER(UntimedHub, "untimed_hub", describe())

  UntimedHub() = default;
  UntimedHub(SST::ComponentId_t id, SST::Params& given) : SST::Component(id) {
    sst::guarded(*this, [&] {
      links_.resize(Params(describe().params, sst::givenParams(given)).integer("nodes"));
    });
    for (size_t node = 0; node < links_.size(); ++node) {
      links_[node] = configureLink(concat("node", node), getTimeConverter(getCoreTimeBase()));
    }
  }

  void init(unsigned /*phase*/) override { forwardAll(); }
  void complete(unsigned /*phase*/) override { forwardAll(); }

  void serialize_order(sst::Serializer& ser) override {
    SST::Component::serialize_order(ser);
    SST_SER(links_);
  }

 private:
  void forwardAll() {
    for (SST::Link* const source : links_) {
      while (SST::Event* const event = source ? source->recvUntimedData() : nullptr) {
        forward(source, sst::unwrap(event)->as<endpoint::Send>());
      }
    }
  }

  /// As in Merlin, a broadcast reaches every other endpoint, of whichever job.
  void forward(const SST::Link* source, endpoint::Send& send) {
    if (send.destination == kEveryNode) {
      for (SST::Link* const link : links_) {
        if (!link || link == source) continue;
        auto copy = std::make_unique<RequestMessage>();
        copy->request.reset(send.payload.message->as<RequestMessage>().request->clone());
        link->sendUntimedData(new sst::Event(std::move(copy)));
      }
    } else if (send.destination < links_.size() && links_[send.destination]) {
      links_[send.destination]->sendUntimedData(new sst::Event(std::move(send.payload.message)));
    } else {
      sst::exitWith(InputError(getName(), ": untimed data is addressed to node ", send.destination,
                               ", which has no endpoint"));
    }
  }

  std::vector<SST::Link*> links_;

  ImplementSerializable(orrery::simple_network::UntimedHub)
};

}  // namespace orrery::simple_network
