// SPDX-License-Identifier: BSD-3-Clause
#include "tools/record/call.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "tools/record/stacks.h"
#include "tools/record/stopwatch.h"

namespace orrery::tools {
namespace {

constexpr const char* kUnmatched = "wildcard receives that were not waited for";

/// A request that is under way. A receive's line is revised once its sender is known.
struct Request {
  /// The requests of the trace that it stands for.
  std::vector<int64_t> numbers{};
  std::optional<uint64_t> place{};
  std::vector<int64_t> fields{};
  bool is_wildcard = false;
};

struct OpenFile {
  int64_t communicator = 0;
  int64_t number = 0;
};

struct Recording {
  Recording(const std::string& folder, int rank, int ranks) : writer(folder, rank, ranks) {}

  /// The context of the call under way, after writing the compute time before it.
  int64_t open(const char* name) {
    const int64_t context = stacks.current(name);
    if (const int64_t time = std::exchange(compute, {}).count(); time > 0) {
      writer.write(TraceWriter::line("compute", {context, time}));
    }
    return context;
  }

  Request write(const char* name, const Call::Message& message, bool blocks) {
    if (message.peer == MPI_PROC_NULL) return {};
    const int64_t number = blocks ? 0 : ++requests_made;
    std::vector<int64_t> fields{open(name), communicators.at(message.communicator), message.peer,
                                number, message.tag};
    fields.insert(fields.end(), message.bytes.begin(), message.bytes.end());
    const std::string line = TraceWriter::line(message.operation, fields);
    if (blocks || !message.bytes.empty()) {
      writer.write(line);
      return {{number}};
    }
    // In a replay, a wildcard might take the message of a later receive.
    const bool is_wildcard = message.peer == MPI_ANY_SOURCE || message.tag == MPI_ANY_TAG;
    return {{number}, writer.reserve(is_wildcard ? "# unmatched" : line), fields, is_wildcard};
  }

  /// A replay must match as the run did, since the program's later calls may depend on it.
  void resolve(Request& receive, const MPI_Status& status) {
    int cancelled = 0;
    PMPI_Test_cancelled(&status, &cancelled);
    if (cancelled != 0) {
      writer.revise(*receive.place, "# cancelled");
    } else if (receive.is_wildcard) {
      receive.fields[2] = status.MPI_SOURCE;
      receive.fields[4] = status.MPI_TAG;
      writer.revise(*receive.place, TraceWriter::line("recv", receive.fields));
    }
    receive.is_wildcard = false;
  }

  /// The oldest request with that handle, or the end of `requests`.
  auto find(MPI_Request request) {
    const auto found = requests.lower_bound(request);
    return found != requests.end() && found->first == request ? found : requests.end();
  }

  TraceWriter writer;
  Stacks stacks{writer};
  pid_t process = getpid();
  std::thread::id thread = std::this_thread::get_id();
  Stopwatch stopwatch;
  Stopwatch::Duration compute{};
  std::map<MPI_Comm, int64_t> communicators{{MPI_COMM_WORLD, 0}, {MPI_COMM_SELF, -1}};
  std::map<std::vector<int>, uint64_t> communicators_made;  ///< It counts them by their members.
  /// A library may give one handle to all the requests that it completed at once.
  std::multimap<MPI_Request, Request> requests;
  std::map<MPI_Request, Call::Message> persistent;
  std::map<MPI_Message, std::vector<int64_t>> matched;
  std::map<MPI_File, OpenFile> files;
  int64_t requests_made = 0;

  std::mutex mutex;
  std::map<std::string, uint64_t> calls_of_other_threads;
};

/// What a program that exits without MPI_Finalize has done is kept, as a trace cut short.
struct Closer {
  void operator()(Recording* unfinished) const {
    if (unfinished->process != getpid()) return;  // A forked child would write the buffers twice.
    unfinished->writer.close(false);
    delete unfinished;
  }
};

std::unique_ptr<Recording, Closer> recording;
thread_local int depth = 0;

}  // namespace

int64_t bytesOf(MPI_Count count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0) PMPI_Type_size_x(type, &size);
  return count * size;
}

std::string Call::folder() {
  const char* const named = std::getenv("ORRERY_RECORD_DIR");
  return named ? named : "";
}

void Call::beginRecording() {
  if (recording) return;  // One of the library's ways to start may call the other.
  int rank = 0;
  int ranks = 0;
  MPI_Comm parent = MPI_COMM_NULL;
  PMPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL) return;  // Spawned ranks would overwrite their parents' files.
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  // A script may start one job after another. The first is kept, and the others are counted.
  if (TraceWriter::exists(folder(), rank)) {
    if (rank == 0) std::ofstream(folder() + "/later-jobs", std::ios::app) << '\n';
    return;
  }
  recording.reset(new Recording(folder(), rank, ranks));
}

void Call::endRecording() {
  if (!recording) return;
  recording->compute += recording->stopwatch.lap();
  recording->open("MPI_Finalize");
  recording->writer.runTime(recording->stopwatch.elapsed().count(),
                            recording->stopwatch.waited().count());
  for (const auto& [handle, request] : recording->requests) {
    if (request.is_wildcard) recording->writer.omit(kUnmatched);
  }
  for (const auto& [name, count] : recording->calls_of_other_threads) {
    recording->writer.omit(name + " from another thread", count);
  }
  if (!recording->writer.close(true)) std::perror("orrery: cannot write the trace");
  delete recording.release();
}

void Call::abortRecording() {
  if (std::exchange(is_recorded_, false)) recording.reset();
}

Call::Call(const char* name) : name_(name) {
  if (depth++ > 0 || !recording) return;
  is_recorded_ = std::this_thread::get_id() == recording->thread;
  if (is_recorded_) {
    recording->compute += recording->stopwatch.lap();
  } else {
    const std::scoped_lock lock(recording->mutex);
    ++recording->calls_of_other_threads[name];
  }
}

Call::~Call() {
  --depth;
  if (!is_recorded_) return;
  if (!completed_.empty()) {
    completed_.insert(completed_.begin(), recording->open(name_));
    recording->writer.write(TraceWriter::line("wait", completed_));
  }
  const Stopwatch::Duration duration = recording->stopwatch.lap();
  if (is_unmodelled_ && completed_.empty()) recording->compute += duration;
}

bool Call::succeeded(int result) {
  if (result != MPI_SUCCESS) omit(std::string(name_) + " that failed");
  return is_recorded_ && result == MPI_SUCCESS;
}

bool Call::models(MPI_Comm communicator) {
  if (!is_recorded_) return false;
  if (recording->communicators.count(communicator) > 0) return true;
  omit(std::string(name_) + " on a communicator that is not modelled");
  is_unmodelled_ = true;
  return false;
}

void Call::message(const Message& message, const MPI_Request* request) {
  if (!models(message.communicator)) return;
  Request made = recording->write(name_, message, !request);
  if (request) recording->requests.emplace(*request, std::move(made));
}

void Call::exchange(const Message& send, const Message& receive, const MPI_Request* request) {
  if (!models(send.communicator)) return;
  std::vector<int64_t> numbers = recording->write(name_, send, false).numbers;
  const Request received = recording->write(name_, receive, !request);
  if (!request) {
    completed_ = numbers;
    return;
  }
  // The status of MPI_Isendrecv cannot be relied on to name the sender.
  if (received.is_wildcard) omit(std::string("the wildcard receive of ") + name_);
  numbers.insert(numbers.end(), received.numbers.begin(), received.numbers.end());
  recording->requests.emplace(*request, Request{numbers});
}

void Call::match(const Message& probe, MPI_Message matched) {
  if (!models(probe.communicator) || matched == MPI_MESSAGE_NO_PROC) return;
  recording->write(name_, probe, true);
  const Message receive{"recv", probe.communicator, probe.peer, probe.tag, {}};
  recording->matched[matched] = recording->write(name_, receive, false).numbers;
}

void Call::receiveMatched(MPI_Message matched, const MPI_Request* request) {
  if (!is_recorded_ || matched == MPI_MESSAGE_NO_PROC) return;
  const auto entry = recording->matched.extract(matched);
  if (!entry) {
    unmodelled();
  } else if (request) {
    recording->requests.emplace(*request, Request{entry.mapped()});
  } else {
    completed_ = entry.mapped();
  }
}

void Call::prepare(const Message& message, MPI_Request request) {
  if (is_recorded_) recording->persistent.insert_or_assign(request, message);
}

void Call::start(MPI_Request prepared, MPI_Request started) {
  if (!is_recorded_) return;
  if (const auto entry = recording->persistent.extract(prepared)) {
    message(entry.mapped(), &started);
    prepare(entry.mapped(), started);
  } else {
    unmodelled();
  }
}

void Call::cancel(MPI_Request request) {
  if (!is_recorded_) return;
  const auto found = recording->find(request);
  if (found != recording->requests.end() && !found->second.place) omit("the cancelling of a send");
}

void Call::release(MPI_Request request) {
  if (!is_recorded_) return;
  const auto found = recording->find(request);
  if (found != recording->requests.end() && found->second.place) {
    int done = 0;
    MPI_Status status{};
    PMPI_Request_get_status(request, &done, &status);
    if (done != 0) recording->resolve(found->second, status);
  }
  forget(request);
}

void Call::forget(MPI_Request request) {
  if (!is_recorded_) return;
  recording->persistent.erase(request);
  const auto found = recording->find(request);
  if (found == recording->requests.end()) return;
  if (found->second.is_wildcard) omit(kUnmatched);
  recording->requests.erase(found);
}

void Call::collective(const char* operation, MPI_Comm communicator, int root,
                      const std::vector<int64_t>& bytes, const MPI_Request* request) {
  if (!models(communicator)) return;
  const int64_t number = request ? ++recording->requests_made : 0;
  std::vector<int64_t> fields{recording->open(name_), recording->communicators.at(communicator),
                              root, number};
  fields.insert(fields.end(), bytes.begin(), bytes.end());
  recording->writer.write(TraceWriter::line(operation, fields));
  if (request) recording->requests.emplace(*request, Request{{number}});
}

void Call::completed(MPI_Request request, const MPI_Status& status) {
  if (!is_recorded_ || request == MPI_REQUEST_NULL) return;
  const auto found = recording->find(request);
  if (found == recording->requests.end()) {
    is_unmodelled_ = true;
    return;
  }
  Request& done = found->second;
  completed_.insert(completed_.end(), done.numbers.begin(), done.numbers.end());
  if (done.place) recording->resolve(done, status);
  recording->requests.erase(found);
}

void Call::created(MPI_Comm communicator, MPI_Comm members) {
  if (!is_recorded_ || communicator == MPI_COMM_NULL) return;
  int joins_groups = 0;
  PMPI_Comm_test_inter(members, &joins_groups);
  if (joins_groups != 0) return;
  int size = 0;
  PMPI_Comm_size(members, &size);
  std::vector<int> ranks(size);
  std::vector<int> in_world(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  PMPI_Comm_group(members, &group);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_translate_ranks(group, size, ranks.data(), world, in_world.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  if (std::count(in_world.begin(), in_world.end(), MPI_UNDEFINED) > 0) return;
  recording->communicators[communicator] =
      recording->writer.communicator(recording->communicators_made[in_world]++, in_world);
}

void Call::freed(MPI_Comm communicator) {
  if (is_recorded_) recording->communicators.erase(communicator);
}

void Call::opened(const char* operation, MPI_File file, MPI_Comm communicator,
                  const std::string& path, const std::vector<int64_t>& values) {
  if (!is_recorded_) return;
  recording->files.erase(file);  // The library may give a closed file's handle to another.
  if (!models(communicator)) return;
  recording->files[file] = {recording->communicators.at(communicator),
                            recording->writer.file(path)};
  onFile(operation, file, true, values);
}

void Call::removed(const std::string& path) {
  recording->writer.write(
      TraceWriter::line("remove", {recording->open(name_), -1, recording->writer.file(path)}));
}

bool Call::knows(MPI_File file) {
  if (is_recorded_ && !is_unmodelled_ && recording->files.count(file) == 0) unmodelled();
  return is_recorded_ && !is_unmodelled_;
}

void Call::onFile(const char* operation, MPI_File file, bool is_collective,
                  std::vector<int64_t> values, const MPI_Request* request) {
  if (request) {
    values.front() = ++recording->requests_made;
    recording->requests.emplace(*request, Request{{values.front()}});
  }
  const OpenFile& open = recording->files.at(file);
  values.insert(values.begin(),
                {recording->open(name_), is_collective ? open.communicator : -1, open.number});
  recording->writer.write(TraceWriter::line(operation, values));
}

void Call::unmodelled() {
  omit(name_);
  is_unmodelled_ = true;
}

void Call::omit(const std::string& what) {
  if (is_recorded_) recording->writer.omit(what);
}

}  // namespace orrery::tools
