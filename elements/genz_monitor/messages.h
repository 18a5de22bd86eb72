// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "contracts/job.h"
#include "genz_monitor/log.h"

namespace orrery::genz_monitor {

/// The logs are clients of the collection server.
constexpr Protocol kShipmentProtocol{"monitor_logs"};

/// A probe sends a call to the logs, which know its node's clock.
struct Sample final : MessageOf<Sample> {
  static constexpr std::string_view kName = "genz_monitor.sample";
  Call call{};
  Time begin = 0;
  Time end = 0;
  uint64_t truth = 0;
  void serialize(Archive& archive) override { archive(call, begin, end, truth); }
};

/// A calling context that no config could list, since its program is real code.
struct FoundContext {
  uint32_t number = 0;
  jobs::Frame frame;

  void serialize(Archive& archive) { archive(number, frame); }
};

/// A node sends these through its NIC. Over all nodes, they are numbered from 0 without gaps.
struct FoundContexts final : MessageOf<FoundContexts> {
  static constexpr std::string_view kName = "genz_monitor.found_contexts";
  std::vector<FoundContext> contexts;
  void serialize(Archive& archive) override { archive(contexts); }
};

/// Which packet each call and entry of a log really belongs to. Reconstruction never sees it.
struct Truth {
  std::vector<uint64_t> calls;
  std::vector<uint64_t> entries;
  void serialize(Archive& archive) { archive(calls, entries); }
};

/// The drainers send the server their new records. A device's latest account replaces its earlier.
struct Shipment final : MessageOf<Shipment> {
  static constexpr std::string_view kName = "genz_monitor.shipment";
  Log log;
  Truth truth;
  std::vector<FoundContext> contexts;
  void serialize(Archive& archive) override { archive(log, truth, contexts); }
};

}  // namespace orrery::genz_monitor
