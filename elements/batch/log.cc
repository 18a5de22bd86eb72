// SPDX-License-Identifier: BSD-3-Clause
#include "batch/log.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "batch/submission.h"

namespace orrery::batch {
namespace {

using Json = nlohmann::json;

const std::vector<std::string> kEvents{"start", "end", "success", "failure"};
constexpr std::array<const char*, 4> kCounted{"jobs", "cores", "nodes", "gpus"};

std::vector<Param> requestFields() {
  return {
      Param::integer("node_set", "0", "The job can run on this entry of node_sets."),
      Param::integer(
          "nodes", "0",
          "The job's cores are spread evenly over this many nodes. With 0, any cores will do.")
          .atMost("1e9"),
      Param::integer("least_nodes", "",
                     "The job's priority counts this many nodes as its size. By default it counts "
                     "the field nodes."),
      Param::integer("cores", "1", "The job uses this many cores in all.")
          .atLeast("1")
          .atMost("1e9"),
      Param::quantity("memory_per_node", "B", "0B", "The job needs this much memory on each node.")
          .atMost("1EB"),
      Param::quantity("memory_per_core", "B", "0B",
                      "The job needs this much memory for each core, in place of memory_per_node.")
          .atMost("1EB"),
      Param::integer("gpus_per_node", "0", "The job needs this many GPUs on each node."),
      Param::flag("exclusive", "off",
                  "The job shares its nodes with no other job. A job that runs a program must ask "
                  "for this."),
      Param::flag(
          "names_nodes", "off",
          "The user has named the job's nodes, so while the job waits it holds up only those."),
      Param::number("priority", "0", "The request adds this to the priority.").atLeast("-1e18"),
      Param::text("refusal", "", "The job is refused at its submission, for this reason."),
  };
}

std::vector<Param> ownerFields() {
  return {
      Param::text("user", "", "The job is this user's."),
      Param::text("account", "", "The job is charged to this account."),
      Param::text("partition", "", "The job is in this partition."),
      Param::text("qos", "", "The job has this quality of service (QOS)."),
      Param::integer("partition_nodes", "0", "The partition has this entry of node_sets."),
      Param::integer("tier", "0", "The jobs of a higher tier go first, whatever their priority."),
      Param::number("priority", "0", "The owner adds this to the priority.").atLeast("-1e18"),
      Param::integer(
          "association", "0",
          "Fair share charges the job to this entry of associations, which count from 1."),
      Param::integers("limits", "",
                      "While it runs, the job counts against these entries of limits."),
      Param::number("core_weight", "1",
                    "Fair share charges this much for each core that the job holds."),
      Param::number("memory_weight", "0",
                    "Fair share charges this much for each byte of memory that the job holds."),
      Param::number("gpu_weight", "0",
                    "Fair share charges this much for each GPU that the job holds."),
      Param::number("node_weight", "0",
                    "Fair share charges this much for each node that the job holds."),
      Param::flag("bills_largest", "off",
                  "Fair share charges only the largest of the costs of cores, memory, GPUs and "
                  "nodes, and not their sum."),
  };
}

std::vector<Param> associationFields() {
  return {
      Param::integer(
          "parent", "0",
          "The association belongs to this earlier one. They count from 1, and 0 is the root."),
      Param::number("shares", "",
                    "The association has this many shares. A user with none has the fair share of "
                    "the account."),
      Param::flag("user", "off", "The association is a user, and not an account."),
  };
}

std::vector<Param> limitFields() {
  std::vector<Param> fields;
  fields.reserve(kCounted.size());
  for (const char* const name : kCounted) {
    fields.push_back(Param::integer(
        name, "", concat("This limits the count of ", name, " among the jobs that run.")));
  }
  return fields;
}

std::vector<Param> dependencyFields() {
  return {
      Param::integer("job", Param::kRequired, "The job in this place of the log waits."),
      Param::integer("other", Param::kRequired,
                     "The job waits for the job in this place of the log, which must have been "
                     "submitted earlier."),
      Param::choice("on", kEvents, "end", "The job waits for this event of the other job."),
      Param::quantity("delay", "s", "0s",
                      "The job waits this much longer after the other job's event."),
      Param::flag(
          "alternative", "off",
          "The dependency is an alternative. A job needs only one of its alternatives to be met."),
  };
}

uint32_t entryOf(const char* list, int64_t number, size_t size) {
  if (number < 0 || static_cast<size_t>(number) >= size)
    throw InputError("there is no entry ", number, " among the ", size, " of ", list);
  return static_cast<uint32_t>(number);
}

template <class Read>
void readEach(const Params& params, const char* name, const std::vector<Param>& fields,
              const Read& read) {
  for (const ParamText& record : params.records(name)) read(Params(fields, record));
}

void readRequests(const Params& params, Log& log) {
  readEach(params, "requests", requestFields(), [&](const Params& given) {
    log.requests.push_back({entryOf("node_sets", given.integer("node_set"), log.node_sets.size()),
                            std::min(given.integer("nodes"), given.integer("cores")),
                            given.integer("cores"), std::llround(given.number("memory_per_node")),
                            std::llround(given.number("memory_per_core")),
                            given.integer("gpus_per_node"), given.flag("exclusive")});
    log.requests.back().least_nodes =
        std::max<int64_t>(given.integer(given.has("least_nodes") ? "least_nodes" : "nodes"), 1);
    log.requests.back().names_nodes = given.flag("names_nodes");
    if (log.requests.back().memory_per_node > 0 && log.requests.back().memory_per_core > 0)
      throw InputError("a request has both memory_per_node and memory_per_core; give one");
    log.request_priorities.push_back(given.number("priority"));
    log.refusals.push_back(given.text("refusal"));
  });
}

void readOwners(const Params& params, Log& log) {
  readEach(params, "limits", limitFields(), [&](const Params& given) {
    Usage& most = log.limits.emplace_back();
    for (size_t kind = 0; kind < most.size(); ++kind)
      most[kind] = given.has(kCounted[kind]) ? given.integer(kCounted[kind]) : INT64_MAX;
  });
  readEach(params, "associations", associationFields(), [&](const Params& given) {
    log.associations.push_back(
        {entryOf("earlier associations", given.integer("parent"), log.associations.size()),
         given.has("shares") ? std::optional(given.number("shares")) : std::nullopt,
         given.flag("user")});
  });
  readEach(params, "owners", ownerFields(), [&](const Params& given) {
    log.owners.push_back(
        {given.text("user"),
         given.text("account"),
         given.text("partition"),
         given.text("qos"),
         entryOf("node_sets", given.integer("partition_nodes"), log.node_sets.size()),
         given.integer("tier"),
         given.number("priority"),
         entryOf("associations", given.integer("association"), log.associations.size()),
         given.integers("limits"),
         {given.number("core_weight"), given.number("memory_weight"), given.number("gpu_weight"),
          given.number("node_weight")},
         given.flag("bills_largest")});
    for (const uint32_t limit : log.owners.back().limits)
      entryOf("limits", limit, log.limits.size());
  });
  if (log.owners.empty()) log.owners.emplace_back();
}

/// A time limit beyond the end of simulated time counts as no limit.
Time limitOf(double seconds, const TimeBase& time_base) {
  return seconds < 0.99 * time_base.seconds(kNever) ? std::max<Time>(time_base.ticks(seconds), 1)
                                                    : kNever;
}

void readCell(const std::string& column, const Json& cell, QueuedJob& job, const Log& log,
              const TimeBase& time_base) {
  static const std::map<std::string, Time QueuedJob::*> kTimes{
      {"submit", &QueuedJob::submit},      {"begin", &QueuedJob::begin},
      {"runtime", &QueuedJob::runtime},    {"cancelled", &QueuedJob::cancelled},
      {"start", &QueuedJob::logged_start}, {"logged_runtime", &QueuedJob::logged_runtime}};
  if (column == "name") {
    job.name = cell;
  } else if (cell.get<double>() < 0) {
    throw InputError(column, " has ", cell, ", but must not be negative");
  } else if (const auto time = kTimes.find(column); time != kTimes.end()) {
    job.*time->second = time_base.ticks(cell);
  } else if (column == "limit") {
    job.limit = limitOf(cell, time_base);
  } else if (column == "request") {
    job.request = entryOf("requests", cell, log.requests.size());
  } else if (column == "owner") {
    job.owner = entryOf("owners", cell, log.owners.size());
  } else if (column == "line") {
    job.line = cell;
  } else if (column == "failed") {
    job.succeeds = cell == 0;
  } else {
    throw InputError("there is no column '", column, "'");
  }
}

/// The columns are taken as they are parsed, since a tree of all cells would be large.
void readJobs(const std::string& text, const TimeBase& time_base, Log& log) {
  std::string column;
  std::set<size_t> lengths;
  size_t row = 0;
  const auto take = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::key) column = parsed;
    if (event == Json::parse_event_t::array_end) lengths.insert(std::exchange(row, 0));
    if (event != Json::parse_event_t::value) return true;
    if (depth != 2) throw InputError("it must be a JSON object of lists");
    if (row == log.jobs.size()) log.jobs.emplace_back();
    if (!parsed.is_null()) readCell(column, parsed, log.jobs[row], log, time_base);
    ++row;
    return false;
  };
  try {
    if (!Json::parse(text, take).is_object()) throw InputError("it must be a JSON object of lists");
  } catch (const Json::exception& error) {
    throw InputError(error.what());
  }
  if (lengths.size() > 1) throw InputError("its columns differ in length");
  if (log.requests.empty()) throw InputError("it needs the parameter requests");
}

void readDependencies(const Params& params, const TimeBase& time_base, Log& log) {
  readEach(params, "dependencies", dependencyFields(), [&](const Params& given) {
    const uint32_t id = entryOf("the log", given.integer("job"), log.jobs.size());
    const uint32_t other = entryOf("the log", given.integer("other"), log.jobs.size());
    const auto arrival = [&](uint32_t one) {
      return std::tuple(log.jobs[one].submit, log.jobs[one].line, one);
    };
    if (arrival(id) <= arrival(other))
      throw InputError("job ", id, " depends on job ", other, ", which is not there before it");
    const auto on = std::find(kEvents.begin(), kEvents.end(), given.text("on")) - kEvents.begin();
    log.dependencies.push_back({id, other, static_cast<Dependency::On>(on),
                                time_base.ticks(given.number("delay")), given.flag("alternative")});
  });
}

/// Each program asks for all of the nodes that it names.
void addPlaced(const std::vector<Submission>& programs, const TimeBase& time_base, Log& log) {
  std::map<std::string, uint32_t> earlier;
  std::map<std::set<uint32_t>, uint32_t> requests;
  for (const Submission& program : programs) {
    const jobs::Job& job = program.job;
    for (const std::string& name : program.after) {
      if (earlier.count(name) == 0)
        throw InputError(job.name, " comes after '", name, "', but no job before it has that name");
      log.dependencies.push_back({job.id, earlier[name]});
    }
    if (!earlier.emplace(job.name, job.id).second)
      throw InputError("two jobs are named '", job.name, "'");
    const std::vector<uint32_t> held = program.heldNodes();
    const auto [entry, is_new] = requests.try_emplace({held.begin(), held.end()}, requests.size());
    if (is_new) {
      const auto nodes = static_cast<int64_t>(entry->first.size());
      log.node_sets.emplace_back(entry->first.begin(), entry->first.end());
      log.requests.push_back({entry->second, nodes, nodes, 0, 0, 0, true});
      log.owners.emplace_back().partition_nodes = entry->second;
    }
    const Time start = time_base.ticks(program.start_s);
    log.jobs.push_back({job.name, 0, entry->second, entry->second, start, start,
                        program.time_limit_s ? limitOf(*program.time_limit_s, time_base) : kNever});
  }
  log.request_priorities.resize(log.requests.size());
  log.refusals.resize(log.requests.size());
}

void checkPrograms(const std::vector<Submission>& programs, const Log& log) {
  entryOf("the log", static_cast<int64_t>(programs.size()), log.jobs.size() + 1);
  for (size_t id = 0; id < log.jobs.size(); ++id) {
    if (log.jobs[id].isProgram() != (id < programs.size()))
      throw InputError("job ", id,
                       " of the log needs exactly one of a runtime and an entry of jobs");
  }
  for (const Submission& program : programs) {
    const Request& request = log.requests[log.jobs[program.job.id].request];
    const std::vector<uint32_t> places = program.heldNodes();
    if (!request.is_exclusive || *std::max_element(places.begin(), places.end()) >= request.nodes)
      throw InputError(program.job.name, " needs an exclusive request for all of its nodes");
    if (program.start_s > 0 || program.time_limit_s || !program.after.empty())
      throw InputError(program.job.name, " has start, after or time_limit, which the log gives");
  }
}

}  // namespace

std::vector<Param> Log::params() {
  const auto has_log = [](const Params& params) { return params.has("log"); };
  std::vector<Param> declared{Param::text(
      "log", "",
      "The scheduler chooses the nodes of these jobs as they start. The log is a JSON object of "
      "columns: name, line, request, owner, failed, and in seconds submit, begin, limit, runtime, "
      "cancelled and the logged start. A cell may be null. The first rows run the entries of jobs, "
      "in order. They have no runtime, but may have a logged_runtime for comparison.")};
  for (Param& param : std::vector{
           Param::integerLists("node_sets", "",
                               "Requests and partitions name these sets of nodes."),
           Param::records("requests", requestFields(), "", "The jobs ask for these resources."),
           Param::records("owners", ownerFields(), "", "The jobs have these owners."),
           Param::records("associations", associationFields(), "",
                          "Fair share follows this tree of accounts and users."),
           Param::records("limits", limitFields(), "",
                          "A job that would pass one of its owner's limits waits, and holds up no "
                          "other."),
           Param::records("dependencies", dependencyFields(), "",
                          "Each of these makes a job of the log wait for another.")}) {
    declared.push_back(std::move(param).needs("a log", has_log));
  }
  return declared;
}

Log::Log(const Params& params, const std::vector<Submission>& programs, const TimeBase& time_base) {
  if (!params.has("log")) {
    addPlaced(programs, time_base, *this);
    return;
  }
  node_sets = params.integerLists("node_sets");
  readRequests(params, *this);
  readOwners(params, *this);
  inContext("log", [&] { readJobs(params.text("log"), time_base, *this); });
  readDependencies(params, time_base, *this);
  checkPrograms(programs, *this);
}

}  // namespace orrery::batch
