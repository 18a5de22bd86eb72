// SPDX-License-Identifier: BSD-3-Clause
#include "genz_monitor/profiler.h"

#include "core/text.h"
#include "dragonfly/sighting.h"
#include "genz_monitor/messages.h"

namespace orrery::genz_monitor {
namespace {

std::optional<std::pair<int64_t, int64_t>> readChosen(const Params& params) {
  if (!params.has("sample_only")) return std::nullopt;
  const auto words = split(params.text("sample_only"), ":");
  const int64_t rank = words.size() == 2 ? parseInteger(words[0]).value_or(-1) : -1;
  const int64_t command = words.size() == 2 ? parseInteger(words[1]).value_or(0) : 0;
  if (rank < 0 || command < 1) {
    throw InputError("sample_only is '", params.text("sample_only"),
                     "', but must be RANK:N, such as 7:1 for the first command of rank 7");
  }
  return std::pair(rank, command);
}

}  // namespace

std::vector<Param> Profiler::params() {
  return {
      Param::integer("sample_one_in", "0", "Track one in N of each rank's NIC commands. 0 is off.")
          .atMost("1e9")
          .needs("sample_only to be unset",
                 [](const Params& p) {
                   return !p.has("sample_only") || p.integer("sample_one_in") == 0;
                 }),
      Param::choice("sampling", {"random", "periodic"}, "random",
                    "Track each command with a chance of 1 in N, or exactly every Nth.")
          .needs("a sample_one_in above 1",
                 [](const Params& p) { return p.integer("sample_one_in") > 1; }),
      Param::text("sample_only", "", "RANK:N tracks that rank's Nth command, and no other."),
      Param::quantity("sample_cost", "s", "0s",
                      "The time that an MPI rank takes to unwind its stack and log it, at each end "
                      "of a tracked command. Any but 0s changes the predicted times."),
  };
}

Profiler::Profiler(Context& context, const Params& params)
    : context_(context),
      port_(context.optionalPort("profiler")),
      seed_(params.integer("seed")),
      one_in_(static_cast<uint32_t>(params.integer("sample_one_in"))),
      is_periodic_(params.text("sampling") == "periodic"),
      chosen_(readChosen(params)),
      enabled_(one_in_ > 0 || chosen_),
      cost_(context.timeBase().ticks(params.number("sample_cost"))) {
  if (enabled_ && !port_) throw InputError("sampling is on, so the port 'profiler' needs a link");
}

bool Profiler::draw(const Caller& caller) {
  RankState& rank = ranks_[caller.rank];
  if (++rank.commands == 1) rank.random = Random(seed_, "profiler", caller.rank);
  if (chosen_) return *chosen_ == std::pair<int64_t, int64_t>(caller.rank, rank.commands);
  return (is_periodic_ ? rank.commands % one_in_ : rank.random.below(one_in_)) == 0;
}

void Profiler::report(Results& results, uint32_t rank) const {
  if (!chosen_ || chosen_->first != rank) return;
  const auto state = ranks_.find(rank);
  const auto commands = static_cast<int64_t>(state == ranks_.end() ? 0 : state->second.commands);
  if (commands >= chosen_->second) return;
  results.warn(concat("sample_only tracked nothing, since rank ", rank, " gave only ", commands,
                      " commands."));
}

Receipt Profiler::logSend(const Caller& caller, uint32_t peer, Role role, uint64_t bytes,
                          Time called, Time issued) {
  NodeCounts& node = nodes_[caller.node];
  const uint64_t truth = dragonfly::Sighting::commandIdentity(caller.node, node.commands);
  auto sample = std::make_unique<Sample>();
  sample->call = {0,    0, bytes, caller.node, caller.rank, peer, caller.context, node.sent++,
                  role, 0, 0};
  sample->begin = called;
  sample->end = issued;
  sample->truth = truth;
  context_.send(*port_, std::move(sample), 0);
  return {true, 0, 0, truth};
}

void Profiler::noteDelivery(uint32_t node, Receipt& receipt) {
  receipt.count = nodes_[node].delivered++;
  receipt.delivered = context_.now();
}

void Profiler::logReceive(const Caller& caller, uint32_t peer, Role role, const Receipt& receipt) {
  if (!port_) throw InputError("a tracked message came, so the port 'profiler' needs a link");
  auto sample = std::make_unique<Sample>();
  sample->call = {0,    0, 0, caller.node, caller.rank, peer, caller.context, receipt.count,
                  role, 1, 0};
  sample->begin = receipt.delivered;
  sample->end = context_.now();
  sample->truth = receipt.truth;
  context_.send(*port_, std::move(sample), 0);
}

}  // namespace orrery::genz_monitor
