// SPDX-License-Identifier: BSD-3-Clause
// Bruck's algorithms: each round doubles the distance round a ring, which works for any number of
// ranks. The blocks arrive rotated, so they must be copied into place.

#include <algorithm>

#include "core/registry.h"
#include "program/collectives/algorithm.h"

namespace orrery::program {

bool bruckAllgather(const Part& part, uint32_t index, Round& round) {
  if (index >= part.doublings()) return false;
  const uint32_t distance = 1U << index;
  if (index == 0) {
    round.packed_bytes = part.blockOf(part.rank);
    round.allocate(part.total(), part.total());
  }
  round.sends.push_back(
      {part.behind(distance), part.blocksOf(part.rank, std::min(distance, part.size - distance))});
  round.receives.push_back(part.ahead(distance));
  if (index + 1 == part.doublings()) round.copied_bytes = part.total();
  return true;
}

namespace {

/// Making a datatype takes as long as packing this many blocks with it. It lies between the counts
/// that were measured on an EPYC: 35 with Open MPI 4.1, and 65 with MPICH 4.0.
constexpr uint32_t kBlocksPerDatatype = 50;

/// A block moves in the rounds whose bit is set in the distance that it must go. Each round makes a
/// datatype of its blocks.
bool alltoall(const Part& part, uint32_t index, Round& round) {
  if (index >= part.doublings()) return false;
  const uint32_t distance = 1U << index;
  const uint32_t rest = part.size % (2 * distance);
  const uint32_t blocks = ((part.size - rest) / 2) + (std::max(rest, distance) - distance);
  round.sends.push_back({part.ahead(distance), part.bytes * blocks});
  round.receives.push_back(part.behind(distance));
  if (index == 0) round.allocate(part.total(), part.total());
  round.packed_bytes = (part.bytes * blocks) + (index == 0 ? part.total() : 0);
  const bool is_last = index + 1 == part.doublings();
  round.copied_bytes = (part.bytes * blocks) + (is_last ? part.total() : 0);
  round.packed_blocks = uint64_t{kBlocksPerDatatype} + blocks + (is_last ? part.size : 0);
  return true;
}

/// This is the dissemination barrier. Its direction decides which ranks leave it last.
bool barrier(const Part& part, uint32_t index, Round& round) {
  if (index >= part.doublings()) return false;
  round.sends.push_back({part.ahead(1U << index), 0});
  round.receives.push_back(part.behind(1U << index));
  return true;
}

// For an all-to-all, the name doubling also means Bruck's algorithm.
const bool kRegistered = Registry<Algorithm>::add("allgather.bruck", bruckAllgather) &&
                         Registry<Algorithm>::add("allgatherv.bruck", bruckAllgather) &&
                         Registry<Algorithm>::add("alltoall.bruck", alltoall) &&
                         Registry<Algorithm>::add("alltoall.doubling", alltoall) &&
                         Registry<Algorithm>::add("barrier.bruck", barrier);

}  // namespace

}  // namespace orrery::program
