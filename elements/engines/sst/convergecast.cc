// SPDX-License-Identifier: BSD-3-Clause
#include <sst/core/sst_config.h>

#include "engines/sst/convergecast.h"

#include <memory>
#include <utility>

namespace orrery::sst {

void Convergecast::add(const Outcome& outcome) {
  (held_ ? *held_ : held_.emplace()).merge(outcome);
}

void Convergecast::hear(SST::Link* link, const Share& share) {
  ++shares_heard_;
  if (share.root < root_) {
    root_ = share.root;
    toward_root_ = link;
    has_news_ = true;
  }
  if (share.has_outcome) add(share.outcome);
}

void Convergecast::noteOutsiders(size_t links) {
  Outcome outcome;
  outcome.has_outsiders = shares_heard_ < links;
  if (outcome.has_outsiders) add(outcome);
}

void Convergecast::speak(const std::vector<SST::Link*>& links) {
  for (SST::Link* const link : links) {
    const bool passes_on = link == toward_root_ && held_;
    if (!has_news_ && !passes_on) continue;
    auto share = std::make_unique<Share>();
    share->root = root_;
    share->has_outcome = passes_on;
    if (passes_on) share->outcome = *std::exchange(held_, std::nullopt);
    link->sendUntimedData(new Event(std::move(share)));
  }
  has_news_ = false;
}

}  // namespace orrery::sst
