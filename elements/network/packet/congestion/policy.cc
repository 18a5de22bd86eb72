// SPDX-License-Identifier: BSD-3-Clause
#include "network/packet/congestion/policy.h"

#include "core/registry.h"

namespace orrery::network {
namespace {

using Policies = Registry<CongestionChoice>;

const bool kRegistered = Policies::add(
    "none", {CongestionChoice::Marks::Nowhere, nullptr,
             [](const Hardware&, const Params&) { return std::unique_ptr<CongestionControl>(); }});

}  // namespace

std::vector<Param> congestionParams() {
  std::vector declared{
      Param::choice(
          "congestion_control", Policies::names(), "none",
          "With backpressure, an endpoint whose link is congested paces those who send to it, as "
          "in Slingshot. With ecn, any congested link marks packets, and their sources lower their "
          "rates, as in DCQCN. Flows always behave as under ideal control."),
      Param::number("congestion_threshold", "0.5",
                    "A queue counts as congested from this point between that of a busy link, "
                    "which is 0, and a full buffer, which is 1.")
          .atMost("1")
          .needs("congestion control",
                 [](const Params& params) { return params.text("congestion_control") != "none"; })};
  for (const auto& [name, choice] : Policies::all()) {
    for (Param& param : choice.params ? choice.params() : std::vector<Param>()) {
      declared.push_back(std::move(param).needs(
          "congestion_control " + name,
          [own = name](const Params& params) { return params.text("congestion_control") == own; }));
    }
  }
  return declared;
}

const CongestionChoice& congestionChoice(const Params& params) {
  return Policies::get(params.text("congestion_control"), "congestion control");
}

}  // namespace orrery::network
