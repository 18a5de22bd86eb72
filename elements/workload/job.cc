// SPDX-License-Identifier: BSD-3-Clause
#include "workload/job.h"

#include <numeric>

#include "core/text.h"

namespace orrery::workload {

std::vector<uint32_t> readList(const std::string& parameter, std::string_view text,
                               uint64_t bound) {
  std::vector<uint32_t> numbers;
  for (const std::string_view word : split(text, ", ")) {
    const auto number = parseInteger(word);
    if (!number || *number < 0 || static_cast<uint64_t>(*number) >= bound) {
      throw InputError(parameter, " has '", word, "', but takes numbers from 0 to ", bound - 1);
    }
    numbers.push_back(static_cast<uint32_t>(*number));
  }
  return numbers;
}

std::vector<std::vector<uint32_t>> readCommunicators(std::string_view text, uint32_t ranks) {
  std::vector communicators(1, std::vector<uint32_t>(ranks));
  std::iota(communicators[0].begin(), communicators[0].end(), 0);
  for (const std::string_view members : split(text, ";")) {
    communicators.push_back(readList("communicators", members, ranks));
  }
  return communicators;
}

std::string rankFile(const std::string& trace, uint32_t rank) {
  return concat(trace, "/rank", rank, ".txt");
}

// The times and rates are round figures for an MPI library on one core. None was fitted.
std::vector<Param> Job::params() {
  return std::vector{
             Param::text("job", "", "The job's name, for messages."),
             Param::text("placement", Param::kRequired, "The node of each rank of the job: 0,1,4."),
             Param::text("communicators", "",
                         "The ranks of communicators 1, 2 and so on: 0,2;1,3."),
             Param::text("sites", "", "A line of text for each calling context, from context 0."),
             Param::quantity("eager_limit", "B", "8KiB",
                             "Larger messages wait for their receive, by rendezvous."),
             Param::quantity("mpi_header", "B", "32B",
                             "Sent with each message. A rendezvous starts with two of them.")
                 .atMost("1MiB"),
             Param::integer("send_queue", "256",
                            "After this many eager sends, one waits until the NIC has sent it.")
                 .atLeast("1")
                 .atMost("1e9"),
             Param::quantity("send_overhead", "s", "200ns", "Processor time to issue a command."),
             Param::quantity("receive_overhead", "s", "200ns",
                             "Processor time to complete a receive."),
             Param::quantity("copy_latency", "s", "100ns", "Between the ranks of one node."),
             Param::quantity("copy_bandwidth", "B/s", "10GB/s",
                             "At which a rank copies to another on its node.")
                 .positive(),
             Param::quantity("reduce_bandwidth", "B/s", "10GB/s",
                             "At which a rank combines the data of a reduction.")
                 .positive(),
             Param::number("compute_scale", "1", "Multiplies every compute time."),
         } +
         AlgorithmChoice::params();
}

Job::Job(const Params& params, const TimeBase& time_base)
    : name(params.text("job")),
      nodes(readList("placement", params.text("placement"), INT32_MAX)),
      algorithms(params),
      time_base(time_base),
      eager_limit(static_cast<uint64_t>(std::min(params.number("eager_limit"), 0x1p62))),
      header_bytes(static_cast<uint64_t>(params.number("mpi_header"))),
      send_queue(static_cast<uint32_t>(params.integer("send_queue"))),
      send_overhead(time_base.ticks(params.number("send_overhead"))),
      receive_overhead(time_base.ticks(params.number("receive_overhead"))),
      copy_latency(time_base.ticks(params.number("copy_latency"))),
      copy_bandwidth(params.number("copy_bandwidth")),
      reduce_bandwidth(params.number("reduce_bandwidth")),
      compute_scale(params.number("compute_scale")) {
  if (nodes.empty()) throw InputError("placement is empty, but must list a node for each rank");
  communicators = readCommunicators(params.text("communicators"), size());
  for (const std::string_view site : split(params.text("sites"), "\n")) sites.emplace_back(site);
}

std::string Job::nameOf(uint32_t rank) const {
  return concat("rank ", rank, name.empty() ? "" : " of " + name);
}

std::string Job::siteOf(uint32_t context) const {
  return context < sites.size() ? sites[context] : concat("context ", context);
}

}  // namespace orrery::workload
