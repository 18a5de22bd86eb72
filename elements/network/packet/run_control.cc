// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/run_control.h"

#include <utility>

#include "core/shared.h"

namespace orrery::network {
namespace {

/// A component sends its parent the summary of itself and of all below it.
struct Gathered final : MessageOf<Gathered> {
  static constexpr std::string_view kName = "network.summary";
  SpanSummary summary;
  void serialize(Archive& archive) override { archive(summary); }
};

/// A component tells its children whether another span is measured.
struct Decision final : MessageOf<Decision> {
  static constexpr std::string_view kName = "network.decision";
  bool goes_on = false;
  void serialize(Archive& archive) override { archive(goes_on); }
};

}  // namespace

RunControl::RunControl(Context& context, const Layout& layout, const std::vector<Port>& peer_ports,
                       const Params& params, Time cycle_ticks, Cycle last_cycle)
    : context_(context),
      shard_(layout.shards.front()),
      cycle_ticks_(cycle_ticks),
      last_cycle_(last_cycle),
      delay_(3 * shard_.length.crossing),
      span_(shard_.length.first) {
  if (!span_.isBounded()) return;
  parents_ = layout.spanningTree(params);
  const uint32_t parent = (*parents_)[layout.index()];
  if (parent == Layout::kOutsideTree) return;
  is_root_ = parent == layout.index();
  for (size_t place = 0; place < layout.peers.size(); ++place) {
    if (layout.peers[place] == parent) parent_ = peer_ports[place];
    if ((*parents_)[layout.peers[place]] == layout.index()) children_.push_back(peer_ports[place]);
  }
  is_measuring_ = true;
  if (shard_.length.mode == RunLength::Mode::Fixed) halt_ = span_.end;
  if (isAutomatic()) halt_ = span_.end + delay_;
  context.timeBase().ticks(static_cast<double>(span_.end + delay_) * shard_.hardware.cycle_seconds);
  context.hold();
}

void RunControl::closeSpan(const SpanSummary& own) {
  is_measuring_ = false;
  gather(own);
}

void RunControl::receive(Message& message) {
  if (const Gathered* const below = message.is<Gathered>()) {
    gather(below->summary);
  } else {
    follow(message.as<Decision>().goes_on);
  }
}

void RunControl::gather(const SpanSummary& summary) {
  gathered_.merge(summary);
  if (++summaries_ <= children_.size()) return;
  summaries_ = 0;
  auto up = std::make_unique<Gathered>();
  up->summary = std::exchange(gathered_, {});
  if (parent_) {
    context_.send(*parent_, std::move(up), 0);
    return;
  }
  convergence_.emplace(shard_, span_, up->summary);
  follow(isAutomatic() && convergence_->asksForMore() && nextSpan().end + delay_ <= last_cycle_);
}

void RunControl::follow(bool goes_on) {
  for (const Port child : children_) {
    auto decision = std::make_unique<Decision>();
    decision->goes_on = goes_on;
    context_.send(child, std::move(decision), 0);
  }
  if (goes_on) {
    span_ = nextSpan();
    halt_ = span_.end + delay_;
    is_measuring_ = true;
  } else {
    context_.wakeAt((span_.end + delay_) * cycle_ticks_, kEndTag);
  }
}

void RunControl::showProgress(Cycle now) const {
  if (is_root_) context_.progress(static_cast<double>(now) / static_cast<double>(span_.end));
}

void RunControl::report(Results& results) const {
  if (convergence_) {
    convergence_->report(results, shard_);
  } else if (is_root_) {
    results.warn(
        "The run ended before the synthetic traffic's cycles did, so it is too short to tell that "
        "traffic's figures.");
  }
}

}  // namespace orrery::network
