// SPDX-License-Identifier: BSD-3-Clause
// Declares and reads the parameters that say how long the kernels of NCCL 2.27 take.

#include "node/nccl_schedule.h"

namespace orrery::node {

// The defaults are round figures, close to those in NCCL's own cost model. Each model of GPU has
// calibrated values in place of them.
std::vector<Param> NcclSchedule::params() {
  const auto time = [](const std::string& name, const char* fallback, const std::string& help) {
    return Param::quantity(name, "s", fallback, help).atMost("1s");
  };
  const auto rate = [](const std::string& name, const char* fallback, const std::string& help) {
    return Param::quantity(name, "B/s", fallback, help).atLeast("1MB/s");
  };
  const auto protocol = [&](const std::string& name, const std::string& title, const char* kernel,
                            const char* hop, const char* bandwidth) {
    return std::vector{
        time(name + "_latency", kernel,
             "NCCL's kernel takes this long to start and to end, with " + title + "."),
        time(name + "_hop_latency", hop,
             "A GPU takes this long to pass on a slice, in addition to the time for its bytes, "
             "with " +
                 title + "."),
        rate(name + "_bandwidth", bandwidth,
             "One channel handles data at this rate, with " + title + ".")};
  };
  return protocol("ll", "LL", "7us", "0.2us", "4GB/s") +
         protocol("ll128", "LL128", "14us", "1us", "12GB/s") +
         protocol("simple", "the simple protocol", "20us", "3us", "20GB/s") +
         std::vector{
             time("nvls_latency", "25us",
                  "NCCL's kernel takes this long to start and to end, with NVLS."),
             rate("nvls_bandwidth", "20GB/s", "One channel handles data at this rate, with NVLS."),
             time("send_latency", "12us",
                  "NCCL's kernel for a send, a receive or an all-to-all takes this long to start "
                  "and to end. Within a node, blocks of up to 16 KiB take ll_latency instead."),
             time("flush_latency", "4us",
                  "The simple protocol takes this long to make sure that a NIC's data is in the "
                  "GPU."),
             // NCCL's own cost model has this figure for all hosts but AMD's.
             time("post_time", "1us",
                  "In a ring or a tree, the host's thread that serves a NIC is busy for this long "
                  "with each slice that it sends."),
             // NCCL's own cost model allows LL 19 to 39 GB/s, for all 8 NICs of a DGX.
             rate(
                 "ll_network_bandwidth", "4GB/s",
                 "With LL, the host's thread that serves a NIC checks and sends data at this rate. "
                 "All channels of that NIC share the thread.")};
}

NcclSchedule::NcclSchedule(const Params& params, double nic_bandwidth)
    : protocols_(),
      nvls_s_(params.number("nvls_latency")),
      nvls_bandwidth_(params.number("nvls_bandwidth")),
      send_s_(params.number("send_latency")),
      flush_s_(params.number("flush_latency")),
      post_s_(params.number("post_time")),
      ll_network_bandwidth_(params.number("ll_network_bandwidth")),
      nic_bandwidth_(nic_bandwidth) {
  for (size_t protocol = 0; protocol < protocols_.size(); ++protocol) {
    const std::string name(NcclChoice::kProtocols[protocol]);
    protocols_[protocol] = {params.number(name + "_latency"), params.number(name + "_hop_latency"),
                            params.number(name + "_bandwidth")};
  }
}

NcclSchedule::Costs NcclSchedule::costsOf(const NcclChoice& choice) const {
  Costs costs = protocols_[choice.protocol];
  if (choice.algorithm == NcclChoice::Nvls) return {nvls_s_, costs.hop_s, nvls_bandwidth_};
  if (choice.algorithm == NcclChoice::Direct && choice.protocol == NcclChoice::Simple)
    costs.kernel_s = send_s_;
  return costs;
}

}  // namespace orrery::node
