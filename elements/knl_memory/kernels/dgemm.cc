// SPDX-License-Identifier: BSD-3-Clause
#include <cmath>

#include "knl_memory/kernels/kernel.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {
namespace {

/// C += A B on square matrices stored by blocks. To multiply two blocks reads each once; their
/// reuse from registers and caches is part of the time of the FLOPs.
class Dgemm final : public Kernel {
 public:
  explicit Dgemm(const Params& params) : Kernel(params, kUsualOverlap) {
    const double block = params.number("block");
    block_lines_ = static_cast<uint64_t>(std::ceil(block * block * sizeof(double) / kLineBytes));
    const uint64_t blocks = linesOfEach(params, 3) / block_lines_;
    side_ = static_cast<uint64_t>(std::sqrt(static_cast<double>(blocks)));
    const uint64_t lines = side_ * side_ * block_lines_;
    if (side_ == 0) {
      throw InputError("footprint is '", params.text("footprint"), "', but with a block of ", block,
                       " dgemm needs ", 3 * block_lines_ * kLineBytes, "B");
    }
    addArray("a", lines, false);
    b_ = addArray("b", lines, false);
    c_ = addArray("c", lines, true);
    draft().steps = side_ * lines;
    draft().accesses_per_step = 2 + (1 / static_cast<double>(side_));
    draft().flops_per_step = 2 * block * block * block / static_cast<double>(block_lines_);
    draft().streams = 2;
    draft().phase_steps = block_lines_;  // Some products also read and write a block of c.
    draft().peak_share = 0.77;           // Calibrated on MKL's 2 TFLOP/s in Allen et al.
  }

  void generate(const Range& /*share*/, uint64_t step,
                std::vector<Access>& accesses) const override {
    const uint64_t product = step / block_lines_;
    const uint64_t k = product % side_;
    const uint64_t j = product / side_ % side_;
    const uint64_t i = product / side_ / side_;
    const auto line = [&](uint64_t row, uint64_t column) {
      return (((row * side_) + column) * block_lines_) + (step % block_lines_);
    };
    accesses.push_back({line(i, k), kLineBytes, Access::Kind::Load, true});
    accesses.push_back({b_ + line(k, j), kLineBytes, Access::Kind::Load, true});
    if (k == 0) accesses.push_back({c_ + line(i, j), 2 * kLineBytes, Access::Kind::Store, true});
  }

 private:
  uint64_t block_lines_ = 0;
  /// A matrix has this many blocks on a side.
  uint64_t side_ = 0;
  uint64_t b_ = 0;
  uint64_t c_ = 0;
};

const bool kRegistered = KernelChoice::add<Dgemm>("dgemm");

}  // namespace
}  // namespace orrery::knl_memory
