// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "knl_memory/memory_side.h"
#include "knl_memory/mesh.h"

namespace orrery::knl_memory {

/// Takes a tile's request over the mesh to the memory side, and brings the answer back.
///
/// A request takes its place in the queues of its controller and its links as it is made, and waits
/// for the longest; the time of its way is added to that. So it costs one event.
///
/// No answer comes sooner than `lookahead` steps after its request. So the tiles may run that far
/// by themselves, and their requests are then served as a batch, which is quicker for the host.
class Uncore {
 public:
  static std::vector<Param> params();
  Uncore(const Params& params, const Chip& chip, MemorySide& memory);

  Step lookahead() const { return lookahead_; }

  /// Adds a request to the batch. `line` is physical. `lead` is how long after `step` the tile
  /// really makes the request. `id` is small, and unique among the requests in flight.
  void request(Step step, Picos lead, uint32_t tile, uint64_t line, MemorySide::Kind kind,
               uint32_t id) {
    Trip& trip = batch_.emplace_back();
    trip.location.line = line;
    trip.made = step;
    trip.way = lead + tile_latency_;
    trip.id = id;
    trip.tile = static_cast<uint16_t>(tile);
    trip.kind = kind;
  }

  /// Serves the batch, and runs the memory side, in the steps before `end`.
  void serve(Step end);
  /// The next step at which a request is complete, or the memory side has something to do.
  Step nextStep() const { return std::min(nextCompletion(), memory_.nextStep()); }

  Step nextCompletion() const { return completions_.next(); }
  /// Returns the id of a request that is complete at that step.
  uint32_t takeCompleted() {
    const uint32_t id = completions_.take();
    if (!remote_buffers_.empty()) completed_.push_back(id);
    return id;
  }

  const Mesh& mesh() const { return mesh_; }
  const std::vector<Gate>& remoteBuffers() const { return remote_buffers_; }
  /// The batch must be empty.
  void serialize(Archive& archive) { archive(mesh_, remote_buffers_, kept_, completions_); }

 private:
  struct alignas(64) Trip {
    MemorySide::Location location;
    Step made;
    /// The trip takes this long outside the queues and the memory.
    Picos way;
    uint32_t id;
    uint16_t tile;
    MemorySide::Kind kind;
  };

  /// A request that the memory has answered at `step`, before its data has crossed the mesh.
  struct Reply {
    Step step;
    Picos wait;
    /// The trip takes this long beside its longest wait.
    Picos rest;
    uint32_t id;
    uint32_t route;
  };

  void findWays();
  void deliverReplies();
  void keep(const Trip& trip);
  /// Runs the memory side up to and with the step `last`.
  void runMemory(Step last);
  void serveThroughBuffers(Step step);
  Gate* remoteBuffersOf(const Trip& trip);
  void submit(Step step, const Trip& trip);
  void answer(Step step, const Trip& trip, const MemorySide::Answer& answer);

  MemorySide& memory_;
  Mesh mesh_;
  Picos tile_latency_;
  Step lookahead_;
  /// Each quadrant has one, unless there is no such limit.
  std::vector<Gate> remote_buffers_;
  std::vector<Trip> batch_;
  /// These trips are needed after their batch, for a late answer or a remote buffer. Ids index
  /// them.
  std::vector<Trip> kept_;
  std::vector<Reply> replies_;
  Agenda completions_;
  /// These requests are complete, and have yet to give back their remote buffers.
  std::vector<uint32_t> completed_;
};

}  // namespace orrery::knl_memory
