// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/platform.h"

#include <numeric>

#include "core/error.h"

namespace orrery::io {

std::vector<Param> Platform::params() {
  return {
      Param::integer("processors", "640", "The platform has this many processors (N).").positive(),
      Param::quantity("processor_bandwidth", "B/s", "0.01GB/s",
                      "One processor can move data at this rate (b).")
          .positive(),
      Param::quantity("bandwidth", "B/s", "3GB/s",
                      "The file system can move data at this rate (B).")
          .positive(),
      Param::quantity("burst_buffer", "B", "0B",
                      "A shared burst buffer of this size lies in front of the file system. With "
                      "0B there is none."),
      Param::quantity("burst_buffer_bandwidth", "B/s", "",
                      "The burst buffer takes data in at this rate until it is full. By default it "
                      "takes all that the processors can send.")
          .positive()
          .needs("a burst buffer",
                 [](const Params& params) { return params.number("burst_buffer") > 0; }),
  };
}

Platform Platform::of(const Params& params) {
  Platform platform{params.number("processors"), params.number("processor_bandwidth"),
                    params.number("bandwidth"), params.number("burst_buffer")};
  platform.buffer_bandwidth =
      params.has("burst_buffer_bandwidth")
          ? params.number("burst_buffer_bandwidth")
          : std::max(platform.bandwidth, platform.processors * platform.processor_bandwidth);
  if (platform.buffer_bandwidth < platform.bandwidth) {
    throw InputError("burst_buffer_bandwidth is '", params.text("burst_buffer_bandwidth"),
                     "', but must be at least the file system's ", params.text("bandwidth"));
  }
  return platform;
}

double efficiencyBound(const Platform& platform, const std::vector<Job>& jobs,
                       const std::vector<double>& rates) {
  std::vector<size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return std::pair(jobs[a].workPerByte(), b) > std::pair(jobs[b].workPerByte(), a);
  });
  double left = platform.bandwidth;
  double work = 0;
  for (const size_t k : order) {
    const double taken = std::min(left, rates[k] * jobs[k].volume);
    work += taken * jobs[k].workPerByte();
    left -= taken;
  }
  return work / platform.processors;
}

double upperBound(const Platform& platform, const std::vector<Job>& jobs) {
  std::vector<double> rates;
  rates.reserve(jobs.size());
  for (const Job& job : jobs) rates.push_back(1 / platform.soloCycle(job));
  return efficiencyBound(platform, jobs, rates);
}

}  // namespace orrery::io
