// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/gpu.h"

#include <algorithm>

namespace orrery::gpu_node {

Gpu::Gpu(Context& context, const Params& params)
    : context_(context),
      driver_(context.port("driver")),
      flop_rate_(params.number("flop_rate")),
      memory_bandwidth_(params.number("memory_bandwidth")),
      memory_capacity_(params.number("memory_capacity")),
      load_bandwidth_(params.number("load_bandwidth")),
      launch_latency_(context.timeBase().ticks(params.number("launch_latency"))),
      store_payload_(static_cast<uint32_t>(params.number("store_size"))),
      kernel_time_(context.statistic("kernel_time")),
      memory_(context, memory_bandwidth_, Limit::GpuMemoryBandwidth),
      transfers_(context, params),
      idle_engines_(params.integer("copy_engines")) {}

void Gpu::start() {
  auto properties = std::make_unique<Properties>();
  properties->memory_capacity = memory_capacity_;
  context_.send(driver_, std::move(properties), 0);
}

void Gpu::receive(Port port, MessagePtr message) {
  if (port != driver_) {
    takePacket(port, std::move(message));
    return;
  }
  auto& command = message->as<Command>();
  Stream& stream = streams_[command.mark.stream];
  now_ = {context_.now(), command.path};
  stream.queue.push_back({std::move(command), now_.after(Limit::LaunchLatency, launch_latency_)});
  startCommands();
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
  Moment complete = now_;
  if (packet.kind == Packet::Kind::Write || packet.kind == Packet::Kind::Read) {
    complete = memory_.serve(port, std::move(message));
  } else if (packet.kind != Packet::Kind::Signal) {
    if (const auto owner = transfers_.answered(packet)) endTransfer(*owner, packet);
  }
  if (signal) takeSignal(source, *signal, complete);
}

void Gpu::wake(uint64_t tag) {
  Stream& stream = streams_.at(static_cast<uint32_t>(tag >> 32U));
  const auto lane = static_cast<uint32_t>(tag);
  now_ = lane == LanesOpen || lane == KernelEnds ? stream.due : stream.lanes[lane].end;
  if (lane == LanesOpen) {
    openLanes(stream);
  } else if (lane != KernelEnds) {
    endStep(stream, lane);
  }
  if (stream.lanes_left == 0) endCommand(stream);
  startSteps();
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
    if (!command.lanes.empty()) {
      stream.done.start = ready.time;
      stream.due = ready.after(Limit::SetupLatency, time.ticks(command.protocol.setup_s));
      context_.wakeAt(stream.due.time, tagOf(number, LanesOpen));
      continue;
    }
    const double arithmetic_s = command.flop / flop_rate_;
    const double seconds = std::max(arithmetic_s, command.memory_bytes / memory_bandwidth_);
    const Limit roof = seconds > arithmetic_s ? Limit::GpuMemoryBandwidth : Limit::FlopRate;
    const Moment start = laterOf(ready, cores_free_);
    stream.done.start = start.time;
    stream.done.arithmetic = time.ticks(arithmetic_s);
    stream.due = cores_free_ = start.until(roof, time.later(start.time, time.ticks(seconds)));
    kernel_time_.add(seconds * 1e9);
    context_.wakeAt(stream.due.time, tagOf(number, KernelEnds));
  }
}

void Gpu::endCommand(Stream& stream) {
  stream.last_done = stream.command().mark.id;
  stream.done.end = now_.time;
  stream.done.path = now_.path;
  context_.send(driver_, std::make_unique<Done>(std::exchange(stream.done, {})), 0);
  inboxes_.erase(stream.last_done);
  stream.queue.pop_front();
  stream.lanes.clear();
  stream.running = false;
  startCommands();
}

void Gpu::finish(Results& results) {
  for (const auto& [number, stream] : streams_) {
    if (stream.queue.empty()) continue;
    results.waits(context_.name(), "its peers",
                  concat("command ", stream.command().mark.id, " of stream ", number));
  }
}

void Gpu::serialize(Archive& archive) {
  memory_.serialize(archive);
  archive(transfers_, streams_, inboxes_, cores_free_, idle_engines_);
}

namespace {

// The defaults are the P100 SXM2 of Tallent et al. Tartan measured the memory's rate, of 732 GB/s
// at peak, with a copy. `load_bandwidth` is calibrated on all-reduce, and `launch_latency` on a
// small copy.
Element describe() {
  return {
      "A GPU with its streams, copy engines and memory. The defaults are a P100 SXM2.",
      {Param::integer("address", Param::kRequired, "Its number in the node.").atMost("63"),
       Param::text(
           "pcie_peers", "",
           "The GPUs that have no link to its NVSwitch, such as 3,7. It reaches them over PCIe."),
       Param::quantity("flop_rate", "FLOP/s", "10.6TFLOP/s", "The roof for arithmetic.")
           .atLeast("1MFLOP/s"),
       Param::quantity("memory_bandwidth", "B/s", "522GB/s", "The roof for memory, as sustained.")
           .atLeast("1MB/s"),
       Param::quantity("memory_capacity", "B", "16GiB", "Of the GPU's memory.").positive(),
       Param::quantity("launch_latency", "s", "4us",
                       "From the end of the host's call to the earliest start on the GPU.")
           .atMost("1s"),
       Param::integer("copy_engines", "2", "Copies that can move data at the same time.")
           .atLeast("1"),
       Param::quantity("load_bandwidth", "B/s", "31GB/s",
                       "What the thread blocks of one ring can load from the GPU's memory.")
           .atLeast("1MB/s"),
       Param::quantity("store_size", "B", "128B",
                       "The most that a kernel puts in one packet: one word from each thread of "
                       "a warp. Copy engines fill a link's packets.")
           .atLeast("1B")
           .atMost("1MiB"),
       Param::quantity("in_flight", "B", "256KiB",
                       "What a transfer may have unanswered beyond one chunk. Below a path's "
                       "rate times its round trip, it limits the transfer.")
           .atLeast("128KiB")
           .atMost("1GiB"),
       Param::quantity("chunk_size", "B", "256KiB",
                       "The grain of the simulation. Smaller chunks share links more finely, and "
                       "take longer to simulate.")
           .atLeast("4KiB")
           .atMost("1GiB")},
      {{"driver", "To whatever sends it commands."},
       {"pcie", "Optional. To its PCIe link."},
       {"nvlink%d", "Optional. To the NVLink that leads to the GPU of that address."},
       {"nvswitch", "Optional. To the NVLink that leads to the NVSwitch."}},
      {{"kernel_time", "ns", "Of each compute kernel."}},
      {},
      buildModel<Gpu>};
}

const bool kRegistered = addElement("gpu", describe);

}  // namespace
}  // namespace orrery::gpu_node
