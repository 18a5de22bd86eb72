// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "core/element.h"
#include "network/packet/exchange.h"
#include "network/packet/fabric.h"
#include "network/packet/layout.h"
#include "network/packet/nics.h"
#include "network/packet/run_control.h"

namespace orrery::network {

/// The model behind orrery.router, orrery.group, orrery.partition and orrery.network.
///
/// An engine's event is costly, so a component runs a whole *window* of cycles when it wakes, and
/// then sends each neighbouring shard one batch. That is exact as long as the window divides the
/// latency of every link between components: nothing that is sent in a window can then arrive
/// within it. The component's own shards take *turns* by the same rule.
class Network final : public Model {
 public:
  /// All parameters but those that say which part a component is. Every component of one network
  /// must have the same values.
  static std::vector<Param> params();
  /// The memory of the whole network below saturation, in bytes.
  static double memoryNeeded(const Params& params);
  Network(Context& context, const Params& params, Hosting hosting);

  void start() override;
  void receive(Port port, MessagePtr message) override;
  void wake(uint64_t tag) override;
  void finish(Results& results) override;
  void serialize(Archive& archive) override;

 private:
  /// A shard, with all of it that changes.
  struct Part {
    Part(Network& network, const Shard& shard, const Params& params);

    std::unique_ptr<packet::Observer> observer;
    Nics nics;
    Fabric fabric;
    std::vector<AnyMessage> inbox;  ///< Batches wait until the shard is in the cache.
    Cycle next = kNever;            ///< It has something to do in this cycle.
    size_t packets_checked = 4096;  ///< There was memory for this many.
  };

  std::unique_ptr<packet::Observer> makeObserver(const Shard& shard, const Params& params);
  void checkWindow() const;
  void receiveBatch(Port port, MessagePtr message);
  // These two return the next cycle in which any shard has something to do.
  Cycle gather();
  Cycle runUntil(Cycle end);
  void showProgress(Cycle now);
  void closeSpan();
  void sendBatches();
  void countUnderWay(const Batch& batch, int64_t sign);
  void takeTurn(Part& part, Cycle end);
  void emptyInbox(Part& part);
  void returnLosses(std::vector<Loss> losses);
  void checkMemory(Part& part) const;
  void wakeFor(Cycle cycle);
  void askFor(Cycle window);

  Context& context_;
  Layout layout_;
  const Shard& first_shard_;
  Time cycle_ticks_;
  Cycle last_cycle_;  ///< Beyond it, time would wrap.
  Cycle window_;
  Cycle turn_;
  double expected_sends_;
  uint16_t first_destination_;  ///< This component's first shard has this place in the layout.
  std::vector<Port> peer_ports_;
  std::optional<Port> monitor_;
  Exchange exchange_;
  std::deque<Part> parts_;
  std::vector<Part*> parts_by_port_;
  RunControl control_;
  std::optional<LossCourier> courier_;

  std::vector<Cycle> asked_;  ///< The engine will wake it for these windows, the last first.
  Cycle first_unrun_ = 0;
  // What it has sent to other components, less what it has received. Over all components, that is
  // what is on their links when someone else ends the run.
  int64_t packets_under_way_ = 0;
  int64_t flits_under_way_ = 0;
};

}  // namespace orrery::network
