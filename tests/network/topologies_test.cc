// SPDX-License-Identifier: BSD-3-Clause
// Seeded properties of the fat trees, Dragonfly+, tori and meshes, and the limits of a NIC.

#include <gtest/gtest.h>

#include <set>

#include "dragonfly/rig.h"
#include "network/packet/congestion/policy.h"

namespace orrery::dragonfly {
namespace {

std::string pick(Random& random, const std::vector<std::string>& choices) {
  return choices[random.below(static_cast<uint32_t>(choices.size()))];
}

std::string describe(const ParamText& params) {
  std::string text;
  for (const auto& [name, value] : params) text += concat(" ", name, "=", value);
  return text;
}

ParamText randomShape(Random& random, const std::string& topology) {
  const auto upTo = [&](uint32_t most) { return concat(1 + random.below(most)); };
  if (topology == "torus" || topology == "mesh") {
    std::string shape = concat(2 + random.below(6));
    for (uint32_t more = random.below(3); more > 0; --more)
      shape += concat("x", upTo(4), pick(random, {"", "", "m"}));
    return {{"shape", shape + pick(random, {"", ":2"})},
            {"routing", pick(random, {"dimension-order", "dimension-order-split"})}};
  }
  const std::string down = concat(upTo(3), ",", pick(random, {"2", "4"}));
  const std::string up = concat(upTo(3), pick(random, {"", "x2"}));
  const bool has_pods = topology == "dragonfly+" || random.below(2) == 0;
  return {{"shape",
           has_pods ? concat(down, ",", upTo(5), ":", up, ",", upTo(3)) : concat(down, ":", up)},
          {"rails", upTo(2)},
          {"routing", pick(random, {"d-mod-k", "ecmp", "random", "adaptive", "adaptive"})}};
}

/// Full load on buffers of one packet, in a network that is damaged in most cases but in one piece.
ParamText hardestCase(Random& random, const std::string& topology) {
  for (;;) {
    ParamText params = with({{"topology", topology},
                             {"random_failed_links", pick(random, {"0", "10%", "30%"})},
                             {"random_failed_routers", pick(random, {"0", "0", "1"})},
                             {"seed", concat(random.below(1000))},
                             {"traffic", pick(random, {"uniform", "permutation", "shift:random"})},
                             {"load", "1"},
                             {"buffer", pick(random, {"64B", "64B", "1KiB"})},
                             {"speedup", pick(random, {"1", "2.5"})},
                             {"host_latency", "1ns"},
                             {"local_latency", "2ns"},
                             {"global_latency", "4ns"}},
                            randomShape(random, topology));
    try {
      if (network::Shard(networkParams(params)).topology->liveNodes().size() > 2) return params;
    } catch (const InputError&) {
      continue;
    }
  }
}

const std::array<const char*, 4> kTopologies{"fat-tree", "dragonfly+", "torus", "mesh"};

TEST(AnyTopology, NeitherDeadlocksNorStarvesNorLosesAnything) {
  Random random(1, "liveness");
  std::set<double> channels;
  for (const char* const topology : kTopologies) {
    for (int trial = 0; trial < 50; ++trial) {
      const ParamText params = with({{"cycles", "8000"}}, hardestCase(random, topology));
      SCOPED_TRACE(describe(params));
      const Metrics metrics = simulate(params);
      EXPECT_GT(metrics.at("least_source_load"), 0);
      EXPECT_EQ(metrics.at("packets_injected"),
                metrics.at("packets_delivered") + metrics.at("packets_in_flight"));
      channels.insert(metrics.at("virtual_channels"));
    }
  }
  EXPECT_GE(channels.size(), 3);
}

TEST(AnyTopology, DeadlocksWithTooFewChannels) {
  const ParamText ring{{"topology", "torus"}, {"shape", "8"},          {"traffic", "shift:3"},
                       {"load", "1"},         {"buffer", "64B"},       {"virtual_channels", "1"},
                       {"cycles", "8000"},    {"allow_deadlock", "on"}};
  EXPECT_THROW(simulate(ring), Error);
}

TEST(AnyTopology, GivesTheSameResultsHoweverItIsHosted) {
  Random random(2, "hosting");
  for (const char* const topology : kTopologies) {
    for (int trial = 0; trial < 12; ++trial) {
      ParamText params =
          with({{"cycles", "1501"},
                {"buffer", "2KiB"},
                {"message_size", pick(random, {"50B", "500B"})},
                {"nic_bandwidth", pick(random, {"80GB/s", "200GB/s"})},
                {"congestion_control", pick(random, {"none", "backpressure", "ecn"})}},
               hardestCase(random, topology));
      if (params["congestion_control"] == "ecn")
        params.insert({{"ecn_interval", "50ns"}, {"ecn_period", "60ns"}});
      SCOPED_TRACE(describe(params));
      const Metrics whole = simulate(params);
      EXPECT_EQ(whole.at("packets_injected"),
                whole.at("packets_delivered") + whole.at("packets_in_flight"));
      EXPECT_EQ(simulate(with({{"window", "2"}}, params), Hosting::Group), whole);
      EXPECT_EQ(simulate(with({{"window", "37"}, {"slice_groups", "1"}}, params)), whole);
      EXPECT_EQ(simulate(with({{"window", "2"}}, params), Hosting::Router), whole);
    }
  }
}

double hops(const ParamText& network, NodeId source, NodeId destination) {
  std::vector<Transfer> transfers{{source, destination, 64}};
  const double count = carry(transfers, network).at("hops_mean");
  EXPECT_EQ(transfers[0].deliveries, 1);
  return count;
}

TEST(Paths, AreShortestAlsoAroundFaults) {
  const ParamText tree{{"topology", "fat-tree"}, {"shape", "2,2,3:2,2"}};
  EXPECT_EQ(hops(tree, 0, 1), 0);
  EXPECT_EQ(hops(tree, 0, 2), 2);
  EXPECT_EQ(hops(tree, 0, 11), 4);
  // Leaves 0 and 1 keep no spine in common.
  EXPECT_EQ(hops(with({{"failed_links", "0-2,1-3"}}, tree), 0, 2), 8);
  EXPECT_EQ(hops({{"topology", "dragonfly+"}, {"shape", "2,2,3:2,2"}}, 0, 11), 3);
  const ParamText tofu{{"topology", "torus"}, {"shape", "4x4mx3x2x3x2"}};
  EXPECT_EQ(hops(tofu, 0, (4 * 4 * 3 * 12) - 1), 1 + 3 + 1 + 1 + 1 + 1);
  EXPECT_EQ(hops({{"topology", "mesh"}, {"shape", "5x5"}}, 0, 24), 8);
  EXPECT_EQ(hops({{"topology", "torus"}, {"shape", "5x5"}, {"failed_links", "0-1"}}, 0, 1), 3);
}

TEST(Paths, OfOneRailShareALeaf) {
  const ParamText tree{{"topology", "fat-tree"}, {"shape", "4,8:4"}, {"rails", "4"}};
  EXPECT_EQ(hops(tree, 1, 13), 0);
  EXPECT_EQ(hops(tree, 0, 1), 2);
  EXPECT_EQ(hops(tree, 1, 17), 2);
}

TEST(FatTree, DModKCarriesAnyShiftWithoutContentionButEcmpDoesNot) {
  const auto accepted = [](const char* shape, const char* routing, int shift) {
    return simulate({{"topology", "fat-tree"},
                     {"shape", shape},
                     {"routing", routing},
                     {"traffic", concat("shift:", shift)},
                     {"load", "0.95"},
                     {"cycles", "4000"}})
        .at("accepted_load");
  };
  for (const int shift : {5, 16, 27}) {
    EXPECT_NEAR(accepted("4,4,4:4,4", "d-mod-k", shift), 0.95, 0.01);
    EXPECT_NEAR(accepted("4,4,4:2x2,2x4", "d-mod-k", shift), 0.95, 0.01);
  }
  EXPECT_LT(accepted("4,4,4:4,4", "ecmp", 16), 0.8);
  EXPECT_NEAR(accepted("8,4:4", "d-mod-k", 8), 0.5, 0.01);
}

TEST(DragonflyPlus, DetoursRoundItsFewLinksToOneGroup) {
  const auto accepted = [](const char* routing) {
    return simulate({{"topology", "dragonfly+"},
                     {"shape", "4,4,5:4,4"},
                     {"routing", routing},
                     {"traffic", "adversarial"},
                     {"cycles", "4000"}})
        .at("accepted_load");
  };
  EXPECT_NEAR(accepted("random"), 0.25, 0.01);
  EXPECT_NEAR(accepted("adaptive"), 0.5, 0.01);
}

TEST(Nic, KeepsToItsMessageRateAndItsBandwidthForBothDirections) {
  const auto accepted = [](ParamText limits) {
    limits.insert(
        {{"shape", "2,1,0,1"}, {"traffic", "shift:1"}, {"load", "1"}, {"cycles", "20000"}});
    return simulate(limits).at("accepted_load");
  };
  EXPECT_NEAR(accepted({{"nic_message_rate", "1e8"}, {"message_size", "128B"}}), 0.2, 0.002);
  EXPECT_NEAR(accepted({{"nic_bandwidth", "96GB/s"}}), 0.75, 0.005);
  std::vector<Transfer> one_way{{0, 1, 64000}};
  carry(one_way, {{"shape", "2,1,0,1"}, {"nic_bandwidth", "96GB/s"}});
  EXPECT_NEAR(one_way[0].sent, 1000, 2);
}

TEST(Nic, InterleavesAsManyMessagesAsItMay) {
  const auto sent = [](const char* interleave) {
    std::vector<Transfer> transfers{{0, 1, 6400}, {0, 2, 6400}, {0, 3, 6400}};
    carry(transfers, {{"shape", "4,1,0,1"}, {"nic_interleave", interleave}});
    return std::vector{transfers[0].sent, transfers[1].sent, transfers[2].sent};
  };
  EXPECT_EQ(sent("1"), (std::vector<Cycle>{100, 200, 300}));
  EXPECT_EQ(sent("2"), (std::vector<Cycle>{199, 200, 300}));
  EXPECT_EQ(sent("3"), (std::vector<Cycle>{298, 299, 300}));
}

TEST(CongestionControl, LetsAMessageOvertakeOneThatItHoldsBack) {
  std::vector<Transfer> transfers;
  for (NodeId source = 1; source < 9; ++source) transfers.push_back({source, 0, 640000});
  transfers.push_back({1, 9, 6400, 20000});
  carry(transfers, {{"shape", "10,1,0,1"}, {"congestion_control", "backpressure"}});
  EXPECT_LT(transfers.back().received, 20200);
  // The incast's 80,000 flits still use nine tenths of its link.
  for (const Transfer& transfer : transfers) EXPECT_LT(transfer.received, 80000 / 0.9);
}

TEST(CongestionControl, EcnPacesAtRatesBetweenWholeCycles) {
  const Params params(element("network").params, {{"congestion_control", "ecn"}});
  const network::Hardware hardware(*network::topologyOf(params), params);
  const auto control = network::congestionChoice(params).make(hardware, params);
  // One notification halves the rate, and a quiet period of 55 us takes it to three quarters.
  control->hear({0, 1}, 0, 0);
  constexpr Cycle kStart = 55'000;
  Cycle now = kStart;
  for (int packet = 0; packet < 300; ++packet, now = control->nextSend({0, 1}))
    control->send({0, 1}, 1, now);
  EXPECT_NEAR(now - kStart, 400, 1);
}

}  // namespace
}  // namespace orrery::dragonfly
