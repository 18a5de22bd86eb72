// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "contracts/job.h"
#include "node/gpu_transfer.h"
#include "node/transport.h"

namespace orrery::node {

using critical::History;

/// Divides the time of a job's operations among its causes, and keeps the tally of all its ranks in
/// one component. Each method moves a history on to the end of an operation.
class Attribution {
 public:
  Attribution(const jobs::Job& job, const std::vector<std::string>& link_kinds);

  /// A message arrives at `now`. All its time but its transmission is latency. The time of a
  /// handshake counts for the rendezvous, though a faster network would also shorten it.
  void arrive(MpiMessage& message, Time now, const endpoint::Transit& transit);
  /// A message has left its NIC.
  static void leave(MpiMessage& message, Time now, const endpoint::Transit& transit);
  void kernel(History& history, Time now, Time stalled, uint32_t context);
  /// A copy or a collective of the GPUs ends. The last peer joined it at `peer_called`.
  void transfer(History& history, Time now, Time peer_called, const GpuTransfer& transfer,
                uint32_t context);
  /// A checkpoint, or a step of a call on a file, ends. `requests` sums up the rank's requests.
  void storage(History& history, Time now, const endpoint::Transit& requests, uint32_t context);

  /// The cure would save an operation this much.
  void note(critical::Cause cure, uint32_t context, Time ticks) {
    if (context < tally_.contexts.size()) tally_.contexts[context][cure] += ticks;
  }

  /// A rank has waited this long for a rendezvous that the call in `context` began.
  void noteRendezvous(History& history, uint32_t context, Time ticks) {
    note(critical::Rendezvous, context, ticks);
    history.votes.rendezvous.add(context, ticks);
  }
  void noteCulprits(const endpoint::Transit& transit, uint32_t context);

  const critical::Tally& tally() const { return tally_; }
  void serialize(Archive& archive) { archive(tally_); }

 private:
  const jobs::Job& job_;
  critical::Tally tally_;
};

}  // namespace orrery::node
