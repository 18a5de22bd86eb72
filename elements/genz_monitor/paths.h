// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "genz_monitor/log.h"

namespace orrery::genz_monitor {

constexpr uint32_t kMissing = UINT32_MAX;

/// Records that certainly belong to one marked packet, and to any acknowledgement of it.
struct Path {
  enum class Status : uint8_t {
    Complete,
    Partial,     ///< A record is lost, or the packet never arrived.
    Ambiguous,   ///< It ends where so many records are lost that a count may have wrapped.
    FromSwitch,  ///< A switch set the mark, so no call is known.
    Fragment,    ///< These records follow a lost one, and do not count as a path.
  };

  Status status = Status::Partial;
  uint32_t send = kMissing;  ///< This and `receive` are places in the log's calls.
  uint32_t receive = kMissing;
  uint32_t first_step = 0;
  uint32_t steps = 0;
};

const char* nameOf(Path::Status status);

/// The paths in a log, found from nothing but the log.
///
/// A link delivers in order, so the Nth marked packet out of one end is the Nth into the other.
/// Local times order a port's records, and that unwraps their counts. No two clocks are compared,
/// so no skew can mislead it.
class Paths {
 public:
  explicit Paths(const Log& log);

  const Log& log() const { return log_; }
  const std::vector<Path>& all() const { return paths_; }
  uint32_t entryOf(const Path& path, uint32_t step) const { return steps_[path.first_step + step]; }
  const Entry& step(const Path& path, uint32_t step) const {
    return log_.entries[entryOf(path, step)];
  }
  size_t count(Path::Status status) const;

  /// Returns null for a port that the log does not describe.
  const Link* linkFrom(PortId port) const;
  Stamp pipelineOf(DeviceId device) const;
  /// A device's reading on one common clock, estimated from the latencies of the links.
  Stamp aligned(DeviceId device, Stamp reading) const;

 private:
  struct Mark {
    Stamp time;
    uint32_t item;   ///< It is a place in the log's entries, or in its calls.
    uint32_t count;  ///< It is the logged count, until `unwrap` restores the full one.
  };
  struct Lane {
    std::vector<Mark> marks;
    bool is_certain = true;
  };
  using Lanes = std::unordered_map<PortId, Lane>;
  using Differences = std::map<DeviceId, std::map<DeviceId, Stamp>>;

  void unwrap(Lanes& lanes, uint64_t Device::* total) const;
  /// Calls `join(left item, right item)` for equal counts, unless either lane is in doubt.
  template <class Join>
  static bool pair(const Lane& left, const Lane& right, const Join& join);
  void joinLinks(const Lanes& outputs, const Lanes& inputs);
  void joinAnswers(const Lanes& inputs);
  void joinCalls(const Lanes& outputs, const Lanes& inputs);
  void alignClocks(const Differences& differences);
  void follow(Path path, uint32_t entry);

  const Log& log_;
  std::unordered_map<PortId, Link> links_;
  std::unordered_map<DeviceId, Device> devices_;
  std::unordered_map<DeviceId, Stamp> offsets_;

  // Each of these has an item for each entry of the log.
  std::vector<uint32_t> next_;
  std::vector<uint32_t> receives_;
  std::vector<bool> is_reached_;
  std::vector<bool> is_doubtful_;

  std::vector<Path> paths_;
  std::vector<uint32_t> steps_;
};

}  // namespace orrery::genz_monitor
