// SPDX-License-Identifier: BSD-3-Clause
// Times one iteration of data-parallel training on 1, 2, 4 and more GPUs.

#include "gpu_node/drivers/scaling.h"
#include "gpu_node/drivers/training.h"

namespace orrery::gpu_node {
namespace {

class Trainer final : public Training {
 public:
  Trainer(Context& context, const Params& given) : Training(context, given, 1) {
    for (const size_t count : teamSizes(gpus().size())) {
      Gpus members = gpus();
      members.resize(count);
      teams_.push_back({members, Library(params(), wiring(), members), batchFor(count), count});
    }
  }

 private:
  size_t roundCount() const override { return teams_.size(); }
  void call(size_t round) override { iterate(teams_[round]); }

  void report(const std::vector<Round>& rounds, Results& results) const override {
    const Team& whole = teams_.back();
    if (fits(whole)) whole.library.report(results, name());
    results.note("  GPUs   batch  memory (GiB)  iterations/s   samples/s  efficiency  waiting");
    Scaling scaling;
    for (size_t index = 0; index < rounds.size(); ++index) {
      const Team& team = teams_[index];
      if (fits(team))
        scaling.add(team.size, static_cast<double>(team.batch) / rounds[index].seconds);
    }
    for (size_t index = 0; index < rounds.size(); ++index) {
      reportRound(teams_[index], rounds[index], scaling, results);
    }
    scaling.noteBaseline("GPUs", results);
    if (fits(whole)) results.note(reportLimit(rounds.back(), results));
    reportWrongBytes(results);
    const double intensity = intensityOf(whole);
    results.least("gpu_intensity", intensity);
    results.least("gpu_intensity_per_gpu", intensity / static_cast<double>(whole.gpus.size()));
    reportMemory(whole, results);
  }

  void reportRound(const Team& team, const Round& round, const Scaling& scaling,
                   Results& results) const {
    const auto count = static_cast<double>(team.gpus.size());
    const auto batch = static_cast<double>(team.batch);
    const double memory = memoryOf(team);
    const double iterations = fits(team) ? 1 / round.seconds : 0;
    const double efficiency = scaling.efficiency(team.size);
    const double waiting = (round.seconds - round.compute_s) * iterations;
    results.row("gpu_training", {{"driver", name()},
                                 {"gpus", count},
                                 {"batch", batch},
                                 {"memory_bytes", memory},
                                 {"out_of_memory", fits(team) ? 0 : 1},
                                 {"time_s", round.seconds},
                                 {"compute_s", round.compute_s},
                                 {"samples_per_s", batch * iterations},
                                 {"efficiency", efficiency}});
    const std::string start =
        column(count, 6, 0) + column(batch, 8, 0) + column(memory / 0x1p30, 14, 2);
    if (!fits(team)) {
      results.note(start + "  out of memory");
      return;
    }
    results.note(start + column(iterations, 14, 2) + column(batch * iterations, 12, 1) +
                 scaling.efficiencyColumn(team.size) + column(100 * waiting, 8, 1) + "%");
    if (&team != &teams_.back()) return;
    results.most("time_s", round.seconds);
    results.least("gpu_iterations_per_s", iterations);
    results.sum("gpu_samples_per_s", batch * iterations);
    if (!std::isnan(efficiency)) results.least("gpu_scaling_efficiency", efficiency);
    results.most("gpu_waiting_share", waiting);
  }

  std::vector<Team> teams_;
};

Element describeTrainer() {
  Element described = Training::describe(
      "Times an iteration of data-parallel training, with a host thread for each GPU.",
      {Param::flag("curve", "on", "Also run on the first 1, 2, 4 and so on of the GPUs.")
           .needs("2 or more GPUs", hasSeveralGpus)},
      {{"time_s", "s", "Of an iteration on all the GPUs. Absent if it does not fit in memory."},
       {"gpu_iterations_per_s", "1/s", "On all the GPUs."},
       {"gpu_samples_per_s", "1/s", "Of all the GPUs together."},
       {"gpu_scaling_efficiency", "share",
        "Samples a second for each GPU, over the same on the fewest GPUs that ran. Absent if no "
        "fewer ran."},
       {"gpu_waiting_share", "share", "Of the iteration, in which the busiest GPU runs no layer."},
       {"gpu_intensity", "", "Activations in the batch of all GPUs, over parameters."},
       {"gpu_intensity_per_gpu", "", "Activations in one GPU's samples, over parameters."},
       {"gpu_rings", "", "Rings in use."}},
      [](const Params& params) {
        return Library::Use{Training::collectivesOf(params, Operation::AllReduce)};
      });
  described.build = buildModel<Trainer>;
  return described;
}

const bool kRegistered = addElement("gpu_trainer", describeTrainer);

}  // namespace
}  // namespace orrery::gpu_node
