// SPDX-License-Identifier: BSD-3-Clause
#include "node/memory.h"

#include <algorithm>
#include <cmath>

namespace orrery::node {
namespace {

/// glibc maps an allocation of this size afresh each time.
constexpr uint64_t kAlwaysMapped = 32 << 20;
/// glibc trims its heap once twice the largest block is free there, but keeps this much.
constexpr uint64_t kTopPad = 128 << 10;

double rateOf(const Params& params, const char* name) {
  return params.has(name) ? params.number(name) : INFINITY;
}

}  // namespace

std::vector<Param> Memory::params() {
  return {
      Param::integer("socket_cores", "",
                     "A socket has this many cores, and a node's ranks fill the sockets in order. "
                     "By default a node has one socket.")
          .atLeast("1")
          .atMost("1e6"),
      Param::quantity("memory_bandwidth", "B/s", "",
                      "MPI's copies and reductions share this much of a node's memory. A copy "
                      "moves each byte twice, and a reduction three times. By default there is no "
                      "such limit.")
          .positive(),
      Param::quantity("cache_size", "B", "0B",
                      "Buffers that fit in this much last-level cache, for all of a node's ranks "
                      "together, do not touch its memory."),
      Param::quantity("cache_bandwidth", "B/s", "",
                      "Buffers that fit in cache_size share this bandwidth in place of "
                      "memory_bandwidth. By default there is no such limit.")
          .positive()
          .needs("a cache_size",
                 [](const Params& params) { return params.number("cache_size") > 0; }),
      Param::quantity(
          "page_fault_bandwidth", "B/s", "",
          "A rank first touches newly mapped pages at this rate. A collective gets new pages for "
          "each scratch buffer of 32 MiB or more. By default they cost nothing.")
          .positive(),
      Param::flag("heap_trimming", "off",
                  "The C library returns freed memory to the system, as glibc does unless MPI "
                  "stops it. A collective with two equal scratch buffers above 128 KiB then faults "
                  "them in on every call: a reduce_scatter by halving or butterfly, and an "
                  "unsegmented reduce by rabenseifner or a tree.")
          .needs("a page_fault_bandwidth",
                 [](const Params& params) { return params.has("page_fault_bandwidth"); }),
  };
}

Memory::Memory(const Params& params, const TimeBase& time_base)
    : time_base_(time_base),
      socket_cores_(params.has("socket_cores") ? params.integer("socket_cores") : UINT32_MAX),
      memory_bandwidth_(rateOf(params, "memory_bandwidth")),
      cache_size_(params.number("cache_size")),
      cache_bandwidth_(rateOf(params, "cache_bandwidth")),
      page_fault_bandwidth_(rateOf(params, "page_fault_bandwidth")),
      trims_heap_(params.flag("heap_trimming")) {}

Time Memory::serve(uint32_t node, double traffic, double footprint, Time now) {
  const bool is_cached = footprint <= cache_size_;
  const double bandwidth = is_cached ? cache_bandwidth_ : memory_bandwidth_;
  if (std::isinf(bandwidth)) return now;
  Time& free = free_[{node, is_cached}];
  free = time_base_.later(std::max(free, now), time_base_.ticks(traffic / bandwidth));
  return free;
}

Time Memory::faultTime(const std::vector<program::Round::Scratch>& buffers) const {
  uint64_t largest = 0;
  uint64_t total = 0;
  for (const auto& buffer : buffers) {
    largest = std::max(largest, buffer.bytes);
    total += buffer.bytes;
  }
  const bool is_trimmed = trims_heap_ && largest > kTopPad && total >= 2 * largest;
  uint64_t fresh = 0;
  for (const auto& buffer : buffers)
    fresh += is_trimmed || buffer.bytes >= kAlwaysMapped ? buffer.touched : 0;
  return time_base_.ticks(static_cast<double>(fresh) / page_fault_bandwidth_);
}

}  // namespace orrery::node
