// SPDX-License-Identifier: BSD-3-Clause
// What a GPU must know of a kernel to time it.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "core/archive.h"
#include "core/params.h"
#include "core/time.h"

namespace orrery::gpu {

enum class DataType : uint8_t { Fp64, Fp32, Tf32, Fp16, Bf16, Fp8 };
/// These are in the order of `DataType`.
constexpr std::array<std::string_view, 6> kDataTypeNames{"fp64", "fp32", "tf32",
                                                         "fp16", "bf16", "fp8"};

/// This is a batch of `count` products of an m x k and a k x n matrix.
struct Gemm {
  double m = 1;
  double n = 1;
  double k = 1;
  double count = 1;
};

/// One pass of a two-dimensional convolution.
struct Convolution {
  /// The backward passes find the gradients of the inputs and of the weights.
  enum class Pass : uint8_t { Forward, Inputs, Weights };
  struct Extent {
    double height = 1;
    double width = 1;
    double area() const { return height * width; }
  };

  Pass pass = Pass::Forward;
  double images = 1;
  double channels = 1;
  double filters = 1;
  /// A filter sees only the channels of its own group.
  double groups = 1;
  Extent input;
  Extent window;
  Extent output;
  bool is_strided = false;
};

/// One pass of FlashAttention, which keeps the scores out of the memory.
struct Attention {
  double count = 1;  ///< This is the heads of all sequences.
  double queries = 1;
  double keys = 1;  ///< A query sees this many on average.
  double head = 1;  ///< A query or a key has this many values.
  bool is_backward = false;
  uint8_t version = 2;
};

/// A loop over the elements of an unstructured mesh, with a thread for each.
struct Loop {
  /// Elements that increment the same value get different colours, and those run in turn. With
  /// `Global` each colour is a launch. With `Hierarchical` the blocks have colours, and so do the
  /// threads of each block.
  enum class Colouring : uint8_t { None, Global, Hierarchical };

  double elements = 1;
  /// These six are counts for one element. It reads and writes its own values directly, and
  /// reaches the gathered and the incremented ones through its indices.
  double flop = 0;
  double reads = 0;
  double writes = 0;
  double indices = 0;
  double gathers = 0;
  double increments = 0;
  /// This many elements reach each indirect value, and they lie in this many blocks.
  double sharing = 1;
  double block_sharing = 1;
  Colouring colouring = Colouring::None;
  double colours = 1;
  double registers = 1;  ///< Each thread has this many.
  double block = 1;      ///< Each block has this many threads.
};

/// The time of work that was measured or simulated beforehand. It may be a whole series of kernels,
/// with the collectives between them. The other times are parts of the first.
struct Timed {
  double seconds = 0;
  double memory_s = 0;  ///< The kernels waited this long for memory.
  /// The collectives waited this long for the bandwidth of NVLink, and this long for all else.
  double nvlink_s = 0;
  double library_s = 0;
  /// The host makes this many calls. The GPU starts after the first.
  uint64_t launches = 1;
};

/// A kernel has a shape or a time, or else `flop` and `memory_bytes`.
struct Kernel {
  double flop = 0;
  double memory_bytes = 0;
  DataType type = DataType::Fp32;
  std::optional<Gemm> gemm;
  std::optional<Convolution> convolution;
  std::optional<Attention> attention;
  std::optional<Loop> loop;
  std::optional<Timed> timed;
  /// The GPU stands idle for this long before the kernel, as a framework makes it.
  double idle_s = 0;
  // The cure of a finding turns one of these off.
  bool waits_for_memory = true;
  bool feels_slowdowns = true;
  /// Outages may slow the GPU by the time at which the kernel starts. `jobs::Slowdowns` tells.
  struct Outages {
    ParamText params;
    uint32_t node = 0;
    uint32_t gpu = 0;
    Time start = 0;
    double start_s = 0;

    void serialize(Archive& archive) { archive(params, node, gpu, start, start_s); }
  };
  std::optional<Outages> outages;

  bool hasShape() const { return gemm || convolution || attention || loop; }
  void serialize(Archive& archive) {
    archive(flop, memory_bytes, type, gemm, convolution, attention, loop, timed, idle_s,
            waits_for_memory, feels_slowdowns, outages);
  }
};

/// Reads an entry of a trace's `kernels`, which docs/formats.md defines.
Kernel kernelOf(const ParamText& entry);

}  // namespace orrery::gpu
