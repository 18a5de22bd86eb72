// SPDX-License-Identifier: BSD-3-Clause
// orrery.simple_network: SST's SimpleNetwork interface, on one NIC of the network.

#include <sst/core/sst_config.h>

#include <sst/core/shared/sharedArray.h>

#include <cmath>
#include <deque>
#include <map>
#include <utility>

#include "adapters/simple_network/request_message.h"
#include "adapters/simple_network/untimed_hub.h"
#include "core/in_order.h"
#include "core/text.h"

namespace orrery::simple_network {
namespace {

Element describeInterface() {
  Element described;
  described.help =
      "This interface drives one NIC of Orrery's network for any user of SimpleNetwork.";
  described.params = {
      Param::integer("node", Param::kRequired,
                     "The interface drives the network's port node%d of this number.")
          .atMost("1e9"),
      Param::quantity("link_bw", "B/s", "64GB/s", "This must equal the network's host_bandwidth.")
          .positive(),
      Param::quantity("nic_latency", "s", "100ns", "This must equal the network's nic_latency."),
      Param::quantity(
          "output_buf_size", "B", "1kB",
          "This much may wait on each virtual network, besides what the NIC is already sending."),
      Param::integer(
          "classes", "1",
          "The network has this many traffic classes, which the virtual networks take in turn.")
          .atLeast("1")
          .atMost("255"),
      Param::text("vn_remap", "",
                  "This lists the traffic class of each virtual network, as in [1, 0]. By default "
                  "they take the classes in turn."),
      Param::flag("use_nid_remap", "off",
                  "Requests address the nodes of a job by their logical_nid."),
      Param::integer("job_id", "0", "With use_nid_remap, the node belongs to this job.")
          .atLeast("-1"),
      Param::integer("job_size", "1", "With use_nid_remap, the node's job has this many nodes.")
          .atLeast("1")
          .atMost("1e9"),
      Param::integer("logical_nid", "0",
                     "With use_nid_remap, the node has this number in its job."),
      Param::text("port_name", "rtr_port",
                  "An interface that is loaded anonymously uses this port of its parent."),
  };
  described.ports = {{"rtr_port", "This port leads to the network's port node%d."},
                     {"untimed_port", "This optional port leads to an orrery.untimed_hub."}};
  described.statistics = {
      {"packet_latency", "ns",
       "A request took this long from its send until it could be received."},
      {"send_bit_count", "bits", "A request that was sent had this many bits."},
      {"reordered", "requests",
       "A request counts 1 if it overtook an earlier one from the same source."}};
  return described;
}

}  // namespace

/// It is ready once constructed, since some parents never forward `init`, `setup` or `finish`.
class Interface final : public SST::Interfaces::SimpleNetwork {
 public:
  static const sst::Documentation& documentation() {
    static const sst::Documentation kDocumentation(describeInterface());
    return kDocumentation;
  }
  SST_ELI_REGISTER_SUBCOMPONENT(Interface, "orrery", "simple_network",
                                SST_ELI_ELEMENT_VERSION(1, 0, 0), documentation().help,
                                SST::Interfaces::SimpleNetwork)
  ORRERY_SST_DOCUMENT()

  Interface() = default;
  Interface(SST::ComponentId_t id, SST::Params& given, int vns);

  bool send(Request* request, int vn) override;
  Request* recv(int vn) override;
  void sendUntimedData(Request* request) override;
  Request* recvUntimedData() override;

  /// A request of any size fits, so none can wait for ever. The one on the link takes no room.
  bool spaceToSend(int vn, int /*bits*/) override {
    return channel(vn).unsent_bytes <= window_bytes_ + channel(vn).latest_bytes;
  }
  bool requestToReceive(int vn) override { return !channel(vn).arrived.empty(); }
  void setNotifyOnReceive(HandlerBase* handler) override { on_receive_ = handler; }
  void setNotifyOnSend(HandlerBase* handler) override { on_send_ = handler; }
  bool isNetworkInitialized() const override { return true; }
  nid_t getEndpointID() const override { return id_; }
  const SST::UnitAlgebra& getLinkBW() const override { return bandwidth_; }

  void serialize_order(sst::Serializer& ser) override;

 private:
  /// This is one virtual network, or VN.
  struct Channel {
    uint8_t traffic_class = 0;
    uint64_t unsent_bytes = 0;
    uint64_t latest_bytes = 0;
    InOrder<RequestMessage> order;
    std::deque<RequestMessage> arrived;
    void serialize(Archive& archive) {
      archive(traffic_class, unsent_bytes, latest_bytes, order, arrived);
    }
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    sst::exitWith(InputError(getName(), ": ", parts...));
  }
  Channel& channel(int vn) {
    if (static_cast<size_t>(vn) >= channels_.size()) {
      refuse("VN ", vn, " is used, but its parent asked for only ", channels_.size());
    }
    return channels_[vn];
  }
  void configure(const Params& params);
  void readClasses(const Params& params);
  void joinJob(const Params& params);
  uint32_t nodeOf(nid_t id) const;
  void onEvent(SST::Event* event);
  void accept(uint32_t source, RequestMessage& carried);
  static void notify(HandlerBase*& handler, int vn);

  SST::Link* nic_ = nullptr;
  SST::Link* hub_ = nullptr;
  HandlerBase* on_receive_ = nullptr;
  HandlerBase* on_send_ = nullptr;
  SST::Statistics::Statistic<uint64_t>* packet_latency_ = nullptr;
  SST::Statistics::Statistic<uint64_t>* send_bit_count_ = nullptr;
  SST::Statistics::Statistic<uint64_t>* reordered_ = nullptr;
  SST::UnitAlgebra bandwidth_;
  SST::Shared::SharedArray<nid_t> job_nodes_;
  bool remaps_ = false;
  nid_t id_ = 0;
  uint64_t window_bytes_ = 0;
  TimeBase time_base_;
  std::deque<Channel> channels_;

  ImplementSerializable(orrery::simple_network::Interface)
};

Interface::Interface(SST::ComponentId_t id, SST::Params& given, int vns)
    : SimpleNetwork(id),
      packet_latency_(registerStatistic<uint64_t>("packet_latency")),
      send_bit_count_(registerStatistic<uint64_t>("send_bit_count")),
      reordered_(registerStatistic<uint64_t>("reordered")),
      time_base_(getCoreTimeBase().getDoubleValue()),
      channels_(vns) {
  const std::vector<Param> declared = describeInterface().params;
  ParamText texts = sst::givenParams(given);
  if (isAnonymous()) {  // Its parent then passes on parameters of its own.
    ParamText known;
    for (const Param& param : declared) known.insert(texts.extract(param.name));
    texts = std::move(known);
  }
  sst::guarded(*this, [&] { configure(Params(declared, texts)); });
}

void Interface::configure(const Params& params) {
  const SST::TimeConverter tick = getTimeConverter(getCoreTimeBase());
  const std::string port = isAnonymous() ? params.text("port_name") : "rtr_port";
  nic_ = configureLink(port, tick, new SST::Event::Handler<Interface, &Interface::onEvent>(this));
  if (!nic_) throw InputError("port '", port, "' needs a link");
  if (!isAnonymous()) hub_ = configureLink("untimed_port", tick);

  const double bandwidth = params.number("link_bw");
  bandwidth_ = SST::UnitAlgebra(concat(std::llround(8 * bandwidth), "b/s"));
  window_bytes_ =
      std::llround(params.number("output_buf_size") + (bandwidth * params.number("nic_latency")));
  id_ = params.integer("node");
  readClasses(params);
  if (params.flag("use_nid_remap")) joinJob(params);
}

void Interface::readClasses(const Params& params) {
  const int64_t classes = params.integer("classes");
  const auto words = split(params.text("vn_remap"), "[], ");
  for (size_t vn = 0; vn < channels_.size(); ++vn) {
    int64_t number = static_cast<int64_t>(vn) % classes;
    if (!words.empty()) {
      number = words.size() == channels_.size() ? parseInteger(words[vn]).value_or(-1) : -1;
    }
    if (number < 0 || number >= classes) {
      throw InputError("vn_remap is '", params.text("vn_remap"), "', but must list a class below ",
                       classes, " for each of ", channels_.size(), " VNs");
    }
    channels_[vn].traffic_class = static_cast<uint8_t>(number);
  }
}

// SST spreads what constructors wrote to all ranks before the first round of `init`.
void Interface::joinJob(const Params& params) {
  const int64_t size = params.integer("job_size");
  const int64_t logical = params.integer("logical_nid");
  if (logical >= size) {
    throw InputError("logical_nid is ", logical, ", but must be below job_size, which is ", size);
  }
  job_nodes_.initialize(concat("orrery.job", params.integer("job_id")), size, -1);
  job_nodes_.write(static_cast<int>(logical), std::exchange(id_, logical));
  job_nodes_.publish();
  remaps_ = true;
}

uint32_t Interface::nodeOf(nid_t id) const {
  nid_t node = id;
  if (remaps_) {
    node = static_cast<size_t>(id) < job_nodes_.size() ? job_nodes_[static_cast<int>(id)] : -1;
  }
  if (node < 0 || node >= kEveryNode) {
    refuse("a request is addressed to ", id, ", which is no node", remaps_ ? " of its job" : "");
  }
  return static_cast<uint32_t>(node);
}

bool Interface::send(Request* request, int vn) {
  if (!spaceToSend(vn, 0)) return false;
  Channel& used = channel(vn);
  auto command = std::make_unique<endpoint::Send>();
  command->destination = nodeOf(request->dest);
  command->bytes = (request->size_in_bits + 7) / 8;
  command->ticket = 1 + vn + (command->bytes * channels_.size());
  command->traffic_class = used.traffic_class;
  used.latest_bytes = command->bytes;
  used.unsent_bytes += command->bytes;
  send_bit_count_->addData(request->size_in_bits);

  auto carried = std::make_unique<RequestMessage>();
  request->vn = carried->vn = vn;
  carried->request.reset(request);
  carried->sequence = used.order.nextTo(command->destination);
  carried->sent = getCurrentSimCycle();
  command->payload.message = std::move(carried);
  nic_->send(new sst::Event(std::move(command)));
  return true;
}

Request* Interface::recv(int vn) {
  std::deque<RequestMessage>& arrived = channel(vn).arrived;
  if (arrived.empty()) return nullptr;
  Request* const request = arrived.front().request.release();
  arrived.pop_front();
  return request;
}

void Interface::onEvent(SST::Event* event) {
  sst::guarded(*this, [&] {
    const MessagePtr message = sst::unwrap(event);
    if (const auto* const sent = message->is<endpoint::Sent>()) {
      const auto vn = static_cast<int>((sent->ticket - 1) % channels_.size());
      channel(vn).unsent_bytes -= (sent->ticket - 1) / channels_.size();
      notify(on_send_, vn);
      return;
    }
    auto& received = message->as<endpoint::Received>();
    if (!received.payload.message) {
      throw InputError("node ", received.source,
                       " sent a message that is no SimpleNetwork request");
    }
    accept(received.source, received.payload.message->as<RequestMessage>());
  });
}

/// Packets take different paths, but Firefly and Mercury need a source's requests in order.
void Interface::accept(uint32_t source, RequestMessage& carried) {
  const int vn = carried.vn;
  Channel& used = channel(vn);
  const auto hand_over = [&](RequestMessage& due) {
    packet_latency_->addData(
        std::llround(time_base_.seconds(getCurrentSimCycle() - due.sent) * 1e9));
    used.arrived.push_back(std::move(due));
    notify(on_receive_, vn);
  };
  const uint32_t sequence = carried.sequence;
  if (!used.order.deliver(source, sequence, std::move(carried), hand_over)) reordered_->addData(1);
}

/// The parent owns its handlers, and may register one again after it returned false.
void Interface::notify(HandlerBase*& handler, int vn) {
  HandlerBase* const called = handler;
  if (called && !(*called)(vn) && handler == called) handler = nullptr;
}

void Interface::sendUntimedData(Request* request) {
  if (!hub_)
    refuse("untimed data is sent, so 'untimed_port' needs a link to an orrery.untimed_hub");
  auto command = std::make_unique<endpoint::Send>();
  command->destination = request->dest == INIT_BROADCAST_ADDR ? kEveryNode : nodeOf(request->dest);
  auto carried = std::make_unique<RequestMessage>();
  request->vn = 0;
  carried->request.reset(request);
  command->payload.message = std::move(carried);
  hub_->sendUntimedData(new sst::Event(std::move(command)));
}

Request* Interface::recvUntimedData() {
  SST::Event* const event = hub_ ? hub_->recvUntimedData() : nullptr;
  return event ? sst::unwrap(event)->as<RequestMessage>().request.release() : nullptr;
}

void Interface::serialize_order(sst::Serializer& ser) {
  SimpleNetwork::serialize_order(ser);
  SST_SER(nic_);
  SST_SER(hub_);
  SST_SER(on_receive_);
  SST_SER(on_send_);
  SST_SER(packet_latency_);
  SST_SER(send_bit_count_);
  SST_SER(reordered_);
  SST_SER(bandwidth_);
  SST_SER(remaps_);
  if (remaps_) SST_SER(job_nodes_);
  sst::serializeThroughArchive(
      ser, [&](Archive& archive) { archive(id_, window_bytes_, time_base_, channels_); });
}

}  // namespace orrery::simple_network
