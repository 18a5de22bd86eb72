// SPDX-License-Identifier: BSD-3-Clause
#include "workload/checkpoints.h"

#include <algorithm>
#include <utility>

#include "io_scheduler/chunks.h"
#include "workload/job.h"

namespace orrery::workload {

Param Checkpoints::needingIoNodes(Param param) {
  return std::move(param).needs("checkpoints, and io_nodes to take them",
                                [](const Params& params) { return params.has("io_nodes"); });
}

std::vector<Param> Checkpoints::params() {
  std::vector<Param> declared{
      Param::integer("io_client", "0", "The number of its io_client's port on the storage.")
          .atMost("1e6"),
      Param::integer("first_io_rank", "0", "That of the first I/O node in the monitor's logs.")
          .atMost("1e9"),
      // Assumed. A parallel file system's writes are of a megabyte or more; these are scaled down,
      // as the volumes must be.
      Param::quantity("write_size", "B", "64KiB", "A checkpoint is sent in writes of this size.")
          .atLeast("1B")
          .atMost("1GiB"),
      Param::integer("writes_in_flight", "8", "That a rank may have sent, but not yet seen stored.")
          .atLeast("1")
          .atMost("1e6"),
  };
  for (Param& param : declared) param = needingIoNodes(std::move(param));
  return std::vector{Param::text("io_nodes", "", "The nodes that take its checkpoints: 35,71.")} +
         declared;
}

Checkpoints::Checkpoints(Context& context, const Params& params, size_t ranks)
    : context_(context),
      port_(context.port("checkpoints")),
      ranks_(ranks),
      io_nodes_(readList("io_nodes", params.text("io_nodes"), INT32_MAX)),
      client_(static_cast<uint32_t>(params.integer("io_client"))),
      first_io_rank_(static_cast<uint32_t>(params.integer("first_io_rank"))),
      write_size_(static_cast<uint64_t>(params.number("write_size"))),
      most_in_flight_(static_cast<uint32_t>(params.integer("writes_in_flight"))) {
  if (io_nodes_.empty()) throw InputError("io_nodes is set, but lists no node");
}

void Checkpoints::enter(uint32_t rank, uint32_t context, uint64_t bytes) {
  Writer& writer = writers_[rank];
  writer.context = context;
  writer.left = bytes;
  writer.entered = context_.now();
  bytes_ += bytes;
  if (++entered_ < ranks_) return;
  auto ready = std::make_unique<io::Ready>();
  ready->bytes = std::exchange(bytes_, 0);
  entered_ = 0;
  context_.send(port_, std::move(ready), 0);
}

std::vector<uint32_t> Checkpoints::proceed() {
  std::vector<uint32_t> ranks;
  for (auto& [rank, writer] : writers_) {
    writer.started = context_.now();
    ranks.push_back(rank);
  }
  return ranks;
}

std::optional<Checkpoints::Write> Checkpoints::next(uint32_t rank) {
  Writer& writer = writers_.at(rank);
  if (writer.left == 0 || writer.in_flight == most_in_flight_) return std::nullopt;
  const auto stripe = static_cast<uint32_t>((rank + writer.writes++) % io_nodes_.size());
  const uint64_t bytes = std::min(writer.left, write_size_);
  writer.left -= bytes;
  ++writer.in_flight;
  return Write{io_nodes_[stripe], first_io_rank_ + stripe, writer.context, bytes};
}

std::optional<Time> Checkpoints::leave(uint32_t rank) {
  const Writer& writer = writers_.at(rank);
  if (writer.left > 0 || writer.in_flight > 0) return std::nullopt;
  return writer.started - writer.entered;
}

void Checkpoints::end() {
  auto ready = std::make_unique<io::Ready>();
  ready->ended = true;
  context_.send(port_, std::move(ready), 0);
}

}  // namespace orrery::workload
