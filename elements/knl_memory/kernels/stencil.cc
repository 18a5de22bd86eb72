// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/kernels/kernel.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {
namespace {

/// A 7-point Jacobi sweep along a periodic column of square planes. Whether a point's neighbours
/// are still cached depends on the planes' size. A point's useful bytes are one read and one write.
class Stencil final : public Kernel {
 public:
  explicit Stencil(const Params& params)
      : Kernel(params, kUsualOverlap),
        lines_(linesOfEach(params, 2)),
        row_((params.integer("block") + kLinePoints - 1) / kLinePoints),
        plane_(row_ * params.integer("block")) {
    if (lines_ < 3 * plane_) {
      throw InputError("footprint is '", params.text("footprint"), "', but with a block of ",
                       params.text("block"), " the stencil needs ", 6 * plane_ * kLineBytes, "B");
    }
    addArray("in", lines_, false);
    out_ = addArray("out", lines_, true);
    draft().steps = lines_;
    draft().accesses_per_step = 6;
    draft().flops_per_step = kLinePoints * kPointFlops;
    draft().streams = 3;
    draft().overwrites = true;
    // A thread begins its share by reading the neighbours that it will later find in the L2.
    const bool keeps_planes =
        static_cast<double>(3 * plane_ * kLineBytes) <= params.number("l2_size");
    draft().phase_steps = keeps_planes ? plane_ : row_;
  }

  void generate(const Range& /*share*/, uint64_t step,
                std::vector<Access>& accesses) const override {
    accesses.push_back({step, kLineBytes, Access::Kind::Load, true});
    for (const uint64_t offset : {lines_ - plane_, lines_ - row_, row_, plane_}) {
      const uint64_t line = step + offset;
      accesses.push_back({line < lines_ ? line : line - lines_, 0, Access::Kind::Load, true});
    }
    accesses.push_back({out_ + step, kLineBytes, overwrite(), true});
  }

 private:
  static constexpr int64_t kLinePoints = 8;
  /// Six additions and two multiplications.
  static constexpr int64_t kPointFlops = 8;

  uint64_t lines_;
  uint64_t row_;
  uint64_t plane_;
  uint64_t out_ = 0;
};

const bool kRegistered = KernelChoice::add<Stencil>("stencil");

}  // namespace
}  // namespace orrery::knl_memory
