// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "core/element.h"
#include "gpu_node/command.h"
#include "gpu_node/memory.h"
#include "gpu_node/multiprocessors.h"
#include "gpu_node/primitives.h"
#include "gpu_node/transfers.h"

namespace orrery::gpu_node {

/// Runs the commands of its streams. Kernels take turns. Copies and collectives run beside them and
/// beside each other.
class Gpu final : public Model {
 public:
  Gpu(Context& context, const Params& params);

  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void serialize(Archive& archive) override;

 private:
  struct Queued {
    Command command;
    Moment earliest;
    void serialize(Archive& archive) { archive(command, earliest); }
  };

  /// A step takes `time` to load its operands, and `limit` names the rate that sets that time.
  struct Load {
    Time time = 0;
    Limit limit = Limit::LoadBandwidth;
  };

  struct LaneState {
    size_t next = 0;
    /// The lane has still to offer this many slots to each sender.
    uint64_t credits_owed = 0;
    bool busy = false;
    bool has_engine = false;
    /// The remaining members describe the step that is under way.
    uint32_t transfers = 0;
    Time start = 0;
    Load load;
    Moment loaded;
    Moment end;
    Piece piece;
    Timer timer;
  };

  struct Stream {
    /// If `running` is set, the first command of the queue is under way.
    std::deque<Queued> queue;
    bool running = false;
    /// The running copy or collective starts then, or its primitives end.
    Moment due;
    Timer timer;
    uint64_t last_done = 0;
    std::vector<LaneState> lanes;
    size_t lanes_left = 0;
    Done done;

    const Command& command() const { return queue.front().command; }
    void serialize(Archive& archive) {
      archive(queue, running, due, timer, last_done, lanes, lanes_left, done);
    }
  };

  struct Arrival {
    Piece piece;
    Moment complete;
  };

  /// An inbox holds what has come from one peer on one channel.
  struct Inbox {
    uint32_t credits = 0;
    std::deque<Arrival> arrivals;
    void serialize(Archive& archive) { archive(credits, arrivals); }
  };
  /// An inbox's key is its channel, the device that sends and, if that is a NIC, the rank behind
  /// it.
  using Inboxes = std::map<std::array<uint32_t, 3>, Inbox>;

  /// A wake-up's tag has a stream in its upper half, and a lane or one of these in its lower half.
  enum : uint32_t {
    KernelEnds = UINT32_MAX,
    Opens = UINT32_MAX - 1,
    PrimitivesEnd = UINT32_MAX - 2
  };
  static uint64_t tagOf(uint32_t stream, uint32_t lane) { return (uint64_t{stream} << 32U) | lane; }

  // gpu.cc runs the streams.
  void startCommands();
  void endCommand(Stream& stream);
  void endKernel(const std::optional<Multiprocessors::Ended>& ended);
  void wakeAtEnd(std::optional<Primitives::Ended> ended);
  void abort();
  void takePacket(Port port, MessagePtr message);

  // gpu_lanes.cc runs the lanes.
  void openLanes(Stream& stream);
  void takeSignal(Address peer, const Signal& signal, const Moment& complete);
  void startSteps();
  bool canStep(const Command& command, const Lane& lane, const Step& step);
  void startStep(Stream& stream, uint32_t index);
  void endTransfer(uint64_t tag, const Packet& last);
  void wakeAtEndOfStep(Stream& stream, uint32_t index);
  void endStep(Stream& stream, uint32_t index);
  Load loadOf(const Protocol& protocol, const Lane& lane, const Step& step) const;
  Transfers::Transfer transferOf(const Protocol& protocol, const Peer& peer, uint64_t bytes) const;
  Inbox& inbox(const Command& command, const Lane& lane, const Peer& peer);

  Context& context_;
  Port driver_;
  double memory_bandwidth_;
  int64_t copy_engines_;
  double load_bandwidth_;
  Time launch_latency_;

  /// This is the event that is being handled. Any work that it starts has it on its critical path.
  Moment now_;
  Memory memory_;
  Transfers transfers_;
  Multiprocessors multiprocessors_;
  Primitives primitives_;
  std::map<uint32_t, Stream> streams_;
  /// The key is a command's id. Credits can come before the command does.
  std::map<uint64_t, Inboxes> inboxes_;
  int64_t idle_engines_;
};

}  // namespace orrery::gpu_node
