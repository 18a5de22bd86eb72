// SPDX-License-Identifier: BSD-3-Clause
#include "node/gpu_wiring.h"

#include <algorithm>
#include <tuple>

namespace orrery::node {

std::vector<Param> GpuWiring::params() {
  return {
      Param::integerLists("pcie_paths", "",
                          "For each GPU of a node, this lists its socket and then the PCIe "
                          "switches on the way down to it, as in [[0, 0], [0, 0], [1, 1]]."),
      Param::integerLists(
          "nvlinks", "",
          "Each entry has two GPUs and the number of NVLinks between them, as in [[0, 1, 2]]."),
      Param::integers("nvswitch_links", "0",
                      "Each GPU has this many links to an NVSwitch. Give one number for all GPUs, "
                      "or one for each.")
          .atMost("64"),
      Param::integers("nic_gpus", "0", "Each NIC shares the PCIe switch of one of these GPUs.")};
}

GpuWiring::GpuWiring(const Params& params)
    : nic_gpus_(params.integers("nic_gpus")),
      paths_(params.integerLists("pcie_paths")),
      nvlinks_(gpuCount(), std::vector<uint32_t>(gpuCount())),
      nvswitch_links_(params.integers("nvswitch_links")) {
  if (paths_.empty()) return;
  if (paths_.size() > gpu::kMostGpus)
    throw InputError("pcie_paths lists ", paths_.size(), " GPUs, but a node has at most ",
                     gpu::kMostGpus);
  for (const std::vector<uint32_t>& path : paths_) {
    if (path.empty())
      throw InputError("pcie_paths has an empty entry, but each GPU needs a socket");
    sockets_ = std::max(sockets_, path.front() + 1);
  }
  if (nvswitch_links_.size() == 1) nvswitch_links_ = std::vector(gpuCount(), nvswitch_links_[0]);
  if (nvswitch_links_.size() != gpuCount()) {
    throw InputError("nvswitch_links is '", params.text("nvswitch_links"),
                     "', but needs one number, or one for each of the ", gpuCount(), " GPUs");
  }
  const uint32_t meshed = std::min(gpuCount(), gpu::kMostMeshedGpus);
  for (const std::vector<uint32_t>& link : params.integerLists("nvlinks")) {
    if (link.size() != 3 || link[0] == link[1] || std::max(link[0], link[1]) >= meshed ||
        link[2] > 64) {
      throw InputError("each entry of nvlinks needs two different GPUs below ", meshed,
                       " and up to 64 links");
    }
    nvlinks_[link[0]][link[1]] = nvlinks_[link[1]][link[0]] = link[2];
  }
  if (nic_gpus_.empty() || *std::max_element(nic_gpus_.begin(), nic_gpus_.end()) >= gpuCount())
    throw InputError("nic_gpus is '", params.text("nic_gpus"), "', but must list GPUs below ",
                     gpuCount());
  assignNics();
}

void GpuWiring::assignNics() {
  for (const Address gpu : nic_gpus_) {
    if (std::count(nic_gpus_.begin(), nic_gpus_.end(), gpu) > 1)
      throw InputError("nic_gpus has GPU ", gpu,
                       " twice, but a GPU uses only one NIC; list each once");
  }
  std::vector<uint32_t> others(nicCount());
  for (Address gpu = 0; gpu < gpuCount(); ++gpu) {
    const auto costOf = [&](uint32_t nic) {
      return std::tuple(nic_gpus_[nic] != gpu, pcieDistance(nic_gpus_[nic], gpu), others[nic]);
    };
    uint32_t best = 0;
    for (uint32_t nic = 1; nic < nicCount(); ++nic) best = costOf(nic) < costOf(best) ? nic : best;
    nics_.push_back(best);
    others[best] += isBesideNic(gpu) ? 0 : 1;
  }
}

Address GpuWiring::stagingBetween(Address sender, Address receiver) const {
  const bool direct = overNvlink(sender, receiver) || hostOf(sender) == hostOf(receiver);
  return direct ? kNobody : hostOf(receiver);
}

std::string GpuWiring::pathBetween(Address sender, Address receiver) const {
  if (overNvlink(sender, receiver)) return "NVLink";
  return stagingBetween(sender, receiver) == kNobody ? "PCIe" : "host";
}

uint32_t GpuWiring::distance(Address a, Address b) const {
  return overNvlink(a, b) ? 0 : pcieDistance(a, b);
}

uint32_t GpuWiring::pcieDistance(Address a, Address b) const {
  const auto [rest_a, rest_b] =
      std::mismatch(paths_[a].begin(), paths_[a].end(), paths_[b].begin(), paths_[b].end());
  const auto hops = (paths_[a].end() - rest_a) + (paths_[b].end() - rest_b);
  return static_cast<uint32_t>(1 + hops) + (hostOf(a) == hostOf(b) ? 0 : gpu::kMostGpus);
}

Gpus GpuWiring::inPcieOrder(Gpus gpus) const {
  std::sort(gpus.begin(), gpus.end(), [&](Address a, Address b) {
    return paths_[a] != paths_[b] ? paths_[a] < paths_[b] : a < b;
  });
  return gpus;
}

}  // namespace orrery::node
