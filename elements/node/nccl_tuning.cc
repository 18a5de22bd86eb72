// SPDX-License-Identifier: BSD-3-Clause
// The figures in this file are those by which NCCL 2.27.3 chooses, from its graph/tuning.cc. They
// decide only what runs. nccl_schedule.cc has the figures that decide how long it takes.

#include "node/nccl_tuning.h"

#include <algorithm>
#include <cmath>

namespace orrery::node {
namespace {

using Algorithm = NcclChoice::Algorithm;
using Protocol = NcclChoice::Protocol;
using ByProtocol = std::array<double, 3>;
/// The three figures hold for one node, for two nodes, and for more.
using ByNodes = std::array<double, 3>;

constexpr double kUs = 1e-6;
constexpr double kGb = 1e9;

/// These are in microseconds.
struct Latencies {
  ByProtocol base;
  ByProtocol nvlink;
  ByProtocol pcie;
  ByProtocol network;
};
constexpr Latencies kTree{{6.8, 14, 8.4}, {0.6, 1.25, 4}, {1, 1.9, 4}, {5, 8.5, 14}};
constexpr Latencies kRing{{6.6, 14, 8.4}, {0.6, 1.9, 3.4}, {1, 2.5, 5.7}, {2.7, 4, 14}};
constexpr double kNvlsUs = 25;
/// Across nodes, no hop of a ring takes less than the host needs to post this many messages.
constexpr ByProtocol kPostings{1, 1, 3};

/// Across nodes, `posting_us` and `ll` depend on the maker of the hosts. Ampere has the figures of
/// AMD's, which a DGX A100 has, and the others have the figures of all other makers.
struct Architecture {
  std::string_view name;
  double posting_us;
  /// These four are in GB/s. The first limits a call in LL, and the others limit one channel.
  ByNodes ll;
  double ring_ll128;
  ByNodes tree_ll128;
  ByNodes tree;
  double ring_plateau;  ///< The latency of a simple ring across nodes counts this many times.
};
constexpr std::array<Architecture, 3> kArchitectures{
    {{"volta", 1, {39, 39, 20.4}, 20, {20, 20, 20}, {26.5, 18.5, 10}, 1.9},
     {"ampere", 2, {87.7, 22.5, 19}, 20, {20, 20, 20}, {24, 23.6, 17.8}, 1.4},
     {"hopper", 1, {141, 39, 20.4}, 36.7, {36.7, 36.7, 29}, {38.7, 41.4, 36}, 1.4}}};
constexpr double kNvlinkGb = 20;
constexpr double kPcieGb = 12;
constexpr double kMostNvlsChannelGb = 60;

/// A tree reaches this many tenths of its bandwidth, for each power of two from 64 B to 256 MiB.
constexpr std::array<std::array<uint8_t, 23>, 3> kTreeTenths{
    {{10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10},
     {10, 10, 10, 10, 10, 9, 8, 8, 8, 7, 6, 6, 6, 6, 6, 6, 8, 9, 9, 9, 9, 10, 10},
     {9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9}}};

/// A call gets one channel for this many of its bytes. A ring in LL needs that many for each rank.
constexpr ByProtocol kChannelBytes{4096, 5120, 32768};
constexpr uint32_t kNvlsChannels = 16;
/// On Hopper, a call across nodes doubles its channels if its NICs are fast and its channels few.
constexpr double kFastNicGb = 45;
constexpr uint32_t kFewChannels = 16;
/// Within a node, a send of up to this size uses LL. Between nodes NCCL has no buffers for that.
constexpr uint64_t kMostLlSend = 16384;

size_t byNodes(const NcclGroup& group) { return std::min<size_t>(group.nodes() - 1, 2); }
double ranksPerNode(const NcclGroup& group) {
  return static_cast<double>(group.size()) / group.nodes();
}
double levelsOf(const NcclGroup& group) { return std::floor(std::log2(group.nodes())); }

double withinNodeUs(const NcclGroup& group, const Latencies& latencies, Protocol protocol) {
  return (group.nvlinks() > 0 ? latencies.nvlink : latencies.pcie)[protocol];
}

double withinNodeBandwidth(const NcclGroup& group) {
  return kGb * (group.nvlinks() > 0 ? kNvlinkGb * group.nvlinks() : kPcieGb);
}

}  // namespace

std::vector<Param> NcclTuning::params() {
  return {Param::choice("protocol", {"auto", "ll", "ll128", "simple"}, "auto",
                        "NCCL 2.27 uses this protocol, or with auto the one that it expects to be "
                        "fastest."),
          Param::choice(
              "architecture", {"volta", "ampere", "hopper"}, "volta",
              "NCCL 2.27 chooses its algorithm and protocol with the constants that it has for "
              "this kind of GPU."),
          Param::integer("channels", "12",
                         "A call of NCCL has at most this many channels, each of which takes one "
                         "multiprocessor.")
              .atLeast("1")
              .atMost("64"),
          Param::flag("nvls", "off", "The NVSwitch can sum and multicast, so NCCL may use NVLS."),
          Param::flag("ll128_across_nodes", "on",
                      "The NICs deliver 128 bytes whole, so NCCL may use LL128 across nodes.")};
}

NcclTuning::NcclTuning(const Params& params, double nic_bandwidth)
    : algorithm_(params.has("algorithm") ? params.text("algorithm") : "auto"),
      protocol_(params.text("protocol")),
      architecture_(std::find_if(kArchitectures.begin(), kArchitectures.end(),
                                 [&](const Architecture& one) {
                                   return one.name == params.text("architecture");
                                 }) -
                    kArchitectures.begin()),
      channels_(static_cast<uint32_t>(params.integer("channels"))),
      channels_per_nic_(static_cast<uint32_t>(params.integer("network_rings"))),
      has_nvls_(params.flag("nvls")),
      has_ll128_across_nodes_(params.flag("ll128_across_nodes")),
      nic_bandwidth_(nic_bandwidth) {}

/// The user's algorithm holds only for all-reduce, since the other collectives have only rings.
bool NcclTuning::allows(const Call& call, Algorithm algorithm, Protocol protocol) const {
  const NcclGroup& group = call.group;
  if (call.name != "allreduce"
          ? algorithm != NcclChoice::Ring
          : algorithm_ != "auto" && algorithm_ != NcclChoice::kAlgorithms[algorithm])
    return false;
  if (protocol_ != "auto" && protocol_ != NcclChoice::kProtocols[protocol]) return false;
  if (algorithm == NcclChoice::Nvls)
    return has_nvls_ && group.isOnNvswitch() && group.fewestOnNode() > 2 &&
           protocol == NcclChoice::Simple;
  return protocol != NcclChoice::Ll128 || protocol_ != "auto" ||
         (group.nvlinks() > 0 && (group.nodes() == 1 || has_ll128_across_nodes_));
}

NcclChoice NcclTuning::choose(const NcclGroup& group, const std::string& name,
                              uint64_t bytes) const {
  const uint32_t most = group.nvlinks() > 0 ? channels_ : std::min(channels_, 2U);
  const Call call{
      group, name, static_cast<double>(bytes),
      group.nodes() > 1 ? std::min(channels_per_nic_ * group.rings(), channels_) : most};
  NcclChoice best{NcclChoice::Ring, NcclChoice::Simple, call.channels, INFINITY};
  for (const Algorithm algorithm : {NcclChoice::Tree, NcclChoice::Ring, NcclChoice::Nvls}) {
    for (const Protocol protocol : {NcclChoice::Ll, NcclChoice::Ll128, NcclChoice::Simple}) {
      if (!allows(call, algorithm, protocol)) continue;
      double seconds =
          algorithm == NcclChoice::Nvls ? nvlsSeconds(call) : ringSeconds(call, protocol);
      if (algorithm == NcclChoice::Tree) seconds = treeSeconds(call, protocol);
      if (seconds < best.estimate_s) best = {algorithm, protocol, call.channels, seconds};
    }
  }
  if (std::isinf(best.estimate_s)) {
    throw InputError(
        "algorithm is 'nvls', which needs the simple protocol, and 3 or more GPUs of each node on "
        "an NVSwitch that can sum (nccl.nvls), as that of an H100 can; use auto");
  }
  const bool is_ring_in_ll = best.algorithm == NcclChoice::Ring && best.protocol == NcclChoice::Ll;
  const double filled =
      call.bytes / kChannelBytes[best.protocol] / (is_ring_in_ll ? group.size() : 1);
  const bool is_doubled = kArchitectures[architecture_].name == "hopper" && group.nodes() > 1 &&
                          nic_bandwidth_ > kFastNicGb * kGb && call.channels < kFewChannels;
  const uint32_t present = is_doubled ? std::min(2 * call.channels, channels_) : call.channels;
  best.channels = best.algorithm == NcclChoice::Nvls
                      ? std::min(kNvlsChannels, channels_)
                      : static_cast<uint32_t>(std::clamp<double>(filled, 1, present));
  return best;
}

NcclChoice NcclTuning::chooseDirect(uint64_t bytes, uint32_t peers, bool crosses_nodes) const {
  const double each = std::ceil(static_cast<double>(bytes) / kChannelBytes[NcclChoice::Simple]);
  const double most = crosses_nodes ? std::min(channels_per_nic_, channels_) : channels_;
  const double channels = std::min<double>(peers * std::clamp(each, 1.0, most), channels_);
  const double rate = crosses_nodes ? nic_bandwidth_ : channels * kPcieGb * kGb;
  const bool is_ll = bytes <= kMostLlSend && !crosses_nodes;
  return {NcclChoice::Direct, is_ll ? NcclChoice::Ll : NcclChoice::Simple,
          static_cast<uint32_t>(channels),
          (kRing.base[NcclChoice::Simple] * kUs) + (peers * static_cast<double>(bytes) / rate)};
}

double NcclTuning::ringBandwidth(const NcclGroup& group) const {
  const double within = withinNodeBandwidth(group);
  return group.nodes() == 1 ? within : std::min(within, group.rings() * nic_bandwidth_);
}

double NcclTuning::llLimit(const NcclGroup& group) const {
  return kGb * kArchitectures[architecture_].ll[byNodes(group)];
}

double NcclTuning::ringSeconds(const Call& call, Protocol protocol) const {
  const NcclGroup& group = call.group;
  const Architecture& gpu = kArchitectures[architecture_];
  double bandwidth = ringBandwidth(group);
  if (protocol == NcclChoice::Ll) bandwidth = std::min(bandwidth / 2, llLimit(group));
  if (protocol == NcclChoice::Ll128)
    bandwidth = std::min(0.92 * bandwidth, call.channels / 2.0 * gpu.ring_ll128 * kGb);

  double hop = withinNodeUs(group, kRing, protocol);
  if (call.name == "bcast" || call.name == "reduce") {
    if (group.nodes() > 1) hop = group.size() * kRing.network[protocol];
    return ((kRing.base[protocol] + hop) * kUs) + (call.bytes / bandwidth);
  }
  const double laps = call.name == "allreduce" ? 2 : 1;
  if (group.nodes() > 1) hop = std::max(hop, kPostings[protocol] * gpu.posting_us);
  const double across = (group.size() == group.nodes() ? kTree : kRing).network[protocol];
  double latency = kRing.base[protocol] + (laps * (group.size() - group.nodes()) * hop) +
                   (laps * (group.nodes() - 1) * across);
  if (protocol == NcclChoice::Simple && group.nodes() > 1 && laps == 2 &&
      call.bytes >= 64.0 * call.channels * group.size())
    latency *= gpu.ring_plateau;
  return (latency * kUs) + (call.bytes * laps * (group.size() - 1) / group.size() / bandwidth);
}

double NcclTuning::treeSeconds(const Call& call, Protocol protocol) const {
  const NcclGroup& group = call.group;
  const Architecture& gpu = kArchitectures[architecture_];
  // Each of two nodes sends the data only once, so there a NIC counts twice.
  double bandwidth = ringBandwidth(group);
  if (group.nodes() == 2) bandwidth = std::min(2 * bandwidth, withinNodeBandwidth(group));
  const double pairs = call.channels / 2.0;
  bandwidth = std::min(0.92 * bandwidth, pairs * gpu.tree[byNodes(group)] * kGb);
  if (protocol == NcclChoice::Ll) bandwidth = std::min(bandwidth / 3.8, llLimit(group));
  if (protocol == NcclChoice::Ll128) {
    bandwidth = std::min(bandwidth * (group.nodes() == 1 ? 7.0 / 9 : 120.0 / 128),
                         pairs * gpu.tree_ll128[byNodes(group)] * kGb);
  }
  const auto power = static_cast<size_t>(std::log2(std::max(call.bytes / 64, 1.0)));
  if (power < kTreeTenths[protocol].size()) bandwidth *= kTreeTenths[protocol][power] / 10.0;
  const double depth = ((ranksPerNode(group) - 1) * withinNodeUs(group, kTree, protocol)) +
                       (levelsOf(group) * kTree.network[protocol]);
  return ((kTree.base[protocol] + (2 * depth)) * kUs) + (2 * call.bytes / bandwidth);
}

double NcclTuning::nvlsSeconds(const Call& call) const {
  const NcclGroup& group = call.group;
  double bandwidth =
      std::min(withinNodeBandwidth(group), ranksPerNode(group) * kMostNvlsChannelGb * kGb);
  if (group.nodes() > 1)
    bandwidth = std::min(bandwidth, group.rings() * nic_bandwidth_ / (group.nodes() == 2 ? 1 : 2));
  const double latency = kNvlsUs + (2 * levelsOf(group) * kTree.network[NcclChoice::Simple]);
  return (latency * kUs) + (call.bytes / (bandwidth * 5 / 6));
}

}  // namespace orrery::node
