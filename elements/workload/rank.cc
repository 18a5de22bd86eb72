// SPDX-License-Identifier: BSD-3-Clause
#include "workload/rank.h"

#include <algorithm>
#include <utility>

namespace orrery::workload {
namespace {

using Kind = Operation::Kind;

bool listsBlocks(const std::string& collective) {
  return collective == "scatterv" || collective == "allgatherv" || collective == "alltoallv";
}

}  // namespace

Rank::Rank(const Job& job, Transport& transport, uint32_t rank, Program program)
    : job_(job), transport_(transport), rank_(rank), program_(std::move(program)) {}

void Rank::wake() {
  sleeping_ = false;
  resume();
}

/// Runs the program until it must wait for time to pass, or for a message.
void Rank::resume() {
  for (;;) {
    for (; !finished_rounds_.empty(); finished_rounds_.pop_front()) {
      advanceCollective(finished_rounds_.front());
    }
    if (finished_ || sleeping_) return;
    const Time ready = std::max({transport_.now(), compute_end_, library_free_});
    if (in_call_) {
      if (!mayReturn()) return;
      in_call_ = false;
      if (current_.kind != Kind::Kernel) transport_.noteCall(current_.context, ready - call_start_);
    }
    totals_.end = ready;
    if (ready > transport_.now()) {
      sleeping_ = true;
      transport_.wakeAt(rank_, ready);
    } else if (program_.next(current_)) {
      execute();
    } else {
      finish();
    }
  }
}

void Rank::execute() {
  const Operation& call = current_;
  if (!job_.sites.empty() && call.context >= job_.sites.size()) {
    throw program_.error("the context is ", call.context, ", but must be below ",
                         job_.sites.size());
  }
  call_start_ = waited_until_ = transport_.now();
  in_call_ = call.kind != Kind::Compute;
  if (call.kind == Kind::Compute) {
    const Time duration =
        job_.time_base.ticks(static_cast<double>(call.values[0]) * 1e-9 * job_.compute_scale);
    compute_end_ = job_.time_base.later(call_start_, duration);
    totals_.compute += duration;
  } else if (call.kind == Kind::Send || call.kind == Kind::SyncSend ||
             call.kind == Kind::BufferedSend) {
    const auto bytes = static_cast<uint64_t>(call.values[0]);
    ++requests_[call.request];
    send({addressOfPeer(false), call.request, call.context, bytes, call_start_}, call.kind);
  } else if (call.kind == Kind::Receive) {
    ++requests_[call.request];
    receive({addressOfPeer(true), call.request, call.context, 0, call_start_});
  } else if (call.kind == Kind::Collective) {
    startCollective();
  } else if (call.kind == Kind::Kernel || call.kind == Kind::Checkpoint) {
    ++requests_[kBlocking];
    if (!transport_.serve(rank_, call)) {
      throw program_.error(call.name, " needs a Machine, and a trace that declares its ", call.name,
                           "s");
    }
  }
}

void Rank::served(Time stalled) {
  const Time duration = transport_.now() - call_start_;
  if (current_.kind == Kind::Kernel) {
    totals_.compute += duration;
    totals_.memory += stalled;
  } else {
    totals_.checkpoints += duration;
    totals_.waiting += stalled;
    totals_.io += duration - stalled;
  }
  sent(kBlocking);
}

/// A call, or a round of a collective, is waiting until the last of its peers has made its own.
void Rank::noteLateness(int64_t request, Time peer_called) {
  if (!in_call_ || peer_called <= waited_until_ || !isAwaited(request)) return;
  totals_.waiting += peer_called - waited_until_;
  waited_until_ = peer_called;
}

/// Whether the current call is over. If so, the requests that it completed become null.
bool Rank::mayReturn() {
  const auto takeIfDone = [&](int64_t request) {
    const auto found = requests_.find(request);
    if (found != requests_.end() && found->second > 0) return false;
    if (found != requests_.end()) requests_.erase(found);
    return true;
  };
  std::vector<int64_t>& awaited = current_.values;
  switch (current_.kind) {
    case Kind::Wait:
      while (!awaited.empty() && takeIfDone(awaited.back())) awaited.pop_back();
      return awaited.empty();
    case Kind::WaitAny: {
      const auto isNull = [&](int64_t request) { return requests_.count(request) == 0; };
      awaited.erase(std::remove_if(awaited.begin(), awaited.end(), isNull), awaited.end());
      return awaited.empty() || std::any_of(awaited.begin(), awaited.end(), takeIfDone);
    }
    case Kind::Probe: {
      const Address sought = addressOfPeer(true);
      return std::any_of(unexpected_.begin(), unexpected_.end(),
                         [&](const Header& header) { return sought.takes(header.address); });
    }
    default:
      return current_.request != kBlocking || requests_[kBlocking] == 0;
  }
}

void Rank::finish() {
  finished_ = true;
  transport_.noteFinished();
}

uint32_t Rank::sizeOf(int64_t communicator) const {
  return communicator == kSelf ? 1 : static_cast<uint32_t>(job_.communicators[communicator].size());
}

uint32_t Rank::memberOf(int64_t communicator, uint32_t member) const {
  return communicator == kSelf ? rank_ : job_.communicators[communicator][member];
}

Rank::Membership& Rank::membership(int64_t communicator) {
  const auto [place, is_new] = memberships_.try_emplace(communicator);
  if (!is_new || communicator == kSelf) return place->second;
  if (communicator < 0 || static_cast<size_t>(communicator) >= job_.communicators.size()) {
    throw program_.error("the communicator is ", communicator, ", but must be from -1 to ",
                         job_.communicators.size() - 1);
  }
  const std::vector<uint32_t>& members = job_.communicators[communicator];
  const auto found = std::find(members.begin(), members.end(), rank_);
  if (found == members.end()) {
    throw program_.error(job_.nameOf(rank_), " is not in communicator ", communicator);
  }
  place->second.rank = static_cast<uint32_t>(found - members.begin());
  return place->second;
}

Address Rank::addressOfPeer(bool allows_any) {
  const Operation& call = current_;
  membership(call.communicator);
  const int64_t least = allows_any ? kAny : 0;
  if (call.peer < least || call.peer >= sizeOf(call.communicator)) {
    throw program_.error(call.name, " names rank ", call.peer,
                         ", but its communicator has ranks 0 to ", sizeOf(call.communicator) - 1);
  }
  if (call.tag < least) throw program_.error("the tag is ", call.tag, ", but must be 0 or more");
  const int64_t peer = call.peer == kAny ? kAny : int64_t{memberOf(call.communicator, call.peer)};
  return {call.communicator, peer, call.tag, false};
}

void Rank::startCollective() {
  addressOfPeer(false);
  const size_t most = listsBlocks(current_.name) ? sizeOf(current_.communicator) : 1;
  if (current_.values.size() != 1 && current_.values.size() != most) {
    throw program_.error(current_.name, " has ", current_.values.size(), " sizes, but takes one",
                         most > 1 ? concat(", or ", most) : "");
  }
  ++requests_[current_.request];
  finished_rounds_.push_back(
      collectives_.add({current_, membership(current_.communicator).collectives++}));
}

void Rank::advanceCollective(uint32_t handle) {
  Collective& collective = collectives_[handle];
  const Operation& call = collective.operation;
  const uint32_t size = sizeOf(call.communicator);
  const auto root = static_cast<uint32_t>(call.peer);
  const Part part{size, (membership(call.communicator).rank + size - root) % size,
                  static_cast<uint64_t>(call.values[0]),
                  call.values.size() > 1 ? &call.values : nullptr, root};
  work(job_.time_base.ticks(static_cast<double>(collective.reduced_bytes) / job_.reduce_bandwidth));

  const int64_t request = -1 - int64_t{handle};
  if (in_call_ && isAwaited(request)) waited_until_ = transport_.now();
  const Algorithm algorithm = job_.algorithms.choose(call.name, part);
  Round round;
  while (round.sends.empty() && round.receives.empty()) {
    if (algorithm(part, collective.round++, round)) continue;
    requests_.erase(request);
    collectives_.remove(handle);
    complete(call.request);
    return;
  }
  collective.reduced_bytes = round.reduced_bytes;
  requests_[request] = round.sends.size() + round.receives.size();
  const auto transfer = [&](uint32_t peer, uint64_t bytes) {
    const Address address{call.communicator, memberOf(call.communicator, (peer + root) % size),
                          collective.tag, true};
    return Transfer{address, request, call.context, bytes, transport_.now()};
  };
  for (const uint32_t peer : round.receives) receive(transfer(peer, 0));
  for (const auto& [peer, bytes] : round.sends) send(transfer(peer, bytes), Kind::Send);
}

bool Rank::isAwaited(int64_t request) const {
  if (request < 0) request = collectives_[static_cast<uint32_t>(-1 - request)].operation.request;
  if (current_.kind != Kind::Wait && current_.kind != Kind::WaitAny) return request == kBlocking;
  return std::count(current_.values.begin(), current_.values.end(), request) > 0;
}

Results::Wait Rank::explainWait() const {
  Results::Wait wait{job_.nameOf(rank_), "any rank", job_.siteOf(current_.context)};
  if (current_.kind == Kind::Checkpoint) wait.whom = "all ranks";
  std::vector<Transfer> open(posted_.begin(), posted_.end());
  for (const auto& [handle, transfer] : rendezvous_) open.push_back(transfer);
  const auto awaited = std::find_if(open.begin(), open.end(), [&](const Transfer& transfer) {
    return isAwaited(transfer.request);
  });
  if (awaited != open.end()) {
    if (awaited->address.source != kAny) wait.whom = job_.nameOf(awaited->address.source);
    if (awaited->context != current_.context) wait.why += ", on " + job_.siteOf(awaited->context);
  } else if (current_.kind == Kind::Probe && current_.peer != kAny) {
    wait.whom = job_.nameOf(memberOf(current_.communicator, current_.peer));
  }
  return wait;
}

double Rank::report(Results& results) const {
  const double end = job_.time_base.seconds(totals_.end);
  const bool is_whole = finished_ && !program_.isCutShort();
  results.most("runtime_s", end);
  results.sum("messages", totals_.messages);
  results.sum("mpi_ranks", 1);
  results.sum("mpi_ranks_unfinished", is_whole ? 0 : 1);
  results.sum("mpi_collective_messages", totals_.collective_messages);
  results.sum("mpi_rendezvous_messages", totals_.rendezvous);
  results.sum("mpi_unreceived_messages", unexpected_.size());
  results.sum("mpi_bytes", totals_.bytes);
  const auto nanoseconds = [&](Time time) {
    return std::round(job_.time_base.seconds(time) * 1e9);
  };
  const Time in_mpi = totals_.end - totals_.compute - totals_.checkpoints;
  results.ratio("mpi_share", nanoseconds(in_mpi), nanoseconds(totals_.end));
  results.row("mpi_ranks", {{"job", job_.name},
                            {"rank", rank_},
                            {"node", job_.nodes[rank_]},
                            {"end_s", end},
                            {"compute_s", job_.time_base.seconds(totals_.compute)},
                            {"checkpoint_s", job_.time_base.seconds(totals_.checkpoints)},
                            {"messages", totals_.messages},
                            {"bytes", totals_.bytes},
                            {"finished", is_whole ? 1 : 0},
                            {"last_line", program_.line()}});
  return end;
}

void Rank::reportSplit(Results& results, const std::string& prefix) const {
  // A rank that is stuck in a call has waited beyond its end.
  const Time known = totals_.compute + totals_.io + totals_.waiting;
  for (const auto& [part, time] : {std::pair("compute_s", totals_.compute - totals_.memory),
                                   {"memory_s", totals_.memory},
                                   {"network_s", std::max(totals_.end, known) - known},
                                   {"io_s", totals_.io},
                                   {"waiting_s", totals_.waiting}}) {
    results.ratio(prefix + part, std::round(job_.time_base.seconds(time) * 1e9), 1, 1e-9);
  }
}

void Rank::serialize(Archive& archive) {
  archive(program_, current_, in_call_, sleeping_, finished_, call_start_, compute_end_,
          waited_until_, library_free_, requests_, memberships_, collectives_, finished_rounds_,
          posted_, unexpected_, rendezvous_, next_handle_, sequences_, overtakers_, totals_);
}

}  // namespace orrery::workload
