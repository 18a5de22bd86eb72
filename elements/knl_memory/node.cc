// SPDX-License-Identifier: BSD-3-Clause
#include "knl_memory/node.h"

#include <nlohmann/json.hpp>
#include <ostream>

namespace orrery::knl_memory {
namespace {

Param spreadParam() {
  return Param::flag("page_spread", "on",
                     "The kernel is also timed with the fewest and with the most unsorted pages "
                     "that another seed could draw.")
      .needs("an MCDRAM cache, and sorted pages of which some may be left unsorted",
             placementVaries);
}

Element describe() {
  return {
      "It runs one kernel on a Knights Landing node, or on another node with two tiers of memory.",
      Node::params() + std::vector{spreadParam()},
      {},
      {{"miss_latency", "ns", "A tile waits this long for each line that it reads from memory."}},
      Node::metrics(),
      buildModel<Node>};
}

std::vector<Param> layoutParams() { return element("knl_node").params; }

/// The sizes from which Python chooses footprints and placements, and what each given parameter
/// without effect would need, as JSON.
void writeLayout(const Params& params, std::ostream& out) {
  const MemoryMap map(params);
  const auto bytes = [&](const char* name) { return static_cast<int64_t>(params.number(name)); };
  std::map<std::string, std::string> idle;
  for (const Params::NoEffect& param : params.withoutEffect())
    idle[param.name] = param.prerequisite;
  out << nlohmann::json{{"clusters", map.clusters},
                        {"cores", params.integer("cores")},
                        {"l1_bytes", bytes("l1_size")},
                        {"l2_bytes_per_core", bytes("l2_size") / params.integer("cores_per_tile")},
                        {"ddr_bytes", map.ddr_lines * kLineBytes},
                        {"flat_bytes", map.flat_lines * kLineBytes},
                        {"cache_bytes", map.cache_lines * kLineBytes},
                        {"without_effect", idle}};
}

const bool kRegistered = addElement("knl_node", describe) &&
                         Registry<Tool>::add("knl_memory.layout", {layoutParams, writeLayout});

}  // namespace

std::vector<Param> Node::params() {
  return Kernel::params() + Measurement::params() +
         ofPart("knl",
                PageTable::params() + Chip::params() + Threads::params() + TileCaches::params() +
                    Uncore::params() + MemorySide::params() +
                    std::vector{
                        // Both are calibrated.
                        Param::quantity("static_power", "W", "132W",
                                        "The whole node draws this power, whatever it does."),
                        Param::quantity("flop_energy", "J", "51pJ", "Each FLOP takes this energy."),
                    });
}

Node::Node(Context& context, const Params& params)
    : context_(context), setup_(params), measurement_(setup_, context.statistic("miss_latency")) {
  context.hold();
}

void Node::start() {
  measurement_.start();
  context_.wakeAt(0, 0);
}

/// After the last step comes one more wake-up, as the slowest thread ends.
void Node::wake(uint64_t /*tag*/) {
  if (measurement_.isDone()) {
    // The other placements are other runs of the machine, so they take none of this run's time.
    if (placementVaries(setup_.params) && setup_.params.flag("page_spread")) {
      spread_ = Spread::of(setup_, window().bandwidth());
    }
    if (window().threads().progress() == 1) context_.release();
    return;
  }
  measurement_.advance();
  context_.progress(window().threads().progress());
  const Time time = context_.timeBase().ticks(seconds(measurement_.now()));
  context_.wakeAt(std::max(context_.now(), time), 0);
}

}  // namespace orrery::knl_memory
