// SPDX-License-Identifier: BSD-3-Clause
// NCCL 2.27.3 cuts the data of a call into slices of these sizes.
#pragma once

#include <array>
#include <cmath>
#include <utility>

#include "node/nccl_tuning.h"

namespace orrery::node {

using ByProtocol = std::array<double, 3>;

/// LL has a flag in each 8 bytes, and LL128 one of 8 bytes in each 128.
constexpr ByProtocol kWireBytes{2, 128.0 / 120, 1};
/// Within a node, a channel passes on this much at a time. In LL and LL128 that is one round of
/// its threads, and in the simple protocol it is the data between two flags.
constexpr ByProtocol kSlice{4096, 38400, 0x1p19};
/// A channel gives its NIC this much at a time, which is an eighth of its buffer.
constexpr ByProtocol kNetworkSlice{0x1p15, 576000, 0x1p19};
/// In a tree, this share of a block's threads sums on the way up. The rest pass the result down.
constexpr ByProtocol kReducingThreads{0.7, 0.7, 0.5};
constexpr double kNvlsSlice = 0x1p16;
/// A send of up to this size is taken to fit in the buffers of its connection, however many came
/// before it. So it waits for no receiver.
constexpr uint64_t kSendBuffer = uint64_t{1} << 20U;

/// A tree in LL128 halves its slices until each channel has enough of them to fill the pipeline.
inline double networkSliceOf(const NcclGroup& group, double bytes, const NcclChoice& choice) {
  double slice = kNetworkSlice[choice.protocol];
  if (choice.algorithm != NcclChoice::Tree || choice.protocol != NcclChoice::Ll128) return slice;
  const double on_node = static_cast<double>(group.size()) / group.nodes();
  const double depth = 1 + std::floor(std::log2(group.nodes())) + (0.1 * on_node);
  for (const auto& [fill, small] : {std::pair(64, 0x1p17), {16, 0x1p15}}) {
    while (slice > small && std::floor(bytes / choice.channels / slice) < depth * fill / on_node)
      slice /= 2;
  }
  return slice;
}

}  // namespace orrery::node
