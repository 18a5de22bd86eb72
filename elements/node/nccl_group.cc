// SPDX-License-Identifier: BSD-3-Clause
#include "node/nccl_group.h"

#include <algorithm>
#include <map>

#include "node/nccl.h"

namespace orrery::node {
namespace {

/// The fewest links that any of the GPUs has to the others, or 0 if their ring leaves NVLink.
uint32_t nvlinksOf(const Gpus& gpus, const Gpus& ring, const GpuWiring& wiring) {
  uint32_t fewest = UINT32_MAX;
  for (size_t place = 0; place < ring.size(); ++place) {
    const Address gpu = gpus[ring[place]];
    if (!wiring.overNvlink(gpu, gpus[ring[(place + 1) % ring.size()]])) return 0;
    uint32_t own = wiring.nvswitchLinks(gpu);
    for (const Address peer : gpus) own += wiring.nvlinks(gpu, peer);
    fewest = std::min(fewest, own);
  }
  return fewest;
}

/// For each NIC that the members use, this finds the member beside it, or else its first user.
NcclGroup::Members entriesOf(const NcclGroup::Members& order,
                             const std::vector<NcclGroup::Member>& members,
                             const GpuWiring& wiring) {
  NcclGroup::Members entries;
  std::map<uint32_t, size_t> places;
  for (const uint32_t member : order) {
    const Address gpu = members[member].gpu;
    const auto [place, is_new] = places.try_emplace(wiring.nicOf(gpu), entries.size());
    if (is_new) entries.push_back(member);
    if (wiring.isBesideNic(gpu)) entries[place->second] = member;
  }
  return entries;
}

size_t placeIn(const NcclGroup::Members& members, uint32_t member) {
  return std::find(members.begin(), members.end(), member) - members.begin();
}

}  // namespace

NcclGroup::NcclGroup(const std::vector<Member>& members, const GpuWiring& wiring,
                     const RingSearch& search) {
  std::map<uint32_t, uint32_t> numbers;
  for (const Member& member : members) {
    const auto [number, is_new] = numbers.try_emplace(member.node, nodes());
    if (is_new) nodes_.emplace_back();
    checksum_ += GpuCollective::checksumOf(size());
    nodes_[number->second].entries.push_back(size());
    node_of_.push_back(number->second);
    is_on_nvswitch_ = is_on_nvswitch_ && wiring.nvswitchLinks(member.gpu) > 0;
  }
  size_t nics = SIZE_MAX;
  uint32_t left = size();
  for (Node& node : nodes_) {
    const Members own = std::exchange(node.entries, {});
    Gpus gpus;
    for (const uint32_t member : own) gpus.push_back(members[member].gpu);
    const auto& [found, is_proven] = search(gpus);
    has_all_rings_ &= is_proven;
    if (own.size() > 1) nvlinks_ = std::min(nvlinks_, nvlinksOf(gpus, found.front(), wiring));
    weights_.clear();
    for (size_t ring = 0; ring < found.size(); ++ring) {
      if (ring == 0 || found[ring] != found[ring - 1]) {
        Members& order = node.orders.emplace_back();
        for (const uint32_t place : found[ring]) order.push_back(own[place]);
        weights_.push_back(0);
      }
      weights_.back() += 1 / static_cast<double>(found.size());
    }
    node.entries = entriesOf(node.orders.front(), members, wiring);
    fewest_on_node_ = std::min(fewest_on_node_, static_cast<uint32_t>(own.size()));
    nics = std::min(nics, node.entries.size());
    node.members_after = left -= static_cast<uint32_t>(own.size());
  }
  if (nodes() > 1) weights_.assign(nics, 1 / static_cast<double>(nics));
}

NcclGroup::Members NcclGroup::fromEntry(uint32_t ring, uint32_t node, size_t order) const {
  Members chain = nodes_[node].orders[order];
  if (nodes() > 1)
    std::rotate(chain.begin(), std::find(chain.begin(), chain.end(), nodes_[node].entries[ring]),
                chain.end());
  return chain;
}

/// Across nodes all rings keep one order, so that they also leave a node by different GPUs. An
/// NVSwitch allows any order, so there a ring leaves by the GPU at which the ring before it enters.
NcclGroup::Members NcclGroup::passOf(uint32_t ring, uint32_t node) const {
  Members pass = fromEntry(ring, node, nodes() == 1 ? ring : 0);
  const Members& entries = nodes_[node].entries;
  if (nodes() > 1 && is_on_nvswitch_ && entries.size() > 1) {
    const uint32_t last = entries[(ring + entries.size() - 1) % entries.size()];
    const auto place = std::find(pass.begin(), pass.end(), last);
    std::rotate(place, place + 1, pass.end());
  }
  if (node % 2 == 1) std::reverse(pass.begin(), pass.end());
  return pass;
}

NcclGroup::Members NcclGroup::peersInTurn(uint32_t member) const {
  const Members& own = nodes_[nodeOf(member)].orders.front();
  const size_t place = std::find(own.begin(), own.end(), member) - own.begin();
  Members peers;
  for (uint32_t ahead = 0; ahead < nodes(); ++ahead) {
    const Members& order = nodes_[(nodeOf(member) + ahead) % nodes()].orders.front();
    for (size_t turn = ahead == 0 ? 1 : 0; turn < order.size(); ++turn)
      peers.push_back(order[(place + turn) % order.size()]);
  }
  return peers;
}

uint32_t NcclGroup::next(uint32_t ring, uint32_t member) const {
  const Members pass = passOf(ring, nodeOf(member));
  if (member != pass.back()) return pass[placeIn(pass, member) + 1];
  return passOf(ring, (nodeOf(member) + 1) % nodes()).front();
}

uint32_t NcclGroup::previous(uint32_t ring, uint32_t member) const {
  const Members pass = passOf(ring, nodeOf(member));
  if (member != pass.front()) return pass[placeIn(pass, member) - 1];
  return passOf(ring, (nodeOf(member) + nodes() - 1) % nodes()).back();
}

uint32_t NcclGroup::hopsToEnd(uint32_t member) const {
  const Members pass = passOf(0, nodeOf(member));
  return static_cast<uint32_t>(pass.size() - 1 - placeIn(pass, member)) +
         nodes_[nodeOf(member)].members_after;
}

}  // namespace orrery::node
