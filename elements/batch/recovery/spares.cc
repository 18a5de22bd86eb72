// SPDX-License-Identifier: BSD-3-Clause
#include "batch/recovery/spares.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace orrery::batch {
namespace {

constexpr int64_t kIdle = -1;

}  // namespace

Spares::Spares(const std::vector<uint32_t>& nodes, size_t spares, const std::string& method)
    : dimensions_(method.front() - '0') {
  const size_t slots = nodes.size() - spares;
  const bool has_rows = spares > 0 && slots % spares == 0;
  if (!has_rows && dimensions_ > 0) {
    throw InputError("sliding is ", method, ", so its ", slots,
                     " nodes must form equal rows, one for each of its ", spares, " spares");
  }
  const size_t rows = has_rows ? spares : 1;
  const size_t width = slots / rows;
  columns_ = static_cast<int64_t>(nodes.size() / rows);
  for (size_t row = 0, spare = slots; row < rows; ++row) {
    for (size_t column = 0; column < nodes.size() / rows; ++column) {
      const size_t place = column < width ? (row * width) + column : spare++;
      nodes_.push_back(nodes[place]);
      slots_.push_back(column < width ? static_cast<int64_t>(place) : kIdle);
    }
  }
}

/// The chain passes over nodes that are down. It is empty if it meets no idle node.
Spares::Chain Spares::chainFrom(int64_t row, int64_t column, Step step,
                                const IsDown& is_down) const {
  const int64_t rows = static_cast<int64_t>(nodes_.size()) / columns_;
  Chain chain;
  for (; row >= 0 && row < rows && column >= 0 && column < columns_;
       row += step.down, column += step.right) {
    const auto cell = static_cast<size_t>((row * columns_) + column);
    if (!chain.empty() && is_down(nodes_[cell])) continue;
    chain.push_back(cell);
    if (slots_[cell] == kIdle) return chain;
  }
  return {};
}

/// Of the four directions, this takes the one that moves the fewest slots.
std::vector<Spares::Chain> Spares::slide(size_t cell, bool moves_all_lines,
                                         const IsDown& is_down) const {
  const int64_t row = static_cast<int64_t>(cell) / columns_;
  const int64_t column = static_cast<int64_t>(cell) % columns_;
  std::vector<Chain> best;
  size_t fewest = SIZE_MAX;
  for (const Step step : std::array<Step, 4>{{{0, 1}, {0, -1}, {1, 0}, {-1, 0}}}) {
    const bool along_rows = step.down == 0;
    const int64_t lines = along_rows ? static_cast<int64_t>(nodes_.size()) / columns_ : columns_;
    std::vector<Chain> chains;
    size_t moved = 0;
    for (int64_t line = 0; line < lines && moved < fewest; ++line) {
      if (!moves_all_lines && line != (along_rows ? row : column)) continue;
      chains.push_back(
          chainFrom(along_rows ? line : row, along_rows ? column : line, step, is_down));
      moved = chains.back().empty() ? SIZE_MAX : moved + chains.back().size();
    }
    if (moved >= fewest) continue;
    fewest = moved;
    best = std::move(chains);
  }
  return best;
}

Spares::Chain Spares::jump(size_t cell, const IsDown& is_down) const {
  const auto distance = [&](size_t other) {
    const auto [from, to] = std::pair<int64_t, int64_t>(cell, other);
    return std::abs((from / columns_) - (to / columns_)) +
           std::abs((from % columns_) - (to % columns_));
  };
  Chain chain;
  for (size_t other = 0; other < nodes_.size(); ++other) {
    if (slots_[other] == kIdle && !is_down(nodes_[other]) &&
        (chain.empty() || distance(other) < distance(chain.back())))
      chain = {cell, other};
  }
  return chain;
}

bool Spares::substitute(const IsDown& is_down) {
  for (size_t cell = 0; cell < nodes_.size(); ++cell) {
    if (slots_[cell] == kIdle || !is_down(nodes_[cell])) continue;
    std::vector<Chain> chains;
    for (int64_t dimensions = dimensions_; dimensions > 0 && chains.empty(); --dimensions)
      chains = slide(cell, dimensions == 2, is_down);
    if (chains.empty()) chains = {jump(cell, is_down)};
    if (chains.front().empty()) return false;
    for (const Chain& chain : chains) {
      for (size_t place = chain.size() - 1; place > 0; --place)
        std::swap(slots_[chain[place]], slots_[chain[place - 1]]);
    }
  }
  return true;
}

std::vector<uint32_t> Spares::placement() const {
  std::vector<uint32_t> placement(slots_.size() - std::count(slots_.begin(), slots_.end(), kIdle));
  for (size_t cell = 0; cell < nodes_.size(); ++cell) {
    if (slots_[cell] != kIdle) placement[slots_[cell]] = nodes_[cell];
  }
  return placement;
}

bool Spares::hasSlotOn(uint32_t node) const {
  return slots_.at(std::find(nodes_.begin(), nodes_.end(), node) - nodes_.begin()) != kIdle;
}

}  // namespace orrery::batch
