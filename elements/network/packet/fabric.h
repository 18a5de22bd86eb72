// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "contracts/observer.h"
#include "core/calendar.h"
#include "core/index_set.h"
#include "core/pool.h"
#include "core/results.h"
#include "network/health.h"
#include "network/packet/batch.h"
#include "network/packet/classes.h"
#include "network/packet/exchange.h"
#include "network/packet/losses.h"
#include "network/packet/routing.h"
#include "network/shard.h"

namespace orrery::network {

/// The NICs, as the fabric calls them. They are numbered from 0 within the shard.
class Endpoints {
 public:
  virtual ~Endpoints() = default;
  /// The fabric calls this after `wakeNic`, and when a refused packet may now fit.
  virtual void wake(uint32_t nic, Cycle now) = 0;
  /// Announces a packet as soon as it is known when its last flit will arrive. For one NIC those
  /// times never fall. `handle` leads to the journey of a traced packet.
  virtual void deliver(uint32_t nic, const Packet& packet, uint32_t handle, Cycle arrival) = 0;
};

/// The routers of a shard, and the links that leave them. docs/dragonfly.md describes the router.
///
/// A packet costs one event for each router: its arrival. Once it has its credits and has crossed
/// the crossbar, only a packet of another traffic class could delay it further. So with one class,
/// its time on the link is booked at once.
///
/// Within a cycle, credits come first, and then each router serves its virtual channels in a fixed
/// order. Routers affect each other only in later cycles, so results do not depend on the sharding.
/// The work of a cycle is done in short loops over all its packets, in which cache misses overlap.
///
/// A `FineCycle` here counts from an origin that moves up as the run goes on, so that it never
/// wraps.
class Fabric {
 public:
  static size_t bytesPerPort(const Hardware& hardware) {
    return sizeof(PortState) + (hardware.channels() * sizeof(Channel));
  }

  Fabric(const Shard& shard, const Params& params, Exchange& exchange, Endpoints& endpoints,
         packet::Observer* observer);

  /// The routers and NICs of a shard, as a fabric numbers them for its observer.
  static packet::ObservedPart describe(const Shard& shard, Time cycle_ticks);

  /// The next cycle in which something happens, or `kNever`.
  Cycle nextCycle() const { return std::min(calendar_.next(), routing_->nextCycle()); }
  /// Runs the cycles before `end`, and returns `nextCycle`.
  Cycle runUntil(Cycle end) { return routing_->runUntil(end); }
  /// The routing calls this with its own class.
  template <class Scheme>
  Cycle runUntil(const Scheme& scheme, Cycle end);

  /// The flits that were sent toward a port's link and are not yet credited back. A routing that
  /// reads all queues gets the value as the cycle began.
  uint32_t queueLength(RouterId router, uint32_t port) const {
    const uint32_t index = portAt(router, port);
    const bool grew = !growths_.empty() && growths_[index].cycle == now_;
    return ports_[index].uncredited - (grew ? growths_[index].flits : 0);
  }
  LinkKind kindOf(RouterId router, uint32_t port) const {
    return ports_[portAt(router, port)].link_class;
  }

  Cycle now() const { return now_; }
  Cycle floorOf(FineCycle time) const { return origin_ + roundDown(time); }
  Cycle ceilOf(FineCycle time) const { return origin_ + roundUp(time); }
  packet::Instant instantOf(FineCycle time) const { return packet::instantOf(origin_) + time; }

  void wakeNic(uint32_t nic, Cycle cycle) { wake(cycle, firstChannel(first_nic_port_ + nic)); }
  /// Whether the NIC can put a packet on its link now. If not, it is woken when that may change.
  bool mayInject(uint32_t nic, uint32_t channel_set, uint32_t flits);
  /// Sends a packet that `mayInject` has allowed, and returns when the link is free again. A traced
  /// packet needs its journey.
  FineCycle inject(uint32_t nic, uint32_t channel_set, const Packet& packet,
                   const Journey* journey = nullptr);
  /// The channel whose credits a NIC's packets need.
  uint32_t channelOf(uint32_t nic, uint32_t channel_set) const {
    return firstChannel(first_nic_port_ + nic) + (channel_set * hardware_.channels_per_set);
  }
  Tracer& tracer() { return tracer_; }
  size_t packetCount() const { return packets_.size(); }
  Pool<Envelope>& envelopes() { return envelopes_; }
  /// It is null in a run without outages.
  Health* health() { return outages_ ? &outages_->health : nullptr; }
  /// Returns the packets that were lost since the last call, and that are to be sent again.
  std::vector<Loss> takeLosses() { return std::exchange(outages_->losses, {}); }

  /// Takes in what other shards have sent.
  void accept(Batch& batch);
  /// Brings a small and busy shard back into the cache, which other shards have used since its last
  /// turn.
  void prefetch();

  /// Starts to measure another span, once every cycle of the present one has run. That one is
  /// reported, until the next has ended.
  void measure(const MeasuredSpan& next);
  /// `halt` is the first cycle that the network did not run.
  void report(Results& results, Cycle halt) const;
  void serialize(Archive& archive);

 private:
  /// Both directions of a port's virtual channel: the buffer of its input, with how far the first
  /// packet has come, and the credits of its output.
  struct alignas(32) Channel {
    enum class State : uint8_t { Unrouted, Routed, AwaitsCredits, HasCredits, AwaitsCrossbar };
    uint32_t first = kNone;
    uint32_t last = kNone;
    uint32_t port = 0;
    uint32_t out_port = 0;
    uint32_t next_waiter = kNone;  ///< It is next in line for credits or the crossbar.
    uint8_t number = 0;
    uint8_t set_start = 0;
    uint8_t out_channel = 0;
    State state = State::Unrouted;

    uint32_t credits = 0;
    uint32_t first_waiter = kNone;
  };

  enum class FarEnd : uint8_t { Router, Nic, OtherShard };

  /// One end of a link, which is a router's port or a NIC's. It fills one cache line.
  struct alignas(64) PortState {
    FineCycle link_free = 0;
    FineCycle crossbar_input_free = 0;
    FineCycle crossbar_output_free = 0;
    FineCycle busy = 0;  ///< It has sent for this long within the measured span.
    FineCycle flit_time = 0;
    uint32_t latency = 0;
    /// It is numbered within this shard, or across the network if it lies in another.
    uint32_t far_port = 0;
    uint32_t uncredited = 0;
    RouterId router = 0;
    uint32_t first_crosser = kNone;
    uint16_t destination = Layout::kNoDestination;
    FarEnd far_end = FarEnd::Router;
    LinkKind link_class = kHostLink;
  };

  struct Arrival {
    uint32_t channel;
    uint32_t packet;
  };

  struct Departure {
    uint32_t port;
    uint32_t channel;
    uint32_t packet;
    FineCycle end;  ///< Its last flit has left by then.
  };

  struct Credit {
    uint32_t output;
    uint16_t flits;
    Token token;
  };

  /// The first packet of an input, or a NIC, may be able to go on.
  struct Wake {
    uint32_t channel;
  };

  /// Each port with a packet in its output queues has one of these.
  struct LinkWake {
    uint32_t port;
  };

  /// The packet that leads an input's buffer. The stages of a hop share this, since the compiler
  /// would look each part up again after every store.
  struct Head {
    uint32_t id;
    Channel& input;
    PortState& port;
    uint32_t handle;
    Packet& packet;
  };

  /// A link's time that reaches beyond the measured span.
  struct Booking {
    uint32_t port;
    FineCycle start;
    FineCycle end;
  };

  /// Lets a routing see a queue as the cycle began, whichever routers have moved since.
  struct Growth {
    Cycle cycle = kNever;
    uint32_t flits = 0;
  };

  /// A topology's routing behind plain calls. Under outages, one loop serves all topologies.
  struct AnyScheme {
    static bool revises() { return true; }

    std::function<void(Packet&, RouterId, Random&)> choose;
    std::function<Routing::Hop(Packet&, RouterId)> advance;
  };
  template <class Scheme>
  static constexpr bool kHasOutages = std::is_same_v<Scheme, AnyScheme>;

  struct Outages {
    Health health;
    std::vector<uint8_t> is_down;  ///< Each of the routers' ports has an entry.
    uint64_t packets_lost = 0;
    uint64_t feedback_lost = 0;
    // These are of use only within a turn.
    std::vector<Loss> losses{};
    std::vector<uint16_t> ways{};
  };

  FineCycle fineOf(Cycle cycle) const { return fine(cycle - origin_); }
  void moveOrigin(Cycle now);
  void placeSpan();
  uint32_t firstChannel(uint32_t port) const { return port * channel_count_; }
  uint32_t portAt(RouterId router, uint32_t port) const {
    return topology_.firstPort(router) + port - first_port_;
  }
  Head headOf(uint32_t id, Channel& input, PortState& port) {
    return {id, input, port, input.first, packets_[input.first]};
  }
  void wake(Cycle cycle, uint32_t channel) { calendar_.add(cycle, Wake{channel}); }
  void addPort(RouterId router, const Topology::Port& port, uint32_t far_port);

  // The stages of a cycle, in order.
  template <class Scheme>
  void runCycle(const Scheme& scheme, Cycle now);
  void takeCredit(const Credit& credit);
  void grantCredits(Channel& output);
  void sendNotices();
  template <class Scheme>
  void land(const Scheme& scheme, const Arrival& arrival);
  template <class Scheme>
  void serve(const Scheme& scheme, uint32_t id);
  template <class Scheme>
  void serveLine(const Scheme& scheme, PortState& port);
  void serveLinks();
  void forwardDepartures();

  // The stages of a hop, in order.
  template <class Scheme>
  void advance(const Scheme& scheme, uint32_t id, Channel& input, PortState& port);
  template <class Scheme>
  bool route(const Scheme& scheme, const Head& head);
  bool claimCredits(const Head& head);
  bool awaitCredits(uint32_t id, Channel& output);
  void awaitCrossbar(uint32_t id);
  void cross(const Head& head);
  void returnCredit(const Head& head, Token token, Cycle freed);
  Token traceCrossing(uint32_t id, uint32_t handle);
  void traceTransmission(uint32_t port, uint32_t handle, FineCycle start);
  void notePlacement(const Arrival& arrival);
  void noteCrossing(uint32_t id, uint32_t handle);
  void queueForLink(const Channel& input, uint32_t handle, Cycle earliest);
  void transmit(uint32_t port, PortState& link, uint32_t channel, uint32_t handle, Packet& packet,
                Cycle earliest);
  /// Returns when the link is free again.
  FineCycle book(uint32_t port, PortState& link, Packet& packet, FineCycle start);
  void countBusy(Booking booking);

  template <class Scheme>
  Cycle runCycles(const Scheme& scheme, Cycle end);

  // In fabric_outages.cc.
  Cycle runWithOutages(const AnyScheme& scheme, Cycle end);
  void followHealth();
  bool losesArrival(const Arrival& arrival);
  void loseDeliveries();
  void lose(uint32_t handle, uint32_t channel);
  bool isOnDetour(const Channel& input) const {
    return uint32_t{input.number} - input.set_start >=
           hardware_.channels_per_set - hardware_.detour_channels;
  }
  Routing::Hop hopOrDetour(const AnyScheme& scheme, const Channel& input, Packet& packet);
  void reportOutages(Results& results) const;

  // In fabric_report.cc.
  void reportLinks(Results& results) const;
  void reportConservation(Results& results) const;
  void reportWaits(Results& results, Cycle halt) const;

  const Shard& shard_;
  const Topology& topology_;
  const Hardware& hardware_;
  Exchange& exchange_;
  Endpoints& endpoints_;
  packet::Observer* observer_;
  std::unique_ptr<Routing> routing_;
  uint32_t channel_count_;  ///< Each port has this many.
  uint32_t full_packet_flits_;
  uint32_t first_port_;      ///< The network-wide number of this shard's port 0.
  uint32_t first_nic_port_;  ///< The NICs' ports follow the routers'.
  bool marks_packets_;
  bool watches_queues_ = false;
  bool has_classes_;
  bool is_observed_ = false;  ///< Whether anything else must know of each crossing.

  Cycle now_ = 0;
  Cycle origin_ = 0;
  std::vector<PortState> ports_;
  std::vector<Channel> channels_;
  std::vector<Random> randoms_;
  std::vector<Growth> growths_;
  Pool<Packet> packets_;
  Pool<Envelope> envelopes_;
  Tracer tracer_;
  std::optional<Outages> outages_;
  Calendar<Arrival, Credit, Wake, LinkWake> calendar_;
  OutputQueues output_queues_;
  MeasuredSpan span_;
  FineCycle span_start_ = 0;
  FineCycle span_end_ = 0;
  std::vector<Booking> later_bookings_;
  MeasuredSpan ended_span_;
  std::vector<FineCycle> ended_busy_;  ///< Each port has an entry, once a span has ended.

  size_t landings_ = 0;  ///< These came since the last `prefetch`, and change no result.

  // These are of use only within a cycle.
  IndexSet due_;
  std::vector<uint32_t> sorted_due_;
  std::vector<uint32_t> free_links_;
  std::array<std::vector<Departure>, 3> departures_;  ///< Each `FarEnd` has a list.
};

}  // namespace orrery::network
