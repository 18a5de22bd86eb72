// SPDX-License-Identifier: BSD-3-Clause
// One node's part in training across nodes.
//
// The all-reduce has three phases, as in Horovod. The node reduces its gradients to the GPU
// beside its NIC; those GPUs of all nodes sum them in a ring; and each broadcasts the result within
// its node. With several NICs, each does so for an equal part.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.h"
#include "gpu_node/algorithms/algorithm.h"
#include "gpu_node/drivers/scaling.h"
#include "gpu_node/drivers/training.h"
#include "gpu_node/lists.h"

namespace orrery::gpu_node {
namespace {

uint64_t tallyOf(uint64_t node) { return (Random::mix(node) >> 24U) + 1; }

bool hasSeveralNodes(const Params& params) { return params.integer("nodes") > 1; }

Library::Use useOf(const Params& params) {
  Library::Use use{{}, hasSeveralNodes(params)};
  const auto add = [&](Operation operation, size_t parts) {
    for (const Collective& one : Training::collectivesOf(params, operation, parts)) {
      use.collectives.push_back(one);
    }
  };
  if (!use.crosses_nodes || params.flag("curve")) add(Operation::AllReduce, 1);
  if (use.crosses_nodes) {
    const size_t nics = std::max<size_t>(1, numbersIn(params.text("nic_gpus"), "nic_gpus").size());
    add(Operation::Reduce, nics);
    add(Operation::Broadcast, nics);
  }
  return use;
}

class ClusterTrainer final : public Training {
 public:
  ClusterTrainer(Context& context, const Params& given)
      : Training(context, given, given.integer("nodes")),
        node_(static_cast<uint32_t>(given.integer("node_index"))),
        iterations_(given.integer("iterations")),
        leaders_(numbersIn(given.text("nic_gpus"), "nic_gpus")),
        gradient_ends_(gradientEnds()) {
    const auto nodes = static_cast<size_t>(given.integer("nodes"));
    if (node_ >= nodes)
      throw InputError("node_index is ", node_, ", but must be below nodes, ", nodes);
    const auto isUsedOnce = [&](Address gpu) {
      return std::count(gpus().begin(), gpus().end(), gpu) == 1 &&
             std::count(leaders_.begin(), leaders_.end(), gpu) == 1;
    };
    if (leaders_.empty() || !std::all_of(leaders_.begin(), leaders_.end(), isUsedOnce)) {
      throw InputError("nic_gpus is '", given.text("nic_gpus"),
                       "', but must list a different GPU for each NIC, from those in use");
    }
    // The largest team goes first. So nodes only ever drop out, and none has to be told to start.
    const Library library(params(), wiring(), gpus());
    const std::vector<size_t> sizes = teamSizes(nodes);
    for (auto count = sizes.rbegin(); count != sizes.rend() && *count > node_; ++count) {
      const size_t size = *count * gpus().size();
      teams_.push_back({gpus(), library, batchFor(size), size, node_ * gpus().size()});
    }
  }

 private:
  size_t nodesOf(const Team& team) const { return team.size / gpus().size(); }
  size_t roundCount() const override { return teams_.size() * iterations_; }
  void call(size_t round) override { iterate(teams_[round / iterations_]); }
  std::optional<size_t> tracedRound() const override {
    return node_ == 0 ? std::optional(iterations_ - 1) : std::nullopt;
  }

  Command::Mark sum(const Team& team, const Range& gradients, Command::Mark computed) override {
    if (nodesOf(team) == 1) return Training::sum(team, gradients, computed);
    Command::Mark last;
    for (uint32_t nic = 0; nic < leaders_.size(); ++nic) {
      const Range part = gradients.part(nic, leaders_.size());
      if (part.bytes == 0) continue;
      if (gpus().size() == 1) return sumAcross(nodesOf(team), nic, part, computed);
      Collective inside{Operation::Reduce, part.bytes, gpus(), leaders_[nic]};
      const Command::Mark reduced = launch(team.library, inside, GradientStream, computed);
      const Command::Mark summed = sumAcross(nodesOf(team), nic, part, reduced);
      inside.operation = Operation::Broadcast;
      last = launch(team.library, inside, ResultStream, reduced, summed);
    }
    return last;
  }

  /// The ring of a node's GPUs, with nodes in place of the GPUs.
  Command::Mark sumAcross(size_t nodes, uint32_t nic, const Range& part, Command::Mark after) {
    Gpus ring(nodes);
    std::iota(ring.begin(), ring.end(), 0);
    const std::vector<Gpus> rings(params().integer("network_rings"), ring);
    const Collective collective{Operation::AllReduce, part.bytes, ring, 0};
    const auto slice = static_cast<uint64_t>(params().number("network_slice"));

    Command command;
    const Command::Mark own =
        mark(NetworkStream, concat("allreduce across nodes of ", part.bytes, " B"));
    command.mark = own;
    command.after = after;
    command.tally = tallyOf(node_);
    command.protocol = {Protocol::Kind::Fenced, static_cast<uint32_t>(params().integer("slots")),
                        params().number("setup_latency"), params().number("step_latency")};
    command.lanes = Registry<Algorithm>::get("ring", "algorithm")
                        .lanes({collective, wiring(), rings, slice}, node_);
    for (Lane& lane : command.lanes) {
      lane.from = {standIn(lane.from.front().gpu, nic)};
      lane.to = {standIn(lane.to.front().gpu, nic)};
      for (Step& step : lane.steps) step.context = layerAt(part.offset + step.offset);
    }
    uint64_t tally = 0;
    for (const Address node : ring) tally += tallyOf(node);
    launchAcross(leaders_[nic], std::move(command), part.bytes, tally);
    return own;
  }

  Peer standIn(uint32_t node, uint32_t nic) const {
    return {static_cast<Address>(params().integer("nic_address")) + nic,
            params().flag("gpudirect") ? kNobody : wiring().hostOf(leaders_[nic]),
            static_cast<uint32_t>(node * leaders_.size()) + nic};
  }

  /// Context 0 is the job. The layers with parameters follow, from the last to the first.
  uint32_t layerAt(uint64_t offset) const {
    const auto end = std::upper_bound(gradient_ends_.begin(), gradient_ends_.end() - 1,
                                      static_cast<double>(offset));
    return 1 + static_cast<uint32_t>(end - gradient_ends_.begin());
  }

  void report(const std::vector<Round>& rounds, Results& results) const override {
    teams_.front().library.warn(results);
    TimeSplit on_all_nodes;
    std::vector<TimeSplit> means(teams_.size());
    for (size_t index = 0; index < rounds.size(); ++index) {
      if (index < iterations_) on_all_nodes.add(rounds[index].split, 1);
      means[index / iterations_].add(rounds[index].split, 1 / static_cast<double>(iterations_));
    }
    reportJob(on_all_nodes, results);
    reportWrongBytes(results);
    if (node_ == 0) reportCurve(means, results);
    if (node_ == 0 && fits(teams_.front())) {
      std::string limit = reportLimit(rounds[iterations_ - 1], results);
      if (params().flag("print_table")) results.note(std::move(limit));
    }
    reportMemory(teams_.front(), results);
  }

  /// The job is the run on all the nodes. The smaller runs of a curve are no part of it.
  void reportJob(const TimeSplit& split, Results& results) const {
    const std::string job = concat("job", params().integer("job_index"), "_");
    results.most("runtime_s", split.whole());
    results.most(job + "runtime_s", split.whole());
    for (const auto& [part, seconds] : {std::pair{"compute_s", split.compute},
                                        {"memory_s", split.memory},
                                        {"network_s", split.network + split.peers},
                                        {"io_s", split.host},
                                        {"waiting_s", split.idle}}) {
      results.ratio(job + part, std::round(seconds * 1e9), 1, 1e-9);
    }
  }

  /// The first node is in every team, so its clock times them all.
  void reportCurve(const std::vector<TimeSplit>& means, Results& results) const {
    std::vector<std::string> lines{
        " nodes   batch  iteration (ms)   samples/s  efficiency  kernels  in node  network"};
    Scaling scaling;
    for (size_t index = teams_.size(); index-- > 0;) {
      const Team& team = teams_[index];
      if (fits(team))
        scaling.add(nodesOf(team), static_cast<double>(team.batch) / means[index].whole());
    }
    size_t limit = 0;
    for (size_t index = teams_.size(); index-- > 0;) {
      lines.push_back(reportTeam(teams_[index], means[index], scaling, results));
      if (limit == 0 && means[index].network > means[index].kernels()) {
        limit = nodesOf(teams_[index]);
      }
    }
    if (params().flag("curve") && fits(teams_.front())) {
      results.most("gpu_network_limit_nodes", static_cast<double>(limit));
      lines.push_back(limit > 0
                          ? concat("  From ", limit,
                                   " nodes, the ring across nodes takes longer than the kernels.")
                          : "  The kernels take longer than the ring across nodes at every size.");
    }
    if (!params().flag("print_table")) return;
    for (std::string& line : lines) results.note(std::move(line));
    scaling.noteBaseline("nodes", results);
  }

  std::string reportTeam(const Team& team, const TimeSplit& split, const Scaling& scaling,
                         Results& results) const {
    const auto nodes = static_cast<double>(nodesOf(team));
    const auto batch = static_cast<double>(team.batch);
    const double iterations = fits(team) ? 1 / split.whole() : 0;
    const double efficiency = scaling.efficiency(nodesOf(team));
    results.row("gpu_cluster", {{"job", params().integer("job_index")},
                                {"nodes", nodes},
                                {"batch", batch},
                                {"memory_bytes", memoryOf(team)},
                                {"out_of_memory", fits(team) ? 0 : 1},
                                {"time_s", split.whole()},
                                {"samples_per_s", batch * iterations},
                                {"efficiency", efficiency},
                                {"compute_s", split.compute},
                                {"memory_s", split.memory},
                                {"in_node_s", split.peers},
                                {"network_s", split.network},
                                {"input_s", split.host},
                                {"waiting_s", split.idle},
                                {"ring_s", split.ring}});
    const std::string start = column(nodes, 6, 0) + column(batch, 8, 0);
    if (!fits(team)) return start + "   out of memory";
    if (&team == &teams_.front()) {
      results.most("time_s", split.whole());
      results.sum("gpu_samples_per_s", batch * iterations);
      if (!std::isnan(efficiency)) results.least("gpu_scaling_efficiency", efficiency);
      results.most("gpu_network_share", split.network * iterations);
      results.most("gpu_ring_s", split.ring);
    }
    const auto percent = [](double share, int width) {
      return column(100 * share, width, 1) + "%";
    };
    return start + column(split.whole() * 1e3, 16, 3) + column(batch * iterations, 12, 0) +
           scaling.efficiencyColumn(nodesOf(team)) + percent(split.kernels() * iterations, 8) +
           percent(split.peers * iterations, 8) + percent(split.network * iterations, 8);
  }

  uint32_t node_;
  size_t iterations_;
  /// The GPU that uses each NIC.
  Gpus leaders_;
  std::vector<double> gradient_ends_;
  /// Those that this node is in.
  std::vector<Team> teams_;
};

Element describeClusterTrainer() {
  Element described = Training::describe(
      "One node's part in data-parallel training across nodes, which must all be alike.",
      {Param::integer("nodes", Param::kRequired, "That train together.")
           .atLeast("1")
           .atMost("4096"),
       Param::integer("node_index", Param::kRequired, "This one's place in their ring, from 0."),
       Param::text("nic_gpus", "0", "For each NIC, the GPU that uses it: 0,2,4,6."),
       Param::integer("nic_address", Param::kRequired, "Of the first NIC. The others follow it.")
           .atMost("1e6"),
       Param::integer("job_index", "0", "The job's number in the run.").atMost("1e6"),
       Param::integer("iterations", "1", "One after another. The figures are their mean.")
           .atLeast("1")
           .atMost("1e6"),
       Param::flag("curve", "off",
                   "Afterwards, also run on the first 1, 2, 4 and so on of the nodes.")
           .needs("2 or more nodes", hasSeveralNodes),
       Param::flag("print_table", "on", "Print a line for each number of nodes."),
       Param::flag("gpudirect", "on",
                   "A NIC reads and writes its GPU's memory. Off, the slices wait in the host's.")
           .needs("2 or more nodes", hasSeveralNodes),
       // NCCL 2.3 runs two thread blocks on a ring, each with slices of 1 MiB.
       Param::integer("network_rings", "2", "Rings that share each NIC.")
           .atLeast("1")
           .atMost("64")
           .needs("2 or more nodes", hasSeveralNodes),
       Param::quantity("network_slice", "B", "1MiB", "What each of them moves between two flags.")
           .atLeast("4KiB")
           .atMost("1GiB")
           .needs("2 or more nodes", hasSeveralNodes)},
      {{"time_s", "s", "Of an iteration on all the nodes. Absent if it does not fit in memory."},
       {"gpu_samples_per_s", "1/s", "Of all the GPUs together."},
       {"gpu_scaling_efficiency", "share",
        "Samples a second for each node, over the same on the fewest nodes that ran. Absent if no "
        "fewer ran."},
       {"gpu_ring_s", "s", "Of an iteration, for which a ring across the nodes runs."},
       {"gpu_network_share", "share",
        "Of an iteration, in which the ring across nodes runs and no kernel does."},
       {"gpu_network_limit_nodes", "nodes",
        "With curve, the fewest on which gpu_network_share exceeds the share of kernels, or 0."},
       {"runtime_s", "s",
        "When the last node ended. This and the next leave out the smaller runs of a curve."},
       {"jobN_runtime_s", "s", "When the last node of job N ended."},
       {"jobN_compute_s", "s", "Of a node's time: in kernels, at the roof for arithmetic."},
       {"jobN_memory_s", "s", "The rest of the time in kernels."},
       {"jobN_network_s", "s", "In all-reduce, within the node or across, with no kernel running."},
       {"jobN_io_s", "s", "In which only the next batch is being copied."},
       {"jobN_waiting_s", "s", "In which the GPUs wait for the host's calls."}},
      useOf);
  described.build = buildModel<ClusterTrainer>;
  return described;
}

const bool kRegistered = addElement("gpu_cluster_trainer", describeClusterTrainer);

}  // namespace
}  // namespace orrery::gpu_node
