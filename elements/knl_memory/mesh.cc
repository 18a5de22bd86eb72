// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/mesh.h"

namespace orrery::knl_memory {
namespace {

uint32_t distance(uint32_t a, uint32_t b) { return a > b ? a - b : b - a; }
uint32_t toward(uint32_t from, uint32_t to) { return from < to ? from + 1 : from - 1; }

/// Down, up, right and left are 0 to 3.
uint32_t directionOf(const Mesh::Link& link) {
  if (link.x == link.to_x) return link.y < link.to_y ? 0 : 1;
  return link.x < link.to_x ? 2 : 3;
}

Param latencyParam(const char* name, const char* fallback, const char* help) {
  return Param::quantity(name, "s", fallback, help).atMost("10us");
}

}  // namespace

std::vector<Param> Mesh::params() {
  return {
      // Denoyelle et al., Figure 8.
      Param::integer(
          "mesh_columns", "6",
          "The mesh has this even number of columns, and as many rows as the tiles need.")
          .atLeast("2")
          .atMost("64"),
      // Assumed: a mesh at 1.7 GHz that moves 32 bytes a cycle, and takes one cycle for a hop along
      // a column and two along a row.
      latencyParam("column_hop", "0.59ns", "A hop up or down the mesh takes this long."),
      latencyParam("row_hop", "1.18ns", "A hop left or right on the mesh takes this long."),
      Param::quantity(
          "link_bandwidth", "B/s", "54.4GB/s",
          "A link between two stops of the mesh carries data at this rate, in each direction.")
          .atLeast("1MB/s")
          .atMost("4TB/s"),
      latencyParam("quadrant_latency", "0ns",
                   "A message between two quadrants takes this much longer."),
      latencyParam(
          "socket_latency", "0ns",
          "A message between the hemispheres takes this much longer, on top of quadrant_latency."),
      Param::quantity(
          "socket_bandwidth", "B/s", "",
          "If it is set, the hemispheres are two sockets, joined by one link of this rate.")
          .atLeast("1MB/s")
          .atMost("4TB/s"),
  };
}

Mesh::Mesh(const Params& params, const Chip& chip, const MemorySide& memory)
    : tiles_(chip.tiles()),
      columns_(params.integer("mesh_columns")),
      rows_((2 * ((tiles_ + (2 * columns_) - 1) / (2 * columns_))) + 3),
      two_sockets_(params.has("socket_bandwidth")),
      line_time_(picos(kLineBytes / params.number("link_bandwidth"))),
      socket_line_time_(two_sockets_ ? picos(kLineBytes / params.number("socket_bandwidth")) : 0) {
  if (columns_ % 2 != 0) throw InputError("mesh_columns is ", columns_, ", but must be even");
  std::vector<uint32_t> placed(Chip::kQuadrants);
  for (const uint32_t quadrant : chip.tile_quadrants) {
    const uint32_t index = placed[quadrant]++;
    stops_.push_back(inQuadrant(quadrant, index % (columns_ / 2), 1 + (index / (columns_ / 2))));
  }
  addControllers(memory.ddr().controllers(), chip, memory.map().directory_regions);
  addControllers(memory.mcdram().controllers(), chip, memory.map().directory_regions);

  const double row_hop = params.number("row_hop");
  const double column_hop = params.number("column_hop");
  const double quadrant_latency = params.number("quadrant_latency");
  const double socket_latency = params.number("socket_latency");
  for (const Stop& from : stops_) {
    for (const Stop& to : stops_) {
      double time = (distance(from.x, to.x) * row_hop) + (distance(from.y, to.y) * column_hop);
      if (from.quadrant != to.quadrant) time += quadrant_latency;
      if (from.quadrant / 2 != to.quadrant / 2) time += socket_latency;
      latencies_.push_back(static_cast<uint32_t>(picos(time)));
    }
  }
  std::vector<std::vector<uint32_t>> routes;
  for (size_t stop = tiles_; stop < stops_.size(); ++stop) {
    for (uint32_t tile = 0; tile < tiles_; ++tile) {
      routes.push_back(layRoute(stops_[tile], stops_[stop]));
      routes.push_back(layRoute(stops_[stop], stops_[tile]));
    }
  }
  std::vector<Picos> line_times(links_.size());
  std::transform(links_.begin(), links_.end(), line_times.begin(),
                 [&](const Link& link) { return lineTime(link); });
  queues_ = LinkQueues(line_times);
  for (const std::vector<uint32_t>& route : routes) queues_.addRoute(route);
}

std::vector<Mesh::Link> Mesh::links() const {
  const std::vector<uint64_t> carried = queues_.carried();
  std::vector<Link> links(size_t{4} * columns_ * rows_);
  for (size_t number = 0; number < links_.size(); ++number) {
    if (carried[number] == 0) continue;
    Link link = links_[number];
    link.busy = carried[number] * lineTime(link);
    links[(4 * ((link.y * columns_) + link.x)) + directionOf(link)] = link;
  }
  return links;
}

Mesh::Stop Mesh::inQuadrant(uint32_t quadrant, uint32_t from_side, uint32_t from_edge) const {
  return {quadrant < 2 ? from_side : columns_ - 1 - from_side,
          quadrant % 2 == 0 ? from_edge : rows_ - 1 - from_edge, quadrant};
}

void Mesh::addControllers(uint32_t count, const Chip& chip, uint32_t regions) {
  const uint32_t each = count / Chip::kQuadrants;
  const uint32_t region_quadrants = Chip::kQuadrants / std::min(regions, count);
  for (uint32_t index = 0; index < count; ++index) {
    const uint32_t quadrant = index * Chip::kQuadrants / count;
    stops_.push_back(each > 0 ? inQuadrant(quadrant, index % each % (columns_ / 2), 0)
                              : inQuadrant(quadrant, 0, rows_ / 2));
    const auto first_tile = [&](uint32_t of) {
      const std::vector<uint32_t>& all = chip.tile_quadrants;
      return static_cast<uint32_t>(std::lower_bound(all.begin(), all.end(), of) - all.begin());
    };
    const uint32_t region = quadrant / region_quadrants * region_quadrants;
    directories_.push_back(
        {first_tile(region), first_tile(region + region_quadrants) - first_tile(region)});
  }
}

std::vector<uint32_t> Mesh::layRoute(Stop from, const Stop& to) {
  std::vector<uint32_t> route;
  while (from.x != to.x || from.y != to.y) {
    Link link{from.x, from.y, from.x, from.y, 0};
    if (from.y != to.y) {
      link.to_y = from.y = toward(from.y, to.y);
    } else {
      link.to_x = from.x = toward(from.x, to.x);
    }
    if (joinsSockets(link)) link.y = link.to_y = rows_ / 2;
    route.push_back(numberOf(link));
    if (route.back() >= links_.size()) links_.resize(route.back() + 1);
    links_[route.back()] = link;
  }
  return route;
}

/// The links of a column in one direction have consecutive numbers, from a multiple of four. So
/// have those of a row, which come after all the columns.
uint32_t Mesh::numberOf(const Link& link) const {
  const uint32_t in_column = (rows_ + 2) / 4 * 4;
  const uint32_t in_row = (columns_ + 2) / 4 * 4;
  const uint32_t way = directionOf(link) % 2;
  if (link.x == link.to_x) return (((2 * link.x) + way) * in_column) + std::min(link.y, link.to_y);
  return (2 * columns_ * in_column) + (((2 * link.y) + way) * in_row) + std::min(link.x, link.to_x);
}

}  // namespace orrery::knl_memory
