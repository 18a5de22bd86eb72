// SPDX-License-Identifier: BSD-3-Clause
// An outage stops the flows on its links. What has arrived stays, and the rest of each message
// joins its NIC's queue again after the timeout.

#include <algorithm>

#include "network/flow/network.h"

namespace orrery::network::flow {

/// While no flow runs, outages are applied only when the next message comes. So they never prolong
/// a run.
Time Network::nextOutageEvent() {
  return std::min(resends_.empty() ? kNoTime : resends_.front().due,
                  trains_.size() > 0 ? fabric_.health()->nextChange() : kNoTime);
}

void Network::followOutages() {
  Health& health = *fabric_.health();
  if (health.nextChange() <= now_) {
    fabric_.followHealth(now_, [&](Handle handle) {
      setAlarm({now_, trains_[handle].ends.source, true});
      cut(handle);
    });
  }
  while (!resends_.empty() && resends_.front().due <= now_) {
    const Command resend = resends_.front();
    resends_.pop_front();
    Transfer& transfer = transfers_[resend.transfer];
    if (transfer.bits.resends++ < health.resends()) {
      take(resend);
      continue;
    }
    auto notice = health.giveUp(resend.job, resend.source, transfer.destination, now_);
    if (resend.job != endpoint::kNoJob)
      context_.send(ports_[resend.source], std::move(notice), now_ - context_.now());
    tellSent(transfer, now_, {});
    transfers_.remove(resend.transfer);
  }
}

void Network::cut(Handle handle) {
  Train& train = trains_[handle];
  Queue& queue = queueOf(train);
  const double moved = fabric_.moved(handle, now_);
  while (!train.started.isEmpty()) {
    const Started first = takeFirst(train);
    Transfer& transfer = transfers_[first.transfer];
    const double whole = fabric_.links().wireBytes(transfer.bytes);
    const double arrived = whole - std::max(first.end - moved, 1.0);
    if (arrived > transfer.arrived + fabric_.links().packetBytes()) transfer.bits.resends = 0;
    transfer.arrived = std::max(transfer.arrived, arrived);
    // Only the last message can still be in the NIC. The source has heard that the others left.
    if (!train.is_sending || !train.started.isEmpty()) transfer.ticket = 0;
    lose(first.transfer);
  }
  queue.sending -= train.is_sending ? 1 : 0;
  stop(handle);
}

void Network::lose(Handle handle) {
  const Transfer& transfer = transfers_[handle];
  ++cuts_;
  resends_.push_back({context_.timeBase().later(now_, fabric_.health()->timeout()), transfer.source,
                      handle, transfer.call.job});
}

}  // namespace orrery::network::flow
