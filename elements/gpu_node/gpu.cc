// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/gpu.h"

#include <algorithm>

namespace orrery::gpu_node {

Gpu::Gpu(Context& context, const Params& params)
    : context_(context),
      driver_(context.port("driver")),
      memory_bandwidth_(params.number("memory_bandwidth")),
      copy_engines_(params.integer("copy_engines")),
      load_bandwidth_(params.number("load_bandwidth")),
      launch_latency_(context.timeBase().ticks(params.number("launch_latency"))),
      memory_(context, memory_bandwidth_, Limit::GpuMemoryBandwidth),
      transfers_(context, params),
      multiprocessors_(context, params, KernelEnds),
      primitives_(context.timeBase(), transfers_, memory_bandwidth_),
      idle_engines_(copy_engines_) {}

void Gpu::receive(Port port, MessagePtr message) {
  if (port != driver_) {
    takePacket(port, std::move(message));
    return;
  }
  if (message->is<compute::Abort>()) return abort();
  auto& command = message->as<Command>();
  Stream& stream = streams_[command.mark.stream];
  now_ = {context_.now(), command.path};
  const Moment earliest =
      command.called.value_or(now_).after(Limit::LaunchLatency, launch_latency_);
  stream.queue.push_back({std::move(command), earliest});
  startCommands();
}

void Gpu::abort() {
  for (const auto& [number, stream] : streams_) {
    context_.cancel(stream.timer);
    for (const LaneState& lane : stream.lanes) context_.cancel(lane.timer);
  }
  streams_.clear();
  inboxes_.clear();
  transfers_.abandon();
  multiprocessors_.abort();
  primitives_.abort();
  idle_engines_ = copy_engines_;
}

void Gpu::takePacket(Port port, MessagePtr message) {
  const auto& packet = message->as<Packet>();
  const Address source = packet.source;
  const auto signal = packet.signal;
  if (packet.destination != transfers_.address()) {
    throw InputError("its address is ", transfers_.address(), ", but a packet came for address ",
                     packet.destination, "; check the links and the routes");
  }
  now_ = packet.head(context_.now());
  Moment complete = packet.tail(now_.time);
  if (packet.kind == Packet::Kind::Write || packet.kind == Packet::Kind::Read) {
    complete = memory_.serve(port, std::move(message));
  } else if (packet.kind != Packet::Kind::Signal) {
    const auto owner = transfers_.answered(packet);
    if (owner >= Primitives::kOwner) {
      wakeAtEnd(primitives_.endTransfer(owner.value_or(0), packet.tail(now_.time)));
    } else if (owner) {
      endTransfer(*owner, packet);
    }
  }
  if (!signal) return;
  if (signal->parts == 0) return takeSignal(source, *signal, complete);
  wakeAtEnd(primitives_.takeSignal(source, *signal, complete));
}

void Gpu::wake(uint64_t tag) {
  const auto lane = static_cast<uint32_t>(tag);
  if (lane == KernelEnds) return endKernel(multiprocessors_.wake());
  Stream& stream = streams_.at(static_cast<uint32_t>(tag >> 32U));
  now_ = lane == Opens || lane == PrimitivesEnd ? stream.due : stream.lanes[lane].end;
  if (lane == Opens) {
    multiprocessors_.lend(stream.command().share);
    if (stream.command().lanes.empty()) return wakeAtEnd(primitives_.open(stream.command(), now_));
    openLanes(stream);
  } else if (lane != PrimitivesEnd) {
    endStep(stream, lane);
  }
  if (stream.lanes_left == 0) endCommand(stream);
  startSteps();
}

void Gpu::endKernel(const std::optional<Multiprocessors::Ended>& ended) {
  if (!ended) return;
  Stream& stream = streams_.at(ended->stream);
  now_ = ended->end;
  stream.done.start = ended->start;
  stream.done.arithmetic = ended->arithmetic;
  stream.done.slowed = ended->slowed;
  endCommand(stream);
}

void Gpu::wakeAtEnd(std::optional<Primitives::Ended> ended) {
  if (!ended) return;
  Stream& stream = streams_.at(ended->stream);
  stream.done.kept = std::move(ended->kept);
  stream.done.last_ready = ended->last_ready;
  stream.due = ended->end;
  stream.timer = context_.wakeAt(stream.due.time, tagOf(ended->stream, PrimitivesEnd));
}

void Gpu::startCommands() {
  const TimeBase& time = context_.timeBase();
  for (auto& [number, stream] : streams_) {
    if (stream.running || stream.queue.empty()) continue;
    const Command& command = stream.command();
    const auto other = streams_.find(command.after.stream);
    if (command.after.id > (other == streams_.end() ? 0 : other->second.last_done)) continue;

    stream.running = true;
    stream.done.mark = command.mark;
    const Moment ready = laterOf(now_, stream.queue.front().earliest);
    if (command.isKernel()) {
      multiprocessors_.add(number, command, ready);
      continue;
    }
    stream.done.start = ready.time;
    stream.due = ready.after(command.lanes.empty() ? Limit::ProtocolLatency : Limit::SetupLatency,
                             time.ticks(command.protocol.setup_s));
    stream.timer = context_.wakeAt(stream.due.time, tagOf(number, Opens));
  }
}

void Gpu::endCommand(Stream& stream) {
  multiprocessors_.takeBack(stream.command().share);
  stream.last_done = stream.command().mark.id;
  stream.done.end = now_.time;
  stream.done.path = now_.path;
  context_.send(driver_, std::make_unique<Done>(std::exchange(stream.done, {})), 0);
  inboxes_.erase(stream.last_done);
  const uint32_t number = stream.command().mark.stream;
  const bool is_last = stream.command().ends_stream && stream.queue.size() == 1;
  stream.queue.pop_front();
  stream.lanes.clear();
  stream.running = false;
  if (is_last) streams_.erase(number);
  startCommands();
}

void Gpu::serialize(Archive& archive) {
  memory_.serialize(archive);
  archive(transfers_, multiprocessors_, primitives_, streams_, inboxes_, idle_engines_);
}

namespace {

// The defaults are the P100 SXM2 of Tallent et al. `load_bandwidth` is calibrated on all-reduce,
// and `launch_latency` on a small copy.
Element describe() {
  return {
      "It models a GPU with its streams, copy engines and memory. The defaults are those of a P100 "
      "SXM2.",
      std::vector{
          Param::integer("address", Param::kRequired, "This is the GPU's number in its node.")
              .atMost("255"),
          Param::number("slow_factor", "1", "This GPU's kernels take this many times as long.")
              .atLeast("1")
              .atMost("1e6"),
          Param::integers(
              "pcie_peers", "",
              "These GPUs have no link to the NVSwitch, so this one reaches them over PCIe.")
              .atMost("255")} +
          ofPart(
              "gpu",
              KernelModel::params() +
                  std::vector{
                      Param::quantity("memory_capacity", "B", "16GiB",
                                      "A GPU's memory holds this much. Training and the benchmarks "
                                      "check their needs against it.")
                          .positive(),
                      Param::quantity("launch_latency", "s", "4us",
                                      "Work starts on a GPU no sooner than this after the end of "
                                      "the host's call.")
                          .atMost("1s"),
                      Param::integer("copy_engines", "2",
                                     "This many copies of a GPU can move data at the same time.")
                          .atLeast("1"),
                      Param::quantity(
                          "load_bandwidth", "B/s", "31GB/s",
                          "The thread blocks of one ring load from the GPU's memory at this rate.")
                          .atLeast("1MB/s"),
                      Param::quantity(
                          "store_size", "B", "128B",
                          "A kernel puts at most this much in one packet: one word from each "
                          "thread of a warp. Copy engines fill a link's packets.")
                          .atLeast("1B")
                          .atMost("1MiB"),
                      Param::quantity(
                          "in_flight", "B", "256KiB",
                          "A transfer may have this much unanswered beyond one chunk. If that is "
                          "less than a path's rate times its round trip, it limits the transfer.")
                          .atLeast("128KiB")
                          .atMost("1GiB"),
                      Param::quantity(
                          "chunk_size", "B", "256KiB",
                          "Transfers are simulated in chunks of this size. Smaller chunks share "
                          "links more finely, and take longer to simulate.")
                          .atLeast("4KiB")
                          .atMost("1GiB")}),
      {{"driver", "It leads to the node, or to whatever else sends the GPU commands.",
        gpu::kDriverProtocol.server()},
       {"pcie", "It may lead to the GPU's PCIe link.", kLinkProtocol.client()},
       {"nvlink%d", "It may lead to the NVLink toward the GPU of that address.",
        kLinkProtocol.client()},
       {"nvswitch", "It may lead to the NVLink toward the NVSwitch.", kLinkProtocol.client()}},
      {{"kernel_time", "ns", "Each compute kernel takes this long."}},
      {},
      buildModel<Gpu>};
}

const bool kRegistered = addElement("gpu", describe);

}  // namespace
}  // namespace orrery::gpu_node
