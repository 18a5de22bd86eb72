// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/uncore.h"

namespace orrery::knl_memory {

std::vector<Param> Uncore::params() {
  return Mesh::params() +
         std::vector{
             // Assumed. Only its sum with a tier's latency is calibrated.
             Param::quantity("tile_latency", "s", "35ns",
                             "A miss spends this long in the tile's caches and in the directory.")
                 .atMost("10us"),
             Param::integer("remote_buffers", "",
                            "A quadrant can have this many requests in flight to the controllers "
                            "of other quadrants. By default there is no such limit.")
                 .atLeast("1")
                 .atMost("1e6"),
         };
}

Uncore::Uncore(const Params& params, const Chip& chip, MemorySide& memory)
    : memory_(memory),
      mesh_(params, chip, memory),
      tile_latency_(picos(params.number("tile_latency"))),
      lookahead_(after(0, tile_latency_)) {
  if (params.has("remote_buffers")) {
    remote_buffers_.assign(Chip::kQuadrants, Gate(params.integer("remote_buffers")));
    // An answer frees a buffer for a request of the same step.
    lookahead_ = 1;
  }
}

inline void Uncore::keep(const Trip& trip) {
  if (trip.id >= kept_.size()) kept_.resize(trip.id + 1);
  kept_[trip.id] = trip;
}

/// Each stage is a short loop over the whole batch, so that the host overlaps the work and the
/// cache misses of several requests.
[[gnu::flatten]] void Uncore::serve(Step end) {
  findWays();
  if (remote_buffers_.empty()) {
    for (const Trip& trip : batch_) {
      runMemory(trip.made);
      submit(trip.made, trip);
    }
    runMemory(end - 1);
  } else {
    serveThroughBuffers(end - 1);
  }
  batch_.clear();
  deliverReplies();
}

inline void Uncore::findWays() {
  const bool has_cache = memory_.map().cache_lines > 0;
  if (has_cache) {
    for (const Trip& trip : batch_) memory_.prefetchFrame(trip.location.line);
  }
  for (Trip& trip : batch_) memory_.locate(trip.location.line, trip.location);
  if (has_cache) {
    for (const Trip& trip : batch_) memory_.prefetchSet(trip.location.line);
  }
  for (Trip& trip : batch_) trip.way += mesh_.roundTrip(trip.tile, trip.location);
}

inline void Uncore::deliverReplies() {
  for (Reply& reply : replies_) {
    reply.wait = std::max(reply.wait, mesh_.carry(reply.step * kStep, reply.route));
  }
  for (const Reply& reply : replies_) {
    completions_.add(after(reply.step, reply.wait + reply.rest), reply.id);
  }
  replies_.clear();
}

[[gnu::noinline]] void Uncore::serveThroughBuffers(Step step) {
  runMemory(step);
  for (const uint32_t id : completed_) {
    Gate* const buffers = remoteBuffersOf(kept_[id]);
    if (const auto next = buffers ? buffers->leave(step * kStep) : std::nullopt)
      submit(step, kept_[*next]);
  }
  completed_.clear();
  for (const Trip& trip : batch_) {
    keep(trip);
    Gate* const buffers = remoteBuffersOf(trip);
    if (!buffers || buffers->enter(step * kStep, trip.id)) submit(step, trip);
  }
}

Gate* Uncore::remoteBuffersOf(const Trip& trip) {
  const uint32_t from = mesh_.tile(trip.tile).quadrant;
  const uint32_t to = mesh_.controller(trip.location.controller).quadrant;
  return from == to ? nullptr : &remote_buffers_[from];
}

inline void Uncore::runMemory(Step last) {
  while (memory_.nextStep() <= last) {
    const Step step = memory_.nextStep();
    if (const auto late = memory_.runNext()) answer(step, kept_[late->id], late->answer);
  }
}

inline void Uncore::submit(Step step, const Trip& trip) {
  if (const auto known = memory_.submit(step, trip.location, trip.kind, trip.id)) {
    answer(step, trip, *known);
  } else {
    keep(trip);
  }
}

inline void Uncore::answer(Step step, const Trip& trip, const MemorySide::Answer& answer) {
  const uint32_t route =
      mesh_.routeOf(trip.tile, trip.location.controller, trip.kind == MemorySide::Kind::Read);
  replies_.emplace_back() = {step, answer.wait, answer.latency + trip.way, trip.id, route};
}

}  // namespace orrery::knl_memory
