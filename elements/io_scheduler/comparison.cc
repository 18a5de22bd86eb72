// SPDX-License-Identifier: BSD-3-Clause
// The element io_comparison.

#include <cmath>
#include <map>

#include "core/element.h"
#include "io_scheduler/policies/policy.h"

namespace orrery::io {
namespace {

/// A smaller gain comes from the links' latency of one tick.
double beyondRounding(double gain) { return std::abs(gain) < 1e-5 ? 0 : gain; }

class Comparison final : public Model {
 public:
  Comparison(Context& context, const Params& /*params*/) {
    while (context.optionalPort(concat("scheduler", verdicts_.size()))) verdicts_.emplace_back();
  }

  void receive(Port port, MessagePtr message) override {
    verdicts_[port] = message->as<Verdict>().content;
  }

  void finish(Results& results) override {
    std::map<int64_t, std::vector<Verdict::Content>> sets;
    for (const Verdict::Content& verdict : verdicts_) {
      if (verdict.policy.empty()) return;  // Its jobs never ended, so the run has failed.
      sets[verdict.set].push_back(verdict);
      results.row("io_policies", {{"set", verdict.set},
                                  {"policy", verdict.label},
                                  {"sys_efficiency", verdict.score.efficiency},
                                  {"dilation", verdict.score.dilation},
                                  {"upper_bound", verdict.upper_bound},
                                  {"mean_wait_s", verdict.mean_wait}});
    }
    for (const auto& [set, verdicts] : sets) compare(results, verdicts);
  }

  void serialize(Archive& archive) override { archive(verdicts_); }

 private:
  static void compare(Results& results, const std::vector<Verdict::Content>& verdicts) {
    std::map<std::string, Score> baselines;  // The best on each objective, by kind.
    for (auto rival = verdicts.begin() + 1; rival != verdicts.end(); ++rival) {
      const PolicyChoice& policy = policyChoice(rival->policy);
      if (policy.plan) continue;
      Score& best = baselines.emplace(policy.rank ? "online" : "none", rival->score).first->second;
      best.efficiency = std::max(best.efficiency, rival->score.efficiency);
      best.dilation = std::min(best.dilation, rival->score.dilation);
    }
    const Verdict::Content& subject = verdicts.front();
    for (const auto& [kind, best] : baselines) {
      const auto mean = [&, prefix = "io_" + kind](const char* name, double value) {
        results.ratio(prefix + name, value, 1);
      };
      mean("_efficiency", best.efficiency);
      mean("_dilation", best.dilation);
      mean("_efficiency_gain", beyondRounding(subject.score.efficiency / best.efficiency - 1));
      mean("_dilation_gain", beyondRounding(1 - subject.score.dilation / best.dilation));
      mean("_headroom", subject.upper_bound / best.efficiency - 1);
    }
  }

  std::vector<Verdict::Content> verdicts_;
};

Element describe() {
  Element described;
  described.help =
      "Compares schedulers that run copies of the same jobs. In each set, the first is compared "
      "with the others. Its metrics are means over the sets.";
  described.ports = {{"scheduler%d", "To each io_scheduler, numbered from 0."}};
  for (const auto& [kind, whose] :
       {std::pair("io_none", "with no scheduler"), {"io_online", "of the best online policy"}}) {
    described.metrics.insert(
        described.metrics.end(),
        {{concat(kind, "_efficiency"), "share", concat("SysEfficiency ", whose, ".")},
         {concat(kind, "_dilation"), "", concat("Dilation ", whose, ".")},
         {concat(kind, "_efficiency_gain"), "share",
          concat("How much higher SysEfficiency is than that ", whose, ".")},
         {concat(kind, "_dilation_gain"), "share",
          concat("How much lower Dilation is than that ", whose, ".")},
         {concat(kind, "_headroom"), "share",
          concat("How much higher upper_bound is than the SysEfficiency ", whose, ".")}});
  }
  described.build = buildModel<Comparison>;
  return described;
}

const bool kRegistered = addElement("io_comparison", describe);

}  // namespace
}  // namespace orrery::io
