// SPDX-License-Identifier: BSD-3-Clause
// What a node hands in: its metrics, and the tables from which the report explains them.

#include <iomanip>

#include "knl_memory/node.h"

namespace orrery::knl_memory {
namespace {

/// A resource that is this busy holds the kernel back.
constexpr double kSaturated = 0.85;

double gigabytesPerSecond(uint64_t bytes, Picos time) {
  return static_cast<double>(bytes) / static_cast<double>(time) * 1e3;
}

Picos busiest(const Tier& tier, Picos Tier::Traffic::* time) {
  Picos most = 0;
  for (uint32_t index = 0; index < tier.controllers(); ++index) {
    most = std::max(most, tier.traffic(index).*time);
  }
  return most;
}

struct Resource {
  std::string name;
  Picos busy;
};

/// Returns a tier's channels and its opening of rows, the busier first.
std::pair<Resource, Resource> resourcesOf(const Tier& tier, const std::string& name) {
  const Resource channels{name + " bandwidth", busiest(tier, &Tier::Traffic::busy)};
  const Resource rows{"opening " + name + "'s rows", busiest(tier, &Tier::Traffic::opening_busy)};
  if (rows.busy > channels.busy) return {rows, channels};
  return {channels, rows};
}

Picos busiest(const std::vector<Gate>& gates) {
  Picos most = 0;
  for (const Gate& gate : gates) most = std::max(most, gate.busy());
  return most;
}

}  // namespace

std::vector<MeasureInfo> Node::metrics() {
  return {
      {"bandwidth_gb_s", "GB/s",
       "All threads together move useful data at this rate, until the last is done. A random "
       "access counts as 8 bytes."},
      {"bandwidth_gb_s_margin", "GB/s",
       "This is half the width of the 95% interval of the bandwidth, for this run's pages. It "
       "equals the bandwidth if the window was too short to give an interval."},
      {"converged", "",
       "It is 1 if the bandwidth is known to within 2% or whole passes were timed, and otherwise "
       "0."},
      {"window_accesses", "accesses", "The results come from a window of this many accesses."},
      {"bandwidth_least_gb_s", "GB/s",
       "The kernel gets this bandwidth under the worst placement of pages. It is given only where "
       "page_spread has an effect."},
      {"bandwidth_most_gb_s", "GB/s",
       "The kernel gets this bandwidth under the best placement of pages. It is given only where "
       "page_spread has an effect."},
      {"cluster0_bandwidth_gb_s", "GB/s",
       "The threads of cluster 0 move useful data at this rate, while all clusters compete. "
       "Outside the snc modes, that cluster is the whole chip."},
      {"kernel_time_s", "s", "One pass of the kernel takes this long."},
      {"kernel_time_s_margin", "s",
       "This is half the width of the 95% interval of the time of a pass."},
      {"kernel_gflop_s", "GFLOP/s", "All threads together compute at this rate."},
      {"kernel_flops_per_byte", "FLOP/B", "The kernel does this many FLOPs for each useful byte."},
      {"kernel_threads", "threads", "This many threads had work."},
      {"kernel_footprint_gib", "GiB", "The kernel's arrays have this size, in whole pages."},
      {"energy_j", "J", "The node uses this energy for one pass of the kernel."},
      {"energy_per_word_nj", "nJ", "Moving 8 useful bytes takes this energy."},
      {"energy_per_flop_nj", "nJ",
       "The node uses this energy for each FLOP. It is 0 for a kernel without FLOPs."},
      {"node_power_w", "W", "The node draws this mean power."},
      {"access_time_ns", "ns",
       "A thread takes this long for each access. For the kernel chase, that is the load-to-use "
       "time."},
      {"miss_latency_mean_ns", "ns",
       "On average, a line takes this long to be read from memory, queues included."},
      {"miss_latency_p99_ns", "ns",
       "99% of the lines that are read from memory come within this time."},
      {"line_requests", "lines",
       "The tiles sent this many requests to memory. Like all counts, it covers the window and not "
       "a pass."},
      {"l1_hits", "accesses", "The cores' L1 caches served this many accesses."},
      {"l2_hits", "accesses", "The tiles' L2 caches served this many accesses."},
      {"l2_misses", "accesses", "This many accesses went to memory, streaming stores included."},
      {"l2_write_backs", "lines", "This many dirty lines left an L2 cache."},
      {"page_walks", "lines", "This many entries of the page table were read from memory."},
      {"ddr_reads", "lines", "This many lines were read from DDR."},
      {"ddr_writes", "lines", "This many lines were written to DDR."},
      {"mcdram_reads", "lines", "This many lines were read from MCDRAM, checks of tags included."},
      {"mcdram_writes", "lines",
       "This many lines were written to MCDRAM, the cache's fills included."},
      {"ddr_traffic_gb_s", "GB/s", "DDR reads and writes data at this rate, useful or not."},
      {"mcdram_traffic_gb_s", "GB/s", "MCDRAM reads and writes data at this rate, useful or not."},
      {"ddr_row_miss_share", "share", "This share of DDR's reads and writes had to open a row."},
      {"mcdram_row_miss_share", "share",
       "This share of MCDRAM's reads and writes had to open a row."},
      {"mcdram_cache_hits", "lines", "The MCDRAM cache held the lines of this many requests."},
      {"mcdram_cache_misses", "lines", "The MCDRAM cache lacked the lines of this many requests."},
      {"mcdram_cache_write_backs", "lines", "The MCDRAM cache sent this many dirty lines to DDR."},
      {"mcdram_cache_hit_share", "share",
       "This share of the MCDRAM cache's requests were hits. It is 0 without a cache."},
      {"unsorted_page_share", "share", "This run gave out this share of the pages at random."},
  };
}

void Node::finish(Results& results) {
  reportRates(results);
  reportAccuracy(results);
  reportCounts(results);
  reportPlaces(results);
  reportControllers(results);
  reportLimits(results);
}

double Node::share(Picos busy) const {
  return std::min(static_cast<double>(busy) / static_cast<double>(window().threads().counts().end),
                  1.0);
}

void Node::reportRates(Results& results) const {
  const Threads::Counts& counts = window().threads().counts();
  const auto steps = static_cast<double>(counts.steps);
  const double time = seconds(counts.end);
  const double flops = steps * setup_.kernel->shape().flops_per_step;
  const double windows = static_cast<double>(setup_.kernel->shape().steps) / steps;
  const double joules = (setup_.params.number("static_power") * time) +
                        (setup_.params.number("flop_energy") * flops) +
                        window().memory().ddr().joules() + window().memory().mcdram().joules();
  results.sum("bandwidth_gb_s", window().bandwidth());
  results.most("kernel_time_s", window().secondsForPass());
  results.sum("kernel_gflop_s", flops / time / 1e9);
  results.ratio("kernel_flops_per_byte", flops, counts.bytes);
  results.sum("kernel_footprint_gib",
              static_cast<double>(setup_.kernel->endLine() * kLineBytes) * 0x1p-30);
  results.sum("energy_j", joules * windows);
  results.ratio("energy_per_word_nj", joules, counts.bytes, 8e9);
  results.ratio("energy_per_flop_nj", joules, flops, 1e9);
  results.ratio("node_power_w", joules, time);

  uint32_t threads = 0;
  for (size_t index = 0; index < window().threads().clusters().size(); ++index) {
    const Threads::Cluster& cluster = window().threads().clusters()[index];
    const double bandwidth = gigabytesPerSecond(cluster.bytes, counts.contest_end);
    threads += cluster.threads;
    if (index == 0) results.sum("cluster0_bandwidth_gb_s", bandwidth);
    if (cluster.threads == 0) continue;
    results.row("knl_clusters", {{"node", context_.name()},
                                 {"cluster", index},
                                 {"threads", cluster.threads},
                                 {"bandwidth_gb_s", bandwidth}});
  }
  results.sum("kernel_threads", threads);
  results.ratio("access_time_ns", time * threads,
                counts.served[0] + counts.served[1] + counts.served[2], 1e9);
}

void Node::reportAccuracy(Results& results) const {
  const auto [margin, converged] = measurement_.accuracy();
  const auto& served = window().threads().counts().served;
  results.sum("bandwidth_gb_s_margin", margin * window().bandwidth());
  results.most("kernel_time_s_margin", margin * window().secondsForPass());
  results.least("converged", converged ? 1 : 0);
  results.sum("window_accesses", served[0] + served[1] + served[2]);
  if (!converged) results.warn(convergenceWarning(setup_.params));
  if (!spread_) return;

  results.sum("bandwidth_least_gb_s", spread_->least);
  results.sum("bandwidth_most_gb_s", spread_->most);
  if (converged || !setup_.params.has("window")) {
    results.note(concat(std::setprecision(4), "  Page placement  ", spread_->least, " to ",
                        spread_->most, " GB/s from run to run"));
  }
  if (spread_->isWide()) {
    results.warn(
        "The bandwidth varies from run to run, since unsorted pages collide in the MCDRAM cache. "
        "This seed drew one placement; bandwidth_least_gb_s and bandwidth_most_gb_s give the "
        "spread.");
  }
}

void Node::reportCounts(Results& results) const {
  const Threads::Counts& counts = window().threads().counts();
  results.ratio("miss_latency_mean_ns", counts.read_latencies, counts.reads, 1e-3);
  results.quantile("miss_latency_p99_ns", window().threads().latencies(), 0.99);
  results.sum("line_requests", counts.served[2] + counts.walks + counts.write_backs);
  results.sum("l1_hits", counts.served[0]);
  results.sum("l2_hits", counts.served[1]);
  results.sum("l2_misses", counts.served[2]);
  results.sum("l2_write_backs", counts.write_backs);
  results.sum("page_walks", counts.walks);
  const MemorySide::CacheCounts& cache = window().memory().cacheCounts();
  results.sum("mcdram_cache_hits", cache.hits);
  results.sum("mcdram_cache_misses", cache.misses);
  results.sum("mcdram_cache_write_backs", cache.write_backs);
  results.ratio("mcdram_cache_hit_share", cache.hits, cache.hits + cache.misses);
  results.ratio("unsorted_page_share", setup_.pages.unsortedShare(), 1);
}

void Node::reportPlaces(Results& results) const {
  const MemoryMap& map = window().memory().map();
  for (size_t array = 0; array < setup_.pages.bytesPlaced().size(); ++array) {
    for (uint32_t node = 0; node < map.nodes(); ++node) {
      if (setup_.pages.bytesPlaced()[array][node] == 0) continue;
      results.row("knl_pages", {{"node", context_.name()},
                                {"array", setup_.kernel->shape().arrays[array].name},
                                {"numa_node", node},
                                {"tier", map.isMcdram(node) ? "mcdram" : "ddr"},
                                {"bytes", setup_.pages.bytesPlaced()[array][node]}});
    }
  }
  for (uint32_t tile = 0; tile < setup_.chip.tiles(); ++tile) {
    const auto threads =
        std::count_if(setup_.chip.bindings.begin(), setup_.chip.bindings.end(),
                      [&](const Chip::ThreadBinding& binding) { return binding.tile == tile; });
    const Mesh::Stop& stop = window().uncore().mesh().tile(tile);
    results.row("knl_tiles", {{"node", context_.name()},
                              {"tile", tile},
                              {"x", stop.x},
                              {"y", stop.y},
                              {"threads", threads}});
  }
}

void Node::reportControllers(Results& results) const {
  const Picos end = window().threads().counts().end;
  uint32_t controller = 0;
  for (const std::string name : {"ddr", "mcdram"}) {
    const Tier& tier = name == "ddr" ? window().memory().ddr() : window().memory().mcdram();
    for (uint32_t index = 0; index < tier.controllers(); ++index) {
      const Tier::Traffic traffic = tier.traffic(index);
      const uint64_t lines = traffic.reads + traffic.writes;
      const Mesh::Stop& stop = window().uncore().mesh().controller(controller++);
      results.sum(name + "_reads", traffic.reads);
      results.sum(name + "_writes", traffic.writes);
      results.sum(name + "_traffic_gb_s", gigabytesPerSecond(lines * kLineBytes, end));
      results.ratio(name + "_row_miss_share", traffic.openings, lines);
      if (setup_.params.number(name + "_capacity") == 0) continue;
      results.row("knl_controllers",
                  {{"node", context_.name()},
                   {"tier", name},
                   {"controller", index},
                   {"x", stop.x},
                   {"y", stop.y},
                   {"read_gb_s", gigabytesPerSecond(traffic.reads * kLineBytes, end)},
                   {"write_gb_s", gigabytesPerSecond(traffic.writes * kLineBytes, end)},
                   {"use", share(traffic.busy)},
                   {"wait_ns", traffic.waited / std::max<uint64_t>(lines, 1) / kStep}});
    }
  }
}

void Node::reportLimits(Results& results) const {
  Picos core = 0;
  for (const Server& server : window().threads().cores()) core = std::max(core, server.busy);
  Picos mesh = 0;
  for (const Mesh::Link& link : window().uncore().mesh().links()) {
    if (link.busy == 0) continue;
    mesh = std::max(mesh, link.busy);
    results.row("knl_links", {{"node", context_.name()},
                              {"x", link.x},
                              {"y", link.y},
                              {"to_x", link.to_x},
                              {"to_y", link.to_y},
                              {"use", share(link.busy)}});
  }
  const auto ddr = resourcesOf(window().memory().ddr(), "DDR");
  const auto mcdram = resourcesOf(window().memory().mcdram(), "MCDRAM");
  // Buffers fill up behind a busy tier, so the first that is saturated is the cause.
  const std::vector<Resource> resources{
      {"the cores", core},
      ddr.first,
      ddr.second,
      mcdram.first,
      mcdram.second,
      {"a link of the mesh", mesh},
      {"the MCDRAM cache's miss buffers", busiest(window().memory().missBuffers())},
      {"the buffers for remote requests", busiest(window().uncore().remoteBuffers())},
  };
  std::string limit;
  for (const auto& [name, busy] : resources) {
    if (busy == 0) continue;
    if (limit.empty() && share(busy) >= kSaturated) limit = name;
    results.row("knl_resources",
                {{"node", context_.name()}, {"resource", name}, {"use", share(busy)}});
  }
  if (limit.empty()) limit = "latency";
  results.row("knl_limits", {{"node", context_.name()}, {"limit", limit}});
  results.note("  Limited by      " + limit);
}

}  // namespace orrery::knl_memory
