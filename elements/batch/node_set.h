// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/archive.h"

namespace orrery::batch {

/// This is a set of a cluster's nodes, by their places in it. Two sets that are combined must have
/// the same `bound`.
class NodeSet {
 public:
  explicit NodeSet(size_t bound = 0) : words_((bound + 63) / 64) {}

  bool contains(uint32_t node) const { return (words_[node / 64] & bit(node)) != 0; }
  void insert(uint32_t node) { words_[node / 64] |= bit(node); }
  void erase(uint32_t node) { words_[node / 64] &= ~bit(node); }
  void insert(const NodeSet& other) {
    for (size_t word = 0; word < words_.size(); ++word) words_[word] |= other.words_[word];
  }
  void erase(const NodeSet& other) {
    for (size_t word = 0; word < words_.size(); ++word) words_[word] &= ~other.words_[word];
  }
  /// Returns the nodes that are in both sets.
  NodeSet within(NodeSet other) const {
    for (size_t word = 0; word < words_.size(); ++word) other.words_[word] &= words_[word];
    return other;
  }
  bool isEmpty() const {
    return std::all_of(words_.begin(), words_.end(), [](uint64_t word) { return word == 0; });
  }
  bool intersects(const NodeSet& other) const {
    bool found = false;
    visitCommon(other, [&](uint32_t /*node*/) { return !(found = true); });
    return found;
  }

  /// Calls `visit` for the nodes of both sets in rising order, until it returns false.
  template <class Visit>
  void visitCommon(const NodeSet& other, const Visit& visit) const {
    for (uint32_t word = 0; word < words_.size(); ++word) {
      for (uint64_t bits = words_[word] & other.words_[word]; bits != 0; bits &= bits - 1) {
        if (!visit((word * 64) + __builtin_ctzll(bits))) return;
      }
    }
  }

  void serialize(Archive& archive) { archive(words_); }

 private:
  static uint64_t bit(uint32_t node) { return uint64_t{1} << (node % 64); }

  std::vector<uint64_t> words_;
};

}  // namespace orrery::batch
