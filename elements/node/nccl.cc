// SPDX-License-Identifier: BSD-3-Clause
#include "node/nccl.h"

#include <algorithm>
#include <tuple>

#include "node/nccl_schedule.h"
#include "program/collectives/algorithm.h"

namespace orrery::node {
namespace {

using Range = GpuCollective::Range;

/// A GPU handles this many slices of a block before it turns to the next block. While the flag of
/// the first travels, it is busy with the second.
constexpr uint64_t kSlicesInTurn = 2;

/// A layout lists the members in the order in which a schedule numbers them, from the root.
struct Layout {
  std::vector<uint32_t> members;
  std::vector<uint32_t> parents;  ///< Only a tree has them.
};

/// The tree grows from the root, always by the closest pair of GPUs, and among those by the
/// shallowest.
Layout growTree(const GpuCollective& collective, const GpuWiring& wiring) {
  Layout tree{{collective.root}, {0}};
  std::vector<uint32_t> depths{0};
  while (tree.members.size() < collective.members.size()) {
    std::tuple<uint32_t, uint32_t, uint32_t, Address, uint32_t> best{UINT32_MAX, 0, 0, 0, 0};
    for (uint32_t parent = 0; parent < tree.members.size(); ++parent) {
      if (std::count(tree.parents.begin() + 1, tree.parents.end(), parent) == 2) continue;
      const Address above = collective.members[tree.members[parent]].gpu;
      for (uint32_t member = 0; member < collective.members.size(); ++member) {
        if (std::count(tree.members.begin(), tree.members.end(), member) > 0) continue;
        const Address gpu = collective.members[member].gpu;
        best = std::min(best, {wiring.distance(above, gpu), depths[parent], parent, gpu, member});
      }
    }
    const auto [distance, depth, parent, gpu, member] = best;
    tree.members.push_back(member);
    tree.parents.push_back(parent);
    depths.push_back(depth + 1);
  }
  return tree;
}

/// What a GPU does with one block: it may receive it, and may send it on. NCCL fuses the two.
struct Turn {
  std::vector<gpu::Peer> from;
  std::vector<gpu::Peer> to;
  /// The block belongs to this member. With no owner, the block is the whole buffer.
  std::optional<uint32_t> owner;
  bool contributes = true;
  bool keeps = false;
};

std::vector<Turn> turnsOf(const GpuCollective& collective, const Layout& layout, uint32_t member) {
  const auto& order = layout.members;
  const auto size = static_cast<uint32_t>(order.size());
  const auto place =
      static_cast<uint32_t>(std::find(order.begin(), order.end(), member) - order.begin());
  const program::Part part{size, place, size, nullptr, 0, &layout.parents};
  const char* const on_ring = collective.isRooted() ? "chain" : "ring";
  const program::Algorithm schedule =
      program::collectives().at(collective.name).at(layout.parents.empty() ? on_ring : "binary");
  const auto ownerOf = [&](std::optional<uint32_t> block) {
    return block ? std::optional(order[*block]) : std::nullopt;
  };

  std::vector<Turn> turns;
  program::Round round;
  for (uint32_t index = 0; schedule(part, index, round = {}); ++index) {
    if (!round.sends.empty()) {
      const bool passes_on = !turns.empty() && turns.back().to.empty() &&
                             turns.back().owner == ownerOf(round.sent_block);
      if (!passes_on) turns.push_back({{}, {}, ownerOf(round.sent_block)});
      for (const auto& send : round.sends) turns.back().to.push_back({order[send.peer]});
    }
    if (round.receives.empty()) continue;
    turns.push_back({{}, {}, ownerOf(round.received_block), round.reduced_bytes > 0});
    for (const uint32_t peer : round.receives) turns.back().from.push_back({order[peer]});
  }
  // The last turn of each block leaves its final value.
  std::vector<bool> is_kept(size);
  for (auto turn = turns.rbegin(); turn != turns.rend(); ++turn) {
    const bool is_result = collective.name == "reduce_scatter"
                               ? turn->owner == member
                               : collective.resultOf(member).bytes > 0;
    turn->keeps = is_result && !is_kept[turn->owner.value_or(0)];
    is_kept[turn->owner.value_or(0)] = true;
  }
  return turns;
}

/// Each channel takes an equal share of each block.
gpu::Lane laneOf(const GpuCollective& collective, const std::vector<Turn>& turns, uint32_t channel,
                 size_t channels, uint64_t slice) {
  gpu::Lane lane;
  lane.channel = channel;
  const uint64_t stride = kSlicesInTurn * slice;
  bool has_more = true;
  for (uint64_t done = 0; std::exchange(has_more, false); done += stride) {
    for (const Turn& turn : turns) {
      if (lane.from.empty()) lane.from = turn.from;
      if (lane.to.empty()) lane.to = turn.to;
      const Range share = (turn.owner ? collective.blockOf(*turn.owner) : collective.whole())
                              .part(channel, channels);
      for (uint64_t at = done; at < std::min(done + stride, share.bytes); at += slice) {
        lane.steps.push_back({share.offset + at, std::min(slice, share.bytes - at),
                              !turn.from.empty(), turn.contributes, !turn.to.empty(), turn.keeps});
      }
      has_more = has_more || done + stride < share.bytes;
    }
  }
  return lane;
}

}  // namespace

// The two latencies and the bandwidth of the low-latency protocol are calibrated on Tartan's
// all-reduce.
std::vector<Param> Nccl::params() {
  const auto slice = [](const char* name, const char* fallback, const char* help) {
    return Param::quantity(name, "B", fallback, help).atLeast("4KiB").atMost("1GiB");
  };
  const std::vector own{
      Param::choice(
          "library", {"nccl1", "nccl2", "nccl2.27"}, "nccl2",
          "The GPUs run this version of NCCL. nccl1 has one ring in PCIe order. nccl2 is version "
          "2.3, with all the rings that NVLink allows. nccl2.27 adds trees across nodes, LL128 and "
          "NVLS."),
      Param::choice("algorithm", {"ring", "tree", "nvls", "auto"}, "",
                    "NCCL uses this algorithm. nccl2.27 defaults to auto, and then chooses by its "
                    "cost model. nccl1 and nccl2 default to ring, and with auto they use a tree "
                    "for sizes up to tree_limit. Across nodes those two always use rings."),
      Param::quantity("tree_limit", "B", "8KiB",
                      "With the algorithm auto, nccl1 and nccl2 use a tree up to this size."),
      Param::choice(
          "rings", {"nvlink", "pcie"}, "",
          "NCCL lays as many rings as the NVLinks allow, or one in the order of the PCIe tree. "
          "If the NVLinks allow no ring, it falls back on the PCIe ring. The default is pcie in "
          "nccl1, and nvlink in later versions."),
      slice("slice", "",
            "A ring moves this much between two flags. By default it is 512KiB in nccl1 and 2MiB "
            "in nccl2."),
      slice("broadcast_slice", "",
            "A broadcast moves this much between two flags. By default it is 256KiB in nccl1 and "
            "1MiB in nccl2."),
      slice("reduce_slice", "",
            "A reduce moves this much between two flags. By default it is 512KiB in nccl1 and 1MiB "
            "in nccl2."),
      Param::integer("slots", "4", "The buffer between two GPUs holds this many slices.")
          .atLeast("3")
          .atMost("1024"),
      Param::quantity("setup_latency", "s", "9us",
                      "A collective's kernel takes this long before its first step.")
          .atMost("1s"),
      Param::quantity("step_latency", "s", "0.8us",
                      "A ring's threads take this long to meet after a slice, beyond the round "
                      "trip of the fence and the flight of the flag.")
          .atMost("1s"),
      Param::quantity("low_latency_limit", "B", "",
                      "Up to this size (each GPU's share, in all-gather and reduce-scatter) every "
                      "word carries its own flag. That doubles the bytes and saves the fence. "
                      "By default it is 0B in nccl1 and 128KiB in nccl2."),
      Param::quantity("low_latency_slice", "B", "4KiB",
                      "The low-latency protocol moves slices of this size.")
          .atLeast("1KiB")
          .atMost("64KiB"),
      Param::quantity("low_latency_bandwidth", "B/s", "3GB/s",
                      "One ring's threads handle this much in the low-latency protocol.")
          .atLeast("1MB/s"),
      // NCCL 2.3 runs two thread blocks on a ring, each with slices of 1 MiB.
      Param::integer("network_rings", "2",
                     "A collective across nodes has this many rings for each NIC.")
          .atLeast("1")
          .atMost("64"),
      slice("network_slice", "1MiB", "A ring across nodes moves this much between two flags."),
      Param::flag("gpudirect", "on",
                  "A NIC reads and writes its GPU's memory. With off, the data passes through the "
                  "host's memory."),
  };
  return own + NcclTuning::params() + NcclSchedule::params();
}

// NCCL 1.3 has a buffer of 2 MiB, which it cuts in 4 slices, or in 8 for broadcast. NCCL 2.3 runs
// two thread blocks on a ring, each with slices of 1 MiB. Its slices for broadcast and reduce are
// calibrated on Tartan's curves for those, and its low-latency limit on Tartan's all-reduce.
double Nccl::setting(const std::string& name) const {
  static const std::map<std::string, std::pair<double, double>> kInNccl1And2{
      {"slice", {0x1p19, 0x1p21}},
      {"broadcast_slice", {0x1p18, 0x1p20}},
      {"reduce_slice", {0x1p19, 0x1p20}},
      {"low_latency_limit", {0, 0x1p17}}};
  if (params_.has(name)) return params_.number(name);
  return params_.text("library") == "nccl1" ? kInNccl1And2.at(name).first
                                            : kInNccl1And2.at(name).second;
}

/// Each NIC has its own rings. They follow each node's first ring, and enter it at different GPUs.
Rings Nccl::ringsAcrossNodes(const GpuCollective& collective) {
  std::vector<uint32_t> nodes;
  std::map<uint32_t, std::vector<uint32_t>> members_on;
  size_t nics = 1;
  for (uint32_t member = 0; member < collective.members.size(); ++member) {
    std::vector<uint32_t>& own = members_on[collective.members[member].node];
    if (own.empty()) nodes.push_back(collective.members[member].node);
    own.push_back(member);
    nics = std::max(nics, std::min(own.size(), wiring_.nicCount()));
  }
  Rings rings;
  for (size_t nic = 0; nic < nics; ++nic) {
    std::vector<uint32_t> ring;
    for (const uint32_t node : nodes) {
      const std::vector<uint32_t>& own = members_on[node];
      Gpus gpus;
      for (const uint32_t member : own) gpus.push_back(collective.members[member].gpu);
      // All NICs' rings pass the node in one order, so that they also leave by different GPUs.
      Gpus order = ringsWithinNode(gpus).rings.front();
      std::rotate(order.begin(), std::find(order.begin(), order.end(), nic * own.size() / nics),
                  order.end());
      // With one NIC, the ring runs the way that ends on that NIC's socket.
      if (nics == 1 && wiring_.hostOf(gpus[order.back()]) != wiring_.hostOf(gpus[order.front()]))
        std::reverse(order.begin() + 1, order.end());
      for (const uint32_t place : order) ring.push_back(own[place]);
    }
    rings.rings.insert(rings.rings.end(), params_.integer("network_rings"), ring);
  }
  return rings;
}

const Rings& Nccl::ringsWithinNode(const Gpus& gpus) {
  const auto [found, is_new] = rings_.try_emplace(gpus);
  Rings& rings = found->second;
  if (!is_new) return rings;
  const Gpus ordered = wiring_.inPcieOrder(gpus);
  if (params_.has("rings") ? params_.text("rings") == "nvlink" : params_.text("library") != "nccl1")
    rings = searchRings(wiring_, ordered);
  if (rings.rings.empty()) rings.rings.push_back(ordered);
  for (Gpus& ring : rings.rings) {
    for (Address& gpu : ring)
      gpu = static_cast<uint32_t>(std::find(gpus.begin(), gpus.end(), gpu) - gpus.begin());
  }
  return rings;
}

Rings Nccl::ringsFor(const GpuCollective& collective) {
  if (collective.spansNodes()) return ringsAcrossNodes(collective);
  Gpus gpus;
  for (const GpuCollective::Member& member : collective.members) gpus.push_back(member.gpu);
  return ringsWithinNode(gpus);
}

Nccl::Plan Nccl::planFor(const GpuCollective& collective) {
  Plan plan{false, false, "network_slice", ringsFor(collective)};
  if (collective.spansNodes()) return plan;
  const std::string& algorithm = params_.text("algorithm");
  if (algorithm == "nvls")
    throw InputError("algorithm is 'nvls', which needs the library nccl2.27");
  if (algorithm == "tree" && collective.isScattered())
    throw InputError("algorithm is 'tree', which cannot do ", collective.name,
                     "; use ring or auto");
  const auto bytes = static_cast<double>(collective.bytes);
  plan.is_tree = algorithm == "tree" || (algorithm == "auto" && !collective.isScattered() &&
                                         bytes <= params_.number("tree_limit"));
  plan.is_low_latency = bytes <= setting("low_latency_limit");
  plan.slice_parameter = "slice";
  if (collective.isRooted())
    plan.slice_parameter = collective.name == "bcast" ? "broadcast_slice" : "reduce_slice";
  if (plan.is_low_latency) plan.slice_parameter = "low_latency_slice";
  return plan;
}

gpu::Command Nccl::commandFor(const GpuCollective& collective, uint32_t member) {
  const Plan plan = planFor(collective);
  gpu::Command command;
  command.protocol = {
      plan.is_low_latency ? gpu::Protocol::Kind::LowLatency : gpu::Protocol::Kind::Fenced,
      static_cast<uint32_t>(params_.integer("slots")), params_.number("setup_latency"),
      plan.is_low_latency ? 0 : params_.number("step_latency"),
      params_.number("low_latency_bandwidth")};
  command.lanes =
      lanesFor(collective, plan, member, static_cast<uint64_t>(setting(plan.slice_parameter)));
  // NCCL 2.3 has two thread blocks on each ring, and across nodes network_rings counts them.
  const bool is_doubled = params_.text("library") == "nccl2" && !collective.spansNodes();
  command.share.multiprocessors =
      static_cast<uint32_t>(plan.rings.rings.size() * (is_doubled ? 2 : 1));
  return command;
}

std::vector<gpu::Lane> Nccl::lanesFor(const GpuCollective& collective, const Plan& plan,
                                      uint32_t member, uint64_t slice) const {
  std::vector<gpu::Lane> lanes;
  const size_t channels = plan.rings.rings.size();
  if (plan.is_tree) {
    // Sums and results move at the same time, so each turn has lanes of its own.
    for (const Turn& turn : turnsOf(collective, growTree(collective, wiring_), member)) {
      for (uint32_t channel = 0; channel < channels; ++channel)
        lanes.push_back(laneOf(collective, {turn}, channel, channels, slice));
    }
    return lanes;
  }
  for (uint32_t channel = 0; channel < channels; ++channel) {
    Layout ring{plan.rings.rings[channel], {}};
    std::rotate(ring.members.begin(),
                std::find(ring.members.begin(), ring.members.end(), collective.root),
                ring.members.end());
    lanes.push_back(
        laneOf(collective, turnsOf(collective, ring, member), channel, channels, slice));
  }
  return lanes;
}

}  // namespace orrery::node
