// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "core/message.h"
#include "core/params.h"
#include "core/random.h"
#include "core/time.h"

namespace orrery::merlin {

constexpr Time kNotYet = UINT64_MAX;

/// What can be read of one of Merlin's packets, the same at every hop.
struct Header {
  using Identity = std::tuple<uint32_t, int32_t, uint64_t>;
  Identity identity() const { return {source, trace_id, injected_ns}; }

  uint32_t source = 0;
  uint32_t destination = 0;
  int32_t trace_id = 0;
  uint32_t flits = 0;
  uint64_t bytes = 0;
  uint64_t injected_ns = 0;  ///< It left its NIC then.
};

/// One visit of a marked packet to an hr_router. It begins after the router's `input_latency`, and
/// ends before its `output_latency`.
struct Transit {
  Header packet;
  Time arrival = 0;
  Time departure = kNotYet;
  Time delivery = 0;  ///< If it leaves for a host, it reaches the NIC then.
  Time pipeline = 0;
  Time credit_stall = 0;
  Time output_wait = 0;
  uint32_t in_count = 0;
  uint32_t out_count = 0;
  uint32_t queue_position = 0;
  uint16_t lost_arbitrations = 0;
  uint16_t in_port = 0;
  uint16_t out_port = 0;
  bool from_host = false;
  bool to_host = false;
};

/// All that was seen of one router.
struct RouterNotes final : MessageOf<RouterNotes> {
  static constexpr std::string_view kName = "merlin.router_notes";

  /// An idle link starts on a packet one flit's time after it has crossed. That gives the speed on
  /// which the two ends agreed, which no parameter of the router states.
  struct FirstUse {
    Time flitTime() const { return sent - crossed; }
    Time crossed = kNotYet;
    Time sent = kNotYet;
  };

  uint32_t router = 0;
  std::vector<Transit> transits;  ///< They are in order of arrival.
  std::map<uint16_t, FirstUse> first_uses;

  void serialize(Archive& archive) override { archive(router, transits, first_uses); }
};

/// Works out what happens inside an hr_router from the events on its links.
///
/// Each virtual channel of an input is a queue, and returns credits at the moment when its head
/// crosses to an output's buffer.
class RouterWatch {
 public:
  static std::vector<Param> params();
  explicit RouterWatch(const Params& params);

  /// It is asked once for each packet that a host sends.
  bool samples(uint32_t source);
  /// Whether Merlin is to trace the samples.
  bool traces() const { return traces_; }
  /// The packets that a host has sent, up to the last one that `samples` was asked about.
  uint64_t sentBy(uint32_t source) const { return sources_.at(source).packets; }

  void arrived(uint16_t port, uint32_t channel, const Header& packet, bool marked, bool from_host,
               Time now);
  void crossed(uint16_t port, uint32_t channel, Time now);
  void departed(uint16_t port, const Header& packet, bool to_host, Time now, Time delivery);

  RouterNotes takeNotes() { return std::move(notes_); }
  void serialize(Archive& archive) {
    archive(notes_, sources_, ports_, queues_, buffered_, crossings_, pipeline_);
  }

 private:
  static constexpr size_t kUnmarked = SIZE_MAX;

  struct Source {
    Random random;
    uint64_t packets = 0;
  };

  /// Any packet in the router.
  struct Residence {
    Header packet;
    Time arrival = 0;
    Time at_head = 0;
    Time crossed = 0;
    size_t transit = kUnmarked;
  };

  /// Tells apart the packets in the outputs' buffers. Of those that look alike, the first to cross
  /// comes first.
  struct Key {
    bool operator<(const Key& other) const {
      return std::pair(packet.identity(), crossing) <
             std::pair(other.packet.identity(), other.crossing);
    }
    Header packet;
    uint64_t crossing = 0;
  };

  struct PortState {
    uint32_t entered = 0;
    uint32_t left = 0;
    Time last_sent = 0;
    Time busy_since = 0;
    Time busy_until = 0;
    std::deque<Time> crossings;  ///< Its latest packets crossed at these times.
    void serialize(Archive& archive) {
      archive(entered, left, last_sent, busy_since, busy_until, crossings);
    }
  };

  void explainWait(const Residence& residence, const PortState& output, Time flit_time,
                   Transit& transit) const;

  uint64_t seed_;
  uint32_t one_in_;
  bool is_periodic_;
  bool traces_;

  RouterNotes notes_;
  std::map<uint32_t, Source> sources_;
  std::map<uint16_t, PortState> ports_;
  std::map<std::pair<uint16_t, uint32_t>, std::deque<Residence>> queues_;
  std::map<Key, Residence> buffered_;
  uint64_t crossings_ = 0;
  Time pipeline_ = kNotYet;  ///< No packet has stayed for less.
};

}  // namespace orrery::merlin
