// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/pool.h"
#include "core/results.h"
#include "genz_monitor/profiler.h"
#include "workload/job.h"
#include "workload/program.h"

namespace orrery::workload {

/// What a receive is matched by.
struct Address {
  int64_t communicator = 0;
  int64_t source = 0;  ///< A rank of the job.
  int64_t tag = 0;
  bool in_collective = false;  ///< Then the tag counts the communicator's collectives.

  /// Whether a receive with this address takes that message.
  bool takes(const Address& message) const {
    return communicator == message.communicator && in_collective == message.in_collective &&
           (source == kAny || source == message.source) && (tag == kAny || tag == message.tag);
  }
};

/// What one rank sends another: a whole eager message, or one of the three steps of a rendezvous.
struct Header {
  genz_monitor::Role role = genz_monitor::Role::Eager;
  Address address;
  uint32_t destination = 0;
  uint32_t sequence = 0;  ///< Restores the order in which a pair's messages were sent.
  uint32_t send = 0;      ///< The sender's and the receiver's handles of a rendezvous.
  uint32_t receive = 0;
  Time called = 0;  ///< When the program made the send or, for a fetch, the receive.
  genz_monitor::Receipt receipt;
};

/// A node, as its ranks call it.
class Transport {
 public:
  struct Command {
    Header header;
    uint64_t bytes;
    uint32_t context;
    Time called;  ///< When the program asked for it.
    Time ready;   ///< When the processor has prepared it.
    /// If set, `Rank::sent` brings it back once the data has left.
    std::optional<int64_t> request;
  };

  virtual ~Transport() = default;
  virtual Time now() const = 0;
  /// Returns when the processor is free again.
  virtual Time issue(const Command& command) = 0;
  /// Notes that a call has taken a message. Returns the processor time that this adds.
  virtual Time consume(const Header& header, uint32_t context) = 0;
  /// Starts a kernel or a checkpoint, which `Rank::served` ends. False if the node has no means to.
  virtual bool serve(uint32_t rank, const Operation& operation) = 0;
  virtual void wakeAt(uint32_t rank, Time time) = 0;
  virtual void noteCall(uint32_t context, Time duration) = 0;
  virtual void noteFinished() = 0;
};

/// Executes one rank's program with MPI's semantics. Messages progress while the rank computes.
class Rank {
 public:
  Rank(const Job& job, Transport& transport, uint32_t rank, Program program);

  void wake();
  void deliver(const Header& header);
  void sent(int64_t request);
  /// Of the call's time, `stalled` went on memory in a kernel, or on other ranks in a checkpoint.
  void served(Time stalled);

  uint32_t number() const { return rank_; }
  bool isFinished() const { return finished_; }
  bool isCutShort() const { return program_.isCutShort(); }
  bool hasUnreceived() const { return !unexpected_.empty(); }
  /// Returns the time that it reached, in seconds.
  double report(Results& results) const;
  /// Adds its share to the metrics `prefix` + "compute_s" and so on.
  void reportSplit(Results& results, const std::string& prefix) const;
  /// For a rank that is not finished.
  Results::Wait explainWait() const;
  void serialize(Archive& archive);

 private:
  /// A receive that is posted, or a rendezvous that has begun.
  struct Transfer {
    Address address;
    int64_t request = 0;
    uint32_t context = 0;
    uint64_t bytes = 0;
    Time called = 0;
  };

  /// Its messages count toward the request `-1 - handle`.
  struct Collective {
    Operation operation;
    int64_t tag = 0;
    uint32_t round = 0;
    uint64_t reduced_bytes = 0;
    void serialize(Archive& archive) { archive(operation, tag, round, reduced_bytes); }
  };

  struct Membership {
    uint32_t rank = 0;
    int64_t collectives = 0;
  };

  struct Sequences {
    uint32_t sent = 0;
    uint32_t received = 0;
  };

  // The program, in rank.cc.
  void resume();
  void execute();
  bool mayReturn();
  bool isAwaited(int64_t request) const;
  void noteLateness(int64_t request, Time peer_called);
  void finish();
  uint32_t sizeOf(int64_t communicator) const;
  uint32_t memberOf(int64_t communicator, uint32_t member) const;
  Membership& membership(int64_t communicator);
  Address addressOfPeer(bool allows_any);
  void startCollective();
  void advanceCollective(uint32_t handle);

  // The protocols, in messaging.cc. `address.source` holds the peer.
  void send(const Transfer& transfer, Operation::Kind mode);
  void receive(const Transfer& transfer);
  void match(const Header& header);
  void accept(const Transfer& transfer, const Header& header);
  void issue(Header header, const Transfer& transfer, uint64_t bytes, bool completes);
  void complete(int64_t request);
  void work(Time duration);

  const Job& job_;
  Transport& transport_;
  uint32_t rank_;

  Program program_;
  Operation current_;
  bool in_call_ = false;
  bool sleeping_ = true;
  bool finished_ = false;
  Time call_start_ = 0;
  Time compute_end_ = 0;
  Time waited_until_ = 0;  ///< Up to here, the call's time is known to be waiting or not.
  Time library_free_ = 0;

  /// The transfers that each request still waits for. Any request that is not here is null.
  std::map<int64_t, uint64_t> requests_;
  std::map<int64_t, Membership> memberships_;
  Pool<Collective> collectives_;
  std::deque<uint32_t> finished_rounds_;

  std::deque<Transfer> posted_;
  std::deque<Header> unexpected_;
  std::map<uint32_t, Transfer> rendezvous_;
  uint32_t next_handle_ = 0;
  std::map<uint32_t, Sequences> sequences_;
  std::map<std::pair<int64_t, uint32_t>, Header> overtakers_;

  struct Totals {
    Time compute = 0;  ///< With `memory`.
    Time memory = 0;
    Time checkpoints = 0;  ///< `io`, and the part of `waiting` that was in checkpoints.
    Time io = 0;
    Time waiting = 0;
    Time end = 0;
    uint64_t messages = 0;
    uint64_t collective_messages = 0;
    uint64_t rendezvous = 0;
    uint64_t bytes = 0;
  } totals_;
};

}  // namespace orrery::workload
