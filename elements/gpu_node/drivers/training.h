// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <string>
#include <vector>

#include "gpu_node/drivers/driver.h"
#include "gpu_node/drivers/layers.h"

namespace orrery::gpu_node {

/// Data-parallel training with a host thread for each GPU: what one node and a cluster share.
class Training : public Driver {
 public:
  /// `params` must have the flag `curve`. `use_of` says what the driver asks of the library.
  static Element describe(std::string help, const std::vector<Param>& params,
                          std::vector<MeasureInfo> metrics, Library::Use (*use_of)(const Params&));
  /// The smallest and the largest collective that an iteration may run within a node, if each sum
  /// is divided into `parts`.
  static std::vector<Collective> collectivesOf(const Params& params, Operation operation,
                                               size_t parts = 1);

 protected:
  enum : uint8_t { ComputeStream, GradientStream, InputStream, NetworkStream, ResultStream };

  /// The GPUs that share a batch.
  struct Team {
    /// Those of this node.
    Gpus gpus;
    Library library;
    uint64_t batch;
    /// With those of other nodes, and the place of `gpus` among them.
    size_t size;
    size_t first = 0;

    double samplesOf(size_t place) const {
      return static_cast<double>(Range{0, batch}.part(place, size).bytes);
    }
  };

  Training(Context& context, const Params& params, size_t nodes);

  /// Rising to `most`: the powers of two before it, if a curve is wanted.
  std::vector<size_t> teamSizes(size_t most) const;
  uint64_t batchFor(size_t gpu_count) const { return batch_ * (weak_ ? gpu_count : 1); }
  /// Makes the calls of an iteration, or none if it does not fit.
  void iterate(const Team& team);
  /// Sums a stretch of the gradients, which lie in the order of the backward pass. Returns the mark
  /// of the last command that every GPU must wait for.
  virtual Command::Mark sum(const Team& team, const Range& gradients, Command::Mark computed);
  /// Where the gradients of each layer with parameters end.
  std::vector<double> gradientEnds() const;

  /// On the fullest GPU.
  double memoryOf(const Team& team) const { return memoryFor(team.samplesOf(team.size - 1)); }
  bool fits(const Team& team) const { return memoryOf(team) <= memoryCapacity(); }
  double intensityOf(const Team& team) const {
    return activations_ * static_cast<double>(team.batch) / parameters_;
  }
  void reportMemory(const Team& team, Results& results) const;

 private:
  double memoryFor(double samples) const;
  void fetchNextBatch(const Team& team);
  Command::Mark pass(const Team& team, const Layer& layer, bool backward);

  std::vector<Layer> layers_;
  double value_size_;
  uint64_t batch_;
  bool weak_;
  double activations_ = 0;
  double parameters_ = 0;
};

}  // namespace orrery::gpu_node
