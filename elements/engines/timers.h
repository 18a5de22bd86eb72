// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <set>
#include <tuple>

#include "core/model.h"

namespace orrery {

/// Numbers one component's wake-ups, and remembers which of those to come were cancelled.
class Timers {
 public:
  Timer add(Time time) { return {time, ++added_}; }

  /// Returns false for a wake-up that has come or was cancelled before. Wake-ups come in the order
  /// of their time and serial, so the last one tells which have come.
  bool cancel(Timer timer) {
    return std::tie(timer.time, timer.serial) > std::tie(last_.time, last_.serial) &&
           cancelled_.insert(timer.serial).second;
  }

  /// Notes that a wake-up is due, and returns whether the model is to have it.
  bool fire(Timer timer) {
    last_ = timer;
    return cancelled_.empty() || cancelled_.erase(timer.serial) == 0;
  }

  void serialize(Archive& archive) { archive(added_, last_, cancelled_); }

 private:
  uint64_t added_ = 0;
  Timer last_;
  std::set<uint64_t> cancelled_;
};

}  // namespace orrery
