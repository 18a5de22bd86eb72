// SPDX-License-Identifier: BSD-3-Clause
#include "node/mpi_library.h"

#include <algorithm>
#include <cmath>

namespace orrery::node {
namespace {

/// No message reaches a limit that is unset.
uint64_t limitOf(const Params& params, const char* name) {
  return static_cast<uint64_t>(std::min(params.has(name) ? params.number(name) : 0x1p62, 0x1p62));
}

bool isAligned(const Params& params) { return params.flag("aligned_aggregators"); }

std::vector<Param> hintParams() {
  return {
      Param::choice("collective_buffering", {"auto", "on", "off"}, "auto",
                    "A collective read or write goes through aggregators, in two phases. With auto "
                    "it does if the ranks' ranges of the file interleave, as in ROMIO."),
      Param::integer(
          "aggregators", "",
          "In a collective read or write, up to this many ranks are aggregators. By default there "
          "is one on each node, or one for each of the file's targets with aligned_aggregators.")
          .atLeast("1")
          .atMost("1e9"),
      Param::flag("aligned_aggregators", "off",
                  "The aggregators take the file's stripes in turn, so each writes to one target. "
                  "With off each takes one contiguous range of the file."),
      Param::quantity("collective_buffer", "B", "16MiB",
                      "Without aligned_aggregators, an aggregator handles this much in each round "
                      "of a collective read or write. An aligned one handles one stripe.")
          .atLeast("4KiB")
          .atMost("1TiB"),
      Param::choice("aggregator_placement", {"rank", "topology"}, "rank",
                    "The aggregators are the first ranks of the first nodes, or those that are "
                    "nearest to the I/O nodes of their targets.")
          .needs("aligned_aggregators", isAligned),
      Param::integer("writers_per_target", "",
                     "Only this many aggregators write to a target at a time, and they take turns "
                     "in the order of the file. By default all do.")
          .atLeast("1")
          .atMost("1e9")
          .needs("aligned_aggregators", isAligned)};
}

files::Hints hintsOf(const Params& params) {
  using Buffering = files::Hints::Buffering;
  const auto count = [&](const char* name) {
    return static_cast<uint32_t>(params.has(name) ? params.integer(name) : 0);
  };
  const std::string& mode = params.text("collective_buffering");
  const Buffering forced = mode == "on" ? Buffering::Always : Buffering::Never;
  const bool aligned = isAligned(params);
  return {mode == "auto" ? Buffering::IfInterleaved : forced,
          aligned,
          aligned && params.text("aggregator_placement") == "topology",
          count("aggregators"),
          static_cast<uint64_t>(params.number("collective_buffer")),
          aligned ? count("writers_per_target") : 0};
}

}  // namespace

// The times and rates are round figures for an MPI library on one core. None was fitted.
std::vector<Param> MpiLibrary::params() {
  return std::vector{
             Param::quantity("eager_limit", "B", "8KiB",
                             "A message of up to this size is sent at once. A larger one waits for "
                             "its receive, by rendezvous."),
             Param::quantity("mpi_header", "B", "32B",
                             "Each message carries a header of this size. So do the RTS and the "
                             "CTS of a rendezvous.")
                 .atMost("1MiB"),
             Param::integer(
                 "send_queue", "256",
                 "One in this many of a rank's eager sends waits until the NIC has sent it.")
                 .atLeast("1")
                 .atMost("1e9"),
             Param::quantity(
                 "send_overhead", "s", "200ns",
                 "A rank takes this long to issue a command to its NIC, such as a send."),
             Param::quantity("receive_overhead", "s", "200ns",
                             "A rank takes this long to complete a receive."),
             Param::quantity("rendezvous_overhead", "s", "0s",
                             "A receiver takes this long to set up a rendezvous between nodes, as "
                             "by registering its buffer with the NIC."),
             Param::quantity("inline_limit", "B", "192B",
                             "Up to this size, a rank writes a message into the NIC with its "
                             "command."),
             Param::quantity("fetch_latency", "s", "0s",
                             "The NIC takes this long to start fetching a message above "
                             "inline_limit from memory."),
             Param::quantity("eager_bandwidth", "B/s", "",
                             "Between nodes, each end copies an eager message through the "
                             "library's buffers at this rate. By default there are no such copies.")
                 .positive(),
             Param::quantity(
                 "acknowledge_above", "B", "",
                 "A send of more than this size to another node completes only when the receiving "
                 "NIC has acknowledged it. By default no send waits for that."),
             Param::integer("rendezvous_rails", "1",
                            "The data of a rendezvous is striped over up to this many NICs.")
                 .atLeast("1")
                 .atMost("64"),
             Param::choice("nic_choice", {"by-rank", "round-robin"}, "by-rank",
                           "Each rank keeps to one of its node's NICs, or takes them in turn for "
                           "its messages, as with Tofu's RDMA engines."),
             Param::integer(
                 "handshake_above", "",
                 "A job of more ranks than this keeps no connections open, as with UCX's DC "
                 "transport under adaptive routing. A message then first waits for a round trip to "
                 "its peer, and a rank reaches 8 peers at a time through each NIC. By default, or "
                 "with a number above the size of any job, all connections stay open.")
                 .atMost("1e9"),
             Param::quantity("copy_latency", "s", "100ns",
                             "A message between the ranks of one node has this latency."),
             Param::quantity(
                 "copy_overhead", "s", "",
                 "Each end of a message within a node takes this long, in place of send_overhead "
                 "and receive_overhead. Cray MPICH's smallest collectives do not pay it."),
             Param::quantity("socket_overhead", "s", "0s",
                             "Each end of a message between the sockets of a node takes this much "
                             "longer, for the cache lines that must cross."),
             Param::quantity("copy_bandwidth", "B/s", "10GB/s",
                             "A rank copies memory at this rate, also to another on its node.")
                 .positive(),
             Param::quantity(
                 "copy_eager_limit", "B", "",
                 "Within a node, a message of up to this size is copied into shared memory and out "
                 "again. By default it is eager_limit, which always holds for buffers in GPUs."),
             Param::flag("single_copy", "on",
                         "Between host buffers of a node, the receiver copies a message above "
                         "copy_eager_limit straight from the sender, as with XPMEM or PVAS. With "
                         "off, such a message also goes through shared memory."),
             Param::quantity("reduce_bandwidth", "B/s", "10GB/s",
                             "A rank combines the data of a reduction at this rate.")
                 .positive(),
             Param::quantity("block_overhead", "s", "0s",
                             "Bruck's alltoall takes this long to pack each block, whatever its "
                             "size, and 50 times as long to make each round's datatype.")
                 .atMost("1ms"),
             Param::number("compute_scale", "1",
                           "Every compute time of a program is multiplied by this."),
             Param::number("scale_down", "1",
                           "A program's compute times, and the sizes of its calls and checkpoints, "
                           "are divided by this, to cut a run short. Sizes shrink only down to 64 "
                           "KiB, and smaller ones and kernels stay as they are.")
                 .atLeast("1"),
             Param::choice("buffers", {"gpu", "host"}, "gpu",
                           "On a GPU node, MPI's data above eager_limit lies in this memory. From "
                           "the GPUs' memory it moves over NVLink or PCIe, and NCCL runs the "
                           "collectives that it supports."),
             // The default is assumed. A parallel file system's writes are of a megabyte or more,
             // which would be too coarse for the small checkpoints that suit the packet model.
             Param::quantity(
                 "write_size", "B", "64KiB",
                 "A checkpoint goes to a storage without targets in writes of this size. Under the "
                 "flow model a large checkpoint takes at most 73 writes, which are then larger, "
                 "provided that write_size times writes_in_flight is at least 256 KiB.")
                 .atLeast("1B")
                 .atMost("1GiB"),
             Param::integer("writes_in_flight", "8",
                            "A rank may have this many writes of a checkpoint under way to a "
                            "storage without targets.")
                 .atLeast("1")
                 .atMost("1e6"),
             Param::integer(
                 "checkpoint_class", "",
                 "Checkpoints and the requests for files have this traffic class. By default they "
                 "have the job's own.")
                 .atMost("255"),
         } +
         hintParams() + program::AlgorithmChoice::params();
}

MpiLibrary::MpiLibrary(const Params& params, const TimeBase& time_base)
    : algorithms(params),
      time_base(time_base),
      eager_limit(limitOf(params, "eager_limit")),
      header_bytes(static_cast<uint64_t>(params.number("mpi_header"))),
      send_queue(static_cast<uint32_t>(params.integer("send_queue"))),
      send_overhead(time_base.ticks(params.number("send_overhead"))),
      receive_overhead(time_base.ticks(params.number("receive_overhead"))),
      rendezvous_overhead(time_base.ticks(params.number("rendezvous_overhead"))),
      inline_limit(limitOf(params, "inline_limit")),
      fetch_latency(time_base.ticks(params.number("fetch_latency"))),
      eager_bandwidth(params.has("eager_bandwidth") ? params.number("eager_bandwidth") : INFINITY),
      acknowledge_above(limitOf(params, "acknowledge_above")),
      rendezvous_rails(static_cast<uint32_t>(params.integer("rendezvous_rails"))),
      takes_nics_in_turn(params.text("nic_choice") == "round-robin"),
      handshake_above(params.has("handshake_above") ? params.integer("handshake_above")
                                                    : UINT64_MAX),
      copy_latency(time_base.ticks(params.number("copy_latency"))),
      copy_overhead(params.has("copy_overhead")
                        ? std::optional(time_base.ticks(params.number("copy_overhead")))
                        : std::nullopt),
      socket_overhead(time_base.ticks(params.number("socket_overhead"))),
      copy_bandwidth(params.number("copy_bandwidth")),
      copy_eager_limit(
          limitOf(params, params.has("copy_eager_limit") ? "copy_eager_limit" : "eager_limit")),
      has_single_copy(params.flag("single_copy")),
      reduce_bandwidth(params.number("reduce_bandwidth")),
      block_overhead(time_base.ticks(params.number("block_overhead"))),
      scale_down(params.number("scale_down")),
      compute_scale(params.number("compute_scale") / scale_down),
      has_gpu_buffers(params.text("buffers") == "gpu"),
      write_bytes(static_cast<uint64_t>(params.number("write_size"))),
      writes_in_flight(static_cast<uint32_t>(params.integer("writes_in_flight"))),
      io_hints(hintsOf(params)) {}

void MpiLibrary::shrink(program::Operation& call) const {
  using Kind = program::Operation::Kind;
  constexpr int64_t kLeast = 64 << 10;
  const bool has_sizes = call.kind != Kind::Compute && call.kind != Kind::Kernel &&
                         call.kind != Kind::Wait && call.kind != Kind::WaitAny &&
                         call.kind != Kind::FileMetadata;
  if (scale_down == 1 || !has_sizes) return;
  const bool has_peers = call.name == "neighbor_alltoallv";
  const size_t count = call.isOnFile() ? 1 : call.values.size();
  const size_t end = has_peers ? std::min<size_t>(count, 1 + (2 * call.values[0])) : count;
  for (size_t place = has_peers ? 2 : 0; place < end; place += has_peers ? 2 : 1) {
    int64_t& bytes = call.values[place];
    bytes = std::max(static_cast<int64_t>(static_cast<double>(bytes) / scale_down),
                     std::min(bytes, kLeast));
  }
}

}  // namespace orrery::node
