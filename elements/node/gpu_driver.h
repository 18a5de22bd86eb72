// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <vector>

#include "contracts/job.h"
#include "core/pool.h"
#include "node/gpu_copies.h"
#include "node/gpu_transfer.h"
#include "node/hardware.h"
#include "node/nccl.h"
#include "node/nccl_schedule.h"
#include "node/transport.h"

namespace orrery::node {

/// Turns the kernels, copies and collectives of one job's ranks into commands for their GPUs.
class GpuDriver {
 public:
  /// What the node must do when a launch has ended.
  struct Ended {
    uint32_t event = 0;
    Time stalled = 0;
    Time peer_called = 0;
    std::optional<GpuTransfer> transfer{};  ///< A kernel has none.
    /// A slow GPU has added this much to a kernel, and this much of that in stalls.
    Time slowed = 0;
    Time slowed_stalls = 0;
    GpuTransfer collectives{};  ///< A timed kernel may have had some of its own.
  };

  /// `gpus` has each rank's GPU, and the job started at `start`.
  GpuDriver(const Hardware& hardware, const jobs::Job& job, const Params& params, const Gpus& gpus,
            Time start);

  // Each of these makes the host's calls, beginning at `now` or when its thread is free.
  Transport::Prepared prepareKernel(uint32_t rank, const program::Operation& operation);
  Transport::Prepared prepareCopy(uint32_t rank, Address from, Address to, uint64_t bytes,
                                  uint32_t context, Time now);
  Transport::Prepared prepareCollective(uint32_t rank, const program::Operation& operation,
                                        const Transport::Membership& membership);
  Transport::Prepared prepareMessage(uint32_t rank, const program::Operation& operation,
                                     const Transport::Membership& membership);

  /// Sends the commands. `event` comes back when all have ended.
  void launch(uint32_t ticket, int64_t stream, uint32_t event);
  std::optional<Ended> takeDone(Port port, gpu::Done& done);

  bool isBusy() const { return !tickets_.empty(); }
  void report(Results& results) const;
  void serialize(Archive& archive);

 private:
  struct Launch {
    uint32_t rank = 0;
    uint32_t context = 0;
    std::string kind;  ///< It is the column of that name in the timeline.
    int64_t stream = 0;
    bool is_traced = false;
    std::vector<std::pair<Address, gpu::Command>> commands;
    size_t running = 0;
    uint64_t id = 0;
    Ended ended;
    gpu::CriticalPath path;  ///< It led to the launch.
    // The result of lanes is checked by the first two, and that of primitives by the others.
    program::Operation collective;
    uint32_t member = 0;
    uint64_t due_bytes = 0;
    uint64_t due_checksum = 0;

    void serialize(Archive& archive) {
      archive(rank, context, kind, stream, is_traced, commands, running, id, ended, path,
              collective, member, due_bytes, due_checksum);
    }
  };
  /// The critical paths of a rank: to the end of its thread's last call, and to its last answer.
  struct Paths {
    gpu::Moment called;
    gpu::Moment done;
    uint32_t launches = 0;
    Time computed = 0;  ///< The rank's latest kernel ended then.
  };
  /// These are a call's bytes, GPUs and nodes.
  using CallSizes = std::array<uint64_t, 3>;
  struct Chosen {
    NcclChoice choice;
    uint64_t calls = 0;
  };
  struct Span {
    Address gpu = 0;
    std::string track;
    std::string work;
    std::string kind;
    Time start = 0;
    Time end = 0;

    void serialize(Archive& archive) { archive(gpu, track, work, kind, start, end); }
  };

  /// All GPUs of one collective find the same id, and no other command has it.
  uint64_t commandId(int64_t communicator, uint64_t sequence) const;
  Paths& pathsOf(uint32_t rank);
  gpu::Moment call(uint32_t rank, Time now, uint64_t calls = 1);
  Transport::Prepared add(Launch launch);
  void trace(const Launch& launch, Address gpu, const gpu::Done& done);

  // gpu_driver_nccl.cc makes the commands of NCCL's calls.
  GpuCollective collectiveOf(uint32_t rank, const program::Operation& operation) const;
  const NcclGroup& groupOf(uint32_t rank, const program::Operation& operation);
  gpu::Command lanesOf(const program::Operation& operation, const Transport::Membership& membership,
                       Launch& launch);
  gpu::Command primitivesOf(const program::Operation& operation,
                            const Transport::Membership& membership, Launch& launch);
  /// Turns the command's peers from members into devices, and makes the host's call.
  Transport::Prepared callNccl(gpu::Command command, const Transport::Membership& membership,
                               Launch launch);
  void noteChoice(const Launch& launch, const std::string& name, const CallSizes& sizes,
                  const NcclChoice& choice);
  gpu::Peer peerOf(uint32_t rank, uint32_t peer, bool sends) const;

  const Hardware& hardware_;
  const jobs::Job& job_;
  const Params& params_;
  const Gpus& gpus_;
  Time start_;
  Time call_time_;
  bool shares_thread_;
  Nccl nccl_;
  NcclTuning tuning_;
  NcclSchedule schedule_;
  std::map<int64_t, NcclGroup> groups_;  ///< They are laid out once for each communicator.
  std::vector<gpu::Kernel> kernels_;     ///< One that is for a KNL is empty here.

  Pool<Launch> launches_;
  std::map<uint32_t, uint32_t>
      tickets_;  ///< Each stream of a GPU that is in use has its launch here.
  uint32_t streams_used_ = 0;
  std::map<uint32_t, Paths> paths_;
  std::map<uint32_t, gpu::Moment> node_threads_;
  uint64_t own_commands_ = 0;
  /// This counts the messages of a communicator from one rank to another, at one of those ends.
  std::map<std::array<int64_t, 4>, uint64_t> messages_;
  /// These are the calls of rank 0, by their operation and sizes.
  std::map<std::pair<std::string, CallSizes>, Chosen> choices_;
  uint64_t checked_bytes_ = 0;
  uint64_t wrong_bytes_ = 0;
  bool all_rings_found_ = true;
  gpu::Moment last_done_;  ///< The last launch on the job's first node ended then.
  std::vector<Span> timeline_;
};

}  // namespace orrery::node
