// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/params.h"
#include "core/registry.h"

namespace orrery::knl_memory {

/// A thread's use of one line of virtual memory.
struct Access {
  enum class Kind : uint8_t { Load, Store, StreamingStore };
  uint64_t line;
  /// This many of the line's bytes count as useful.
  uint16_t bytes;
  Kind kind;
  /// Whether it continues a stream, which the prefetcher runs ahead of.
  bool prefetchable;
};

struct Range {
  uint64_t first;
  uint64_t count;

  /// Part `index` of `parts` even ones.
  Range part(uint64_t index, uint64_t parts) const {
    const uint64_t begin = count * index / parts;
    return {first + begin, (count * (index + 1) / parts) - begin};
  }
};

struct Array {
  std::string name;
  /// These lines are virtual, and the first begins a page.
  Range lines;
  bool written;
};

/// A loop that threads run. One pass of it is a number of steps, each a few accesses. It has no
/// state, so any step can be asked for at any time.
class Kernel {
 public:
  struct Shape {
    std::vector<Array> arrays;
    uint64_t steps = 0;
    double accesses_per_step = 1;
    double flops_per_step = 0;
    /// The share of a core's peak that its instructions allow.
    double peak_share = 1;
    /// This many streams are read at once, each with the prefetcher's full distance.
    uint32_t streams = 1;
    /// A thread can have this many accesses in flight that are not prefetchable.
    uint32_t overlap = 1;
    /// Whether the caches see only loads in streams, of each line once in a pass, and at least one
    /// in every step.
    bool reads_once = false;
    /// Whether threads go through some array in order, and not only at random.
    bool sweeps = true;
    /// The steps for which a thread's work may stay lighter or heavier than its mean.
    uint64_t phase_steps = 1;
    /// Whether some access lies outside any stream.
    bool gathers = false;
    /// Whether some array is only written.
    bool overwrites = false;
    /// Whether every array has a size of its own, so that the footprint is not used.
    bool is_sized = false;
    /// If not 0, it is a recording of this many threads, and runs once from start to end.
    uint32_t recorded_threads = 0;
  };

  static std::vector<Param> params();
  static std::unique_ptr<Kernel> of(const Params& params);

  virtual ~Kernel() = default;
  const Shape& shape() const { return shape_; }
  /// The end of the arrays, at the start of a page.
  uint64_t endLine() const { return end_line_; }

  /// The steps of one thread.
  virtual Range share(uint32_t thread, uint32_t threads) const {
    return Range{0, shape_.steps}.part(thread, threads);
  }
  /// The thread that initializes a line.
  virtual uint32_t firstToucher(const Array& array, uint64_t line, uint32_t threads) const {
    return static_cast<uint32_t>((line - array.lines.first) * threads / array.lines.count);
  }
  /// Appends the one or more accesses of `step`, which lies in the thread's `share`.
  virtual void generate(const Range& share, uint64_t step, std::vector<Access>& accesses) const = 0;

 protected:
  /// `usual_overlap` holds unless the parameters set another.
  Kernel(const Params& params, uint32_t usual_overlap);
  /// Returns the array's first line.
  uint64_t addArray(std::string name, uint64_t lines, bool written);
  /// The lines of each of `arrays` equal ones, in whole pages where they have many.
  uint64_t linesOfEach(const Params& params, size_t arrays) const;
  Shape& draft() { return shape_; }
  uint64_t pageLines() const { return page_lines_; }
  /// How a whole line is overwritten.
  Access::Kind overwrite() const { return overwrite_; }

 private:
  Shape shape_;
  uint64_t page_lines_;
  uint64_t end_line_ = 0;
  Access::Kind overwrite_;
};

/// One value of the parameter `kernel`.
struct KernelChoice {
  std::unique_ptr<Kernel> (*make)(const Params&);

  template <class Type>
  static bool add(const char* name) {
    return Registry<KernelChoice>::add(name, {[](const Params& params) -> std::unique_ptr<Kernel> {
                                         return std::make_unique<Type>(params);
                                       }});
  }
};

/// A small out-of-order window is assumed to overlap this many accesses of a gather or a trace.
inline constexpr uint32_t kUsualOverlap = 4;

inline bool isTrace(const Params& params) { return params.text("kernel") == "trace"; }

uint64_t pageLinesOf(const Params& params);

}  // namespace orrery::knl_memory
