// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <vector>

#include "core/archive.h"
#include "genz_monitor/hop_record.h"

namespace orrery::genz_monitor {

/// Amounts by the calling context that sent the packets: flits, or seconds of blame.
class Shares {
 public:
  void add(uint32_t origin, double amount);
  /// Adds `amount`, divided as `weights` are.
  void spread(double amount, const Shares& weights);
  HopRecord::Ahead largest() const;
  void serialize(Archive& archive) { archive(items_); }

 private:
  std::vector<HopRecord::Blame> items_;
};

/// Whose flits each port sent last.
class PortHistory {
 public:
  PortHistory() = default;
  /// It remembers at least `depth` flits of each port.
  PortHistory(size_t ports, uint64_t depth) : depth_(depth), ports_(ports) {}

  bool isKept() const { return !ports_.empty(); }
  void note(uint32_t port, uint32_t origin, uint32_t flits);
  Shares latest(uint32_t port, double flits) const;
  void serialize(Archive& archive) { archive(ports_); }

 private:
  struct Run {
    uint32_t origin;
    uint64_t end;  ///< The port had sent this many flits at the end of the run.
  };

  uint64_t depth_ = 0;
  std::vector<std::vector<Run>> ports_;
};

}  // namespace orrery::genz_monitor
