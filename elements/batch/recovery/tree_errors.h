// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How latent errors spread in the N-body tree of Cavelan, Fang, Chien and Robert (PMBS 2017).

#include <cstdint>
#include <vector>

namespace orrery::batch {

/// An error strikes a leaf during an iteration. Both count from 0.
struct TreeError {
  uint64_t leaf = 0;
  uint64_t iteration = 0;
};

/// A repair computes leaves again, to diagnose and to recover. Each field counts leaves times
/// iterations.
struct Repair {
  double diagnosed = 0;
  double recomputed = 0;
};

/// After its iteration number 2^i j with an odd j, counted from 1, the tree shares data within each
/// subtree of height i. The detector runs before that, once in 2^level iterations.
///
/// Errors that one detection finds in one subtree of height level - 1 have its leaves as their
/// potential root causes. Diagnosis computes all of those again from the last sound version, up to
/// the last error. Recovery then computes each leaf again for the later iterations in which it was
/// corrupt.
Repair repairOf(std::vector<TreeError> errors, uint32_t level);

}  // namespace orrery::batch
