// SPDX-License-Identifier: BSD-3-Clause
// The element machine_knl, and the tools that time its kernels before a run.

#include <algorithm>
#include <iomanip>
#include <map>
#include <ostream>

#include "knl_memory/node.h"
#include "machine/kernels.h"
#include "workload/job.h"

namespace orrery::machine {
namespace {

/// The fast model times a kernel on this many of a job's nodes, if their pages make them differ.
constexpr size_t kTimedNodes = 4;
/// Between the seeds of neighbouring nodes. Node 0 has the run's own, as a lone knl_node would.
constexpr uint64_t kSeedStride = 1000003;

struct Timing {
  double seconds = 0;
  double memory_share = 0;
  knl_memory::Accuracy accuracy;
};

/// A kernel's timings, by the share of a node's pages that is unsorted.
using Curve = std::map<double, Timing>;

/// Those of one kernel on one node.
std::vector<Param> kernelParams() {
  std::vector<Param> declared = element("knl_node").params;
  // The spread is found once for a job, and not on each of its nodes.
  declared.erase(std::find_if(declared.begin(), declared.end(),
                              [](const Param& param) { return param.name == "page_spread"; }));
  return declared + std::vector{Param::number("passes", "1", "").positive().atMost("1e12")};
}

/// A kernel's own parameters, over those of the nodes.
ParamText overNodes(ParamText kernel, const Params& nodes) {
  for (const Param& param : element("knl_node").params) {
    if (nodes.all().count(param.name) != 0 && nodes.has(param.name)) {
      kernel.try_emplace(param.name, nodes.text(param.name));
    }
  }
  return kernel;
}

/// Throws InputError for a kernel that cannot run, or whose own parameter has no effect on it.
std::vector<ParamText> kernelsOf(const Params& params) {
  std::vector<ParamText> kernels;
  for (const ParamText& own : readKernels(params)) {
    const Params whole(kernelParams(), kernels.emplace_back(overNodes(own, params)));
    for (const Params::NoEffect& param : whole.withoutEffect()) {
      if (own.count(param.name) == 0 || param.is_default) continue;
      throw InputError("the kernel ", whole.text("kernel"), ": ",
                       noEffectMessage(param.name, param.prerequisite));
    }
    static_cast<void>(knl_memory::Kernel::of(whole));
  }
  return kernels;
}

/// Those of a lone node. Here one has an effect if it has one on any kernel that inherits it.
std::vector<Param> nodeParams() {
  std::vector<Param> declared = knl_memory::Node::params();
  for (Param& param : declared) {
    if (!param.has_effect) continue;
    param.has_effect = [name = param.name, on_kernel = param.has_effect](const Params& nodes) {
      const std::vector<ParamText> kernels = readKernels(nodes);
      return std::any_of(kernels.begin(), kernels.end(), [&](const ParamText& own) {
        return own.count(name) == 0 && on_kernel(Params(kernelParams(), overNodes(own, nodes)));
      });
    };
  }
  return declared;
}

Params paramsOn(ParamText kernel, uint64_t seed, uint32_t node) {
  kernel["seed"] = concat((seed + (node * kSeedStride)) % (uint64_t{1} << 53U));
  return {kernelParams(), kernel};
}

/// Unsorted pages collide in the MCDRAM cache. Without one they do no harm, and count as none.
double unsortedShare(const Params& node) {
  const bool caches = knl_memory::MemoryMap(node).cache_lines > 0;
  return caches ? knl_memory::PageTable::drawUnsortedShare(node) : 0;
}

/// Times the kernel as orrery.knl_node does, on a clock of its own, and scales that to its passes.
Timing runKernel(const Params& node, Statistic latency) {
  const double passes = node.number("passes");
  const knl_memory::Setup setup(node);
  knl_memory::Measurement measurement(setup, latency, passes);
  const knl_memory::Window& window = measurement.run().window();

  knl_memory::Picos busy = 0;
  for (const auto& core : window.threads().cores()) busy = std::max(busy, core.busy);
  const double busy_share = static_cast<double>(busy) / static_cast<double>(window.now());
  return {window.secondsForPass() * passes, 1 - std::min(busy_share, 1.0), measurement.accuracy()};
}

std::vector<Curve> readTimes(const Params& params, size_t kernels) {
  std::vector<Curve> curves;
  for (const std::string_view points : split(params.text("times"), ";")) {
    Curve& curve = curves.emplace_back();
    for (const std::string_view point : split(points, " ")) {
      const auto words = split(point, ",");
      std::vector<double> numbers;
      numbers.reserve(words.size());
      for (const std::string_view word : words) numbers.push_back(parseNumber(word).value_or(-1));
      if (numbers.size() == 3) numbers.insert(numbers.end(), {0, 1});
      if (numbers.size() != 5 || *std::min_element(numbers.begin(), numbers.end()) < 0 ||
          numbers[2] > 1) {
        throw InputError("times has '", point, "', but takes points such as 0,0.002,0.8");
      }
      curve[numbers[0]] = {numbers[1], numbers[2], {numbers[3], numbers[4] != 0}};
    }
  }
  if (params.has("times") && curves.size() != kernels) {
    throw InputError("times is for ", curves.size(), " kernels, but there are ", kernels);
  }
  return curves;
}

Timing interpolate(const Curve& curve, double unsorted) {
  const auto above = curve.lower_bound(unsorted);
  if (above == curve.begin()) return above->second;
  const auto& [at, below] = *std::prev(above);
  if (above == curve.end()) return below;
  const double way = (unsorted - at) / (above->first - at);
  return {below.seconds + (way * (above->second.seconds - below.seconds)),
          below.memory_share + (way * (above->second.memory_share - below.memory_share)),
          {std::max(below.accuracy.margin, above->second.accuracy.margin),
           below.accuracy.converged && above->second.accuracy.converged}};
}

class KnlNodes final : public Model {
 public:
  KnlNodes(Context& context, const Params& params)
      : context_(context),
        ranks_(context.port("ranks")),
        seed_(params.integer("seed")),
        kernels_(kernelsOf(params)),
        times_(readTimes(params, kernels_.size())),
        miss_latency_(context.statistic("miss_latency")) {}

  void receive(Port /*port*/, MessagePtr message) override {
    auto& run = message->as<KernelRun>();
    Node& node = nodes_[run.call.node];
    const Timing timing = timingOf(run.call, node);
    const TimeBase& clock = context_.timeBase();
    const Time now = context_.now();
    node.free = clock.later(std::max(now, node.free), clock.ticks(timing.seconds));
    run.stalled = clock.ticks(clock.seconds(node.free - now) * timing.memory_share);
    ++node.calls;
    context_.send(ranks_, std::move(message), node.free - now);
  }

  void finish(Results& results) override {
    uint64_t calls = 0;
    std::map<uint64_t, bool> converged;
    for (const auto& [number, node] : nodes_) {
      calls += node.calls;
      for (const auto& [kernel, timing] : node.timings) {
        results.most("knl_kernel_margin_share", timing.accuracy.margin);
        converged.try_emplace(kernel, true).first->second &= timing.accuracy.converged;
      }
    }
    for (const auto& [kernel, has_converged] : converged) {
      results.least("converged", has_converged ? 1 : 0);
      if (has_converged) continue;
      results.warn(knl_memory::convergenceWarning({kernelParams(), kernels_[kernel]}));
    }
    results.sum("knl_kernels_detailed", times_.empty() ? calls : 0);
    results.sum("knl_kernels_fast", times_.empty() ? 0 : calls);
  }

  void serialize(Archive& archive) override { archive(nodes_); }

 private:
  struct Node {
    Time free = 0;
    uint64_t calls = 0;
    std::map<uint64_t, Timing> timings;  ///< By kernel.
    void serialize(Archive& archive) { archive(free, calls, timings); }
  };

  /// A node's pages stay where they are, so all its calls of a kernel take the same time.
  Timing timingOf(const KernelRun::Call& call, Node& node) const {
    const auto [timing, is_new] = node.timings.try_emplace(call.kernel);
    if (is_new) {
      const Params params = paramsOn(kernelOf(call, kernels_), seed_, call.node);
      timing->second = times_.empty() ? runKernel(params, miss_latency_)
                                      : interpolate(times_[call.kernel], unsortedShare(params));
    }
    return timing->second;
  }

  Context& context_;
  const Port ranks_;
  const uint64_t seed_;
  const std::vector<ParamText> kernels_;
  const std::vector<Curve> times_;
  const Statistic miss_latency_;
  std::map<uint32_t, Node> nodes_;
};

Element describeKnl() {
  return {
      "KNL nodes that run kernels for their ranks. A kernel has the whole node, so those of one "
      "node run in turn. The parameters are those of orrery.knl_node but for page_spread, and two "
      "more.",
      nodeParams() +
          std::vector{
              Param::text("kernels", Param::kRequired,
                          "A line for each, of NAME=VALUE with tabs between: any of the parameters "
                          "above, and passes."),
              Param::text(
                  "times", "",
                  "For the fast model: a curve for each kernel, with ';' between. Its points, with "
                  "blanks between, are "
                  "UNSORTED_SHARE,SECONDS,MEMORY_SHARE[,MARGIN_SHARE,CONVERGED]. Unset, each "
                  "kernel is "
                  "simulated on each node."),
          },
      {{"ranks", "To an orrery.mpi_nodes, with a latency of one tick."}},
      {{"miss_latency", "ns", "Of each line that a tile reads from memory."}},
      {{"knl_kernels_detailed", "calls", "That were timed on their own node's memory model."},
       {"knl_kernel_margin_share", "share",
        "Half the width of the widest 95% interval of a kernel's time, over that time."},
       {"converged", "", "1 if the time of every kernel has converged, and otherwise 0."},
       {"knl_kernels_fast", "calls", "That took a time which the model had given before the run."}},
      buildModel<KnlNodes>};
}

std::vector<Param> timingParams() {
  return element("machine_knl").params + std::vector{Param::text("nodes", "0", "")};
}

/// The nodes with the fewest and the most unsorted pages, and some evenly between, by that share.
std::map<double, uint32_t> nodesToTime(const ParamText& kernel, const Params& params) {
  std::map<double, uint32_t> all;
  for (const uint32_t node : workload::readList("nodes", params.text("nodes"), INT32_MAX)) {
    all.try_emplace(unsortedShare(paramsOn(kernel, params.integer("seed"), node)), node);
  }
  if (all.size() <= kTimedNodes) return all;
  const double least = all.begin()->first;
  const double step = (all.rbegin()->first - least) / (kTimedNodes - 1);
  std::map<double, uint32_t> chosen{*all.rbegin()};
  for (size_t point = 0; point + 1 < kTimedNodes; ++point) {
    chosen.insert(*all.lower_bound(least + (step * static_cast<double>(point))));
  }
  return chosen;
}

/// For each kernel, the points of its curve, as JSON.
void writeTimings(const Params& params, std::ostream& out) {
  std::vector<std::string> curves;
  for (const ParamText& kernel : kernelsOf(params)) {
    std::vector<std::string> points;
    for (const auto& [unsorted, node] : nodesToTime(kernel, params)) {
      const Params given = paramsOn(kernel, params.integer("seed"), node);
      const Timing timing = runKernel(given, Statistic());
      points.push_back(concat(std::setprecision(17), R"({"node":)", node, R"(,"unsorted_share":)",
                              unsorted, R"(,"time_s":)", timing.seconds, R"(,"memory_share":)",
                              timing.memory_share, R"(,"margin_share":)", timing.accuracy.margin,
                              R"(,"converged":)", timing.accuracy.converged ? 1 : 0, "}"));
    }
    curves.push_back("[" + join(points, ",") + "]");
  }
  out << "[" << join(curves, ",") << "]";
}

/// A warning for each kernel whose speed depends much on a node's pages, as JSON.
void writeSpreads(const Params& params, std::ostream& out) {
  // Of a footprint below this share of the cache, so few pages collide that it is not worth timing.
  constexpr double kNegligible = 0.01;
  std::vector<std::string> warnings;
  for (const ParamText& kernel : kernelsOf(params)) {
    const Params node(kernelParams(), kernel);
    if (!knl_memory::placementVaries(node)) continue;
    const knl_memory::Setup setup(node);
    const auto cache = static_cast<double>(setup.map.clusters * setup.map.cache_lines);
    if (static_cast<double>(setup.kernel->endLine()) < kNegligible * cache) continue;
    const auto spread = knl_memory::Spread::of(setup);
    if (!spread.isWide()) continue;
    warnings.push_back(concat(
        std::setprecision(4), "\"The kernel ", node.text("kernel"), " gets from ", spread.least,
        " to ", spread.most, " GB/s, since unsorted pages collide in the MCDRAM cache. The seed ",
        "draws one placement for each node, so the run time varies from run to run.\""));
  }
  out << "[" << join(warnings, ",") << "]";
}

const bool kKnlRegistered =
    addElement("machine_knl", describeKnl) &&
    Registry<Tool>::add("machine.time_kernels", {timingParams, writeTimings}) &&
    Registry<Tool>::add("machine.kernel_spreads", {timingParams, writeSpreads});

}  // namespace
}  // namespace orrery::machine
