// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/wiring.h"

#include <algorithm>

#include "gpu_node/lists.h"

namespace orrery::gpu_node {

std::vector<Param> Wiring::params() {
  return {
      Param::text("pcie_paths", Param::kRequired,
                  "For each GPU, its socket and then the switches on the way down to it, with ; "
                  "between the GPUs: 0,0;0,0;0,1;1,2."),
      Param::text("nvlinks", "", "Two GPUs and the number of links between them: 0,1,2;1,2,1."),
      Param::text("nvswitch_links", "0",
                  "The links from a GPU to an NVSwitch: one number for all GPUs, or a list with "
                  "one for each.")};
}

Wiring::Wiring(const Params& params)
    : nvswitch_links_(numbersIn(params.text("nvswitch_links"), "nvswitch_links")) {
  for (const std::string_view path : split(params.text("pcie_paths"), ";")) {
    paths_.push_back(numbersIn(path, "pcie_paths"));
    if (paths_.back().empty()) throw InputError("pcie_paths has '", path, "', with no socket");
  }
  if (paths_.empty() || paths_.size() > kMostGpus) {
    throw InputError("pcie_paths lists ", paths_.size(), " GPUs, but a node has 1 to ", kMostGpus);
  }
  if (nvswitch_links_.size() == 1) nvswitch_links_ = std::vector(gpuCount(), nvswitch_links_[0]);
  if (nvswitch_links_.size() != gpuCount() ||
      *std::max_element(nvswitch_links_.begin(), nvswitch_links_.end()) > 64) {
    throw InputError("nvswitch_links is '", params.text("nvswitch_links"),
                     "', but needs one number up to 64, or one for each of the ", gpuCount(),
                     " GPUs");
  }
  nvlinks_.assign(gpuCount(), std::vector<uint32_t>(gpuCount()));
  for (const std::string_view entry : split(params.text("nvlinks"), ";")) {
    const auto link = numbersIn(entry, "nvlinks");
    if (link.size() != 3 || link[0] == link[1] || std::max(link[0], link[1]) >= gpuCount() ||
        link[2] > 64) {
      throw InputError("nvlinks has '", entry, "', but needs two different GPUs below ", gpuCount(),
                       " and up to 64 links");
    }
    nvlinks_[link[0]][link[1]] = nvlinks_[link[1]][link[0]] = link[2];
  }
}

Address Wiring::stagingBetween(Address sender, Address receiver) const {
  const bool direct = overNvlink(sender, receiver) || hostOf(sender) == hostOf(receiver);
  return direct ? kNobody : hostOf(receiver);
}

std::string Wiring::wayBetween(Address sender, Address receiver) const {
  if (overNvlink(sender, receiver)) return "NVLink";
  return stagingBetween(sender, receiver) == kNobody ? "PCIe" : "host";
}

uint32_t Wiring::distance(Address a, Address b) const {
  if (overNvlink(a, b)) return 0;
  const auto [rest_a, rest_b] =
      std::mismatch(paths_[a].begin(), paths_[a].end(), paths_[b].begin(), paths_[b].end());
  const auto hops = (paths_[a].end() - rest_a) + (paths_[b].end() - rest_b);
  return static_cast<uint32_t>(1 + hops) + (hostOf(a) == hostOf(b) ? 0 : kMostGpus);
}

Gpus Wiring::inPcieOrder(Gpus gpus) const {
  std::sort(gpus.begin(), gpus.end(), [&](Address a, Address b) {
    return paths_[a] != paths_[b] ? paths_[a] < paths_[b] : a < b;
  });
  return gpus;
}

}  // namespace orrery::gpu_node
