// SPDX-License-Identifier: BSD-3-Clause
#include "batch/storage_limit.h"

#include <algorithm>
#include <optional>
#include <set>

namespace orrery::batch {
namespace {

constexpr auto kBySecond = [](const auto& a, const auto& b) { return a.second < b.second; };

Time busiest(const files::Busy& busy) {
  return busy.empty() ? 0 : std::max_element(busy.begin(), busy.end(), kBySecond)->second;
}

/// This many are at least a quarter as busy as the busiest.
size_t inUse(const files::Busy& busy) {
  const Time most = busiest(busy);
  return std::count_if(busy.begin(), busy.end(),
                       [&](const auto& one) { return one.second >= most / 4; });
}

std::string ofAll(size_t used, size_t all, const std::string& noun) {
  if (all == 1) return "the only " + noun;
  return concat(2 * used > all ? "" : concat(used, " of "), "the ", all, " ", noun, "s");
}

/// Says why at most half of `all` parts are in use, if that is so.
std::string whyFew(const files::Usage& usage, size_t used, size_t all) {
  const auto& bytes = usage.bytes_by_stripes;
  if (2 * used > all || bytes.empty()) return "";
  const uint64_t stripes = std::max_element(bytes.begin(), bytes.end(), kBySecond)->first;
  return stripes == 0 ? ", since the files are too small for more stripes of their size"
                      : concat(", since the files have a stripe count of ", stripes);
}

/// Client, I/O node and target work side by side, so a request may wait longest at one that is not
/// the limit. The limit is one that the job alone keeps busy for half of its time. Returns nothing
/// if the job is alone and keeps none that busy.
std::optional<files::Limit> limitOf(const files::Usage& usage, bool is_only_job) {
  const files::Waits& waits = usage.longest;
  if (waits[files::Metadata] > usage.longest_transfers) return files::Metadata;
  const auto longest = static_cast<files::Limit>(
      std::max_element(waits.begin() + files::Client, waits.end()) - waits.begin());
  if (longest == files::Scheduler) return longest;
  const auto [time, part] = std::max({std::pair(busiest(usage.of_targets), files::Targets),
                                      {busiest(usage.of_servers), files::Servers},
                                      {busiest(usage.of_clients), files::Client}});
  if (time < usage.longest_transfers / 2)
    return is_only_job && longest != files::Network ? std::nullopt : std::optional(longest);
  if (part != files::Targets) return part;
  return static_cast<files::Limit>(std::max_element(waits.begin() + files::Targets, waits.end()) -
                                   waits.begin());
}

}  // namespace

std::string storageText(const files::Usage& usage, const jobs::Job& job) {
  if (usage.targets == 0) return "Ranks wait for their checkpoints";
  const std::optional<files::Limit> limit = limitOf(usage, job.is_only_job);
  if (!limit)
    return "Ranks wait for one call on a file after another, while the servers mostly idle";
  const size_t nodes = std::set(job.placement.begin(), job.placement.end()).size();
  const size_t clients = inUse(usage.of_clients);
  const size_t servers = inUse(usage.of_servers);
  const size_t targets = inUse(usage.of_targets);
  switch (*limit) {
    case files::Metadata:
      return "Ranks wait for the metadata server, as they create, open or remove files";
    case files::Client:
      return concat("Ranks wait for the file system's client on ",
                    2 * clients > nodes ? "their own nodes"
                                        : concat("the ", clients, " of their ", nodes,
                                                 " nodes that aggregate or move the data"));
    case files::Network:
      return "Ranks wait for the network to carry their files' data";
    case files::Scheduler:
      return "Ranks wait for the I/O scheduler to let their data pass";
    case files::Seeks:
      return "Ranks wait for targets that seek between too many streams";
    case files::Locks:
      return "Ranks wait for the locks of a file that several nodes write";
    case files::Servers:
      return "Ranks wait for the bandwidth of " + ofAll(servers, usage.servers, "I/O node") +
             whyFew(usage, servers, usage.servers);
    default:
      return "Ranks wait for " + ofAll(targets, usage.targets, "target") +
             whyFew(usage, targets, usage.targets);
  }
}

}  // namespace orrery::batch
