// SPDX-License-Identifier: BSD-3-Clause
#include "node/attribution.h"

#include <algorithm>

namespace orrery::node {
namespace {

using critical::Sum;
using endpoint::Transit;

/// The cure for bandwidth doubles every link, whatever else holds a message back. What both a slow
/// link and another job cause counts for the link.
void transmit(History& history, const Transit& transit, critical::Cause cause) {
  history.spend(cause, transit.transmission - std::max(transit.slow, transit.foreign));
  history.gain[critical::Bandwidth] += static_cast<int64_t>(transit.transmission / 2);
  history.lose(critical::Link, transit.slow);
  history.spend(critical::Interference, transit.foreign - std::min(transit.foreign, transit.slow));
  history.gain[critical::Interference] += static_cast<int64_t>(transit.foreign);
}

/// What a slow link adds says nothing of its kind of link, and is a finding of its own.
Time ifMended(const Transit& transit) {
  return transit.transmission - std::min(transit.transmission, transit.slow);
}

void voteForBandwidth(History& history, size_t kind, const Transit& transit, uint32_t context) {
  history.votes.bottleneck.add(static_cast<uint8_t>(kind), ifMended(transit));
  history.votes.bandwidth.add(context, transit.transmission / 2);
}

void voteForLink(History& history, const Transit& transit, uint32_t context) {
  if (transit.slow == 0) return;
  history.votes.link.add(context, transit.slow);
  const endpoint::SlowLink& link = transit.slow_link;
  if (link.exists()) history.votes.slow_link.add({link.low_router, link.high_router}, transit.slow);
}

/// Takes back the gain of the message's wait in its NIC, which was counted when it departed.
void discountNicWait(History& history, const Transit& transit, Time nic_wait) {
  history.gain[critical::Bandwidth] -=
      static_cast<int64_t>(std::min(nic_wait, transit.transmission) / 2);
}

Transit within(Transit transit, Time most) {
  transit.transmission = std::min(transit.transmission, most);
  transit.slow = std::min(transit.slow, transit.transmission);
  transit.foreign = std::min(transit.foreign, transit.transmission);
  return transit;
}

}  // namespace

Attribution::Attribution(const jobs::Job& job, const std::vector<std::string>& link_kinds)
    : job_(job) {
  std::vector<std::string>& kinds = tally_.link_kinds = link_kinds;
  if (kinds.empty()) kinds.emplace_back("host");
  kinds.insert(kinds.end(), {"nvlink", "pcie"});
  tally_.bottlenecks.resize(kinds.size());
  tally_.contexts.resize(job.frames.size());
}

void Attribution::noteCulprits(const Transit& transit, uint32_t context) {
  if (transit.slow > 0) {
    note(critical::Link, context, transit.slow);
    if (transit.slow_link.exists()) tally_.slow_links[transit.slow_link][context] += transit.slow;
  }
  if (transit.foreign > 0) {
    note(critical::Interference, context, transit.foreign);
    tally_.aggressors[transit.aggressor] += transit.foreign;
  }
}

void Attribution::arrive(MpiMessage& message, Time now, const Transit& transit) {
  History& history = message.history;
  const uint32_t context = message.header.context;
  const bool is_handshake = message.header.isHandshake();
  const Transit own = within(transit, history.until(now));
  discountNicWait(history, own, std::exchange(message.header.nic_wait, 0));
  // Eager data would meet the same queues as its handshake did.
  if (is_handshake) message.header.eager_start += static_cast<int64_t>(own.transmission);
  const Time latency = history.until(now) - own.transmission;
  transmit(history, own, is_handshake ? critical::Rendezvous : critical::Bandwidth);
  history.spend(is_handshake ? critical::Rendezvous : critical::Latency, latency);
  history.gain[critical::Latency] += static_cast<int64_t>(latency);
  note(critical::Latency, context, latency);
  history.votes.latency.add(context, latency);
  voteForBandwidth(history, own.bottleneck, own, context);
  tally_.bottlenecks[own.bottleneck] += Sum{ifMended(own)} * ifMended(own);
  note(critical::Bandwidth, context, own.transmission / 2);
  noteCulprits(own, context);
  voteForLink(history, own, context);
}

void Attribution::leave(MpiMessage& message, Time now, const Transit& transit) {
  History& history = message.history;
  const Transit own = within(transit, history.until(now));
  discountNicWait(history, own, message.header.nic_wait);
  transmit(history, own, critical::Bandwidth);
  history.votes.bandwidth.add(message.header.context, own.transmission / 2);
  voteForLink(history, own, message.header.context);
  history.lose(critical::Latency, history.until(now));
}

void Attribution::kernel(History& history, Time now, Time stalled, uint32_t context) {
  history.lose(critical::Memory, std::min(stalled, history.until(now)));
  history.spend(critical::Compute, history.until(now));
  note(critical::Memory, context, stalled);
  history.votes.memory.add(context, stalled);
}

/// No history travels between GPUs. So a rank assumes that a late peer was computing, and that each
/// other cure gains the peer as much as the rank. Many transfers hide behind kernels, so transfers
/// count in the votes of the path, but not in the tally of all operations.
void Attribution::transfer(History& history, Time now, Time peer_called,
                           const GpuTransfer& transfer, uint32_t context) {
  const Time wait = history.until(std::min(peer_called, now));
  history.spend(history.spent[critical::Compute] > 0 ? critical::Compute : critical::Library, wait);
  if (job_.mayBeImbalanced() && wait > 0) {
    history.gain[critical::Imbalance] += static_cast<int64_t>(wait);
    tally_.has_guesses = true;
  }
  const Time duration = history.until(now);
  const auto share = [&](Time ticks) { return critical::part(duration, ticks, transfer.whole()); };
  const Transit network = transfer.network.scaledTo(share(transfer.network.transmission));
  transmit(history, within(network, duration), critical::Bandwidth);
  voteForBandwidth(history, network.bottleneck, network, context);
  noteCulprits(network, context);
  voteForLink(history, network, context);
  size_t kind = tally_.link_kinds.size() - 2;
  for (const Time ticks : {share(transfer.nvlink), share(transfer.pcie)}) {
    transmit(history, {ticks}, critical::Bandwidth);
    voteForBandwidth(history, kind++, {ticks}, context);
  }
  history.lose(critical::Latency, share(transfer.latency));
  history.votes.latency.add(context, share(transfer.latency));
  history.spend(critical::Library, history.until(now));
}

/// A rank always has requests in flight, so its wait has the same causes as their delays.
void Attribution::storage(History& history, Time now, const Transit& requests, uint32_t context) {
  const Time duration = history.until(now);
  const Transit own = within(requests.scaledTo(duration), duration);
  const int64_t gain = history.gain[critical::Bandwidth];
  transmit(history, own, critical::Io);
  history.gain[critical::Bandwidth] = gain;  // The storage is taken to be the limit.
  note(critical::Io, context, duration);
}

}  // namespace orrery::node
