// SPDX-License-Identifier: BSD-3-Clause
#include "node/rank.h"

#include <algorithm>
#include <cmath>

namespace orrery::node {
namespace {

using Kind = Operation::Kind;

TimeSplit::Activity activityOf(Kind kind) {
  if (kind == Kind::Compute || kind == Kind::Kernel) return TimeSplit::Compute;
  if (kind == Kind::Copy) return TimeSplit::Copy;
  return kind == Kind::Checkpoint ? TimeSplit::Io : TimeSplit::None;
}

}  // namespace

Rank::Rank(const jobs::Job& job, const MpiLibrary& mpi, Transport& transport,
           Attribution& attribution, uint32_t rank, program::Program program,
           critical::Balances balances, Time start)
    : job_(job),
      mpi_(mpi),
      transport_(transport),
      attribution_(attribution),
      rank_(rank),
      program_(std::move(program)),
      start_(start),
      path_(job, rank, start, std::move(balances)),
      split_(start) {
  totals_.end = start;
  restart_.is_due = job.restart_from > 0;
}

void Rank::wake() {
  sleeping_ = false;
  resume();
}

void Rank::kill() {
  if (!finished_) totals_.end = transport_.now();
}

/// Runs the program until it must wait for time to pass, or for something to complete.
void Rank::resume() {
  for (;;) {
    progress();
    if (finished_ || sleeping_ || (at_end_ && hasStreamTasks())) return;
    const Time ready = std::max({transport_.now(), split_.threadFree(), library_free_});
    if (in_call_) {
      if (!mayReturn()) return;
      endCall(ready);
    }
    totals_.end = ready;
    if (at_end_ && streams_) streams_->await(path_.thread);
    path_.reach(path_.thread);
    path_.awaitLibrary(path_.thread, ready, library_free_);
    if (ready > transport_.now()) {
      sleeping_ = true;
      transport_.wakeAt(rank_, ready);
      continue;
    }
    if (path_.timeline) {
      split_.advance(ready);
      path_.timeline->add(current_.context, current_.kind == Kind::Compute, ready, split_);
    }
    if (isInFileCall()) {
      takeFileStep();
    } else if (at_end_) {
      finished_ = true;
      transport_.noteFinished();
    } else {
      takeNextOperation();
    }
  }
}

/// Moves the rank's collectives and streams on as far as they can go now.
void Rank::progress() {
  do {
    while (!finished_rounds_.empty()) advanceCollective(finished_rounds_.pop());
  } while (advanceStreams());
}

void Rank::takeNextOperation() {
  if (std::exchange(restart_.is_saving, false)) noteSaved();
  if (restart_.is_due) return restart();
  if (program_.next(current_)) return execute();
  at_end_ = true;
  if (files_) files_->calls.endProgram();
}

void Rank::endCall(Time end) {
  in_call_ = false;
  const bool is_mpi =
      current_.stream == 0 && current_.kind != Kind::Kernel && current_.kind != Kind::Copy;
  if (is_mpi && !at_end_ && !isInFileCall())
    transport_.noteCall(current_.context, end - call_start_);
}

void Rank::execute() {
  Operation& call = current_;
  if (job_.restart_from > 0) forgetPassedOver(call);
  check(call);
  if (job_.may_restart) noteForRestart(call);
  mpi_.shrink(call);
  // A job with no contexts has only one in the monitor's numbering, so all its calls use it.
  if (job_.frames.empty() && !job_.is_only_job) call.context = 0;
  call_start_ = waited_until_ = transport_.now();
  in_call_ = call.kind != Kind::Compute || call.stream != 0;
  if (call.kind == Kind::Compute && job_.isCured(critical::Imbalance))
    call.values[0] = path_.balanced(call.context, call.values[0]);
  if (!in_call_) {
    split_.computeUntil(call_start_,
                        mpi_.time_base.later(call_start_, compute(call, path_.thread)));
    return;
  }
  if ((call.kind == Kind::Checkpoint || call.isOnFile()) && job_.isCured(critical::Io)) {
    in_call_ = false;
    return;
  }
  if (call.kind == Kind::Wait || call.kind == Kind::WaitAny || call.kind == Kind::Probe) return;
  launch(call);
}

/// Starts an operation that is neither a wait nor the thread's compute, or hands it to its stream.
void Rank::launch(Operation& call) {
  uint32_t ticket = Transport::kNoTicket;
  Transport::Membership place{};
  if (call.kind == Kind::Collective || call.isGpuMessage()) {
    Membership& own = membership(call.communicator);
    if (!call.isGpuMessage()) call.tag = own.collectives++;
    const bool is_self = call.communicator == program::kSelf;
    place = {is_self ? nullptr : &job_.communicators[call.communicator], own.rank, call.tag};
  }
  // A kernel that stands for many launches runs beside them, so they are not on its path.
  std::optional<History> before_launches;
  try {
    if (const auto prepared = transport_.prepare(rank_, call, place)) {
      ticket = prepared->ticket;
      if (call.kind == Kind::Kernel && job_.kernels[call.values[0]].count("launches") != 0)
        before_launches = path_.thread;
      split_.computeUntil(call_start_, prepared->call_end);
      path_.thread.spend(critical::Library, path_.thread.until(prepared->call_end));
    }
  } catch (const InputError& error) {
    throw program_.error(error.what());
  }
  if (call.isOnFile() || (call.kind == Kind::Checkpoint && job_.targets > 0))
    return beginFileCall();
  const History& called = before_launches ? *before_launches : path_.thread;
  if (call.stream == 0) return start(call, call.request, ticket, called);
  enqueue(call, ticket, called);
}

void Rank::enqueue(const Operation& call, uint32_t ticket, const History& called) {
  // An operation that has ended, and that the thread has not waited for, has left its history.
  History history = called;
  for (const int64_t request : call.after) {
    const Request* const ended = requests_.find(request);
    if (ended && ended->pending == 0) ended->passTo(history);
  }
  if (call.request != kBlocking) open(call.request, path_.thread);
  if (!streams_) streams_ = std::make_unique<Streams>();
  streams_->add({call, ticket, std::move(history)});
}

/// Moves the history on by a compute operation, and returns how long that takes.
Time Rank::compute(const Operation& call, History& history) {
  const int64_t given = call.values[0];
  const int64_t balanced =
      job_.isCured(critical::Imbalance) ? given : path_.balanced(call.context, given);
  const Time work = mpi_.computeTime(given);
  const Time duration = job_.slowdowns.empty() ? work : transport_.stretch(rank_, work);
  path_.compute(history, call.context, duration,
                balanced == given ? work : mpi_.computeTime(balanced));
  return duration;
}

void Rank::open(int64_t request, const History& called) {
  Request& own = requests_[request];
  if (own.pending == 0) own = {};
  ++own.pending;
  if (request > kStreamRequests) return own.await(called);
  own.noteCall(called);
}

/// `request` is completed once when the operation has ended.
void Rank::start(const Operation& call, int64_t request, uint32_t ticket, const History& called) {
  const Time now = transport_.now();
  open(request, called);
  if (isSend(call.kind)) {
    send({envelopeOf(call), request, call.context, static_cast<uint64_t>(call.values[0]), now},
         call.kind);
  } else if (call.kind == Kind::Receive) {
    receive({envelopeOf(call), request, call.context, 0, now});
  } else if (call.kind == Kind::Collective && ticket == Transport::kNoTicket) {
    finished_rounds_.push(collectives_.add({call, request, call.tag, 0, 0, 0, 0, called}));
  } else {
    split_.begin(activityOf(call.kind), now);
    History history = called;
    if (call.kind == Kind::Compute) compute(call, history);
    transport_.serve(rank_, call, ticket,
                     {request, activityOf(call.kind), 0, 0, false, call.context}, history);
  }
}

/// Starts one operation of a stream, if any is ready. Returns whether it did.
bool Rank::advanceStreams() {
  const Streams::Task* const task = hasStreamTasks() ? streams_->startNext() : nullptr;
  if (!task) return false;
  // The task leaves its queue at once if it completes at once.
  const Operation call = task->operation;
  History history = task->history;
  path_.reach(history);
  start(call, kStreamRequests + call.stream, task->ticket, history);
  return true;
}

void Rank::served(const Completion& completion, History& history) {
  noteLateness(completion.request, completion.peer_called);
  if (completion.activity != TimeSplit::None) split_.end(completion.activity, transport_.now());
  (completion.activity == TimeSplit::Io ? totals_.checkpoint_waits : totals_.memory_stalls) +=
      completion.stalled;
  totals_.within_kernels += completion.communicated;
  // While the thread waits, its timeline shows the operations of its streams.
  if (path_.timeline && completion.request > kStreamRequests && (in_call_ || at_end_)) {
    split_.advance(transport_.now());
    path_.timeline->add(completion.context, false, transport_.now(), split_);
  }
  if (completion.could_be_eager)
    releaseIfEager(history, completion.request, completion.context, 0, Transport::Path::Network);
  // Where I/O costs nothing, a rank waits for none of the others.
  if (completion.activity == TimeSplit::Io)
    history.setCuredTime(critical::Io, requests_[completion.request].curedTime(critical::Io));
  complete(completion.request, &history);
  resume();
}

void Rank::complete(int64_t request, const History* history) {
  Request& own = requests_[request];
  if (history) own.await(*history);
  if (--own.pending > 0) return;
  own.forgetCall();
  if (request < 0) finished_rounds_.push(static_cast<uint32_t>(-1 - request));
  // Unless it is waiting already, the thread lets the library finish before it makes another call.
  const bool may_be_awaited =
      request <= kBlocking || request > kStreamRequests ||
      (in_call_ && (current_.kind == Kind::Wait || current_.kind == Kind::WaitAny));
  if (!may_be_awaited) own.forgetPathUntil(std::max(transport_.now(), library_free_));
  if (request <= kStreamRequests) return;
  if (const int64_t named = streams_->end(request - kStreamRequests, *own.history());
      named != kBlocking)
    complete(named, own.history());
}

/// A call, or a round of a collective, is waiting until the last of its peers has made its own.
void Rank::noteLateness(int64_t request, Time peer_called) {
  if (!(in_call_ || at_end_) || peer_called <= waited_until_ || !isAwaited(request)) return;
  split_.waited(waited_until_, peer_called, transport_.now());
  waited_until_ = peer_called;
}

/// The thread has waited for a request that is complete, which then becomes null.
bool Rank::takeIfDone(int64_t request) {
  const Request* const own = requests_.find(request);
  if (!own) return true;
  if (own->pending > 0) return false;
  requests_.take(request).passTo(path_.thread);
  return true;
}

/// Whether the current call is over. If so, the requests that it completed become null.
bool Rank::mayReturn() {
  if (current_.stream != 0) {
    const bool is_full = streams_->isFull(current_.stream);
    if (std::exchange(stream_was_full_, is_full) && !is_full)
      path_.thread.join(streams_->lastEnd(current_.stream));
    return !is_full;
  }
  std::vector<int64_t>& awaited = current_.values;
  switch (current_.kind) {
    case Kind::Wait:
      while (!awaited.empty() && takeIfDone(awaited.back())) awaited.pop_back();
      return awaited.empty();
    case Kind::WaitAny: {
      const auto isNull = [&](int64_t request) { return !requests_.find(request); };
      const auto isDone = [&](int64_t request) { return takeIfDone(request); };
      awaited.erase(std::remove_if(awaited.begin(), awaited.end(), isNull), awaited.end());
      return awaited.empty() || std::any_of(awaited.begin(), awaited.end(), isDone);
    }
    case Kind::Probe: {
      const Envelope sought = envelopeOf(current_);
      const auto found = std::find_if(
          unexpected_.begin(), unexpected_.end(),
          [&](const MpiMessagePtr& message) { return sought.takes(message->header.envelope); });
      if (found != unexpected_.end()) path_.thread.join((*found)->history);
      return found != unexpected_.end();
    }
    default: {
      if (current_.request != kBlocking) return true;
      Request& own = requests_[kBlocking];
      if (own.pending > 0) return false;
      std::exchange(own, {}).passTo(path_.thread);
      return true;
    }
  }
}

uint32_t Rank::sizeOf(int64_t communicator) const {
  return communicator == program::kSelf
             ? 1
             : static_cast<uint32_t>(job_.communicators[communicator].size());
}

uint32_t Rank::memberOf(int64_t communicator, uint32_t member) const {
  return communicator == program::kSelf ? rank_ : job_.communicators[communicator][member];
}

Rank::Membership& Rank::membership(int64_t communicator) {
  const auto [place, is_new] = memberships_.try_emplace(communicator);
  if (!is_new || communicator == program::kSelf) return place->second;
  if (communicator < 0 || static_cast<size_t>(communicator) >= job_.communicators.size()) {
    throw program_.error("the communicator is ", communicator, ", but must be from -1 to ",
                         job_.communicators.size() - 1);
  }
  const std::vector<uint32_t>& members = job_.communicators[communicator];
  // A search through each communicator of all ranks would take a time quadratic in the job's size.
  const bool keeps_its_number = rank_ < members.size() && members[rank_] == rank_;
  const auto found =
      keeps_its_number ? members.begin() + rank_ : std::find(members.begin(), members.end(), rank_);
  if (found == members.end()) {
    throw program_.error(job_.nameOf(rank_), " is not in communicator ", communicator);
  }
  place->second.rank = static_cast<uint32_t>(found - members.begin());
  return place->second;
}

Envelope Rank::envelopeOf(const Operation& call) const {
  const int64_t peer = call.peer == kAny ? kAny : int64_t{memberOf(call.communicator, call.peer)};
  return {static_cast<int32_t>(call.communicator), static_cast<int32_t>(peer), call.tag, false};
}

/// A rank that is blocked counts as waiting for all that runs on its streams.
bool Rank::isAwaited(int64_t request) const {
  if (request < 0) request = collectives_[static_cast<uint32_t>(-1 - request)].request;
  if (request > kStreamRequests) return true;
  if (at_end_) return false;
  if (current_.kind != Kind::Wait && current_.kind != Kind::WaitAny) return request == kBlocking;
  return std::count(current_.values.begin(), current_.values.end(), request) > 0;
}

Results::Wait Rank::explainWait() const {
  const Streams::Task* const task = streams_ ? streams_->anyRunning() : nullptr;
  const Operation& call = task ? task->operation : current_;
  Results::Wait wait{job_.nameOf(rank_), "any rank", job_.siteOf(call.context)};
  if (call.kind == Kind::Checkpoint || call.kind == Kind::Collective) wait.whom = "all ranks";
  std::vector<Transfer> open(posted_.begin(), posted_.end());
  std::map<uint32_t, Transfer> begun;
  rendezvous_.visitAll([&](uint32_t handle, const Transfer& one) { begun[handle] = one; });
  for (const auto& [handle, transfer] : begun) open.push_back(transfer);
  const auto awaited = std::find_if(open.begin(), open.end(), [&](const Transfer& transfer) {
    return isAwaited(transfer.request);
  });
  if (awaited != open.end()) {
    if (awaited->envelope.source != kAny) wait.whom = job_.nameOf(awaited->envelope.source);
    if (awaited->context != call.context) wait.why += ", on " + job_.siteOf(awaited->context);
  } else if ((call.kind == Kind::Probe && call.peer != kAny) || call.isGpuMessage()) {
    wait.whom = job_.nameOf(memberOf(call.communicator, call.peer));
  }
  return wait;
}

void Rank::report(Results& results, bool restarts) const {
  // A rank that is stuck in a call may have waited beyond its end.
  TimeSplit split = split_;
  split.advance(totals_.end);
  const auto seconds = [&](Time time) { return mpi_.time_base.seconds(time); };
  const double runtime = seconds(totals_.end - start_);
  const Time within_kernels = std::min(totals_.within_kernels, split.spent(TimeSplit::Compute));
  const Time compute =
      split.spent(TimeSplit::Compute) + split.spent(TimeSplit::Copy) - within_kernels;
  const Time memory = std::min(totals_.memory_stalls + split.spent(TimeSplit::Copy), compute);
  const Time checkpoints = split.spent(TimeSplit::Io);
  const Time checkpoint_waits = std::min(totals_.checkpoint_waits, checkpoints);

  results.most("runtime_s", job_.start_s + runtime);
  Results::SharedRow& row = results.sharedRow("job", job_.row);
  row.most("runtime_s", job_.earlier_s + runtime);
  row.most("end_s", job_.start_s + runtime);
  for (const auto& [part, time] :
       {std::pair("compute_s", compute - memory),
        {"memory_s", memory},
        {"network_s", split.spent(TimeSplit::None) - split.waiting() + within_kernels},
        {"io_s", checkpoints - checkpoint_waits},
        {"waiting_s", split.waiting() + checkpoint_waits}}) {
    row.ratio(part, time, job_.id == job_.row ? 1 : 0, seconds(1));
  }
  if (!usesMpi()) return;

  const bool is_whole = finished_ && !program_.isCutShort();
  results.sum("messages", totals_.messages);
  results.sum("mpi_ranks", job_.id == job_.row ? 1 : 0);
  results.sum("mpi_ranks_unfinished", is_whole || restarts ? 0 : 1);
  results.sum("mpi_collective_messages", totals_.collective_messages);
  results.sum("mpi_rendezvous_messages", totals_.rendezvous);
  results.sum("mpi_unreceived_messages", restarts ? 0 : unexpected_.size());
  results.sum("mpi_bytes", totals_.bytes);
  results.ratio("mpi_share", split.spent(TimeSplit::None), split.countedUntil() - start_);
  if (restarts) return;
  results.row("mpi_ranks", {{"job", job_.is_only_job ? "" : job_.name},
                            {"rank", rank_},
                            {"node", job_.placement[rank_]},
                            {"end_s", runtime},
                            {"compute_s", seconds(compute)},
                            {"checkpoint_s", seconds(checkpoints)},
                            {"messages", totals_.messages},
                            {"bytes", totals_.bytes},
                            {"finished", is_whole ? 1 : 0},
                            {"last_line", program_.line()}});
}

void Rank::serialize(Archive& archive) {
  archive(program_, start_, current_, in_call_, sleeping_, at_end_, finished_, call_start_,
          waited_until_, library_free_, requests_, memberships_, streams_, files_, collectives_,
          finished_rounds_, descriptors_, posted_, unexpected_, rendezvous_, next_handle_,
          next_rail_, order_, restart_, path_, stream_was_full_, split_, totals_);
}

}  // namespace orrery::node
