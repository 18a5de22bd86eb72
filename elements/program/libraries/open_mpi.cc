// SPDX-License-Identifier: BSD-3-Clause
// The fixed decisions of Open MPI 4.1.6, in its component "tuned", for commutative operations.
//
// Algorithms that differ only in details count as one here: its segmented ring as the ring, its
// pipeline as the chain, its in-order tree as the binary one, and its synchronized and non-blocking
// linear forms as linear. Bruck's algorithm stands for its default allgatherv.

#include <array>

#include "core/registry.h"
#include "core/text.h"
#include "program/libraries/choice.h"

namespace orrery::program {
namespace {

struct Rule {
  const char* collective;
  uint32_t from_ranks;
  /// It has the algorithm for the smallest size, and then each size from which another takes over.
  const char* by_size;
};

constexpr std::array<Rule, 96> kRules{{
    {"allgather", 1, "doubling"},
    {"allgather", 32, "doubling 1KiB neighbor 64KiB ring"},
    {"allgather", 64, "doubling 512B neighbor 64KiB ring"},
    {"allgather", 128, "doubling 512B neighbor 128KiB ring 512KiB neighbor 1MiB ring"},
    {"allgather", 256,
     "doubling 32B bruck 128B doubling 1KiB neighbor 128KiB ring 512KiB neighbor 1MiB ring"},
    {"allgather", 512, "doubling 64B bruck 256B doubling 2KiB neighbor"},
    {"allgather", 1024,
     "doubling 4B bruck 8B doubling 16B bruck 32B doubling 256B bruck 512B doubling 4KiB neighbor"},
    {"allgather", 2048, "bruck 32B doubling 128B bruck 512B doubling 4KiB neighbor"},
    {"allgather", 4096, "doubling 2B bruck 8B doubling 16B bruck 512B doubling 4KiB neighbor"},
    {"allgatherv", 1, "ring"},
    {"allgatherv", 3, "bruck 256B neighbor 4KiB ring 8KiB neighbor 16KiB bruck 256KiB neighbor"},
    {"allgatherv", 8, "bruck"},
    {"allgatherv", 16, "bruck 256KiB ring"},
    {"allgatherv", 32, "bruck 8KiB ring"},
    {"allgatherv", 64, "bruck 4KiB ring"},
    {"allgatherv", 128, "bruck 1KiB neighbor 64KiB ring"},
    {"allgatherv", 256, "bruck 1KiB ring"},
    {"allgatherv", 512, "bruck 4KiB neighbor 1MiB ring"},
    {"allgatherv", 1024, "bruck 4KiB neighbor"},
    {"allreduce", 1, "ring 8B doubling 4KiB ring 8KiB doubling 16KiB ring 256KiB rabenseifner"},
    {"allreduce", 4, "ring 16B doubling 8KiB rabenseifner"},
    {"allreduce", 8, "doubling 8KiB rabenseifner"},
    {"allreduce", 16, "ring 64B doubling 4KiB rabenseifner"},
    {"allreduce", 32, "ring 128B rabenseifner"},
    {"allreduce", 64, "doubling 256KiB rabenseifner"},
    {"allreduce", 128, "nonoverlapping 128KiB doubling 256KiB rabenseifner"},
    {"allreduce", 256, "nonoverlapping 4KiB rabenseifner"},
    {"allreduce", 512, "nonoverlapping 2KiB doubling 16KiB rabenseifner"},
    {"allreduce", 2048, "nonoverlapping 2KiB ring 4KiB doubling 16KiB rabenseifner"},
    {"allreduce", 4096, "nonoverlapping 2KiB ring 16KiB doubling 32KiB rabenseifner"},
    {"alltoall", 1, "pairwise 32KiB linear 256KiB pairwise"},
    {"alltoall", 3, "linear 512KiB pairwise 1MiB linear"},
    {"alltoall", 8, "linear"},
    {"alltoall", 16, "linear 4B bruck 512B linear"},
    {"alltoall", 32, "bruck 512B linear"},
    {"alltoall", 64, "bruck 1KiB linear 256KiB pairwise"},
    {"alltoall", 256, "bruck 1KiB linear 32KiB pairwise"},
    {"alltoall", 512, "bruck 512B linear 256KiB pairwise"},
    {"alltoall", 1024, "bruck 512B linear"},
    {"alltoall", 2048, "bruck 1KiB linear"},
    {"alltoall", 4096, "bruck 2KiB linear"},
    {"alltoallv", 1, "pairwise"},
    {"alltoallv", 4, "linear"},
    {"alltoallv", 64, "pairwise"},
    {"alltoallv", 128, "linear"},
    {"alltoallv", 256, "pairwise"},
    {"alltoallv", 1024, "linear"},
    {"barrier", 1, "doubling"},
    {"barrier", 4, "linear"},
    {"barrier", 8, "doubling"},
    {"barrier", 64, "bruck"},
    {"barrier", 256, "binomial"},
    {"barrier", 512, "bruck"},
    {"barrier", 1024, "binomial"},
    {"barrier", 4096, "bruck"},
    {"bcast", 1,
     "chain 32B binary 256B chain 512B knomial 1KiB linear 32KiB binary 128KiB chain 256KiB linear "
     "512KiB binomial 1MiB binary"},
    {"bcast", 4, "binary 64B binomial 128B binary 2KiB binomial 8KiB linear 1MiB chain"},
    {"bcast", 8, "knomial 8B binary 64B knomial 4KiB binary 16KiB binomial 32KiB linear"},
    {"bcast", 16, "knomial 4KiB binomial 1MiB doubling"},
    {"bcast", 32, "binomial 2KiB knomial"},
    {"bcast", 64, "knomial"},
    {"bcast", 128, "binomial 2B binary 16KiB linear 32KiB binary 64KiB knomial"},
    {"bcast", 256, "knomial 16KiB split-binary 32KiB knomial"},
    {"bcast", 1024, "knomial 512KiB doubling"},
    {"bcast", 2048, "knomial 256KiB doubling"},
    {"bcast", 4096, "knomial 8KiB binary 16KiB knomial 256KiB doubling"},
    {"gather", 1, "linear 4B binomial 32KiB linear 64KiB binomial 128KiB linear"},
    {"gather", 4, "binomial 1KiB linear 8KiB binomial 32KiB linear"},
    {"gather", 8, "binomial"},
    {"gather", 256, "binomial 2KiB linear 8KiB binomial"},
    {"gather", 512, "binomial"},
    {"reduce", 1, "rabenseifner 8B binary 16B chain 32B linear 256KiB chain"},
    {"reduce", 4, "binary 4KiB chain 64KiB binomial 256KiB linear 512KiB binomial 1MiB linear"},
    {"reduce", 8, "binary 8KiB binomial"},
    {"reduce", 16, "binary 4KiB binomial"},
    {"reduce", 32, "binomial"},
    {"reduce", 256, "binomial 8KiB binary 16KiB binomial"},
    {"reduce", 512, "binomial"},
    {"reduce", 2048, "binomial 512B binary 1KiB binomial 8KiB binary 16KiB binomial"},
    {"reduce", 4096,
     "binomial 16B binary 32B binomial 1KiB binary 2KiB binomial 8KiB binary 16KiB binomial"},
    {"reduce_scatter", 1, "ring 64KiB butterfly 128KiB ring"},
    {"reduce_scatter", 4, "nonoverlapping 8B halving 256KiB ring"},
    {"reduce_scatter", 8, "halving 256KiB ring"},
    {"reduce_scatter", 32, "nonoverlapping 64B halving 2KiB butterfly 512KiB ring"},
    {"reduce_scatter", 64,
     "nonoverlapping 256B halving 512B butterfly 2KiB halving 4KiB butterfly"},
    {"reduce_scatter", 128, "nonoverlapping 256B halving 512B butterfly"},
    {"reduce_scatter", 256, "nonoverlapping 256B halving 1KiB butterfly"},
    {"reduce_scatter", 512,
     "nonoverlapping 512B halving 2KiB butterfly 8KiB halving 16KiB butterfly"},
    {"reduce_scatter", 1024,
     "nonoverlapping 512B halving 4KiB butterfly 16KiB halving 32KiB butterfly"},
    {"reduce_scatter", 2048, "nonoverlapping 512B halving 4KiB butterfly"},
    {"reduce_scatter", 4096, "nonoverlapping 1KiB halving 8KiB butterfly"},
    {"scatter", 1, "linear"},
    {"scatter", 4, "binomial 2KiB linear 4KiB binomial 8KiB linear"},
    {"scatter", 8, "binomial 16KiB linear"},
    {"scatter", 32, "binomial 512B linear 8KiB binomial 16KiB linear"},
    {"scatter", 64, "binomial 512B linear"},
}};

/// The keys are the ranks, and then the bytes, from which on an algorithm is chosen.
using Table = std::map<uint32_t, std::map<double, std::string_view>>;

const std::map<std::string, Table>& tables() {
  static const auto kTables = [] {
    std::map<std::string, Table> read;
    for (const Rule& rule : kRules) {
      const auto words = split(rule.by_size, " ");
      for (size_t word = 0; word < words.size(); word += 2) {
        const double from = word == 0 ? 0 : parseQuantity(words[word - 1], "B").value_or(0);
        read[rule.collective][rule.from_ranks][from] = words[word];
      }
    }
    return read;
  }();
  return kTables;
}

std::string_view choose(const std::string& collective, const Part& part,
                        std::optional<double> /*long_block*/) {
  const auto table = tables().find(collective);
  if (table == tables().end()) return "linear";
  uint64_t bytes = collective == "reduce_scatter" ? part.total() : part.bytes;
  if (collective == "allgatherv") bytes = part.total() / part.size;
  const auto& by_size = std::prev(table->second.upper_bound(part.size))->second;
  const std::string_view name = std::prev(by_size.upper_bound(static_cast<double>(bytes)))->second;
  if (!isIndivisible(part) || (collective != "allreduce" && collective != "reduce")) return name;
  if (name == "rabenseifner") return "linear";
  return name == "ring" ? "doubling" : name;
}

const bool kRegistered = Registry<Library>::add(
    "open-mpi", {choose, [](const std::string&, const Part&) { return false; }, true});

}  // namespace
}  // namespace orrery::program
