// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "contracts/endpoint.h"
#include "core/model.h"
#include "core/pool.h"
#include "network/flow/fabric.h"

namespace orrery::network::flow {

/// The flow model behind orrery.network: the NICs of all endpoints, on one `Fabric`.
///
/// A NIC starts its messages in order, unless its queue is long. A message has left the NIC once
/// the NIC's link could have sent it, and the rest of it fits in the buffers behind that link.
///
/// A node's command takes effect `nic_latency` after it comes. So nothing can change that much of
/// the future, and each wake-up simulates it at once.
class Network final : public Model {
 public:
  /// Returns the bytes that the idle network takes to simulate.
  static double memoryNeeded(const Params& params);
  Network(Context& context, const Params& params);

  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  void serialize(Archive& archive) override;

 private:
  using Handle = uint32_t;
  static constexpr Time kNoTime = UINT64_MAX;

  /// A node's message, from its command until it has arrived. Millions may wait in the NICs, so it
  /// takes one cache line.
  struct alignas(64) Transfer {
    AnyMessage payload;
    uint64_t bytes = 0;
    uint64_t ticket = 0;  ///< Unless it is 0, the source still waits for an `endpoint::Sent`.
    Time created = 0;
    double arrived = 0;  ///< This many of its bytes were through when an outage cut it.
    NodeId source = 0;
    NodeId destination = 0;
    Blame::Call call{};
    Handle next = kNone;  ///< This transfer follows it in its NIC's queue.
    struct {
      uint32_t traffic_class : 8;
      uint32_t is_urgent : 1;  ///< It is a single packet that passes its NIC's queue.
      uint32_t resends : 23;
    } bits{};

    Fabric::Ends ends() const { return {source, destination, bits.traffic_class, call}; }
    void serialize(Archive& archive) {
      archive(payload, bytes, ticket, created, arrived, source, destination, call, next, bits);
    }
  };
  /// A transfer that has started, as a part of a train.
  struct Started {
    Handle transfer = kNone;
    Handle next = kNone;  ///< This one follows it in its train.
    Time time = 0;
    double end = 0;       ///< The transfer is through when its train has moved this many bytes.
    double buffered = 0;  ///< When it left the NIC, this much of it was still in the buffers.
    endpoint::Transit queued{};  ///< These are the causes of its wait in the NIC, until `time`.
  };
  /// The ends of a list of items that each name their `next`.
  struct List {
    Handle first = kNone;
    Handle last = kNone;

    bool isEmpty() const { return first == kNone; }
    template <class Item>
    void push(Pool<Item>& items, Handle item) {
      items[item].next = kNone;
      (isEmpty() ? first : items[last].next) = item;
      last = item;
    }
    template <class Item>
    Handle pop(const Pool<Item>& items) {
      return std::exchange(first, items[first].next);
    }
  };
  /// A train is a series of messages to one destination that follow each other without a gap. It is
  /// one flow, so the rates need not be found again between its messages.
  struct Train {
    Fabric::Ends ends{};
    List started{};
    bool is_sending = false;  ///< Its last message has not left the NIC.
    Time sendable = 0;        ///< The NIC's link could have sent that message by then.
    double bytes = 0;
    Time alarm = kNoTime;  ///< Only its event at this time counts. Any others are out of date.
  };
  /// A run of messages to one destination in a long queue. Later ones may join it, behind `last`.
  struct Group {
    NodeId destination;
    Handle last;
    uint32_t length;
  };
  /// A NIC has a queue for each traffic class.
  struct Queue {
    List waiting;
    uint32_t length = 0;
    std::vector<Group> groups;
    std::vector<Handle> trains;
    uint32_t sending = 0;  ///< This many of the trains have a message in the NIC.
    double buffered = 0;   ///< The buffers behind the NIC hold this many of the trains' bytes.
    /// These are the causes of the messages that have left since the queue was last empty. A
    /// message waits for those before it, so it takes over their causes.
    endpoint::Transit busy_period;

    void serialize(Archive& archive) {
      archive(waiting, length, groups, trains, sending, buffered, busy_period);
    }
  };
  struct Nic {
    Time next_message = 0;  ///< Its message rate allows it to start another message then.
    Time link_free = 0;     ///< Single packets hold its link up until then.
    Time alarm = kNoTime;
  };
  struct Command {
    Time due;
    NodeId source;
    Handle transfer;  ///< If it is `kNone`, the command cancels `job`.
    uint32_t job;
  };
  struct Event {
    Time time;
    uint32_t subject;  ///< It is the number of a NIC or of a train.
    bool is_of_nic;

    bool operator>(const Event& other) const {
      return std::tie(time, is_of_nic, subject) >
             std::tie(other.time, other.is_of_nic, other.subject);
    }
  };

  Queue& queueOf(NodeId node, uint32_t traffic_class) {
    return queues_[(size_t{node} * whole_.hardware.classes()) + traffic_class];
  }
  Queue& queueOf(const Train& train) {
    return queueOf(train.ends.source, train.ends.traffic_class);
  }
  Time after(double ticks) const;
  Time& alarmOf(const Event& event) {
    return event.is_of_nic ? nics_[event.subject].alarm : trains_[event.subject].alarm;
  }
  void setAlarm(const Event& event);
  Time nextEvent();
  Time nextTime();
  void askToWake();
  void runInstant();
  void take(const Command& command);
  void enqueue(Queue& queue, Handle transfer);
  Handle dequeue(Queue& queue);
  double bytesBehind(const Queue& queue, NodeId destination) const;
  void cancel(NodeId node, uint32_t job);
  void startMessages(NodeId node);
  void start(Handle transfer);
  bool sendPacket(Handle handle, double bytes, Time sendable, Time wait);
  void joinTrain(Handle handle, double bytes, Time sendable);
  endpoint::Transit waitOf(const Transfer& transfer);
  double roomFor(const Train& train);
  void plan(Handle handle);
  void progress(Handle handle);
  endpoint::Transit transitOf(const Started& started, Handle train) const;
  Started takeFirst(Train& train);
  void tellSent(const Transfer& transfer, Time time, const endpoint::Transit& transit);
  void stop(Handle handle);
  void deliver(Handle handle, double latency, const endpoint::Transit& transit);

  // network_outages.cc sends again what outages have cut.
  Time nextOutageEvent();
  void followOutages();
  void cut(Handle handle);
  void lose(Handle handle);

  Context& context_;
  Shard whole_;
  Time cycle_;
  Time nic_latency_;
  Time message_ticks_;  ///< A NIC starts its messages at least this far apart.
  double expected_sends_;
  std::vector<Port> ports_;    ///< Each endpoint has its port here, or `kNone`.
  std::vector<NodeId> nodes_;  ///< Each port has its endpoint here.

  Fabric fabric_;
  Pool<Transfer> transfers_;
  Pool<Started> started_;
  Pool<Train> trains_;
  std::vector<Queue> queues_;
  std::vector<Nic> nics_;
  std::deque<Command> commands_;
  std::deque<Command> resends_;
  uint64_t cuts_ = 0;
  std::vector<Event> events_;  ///< It is a heap, with the earliest event first.
  Time now_ = 0;               ///< It is up to `nic_latency` ahead of the engine's time.
  std::optional<Timer> timer_;
  uint64_t delivered_ = 0;
  double latencies_ = 0;
};

}  // namespace orrery::network::flow
