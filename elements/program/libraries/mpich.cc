// SPDX-License-Identifier: BSD-3-Clause
// The rules of MPICH 3.2, with the defaults of its MPIR_CVAR variables.
//
// Cray MPICH 8.1 has the changes that it shows in MPICH_ENV_DISPLAY: BCAST_ONLY_TREE with radix 4,
// ALLREDUCE_MAX_SMP_SIZE, SHARED_MEM_COLL_CELLSZ, ALLTOALL_SHORT_MSG and ALLGATHER_VSHORT_MSG. It
// shows only a range for the last two, so they have 512 B and 8 KiB here for jobs of any size.
// Cray's algorithms are not public, so MPICH's stand in for them. Its large all-to-alls are taken
// to stay scattered, since on two nodes of LUMI they overlap the copies within a node with the
// messages between nodes.

#include "core/registry.h"
#include "program/libraries/choice.h"

namespace orrery::program {
namespace {

constexpr uint64_t kKiB = 1024;

/// `long_block` replaces each of MPICH's tests of whether a message is short.
class Sizes {
 public:
  Sizes(const Part& part, bool is_whole, std::optional<double> long_block)
      : block_(static_cast<double>(is_whole ? part.piece().bytes : part.total() / part.size)),
        long_block_(long_block) {}

  bool isShort(bool by_default) const { return long_block_ ? block_ < *long_block_ : by_default; }

 private:
  double block_;
  std::optional<double> long_block_;
};

std::string_view forBcast(const Part& part, const Sizes& sizes, bool is_cray) {
  if (sizes.isShort(is_cray || part.bytes < 12 * kKiB || part.size < 8))
    return is_cray ? "knomial" : "binomial";
  return part.isPowerOfTwo() && part.bytes < 512 * kKiB ? "doubling" : "ring";
}

std::string_view forAllgather(const Part& part, const Sizes& sizes, bool is_cray) {
  const uint64_t limit = (part.isPowerOfTwo() ? 512 : 80) * kKiB;
  const bool has_short_blocks = is_cray && part.total() / part.size < 8 * kKiB;
  return sizes.isShort(part.total() < limit || has_short_blocks) ? "doubling" : "ring";
}

std::string_view forAlltoall(const Part& part, const Sizes& sizes, bool is_cray) {
  if (sizes.isShort(part.bytes <= (is_cray ? 512 : 256) && part.size >= 8)) return "bruck";
  return sizes.isShort(is_cray || part.bytes <= 32 * kKiB) ? "scattered" : "pairwise";
}

template <bool kIsCray>
std::string_view choose(const std::string& collective, const Part& part,
                        std::optional<double> long_block) {
  if (collective == "neighbor_alltoallv") return "linear";
  const bool reduces = collective == "allreduce" || collective == "reduce";
  const Sizes sizes(part, reduces || collective == "bcast", long_block);
  if (reduces) {
    if (!sizes.isShort(part.bytes <= 2 * kKiB || isIndivisible(part))) return "rabenseifner";
    return collective == "reduce" ? "binomial" : "doubling";
  }
  if (collective == "bcast") return forBcast(part, sizes, kIsCray);
  if (collective == "allgather" || collective == "allgatherv")
    return forAllgather(part, sizes, kIsCray);
  if (collective == "alltoall") return forAlltoall(part, sizes, kIsCray);
  if (collective == "reduce_scatter")
    return sizes.isShort(part.total() < 512 * kKiB) ? "halving" : "pairwise";
  if (collective == "gather" || collective == "scatter") return "binomial";
  if (collective == "barrier") return "bruck";
  if (collective == "scan") return "doubling";
  return "scattered";
}

bool always(const std::string& /*collective*/, const Part& /*part*/) { return true; }

bool whenSmall(const std::string& collective, const Part& part) {
  return collective != "allreduce" || part.bytes < 256 * kKiB;
}

const bool kRegistered =
    Registry<Library>::add("mpich", {choose<false>, always, false}) &&
    Registry<Library>::add("cray-mpich", {choose<true>, whenSmall, false, 256});

}  // namespace
}  // namespace orrery::program
