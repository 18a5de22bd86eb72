// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <set>

#include "contracts/job.h"
#include "core/in_order.h"
#include "core/lean_queue.h"
#include "core/number_map.h"
#include "core/pool.h"
#include "node/attribution.h"
#include "node/mpi_library.h"
#include "node/rank_path.h"
#include "node/request.h"
#include "node/streams.h"
#include "node/transport.h"

namespace orrery::node {

using program::kAny;
using program::kBlocking;
using program::Operation;

/// Executes one rank's program. Messages and streams progress while the rank computes.
class Rank {
 public:
  /// A checkpoint has this name if the rank reads it.
  static constexpr const char* kRestart = "restart";

  /// The job started at `start`.
  Rank(const jobs::Job& job, const MpiLibrary& mpi, Transport& transport, Attribution& attribution,
       uint32_t rank, program::Program program, critical::Balances balances, Time start);

  void wake();
  /// The caller has moved the history of the message, or of the completion, on to now.
  void deliver(MpiMessagePtr message, const endpoint::Transit& transit);
  void served(const Completion& completion, History& history);
  /// Stops the clock of a rank that has not finished.
  void kill();
  /// The checkpoint that the rank is in is left out.
  void skipCheckpoint();
  /// Moves the history of a kernel on by the time that a slow node or GPU has added to it.
  void noteSlowdown(History& history, uint32_t context, Time added) {
    path_.compute(history, context, added, 0);
  }

  uint32_t number() const { return rank_; }
  bool isFinished() const { return finished_; }
  bool isCutShort() const { return program_.isCutShort(); }
  bool hasUnreceived() const { return !unexpected_.empty(); }
  /// It is false for a rank that only hands work to its streams. MPI's metrics leave that out.
  bool usesMpi() const { return !streams_ || totals_.messages > 0 || !order_.isUnused(); }

  /// If the job `restarts`, the results leave out how the rank ended, which a later attempt adds.
  void report(Results& results, bool restarts) const;
  const RankPath& path() const { return path_; }
  /// The rank must be in a call on a file.
  FileCalls& fileCalls() { return files_->calls; }
  /// Says whom the rank waits for, and in which call. The rank must not be finished.
  Results::Wait explainWait() const;

  void serialize(Archive& archive);

 private:
  /// A receive that is posted, or a rendezvous that has begun.
  struct Transfer {
    Envelope envelope;
    int64_t request = 0;
    uint32_t context = 0;
    uint64_t bytes = 0;
    Time called = 0;
    /// The call works on buffers of this size, which decides whether they stay in the cache.
    uint64_t buffer = 0;
    std::optional<uint8_t> rail{};  ///< A schedule may have chosen it.
    bool is_written = false;        ///< It goes by a cached RDMA descriptor.
    bool is_ordered = true;
    uint8_t stripes_received = 0;
  };
  /// A collective that is running. Its messages count toward the request `-1 - handle`, where
  /// `handle` is its place in `collectives_`.
  struct Collective {
    Operation operation;
    int64_t request = 0;
    int64_t tag = 0;
    uint32_t stage = 0;
    uint32_t round = 0;
    uint64_t reduced_bytes = 0;
    uint64_t copied_bytes = 0;
    History round_start{};
    // SST's checkpoints leave out these two, since they can be computed again.
    std::vector<program::Stage> stages{};
    uint64_t buffer = 0;

    void serialize(Archive& archive) {
      archive(operation, request, tag, stage, round, reduced_bytes, copied_bytes, round_start);
    }
  };
  struct Membership {
    uint32_t rank = 0;
    int64_t collectives = 0;
  };
  struct Files {
    FileCalls calls;
    /// Within a collective read or write, this is the moment at which the rank declared its part.
    std::optional<History> planned;

    void serialize(Archive& archive) { archive(calls, planned); }
  };
  /// ROMIO's ranks agree on two offsets, or on an error code.
  static constexpr int64_t kAgreementBytes = 16;
  /// The running operation of stream N has the request `kStreamRequests` + N.
  static constexpr int64_t kStreamRequests = program::kLargestValue;

  static bool isSend(Operation::Kind kind) {
    using Kind = Operation::Kind;
    return kind == Kind::Send || kind == Kind::SyncSend || kind == Kind::BufferedSend;
  }

  // rank.cc runs the program.
  void resume();
  void progress();
  void takeNextOperation();
  void endCall(Time end);
  void execute();
  void launch(Operation& call);
  void enqueue(const Operation& call, uint32_t ticket, const History& called);
  Time compute(const Operation& call, History& history);
  void open(int64_t request, const History& called);
  void start(const Operation& call, int64_t request, uint32_t ticket, const History& called);
  bool hasStreamTasks() const { return streams_ && !streams_->isDrained(); }
  bool wasOnStream(int64_t request) const { return streams_ && streams_->knows(request); }
  bool advanceStreams();
  bool mayReturn();
  bool takeIfDone(int64_t request);
  bool isAwaited(int64_t request) const;
  void noteLateness(int64_t request, Time peer_called);
  uint32_t sizeOf(int64_t communicator) const;
  uint32_t memberOf(int64_t communicator, uint32_t member) const;
  Membership& membership(int64_t communicator);
  Envelope envelopeOf(const Operation& call) const;

  // rank_checks.cc throws InputError for a call that makes no sense in this job.
  void check(const Operation& call);
  void checkSizes(const Operation& call, uint32_t size) const;
  void checkNeighbours(const Operation& call, uint32_t size) const;

  // rank_files.cc runs a call on a file as a series of steps.
  bool isInFileCall() const { return files_ && files_->calls.hasSteps(); }
  void beginFileCall();
  void takeFileStep();
  void endFileCall();

  // rank_restart.cc serves a job that may fail.
  void restart();
  void noteForRestart(const Operation& call);
  void noteSaved();
  void forgetPassedOver(Operation& call) const;

  // collectives.cc runs a collective's rounds as messages.
  void advanceCollective(uint32_t handle);
  History& roundOf(int64_t request) {
    return collectives_[static_cast<uint32_t>(-1 - request)].round_start;
  }
  program::Part partOf(const Operation& call);
  void startRound(uint32_t handle, program::Round& round);

  // messaging.cc has MPI's protocols. A transfer's `envelope.source` is the peer.
  void send(const Transfer& transfer, Operation::Kind mode);
  void receive(const Transfer& transfer);
  void match(MpiMessagePtr message);
  void accept(const Transfer& transfer, MpiMessagePtr message);
  void sendData(const Transfer& transfer, MpiMessagePtr cts);
  void takeData(const Header& header, History& history);
  void matchInOrder(MpiMessagePtr message);
  /// Moves a message's history on to the moment at which the library starts work on it.
  void enterLibrary(History& history, int64_t request);
  void issue(MpiMessagePtr message, const Transfer& transfer, uint64_t bytes, bool completes);
  /// The history of the call that is being made for a request, or of its collective's round.
  const History& callOf(int64_t request);
  /// Were a message eager, the rank would have to copy it. Returns how long that would take.
  int64_t copyIfEager(const Transfer& transfer, uint64_t bytes, History& message);
  /// A rendezvous has completed for its sender. Notes that an eager send would have ended sooner.
  void releaseIfEager(History& history, int64_t request, uint32_t context, uint64_t bytes,
                      Transport::Path path);
  Transport::Path pathTo(const Envelope& envelope) const;
  /// What one end of a message costs the rank, where `usual` is its cost between nodes.
  Time overheadOf(const Envelope& envelope, Time usual) const;
  void copyEager(const Transfer& transfer, const Envelope& envelope, uint64_t bytes);
  /// Copies a message between the ranks of a node, which counts as time in memory.
  void copyMessage(const Transfer& transfer, uint64_t bytes, uint64_t buffer);
  void copy(uint64_t bytes, uint64_t buffer) { move(bytes, mpi_.copy_bandwidth, 2, buffer); }
  /// The rank's core does `bytes` at `rate`, and the memory moves each of them `passes` times.
  /// Returns the core's own time.
  Time move(uint64_t bytes, double rate, double passes, uint64_t buffer);
  /// Without a history, the request has waited for nothing more than its call.
  void complete(int64_t request, const History* history = nullptr);
  void work(Time duration);

  const jobs::Job& job_;
  const MpiLibrary& mpi_;
  Transport& transport_;
  Attribution& attribution_;
  uint32_t rank_;
  program::Program program_;
  Time start_;

  Operation current_;
  bool in_call_ = false;
  bool sleeping_ = true;
  bool at_end_ = false;  ///< The program has ended, though its streams may not have.
  bool finished_ = false;
  Time call_start_ = 0;
  Time waited_until_ = 0;  ///< Up to here, the call's time is known to be waiting or not.
  Time library_free_ = 0;
  /// Any request that is not here is null.
  NumberMap<int64_t, Request> requests_;
  std::map<int64_t, Membership> memberships_;
  // These two are made on first use, since most ranks never need them.
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<Files> files_;
  Pool<Collective> collectives_;
  LeanQueue<uint32_t> finished_rounds_;
  /// These are the communicators and arguments of the rank's neighbourhood collectives so far.
  std::set<std::pair<int64_t, std::vector<int64_t>>> descriptors_;

  LeanQueue<Transfer> posted_;
  LeanQueue<MpiMessagePtr> unexpected_;
  NumberMap<uint32_t, Transfer> rendezvous_;
  uint32_t next_handle_ = 0;
  uint32_t next_rail_ = 0;
  InOrder<MpiMessagePtr> order_;

  struct Restart {
    uint64_t checkpoints = 0;
    uint64_t imbalance = 0;  ///< It sums to 0 over the ranks if no message is under way.
    bool is_due = false;
    bool is_saving = false;
    bool had_receives = false;  ///< Some were posted when the rank entered its checkpoint.
  } restart_;

  RankPath path_;
  bool stream_was_full_ = false;
  TimeSplit split_;
  struct Totals {
    Time memory_stalls = 0;
    Time checkpoint_waits = 0;
    Time within_kernels = 0;  ///< The collectives of timed kernels took this long.
    Time end = 0;
    uint64_t messages = 0;
    uint64_t collective_messages = 0;
    uint64_t rendezvous = 0;
    uint64_t bytes = 0;
  } totals_;
};

}  // namespace orrery::node
