// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/element.h"
#include "gpu_node/drivers/time_split.h"
#include "gpu_node/library.h"

namespace orrery::gpu_node {

/// A program on the host that times some rounds of work. In each it makes all its calls without
/// waiting, and then waits until every GPU is done.
class Driver : public Model {
 public:
  /// The declarations that every driver has, with its own parameters and metrics.
  static Element describe(std::string help, const std::vector<Param>& params,
                          const std::vector<MeasureInfo>& metrics);

  void receive(Port port, MessagePtr message) final;
  void finish(Results& results) final;
  void serialize(Archive& archive) final;

 protected:
  /// What a round came to.
  struct Round {
    double seconds = 0;
    /// Of the GPU that ran kernels for longest.
    double compute_s = 0;
    TimeSplit split;
    CriticalPath path;
    uint64_t checked_bytes = 0;
    uint64_t wrong_bytes = 0;
  };

  /// With `thread_per_gpu`, calls for different GPUs do not wait for each other.
  Driver(Context& context, Params params, bool thread_per_gpu);

  virtual size_t roundCount() const = 0;
  /// Makes the calls of a round. It may make none.
  virtual void call(size_t round) = 0;
  /// The round that the timeline shows, if any.
  virtual std::optional<size_t> tracedRound() const { return roundCount() - 1; }
  virtual void report(const std::vector<Round>& rounds, Results& results) const = 0;

  /// Names the next piece of work. All GPUs' commands for it bear this mark.
  Command::Mark mark(uint32_t stream, std::string label);
  /// One call of the host's, after which the GPU gets the command.
  void launch(Address gpu, Command command);
  /// The same, as a part of the last call.
  void launchToo(Address gpu, Command command);
  /// Launches it on each of its GPUs, and checks what they end with. The root waits for
  /// `root_after`, if that is given, in place of `after`.
  Command::Mark launch(const Library& library, const Collective& collective, uint32_t stream,
                       Command::Mark after = {}, std::optional<Command::Mark> root_after = {});
  /// Launches a GPU's part in a sum across nodes, and checks that `bytes` end with `tally`.
  void launchAcross(Address gpu, Command command, uint64_t bytes, uint64_t tally);
  /// A copy between a GPU and its socket's memory.
  Command hostCopy(Address gpu, uint64_t bytes, bool to_host) const;
  /// Throws InputError unless a buffer of the parameter `size` fits in each GPU.
  void requireRoom(double bytes) const;
  /// Fails the run if any collective has left a wrong result.
  void reportWrongBytes(Results& results) const;
  /// Stores the round's critical path in a table. Returns a line that names what limits it.
  std::string reportLimit(const Round& round, Results& results) const;

  const std::string& name() const { return context_.name(); }
  const Params& params() const { return params_; }
  const Wiring& wiring() const { return wiring_; }
  /// Those that the parameters chose, by rank.
  const Gpus& gpus() const { return gpus_; }
  /// The least among them. It is known from the first round on.
  double memoryCapacity() const { return memory_capacity_; }

 private:
  struct Work {
    std::string label;
    std::optional<Collective> collective;
    /// Unless 0, what each piece of a sum across nodes must come to.
    uint64_t tally = 0;
    Activity activity = Activity::Kernel;
    void serialize(Archive& archive) { archive(label, collective, tally, activity); }
  };

  struct Span {
    Address gpu = 0;
    std::string track;
    std::string label;
    Time start = 0;
    Time end = 0;
    void serialize(Archive& archive) { archive(gpu, track, label, start, end); }
  };

  void takeDone(Address gpu, Done& done);
  void startRounds();
  bool isTraced() const { return tracedRound() == rounds_.size() - 1; }
  Time& threadOf(Address gpu) { return threads_free_[thread_per_gpu_ ? gpu : 0]; }

  Context& context_;
  Params params_;
  Wiring wiring_;
  Gpus gpus_;
  bool thread_per_gpu_;
  Time call_time_;

  double memory_capacity_ = 1e300;
  /// Messages still to come: at first the GPUs' properties, and then those of a round.
  size_t awaited_;
  std::vector<Round> rounds_;
  Time round_start_ = 0;
  uint32_t last_id_ = 0;
  std::map<uint32_t, Work> work_;
  /// By GPU, in this round.
  std::vector<Time> threads_free_;
  std::vector<Time> compute_;
  Activities activities_;
  std::vector<Span> timeline_;
};

/// The GPUs that a driver's parameters choose, by rank.
Gpus chosenGpus(const Params& params);
bool hasSeveralGpus(const Params& params);
/// From a driver's `min_size`, doubling, to its `size`.
std::vector<uint64_t> chosenSizes(const Params& params);
/// Answers a tool that asks which ways a driver's data would take, with a list in JSON.
void writeWays(const std::set<std::string>& ways, std::ostream& out);

/// As `printf` would print a number, for tables of fixed width.
std::string column(double value, int width, int decimals);
std::string column(const std::string& text, int width);

}  // namespace orrery::gpu_node
