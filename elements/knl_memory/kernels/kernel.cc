// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/kernels/kernel.h"

#include "knl_memory/queues.h"

namespace orrery::knl_memory {

namespace {

/// Do not call it for a trace, since it would read the whole file.
Kernel::Shape shapeOf(const Params& params) { return Kernel::of(params)->shape(); }

}  // namespace

std::vector<Param> Kernel::params() {
  return {
      Param::choice("kernel", Registry<KernelChoice>::names(), "triad",
                    "The threads run this kernel."),
      Param::quantity("footprint", "B", "2GiB", "All the kernel's arrays together have this size.")
          .atLeast("4KiB")
          .atMost("4TiB")
          .needs(
              "an array without a size of its own, which a trace does not have",
              [](const Params& params) { return !isTrace(params) && !shapeOf(params).is_sized; }),
      Param::flag("streaming_stores", "on",
                  "An array that is only written bypasses the caches. With off, each of its lines "
                  "is read first.")
          .needs(
              "a kernel with such an array",
              [](const Params& params) { return !isTrace(params) && shapeOf(params).overwrites; }),
      Param::text("arrays", "",
                  "The kernel arrays works on these arrays, written as NAME:USE[:SIZE],... USE is "
                  "read, write or update for a sweep, and gather or scatter for a random word in "
                  "each iteration. The arrays without a size share the footprint."),
      Param::number("flops", "0",
                    "The kernel arrays does this many FLOPs in each iteration, and a trace does "
                    "for each access.")
          .atMost("1e6")
          .needs("the kernel arrays or trace, as the others have their own",
                 [](const Params& params) {
                   return isTrace(params) || params.text("kernel") == "arrays";
                 }),
      Param::text("trace", "", "The kernel trace reads its accesses from this file."),
      Param::integer(
          "block", "128",
          "A block of dgemm, or a plane of the stencil, has this many elements on a side.")
          .atLeast("8")
          .atMost("65536")
          .needs("the kernel dgemm or stencil",
                 [](const Params& params) {
                   return params.text("kernel") == "dgemm" || params.text("kernel") == "stencil";
                 }),
      Param::number("peak_share", "",
                    "The kernel's instructions allow this share of a core's peak FLOP rate. By "
                    "default it is 0.77 for dgemm, and otherwise 1.")
          .atLeast("0.001")
          .atMost("1")
          .needs("a kernel with FLOPs",
                 [](const Params& params) {
                   return (isTrace(params) ? params.number("flops")
                                           : shapeOf(params).flops_per_step) > 0;
                 }),
      Param::integer("overlap", "",
                     "A thread keeps this many accesses in flight that belong to no stream. By "
                     "default it is 1 for chase and random, and otherwise 4.")
          .atLeast("1")
          .atMost("64")
          .needs("a trace, a kernel with random accesses, or a prefetch_distance of 0",
                 [](const Params& params) {
                   return isTrace(params) || shapeOf(params).gathers ||
                          params.integer("prefetch_distance") == 0;
                 }),
      Param::quantity("page_size", "B", "4KiB", "A page has this size, which is a power of two.")
          .atLeast("4KiB")
          .atMost("1GiB"),
  };
}

uint64_t pageLinesOf(const Params& params) {
  const auto bytes = static_cast<uint64_t>(params.number("page_size"));
  if ((bytes & (bytes - 1)) != 0) {
    throw InputError("page_size is '", params.text("page_size"),
                     "', but must be a power of two, such as 4KiB or 2MiB");
  }
  return bytes / kLineBytes;
}

std::unique_ptr<Kernel> Kernel::of(const Params& params) {
  const std::string& name = params.text("kernel");
  for (const std::string input : {"arrays", "trace"}) {
    if (name == input && !params.has(input)) {
      throw InputError("kernel is '", name, "', so ", input, " must be given too");
    }
    if (name != input && params.has(input)) {
      throw InputError(input, " is given, but kernel is '", name, "'; choose the kernel ", input);
    }
  }
  std::unique_ptr<Kernel> kernel = Registry<KernelChoice>::get(name, "kernel").make(params);
  if (params.has("peak_share")) kernel->shape_.peak_share = params.number("peak_share");
  return kernel;
}

Kernel::Kernel(const Params& params, uint32_t usual_overlap)
    : page_lines_(pageLinesOf(params)),
      overwrite_(params.flag("streaming_stores") ? Access::Kind::StreamingStore
                                                 : Access::Kind::Store) {
  shape_.overlap = params.has("overlap") ? params.integer("overlap") : usual_overlap;
}

uint64_t Kernel::addArray(std::string name, uint64_t lines, bool written) {
  shape_.arrays.push_back({std::move(name), {end_line_, lines}, written});
  end_line_ += (lines + page_lines_ - 1) / page_lines_ * page_lines_;
  return shape_.arrays.back().lines.first;
}

uint64_t Kernel::linesOfEach(const Params& params, size_t arrays) const {
  const uint64_t lines = static_cast<uint64_t>(params.number("footprint")) / kLineBytes / arrays;
  return lines > 100 * page_lines_ ? lines / page_lines_ * page_lines_ : lines;
}

}  // namespace orrery::knl_memory
