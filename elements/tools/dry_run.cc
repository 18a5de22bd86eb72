// SPDX-License-Identifier: BSD-3-Clause
// The tool workload.dry_run, which makes sure that a recorded program also ends in a replay.
//
// A real run may have got on only because its library buffered a send or let a rank leave a
// collective early, or through calls that the trace lacks. The tool plays the trace without time
// and under MPI's strictest rules: every standard send waits for its receive, and every collective
// for all its ranks. Wherever that stalls, it releases the calls that most plausibly did not wait.
// A trace that ends under these rules ends with any eager limit and any algorithm.
//
// It prints a line "RANK LINE CHANGE [BYTES]" for each change to make; see `Change`.

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <set>
#include <tuple>
#include <utility>

#include "core/element.h"
#include "core/registry.h"
#include "program/program.h"

namespace orrery::tools {
namespace {

using program::kBlocking;
using program::kSelf;
using program::Operation;
using program::Program;
using Kind = Operation::Kind;

struct Change {
  /// The send was buffered.
  static constexpr const char* kBuffer = "buffer";
  /// The rank only gave its data to the collective, and did not wait for the others.
  static constexpr const char* kLeave = "leave";
  /// Nothing in the trace could complete the call, so the rank must not wait for it.
  static constexpr const char* kAbandon = "abandon";
  /// The ranks of a collective gave different sizes, and would pick different algorithms.
  static constexpr const char* kResize = "resize";
};

/// A send, a receive, a probe, or one rank's part in a collective.
struct Call {
  uint32_t rank;
  uint64_t line;
  Operation operation;
  uint32_t peer;         ///< The other end or the root, as a rank of the job.
  int64_t sequence = 0;  ///< A collective has this place among those of its communicator.
  bool is_done = false;

  int64_t bytes() const {
    const std::vector<int64_t>& sizes = operation.values;
    return sizes.empty() ? 0 : *std::max_element(sizes.begin(), sizes.end());
  }
  /// Whether MPI lets it complete before any peer has made its own call.
  bool onlyGives() const {
    const std::string& name = operation.name;
    if (name == "bcast" || name == "scatter" || name == "scatterv") return peer == rank;
    if (name == "reduce" || name == "gather" || name == "gatherv") return peer != rank;
    return operation.kind == Kind::Send;
  }
};
using CallPtr = std::shared_ptr<Call>;

/// A collective call on a file waits for all its ranks, whose sizes may differ.
void asCollective(Operation& operation) {
  operation.kind = Kind::Collective;
  operation.name = concat(operation.name, " ", operation.peer, " v");
  operation.peer = 0;
}

class DryRun {
 public:
  DryRun(const Params& params, std::ostream& out);
  void run();

 private:
  struct Rank {
    Program program;
    std::map<int64_t, CallPtr> requests{};
    std::map<int64_t, int64_t> collectives{};  ///< How many it has begun on each communicator.
    std::vector<CallPtr> awaited{};
    bool has_stopped = false;  ///< Whether it waits for a call that a trace cut short has lost.
    bool isBlocked() const { return !awaited.empty() && !has_stopped; }
  };
  /// The unmatched calls with one communicator, source, destination and tag.
  struct Channel {
    std::deque<CallPtr> sends;
    std::deque<CallPtr> receives;
    CallPtr probe;
  };

  void advance(uint32_t number);
  CallPtr begin(uint32_t number, const Operation& operation);
  void match(const CallPtr& call);
  void join(const CallPtr& call);
  void finish(Call& call);
  std::ostream& print(const Call& call, const char* change);
  bool endStall();
  std::vector<Call*> causeOfStall() const;
  void release(Call& call);
  void releaseUpTo(int64_t bytes);
  uint32_t awaitedRank(const Call& call) const;

  std::ostream& out_;
  bool is_cut_short_;
  std::vector<std::vector<uint32_t>> communicators_;
  std::vector<Rank> ranks_;
  std::deque<uint32_t> ready_;
  std::map<std::tuple<int64_t, uint32_t, uint32_t, int64_t>, Channel> channels_;
  /// The parts of each collective that is not complete, by communicator and sequence.
  std::map<std::pair<int64_t, int64_t>, std::vector<CallPtr>> collectives_;
  int64_t eager_limit_ = 1;
};

DryRun::DryRun(const Params& params, std::ostream& out)
    : out_(out), is_cut_short_(params.flag("cut_short")) {
  const auto size = static_cast<uint32_t>(params.integer("ranks"));
  communicators_ = params.integerLists("communicators");
  communicators_.emplace(communicators_.begin());
  for (uint32_t number = 0; number < size; ++number) {
    ranks_.push_back({Program::fromFile(program::rankFile(params.text("trace"), number))});
    ready_.push_back(number);
    communicators_[0].push_back(number);
  }
}

void DryRun::run() {
  do {
    for (; !ready_.empty(); ready_.pop_front()) advance(ready_.front());
  } while (endStall());
}

/// Runs a rank until it ends, or until the last of its `awaited` is not done.
void DryRun::advance(uint32_t number) {
  Rank& rank = ranks_[number];
  for (Operation operation;;) {
    while (!rank.awaited.empty() && rank.awaited.back()->is_done) rank.awaited.pop_back();
    if (!rank.awaited.empty() || !rank.program.next(operation)) return;
    if (operation.isOnFile()) asCollective(operation);
    if (operation.kind == Kind::Wait) {
      for (const int64_t request : operation.values) {
        if (const auto entry = rank.requests.extract(request))
          rank.awaited.push_back(entry.mapped());
      }
    } else if (const CallPtr call = begin(number, operation)) {
      if (operation.request == kBlocking) {
        rank.awaited.push_back(call);
      } else {
        rank.requests[operation.request] = call;
      }
    }
  }
}

/// Returns nothing for compute, and for a call that makes no sense, which a replay will refuse.
CallPtr DryRun::begin(uint32_t number, const Operation& operation) {
  const bool is_self = operation.communicator == kSelf;
  const auto communicator = static_cast<size_t>(operation.communicator);
  if (operation.kind == Kind::Compute || operation.isGpuMessage() ||
      (is_self && operation.kind == Kind::Collective))
    return {};
  if (!is_self && (communicator >= communicators_.size() ||
                   static_cast<size_t>(operation.peer) >= communicators_[communicator].size())) {
    return {};
  }
  const uint32_t peer = is_self ? number : communicators_[communicator][operation.peer];
  const auto call =
      std::make_shared<Call>(Call{number, ranks_[number].program.line(), operation, peer});
  call->is_done = operation.kind == Kind::BufferedSend;
  if (operation.kind == Kind::Collective) {
    join(call);
  } else {
    match(call);
  }
  return call;
}

void DryRun::match(const CallPtr& call) {
  const Operation& operation = call->operation;
  const bool is_send = operation.kind != Kind::Receive && operation.kind != Kind::Probe;
  const auto place = channels_
                         .try_emplace({operation.communicator, is_send ? call->rank : call->peer,
                                       is_send ? call->peer : call->rank, operation.tag})
                         .first;
  Channel& channel = place->second;
  if (operation.kind == Kind::Probe) {
    channel.probe = call;
  } else {
    (is_send ? channel.sends : channel.receives).push_back(call);
  }
  if (!channel.sends.empty() && !channel.receives.empty()) {
    for (std::deque<CallPtr>* const calls : {&channel.sends, &channel.receives}) {
      finish(*calls->front());
      calls->pop_front();
    }
  }
  if (channel.probe && !channel.sends.empty()) finish(*std::exchange(channel.probe, nullptr));
  if (channel.sends.empty() && channel.receives.empty() && !channel.probe) channels_.erase(place);
}

void DryRun::join(const CallPtr& call) {
  const int64_t communicator = call->operation.communicator;
  call->sequence = ranks_[call->rank].collectives[communicator]++;
  std::vector<CallPtr>& parts = collectives_[{communicator, call->sequence}];
  parts.push_back(call);
  if (parts.size() < communicators_[communicator].size()) return;
  const std::string& name = call->operation.name;
  const auto differs = [&](const CallPtr& part) {
    return part->operation.name != name || part->peer != call->peer;
  };
  if (std::any_of(parts.begin(), parts.end(), differs)) return;

  const auto middle = parts.begin() + static_cast<ptrdiff_t>(parts.size() / 2);
  std::nth_element(parts.begin(), middle, parts.end(),
                   [](const CallPtr& a, const CallPtr& b) { return a->bytes() < b->bytes(); });
  const int64_t median = (*middle)->bytes();
  const bool has_one_size = name.back() != 'v';
  for (const CallPtr& part : parts) {
    if (has_one_size && part->bytes() != median) print(*part, Change::kResize) << median << '\n';
    finish(*part);
  }
  collectives_.erase({communicator, call->sequence});
}

void DryRun::finish(Call& call) {
  if (std::exchange(call.is_done, true)) return;
  const std::vector<CallPtr>& awaited = ranks_[call.rank].awaited;
  if (!awaited.empty() && awaited.back().get() == &call) ready_.push_back(call.rank);
}

std::ostream& DryRun::print(const Call& call, const char* change) {
  return out_ << call.rank << ' ' << call.line << ' ' << change << ' ';
}

/// Returns false once no rank is blocked.
bool DryRun::endStall() {
  const std::vector<Call*> cause = causeOfStall();
  if (cause.empty()) return false;
  int64_t smallest = INT64_MAX;
  for (const Call* const call : cause) {
    if (call->onlyGives()) smallest = std::min(smallest, call->bytes());
  }
  Call& first = *cause.front();
  if (smallest == INT64_MAX && is_cut_short_) {
    ranks_[first.rank].has_stopped = true;
  } else if (smallest == INT64_MAX) {
    print(first, Change::kAbandon) << '\n';
    finish(first);
  } else if (cause.size() == 1) {
    release(first);
  } else {
    releaseUpTo(smallest);
  }
  return true;
}

/// Follows the waits from a blocked rank. Gives the call that waits for a rank that has ended, or
/// else the calls that wait in a circle.
std::vector<Call*> DryRun::causeOfStall() const {
  auto rank = std::find_if(ranks_.begin(), ranks_.end(), std::mem_fn(&Rank::isBlocked));
  if (rank == ranks_.end()) return {};
  std::vector<Call*> chain;
  for (std::set<Call*> seen; rank->isBlocked();
       rank = ranks_.begin() + awaitedRank(*chain.back())) {
    Call* const call = rank->awaited.back().get();
    if (!seen.insert(call).second)
      return {std::find(chain.begin(), chain.end(), call), chain.end()};
    chain.push_back(call);
  }
  return {chain.back()};
}

void DryRun::release(Call& call) {
  print(call, call.operation.kind == Kind::Send ? Change::kBuffer : Change::kLeave) << '\n';
  finish(call);
}

/// If the library buffered any send of a circle, it buffered the smallest, and so all others of
/// about that size. Releasing only one would turn a ring of sends into a chain.
void DryRun::releaseUpTo(int64_t bytes) {
  while (eager_limit_ < bytes) eager_limit_ *= 2;
  for (const Rank& rank : ranks_) {
    for (const CallPtr& call : rank.awaited) {
      if (!call->is_done && call->onlyGives() && call->bytes() <= eager_limit_) release(*call);
    }
  }
}

/// For a collective, the first rank that has not begun it, or else the caller itself.
uint32_t DryRun::awaitedRank(const Call& call) const {
  if (call.operation.kind != Kind::Collective) return call.peer;
  for (const uint32_t member : communicators_[call.operation.communicator]) {
    const auto begun = ranks_[member].collectives.find(call.operation.communicator);
    if (begun == ranks_[member].collectives.end() || begun->second <= call.sequence) return member;
  }
  return call.rank;
}

std::vector<Param> toolParams() {
  return {Param::text("trace", Param::kRequired, ""),
          Param::integer("ranks", Param::kRequired, "").atMost("1e8"),
          Param::integerLists("communicators", "", ""), Param::flag("cut_short", "off", "")};
}

void runTool(const Params& params, std::ostream& out) { DryRun(params, out).run(); }

const bool kRegistered = Registry<Tool>::add("workload.dry_run", {toolParams, runTool});

}  // namespace
}  // namespace orrery::tools
