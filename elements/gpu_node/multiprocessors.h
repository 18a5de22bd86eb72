// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "contracts/slowdowns.h"
#include "core/model.h"
#include "gpu_node/command.h"
#include "gpu_node/kernel_model.h"

namespace orrery::gpu_node {

/// Runs a GPU's kernels one after another, on the multiprocessors and the memory bandwidth that its
/// collectives leave.
class Multiprocessors {
 public:
  struct Ended {
    uint32_t stream = 0;
    Time start = 0;
    Moment end;
    /// It would have taken this long, had it never waited for memory.
    Time arithmetic = 0;
    Time slowed = 0;  ///< It took this much longer than on a sound GPU.
  };

  /// The GPU is woken with `tag` when a kernel ends or changes its pace, and must then call `wake`.
  Multiprocessors(Context& context, const Params& params, uint64_t tag);

  void add(uint32_t stream, const gpu::Kernel& kernel, const Moment& ready);
  std::optional<Ended> wake();
  /// A collective starts now, or ends.
  void lend(const gpu::Share& share);
  void takeBack(const gpu::Share& share);
  void abort();

  void serialize(Archive& archive) {
    archive(queue_, free_, boost_s_, start_, alone_, slowed_s_, timed_, since_, left_, end_, timer_,
            lent_, traffic_);
  }

 private:
  struct Queued {
    uint32_t stream = 0;
    Moment ready;
    gpu::Kernel kernel;

    void serialize(Archive& archive) { archive(stream, ready, kernel); }
  };

  /// A collective's memory traffic.
  struct Traffic {
    double rate = 0;
    Time until = 0;
  };

  Ended endFirst();
  void startFirst();
  double slowdownBy(const gpu::Kernel::Outages& outages);
  void noteProgress();
  void planEnd();
  void planAgain();
  /// The whole of the first kernel would take this long, beside the present collectives.
  double secondsNow() const;

  Context& context_;
  uint64_t tag_;
  KernelModel model_;
  double count_;
  double memory_bandwidth_;
  double slowdown_;
  Statistic kernel_time_;
  std::optional<jobs::Slowdowns> slowdowns_;

  std::deque<Queued> queue_;
  Moment free_;
  double boost_s_;
  // The first kernel starts at `start_`. At `since_`, the share `left_` of it was still to do.
  Moment start_;
  KernelModel::Duration alone_;
  double slowed_s_ = 0;  ///< This part of that time is due to the GPU being slow.
  gpu::Timed timed_;     ///< Only the times of its own collectives are used.
  Time since_ = 0;
  double left_ = 1;
  Time end_ = 0;
  Timer timer_;
  uint32_t lent_ = 0;
  std::vector<Traffic> traffic_;
};

}  // namespace orrery::gpu_node
