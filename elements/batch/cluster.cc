// SPDX-License-Identifier: BSD-3-Clause
#include "batch/cluster.h"

#include <stdexcept>

#include "core/error.h"

namespace orrery::batch {
namespace {

std::vector<Param> typeFields() {
  return {
      Param::integers("nodes", Param::kRequired, "The nodes with these numbers are of this type."),
      Param::integer("cores", "1", "A node has this many cores, which Slurm calls CPUs.")
          .atLeast("1")
          .atMost("1e6"),
      Param::integer("sockets", "1", "A node's cores are divided among this many sockets.")
          .atLeast("1"),
      Param::integer("threads", "1",
                     "A physical core has this many hardware threads, each of which counts among "
                     "the node's cores.")
          .atLeast("1"),
      Param::quantity("memory", "B", "0B", "A node has this much memory for jobs.").atMost("1PB"),
      Param::integer("gpus", "0", "A node has this many GPUs.").atMost("1e6"),
      Param::integer("weight", "1",
                     "Among the nodes that suit it, a job takes those of the lowest weight first."),
  };
}

Cluster::NodeType typeFrom(const Params& given, const std::string& allocation) {
  const int64_t cores = given.integer("cores");
  const std::map<std::string, int64_t> units{{"node", cores},
                                             {"socket", cores / given.integer("sockets")},
                                             {"core", given.integer("threads")},
                                             {"thread", 1}};
  if (cores % given.integer("sockets") != 0 || cores % given.integer("threads") != 0)
    throw InputError("a node type has ", cores,
                     " cores, which its sockets or threads do not divide");
  return {{cores, static_cast<int64_t>(given.number("memory")), given.integer("gpus")},
          units.at(allocation),
          given.integer("weight")};
}

}  // namespace

std::vector<Param> Cluster::params() {
  return {
      Param::records("node_types", typeFields(), "",
                     "The jobs of the log run on these nodes. By default they run on the linked "
                     "nodes, each of which counts as one core."),
      Param::choice("allocation", {"node", "socket", "core", "thread"}, "core",
                    "A job holds whole nodes, sockets, physical cores or single threads."),
      Param::flag("counts_memory", "on",
                  "The jobs on a node must fit in its memory together. With off, each must only "
                  "fit by itself."),
  };
}

Cluster::Cluster(const Params& params, const std::vector<uint32_t>& linked,
                 const std::vector<std::vector<uint32_t>>& node_sets)
    : counts_memory_(params.flag("counts_memory")) {
  std::vector<NodeType> types;
  std::map<uint32_t, uint32_t> type_of;
  for (const ParamText& record : params.records("node_types")) {
    const Params given(typeFields(), record);
    for (const uint32_t number : given.integers("nodes")) {
      if (!type_of.emplace(number, types.size()).second)
        throw InputError("node_types has node ", number, " twice");
    }
    types.push_back(typeFrom(given, params.text("allocation")));
  }
  if (types.empty()) {
    types.push_back({{1, 0, 0}});
    for (const uint32_t number : linked) type_of.emplace_hint(type_of.end(), number, 0);
  }
  for (const auto& [number, type] : type_of) {
    numbers_.push_back(number);
    pool_of_.push_back(type);
  }
  for (const std::vector<uint32_t>& numbers : node_sets) {
    NodeSet& set = sets_.emplace_back(size());
    for (const uint32_t number : numbers) set.insert(nodeNumbered(number));
  }
  formPools(types);
  open_ = shared_ = NodeSet(size());
  ends_.resize(size());
  for (const Pool& pool : pools_) idle_.push_back(pool.nodes);
  for (uint32_t node = 0; node < size(); ++node) {
    free_.push_back(typeOf(node).capacity);
    open_.insert(node);
    free_cores_ = cores_ += free_.back().cores;
  }
}

/// Each node starts in the pool of its type, and each set then splits the pools that it cuts.
void Cluster::formPools(const std::vector<NodeType>& types) {
  const std::vector<uint32_t> type_of = pool_of_;
  auto labels = static_cast<uint32_t>(types.size());
  for (const NodeSet& set : sets_) {
    std::map<uint32_t, uint32_t> inside;
    set.visitCommon(set, [&](uint32_t node) {
      pool_of_[node] = inside.try_emplace(pool_of_[node], labels + inside.size()).first->second;
      return true;
    });
    labels += static_cast<uint32_t>(inside.size());
  }
  std::map<uint32_t, uint32_t> pool_of_label;
  for (uint32_t node = 0; node < size(); ++node) {
    const auto [entry, is_new] = pool_of_label.try_emplace(pool_of_[node], pools_.size());
    if (is_new) pools_.push_back({types[type_of[node]]});
    ++pools_[pool_of_[node] = entry->second].nodes;
  }
  for (const NodeSet& set : sets_) {
    std::vector<uint32_t>& own = pools_of_set_.emplace_back();
    set.visitCommon(set, [&](uint32_t node) {
      // Pools are numbered by their first nodes, so a new one has a higher number.
      if (own.empty() || pool_of_[node] > own.back()) own.push_back(pool_of_[node]);
      return true;
    });
  }
}

uint32_t Cluster::nodeNumbered(uint32_t number) const {
  const auto found = std::lower_bound(numbers_.begin(), numbers_.end(), number);
  if (found == numbers_.end() || *found != number)
    throw InputError("node ", number, " is not one of the scheduler's ", size(), " nodes");
  return static_cast<uint32_t>(found - numbers_.begin());
}

Time Cluster::busyUntil(uint32_t node) const {
  const std::vector<Time>& ends = ends_[node];
  return ends.empty() ? 0 : ends.back();
}

Resources Cluster::heldFor(const Request& request, const NodeType& type, int64_t cores) const {
  const int64_t rounded = (cores + type.unit - 1) / type.unit * type.unit;
  return {request.is_exclusive ? type.capacity.cores : rounded,
          counts_memory_ ? request.memory_per_node + (request.memory_per_core * cores) : 0,
          request.gpus_per_node};
}

Offers Cluster::offers(const Request& request, const NodeSet& allowed, int64_t enough) const {
  Offers found;
  open_.visitCommon(allowed, [&](uint32_t node) {
    const int64_t cores = offer(request, typeOf(node), free_[node]);
    if (cores > 0) found.push_back({node, static_cast<uint32_t>(cores)});
    return (enough -= cores) > 0;
  });
  return found;
}

bool Cluster::canShare(const Request& request) const {
  const auto leaves_cores = [&](uint32_t pool) {
    return request.coresPerNode() < pools_[pool].type.capacity.cores;
  };
  return shared_count_ > 0 && !request.is_exclusive &&
         std::any_of(poolsOf(request).begin(), poolsOf(request).end(), leaves_cores);
}

bool Cluster::fitsNow(const Request& request) const {
  if (request.cores > free_cores_) return false;
  int64_t missing = request.needed();
  for (const uint32_t pool : poolsOf(request)) {
    const NodeType& type = pools_[pool].type;
    missing -= idle_[pool] * offer(request, type, type.capacity);
  }
  if (missing <= 0 || !canShare(request)) return missing <= 0;
  shared_.visitCommon(sets_[request.node_set], [&](uint32_t node) {
    return (missing -= offer(request, typeOf(node), free_[node])) > 0;
  });
  return missing <= 0;
}

bool Cluster::fitsWhenIdle(const Request& request) const {
  int64_t offered = 0;
  for (const uint32_t number : poolsOf(request)) {
    const Pool& pool = pools_[number];
    const int64_t retired = retired_.count(number) != 0 ? retired_.at(number) : 0;
    offered += (pool.nodes - retired) * offer(request, pool.type, pool.type.capacity);
  }
  return offered >= request.needed();
}

void Cluster::change(const Allocation& allocation, Time expected_end, int64_t sign) {
  // Most neighbours in an allocation make the same change to the releases, so runs count at once.
  struct Run {
    uint32_t pool = 0;
    Time from = 0;
    Time to = 0;
    int64_t nodes = 0;
  } run;
  const auto note = [&](Time time, int64_t nodes) {
    if (time == 0) {
      idle_[run.pool] += nodes;
      return;
    }
    const auto entry = releases_.try_emplace({time, run.pool}).first;
    entry->second += nodes;
    if (entry->second == 0) releases_.erase(entry);
  };
  const auto flush = [&] {
    if (run.from == run.to) return;
    note(run.from, -run.nodes);
    note(run.to, run.nodes);
  };
  for (const auto& [node, held] : allocation) {
    Resources& left = free_[node];
    left.add(held, sign);
    free_cores_ += sign * held.cores;
    if (std::min({left.cores, left.memory, left.gpus}) < 0)
      throw std::logic_error(concat("a resource of node ", numberOf(node), " was given twice"));
    const Time before = busyUntil(node);
    std::vector<Time>& ends = ends_[node];
    const auto place = std::lower_bound(ends.begin(), ends.end(), expected_end);
    sign < 0 ? ends.insert(place, expected_end) : ends.erase(place);
    left.cores > 0 ? open_.insert(node) : open_.erase(node);
    if (const bool is_shared = left.cores > 0 && !ends.empty();
        is_shared != shared_.contains(node)) {
      is_shared ? shared_.insert(node) : shared_.erase(node);
      shared_count_ += is_shared ? 1 : -1;
    }
    if (pool_of_[node] != run.pool || before != run.from || busyUntil(node) != run.to) {
      flush();
      run = {pool_of_[node], before, busyUntil(node), 0};
    }
    ++run.nodes;
  }
  flush();
}

}  // namespace orrery::batch
