// SPDX-License-Identifier: BSD-3-Clause
// MPI's matching and its two protocols. An eager message goes at once. For a rendezvous the sender
// makes a request to send (RTS), the matching receive answers with a clear to send (CTS), and only
// then does the data go. With a single copy within a node, the receiver takes the data itself.

#include <algorithm>
#include <cmath>

#include "node/rank.h"

namespace orrery::node {

using monitor::Role;
using Path = Transport::Path;

/// A large message passes through shared memory in fragments of this size, which is Open MPI's, so
/// that its two copies overlap.
constexpr uint64_t kFragmentBytes = 32 << 10;

Path Rank::pathTo(const Envelope& envelope) const {
  return transport_.pathOf(rank_, static_cast<uint32_t>(envelope.source));
}

Time Rank::overheadOf(const Envelope& envelope, Time usual) const {
  if (pathTo(envelope) == Path::Network) return usual;
  const bool is_near = transport_.shareSocket(rank_, static_cast<uint32_t>(envelope.source));
  return (envelope.in_cell ? mpi_.copy_latency : mpi_.copy_overhead.value_or(usual)) +
         (is_near ? 0 : mpi_.socket_overhead);
}

void Rank::send(const Transfer& transfer, Operation::Kind mode) {
  const Path path = pathTo(transfer.envelope);
  const uint64_t limit = path == Path::Memory ? mpi_.copy_eager_limit : mpi_.eager_limit;
  const bool is_buffered = mode == Operation::Kind::BufferedSend;
  ++totals_.messages;
  totals_.collective_messages += transfer.envelope.in_collective ? 1 : 0;
  totals_.bytes += transfer.bytes;
  auto message = std::make_unique<MpiMessage>(callOf(transfer.request));
  Header& header = message->header;
  header.called = transfer.called;
  header.bytes = transfer.bytes;
  header.is_written = transfer.is_written;
  if (transfer.is_ordered)
    header.sequence = order_.nextTo(static_cast<uint32_t>(transfer.envelope.source));
  header.rail = transfer.rail.value_or(0);
  if (!transfer.rail && mpi_.takes_nics_in_turn && path == Path::Network)
    header.rail = next_rail_++ % transport_.rails();
  if (transfer.is_written) return issue(std::move(message), transfer, transfer.bytes, true);
  const bool is_standard = mode == Operation::Kind::Send;
  const bool could_be_eager = is_standard && path != Path::Gpus;
  if (is_buffered || transfer.envelope.in_cell || (is_standard && transfer.bytes <= limit) ||
      (could_be_eager && job_.isCured(critical::Rendezvous))) {
    const bool waits =
        (totals_.messages - totals_.rendezvous) % mpi_.send_queue == 0 ||
        (path == Path::Network && !is_buffered && transfer.bytes > mpi_.acknowledge_above);
    copyEager(transfer, transfer.envelope, transfer.bytes);
    issue(std::move(message), transfer, transfer.bytes, waits);
    if (!waits) complete(transfer.request);
    return;
  }
  ++totals_.rendezvous;
  header.role = Role::Rts;
  header.send = next_handle_++;
  header.could_be_eager = could_be_eager;
  if (could_be_eager) {
    const int64_t copy = copyIfEager(transfer, transfer.bytes, message->history);
    // The call of a send that does not block would have made the copy.
    if (transfer.request > kBlocking && transfer.request <= kStreamRequests)
      path_.thread.gain[critical::Rendezvous] -= copy;
  }
  rendezvous_[header.send] = transfer;
  issue(std::move(message), transfer, 0, false);
}

const History& Rank::callOf(int64_t request) {
  if (request < 0) return roundOf(request);
  const History* const own = requests_[request].history();
  return own ? *own : path_.thread;
}

int64_t Rank::copyIfEager(const Transfer& transfer, uint64_t bytes, History& message) {
  const double rate =
      pathTo(transfer.envelope) == Path::Network ? mpi_.eager_bandwidth : mpi_.copy_bandwidth;
  if (std::isinf(rate)) return 0;
  const auto ticks = static_cast<int64_t>(mpi_.time_base.ticks(static_cast<double>(bytes) / rate));
  if (transfer.request < 0) {
    roundOf(transfer.request).gain[critical::Rendezvous] -= ticks;
  } else {
    requests_[transfer.request].delayUnder(critical::Rendezvous, ticks);
  }
  message.gain[critical::Rendezvous] -= ticks;
  return ticks;
}

/// An eager send would not have waited at all, unless for its acknowledgement.
void Rank::releaseIfEager(History& history, int64_t request, uint32_t context, uint64_t bytes,
                          Path path) {
  if (in_call_ && isAwaited(request))
    attribution_.noteRendezvous(history, context, transport_.now() - call_start_);
  if (path == Path::Network) path_.sentAsEager(history);
  if (path != Path::Network || bytes <= mpi_.acknowledge_above)
    history.setCuredTime(critical::Rendezvous, 0);
}

/// Each end copies an eager message, unless the GPUs move it.
void Rank::copyEager(const Transfer& transfer, const Envelope& envelope, uint64_t bytes) {
  const Path path = pathTo(envelope);
  if (path == Path::Network) {
    if (!std::isinf(mpi_.eager_bandwidth)) move(bytes, mpi_.eager_bandwidth, 2, transfer.buffer);
  } else if (path == Path::Memory || bytes <= mpi_.eager_limit) {
    copyMessage(transfer, bytes, transfer.buffer);
  }
}

void Rank::copyMessage(const Transfer& transfer, uint64_t bytes, uint64_t buffer) {
  if (job_.isCured(critical::Memory)) return;
  const Time ticks = move(bytes, mpi_.copy_bandwidth, 2, buffer);
  path_.noteCurable(critical::Memory, ticks);
  attribution_.note(critical::Memory, transfer.context, ticks);
}

void Rank::receive(const Transfer& transfer) {
  const auto found =
      std::find_if(unexpected_.begin(), unexpected_.end(), [&](const MpiMessagePtr& message) {
        return transfer.envelope.takes(message->header.envelope);
      });
  if (found == unexpected_.end()) return posted_.push(transfer);
  accept(transfer, unexpected_.take(found));
}

void Rank::deliver(MpiMessagePtr message, const endpoint::Transit& transit) {
  const Header& header = message->header;
  History& history = message->history;
  if (transit.transmission > 0 && !header.is_acknowledgement && !header.isHandshake() &&
      header.stripes == 1)
    path_.receiveInTurn(history, static_cast<uint32_t>(header.envelope.source), transit,
                        header.could_be_eager);
  if (header.is_acknowledgement) {
    const int64_t request = header.acknowledged.value_or(kBlocking);
    if (header.role == Role::Rts) {
      rendezvous_.take(header.send);
      noteLateness(request, header.called);
    }
    if (header.could_be_eager)
      releaseIfEager(history, request, header.context, header.bytes, pathTo(header.envelope));
    complete(request, &history);
  } else if (header.role == Role::Cts) {
    const Transfer transfer = rendezvous_.take(header.send);
    noteLateness(transfer.request, header.called);
    const Header cts = header;
    sendData(transfer, std::move(message));
    work(transport_.consume(cts, transfer.context));
  } else if (header.role == Role::Data) {
    takeData(header, history);
  } else if (!header.sequence) {
    match(std::move(message));
  } else {
    matchInOrder(std::move(message));
  }
  resume();
}

/// A message that had to wait for an earlier one of its sender takes over that one's history.
void Rank::matchInOrder(MpiMessagePtr message) {
  const auto source = static_cast<uint32_t>(message->header.envelope.source);
  const uint32_t sequence = message->header.sequence.value_or(0);
  std::optional<History> before;
  order_.deliver(source, sequence, std::move(message), [&](MpiMessagePtr& due) {
    if (before) due->history.join(*before);
    if (order_.holdsAny()) before = due->history;
    match(std::move(due));
  });
}

void Rank::enterLibrary(History& history, int64_t request) {
  if (history.time < transport_.now()) history.join(callOf(request));
  path_.queueForLibrary(history, library_free_);
}

void Rank::sendData(const Transfer& transfer, MpiMessagePtr cts) {
  Header& data = cts->header;
  data.role = Role::Data;
  const Path path = pathTo(transfer.envelope);
  if (path == Path::Memory) {
    History cleared = cts->history;
    if (data.could_be_eager)
      releaseIfEager(cleared, transfer.request, transfer.context, transfer.bytes, path);
    const uint64_t first = std::min(transfer.bytes, kFragmentBytes);
    const uint64_t buffer = std::max(transfer.buffer, transfer.bytes);
    copyMessage(transfer, first, buffer);
    issue(std::move(cts), transfer, 0, false);
    copyMessage(transfer, transfer.bytes - first, buffer);
    return complete(transfer.request, &cleared);
  }
  if (path == Path::Network) data.stripes = std::min(mpi_.rendezvous_rails, transport_.rails());
  const uint32_t stripes = data.stripes;
  if (stripes > 1) requests_[transfer.request].pending += stripes - 1;
  for (uint32_t stripe = 0; stripe + 1 < stripes; ++stripe) {
    issue(std::make_unique<MpiMessage>(*cts), transfer, (transfer.bytes + stripe) / stripes, true);
    data.rail = (data.rail + 1) % transport_.rails();
  }
  issue(std::move(cts), transfer, (transfer.bytes + stripes - 1) / stripes, true);
}

void Rank::takeData(const Header& header, History& history) {
  Transfer& transfer = rendezvous_[header.receive];
  const Time profiling = transport_.consume(header, transfer.context);
  if (++transfer.stripes_received < header.stripes) {
    requests_[transfer.request].await(history);
    return work(profiling);
  }
  if (header.could_be_eager)
    attribution_.noteRendezvous(history, header.context, transport_.now() - transfer.called);
  enterLibrary(history, transfer.request);
  const Path path = pathTo(transfer.envelope);
  if (path == Path::Memory) copyMessage(transfer, header.bytes, transfer.buffer);
  if (path == Path::Network && header.could_be_eager) copyIfEager(transfer, header.bytes, history);
  work(overheadOf(header.envelope, mpi_.receive_overhead) + profiling);
  path_.leaveLibrary(history, library_free_);
  complete(transfer.request, &history);
  rendezvous_.take(header.receive);
}

void Rank::match(MpiMessagePtr message) {
  const Header& header = message->header;
  const auto found = std::find_if(posted_.begin(), posted_.end(), [&](const Transfer& transfer) {
    return transfer.envelope.takes(header.envelope);
  });
  if (found == posted_.end()) {
    if (in_call_ && current_.kind == Operation::Kind::Probe &&
        envelopeOf(current_).takes(header.envelope)) {
      noteLateness(kBlocking, header.called);
    }
    unexpected_.push(std::move(message));
    return;
  }
  accept(posted_.take(found), std::move(message));
}

void Rank::accept(const Transfer& transfer, MpiMessagePtr message) {
  Header& header = message->header;
  History& history = message->history;
  noteLateness(transfer.request, header.called);
  const Time profiling = transport_.consume(header, transfer.context);
  if (header.role == Role::Eager) {
    enterLibrary(history, transfer.request);
    if (!header.is_written) copyEager(transfer, header.envelope, header.bytes);
    work((header.is_written ? 0 : overheadOf(header.envelope, mpi_.receive_overhead)) + profiling);
    if (header.envelope.in_cell) {
      path_.noteCurable(critical::Latency, mpi_.copy_latency);
      attribution_.note(critical::Latency, header.context, mpi_.copy_latency);
    }
    path_.leaveLibrary(history, library_free_);
    return complete(transfer.request, &history);
  }
  if (transfer.request < 0 || history.time < transport_.now()) {
    history.join(callOf(transfer.request));
  } else {
    requests_[transfer.request].passTo(history);
  }
  path_.queueForLibrary(history, library_free_);
  header.called = transfer.called;
  const Transfer matched{header.envelope,  transfer.request, transfer.context, 0,
                         transport_.now(), transfer.buffer};
  const Path path = pathTo(header.envelope);
  if (path == Path::Memory && mpi_.has_single_copy) {
    copyMessage(transfer, header.bytes, transfer.buffer);
    header.is_acknowledgement = true;
    path_.leaveLibrary(history, library_free_);
    complete(transfer.request, &history);
    issue(std::move(message), matched, 0, false);
    return work(overheadOf(matched.envelope, mpi_.receive_overhead));
  }
  header.role = Role::Cts;
  header.receive = next_handle_++;
  rendezvous_[header.receive] = matched;
  if (path == Path::Network) work(mpi_.rendezvous_overhead);
  issue(std::move(message), matched, 0, false);
  work(profiling);
}

/// A command that `completes` its request does so when it has left, or has been acknowledged.
void Rank::issue(MpiMessagePtr message, const Transfer& transfer, uint64_t bytes, bool completes) {
  Header& header = message->header;
  History& history = message->history;
  const Path path = pathTo(transfer.envelope);
  const bool is_acknowledged = path == Path::Network
                                   ? completes && header.bytes > mpi_.acknowledge_above
                                   : path == Path::Memory && header.role == Role::Rts;
  if (!header.is_acknowledgement)
    header.acknowledged = is_acknowledged ? std::optional(transfer.request) : std::nullopt;
  header.envelope = transfer.envelope;
  header.envelope.source = static_cast<int32_t>(rank_);
  header.destination = static_cast<uint32_t>(transfer.envelope.source);
  header.context = transfer.context;
  header.receipt = {};
  header.connection = Header::Connection::None;
  const bool is_free = header.is_written || transfer.envelope.in_cell;
  work(is_free ? 0 : overheadOf(transfer.envelope, mpi_.send_overhead));
  path_.reach(history);
  path_.leaveLibrary(history, library_free_);
  history.stay.end = history.time;
  if (header.could_be_eager && header.role == Role::Data) {
    path == Path::Network ? path_.startAsEager(history, header.eager_start)
                          : history.setCuredTime(critical::Rendezvous, header.eager_start);
  } else if (header.role == Role::Rts) {
    header.eager_start = history.curedTime(critical::Rendezvous);
  }
  const Time service = path == Path::Network && !header.is_written ? transport_.nicTime(bytes) : 0;
  header.nic_wait = service > 0 ? path_.queueForNic(history, service) : 0;
  library_free_ = transport_.issue(
      {bytes, transfer.context, transfer.called, library_free_,
       completes && !is_acknowledged ? std::optional(transfer.request) : std::nullopt},
      std::move(message));
}

/// Copies or sums `bytes`, which cross the node's memory `passes` times. Returns the core's own
/// time. The footprint in the cache is twice the call's `buffer`, for the source and the
/// destination.
Time Rank::move(uint64_t bytes, double rate, double passes, uint64_t buffer) {
  if (bytes == 0) {
    work(0);
    return 0;
  }
  const auto size = static_cast<double>(bytes);
  const Time own = mpi_.time_base.ticks(size / rate);
  work(own);
  if (job_.isCured(critical::Memory)) return own;
  const double footprint = 2 * std::max(size, static_cast<double>(buffer));
  const Time served = transport_.useMemory(rank_, passes * size, footprint);
  if (served > library_free_)
    path_.noteCurable(critical::Memory, served - std::exchange(library_free_, served));
  return own;
}

void Rank::work(Time duration) {
  const Time now = transport_.now();
  if (library_free_ <= now) path_.startWork(now);
  library_free_ = mpi_.time_base.later(std::max(library_free_, now), duration);
}

}  // namespace orrery::node
