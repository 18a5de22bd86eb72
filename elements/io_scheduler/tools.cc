// SPDX-License-Identifier: BSD-3-Clause
// The tools with which Python plans and checks patterns outside a run.

#include <nlohmann/json.hpp>
#include <ostream>

#include "core/element.h"
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

using Json = nlohmann::json;

std::vector<Param> toolParams() {
  return Platform::params() + policyParams() +
         std::vector{
             Param::text(
                 "sets", "[]",
                 "This JSON lists the jobs of each set, each as [seconds, bytes, processors]."),
             Param::text("pattern", "",
                         "This JSON is a pattern to check, as the planner writes it."),
             Param::flag("tables", "on", "The planner writes the windows of each job."),
         };
}

std::vector<std::vector<Job>> setsOf(const Params& params) {
  std::vector<std::vector<Job>> sets;
  for (const Json& set : Json::parse(params.text("sets"))) {
    sets.emplace_back();
    for (const Json& job : set) sets.back().push_back({job.at(0), job.at(1), job.at(2)});
  }
  return sets;
}

const char* kindOf(const PolicyChoice& policy) {
  if (policy.plan) return policy.rank ? "hybrid" : "periodic";
  return policy.rank ? "online" : "none";
}

/// What the builder needs to know: the platform, each job's solo cycle, and for each policy its
/// kind and what the parameters that it ignores would need.
void writeLayout(const Params& params, std::ostream& out) {
  const Platform platform = Platform::of(params);
  Json answer{{"processors", platform.processors},
              {"processor_bandwidth", platform.processor_bandwidth},
              {"bandwidth", platform.bandwidth},
              {"burst_buffer", platform.buffer_size},
              {"policy", params.text("policy")}};
  const std::vector<Param> declared = policyParams();
  ParamText defaults = Params(declared, {}).all();
  for (const auto& [name, policy] : Registry<PolicyChoice>::all()) {
    answer["kinds"][name] = kindOf(policy);
    defaults["policy"] = name;
    const Params chosen(declared, defaults);
    Json& ignored = answer["ignored"][name] = Json::object();
    for (const Params::NoEffect& param : chosen.withoutEffect()) {
      ignored[param.name] = param.prerequisite;
    }
  }
  for (const std::vector<Job>& jobs : setsOf(params)) {
    Json& cycles = answer["cycles"].emplace_back();
    for (const Job& job : jobs) cycles.push_back(platform.soloCycle(job));
  }
  out << answer;
}

void writePlans(const Params& params, std::ostream& out) {
  const Platform platform = Platform::of(params);
  const PolicyChoice& policy = policyChoice(params.text("policy"));
  if (!policy.plan || policy.rank) {
    throw InputError("policy ", params.text("policy"),
                     " makes no schedule for all jobs; use persched or best");
  }
  params.requireEffect();
  Json plans = Json::array();
  for (const std::vector<Job>& jobs : setsOf(params)) {
    const Pattern pattern = makePattern(policy, Search::of(params), platform, jobs);
    const Score score = scoreOf(platform, jobs, pattern);
    plans.push_back({{"period", pattern.period},
                     {"sys_efficiency", score.efficiency},
                     {"dilation", score.dilation},
                     {"upper_bound", upperBound(platform, jobs)}});
    if (!params.flag("tables")) continue;
    for (const Table& table : pattern.tables) {
      Json& rows = plans.back()["tables"].emplace_back();
      for (const Window& window : table) {
        rows.push_back({window.start, window.end, window.bandwidth, window.instance});
      }
    }
  }
  out << plans;
}

void writeViolation(const Params& params, std::ostream& out) {
  const Json given = Json::parse(params.text("pattern"));
  Pattern pattern{given.at("period"), {}};
  for (const Json& rows : given.at("tables")) {
    Table& table = pattern.tables.emplace_back();
    for (const Json& row : rows) table.push_back({row.at(0), row.at(1), row.at(2), row.at(3)});
  }
  out << Json(violation(Platform::of(params), setsOf(params).at(0), pattern));
}

const bool kRegistered = Registry<Tool>::add("io_scheduler.layout", {toolParams, writeLayout}) &&
                         Registry<Tool>::add("io_scheduler.plan", {toolParams, writePlans}) &&
                         Registry<Tool>::add("io_scheduler.check", {toolParams, writeViolation});

}  // namespace
}  // namespace orrery::io
