// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/losses.h"

#include <algorithm>

namespace orrery::network {

LossCourier::LossCourier(Context& context, const Layout& layout,
                         const std::vector<Port>& peer_ports, const Params& params)
    : context_(context),
      layout_(layout),
      peer_ports_(peer_ports),
      parents_(layout.spanningTree(params)) {}

std::vector<Loss> LossCourier::forward(std::vector<Loss> losses) {
  const std::vector<uint32_t>& parents = *parents_;
  const uint32_t here = layout_.index();
  const Topology& topology = *layout_.shards.front().topology;
  std::map<uint32_t, Losses> by_next;
  for (Loss& loss : losses) {
    uint32_t next = layout_.componentOf(topology.routerOf(loss.packet.source));
    while (next != here && parents[next] != here && parents[next] != next) next = parents[next];
    const bool is_below = next == here || parents[next] == here;
    by_next[is_below ? next : parents[here]].losses.push_back(std::move(loss));
  }
  for (auto& [next, message] : by_next) {
    if (next == here) continue;
    const auto peer = std::lower_bound(layout_.peers.begin(), layout_.peers.end(), next);
    context_.send(peer_ports_[peer - layout_.peers.begin()],
                  std::make_unique<Losses>(std::move(message)), 0);
  }
  return std::move(by_next[here].losses);
}

/// Losses come in an order that depends on the components, so they are sorted.
void Resends::add(uint32_t nic, Loss loss) {
  const auto key = [](const Loss& one) {
    return std::tuple(one.due, one.packet.injected, one.packet.route.path_hash);
  };
  std::deque<Loss>& own = waiting_[nic];
  const auto place = std::upper_bound(
      own.begin(), own.end(), loss, [&](const Loss& a, const Loss& b) { return key(a) < key(b); });
  own.insert(place, std::move(loss));
}

Loss* Resends::due(uint32_t nic, Cycle now) {
  const auto own = waiting_.find(nic);
  return own != waiting_.end() && own->second.front().due <= now ? &own->second.front() : nullptr;
}

void Resends::pop(uint32_t nic) {
  std::deque<Loss>& own = waiting_.at(nic);
  own.pop_front();
  if (own.empty()) waiting_.erase(nic);
}

void Resends::noteCommand(uint32_t nic, uint32_t number, uint32_t job) {
  std::vector<Run>& runs = jobs_[nic];
  if (runs.empty() || runs.back().job != job) runs.push_back({number, job});
}

/// A packet has only the low bits of its command's number.
uint32_t Resends::jobOf(uint32_t nic, const Packet& packet) const {
  const auto runs = jobs_.find(nic);
  if (runs == jobs_.end()) return endpoint::kNoJob;
  const auto has_begun = [&](const Run& run) {
    return static_cast<int32_t>((packet.messageNumber() - run.first) << Packet::kFlagBits) >= 0;
  };
  const auto run = std::find_if(runs->second.rbegin(), runs->second.rend(), has_begun);
  return run == runs->second.rend() ? runs->second.back().job : run->job;
}

bool Resends::isCancelled(uint32_t nic, const Packet& packet, Cycle now) const {
  const auto found = cancelled_.find({nic, jobOf(nic, packet)});
  return found != cancelled_.end() && found->second <= now;
}

bool Resends::noteGivenUp(const Packet& packet) {
  return !packet.has(Packet::NeedsJoining) ||
         given_up_.insert({packet.source, packet.messageNumber(), packet.created}).second;
}

}  // namespace orrery::network
