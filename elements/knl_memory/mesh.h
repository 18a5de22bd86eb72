// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "knl_memory/chip.h"
#include "knl_memory/link_queues.h"
#include "knl_memory/memory_side.h"

namespace orrery::knl_memory {

/// The grid that joins tiles and controllers. A message goes along its column, then along its row.
///
/// Each quadrant is a block of tiles. A tier with four or more controllers has them on the top and
/// bottom edges, from the corners inward; fewer sit at the ends of the middle row.
class Mesh {
 public:
  struct alignas(16) Stop {
    uint32_t x;
    uint32_t y;
    uint32_t quadrant;
  };

  /// One direction between two neighbouring stops.
  struct Link {
    uint32_t x;
    uint32_t y;
    uint32_t to_x;
    uint32_t to_y;
    /// It carried data for this long.
    Picos busy;
  };

  static std::vector<Param> params();
  Mesh(const Params& params, const Chip& chip, const MemorySide& memory);

  /// Returns the time to the line's directory, on to the controller and back, with no queue in the
  /// way.
  Picos roundTrip(uint32_t tile, const MemorySide::Location& location) const {
    const Span& homes = directories_[location.controller];
    const uint32_t home = homes.first + spread(location.line * kHomeSalt, homes.count);
    const uint32_t controller = tiles_ + location.controller;
    return latency(tile, home) + latency(controller, home) + latency(controller, tile);
  }

  /// Returns the index of the route that data takes.
  uint32_t routeOf(uint32_t tile, uint32_t controller, bool to_tile) const {
    return (2 * ((controller * tiles_) + tile)) + (to_tile ? 1 : 0);
  }

  /// Moves a line of data along a route, and returns the longest of its waits for links.
  Picos carry(Picos now, uint32_t route) { return queues_.carry(now, route); }

  const Stop& tile(uint32_t index) const { return stops_[index]; }
  const Stop& controller(uint32_t index) const { return stops_[tiles_ + index]; }
  std::vector<Link> links() const;
  void serialize(Archive& archive) { archive(queues_); }

 private:
  /// Keeps the choice of a directory apart from that of a channel.
  static constexpr uint64_t kHomeSalt = 0x2545f4914f6cdd1dU;

  struct Span {
    uint32_t first;
    uint32_t count;
  };

  Stop inQuadrant(uint32_t quadrant, uint32_t from_side, uint32_t from_edge) const;
  void addControllers(uint32_t count, const Chip& chip, uint32_t regions);
  /// Returns the numbers of the links on the way, and enters those links into `links_`.
  std::vector<uint32_t> layRoute(Stop from, const Stop& to);
  uint32_t numberOf(const Link& link) const;
  bool joinsSockets(const Link& link) const {
    return two_sockets_ && link.x != link.to_x && link.x + link.to_x == columns_ - 1;
  }
  Picos lineTime(const Link& link) const {
    return joinsSockets(link) ? socket_line_time_ : line_time_;
  }
  Picos latency(uint32_t from, uint32_t to) const {
    return latencies_[(from * stops_.size()) + to];
  }

  uint32_t tiles_;
  uint32_t columns_;
  uint32_t rows_;
  bool two_sockets_;
  Picos line_time_;
  Picos socket_line_time_;
  /// The tiles come first, and then the controllers.
  std::vector<Stop> stops_;
  /// The directories of each controller's lines are spread over these tiles.
  std::vector<Span> directories_;
  std::vector<uint32_t> latencies_;
  /// Each link is at the index that `numberOf` gives.
  std::vector<Link> links_;
  LinkQueues queues_;
};

}  // namespace orrery::knl_memory
