// SPDX-License-Identifier: BSD-3-Clause
// Recursive doubling: in each round a rank swaps all that it has with one twice as far away.

#include "core/registry.h"
#include "program/collectives/algorithm.h"

namespace orrery::program {
namespace {

/// As in MPICH and Open MPI, Bruck's algorithm stands in unless the ranks are a power of two.
bool allgather(const Part& part, uint32_t index, Round& round) {
  if (!part.isPowerOfTwo()) return bruckAllgather(part, index, round);
  if (index >= part.doublings()) return false;
  if (index == 0) round.packed_bytes = part.blockOf(part.rank);
  Fold(part).exchange(index, part.blocksOf(part.rank >> index << index, 1U << index), false, round);
  return true;
}

bool bcast(const Part& part, uint32_t index, Round& round) {
  if (binomialScatter(part.piece(), index, round)) return true;
  const bool has_round = allgather(part.piece(), index - part.doublings(), round);
  round.packed_bytes = round.copied_bytes = 0;  // The pieces are in place.
  round.scratch.clear();
  return has_round;
}

bool allreduce(const Part& part, uint32_t index, Round& round) {
  const Fold fold(part);
  if (index == 0) {
    round.packed_bytes = part.bytes;
    round.allocate(part.bytes, part.bytes);
    fold.handIn(part, part.bytes, round);
  } else if (index <= fold.levels) {
    fold.exchange(index - 1, part.bytes, true, round);
  } else if (index == fold.levels + 1) {
    fold.handBack(part, part.bytes, round);
  }
  return index <= fold.levels + 1;
}

bool scan(const Part& part, uint32_t index, Round& round) {
  if (index >= part.doublings()) return false;
  const uint32_t distance = 1U << index;
  if (part.rank + distance < part.size) round.sends.push_back({part.rank + distance, part.bytes});
  if (part.rank >= distance) {
    round.receives.push_back(part.rank - distance);
    round.reduced_bytes = part.bytes;
  }
  return true;
}

const bool kRegistered = Registry<Algorithm>::add("allgather.doubling", allgather) &&
                         Registry<Algorithm>::add("allgatherv.doubling", allgather) &&
                         Registry<Algorithm>::add("bcast.doubling", bcast) &&
                         Registry<Algorithm>::add("allreduce.doubling", allreduce) &&
                         Registry<Algorithm>::add("barrier.doubling", allreduce) &&
                         Registry<Algorithm>::add("scan.doubling", scan);

}  // namespace
}  // namespace orrery::program
