// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <vector>

#include "core/element.h"
#include "knl_memory/measurement.h"
#include "knl_memory/spread.h"

namespace orrery::knl_memory {

/// A compute node that runs one kernel. An engine's event costs more than a line's whole trip, so
/// the node keeps its events to itself, and runs a microsecond of them at each wake-up.
class Node final : public Model {
 public:
  /// The parameters of the chip and its kernel, which the nodes of a machine have too.
  static std::vector<Param> params();
  static std::vector<MeasureInfo> metrics();
  Node(Context& context, const Params& params);

  void start() override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  void serialize(Archive& archive) override { archive(measurement_, spread_); }

 private:
  const Window& window() const { return measurement_.window(); }
  void reportAccuracy(Results& results) const;
  void reportRates(Results& results) const;
  void reportCounts(Results& results) const;
  void reportPlaces(Results& results) const;
  void reportControllers(Results& results) const;
  void reportLimits(Results& results) const;
  /// Returns `busy` as a share of the window's time.
  double share(Picos busy) const;

  Context& context_;
  const Setup setup_;
  Measurement measurement_;
  std::optional<Spread> spread_;
};

}  // namespace orrery::knl_memory
