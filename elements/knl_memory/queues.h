// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <optional>

#include "core/archive.h"

namespace orrery::knl_memory {

/// Queues keep time in picoseconds, whatever the engine's tick.
using Picos = uint64_t;
/// Events fall on whole nanoseconds.
using Step = uint64_t;
inline constexpr Picos kStep = 1000;
inline constexpr Step kNever = UINT64_MAX;

inline constexpr uint64_t kLineBytes = 64;
inline constexpr uint64_t kNoLine = UINT64_MAX;
/// A frame is a page of the smallest size, 4 KiB, and has this many lines.
inline constexpr uint64_t kFrameLines = 64;

inline Picos picos(double seconds) { return static_cast<Picos>(std::llround(seconds * 1e12)); }
/// The step nearest to `delay` after `step`, and never that step itself.
inline Step after(Step step, Picos delay) {
  return step + ((std::max(delay, kStep) + (kStep / 2)) / kStep);
}
inline double seconds(Picos time) { return static_cast<double>(time) * 1e-12; }

/// Spreads numbers over `count` places, consecutive ones evenly (Fibonacci hashing).
inline uint32_t spread(uint64_t number, uint32_t count) {
  return static_cast<uint32_t>((((number * 0x9e3779b97f4a7c15U) >> 32U) * count) >> 32U);
}

/// A first-in, first-out queue before something that serves one line at a time.
struct Server {
  Picos free = 0;
  Picos busy = 0;

  /// Returns how long the line waits for its turn.
  Picos serve(Picos now, Picos duration) {
    const Picos start = std::max(now, free);
    free = start + duration;
    busy += duration;
    return start - now;
  }
};

/// A number of buffers, and the requests that wait for one.
class Gate {
 public:
  explicit Gate(uint32_t buffers = 1) : buffers_(buffers) {}

  /// Returns false if the request has to wait.
  bool enter(Picos now, uint32_t request) {
    if (taken_ == buffers_) {
      waiting_.push_back(request);
      return false;
    }
    ++taken_;
    held_ -= now;
    return true;
  }

  /// Returns the request that takes over the buffer.
  std::optional<uint32_t> leave(Picos now) {
    if (waiting_.empty()) {
      --taken_;
      held_ += now;
      return std::nullopt;
    }
    const uint32_t next = waiting_.front();
    waiting_.pop_front();
    return next;
  }

  /// Returns the mean time for which a buffer was taken. All must be free.
  Picos busy() const { return held_ / buffers_; }
  void serialize(Archive& archive) { archive(taken_, held_, waiting_); }

 private:
  uint32_t buffers_;
  uint32_t taken_ = 0;
  Picos held_ = 0;
  std::deque<uint32_t> waiting_;
};

}  // namespace orrery::knl_memory
