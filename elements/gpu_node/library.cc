// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/library.h"

#include <map>

#include "gpu_node/algorithms/algorithm.h"

namespace orrery::gpu_node {
namespace {

const char* sliceName(Operation operation) {
  if (operation == Operation::Broadcast) return "broadcast_slice";
  return operation == Operation::Reduce ? "reduce_slice" : "slice";
}

/// The value of a parameter whose default depends on the library.
struct OwnValue {
  double nccl1;
  double nccl2;
};

// NCCL 1.3 has a buffer of 2 MiB, which it cuts in 4 slices, or in 8 for broadcast. NCCL 2.3 runs
// two thread blocks on a ring, each with slices of 1 MiB. Its slices for broadcast and reduce are
// calibrated on Tartan's curves for those, and its low-latency limit on Tartan's all-reduce.
double setting(const Params& params, const std::string& name) {
  static const std::map<std::string, OwnValue> own{{"slice", {0x1p19, 0x1p21}},
                                                   {"broadcast_slice", {0x1p18, 0x1p20}},
                                                   {"reduce_slice", {0x1p19, 0x1p20}},
                                                   {"low_latency_limit", {0, 0x1p17}}};
  if (params.has(name)) return params.number(name);
  return params.text("library") == "nccl1" ? own.at(name).nccl1 : own.at(name).nccl2;
}

bool searchesRings(const Params& params) {
  return params.has("rings") ? params.text("rings") == "nvlink" : params.text("library") == "nccl2";
}

bool isLowLatency(const Params& params, const Collective& collective) {
  const uint64_t count = collective.bytes / (collective.isScattered() ? collective.gpus.size() : 1);
  const double limit = setting(params, "low_latency_limit");
  return limit > 0 && static_cast<double>(count) <= limit;
}

bool isFenced(const Params& params, const Collective& collective) {
  return !isLowLatency(params, collective);
}

bool mayTakeTree(const Params& params, const Collective& collective) {
  return params.text("algorithm") == "auto" && !collective.isScattered();
}

bool hasNvlink(const Params& params, const Collective& collective) {
  const Wiring wiring(params);
  for (const Address a : collective.gpus) {
    for (const Address b : collective.gpus) {
      if (a != b && wiring.overNvlink(a, b)) return true;
    }
  }
  return false;
}

}  // namespace

// The two latencies and the bandwidth of the low-latency protocol are calibrated on Tartan's
// all-reduce.
std::vector<Param> Library::params(Use (*use_of)(const Params&)) {
  using Test = std::function<bool(const Params&, const Collective&)>;
  const auto some = [use_of](const Test& test, bool or_across = false) {
    return [=](const Params& params) {
      const Use use = use_of(params);
      return (or_across && use.crosses_nodes) ||
             std::any_of(use.collectives.begin(), use.collectives.end(),
                         [&](const Collective& one) { return test(params, one); });
    };
  };
  const auto slice = [&](const std::string& name, const char* operation, const char* help) {
    return Param::quantity(name, "B", "", help)
        .atLeast("4KiB")
        .atMost("1GiB")
        .needs(concat(operation, " above low_latency_limit"),
               some([name](const Params& params, const Collective& one) {
                 return sliceName(one.operation) == name && isFenced(params, one);
               }));
  };
  const Test any = [](const Params& /*params*/, const Collective& /*one*/) { return true; };
  const std::string peers = "2 or more GPUs in a node";
  const std::string small = "a collective of up to low_latency_limit";
  std::vector<std::string> algorithms = Registry<Algorithm>::names();
  algorithms.emplace_back("auto");
  return {
      Param::choice("library", {"nccl1", "nccl2"}, "nccl2",
                    "nccl1 has one ring in PCIe order, and nccl2 all the rings that NVLink allows.")
          .needs(peers, some(any)),
      Param::choice("algorithm", algorithms, "ring",
                    "auto takes the tree up to tree_limit, where it can, and else the rings.")
          .needs(peers, some(any)),
      Param::quantity("tree_limit", "B", "8KiB", "The largest size for which auto takes the tree.")
          .needs("the algorithm auto, for all-reduce, broadcast or reduce", some(mayTakeTree)),
      Param::choice(
          "rings", {"nvlink", "pcie"}, "",
          "As many rings as the NVLinks allow, or one in the order of the PCIe tree. "
          "That one also serves where the NVLinks allow none. Unset, the library chooses.")
          .needs("an NVLink between GPUs in use", some(hasNvlink)),
      slice("slice", "an all-reduce, all-gather or reduce-scatter",
            "What a ring moves between two flags. Unset, it is 512KiB in nccl1 and 2MiB in nccl2."),
      slice("broadcast_slice", "a broadcast",
            "The slice of a broadcast. Unset, it is 256KiB in nccl1 and 1MiB in nccl2."),
      slice("reduce_slice", "a reduce",
            "The slice of a reduce. Unset, it is 512KiB in nccl1 and 1MiB in nccl2."),
      Param::integer("slots", "4", "Slices in the buffer between two GPUs.")
          .atLeast("3")
          .atMost("1024")
          .needs("2 or more GPUs", some(any, true)),
      Param::quantity("setup_latency", "s", "9us", "Of a collective's kernel, before any step.")
          .atMost("1s")
          .needs("2 or more GPUs", some(any, true)),
      Param::quantity("step_latency", "s", "0.8us",
                      "For a ring's threads to meet after a slice, beyond the round trip of the "
                      "fence and the way of the flag.")
          .atMost("1s")
          .needs("a collective above low_latency_limit", some(isFenced, true)),
      Param::quantity("low_latency_limit", "B", "",
                      "Up to this size (each GPU's share, in all-gather and reduce-scatter) every "
                      "word carries its own flag. That doubles the bytes and saves the fence. "
                      "Unset, it is 0B in nccl1 and 128KiB in nccl2.")
          .needs(peers, some(any)),
      Param::quantity("low_latency_slice", "B", "4KiB", "The slice of that protocol.")
          .atLeast("1KiB")
          .atMost("64KiB")
          .needs(small, some(isLowLatency)),
      Param::quantity("low_latency_bandwidth", "B/s", "3GB/s",
                      "What one ring's threads handle in that protocol.")
          .atLeast("1MB/s")
          .needs(small, some(isLowLatency)),
  };
}

Library::Library(const Params& params, const Wiring& wiring, const Gpus& gpus)
    : params_(params), wiring_(wiring) {
  const Gpus ordered = wiring.inPcieOrder(gpus);
  if (searchesRings(params)) rings_ = searchRings(wiring, ordered);
  if (rings_.rings.empty() && gpus.size() > 1) rings_.rings.push_back(ordered);
}

const std::string& Library::algorithmFor(const Params& params, const Collective& collective) {
  static const std::string ring = "ring";
  static const std::string tree = "tree";
  const std::string& name = params.text("algorithm");
  if (name == "auto") {
    const bool small = static_cast<double>(collective.bytes) <= params.number("tree_limit");
    return small && !collective.isScattered() ? tree : ring;
  }
  if (collective.isScattered() && !Registry<Algorithm>::get(name, "algorithm").scatters) {
    throw InputError("algorithm is '", name, "', which cannot do ",
                     operationNames()[static_cast<size_t>(collective.operation)],
                     "; use ring or auto");
  }
  return name;
}

Command Library::commandFor(const Collective& collective, Address gpu) const {
  Command command;
  if (collective.gpus.size() == 1) {  // It copies its input to its output.
    command.memory_bytes = 2 * static_cast<double>(collective.bytes);
    return command;
  }
  const bool low_latency = isLowLatency(params_, collective);
  command.protocol = {
      low_latency ? Protocol::Kind::LowLatency : Protocol::Kind::Fenced,
      static_cast<uint32_t>(params_.integer("slots")), params_.number("setup_latency"),
      low_latency ? 0 : params_.number("step_latency"), params_.number("low_latency_bandwidth")};
  const auto slice = static_cast<uint64_t>(
      setting(params_, low_latency ? "low_latency_slice" : sliceName(collective.operation)));
  command.lanes = Registry<Algorithm>::get(algorithmFor(params_, collective), "algorithm")
                      .lanes({collective, wiring_, rings_.rings, slice}, gpu);
  for (Lane& lane : command.lanes) {
    for (Peer& peer : lane.from) peer.host = wiring_.stagingBetween(peer.gpu, gpu);
    for (Peer& peer : lane.to) peer.host = wiring_.stagingBetween(gpu, peer.gpu);
  }
  return command;
}

std::set<std::string> Library::waysOf(const Collective& collective) const {
  const Algorithm& algorithm =
      Registry<Algorithm>::get(algorithmFor(params_, collective), "algorithm");
  std::set<std::string> ways;
  for (const Address gpu : collective.gpus) {
    for (const Lane& lane :
         algorithm.lanes({collective, wiring_, rings_.rings, collective.bytes}, gpu)) {
      for (const Peer& peer : lane.to) ways.insert(wiring_.wayBetween(gpu, peer.gpu));
    }
  }
  return ways;
}

void Library::warn(Results& results) const {
  if (!rings_.proven && params_.text("algorithm") != "tree")
    results.warn("The search for rings was cut off, so more may exist.");
}

void Library::report(Results& results, const std::string& driver) const {
  if (params_.text("algorithm") == "tree") return;
  for (size_t number = 0; number < rings_.rings.size(); ++number) {
    const Gpus& ring = rings_.rings[number];
    std::string line = concat("  Ring ", number, ": ", ring.front());
    for (size_t place = 0; place < ring.size(); ++place) {
      const Address next = ring[(place + 1) % ring.size()];
      const std::string way = wiring_.wayBetween(ring[place], next);
      results.row(
          "gpu_rings",
          {{"driver", driver}, {"ring", number}, {"from", ring[place]}, {"to", next}, {"by", way}});
      line += concat(way == "NVLink" ? " > " : " >" + way + "> ", next);
    }
    const auto same = std::count(rings_.rings.begin(), rings_.rings.end(), ring);
    if (number > 0 && ring == rings_.rings[number - 1]) continue;
    results.note(same > 1 ? concat(line, ", and ", same - 1, " more like it") : line);
  }
  warn(results);
  results.most("gpu_rings", static_cast<double>(rings_.rings.size()));
}

}  // namespace orrery::gpu_node
