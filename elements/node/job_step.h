// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>

#include "contracts/endpoint.h"
#include "contracts/slowdowns.h"
#include "contracts/storage.h"
#include "node/checkpoints.h"
#include "node/connections.h"
#include "node/file_client.h"
#include "node/gpu_driver.h"
#include "node/memory.h"
#include "node/rank.h"

namespace orrery::node {

/// The ranks of one job on one component's nodes, from the job's launch until its release.
class JobStep final : private Transport {
 public:
  /// The parameters of the libraries, which a job may change for itself.
  static std::vector<Param> libraryParams();
  /// A send that nothing waited for may be acknowledged after its job has left.
  static bool isAcknowledgement(const endpoint::Received& received);

  JobStep(const Hardware& hardware, jobs::Job job, std::vector<std::string> programs,
          std::vector<critical::Balances> balances, Time start);

  const jobs::Job& job() const { return job_; }
  void start();
  /// Takes a message for this job from a NIC, a processor, a GPU or a part of the storage.
  void receive(Port port, Message& message);
  /// `event` is the lower half of the wake-up's tag. The upper half is the job's id.
  void wake(uint32_t event);
  /// Stops the ranks and their pending events.
  void stop();

  /// Ranks that still wait are reported as a deadlock, unless `cause` says that they were killed.
  void report(Results& results, jobs::Release::Cause cause) const;
  std::string unreceivedWarning() const;
  void serialize(Archive& archive);

 private:
  /// A tag with this bit wakes a rank, whose place in `ranks_` is in the lower bits.
  static constexpr uint32_t kAlarmTag = FileClient::kOwnTag / 2;

  /// A pending event of a rank.
  struct Event {
    enum class Kind : uint8_t {
      None,
      /// A command is held back while the processor prepares it, so that the ranks of a node reach
      /// the NIC in the order of time.
      Depart,
      AwaitConnection,  ///< It departs when `connections_` says so.
      Write,
      Deliver,  ///< A message reaches a rank of the same node, and completes its command's request.
      Complete
    };

    Kind kind = Kind::None;
    uint32_t rank = 0;
    Command command{};
    MpiMessagePtr message{};  ///< For a completion, it only carries the history.
    bool tracked = false;
    uint32_t stripe = 0;  ///< A write goes to this I/O node.
    Completion completion{};
    Timer timer{};

    void serialize(Archive& archive) {
      archive(kind, rank, command, message, tracked, stripe, completion, timer);
    }
  };
  struct Site {
    uint64_t calls = 0;
    double nanoseconds = 0;
    double longest = 0;
  };

  // job_step_report.cc gives the results.
  std::string title() const { return job_.is_only_job ? "the job" : job_.name; }
  void reportSampling(Results& results) const;
  void reportWaits(Results& results) const;
  void reportCalls(Results& results) const;

  Time now() const override { return context_.now(); }
  Path pathOf(uint32_t rank, uint32_t peer) const override;
  bool shareSocket(uint32_t rank, uint32_t peer) const override {
    return sockets_[rank] == sockets_[peer];
  }
  Time nicTime(uint64_t bytes) const override {
    return static_cast<Time>(static_cast<double>(bytes) * nic_byte_ticks_);
  }
  uint32_t rails() const override { return std::max<uint32_t>(nics_, 1); }
  std::vector<uint32_t> scheduleWrites(
      uint32_t rank, const std::vector<program::Round::Send>& writes) const override;
  const program::NodeGroups& nodesOf(int64_t communicator) override;
  Time useMemory(uint32_t rank, double traffic, double footprint) override;
  Time faultTime(const std::vector<program::Round::Scratch>& buffers) const override {
    return memory_.faultTime(buffers);
  }
  Time issue(const Command& command, MpiMessagePtr message) override;
  Time consume(const Header& header, uint32_t context) override;
  std::optional<Prepared> prepare(uint32_t rank, const Operation& operation,
                                  const Membership& membership) override;
  void serve(uint32_t rank, const Operation& operation, uint32_t ticket,
             const Completion& completion, const History& history) override;
  void serveFile(uint32_t rank, const FileCalls& calls, const FileStep& step,
                 const Completion& completion, const History& history) override;
  void wakeAt(uint32_t rank, Time time) override;
  void noteCall(uint32_t context, Time duration) override;
  void noteFinished() override;
  void noteSaved(uint64_t checkpoint, uint64_t imbalance) override;
  Time stretch(uint32_t rank, Time work) override {
    return slowdowns_ ? slowdowns_->stretch(job_.placement[rank], now(), work) : work;
  }

  void placeRanks();
  void followSlowdowns();
  Timer setTimer(Time time, uint32_t tag);
  void schedule(Time time, Event event);
  static Event completionOf(uint32_t rank, const Completion& completion, const History& history);
  /// Runs an event whose history has come as far as now.
  void run(uint32_t handle, Time stalled = 0, Time peer_called = 0);
  Event take(uint32_t handle);
  History& historyOf(uint32_t event) { return events_[event].message->history; }
  void endKernel(const GpuDriver::Ended& ended);
  void noteSlowdown(const Event& event, Time added);
  void endTransfer(const GpuDriver::Ended& ended);
  void endKnlKernel(uint32_t event, Time stalled);
  void finishCpuKernel(Event event, Time end, Time stalled, Time added);
  bool runsOnGpus(const Operation& operation) const;
  GpuDriver& driverOf(uint32_t rank);
  Rank& rankOf(uint32_t number);

  // job_step_files.cc carries the ranks' checkpoints, and the steps of their calls on files.
  void tellClient(uint64_t bytes, bool ended, bool is_optional = false);
  void beginCheckpoint(const storage::Proceed& proceed);
  void write(uint32_t rank);
  uint8_t storageClass() const;
  void followPlan(const files::Plan& plan);
  void wakeFileClient(uint32_t tag);
  void endFileStep(uint32_t event, const endpoint::Transit& transit);

  // job_step_messages.cc carries the ranks' commands.
  bool tracks(uint32_t rank);
  void connectAndDepart(Event event);
  void shakeHands(uint32_t handle);
  void advanceConnection(const Header& answer);
  void depart(Event event);
  Time copy(const Command& command, MpiMessagePtr message);
  void takeFromNetwork(endpoint::Received& received);
  void acknowledge(const MpiMessage& message);
  uint32_t railOf(uint32_t rank, uint32_t offset) const;
  Port nicOf(uint32_t rank, uint32_t offset) const;

  const Hardware& hardware_;
  Context& context_;
  jobs::Job job_;
  Params params_;
  MpiLibrary mpi_;
  uint32_t nics_ = 0;
  double nic_byte_ticks_ = 0;
  std::vector<uint32_t> places_;  ///< Each rank of the job has its place in `ranks_` here.
  /// Each rank of the job has its GPU here or, on a node with none, its number within the node.
  std::vector<uint32_t> slots_;
  std::vector<uint32_t> sockets_;
  /// Each of `ranks_` has the port of its node's first NIC here. The others' follow it.
  std::vector<Port> first_nics_;
  /// Each rank of the job has the number of ranks on its node here.
  std::vector<uint32_t> node_ranks_;
  std::map<int64_t, program::NodeGroups> node_groups_;

  Attribution attribution_;
  std::vector<Rank> ranks_;
  std::vector<Timer> alarms_;  ///< Each of `ranks_` has its latest wake-up here.
  std::vector<monitor::Sampler> samplers_;
  std::optional<GpuDriver> gpus_;
  Checkpoints checkpoints_;
  std::unique_ptr<FileClient> files_;  ///< Only a job that uses a file system has one.
  Time start_;
  std::optional<jobs::Slowdowns> slowdowns_;
  Memory memory_;
  /// Each pair of a rank and a rail has its connections here.
  std::map<std::pair<uint32_t, uint8_t>, Connections> connections_;
  Pool<Event> events_;
  critical::Latest entered_;  ///< This is when the latest rank entered the next checkpoint.
  std::map<uint32_t, Site> sites_;
  size_t running_ = 0;
};

}  // namespace orrery::node
