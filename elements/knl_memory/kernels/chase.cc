// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/kernels/kernel.h"

namespace orrery::knl_memory {
namespace {

/// Each thread follows a cycle of pointers through all the lines of its own part of one array.
class Chase final : public Kernel {
 public:
  explicit Chase(const Params& params) : Kernel(params, 1) {
    draft().steps = linesOfEach(params, 1);
    draft().sweeps = false;
    draft().gathers = true;
    addArray("list", shape().steps, false);
  }

  void generate(const Range& share, uint64_t step, std::vector<Access>& accesses) const override {
    // A bijection of the numbers below a power of two, repeated until it lands within the share.
    const unsigned bits = 64 - __builtin_clzll(share.count);
    uint64_t line = step - share.first;
    do {
      for (int round = 0; round < 2; ++round) {
        line = ((line * 0x2545f4914f6cdd1dU) + 1) & ((uint64_t{1} << bits) - 1);
        line ^= line >> ((bits + 1) / 2);
      }
    } while (line >= share.count);
    accesses.push_back({share.first + line, sizeof(uint64_t), Access::Kind::Load, false});
  }
};

const bool kRegistered = KernelChoice::add<Chase>("chase");

}  // namespace
}  // namespace orrery::knl_memory
