// SPDX-License-Identifier: BSD-3-Clause
// Kernels that are described by their arrays: the user's own, STREAM's, and random access.

#include <algorithm>
#include <map>

#include "core/random.h"
#include "knl_memory/kernels/kernel.h"
#include "knl_memory/queues.h"

namespace orrery::knl_memory {
namespace {

constexpr uint16_t kWordBytes = 8;
constexpr uint64_t kLineWords = kLineBytes / kWordBytes;
constexpr size_t kMostArrays = 64;

struct Description {
  std::string arrays;
  double flops;
  uint32_t overlap;
};

Description describe(const Params& params) {
  static const std::map<std::string, Description> known{
      {"load", {"a:read", 0, 1}},
      {"store", {"a:write", 0, 1}},
      {"copy", {"a:read,c:write", 0, 1}},
      {"scale", {"c:read,b:write", 1, 1}},
      {"add", {"a:read,b:read,c:write", 1, 1}},
      {"triad", {"b:read,c:read,a:write", 2, 1}},
      {"dot", {"a:read,b:read", 2, 1}},
      // Calibrated: one access at a time gives the rate of Allen et al.'s RandN.
      {"random", {"table:gather", 0, 1}},
  };
  const auto found = known.find(params.text("kernel"));
  if (found != known.end()) return found->second;
  return {params.text("arrays"), params.number("flops"), kUsualOverlap};
}

/// An iteration is one word of the longest swept array, and shorter ones advance in proportion.
/// A step is a line of it; with no swept array, one iteration.
class Arrays final : public Kernel {
 public:
  explicit Arrays(const Params& params) : Arrays(params, describe(params)) {}

  void generate(const Range& /*share*/, uint64_t step,
                std::vector<Access>& accesses) const override {
    for (const Use& use : sweeps_) {
      uint64_t line = step;
      if (use.pace < 1) {
        line = use.lineAt(step);
        if (line == use.lineAt(step + 1)) continue;
      }
      accesses.emplace_back() = {use.lines.first + line, use.bytes, use.kind, true};
    }
    if (randoms_.empty()) return;
    uint64_t draw = seed_ + (step * iterations_ * randoms_.size());
    for (uint64_t iteration = 0; iteration < iterations_; ++iteration) {
      for (const Use& use : randoms_) {
        const uint64_t line = Random::mix(Random::mix(draw++)) % use.lines.count;
        accesses.emplace_back() = {use.lines.first + line, use.bytes, use.kind, false};
      }
    }
  }

 private:
  struct Use {
    Range lines;
    uint16_t bytes;
    Access::Kind kind;
    /// The array advances by this many lines in each step.
    double pace;

    uint64_t lineAt(uint64_t step) const {
      return static_cast<uint64_t>(static_cast<double>(step) * pace);
    }
  };

  Arrays(const Params& params, const Description& description)
      : Kernel(params, description.overlap),
        seed_(Random(params.integer("seed"), "knl.gather").bits()) {
    const auto entries = split(description.arrays, ",;");
    if (entries.empty() || entries.size() > kMostArrays) {
      throw InputError("arrays has ", entries.size(), " entries, but must have from 1 to ",
                       kMostArrays);
    }
    const size_t unsized = std::count_if(entries.begin(), entries.end(),
                                         [](auto entry) { return split(entry, ":").size() < 3; });
    for (const auto entry : entries) add(entry, linesOfEach(params, std::max<size_t>(unsized, 1)));

    Shape& shape = draft();
    shape.sweeps = !sweeps_.empty();
    shape.gathers = !randoms_.empty();
    shape.is_sized = unsized == 0;
    iterations_ = sweeps_.empty() ? 1 : kLineWords;
    for (const Use& use : sweeps_.empty() ? randoms_ : sweeps_) {
      shape.steps = std::max(shape.steps, use.lines.count * kLineWords / iterations_);
    }
    shape.flops_per_step = description.flops * static_cast<double>(iterations_);
    shape.accesses_per_step = static_cast<double>(iterations_ * randoms_.size());
    shape.streams = 0;
    for (Use& use : sweeps_) {
      use.pace = static_cast<double>(use.lines.count) / static_cast<double>(shape.steps);
      shape.accesses_per_step += use.pace;
      if (use.kind != Access::Kind::StreamingStore) ++shape.streams;
      if (use.kind == Access::Kind::Load && use.pace == 1) shape.reads_once = randoms_.empty();
    }
    for (const Use& use : sweeps_) {
      if (use.kind == Access::Kind::Store) shape.reads_once = false;
    }
  }

  void add(std::string_view entry, uint64_t lines) {
    const auto fields = split(entry, ":");
    const auto refuse = [&](const char* why) {
      return InputError("arrays has '", entry, "', but ", why);
    };
    if (fields.size() < 2 || fields.size() > 3) throw refuse("each must be NAME:USE[:SIZE]");
    if (fields.size() == 3) {
      const double bytes = parseQuantity(fields[2], "B").value_or(0);
      if (bytes < kLineBytes || bytes > 0x1p42) throw refuse("a size must be from 64B to 4TiB");
      lines = static_cast<uint64_t>(bytes) / kLineBytes;
    }
    for (const Array& array : shape().arrays) {
      if (array.name == fields[0]) throw refuse("that name is taken");
    }
    const std::map<std::string, Use> uses{
        {"read", {{}, kLineBytes, Access::Kind::Load, 1}},
        {"write", {{}, kLineBytes, overwrite(), 1}},
        {"update", {{}, 2 * kLineBytes, Access::Kind::Store, 1}},
        {"gather", {{}, kWordBytes, Access::Kind::Load, 0}},
        {"scatter", {{}, kWordBytes, Access::Kind::Store, 0}},
    };
    const auto found = uses.find(lowercase(fields[1]));
    if (found == uses.end()) throw refuse("a use must be read, write, update, gather or scatter");
    if (found->first == "write") draft().overwrites = true;
    Use use = found->second;
    use.lines = {addArray(std::string(fields[0]), lines, use.kind != Access::Kind::Load), lines};
    (use.pace > 0 ? sweeps_ : randoms_).push_back(use);
  }

  uint64_t seed_;
  uint64_t iterations_ = 1;
  std::vector<Use> sweeps_;
  std::vector<Use> randoms_;
};

const bool kRegistered = [] {
  for (const char* name :
       {"arrays", "load", "store", "copy", "scale", "add", "triad", "dot", "random"}) {
    KernelChoice::add<Arrays>(name);
  }
  return true;
}();

}  // namespace
}  // namespace orrery::knl_memory
