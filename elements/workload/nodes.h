// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/element.h"
#include "core/pool.h"
#include "dragonfly/messages.h"
#include "genz_monitor/profiler.h"
#include "workload/checkpoints.h"
#include "workload/rank.h"

namespace orrery::workload {

/// The model behind orrery.mpi_nodes: some or all of the nodes of one job, with their ranks. Nodes
/// share nothing, so results do not depend on how they are dealt to components.
class Nodes final : public Model, private Transport {
 public:
  static Element describe();
  Nodes(Context& context, const Params& params);

  void start() override;
  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  void serialize(Archive& archive) override;

 private:
  /// A command that a rank's processor is still preparing. It is held back until it is ready, so
  /// that the ranks of a node reach the NIC, and the monitor's count, in the order of time.
  struct Departure {
    uint32_t rank;
    bool tracked;
    Command command;
    std::optional<Checkpoints::Write> write;  ///< Set if it is part of a checkpoint.
  };

  /// What is due to a rank later: a message from its own node, or the end of a send.
  struct Errand {
    uint32_t rank = 0;
    std::optional<Header> header;
    int64_t request = 0;
  };

  struct Site {
    uint64_t calls = 0;
    double nanoseconds = 0;
  };

  Time now() const override { return context_.now(); }
  Time issue(const Command& command) override;
  Time consume(const Header& header, uint32_t context) override;
  bool serve(uint32_t rank, const Operation& operation) override;
  void wakeAt(uint32_t rank, Time time) override;
  void noteCall(uint32_t context, Time duration) override;
  void noteFinished() override;

  void depart(uint32_t handle);
  void packLetter(const Command& command, const genz_monitor::Caller& from, dragonfly::Send& send);
  void packWrite(const Departure& departure, const genz_monitor::Caller& from,
                 dragonfly::Send& send);
  void write(uint32_t rank);
  Time copy(const Command& command);
  void runErrand(uint32_t handle);
  Rank& rank(uint32_t number);
  genz_monitor::Caller caller(uint32_t rank, uint32_t context) const;

  Context& context_;
  Job job_;
  bool cut_short_;
  uint32_t job_index_;
  uint32_t first_rank_;
  uint32_t first_context_;
  uint8_t traffic_class_;
  uint8_t checkpoint_class_;
  double time_alone_;
  std::vector<uint32_t> places_;  ///< Of each rank of the job, in `ranks_`.
  Statistic call_time_;

  std::map<uint32_t, std::optional<Port>> nics_;  ///< By node.
  std::deque<Rank> ranks_;
  genz_monitor::Profiler profiler_;
  std::optional<Port> processors_;
  std::optional<Checkpoints> checkpoints_;
  Pool<Errand> errands_;
  Pool<Departure> departures_;
  std::map<uint32_t, Site> sites_;
  size_t running_ = 0;
};

}  // namespace orrery::workload
