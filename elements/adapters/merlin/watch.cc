// SPDX-License-Identifier: BSD-3-Clause
#include "adapters/merlin/watch.h"

#include <algorithm>

namespace orrery::merlin {
namespace {

/// A record counts no further.
constexpr size_t kMostArbitrations = 255;

}  // namespace

std::vector<Param> RouterWatch::params() {
  return {
      Param::integer("router", Param::kRequired, "The watched hr_router has this id.")
          .atMost("1e9"),
      Param::integer("sample_one_in", "100",
                     "The monitor follows one in this many of each node's packets, and all that "
                     "Merlin traces. With 0 it follows only the traced ones.")
          .atMost("1e9"),
      Param::choice("sampling", {"random", "periodic"}, "random",
                    "The monitor picks its packets at random, or at a fixed period."),
      Param::flag("trace", "off",
                  "Merlin also prints its own trace of each packet that the monitor follows."),
      Param::integer("seed", "1", "This is the seed of every random stream."),
  };
}

RouterWatch::RouterWatch(const Params& params)
    : seed_(params.integer("seed")),
      one_in_(static_cast<uint32_t>(params.integer("sample_one_in"))),
      is_periodic_(params.text("sampling") == "periodic"),
      traces_(params.flag("trace")) {
  notes_.router = static_cast<uint32_t>(params.integer("router"));
}

bool RouterWatch::samples(uint32_t source) {
  Source& state = sources_[source];
  if (++state.packets == 1) state.random = Random(seed_, "merlin sampling", source);
  return one_in_ > 0 && (is_periodic_ ? state.packets % one_in_ : state.random.below(one_in_)) == 0;
}

void RouterWatch::arrived(uint16_t port, uint32_t channel, const Header& packet, bool marked,
                          bool from_host, Time now) {
  std::deque<Residence>& queue = queues_[{port, channel}];
  queue.push_back({packet, now, now, 0, marked ? notes_.transits.size() : kUnmarked});
  if (!marked) return;
  Transit& transit = notes_.transits.emplace_back();
  transit.packet = packet;
  transit.arrival = now;
  transit.in_port = port;
  transit.in_count = ports_[port].entered++;
  transit.from_host = from_host;
  transit.queue_position = static_cast<uint32_t>(queue.size() - 1);
}

void RouterWatch::crossed(uint16_t port, uint32_t channel, Time now) {
  std::deque<Residence>& queue = queues_[{port, channel}];
  if (queue.empty()) throw RunError("port ", port, " returned credits for no packet");
  queue.front().crossed = now;
  buffered_.emplace(Key{queue.front().packet, crossings_++}, queue.front());
  queue.pop_front();
  if (!queue.empty()) queue.front().at_head = now;
}

void RouterWatch::departed(uint16_t port, const Header& packet, bool to_host, Time now,
                           Time delivery) {
  const auto found = buffered_.lower_bound({packet, 0});
  if (found == buffered_.end() || found->first.packet.identity() != packet.identity()) {
    throw RunError("port ", port, " sent a packet that was not seen to arrive; watch every port");
  }
  const Residence residence = found->second;
  buffered_.erase(found);

  RouterNotes::FirstUse& first_use = notes_.first_uses[port];
  first_use = {std::min(first_use.crossed, residence.crossed), std::min(first_use.sent, now)};
  pipeline_ = std::min(pipeline_, now - residence.arrival);
  PortState& output = ports_[port];
  if (now > output.busy_until) output.busy_since = now;
  if (residence.transit != kUnmarked) {
    Transit& transit = notes_.transits[residence.transit];
    transit.departure = now;
    transit.delivery = delivery;
    transit.out_port = port;
    transit.out_count = output.left++;
    transit.to_host = to_host;
    explainWait(residence, output, first_use.flitTime(), transit);
  }
  output.last_sent = now;
  output.busy_until = now + (packet.flits * first_use.flitTime());
  output.crossings.push_back(residence.crossed);
  if (output.crossings.size() > kMostArbitrations) output.crossings.pop_front();
}

/// A link that falls idle while packets wait for it has no credits. So from the head of its queue,
/// a packet stalls until the link's last pause, and then waits for the link.
void RouterWatch::explainWait(const Residence& residence, const PortState& output, Time flit_time,
                              Transit& transit) const {
  const Time ready = std::min(residence.at_head + pipeline_, transit.departure);
  const Time last_pause = std::max(output.busy_since, ready);
  // Otherwise it found the link idle, and had waited only for its own input of the crossbar.
  const bool was_held =
      output.busy_since > residence.crossed + flit_time || output.last_sent > residence.at_head;
  transit.pipeline = pipeline_;
  transit.credit_stall = was_held ? last_pause - ready : 0;
  transit.output_wait = transit.departure - last_pause;
  transit.lost_arbitrations = static_cast<uint16_t>(std::count_if(
      output.crossings.begin(), output.crossings.end(),
      [&](Time other) { return other > residence.at_head && other < residence.crossed; }));
}

}  // namespace orrery::merlin
