// SPDX-License-Identifier: BSD-3-Clause
#include "adapters/mem_hierarchy/addressed_memory.h"

#include <algorithm>

namespace orrery::mem_hierarchy {
namespace {

using knl_memory::kFrameLines;
using knl_memory::kLineBytes;
using knl_memory::kStep;
using knl_memory::MemorySide;
using knl_memory::Step;
using knl_memory::Tier;

/// The memory side's parameters, with those that are not ours at their defaults.
Params sideParams(const Params& params) {
  const std::vector<Param> declared = MemorySide::params();
  ParamText given;
  for (const Param& param : declared) {
    if (params.all().count(param.name) != 0) given[param.name] = params.text(param.name);
  }
  return {declared, given};
}

Tier::Traffic trafficOf(const Tier& tier) {
  Tier::Traffic total;
  for (uint32_t controller = 0; controller < tier.controllers(); ++controller) {
    const Tier::Traffic traffic = tier.traffic(controller);
    total.reads += traffic.reads;
    total.writes += traffic.writes;
  }
  return total;
}

}  // namespace

std::vector<Param> AddressedMemory::params() {
  std::vector<Param> side = MemorySide::params();
  // The cluster modes concern the mesh and the directories, which are the study's own.
  const auto is_of_mesh = [](const Param& param) {
    return param.name == "cluster" || param.name == "clusters";
  };
  side.erase(std::remove_if(side.begin(), side.end(), is_of_mesh), side.end());
  return side +
         std::vector{
             Param::choice("place", {"ddr", "mcdram", "interleave"}, "ddr",
                           "The lowest addresses lie in this tier, and the other tier follows. "
                           "With interleave, pages of 4 KiB come from each in turn."),
             Param::quantity("warm_size", "B", "0B",
                             "The addresses below this pass through the MCDRAM cache before the "
                             "run, as if the program had just written them.")
                 .needs("cache or hybrid memory", knl_memory::hasCache),
             Param::quantity("mem_size", "B", "",
                             "The memory controller sees a memory of this size. By default it sees "
                             "DDR and flat MCDRAM together.")
                 .atLeast("64B"),
             // The 34 tiles of a 7250, with knl_node's 48 misses for each.
             Param::integer("requests_in_flight", "1632",
                            "The memory takes this many requests at a time. Further ones wait in "
                            "the controller.")
                 .atLeast("1")
                 .atMost("1e9"),
         };
}

std::vector<MeasureInfo> AddressedMemory::totalsInfo() {
  return {
      {"ddr_reads", "lines", "This many lines were read from DDR."},
      {"ddr_writes", "lines", "This many lines were written to DDR."},
      {"mcdram_reads", "lines", "This many lines were read from MCDRAM, with the checks of tags."},
      {"mcdram_writes", "lines", "This many lines were written to MCDRAM, with the cache's fills."},
      {"mcdram_cache_hits", "lines", "The MCDRAM cache held the lines of this many requests."},
      {"mcdram_cache_misses", "lines", "The MCDRAM cache lacked the lines of this many requests."},
      {"mcdram_cache_write_backs", "lines", "The MCDRAM cache sent this many dirty lines to DDR."},
      {"memory_energy_j", "J", "Reading and writing DDR and MCDRAM took this much energy."},
  };
}

AddressedMemory::AddressedMemory(const Params& params)
    : side_(sideParams(params)),
      bytes_((side_.map().ddr_lines + side_.map().flat_lines) * kLineBytes),
      most_requests_(params.integer("requests_in_flight")) {
  if (params.text("place") != "ddr") {
    place_ = params.text("place") == "mcdram" ? Place::Mcdram : Place::Interleave;
    if (side_.map().flat_lines == 0) {
      throw InputError("place is '", params.text("place"), "', but with memory '",
                       params.text("memory"), "' and mcdram_capacity '",
                       params.text("mcdram_capacity"), "' no MCDRAM is flat; use ddr");
    }
  }
  for (const char* const name : {"mem_size", "warm_size"}) {
    if (params.has(name) && params.number(name) > static_cast<double>(bytes_)) {
      throw InputError(name, " is '", params.text(name), "', but can be at most the ",
                       knl_memory::sizeText(bytes_ / kLineBytes), " of DDR and flat MCDRAM");
    }
  }
  if (params.has("mem_size")) bytes_ = params.integer("mem_size");
  const auto warm_bytes = static_cast<uint64_t>(params.integer("warm_size"));
  for (uint64_t line = 0; line * kLineBytes < warm_bytes; line += kFrameLines) {
    side_.warmFrame(physicalLine(line), true);
  }
}

// Physical lines run through DDR and then through flat MCDRAM.
uint64_t AddressedMemory::physicalLine(uint64_t line) const {
  const uint64_t ddr = side_.map().ddr_lines;
  const uint64_t flat = side_.map().flat_lines;
  if (place_ == Place::Ddr) return line;
  if (place_ == Place::Mcdram) return line < flat ? ddr + line : line - flat;
  if (line >= 2 * std::min(ddr, flat)) return ddr > flat ? line - flat : line;
  const uint64_t page = line / kFrameLines;
  return (page % 2 * ddr) + (page / 2 * kFrameLines) + (line % kFrameLines);
}

void AddressedMemory::request(Picos now, uint64_t id, uint64_t address, bool is_write,
                              std::vector<Answer>& answers) {
  if (address >= bytes_) {
    throw InputError("a request is for address ", address, ", but the memory ends at ",
                     knl_memory::sizeText(bytes_ / kLineBytes),
                     "; use lower addresses, or a larger mem_size or ddr_capacity");
  }
  advance(now, answers);
  served_.first = std::min(served_.first, now);
  if (!is_write) ++served_.reads_made;
  const uint32_t handle = requests_.add({id, now, is_write});
  // memHierarchy does not tell a backend whether a write is a write-back, as nearly all are.
  const auto kind = is_write ? MemorySide::Kind::WriteBack : MemorySide::Kind::Read;
  const auto location = side_.locate(physicalLine(address / kLineBytes));
  if (const auto known = side_.submit(now / kStep, location, kind, handle)) {
    answers.push_back({handle, now + known->wait + known->latency});
  }
}

Picos AddressedMemory::nextTime() const {
  const Step step = side_.nextStep();
  return step == knl_memory::kNever ? kNever : step * kStep;
}

void AddressedMemory::advance(Picos now, std::vector<Answer>& answers) {
  while (side_.nextStep() <= now / kStep) {
    const Step step = side_.nextStep();
    if (const auto late = side_.runNext()) {
      answers.push_back({late->id, (step * kStep) + late->answer.wait + late->answer.latency});
    }
  }
}

AddressedMemory::Request AddressedMemory::complete(uint32_t handle, Picos now) {
  const Request request = requests_[handle];
  requests_.remove(handle);
  ++(request.is_write ? served_.writes : served_.reads);
  if (!request.is_write) served_.read_time += now - request.made;
  served_.last = now;
  return request;
}

AddressedMemory::Totals AddressedMemory::totals() const {
  const Tier::Traffic ddr = trafficOf(side_.ddr());
  const Tier::Traffic mcdram = trafficOf(side_.mcdram());
  const MemorySide::CacheCounts& cache = side_.cacheCounts();
  const std::array counts{ddr.reads,  ddr.writes,   mcdram.reads,     mcdram.writes,
                          cache.hits, cache.misses, cache.write_backs};
  Totals totals{};
  std::copy(counts.begin(), counts.end(), totals.begin());
  totals.back() = side_.ddr().joules() + side_.mcdram().joules();
  return totals;
}

void AddressedMemory::report(Results& results) const {
  const std::vector<MeasureInfo> info = totalsInfo();
  const Totals values = totals();
  for (size_t index = 0; index < kTotals; ++index) results.sum(info[index].name, values.at(index));
  const MemorySide::CacheCounts& cache = side_.cacheCounts();
  results.ratio("mcdram_cache_hit_share", cache.hits, cache.hits + cache.misses);

  const Picos span = served_.last - std::min(served_.first, served_.last);
  results.sum("memory_reads", served_.reads);
  results.sum("memory_writes", served_.writes);
  results.sum("memory_time_s", knl_memory::seconds(span));
  results.ratio("memory_traffic_gb_s", (served_.reads + served_.writes) * kLineBytes, span, kStep);
  results.ratio("memory_read_latency_ns", served_.read_time, served_.reads, 1.0 / kStep);
  if (served_.reads_made > served_.reads) {
    results.warn(concat("SST ended the run while ", served_.reads_made - served_.reads,
                        " reads were in flight."));
  }
}

void AddressedMemory::serialize(Archive& archive) { archive(side_, requests_, served_); }

}  // namespace orrery::mem_hierarchy
