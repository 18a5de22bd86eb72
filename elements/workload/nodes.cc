// SPDX-License-Identifier: BSD-3-Clause
#include "workload/nodes.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <ostream>
#include <utility>

#include "machine/messages.h"

namespace orrery::workload {
namespace {

constexpr uint32_t kElsewhere = UINT32_MAX;
/// Set in the tag of a wake-up that names an errand, and not a rank.
constexpr uint64_t kErrand = uint64_t{1} << 32U;
/// The same for one that names a departure.
constexpr uint64_t kDeparture = uint64_t{1} << 33U;

struct Letter final : MessageOf<Letter> {
  static constexpr std::string_view kName = "workload.letter";
  Header header;
  void serialize(Archive& archive) override { archive(header); }
};

/// The text up to and with the next line `end`, which is taken off `rest`.
std::string takeProgram(std::string_view& rest) {
  std::string text;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    text.append(line) += '\n';
    if (trimmed(line) == "end") return text;
  }
  throw InputError("programs must hold a program for each rank, and each must close with 'end'");
}

/// Only a trace that is known to be cut short may lack a rank's file.
Program openProgram(const Params& params, uint32_t rank) {
  const std::string& folder = params.text("trace");
  const std::string file = rankFile(folder, rank);
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) {
    throw InputError("trace is '", folder, "', but there is no such folder");
  }
  const bool may_lack = params.flag("cut_short") && !std::filesystem::exists(file, ignored);
  if (!may_lack && !(std::filesystem::is_regular_file(file, ignored) && std::ifstream(file))) {
    throw InputError("cannot read ", file, ", which is to hold the program of rank ", rank);
  }
  return Program::fromFile(file);
}

/// Reads a quantity for a skeleton, as the elements read theirs.
void writeQuantity(const Params& params, std::ostream& out) {
  const std::string& name = params.text("name");
  const Params read({Param::quantity(name, params.text("unit"), Param::kRequired, "")},
                    {{name, params.text("text")}});
  out << std::setprecision(17) << read.number(name);
}

std::vector<Param> quantityParams() {
  return {Param::text("name", "", ""), Param::text("unit", "", ""), Param::text("text", "", "")};
}

const bool kRegistered = addElement("mpi_nodes", Nodes::describe) &&
                         Registry<Tool>::add("workload.quantity", {quantityParams, writeQuantity});

}  // namespace

Element Nodes::describe() {
  Element described;
  described.help = "Nodes that execute the ranks of one MPI job.";
  described.params =
      std::vector{
          Param::text("ranks", "",
                      "The ranks that run here, with all others of their nodes. Unset, all."),
          Param::text("programs", "", "The program of each of those ranks, one after another."),
          Param::text("trace", "",
                      "In place of programs: a folder with a file rankN.txt for each."),
          Param::flag("cut_short", "off",
                      "Whether the trace is known to be incomplete. Ranks may then stay blocked.")
              .needs("trace", [](const Params& params) { return params.has("trace"); }),
          Param::integer("job_index", "0", "The job's number in the run.").atMost("1e6"),
          Param::integer("first_rank", "0", "Added to ranks in the monitor's logs.").atMost("1e9"),
          Param::integer("first_context", "0", "Added to contexts in logs and tables.")
              .atMost("1e9"),
          Param::integer("traffic_class", "0", "Traffic class of the job's messages.")
              .atMost("255"),
          Checkpoints::needingIoNodes(
              Param::integer("checkpoint_class", "",
                             "Traffic class of the job's checkpoint writes. Unset, the job's own.")
                  .atMost("255")),
          Param::quantity("time_alone", "s", "", "Its run time on an idle machine, if known.")
              .positive(),
      } +
      Job::params() + Checkpoints::params() + genz_monitor::Profiler::params();
  described.ports = {
      {"nic%d", "To the network's port for the node of that number. A job on one node needs none."},
      {"profiler", "Optional. To the orrery.genz_logs of these nodes. Sampling needs it."},
      {"processors", "For kernels: to an orrery.machine_knl or an orrery.machine_gpus."},
      {"checkpoints", "For checkpoints: to the job's orrery.io_client."}};
  described.statistics = {{"call_time", "ns", "Of each MPI call."}};
  described.metrics = {
      {"runtime_s", "s", "When the last rank ended."},
      {"messages", "messages", "Sent by ranks, those within collectives included."},
      {"mpi_ranks", "ranks", "Of all jobs."},
      {"mpi_ranks_unfinished", "ranks", "Cut short, or left waiting for a rank that was."},
      {"mpi_collective_messages", "messages", "Sent within collectives."},
      {"mpi_rendezvous_messages", "messages", "Sent by rendezvous."},
      {"mpi_unreceived_messages", "messages", "Arrived, but matched by no receive."},
      {"mpi_bytes", "B", "The payload of all messages."},
      {"mpi_share", "share", "Share of the ranks' time in MPI calls. Checkpoints do not count."},
      {"mpi_jobN_runtime_s", "s", "When the last rank of job N ended."},
      {"jobN_runtime_s", "s", "The same. Jobs of every kind have this, and the next five."},
      {"jobN_compute_s", "s", "A rank's mean time in compute, and in kernels less their stalls."},
      {"jobN_memory_s", "s", "The same in the stalls of kernels."},
      {"jobN_network_s", "s", "The same in MPI calls, less waiting."},
      {"jobN_io_s", "s", "The same in checkpoints, less waiting."},
      {"jobN_waiting_s", "s", "The same in any call, before the peers had made theirs."},
      {"jobN_slowdown", "", "Its run time over time_alone, if that is set."},
  };
  described.build = buildModel<Nodes>;
  return described;
}

Nodes::Nodes(Context& context, const Params& params)
    : context_(context),
      job_(params, context.timeBase()),
      cut_short_(params.flag("cut_short")),
      job_index_(static_cast<uint32_t>(params.integer("job_index"))),
      first_rank_(static_cast<uint32_t>(params.integer("first_rank"))),
      first_context_(static_cast<uint32_t>(params.integer("first_context"))),
      traffic_class_(static_cast<uint8_t>(params.integer("traffic_class"))),
      checkpoint_class_(params.has("checkpoint_class")
                            ? static_cast<uint8_t>(params.integer("checkpoint_class"))
                            : traffic_class_),
      time_alone_(params.has("time_alone") ? params.number("time_alone") : 0),
      places_(job_.size(), kElsewhere),
      call_time_(context.statistic("call_time")),
      profiler_(context, params),
      processors_(context.optionalPort("processors")) {
  if (params.has("trace") == params.has("programs")) {
    throw InputError("exactly one of trace and programs must be set");
  }
  std::string_view programs = params.text("programs");
  const bool is_alone = !params.has("io_nodes") &&
                        std::equal(job_.nodes.begin() + 1, job_.nodes.end(), job_.nodes.begin());
  for (const uint32_t number : params.has("ranks")
                                   ? readList("ranks", params.text("ranks"), job_.size())
                                   : job_.communicators[0]) {
    if (places_[number] != kElsewhere) throw InputError("ranks has ", number, " twice");
    places_[number] = static_cast<uint32_t>(ranks_.size());
    ranks_.emplace_back(
        job_, static_cast<Transport&>(*this), number,
        params.has("trace")
            ? openProgram(params, number)
            : Program::fromText("the program of " + job_.nameOf(number), takeProgram(programs)));
    if (const auto [nic, is_new] = nics_.try_emplace(job_.nodes[number]); is_new) {
      const std::string port = concat("nic", nic->first);
      nic->second = is_alone ? context.optionalPort(port) : context.port(port);
    }
  }
  running_ = ranks_.size();
  if (params.has("io_nodes")) checkpoints_.emplace(context, params, ranks_.size());
  if (!cut_short_) context.hold();
}

void Nodes::start() {
  for (Rank& rank : ranks_) rank.wake();
}

Rank& Nodes::rank(uint32_t number) {
  if (number >= places_.size() || places_[number] == kElsewhere) {
    throw InputError("a message came for ", job_.nameOf(number),
                     ", which is not here; check placement, ranks and the links");
  }
  return ranks_[places_[number]];
}

genz_monitor::Caller Nodes::caller(uint32_t rank, uint32_t context) const {
  return {job_.nodes[rank], first_rank_ + rank, first_context_ + context};
}

Time Nodes::issue(const Command& command) {
  const auto source = static_cast<uint32_t>(command.header.address.source);
  if (job_.nodes[command.header.destination] == job_.nodes[source]) return copy(command);

  const bool tracked = profiler_.chooses(caller(source, command.context));
  context_.wakeAt(command.ready, kDeparture | departures_.add({source, tracked, command, {}}));
  // The stack is unwound once the command is on its way.
  return command.ready + (tracked ? profiler_.cost() : 0);
}

void Nodes::depart(uint32_t handle) {
  const Departure departure = departures_[handle];
  departures_.remove(handle);
  const genz_monitor::Caller from = caller(departure.rank, departure.command.context);
  profiler_.countCommand(from.node);
  auto send = std::make_unique<dragonfly::Send>();
  send->origin = from.context;
  send->tracked = departure.tracked;
  if (departure.write) {
    packWrite(departure, from, *send);
  } else {
    packLetter(departure.command, from, *send);
  }
  context_.send(*nics_[from.node], std::move(send), 0);
}

void Nodes::packLetter(const Command& command, const genz_monitor::Caller& from,
                       dragonfly::Send& send) {
  auto letter = std::make_unique<Letter>();
  letter->header = command.header;
  const genz_monitor::Role role = command.header.role;
  const auto source = static_cast<uint32_t>(command.header.address.source);
  send.destination = job_.nodes[command.header.destination];
  send.bytes = command.bytes + job_.header_bytes;
  send.urgent = role == genz_monitor::Role::Offer || role == genz_monitor::Role::Fetch;
  if (command.request) send.ticket = kErrand | errands_.add({source, {}, *command.request});
  send.traffic_class = traffic_class_;
  if (send.tracked) {
    letter->header.receipt = profiler_.logSend(from, first_rank_ + command.header.destination, role,
                                               command.bytes, command.called, now());
  }
  send.payload.message = std::move(letter);
}

void Nodes::packWrite(const Departure& departure, const genz_monitor::Caller& from,
                      dragonfly::Send& send) {
  const Checkpoints::Write part = *departure.write;
  auto write = std::make_unique<machine::Write>();
  write->chunk = {checkpoints_->client(), part.bytes};
  write->sender = {from, departure.rank, checkpoint_class_};
  send.destination = part.io_node;
  send.bytes = part.bytes + machine::kWriteHeaderBytes;
  send.traffic_class = checkpoint_class_;
  if (send.tracked) {
    write->receipt = profiler_.logSend(from, part.peer, genz_monitor::Role::Eager, part.bytes,
                                       departure.command.called, now());
  }
  send.payload.message = std::move(write);
}

bool Nodes::serve(uint32_t rank, const Operation& operation) {
  if (operation.kind == Operation::Kind::Checkpoint) {
    if (checkpoints_) checkpoints_->enter(rank, operation.context, operation.values[0]);
    return checkpoints_.has_value();
  }
  if (!processors_) return false;
  auto run = std::make_unique<machine::KernelRun>();
  run->call = {job_.nodes[rank], rank, static_cast<uint64_t>(operation.values[0])};
  context_.send(*processors_, std::move(run), 0);
  return true;
}

/// Sends as much of a rank's checkpoint as may be in flight, or ends the call if all is stored.
void Nodes::write(uint32_t number) {
  while (const auto next = checkpoints_->next(number)) {
    const Command command{{}, next->bytes, next->context, now(), now() + job_.send_overhead, {}};
    const bool tracked = profiler_.chooses(caller(number, next->context));
    context_.wakeAt(command.ready, kDeparture | departures_.add({number, tracked, command, next}));
  }
  if (const auto waited = checkpoints_->leave(number)) rank(number).served(*waited);
}

/// The sender's processor does the copying.
Time Nodes::copy(const Command& command) {
  const TimeBase& time_base = context_.timeBase();
  const Time done = time_base.later(
      command.ready, time_base.ticks(static_cast<double>(command.bytes) / job_.copy_bandwidth));
  context_.wakeAt(time_base.later(done, job_.copy_latency),
                  kErrand | errands_.add({command.header.destination, command.header}));
  if (command.request) {
    const auto source = static_cast<uint32_t>(command.header.address.source);
    context_.wakeAt(done, kErrand | errands_.add({source, {}, *command.request}));
  }
  return done;
}

Time Nodes::consume(const Header& header, uint32_t context) {
  if (!header.receipt.tracked) return 0;
  profiler_.logReceive(caller(header.destination, context),
                       first_rank_ + static_cast<uint32_t>(header.address.source), header.role,
                       header.receipt);
  return profiler_.cost();
}

void Nodes::receive(Port /*port*/, MessagePtr message) {
  if (const auto* const sent = message->is<dragonfly::Sent>()) {
    runErrand(static_cast<uint32_t>(sent->ticket));
    return;
  }
  if (const auto* const run = message->is<machine::KernelRun>()) {
    rank(run->call.rank).served(run->stalled);
    return;
  }
  if (checkpoints_ && message->is<io::Proceed>()) {
    for (const uint32_t number : checkpoints_->proceed()) write(number);
    return;
  }
  const auto& received = message->as<dragonfly::Received>();
  if (!received.payload.message) throw InputError("a message came that no MPI rank had sent");
  if (const auto* const stored = received.payload.message->is<machine::Write>();
      stored && checkpoints_) {
    checkpoints_->acknowledge(stored->sender.job_rank);
    write(stored->sender.job_rank);
    return;
  }
  Header& header = received.payload.message->as<Letter>().header;
  Rank& receiver = rank(header.destination);
  if (header.receipt.tracked)
    profiler_.noteDelivery(job_.nodes[header.destination], header.receipt);
  receiver.deliver(header);
}

void Nodes::wake(uint64_t tag) {
  const auto number = static_cast<uint32_t>(tag);
  if ((tag & kErrand) != 0) {
    runErrand(number);
  } else if ((tag & kDeparture) != 0) {
    depart(number);
  } else {
    rank(number).wake();
  }
}

void Nodes::runErrand(uint32_t handle) {
  const Errand errand = errands_[handle];
  errands_.remove(handle);
  if (errand.header) {
    rank(errand.rank).deliver(*errand.header);
  } else {
    rank(errand.rank).sent(errand.request);
  }
}

void Nodes::wakeAt(uint32_t rank, Time time) { context_.wakeAt(time, rank); }

void Nodes::noteCall(uint32_t context, Time duration) {
  const double nanoseconds = std::round(context_.timeBase().seconds(duration) * 1e9);
  Site& site = sites_[context];
  site = {site.calls + 1, site.nanoseconds + nanoseconds};
  call_time_.add(nanoseconds);
}

void Nodes::noteFinished() {
  if (--running_ > 0) return;
  if (checkpoints_) checkpoints_->end();
  context_.release();
}

void Nodes::finish(Results& results) {
  const std::string prefix = concat("job", job_index_, "_");
  double end = 0;
  for (const Rank& rank : ranks_) {
    end = std::max(end, rank.report(results));
    rank.reportSplit(results, prefix);
    profiler_.report(results, first_rank_ + rank.number());
    if (cut_short_) continue;
    const std::string job = job_.name.empty() ? "the job" : job_.name;
    if (rank.isCutShort()) {
      results.warn("A rank's program in " + job +
                   " lacks its end, so the run time may be too low.");
    } else if (rank.hasUnreceived()) {
      results.warn("Some messages of " + job + " were never received, so nothing waited for them.");
    }
    if (rank.isFinished()) continue;
    const Results::Wait wait = rank.explainWait();
    results.waits(wait.who, wait.whom, wait.why);
  }
  results.most("mpi_" + prefix + "runtime_s", end);
  results.most(prefix + "runtime_s", end);
  if (time_alone_ > 0) results.most(prefix + "slowdown", end / time_alone_);
  for (const auto& [context, site] : sites_) {
    results.row("mpi_calls", {{"context", first_context_ + context},
                              {"site", job_.siteOf(context)},
                              {"calls", site.calls},
                              {"time_ns", site.nanoseconds}});
  }
}

void Nodes::serialize(Archive& archive) {
  archive(profiler_, errands_, departures_, sites_, running_);
  if (checkpoints_) archive(*checkpoints_);
  for (Rank& rank : ranks_) archive(rank);
}

}  // namespace orrery::workload
