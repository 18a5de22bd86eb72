// SPDX-License-Identifier: BSD-3-Clause
// Every algorithm, at every size, against what its collective must achieve.

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <set>

#include "core/error.h"
#include "core/random.h"
#include "program/libraries/choice.h"

namespace orrery::program {
namespace {

constexpr uint64_t kBytes = uint64_t{720720} * 17;  // Any size up to 18 divides it.

struct Played {
  bool finished = true;
  std::vector<std::set<uint32_t>> heard_from;  ///< Directly or not.
  std::vector<uint64_t> received_bytes;
};

/// Fills in a rank's next round, with its peers as ranks of the communicator.
using NextRound = std::function<bool(uint32_t rank, Round& round)>;

/// Plays all ranks in step. A message must be received in the round in which it is sent, or later.
Played play(const NextRound& next_round, uint32_t size) {
  struct Envelope {
    std::set<uint32_t> knowledge;
    uint64_t bytes;
  };
  Played played{true, std::vector<std::set<uint32_t>>(size), std::vector<uint64_t>(size)};
  std::map<std::pair<uint32_t, uint32_t>, std::deque<Envelope>> mail;
  std::vector<std::vector<uint32_t>> awaited(size);
  for (uint32_t rank = 0; rank < size; ++rank) played.heard_from[rank] = {rank};
  for (uint32_t turn = 0; turn < 8 * size * (size + 4); ++turn) {
    const uint32_t rank = turn % size;
    std::vector<uint32_t>& peers = awaited[rank];
    for (; !peers.empty() && !mail[{peers.back(), rank}].empty(); peers.pop_back()) {
      std::deque<Envelope>& envelopes = mail[{peers.back(), rank}];
      played.heard_from[rank].merge(envelopes.front().knowledge);
      played.received_bytes[rank] += envelopes.front().bytes;
      envelopes.pop_front();
    }
    Round round;
    if (!peers.empty() || !next_round(rank, round)) continue;
    peers = round.receives;
    for (const auto& [peer, bytes] : round.sends) {
      mail[{rank, peer}].push_back({played.heard_from[rank], bytes});
    }
  }
  for (const auto& [pair, envelopes] : mail) played.finished &= envelopes.empty();
  for (const auto& peers : awaited) played.finished &= peers.empty();
  return played;
}

Played play(Algorithm algorithm, uint32_t size, uint64_t segment = 0, bool sends_at_once = false) {
  std::vector<uint32_t> next(size);
  return play(
      [&](uint32_t rank, Round& round) {
        const Part part{size, rank, kBytes, nullptr, 0, nullptr, segment, sends_at_once};
        if (!algorithm(part, next[rank], round)) return false;
        ++next[rank];
        return true;
      },
      size);
}

/// Plays what a library makes of one call, with each rank on the given node.
Played play(const AlgorithmChoice& choice, const std::string& collective, uint64_t bytes,
            uint32_t root, const std::vector<uint32_t>& nodes, size_t& between_nodes) {
  const auto size = static_cast<uint32_t>(nodes.size());
  const NodeGroups groups(nodes);
  std::vector<std::pair<size_t, uint32_t>> places(size);
  return play(
      [&](uint32_t rank, Round& round) {
        const auto stages = choice.plan(
            collective, {size, (rank + size - root) % size, bytes, nullptr, root}, groups);
        auto& [stage, index] = places[rank];
        for (; stage < stages.size(); ++stage, index = 0) {
          round = {};
          if (!stages[stage].algorithm(stages[stage].part, index++, round)) continue;
          for (uint32_t& peer : round.receives) peer = stages[stage].rankOf(peer);
          for (Round::Send& send : round.sends) {
            send.peer = stages[stage].rankOf(send.peer);
            between_nodes += nodes[send.peer] != nodes[rank] ? 1 : 0;
          }
          return true;
        }
        return false;
      },
      size);
}

AlgorithmChoice choiceOf(const ParamText& given) {
  return AlgorithmChoice(Params(AlgorithmChoice::params(), given));
}

/// How many ranks' data must have reached `rank`, its own included.
size_t mustHear(const std::string& collective, uint32_t rank, uint32_t size) {
  if (collective == "scan") return rank + 1;
  if (collective == "bcast" || collective.rfind("scatter", 0) == 0) return rank == 0 ? 1 : 2;
  if (collective == "reduce" || collective.rfind("gather", 0) == 0) return rank == 0 ? size : 1;
  return size;
}

TEST(Collectives, EveryAlgorithmEndsWithTheDataWhereItBelongs) {
  for (const auto& [collective, algorithms] : collectives()) {
    if (collective == "neighbor_alltoallv") continue;
    for (const auto& [name, algorithm] : algorithms) {
      for (uint32_t size = 1; size <= 18; ++size) {
        SCOPED_TRACE(testing::Message() << collective << "." << name << " on " << size);
        const Played played = play(algorithm, size);
        EXPECT_TRUE(played.finished);
        for (uint32_t rank = 0; rank < size; ++rank) {
          EXPECT_GE(played.heard_from[rank].size(), mustHear(collective, rank, size));
          const bool is_rootward = collective == "reduce" || collective.rfind("gather", 0) == 0;
          EXPECT_TRUE(is_rootward || played.heard_from[rank].count(0) == 1);
        }
      }
    }
  }
}

TEST(Collectives, VolumesAreThoseOfTheClosedForms) {
  const auto received = [](const char* collective, const char* name, uint32_t size) {
    return play(collectives().at(collective).at(name), size).received_bytes[0];
  };
  for (uint32_t size = 2; size <= 18; ++size) {
    for (const char* name : {"ring", "doubling", "linear", "bruck", "neighbor"}) {
      EXPECT_EQ(received("allgather", name, size), (size - 1) * kBytes);
    }
    EXPECT_EQ(received("gather", "binomial", size), (size - 1) * kBytes);
    EXPECT_EQ(received("alltoall", "pairwise", size), (size - 1) * kBytes);
    EXPECT_EQ(received("allreduce", "ring", size), kBytes / size * 2 * (size - 1));
    uint64_t moves = 0;
    for (uint32_t distance = 0; distance < size; ++distance) moves += __builtin_popcount(distance);
    EXPECT_EQ(received("alltoall", "doubling", size), moves * kBytes);
  }
  EXPECT_EQ(received("allreduce", "doubling", 16), 4 * kBytes);
  EXPECT_EQ(received("allreduce", "rabenseifner", 16), kBytes / 16 * 2 * 15);
  EXPECT_EQ(received("reduce", "rabenseifner", 16), kBytes / 16 * 2 * 15);
  EXPECT_EQ(received("reduce_scatter", "halving", 16), 15 * kBytes);
}

TEST(Collectives, ABroadcastGivesEachRankTheWholeBufferInAnySegments) {
  for (const char* name : {"binomial", "knomial", "binary", "split-binary", "chain"}) {
    for (uint32_t size = 2; size <= 18; ++size) {
      for (const uint64_t segment : {uint64_t{0}, kBytes / 3, (kBytes / 5) + 1}) {
        const Played played =
            play(collectives().at("bcast").at(name), size, segment, size % 2 == 0);
        EXPECT_TRUE(played.finished) << name << size;
        for (uint32_t rank = 1; rank < size; ++rank)
          EXPECT_EQ(played.received_bytes[rank], kBytes) << name << size;
      }
    }
  }
}

TEST(Libraries, EndEveryCallOnAnyNodesAndFromAnyRoot) {
  Random random(1, "calls");
  for (int trial = 0; trial < 600; ++trial) {
    const std::string library = std::array{"mpich", "cray-mpich", "open-mpi"}[trial % 3];
    const std::string collective =
        std::array{"allreduce", "barrier",  "bcast",          "reduce",
                   "allgather", "alltoall", "reduce_scatter", "gather"}[random.below(8)];
    std::vector<uint32_t> nodes(1 + random.below(20));
    for (uint32_t& node : nodes) node = random.below(4);
    const auto size = static_cast<uint32_t>(nodes.size());
    const bool has_root = collective == "bcast" || collective == "reduce" || collective == "gather";
    const uint32_t root = has_root ? random.below(size) : 0;
    const uint64_t bytes = uint64_t{1} << random.below(22);
    SCOPED_TRACE(concat(library, " ", collective, " of ", bytes, " on ", size, " from ", root));
    size_t between_nodes = 0;
    const Played played =
        play(choiceOf({{"mpi_library", library}, {"node_aware", trial % 2 == 0 ? "on" : "auto"}}),
             collective, bytes, root, nodes, between_nodes);
    EXPECT_TRUE(played.finished);
    for (uint32_t rank = 0; rank < size; ++rank) {
      EXPECT_GE(played.heard_from[rank].size(),
                mustHear(collective, (rank + size - root) % size, size));
      EXPECT_TRUE(collective != "bcast" || played.heard_from[rank].count(root) == 1);
    }
  }
}

TEST(Libraries, ANodeAwareAllreduceSendsOnlyBetweenLeaders) {
  const auto messages = [](const char* library, uint64_t bytes) {
    size_t count = 0;
    play(choiceOf({{"mpi_library", library}}), "allreduce", bytes, 0, {0, 0, 0, 0, 1, 1, 1, 1},
         count);
    return count;
  };
  EXPECT_EQ(messages("mpich", 8), 2);
  EXPECT_EQ(messages("open-mpi", 8), 8);
  EXPECT_EQ(messages("mpich", 1 << 20), 4);
  EXPECT_EQ(messages("cray-mpich", 1 << 20), 16);
}

TEST(Libraries, SwitchAlgorithmsWhereTheirSourcesDo) {
  const auto uses = [](const char* library, const char* collective, uint32_t size, uint64_t bytes,
                       const char* name) {
    const NodeGroups apart(std::vector<uint32_t>(size, 0));
    return choiceOf({{"mpi_library", library}})
               .plan(collective, {size, 0, bytes}, apart)[0]
               .algorithm == collectives().at(collective).at(name);
  };
  EXPECT_TRUE(uses("mpich", "allreduce", 256, 2048, "doubling"));
  EXPECT_TRUE(uses("mpich", "allreduce", 256, 2049, "rabenseifner"));
  EXPECT_TRUE(uses("mpich", "alltoall", 256, 256, "bruck"));
  EXPECT_TRUE(uses("mpich", "alltoall", 256, 257, "scattered"));
  EXPECT_TRUE(uses("mpich", "alltoall", 256, 32769, "pairwise"));
  EXPECT_TRUE(uses("mpich", "bcast", 256, 12288, "doubling"));
  EXPECT_TRUE(uses("mpich", "bcast", 255, 12288, "ring"));
  EXPECT_TRUE(uses("open-mpi", "allreduce", 64, 262143, "doubling"));
  EXPECT_TRUE(uses("open-mpi", "allreduce", 64, 262144, "rabenseifner"));
  EXPECT_TRUE(uses("open-mpi", "allgather", 31, 1024, "doubling"));
  EXPECT_TRUE(uses("open-mpi", "allgather", 32, 1024, "neighbor"));
  EXPECT_TRUE(uses("open-mpi", "barrier", 63, 0, "doubling"));
  EXPECT_TRUE(uses("open-mpi", "barrier", 64, 0, "bruck"));
  EXPECT_TRUE(uses("mpich", "barrier", 16, 0, "bruck"));
}

TEST(Collectives, ADisseminationBarrierSendsAhead) {
  Round round;
  ASSERT_TRUE(collectives().at("barrier").at("bruck")({7, 5}, 2, round));
  EXPECT_EQ(round.sends.at(0).peer, 2);
  EXPECT_EQ(round.receives.at(0), 1);
}

}  // namespace
}  // namespace orrery::program
