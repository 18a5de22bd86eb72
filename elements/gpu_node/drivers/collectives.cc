// SPDX-License-Identifier: BSD-3-Clause
// Times a collective at each size, as nccl-tests does with one thread for all GPUs.

#include <algorithm>

#include "core/registry.h"
#include "gpu_node/drivers/driver.h"

namespace orrery::gpu_node {
namespace {

Collective collectiveOf(const Params& params, uint64_t bytes) {
  const std::vector<std::string>& names = operationNames();
  const auto operation = static_cast<Operation>(
      std::find(names.begin(), names.end(), params.text("op")) - names.begin());
  const Gpus gpus = chosenGpus(params);
  const auto root = static_cast<size_t>(params.integer("root"));
  if (root >= gpus.size()) {
    throw InputError("root is ", root, ", but the ranks are 0 to ", gpus.size() - 1);
  }
  return {operation, bytes, gpus, gpus[root]};
}

Library::Use useOf(const Params& params) {
  if (!hasSeveralGpus(params)) return {};
  const std::vector<uint64_t> sizes = chosenSizes(params);
  return {{collectiveOf(params, sizes.front()), collectiveOf(params, sizes.back())}};
}

/// An all-reduce has a root only where it takes the tree.
bool hasRoot(const Params& params) {
  const Library::Use use = useOf(params);
  if (use.collectives.empty()) return false;
  const Collective& smallest = use.collectives.front();
  return smallest.isRooted() || Library::algorithmFor(params, smallest) != "ring";
}

class CollectiveTest final : public Driver {
 public:
  CollectiveTest(Context& context, const Params& given)
      : Driver(context, given, false), library_(params(), wiring(), gpus()) {
    for (const uint64_t size : chosenSizes(given))
      collectives_.push_back(collectiveOf(given, size));
    Library::algorithmFor(given, collectives_.front());
  }

 private:
  size_t roundCount() const override { return collectives_.size(); }

  void call(size_t round) override {
    requireRoom(params().number("size"));
    launch(library_, collectives_[round], 0);
  }

  void report(const std::vector<Round>& rounds, Results& results) const override {
    results.note(reportLimit(rounds.back(), results));
    reportWrongBytes(results);
    library_.report(results, name());
    results.note(
        "#       size         count      type   redop    root     time   algbw   busbw #wrong");
    results.note("#        (B)    (elements)                               (us)  (GB/s)  (GB/s)");
    for (size_t index = 0; index < rounds.size(); ++index) {
      const Collective& collective = collectives_[index];
      const Round& round = rounds[index];
      const double algbw = static_cast<double>(collective.bytes) / round.seconds / 1e9;
      const double busbw = algbw * collective.busFactor();
      results.note(line(collective, round, algbw, busbw));
      results.row("gpu_collectives", {{"driver", name()},
                                      {"size_bytes", collective.bytes},
                                      {"algorithm", Library::algorithmFor(params(), collective)},
                                      {"time_s", round.seconds},
                                      {"algbw_gb_s", algbw},
                                      {"busbw_gb_s", busbw},
                                      {"wrong_bytes", round.wrong_bytes}});
      results.sum("gpu_checked_bytes", round.checked_bytes);
      if (index + 1 < rounds.size()) continue;
      results.most("time_s", round.seconds);
      results.least("algbw_gb_s", algbw);
      results.least("busbw_gb_s", busbw);
    }
  }

  std::string line(const Collective& collective, const Round& round, double algbw,
                   double busbw) const {
    constexpr uint64_t kFloat = 4;
    const uint64_t count =
        collective.bytes / kFloat / (collective.isScattered() ? gpus().size() : 1);
    const bool sums = collective.operation != Operation::Broadcast &&
                      collective.operation != Operation::AllGather;
    return concat(column(concat(collective.bytes), 12), column(concat(count), 14),
                  column("float", 10), column(sums ? "sum" : "none", 8),
                  column(collective.isRooted() ? concat(params().integer("root")) : "-1", 8),
                  column(round.seconds * 1e6, 9, round.seconds < 0.01 ? 1 : 0), column(algbw, 8, 2),
                  column(busbw, 8, 2), column(concat(divideUp(round.wrong_bytes, kFloat)), 7));
  }

  Library library_;
  std::vector<Collective> collectives_;
};

Element describeTest() {
  Element described = Driver::describe(
      "Times a collective, and prints the table of nccl-tests.",
      std::vector{
          Param::choice("op", operationNames(), "allreduce", "The collective."),
          Param::quantity("size", "B", "256MiB",
                          "Of the whole buffer: the result of all-gather, the input of "
                          "reduce-scatter.")
              .atLeast("1B")
              .atMost("1TiB"),
          Param::quantity("min_size", "B", "", "Start here, and double up to size.").atLeast("1B"),
          Param::integer("root", "0", "The rank at which broadcast starts and reduce ends.")
              .needs("broadcast, reduce or the tree, on 2 or more GPUs", hasRoot)} +
          Library::params(useOf),
      {{"time_s", "s", "From the first call until every GPU is done, at the largest size."},
       {"algbw_gb_s", "GB/s", "The largest size over its time."},
       {"busbw_gb_s", "GB/s",
        "algbw_gb_s times 2(n-1)/n for all-reduce, and (n-1)/n for all-gather and reduce-scatter."},
       {"gpu_rings", "", "Rings in use."},
       {"gpu_checked_bytes", "B",
        "Of results on all GPUs, traced back to the GPUs they came from."},
       {"gpu_wrong_bytes", "B",
        "Of results that were missing, or not summed exactly once. Any fails the run."}});
  described.build = buildModel<CollectiveTest>;
  return described;
}

void writeWaysOfTest(const Params& params, std::ostream& out) {
  const Wiring wiring(params);
  const Library library(params, wiring, chosenGpus(params));
  std::set<std::string> ways;
  for (const Collective& collective : useOf(params).collectives)
    ways.merge(library.waysOf(collective));
  writeWays(ways, out);
}

const bool kRegistered =
    addElement("gpu_collective_test", describeTest) &&
    Registry<Tool>::add("gpu_collective_test.ways",
                        {[] { return describeTest().params; }, writeWaysOfTest});

}  // namespace
}  // namespace orrery::gpu_node
