// SPDX-License-Identifier: BSD-3-Clause
// The element knl_processors, and the tool that checks and times its kernels before a run.

#include <algorithm>
#include <deque>
#include <iomanip>
#include <map>
#include <nlohmann/json.hpp>
#include <ostream>

#include "contracts/compute.h"
#include "knl_memory/node.h"

namespace orrery::knl_memory {
namespace {

/// The fast model times a kernel on this many of a job's nodes, if their pages make them differ.
constexpr size_t kTimedNodes = 4;
/// The seeds of neighbouring nodes are this far apart. Node 0 has the run's own seed, as a lone
/// knl_node would.
constexpr uint64_t kSeedStride = 1000003;

struct Timing {
  double seconds = 0;
  double memory_share = 0;
  Accuracy accuracy;
};

/// A kernel's timings, by the share of a node's pages that is unsorted.
using Curve = std::map<double, Timing>;

std::vector<Param> pointFields() {
  return {Param::number("unsorted_share", "0", "The node had this share of unsorted pages."),
          Param::number("time_s", Param::kRequired, "The kernel took this long."),
          Param::number("memory_share", "0", "It waited for memory for this share of its time.")
              .atMost("1"),
          Param::number("margin_share", "0", "Its time is known to within this share."),
          Param::flag("converged", "on", "Its time has converged."),
          Param::integer("node", "0", "It was timed on this node.")};
}

/// The parameters of one kernel on one node.
std::vector<Param> kernelParams() {
  std::vector<Param> declared = element("knl_node").params;
  // The spread is found once for a job, and not on each of its nodes.
  declared.erase(std::find_if(declared.begin(), declared.end(),
                              [](const Param& param) { return param.name == "page_spread"; }));
  return declared + std::vector{Param::number("passes", "1", "A call makes this many passes.")
                                    .positive()
                                    .atMost("1e12"),
                                Param::records("times", pointFields(), "",
                                               "These timings were made before the run.")};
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
Params checkKernel(const ParamText& own, const Params& nodes) {
  Params whole(kernelParams(), overNodes(own, nodes));
  for (const Params::NoEffect& param : whole.withoutEffect()) {
    if (own.count(param.name) == 0 || param.is_default) continue;
    throw InputError("the kernel ", whole.text("kernel"), ": ",
                     noEffectMessage(param.name, param.prerequisite));
  }
  static_cast<void>(Kernel::of(whole));
  return whole;
}

/// The parameters of orrery.knl_node. Whether one has an effect depends on the kernels that jobs
/// bring.
std::vector<Param> nodeParams() {
  std::vector<Param> declared = Node::params();
  for (Param& param : declared) param.has_effect = nullptr;
  return declared;
}

Params paramsOn(ParamText kernel, uint64_t seed, uint32_t node) {
  kernel["seed"] = concat((seed + (node * kSeedStride)) % (uint64_t{1} << 53U));
  return {kernelParams(), kernel};
}

/// Unsorted pages collide in the MCDRAM cache. Without one, all nodes are alike in this.
double unsortedShare(const Params& node) {
  const bool caches = MemoryMap(node).cache_lines > 0;
  return caches ? PageTable::drawUnsortedShare(node) : 0;
}

/// Times the kernel as orrery.knl_node does, on a clock of its own, and scales that to its passes.
Timing runKernel(const Params& node, Statistic latency) {
  const double passes = node.number("passes");
  const Setup setup(node);
  Measurement measurement(setup, latency, passes);
  const Window& window = measurement.run().window();

  Picos busy = 0;
  for (const auto& core : window.threads().cores()) busy = std::max(busy, core.busy);
  const double busy_share = static_cast<double>(busy) / static_cast<double>(window.now());
  return {window.secondsForPass() * passes, 1 - std::min(busy_share, 1.0), measurement.accuracy()};
}

Curve curveOf(const Params& kernel) {
  Curve curve;
  for (const ParamText& record : kernel.records("times")) {
    const Params point(pointFields(), record);
    curve[point.number("unsorted_share")] = {
        point.number("time_s"),
        point.number("memory_share"),
        {point.number("margin_share"), point.flag("converged")}};
  }
  return curve;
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

class Processors final : public Model {
 public:
  Processors(Context& context, Params params)
      : context_(context),
        port_(context.port("nodes")),
        params_(std::move(params)),
        miss_latency_(context.statistic("miss_latency")) {}

  void receive(Port /*port*/, MessagePtr message) override {
    if (const auto* const abort = message->is<compute::Abort>()) return dropJob(abort->job);
    auto& run = message->as<compute::RunKernel>();
    Processor& processor = processors_[run.node];
    processor.job = run.job;
    Timing timing = timingOf(run, processor);
    if (run.never_stalls) timing.seconds *= 1 - std::exchange(timing.memory_share, 0);
    const TimeBase& clock = context_.timeBase();
    const Time now = context_.now();
    processor.free = clock.later(std::max(now, processor.free), clock.ticks(timing.seconds));
    run.stalled = clock.ticks(clock.seconds(processor.free - now) * timing.memory_share);
    const bool is_fast = run.params.count("times") != 0;
    results_.sum("knl_kernels_detailed", is_fast ? 0 : 1);
    results_.sum("knl_kernels_fast", is_fast ? 1 : 0);
    processor.running.emplace_back(context_.wakeAt(processor.free, run.node),
                                   AnyMessage{std::move(message)});
  }

  void wake(uint64_t tag) override {
    auto& running = processors_.at(static_cast<uint32_t>(tag)).running;
    context_.send(port_, std::move(running.front().second.message), 0);
    running.pop_front();
  }

  void finish(Results& results) override { results.merge(results_); }
  void serialize(Archive& archive) override { archive(processors_, results_); }

 private:
  struct Processor {
    uint32_t job = 0;
    Time free = 0;
    std::map<uint32_t, Timing> timings;  ///< These are the timings of that job's kernels.
    std::deque<std::pair<Timer, AnyMessage>> running;

    void serialize(Archive& archive) { archive(job, free, timings, running); }
  };

  void dropJob(uint32_t job) {
    for (auto& [node, processor] : processors_) {
      if (processor.job != job) continue;
      for (const auto& [timer, message] : processor.running) context_.cancel(timer);
      processor = {};
    }
  }

  /// A job's pages stay where they are, so all its calls of a kernel on a node take the same time.
  Timing timingOf(const compute::RunKernel& run, Processor& processor) {
    const auto [found, is_new] = processor.timings.try_emplace(run.kernel);
    Timing& timing = found->second;
    if (!is_new) return timing;
    checkKernel(run.params, params_);
    const Params kernel =
        paramsOn(overNodes(run.params, params_), params_.integer("seed"), run.node);
    const Curve curve = curveOf(kernel);
    timing = curve.empty() ? runKernel(kernel, miss_latency_)
                           : interpolate(curve, unsortedShare(kernel));
    results_.most("knl_kernel_margin_share", timing.accuracy.margin);
    results_.least("converged", timing.accuracy.converged ? 1 : 0);
    if (!timing.accuracy.converged) results_.warn(convergenceWarning(kernel));
    return timing;
  }

  Context& context_;
  const Port port_;
  const Params params_;
  const Statistic miss_latency_;
  std::map<uint32_t, Processor> processors_;
  Results results_;
};

Element describeProcessors() {
  return {
      "It models the KNL processors and memories of some nodes, and runs their ranks' kernels. A "
      "kernel has the whole node, so the kernels of one node run in turn. A kernel that brings its "
      "'times' takes those, and any other is simulated on each node.",
      nodeParams(),
      {{"nodes", "It leads to an orrery.node, with a latency of one tick.",
        compute::kProtocol.server()}},
      {{"miss_latency", "ns", "A tile waits this long for each line that it reads from memory."}},
      {{"knl_kernels_detailed", "calls",
        "This many calls of kernels were timed on their own node's memory model."},
       {"knl_kernel_margin_share", "share",
        "This is half the width of the widest 95% interval of a kernel's time, over that time."},
       {"converged", "", "It is 1 if the time of every kernel has converged, and otherwise 0."},
       {"knl_kernels_fast", "calls",
        "This many calls of kernels took a time which the model had given before the run."}},
      buildModel<Processors>};
}

std::vector<Param> toolParams() {
  return element("knl_processors").params +
         std::vector{Param::records("kernels", {}, "", "These are a job's kernels."),
                     Param::integers("timed_nodes", "", "The kernels are timed for these nodes.")};
}

/// The nodes with the fewest and the most unsorted pages, and some evenly between, by that share.
std::map<double, uint32_t> nodesToTime(const ParamText& kernel, const Params& params) {
  std::map<double, uint32_t> all;
  for (const uint32_t node : params.integers("timed_nodes")) {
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

nlohmann::json pointsOf(const ParamText& kernel, const Params& params) {
  nlohmann::json points = nlohmann::json::array();
  for (const auto& [unsorted, node] : nodesToTime(kernel, params)) {
    const Timing timing = runKernel(paramsOn(kernel, params.integer("seed"), node), Statistic());
    points.push_back({{"node", node},
                      {"unsorted_share", unsorted},
                      {"time_s", timing.seconds},
                      {"memory_share", timing.memory_share},
                      {"margin_share", timing.accuracy.margin},
                      {"converged", timing.accuracy.converged ? 1 : 0}});
  }
  return points;
}

/// A warning if the kernel's speed depends much on a node's pages, and otherwise nothing.
std::string spreadWarning(const Params& kernel) {
  // Of a footprint below this share of the cache, so few pages collide that it is not worth timing.
  constexpr double kNegligible = 0.01;
  if (!placementVaries(kernel)) return "";
  const Setup setup(kernel);
  const auto cache = static_cast<double>(setup.map.clusters * setup.map.cache_lines);
  if (static_cast<double>(setup.kernel->endLine()) < kNegligible * cache) return "";
  const auto spread = Spread::of(setup);
  if (!spread.isWide()) return "";
  return concat(std::setprecision(4), "The kernel ", kernel.text("kernel"), " gets from ",
                spread.least, " to ", spread.most,
                " GB/s, since unsorted pages collide in the MCDRAM cache. The seed draws one "
                "placement for each node, so the run time varies from run to run.");
}

/// For each kernel: the nodes' parameters that it does not use, its warning, and its curve.
void writeKernels(const Params& params, std::ostream& out) {
  nlohmann::json answer = nlohmann::json::array();
  for (const ParamText& own : params.records("kernels")) {
    const Params kernel = checkKernel(own, params);
    std::map<std::string, std::string> idle;
    for (const auto& [name, value] : own) idle[name] = "a kernel that does not set it itself";
    for (const Params::NoEffect& param : kernel.withoutEffect())
      idle[param.name] = param.prerequisite;
    answer.push_back({{"idle", idle},
                      {"warning", spreadWarning(kernel)},
                      {"times", pointsOf(overNodes(own, params), params)}});
  }
  out << answer;
}

const bool kProcessorsRegistered =
    addElement("knl_processors", describeProcessors) &&
    Registry<Tool>::add("knl_memory.kernels", {toolParams, writeKernels});

}  // namespace
}  // namespace orrery::knl_memory
