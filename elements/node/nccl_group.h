// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "node/gpu_wiring.h"

namespace orrery::node {

/// The GPUs of a communicator, with the rings that NCCL 2.27 lays through them.
///
/// In one node, these are the rings that its links allow. Across nodes each NIC has a ring, which
/// passes all of a node's GPUs before it leaves. Every second node is passed backward, so that a
/// ring stays on one rail from node to node. With an odd number of nodes, its last hop does not.
class NcclGroup {
 public:
  struct Member {
    uint32_t node;
    Address gpu;
  };
  using Members = std::vector<uint32_t>;
  /// It gives the rings of some GPUs of one node, as places in that list.
  using RingSearch = std::function<const Rings&(const Gpus&)>;

  NcclGroup(const std::vector<Member>& members, const GpuWiring& wiring, const RingSearch& search);

  uint32_t size() const { return static_cast<uint32_t>(node_of_.size()); }
  /// Nodes are numbered from 0, in the order of their first members.
  uint32_t nodes() const { return static_cast<uint32_t>(nodes_.size()); }
  uint32_t nodeOf(uint32_t member) const { return node_of_[member]; }
  uint32_t rings() const { return static_cast<uint32_t>(weights_.size()); }
  /// Rings that pass the GPUs in the same order count as one, which has this share of the data.
  double weightOf(uint32_t ring) const { return weights_[ring]; }
  /// The rings within a node use this many NVLinks of each GPU, and none if they need PCIe.
  uint32_t nvlinks() const { return nvlinks_; }
  uint32_t fewestOnNode() const { return fewest_on_node_; }
  /// It is false if the search for rings was cut off.
  bool hasAllRings() const { return has_all_rings_; }
  bool isOnNvswitch() const { return is_on_nvswitch_; }
  /// It is the sum of `GpuCollective::checksumOf` over the members.
  uint64_t checksum() const { return checksum_; }

  /// A tree passes a node's members in this order, from the one beside the ring's NIC.
  Members chainOf(uint32_t ring, uint32_t node) const {
    return fromEntry(ring, node, ring % nodes_[node].orders.size());
  }
  /// The chains of all rings leave a GPU of that node over about this many different links.
  size_t spreadOn(uint32_t node) const {
    const std::vector<Members>& orders = nodes_[node].orders;
    return std::clamp<size_t>(orders.front().size() - 1, 1, orders.size());
  }
  /// The others, in the order in which a member sends to them in an all-to-all. It takes the nodes
  /// after its own in turn, and on each begins at its own place, so no GPU is wanted by all at
  /// once.
  Members peersInTurn(uint32_t member) const;
  uint32_t next(uint32_t ring, uint32_t member) const;
  uint32_t previous(uint32_t ring, uint32_t member) const;
  /// The first ring ends at this member of a node, and so at that of the last node.
  uint32_t lastOn(uint32_t node) const { return passOf(0, node).back(); }
  /// The first ring has this many members after this one.
  uint32_t hopsToEnd(uint32_t member) const;

 private:
  struct Node {
    std::vector<Members> orders;  ///< These are the different rings that its links allow.
    Members entries;              ///< Each NIC's ring enters the node at this member.
    uint32_t members_after = 0;
  };

  Members fromEntry(uint32_t ring, uint32_t node, size_t order) const;
  Members passOf(uint32_t ring, uint32_t node) const;

  std::vector<uint32_t> node_of_;
  std::vector<Node> nodes_;
  std::vector<double> weights_;
  uint32_t nvlinks_ = UINT32_MAX;
  uint32_t fewest_on_node_ = UINT32_MAX;
  bool has_all_rings_ = true;
  bool is_on_nvswitch_ = true;
  uint64_t checksum_ = 0;
};

}  // namespace orrery::node
