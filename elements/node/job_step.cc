// SPDX-License-Identifier: BSD-3-Clause
#include "node/job_step.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <unordered_map>

#include "contracts/storage.h"
#include "node/engine_schedule.h"

namespace orrery::node {
namespace {

using Kind = Operation::Kind;

constexpr double kMostGpuBytes = 0x1p40;
constexpr uint32_t kElsewhere = UINT32_MAX;

/// Only a trace that is known to be cut short may lack a rank's file.
program::Program openProgram(const jobs::Job& job, uint32_t rank) {
  const std::string file = program::rankFile(job.trace, rank);
  std::error_code ignored;
  const bool may_lack = job.cut_short && !std::filesystem::exists(file, ignored);
  if (!may_lack && !(std::filesystem::is_regular_file(file, ignored) && std::ifstream(file)))
    throw InputError("cannot read ", file, ", which is to hold the program of rank ", rank);
  return program::Program::fromFile(file);
}

/// Keeps one copy of each text.
class SharedTexts {
 public:
  std::shared_ptr<const std::string> share(std::string text) {
    if (const auto known = texts_.find(text); known != texts_.end()) return known->second;
    auto shared = std::make_shared<const std::string>(std::move(text));
    return texts_[*shared] = shared;
  }

 private:
  std::unordered_map<std::string_view, std::shared_ptr<const std::string>> texts_;
};

Params librariesOf(const jobs::Job& job, const Params& installed) {
  const std::vector<Param> declared = JobStep::libraryParams();
  ParamText given = job.libraries;
  for (const Param& param : declared) given.emplace(param.name, installed.text(param.name));
  return inContext("the libraries of " + job.name, [&] { return Params(declared, given); });
}

/// The seconds for which the kernel of a reuse profile computes, and for which it waits for memory.
std::pair<double, double> profileTimes(const ParamText& kernel) {
  static const std::vector<Param> kDeclared{Param::text("profile", Param::kRequired, ""),
                                            Param::number("compute_s", Param::kRequired, ""),
                                            Param::number("memory_s", Param::kRequired, "")};
  const Params given(kDeclared, kernel);
  return {given.number("compute_s"), given.number("memory_s")};
}

}  // namespace

std::vector<Param> JobStep::libraryParams() {
  return ofPart("mpi", MpiLibrary::params()) + ofPart("nccl", Nccl::params()) +
         ofPart("cuda", GpuCopy::params());
}

JobStep::JobStep(const Hardware& hardware, jobs::Job job, std::vector<std::string> programs,
                 std::vector<critical::Balances> balances, Time start)
    : hardware_(hardware),
      context_(hardware.context),
      job_(std::move(job)),
      params_(librariesOf(job_, hardware.params)),
      mpi_(params_, context_.timeBase()),
      nics_(static_cast<uint32_t>(hardware.nodes.begin()->second.nics.size())),
      places_(job_.size(), kElsewhere),
      attribution_(job_, hardware.link_kinds),
      checkpoints_(job_.io_nodes.size(), mpi_.write_bytes, mpi_.writes_in_flight,
                   hardware.has_flows),
      start_(start),
      memory_(hardware.params, context_.timeBase()) {
  placeRanks();
  followSlowdowns();
  const bool keeps_to_one_nic =
      nics_ == 1 || (!mpi_.takes_nics_in_turn && mpi_.rendezvous_rails == 1);
  if (hardware.fifo_bandwidth > 0 && keeps_to_one_nic)
    nic_byte_ticks_ = 1 / (hardware.fifo_bandwidth * context_.timeBase().seconds(1));
  const auto is_here = [&](uint32_t node) { return hardware.nodes.count(node) != 0; };
  const size_t count = std::count_if(job_.placement.begin(), job_.placement.end(), is_here);
  ranks_.reserve(count);
  programs.resize(count);
  balances.resize(count);
  SharedTexts texts;
  for (uint32_t rank = 0; rank < job_.size(); ++rank) {
    if (!is_here(job_.placement[rank])) continue;
    const size_t place = places_[rank] = static_cast<uint32_t>(ranks_.size());
    const std::vector<Port>& nics = hardware.nodes.at(job_.placement[rank]).nics;
    first_nics_.push_back(nics.empty() ? 0 : nics.front());
    ranks_.emplace_back(job_, mpi_, static_cast<Transport&>(*this), attribution_, rank,
                        job_.trace.empty() ? program::Program::fromText(
                                                 "the program of " + job_.nameOf(rank),
                                                 texts.share(std::move(programs[place])), rank)
                                           : openProgram(job_, rank),
                        std::move(balances[place]), start);
  }
  alarms_.resize(count);
  samplers_.resize(count);
  running_ = count;
  if (hardware.wiring.gpuCount() > 0) gpus_.emplace(hardware, job_, params_, slots_, start);
  if (job_.isScheduled() && !hardware.checkpoints)
    throw InputError(job_.name,
                     " writes under the I/O scheduler, so port 'checkpoints' needs a link");
  if (job_.files && !hardware.files)
    throw InputError(job_.name, " opens files, so port 'files' needs a link");
  if (job_.usesStorage() && job_.targets > 0)
    files_ = std::make_unique<FileClient>(context_, hardware.params, job_, hardware.has_flows,
                                          storageClass());
}

void JobStep::placeRanks() {
  std::unordered_map<uint32_t, uint32_t> ranks_on;
  for (const uint32_t node : job_.placement) {
    const uint32_t slot = ranks_on[node]++;
    slots_.push_back(slot < job_.gpus.size() ? job_.gpus[slot] : slot);
    sockets_.push_back(memory_.socketOf(slot));
    const bool needs_gpu = hardware_.wiring.gpuCount() > 0 && mpi_.has_gpu_buffers;
    const size_t gpus = job_.gpus.empty() ? hardware_.wiring.gpuCount() : job_.gpus.size();
    if (needs_gpu && (slot >= gpus || slots_.back() >= hardware_.wiring.gpuCount())) {
      throw InputError(job_.name, " does not fit: node ", node, " has no GPU for its rank ",
                       slots_.size() - 1, "; use fewer ranks on a node, or set buffers to host");
    }
  }
  for (const uint32_t node : job_.placement) node_ranks_.push_back(ranks_on[node]);
}

/// The cure for imbalance also lets a slow node compute at full speed.
void JobStep::followSlowdowns() {
  if (!job_.slowdowns.empty() && !job_.isCured(critical::Imbalance))
    slowdowns_.emplace(job_.slowdowns, 0, start_, job_.start_s, context_.timeBase());
}

void JobStep::start() {
  for (Rank& rank : ranks_) rank.wake();
}

Rank& JobStep::rankOf(uint32_t number) { return ranks_[places_[number]]; }

Transport::Path JobStep::pathOf(uint32_t rank, uint32_t peer) const {
  if (job_.placement[rank] != job_.placement[peer]) return Path::Network;
  return gpus_ && mpi_.has_gpu_buffers ? Path::Gpus : Path::Memory;
}

std::vector<uint32_t> JobStep::scheduleWrites(
    uint32_t rank, const std::vector<program::Round::Send>& writes) const {
  std::vector<Write> placed;
  placed.reserve(writes.size());
  for (const auto& [peer, bytes] : writes) placed.push_back({job_.placement[peer], bytes});
  return scheduleEngines(job_.placement[rank], placed, hardware_.grid, rails());
}

const program::NodeGroups& JobStep::nodesOf(int64_t communicator) {
  if (const auto found = node_groups_.find(communicator); found != node_groups_.end())
    return found->second;
  std::vector<uint32_t> nodes{0};
  if (communicator != program::kSelf) nodes = job_.communicators[communicator];
  for (uint32_t& member : nodes) member = job_.placement[member];
  return node_groups_.emplace(communicator, nodes).first->second;
}

/// The node's other ranks are assumed to work on buffers of the same size.
Time JobStep::useMemory(uint32_t rank, double traffic, double footprint) {
  const uint32_t node = job_.placement[rank];
  return memory_.serve(node, traffic, footprint * node_ranks_[rank], now());
}

Timer JobStep::setTimer(Time time, uint32_t tag) {
  return context_.wakeAt(time, (uint64_t{job_.id} << 32U) | tag);
}

void JobStep::schedule(Time time, Event event) {
  const uint32_t handle = events_.add(std::move(event));
  events_[handle].timer = setTimer(time, handle);
}

JobStep::Event JobStep::completionOf(uint32_t rank, const Completion& completion,
                                     const History& history) {
  return {
      Event::Kind::Complete, rank, {}, std::make_unique<MpiMessage>(history), false, 0, completion};
}

void JobStep::wakeAt(uint32_t rank, Time time) {
  alarms_[places_[rank]] = setTimer(time, kAlarmTag | places_[rank]);
}

void JobStep::wake(uint32_t event) {
  if ((event & FileClient::kOwnTag) != 0) return wakeFileClient(event);
  if ((event & kAlarmTag) != 0) return ranks_[event - kAlarmTag].wake();
  if (events_[event].kind == Event::Kind::Deliver)
    attribution_.arrive(*events_[event].message, now(), {});
  run(event, events_[event].completion.stalled);
}

JobStep::Event JobStep::take(uint32_t handle) {
  Event event = std::move(events_[handle]);
  events_[handle].kind = Event::Kind::None;
  events_[handle].timer = {};
  events_.remove(handle);
  return event;
}

void JobStep::run(uint32_t handle, Time stalled, Time peer_called) {
  Event event = take(handle);
  if (event.kind == Event::Kind::Write) return depart(std::move(event));
  if (event.kind == Event::Kind::Depart) return connectAndDepart(std::move(event));
  if (event.kind == Event::Kind::Deliver) {
    Rank& receiver = rankOf(event.message->header.destination);
    if (!event.command.request) return receiver.deliver(std::move(event.message), {});
    receiver.deliver(std::make_unique<MpiMessage>(*event.message), {});
    event.completion.request = *event.command.request;
  }
  event.completion.stalled = stalled;
  event.completion.peer_called = peer_called;
  rankOf(event.rank).served(event.completion, event.message->history);
}

void JobStep::endKernel(const GpuDriver::Ended& ended) {
  History& history = historyOf(ended.event);
  Completion& completion = events_[ended.event].completion;
  completion.communicated = std::min(ended.collectives.whole(), history.until(now()));
  const Time end = now() - completion.communicated;
  const Time slowed = std::min(ended.slowed, history.until(end));
  attribution_.kernel(history, end - slowed, ended.stalled - ended.slowed_stalls,
                      completion.context);
  noteSlowdown(events_[ended.event], slowed);
  // Free memory would save the stalls that a slow GPU has added, as would a GPU at full speed.
  history.gain[critical::Memory] += static_cast<int64_t>(ended.slowed_stalls);
  if (completion.communicated > 0)
    attribution_.transfer(history, now(), 0, ended.collectives, completion.context);
  run(ended.event, ended.stalled);
}

/// A finding places the slowdown at the kernel's caller, whose context has the source line.
void JobStep::noteSlowdown(const Event& event, Time added) {
  const uint32_t own = event.completion.context;
  const bool has_caller = own < job_.frames.size() && job_.frames[own].parent >= 0;
  const uint32_t context = has_caller ? static_cast<uint32_t>(job_.frames[own].parent) : own;
  rankOf(event.rank).noteSlowdown(event.message->history, context, added);
}

/// A slow node's kernel runs as usual on its processor, and then for as much longer as it must.
void JobStep::endKnlKernel(uint32_t event, Time stalled) {
  const Time took = historyOf(event).until(now());
  const uint32_t node = job_.placement[events_[event].rank];
  const Time more = slowdowns_ ? slowdowns_->stretch(node, now() - took, took) - took : 0;
  if (more == 0) return endKernel({event, stalled});
  finishCpuKernel(take(event), now(), stalled, more);
}

/// The kernel would end at `end`, but a slow node needs `added` more.
void JobStep::finishCpuKernel(Event event, Time end, Time stalled, Time added) {
  History& history = event.message->history;
  event.completion.stalled = stalled;
  attribution_.kernel(history, end, stalled, event.completion.context);
  noteSlowdown(event, added);
  schedule(context_.timeBase().later(end, added), std::move(event));
}

void JobStep::endTransfer(const GpuDriver::Ended& ended) {
  const Event& event = events_[ended.event];
  const uint32_t context =
      event.kind == Event::Kind::Deliver ? event.command.context : event.completion.context;
  attribution_.transfer(historyOf(ended.event), now(), ended.peer_called,
                        ended.transfer.value_or(GpuTransfer()), context);
  run(ended.event, 0, ended.peer_called);
}

/// NCCL runs the collectives that it has, if they are on a stream. Except for all-to-all, it also
/// does if their data lies in the GPUs and the user has chosen no algorithm of MPI's for them.
bool JobStep::runsOnGpus(const Operation& operation) const {
  if (!gpus_ || !mpi_.has_gpu_buffers || !GpuCollective::exists(operation.name)) return false;
  const auto bytes =
      static_cast<uint64_t>(*std::max_element(operation.values.begin(), operation.values.end()));
  if (operation.stream != 0) return bytes > 0;
  if (operation.name == "alltoall") return false;
  return bytes > mpi_.eager_limit && params_.text(operation.name + "_algorithm") == "auto";
}

GpuDriver& JobStep::driverOf(uint32_t rank) {
  if (!gpus_ || slots_[rank] >= hardware_.wiring.gpuCount())
    throw InputError("it needs a GPU, but node ", job_.placement[rank], " has none for this rank");
  return *gpus_;
}

std::optional<Transport::Prepared> JobStep::prepare(uint32_t rank, const Operation& operation,
                                                    const Membership& membership) {
  const bool is_on_gpus = operation.kind == Kind::Copy || operation.isGpuMessage() ||
                          (operation.kind == Kind::Collective && runsOnGpus(operation));
  if (is_on_gpus &&
      std::accumulate(operation.values.begin(), operation.values.end(), 0.0) > kMostGpuBytes)
    throw InputError("it moves more than 1 TiB from a GPU, which none can hold");
  if (operation.kind == Kind::Collective && runsOnGpus(operation))
    return driverOf(rank).prepareCollective(rank, operation, membership);
  if (operation.isGpuMessage()) return driverOf(rank).prepareMessage(rank, operation, membership);
  if (operation.kind == Kind::Checkpoint && !job_.checkpoints)
    throw InputError("checkpoint needs a job that declares its checkpoints");
  if (operation.isOnFile() && !job_.files)
    throw InputError(
        operation.name,
        " needs a job that declares its files, as trace.json does with \"files\": true");
  if (operation.kind == Kind::Copy) {
    GpuDriver& driver = driverOf(rank);
    const auto [low, high] = std::minmax(operation.copy_from, operation.copy_to);
    if (low < program::kHostMemory || high < 0 || high >= hardware_.wiring.gpuCount()) {
      throw InputError("a copy's ends must be GPUs from 0 to ", hardware_.wiring.gpuCount() - 1,
                       ", or one of them -1 for the host");
    }
    return driver.prepareCopy(rank, static_cast<Address>(operation.copy_from),
                              static_cast<Address>(operation.copy_to), operation.values[0],
                              operation.context, now());
  }
  if (operation.kind != Kind::Kernel) return std::nullopt;
  if (static_cast<size_t>(operation.values[0]) >= job_.kernels.size())
    throw InputError("it runs kernel ", operation.values[0], ", but the job declares ",
                     job_.kernels.size(), ", numbered from 0");
  if (job_.kernels[operation.values[0]].count("profile") != 0) return std::nullopt;
  if (job_.kernels[operation.values[0]].count("kernel") == 0)
    return driverOf(rank).prepareKernel(rank, operation);
  if (!hardware_.processors)
    throw InputError("it runs a KNL kernel, so port 'processors' needs a link");
  return std::nullopt;
}

void JobStep::serve(uint32_t rank, const Operation& operation, uint32_t ticket,
                    const Completion& completion, const History& history) {
  Event event = completionOf(rank, completion, history);
  const auto value = static_cast<uint64_t>(operation.values[0]);
  if (ticket != kNoTicket) {
    driverOf(rank).launch(ticket, operation.stream, events_.add(std::move(event)));
  } else if (operation.kind == Kind::Compute) {
    schedule(context_.timeBase().later(now(), stretch(rank, mpi_.computeTime(operation.values[0]))),
             std::move(event));
  } else if (operation.kind == Kind::Checkpoint) {
    History entered = history;
    entered.stay.end = entered.time;
    entered_.add(std::move(entered));
    if (const auto bytes = checkpoints_.enter(rank, operation.context, value,
                                              events_.add(std::move(event)), now(), ranks_.size()))
      tellClient(*bytes, false, operation.name == "checkpoint");
  } else if (job_.kernels[value].count("profile") != 0) {
    const auto [busy_s, stalled_s] = profileTimes(job_.kernels[value]);
    const TimeBase& clock = context_.timeBase();
    const Time stalled = job_.isCured(critical::Memory) ? 0 : clock.ticks(stalled_s);
    const Time work = clock.later(clock.ticks(busy_s), stalled);
    finishCpuKernel(std::move(event), clock.later(now(), work), stalled,
                    stretch(rank, work) - work);
  } else {
    auto run = std::make_unique<compute::RunKernel>();
    run->job = job_.id;
    run->node = job_.placement[rank];
    run->kernel = static_cast<uint32_t>(value);
    run->params = job_.kernels[value];
    run->never_stalls = job_.isCured(critical::Memory);
    run->ticket = events_.add(std::move(event));
    context_.send(hardware_.processors.value_or(0), std::move(run), 0);
  }
}

void JobStep::receive(Port port, Message& message) {
  if (auto* const received = message.is<endpoint::Received>()) {
    takeFromNetwork(*received);
  } else if (const auto* const sent = message.is<endpoint::Sent>()) {
    const auto event = static_cast<uint32_t>(sent->ticket - 1);
    events_[event].message->prefetch();
    Attribution::leave(*events_[event].message, now(), sent->transit);
    run(event);
  } else if (const auto* const kernel = message.is<compute::RunKernel>()) {
    endKnlKernel(kernel->ticket, kernel->stalled);
  } else if (const auto* const proceed = message.is<storage::Proceed>()) {
    beginCheckpoint(*proceed);
  } else if (const auto* const plan = message.is<files::Plan>()) {
    followPlan(*plan);
  } else if (const auto ended =
                 gpus_ ? gpus_->takeDone(port, message.as<gpu::Done>()) : std::nullopt) {
    ended->transfer ? endTransfer(*ended) : endKernel(*ended);
  }
}

void JobStep::noteCall(uint32_t context, Time duration) {
  const double nanoseconds = std::round(context_.timeBase().seconds(duration) * 1e9);
  Site& site = sites_[context];
  site = {site.calls + 1, site.nanoseconds + nanoseconds, std::max(site.longest, nanoseconds)};
  hardware_.call_time.add(nanoseconds);
}

void JobStep::noteFinished() {
  if (--running_ > 0) return;
  if (job_.isScheduled()) tellClient(0, true);
  auto exit = std::make_unique<jobs::Exit>();
  exit->job = job_.id;
  exit->profile.tally = attribution_.tally();
  if (files_) exit->profile.tally.files = files_->usage();
  for (const Rank& rank : ranks_) rank.path().report(exit->profile);
  context_.send(hardware_.batch, std::move(exit), 0);
}

void JobStep::noteSaved(uint64_t checkpoint, uint64_t imbalance) {
  auto saved = std::make_unique<jobs::Saved>();
  saved->job = job_.id;
  saved->checkpoint = checkpoint;
  saved->imbalance = imbalance;
  context_.send(hardware_.batch, std::move(saved), 0);
}

void JobStep::stop() {
  events_.visitAll([&](const Event& event) { context_.cancel(event.timer); });
  for (const Timer alarm : alarms_) context_.cancel(alarm);
  if (files_) files_->stop();
  for (Rank& rank : ranks_) rank.kill();
}

void JobStep::serialize(Archive& archive) {
  archive(alarms_, samplers_, checkpoints_, memory_, connections_, events_, entered_, attribution_,
          sites_, running_, start_);
  if (archive.loading()) followSlowdowns();
  if (gpus_) archive(*gpus_);
  if (files_) archive(*files_);
  for (Rank& rank : ranks_) archive(rank);
}

}  // namespace orrery::node
