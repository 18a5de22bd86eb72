// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "contracts/gpu.h"
#include "core/params.h"

namespace orrery::node {

using gpu::Address;
using gpu::kNobody;
using Gpus = std::vector<Address>;

/// A node's GPUs and their links, as its software sees them. A node with no GPU has none.
class GpuWiring {
 public:
  static std::vector<Param> params();
  explicit GpuWiring(const Params& params);

  uint32_t gpuCount() const { return static_cast<uint32_t>(paths_.size()); }
  /// This many links join two GPUs directly.
  uint32_t nvlinks(Address a, Address b) const { return nvlinks_[a][b]; }
  /// This many links lead from a GPU to the NVSwitch.
  uint32_t nvswitchLinks(Address gpu) const { return nvswitch_links_[gpu]; }
  bool overNvlink(Address a, Address b) const {
    return std::min(nvswitchLinks(a), nvswitchLinks(b)) + nvlinks(a, b) > 0;
  }
  /// The name of the path that data takes between two GPUs: NVLink, PCIe or host.
  std::string pathBetween(Address sender, Address receiver) const;
  Address hostOf(Address gpu) const { return gpuCount() + paths_[gpu].front(); }
  /// Where data waits on its way, since PCIe gives no access to a peer of another socket: the
  /// receiver's root complex, or `kNobody`.
  Address stagingBetween(Address sender, Address receiver) const;
  /// The distance is 0 over NVLink, and otherwise grows with the way through the PCIe tree.
  uint32_t distance(Address a, Address b) const;
  size_t nicCount() const { return nic_gpus_.size(); }
  /// A GPU uses the closest NIC on the PCIe tree. Equally close NICs share the GPUs evenly.
  uint32_t nicOf(Address gpu) const { return nics_[gpu]; }
  bool isBesideNic(Address gpu) const { return nic_gpus_[nicOf(gpu)] == gpu; }
  Address nicAddress(uint32_t nic) const { return gpuCount() + sockets_ + nic; }
  /// Sorts the GPUs into the order in which a walk around the PCIe tree meets them.
  Gpus inPcieOrder(Gpus gpus) const;

 private:
  uint32_t pcieDistance(Address a, Address b) const;
  void assignNics();

  uint32_t sockets_ = 0;
  Gpus nic_gpus_;
  std::vector<uint32_t> nics_;  ///< Each GPU uses this NIC.
  /// A GPU's path has its socket, and then each switch on the way down.
  std::vector<std::vector<uint32_t>> paths_;
  std::vector<std::vector<uint32_t>> nvlinks_;
  std::vector<uint32_t> nvswitch_links_;
};

struct Rings {
  std::vector<Gpus> rings;
  /// It is false if the search gave up, so that more rings may exist.
  bool proven = true;
};

/// Finds the most directed rings through all of `gpus` in which no NVLink is used twice the same
/// way.
Rings searchRings(const GpuWiring& wiring, const Gpus& gpus);

}  // namespace orrery::node
