// SPDX-License-Identifier: BSD-3-Clause
#include "genz_monitor/sampling.h"

#include "core/text.h"

namespace orrery::genz_monitor {

std::vector<Param> samplingParams() {
  return {
      Param::integer(
          "sample_one_in", "0",
          "The monitor tracks one in this many of each rank's NIC commands. With 0 it tracks none.")
          .atMost("1e9")
          .needs("sample_only to be unset",
                 [](const Params& p) {
                   return !p.has("sample_only") || p.integer("sample_one_in") == 0;
                 }),
      Param::choice(
          "sampling", {"random", "periodic"}, "random",
          "With a sample_one_in of N, the monitor tracks each command with a chance of 1 in N "
          "(random), or exactly every Nth command (periodic).")
          .needs("a sample_one_in above 1",
                 [](const Params& p) { return p.integer("sample_one_in") > 1; }),
      Param::text("sample_only", "",
                  "With RANK:N, the monitor tracks that rank's Nth command, and no other."),
      Param::quantity("sample_cost", "s", "0s",
                      "An MPI rank takes this long to unwind its stack and log it, at each end "
                      "of a tracked command. Any value but 0s changes the predicted times."),
  };
}

monitor::Sampling readSampling(const Params& params, const TimeBase& time_base) {
  monitor::Sampling sampling;
  sampling.seed = params.integer("seed");
  sampling.one_in = static_cast<uint32_t>(params.integer("sample_one_in"));
  sampling.is_periodic = params.text("sampling") == "periodic";
  sampling.cost = time_base.ticks(params.number("sample_cost"));
  if (!params.has("sample_only")) return sampling;
  const auto words = split(params.text("sample_only"), ":");
  const int64_t rank = words.size() == 2 ? parseInteger(words[0]).value_or(-1) : -1;
  const int64_t command = words.size() == 2 ? parseInteger(words[1]).value_or(0) : 0;
  if (rank < 0 || command < 1) {
    throw InputError("sample_only is '", params.text("sample_only"),
                     "', but must be RANK:N, such as 7:1 for the first command of rank 7");
  }
  sampling.only_rank = rank;
  sampling.only_command = command;
  return sampling;
}

}  // namespace orrery::genz_monitor
