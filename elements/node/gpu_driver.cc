// SPDX-License-Identifier: BSD-3-Clause
#include "node/gpu_driver.h"

#include <algorithm>
#include <numeric>

namespace orrery::node {
namespace {

using gpu::Limit;
using gpu::Moment;
using program::Operation;

/// The timeline has this many steps of each lane, which is enough to show how its pipeline fills.
constexpr uint32_t kTracedSteps = 64;

/// Kernels and copies take their ids from this, as collectives do from their communicator.
constexpr int64_t kNoCommunicator = -2;

std::string labelOf(const gpu::Step& step) {
  if (!step.receives) return "send";
  if (step.contributes) return step.sends ? "reduce and send" : "reduce";
  return step.sends ? "pass on" : "receive";
}

}  // namespace

GpuDriver::GpuDriver(const Hardware& hardware, const jobs::Job& job, const Params& params,
                     const Gpus& gpus, Time start)
    : hardware_(hardware),
      job_(job),
      params_(params),
      gpus_(gpus),
      start_(start),
      call_time_(hardware.context.timeBase().ticks(params.number("call_time"))),
      shares_thread_(params.text("host_thread") == "node"),
      nccl_(params, hardware.wiring),
      tuning_(params, hardware.nic_bandwidth),
      schedule_(params, hardware.nic_bandwidth) {
  for (const ParamText& given : job.kernels) {
    const bool is_for_host = given.count("kernel") + given.count("profile") != 0;
    gpu::Kernel& kernel = kernels_.emplace_back(is_for_host ? gpu::Kernel() : gpu::kernelOf(given));
    kernel.waits_for_memory = !job.isCured(critical::Memory);
    kernel.feels_slowdowns = !job.isCured(critical::Imbalance);
  }
}

uint64_t GpuDriver::commandId(int64_t communicator, uint64_t sequence) const {
  return Random::mix(Random::mix(Random::mix(~uint64_t{job_.id}) + communicator) + sequence) | 1U;
}

GpuDriver::Paths& GpuDriver::pathsOf(uint32_t rank) {
  return paths_.try_emplace(rank, Paths{{start_, {}}, {start_, {}}}).first->second;
}

/// A thread that calls just as an answer comes has been waiting for that answer.
Moment GpuDriver::call(uint32_t rank, Time now, uint64_t calls) {
  Paths& paths = pathsOf(rank);
  Moment& thread = shares_thread_
                       ? node_threads_.try_emplace(job_.placement[rank], paths.called).first->second
                       : paths.called;
  const Moment before = laterOf(thread, paths.done);
  const TimeBase& time = hardware_.context.timeBase();
  const Time busy =
      calls == 1 ? call_time_ : time.ticks(time.seconds(call_time_) * static_cast<double>(calls));
  return thread =
             before.until(Limit::HostTime, std::max(now, before.time)).after(Limit::CallTime, busy);
}

Transport::Prepared GpuDriver::add(Launch launch) {
  const Time end = launch.commands.back().second.called.value_or(Moment()).time;
  launch.is_traced = pathsOf(launch.rank).launches++ < job_.timeline &&
                     job_.placement[launch.rank] == job_.placement[0];
  return {launches_.add(std::move(launch)), end};
}

Transport::Prepared GpuDriver::prepareKernel(uint32_t rank, const Operation& operation) {
  gpu::Command command;
  static_cast<gpu::Kernel&>(command) = kernels_[operation.values[0]];
  if (!job_.slowdowns.empty())
    command.outages = {job_.slowdowns, job_.placement[rank], gpus_[rank], start_, job_.start_s};
  command.called = call(rank, hardware_.context.now());
  Launch launch;
  launch.rank = rank;
  launch.context = operation.context;
  launch.kind = "kernel";
  launch.id = commandId(kNoCommunicator, ++own_commands_);
  if (command.timed) {
    const TimeBase& time = hardware_.context.timeBase();
    launch.ended.collectives.nvlink = time.ticks(command.timed->nvlink_s);
    launch.ended.collectives.other = time.ticks(command.timed->library_s);
  }
  const uint64_t more_calls = command.timed ? command.timed->launches - 1 : 0;
  launch.commands.emplace_back(gpus_[rank], std::move(command));
  Transport::Prepared prepared = add(std::move(launch));
  if (more_calls > 0) prepared.call_end = call(rank, prepared.call_end, more_calls).time;
  return prepared;
}

Transport::Prepared GpuDriver::prepareCopy(uint32_t rank, Address from, Address to, uint64_t bytes,
                                           uint32_t context, Time now) {
  Launch launch;
  launch.rank = rank;
  launch.context = context;
  launch.kind = from == kNobody || to == kNobody ? "host" : "node";
  launch.id = commandId(kNoCommunicator, ++own_commands_);
  Moment called;
  for (GpuCopy::Leg& leg :
       GpuCopy(params_, hardware_.wiring, from, to).legs(std::max<uint64_t>(bytes, 1))) {
    if (leg.needs_call) called = call(rank, now);
    leg.command.called = called;
    launch.commands.emplace_back(leg.gpu, std::move(leg.command));
  }
  return add(std::move(launch));
}

// The rank has put its operations in order already, so each launch has a stream of the GPU to
// itself. Their numbers rise, so that the earliest launch gets a copy engine first.
void GpuDriver::launch(uint32_t ticket, int64_t stream, uint32_t event) {
  Launch& launch = launches_[ticket];
  launch.stream = stream;
  launch.ended.event = event;
  launch.path = pathsOf(launch.rank).done.path;
  tickets_[++streams_used_] = ticket;
  launch.running = launch.commands.size();
  for (auto& [gpu, command] : std::exchange(launch.commands, {})) {
    command.mark = {streams_used_, launch.id};
    command.ends_stream = true;
    command.traced_steps = launch.is_traced ? kTracedSteps : 0;
    command.ready = std::max(command.called.value_or(Moment()).time, pathsOf(launch.rank).computed);
    command.path = pathsOf(launch.rank).done.path;
    hardware_.context.send(hardware_.nodes.at(job_.placement[launch.rank]).gpus[gpu],
                           std::make_unique<gpu::Command>(std::move(command)), 0);
  }
}

std::optional<GpuDriver::Ended> GpuDriver::takeDone(Port port, gpu::Done& done) {
  // The last answer for a job that was killed can come after the next job has started.
  const auto ticket = tickets_.find(done.mark.stream);
  if (ticket == tickets_.end() || launches_[ticket->second].id != done.mark.id) return std::nullopt;
  Launch& launch = launches_[ticket->second];
  const uint32_t node = job_.placement[launch.rank];
  pathsOf(launch.rank).done = {hardware_.context.now(), done.path};
  if (node == job_.placement[0]) last_done_ = {done.end, done.path};
  if (launch.is_traced) trace(launch, port - hardware_.nodes.at(node).gpus.front(), done);
  if (launch.kind == "kernel") {
    launch.ended.stalled = done.end - done.start - done.arithmetic;
    launch.ended.slowed = done.slowed;
    launch.ended.slowed_stalls =
        critical::part(launch.ended.stalled, done.slowed, done.end - done.start);
    pathsOf(launch.rank).computed = done.end;
  }
  launch.ended.peer_called = std::max(launch.ended.peer_called, done.last_ready);
  if (launch.due_bytes > 0) {
    checked_bytes_ += launch.due_bytes;
    wrong_bytes_ +=
        GpuCollective::wrongBytes(launch.due_bytes, launch.due_checksum, std::move(done.kept));
  } else if (launch.collective.kind == Operation::Kind::Collective) {
    const GpuCollective collective = collectiveOf(launch.rank, launch.collective);
    checked_bytes_ += collective.resultOf(launch.member).bytes;
    wrong_bytes_ += collective.wrongBytes(launch.member, std::move(done.kept));
  }
  if (--launch.running > 0) return std::nullopt;
  if (launch.kind != "kernel") launch.ended.transfer = GpuTransfer(launch.path, done.path);
  launches_.remove(ticket->second);
  tickets_.erase(ticket);
  return launch.ended;
}

void GpuDriver::trace(const Launch& launch, Address gpu, const gpu::Done& done) {
  const std::string track = concat("stream ", launch.stream);
  const std::string work =
      launch.context < job_.frames.size() ? job_.frames[launch.context].function : launch.kind;
  timeline_.push_back({gpu, track, work, launch.kind, done.start, done.end});
  for (const gpu::Done::TracedStep& traced : done.steps)
    timeline_.push_back({gpu, concat(track, ", lane ", traced.lane), labelOf(traced.step), "step",
                         traced.start, traced.end});
}

void GpuDriver::report(Results& results) const {
  if (paths_.empty()) return;
  const TimeBase& time_base = hardware_.context.timeBase();
  results.sum("gpu_checked_bytes", checked_bytes_);
  results.mustBeZero("gpu_wrong_bytes", wrong_bytes_,
                     "NCCL left a GPU with values that were missing, or not summed exactly once; "
                     "check that the ranks agree on each call's size");
  if (!all_rings_found_) results.warn("The search for rings was cut off, so more may exist.");
  for (const auto& [call, chosen] : choices_) {
    results.row("nccl_calls", {{"job", job_.name},
                               {"operation", call.first},
                               {"size_bytes", call.second[0]},
                               {"gpus", call.second[1]},
                               {"nodes", call.second[2]},
                               {"calls", chosen.calls},
                               {"algorithm", NcclChoice::kAlgorithms[chosen.choice.algorithm]},
                               {"protocol", NcclChoice::kProtocols[chosen.choice.protocol]},
                               {"channels", chosen.choice.channels}});
  }
  if (job_.timeline == 0) return;
  std::array<size_t, gpu::kLimits> limits{};
  std::iota(limits.begin(), limits.end(), 0);
  const gpu::CriticalPath& path = last_done_.path;
  std::stable_sort(limits.begin(), limits.end(),
                   [&](size_t a, size_t b) { return path.of(a) > path.of(b); });
  Time whole = 0;
  for (const size_t limit : limits) whole += path.of(limit);
  for (const size_t limit : limits) {
    if (path.of(limit) == 0) break;
    results.row("gpu_limits",
                {{"driver", job_.name},
                 {"parameter", gpu::kLimitNames[limit]},
                 {"time_s", time_base.seconds(path.of(limit))},
                 {"share", static_cast<double>(path.of(limit)) / static_cast<double>(whole)}});
  }
  for (const Span& span : timeline_) {
    results.row("gpu_timeline", {{"driver", job_.name},
                                 {"gpu", span.gpu},
                                 {"track", span.track},
                                 {"work", span.work},
                                 {"kind", span.kind},
                                 {"start_s", time_base.seconds(span.start - start_)},
                                 {"end_s", time_base.seconds(span.end - start_)}});
  }
}

void GpuDriver::serialize(Archive& archive) {
  archive(start_, launches_, tickets_, streams_used_, paths_, node_threads_, own_commands_,
          messages_, choices_, checked_bytes_, wrong_bytes_, all_rings_found_, last_done_,
          timeline_);
}

}  // namespace orrery::node
