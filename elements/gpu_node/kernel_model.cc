// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/kernel_model.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>

#include "core/element.h"
#include "core/error.h"
#include "core/registry.h"
#include "gpu_node/loops.h"

namespace orrery::gpu_node {
namespace {

using gpu::Convolution;
using gpu::Gemm;

/// These are in the order of `DataType`.
constexpr std::array<double, gpu::kDataTypeNames.size()> kValueBytes{8, 4, 4, 2, 2, 1};

// The libraries have a kernel for each of these tiles, and pick the fastest.
constexpr std::array<double, 5> kTileSides{16, 32, 64, 128, 256};
/// The largest tile is 256 x 128 values of 16 bits, or 128 x 128 of 32.
constexpr double kMostTileBytes = 65536;
/// A tile goes through the inner dimension in steps of this many values.
constexpr double kStep = 32;
constexpr int kMostSplits = 256;
/// The partial sums of a split are kept at 32 bits or more.
constexpr double kSumBytes = 4;

/// Winograd's algorithm makes a patch of this many outputs a side (Lavin and Gray, CVPR 2016).
constexpr double kPatch = 4;
/// It transforms two tensors before its products and one after them, each in a kernel of its own.
constexpr double kTransforms = 3;

/// Gradients that are scattered are written once as zeros, and then read and written again.
constexpr double kScatterPasses = 3;

/// FlashAttention has tiles of this many queries.
constexpr double kQueryTile = 128;
/// Beside its products, each score costs as much as this many FLOP in fp32, forward and backward.
/// With these an A100 reaches 73% and 63% of its peak, as in Dao's FlashAttention-2 (2023).
constexpr std::array<double, 2> kScoreFlop{8, 36};
/// That paper finds the second version twice as fast as the first.
constexpr double kFirstVersionShare = 0.5;

/// The part of a time that one figure sets is found by improving that figure by this share.
constexpr double kNudge = 1e-3;

double ceilOf(double total, double part) { return std::ceil(total / part); }

/// Returns the product that a pass amounts to, for an image of `positions` and a filter that has
/// `window` values in each channel.
Gemm productOf(const Convolution& convolution, double positions, double window) {
  const double channels = convolution.channels / convolution.groups;
  const double filters = convolution.filters / convolution.groups;
  const double rows = convolution.images * positions;
  switch (convolution.pass) {
    case Convolution::Pass::Forward:
      return {rows, filters, channels * window, convolution.groups};
    case Convolution::Pass::Inputs:
      return {rows, channels, filters * window, convolution.groups};
    default:
      return {channels * window, filters, rows, convolution.groups};
  }
}

double valuesOf(const Gemm& gemm) {
  return gemm.count * ((gemm.m * gemm.k) + (gemm.k * gemm.n) + (gemm.m * gemm.n));
}

}  // namespace

// The defaults are those of a P100 SXM2. Tartan measured the memory's rate, of 732 GB/s at peak,
// with a copy.
std::vector<Param> KernelModel::params() {
  const auto speedup = [](const std::string& type, const char* fallback, const std::string& more) {
    return Param::number(type + "_speedup", fallback,
                         "The peak rate in " + type + " is this many times flop_rate. " + more)
        .atMost("1000");
  };
  return {
      Param::quantity("flop_rate", "FLOP/s", "10.6TFLOP/s",
                      "A GPU's kernels do arithmetic in fp32 at up to this rate.")
          .atLeast("1MFLOP/s"),
      speedup("fp64", "0.5", "That includes any tensor cores.").atLeast("0.001"),
      speedup("tf32", "1", "A GPU without that type computes it as fp32.").atLeast("0.001"),
      speedup("fp16", "2", "bf16 has the same rate.").atLeast("0.001"),
      speedup("fp8", "0", "With 0, the GPU lacks that type."),
      Param::quantity("memory_bandwidth", "B/s", "522GB/s", "A GPU's memory sustains this rate.")
          .atLeast("1MB/s"),
      // These two are assumed.
      Param::quantity("memory_latency", "s", "400ns",
                      "In a loop over a mesh, a load from the idle memory takes this long.")
          .atMost("1s"),
      Param::quantity("cache_latency", "s", "180ns",
                      "In a loop over a mesh, a load from the L2 cache takes this long.")
          .atMost("1s"),
      Param::integer("multiprocessors", "56",
                     "A GPU works on this many tiles of a matrix product at a time.")
          .atLeast("1")
          .atMost("1000000"),
      Param::number("tile_efficiency", "0.98",
                    "A tile sustains this share of its multiprocessor's peak rate.")
          .atLeast("0.001")
          .atMost("1"),
      Param::number(
          "tile_bytes_per_flop", "0.036",
          "The multiprocessors can load and store this many bytes of their tiles for each FLOP of "
          "flop_rate.")
          .atLeast("1e-6"),
      Param::quantity(
          "tile_latency", "s", "3.5us",
          "A kernel with a shape takes this long to fill and drain the multiprocessors.")
          .atMost("1s"),
      Param::number("legacy_efficiency", "1",
                    "FlashAttention 1 and 2, which lack the newest instructions, reach this share "
                    "of the rate of version 3.")
          .atLeast("0.001")
          .atMost("1"),
      Param::number("sustained_clock", "1",
                    "At its power limit, a GPU does matrix products at this share of its clock.")
          .atLeast("0.001")
          .atMost("1"),
      Param::quantity("boost_time", "s", "700us",
                      "A GPU keeps its full clock for this much of its matrix products. Idle time"
                      " restores that allowance.")
          .atMost("1h")};
}

KernelModel::KernelModel(const Params& params)
    : peak_flop_{params.number("fp64_speedup"), 1,
                 params.number("tf32_speedup"), params.number("fp16_speedup"),
                 params.number("fp16_speedup"), params.number("fp8_speedup")},
      memory_bandwidth_(params.number("memory_bandwidth")),
      memory_latency_(params.number("memory_latency")),
      cache_latency_(params.number("cache_latency")),
      multiprocessors_(params.number("multiprocessors")),
      tile_efficiency_(params.number("tile_efficiency")),
      tile_bandwidth_(params.number("tile_bytes_per_flop") * params.number("flop_rate") /
                      multiprocessors_),
      tile_latency_(params.number("tile_latency")),
      legacy_efficiency_(params.number("legacy_efficiency")),
      sustained_clock_(params.number("sustained_clock")),
      boost_time_(params.number("boost_time")) {
  for (double& rate : peak_flop_) rate *= params.number("flop_rate");
}

KernelModel::Duration KernelModel::durationOf(const gpu::Kernel& kernel, double& boost_s) const {
  Duration duration = atFullClock(kernel);
  if (!kernel.hasShape()) return duration;
  const double arithmetic_s = duration.seconds - duration.memory_s - duration.latency_s;
  const double boosted_s = std::min(arithmetic_s, boost_s);
  boost_s -= boosted_s;
  const double lost_s = (arithmetic_s - boosted_s) * ((1 / sustained_clock_) - 1);
  duration.seconds += lost_s;
  duration.arithmetic_s += lost_s;
  return duration;
}

KernelModel::Duration KernelModel::atFullClock(const gpu::Kernel& kernel) const {
  if (const auto& timed = kernel.timed) {
    const double own_s = std::max(timed->seconds - timed->nvlink_s - timed->library_s, 0.0);
    const double arithmetic_s = std::max(own_s - timed->memory_s, 0.0);
    const double seconds = kernel.waits_for_memory ? own_s : arithmetic_s;
    return {seconds, arithmetic_s, seconds - arithmetic_s, 0};
  }
  const auto type = static_cast<size_t>(kernel.type);
  if (peak_flop_[type] == 0)
    throw InputError("a kernel computes in ", gpu::kDataTypeNames[type],
                     ", which this GPU lacks; use another data type, or set gpu.fp8_speedup");
  Rates rates{peak_flop_[type], kValueBytes[type], INFINITY, tile_latency_};
  const double arithmetic_s = secondsOf(kernel, rates);
  if (kernel.waits_for_memory) {
    rates.memory_bandwidth = memory_bandwidth_;
    rates.memory_latency = memory_latency_;
    rates.cache_latency = cache_latency_;
  }
  const double seconds = secondsOf(kernel, rates);
  if (!kernel.hasShape()) return {seconds, arithmetic_s, seconds > arithmetic_s ? seconds : 0, 0};
  Rates faster = rates;
  faster.memory_bandwidth /= 1 - kNudge;
  faster.memory_latency *= 1 - kNudge;
  faster.cache_latency *= 1 - kNudge;
  const double memory_s = std::min(seconds, (seconds - secondsOf(kernel, faster)) / kNudge);
  rates.latency *= 1 - kNudge;
  const double latency_s = (seconds - secondsOf(kernel, rates)) / kNudge;
  return {seconds, arithmetic_s, memory_s, std::min(latency_s, seconds - memory_s)};
}

double KernelModel::secondsOf(const gpu::Kernel& kernel, const Rates& rates) const {
  if (kernel.gemm) return tiled(*kernel.gemm, valuesOf(*kernel.gemm), rates);
  if (kernel.convolution) return convolved(*kernel.convolution, rates);
  if (kernel.attention) return attended(*kernel.attention, rates);
  if (kernel.loop) return looped(*kernel.loop, rates);
  return std::max(kernel.flop / rates.peak_flop, kernel.memory_bytes / rates.memory_bandwidth);
}

double KernelModel::tiled(const Gemm& gemm, double values, const Rates& rates) const {
  const double flop_rate = rates.peak_flop * tile_efficiency_ / multiprocessors_;
  const double value_rate = tile_bandwidth_ / rates.value_bytes;
  const double memory_s = values * rates.value_bytes / rates.memory_bandwidth;
  double best = INFINITY;
  for (int splits = 1; splits <= kMostSplits; splits *= 2) {
    const double depth = kStep * ceilOf(gemm.k, splits * kStep);
    // A second kernel sums the parts of a split, which are written and read once each.
    const double sums =
        2 * splits * gemm.count * gemm.m * gemm.n * std::max(kSumBytes, rates.value_bytes);
    const double fixed_s =
        rates.latency + (splits > 1 ? rates.latency + (sums / rates.memory_bandwidth) : 0);
    for (const double rows : kTileSides) {
      for (const double columns : kTileSides) {
        if (rows * columns * rates.value_bytes > kMostTileBytes) break;
        const double tiles = ceilOf(gemm.m, rows) * ceilOf(gemm.n, columns) * gemm.count * splits;
        const double tile_s =
            (depth * std::max(2 * rows * columns / flop_rate, (rows + columns) / value_rate)) +
            (rows * columns / value_rate);
        best =
            std::min(best, fixed_s + std::max(ceilOf(tiles, multiprocessors_) * tile_s, memory_s));
      }
    }
  }
  return best;
}

double KernelModel::convolved(const Convolution& convolution, const Rates& rates) const {
  const double window = convolution.window.area();
  const double values = (convolution.images * ((convolution.channels * convolution.input.area()) +
                                               (convolution.filters * convolution.output.area()))) +
                        (convolution.channels * convolution.filters * window / convolution.groups);
  const bool is_of_inputs = convolution.pass == Convolution::Pass::Inputs;
  if (is_of_inputs && convolution.is_strided) {
    // With a stride, most terms of an input's sum over its window would be 0. So one kernel clears
    // the gradients, and a second finds each output's terms and adds them to the inputs that it
    // saw.
    Gemm terms = productOf(convolution, convolution.output.area(), 1);
    terms.n *= window;
    const double inputs = convolution.images * convolution.channels * convolution.input.area();
    return rates.latency + tiled(terms, values - inputs, rates) +
           (kScatterPasses * inputs * rates.value_bytes / rates.memory_bandwidth);
  }
  const bool covers_inputs = is_of_inputs && window > 1;
  const double positions = (covers_inputs ? convolution.input : convolution.output).area();
  const double direct_s = tiled(productOf(convolution, positions, window), values, rates);
  // cuDNN has Winograd's algorithm for square windows of 3 and 5, with no stride.
  const double side = convolution.window.height;
  const bool has_winograd =
      !convolution.is_strided && side == convolution.window.width && (side == 3 || side == 5);
  return has_winograd ? std::min(direct_s, byWinograd(convolution, values, rates)) : direct_s;
}

/// The forward pass has two products for each score, and the backward pass five.
double KernelModel::attended(const gpu::Attention& attention, const Rates& rates) const {
  const double products = attention.is_backward ? 5 : 2;
  double score_s = (2 * products * attention.head / (rates.peak_flop * tile_efficiency_)) +
                   (kScoreFlop[attention.is_backward ? 1 : 0] /
                    peak_flop_[static_cast<size_t>(gpu::DataType::Fp32)]);
  if (attention.version < 3) score_s /= legacy_efficiency_;
  if (attention.version < 2) score_s /= kFirstVersionShare;
  // Under a causal mask the tiles differ in length, so they do not run in waves.
  const double tiles =
      std::max(attention.count * ceilOf(attention.queries, kQueryTile), multiprocessors_);
  // Half of the tensors have a row for each query, and the others have one for each key.
  const double rows = (attention.is_backward ? 4 : 2) *
                      (attention.queries + std::max(attention.queries, attention.keys));
  const double bytes = rows * attention.count * attention.head * rates.value_bytes;
  return rates.latency +
         std::max(tiles * kQueryTile * attention.keys * score_s, bytes / rates.memory_bandwidth);
}

/// The resident warps of a multiprocessor queue for its share of the memory and for its arithmetic
/// units, and wait for their loads in between. Mean value analysis gives their throughput.
double KernelModel::looped(const gpu::Loop& loop, const Rates& rates) const {
  const LoopCosts costs = costsOf(loop, rates.value_bytes);
  const double wait_s = (costs.misses * rates.memory_latency) + (costs.hits * rates.cache_latency);
  const double threads = loop.block / ceilOf(loop.block, kWarp);
  const double memory_s = threads * costs.bytes * multiprocessors_ / rates.memory_bandwidth;
  const double arithmetic_s = kWarp * loop.flop * multiprocessors_ / rates.peak_flop;
  const double warps = ceilOf(loop.elements / loop.colours, threads * multiprocessors_);
  const int resident = static_cast<int>(std::min(residentWarps(loop), warps));
  double at_memory = 0;
  double at_arithmetic = 0;
  double warp_s = 0;
  for (int count = 1; count <= resident && wait_s + memory_s + arithmetic_s > 0; ++count) {
    const double in_memory_s = memory_s * (1 + at_memory);
    const double in_arithmetic_s = arithmetic_s * (1 + at_arithmetic);
    warp_s = (wait_s + in_memory_s + in_arithmetic_s) / count;
    at_memory = in_memory_s / warp_s;
    at_arithmetic = in_arithmetic_s / warp_s;
  }
  return loop.colours * (rates.latency + (warps * warp_s));
}

double KernelModel::byWinograd(const Convolution& convolution, double values,
                               const Rates& rates) const {
  const double patches =
      ceilOf(convolution.output.height, kPatch) * ceilOf(convolution.output.width, kPatch);
  Gemm products = productOf(convolution, patches, 1);
  products.count *= std::pow(kPatch + convolution.window.height - 1, 2);
  const double transformed = valuesOf(products);
  return tiled(products, transformed, rates) + (kTransforms * rates.latency) +
         ((values + transformed) * rates.value_bytes / rates.memory_bandwidth);
}

namespace {

std::vector<Param> toolParams() {
  return KernelModel::params() + std::vector{Param::records("kernels", {}, Param::kRequired, "")};
}

/// Prints the seconds of each kernel on a line.
void runTool(const Params& params, std::ostream& out) {
  const KernelModel model(params);
  out << std::setprecision(12);
  for (const ParamText& entry : params.records("kernels")) {
    double boost_s = model.boostTime();
    out << model.durationOf(gpu::kernelOf(entry), boost_s).seconds << '\n';
  }
}

const bool kRegistered = Registry<Tool>::add("gpu_kernel_times", {toolParams, runTool});

}  // namespace
}  // namespace orrery::gpu_node
