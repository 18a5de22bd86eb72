// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/drivers/copy_plan.h"

#include <algorithm>

#include "gpu_node/drivers/driver.h"

namespace orrery::gpu_node {

CopyPlan::CopyPlan(const Params& params) : wiring_(params), wanted_route_(params.text("route")) {
  const Gpus gpus = chosenGpus(params);
  const Address source = endNamed(params, "source", gpus.front());
  const auto other =
      std::find_if(gpus.begin(), gpus.end(), [&](Address gpu) { return gpu != source; });
  const Address destination = endNamed(params, "destination", other == gpus.end() ? kHost : *other);
  if (source == kHost && destination == kHost) {
    throw InputError("source and destination are both 'host', but one must be a GPU");
  }
  const std::vector<uint64_t> sizes = chosenSizes(params);
  if (params.flag("matrix")) ends_ = gpus;
  if (!ends_.empty()) ends_.push_back(kHost);
  for (const Address from : ends_) {
    for (const Address to : ends_) {
      if (from != kHost || to != kHost) copies_.push_back({from, to, sizes.back()});
    }
  }
  in_matrix_ = copies_.size();
  for (const uint64_t size : sizes) copies_.push_back({source, destination, size});
}

Address CopyPlan::endNamed(const Params& params, const char* name, Address otherwise) const {
  if (!params.has(name)) return otherwise;
  const std::string text = lowercase(trimmed(params.text(name)));
  if (text == "host") return kHost;
  const auto gpu = parseInteger(text);
  if (!gpu || *gpu < 0 || *gpu >= wiring_.gpuCount()) {
    throw InputError(name, " is '", params.text(name), "', but must be host or a GPU from 0 to ",
                     wiring_.gpuCount() - 1);
  }
  return static_cast<Address>(*gpu);
}

CopyPlan::Route CopyPlan::routeOf(const Copy& copy) const {
  const Address from = copy.from;
  const Address to = copy.to;
  if (from == kHost || to == kHost) return {"PCIe", {}};
  if (from == to) return {"memory", {}};
  const std::string way = wanted_route_ == "host" ? "host" : wiring_.wayBetween(from, to);
  for (Address relay = 0; wanted_route_ == "relay" && way != "NVLink" && relay < wiring_.gpuCount();
       ++relay) {
    if (wiring_.overNvlink(from, relay) && wiring_.overNvlink(relay, to)) {
      return {"NVLink", {from, relay, to}};
    }
  }
  return {way, {from, to}, way == "host" ? wiring_.hostOf(to) : kNobody};
}

}  // namespace orrery::gpu_node
