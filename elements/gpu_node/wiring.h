// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/params.h"
#include "gpu_node/command.h"

namespace orrery::gpu_node {

using Gpus = std::vector<Address>;

/// The node as its software sees it.
class Wiring {
 public:
  static std::vector<Param> params();
  explicit Wiring(const Params& params);

  uint32_t gpuCount() const { return static_cast<uint32_t>(paths_.size()); }
  /// Links that join two GPUs directly.
  uint32_t nvlinks(Address a, Address b) const { return nvlinks_[a][b]; }
  /// Links from a GPU to the NVSwitch.
  uint32_t nvswitchLinks(Address gpu) const { return nvswitch_links_[gpu]; }
  bool overNvlink(Address a, Address b) const {
    return std::min(nvswitchLinks(a), nvswitchLinks(b)) + nvlinks(a, b) > 0;
  }
  /// The name of the way that data takes between two GPUs: NVLink, PCIe or host.
  std::string wayBetween(Address sender, Address receiver) const;
  Address hostOf(Address gpu) const { return gpuCount() + paths_[gpu].front(); }
  /// Where data waits on its way, since PCIe gives no access to a peer of another socket: the
  /// receiver's root complex, or `kNobody`.
  Address stagingBetween(Address sender, Address receiver) const;
  /// 0 over NVLink; otherwise it grows with the way through the PCIe tree.
  uint32_t distance(Address a, Address b) const;
  /// The order in which a walk around the PCIe tree meets them.
  Gpus inPcieOrder(Gpus gpus) const;

 private:
  /// For each GPU: its socket, then each switch on the way down.
  std::vector<std::vector<uint32_t>> paths_;
  std::vector<std::vector<uint32_t>> nvlinks_;
  std::vector<uint32_t> nvswitch_links_;
};

struct Rings {
  std::vector<Gpus> rings;
  /// False if the search gave up, so that more rings may exist.
  bool proven = true;
};

/// The most directed rings through all of `gpus` in which no NVLink is used twice the same way.
Rings searchRings(const Wiring& wiring, const Gpus& gpus);

}  // namespace orrery::gpu_node
