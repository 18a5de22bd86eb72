// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "contracts/history.h"
#include "core/recycling.h"

namespace orrery::node {

/// An MPI request, with the moments that it has waited for: its call, and the things that are done.
///
/// A job may have millions of open requests, and a history is large. A rank that waits never takes
/// over the path of a moment in its own past, such as the call. So for such a moment, a request
/// keeps only the time at which it would come under each cure.
class Request {
 public:
  using History = critical::History;

  uint32_t pending = 0;  ///< It still waits for this many things.

  void noteCall(const History& thread) {
    if (history_) return history_->join(thread);
    keepCuredTimes(thread);
  }
  /// Drops the times of the call, which delay nobody once the request is complete.
  void forgetCall() { cured_.reset(); }
  /// Drops the path of a complete request, if nobody will wait for it before `time`.
  void forgetPathUntil(Time time) {
    if (!history_ || history_->time > time) return;
    keepCuredTimes(*history_);
    history_.reset();
  }

  void await(const History& other) {
    if (history_) return history_->join(other);
    history_ = std::make_unique<Recycled<History>>(other);
    holdBack(*history_);
    forgetCall();
  }

  /// Makes `waiter` wait for the request. If the path was dropped, `waiter` must be no earlier.
  void passTo(History& waiter) const {
    if (history_) return waiter.join(*history_);
    holdBack(waiter);
  }

  /// It is null while no path is kept.
  const History* history() const { return history_.get(); }

  // These two may be called only while the request is pending.
  int64_t curedTime(critical::Cause cure) const {
    return history_ ? history_->curedTime(cure) : (*cured_)[cure];
  }
  void delayUnder(critical::Cause cure, int64_t ticks) {
    if (history_) {
      history_->gain[cure] -= ticks;
    } else {
      (*cured_)[cure] += ticks;
    }
  }

  void serialize(Archive& archive) { archive(pending, cured_, history_); }

 private:
  using CuredTimes = std::array<int64_t, critical::kCures>;

  /// A value that reuses the memory blocks of messages, since it is made and freed as often.
  template <class Value>
  struct Recycled : Value {
    Recycled() = default;
    explicit Recycled(const Value& value) : Value(value) {}
    // NOLINTNEXTLINE(misc-new-delete-overloads): the sized form matches it.
    static void* operator new(size_t bytes) { return takeBlock(bytes); }
    static void operator delete(void* block, size_t bytes) { returnBlock(block, bytes); }
  };

  void keepCuredTimes(const History& moment) {
    cured_ = std::make_unique<Recycled<CuredTimes>>();
    for (size_t cure = 0; cure < critical::kCures; ++cure)
      (*cured_)[cure] = moment.curedTime(static_cast<critical::Cause>(cure));
  }

  /// Limits the history's gains, so that no cure moves it before the times that are kept.
  void holdBack(History& history) const {
    for (size_t cure = 0; cured_ && cure < critical::kCures; ++cure) {
      history.gain[cure] =
          std::min(history.gain[cure], static_cast<int64_t>(history.time) - (*cured_)[cure]);
    }
  }

  // At most one of these is set.
  std::unique_ptr<Recycled<CuredTimes>> cured_;
  std::unique_ptr<Recycled<History>> history_;
};

}  // namespace orrery::node
