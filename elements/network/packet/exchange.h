// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "network/packet/batch.h"
#include "network/packet/layout.h"

namespace orrery::network {

/// The batches that a component's shards are filling: one for each of its layout's destinations.
class Exchange {
 public:
  explicit Exchange(const Layout& layout) : layout_(layout), open_(layout.destinations.size()) {}

  const Layout& layout() const { return layout_; }

  Batch& to(uint16_t destination) {
    if (!open_[destination]) open(destination);
    return *open_[destination];
  }
  /// Returns null if nothing is bound for that destination.
  std::unique_ptr<Batch> take(size_t destination) { return std::move(open_[destination]); }

  /// Keeps a batch that has been read, to be filled again.
  void recycle(std::unique_ptr<Batch> batch) {
    batch->clear();
    if (spare_.size() < open_.size()) spare_.push_back(std::move(batch));
  }

 private:
  [[gnu::noinline]] void open(uint16_t destination) {
    if (spare_.empty()) spare_.push_back(std::make_unique<Batch>());
    open_[destination] = std::move(spare_.back());
    spare_.pop_back();
    open_[destination]->shard = layout_.destinations[destination].first_router;
  }

  const Layout& layout_;
  std::vector<std::unique_ptr<Batch>> open_;
  std::vector<std::unique_ptr<Batch>> spare_;
};

}  // namespace orrery::network
