// SPDX-License-Identifier: BSD-3-Clause
// Times copies: between every two GPUs and the host, and then between one pair at each size.

#include <algorithm>

#include "gpu_node/algorithms/algorithm.h"
#include "gpu_node/drivers/copy_plan.h"
#include "gpu_node/drivers/driver.h"

namespace orrery::gpu_node {
namespace {

using Copy = CopyPlan::Copy;
using Route = CopyPlan::Route;

std::string nameOf(Address end) { return end == CopyPlan::kHost ? "host" : concat(end); }

template <class Test>
bool anyRoute(const Params& params, Test test) {
  const CopyPlan plan(params);
  return std::any_of(plan.copies().begin(), plan.copies().end(),
                     [&](const Copy& copy) { return test(plan.routeOf(copy)); });
}

bool stagesAny(const Params& params) {
  return anyRoute(params, [](const Route& route) { return route.host != kNobody; });
}

bool relaysAny(const Params& params) {
  return anyRoute(params, [](const Route& route) { return route.isRelayed(); });
}

bool takesTheRoute(const Params& params) {
  if (params.text("route") == "relay") return relaysAny(params);
  return anyRoute(params, [](const Route& route) { return !route.gpus.empty(); });
}

bool choosesEnds(const Params& params) {
  return params.flag("matrix") || !params.has("source") || !params.has("destination");
}

class CopyTest final : public Driver {
 public:
  CopyTest(Context& context, const Params& given) : Driver(context, given, false), plan_(given) {}

 private:
  size_t roundCount() const override { return plan_.copies().size(); }

  void call(size_t round) override {
    requireRoom(params().number("size"));
    const Copy& copy = plan_.copies()[round];
    launchCopy(copy, 0);
    if (params().flag("both_ways")) launchCopy({copy.to, copy.from, copy.bytes}, 1);
  }

  void launchCopy(const Copy& copy, uint32_t stream) {
    const Route route = plan_.routeOf(copy);
    const Command::Mark own =
        mark(stream, concat("copy from ", nameOf(copy.from), " to ", nameOf(copy.to)));
    if (route.gpus.empty()) {
      const Address gpu = std::min(copy.from, copy.to);
      Command command;
      if (copy.from == copy.to) {
        command.memory_bytes = 2 * static_cast<double>(copy.bytes);
      } else {
        command = hostCopy(gpu, copy.bytes, copy.to == CopyPlan::kHost);
      }
      command.mark = own;
      launch(gpu, std::move(command));
      return;
    }
    for (size_t place = 0; place < route.gpus.size(); ++place) {
      Command command;
      command.mark = own;
      command.lanes = {laneOf(route, place, copy.bytes)};
      // Each leg is a call. A GPU that is only written to needs none.
      if (place + 1 < route.gpus.size() || route.host != kNobody) {
        launch(route.gpus[place], std::move(command));
      } else {
        launchToo(route.gpus[place], std::move(command));
      }
    }
  }

  Lane laneOf(const Route& route, size_t place, uint64_t bytes) const {
    Lane lane;
    Step step;
    step.receives = place > 0;
    step.contributes = place == 0;
    step.sends = place + 1 < route.gpus.size();
    if (step.receives) lane.from = {{route.gpus[place - 1], route.host}};
    if (step.sends) lane.to = {{route.gpus[place + 1], route.host}};
    uint64_t slice = bytes;
    if (route.host != kNobody) {
      slice = static_cast<uint64_t>(params().number("staging_size"));
    } else if (route.isRelayed() && params().has("relay_size")) {
      slice = static_cast<uint64_t>(params().number("relay_size"));
    }
    addSlices(lane, step, {0, bytes}, slice);
    return lane;
  }

  void report(const std::vector<Round>& rounds, Results& results) const override {
    std::vector<double> rates;
    for (size_t index = 0; index < rounds.size(); ++index) {
      const Copy& copy = plan_.copies()[index];
      const double bytes = static_cast<double>(copy.bytes) * (params().flag("both_ways") ? 2 : 1);
      rates.push_back(bytes / rounds[index].seconds / 1e9);
      results.row(index < plan_.inMatrix() ? "gpu_copy_matrix" : "gpu_copies",
                  {{"driver", name()},
                   {"source", nameOf(copy.from)},
                   {"destination", nameOf(copy.to)},
                   {"by", plan_.routeOf(copy).name()},
                   {"size_bytes", copy.bytes},
                   {"time_s", rounds[index].seconds},
                   {"bandwidth_gb_s", rates.back()}});
    }
    noteMatrix(rates, results);
    const Copy& last = plan_.copies().back();
    results.note(concat("  From ", nameOf(last.from), " to ", nameOf(last.to), ", by ",
                        plan_.routeOf(last).name(), ":"));
    results.note("    size (B)   time (us)    GB/s");
    for (size_t index = plan_.inMatrix(); index < rounds.size(); ++index) {
      results.note(column(concat(plan_.copies()[index].bytes), 12) +
                   column(rounds[index].seconds * 1e6, 12, 1) + column(rates[index], 8, 2));
    }
    results.note(reportLimit(rounds.back(), results));
    results.most("time_s", rounds.back().seconds);
    results.least("gpu_copy_gb_s", rates.back());
  }

  void noteMatrix(const std::vector<double>& rates, Results& results) const {
    if (plan_.ends().empty()) return;
    std::string line = "  GB/s";
    for (const Address end : plan_.ends()) line += column(nameOf(end), 8);
    for (size_t index = 0; index < plan_.inMatrix(); ++index) {
      if (index % plan_.ends().size() == 0) {
        results.note(std::exchange(line, column(nameOf(plan_.copies()[index].from), 6)));
      }
      line += column(rates[index], 8, 2);
    }
    results.note(line);
  }

  CopyPlan plan_;
};

Element describeTest() {
  Element described = Driver::describe(
      "Times copies between GPUs, and to and from the host.",
      {Param::quantity("size", "B", "64MiB", "Of a copy.").atLeast("1B").atMost("1TiB"),
       Param::quantity("min_size", "B", "", "For one pair, start here and double up to size.")
           .atLeast("1B"),
       Param::text("source", "", "Of that pair: a GPU or host. Unset, the first GPU."),
       Param::text("destination", "", "Of that pair: a GPU or host. Unset, the next GPU."),
       Param::flag("matrix", "on", "Also time every other pair, one after another."),
       Param::flag("both_ways", "off", "Copy both ways at once, and count the bytes of both."),
       Param::choice("route", {"auto", "host", "relay"}, "auto",
                     "auto takes NVLink, or else PCIe within a socket, or else the host's memory. "
                     "host always takes that. relay goes through a GPU that has NVLinks to both.")
           .needs("a copy between two GPUs that can take it", takesTheRoute),
       // Tartan's staged copies begin to overlap their two legs above this size.
       Param::quantity("staging_size", "B", "1MiB", "Of each of two buffers in the host's memory.")
           .atLeast("4KiB")
           .atMost("1TiB")
           .needs("a copy between two GPUs that goes through the host", stagesAny),
       Param::quantity("relay_size", "B", "", "What a relay passes on at a time. Unset, all of it.")
           .atLeast("4KiB")
           .atMost("1TiB")
           .needs("a copy that takes the route relay", relaysAny)},
      {{"time_s", "s", "Of the copy from source to destination, at the largest size."},
       {"gpu_copy_gb_s", "GB/s", "From source to destination, at the largest size."}});
  for (Param& param : described.params) {
    if (param.name != "gpus" && param.name != "devices") continue;
    param = Param(param).needs("the matrix, or a source or destination that is unset", choosesEnds);
  }
  described.build = buildModel<CopyTest>;
  return described;
}

void writeWaysOfTest(const Params& params, std::ostream& out) {
  const CopyPlan plan(params);
  std::set<std::string> ways;
  for (const Copy& copy : plan.copies()) ways.insert(plan.routeOf(copy).way);
  if (params.flag("both_ways")) ways.insert("two copies");
  writeWays(ways, out);
}

const bool kRegistered =
    addElement("gpu_copy_test", describeTest) &&
    Registry<Tool>::add("gpu_copy_test.ways",
                        {[] { return describeTest().params; }, writeWaysOfTest});

}  // namespace
}  // namespace orrery::gpu_node
