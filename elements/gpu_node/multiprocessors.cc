// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/multiprocessors.h"

#include <algorithm>

namespace orrery::gpu_node {
namespace {

/// However many collectives run, kernels keep this share of the GPU.
constexpr double kLeastShare = 0.1;

}  // namespace

Multiprocessors::Multiprocessors(Context& context, const Params& params, uint64_t tag)
    : context_(context),
      tag_(tag),
      model_(params),
      count_(params.number("multiprocessors")),
      memory_bandwidth_(params.number("memory_bandwidth")),
      slowdown_(params.number("slow_factor")),
      kernel_time_(context.statistic("kernel_time")),
      boost_s_(model_.boostTime()) {}

void Multiprocessors::add(uint32_t stream, const gpu::Kernel& kernel, const Moment& ready) {
  queue_.push_back({stream, ready, kernel});
  if (queue_.size() == 1) startFirst();
}

void Multiprocessors::startFirst() {
  const TimeBase& time = context_.timeBase();
  const gpu::Kernel& kernel = queue_.front().kernel;
  start_ = laterOf(queue_.front().ready, free_).after(Limit::HostTime, time.ticks(kernel.idle_s));
  boost_s_ = std::min(boost_s_ + time.seconds(start_.time - free_.time), model_.boostTime());
  const auto [seconds, arithmetic_s, memory_s, latency_s] = model_.durationOf(kernel, boost_s_);
  const double by_outages = kernel.outages ? slowdownBy(*kernel.outages) : 1;
  const double factor = kernel.feels_slowdowns ? slowdown_ * by_outages : 1;
  slowed_s_ = std::max(factor - 1, 0.0) * seconds;
  alone_ = {factor * seconds, factor * arithmetic_s, factor * memory_s, factor * latency_s};
  timed_ = kernel.timed.value_or(gpu::Timed());
  since_ = start_.time;
  left_ = 1;
  planEnd();
}

double Multiprocessors::slowdownBy(const gpu::Kernel::Outages& outages) {
  if (!slowdowns_ || slowdowns_->start() != outages.start) {
    slowdowns_.emplace(outages.params, outages.gpu + 1, outages.start, outages.start_s,
                       context_.timeBase());
  }
  return slowdowns_->ofGpu(outages.node, outages.gpu, start_.time);
}

double Multiprocessors::secondsNow() const {
  const double own_collectives_s = timed_.nvlink_s + timed_.library_s;
  if (lent_ == 0 && traffic_.empty()) return alone_.seconds + own_collectives_s;
  double taken = 0;
  for (const Traffic& traffic : traffic_) taken += traffic.rate;
  const double of_multiprocessors = std::max(1 - (lent_ / count_), kLeastShare);
  const double of_memory = std::max(1 - (taken / memory_bandwidth_), kLeastShare);
  return ((alone_.seconds - alone_.memory_s) / of_multiprocessors) + (alone_.memory_s / of_memory) +
         own_collectives_s;
}

void Multiprocessors::planEnd() {
  const TimeBase& time = context_.timeBase();
  const Time from = queue_.empty() ? context_.now() : since_;
  traffic_.erase(std::remove_if(traffic_.begin(), traffic_.end(),
                                [&](const Traffic& traffic) { return traffic.until <= from; }),
                 traffic_.end());
  if (queue_.empty()) return;
  Time next = end_ = time.later(since_, time.ticks(left_ * secondsNow()));
  for (const Traffic& traffic : traffic_) next = std::min(next, traffic.until);
  timer_ = context_.wakeAt(next, tag_);
}

void Multiprocessors::noteProgress() {
  const Time now = context_.now();
  if (now <= since_) return;
  left_ *= static_cast<double>(end_ - now) / static_cast<double>(end_ - since_);
  since_ = now;
}

void Multiprocessors::lend(const gpu::Share& share) {
  if (share.multiprocessors == 0) return;
  lent_ += share.multiprocessors;
  const Time until = context_.now() + context_.timeBase().ticks(share.memory_s);
  if (share.memory_rate > 0) traffic_.push_back({share.memory_rate, until});
  planAgain();
}

void Multiprocessors::takeBack(const gpu::Share& share) {
  if (share.multiprocessors == 0) return;
  lent_ -= share.multiprocessors;
  planAgain();
}

void Multiprocessors::planAgain() {
  if (!queue_.empty()) {
    context_.cancel(timer_);
    noteProgress();
  }
  planEnd();
}

std::optional<Multiprocessors::Ended> Multiprocessors::wake() {
  if (context_.now() == end_) return endFirst();
  noteProgress();
  planEnd();
  return std::nullopt;
}

Multiprocessors::Ended Multiprocessors::endFirst() {
  const TimeBase& time = context_.timeBase();
  free_ = start_;
  const auto spend = [&](Limit limit, double seconds) {
    free_ = free_.after(limit, std::min(time.ticks(seconds), end_ - free_.time));
  };
  spend(Limit::GpuMemoryBandwidth, alone_.memory_s);
  spend(Limit::TileLatency, alone_.latency_s);
  spend(Limit::NvlinkBandwidth, timed_.nvlink_s);
  spend(Limit::ProtocolLatency, timed_.library_s);
  const Time alone_end =
      start_.time + time.ticks(alone_.seconds + timed_.nvlink_s + timed_.library_s);
  free_ = free_.until(Limit::FlopRate, std::clamp(alone_end, free_.time, end_))
              .until(Limit::Overlap, end_);
  const Time whole = end_ - start_.time;
  const Time stalled = std::min(time.ticks(alone_.seconds - alone_.arithmetic_s), whole);
  const Ended ended{queue_.front().stream, start_.time, free_, whole - stalled,
                    std::min(time.ticks(slowed_s_), whole)};
  kernel_time_.add(time.seconds(whole) * 1e9);
  queue_.pop_front();
  if (!queue_.empty()) startFirst();
  return ended;
}

void Multiprocessors::abort() {
  if (!queue_.empty()) context_.cancel(timer_);
  queue_.clear();
  free_ = {};
  boost_s_ = model_.boostTime();
  lent_ = 0;
  traffic_.clear();
}

}  // namespace orrery::gpu_node
