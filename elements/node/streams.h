// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "contracts/history.h"
#include "program/program.h"

namespace orrery::node {

/// The operations that a rank has handed to its streams. Each stream runs its own in order, and one
/// starts only when those that it names have ended, as with CUDA's streams and events.
class Streams {
 public:
  /// A rank that hands a stream more than this waits for it, as a CUDA program does.
  static constexpr size_t kDepth = 1024;

  /// It names an operation by its stream, and by its count there.
  using Mark = std::pair<int64_t, uint64_t>;

  struct Task {
    program::Operation operation;
    uint32_t ticket = 0;          ///< It comes from `Transport::prepare`.
    critical::History history{};  ///< It leads to the call, and once the task runs to its start.
    /// These operations must end before the task starts.
    std::vector<Mark> after{};

    void serialize(Archive& archive) { archive(operation, ticket, history, after); }
  };

  bool isDrained() const { return tasks_ == 0; }
  bool isFull(int64_t stream) const { return streams_.at(stream).queue.size() > kDepth; }
  bool knows(int64_t request) const { return marks_.count(request) != 0; }

  /// Each request in the operation's `after` must be known.
  void add(Task task) {
    for (const int64_t request : task.operation.after) {
      const Mark mark = task.after.emplace_back(marks_.at(request));
      if (streams_.at(mark.first).ended < mark.second || awaited_.count(mark) != 0)
        ++awaited_[mark].tasks;
    }
    Stream& stream = streams_[task.operation.stream];
    if (task.operation.request != program::kBlocking)
      marks_[task.operation.request] = {task.operation.stream,
                                        stream.ended + stream.queue.size() + 1};
    stream.queue.push_back(std::move(task));
    ++tasks_;
  }

  /// Returns a task that can start now and counts it as running, or else null.
  const Task* startNext() {
    for (auto& [number, stream] : streams_) {
      if (stream.is_running || stream.queue.empty()) continue;
      Task& task = stream.queue.front();
      stream.is_running = true;
      for (const auto& [other, count] : task.after)
        stream.is_running = stream.is_running && streams_.at(other).ended >= count;
      if (!stream.is_running) continue;
      task.history.join(stream.last_end);
      for (const Mark& mark : task.after) {
        const auto awaited = awaited_.find(mark);
        if (awaited == awaited_.end()) continue;
        task.history.join(awaited->second.end);
        if (--awaited->second.tasks == 0) awaited_.erase(awaited);
      }
      return &task;
    }
    return nullptr;
  }

  /// Ends the running task of a stream, and returns its request.
  int64_t end(int64_t number, const critical::History& history) {
    Stream& stream = streams_.at(number);
    stream.last_end = history;
    const int64_t request = stream.queue.front().operation.request;
    stream.queue.pop_front();
    stream.is_running = false;
    const auto awaited = awaited_.find({number, ++stream.ended});
    if (awaited != awaited_.end()) awaited->second.end = history;
    --tasks_;
    return request;
  }

  const critical::History& lastEnd(int64_t stream) const { return streams_.at(stream).last_end; }
  /// Makes the history wait for the last operation that has ended on each stream.
  void await(critical::History& history) const {
    for (const auto& [number, stream] : streams_) history.join(stream.last_end);
  }

  /// Returns one of the running tasks, or null if none runs.
  const Task* anyRunning() const {
    for (const auto& [number, stream] : streams_) {
      if (stream.is_running) return &stream.queue.front();
    }
    return nullptr;
  }

  void serialize(Archive& archive) { archive(streams_, marks_, awaited_, tasks_); }

 private:
  struct Stream {
    std::deque<Task> queue;
    bool is_running = false;
    uint64_t ended = 0;
    critical::History last_end;

    void serialize(Archive& archive) { archive(queue, is_running, ended, last_end); }
  };

  /// An operation that had not ended when some tasks named it.
  struct Awaited {
    size_t tasks = 0;
    critical::History end;

    void serialize(Archive& archive) { archive(tasks, end); }
  };

  std::map<int64_t, Stream> streams_;
  std::map<int64_t, Mark> marks_;  ///< Each request has its latest operation here.
  std::map<Mark, Awaited> awaited_;
  size_t tasks_ = 0;
};

}  // namespace orrery::node
