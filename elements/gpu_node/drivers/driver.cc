// SPDX-License-Identifier: BSD-3-Clause
#include "gpu_node/drivers/driver.h"

#include <algorithm>
#include <iomanip>
#include <numeric>

#include "gpu_node/lists.h"

namespace orrery::gpu_node {
namespace {

/// Enough of each lane to show how its pipeline fills.
constexpr uint32_t kTracedSteps = 64;

std::string labelOf(const Step& step) {
  if (!step.receives) return "send";
  if (step.contributes) return step.sends ? "reduce and send" : "reduce";
  return step.sends ? "pass on" : "receive";
}

Activity activityOf(const Command& command) {
  if (command.lanes.empty()) return Activity::Kernel;
  const Lane& lane = command.lanes.front();
  const Peer& peer = (lane.from.empty() ? lane.to : lane.from).front();
  if (peer.isRemote()) return Activity::Network;
  return peer.gpu == kNobody ? Activity::Host : Activity::Peers;
}

}  // namespace

Element Driver::describe(std::string help, const std::vector<Param>& params,
                         const std::vector<MeasureInfo>& metrics) {
  Element described;
  described.help = std::move(help);
  described.params =
      params +
      std::vector{
          Param::integer("gpus", "", "Use the first N GPUs. Unset, all of them.").atLeast("1"),
          Param::text("devices", "", "Use these GPUs, such as 0,1,4,5."),
          // Calibrated on how the latency of all-reduce grows with the number of GPUs.
          Param::quantity("call_time", "s", "3.2us", "What a launch takes on the host.")
              .atMost("1s")} +
      Wiring::params();
  described.ports = {{"gpu%d", "To the port `driver` of the GPU of that address."}};
  described.metrics = metrics;
  described.metrics.push_back({"gpu_count", "", "GPUs in use."});
  return described;
}

Driver::Driver(Context& context, Params params, bool thread_per_gpu)
    : context_(context),
      params_(std::move(params)),
      wiring_(params_),
      gpus_(chosenGpus(params_)),
      thread_per_gpu_(thread_per_gpu),
      call_time_(context.timeBase().ticks(params_.number("call_time"))),
      awaited_(wiring_.gpuCount()) {
  for (Address gpu = 0; gpu < wiring_.gpuCount(); ++gpu) context.port(concat("gpu", gpu));
  context.hold();
}

void Driver::receive(Port port, MessagePtr message) {
  if (const auto* const properties = message->is<Properties>()) {
    if (std::find(gpus_.begin(), gpus_.end(), port) != gpus_.end()) {
      memory_capacity_ = std::min(memory_capacity_, properties->memory_capacity);
    }
  } else {
    takeDone(port, message->as<Done>());
  }
  if (--awaited_ > 0) return;
  if (!rounds_.empty()) {
    const TimeBase& time = context_.timeBase();
    rounds_.back().seconds = time.seconds(context_.now() - round_start_);
    rounds_.back().split = std::exchange(activities_, {}).split(round_start_, context_.now(), time);
    rounds_.back().compute_s = time.seconds(*std::max_element(compute_.begin(), compute_.end()));
  }
  startRounds();
}

void Driver::startRounds() {
  while (awaited_ == 0 && rounds_.size() < roundCount()) {
    round_start_ = context_.now();
    threads_free_.assign(wiring_.gpuCount(), 0);
    compute_.assign(wiring_.gpuCount(), 0);
    work_.clear();
    rounds_.emplace_back();
    call(rounds_.size() - 1);
  }
  if (awaited_ == 0) context_.release();
}

void Driver::takeDone(Address gpu, Done& done) {
  const Work& work = work_.at(done.mark.id);
  activities_.add(work.activity, done);
  rounds_.back().path = done.path;
  if (work.activity == Activity::Kernel) compute_[gpu] += done.end - done.start;
  for (Piece& piece : done.kept) {
    // For the checksum, this GPU counts as every node of the sum.
    if (work.tally != 0 && piece.tally == work.tally) piece.sources = uint64_t{1} << gpu;
  }
  if (work.collective) {
    rounds_.back().checked_bytes += work.collective->resultOf(gpu).bytes;
    rounds_.back().wrong_bytes += work.collective->wrongBytes(gpu, std::move(done.kept));
  }
  if (!isTraced()) return;
  const std::string stream = concat("stream ", done.mark.stream);
  timeline_.push_back({gpu, stream, work.label, done.start, done.end});
  for (const Done::TracedStep& traced : done.steps) {
    timeline_.push_back({gpu, concat(stream, ", lane ", traced.lane), labelOf(traced.step),
                         traced.start, traced.end});
  }
}

Command::Mark Driver::mark(uint32_t stream, std::string label) {
  work_[++last_id_].label = std::move(label);
  return {stream, last_id_};
}

void Driver::launch(Address gpu, Command command) {
  threadOf(gpu) += call_time_;
  launchToo(gpu, std::move(command));
}

void Driver::launchToo(Address gpu, Command command) {
  work_.at(command.mark.id).activity = activityOf(command);
  if (isTraced()) command.traced_steps = kTracedSteps;
  command.path.add(Limit::CallTime, threadOf(gpu));
  ++awaited_;
  context_.send(gpu, std::make_unique<Command>(std::move(command)), threadOf(gpu));
}

Command::Mark Driver::launch(const Library& library, const Collective& collective, uint32_t stream,
                             Command::Mark after, std::optional<Command::Mark> root_after) {
  const Command::Mark own =
      mark(stream, concat(operationNames()[static_cast<size_t>(collective.operation)], " of ",
                          collective.bytes, " B"));
  if (collective.gpus.size() > 1) work_[own.id].collective = collective;
  for (const Address gpu : collective.gpus) {
    Command command = library.commandFor(collective, gpu);
    command.mark = own;
    command.after = gpu == collective.root ? root_after.value_or(after) : after;
    launch(gpu, std::move(command));
  }
  return own;
}

void Driver::launchAcross(Address gpu, Command command, uint64_t bytes, uint64_t tally) {
  Work& work = work_.at(command.mark.id);
  work.collective = {Operation::AllReduce, bytes, {gpu}, gpu};
  work.tally = tally;
  launch(gpu, std::move(command));
}

Command Driver::hostCopy(Address gpu, uint64_t bytes, bool to_host) const {
  Command command;
  Lane& lane = command.lanes.emplace_back();
  (to_host ? lane.to : lane.from).push_back({kNobody, wiring_.hostOf(gpu)});
  lane.steps.push_back({0, bytes, !to_host, to_host, to_host, false});
  return command;
}

void Driver::requireRoom(double bytes) const {
  if (bytes <= memory_capacity_) return;
  throw InputError("size is '", params_.text("size"), "', but a GPU's memory holds only ",
                   memory_capacity_ / 0x1p30, " GiB; use less, or raise memory_capacity");
}

void Driver::reportWrongBytes(Results& results) const {
  for (const Round& round : rounds_) {
    results.mustBeZero(
        "gpu_wrong_bytes", round.wrong_bytes,
        "a collective left a GPU with values that were missing, or not summed exactly once");
  }
}

std::string Driver::reportLimit(const Round& round, Results& results) const {
  return round.path.report(results, name(), context_.timeBase());
}

void Driver::finish(Results& results) {
  if (awaited_ > 0) return;
  results.sum("gpu_count", gpus_.size());
  report(rounds_, results);
  for (const Span& span : timeline_) {
    results.row("gpu_timeline", {{"driver", name()},
                                 {"gpu", span.gpu},
                                 {"track", span.track},
                                 {"work", span.label},
                                 {"start_s", context_.timeBase().seconds(span.start)},
                                 {"end_s", context_.timeBase().seconds(span.end)}});
  }
}

void Driver::serialize(Archive& archive) {
  archive(memory_capacity_, awaited_, rounds_, round_start_, last_id_, work_, threads_free_,
          compute_, activities_, timeline_);
}

Gpus chosenGpus(const Params& params) {
  const uint32_t present = Wiring(params).gpuCount();
  Gpus gpus = numbersIn(params.text("devices"), "devices");
  if (gpus.empty()) {
    const int64_t count = params.has("gpus") ? params.integer("gpus") : present;
    if (count > present) {
      throw InputError("gpus is ", count, ", but the node has only ", present, "; use 1 to ",
                       present);
    }
    gpus.resize(count);
    std::iota(gpus.begin(), gpus.end(), 0);
  } else if (params.has("gpus") && params.integer("gpus") != static_cast<int64_t>(gpus.size())) {
    throw InputError("gpus is ", params.text("gpus"), ", but devices lists ", gpus.size(),
                     "; give one of the two");
  }
  for (const Address gpu : gpus) {
    if (gpu >= present) {
      throw InputError("devices has GPU ", gpu, ", but the node has only ", present, "; use 0 to ",
                       present - 1);
    }
    if (std::count(gpus.begin(), gpus.end(), gpu) > 1) {
      throw InputError("devices has GPU ", gpu, " twice; list each once");
    }
  }
  return gpus;
}

bool hasSeveralGpus(const Params& params) { return chosenGpus(params).size() > 1; }

std::vector<uint64_t> chosenSizes(const Params& params) {
  const auto most = static_cast<uint64_t>(params.number("size"));
  uint64_t size = params.has("min_size") ? static_cast<uint64_t>(params.number("min_size")) : most;
  if (size > most) {
    throw InputError("min_size is '", params.text("min_size"), "', but must be at most size, '",
                     params.text("size"), "'");
  }
  std::vector<uint64_t> all;
  for (; size < most; size *= 2) all.push_back(size);
  all.push_back(most);
  return all;
}

void writeWays(const std::set<std::string>& ways, std::ostream& out) {
  out << '[';
  for (const std::string& way : ways) out << (way == *ways.begin() ? "" : ",") << std::quoted(way);
  out << ']';
}

std::string column(double value, int width, int decimals) {
  return column(concat(std::fixed, std::setprecision(decimals), value), width);
}

std::string column(const std::string& text, int width) {
  return concat(' ', std::setw(width - 1), text);
}

}  // namespace orrery::gpu_node
