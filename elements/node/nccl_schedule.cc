// SPDX-License-Identifier: BSD-3-Clause
// Each GPU has a few primitives for each ring or tree, whatever the call's size and the number of
// GPUs. docs/nccl.md describes the schedules.

#include "node/nccl_schedule.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "node/nccl_slices.h"
#include "program/collectives/double_tree.h"

namespace orrery::node {
namespace {

using gpu::Primitive;
using Members = NcclGroup::Members;

/// The rings and trees have the channels from `kPaths` on.
enum Channel : uint8_t { kData, kSecondData, kFirstLap, kSecondLap, kEnd, kPaths };

std::vector<gpu::Peer> peersOf(const Members& members) {
  std::vector<gpu::Peer> peers;
  peers.reserve(members.size());
  for (const uint32_t member : members) peers.push_back({member});
  return peers;
}

/// A send leaves its data in the receiver's buffer. The copy from there hides behind the slices
/// that follow, so only that of each channel's last one adds to the time.
double lastSliceSeconds(double bytes, double channels, const NcclSchedule::Costs& costs) {
  return std::min(bytes / std::max(channels, 1.0), kSlice[NcclChoice::Simple]) / costs.bandwidth;
}

Primitive primitiveOn(uint32_t channel, uint64_t offset, uint64_t bytes) {
  Primitive primitive;
  primitive.channel = channel;
  primitive.offset = offset;
  primitive.bytes = bytes;
  return primitive;
}

}  // namespace

class NcclSchedule::Writer {
 public:
  Writer(const NcclSchedule& figures, const NcclGroup& group, uint32_t member, uint64_t bytes,
         const NcclChoice& choice)
      : figures_(figures),
        group_(group),
        member_(member),
        whole_(bytes),
        bytes_(static_cast<double>(bytes)),
        choice_(choice),
        costs_(figures.costsOf(choice)),
        rate_(costs_.bandwidth * choice.channels),
        network_slice_(networkSliceOf(group, bytes_, choice)),
        rings_(std::min(group.rings(), choice.channels)) {
    for (uint32_t ring = 0; ring < rings_; ++ring) weight_ += group.weightOf(ring);
  }

  std::vector<Primitive> take() { return std::move(primitives_); }

  /// In each turn, each of two GPUs sends half of the buffer to the other.
  void pair(uint32_t turns) {
    const Members peer{1 - member_};
    const double half = bytes_ / 2;
    for (uint32_t turn = 0; turn < turns; ++turn) {
      Primitive& own = add(kData + turn, {}, peer);
      if (turn > 0) own.after = {last() - 1};
      own.contributes = turn == 0;
      own.latency_s = turnSeconds(peer[0]);
      send(own, half, std::max(secondsToSend(half, peer[0]), secondsToPost(half, 1, peer[0])));
      add(kData + turn, peer, {}).contributes = turn == 0;
    }
    finishBlock(primitives_.back(), half, 3).keeps = true;
  }

  /// The `turns` of a ring overlap on its links, so each GPU sends all its data as one transfer.
  /// Beside that, a flag makes the hops of one block. A GPU ends once that flag and the data of
  /// all GPUs have arrived.
  void ring(uint32_t turns) {
    const double block = bytes_ / group_.size();
    std::map<uint32_t, double> shares;
    Members senders;
    for (uint32_t ring = 0; ring < rings_; ++ring) {
      shares[group_.next(ring, member_)] += group_.weightOf(ring) / weight_;
      senders.push_back(group_.previous(ring, member_));
    }
    std::sort(senders.begin(), senders.end());
    senders.erase(std::unique(senders.begin(), senders.end()), senders.end());
    for (const auto& [peer, share] : shares) {
      Primitive& own = add(kData, {}, {peer});
      // Only the simple protocol has fences. Each holds up the threads, and with them the NVLink
      // that they write to. A NIC meanwhile goes on sending the slices that are in its buffer.
      const double fence_s = choice_.protocol == NcclChoice::Simple ? costs_.hop_s : 0;
      const uint32_t hidden = isRemote(peer) ? turns - 1 : 0;
      own.latency_s = (turns - hidden) * fence_s;
      const double threads_s = secondsToSend(turns * block, peer) + (hidden * fence_s);
      send(own, share * turns * block, std::max(threads_s, secondsToPost(block, turns, peer)));
    }
    finishBlock(add(kData, senders, {}), block, 3);
    std::vector<uint32_t> awaited{last()};
    // The news of the end takes one hop to each node, and one within it.
    const uint32_t final_hops =
        (group_.nodes() > 1 ? 1 : 0) + (group_.nodes() < group_.size() ? 1 : 0);
    if (turns > final_hops && followBlock(turns - final_hops, final_hops, block))
      awaited.push_back(last());
    endTogether(awaited);
  }

  /// Broadcast and reduce pass each ring once, from the root or to it.
  void chain(uint32_t root, bool reduces) {
    for (uint32_t ring = 0; ring < rings_; ++ring) {
      const uint32_t next = group_.next(ring, member_);
      const uint32_t previous = group_.previous(ring, member_);
      const Members from = (reduces ? previous : member_) == root ? Members() : Members{previous};
      const Members to = (reduces ? member_ : next) == root ? Members() : Members{next};
      Primitive& own = pipe(2 * ring, shareOf(ring), from, to);
      own.contributes = reduces || member_ == root;
      own.keeps = !reduces || member_ == root;
      const Primitive answer = primitiveOn(kPaths + (2 * ring) + 1, own.offset, own.bytes);
      // A large sender's kernel waits for free buffers until its receiver has taken the data.
      if (whole_ <= kSendBuffer) continue;
      const uint32_t index = last();
      primitives_.emplace_back(answer).from = peersOf(to);
      primitives_.emplace_back(answer).to = peersOf(from);
      primitives_.back().after = {index};
    }
  }

  /// For each ring, the GPUs of a node form a chain, or under NVLS a star. The first GPUs of all
  /// nodes' chains are joined by two binary trees.
  void trees() {
    std::vector<uint32_t> through_switch;
    if (choice_.algorithm == NcclChoice::Nvls) through_switch = {useSwitch()};
    const uint32_t halves = treesPerRing();
    for (uint32_t ring = 0; ring < rings_; ++ring) {
      const Range share = shareOf(ring);
      remote_peers_ = 0;
      for (uint32_t half = 0; half < halves; ++half) {
        const auto [parent, children] = branchOf(ring, half);
        for (const uint32_t peer : parent) remote_peers_ += isRemote(peer) ? 1 : 0;
        for (const uint32_t peer : children) remote_peers_ += isRemote(peer) ? 1 : 0;
      }
      for (uint32_t half = 0; half < halves; ++half) {
        const uint64_t skipped = share.bytes * half / halves;
        const Range own{share.offset + skipped, (share.bytes * (half + 1) / halves) - skipped};
        tree((2 * ring) + half, own, branchOf(ring, half), through_switch);
      }
    }
  }

  void allToAll() {
    const double block = bytes_ / group_.size();
    const Members peers = group_.peersInTurn(member_);
    Primitive& own = add(kData, {}, peers);
    own.contributes = true;
    send(own, block, (bytes_ - block) / rate_);
    Primitive& received = finishBlock(add(kData, peers, {}), block, 2);
    received.contributes = received.keeps = true;
    received.latency_s = lastSliceSeconds(block, choice_.channels / (group_.size() - 1.0), costs_);
  }

 private:
  struct Range {
    uint64_t offset;
    uint64_t bytes;
  };
  struct Branch {
    Members parent;
    Members children;
  };

  uint32_t last() const { return static_cast<uint32_t>(primitives_.size() - 1); }
  bool isRemote(uint32_t peer) const { return group_.nodeOf(peer) != group_.nodeOf(member_); }
  /// The second tree needs a channel of its own.
  uint32_t treesPerRing() const {
    const bool has_trees = choice_.algorithm != NcclChoice::Ring && group_.nodes() > 1;
    return has_trees && choice_.channels >= 2 * rings_ ? 2 : 1;
  }

  Primitive& add(uint32_t channel, const Members& from, const Members& to) {
    Primitive& primitive = primitives_.emplace_back();
    primitive.channel = channel;
    primitive.from = peersOf(from);
    primitive.to = peersOf(to);
    primitive.bytes = whole_;
    return primitive;
  }

  void send(Primitive& primitive, double bytes, double seconds) const {
    primitive.sent_bytes = static_cast<uint64_t>(std::ceil(bytes * kWireBytes[choice_.protocol]));
    primitive.busy_s = seconds;
  }

  /// The last turn sends nothing. It makes some passes over one block in the GPU's own memory.
  Primitive& finishBlock(Primitive& primitive, double block, double passes) const {
    primitive.memory_bytes = passes * block;
    if (choice_.protocol != NcclChoice::Simple) primitive.busy_s = block / rate_;
    return primitive;
  }

  /// LL's buffers for a NIC lie in the host's memory, where the host's thread checks every flag.
  /// Each NIC has one such thread for all its channels. The `bytes` are divided into `parts` for
  /// each NIC, which do not need its thread at the same time.
  double secondsToSend(double bytes, uint32_t peer, uint32_t parts = 1) const {
    if (choice_.protocol != NcclChoice::Ll || !isRemote(peer)) return bytes / rate_;
    return bytes / std::min(rate_, figures_.ll_network_bandwidth_ * rings_ * parts);
  }

  /// The thread of a NIC posts the slices of a ring's `turns` one after another. The NIC itself
  /// takes the time of the first.
  double secondsToPost(double block, uint32_t turns, uint32_t peer) const {
    if (!isRemote(peer)) return 0;
    const double each = std::max(std::ceil(block / choice_.channels / network_slice_),
                                 choice_.protocol == NcclChoice::Simple ? 2.0 : 1.0);
    return ((each * turns * choice_.channels / rings_) - 1) * figures_.post_s_;
  }

  double turnSeconds(uint32_t peer) const {
    const bool is_flushed = choice_.protocol == NcclChoice::Simple && isRemote(peer);
    return costs_.hop_s + (is_flushed ? figures_.flush_s_ : 0);
  }

  /// Gives the primitive the first slice of `bytes`, on all channels. A NIC must have all of a
  /// slice before it sends it. Returns the bytes of those slices.
  double passSlice(Primitive& primitive, double bytes, uint32_t peer) const {
    const bool is_remote = isRemote(peer);
    const double slices = std::min(bytes, sliceOf(is_remote) * choice_.channels);
    const size_t spread = group_.spreadOn(group_.nodeOf(member_));
    const size_t links = is_remote ? rings_ : std::min<size_t>(rings_, spread);
    const double on_wire = slices * kWireBytes[choice_.protocol] / static_cast<double>(links);
    primitive.slice_bytes = static_cast<uint64_t>(on_wire);
    primitive.slice_s = secondsToSend(slices, peer, treesPerRing());
    primitive.latency_s = turnSeconds(peer) + (is_remote ? on_wire / figures_.nic_bandwidth_ : 0);
    return slices;
  }

  double sliceOf(bool is_remote) const {
    if (choice_.algorithm == NcclChoice::Nvls) return kNvlsSlice;
    if (is_remote) return network_slice_;
    const bool is_by_threads =
        choice_.algorithm == NcclChoice::Tree && choice_.protocol != NcclChoice::Simple;
    const double threads = is_by_threads ? kReducingThreads[choice_.protocol] : 1;
    return std::min(kSlice[choice_.protocol] * threads, network_slice_);
  }

  Range shareOf(uint32_t own) const {
    const auto startOf = [&](uint32_t ring) {
      double before = 0;
      for (uint32_t earlier = 0; earlier < ring; ++earlier) before += group_.weightOf(earlier);
      return ring == rings_ ? whole_ : static_cast<uint64_t>(bytes_ * before / weight_);
    };
    return {startOf(own), startOf(own + 1) - startOf(own)};
  }

  /// A flag makes `hops` along the first ring, and ends at its last GPU. `endTogether` stands for
  /// `more` hops, whose time the flag's first hop takes. Returns whether the flag ends at this GPU.
  bool followBlock(uint32_t hops, uint32_t more, double block) {
    const uint32_t size = group_.size();
    const uint32_t next = group_.next(0, member_);
    // In the simple protocol a block has two slices, so the second hides behind the next hop.
    const double first = choice_.protocol == NcclChoice::Simple ? block / 2 : block;
    const uint32_t nearest = group_.hopsToEnd(member_);
    for (const uint32_t left : {nearest + size, nearest}) {
      if (left > hops) continue;
      if (left < hops) add(kFirstLap + (left / size), {group_.previous(0, member_)}, {});
      if (left == 0) return true;
      Primitive& own = add(kFirstLap + ((left - 1) / size), {}, {next});
      if (left < hops) own.after = {last() - 1};
      passSlice(own, first, next);
      if (left == hops) own.latency_s += more * (costs_.hop_s + own.slice_s);
    }
    return false;
  }

  /// Each node tells the first ring's last GPU that its data has come, and that one answers.
  void endTogether(const std::vector<uint32_t>& awaited) {
    const uint32_t node = group_.nodeOf(member_);
    const uint32_t last_node = group_.nodes() - 1;
    Branch branch;
    if (member_ != group_.lastOn(node)) {
      branch.parent = {group_.lastOn(node)};
    } else {
      branch.children = group_.chainOf(0, node);
      branch.children.erase(std::find(branch.children.begin(), branch.children.end(), member_));
      if (node != last_node) branch.parent = {group_.lastOn(last_node)};
      for (uint32_t other = 0; node == last_node && other < last_node; ++other)
        branch.children.push_back(group_.lastOn(other));
    }
    const bool is_root = branch.parent.empty();
    Primitive& up = add(kEnd, branch.children, is_root ? branch.children : branch.parent);
    up.after = awaited;
    up.contributes = true;
    (is_root ? up : add(kEnd, branch.parent, branch.children)).keeps = true;
  }

  /// The switch reads each GPU's whole buffer, and multicasts the block that each GPU has summed.
  /// That loads the links as a write of so much to the next GPU does.
  uint32_t useSwitch() {
    const Members own = group_.chainOf(0, group_.nodeOf(member_));
    const size_t place = std::find(own.begin(), own.end(), member_) - own.begin();
    const double moved = bytes_ + (bytes_ / static_cast<double>(own.size()));
    Primitive& out = add(kData, {}, {own[(place + 1) % own.size()]});
    out.is_pipelined = group_.nodes() > 1;
    send(out, moved, moved / rate_);
    add(kData, {own[(place + own.size() - 1) % own.size()]}, {}).is_pipelined = group_.nodes() > 1;
    return last();
  }

  Branch branchOf(uint32_t ring, uint32_t half) const {
    const uint32_t node = group_.nodeOf(member_);
    const Members chain = group_.chainOf(ring, node);
    const auto own = std::find(chain.begin(), chain.end(), member_);
    const bool is_star = choice_.algorithm == NcclChoice::Nvls;
    Branch branch;
    if (own != chain.begin()) branch.parent = {is_star ? chain.front() : *(own - 1)};
    if (!is_star || own == chain.begin())
      branch.children.assign(own + 1, is_star ? chain.end() : std::min(own + 2, chain.end()));
    if (own != chain.begin()) return branch;
    const program::DoubleTreePlace place(group_.nodes(), node, half);
    if (place.parent) branch.parent = {group_.chainOf(ring, *place.parent).front()};
    for (const uint32_t child : place.children)
      branch.children.push_back(group_.chainOf(ring, child).front());
    return branch;
  }

  void tree(uint32_t path, const Range& range, const Branch& branch,
            const std::vector<uint32_t>& after) {
    const bool is_root = branch.parent.empty();
    pipe(path, range, branch.children, {}).contributes = true;
    primitives_.back().after = after;
    if (!is_root) {
      passOn(path, range, branch.parent);
      pipe(path, range, branch.parent, {});
    }
    primitives_.back().keeps = true;
    passOn(path, range, branch.children);
  }

  /// The last primitive's output goes to these peers, each at its own hop's cost.
  void passOn(uint32_t path, const Range& range, const Members& peers) {
    const uint32_t source = last();
    for (const uint32_t peer : peers) pipe(path, range, {}, {peer}).after = {source};
  }

  /// `to` has at most one peer. Under NVLS, the data within a node goes through the switch instead.
  Primitive& pipe(uint32_t path, const Range& range, const Members& from, const Members& to) {
    Primitive& own = add(kPaths + path, from, to);
    own.offset = range.offset;
    own.bytes = range.bytes;
    own.is_pipelined = bytes_ > sliceOf(false) * choice_.channels;
    const bool is_nvls = choice_.algorithm == NcclChoice::Nvls;
    if (to.empty() || (is_nvls && !isRemote(to[0]))) return own;
    own.latency_s = turnSeconds(to[0]);
    // The flag that follows the data takes the time of the last slice.
    const double rest = bytes_ - (own.is_pipelined ? passSlice(own, bytes_, to[0]) : 0);
    const bool is_split = own.is_pipelined && choice_.algorithm == NcclChoice::Tree;
    const double passes = is_split ? 1 / kReducingThreads[choice_.protocol] : 1;
    const double busy_s =
        secondsToSend(passes * rest, to[0], own.is_pipelined ? 1 : treesPerRing());
    // The thread of a NIC posts the slices for all of its peers, in both trees.
    const double slices = rest / rings_ / treesPerRing() / sliceOf(true) * remote_peers_;
    const double posting_s = own.is_pipelined && isRemote(to[0]) ? slices * figures_.post_s_ : 0;
    send(own, static_cast<double>(range.bytes), std::max(is_nvls ? 0 : busy_s, posting_s));
    return own;
  }

  const NcclSchedule& figures_;
  const NcclGroup& group_;
  uint32_t member_;
  uint64_t whole_;
  double bytes_;
  const NcclChoice& choice_;
  Costs costs_;
  double rate_;
  double network_slice_;
  uint32_t rings_;  ///< A small call has too few channels to use all the rings.
  double weight_ = 0;
  uint32_t remote_peers_ = 1;  ///< In the ring that is being written, this GPU has so many.
  std::vector<Primitive> primitives_;
};

gpu::Command NcclSchedule::collective(const NcclGroup& group, uint32_t member,
                                      const std::string& name, uint64_t bytes, uint32_t root,
                                      const NcclChoice& choice) const {
  Writer writer(*this, group, member, bytes, choice);
  const uint32_t laps = name == "allreduce" ? 2 : 1;
  if (choice.algorithm == NcclChoice::Direct) {
    writer.allToAll();
  } else if (choice.algorithm != NcclChoice::Ring) {
    writer.trees();
  } else if (name == "bcast" || name == "reduce") {
    writer.chain(root, name == "reduce");
  } else if (group.size() == 2) {
    writer.pair(laps);
  } else {
    writer.ring(laps * (group.size() - 1));
  }
  gpu::Command command;
  command.primitives = writer.take();
  command.protocol.setup_s = costsOf(choice).kernel_s;
  // Each byte that a GPU passes on is written to its memory and read again.
  command.share = {choice.channels, 2 * laps * static_cast<double>(bytes) / choice.estimate_s,
                   choice.estimate_s};
  return command;
}

gpu::Command NcclSchedule::message(uint32_t peer, bool sends, uint64_t bytes,
                                   const NcclChoice& choice) const {
  gpu::Command command;
  const Costs costs = costsOf(choice);
  command.protocol.setup_s = costs.kernel_s;
  command.share = {choice.channels, 0, 0};
  const auto add = [&](uint32_t channel, bool is_outgoing) -> Primitive& {
    Primitive& own = command.primitives.emplace_back(primitiveOn(channel, 0, bytes));
    (is_outgoing ? own.to : own.from) = {{peer}};
    return own;
  };
  const bool is_large = bytes > kSendBuffer;
  if (is_large) add(kFirstLap, !sends);
  Primitive& data = add(kData, sends);
  data.contributes = sends;
  data.keeps = !sends;
  if (!sends) data.latency_s = lastSliceSeconds(static_cast<double>(bytes), choice.channels, costs);
  if (sends) {
    if (is_large) data.after = {0};
    data.sent_bytes =
        static_cast<uint64_t>(static_cast<double>(bytes) * kWireBytes[choice.protocol]);
    data.busy_s = static_cast<double>(bytes) / (costs.bandwidth * choice.channels);
  }
  if (is_large && sends) add(kEnd, false);
  if (is_large && !sends) add(kEnd, true).after = {1};
  return command;
}

}  // namespace orrery::node
