// SPDX-License-Identifier: BSD-3-Clause
// The linear programs of Mollah et al., Section 3.2, for python/orrery/dragonfly/model.py to solve.
//
// A *flow* is all the traffic between two routers. A *column* is a set of a flow's paths that get
// equal rates, and holds the share of them that uses each link.

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>
#include <ostream>

#include "core/element.h"
#include "dragonfly/model/paths.h"
#include "network/traffic/pattern.h"

namespace orrery::dragonfly {
namespace {

std::shared_ptr<const Topology> dragonflyOf(const Params& params) {
  if (params.text("topology") == "dragonfly") return Topology::of(params);
  throw InputError("topology is '", params.text("topology"),
                   "', but the throughput models are of a Dragonfly; simulate this network");
}

using network::TrafficPattern;

using Kind = Paths::Kind;
enum class Control : uint8_t { Individual, ByLength, AllRandom };

/// For MIN and for VLB paths, by model: Table 2 of the paper.
constexpr std::array<std::array<Control, 2>, 6> kControls{{
    {Control::Individual, Control::Individual},
    {Control::Individual, Control::ByLength},
    {Control::Individual, Control::AllRandom},
    {Control::ByLength, Control::ByLength},
    {Control::ByLength, Control::AllRandom},
    {Control::AllRandom, Control::AllRandom},
}};
constexpr std::array kKinds{Kind::Min, Kind::Vlb};

/// The answer is a run of arrays in NumPy's format .npy, each of records with one named field.
template <class T>
void writeArray(std::ostream& out, const char* name, const std::vector<T>& values) {
  const std::string header =
      concat("{'descr': [('", name, "', '", std::is_floating_point_v<T> ? 'f' : 'i', sizeof(T),
             "')], 'fortran_order': False, 'shape': (", values.size(), ",)}\n");
  out << "\x93NUMPY\1" << '\0' << static_cast<char>(header.size()) << '\0' << header;
  out.write(reinterpret_cast<const char*>(values.data()),
            static_cast<std::streamsize>(values.size() * sizeof(T)));
}

double total(const Paths::ByLength& paths) {
  return std::accumulate(paths.begin(), paths.end(), 0.0);
}

class Program {
 public:
  explicit Program(const Params& params)
      : params_(params),
        topology_(dragonflyOf(params)),
        pattern_(TrafficPattern::of(params)),
        paths_(*topology_),
        received_(topology_->nodeCount()) {
    if (!pattern_) throw InputError("traffic is 'none', but a model needs a pattern");
  }

  /// Estimates every model's size from a few flows, so that one too large is refused at once.
  void writeSizes(std::ostream& out) {
    constexpr size_t kSamples = 12;
    std::vector<RouterId> senders;
    for (const NodeId node : topology_->liveNodes()) {
      const RouterId router = topology_->routerOf(node);
      if (pattern_->rate(node) > 0 && (senders.empty() || senders.back() != router))
        senders.push_back(router);
    }
    const size_t samples = std::min(kSamples, senders.size());
    std::vector<double> columns(kControls.size());
    std::vector<double> entries(kControls.size());
    for (size_t sample = 0; sample < samples; ++sample) {
      const RouterId source = senders[sample * senders.size() / samples];
      const auto demands = demandsFrom(source);
      if (demands.empty()) continue;
      const RouterId target =
          std::next(demands.begin(), static_cast<ptrdiff_t>(sample * demands.size() / samples))
              ->first;
      const double flows =
          static_cast<double>(demands.size() * senders.size()) / static_cast<double>(samples);
      for (const Kind kind : kKinds) {
        const Paths::PathCounts counts = paths_.count(source, target, kind);
        for (size_t model = 0; model < kControls.size(); ++model) {
          const auto [flow_columns, flow_entries] =
              sizeOf(counts, kControls[model][static_cast<size_t>(kind)]);
          columns[model] += flows * flow_columns;
          entries[model] += flows * flow_entries;
        }
      }
    }
    out.precision(std::numeric_limits<double>::max_digits10);
    for (size_t model = 0; model < kControls.size(); ++model)
      out << columns[model] << " " << entries[model] << "\n";
  }

  void writeProgram(std::ostream& out) {
    const auto controls = kControls.at(params_.integer("model"));
    for (const RouterId source : topology_->liveRouters()) {
      for (const auto& [target, demand] : demandsFrom(source)) {
        flow_ends_.insert(flow_ends_.end(), {source, target});
        demands_.push_back(demand);
        for (const Kind kind : kKinds)
          addColumns(source, target, kind, controls[static_cast<size_t>(kind)]);
      }
    }
    writeArray(out, "flow_ends", flow_ends_);
    writeArray(out, "demands", demands_);
    writeArray(out, "flow_paths", flow_paths_);
    writeArray(out, "column_flows", column_flows_);
    writeArray(out, "column_kinds", column_kinds_);
    writeArray(out, "column_lengths", column_lengths_);
    writeArray(out, "column_starts", column_starts_);
    writeArray(out, "entry_links", entry_links_);
    writeArray(out, "entry_shares", entry_shares_);
    writeLinks(out);
    writeArray(out, "host_limit", std::vector{hostLimit()});
  }

 private:
  static std::pair<double, double> sizeOf(const Paths::PathCounts& counts, Control control) {
    const auto nonzero = [](const std::vector<double>& values) {
      return static_cast<double>(
          std::count_if(values.begin(), values.end(), [](double value) { return value > 0; }));
    };
    if (control == Control::Individual) return {total(counts.paths), total(counts.uses)};
    if (control == Control::ByLength) return {nonzero(counts.paths), nonzero(counts.uses)};
    return {1, static_cast<double>(counts.links.size())};
  }

  std::map<RouterId, double> demandsFrom(RouterId source) {
    std::map<RouterId, double> demands;
    for (uint32_t port = 0; port < topology_->hostPorts(source); ++port) {
      pattern_->visitFlows(topology_->firstNode(source) + port,
                           [&](NodeId destination, double rate) {
                             received_[destination] += rate;
                             if (topology_->routerOf(destination) != source)
                               demands[topology_->routerOf(destination)] += rate;
                           });
    }
    return demands;
  }

  /// The rate at which the first host link is full, and never more than 1.
  double hostLimit() const {
    double limit = 1;
    for (const NodeId node : topology_->liveNodes()) {
      const double busiest = std::max(received_[node], pattern_->rate(node));
      limit =
          std::min(limit, topology_->wiring().routers[topology_->routerOf(node)].speed / busiest);
    }
    return limit;
  }

  void addColumns(RouterId source, RouterId target, Kind kind, Control control) {
    const Paths::PathCounts counts = paths_.count(source, target, kind);
    flow_paths_.push_back(total(counts.paths));
    const size_t lengths = counts.paths.size();
    if (control == Control::AllRandom) addEvenColumn(kind, counts, 0, lengths);
    for (size_t hops = 0; hops < lengths && control == Control::ByLength; ++hops)
      addEvenColumn(kind, counts, hops, hops + 1);
    if (control != Control::Individual) return;
    paths_.list(source, target, kind, [&](const std::vector<Paths::LinkId>& path) {
      std::map<Paths::LinkId, float> uses;
      for (const Paths::LinkId link : path) ++uses[link];
      for (const auto& [link, count] : uses) addEntry(link, count);
      endColumn(kind, lengths)[path.size()] = 1;
    });
  }

  /// All the paths with a length from `shortest` to below `end`.
  void addEvenColumn(Kind kind, const Paths::PathCounts& counts, size_t shortest, size_t end) {
    const double paths = std::accumulate(&counts.paths[shortest], counts.paths.data() + end, 0.0);
    if (paths == 0) return;
    for (size_t index = 0; index < counts.links.size(); ++index) {
      const double* const row = &counts.uses[index * counts.paths.size()];
      const double uses = std::accumulate(row + shortest, row + end, 0.0);
      if (uses > 0) addEntry(counts.links[index], static_cast<float>(uses / paths));
    }
    float* const shares = endColumn(kind, counts.paths.size());
    for (size_t hops = shortest; hops < end; ++hops)
      shares[hops] = static_cast<float>(counts.paths[hops] / paths);
  }

  void addEntry(Paths::LinkId link, float share) {
    entry_links_.push_back(link);
    entry_shares_.push_back(share);
  }

  /// Returns where the column's share of paths of each length goes.
  float* endColumn(Kind kind, size_t lengths) {
    column_flows_.push_back(static_cast<uint32_t>(demands_.size() - 1));
    column_kinds_.push_back(static_cast<uint8_t>(kind));
    column_starts_.push_back(static_cast<uint32_t>(entry_links_.size()));
    column_lengths_.resize(column_lengths_.size() + lengths);
    return &column_lengths_[column_lengths_.size() - lengths];
  }

  void writeLinks(std::ostream& out) const {
    std::vector<RouterId> ends;
    std::vector<uint8_t> global;
    std::vector<double> capacities;
    for (const Paths::Link& link : paths_.links()) {
      ends.insert(ends.end(), {link.from, link.to});
      global.push_back(link.link_class == LinkClass::Global ? 1 : 0);
      capacities.push_back(
          link.speed *
          params_.number(concat(topology_->linkKinds()[link.link_class], "_bandwidth")) /
          params_.number("host_bandwidth"));
    }
    writeArray(out, "link_ends", ends);
    writeArray(out, "link_is_global", global);
    writeArray(out, "capacities", capacities);
  }

  const Params& params_;
  std::shared_ptr<const Topology> topology_;
  std::shared_ptr<const TrafficPattern> pattern_;
  Paths paths_;
  std::vector<double> received_;

  std::vector<RouterId> flow_ends_;
  std::vector<double> demands_;
  std::vector<double> flow_paths_;
  std::vector<uint32_t> column_flows_;
  std::vector<uint8_t> column_kinds_;
  std::vector<float> column_lengths_;
  std::vector<uint32_t> column_starts_{0};
  std::vector<Paths::LinkId> entry_links_;
  std::vector<float> entry_shares_;
};

std::vector<Param> programParams() {
  return element("network").params +
         std::vector{
             Param::integer("model", "3", "The program is that of this model.").atMost("5")};
}

const bool kRegistered =
    Registry<Tool>::add("dragonfly.program", {programParams,
                                              [](const Params& params, std::ostream& out) {
                                                Program(params).writeProgram(out);
                                              }}) &&
    Registry<Tool>::add("dragonfly.program_sizes",
                        {programParams, [](const Params& params, std::ostream& out) {
                           Program(params).writeSizes(out);
                         }});

}  // namespace
}  // namespace orrery::dragonfly
