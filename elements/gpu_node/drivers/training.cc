// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/drivers/training.h"

#include <algorithm>
#include <cmath>

namespace orrery::gpu_node {
namespace {

// Stochastic gradient descent with momentum keeps a weight, a gradient and a velocity for each
// parameter. An update reads all three and writes two, with two multiplications and two additions.
constexpr double kValuesPerParameter = 3;
constexpr double kUpdateAccesses = 5;
constexpr double kUpdateFlop = 4;

}  // namespace

Element Training::describe(std::string help, const std::vector<Param>& params,
                           std::vector<MeasureInfo> metrics,
                           Library::Use (*use_of)(const Params&)) {
  const auto has_team = [use_of](const Params& given) {
    return hasSeveralGpus(given) || use_of(given).crosses_nodes;
  };
  metrics.insert(
      metrics.end(),
      {{"gpu_memory_needed_bytes", "B", "On the fullest GPU."},
       {"gpu_out_of_memory", "", "1 if a GPU needs more memory than it has, and else 0."},
       {"gpu_wrong_bytes", "B",
        "Of gradients that were not summed exactly once. Any fails the run."}});
  return Driver::describe(
      std::move(help),
      std::vector{
          Param::text("layers", Param::kRequired,
                      "A line for each layer: its forward FLOP, inputs and activations for one "
                      "sample, its parameters, and its name. A first layer with neither FLOP nor "
                      "parameters is the input, which comes from the host."),
          Param::integer("batch", "256", "Samples in an iteration.").atLeast("1").atMost("1e9"),
          Param::choice("scaling", {"strong", "weak"}, "strong",
                        "strong divides the batch among the GPUs; weak gives it to each.")
              .needs("2 or more GPUs", has_team),
          Param::flag("overlap", "off", "Sum the gradients during the backward pass.")
              .needs("2 or more GPUs", has_team),
          Param::quantity("bucket_size", "B", "4MiB",
                          "An all-reduce starts once this much is ready.")
              .needs("overlap", [](const Params& given) { return given.flag("overlap"); }),
          Param::quantity("value_size", "B", "4B", "Of a parameter and of an activation.")
              .positive()
              .atMost("16B"),
          Param::number("activation_copies", "2",
                        "Values in memory for each activation: itself and its gradient. Raise it "
                        "for a framework's workspace.")
              .positive()
              .atMost("100")} +
          params + Library::params(use_of),
      metrics);
}

std::vector<Collective> Training::collectivesOf(const Params& params, Operation operation,
                                                size_t parts) {
  const Gpus gpus = chosenGpus(params);
  if (gpus.size() == 1) return {};
  double parameters = 0;
  for (const Layer& layer : parseLayers(params.text("layers"))) parameters += layer.parameters;
  // The limit keeps the conversion defined for a model that no GPU could hold.
  const double bytes = std::min(std::ceil(parameters * params.number("value_size")), 0x1p62);
  const uint64_t largest = divideUp(static_cast<uint64_t>(bytes), parts);
  const uint64_t smallest = params.flag("overlap") ? 1 : static_cast<uint64_t>(bytes) / parts;
  return {{operation, smallest, gpus, gpus.front()}, {operation, largest, gpus, gpus.front()}};
}

Training::Training(Context& context, const Params& params, size_t nodes)
    : Driver(context, params, true),
      layers_(parseLayers(params.text("layers"))),
      value_size_(params.number("value_size")),
      batch_(params.integer("batch")),
      weak_(params.text("scaling") == "weak") {
  if (!weak_ && batch_ < nodes * gpus().size()) {
    throw InputError("batch is ", batch_, ", but each of ", nodes * gpus().size(),
                     " GPUs needs a sample; raise it, or use fewer GPUs");
  }
  for (const Layer& layer : layers_) {
    activations_ += layer.activations;
    parameters_ += layer.parameters;
  }
}

std::vector<size_t> Training::teamSizes(size_t most) const {
  std::vector<size_t> counts;
  for (size_t count = 1; params().flag("curve") && count < most; count *= 2) {
    counts.push_back(count);
  }
  counts.push_back(most);
  return counts;
}

void Training::iterate(const Team& team) {
  if (!fits(team)) return;
  const bool has_input = layers_.front().flop == 0 && layers_.front().parameters == 0;
  if (has_input) fetchNextBatch(team);
  const size_t first = has_input ? 1 : 0;
  for (size_t index = first; index < layers_.size(); ++index) pass(team, layers_[index], false);

  Command::Mark summed;
  Range bucket;
  double unsummed = 0;
  for (size_t index = layers_.size(); index-- > first;) {
    const Command::Mark computed = pass(team, layers_[index], true);
    unsummed += value_size_ * layers_[index].parameters;
    const bool full = params().flag("overlap") && unsummed >= params().number("bucket_size");
    if (team.size > 1 && unsummed > 0 && (full || index == first)) {
      bucket = {bucket.offset + bucket.bytes,
                static_cast<uint64_t>(std::ceil(std::exchange(unsummed, 0)))};
      summed = sum(team, bucket, computed);
    }
  }

  Command update;
  update.mark = mark(ComputeStream, "update");
  update.after = summed;
  update.flop = kUpdateFlop * parameters_;
  update.memory_bytes = kUpdateAccesses * value_size_ * parameters_;
  for (const Address gpu : team.gpus) launch(gpu, update);
}

Command::Mark Training::sum(const Team& team, const Range& gradients, Command::Mark computed) {
  return launch(team.library, {Operation::AllReduce, gradients.bytes, team.gpus, team.gpus.front()},
                GradientStream, computed);
}

std::vector<double> Training::gradientEnds() const {
  std::vector<double> ends;
  double end = 0;
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    if (layer->parameters > 0) ends.push_back(end += value_size_ * layer->parameters);
  }
  return ends;
}

void Training::fetchNextBatch(const Team& team) {
  const Command::Mark own = mark(InputStream, "next batch");
  for (size_t rank = 0; rank < team.gpus.size(); ++rank) {
    const double bytes =
        value_size_ * layers_.front().activations * team.samplesOf(team.first + rank);
    if (bytes < 1) continue;
    Command command = hostCopy(team.gpus[rank], static_cast<uint64_t>(bytes), false);
    command.mark = own;
    launch(team.gpus[rank], std::move(command));
  }
}

/// Going backward, a layer with parameters finds their gradient and that of its input, each at the
/// cost of the forward pass.
Command::Mark Training::pass(const Team& team, const Layer& layer, bool backward) {
  const double times = backward && layer.parameters > 0 ? 2 : 1;
  Command command;
  command.mark = mark(ComputeStream, layer.name + (backward ? " backward" : " forward"));
  for (size_t rank = 0; rank < team.gpus.size(); ++rank) {
    const double samples = team.samplesOf(team.first + rank);
    command.flop = times * samples * layer.flop;
    command.memory_bytes =
        times * value_size_ * ((samples * (layer.inputs + layer.activations)) + layer.parameters);
    launch(team.gpus[rank], command);
  }
  return command.mark;
}

double Training::memoryFor(double samples) const {
  return value_size_ * ((kValuesPerParameter * parameters_) +
                        (params().number("activation_copies") * activations_ * samples));
}

void Training::reportMemory(const Team& team, Results& results) const {
  results.most("gpu_memory_needed_bytes", memoryOf(team));
  results.most("gpu_out_of_memory", fits(team) ? 0 : 1);
  if (fits(team) || team.first > 0) return;
  const double spare = memoryCapacity() - memoryFor(0);
  const double samples = spare <= 0 ? 0 : std::floor(spare / (memoryFor(1) - memoryFor(0)));
  const double batch = samples * (weak_ ? 1 : static_cast<double>(team.size));
  results.note(concat("Out of memory: a GPU needs", column(memoryOf(team) / 0x1p30, 1, 2),
                      " GiB and has", column(memoryCapacity() / 0x1p30, 1, 2), ". ",
                      samples < 1 ? "Not even one sample fits."
                                  : "The largest batch that fits is" + column(batch, 1, 0) + "."));
}

}  // namespace orrery::gpu_node
